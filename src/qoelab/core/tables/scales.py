"""Infers or checks the rating scale of a set of values."""

from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_number
from qoelab.core.messages import Option
from qoelab.core.tables.roles import CONDITION, STIMULUS, find_columns_by_role
from qoelab.core.tables.sentinels import (
    build_missing_option,
    check_no_missing_codes,
    format_value_location,
    has_code_candidates,
)
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_type

Scale = tuple[float, float]

#: The fraction of a scale by which difference scores and recovered scores may pass its ends.
OVERSHOOT = 0.1

_STANDARD_SCALES = ((0, 1), (1, 5), (0, 5), (0, 6), (1, 7), (-3, 3), (1, 9), (0, 10), (0, 100))
#: If more values than this lie far off a scale, they are on another scale, not outliers.
_MAX_OUTLIER_FRACTION = 0.2
#: The other values must span this fraction of a scale for it to be the apparent one.
_MIN_SPAN_FRACTION = 0.25
#: With more buttons than this, a response is more likely the position of a slider.
_MAX_BUTTON_INDEX = 10


def resolve_scale(
    table: Table,
    columns: Sequence[str],
    y: FloatArray,
    scale: Scale | None,
    *,
    cells: tuple[IntArray, IntArray] | None = None,
    group_ids: IntArray | None = None,
) -> Scale:
    """Return `scale` if it holds `y`, or by default the narrowest standard scale that does.

    Raise `InputError` for a value that is far off the scale or a suspected missing-value code. `cells` and
    `group_ids` are those of `check_no_missing_codes`.
    """
    if scale is not None:
        _check_scale_option(scale)
        is_outside = (y < scale[0]) | (y > scale[1])
        if is_outside.any():
            _raise_off_scale(table, columns, y, cells, is_outside, scale)
        return float(scale[0]), float(scale[1])

    if group_ids is None and has_code_candidates(y):
        group_ids = _find_stimulus_ids(table, len(y), cells)
    check_no_missing_codes(table, columns, y, cells=cells, group_ids=group_ids)
    min_value = float(y.min())
    max_value = float(y.max())
    if table.metadata.get("is_zero_based") and min_value >= 0 and 0 < max_value <= _MAX_BUTTON_INDEX:
        return 0.0, max_value
    # Values from -4 to 0 or from -5 to 5 are within the overshoot of 0 to 100, but are not on that scale.
    is_short_signed_range = min_value < 0 and max_value <= _MAX_BUTTON_INDEX
    for low, high in _STANDARD_SCALES[:-1] if is_short_signed_range else _STANDARD_SCALES:
        margin = OVERSHOOT * (high - low)
        is_outside = (y < low - margin) | (y > high + margin)
        if not is_outside.any():
            return min(float(low), min_value), max(float(high), max_value)
        if high > 1 and _are_outliers(y, is_outside, (low, high)):
            _raise_off_scale(table, columns, y, cells, is_outside, (low, high))
    margin = (max_value - min_value) / 2
    lower_end = max(min_value - margin, 0.0) if min_value >= 0 else min_value - margin
    return lower_end, max_value + margin


def format_scale(scale: Scale) -> str:
    """Format a scale as ``1 to 5``."""
    return f"{format_number(scale[0])} to {format_number(scale[1])}"


def is_standard_scale(scale: Scale, *, exactly: bool = False) -> bool:
    """Return whether `scale` is a standard one, extended by at most `OVERSHOOT` unless `exactly`."""
    tolerance = 0 if exactly else OVERSHOOT
    return any(np.abs(np.subtract(scale, ends)).max() <= tolerance * (ends[1] - ends[0]) for ends in _STANDARD_SCALES)


def _find_stimulus_ids(table: Table, value_count: int, cells: tuple[IntArray, IntArray] | None) -> IntArray | None:
    """Group the values by the stimulus or condition of their rows, if the table names it."""
    columns = find_columns_by_role(table, STIMULUS) or find_columns_by_role(table, CONDITION)
    if not columns or (cells is None and value_count != len(table)):
        return None
    codes = table.factorize_column(columns[0])[0]
    return codes if cells is None else codes[cells[0]]


def _check_scale_option(scale: Scale) -> None:
    check_type(scale, tuple | list, "scale", "a pair such as (1, 5)")
    if len(scale) != 2 or not -np.inf < scale[0] < scale[1] < np.inf:
        raise InputError(
            t"{Option('scale')} needs its low end and then its high end, as in {Option('scale', (1, 5))}, "
            t"not {scale!r}."
        )


def _are_outliers(values: FloatArray, is_outside: BoolArray, scale: Scale) -> bool:
    """Return whether the values outside `scale` are few and far off, while the others span a good part of it."""
    low, high = scale
    if is_outside.mean() > _MAX_OUTLIER_FRACTION:
        return False
    are_far_off = (np.abs(values[is_outside] - (low + high) / 2) >= high - low).all()
    return bool(are_far_off and np.ptp(values[~is_outside]) > _MIN_SPAN_FRACTION * (high - low))


def _raise_off_scale(
    table: Table,
    columns: Sequence[str],
    values: FloatArray,
    cells: tuple[IntArray, IntArray] | None,
    is_outside: BoolArray,
    scale: Scale,
) -> NoReturn:
    index = int(is_outside.argmax())
    value = float(values[index])
    location = format_value_location(table, columns, cells, index)
    raise InputError(
        t"{location}: {value:g} is not on the scale {format_scale(scale)}. Correct the cell, set "
        t"{build_missing_option(table, [value])} if it means 'no rating', or set {Option('scale')} to the true ends."
    )
