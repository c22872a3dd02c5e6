"""``qoe demo``."""

from dataclasses import replace
from pathlib import Path

import qoelab
from qoelab.cli.options import Jobs, Seed
from qoelab.cli.output import OutputOptions, print_stderr
from qoelab.core.io.files import create_directory


def run_demo(
    folder: Path = Path("qoe-demo"),
    /,
    *,
    clip: Path | None = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Go from clips, through two networks and simulated viewers, to a model and a plan, in one report.

    Example: `qoe demo --clip holiday.mp4`

    Parameters
    ----------
    folder
        The directory for the report, and for every step's input as a template.
    clip
        Your own video, instead of clips generated from photographs.
    """
    protected_paths = [folder / qoelab.demo.STUDY, folder / qoelab.demo.MODEL, clip]
    create_directory(folder)
    output = replace(output, report=output.report or folder / qoelab.demo.REPORT)
    output.run_and_write(lambda: qoelab.demo.run(folder, clip=clip, seed=seed, jobs=jobs), protected_paths)
    print_stderr(f"Open {output.report} in a browser. The model, and each step's input as a template, are in {folder}.")
    print_stderr(f"To rate some of its clips yourself, run: qoe study serve {folder / qoelab.demo.SUBJECTIVE_TEST}")
