"""Creating and checking a study."""

from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, check_output_directory
from qoelab.core.result import Provenance
from qoelab.core.validation import resolve_choice
from qoelab.study import _notes
from qoelab.study._algorithms.planning import estimate_half_width
from qoelab.study._options import DEFAULT_METHOD, METHODS, STUDY_FILE_NAME, Method
from qoelab.study._readers.model import check_model
from qoelab.study._readers.study_file import read_study_file
from qoelab.study._results import Check
from qoelab.study._storage.database import open_database
from qoelab.study._storage.preparation import PreparedStudy, prepare_study
from qoelab.study._storage.samples import write_sample_study

#: The advice of ITU-R BT.500 and, for the length of a MUSHRA item, of ITU-R BS.1534.
_MAX_SESSION_MINUTES = 30
_MIN_SUBJECT_COUNT = 15
_MAX_MUSHRA_DURATION_S = 12
#: The time to notice and read the instruction of a trap.
_MIN_TRAP_DURATION_S = 2


def create_study(directory: FilePath, *, method: Method = DEFAULT_METHOD) -> Path:
    """Write a study file and sample stimuli that can be served as they are.

    Parameters
    ----------
    directory : path
        It is created if necessary, and must not contain a study already.
    method : {"acr", "acr-hr", "dcr", "ccr", "mushra", "pairs", "mlds", "mlcm", "questionnaire"}
        The test method.

    Returns
    -------
    Path
        The study file.

    Examples
    --------
    >>> from qoelab import study
    >>> study.create_study("listening-test", method="mushra").name
    'study.toml'
    """
    method = resolve_choice(method, METHODS, "method")
    check_output_directory(directory)
    for name in (STUDY_FILE_NAME, "stimuli"):
        if (Path(directory) / name).exists():
            raise InputError(
                f"{Path(directory) / name} exists already, and would be overwritten. Name a new directory."
            )
    write_sample_study(Path(directory), method)
    return Path(directory) / STUDY_FILE_NAME


def check_study(study: FilePath, *, jobs: int | None = None) -> Check:
    """Validate a study, prepare its media, and estimate its session length and precision.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    jobs : int, optional
        The number of files that are prepared at a time; by default one for each core.

    Returns
    -------
    Check
        The prepared stimuli and the estimates.

    Raises
    ------
    InputError
        With a list of the faults, if there are any.

    Examples
    --------
    >>> from qoelab import study
    >>> study.check_study(study.create_study("pairs", method="pairs")).test_trial_count
    12
    """
    study_file = read_study_file(study)
    notes: list[str] = []
    database_path = study_file.database_path
    check_output_directory(database_path.parent)
    with open_database(database_path) if database_path.exists() else nullcontext() as database:
        prepared = prepare_study(study_file, database, jobs, notes)
    check_model(study_file, prepared.design)
    config = study_file.config
    test_trial_count = prepared.schedule.test_trial_count
    subject_count = min(config.design.subjects, config.design.max_subjects)
    scale_range = len(config.response_values) - 1
    return Check(
        path=study_file.path,
        title=config.title,
        method=config.method,
        stimuli=_tabulate_stimuli(prepared),
        subject_count=subject_count,
        trial_count=len(prepared.example_session),
        test_trial_count=test_trial_count,
        session_minutes=prepared.session_minutes,
        half_width=estimate_half_width(prepared.design, subject_count, test_trial_count, scale_range),
        notes=(*notes, *_collect_design_notes(prepared)),
        origin=Provenance.from_call("study.check_study", str(study), (study_file.path, database_path)),
    )


def _tabulate_stimuli(study: PreparedStudy) -> pd.DataFrame:
    rows = []
    for stimulus, recipe, media in zip(study.design.stimuli, study.recipes, study.media, strict=True):
        row: dict[str, object] = {
            "stimulus": stimulus.name,
            "content": stimulus.content,
            "condition": stimulus.condition,
        }
        row["role"] = "reference" if stimulus.is_reference and stimulus.role == "test" else stimulus.role
        if recipe is not None and recipe.source.kind != "audio":
            row["width"], row["height"] = recipe.size
        if media is not None and media.duration_s:
            row["duration_s"] = media.duration_s
            row["min_psnr_db"] = media.min_psnr_db
        rows.append(row)
    return pd.DataFrame(rows)


def _collect_design_notes(study: PreparedStudy) -> list[str]:
    config = study.config
    notes: list[str] = []
    if study.session_minutes > _MAX_SESSION_MINUTES:
        notes.append(_notes.note_long_session(minutes=study.session_minutes, max_minutes=_MAX_SESSION_MINUTES))
    if config.design.subjects < _MIN_SUBJECT_COUNT:
        notes.append(
            _notes.note_few_subjects(subject_count=config.design.subjects, min_subject_count=_MIN_SUBJECT_COUNT)
        )
    trap_durations_s = [
        duration_s
        for recipe, duration_s in zip(study.recipes, study.durations_s, strict=True)
        if recipe is not None and recipe.overlay_text is not None and recipe.source.kind == "video"
    ]
    if trap_durations_s and min(trap_durations_s) < _MIN_TRAP_DURATION_S:
        notes.append(_notes.note_short_traps(duration_s=min(trap_durations_s)))
    if config.method == "mushra":
        durations_s = zip(study.design.stimuli, study.durations_s, strict=True)
        contents = [
            stimulus.content
            for stimulus, duration_s in durations_s
            if stimulus.is_reference and duration_s > _MAX_MUSHRA_DURATION_S
        ]
        if contents:
            notes.append(_notes.note_long_mushra_items(contents=contents, max_duration_s=_MAX_MUSHRA_DURATION_S))
    elif config.crowd is not None and config.method != "questionnaire" and not study.design.known_answers:
        notes.append(_notes.note_crowd_without_checks())
    return notes
