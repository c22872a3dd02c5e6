"""Selection of the groups that cross-validation holds out, and of the folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count
from qoelab.core.identifiers import normalize_label, normalize_name
from qoelab.core.messages import Option
from qoelab.core.stats.splitters import assign_group_folds, has_split_group
from qoelab.core.tables.roles import (
    CONTENT,
    STIMULUS,
    SUBJECT,
    Role,
    factorize_required_column,
    find_columns_by_role,
    is_role_disabled,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_integer_range
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation.folds import MAX_FOLD_COUNT
from qoelab.predict._algorithms.evaluation.grouping import (
    count_groups,
    find_constant_columns,
    infer_stimulus_ids,
    merge_duplicate_rows,
)
from qoelab.predict._algorithms.evaluation.replicates import find_stable_columns
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._options import DEFAULT_FOLD_COUNT, DatasetOptions
from qoelab.predict._readers.identifiers import is_personal_column

_FOLD = Role("fold", ("fold", "folds", "cv fold", "kfold"), parameter="folds")
_BOOLEAN_LABELS = ({"0", "1"}, {"true", "false"}, {"yes", "no"})
#: With fewer stimuli, a feature that is constant within each is a property of the content rather than the treatment.
_MIN_PARTLY_CONSTANT_STIMULUS_COUNT = 5
#: A fold column that splits groups is repaired if at most this fraction of the rows has to move.
_MAX_MOVED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Grouping:
    """The group of each row, and what defines the groups."""

    ids: IntArray
    kind: Literal["column", "equal_features", "equal_rows", "none"]
    column: str | None = None

    @property
    def noun(self) -> str:
        """What one group is called in a sentence."""
        return self.column or "stimulus"


def resolve_grouping(
    table: Table, options: DatasetOptions, features: Sequence[Feature], X: FloatArray, y: FloatArray, notes: list[str]
) -> Grouping:
    """Group the rows by content, else by stimulus, else by subject, and keep equal rows together."""
    grouping = find_group_column(table, options.group, options.content, options.subject, notes)
    if is_role_disabled(options.group):
        return grouping
    if grouping.column and _is_subject_column(table, grouping.column, options.subject):
        grouping = _prefer_stimuli(table, options, grouping, features, X, y, notes)
    merged = infer_grouping(grouping, features, X, y)
    if grouping.column is None or merged is grouping:
        return merged
    if options.folds is not None and (fold_column := find_fold_column(table, options.folds)):
        # Folds that the user requested are not changed, so merging the groups would achieve nothing.
        if not _has_folds_by_group(table, options.folds, merged.ids):
            notes.append(_notes.note_folds_split_equal_rows(column=fold_column))
        return grouping
    note = _notes.note_merged_groups(
        column=grouping.column, group_count=count_groups(grouping.ids), merged_count=count_groups(merged.ids)
    )
    notes.append(note)
    return merged


def infer_grouping(grouping: Grouping, features: Sequence[Feature], X: FloatArray, y: FloatArray) -> Grouping:
    """Extend `grouping` by what the values show: unnamed stimuli, and copies of a row."""
    if grouping.kind == "none":
        stimulus_ids = infer_stimulus_ids(X, y, is_single_category=_is_single_category(features))
        if stimulus_ids is not None:
            grouping = Grouping(stimulus_ids, "equal_features")
    ids = merge_duplicate_rows(X, y, grouping.ids, is_named=grouping.kind == "column")
    if ids is grouping.ids:
        return grouping
    return Grouping(ids, "equal_rows" if grouping.kind == "none" else grouping.kind, grouping.column)


def find_group_column(
    table: Table, group: str | None, content: str | None, subject: str | None, notes: list[str]
) -> Grouping:
    """Group by the column `group`, or by the first content, subject or repeated stimulus column with several values."""
    if group is not None:
        candidates = _find_role_columns(table, CONTENT, group)
    else:
        candidates = [*_find_role_columns(table, CONTENT, content), *_find_role_columns(table, SUBJECT, subject)]
        if not candidates and subject is None:
            candidates = _find_personal_group_columns(table)
        candidates = candidates or _find_repeated_columns(table, find_columns_by_role(table, STIMULUS))
    for column in candidates:
        ids, labels = factorize_required_column(table, column, "group")
        if len(labels) > 1:
            if column != candidates[0]:
                notes.append(_notes.note_fallback_group(column=column, constant_column=candidates[0]))
            return Grouping(ids, "column", column)
    if candidates:
        raise InputError(
            t"{table.source}: {candidates[0]!r} has a single value, so no group can be held out. Name another column, "
            t"or set {Option('group', 'none')} for an error that applies to this {candidates[0]} only."
        )
    return Grouping(np.arange(len(table)), "none")


def find_fold_column(table: Table, folds: str | int | None) -> str | None:
    """Find the column that `folds` names or, if it is None, a column with a usual name."""
    if folds is None or (isinstance(folds, str) and not _is_fold_count(table, folds)):
        return resolve_role_column(table, _FOLD, folds)
    return None


def resolve_folds(
    table: Table, options: DatasetOptions, grouping: Grouping, notes: list[str]
) -> tuple[str | None, IntArray]:
    """Return the fold column, if one is used, and the fold of each row."""
    column = find_fold_column(table, options.folds)
    if column is not None:
        fold_ids = _read_folds(table, column, grouping, notes, is_requested=options.folds is not None)
        if fold_ids is not None:
            return column, fold_ids
    fold_count = DEFAULT_FOLD_COUNT
    if options.folds is not None and not is_role_disabled(options.folds):
        requested_count = int(options.folds) if isinstance(options.folds, str) else options.folds
        check_integer_range(requested_count, "folds", 2, MAX_FOLD_COUNT)
        fold_count = requested_count
    return None, assign_group_folds(grouping.ids, fold_count, np.random.default_rng(options.seed))


def _is_fold_count(table: Table, folds: str) -> bool:
    return folds.isdecimal() and table.find_column(folds) is None


def _read_folds(
    table: Table, column: str, grouping: Grouping, notes: list[str], *, is_requested: bool
) -> IntArray | None:
    """Read a fold column. Return None if it was only inferred and is unsuitable."""
    fold_ids, labels = factorize_required_column(table, column, "folds")
    if not 2 <= len(labels) <= MAX_FOLD_COUNT:
        if is_requested:
            raise InputError(
                t"{table.source}: {column!r} defines {format_count(len(labels), 'fold')}, and {Option('folds')} "
                t"needs 2 to {MAX_FOLD_COUNT}."
            )
        return None
    if not has_split_group(fold_ids, grouping.ids):
        return fold_ids
    if is_requested:
        notes.append(_notes.note_folds_split_groups(column=column, group=grouping.noun))
        return fold_ids
    # The folds may encode a grouping that the table does not name, so they are retained where possible.
    repaired_ids = _broadcast_first_values(fold_ids, grouping.ids)
    moved_count = int(np.count_nonzero(repaired_ids != fold_ids))
    if moved_count <= _MAX_MOVED_FRACTION * len(table) and len(np.unique(repaired_ids)) == len(labels):
        notes.append(_notes.note_folds_repaired(column=column, row_count=moved_count))
        return repaired_ids
    notes.append(_notes.note_folds_replaced(column=column, group=grouping.noun))
    return None


def _prefer_stimuli(
    table: Table,
    options: DatasetOptions,
    subjects: Grouping,
    features: Sequence[Feature],
    X: FloatArray,
    y: FloatArray,
    notes: list[str],
) -> Grouping:
    """Replace the grouping by subject if the subjects rated the same stimuli, whose scores a model could memorize."""
    subject_features = find_constant_columns(X, subjects.ids)
    indices = [index for index in range(len(features)) if index not in subject_features]
    if not indices:
        return subjects
    named_stimuli = _find_named_stimuli(table, X[:, indices], subjects.ids)
    stimuli = named_stimuli or _find_unnamed_stimuli([features[i] for i in indices], X[:, indices], y, subjects.ids)
    if stimuli is None:
        return subjects
    # A table that comes with folds and names no stimuli was designed to be evaluated on new subjects.
    has_own_folds = named_stimuli is None and _has_folds_by_group(table, options.folds, subjects.ids)
    if options.group is not None or has_own_folds:
        notes.append(_notes.note_shared_stimuli(column=subjects.noun))
        return subjects
    notes.append(_notes.note_grouped_by_stimulus(subject_column=subjects.noun))
    return stimuli


def _find_named_stimuli(table: Table, X: FloatArray, subject_ids: IntArray) -> Grouping | None:
    for column in find_columns_by_role(table, STIMULUS):
        ids, labels = table.factorize_column(column)
        # A row without a label forms its own group.
        ids = np.where(ids < 0, len(labels) + np.cumsum(ids < 0) - 1, ids)
        if not has_split_group(subject_ids, ids):
            continue
        constant_count = len({*find_constant_columns(X, ids), *find_stable_columns(X, ids)})
        if constant_count == X.shape[1] or (constant_count and len(labels) >= _MIN_PARTLY_CONSTANT_STIMULUS_COUNT):
            return Grouping(ids, "column", column)
    return None


def _find_unnamed_stimuli(
    features: Sequence[Feature], X: FloatArray, y: FloatArray, subject_ids: IntArray
) -> Grouping | None:
    ids = infer_stimulus_ids(X, y, is_single_category=_is_single_category(features))
    if ids is None:
        return None
    is_shared = np.bincount(ids, subject_ids != _broadcast_first_values(subject_ids, ids)) > 0
    return Grouping(ids, "equal_features") if is_shared[ids].mean() > 0.5 else None


def _broadcast_first_values(values: IntArray, group_ids: IntArray) -> IntArray:
    """Replace each of `values` by the first value of its group."""
    first_rows = np.unique(group_ids, return_index=True)[1]
    return values[first_rows][group_ids]


def _has_folds_by_group(table: Table, folds: str | int | None, group_ids: IntArray) -> bool:
    column = find_fold_column(table, folds)
    return column is not None and not has_split_group(table.factorize_column(column)[0], group_ids)


def _is_single_category(features: Sequence[Feature]) -> bool:
    return len(features) == 1 and bool(features[0].levels)


def _find_role_columns(table: Table, role: Role, option: str | None) -> list[str]:
    if option is not None:
        return [] if is_role_disabled(option) else [table.resolve_column(option)]
    return [column for column in find_columns_by_role(table, role) if not _is_reference_flag(table, column)]


def _is_subject_column(table: Table, column: str, subject: str | None) -> bool:
    return column in _find_role_columns(table, SUBJECT, subject) or is_personal_column(table, column)


def _find_personal_group_columns(table: Table) -> list[str]:
    """Find the complete columns of addresses or names that repeat, and so identify the subjects."""
    personal_columns = [column for column in table.columns if is_personal_column(table, column)]
    return [
        column
        for column in _find_repeated_columns(table, personal_columns)
        if table.factorize_column(column)[0].min() == 0 and len(table.factorize_column(column)[1]) > 1
    ]


def _find_repeated_columns(table: Table, columns: Sequence[str]) -> list[str]:
    return [column for column in columns if table.read_text(column).dropna().duplicated().any()]


def _is_reference_flag(table: Table, column: str) -> bool:
    """Test whether a column called ``reference`` only marks the rows that are references."""
    if "ref" not in normalize_name(column):
        return False
    return set(map(normalize_label, table.factorize_column(column)[1])) in _BOOLEAN_LABELS
