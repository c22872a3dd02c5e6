"""Reads the levels of one dimension, and puts them in order."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import build_natural_sort_key, normalize_label, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.answers import sort_known_labels
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.table import Table
from qoelab.scaling._notes import note_alphabetical_levels
from qoelab.scaling._options import LevelOrder
from qoelab.scaling._readers.responses import normalize_code

#: Words that are this many times rarer than a typical numeric level are typing errors, not levels.
_TYPING_ERROR_RARITY = 4
_MAX_EXACT_INTEGER = 2**53


def read_levels(
    table: Table, columns: Sequence[str], order: LevelOrder | None, notes: list[str], *, requires_order: bool
) -> tuple[IntArray, list[object]]:
    """Return the level index of each cell of `columns`, and the levels from low to high.

    Numbers are sorted, and words follow `order` or a known scale. Other words are sorted alphabetically, unless the
    analysis `requires_order`.
    """
    label_ids, labels = table.factorize_columns(columns)
    if order is None and _has_numeric_levels(label_ids, labels):
        return _read_numeric_levels(table, columns)
    ordered_labels = _infer_order(table, labels, notes, requires_order) if order is None else parse_name_list(order)
    ranks_by_code = {normalize_code(label): rank for rank, label in enumerate(ordered_labels)}
    for label_id, label in enumerate(labels):
        if normalize_code(label) not in ranks_by_code:
            row_index, column_index = np.argwhere(label_ids == label_id)[0]
            location = table.format_cell_location(columns[column_index], row_index)
            raise InputError(t"{location}: {label!r} is not in {Option('levels')}. Add or correct it.")
    label_ranks = [ranks_by_code[normalize_code(label)] for label in labels]
    _, level_label_ids, level_indices = np.unique(label_ranks, return_index=True, return_inverse=True)
    return level_indices[label_ids], _convert_levels(labels, level_label_ids)


def _has_numeric_levels(label_ids: IntArray, labels: Sequence[str]) -> bool:
    is_word = np.array([parse_number(label) is None for label in labels])
    if is_word.all():
        return False
    frequencies = np.bincount(label_ids.ravel())
    return bool(_TYPING_ERROR_RARITY * frequencies[is_word].sum() < np.median(frequencies[~is_word]))


def _read_numeric_levels(table: Table, columns: Sequence[str]) -> tuple[IntArray, list[object]]:
    fix = t", or list the levels in {Option('levels')}"
    values = np.column_stack([table.read_numbers(column, fix=fix) for column in columns])
    for column, column_values in zip(columns, values.T, strict=True):
        table.check_no_sentinel(column, column_values)
    level_indices, levels = pd.factorize(values.ravel(), sort=True)
    are_integers = (levels % 1 == 0).all() and np.abs(levels).max() < _MAX_EXACT_INTEGER
    return level_indices.reshape(values.shape), [int(level) if are_integers else float(level) for level in levels]


def _infer_order(table: Table, labels: list[str], notes: list[str], requires_order: bool) -> list[str]:
    known_order = sort_known_labels(labels)
    if known_order is not None:
        return known_order
    alphabetical_order = sorted(labels, key=build_natural_sort_key)
    stems = {re.sub(r"[\d.]+", "", normalize_label(label)) for label in labels}
    if len(labels) <= 2 or len(stems) == 1:  # any order will do, or the labels are numbered as q1, q2 and so on
        return alphabetical_order
    if requires_order:
        raise InputError(
            t"{table.source}: the order of the levels {format_list(map(repr, labels))} is not known. List them from "
            t"low to high, as in {Option('levels', ['low', 'middle', 'high'])}."
        )
    notes.append(note_alphabetical_levels(levels=alphabetical_order))
    return alphabetical_order


def _convert_levels(labels: Sequence[str], level_label_ids: IntArray) -> list[object]:
    """Return the levels as numbers if all `labels` are numbers in one unit, and otherwise as text."""
    numbers = [number for label in labels if (number := parse_number(label))]
    if len(numbers) < len(labels) or len({number.unit for number in numbers}) > 1:
        return [labels[label_id] for label_id in level_label_ids]
    values = [numbers[label_id].value for label_id in level_label_ids]
    return [int(value) if value % 1 == 0 else value for value in values]
