"""Exporting, analyzing and deleting the answers of a study."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pandas as pd

from qoelab import sem
from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance, Report, Result
from qoelab.core.tables.read import TableSource
from qoelab.study import _notes
from qoelab.study._algorithms.analysis import analyze_responses, summarize_items
from qoelab.study._algorithms.design import StudyDesign
from qoelab.study._algorithms.export import tabulate_onsets, tabulate_questionnaire, tabulate_responses
from qoelab.study._algorithms.participants import tabulate_participants
from qoelab.study._readers.model import resolve_model
from qoelab.study._readers.recordings import align_onsets
from qoelab.study._readers.study_file import StudyFile, read_study_file
from qoelab.study._results import Answers
from qoelab.study._storage.database import Database, open_database

_PLATFORM_ID_COLUMNS = ["worker_id", "assignment_id", "task_id"]


def export_answers(
    study: FilePath,
    *,
    include_excluded: bool = False,
    platform_ids: bool = False,
    recordings: TableSource | None = None,
) -> Answers:
    """Read the answers of a study, also while it is being served or after its design has changed.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    include_excluded : bool, default False
        Also return the answers of participants who failed screening, with the reason in a column ``screening``.
    platform_ids : bool, default False
        Add the crowd platform's ids to the table of participants. No other table ever has them.
    recordings : path or DataFrame, optional
        Each ``subject``'s physiological recording ``file``, and optionally the clock time of its ``start``, for the
        table of onsets. Without ``start``, a recording begins when its participant consents.

    Returns
    -------
    Answers
        The tables of answers, questionnaire items, participants and onsets.

    Examples
    --------
    >>> from qoelab import ratings, study
    >>> ratings.scores(study.export_answers("examples/simulated_lab").answers).stimuli.shape[0]
    4
    """
    study_file = read_study_file(study)
    with open_database(study_file.database_path) as database:
        answers = build_answers(
            study_file,
            database,
            [],
            include_excluded=include_excluded,
            platform_ids=platform_ids,
            recordings=recordings,
        )
    arguments = {"include_excluded": include_excluded, "platform_ids": platform_ids, "recordings": recordings}
    inputs = (study_file.path, study_file.database_path)
    return replace(answers, origin=Provenance.from_call("study.export_answers", str(study), inputs, **arguments))


def analyze_study(study: FilePath, *, seed: int = 0, jobs: int | None = None) -> Report:
    """Screen the participants of a study, and run the analysis of its method and of its questionnaire model.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    seed : int, default 0
        The seed of the sampler, if the study file has a ``model``.
    jobs : int, optional
        The number of workers of that sampler; by default one for each core.

    Returns
    -------
    Report
        Its parts are the analyses, followed by the `Answers`.

    Examples
    --------
    >>> from qoelab import study
    >>> study.analyze_study("examples/simulated_lab").save_report("study.html")
    """
    study_file = read_study_file(study)
    with open_database(study_file.database_path) as database:
        design = _read_served_design(study_file, database)
        answers = build_answers(study_file, database, [])
    notes = list(answers.notes)
    analyses: list[Result] = []
    if design.method != "questionnaire":
        with _note_failure(notes):
            analyses.append(analyze_responses(design, answers.answers))
    if (model := resolve_model(study_file)) is not None:
        with _note_failure(notes):
            analyses.append(sem.fit(answers.questionnaire, model=model, seed=seed, jobs=jobs))
    inputs = (study_file.path, study_file.database_path)
    return Report(
        study_file.config.title,
        [*analyses, replace(answers, title="Participants", notes=())],
        notes=tuple(notes),
        origin=Provenance.from_call("study.analyze_study", str(study), inputs, seed=seed),
    )


def delete_participant(study: FilePath, participant: str) -> int:
    """Erase everything that the database holds about one participant, also while the study is being served.

    Parameters
    ----------
    study : path
        A study file, or the directory that contains ``study.toml``.
    participant : str
        The subject name, such as ``"s007"``, or the crowd platform's id of the person.

    Returns
    -------
    int
        The number of answers that were erased.

    Examples
    --------
    >>> from qoelab import study
    >>> study.delete_participant("examples/simulated_lab", "simulated_002")
    5
    """
    study_file = read_study_file(study)
    with open_database(study_file.database_path) as database:
        participant_id = database.find_by_name(participant)
        if participant_id is None:
            raise InputError(
                f"{database.path} has no participant {participant!r}. Give a subject name or a platform id."
            )
        answer_count = len(database.read_participant(participant_id).answers)
        database.delete_participant(participant_id)
    return answer_count


def build_answers(
    study_file: StudyFile,
    database: Database,
    notes: list[str],
    *,
    include_excluded: bool = False,
    platform_ids: bool = False,
    recordings: TableSource | None = None,
) -> Answers:
    """Screen the participants in `database`, and tabulate their answers by the design that it stores."""
    design = _read_served_design(study_file, database)
    participants = database.read_participants()
    participant_table = tabulate_participants(participants, design, study_file.config, time.time())
    if platform_ids:
        ids = database.read_platform_ids()
        id_rows = [ids.get(participant.id, (None, None, None)) for participant in participants]
        participant_table[_PLATFORM_ID_COLUMNS] = pd.DataFrame(id_rows, columns=_PLATFORM_ID_COLUMNS)
    exclusions = participant_table.set_index("subject")["screening"].dropna()
    if not include_excluded:
        participants = [participant for participant in participants if participant.subject not in exclusions.index]
        if len(exclusions):
            subjects_by_reason = {str(reason): group.index.tolist() for reason, group in exclusions.groupby(exclusions)}
            notes.append(_notes.note_excluded_participants(subjects_by_reason=subjects_by_reason))
    unfinished = [
        participant.subject for participant in participants if participant.status == "active" and participant.answers
    ]
    if unfinished:
        notes.append(_notes.note_unfinished_sessions(subjects=unfinished))

    questionnaire = tabulate_questionnaire(design, participants)
    responses = questionnaire if design.method == "questionnaire" else tabulate_responses(design, participants)
    onsets = tabulate_onsets(design, participants)
    for table in (questionnaire, responses, onsets):
        if include_excluded and len(table):
            table["screening"] = table["subject"].map(exclusions)
    if recordings is not None and len(onsets):
        onsets = align_onsets(onsets, recordings, notes)
    return Answers(
        title=study_file.config.title,
        method=design.method,
        is_simulated=bool(participant_table["subject"].str.startswith("simulated").all()),
        answers=responses,
        questionnaire=questionnaire,
        participants=participant_table,
        onsets=onsets,
        items=summarize_items(design, questionnaire),
        notes=tuple(notes),
    )


@contextmanager
def _note_failure(notes: list[str]) -> Iterator[None]:
    """Convert the `InputError` of one analysis to a note, so that the rest of the report is still made."""
    try:
        yield
    except InputError as error:
        notes.append(_notes.note_analysis_failed(reason=error.message))


def _read_served_design(study_file: StudyFile, database: Database) -> StudyDesign:
    design = database.read_design()
    if design is None or not database.has_answers():
        raise InputError(f"{study_file.path} has no answers yet. Serve it to participants, or simulate it.")
    return design
