"""Determines the unit of a column, and reads its numbers in seconds or kb/s."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_number
from qoelab.core.identifiers import split_name
from qoelab.core.messages import Option
from qoelab.core.notes import Note
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.rates import parse_rate_unit
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.events import Event
from qoelab.playback._algorithms.rows import AnyArray
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.labels import get_codes, map_labels, read_labels

TIME_UNITS = {"s": 1.0, "sec": 1.0, "secs": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
#: The words that `split_name` makes of a rate's unit.
RATE_WORDS = frozenset(
    {"s", *(prefix + unit for prefix in ("", "k", "m") for unit in ("b", "bs", "bps", "bit", "bits", "byte", "bytes"))}
)

_TIME_ROLES = ("duration", "position", "stall", "stall_total", "wait", "startup")
#: The typical bitrate of a video log lies between these values.
_PLAUSIBLE_KBPS = (10, 1e6)
_MAX_UNNAMED_KBPS = 100_000
#: A typical time of this many seconds is taken to be in milliseconds, unless its unit is named.
_MAX_UNNAMED_SECONDS = 100
#: The same, for a wait in a log whose durations are in milliseconds.
_MAX_UNNAMED_SECONDS_BESIDE_MS = 20
_MAX_SEGMENT_SECONDS = 500
_MAX_PLAYHEAD_SPEED = 100
_MIN_UNIX_TIME = 1e9
#: This many rows with a metric of 0, and none with more, show that the metric was not measured.
_MIN_PLACEHOLDER_COUNT = 10
#: ffmpeg gives identical frames an infinite PSNR, and other tools this one.
_LOSSLESS_PSNR_DB = 100
_FRACTION = re.compile(r"(\d+)/([1-9]\d*)")
_SAMPLE_CELL_COUNT = 50
_MINIMA = {"duration": 1e-6, "bitrate": 1e-6, "size": 1, "height": 1, "fps": 0, "position": 0, "startup": 0}
_MINIMA |= dict.fromkeys(("stall", "stall_total", "wait"), 0)
_MINIMA |= {"vmaf": 0, "psnr": 0, "ssim": -1}
#: VMAF exceeds 100 if its clipping is disabled, and SSIM exceeds 1 by rounding.
_MAXIMA = {"segment": 1e18, "fps": 1000, "vmaf": 120, "ssim": 1.001}
_REQUIRED_ROLES = ("segment", "position", "duration")


def infer_units(
    table: Table, columns: Mapping[str, str], notes: list[Note], *, has_row_steps: bool
) -> dict[str, float]:
    """Return the factor that converts each column to seconds, kb/s or its metric's usual scale.

    With `has_row_steps`, the rows are evenly spaced, so the steps between positions show their unit.
    """
    factors: dict[str, float] = {}
    if "bitrate" in columns:
        factors["bitrate"] = _infer_rate_unit(table, columns["bitrate"], notes)
    for role in _TIME_ROLES:
        if role in columns:
            factors[role] = _infer_time_unit(
                table, columns, role, factors.get("duration") == 1e-3, has_row_steps, notes
            )
    for role in ("vmaf", "psnr", "ssim"):
        if role in columns:
            _check_not_placeholder(table, role, columns[role])
    if "ssim" in columns and _compute_typical_value(table.read_numbers(columns["ssim"])) > _MAXIMA["ssim"]:
        raise InputError(
            t"{table.source}, column {columns['ssim']!r}: its values exceed 1, as SSIM in decibels or percent does. "
            t"Convert them, or set {Option('columns', {'ssim': 'none'})}."
        )
    if "vmaf" in columns and 0 < np.fmax.reduce(table.read_numbers(columns["vmaf"]), initial=0) < 1:
        factors["vmaf"] = 100
        notes.append(_notes.note_inferred_unit(source=table.source, column=columns["vmaf"], unit="fractions of 100"))
    return factors


def infer_playhead_unit(table: Table, column: str, times: FloatArray, notes: list[Note]) -> float:
    """Return the factor that converts the playhead of an event log to seconds, by its speed against `times`."""
    factor = _find_named_time_unit(table, column)
    if factor is not None:
        return factor
    elapsed = np.diff(times)
    speeds = np.diff(table.read_numbers(column))[elapsed > 0] / elapsed[elapsed > 0]
    if not _compute_typical_value(speeds) > _MAX_PLAYHEAD_SPEED:
        return 1.0
    notes.append(_notes.note_inferred_unit(source=table.source, column=column, unit="ms"))
    return 1e-3


def infer_event_time_unit(
    table: Table, column: str, times: FloatArray, sessions: IntArray, events: AnyArray, notes: list[Note]
) -> float:
    """Return the factor that converts the relative `times` of an event log to seconds, by its typical wait."""
    is_relative = table.get_column_kind(column) != "text" and not (times >= _MIN_UNIX_TIME).any()
    if not is_relative or TIME_UNITS.keys() & split_name(column):
        return 1.0
    order = np.lexsort([times, sessions])
    order = order[events[order] != Event.OTHER]
    starts_wait = np.isin(events[order[:-1]], (Event.LOADING, Event.PLAY, Event.BUFFERING))
    ends_wait = np.isin(events[order[1:]], (Event.PLAYING, Event.BUFFERED))
    ends_wait |= (events[order[:-1]] == Event.BUFFERING) & (events[order[1:]] == Event.PLAY)
    waits = np.diff(times[order])[starts_wait & ends_wait & (np.diff(sessions[order]) == 0)]
    if not _compute_typical_value(waits) >= _MAX_UNNAMED_SECONDS:
        return 1.0
    notes.append(_notes.note_inferred_unit(source=table.source, column=column, unit="ms"))
    return 1e-3


def _infer_time_unit(
    table: Table, columns: Mapping[str, str], role: str, has_ms_durations: bool, has_row_steps: bool, notes: list[Note]
) -> float:
    column = columns[role]
    if role == "stall":
        _check_not_flag(table, column)
    values = table.read_numbers(column)
    typical = _compute_typical_value(np.diff(np.unique(values)) if role == "position" and has_row_steps else values)
    factor = _find_named_time_unit(table, column)
    if factor is not None:
        if role == "duration" and "segment" in columns and typical * factor >= _MAX_SEGMENT_SECONDS:
            raise InputError(
                f"{table.source}, column {column!r}: a typical segment would last {format_number(typical * factor)} s. "
                "End the column's name in its true unit, as in duration_ms."
            )
        return factor
    # A position in a list may be of any size, so only the durations beside it can show its unit.
    is_uninformative = role == "position" and not has_row_steps and not has_ms_durations
    if is_uninformative or not typical >= (
        _MAX_UNNAMED_SECONDS_BESIDE_MS if has_ms_durations else _MAX_UNNAMED_SECONDS
    ):
        return 1.0
    notes.append(_notes.note_inferred_unit(source=table.source, column=column, unit="ms"))
    return 1e-3


def read_quantity(
    table: Table, role: str, column: str, factor: float, is_exempt: BoolArray | None = None
) -> FloatArray:
    """Read and check the numbers of a role. Invalid values in the rows of `is_exempt` become NaN."""
    table = _convert_special_values(table, role, column)
    if role == "height" and table.cells[column].dtype.kind not in "iuf" and not _is_numeric_text(table, column):
        values = _read_resolutions(table, column)
    elif table.cells[column].dtype == np.float64:
        values = table.cells[column].to_numpy()  # without a copy; the range check below covers infinity
    else:
        values = table.read_numbers(column)
    if factor != 1:
        values = values * factor
    minimum = _MINIMA.get(role, -1e18)
    maximum = _MAXIMA.get(role, 1e10)
    if minimum <= values.min() and values.max() <= maximum:
        return values
    is_invalid = (values < minimum) | (values > maximum)
    is_empty = np.isnan(values) & (role in _REQUIRED_ROLES)
    if is_exempt is not None:
        values = np.where(is_invalid & is_exempt, np.nan, values)
        is_invalid &= ~is_exempt
        is_empty &= ~is_exempt
    if is_empty.any():
        raise InputError(
            f"{table.format_cell_location(column, int(is_empty.argmax()))}: the cell is empty. Fill it in."
        )
    if is_invalid.any():
        value = float(f"{values[is_invalid][0] / factor:g}")
        raise InputError(
            t"{table.format_cell_location(column, int(is_invalid.argmax()))}: {value:g} cannot be a {role}. "
            t"Correct the cell; or, if it is a missing-value code, set {Option('missing', {column: value})}."
        )
    return values


def _convert_special_values(table: Table, role: str, column: str) -> Table:
    """Replace an infinite PSNR, and a frame rate such as ``30000/1001``, by plain numbers."""
    cells = table.cells[column]
    if role == "psnr" and cells.dtype.kind == "f":
        cells = cells.replace(np.inf, _LOSSLESS_PSNR_DB)
    elif role == "psnr" and cells.dtype == "str":
        cells = cells.mask(cells.str.fullmatch(r"(?i)inf(inity)?"), str(_LOSSLESS_PSNR_DB))
    elif role == "fps" and cells.dtype == "str":
        matches = filter(None, map(_FRACTION.fullmatch, cells.dropna().unique()))
        cells = cells.replace({match[0]: str(round(int(match[1]) / int(match[2]))) for match in matches})
    else:
        return table
    return replace(table, cells=cells.to_frame())


def _check_not_placeholder(table: Table, role: str, column: str) -> None:
    """Refuse a metric that is 0 throughout, which would give every playback the lowest picture quality."""
    values = _convert_special_values(table, role, column).read_numbers(column)
    if np.count_nonzero(values == 0) >= _MIN_PLACEHOLDER_COUNT and not (values > 0).any():
        raise InputError(
            t"{table.source}, column {column!r}: every value is 0, as if it was not measured. Set "
            t"{Option('missing', {column: 0})}."
        )


def _is_numeric_text(table: Table, column: str) -> bool:
    return table.cells[column].dtype == "str" and table.is_plain_numeric(column)


def _read_resolutions(table: Table, column: str) -> FloatArray:
    labels = read_labels(table, column)
    for code, label in enumerate(labels.dictionary.to_pylist()):
        if vocabulary.parse_height(label) is None:
            location = table.format_cell_location(column, int(np.argmax(get_codes(labels) == code)))
            raise InputError(f"{location}: {label[:40]!r} is no resolution. Write it as 1920x1080 or 1080p.")
    return map_labels(labels, lambda label: vocabulary.parse_height(label) or np.nan)


def _compute_typical_value(values: FloatArray) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else np.nan


def _get_sample_cells(table: Table, column: str) -> list[str]:
    if table.cells[column].dtype.kind in "iuf":
        return []
    return table.cells[column].head(_SAMPLE_CELL_COUNT).dropna().tolist()


def _find_named_time_unit(table: Table, column: str) -> float | None:
    """Return the factor of the unit at the end of the column's name or of its cells."""
    words = split_name(column)[1:]
    words += [number.unit for cell in _get_sample_cells(table, column) if (number := parse_number(cell))]
    return next((TIME_UNITS[word] for word in reversed(words) if word in TIME_UNITS), None)


