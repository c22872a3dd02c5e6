"""Batch results of Amazon Mechanical Turk, with a row per assignment.

The page's inputs are in the columns ``Input.*`` and the worker's answers in ``Answer.*``. Microsoft's P.808 and P.910
toolkits shuffle the clips in the browser, and store the clip of ``Answer.qN`` in ``Answer.QN_URL``. Their training
answers are ``Answer.tN``, and the pages of comparison tests already correct a vote's sign for the order of the clips.
"""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.tables.answers import sort_known_labels
from qoelab.core.tables.formats import RowFilter, TableFormat
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._readers.formats.toolkit_checks import CHECK_COLUMNS, CONTROL_CLIP_COLUMN, compute_check_outcomes

_WORK_TIME_COLUMN = "WorkTimeInSeconds"
_METADATA_COLUMNS = (
    *("HITId", "HITTypeId", "Title", "Description", "Keywords", "Reward", "CreationTime", "MaxAssignments"),
    *("RequesterAnnotation", "AssignmentDurationInSeconds", "AutoApprovalDelayInSeconds", "Expiration"),
    *("NumberOfSimilarHITs", "LifetimeInSeconds", "AssignmentId", "AssignmentStatus", "AcceptTime", "SubmitTime"),
    *("AutoApprovalTime", "ApprovalTime", "RejectionTime", "RequesterFeedback", _WORK_TIME_COLUMN),
    *("LifetimeApprovalRate", "Last30DaysApprovalRate", "Last7DaysApprovalRate", "Approve", "Reject"),
)
_CLIP_COLUMN = r"answer\.q(\d+)[_ ]url"
#: The groups are the question's number and, in a test of several scales such as P.835, the name of the scale.
_VOTE_COLUMN = r"answer\.q(\d+)(?:[_ ](?!url$|order$)(\w+))?"
_REFERENCE_CLIP_COLUMN = r"(input\.q\d+)[_ ]r"
#: A group of radio buttons has a Boolean column per button. The groups are the question and the button's value.
_RADIO_BUTTON_COLUMN = r"(answer\..+)\.(-?\d+)"
#: A classifier stores the text of the chosen category, as in "Good - Mostly natural speech".
_CATEGORY_COLUMN = r"answer\..+\.label"


def _match_columns(table: Table, pattern: str) -> list[re.Match[str]]:
    return [match for column in table.columns if (match := re.fullmatch(pattern, column, re.IGNORECASE))]


def _select_rejected_rows(table: Table) -> BoolArray:
    """Select the assignments that the requester has rejected, or has marked for rejection."""
    is_rejected = np.zeros(len(table), dtype=bool)
    if status_column := table.find_column("AssignmentStatus"):
        is_rejected |= table.read_text(status_column).str.casefold().eq("rejected").to_numpy()
    if reject_column := table.find_column("Reject"):
        is_rejected |= table.read_text(reject_column).notna().to_numpy()
    return is_rejected


def _has_toolkit_questions(table: Table) -> bool:
    clip_numbers = {match[1] for match in _match_columns(table, _CLIP_COLUMN)}
    return any(match[1] in clip_numbers for match in _match_columns(table, _VOTE_COLUMN))


def _stack_toolkit_questions(table: Table) -> Table:
    """Reshape to a row per answered clip, with the outcomes of its assignment's checks in place of their clips."""
    workers = table.read_text(table.resolve_column("WorkerId"))
    vote_matches = _match_columns(table, _VOTE_COLUMN)
    questions = []
    for clip_match in sorted(_match_columns(table, _CLIP_COLUMN), key=lambda match: int(match[1])):
        votes = {match[2] or "score": table.read_text(match[0]) for match in vote_matches if match[1] == clip_match[1]}
        order_column = table.find_column(f"Answer.q{clip_match[1]}_order")
        is_swapped = table.read_text(order_column).eq("pr") if order_column else False
        keys = {"WorkerId": workers, "stimulus": table.read_text(clip_match[0]), "is_swapped": is_swapped}
        questions.append(pd.DataFrame(keys | votes))
    answers = pd.concat(questions).sort_index(kind="stable").dropna(subset="stimulus")

    is_control = _select_control_answers(table, answers)
    control_votes = answers[is_control].drop(columns=["WorkerId", "stimulus", "is_swapped"]).rename(columns=str.lower)
    control_votes = control_votes.apply(pd.to_numeric, errors="coerce").astype(np.float64)
    outcomes = compute_check_outcomes(table, answers[is_control], control_votes)
    answers = answers[~is_control].drop(columns="is_swapped").assign(**outcomes)
    if time_column := table.find_column(_WORK_TIME_COLUMN):
        answers[_WORK_TIME_COLUMN] = table.read_text(time_column).to_numpy()[answers.index]
    references = answers["stimulus"].map(_map_clips_to_references(table))
    if references.notna().all():
        answers = answers.assign(content=references, is_reference=answers["stimulus"].eq(references).astype(int))
    stacked_table = table.derive_table(answers.reset_index(drop=True), answers.index.to_numpy())
    if not is_control.any():
        return stacked_table
    note = _notes.note_control_trials(source=table.source, vote_count=int(is_control.sum()))
    return replace(stacked_table, notes=(*stacked_table.notes, note))


