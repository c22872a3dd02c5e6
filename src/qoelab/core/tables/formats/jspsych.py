"""The data file of a jsPsych experiment, as CSV or JSON: one row for each screen, whether or not it is a rating."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.formats.definition import RowFilter, TableFormat
from qoelab.core.tables.formats.jspsych_trials import RESPONSE_COLUMNS, Trial, find_subject_column, read_trials
from qoelab.core.tables.formats.responses import RECRUITMENT_COLUMNS, find_first_column, match_cells
from qoelab.core.tables.notes import note_excluded_rows
from qoelab.core.tables.table import Table

#: What jsPsych and its plugins record about a screen. All other columns are the study's own.
_METADATA_COLUMNS = (
    *("trial_type", "trial_index", "time_elapsed", "internal_node_id", "plugin_version", "rt", "question_order"),
    *("success", "timeout", "failed_images", "failed_audio", "failed_video", "view_history", "slider_start", "start"),
    *RECRUITMENT_COLUMNS,
)
_PLUGIN_KEYS = frozenset(map(normalize_name, (*_METADATA_COLUMNS, *RESPONSE_COLUMNS, "stimulus")))
_PLUGIN_NAME = r"[a-z]+-(button|slider|keyboard)-response|survey(-[a-z-]+)?"
#: The values, or the names of boolean columns, with which studies mark training and trap trials.
_TRAINING_TAG = (
    r"(is[-_ ]?)?(practi[cs]e|training|warm[-_ ]?up|familiari[sz]ation|trap|catch|gold)"
    r"([-_ ]?(trials?|block|phase|rating|\d+))?"
)
#: As the name of a column, such a tag says that the subject passed the check.
_CHECK_TAG = r"(attention|headphone|volume)[-_ ]?check([-_ ]?(trials?|\d+))?"
_TRAINING_FILE = r"(.*[^a-z])?(practice|training)[-_\d]*(/.*|\.\w+\W*)"
#: The names that a survey page gives to unnamed questions. They restart on every page.
_DEFAULT_QUESTION_NAME = re.compile(r"(P\d+_)?Q\d+")
_INSTRUCTION_WORDS = re.compile(r"\b(begin|start|continue|welcome|instructions?|ready|thanks?|press|click|next)\b")


@dataclass
class _Response:
    """The survey pages that make up one row of the result."""

    trials: list[Trial] = field(default_factory=list)
    answers: dict[str, object] = field(default_factory=dict)


def _matches_export(table: Table) -> bool:
    has_response = find_first_column(table, RESPONSE_COLUMNS) is not None
    return has_response and bool(match_cells(table, find_first_column(table, ["trial_type"]), _PLUGIN_NAME).any())


def _find_records(document: object) -> list[dict[str, object]]:
    """Find the trials in a JSON document, which is their list or has it under ``trials``."""
    records = document.get("trials") if isinstance(document, dict) else document
    if isinstance(records, list) and all(isinstance(record, dict) for record in records):
        return records
    return []


def _matches_document(document: object) -> bool:
    return bool(_find_records(document))


def _convert_document(document: object, _source: str) -> pd.DataFrame:
    """Convert the trials without flattening their responses, as the CSV export has them."""
    return pd.DataFrame(_find_records(document), dtype=object)


def _list_study_columns(table: Table) -> list[str]:
    return [column for column in table.cells.columns if normalize_name(column) not in _PLUGIN_KEYS]


def _select_training_rows(table: Table) -> BoolArray:
    is_training = np.zeros(len(table), dtype=bool)
    for column in _list_study_columns(table):
        if re.fullmatch(_TRAINING_TAG, column, re.IGNORECASE):
            is_training |= match_cells(table, column, "true|1|yes")
        else:
            is_training |= match_cells(table, column, f"{_TRAINING_TAG}|{_CHECK_TAG}")
    return is_training | match_cells(table, find_first_column(table, ["stimulus"]), _TRAINING_FILE)


def _select_rating_trials(trials: Sequence[Trial]) -> list[Trial]:
    """Select the trials of the plugin that collected the most varying responses, preferring those about media."""
    trials_by_kind: dict[tuple[bool, str], list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.value is not None:
            trials_by_kind[trial.has_media, trial.plugin].append(trial)
    varying_kinds = [kind for kind, members in trials_by_kind.items() if len({trial.value for trial in members}) > 1]
    if not varying_kinds:
        return []
    has_media, plugin = max(varying_kinds, key=lambda kind: (kind[0], len(trials_by_kind[kind])))
    candidates = trials_by_kind[has_media, plugin]
    if has_media:
        return candidates
    rated_pages = {trial.stimulus for trial in candidates if trial.value != 0}
    return [
        trial
        for trial in candidates
        if trial.stimulus in rated_pages or not _INSTRUCTION_WORDS.search(trial.stimulus.casefold())
    ]


def _group_survey_pages(table: Table, trials: Sequence[Trial]) -> list[_Response]:
    """Merge a subject's consecutive pages until a question recurs for another stimulus or condition."""
    pages = [trial for trial in trials if trial.answers]
    study_cells = table.cells[_list_study_columns(table)].astype(object)
    contexts = study_cells.where(study_cells.notna(), None).to_numpy().tolist()
    has_sessions = table.has_column("trial_index")
    # A study that repeats a questionnaire for each stimulus also has one-off pages, such as demographics.
    if len({page.stimulus for page in pages if page.has_media}) > 1:
        return [_Response([page], dict(page.answers or {})) for page in pages if page.has_media]

    responses: list[_Response] = []
    current_by_subject: dict[str, _Response] = {}
    for page in pages:
        answers = dict(page.answers or {})
        response = current_by_subject.get(page.subject)
        if response is not None and (recurring_names := answers.keys() & response.answers.keys()):
            is_same_context = contexts[page.row_index] == contexts[response.trials[-1].row_index]
            if has_sessions and is_same_context and all(map(_DEFAULT_QUESTION_NAME.fullmatch, recurring_names)):
                answers = {f"{name}_page{len(response.trials) + 1}": value for name, value in answers.items()}
            else:
                response = None
        if response is None:
            response = current_by_subject[page.subject] = _Response()
            responses.append(response)
        response.trials.append(page)
        response.answers.update(answers)
    return responses


