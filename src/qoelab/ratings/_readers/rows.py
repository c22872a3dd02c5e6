"""Opening a source of votes, and selecting the rows that are votes."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, normalize_name
from qoelab.core.tables.concatenate import open_tables
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import find_columns_by_role, is_role_disabled, read_counts
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._options import VoteOptions
from qoelab.ratings._readers import names
from qoelab.ratings._readers.formats import VOTE_FORMATS

type VoteSource = TableSource | Sequence[TableSource] | np.ndarray[tuple[int, ...], np.dtype[np.generic]]

MAX_COUNTED_VOTES = 50_000_000

#: Patterns of the normalized labels of each kind of check, and of all control trials.
CHECK_LABELS = {
    "gold": "(gold|golden)(standard|trial|clip|question)?",
    "trap": "(trap|trapping|catch|attentioncheck|attention)(trial|clip|question)?",
}
_CONTROL_LABEL = "|".join(["(training|practice|warmup)(trial|clip|question)?", *CHECK_LABELS.values()])
#: A column of expected answers that is filled in more of the rows does not single out the checks.
_MAX_CHECK_FRACTION = 0.5
#: The normalized names of a column that labels every trial.
_TRIAL_KIND_COLUMN = (
    "(trial|question|clip|stimulus|item|block|session)?(type|kind|role)"
    "|phase|stage|block|task|session|part|section|mode"
)


def open_vote_table(source: VoteSource) -> Table:
    """Open a table, one file per subject, or an array with a row per stimulus and a column per subject."""
    if isinstance(source, np.ndarray):
        if source.ndim != 2:
            raise InputError(f"An array of votes must have the shape (stimuli, subjects), not {source.shape}.")
        columns = [f"column_{number}" for number in range(1, source.shape[1] + 1)]
        return open_table(pd.DataFrame(source, columns=columns))
    if isinstance(source, Sequence) and not isinstance(source, str):
        return open_tables(source, file_column="subject", formats=VOTE_FORMATS)
    return open_table(source, formats=VOTE_FORMATS)


def expand_counted_rows(table: Table, notes: list[str]) -> Table:
    """Repeat each row by its count, if `table` is a histogram with a row per stimulus and vote."""
    count_columns = find_columns_by_role(table, names.COUNT)
    if not count_columns or not find_columns_by_role(table, names.SCORE) or table.format_name is not None:
        return table
    # A histogram lists each vote of a stimulus once. Otherwise the count only describes the stimulus.
    if table.cells.duplicated().any():
        return table
    notes.append(_notes.note_counted_votes(column=count_columns[0]))
    counts = read_counts(table, count_columns[0], MAX_COUNTED_VOTES).astype(np.intp)
    return table.take(np.repeat(np.arange(len(table)), counts))


def drop_control_rows(
    table: Table, subject_column: str | None, reserved_columns: Collection[str], options: VoteOptions, notes: list[str]
) -> Table:
    """Drop the rows that a column, other than `reserved_columns`, marks as training, gold or trap trials."""
    is_control = np.zeros(len(table), dtype=bool)
    for column in find_marker_columns(table, _CONTROL_LABEL):
        is_marked = None if column in reserved_columns else find_marked_rows(table, column, _CONTROL_LABEL)
        if is_marked is not None and _varies_within_subjects(table, subject_column, is_marked):
            is_control |= is_marked
    for _, column in find_answer_key_columns(table, options):
        is_control |= table.factorize_column(column)[0] >= 0
    if not is_control.any() or is_control.all():
        return table
    notes.append(_notes.note_control_trials(source=table.source, vote_count=int(is_control.sum())))
    return table.take(~is_control)


def find_answer_key_columns(table: Table, options: VoteOptions) -> list[tuple[str, str]]:
    """Find the columns that hold the expected answer in the rows of one kind of check alone, each with that kind."""
    key_columns = []
    for kind, option in (("gold", options.gold), ("trap", options.trap)):
        pattern = rf"(expected|correct)?({CHECK_LABELS[kind]})(expected|correct)?(answer|ans|score|rating|vote|value)?"
        for column in find_check_columns(table, option, pattern):
            label_ids, labels = table.factorize_column(column)
            is_flag = names.FLAG_LABELS.issuperset(map(normalize_label, labels))
            is_key = not is_flag or _has_answer_key_name(column)
            if is_key and 0 < np.mean(label_ids >= 0) <= _MAX_CHECK_FRACTION:
                key_columns.append((kind, column))
    return key_columns


def _has_answer_key_name(column: str) -> bool:
    """Return whether the name of `column` shows that a 1 in it is an answer, not a flag."""
    return re.search("expected|ans|score|rating|vote|value", normalize_name(column)) is not None


def find_check_columns(table: Table, option: str | None, pattern: str) -> list[str]:
    """Return the column that `option` names, or by default all whose normalized names match `pattern`."""
    if option is not None:
        return [] if is_role_disabled(option) else [table.resolve_column(option)]
    return table.match_columns(pattern)


def find_marker_columns(table: Table, label_pattern: str) -> list[str]:
    """Find the columns whose name says that they may mark rows with a label of `label_pattern`."""
    return table.match_columns(f"(is)?({label_pattern})|{_TRIAL_KIND_COLUMN}")


def find_marked_rows(table: Table, column: str, label_pattern: str) -> BoolArray | None:
    """Find the rows that one of `find_marker_columns` marks, or return None if its values show another purpose."""
    is_flag_column = re.fullmatch(f"(is)?({label_pattern})", normalize_name(column)) is not None
    label_ids, labels = table.factorize_column(column)
    if not is_flag_column:
        is_control_label = [re.fullmatch(label_pattern, normalize_name(label)) is not None for label in labels]
    elif names.FLAG_LABELS.issuperset(map(normalize_label, labels)):
        is_control_label = [normalize_label(label) in names.TRUE_LABELS for label in labels]
    else:
        return None
    return np.array([*is_control_label, False])[label_ids]


def _varies_within_subjects(table: Table, subject_column: str | None, is_marked: BoolArray) -> bool:
    """Return whether marked subjects also have unmarked rows. If not, the mark is theirs, as with trained listeners."""
    if subject_column is None:
        return not is_marked.all()
    subject_ids = table.factorize_column(subject_column)[0]
    return bool(np.intersect1d(subject_ids[is_marked], subject_ids[~is_marked]).size)


def drop_rows_without_levels(table: Table, columns: Sequence[str], notes: list[str]) -> Table:
    """Drop the rows in which one of `columns` is empty, as the codec of a hidden reference is."""
    is_complete = np.ones(len(table), dtype=bool)
    for column in columns:
        is_complete &= table.factorize_column(column)[0] >= 0
    if is_complete.all():
        return table
    if not is_complete.any():
        raise InputError(f"{table.source}: no row has a value in {format_list(columns)}. Name other columns.")
    notes.append(_notes.note_rows_without_levels(row_count=int((~is_complete).sum()), columns=columns))
    return table.take(is_complete)
