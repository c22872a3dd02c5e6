"""Decorators for Numba kernels. Numba is imported when the first kernel is called, since that takes a while."""

import importlib
import sys
import zlib
from collections.abc import Callable
from functools import cache, cached_property, update_wrapper, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, cast

_BACKEND_MODULE = "qoelab.core.execution.dispatchers"
#: The approximate time to import Numba and load a cached kernel.
_BACKEND_LOAD_TIME_S = 0.25

_interpreted_time_s = 0.0


class Kernel:
    """A function that is compiled, or loaded from the disk cache, at its first call from Python or from a kernel."""

    def __init__(self, function: Callable[..., Any], **options: object) -> None:
        update_wrapper(self, function)
        function.__qualname__ += f"_{_compute_module_checksum(function.__module__):08x}"
        # Numba reads these two attributes of a callee to decide whether to inline it.
        self.py_func = cast("FunctionType", function)
        self.targetoptions = {"error_model": "numpy", **options}
        self._dispatcher: Any = None

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return (self._dispatcher or self.get_dispatcher())(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.py_func.__name__

    @property
    def _numba_type_(self) -> object:
        """The type by which Numba compiles a call of this object."""
        return self._callee_dispatcher._numba_type_

    @cached_property
    def _callee_dispatcher(self) -> Any:
        from qoelab.core.execution.dispatchers import create_callee_dispatcher

        return create_callee_dispatcher(self.py_func, self.targetoptions)

    def get_dispatcher(self) -> Any:
        """Return Numba's dispatcher of the function, which the first call creates."""
        from qoelab.core.execution.dispatchers import COMPILER_LOCK, create_dispatcher

        with COMPILER_LOCK:
            if self._dispatcher is None:
                self._dispatcher = create_dispatcher(self.py_func, self.targetoptions)
        return self._dispatcher


@cache
def _compute_module_checksum(module_name: str) -> int:
    """Compute a checksum of the source of a module and of the modules whose kernels it imports.

    Numba invalidates a cache entry only when the kernel's own file changes, so it would keep stale copies of inlined
    kernels from other files. The checksum becomes part of the cache file name.
    """
    module = sys.modules[module_name]
    kernel_modules = {value.__module__ for value in vars(module).values() if isinstance(value, Kernel)}
    dependency_checksums = sorted(map(_compute_module_checksum, kernel_modules - {module_name}))
    return zlib.crc32(Path(module.__file__ or "").read_bytes() + repr(dependency_checksums).encode())


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` to run without the interpreter lock, and cache it on disk if a directory is writable."""
    return Kernel(function, nogil=True)


def vector_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a `kernel` whose sums may be reordered for vectorization. A test must bound its rounding error."""
    return Kernel(function, nogil=True, fastmath={"reassoc", "contract", "nsz"})


def inline_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` into each kernel that calls it, which saves the reference counting of array arguments."""
    return Kernel(function, inline="always")


def load_backend() -> None:
    """Import Numba now, after which no kernel's compilation is deferred."""
    importlib.import_module(_BACKEND_MODULE)


def create_interpreted_function[**P, R](compiled: Callable[P, R]) -> Callable[P, R]:
    """Create a copy of a kernel that runs in the interpreter, as do the kernels of its own module that it calls."""
    function = cast("Kernel", compiled).py_func
    namespace = dict(function.__globals__)
    for name, value in function.__globals__.items():
        if isinstance(value, Kernel) and value.py_func.__globals__ is function.__globals__:
            namespace[name] = FunctionType(value.py_func.__code__, namespace, argdefs=value.py_func.__defaults__)
    return FunctionType(function.__code__, namespace, argdefs=function.__defaults__)


def defer_compilation[**P, R](
    compiled: Callable[P, R], element_time_s: float, substitute: Callable[P, R] | None = None
) -> Callable[P, R]:
    """Wrap a kernel so that a process with little work for it never imports Numba.

    Calls go to `substitute` until together they would take longer than the import. The two must give equal results.

    Parameters
    ----------
    element_time_s
        The approximate time that `substitute` takes for each element of the first argument, an array.
    substitute
        By default, the kernel's own code in the interpreter.
    """
    interpreted = substitute or create_interpreted_function(compiled)

    @wraps(compiled, updated=())
    def call_cheaper_function(*args: P.args, **kwargs: P.kwargs) -> R:
        global _interpreted_time_s
        if _BACKEND_MODULE not in sys.modules:
            _interpreted_time_s += cast("Any", args[0]).size * element_time_s
            if _interpreted_time_s < _BACKEND_LOAD_TIME_S:
                return interpreted(*args, **kwargs)
        return compiled(*args, **kwargs)

    return call_cheaper_function
