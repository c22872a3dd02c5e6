"""Conversion of a table and the user's options to training data with folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count, format_list
from qoelab.core.identifiers import normalize_name, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.stats.splitters import has_split_group
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.roles import is_role_disabled
from qoelab.core.tables.scales import resolve_scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_seed, check_type
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation.grouping import count_groups
from qoelab.predict._algorithms.features import count_flagged_rows
from qoelab.predict._algorithms.training_data import MIN_SUB_SCORE_COUNT, SubScores, TrainingData
from qoelab.predict._options import DatasetOptions, SubScoreInputs
from qoelab.predict._readers.columns import Exclusion, find_suspect_columns, select_features
from qoelab.predict._readers.features import read_numeric_column, read_training_features
from qoelab.predict._readers.groups import Grouping, find_fold_column, resolve_folds, resolve_grouping

MIN_ROW_COUNT = 8
MAX_FEATURE_COUNT = 300

#: With fewer folds as groups, a training set could not be split again.
_MIN_FOLD_GROUP_COUNT = 3


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training data with its folds, and the columns that it was read from."""

    data: TrainingData
    fold_ids: IntArray
    table: Table  #: the rows that have a target value
    target_column: str
    grouping: Grouping
    fold_column: str | None
    excluded_columns: Mapping[str, Exclusion]
    notes: tuple[str, ...]

    @property
    def fold_count(self) -> int:
        """The number of folds."""
        return count_groups(self.fold_ids)

    @property
    def has_split_groups(self) -> bool:
        """Whether the user's folds separate the rows of some group."""
        return has_split_group(self.fold_ids, self.grouping.ids)

    @property
    def held_out(self) -> str:
        """What the folds withhold from the model, as the phrase that a model file stores."""
        if self.has_split_groups or self.grouping.kind in ("none", "equal_rows"):
            return "rows it has not seen"
        return f"{self.grouping.column or 'feature values'} it has not seen"


def read_dataset(table: Table, options: DatasetOptions) -> Dataset:
    """Validate `options` against `table`, and read the target, the features, the groups and the folds."""
    check_seed(options.seed)
    notes = list(table.notes)
    target_column = table.resolve_column(options.target)
    sub_score_inputs = _resolve_sub_scores(table, options.sub_scores)
    table = apply_missing_codes(table, list(sub_score_inputs))
    table, y = read_target(table, target_column, MIN_ROW_COUNT, notes)
    scale = resolve_scale(table, [target_column], y, options.scale)

    reserved_columns = _find_reserved_columns(table, options)
    excluded_columns: dict[str, Exclusion] = {}
    if options.features is None and not sub_score_inputs:
        names, excluded_columns = select_features(table, target_column, y, reserved_columns)
    else:
        names = _resolve_requested_features(table, options, sub_score_inputs, notes)
        suspects = {**find_suspect_columns(table, target_column, y, names), **reserved_columns}
        if reasons := {name: str(suspects[name]) for name in names if name in suspects}:
            notes.append(_notes.note_suspect_features(reasons=reasons))
    _check_feature_count(table, names, excluded_columns)
    # Sorting makes the result independent of the order of the columns.
    names.sort(key=normalize_name)
    features, X = read_training_features(table, names, options.categorical, options.monotone)

    grouping = resolve_grouping(table, options, features, X, y, notes)
    fold_column, fold_ids = resolve_folds(table, options, grouping, notes)
    group_ids = grouping.ids
    if grouping.column is None:
        notes.append(_notes.note_no_group(fold_column=fold_column, keeps_equal_rows=grouping.kind != "none"))
        if fold_column and count_groups(fold_ids) >= _MIN_FOLD_GROUP_COUNT:
            group_ids = fold_ids  # the inner splits then keep together whatever the user's folds do
    if excluded_columns:
        excluded_columns = _label_split_columns(excluded_columns, fold_column, grouping.column)

    if row_counts := count_flagged_rows(names, np.isnan(X)):
        notes.append(_notes.note_imputed_values(row_counts=row_counts))
    sub_scores = _read_sub_scores(table, sub_score_inputs, names, notes) if sub_score_inputs else None
    data = TrainingData(X, y, group_ids, features, scale, sub_scores)
    return Dataset(data, fold_ids, table, target_column, grouping, fold_column, excluded_columns, tuple(notes))


