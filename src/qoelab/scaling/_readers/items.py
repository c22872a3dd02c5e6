"""Finds the columns that name the two items of a paired comparison. An item may span several columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.table import Table
from qoelab.scaling._notes import note_joined_item_columns
from qoelab.scaling._readers.columns import format_column_list

#: The columns of one attribute of the first and of the second item.
type ColumnPair = tuple[str, str]

#: The stems of the two item columns, the likeliest first.
_ITEM_STEMS = ("", "condition", "item", "stimulus", "stim", "method", "system", "model", "option", "video", "image")
_ATTRIBUTE_SEPARATOR = "_"


def resolve_item_columns(
    table: Table,
    items: str | Sequence[str] | None,
    paired_columns: Mapping[str, ColumnPair],
    outcome_columns: Sequence[str],
) -> list[ColumnPair]:
    """Return the columns of each attribute of the items: those that `items` names, or those that the values confirm."""
    if items:
        column_pairs = _resolve_named_columns(table, parse_name_list(items), paired_columns)
    else:
        column_pairs = _infer_item_columns(table, paired_columns, outcome_columns)
    if not column_pairs:
        raise InputError(
            t"{table.source}: name the two columns of items, as in {Option('items', ['a', 'b'])}. If an item spans "
            t"several columns, name those of the first item and then those of the second. The columns are "
            t"{format_column_list(table)}."
        )
    return column_pairs


def join_item_columns(table: Table, column_pairs: Sequence[ColumnPair], notes: list[str]) -> tuple[Table, list[str]]:
    """Return `table` with one column for each of the two items, and the names of those columns."""
    if len(column_pairs) == 1:
        return table, list(column_pairs[0])
    names = [" + ".join(columns) for columns in zip(*column_pairs, strict=True)]
    notes.append(note_joined_item_columns(columns=[first for first, _ in column_pairs]))
    labels = join_labels(table, column_pairs)
    cells = table.cells.copy(deep=False)
    for name, column_labels in zip(names, labels.T, strict=True):
        cells[name] = pd.array(column_labels, dtype="str")
    return replace(table, cells=cells), names


def join_labels(
    table: Table, column_groups: Sequence[Sequence[str]]
) -> np.ndarray[tuple[int, int], np.dtype[np.object_]]:
    """Join the cells of the i-th column of each group into column i. Empty cells are omitted; None if all are."""
    factorizations = [table.factorize_columns(columns) for columns in column_groups]
    attribute_ids = np.column_stack([label_ids.ravel() for label_ids, _ in factorizations])
    combinations, combination_ids = np.unique(attribute_ids, axis=0, return_inverse=True)
    names = []
    for combination in combinations:
        parts = [labels[index] for (_, labels), index in zip(factorizations, combination, strict=True) if index >= 0]
        names.append(_ATTRIBUTE_SEPARATOR.join(parts) or None)
    return np.array(names, dtype=object)[combination_ids].reshape(len(table), -1)


def _resolve_named_columns(
    table: Table, names: Sequence[str], paired_columns: Mapping[str, ColumnPair]
) -> list[ColumnPair]:
    """Resolve `names`, which are either the stems of paired columns or the columns themselves."""
    pairs_by_stem = {normalize_name(stem): pair for stem, pair in paired_columns.items()}
    if all(normalize_name(name) in pairs_by_stem and not table.has_column(name) for name in names):
        return [pairs_by_stem[normalize_name(name)] for name in names]
    columns = [table.resolve_column(name) for name in names]
    if len(columns) % 2 or len(set(columns)) < len(columns):
        return []
    named_pairs = [pair for pair in paired_columns.values() if set(pair) <= set(columns)]
    if 2 * len(named_pairs) == len(columns):  # their names say which is the first
        return sorted(named_pairs, key=lambda pair: columns.index(pair[0]))
    attribute_count = len(columns) // 2
    return list(zip(columns[:attribute_count], columns[attribute_count:], strict=True))


def _infer_item_columns(
    table: Table, paired_columns: Mapping[str, ColumnPair], outcome_columns: Sequence[str]
) -> list[ColumnPair]:
    column_pairs = list(paired_columns.values())
    if len(column_pairs) == 1:
        return column_pairs
    main_pair = next((paired_columns[stem] for stem in _ITEM_STEMS if stem in paired_columns), None)
    if main_pair is not None:
        return [main_pair, *_find_distinguishing_attributes(table, main_pair, column_pairs)]
    if len(set(outcome_columns)) == 2:
        return [(outcome_columns[0], outcome_columns[1])]
    return column_pairs if column_pairs and _have_recurring_values(table, column_pairs) else []


def _find_distinguishing_attributes(
    table: Table, main_pair: ColumnPair, column_pairs: Sequence[ColumnPair]
) -> list[ColumnPair]:
    """Find the factors that differ in a trial whose two items would otherwise be the same."""
    main_ids, _ = table.factorize_columns(main_pair)
    is_same_item = (main_ids[:, 0] == main_ids[:, 1]) & (main_ids[:, 0] >= 0)
    attributes = []
    for pair in column_pairs:
        label_ids, _ = table.factorize_columns(pair)
        differs = label_ids[:, 0] != label_ids[:, 1]
        if (differs & is_same_item).any() and _have_recurring_values(table, [main_pair, pair]):
            attributes.append(pair)
    return attributes


def _have_recurring_values(table: Table, column_pairs: Sequence[ColumnPair]) -> bool:
    """Test whether the combined values occur twice on average, as items do and measurements do not."""
    labels = join_labels(table, column_pairs)
    return len(set(labels.ravel())) <= len(table)
