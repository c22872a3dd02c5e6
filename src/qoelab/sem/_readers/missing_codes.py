"""Detection of undeclared missing-value codes among items, each of which may have its own scale and direction."""

from collections.abc import Sequence
from string.templatelib import Template

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.tables.missing import check_no_missing_codes
from qoelab.core.tables.table import Table

_CONVENTIONAL_CODES = (-999, -99, -9, -1, 8, 9, 77, 88, 97, 98, 99, 999)
_MAX_CODE_COUNT = 3
#: The widest rating scale runs from 0 to 10.
_MAX_SCALE_WIDTH = 10
#: A wider gap is part of the scale only if most other items have answers in it; a narrower one if any item has.
_MAX_NARROW_GAP = 3
#: The fraction of a scale, at either end, that the answers to an item on it may leave unused.
_MAX_UNUSED_FRACTION = 0.4
#: Rows are grouped by their other answers. Smaller groups would have noisy means, and more groups add nothing.
_MIN_ROWS_PER_GROUP = 12
_MAX_GROUP_COUNT = 8


def check_no_item_codes(table: Table, columns: Sequence[str], answers: FloatArray, related_mask: BoolArray) -> None:
    """Raise `InputError` if `answers` contain a value that is off their scale or unrelated to the other answers.

    Parameters
    ----------
    table : Table
    columns : sequence of str
    answers : ndarray of shape (items, rows)
        The values of `columns`, NaN where missing. Each item has at least two distinct values.
    related_mask : ndarray of shape (items, items)
        The pairs of items that measure the same construct.
    """
    scale = (int(np.floor(np.nanmin(answers))), int(np.ceil(np.nanmax(answers))))
    fix = t"set {Option('scale', scale)}"
    for item_index, column in enumerate(columns):
        _check_no_isolated_codes(table, column, answers, item_index, fix)
    group_ids = _bin_rows_by_rest_score(answers, related_mask)
    for item_indices in _partition_items_by_scale(answers):
        column_indices, row_indices = np.nonzero(~np.isnan(answers[item_indices]))
        cells = (item_indices[column_indices], row_indices)
        check_no_missing_codes(table, columns, answers[cells], cells=cells[::-1], group_ids=group_ids[cells], fix=fix)


def check_within_scale(table: Table, column: str, values: FloatArray, scale: tuple[float, float]) -> None:
    """Raise `InputError` if one of the `values` of `column` is outside `scale`."""
    low, high = scale
    is_outside = (values < low) | (values > high)
    if not is_outside.any():
        return
    row_index = int(is_outside.argmax())
    wider_scale = (min(low, float(np.nanmin(values))), max(high, float(np.nanmax(values))))
    raise InputError(
        t"{table.format_cell_location(column, row_index)}: {values[row_index]:g} is outside the scale {low:g} to "
        t"{high:g}. If it is a missing-value code, set {create_missing_option(table, [values[row_index]])}. If it is "
        t"an answer, set {Option('scale', wider_scale)}."
    )


def create_missing_option(table: Table, codes: Sequence[float]) -> Option:
    """Create the advice that adds `codes` to the missing-value codes of `table`."""
    numbers = [int(code) if code % 1 == 0 else float(code) for code in codes]
    return Option("missing", [*table.missing_codes, *numbers], "open_table")


def _check_no_isolated_codes(table: Table, column: str, answers: FloatArray, item_index: int, fix: Template) -> None:
    """Refuse values that a gap separates from an item's other answers. This needs no minimum frequency."""
    values = answers[item_index]
    distinct_values = np.unique(values[~np.isnan(values)])
    for split_index in np.flatnonzero(np.diff(distinct_values) >= 2) + 1:
        lower_values, upper_values = np.split(distinct_values, [split_index])
        for codes, categories in ((upper_values, lower_values), (lower_values, upper_values)):
            if not _is_rating_scale(categories) or len(codes) > _MAX_CODE_COUNT:
                continue
            gap = (float(lower_values[-1]), float(upper_values[0]))
            is_conventional = np.isin(codes, _CONVENTIONAL_CODES).all() and not _is_gap_on_scale(answers, gap)
            is_remote = gap[1] - gap[0] > _MAX_SCALE_WIDTH and np.ptp(distinct_values) > 2 * _MAX_SCALE_WIDTH
            if is_conventional or (is_remote and len(codes) == 1):
                location = table.format_cell_location(column, int(np.argmax(values == codes[0])))
                raise InputError(
                    t"{location}: {codes[0]:g} is off the scale {categories[0]:g} to {categories[-1]:g} of the other "
                    t"answers. If it is a missing-value code, set {create_missing_option(table, codes.tolist())}. If "
                    t"it is an answer, {fix}."
                )


def _is_rating_scale(categories: FloatArray) -> bool:
    return bool(len(categories) > 1 and np.ptp(categories) <= _MAX_SCALE_WIDTH and (categories % 1 == 0).all())


def _is_gap_on_scale(answers: FloatArray, gap: tuple[float, float]) -> bool:
    """Return whether other items have answers inside one item's `gap`, which shows that the scale spans it."""
    low, high = gap
    spanning_item_count = int(((answers > low) & (answers < high)).any(axis=1).sum())
    other_item_count = len(answers) - 1
    return spanning_item_count > (other_item_count / 2 if high - low > _MAX_NARROW_GAP else 0)


def _partition_items_by_scale(answers: FloatArray) -> list[IntArray]:
    """Group the items whose lowest and highest answers suggest the same scale, to pool their evidence."""
    ranges = np.column_stack([np.nanmin(answers, axis=1), np.nanmax(answers, axis=1)])
    widths = np.ptp(ranges, axis=1)
    is_unassigned = np.ones(len(answers), bool)
    groups: list[IntArray] = []
    for item_index in np.argsort(-widths, kind="stable"):
        if is_unassigned[item_index]:
            tolerance = max(1, _MAX_UNUSED_FRACTION * widths[item_index])
            is_member = is_unassigned & (np.abs(ranges - ranges[item_index]) <= tolerance).all(axis=1)
            groups.append(np.flatnonzero(is_member))
            is_unassigned &= ~is_member
    return groups


def _bin_rows_by_rest_score(answers: FloatArray, related_mask: BoolArray) -> IntArray:
    """Give one id to the answers to an item in rows that have similar answers to its related items.

    Unlike the answers of one row, those of such a group agree even if items are reversed or differ in scale.
    """
    item_count, row_count = answers.shape
    deviations = answers - np.nanmean(answers, axis=1, keepdims=True)
    standard_scores = np.nan_to_num(deviations / np.nanstd(answers, axis=1, keepdims=True))
    weights = np.sign(standard_scores @ standard_scores.T) * related_mask
    np.fill_diagonal(weights, 0)
    rest_scores = weights @ standard_scores
    group_count = int(np.clip(row_count // _MIN_ROWS_PER_GROUP, 2, _MAX_GROUP_COUNT))
    boundaries = np.quantile(rest_scores, np.arange(1, group_count) / group_count, axis=1)
    group_indices = (rest_scores > boundaries[:, :, None]).sum(axis=0)
    return np.asarray(group_indices + group_count * np.arange(item_count)[:, None])
