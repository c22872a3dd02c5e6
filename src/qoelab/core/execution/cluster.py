"""The dask.distributed back end of the parallel map."""

import itertools
import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from qoelab._version import __version__
from qoelab.core.errors import InputError
from qoelab.core.execution.thread_pools import limit_thread_pools
from qoelab.core.formatting import format_list
from qoelab.core.validation import check_extra_installed

_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 60
#: Enough pending tasks that no thread idles, and few enough that their inputs need little memory.
_PENDING_TASKS_PER_THREAD = 4

_active_client: ContextVar[Any] = ContextVar("active_client", default=None)


@contextmanager
def cluster(address: str) -> Iterator[None]:
    """Run sweeps, clip batches, training and simulation studies on a dask cluster within a ``with`` block.

    Parameters
    ----------
    address : str
        The address of the scheduler, as in ``"tcp://10.0.0.5:8786"``.

    Returns
    -------
    context manager
        It connects on entry and disconnects on exit.

    Examples
    --------
    >>> import qoelab
    >>> from distributed import LocalCluster
    >>> with LocalCluster(host="127.0.0.1", protocol="tcp", processes=False, dashboard_address=None) as local:
    ...     with qoelab.cluster(local.scheduler_address):
    ...         study = qoelab.scaling.bias(experiments=10)
    """
    _check_address(address)
    check_extra_installed("cluster", "distributed", "A cluster")
    import dask
    from distributed import Client

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "100GB"}):
        try:
            client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(
                f"No scheduler answers at {address} ({str(error)[:100]}). Check the address, and that it runs."
            ) from None
        with _disable_client_log(), _active_client.set(client):
            try:
                yield
            finally:
                client.close()


def is_cluster_active() -> bool:
    """Test whether the caller is within a `cluster` block."""
    return _active_client.get() is not None


def submit_tasks[Output](
    function: Callable[..., Output], calls: Sequence[tuple[object, ...]], files: Collection[Path]
) -> Iterator[Output]:
    """Yield ``function(*call)`` for each call in order of completion. If a worker dies, another repeats its task."""
    from distributed import KilledWorker, as_completed
    from distributed.client import FutureCancelledError

    client = _active_client.get()
    remaining_calls = iter(calls)
    pending = as_completed(loop=client.loop)

    def submit_next_batch() -> None:
        target_count = _PENDING_TASKS_PER_THREAD * sum(client.nthreads().values())
        batch = itertools.islice(remaining_calls, max(target_count - pending.count(), 1))
        opaque_calls = [_OpaqueCall(function, arguments) for arguments in batch]
        if opaque_calls:
            pending.update(client.map(_run_on_worker, opaque_calls, pure=False))

    try:
        _check_workers(client, files)
        submit_next_batch()
        for futures in pending.batches():
            results = client.gather(futures)
            submit_next_batch()
            yield from results
    except KilledWorker:
        raise InputError("One task killed several workers in a row, most likely for memory. Give each more.") from None
    except FutureCancelledError, OSError:
        raise InputError(
            "The connection to the scheduler was lost. Start it and run the job again; a sweep resumes."
        ) from None
    finally:
        pending.clear()


def _check_address(address: object) -> None:
    """Accept only TCP and TLS addresses. For others, dask would start a cluster of its own."""
    if isinstance(address, str) and address.strip():
        scheme, separator, _ = address.partition("://")
        if not separator or scheme in ("tcp", "tls"):
            return
    raise InputError(f"A cluster needs a scheduler's address, as in tcp://10.0.0.5:8786, not {address!r}.")


@contextmanager
def _disable_client_log() -> Iterator[None]:
    """Suppress the traceback that dask logs for an error that `submit_tasks` reports."""
    logger = logging.getLogger("distributed.client")
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled


class _OpaqueCall:
    """A call in a plain object, so that dask does not search its arguments for keys and futures."""

    def __init__(self, function: Callable[..., object], arguments: tuple[object, ...]) -> None:
        self.function = function
        self.arguments = arguments


def _run_on_worker(call: _OpaqueCall) -> object:
    """Run `call` with single-threaded linear algebra, also in libraries that it has yet to load."""
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    limit_thread_pools()
    return call.function(*call.arguments)


def _check_workers(client: Any, files: Collection[Path]) -> None:
    """Raise `InputError` unless there is a worker, and each has this version of qoelab and can see `files`."""

    # A nested function is serialized by value, so it also runs on a worker without qoelab.
    def inspect_worker(paths: list[str]) -> tuple[str, list[str]]:
        from importlib import import_module
        from importlib.util import find_spec

        version = import_module("qoelab").__version__ if find_spec("qoelab") else "none"
        return version, [path for path in paths if not Path(path).exists()]

    try:
        client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
    except TimeoutError:
        raise InputError(
            f"The cluster has had no worker for {_WORKER_TIMEOUT_S} s. Start one with `dask worker ADDRESS`."
        ) from None
    existing_paths = [str(path) for path in files if os.path.exists(path)]  # noqa: PTH110
    responses = client.run(inspect_worker, existing_paths, on_error="ignore")
    for worker, (version, missing_paths) in responses.items():
        if version != __version__:
            raise InputError(
                f"The worker {worker} has qoelab {version}, and this is {__version__}. Install the same version there."
            )
        if missing_paths:
            raise InputError(
                f"The worker {worker} cannot see {format_list(missing_paths, max_items=3)}. Put the files on a shared "
                "disk, under the same path on every machine."
            )
