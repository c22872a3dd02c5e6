"""Formatting of table cells for display."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import MIN_REPORTED_P_VALUE, count_decimal_places, sanitize_text

#: The number of rows of one table that a report displays.
MAX_PAGE_ROWS = 200

_P_VALUE_HEADING = re.compile(r"p(, .*)?")
_MAX_DECIMAL_PLACES = 4
#: A column with no larger value may have more decimal places, or it would display only zeros.
_SMALL_MAGNITUDE = 1e-3
_MAX_SMALL_DECIMAL_PLACES = 9


def is_numeric(column: pd.Series) -> bool:
    """Test whether `column` is numeric, and therefore right-aligned."""
    return column.dtype.kind in "iuf"


def format_rows(frame: pd.DataFrame, decimal_places: Mapping[str, int]) -> list[tuple[str, ...]]:
    """Format each row as strings, with a uniform number of decimal places in each column."""
    columns = [_format_column(column, decimal_places.get(str(name))) for name, column in frame.items()]
    return list(zip(*columns, strict=True))


def _format_column(column: pd.Series, decimal_places: int | None) -> list[str]:
    if column.dtype.kind != "f":
        return [_format_cell(cell) for cell in column.tolist()]
    values = column.to_numpy(dtype=float, na_value=np.nan)
    magnitudes = np.abs(values[np.isfinite(values)])
    if _P_VALUE_HEADING.fullmatch(str(column.name)) and (magnitudes <= 1).all():
        return [_format_p_value_cell(value) for value in values]
    decimal_places = decimal_places or _choose_decimal_places(magnitudes)
    format_spec = "z.12g" if _merges_exact_values(magnitudes, decimal_places) else f"z.{decimal_places}f"
    return ["" if np.isnan(value) else format(value, format_spec) for value in values]


def _choose_decimal_places(magnitudes: FloatArray) -> int:
    """Give the median three significant digits, and the maximum at most four."""
    if (magnitudes == np.round(magnitudes)).all():
        return 0
    maximum = float(magnitudes.max())
    median = float(np.median(magnitudes[magnitudes > 0]))
    limit = _MAX_DECIMAL_PLACES if maximum > _SMALL_MAGNITUDE else _MAX_SMALL_DECIMAL_PLACES
    return min(count_decimal_places(median), count_decimal_places(maximum) + 1, limit)


def _merges_exact_values(magnitudes: FloatArray, decimal_places: int) -> bool:
    """Test whether rounding would make distinct settings, such as 0.01 and 0.05 beside 800, look equal."""
    are_exact = (magnitudes == magnitudes.round(_MAX_DECIMAL_PLACES)).all()
    return bool(are_exact) and len(set(magnitudes.round(decimal_places))) < len(set(magnitudes))


def _format_p_value_cell(p_value: float) -> str:
    if np.isnan(p_value):
        return ""
    return f"<{MIN_REPORTED_P_VALUE}" if p_value < MIN_REPORTED_P_VALUE else f"{p_value:.3f}"


def _format_cell(cell: Any) -> str:
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return "" if pd.isna(cell) is True else sanitize_text(str(cell))
