"""Reading the votes of a long table, a wide table or a bare matrix."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.notes import find_note
from qoelab.core.tables.answers import parse_label_option
from qoelab.core.tables.roles import (
    CONDITION,
    CONTENT,
    STIMULUS,
    SUBJECT,
    factorize_required_column,
    find_columns_by_role,
    find_key_columns,
    is_role_disabled,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.groups import combine_ids, renumber_ids
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._options import VoteOptions
from qoelab.ratings._readers import names, stimuli
from qoelab.ratings._readers.formats.vote_lists import apply_vote_list_format
from qoelab.ratings._readers.rows import drop_control_rows, drop_rows_without_levels, expand_counted_rows
from qoelab.ratings._readers.values import VoteCells, read_vote_cells, resolve_vote_scale
from qoelab.ratings._readers.vote_columns import (
    ColumnSearch,
    has_subject_rows,
    infer_vote_columns,
    resolve_named_columns,
)

#: A column with more levels is a measurement of each trial, not a setting.
_MAX_SETTING_LEVEL_COUNT = 100
#: A setting explains apparent repeats if less than this fraction of them remain when it is part of the stimulus.
_MAX_REMAINING_REPEAT_FRACTION = 0.9


@dataclass(frozen=True)
class VoteLayout:
    """The columns that the votes were read from."""

    row_unit: Literal["vote", "stimulus", "subject"]
    score_columns: Sequence[str]
    stimulus_columns: Sequence[str]  #: empty if the headings or the row numbers name the stimuli
    subject_column: str | None


@dataclass(frozen=True, eq=False)
class RatingData:
    """The votes of a table, with what the table says about their stimuli and subjects."""

    votes: Votes
    stimuli: pd.DataFrame  #: ``stimulus``, and the columns that describe it
    subject_names: list[str]  #: empty if the table names none
    layout: VoteLayout
    table: Table  #: the rows that have votes
    row_indices: IntArray  #: of each vote in `table`
    #: The rows before control trials and those without levels were dropped, if any were.
    unfiltered_table: Table | None = None


@dataclass(frozen=True, eq=False)
class _Labeling:
    """An ID for each vote, and a name for each ID."""

    ids: IntArray
    names: list[str]


def read_votes(
    table: Table, options: VoteOptions, notes: list[str], factors: Sequence[str] = (), lab_column: str | None = None
) -> RatingData:
    """Read the votes of `table`.

    Rows without a level of one of the columns `factors` are dropped. Those columns also identify the stimulus of a
    long table, unless `options` names others. `lab_column` is neither a vote nor a part of the stimulus.
    """
    table = _expand_vote_lists(table, options)
    resolve_role_column(table, CONTENT, options.content)
    subject_column = resolve_role_column(table, SUBJECT, options.subject)
    key_columns = [table.resolve_column(name) for name in parse_name_list(options.stimulus or ())]
    reserved_columns = [*key_columns, *factors]
    if lab_column is not None:
        table = replace(table, metadata_columns=table.metadata_columns | {lab_column})
    unfiltered_table = table
    table = drop_control_rows(table, subject_column, reserved_columns, options, notes)
    table = drop_rows_without_levels(table, factors, notes)
    if subject_column is None:
        table = expand_counted_rows(table, notes)
    # The table caches this, and the peak of memory is lower before the votes are read.
    for column in find_key_columns(table):
        table.factorize_column(column)

    is_survey = options.subject is None and not key_columns and has_subject_rows(table)
    search = ColumnSearch(
        table=table,
        subject_column=subject_column,
        rows_are_subjects=subject_column is not None or is_survey,
        label_values=parse_label_option(options.labels),
        reserved_columns=reserved_columns,
    )
    cells = _read_cells(search, options, notes)
    if len(cells.columns) > 1 and search.rows_are_subjects:
        data = _read_subject_rows(search, cells, notes)
    else:
        data = _read_stimulus_rows(search, cells, options, key_columns, factors, notes)
    scale = resolve_vote_scale(table, cells, data.votes.stimulus_ids, options.scale, notes)
    data = replace(data, votes=replace(data.votes, scale=scale))
    if len(table) < len(unfiltered_table):
        data = replace(data, unfiltered_table=unfiltered_table)
    if data.layout.row_unit != "subject" and not reserved_columns:
        _check_not_pooled(data)
    return data


def select_votes(data: RatingData, is_selected: BoolArray) -> RatingData:
    """Return the selected votes, with only their rows, stimuli and subjects, in the same order."""
    votes = data.votes.select_votes(is_selected)
    row_indices = data.row_indices[is_selected]
    is_row_used = np.bincount(row_indices, minlength=len(data.table)) > 0
    return replace(
        data,
        votes=votes.drop_unused_ids(),
        stimuli=data.stimuli[votes.counts_by_stimulus > 0].reset_index(drop=True),
        subject_names=list(compress(data.subject_names, votes.counts_by_subject)),
        table=data.table.take(is_row_used),
        row_indices=renumber_ids(row_indices, is_row_used),
    )


def _expand_vote_lists(table: Table, options: VoteOptions) -> Table:
    """Apply the format of vote lists, which depends on the `score` option and so cannot be applied on opening."""
    if "score" in table.roles:
        return table
    if options.score is None:
        return apply_vote_list_format(table, None)
    columns = resolve_named_columns(table, options.score)
    return apply_vote_list_format(table, columns[0]) if len(columns) == 1 else table


def _read_cells(search: ColumnSearch, options: VoteOptions, notes: list[str]) -> VoteCells:
    """Select the vote columns, check them against the other roles, and read them."""
    table = search.table
    columns = (
        infer_vote_columns(search, notes) if options.score is None else resolve_named_columns(table, options.score)
    )
    if conflicts := {search.subject_column, *search.reserved_columns}.intersection(columns):
        raise InputError(
            t"{table.source}: the column {conflicts.pop()!r} cannot both hold the votes and group them. Name another "
            t"column, or set {Option('score')}."
        )
    if len(columns) > 1:
        has_stimulus_column = options.stimulus is not None or bool(find_columns_by_role(table, STIMULUS))
        if table.metadata.get("row_unit") == "trial" or (search.rows_are_subjects and has_stimulus_column):
            raise InputError(
                t"{table.source} has several ratings in each row: {format_list(columns)}. Choose one, as in "
                t"{Option('score', columns[0])}."
            )
    return read_vote_cells(
        table,
        columns,
        search.label_values,
        notes,
        rows_are_subjects=search.rows_are_subjects,
        has_stated_scale=options.scale is not None,
    )


def _select_voted_rows(table: Table, cells: VoteCells, notes: list[str]) -> tuple[Table, IntArray]:
    """Drop the rows without votes, and the vote columns of a wide table. Also return the new row of each vote."""
    if len(cells.columns) > 1:
        table = replace(table, cells=table.cells.drop(columns=cells.columns, errors="ignore"))
    has_vote = np.bincount(cells.row_indices, minlength=len(table)) > 0
    if has_vote.all():
        return table, cells.row_indices
    notes.append(_notes.note_rows_without_votes(row_count=int((~has_vote).sum())))
    return table.take(has_vote), renumber_ids(cells.row_indices, has_vote)


def _label_by_heading(cells: VoteCells, headings: list[str]) -> _Labeling:
    """Label each vote with the entry of `headings` for its column. Equal headings share an ID."""
    has_vote = np.bincount(cells.column_indices, minlength=len(headings)) > 0
    heading_ids, distinct_headings = pd.factorize(pd.Series(headings).where(has_vote))
    return _Labeling(heading_ids.astype(np.int32)[cells.column_indices], distinct_headings.tolist())


def _label_subjects(table: Table, subject_column: str, row_indices: IntArray) -> _Labeling:
    subject_ids, subject_names = factorize_required_column(table, subject_column, "subject")
    return _Labeling(subject_ids.astype(np.int32)[row_indices], subject_names)


def _build_votes(cells: VoteCells, stimulus_labeling: _Labeling, subjects: _Labeling | None) -> Votes:
    """Build the votes, with a placeholder for the scale."""
    vote_count = len(cells.values)
    return Votes(
        stimulus_ids=stimulus_labeling.ids,
        subject_ids=subjects.ids if subjects else np.arange(vote_count, dtype=np.int32),
        values=cells.values,
        stimulus_count=len(stimulus_labeling.names),
        subject_count=len(subjects.names) if subjects else vote_count,
        has_subjects=subjects is not None,
        scale=(np.nan, np.nan),
    )


def _read_subject_rows(search: ColumnSearch, cells: VoteCells, notes: list[str]) -> RatingData:
    """Read a table with a row per subject and a column per stimulus."""
    table, row_indices = _select_voted_rows(search.table, cells, notes)
    heading_counts = Counter(map(names.get_heading, cells.columns))
    if repeated_headings := [heading for heading, count in heading_counts.items() if count > 1]:
        if find_note(table.notes, "tables.header_row"):
            raise InputError(f"{table.source} seems to have two header rows. Join them into one name per stimulus.")
        notes.append(_notes.note_repeated_headings(headings=repeated_headings))
    stimulus_labeling = _label_by_heading(cells, cells.columns)
    if search.subject_column is None:
        row_names = table.rows if table.file_indices is None else np.arange(1, len(table) + 1)
        subjects = _Labeling(row_indices, [f"row {number}" for number in row_names])
    else:
        subjects = _label_subjects(table, search.subject_column, row_indices)
    return RatingData(
        votes=_build_votes(cells, stimulus_labeling, subjects),
        stimuli=pd.DataFrame({"stimulus": stimulus_labeling.names}),
        subject_names=subjects.names,
        layout=VoteLayout("subject", cells.columns, (), search.subject_column),
        table=table,
        row_indices=row_indices,
    )


def _read_stimulus_rows(
    search: ColumnSearch,
    cells: VoteCells,
    options: VoteOptions,
    key_columns: list[str],
    factors: Sequence[str],
    notes: list[str],
) -> RatingData:
    """Read a table in which each row belongs to one stimulus: a long one, or a wide one with a column per subject."""
    table, row_indices = _select_voted_rows(search.table, cells, notes)
    is_wide = len(cells.columns) > 1
    subjects = None
    if search.subject_column is not None:
        subjects = _label_subjects(table, search.subject_column, row_indices)
    elif is_wide and not is_role_disabled(options.subject):
        # A subject's heading that recurs marks repeats, but one heading over all columns only says what they hold.
        headings = [names.get_heading(column) for column in cells.columns]
        subjects = _label_by_heading(cells, headings if len(set(headings)) > 1 else cells.columns)

    other_columns = _list_other_columns(table, cells.columns, search.subject_column)
    if not key_columns and factors and not is_wide:
        key_columns = list(factors)
    elif not key_columns:
        row_subject_ids = subjects.ids if subjects and not is_wide else None
        key_columns = stimuli.infer_stimulus_columns(table, other_columns, row_subject_ids, is_wide=is_wide)
    if key_columns:
        row_stimulus_ids, stimulus_names = stimuli.factorize_key_columns(table, key_columns, "stimulus")
    else:
        row_stimulus_ids, stimulus_names = stimuli.number_matrix_rows(table.rows, search.table.rows, notes)
    return RatingData(
        votes=_build_votes(cells, _Labeling(row_stimulus_ids[row_indices], stimulus_names), subjects),
        stimuli=stimuli.build_stimulus_table(table, row_stimulus_ids, stimulus_names, key_columns, other_columns),
        subject_names=subjects.names if subjects else [],
        layout=VoteLayout("stimulus" if is_wide else "vote", cells.columns, key_columns, search.subject_column),
        table=table,
        row_indices=row_indices,
    )


def _list_other_columns(table: Table, vote_columns: Sequence[str], subject_column: str | None) -> list[str]:
    """List the columns that may identify or describe the stimulus."""
    excluded_columns = {*vote_columns, subject_column, *table.repeated, *table.metadata_columns}
    return [column for column in table.columns if column not in excluded_columns]


def _check_not_pooled(data: RatingData) -> None:
    """Raise `InputError` if the inferred stimulus pools several conditions, or settings that explain its repeats."""
    table = data.table
    if len(data.stimuli) == len(table):
        return
    key_columns = list(data.layout.stimulus_columns)
    # Without subjects there are no repeats to test, so every key column counts as a condition.
    condition_columns = find_columns_by_role(table, CONDITION) if data.votes.has_subjects else find_key_columns(table)
    pooled_columns = []
    for column in _list_other_columns(table, data.layout.score_columns, data.layout.subject_column):
        if column in key_columns or column in data.stimuli or names.is_presentation_name(column):
            continue
        level_ids, levels = table.factorize_column(column)
        if len(levels) > 1 and (column in condition_columns or _explains_repeats(data, level_ids, len(levels))):
            pooled_columns.append(column)
    if pooled_columns:
        raise InputError(
            t"{table.source}: rows with the same {format_list(map(repr, key_columns))} differ in "
            t"{format_list(map(repr, pooled_columns))}. To pool them, set {Option('stimulus', key_columns)}. To score "
            t"them separately, set {Option('stimulus', [*key_columns, *pooled_columns])}."
        )


def _explains_repeats(data: RatingData, level_ids: IntArray, level_count: int) -> bool:
    """Return whether the setting with `level_ids`, one per row, differs between a subject's repeated votes."""
    votes = data.votes
    if not votes.repeat_count or level_count > min(_MAX_SETTING_LEVEL_COUNT, len(data.table) / 2):
        return False
    split_ids = combine_ids(votes.stimulus_ids, level_ids[data.row_indices] + 1, sort=False).astype(np.int32)
    split_votes = replace(votes, stimulus_ids=split_ids, stimulus_count=int(split_ids.max()) + 1)
    return split_votes.repeat_count < _MAX_REMAINING_REPEAT_FRACTION * votes.repeat_count
