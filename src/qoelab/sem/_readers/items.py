"""Reads the item columns of a table, and infers the scale of each item."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_number
from qoelab.core.identifiers import parse_name_list
from qoelab.core.tables.answers import infer_label_scales, parse_label_option, read_answer_values
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.table import Table
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Item
from qoelab.sem._notes import note_continuous_items
from qoelab.sem._options import MAX_CATEGORY_COUNT, AnswerOptions
from qoelab.sem._readers.missing_codes import check_no_item_codes, check_within_scale

#: Larger values are not categories, and might overflow when they are converted to integers.
_MAX_CATEGORY_VALUE = 1e9


def read_items(
    table: Table, structure: Structure, options: AnswerOptions, notes: list[str]
) -> tuple[tuple[Item, ...], FloatArray]:
    """Read the items of `structure`, and their encoded answers as items by rows. Append to `notes`."""
    columns = [table.resolve_column(name) for name in structure.items]
    continuous_columns = {table.resolve_column(name) for name in parse_name_list(options.continuous or ())}
    table = apply_missing_codes(table, columns)
    explicit_labels = parse_label_option(options.labels)
    text_columns = [column for column in columns if table.get_column_kind(column) == "text"]
    label_values = dict.fromkeys(columns, explicit_labels)
    label_values |= infer_label_scales(table, text_columns, explicit_labels, notes)
    answers = np.array([_read_varying_answers(table, column, label_values[column]) for column in columns])

    if options.scale is None:
        check_no_item_codes(table, columns, answers, structure.loading_mask @ structure.loading_mask.T)
    else:
        for column, values, is_outcome in zip(columns, answers, structure.outcome_mask, strict=True):
            if not is_outcome and column not in continuous_columns:
                check_within_scale(table, column, values, options.scale)

    items = []
    for name, column, values in zip(structure.items, columns, answers, strict=True):
        categories = () if column in continuous_columns else _infer_categories(values)
        if not categories and column not in continuous_columns:
            notes.append(note_continuous_items(items=[name]))
        words = _build_category_labels(categories, label_values[column], table.value_labels.get(column, {}))
        items.append(Item(name, categories, words, float(np.nanmean(values)), float(np.nanstd(values))))
    return tuple(items), np.array([item.encode_answers(values) for item, values in zip(items, answers, strict=True)])


def _read_varying_answers(table: Table, column: str, label_values: Mapping[str, float]) -> FloatArray:
    values = read_answer_values(table, column, label_values)
    distinct_count = len(np.unique(values[~np.isnan(values)]))
    if distinct_count < 2:
        problem = "is the same in every row" if distinct_count else "has no answers"
        raise InputError(f"{table.source}: the item {column!r} {problem}. Remove it from the model.")
    return values


def _infer_categories(values: FloatArray) -> tuple[float, ...]:
    """List every step from the lowest answer to the highest, used or not; nothing if the item is continuous."""
    distinct_values = np.unique(values[~np.isnan(values)])
    is_integer = (distinct_values % 1 == 0).all() and np.abs(distinct_values).max() < _MAX_CATEGORY_VALUE
    if not is_integer:
        has_half_steps = (2 * distinct_values % 1 == 0).all() and len(distinct_values) <= MAX_CATEGORY_COUNT
        return tuple(distinct_values.tolist()) if has_half_steps else ()
    width = np.ptp(distinct_values)
    step = 1 if width < MAX_CATEGORY_COUNT else int(np.gcd.reduce(np.diff(distinct_values).astype(int)))
    if width / step >= MAX_CATEGORY_COUNT:
        return ()
    return tuple(np.arange(distinct_values[0], distinct_values[-1] + 1, step).tolist())


def _build_category_labels(
    categories: tuple[float, ...], label_values: Mapping[str, float], file_labels: Mapping[float, str]
) -> tuple[str, ...]:
    """Label each of the `categories`, preferring the value labels of an SPSS file; nothing if none has a label."""
    labels_by_value = {value: label for label, value in label_values.items()} | dict(file_labels)
    if labels_by_value.keys().isdisjoint(categories):
        return ()
    return tuple(labels_by_value.get(value, format_number(value)) for value in categories)
