"""``qoe compile``."""

import qoelab
from qoelab.cli.options import Jobs
from qoelab.cli.output import print_stderr
from qoelab.core.formatting import format_list


def run_compile(*areas: str, jobs: Jobs = None) -> None:
    """Compile the numerical kernels for this computer now, so that no first run waits for that.

    Example: `qoe compile ratings predict`

    Parameters
    ----------
    areas
        Any of sem, video, scaling, ratings, predict, network, physio and playback. By default all.
    """
    print_stderr(f"Compiled {format_list(qoelab.compile_kernels(areas, jobs=jobs))}.")