def read_target(table: Table, column: str, min_row_count: int, notes: list[str]) -> tuple[Table, FloatArray]:
    """Read the target, and return the rows that have a value together with those values."""
    table = apply_missing_codes(table, [column])
    y = read_numeric_column(table, column)
    is_present = ~np.isnan(y)
    if is_present.sum() < min_row_count:
        raise InputError(
            f"{table.source} has {format_count(is_present.sum(), 'row')} with a {column!r}; at least "
            f"{min_row_count} are needed."
        )
    if np.ptp(y[is_present]) == 0:
        raise InputError(f"{table.source}: {column!r} is the same in every row, so there is nothing to predict.")
    if is_present.all():
        return table, y
    notes.append(_notes.note_excluded_rows(columns=[column], rows=table.rows[~is_present].tolist()))
    return table.take(is_present), y[is_present]


def _find_reserved_columns(table: Table, options: DatasetOptions) -> dict[str, Exclusion]:
    """Find the columns that an option assigns to another role than that of a feature."""
    fold_column = None if options.folds is None else find_fold_column(table, options.folds)
    assignments = (
        (options.content, Exclusion.IDENTIFIER),
        (options.subject, Exclusion.IDENTIFIER),
        (fold_column, Exclusion.FOLD_COLUMN),
        (options.group, Exclusion.GROUP_COLUMN),
    )
    return {table.resolve_column(name): role for name, role in assignments if name and not is_role_disabled(name)}


def _label_split_columns(
    excluded_columns: Mapping[str, Exclusion], fold_column: str | None, group_column: str | None
) -> dict[str, Exclusion]:
    """List the fold and group columns first among `excluded_columns`, under their roles."""
    assignments = ((fold_column, Exclusion.FOLD_COLUMN), (group_column, Exclusion.GROUP_COLUMN))
    roles = {column: role for column, role in assignments if column}
    return {**roles, **excluded_columns, **roles}


def _resolve_sub_scores(table: Table, sub_scores: SubScoreInputs | None) -> dict[str, list[str]]:
    check_type(sub_scores or {}, Mapping, "sub_scores", "a dict such as {'stalling_score': 'stall_s'}")
    return {
        table.resolve_column(name): [table.resolve_column(column) for column in parse_name_list(inputs)]
        for name, inputs in (sub_scores or {}).items()
    }


def _resolve_requested_features(
    table: Table, options: DatasetOptions, sub_score_inputs: Mapping[str, Sequence[str]], notes: list[str]
) -> list[str]:
    target_column = table.resolve_column(options.target)
    requested = [table.resolve_column(name) for name in parse_name_list(options.features or ())]
    inputs = [column for columns in sub_score_inputs.values() for column in columns]
    names = list(dict.fromkeys([*inputs, *requested]))
    has_shared_input = len(set(inputs)) < len(inputs)
    if has_shared_input or not all(sub_score_inputs.values()) or {target_column, *names} & sub_score_inputs.keys():
        raise InputError(
            t"{Option('sub_scores')} needs separate inputs for each score, and scores that are neither features nor "
            t"the target."
        )
    if target_column in names:
        raise InputError(
            t"{target_column!r} is the target, so it cannot be a feature. Omit it from {Option('features')}."
        )
    if inputs and not requested:
        notes.append(_notes.note_sub_score_inputs_only())
    return names


def _check_feature_count(table: Table, names: Sequence[str], excluded_columns: Mapping[str, Exclusion]) -> None:
    if not names:
        reasons = format_list(f"{name} is {reason}" for name, reason in excluded_columns.items())
        detail = f" ({reasons})" if reasons else ""
        raise InputError(t"{table.source} has no column to predict from{detail}. Name some with {Option('features')}.")
    if len(names) > MAX_FEATURE_COUNT:
        raise InputError(
            t"{table.source} has {len(names):,} features, and the limit is {MAX_FEATURE_COUNT}. Select some with "
            t"{Option('features')}."
        )


def _read_sub_scores(
    table: Table, sub_score_inputs: Mapping[str, Sequence[str]], feature_names: list[str], notes: list[str]
) -> SubScores:
    names = list(sub_score_inputs)
    values = np.column_stack([read_numeric_column(table, name) for name in names])
    value_counts = np.count_nonzero(~np.isnan(values), axis=0)
    if unobserved := [name for name, count in zip(names, value_counts, strict=True) if count < MIN_SUB_SCORE_COUNT]:
        notes.append(_notes.note_unobserved_sub_scores(columns=unobserved))
    parents = [[feature_names.index(column) for column in columns] for columns in sub_score_inputs.values()]
    return SubScores(names, parents, values)