def _select_control_answers(table: Table, answers: pd.DataFrame) -> BoolArray:
    """Select the `answers`, indexed by row of `table`, whose clip is a gold or trap clip of the same assignment."""
    row_indices = answers.index.to_numpy()
    clips = answers["stimulus"].to_numpy()
    is_control = np.zeros(len(answers), dtype=bool)
    for match in _match_columns(table, CONTROL_CLIP_COLUMN):
        is_control |= clips == table.read_text(match[0]).to_numpy()[row_indices]
    # A gold clip can also be one of the assignment's test clips. Its second answer is then a vote.
    is_first_answer = ~pd.DataFrame({"row": row_indices, "clip": clips}).duplicated().to_numpy()
    return is_control & is_first_answer


def _map_clips_to_references(table: Table) -> dict[str, str]:
    """Map each clip to the source that ``Input.QN_R`` names for it, and each source to itself."""
    references: dict[str, str] = {}
    for match in _match_columns(table, _REFERENCE_CLIP_COLUMN):
        sources = table.read_text(match[0])
        references.update(zip(sources, sources, strict=True))
        if clip_column := table.find_column(f"{match[1]}_P") or table.find_column(match[1]):
            references.update(zip(table.read_text(clip_column), sources, strict=True))
    return references


def _merge_radio_buttons(table: Table) -> Table:
    """Replace the columns of each group of radio buttons with one that holds the value of the selected button."""
    answers: dict[str, pd.Series] = {}
    button_columns = []
    for match in _match_columns(table, _RADIO_BUTTON_COLUMN):
        states = table.read_text(match[0]).str.casefold()
        if states.dropna().isin(["true", "false"]).all():
            values = answers.get(match[1], pd.Series(np.nan, index=states.index))
            answers[match[1]] = values.mask(states.eq("true"), float(match[2]))
            button_columns.append(match[0])
    if not answers:
        return table
    return table.derive_table(table.cells.drop(columns=button_columns).assign(**answers), np.arange(len(table)))


def _shorten_categories(table: Table) -> tuple[Table, list[str]]:
    """Remove the explanation from categories that start with a label of a known scale. Also return their columns."""
    answers = {}
    for match in _match_columns(table, _CATEGORY_COLUMN):
        labels = table.read_text(match[0]).str.replace(r"\s+-\s.*", "", regex=True)
        if sort_known_labels(labels.dropna().unique().tolist()):
            answers[match[0]] = labels
    if not answers:
        return table, []
    return table.derive_table(table.cells.assign(**answers), np.arange(len(table))), list(answers)


def _declare_batch_roles(table: Table) -> Table:
    """Declare the only answer on a scale as the vote, and the input that distinguishes all inputs as the stimulus."""
    table, category_columns = _shorten_categories(_merge_radio_buttons(table))
    roles = dict(table.roles)
    answer_columns = [match[0] for match in _match_columns(table, r"answer\..+")]
    numeric_answers = [column for column in answer_columns if table.get_column_kind(column) == "number"]
    vote_columns = category_columns or numeric_answers
    if len(vote_columns) == 1:
        roles["score"] = vote_columns[0]

    input_columns = [match[0] for match in _match_columns(table, r"input\..+")]
    inputs = pd.DataFrame({column: table.read_text(column) for column in input_columns})
    input_count = len(inputs.drop_duplicates())
    if input_count <= 1:
        return replace(table, roles=roles)
    identifying_columns = [column for column in input_columns if inputs[column].nunique() == input_count]
    if identifying_columns:
        roles["stimulus"] = identifying_columns[0]
    # With inputs that vary, an answer column is not one stimulus.
    return replace(table, roles=roles, metadata={**table.metadata, "row_unit": "trial"})


MTURK_BATCH = TableFormat(
    name="MTurk",
    required_columns=("WorkerId",),
    column_pattern=r"Answer\..+",
    row_filters=(RowFilter("rejected assignments", _select_rejected_rows),),
    reshape=_declare_batch_roles,
    metadata_columns=_METADATA_COLUMNS,
    roles={"subject": "WorkerId"},
)
MTURK_TOOLKIT_BATCH = replace(
    MTURK_BATCH,
    name="MTurk (P.808 or P.910 toolkit)",
    matches_table=_has_toolkit_questions,
    reshape=_stack_toolkit_questions,
    metadata_columns=(*CHECK_COLUMNS, _WORK_TIME_COLUMN),
    metadata={"row_unit": "trial"},
)
