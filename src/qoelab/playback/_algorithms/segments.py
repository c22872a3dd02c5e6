"""Reconstructs playbacks from a row for each segment or second of media."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.notes import Note
from qoelab.playback import _notes
from qoelab.playback._algorithms.playbacks import (
    MEASUREMENTS,
    NOMINAL_SEGMENT_DURATION_S,
    Outcome,
    Playbacks,
    classify_outcomes,
    get_segment_values,
    split_waits,
)
from qoelab.playback._algorithms.rows import LogRows, RowGroups

#: The columns that can give the order of play, the most reliable first.
ORDER_KEYS = ("segment", "position", "time")

_MAX_LADDER_SIZE = 64
#: Fewer steps than this cannot show that segments are numbered in strides other than 1.
_MIN_STEP_COUNT = 20
#: If more rows than this share their second with another, the time does not identify a segment.
_MAX_SHARED_SECOND_FRACTION = 0.4
#: This many playbacks that each repeat a value of their own confirm a running total.
_MIN_PLATEAU_COUNT = 3


class RowStatus(IntEnum):
    """What a status or error column says about a row."""

    OK = 0
    ERROR = 1
    UNDELIVERED = 2  #: an HTTP error, so the row has no media
    ABANDONED = 3


@dataclass(frozen=True, kw_only=True)
class SegmentProfile:
    """The conventions of a log. They are inferred from one partition, so that all partitions are read alike."""

    order_key: str | None
    key_step: float  #: the usual step of `order_key`
    key_origin: float  #: its value in the first row of a complete playback
    row_duration: float  #: of a row that states none; NaN if unknown
    allows_shared_seconds: bool
    is_running_total: bool
    level_column: str | None
    notes: tuple[Note, ...]


def infer_profile(rows: LogRows, segment_duration: float | None, stall_column: str) -> SegmentProfile:
    """Infer the conventions of a log from `rows`. `stall_column` is the user's name of the ``stall`` column."""
    order_key = next((name for name in ORDER_KEYS if name in rows), None)
    notes = [] if order_key else [_notes.note_file_order()]
    key = rows.get_numbers(order_key or "")
    row_duration = segment_duration or np.nan
    if segment_duration is None and "position" in rows:
        row_duration = _estimate_step(rows.groups, rows["position"], 1)
    shared_count = np.count_nonzero(key == rows.groups.get_previous(key, np.nan))
    has_whole_seconds = order_key == "time" and not (key % 1).any()
    level_column, level_notes = select_level_column(rows)
    is_running_total, stall_notes = _detect_running_total(rows, stall_column)
    return SegmentProfile(
        order_key=order_key,
        key_step=_estimate_step(rows.groups, key, _MIN_STEP_COUNT if order_key == "segment" else 1),
        key_origin=float(np.fmin.reduce(key, initial=1)),
        row_duration=row_duration,
        allows_shared_seconds=has_whole_seconds and int(shared_count) < _MAX_SHARED_SECOND_FRACTION * len(key),
        is_running_total=is_running_total,
        level_column=level_column,
        notes=(*notes, *level_notes, *stall_notes),
    )


def select_level_column(rows: LogRows) -> tuple[str | None, list[Note]]:
    """Select what defines a switch: the level, else a bitrate that takes a ladder's few values, else the height."""
    if "level" in rows:
        return "level", []
    if "bitrate" in rows:
        max_size = min(_MAX_LADDER_SIZE, max(rows.groups.row_count / 2, 4))
        if len(np.unique(rows["bitrate"])) <= max_size:
            return "bitrate", []
    for name in ("height", "bitrate", "size"):
        if name in rows:
            basis = "bitrate" if name == "size" else name
            return basis, [_notes.note_switch_basis(basis=basis)]
    return None, []


