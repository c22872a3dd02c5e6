"""The processes that run the workloads. They share their kernels with later processes through the disk cache."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import cast

from qoelab.compilation._workloads import WORKLOADS
from qoelab.core.errors import InputError
from qoelab.core.execution.jit import Kernel, kernel
from qoelab.core.execution.parallel import count_workers, map_parallel
from qoelab.core.identifiers import parse_name_list
from qoelab.core.validation import resolve_choice


def compile_kernels(areas: str | Sequence[str] | None = None, *, jobs: int | None = None) -> list[str]:
    """Compile the numerical kernels for this computer now, so that the first analysis does not wait for that.

    The kernels of the usual options are compiled. Others are still compiled at their first use.

    Parameters
    ----------
    areas : str or list of str, optional
        Any of ``sem``, ``video``, ``scaling``, ``ratings``, ``predict``, ``network``, ``physio`` and ``playback``; by
        default all.
    jobs : int, optional
        The number of processes; by default one for each core.

    Returns
    -------
    list of str
        The areas that are now compiled.

    Examples
    --------
    >>> import qoelab
    >>> qoelab.compile_kernels("playback")
    ['playback']
    """
    names = parse_name_list(areas if isinstance(areas, str) else ",".join(areas or ())) or WORKLOADS
    requested_areas = {resolve_choice(name, WORKLOADS, "area") for name in names}
    ordered_areas = [area for area in WORKLOADS if area in requested_areas]
    with ExitStack() as processes:

        def compile_area(area: str, _: object) -> None:
            process = processes.enter_context(_start_workloads([area], includes_further=True))
            _, error_output = process.communicate()
            if process.returncode:
                cause = error_output.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
                raise InputError(f"The kernels of {area} could not be compiled: {cause}")

        map_parallel(compile_area, ordered_areas, jobs=jobs, label="Compiling")
    if len(ordered_areas) == len(WORKLOADS):
        _detect_empty_cache()
    return ordered_areas


@contextmanager
def compile_in_background(areas: Sequence[str], jobs: int | None) -> Iterator[None]:
    """On the first run after an installation, compile the kernels of `areas` while the ``with`` block runs.

    A kernel that the block needs meanwhile is compiled by whichever process reaches it first.
    """
    with ExitStack() as processes:
        # Each process has to start Numba's compiler, so there is at most one for each spare worker.
        process_count = min(count_workers(jobs) - 1, len(areas))
        if process_count and _detect_empty_cache():
            for index in range(process_count):
                processes.enter_context(_start_workloads(areas[index::process_count], includes_further=False))
        yield


@contextmanager
def _start_workloads(areas: Sequence[str], *, includes_further: bool) -> Iterator[subprocess.Popen[str]]:
    """Start a process for the workloads of `areas`, and end it if it outlasts the ``with`` block."""
    script = f"from qoelab.compilation._workloads import run_workloads; run_workloads({areas!r}, {includes_further=})"
    command = [sys.executable, "-P", "-c", script]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@kernel
def _probe_cache() -> None:
    """Do nothing. This kernel is missing from the cache after an installation, or after an upgrade of Numba."""


def _detect_empty_cache() -> bool:
    _probe_cache()
    return bool(cast("Kernel", _probe_cache).get_dispatcher().stats.cache_misses)
