"""Bandwidth traces in the formats of Mahimahi, Pensieve and Sabre, or as a table of start_s, end_s and rate_bps."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import get_file_signature
from qoelab.core.tables.read import open_table
from qoelab.core.tables.table import Table

_TABLE_COLUMNS = ("end_s", "rate_bps")
_SABRE_COLUMNS = ("duration_ms", "bandwidth_kbps")
_MAHIMAHI_PACKET_BITS = 1500 * 8
_MAX_VALUE = 1e15


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Trace:
    """A link's rate over time. Each of `rates`, in bit/s, holds until the matching one of `ends`, in seconds."""

    format: str
    ends: FloatArray
    rates: FloatArray

    @property
    def carried(self) -> FloatArray:
        """The cumulative bits at each of `ends`."""
        return np.cumsum(self.rates * np.diff(self.ends, prepend=0))

    @property
    def mean_bps(self) -> float:
        """The mean rate, weighted by time."""
        return float(self.rates @ np.diff(self.ends, prepend=0) / self.ends[-1])


def read_trace(path: Path) -> Trace:
    """Read the trace at `path`. It is parsed again only if the file has changed."""
    return _read_trace_version(path, get_file_signature(path))


@lru_cache(maxsize=8)
def _read_trace_version(path: Path, signature: tuple[int, ...]) -> Trace:
    return parse_trace(open_table(path))


def detect_trace_format(table: Table) -> str | None:
    """Return the name of the trace format that the columns of `table` have, or None."""
    if all(map(table.find_column, _TABLE_COLUMNS)):
        return "table"
    if all(map(table.find_column, _SABRE_COLUMNS)):
        return "sabre"
    if table.columns[0] == "column_1":
        return {1: "mahimahi", 2: "pensieve"}.get(len(table.columns))
    return None


def parse_trace(table: Table) -> Trace:
    """Convert a table in any of the trace formats."""
    trace_format = detect_trace_format(table)
    if trace_format is None:
        raise InputError(
            f"{table.source} is no bandwidth trace. Give a time in ms for every 1500 bytes (Mahimahi), a time in s and "
            "a rate in Mb/s (Pensieve), duration_ms and bandwidth_kbps (Sabre), or start_s, end_s and rate_bps."
        )
    parsers = {"table": _parse_table, "sabre": _parse_sabre, "pensieve": _parse_pensieve, "mahimahi": _parse_mahimahi}
    ends, rates = parsers[trace_format](table)
    has_duration = np.diff(ends, prepend=0) > 0
    if not rates[has_duration].any():
        raise InputError(f"{table.source}: the trace carries nothing. Give one with a rate above 0.")
    return Trace(format=trace_format, ends=ends[has_duration], rates=rates[has_duration])


def _parse_table(table: Table) -> tuple[FloatArray, FloatArray]:
    """Convert rows of intervals. The rate between two rows is 0."""
    ends = _read_times(table, "end_s")
    rates = _read_quantities(table, "rate_bps")
    start_column = table.find_column("start_s")
    starts = table.read_numbers(start_column) if start_column else np.append(0, ends[:-1])
    overlaps = ~((starts <= ends) & (starts >= np.append(starts[0], ends[:-1]) - 1e-6))
    if overlaps.any():
        raise InputError(
            f"{table.source}, row {table.rows[overlaps.argmax()]}: it overlaps the row before. Correct it."
        )
    boundaries = np.maximum.accumulate(np.column_stack([starts, ends]).ravel()) - starts[0]
    return boundaries, np.column_stack([np.zeros(len(rates)), rates]).ravel()


def _parse_sabre(table: Table) -> tuple[FloatArray, FloatArray]:
    return np.cumsum(_read_quantities(table, "duration_ms")) / 1000, _read_quantities(table, "bandwidth_kbps") * 1000


def _parse_pensieve(table: Table) -> tuple[FloatArray, FloatArray]:
    """Convert rows of a time and a rate in Mb/s, which holds up to that time."""
    times = _read_times(table, table.columns[0])
    return times[1:] - times[0], 1e6 * _read_quantities(table, table.columns[1])[1:]


def _parse_mahimahi(table: Table) -> tuple[FloatArray, FloatArray]:
    """Convert delivery opportunities, each of one packet in the millisecond up to its time."""
    times_ms, packet_counts = np.unique(np.maximum(_read_times(table, table.columns[0]), 1), return_counts=True)
    ends = np.column_stack([times_ms - 1, times_ms]).ravel() / 1000
    return ends, np.column_stack([np.zeros(len(times_ms)), packet_counts * _MAHIMAHI_PACKET_BITS * 1000]).ravel()


def _read_quantities(table: Table, name: str) -> FloatArray:
    column = table.resolve_column(name)
    values = table.read_numbers(column)
    _check_cells(table, column, np.abs(values) > _MAX_VALUE, "no time or rate is that large")
    _check_cells(table, column, ~(values >= 0), "a time or rate must be a number, and not negative")
    return values


def _read_times(table: Table, name: str) -> FloatArray:
    times = _read_quantities(table, name)
    _check_cells(table, table.resolve_column(name), np.diff(times, prepend=0) < 0, "times must not fall")
    return times


def _check_cells(table: Table, column: str, is_invalid: BoolArray, problem: str) -> None:
    if is_invalid.any():
        raise InputError(f"{table.format_cell_location(column, int(is_invalid.argmax()))}: {problem}. Correct it.")