def _infer_rate_unit(table: Table, column: str, notes: list[Note]) -> float:
    typical = _compute_typical_value(table.read_numbers(column))
    factor = next(filter(None, map(parse_rate_unit, [column, *_get_sample_cells(table, column)])), None)
    if factor is None:
        if _PLAUSIBLE_KBPS[0] <= typical <= _MAX_UNNAMED_KBPS or np.isnan(typical):
            return 1.0
        unit, factor = ("b/s", 1e-3) if typical > _MAX_UNNAMED_KBPS else ("Mb/s", 1e3)
        notes.append(_notes.note_inferred_unit(source=table.source, column=column, unit=unit))
    elif typical * factor < _PLAUSIBLE_KBPS[0] or typical * factor > _PLAUSIBLE_KBPS[1]:
        raise InputError(
            t"{table.source}, column {column!r}: a typical bitrate would be {format_number(typical * factor)} kb/s. "
            t"If a point separates thousands, set {Option('decimal', ',')}. Otherwise end the column's name in its "
            t"true unit, as in bitrate_mbps."
        )
    return factor


def _check_not_flag(table: Table, column: str) -> None:
    """Refuse a stall column whose name has no unit and whose values may as well be a flag."""
    if set(split_name(column)[1:]) & {*TIME_UNITS, "duration", "time"}:
        return
    labels = {label.casefold() for label in table.factorize_column(column)[1]}
    if labels in ({"0", "1"}, {"1"}) or labels & {"true", "false", "yes", "no"}:
        raise InputError(
            t"{table.source}, column {column!r}: it has only two values, so it may be a flag and not a duration. If it "
            t"marks stalls of unknown length, set {Option('columns', {'stall_flag': column})}. If it is in seconds, "
            t"set {Option('columns', {'wait': column})}."
        )
