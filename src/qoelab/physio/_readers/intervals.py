"""Tables of inter-beat intervals, with a row for each beat."""

import re

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.notes import drop_notes, find_note
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column
from qoelab.physio._algorithms.features.heart import MAX_INTERVAL_MS, MIN_INTERVAL_MS
from qoelab.physio._algorithms.signals import BeatIntervals, Recording
from qoelab.physio._notes import note_interval_list
from qoelab.physio._readers.channels import classify_channel
from qoelab.physio._readers.sample_table import find_time_column

_INTERVAL_NAME = re.compile(r"((rr|nn|pp)i?(intervals?)?|ibis?|(inter)?beatintervals?)(in)?(ms|msec|s|sec|seconds)?")

_MILLISECONDS_PER_UNIT = {"ms": 1, "s": 1000}

#: The fraction of the values that must be plausible intervals. The others are missed and false beats.
_MIN_PLAUSIBLE_FRACTION = 0.9

#: Timestamps that run further ahead of the sum of the intervals, and stay ahead, indicate skipped beats.
_MIN_GAP_S = 0.25

#: Larger timestamps are dates, not the time since the start of the recording.
_MAX_RELATIVE_TIME_S = 1e6

#: If the timestamps span less than this fraction of the sum of the intervals, the rows repeat intervals.
_MIN_SPAN_FRACTION = 0.8

#: A column has the beat times if this fraction of its steps equal the intervals, to within the tolerance.
_MIN_MATCHING_STEP_FRACTION = 0.5
_STEP_TOLERANCE_MS = 11  # two times rounded to 0.01 s

# A list without a header is another signal if it is smoother than a heart, or has a value that no dropout explains.
_MIN_UNNAMED_MEAN_STEP_MS = 2
_MAX_UNNAMED_INTERVAL_MS = 3_600_000


def read_interval_recording(table: Table, *, allow_unnamed: bool) -> Recording | None:
    """Read `table` as inter-beat intervals; return None unless a column's name and values say that it has those.

    If `allow_unnamed`, the values alone decide for a file without a header, whose last column has the intervals.
    """
    is_unnamed = allow_unnamed and len(table.columns) <= 2 and find_note(table.notes, "tables.no_header") is not None
    column = table.columns[-1] if is_unnamed else _find_interval_column(table)
    if column is None or table.get_column_kind(column) != "number":
        return None
    values = table.read_numbers(column)
    is_beat = values > 0
    unit = _infer_interval_unit(values[is_beat])
    if unit is None:
        return None
    intervals_ms = values[is_beat] * _MILLISECONDS_PER_UNIT[unit]
    beat_rows = table.take(is_beat)
    time_column = find_time_column(table) or _find_beat_time_column(beat_rows, intervals_ms)
    has_other_column = len(table.columns) > 1 and time_column is None
    if is_unnamed and (has_other_column or not _resembles_heart_rhythm(intervals_ms)):
        return None
    cumulative_s = np.cumsum(intervals_ms) / 1000
    if time_column is None:
        skipped_s: FloatArray = np.zeros(len(intervals_ms))
        follows_previous = np.diff(np.flatnonzero(is_beat), prepend=-1) == 1
    else:  # a row without an interval is then a time without a beat, not a missed beat
        skipped_s = _compute_skipped_time(beat_rows, time_column, cumulative_s)
        follows_previous = np.diff(skipped_s, prepend=skipped_s[0]) < _MIN_GAP_S
    beats = BeatIntervals(column, unit, cumulative_s + skipped_s, intervals_ms, follows_previous)
    notes = drop_notes(table.notes, "tables.no_header", "tables.header_row")
    if is_unnamed:
        notes.append(note_interval_list(files=[table.source], unit=unit))
    return Recording(table.source, {}, [], ("ecg",), tuple(notes), beats)


def _resembles_heart_rhythm(intervals_ms: FloatArray) -> bool:
    total_variation_ms = np.abs(np.diff(intervals_ms)).sum()
    is_variable = total_variation_ms >= _MIN_UNNAMED_MEAN_STEP_MS * len(intervals_ms)
    return bool(is_variable and intervals_ms.max() < _MAX_UNNAMED_INTERVAL_MS)


def _find_beat_time_column(beat_rows: Table, intervals_ms: FloatArray) -> str | None:
    """Find a column, whatever its name, that advances by the intervals in seconds or milliseconds."""
    for column in beat_rows.columns:
        if beat_rows.get_column_kind(column) != "number":
            continue
        steps = np.diff(beat_rows.read_numbers(column))
        if _are_uniform(steps):  # a beat number
            continue
        for milliseconds in _MILLISECONDS_PER_UNIT.values():
            # The time of a row may be that of the end or of the start of its interval.
            for expected_ms in (intervals_ms[1:], intervals_ms[:-1]):
                is_match = np.abs(steps * milliseconds - expected_ms) <= _STEP_TOLERANCE_MS
                if is_match.sum() > _MIN_MATCHING_STEP_FRACTION * len(steps):
                    return column
    return None


def _are_uniform(steps: FloatArray) -> bool:
    return len(steps) > 2 and bool(np.ptp(steps) < 1e-6)


def _find_interval_column(table: Table) -> str | None:
    """Find the column of intervals, unless the table also has a sampled signal from which they were derived."""
    if any(classify_channel(column, "") in ("eeg", "ecg") for column in table.columns):
        return None
    return next((column for column in table.columns if _INTERVAL_NAME.fullmatch(normalize_name(column))), None)


def _infer_interval_unit(values: FloatArray) -> str | None:
    for unit, milliseconds in _MILLISECONDS_PER_UNIT.items():
        is_plausible = (values * milliseconds >= MIN_INTERVAL_MS) & (values * milliseconds <= MAX_INTERVAL_MS)
        if is_plausible.sum() > _MIN_PLAUSIBLE_FRACTION * len(values):
            return unit
    return None


def _compute_skipped_time(table: Table, column: str, cumulative_s: FloatArray) -> FloatArray:
    """Compute the time before each beat that no interval covers, from the timestamps in `column`."""
    times = parse_time_column(table, column)
    if np.isnan(times).any():
        location = table.format_cell_location(column, int(np.isnan(times).argmax()))
        raise InputError(f"{location}: the time of the beat is missing. Correct it, or remove the column.")
    is_relative = table.get_column_kind(column) == "number" and times[0] < _MAX_RELATIVE_TIME_S
    if len(times) > 1 and np.median(np.diff(times)) >= MIN_INTERVAL_MS:
        times = times / 1000
    if times[-1] - times[0] < _MIN_SPAN_FRACTION * (cumulative_s[-1] - cumulative_s[0]):
        raise InputError(
            f"{table.source}, column {column!r}: it spans {times[-1] - times[0]:.4g} s, but the intervals sum to "
            f"{cumulative_s[-1]:.4g} s. Export one row for each beat, or remove the column if it is wrong."
        )
    steps = np.diff(times)
    if _are_uniform(steps) and np.ptp(times - cumulative_s) > steps[0]:
        raise InputError(
            f"{table.source}, column {column!r}: there is a row every {steps[0]:.4g} s, so the rows repeat or skip "
            "beats. Export one row for each beat, or remove the column if it is wrong."
        )
    # A phone stamps a beat on arrival, after a varying delay. The least later lag is free of that delay.
    lag = np.minimum.accumulate((times - cumulative_s)[::-1])[::-1]
    initial_s = max(float(lag[0]), 0.0) if is_relative else 0.0
    skipped_s: FloatArray = lag - lag[0] + initial_s
    return skipped_s