def _build_table(table: Table, trials: Sequence[Trial], values: pd.DataFrame, used_rows: Sequence[int]) -> Table:
    """Build a row for each of `trials`, from its `values` and its other columns, and note the rows not used."""
    row_indices = np.array([trial.row_index for trial in trials])
    replaced_keys = set(map(normalize_name, (*RESPONSE_COLUMNS, "stimulus", *values.columns)))
    retained_columns = [column for column in table.cells.columns if normalize_name(column) not in replaced_keys]
    frame = table.cells[retained_columns].iloc[row_indices].reset_index(drop=True)
    roles = {}
    if subject_column := find_subject_column(table):
        roles["subject"] = subject_column
    elif any(trial.subject for trial in trials):
        roles["subject"] = "session_number"
        frame["session_number"] = [trial.subject for trial in trials]
    stimuli = [trial.stimulus for trial in trials]
    if len(set(stimuli)) > 1:
        roles["stimulus"] = "stimulus"
        frame["stimulus"] = stimuli

    notes = list(table.notes)
    if skipped_rows := np.delete(table.rows, used_rows).tolist():
        notes.append(note_excluded_rows(source=table.source, rows=skipped_rows, reason="instructions or other screens"))
    return replace(table.derive_table(pd.concat([frame, values], axis=1), row_indices), roles=roles, notes=tuple(notes))


def _build_rating_table(table: Table, trials: Sequence[Trial]) -> Table | None:
    ratings = _select_rating_trials(trials)
    if not ratings:
        return None
    values = pd.DataFrame({"response": [trial.value for trial in ratings]})
    result = _build_table(table, ratings, values, [trial.row_index for trial in ratings])
    metadata = {"row_unit": "trial", "is_zero_based": "button" in ratings[0].plugin}
    return replace(result, roles={**result.roles, "score": "response"}, metadata=metadata)


def _build_survey_table(table: Table, trials: Sequence[Trial]) -> Table | None:
    responses = _group_survey_pages(table, trials)
    if not responses:
        return None
    values = pd.DataFrame([_drop_empty_answers(response.answers) for response in responses], dtype=object)
    pages = [page for response in responses for page in response.trials]
    last_pages = [response.trials[-1] for response in responses]
    result = _build_table(table, last_pages, values, [page.row_index for page in pages])
    roles = dict(result.roles)
    numeric_questions = [name for name in values.columns if result.get_column_kind(name) == "number"]
    if "stimulus" in roles and len(numeric_questions) == 1:
        roles["score"] = numeric_questions[0]
    plugin_counts = Counter(page.plugin for page in pages for name in page.answers or () if name in numeric_questions)
    is_zero_based = bool(plugin_counts) and plugin_counts.most_common(1)[0][0] == "survey-likert"
    metadata = {"row_unit": "trial" if "stimulus" in roles else "subject", "is_zero_based": is_zero_based}
    return replace(result, roles=roles, metadata=metadata)


def _drop_empty_answers(answers: Mapping[str, object]) -> dict[str, object]:
    """Convert the empty string, which a survey plugin records for a skipped question, to None."""
    return {" ".join(name.split()): None if answer == "" else answer for name, answer in answers.items()}


def _reshape_export(table: Table, builders: Sequence[Callable[[Table, Sequence[Trial]], Table | None]]) -> Table:
    trials = read_trials(table)
    for build_table in builders:
        if (result := build_table(table, trials)) is not None:
            return result
    raise InputError(
        f"{table.source} is a jsPsych data file, but none of its trials has a varying numeric response or survey "
        "answers. Save the ratings as a table with the columns subject, stimulus and score."
    )


def _build_media_survey_table(table: Table, trials: Sequence[Trial]) -> Table | None:
    """Build the table of a study that asks for its ratings on a survey page after each stimulus."""
    ratings = _select_rating_trials(trials)
    has_media_ratings = bool(ratings) and ratings[0].has_media
    asks_about_media = len({trial.stimulus for trial in trials if trial.answers and trial.has_media}) > 1
    return _build_survey_table(table, trials) if asks_about_media and not has_media_ratings else None


def define_jspsych_formats(*, prefer_surveys: bool) -> tuple[TableFormat, TableFormat]:
    """Define the JSON and the tabular format. A file with both survey pages and ratings yields the preferred kind."""
    builders = [_build_media_survey_table, _build_rating_table, _build_survey_table]
    if prefer_surveys:
        builders = [_build_survey_table, _build_rating_table]
    tabular_format = TableFormat(
        name="jsPsych",
        matches_table=_matches_export,
        row_filters=(RowFilter("training or trap trials", _select_training_rows),),
        reshape=partial(_reshape_export, builders=builders),
        metadata_columns=_METADATA_COLUMNS,
    )
    json_format = replace(
        tabular_format,
        text_pattern=r'"trial_type"\s*:',
        matches_document=_matches_document,
        parse_document=_convert_document,
    )
    return json_format, tabular_format
