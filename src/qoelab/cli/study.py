"""``qoe study``."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Jobs, Seed
from qoelab.cli.output import OutputOptions, print_stderr
from qoelab.core.formatting import format_count
from qoelab.study._options import DEFAULT_HOST, DEFAULT_METHOD, DEFAULT_PORT, Method

app = App(
    name="study",
    help="Run a subjective test in the browser, in a lab or a crowd, from one TOML file.\n\n"
    "Example: `qoe study init my-study`",
)

StudyPath = Annotated[Path, Parameter(help="The study file, or the directory that contains study.toml.")]


@app.command(name="init")
def run_init(directory: Path, /, *, method: Method = DEFAULT_METHOD) -> None:
    """Write a study file and sample stimuli that can be served as they are.

    Example: `qoe study init my-study --method dcr`

    Parameters
    ----------
    directory
        It is created if necessary.
    method
        The test method.
    """
    path = qoelab.study.create_study(directory, method=method)
    print_stderr(f"Wrote {path} and its sample stimuli. Serve it with: qoe study serve {shlex.quote(str(path))}")


@app.command(name="check")
def run_check(study: StudyPath, /, *, jobs: Jobs = None, output: OutputOptions = OutputOptions()) -> None:
    """Find the faults of a study, prepare its media, and estimate its session length and precision.

    Example: `qoe study check my-study/study.toml`
    """
    output.run_and_write(lambda: qoelab.study.check_study(study, jobs=jobs), inputs=(study,))


@app.command(name="serve")
def run_serve(study: StudyPath, /, *, host: str = DEFAULT_HOST, port: int = DEFAULT_PORT, jobs: Jobs = None) -> None:
    """Serve a study to browsers, and print the participants' and the experimenter's address.

    Example: `qoe study serve my-study/study.toml --port 8080`

    Parameters
    ----------
    host
        The address to listen on. The default is reachable from this machine only.
    port
        The port to listen on; 0 selects a free one.
    """
    qoelab.study.serve_study(study, host=host, port=port, jobs=jobs)


@app.command(name="simulate")
def run_simulate(
    study: StudyPath,
    /,
    *,
    subjects: int | None = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Pilot a study with simulated participants, through its HTTP API and into a temporary database.

    Example: `qoe study simulate my-study/study.toml --subjects 20 --out simulated.csv`

    Parameters
    ----------
    subjects
        The number of participants; by default the study's design.subjects.
    """
    output.run_and_write(
        lambda: qoelab.study.simulate_study(study, subjects=subjects, seed=seed, jobs=jobs), inputs=(study,)
    )


@app.command(name="export")
def run_export(
    study: StudyPath,
    /,
    *,
    questionnaire: Path | None = None,
    participants: Path | None = None,
    onsets: Path | None = None,
    recordings: Path | None = None,
    include_excluded: bool = False,
    platform_ids: bool = False,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write the answers as the table that `qoe ratings`, `qoe scale` or `qoe sem` reads with no option.

    Example: `qoe study export my-study/study.toml --out answers.csv`

    Parameters
    ----------
    questionnaire
        Also write the questionnaire items to this file.
    participants
        Also write each participant's status, screening and completion code to this file.
    onsets
        Also write when each stimulus was presented to this file, as a table of trials for `qoe physio`.
    recordings
        A table with each subject's recording file, and optionally the clock time of its start, for --onsets.
    include_excluded
        Keep the answers of participants who failed screening.
    platform_ids
        Add the crowd platform's ids to the table of participants.
    """
    table_paths = {"questionnaire": questionnaire, "participants": participants, "onsets": onsets}
    output.run_and_write(
        lambda: qoelab.study.export_answers(
            study, include_excluded=include_excluded, platform_ids=platform_ids, recordings=recordings
        ),
        inputs=(study, recordings),
        tables={key: path for key, path in table_paths.items() if path is not None},
    )


@app.command(name="report")
def run_report(
    study: StudyPath, /, *, seed: Seed = 0, jobs: Jobs = None, output: OutputOptions = OutputOptions()
) -> None:
    """Screen the participants, and run the analysis of the study's method.

    Example: `qoe study report my-study/study.toml --report study.html`
    """
    output.run_and_write(lambda: qoelab.study.analyze_study(study, seed=seed, jobs=jobs), inputs=(study,))


@app.command(name="delete")
def run_delete(study: StudyPath, participant: str, /) -> None:
    """Erase everything that the database holds about one participant.

    Example: `qoe study delete my-study/study.toml s007`

    Parameters
    ----------
    participant
        The subject name, or the crowd platform's id of the person.
    """
    answer_count = qoelab.study.delete_participant(study, participant)
    print_stderr(f"Erased {participant} and {format_count(answer_count, 'answer')}. Earlier exports still have them.")