def drop_duplicate_rows(rows: LogRows, profile: SegmentProfile, counts: _notes.NoteCounts) -> LogRows:
    """Keep one of each repeated row, and the last attempt at a segment that failed."""
    if profile.order_key is None:
        return rows
    key = rows.get_numbers(profile.order_key)
    is_unordered = np.isnan(key) & ~_has_error(rows)
    if is_unordered.any():
        location = rows.format_row(is_unordered.argmax())
        raise InputError(f"{location}: it has no {profile.order_key}, unlike other rows. Fill it in.")
    is_repeat = key == rows.groups.get_previous(key, np.nan)
    if not is_repeat.any():
        return rows
    if profile.allows_shared_seconds:
        counts[_notes.note_shared_seconds] += int(is_repeat.sum())
        return rows
    is_retry = is_repeat & rows.groups.get_previous(_has_error(rows), False)
    repeats = np.flatnonzero(is_repeat & ~is_retry & ~_has_error(rows))
    _check_repeats_agree(rows, repeats, profile.order_key)
    counts[_notes.note_duplicate_rows] += len(repeats)
    is_kept = ~rows.groups.get_next(is_retry, False)
    is_kept[repeats] = False
    return rows.select(is_kept)


def reconstruct_segments(rows: LogRows, profile: SegmentProfile, counts: _notes.NoteCounts) -> Playbacks:
    """Build the playbacks from rows without duplicates."""
    groups = rows.groups
    has_media = _has_media(rows)
    duration = _get_durations(rows, profile, has_media)
    values = get_segment_values(rows)
    if "size" in rows and "bitrate" not in rows:
        values["bitrate"] = rows["size"] * 8 / 1000 / np.where(has_media, duration, np.nan)
    if not has_media.all():
        values = {name: np.where(has_media, column, np.nan) for name, column in values.items()}
    if profile.level_column is not None and profile.level_column in values:
        values["level"] = values[profile.level_column]
    gaps = _find_gaps(rows, profile, duration, counts)
    duration = duration + gaps
    has_started = groups.any(has_media)
    duration[groups.offsets[~has_started]] = NOMINAL_SEGMENT_DURATION_S

    waits = _get_waits(rows, profile, counts)
    initial_delay, stalls = split_waits(groups, np.zeros(groups.row_count) if waits is None else waits, duration)
    if waits is None or "lacks_initial_delay" in rows:
        initial_delay[:] = np.nan
    if "startup" in rows:
        stated_delay = groups.max(rows["startup"])
        initial_delay = np.where(np.isnan(stated_delay), initial_delay, stated_delay)
    return Playbacks(
        groups=groups,
        duration=duration,
        values=values,
        stalls=stalls,
        initial_delay=initial_delay,
        outcome=_get_outcomes(rows, has_started),
        has_stall_data=np.full(len(groups), waits is not None),
        has_duration=np.ones(len(groups), np.bool_),
        missing_duration=groups.sum(gaps),
    )


def get_start_positions(rows: LogRows, profile: SegmentProfile) -> FloatArray:
    """Return the media position at which each playback's rows begin."""
    if "position" not in rows:
        return np.zeros(len(rows.groups))
    counts_from_one = rows["position"].min() == 1 and profile.key_step == 1
    start_positions: FloatArray = rows["position"][rows.groups.offsets] - counts_from_one
    return start_positions


def _estimate_step(groups: RowGroups, key: FloatArray, min_step_count: int) -> float:
    """Estimate the usual increase of `key`. The lower quartile ignores the steps across missing rows."""
    steps = groups.compute_steps(key)
    steps = steps[steps > 0]
    return float(np.quantile(steps, 0.25, method="lower")) if len(steps) >= min_step_count else 1.0


def _detect_running_total(rows: LogRows, column: str) -> tuple[bool, list[Note]]:
    """Test whether the ``stall`` column accumulates: it never falls, and it repeats positive values."""
    if "stall" not in rows:
        return False, []
    stall = rows["stall"]
    previous = rows.groups.get_previous(stall, np.nan)
    is_plateau = (stall == previous) & (stall > 0)
    if (stall < previous).any() or is_plateau.sum() < _MIN_PLATEAU_COUNT:
        return False, []
    has_two_plateaus = (
        rows.groups.max(np.where(is_plateau, stall, np.nan)) > rows.groups.min(np.where(is_plateau, stall, np.nan))
    ).any()
    if has_two_plateaus or len(np.unique(stall[is_plateau])) >= _MIN_PLATEAU_COUNT:
        return True, [_notes.note_running_total(column=column)]
    return False, [_notes.note_possible_running_total(column=column)]


