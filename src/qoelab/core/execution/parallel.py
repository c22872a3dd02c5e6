"""Parallel maps whose results depend on the seed and never on the number of workers."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from qoelab.core.execution.cluster import is_cluster_active, submit_tasks
from qoelab.core.execution.progress import track_progress
from qoelab.core.execution.thread_pools import limit_thread_pools
from qoelab.core.validation import check_integer_range, check_seed

type Task[Item, Output] = Callable[[Item, np.random.Generator], Output]
type _TaskCall[Item, Output] = tuple[Task[Item, Output], int, Item, np.random.SeedSequence]

MAX_WORKER_COUNT = 4096

_PARENT_POLL_INTERVAL_S = 1
#: In versions 2 and 1 of Linux's control groups. A file starts with a digit if there is a quota.
_CPU_QUOTA_FILES = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))

_is_inside_task = ContextVar("is_inside_task", default=False)


def count_workers(jobs: int | None) -> int:
    """Validate and return `jobs`, which defaults to the number of available cores."""
    if jobs is None:
        return _count_available_cores()
    check_integer_range(jobs, "jobs", 1, MAX_WORKER_COUNT)
    return jobs


def _count_available_cores() -> int:
    """Count the cores of this process. joblib, which is slow to import, is needed only for a container's quota."""
    if any(os.access(path, os.R_OK) and path.read_bytes()[:1].isdigit() for path in _CPU_QUOTA_FILES):
        import joblib

        return int(joblib.cpu_count())
    return os.process_cpu_count() or 1


def map_ordered[Output](tasks: Iterable[Callable[[], Output]], worker_count: int) -> Iterator[Output]:
    """Run `tasks` on threads and yield their results in order. Read-ahead is bounded, so `tasks` may be endless."""
    if worker_count == 1:
        yield from (task() for task in tasks)
        return
    max_pending_count = 2 * worker_count + 2
    with ThreadPoolExecutor(worker_count) as executor:
        pending: deque[Future[Output]] = deque()
        for task in tasks:
            pending.append(executor.submit(task))
            while pending and (len(pending) > max_pending_count or pending[0].done()):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def map_unordered[Item, Output](
    task: Task[Item, Output],
    items: Sequence[Item],
    *,
    seed: int = 0,
    jobs: int | None = None,
    label: str | None = None,
    processes: bool = False,
    remote: bool = False,
    files: Collection[Path] = (),
) -> Iterator[tuple[int, Output]]:
    """Run ``task(item, rng)`` for each item, and yield ``(index, result)`` in order of completion.

    A map that is started by a task runs sequentially in that task's thread.

    Parameters
    ----------
    seed : int
        Each item gets its own generator, spawned from this seed by its index.
    jobs : int, optional
        The number of workers; by default one for each core. Each runs its linear algebra on one thread.
    label : str, optional
        The text of the progress bar. Without it there is no bar.
    processes : bool
        Use processes instead of threads, for work that holds the interpreter lock.
    remote : bool
        Whether the tasks are long enough to run on the active `cluster`, if there is one.
    files : collection of Path
        The files that the workers of a cluster must be able to open.
    """
    check_seed(seed)
    worker_count = min(count_workers(jobs), len(items))
    seeds = np.random.SeedSequence(seed).spawn(len(items))
    calls = [(task, index, item, seeds[index]) for index, item in enumerate(items)]
    if _is_inside_task.get():
        yield from (_run_task(*call) for call in calls)
    elif remote and is_cluster_active() and calls:
        yield from track_progress(submit_tasks(_run_task, calls, files), len(calls), label)
    else:
        with limit_thread_pools():
            yield from track_progress(_run_locally(calls, worker_count, processes), len(calls), label)


def map_parallel[Item, Output](
    task: Task[Item, Output],
    items: Sequence[Item],
    *,
    seed: int = 0,
    jobs: int | None = None,
    label: str | None = None,
    processes: bool = False,
    remote: bool = False,
    files: Collection[Path] = (),
) -> list[Output]:
    """Run `map_unordered` and return the results in the order of `items`."""
    results = dict(
        map_unordered(task, items, seed=seed, jobs=jobs, label=label, processes=processes, remote=remote, files=files)
    )
    return [results[index] for index in range(len(items))]


def _run_locally[Item, Output](
    calls: Sequence[_TaskCall[Item, Output]], worker_count: int, use_processes: bool
) -> Iterable[tuple[int, Output]]:
    if worker_count <= 1:
        return (_run_task(*call) for call in calls)
    return _run_in_processes(calls, worker_count) if use_processes else _run_in_threads(calls, worker_count)


def _run_in_threads[Item, Output](
    calls: Sequence[_TaskCall[Item, Output]], worker_count: int
) -> Iterator[tuple[int, Output]]:
    from multiprocessing.pool import ThreadPool

    with ThreadPool(worker_count) as pool:  # unlike an executor, it does not delay an interrupt until its tasks end
        yield from pool.imap_unordered(lambda call: _run_task(*call), calls)


def _run_in_processes[Item, Output](
    calls: Sequence[_TaskCall[Item, Output]], worker_count: int
) -> Iterable[tuple[int, Output]]:
    import joblib

    with joblib.parallel_config("loky", inner_max_num_threads=1, initializer=_initialize_worker_process):
        pool = joblib.Parallel(worker_count, return_as="generator_unordered", batch_size=1)
        results: Iterable[tuple[int, Output]] = pool(joblib.delayed(_run_task)(*call) for call in calls)
    return results


def _initialize_worker_process() -> None:
    from joblib.externals.loky import process_executor

    # If psutil is installed, loky restarts a worker whose memory grows by 300 MB, with a warning of a leak. Ordinary
    # tasks exceed that, and loky has no public setting for it.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**62
    threading.Thread(target=_exit_with_parent, args=(os.getppid(),), daemon=True).start()


def _exit_with_parent(parent_id: int) -> None:
    """Terminate this process when its parent does, so that a killed command leaves no worker."""
    while os.getppid() == parent_id:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)


def _run_task[Item, Output](
    task: Task[Item, Output], index: int, item: Item, seed: np.random.SeedSequence
) -> tuple[int, Output]:
    with _is_inside_task.set(True):
        return index, task(item, np.random.default_rng(seed))
