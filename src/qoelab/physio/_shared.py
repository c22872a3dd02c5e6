"""What the command uses besides the public names."""

from qoelab.physio._readers.device_formats import RECORDING_FORMATS

__all__ = ["RECORDING_FORMATS"]
