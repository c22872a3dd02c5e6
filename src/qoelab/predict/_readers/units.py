"""The unit of a feature's column, which must be the same in training and in scoring."""

import re

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.tables.names import normalize_column_name, split_column_name
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.core.tables.rates import parse_rate_unit
from qoelab.core.tables.table import Table
from qoelab.predict._algorithms.features import Feature

_UNIT_SAMPLE_SIZE = 200
_UNIT_SPELLINGS = {"sec": "s", "px": "", "p": ""}
#: The units of time that can end a column's name. There, ``min`` and ``h`` often mean something else.
_NAME_TIME_UNITS = {"ms", "s"}
#: The name of each unit of bit rate, by its value in kb/s.
_RATE_UNITS = {
    **{1e-3: "bps", 1: "kbps", 1e3: "mbps", 1e6: "gbps"},
    **{8e-3: "bytes/s", 8: "kbytes/s", 8e3: "mbytes/s", 8e6: "gbytes/s"},
}
_RATE_NAME = re.compile(r"bitrate|bandwidth|throughput")
_FFMPEG_RATE = re.compile(r"(?P<number>\d+(?:\.\d+)?)(?P<prefix>[kKM])")


def read_unit(table: Table, column: str) -> str:
    """Read the unit that the cells of a numeric column are written with, as in ``20 ms``; empty if there is none."""
    if column not in table.joined and table.cells[column].dtype.kind in "iuf":
        return table.duration_units.get(column, "")
    if read_ffmpeg_rates(table, column) is not None:
        return "kbps"
    # The reader has checked that all non-zero cells share one unit.
    for cell in table.read_text(column).dropna().head(_UNIT_SAMPLE_SIZE):
        if (number := parse_number(cell)) and number.value:
            return _find_rate_unit(cell) or _UNIT_SPELLINGS.get(number.unit, number.unit)
    return ""


def read_ffmpeg_rates(table: Table, column: str) -> FloatArray | None:
    """Read bit rates such as ``750k`` and ``2M`` in kb/s. Return None for a column of another name or other cells."""
    if not _RATE_NAME.search(normalize_column_name(column)) or table.get_column_kind(column) != "text":
        return None
    codes, labels = table.factorize_column(column)
    rates_kbps = np.full(len(labels) + 1, np.nan)  # an empty cell has the code -1, which selects the last element
    for code, label in enumerate(labels):
        if match := _FFMPEG_RATE.fullmatch(label):
            rates_kbps[code] = float(match["number"]) * (1000 if match["prefix"] == "M" else 1)
        elif not is_missing(label):
            return None
    return rates_kbps[codes]


def check_unit(table: Table, column: str, feature: Feature) -> None:
    """Raise `InputError` if the cells of `column` have another unit than `feature`."""
    unit = read_unit(table, column)
    expected_unit = unit and (feature.unit or _infer_name_unit(feature.name, unit))
    if expected_unit and unit != expected_unit:
        raise InputError(
            f"{table.source}, column {column!r}: the values are in {unit}, and the model was trained on "
            f"{expected_unit}. Convert the column to numbers in {expected_unit}."
        )


def _find_rate_unit(text: str) -> str:
    factor = parse_rate_unit(text)
    return _RATE_UNITS[factor] if factor else ""


def _infer_name_unit(name: str, cell_unit: str) -> str:
    """Infer the unit that ends `name`, as in ``delay_ms``, if it measures the same quantity as `cell_unit`."""
    if rate_unit := _find_rate_unit(name):
        return rate_unit if cell_unit in _RATE_UNITS.values() else ""
    last_word = ("", *split_column_name(name))[-1]
    name_unit = _UNIT_SPELLINGS.get(last_word, last_word)
    return name_unit if {name_unit, cell_unit} <= _NAME_TIME_UNITS else ""
