"""Numba's dispatchers of the kernels, and their cache on disk."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.runtime import rtsys

from qoelab.core.execution.progress import print_status

#: Numba holds this reentrant lock while it compiles.
COMPILER_LOCK = global_compiler_lock

#: After this time a process stops waiting for another one that compiles the same kernel, which may be suspended.
_LOCK_TIMEOUT_S = 120


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Reports the first compilation of a process. Numba raises the event only on a cache miss."""

    has_reported = False

    def on_start(self, event: Any) -> None:
        if not self.has_reported and event.data["dispatcher"].py_func.__module__.startswith("qoelab."):
            self.has_reported = True
            print_status("Compiling for this computer. Only a first run needs this.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


class _DetachingSerializer(CompileResultCacheImpl):  # type: ignore[misc]
    """Stores a kernel without references to the modules that define the NumPy functions in it.

    Loading would import those modules, and SciPy with them, for global variables that only object mode reads.
    """

    def reduce(self, cres: Any) -> tuple[object, ...]:
        return tuple(map(self._detach_environments, super().reduce(cres)))

    def _detach_environments(self, part: Any) -> object:
        if type(part) is tuple:
            return tuple(map(self._detach_environments, part))
        if not isinstance(part, Environment) or not part.globals["__name__"].startswith("numba."):
            return part
        environment = Environment(globals())
        environment.consts[:] = part.consts
        environment.env_name = part.env_name
        return environment


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """A disk cache that loads quickly, that processes can share, and whose write errors do not fail a call.

    A miss takes a file lock, which is held until `locks` is closed. Other processes then wait for the result instead of
    compiling it too. Without the lock, two signatures that are saved at once can be given the same file by Numba.
    """

    _impl_class = _DetachingSerializer

    def __init__(self, function: FunctionType) -> None:
        super().__init__(function)
        self.locks = ExitStack()
        self._lock_path = Path(self.cache_path) / f"{function.__module__}.{function.__name__}.lock"
        self._is_locked = False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports everything that the compiler needs, SciPy included. Compiled code needs only
        # the runtime, unless it hashes text.
        rtsys.initialize(target_context)
        result = self._read_overload(sig, target_context)
        if result is None:
            self._acquire_lock()
            result = self._read_overload(sig, target_context)
        return result

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._is_locked:
            with suppress(OSError):
                super().save_overload(sig, data)

    def _read_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return self._load_overload(sig, target_context)
        return None

    def _acquire_lock(self) -> None:
        from filelock import FileLock

        self._is_locked = False
        with suppress(OSError):  # includes the timeout
            self.locks.enter_context(FileLock(self._lock_path, timeout=_LOCK_TIMEOUT_S))
            self._is_locked = True


def create_callee_dispatcher(function: FunctionType, options: Mapping[str, object]) -> Any:
    """Create a dispatcher that only kernels may call. Its code is cached as part of theirs.

    It compiles sooner, since it has no wrapper that converts Python's arguments.
    """
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


def create_dispatcher(function: FunctionType, options: Mapping[str, object]) -> Any:
    """Create the dispatcher of `function`, with a disk cache if a directory is writable."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
    try:
        kernel_cache = _KernelCache(function)
    except RuntimeError:  # neither the installation nor the user's cache directory is writable
        return dispatcher
    compile_signature = dispatcher.compile

    def compile_and_unlock(signature: object) -> Any:
        with COMPILER_LOCK, kernel_cache.locks:
            return compile_signature(signature)

    dispatcher._cache = kernel_cache  # as enable_caching() does, which takes no cache class
    dispatcher.compile = compile_and_unlock
    return dispatcher
