"""SciPy's subpackages, each imported at its first use, since together they take longer to load than a small analysis.

Write ``from qoelab.core.deferred import special`` instead of ``from scipy import special``.
"""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["csgraph", "fft", "interpolate", "linalg", "ndimage", "optimize", "sparse", "special"]


class _DeferredModule:
    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # introspection, as by pickle and doctest, must not import the module
            raise AttributeError(name)
        value = getattr(importlib.import_module(self._module_name), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    from scipy import fft, interpolate, linalg, ndimage, optimize, sparse, special
    from scipy.sparse import csgraph
else:
    csgraph = _DeferredModule("scipy.sparse.csgraph")
    fft = _DeferredModule("scipy.fft")
    interpolate = _DeferredModule("scipy.interpolate")
    linalg = _DeferredModule("scipy.linalg")
    ndimage = _DeferredModule("scipy.ndimage")
    optimize = _DeferredModule("scipy.optimize")
    sparse = _DeferredModule("scipy.sparse")
    special = _DeferredModule("scipy.special")
