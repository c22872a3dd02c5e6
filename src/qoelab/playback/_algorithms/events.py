"""Reconstructs playbacks from a row for each player event."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.playback import _notes
from qoelab.playback._algorithms.playbacks import (
    MIN_STALL_DURATION_S,
    NOMINAL_SEGMENT_DURATION_S,
    POSITION_RESOLUTION_S,
    START_TIMEOUT_S,
    Playbacks,
    Stalls,
    classify_outcomes,
    get_segment_values,
)
from qoelab.playback._algorithms.rows import LogRows, RowGroups

#: The playhead may differ from the clock by this much between two events without a seek.
_PLAYHEAD_TOLERANCE_S = 2.5
#: Some players report the buffering that a seek causes up to this long before the seek.
_SEEK_REPORT_DELAY_S = 0.1


class Event(IntEnum):
    """The kinds of player event."""

    OTHER = 0  #: leaves the state unchanged, as a quality change or a heartbeat does
    LOADING = 1
    PLAY = 2  #: the request to play; in a log that has no `PLAYING`, also the first frame
    PLAYING = 3
    BUFFERING = 4
    BUFFERED = 5
    PAUSED = 6
    SEEKING = 7
    SEEKED = 8
    ENDED = 9
    ERROR = 10


def split_replays(rows: LogRows, counts: _notes.NoteCounts) -> LogRows:
    """Start a new playback where a session loads again after its video ended, and number it in ``replay``."""
    events = rows["event"]
    previous_events = rows.groups.get_previous(events[rows.groups.find_latest(events != Event.OTHER)], Event.OTHER)
    is_replay = (previous_events == Event.ENDED) & np.isin(events, (Event.LOADING, Event.BUFFERING))
    if not is_replay.any():
        return rows
    counts[_notes.note_replays] += int(is_replay.sum())
    offsets = np.union1d(rows.groups.offsets, np.flatnonzero(is_replay))
    columns = rows.columns | {"replay": rows.groups.accumulate_values(is_replay.astype(np.float64))}
    return replace(rows, groups=RowGroups(offsets, len(events)), columns=columns)


def reconstruct_events(rows: LogRows, has_playing_events: bool, counts: _notes.NoteCounts) -> Playbacks:
    """Build the playbacks from events. Each state lasts until the next event."""
    groups = rows.groups
    states = _resolve_states(rows, has_playing_events)
    is_playing = states == Event.PLAYING
    has_started = groups.any(is_playing)
    first_frame = groups.find_first(is_playing)
    elapsed = np.nan_to_num(groups.get_next(rows["time"], np.nan) - rows["time"]).round(3)
    media_duration, ends_in_seek = _measure_media(rows, elapsed, is_playing)
    is_stalled = _find_stalled_rows(groups, states, ends_in_seek, counts)
    is_stalled &= ~(groups.get_next(states == Event.SEEKING, False) & (elapsed <= _SEEK_REPORT_DELAY_S))
    has_media = groups.any(media_duration > 0)

    is_segment = media_duration > 0
    is_segment[first_frame[~has_media]] = True
    values = {name: groups.fill_gaps(column)[is_segment] for name, column in get_segment_values(rows).items()}
    for name in ("bitrate", "height"):
        if name in values:
            values.setdefault("level", values[name])

    last_states = states[groups.last_rows]
    counts[_notes.note_unfinished_playbacks] += int(np.count_nonzero(last_states == Event.PLAYING))
    wait_before_start = _measure_startup(rows, states, elapsed, first_frame)
    has_error = groups.any((rows["event"] == Event.ERROR) & ~_is_followed_by(groups, is_playing))
    has_failed = has_error | (~has_started & (wait_before_start >= START_TIMEOUT_S))
    final_active_row = groups.find_latest(states != Event.ENDED)[groups.last_rows]
    return Playbacks(
        groups=RowGroups.from_sorted_ids(groups.ids[is_segment]),
        duration=np.where(media_duration > 0, media_duration, NOMINAL_SEGMENT_DURATION_S)[is_segment],
        values=values,
        stalls=_collect_stalls(groups, is_stalled, elapsed, media_duration),
        initial_delay=np.where(has_started & (first_frame > groups.offsets), wait_before_start, np.nan),
        outcome=classify_outcomes(has_started, has_failed, is_stalled[final_active_row]),
        has_stall_data=has_media,
        has_duration=has_media,
        missing_duration=np.zeros(len(groups)),
    )


def _resolve_states(rows: LogRows, has_playing_events: bool) -> IntArray:
    """Convert each event to the state that it leaves the player in."""
    groups = rows.groups
    events = rows["event"].copy()
    is_error = events == Event.ERROR
    if has_playing_events:
        has_played = groups.accumulate_values((events == Event.PLAYING).astype(np.float64)) > 0
        # Some players fill the buffer before they report that they are playing.
        events[((events == Event.PLAY) | (events == Event.BUFFERED)) & ~has_played] = Event.LOADING
    events[events == Event.PLAY] = Event.PLAYING
    intended_states = events[groups.find_latest((events == Event.PLAYING) | (events == Event.PAUSED))]
    is_resumption = (events == Event.SEEKED) | (events == Event.BUFFERED)
    events[is_resumption] = np.where(intended_states == Event.PAUSED, Event.PAUSED, Event.PLAYING)[is_resumption]
    # An error is fatal unless playback goes on.
    continues = _is_followed_by(groups, events == Event.PLAYING)
    events[is_error & continues] = Event.OTHER
    states: IntArray = events[groups.find_latest(events != Event.OTHER)]
    return states


def _is_followed_by(groups: RowGroups, mask: BoolArray) -> BoolArray:
    """Return whether a later row of the same playback is in `mask`."""
    last_row = groups.find_latest(mask)[groups.last_rows]
    return np.arange(groups.row_count) < groups.broadcast(last_row)


def _measure_media(rows: LogRows, elapsed: FloatArray, is_playing: BoolArray) -> tuple[FloatArray, BoolArray]:
    """Return the media time played after each event, and whether the playhead jumps before the next."""
    position = rows.get_numbers("position")
    advance = rows.groups.get_next(position, np.nan) - position
    is_jump = (advance > elapsed + _PLAYHEAD_TOLERANCE_S) | (advance < -_PLAYHEAD_TOLERANCE_S)
    # The playhead is more exact than the clock, and it stands still during a pause that has no event.
    played = np.where((advance >= 0) & ~is_jump, advance, elapsed)
    return np.where(is_playing, played, 0), is_jump


def _find_stalled_rows(
    groups: RowGroups, states: IntArray, ends_in_seek: BoolArray, counts: _notes.NoteCounts
) -> BoolArray:
    """Find the buffering that interrupts play, as opposed to the buffering after a load, a seek or a pause."""
    is_buffering = states == Event.BUFFERING
    cause = groups.find_latest(~is_buffering)
    is_seek = (states == Event.SEEKING) & (groups.get_previous(states, Event.OTHER) != Event.SEEKING)
    is_seek |= ends_in_seek & (states == Event.PLAYING) & groups.get_next(is_buffering, False)
    counts[_notes.note_seeks] += int(is_seek.sum())
    is_stalled: BoolArray = is_buffering & (states[cause] == Event.PLAYING) & ~ends_in_seek[cause]
    return is_stalled


def _collect_stalls(
    groups: RowGroups, is_stalled: BoolArray, elapsed: FloatArray, media_duration: FloatArray
) -> Stalls:
    """Merge consecutive stalled rows. The length of a stall that the log ends in is unknown."""
    is_onset = is_stalled & ~groups.get_previous(is_stalled, False)
    waits = elapsed.copy()
    waits[groups.last_rows] = np.nan
    stall_ids = np.cumsum(is_onset)[is_stalled] - 1
    duration = np.maximum(np.bincount(stall_ids, waits[is_stalled]), MIN_STALL_DURATION_S)
    position = np.maximum(groups.accumulate_values(media_duration)[is_onset].round(3), POSITION_RESOLUTION_S)
    return Stalls(groups.ids[is_onset], position, duration)


def _measure_startup(rows: LogRows, states: IntArray, elapsed: FloatArray, first_frame: IntArray) -> FloatArray:
    """Sum the time up to the first frame, from the request to play if there is one, without pauses."""
    groups = rows.groups
    row_indices = np.arange(groups.row_count)
    is_before_start = row_indices < groups.broadcast(first_frame)
    is_request = is_before_start & (rows["event"] == Event.PLAY)
    first_row = np.where(groups.any(is_request), groups.find_first(is_request), groups.offsets)
    is_waiting = is_before_start & (row_indices >= groups.broadcast(first_row)) & (states != Event.PAUSED)
    return groups.sum(elapsed * is_waiting).round(3)