def _check_repeats_agree(rows: LogRows, repeats: IntArray, order_key: str) -> None:
    for name in ("duration", "stall", "wait", "stall_total", "stall_flag", "size", "level", *MEASUREMENTS):
        if name not in rows:
            continue
        values = rows[name][repeats]
        previous = rows[name][repeats - 1]
        differs = (values != previous) & ~(np.isnan(values) & np.isnan(previous))
        if differs.any():
            index = repeats[differs.argmax()]
            raise InputError(
                t"{rows.format_row(index)}: it has the session and {order_key} of {rows.format_row(index - 1)}, with "
                t"another {name}. Keep the row that was played; or, if they are different playbacks, list the "
                t"columns that identify a playback in {Option('session')}."
            )


def _has_error(rows: LogRows) -> BoolArray:
    if "status" not in rows:
        return np.zeros(rows.groups.row_count, np.bool_)
    return np.isin(rows["status"], (RowStatus.ERROR, RowStatus.UNDELIVERED))


def _has_media(rows: LogRows) -> BoolArray:
    """Return whether each row was played. A row with a status may record a failure or an exit and nothing else."""
    if "status" not in rows:
        return np.ones(rows.groups.row_count, np.bool_)
    lacks_media: BoolArray = rows["status"] == RowStatus.UNDELIVERED
    for name in ("duration", "bitrate"):
        if name in rows:
            lacks_media |= (rows["status"] > RowStatus.OK) & ~(rows[name] > 0)
    return ~lacks_media


def _get_durations(rows: LogRows, profile: SegmentProfile, has_media: BoolArray) -> FloatArray:
    duration = rows.get_numbers("duration")
    is_missing = np.isnan(duration)
    if not is_missing.any() and has_media.all():
        return duration
    duration = np.where(has_media, np.where(is_missing, profile.row_duration, duration), 0)
    if np.isnan(duration).any():
        location = rows.format_row(np.isnan(duration).argmax())
        raise InputError(t"{location}: it has no duration. Add that column, or set {Option('segment_duration')}.")
    return duration


def _find_gaps(rows: LogRows, profile: SegmentProfile, duration: FloatArray, counts: _notes.NoteCounts) -> FloatArray:
    """Compute the media time that is missing after each row."""
    if profile.order_key not in ("segment", "position"):
        return np.zeros(len(duration))
    key = rows.get_numbers(profile.order_key)
    steps = rows.groups.get_next(key, np.nan) - key
    gaps = (steps / profile.key_step - 1) * duration if profile.order_key == "segment" else steps - duration
    if profile.order_key == "position" and np.mean(gaps < -duration / 2) > 0.5:
        raise InputError(
            t"{rows.format_row(0)}: the rows last longer than the step between their positions. Set "
            t"{Option('segment_duration')} to the seconds of a row."
        )
    counts[_notes.note_late_start] += int(np.count_nonzero(key[rows.groups.offsets] > profile.key_origin))
    return np.where(gaps >= duration / 2, gaps, 0)


def _get_waits(rows: LogRows, profile: SegmentProfile, counts: _notes.NoteCounts) -> FloatArray | None:
    """Return the wait before each row, NaN for one of unknown length; None if the log has no stall column."""
    groups = rows.groups
    if "stall_flag" in rows:
        return np.where(rows["stall_flag"] > 0, np.nan, 0)
    name = next((name for name in ("stall_total", "wait", "stall") if name in rows), None)
    if name is None:
        return None
    is_empty = np.isnan(rows[name])
    counts[_notes.note_empty_stall_cells] += int(np.count_nonzero(is_empty))
    values = np.where(is_empty, 0, rows[name]) if is_empty.any() else rows[name]
    if name != "stall_total" and not profile.is_running_total:
        return values
    totals = values[groups.find_latest(~is_empty)]
    waits: FloatArray = np.maximum(totals - groups.get_previous(totals, 0), 0).round(6)
    return waits


def _get_outcomes(rows: LogRows, has_started: BoolArray) -> IntArray:
    """Classify each playback by its last row, since the player recovered from any earlier error."""
    if "status" not in rows:
        return np.full(len(rows.groups), Outcome.UNKNOWN, np.int8)
    last_rows = rows.groups.last_rows
    return classify_outcomes(has_started, _has_error(rows)[last_rows], rows["status"][last_rows] == RowStatus.ABANDONED)
