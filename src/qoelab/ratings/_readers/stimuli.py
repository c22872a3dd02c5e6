"""Identification of the stimulus of each row, and the table of stimuli."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.roles import (
    CONDITION,
    CONTENT,
    STIMULUS,
    Role,
    factorize_required_column,
    find_columns_by_role,
    find_key_columns,
)
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.groups import combine_ids, find_representatives
from qoelab.ratings._readers import names

_MAX_LISTED_COLUMNS = 20
#: The stimulus is inferred from at most this many columns, since each is tested against all others.
_MAX_FACTOR_COUNT = 12


def infer_stimulus_columns(
    table: Table, columns: list[str], subject_ids: IntArray | None, *, is_wide: bool
) -> list[str]:
    """Select those of `columns` that together identify the stimulus; none in a bare matrix.

    `subject_ids` has the subject of each row, if the table is long and names them.
    """

    def find_role_column(role: Role) -> list[str]:
        role_columns = find_columns_by_role(table, role)
        return [column for column in role_columns if column in columns and "session" not in split_name(column)][:1]

    stimulus_column = find_role_column(STIMULUS)
    content_column = find_role_column(CONTENT)
    condition_column = find_role_column(CONDITION)
    # A file name can be empty for the stimuli that the test software generates, such as anchors.
    if stimulus_column and not (condition_column and (table.factorize_column(stimulus_column[0])[0] < 0).any()):
        return stimulus_column
    if content_column and condition_column:
        return content_column + condition_column

    factors = [
        column for column in columns if not (names.is_presentation_name(column) or names.is_personal_name(column))
    ]
    if subject_ids is not None and (design_factors := _find_design_factors(table, factors, subject_ids)):
        return design_factors
    if condition_column:
        return stimulus_column or condition_column
    if is_wide:
        return _infer_row_key_columns(table, columns)
    if len(factors) == len(columns) == 1:
        return factors
    raise InputError(
        t"{table.source}: no column is known to identify the stimulus. Set {Option('stimulus')} to the one that does, "
        t"or to those that do together. The other columns are "
        t"{format_list(columns, max_items=_MAX_LISTED_COLUMNS) or 'none'}."
    )


def _infer_row_key_columns(table: Table, columns: list[str]) -> list[str]:
    """Select the first of `columns` if it distinguishes all rows, or else all that may describe a row."""
    if columns and len(table.factorize_column(columns[0])[1]) == len(table):
        return columns[:1]
    return [
        column for column in columns if not names.is_summary_name(column) and table.get_column_kind(column) != "empty"
    ]


def _find_design_factors(table: Table, columns: list[str], subject_ids: IntArray) -> list[str]:
    """Reduce `columns` to the factors of a within-subject design, or to none if the values do not show one.

    In such a design the subjects share the combinations of levels, no subject rates one twice, and no factor can be
    omitted without losing that. A second answer, a response time or an attribute of the subjects fails the test.
    """
    if not 0 < len(columns) <= _MAX_FACTOR_COUNT:
        return []
    level_ids = {column: table.factorize_column(column)[0] + 1 for column in columns}

    def count_combinations(selected_columns: list[str], base_ids: IntArray) -> int:
        return int(combine_ids(base_ids, *(level_ids[column] for column in selected_columns)).max()) + 1

    constant_ids = np.zeros(len(table), dtype=np.intp)
    stimulus_count = count_combinations(columns, constant_ids)
    if 2 * stimulus_count > len(table) or count_combinations(columns, subject_ids) < len(table):
        return []
    factors = list(columns)
    # Of two columns that say the same, the one without empty cells is retained, and otherwise the earlier one.
    removal_order = sorted(columns, key=lambda column: (bool(level_ids[column].all()), -columns.index(column)))
    for column in removal_order:
        other_factors = [factor for factor in factors if factor != column]
        if count_combinations(other_factors, constant_ids) == stimulus_count:
            factors = other_factors
        elif count_combinations(other_factors, subject_ids) == len(table):
            return []
    return factors


def factorize_key_columns(table: Table, columns: Sequence[str], parameter: str) -> tuple[IntArray, list[str]]:
    """Assign an ID to each combination of values in `columns`. Return the ID of each row and the name of each ID.

    `parameter` is the one that selects the columns, for the error about an empty cell.
    """
    if len(columns) == 1:
        ids, labels = factorize_required_column(table, columns[0], parameter)
        return ids.astype(np.int32), labels
    # A setting may be empty, as the codec of a reference is, but a leading content or condition may not.
    if columns[0] in find_key_columns(table):
        factorize_required_column(table, columns[0], parameter)
    factors = [table.factorize_column(column) for column in columns]
    ids = combine_ids(*(level_ids + 1 for level_ids, _ in factors), sort=False).astype(np.int32)
    rows = find_representatives(ids)
    name_parts = [np.array([*labels, ""], dtype=object)[level_ids[rows]] for level_ids, labels in factors]
    return ids, [" / ".join(filter(None, parts)) for parts in zip(*name_parts, strict=True)]


def number_matrix_rows(
    row_numbers: IntArray, all_row_numbers: IntArray, notes: list[str]
) -> tuple[IntArray, list[str]]:
    """Number the stimuli of a bare matrix, of whose `all_row_numbers` those in `row_numbers` have votes.

    Blocks of equal length that empty rows separate are repetitions, as ITU-R BT.500 lays them out.
    """
    blocks = np.split(all_row_numbers, np.flatnonzero(np.diff(all_row_numbers) > 1) + 1)
    block_length = len(all_row_numbers)
    if 1 < len(blocks) < len(blocks[0]) and all(len(block) == len(blocks[0]) for block in blocks):
        block_length = len(blocks[0])
        notes.append(_notes.note_repeated_blocks(block_count=len(blocks)))
    ids, offsets = pd.factorize(np.searchsorted(all_row_numbers, row_numbers) % block_length)
    return ids.astype(np.int32), [str(offset + 1) for offset in offsets.tolist()]


def build_stimulus_table(
    table: Table, stimulus_ids: IntArray, stimulus_names: list[str], key_columns: list[str], columns: list[str]
) -> pd.DataFrame:
    """Build a row per stimulus, with its name and those of `columns` that have one value per stimulus.

    `stimulus_ids` has the stimulus of each row. A value needs to be present in only one of a stimulus's rows.
    """
    name_columns = ("column_1", *find_columns_by_role(table, STIMULUS))
    columns = [
        column
        for column in columns
        if normalize_name(column) != "stimulus" and not (key_columns == [column] and column in name_columns)
    ]
    descriptors = _read_descriptors(table, stimulus_ids, columns) if columns else {}
    return pd.DataFrame({"stimulus": pd.array(stimulus_names, "str"), **descriptors}, copy=False)


def _read_descriptors(table: Table, stimulus_ids: IntArray, columns: list[str]) -> dict[str, pd.Series]:
    """Read those of `columns` that have one value per stimulus, with a row per stimulus."""
    role_columns = find_key_columns(table)
    default_rows = find_representatives(stimulus_ids)
    default_table = table.take(default_rows)
    descriptors = {}
    for column in columns:
        label_ids, labels = table.factorize_column(column)
        label_ids = label_ids.astype(np.int32)
        is_filled = label_ids >= 0
        rows = default_rows
        if not is_filled.all():
            rows = default_rows.copy()
            rows[stimulus_ids[is_filled]] = np.flatnonzero(is_filled)
        if labels and ((label_ids == label_ids[rows][stimulus_ids]) | ~is_filled).all():
            source_table = default_table if rows is default_rows else table.take(rows)
            typed_columns = [column] if _has_unit(labels[0]) else role_columns
            descriptors[column] = source_table.to_frame([column], as_typed=typed_columns)[column]
    return descriptors


def _has_unit(label: str) -> bool:
    """Return whether `label` is a number with a unit, such as ``720p``, which a conversion would lose."""
    number = parse_number(label)
    return number is not None and bool(number.unit)
