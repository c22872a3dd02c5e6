"""Reads the time of each row from one column, or from a date column and a time column."""

from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column

_TIME_OF_DAY = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?"
#: Microseconds or nanoseconds, which the table reader takes for an identifier.
_LONG_UNIX_TIME = r"\d{16,19}"
_SECONDS_PER_DAY = 86_400
#: A playback that crosses midnight has all its rows within this time of it.
_MIDNIGHT_MARGIN_S = 6 * 3600
_COMMON_LOG_TIME = r"\[?\d\d/[A-Za-z]{3}/\d{4}:.*"


def find_time_columns(table: Table, time_column: str | None) -> list[str]:
    """Return `time_column`, preceded by the date column if it holds only the time of day."""
    if time_column is None:
        return []
    date_column = table.find_column("date")
    if date_column in (None, time_column) or not _matches_first_cell(table, time_column, _TIME_OF_DAY):
        return [time_column]
    return [str(date_column), time_column]


def is_time_of_day(table: Table, columns: list[str]) -> bool:
    """Return whether the result of `find_time_columns` has clock times with no date."""
    return len(columns) == 1 and _matches_first_cell(table, columns[0], _TIME_OF_DAY)


def unwrap_midnight(times: FloatArray, sessions: IntArray) -> FloatArray:
    """Add a day to the times after midnight, in the `sessions` that have times of day on both sides of it."""
    is_early = times < _MIDNIGHT_MARGIN_S
    is_late = (times > _SECONDS_PER_DAY - _MIDNIGHT_MARGIN_S) & (times < _SECONDS_PER_DAY)
    spans_midnight = np.isin(sessions, sessions[is_late]) & ~np.isin(sessions, sessions[~is_early & ~is_late])
    return np.where(is_early & spans_midnight, times + _SECONDS_PER_DAY, times)


def read_times(table: Table, columns: list[str]) -> FloatArray:
    """Read the result of `find_time_columns` as seconds, since 1970 if it has dates."""
    time_column = columns[-1]
    if len(columns) == 2:
        dates = table.read_text(columns[0]).str.removesuffix(" 00:00:00")
        moments = pd.DataFrame({time_column: dates + " " + table.read_text(time_column)})
        return parse_time_column(replace(table, cells=moments), time_column)
    if _matches_first_cell(table, time_column, _COMMON_LOG_TIME):
        return _parse_common_log_times(table, time_column)
    if _matches_first_cell(table, time_column, _LONG_UNIX_TIME):
        table = replace(table, cells=pd.DataFrame({time_column: table.read_numbers(time_column)}))
    return parse_time_column(table, time_column)


def _matches_first_cell(table: Table, column: str, pattern: str) -> bool:
    cells = table.cells[column]
    return cells.dtype == "str" and bool(cells.dropna().head(1).str.fullmatch(pattern).any())


def _parse_common_log_times(table: Table, column: str) -> FloatArray:
    """Parse times such as ``01/Mar/2026:12:00:00 +0000``, with or without a fraction of a second."""
    codes, distinct_cells = table.read_text(column).factorize()
    texts = pd.Index(distinct_cells).str.strip("[]").str.replace(r"(:\d\d) ", r"\1.0 ", regex=True)
    moments = pd.to_datetime(texts, format="%d/%b/%Y:%H:%M:%S.%f %z", utc=True, errors="coerce")
    if moments.hasnans:
        location = table.format_cell_location(column, int(np.argmax(codes == moments.isna().argmax())))
        raise InputError(f"{location}: this is no time like 01/Mar/2026:12:00:00 +0000. Correct it.")
    seconds: FloatArray = np.append((moments - pd.Timestamp(0, tz="UTC")).total_seconds(), np.nan)[codes]
    return seconds
