"""Parses a column of times, given as numbers or in any common date format, to seconds."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import split_name
from qoelab.core.tables.table import Table

_SECONDS_PER_DAY = 86_400
#: Minutes and seconds, with or without hours.
_CLOCK_TIME = r"\d{1,3}(:\d\d){1,2}(\.\d+)?"
_EXAMPLE_DATE = "2025-03-31 14:05:00"
#: Unix times above these are in milliseconds, microseconds and nanoseconds; 1e11 seconds is the year 5138.
_UNIT_THRESHOLDS = (1e11, 1e14, 1e17)

#: A spreadsheet counts days from 1899-12-30. These are its numbers for 1970-01-01, 2000-01-01 and 2050-01-01.
_UNIX_EPOCH_DAY = 25_569
_MIN_DAY_NUMBER = 36_526
_MAX_DAY_NUMBER = 54_789
_DATE_WORDS = frozenset({"date", "datetime", "day", "days"})
_SECOND_WORDS = frozenset({"s", "sec", "secs", "seconds", "ms"})
#: No log in seconds has a shorter typical interval, which is 4 s in days.
_MIN_INTERVAL_SECONDS = 5e-5
#: A day number with 8 decimals is within this of the second that it stands for.
_DAY_ROUNDING_SECONDS = 0.005


def parse_time_column(table: Table, column: str) -> FloatArray:
    """Parse a column to seconds, NaN where empty. A date counts from 1970, in UTC if it names its time zone.

    Numbers are seconds, unless the column's name ends in ``ms``, they are too large to be a Unix time in seconds, or
    they are the day numbers of a spreadsheet.
    """
    if table.get_column_kind(column) != "text":
        return _convert_to_seconds(table.read_numbers(column), split_name(column))
    codes, distinct_cells = table.read_text(column).array.factorize()
    texts = pd.Series(distinct_cells).str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if texts.str.fullmatch(_CLOCK_TIME).all():
        with_hours = texts.where(texts.str.count(":") == 2, "0:" + texts)
        seconds = pd.to_timedelta(with_hours).dt.total_seconds()
    else:
        seconds = _parse_dates(table, column, texts, codes).dt.as_unit("us").astype("int64") / 1e6
    row_seconds: FloatArray = np.append(seconds.to_numpy(dtype=float), np.nan)[codes]
    return row_seconds


def _convert_to_seconds(values: FloatArray, name_words: list[str]) -> FloatArray:
    if _are_day_numbers(values, name_words):
        unix_times: FloatArray = np.round((values - _UNIX_EPOCH_DAY) * _SECONDS_PER_DAY, 3)
        return unix_times
    exponent = int(np.searchsorted(_UNIT_THRESHOLDS, np.fmax.reduce(values, initial=0)))
    if not exponent and name_words[-1:] == ["ms"]:
        exponent = 1
    seconds: FloatArray = values / 1000.0**exponent
    return seconds


def _are_day_numbers(values: FloatArray, name_words: list[str]) -> bool:
    """Distinguish day numbers from a clock in seconds, such as a computer's uptime, that is in the same range."""
    is_in_range = (values >= _MIN_DAY_NUMBER) & (values <= _MAX_DAY_NUMBER)
    if _SECOND_WORDS & set(name_words) or not is_in_range.any() or not (is_in_range | np.isnan(values)).all():
        return False
    days = np.unique(values[is_in_range])
    spans_under_one_unit = days[-1] - days[0] < 1
    if _DATE_WORDS & set(name_words) or spans_under_one_unit or np.median(np.diff(days)) < _MIN_INTERVAL_SECONDS:
        return True
    # Decimal and binary fractions of a second can also be whole seconds of a day, so they are no evidence.
    is_round_in_seconds = _are_integers(days * 1e4, 1e-3) or _are_integers(days * 2**12, 1e-3)
    return not is_round_in_seconds and _are_integers(days * _SECONDS_PER_DAY, _DAY_ROUNDING_SECONDS)


def _are_integers(values: FloatArray, tolerance: float) -> bool:
    return bool((np.abs(values - np.round(values)) <= tolerance).all())


def _parse_dates(table: Table, column: str, texts: pd.Series, codes: IntArray) -> pd.Series:
    """Parse the distinct `texts` of a column, unless one is malformed or the order of day and month is ambiguous."""
    candidates = [pd.to_datetime(texts, format=pattern, errors="coerce", utc=True) for pattern in _guess_formats(texts)]
    dates = min(candidates, key=lambda candidate: int(candidate.isna().sum()))
    if dates.isna().any():
        code = int(dates.isna().argmax())
        location = table.format_cell_location(column, int(np.argmax(codes == code)))
        raise InputError(
            f"{location}: {texts[code][:40]!r} is no date or time like the others. Write it as in {_EXAMPLE_DATE}."
        )
    is_ambiguous = any(candidate.notna().all() and not candidate.equals(dates) for candidate in candidates)
    if is_ambiguous and dates.dt.date.nunique() > 1:
        raise InputError(
            f"{table.source}, column {column!r}: {texts[0]!r} may have the day or the month first. Write the dates "
            f"as in {_EXAMPLE_DATE}."
        )
    return dates


def _guess_formats(texts: pd.Series) -> list[str]:
    """List the date formats that the first text allows. A date with dots has the day first."""
    first_text = texts[0]
    if re.match(r"\d{4}", first_text):
        return ["ISO8601"]
    day_first_options = [True] if re.match(r"\d\d?\.\d", first_text) else [True, False]
    with warnings.catch_warnings(action="ignore"):
        patterns = [guess_datetime_format(first_text, dayfirst=day_first) for day_first in day_first_options]
    return [pattern for pattern in dict.fromkeys(patterns) if pattern] or ["ISO8601"]
