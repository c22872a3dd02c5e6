"""The decorators of the kernels that allocate no array."""

from collections.abc import Callable

from qoelab.core.execution.jit import Kernel


def in_place_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a `kernel` without reference counting, which shortens both its compilation and its calls.

    `function` must not allocate or return an array. Neither may the kernels that it calls, which inherit the option.
    A call keeps the interpreter lock, since passing that to another thread takes longer than a short kernel.
    """
    return Kernel(function, _nrt=False)


def concurrent_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile an `in_place_kernel` that runs long enough to release the interpreter lock."""
    return Kernel(function, nogil=True, _nrt=False)
