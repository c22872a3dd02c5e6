"""What other areas import from scaling besides its public names."""

from qoelab.scaling._algorithms.adaptive import AdaptiveSampler
from qoelab.scaling._options import DesignKind

__all__ = ["AdaptiveSampler", "DesignKind"]
