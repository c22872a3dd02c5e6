"""Process-level behavior of the command: streams, signals, garbage collection and the exit status."""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import NoReturn

_INTERRUPTED_STATUS = 130
_BROKEN_PIPE_STATUS = 141
#: Imports are complete after about this time.
_GARBAGE_COLLECTION_DELAY_S = 2.0
_INTERRUPT_RETRY_DELAY_S = 0.02


def run_as_process(run_command: Callable[[Sequence[str]], int]) -> NoReturn:
    """Configure the process, call `run_command` with the command-line arguments, and exit with its status."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the parallel map uses the cores; idle BLAS threads would spin
    _defer_garbage_collection()
    sys.unraisablehook = _retry_dropped_interrupt
    status = 1

    # Registered first, so it runs after the libraries' clean-up. It does not wait for threads inside compiled code.
    @atexit.register
    def exit_if_interrupted() -> None:
        if status == _INTERRUPTED_STATUS:
            os._exit(status)

    try:
        status = run_command(sys.argv[1:])
        _flush_or_discard_stdout()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print("Interrupted.", file=sys.stderr, flush=True)
        status = _INTERRUPTED_STATUS
    except BrokenPipeError:  # the reader, such as `head`, has closed the pipe
        os._exit(_BROKEN_PIPE_STATUS)
    except MemoryError:
        print("Error: there is not enough memory. Try --jobs 1, or a smaller table.", file=sys.stderr)
    sys.exit(status)


def _flush_or_discard_stdout() -> None:
    """Discard output whose write error has been reported, or the interpreter would report it again at exit."""
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _retry_dropped_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
    """Raise a Ctrl-C again that Python dropped in a callback or a finalizer, as often happens during an import."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(_INTERRUPT_RETRY_DELAY_S, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


def _defer_garbage_collection() -> None:
    """Disable garbage collection during imports and at exit, where it takes a third of a short command's time."""
    gc.disable()
    timer = threading.Timer(_GARBAGE_COLLECTION_DELAY_S, gc.enable)
    timer.daemon = True
    timer.start()

    @atexit.register
    def freeze_objects() -> None:
        if "torch" not in sys.modules:  # PyTorch would report frozen objects as leaks
            gc.freeze()


def defer_numpy_tools() -> None:
    """Keep SciPy from importing NumPy's build and test tools, which it does by copying NumPy's whole namespace."""
    import lazy_loader
    import numpy as np

    for name in ("f2py", "testing"):
        if name not in vars(np):
            setattr(np, name, lazy_loader.load(f"numpy.{name}", suppress_warning=True))
