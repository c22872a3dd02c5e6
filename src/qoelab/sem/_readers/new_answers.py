"""Reads a table on the scales, groups and conditions of a fitted model."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label
from qoelab.core.tables.answers import Labels, parse_label_option, read_answer_values
from qoelab.core.tables.table import Table
from qoelab.sem._algorithms.imputation import UNKNOWN_CONDITION, GroupModel
from qoelab.sem._algorithms.study import Item
from qoelab.sem._notes import note_absent_items, note_clipped_answers
from qoelab.sem._readers.missing_codes import check_within_scale, create_missing_option


def read_new_answers(table: Table, items: Sequence[Item], labels: Labels | None, notes: list[str]) -> FloatArray:
    """Read the answers to `items` as rows by items, with NaN for an item without a column. Append to `notes`."""
    answers = np.full((len(table), len(items)), np.nan)
    absent_items = []
    for index, item in enumerate(items):
        column = table.find_column(item.name)
        if column is None:
            absent_items.append(item.name)
            continue
        label_values = dict(zip(item.words, item.values, strict=False)) | parse_label_option(labels)
        answers[:, index] = read_answer_values(table, column, label_values)
    if len(absent_items) == len(items):
        raise InputError(f"{table.source} has none of the model's items: {format_list(absent_items)}.")
    if absent_items:
        notes.append(note_absent_items(items=absent_items))
    return answers


def encode_new_answers(
    table: Table,
    items: Sequence[Item],
    answers: FloatArray,
    related_mask: BoolArray,
    scale: tuple[float, float] | None,
    notes: list[str],
) -> FloatArray:
    """Encode `answers` as the fit did. Append to `notes`.

    An ordinal answer beyond its item's categories counts as the nearest one if it is within `scale`. That defaults to
    the range of the items that `related_mask` marks as measuring the same construct.
    """
    codes = np.full(answers.shape, np.nan)
    for index, item in enumerate(items):
        column = table.find_column(item.name)
        values = answers[:, index]
        if column is not None and item.values:
            related_items = [item, *itertools.compress(items, related_mask[index])]
            related_values = [value for related_item in related_items for value in related_item.values]
            check_within_scale(table, column, values, _extend_scale(scale, related_values))
            values = _clip_to_categories(table, column, item, values, notes)
        codes[:, index] = item.encode_answers(values)
    return codes


def read_group_ids(table: Table, group_column: str | None, groups: Sequence[GroupModel]) -> IntArray:
    """Read the index into `groups` of each row."""
    if group_column is None:
        return np.zeros(len(table), np.int64)
    column = table.resolve_column(group_column)
    names = [group.name for group in groups]
    group_ids = _look_up_labels(table.read_text(column).fillna(""), names, default=-1)
    if (group_ids < 0).any():
        location = table.format_cell_location(column, int(group_ids.argmin()))
        raise InputError(f"{location}: the model has no such group. Use {format_list(names, conjunction='or')}.")
    return group_ids


def encode_conditions(labels: pd.Series, group_ids: IntArray, groups: Sequence[GroupModel]) -> IntArray:
    """Convert each row's condition label to an index into the conditions of its group, or `UNKNOWN_CONDITION`."""
    condition_ids = np.empty(len(labels), np.int64)
    for group_id, group in enumerate(groups):
        is_member = group_ids == group_id
        condition_ids[is_member] = _look_up_labels(labels[is_member], group.conditions, UNKNOWN_CONDITION)
    return condition_ids


def _extend_scale(scale: tuple[float, float] | None, values: Sequence[float]) -> tuple[float, float]:
    limits = [*values, *(scale or ())]
    return min(limits), max(limits)


def _clip_to_categories(table: Table, column: str, item: Item, values: FloatArray, notes: list[str]) -> FloatArray:
    clipped_values = np.clip(values, item.values[0], item.values[-1])
    is_answered = ~np.isnan(values)
    is_between_categories = is_answered & ~np.isin(clipped_values, item.values)
    if is_between_categories.any():
        row_index = int(is_between_categories.argmax())
        raise InputError(
            t"{table.format_cell_location(column, row_index)}: {values[row_index]:g} is not one of the model's "
            t"categories for this item. Correct the cell, or set {create_missing_option(table, [values[row_index]])}."
        )
    if (clipped_values != values)[is_answered].any():
        notes.append(note_clipped_answers(columns=[column]))
    return clipped_values


def _look_up_labels(labels: pd.Series, names: Sequence[str], default: int) -> IntArray:
    indices_by_key = {normalize_label(name): index for index, name in enumerate(names)}
    codes, distinct_labels = labels.factorize()
    indices = [indices_by_key.get(normalize_label(label), default) for label in distinct_labels]
    return np.array(indices, np.int64).take(codes)
