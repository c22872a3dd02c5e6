"""Reconstructs playbacks from CMCD requests (CTA-5004).

Between two requests for video, the media played is the earlier buffer plus its segment, less the later buffer. The
rest of the time is idle: a start-up, a stall, a pause or the wait after a seek.
"""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.notes import Note
from qoelab.playback import _notes
from qoelab.playback._algorithms.events import Event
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
from qoelab.playback._algorithms.requests import (
    BUFFER_TOLERANCE_S,
    Requests,
    analyze_requests,
    find_duplicate_lines,
    has_http_error,
)
from qoelab.playback._algorithms.rows import LogRows, RowGroups

#: A longer silence may as well be a pause, or a page that preloads.
_MAX_WAIT_S = 60
#: Players request the second segment as soon as the first arrives. If more than this of the first is already behind
#: the playhead by then, playback began inside it.
_MIN_JOIN_OFFSET_S = 1
#: A larger step of the segment number is a seek, if the buffer is empty.
_MAX_LOST_LINES = 3
#: With this many delivered segments a playback has started, whatever its buffer lengths say.
_MIN_PLAYED_SEGMENTS = 4
#: One repeated or failed request is routine; this many are a failure.
_MIN_FAILED_ATTEMPTS = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class _Progress:
    """The movement of the playhead in the interval that ends at each request."""

    played: FloatArray  #: NaN if unknown
    idle_time: FloatArray
    position: FloatArray  #: the media time played up to the request
    is_seek: BoolArray
    segment_duration: FloatArray  #: the media time that the request contributes, with that of lost lines after it
    lost_duration: FloatArray


def reconstruct_requests(
    rows: LogRows, segment_duration: float | None, sends_starvation: bool, counts: _notes.NoteCounts
) -> tuple[Playbacks, list[Note]]:
    """Build the playbacks from their CMCD lines. `sends_starvation` is whether the log has ``bs`` or ``bsd``."""
    video, other_lines = _select_video_requests(rows, counts)
    _check_media_types(video)
    groups = video.groups
    time = rows.get_numbers("time")
    start_time = rows.groups.min(np.where(rows["is_request"], time, np.nan))
    requests, has_response_times = analyze_requests(video, start_time, segment_duration, counts)
    progress = _track_playhead(requests, other_lines.has_seek | (video["state"] == Event.SEEKING), video["is_live"])
    counts[_notes.note_seeks] += int(progress.is_seek.sum())

    stalls, is_stalled = _find_stalls(video, requests, progress, other_lines)
    initial_delay = _measure_startup(rows, requests, progress, is_stalled, start_time)
    has_started = _has_started(rows, requests)
    has_arithmetic = groups.any(np.isfinite(requests.buffer) & np.isfinite(requests.time))
    counts[_notes.note_no_segment_durations] += int(np.count_nonzero(has_started & ~requests.has_duration))
    counts[_notes.note_no_starvation_flags] += 0 if sends_starvation else int(np.sum(has_started & ~has_arithmetic))
    unknown_delay_count = np.count_nonzero(np.isnan(initial_delay) & has_started & has_arithmetic)
    counts[_notes.note_unknown_waits] += int(unknown_delay_count + np.isnan(stalls.duration).sum())

    is_segment = progress.segment_duration > 0
    has_media = groups.any(is_segment)
    is_segment[groups.offsets[~has_media]] = True
    values = {name: column[is_segment] for name, column in get_segment_values(video).items()}
    last_states = rows["state"][rows.groups.find_latest(rows["state"] != Event.OTHER)[rows.groups.last_rows]]
    ends_empty = is_stalled[groups.last_rows] & (requests.buffer[groups.last_rows] <= BUFFER_TOLERANCE_S)
    has_failed = _has_failed(rows, video, requests, has_started) | (last_states == Event.ERROR)
    playbacks = Playbacks(
        groups=RowGroups.from_sorted_ids(groups.ids[is_segment]),
        duration=np.where(progress.segment_duration > 0, progress.segment_duration, NOMINAL_SEGMENT_DURATION_S)[
            is_segment
        ],
        values=values | ({"level": values["bitrate"]} if "bitrate" in values else {}),
        stalls=stalls,
        initial_delay=np.where(has_started, initial_delay, np.nan),
        outcome=classify_outcomes(has_started, has_failed, ends_empty | (last_states == Event.BUFFERING)),
        has_stall_data=has_arithmetic | sends_starvation,
        has_duration=requests.has_duration & has_media,
        missing_duration=groups.sum(progress.lost_duration),
    )
    return playbacks, [_notes.note_response_times()] if has_response_times else []


@dataclass(frozen=True, kw_only=True, eq=False)
class _OtherLines:
    """What the lines for audio, manifests and events report, at the next request for video."""

    has_starvation: BoolArray
    has_seek: BoolArray


def _select_video_requests(rows: LogRows, counts: _notes.NoteCounts) -> tuple[LogRows, _OtherLines]:
    """Keep each request for video once, or the first line of a playback that has none."""
    is_other = ~rows["is_video"]
    is_kept = rows["is_video"].copy()
    is_kept[rows.groups.offsets[~rows.groups.any(is_kept)]] = True
    duplicates = np.flatnonzero(is_kept)[find_duplicate_lines(rows.select(is_kept))]
    is_kept[duplicates] = False
    counts[_notes.note_duplicate_rows] += len(duplicates)
    video = rows.select(is_kept)
    next_request = np.cumsum(is_kept) - is_kept
    has_next_request = next_request <= rows.groups.broadcast(video.groups.last_rows)

    def mark_next_request(mask: BoolArray) -> BoolArray:
        is_marked = np.zeros(video.groups.row_count, np.bool_)
        is_marked[next_request[mask & is_other & has_next_request]] = True
        return is_marked

    if "bsd_total" in rows:
        # A stall's length is reported once, on whichever line comes next.
        reports = np.flatnonzero((rows["bsd_total"] > 0) & is_other & has_next_request)
        reports = reports[~(video["bsd_total"][next_request[reports]] > 0)]
        for name in ("bsd_total", "bsd_longest", "bsd_count"):
            video.columns[name] = video[name].copy()
            video[name][next_request[reports]] = rows[name][reports]
    return video, _OtherLines(
        has_starvation=mark_next_request(rows["bs"] | (rows["state"] == Event.BUFFERING)),
        has_seek=mark_next_request(rows["state"] == Event.SEEKING),
    )


def _check_media_types(video: LogRows) -> None:
    """Refuse requests without object types whose bitrate alternates, as that of audio and video does."""
    if video["has_type"].any() or video.groups.row_count <= 10 * len(video.groups):
        return
    if np.mean(np.abs(video.groups.compute_steps(video.get_numbers("bitrate"))) > 0) > 0.8:
        raise InputError(
            f"{video.format_row(0)}: audio and video requests seem to alternate, and none has its object type (ot). "
            "Keep only the rows for video."
        )


def _track_playhead(requests: Requests, has_seek_state: BoolArray, is_live: BoolArray) -> _Progress:
    groups = requests.groups
    buffer = requests.buffer
    previous_buffer = groups.get_previous(buffer, np.nan)
    delivered = requests.delivered_duration
    played = previous_buffer + groups.get_previous(delivered, 0) - buffer

    # A seek discards the buffer, which then shrinks faster than any playback could drain it.
    is_flushed = buffer < requests.duration / 2
    is_jump = (requests.number_step < 0) | (requests.number_step > _MAX_LOST_LINES + 1)
    shrinks_too_fast = previous_buffer - buffer > requests.max_played + requests.clock_tolerance + 1
    is_seek = shrinks_too_fast | ((is_jump | has_seek_state) & is_flushed & (previous_buffer > BUFFER_TOLERANCE_S))
    discarded = np.where(is_seek, np.nan_to_num(np.maximum(played - requests.max_played, 0)), 0)

    lost_duration = np.where(is_seek, 0, _estimate_lost_duration(requests, played))
    join_offset = _estimate_join_offset(requests, played, is_live)
    played = played - discarded + lost_duration - join_offset
    segment_duration: FloatArray = delivered + groups.get_next(lost_duration - join_offset, 0)
    if is_seek.any():
        segment_duration = _truncate_at_seeks(groups, segment_duration, is_seek, discarded)

    known_played = np.where(np.isnan(played), groups.get_previous(segment_duration, 0), played)
    return _Progress(
        played=played,
        idle_time=requests.elapsed - np.maximum(played, 0) / requests.playback_rate,
        position=groups.accumulate_values(known_played),
        is_seek=is_seek,
        segment_duration=segment_duration.round(3),
        lost_duration=lost_duration,
    )


def _estimate_lost_duration(requests: Requests, played: FloatArray) -> FloatArray:
    """Estimate the media time that requests which the log lacks delivered in each interval."""
    duration = requests.duration
    max_count = np.floor((requests.max_played + requests.clock_tolerance - played) / duration)
    # A playhead cannot run backwards, unless the preceding interval counted a segment that had not arrived yet.
    surplus = requests.groups.get_previous(played - requests.max_played, np.nan)
    runs_backwards = (played < -duration / 4) & ~(surplus > duration / 2)
    count_by_buffer = np.where(runs_backwards, np.round((requests.max_played - played) / duration), 0)
    count = np.where(np.isnan(requests.number_step), count_by_buffer, requests.number_step - 1)
    return np.nan_to_num(np.maximum(np.minimum(count, max_count), 0) * duration)


def _estimate_join_offset(requests: Requests, played: FloatArray, is_live: BoolArray) -> FloatArray:
    """Return the part of the first segment that a live join or a resumption skips, at the request after it."""
    groups = requests.groups
    is_buffered = requests.buffer > BUFFER_TOLERANCE_S
    is_first_buffered = np.zeros(groups.row_count, np.bool_)
    is_first_buffered[groups.find_first(is_buffered)] = True
    is_implausible = (played > _MIN_JOIN_OFFSET_S - BUFFER_TOLERANCE_S) | (played > requests.max_played)
    is_offset = is_first_buffered & is_buffered & (played > BUFFER_TOLERANCE_S) & (is_implausible | is_live)
    return np.where(is_offset, played, 0)


def _truncate_at_seeks(
    groups: RowGroups, segment_duration: FloatArray, is_seek: BoolArray, discarded: FloatArray
) -> FloatArray:
    """Remove the media that each seek discarded from the end of the segments before it."""
    passages = RowGroups(np.union1d(groups.offsets, np.flatnonzero(is_seek)), groups.row_count)
    played_duration = passages.sum(segment_duration) - groups.get_next(discarded, 0)[passages.last_rows]
    start_position = passages.accumulate_values(segment_duration) - segment_duration
    return np.clip(passages.broadcast(played_duration) - start_position, 0, segment_duration)


def _find_stalls(
    video: LogRows, requests: Requests, progress: _Progress, other_lines: _OtherLines
) -> tuple[Stalls, BoolArray]:
    """Find the stalls, and the requests whose interval belongs to one."""
    groups = requests.groups
    idle_time = progress.idle_time
    is_still = progress.played <= BUFFER_TOLERANCE_S
    last_movement = groups.find_latest(~is_still | progress.is_seek)
    previous_movement = groups.get_previous(last_movement, 0)
    is_first = np.zeros(groups.row_count, np.bool_)
    is_first[groups.offsets] = True
    follows_load = (progress.is_seek | (is_first & ~(requests.buffer > BUFFER_TOLERANCE_S)))[previous_movement]

    # Players also set the flag for the wait at start-up and after a seek, and some never set it.
    ran_empty = requests.buffer <= groups.get_previous(requests.delivered_duration, 0) + 2 * BUFFER_TOLERANCE_S
    ran_empty &= ~follows_load | (groups.get_previous(requests.buffer, 0) > BUFFER_TOLERANCE_S)
    is_flagged = video["bs"] | (video["state"] == Event.BUFFERING)
    is_idle = idle_time > requests.clock_tolerance
    is_onset = ran_empty & (is_flagged | is_idle)
    is_onset |= ~follows_load & (
        (is_flagged & (idle_time > BUFFER_TOLERANCE_S)) | (other_lines.has_starvation & is_idle)
    )
    is_onset |= is_flagged & np.isnan(idle_time)
    is_onset &= ~is_still & ~progress.is_seek & ~is_first

    # A stall lasts while the playhead stands still, and into the interval in which it moves again.
    continues = is_onset[previous_movement] & ~is_first & ~progress.is_seek
    continues &= is_still | (groups.get_previous(is_still, False) & ~is_onset)
    onsets = np.flatnonzero(is_onset)
    duration = np.maximum(idle_time, MIN_STALL_DURATION_S) * is_onset
    np.add.at(duration, previous_movement[continues], np.maximum(idle_time[continues], 0))
    duration = np.where(duration > _MAX_WAIT_S, np.nan, duration)[onsets].round(3)
    position = np.maximum(progress.position, BUFFER_TOLERANCE_S).round(3)
    stalls = Stalls(groups.ids[onsets], position[onsets], duration)
    if "bsd_total" in video:
        stalls = _prefer_reported_stalls(video, stalls, onsets, position)
    return stalls, is_onset | continues


def _prefer_reported_stalls(video: LogRows, inferred: Stalls, onsets: IntArray, position: FloatArray) -> Stalls:
    """Replace the inferred stalls with those that ``bsd`` lists, up to each playback's last such report."""
    groups = video.groups
    has_report = video["bsd_total"] > 0
    is_unreported = onsets > groups.find_latest(has_report)[groups.last_rows][inferred.playback]
    reports = np.flatnonzero(has_report)
    entry_counts = video["bsd_count"][reports].astype(np.intp)
    entries = np.repeat(reports, entry_counts)
    entry_numbers = np.arange(len(entries)) - np.repeat(np.cumsum(entry_counts) - entry_counts, entry_counts)
    longest = video["bsd_longest"][entries]
    mean_of_others = (video["bsd_total"][entries] - longest) / np.maximum(video["bsd_count"][entries] - 1, 1)
    return Stalls(
        np.append(groups.ids[entries], inferred.playback[is_unreported]),
        np.append(position[entries] - POSITION_RESOLUTION_S * entry_numbers, inferred.position[is_unreported]),
        np.append(np.where(entry_numbers == 0, longest, mean_of_others), inferred.duration[is_unreported]).round(3),
    )


def _measure_startup(
    rows: LogRows, requests: Requests, progress: _Progress, is_stalled: BoolArray, start_time: FloatArray
) -> FloatArray:
    """Take the start-up time from ``msd``, else from the player's state changes, else from the playhead."""
    groups = requests.groups
    is_moving = progress.played > BUFFER_TOLERANCE_S
    first_movement = groups.find_first(is_moving)
    stalled_time = np.where(is_stalled, progress.idle_time, 0)[first_movement]
    play_time = progress.position[first_movement] / requests.playback_rate[first_movement]
    delay = np.maximum(requests.time[first_movement] - play_time - stalled_time - start_time, 0)
    is_underway = requests.buffer[groups.offsets] > BUFFER_TOLERANCE_S
    delay[is_underway | ~groups.any(is_moving) | (delay > _MAX_WAIT_S)] = np.nan

    change_time = np.where(rows["is_state_change"], rows.get_numbers("time"), np.nan)
    first_frame_time = rows.groups.min(np.where(rows["state"] == Event.PLAYING, change_time, np.nan))
    observed_delay = first_frame_time - rows.groups.min(np.where(rows["state"] == Event.PLAY, change_time, np.nan))
    delay = np.where(observed_delay >= 0, observed_delay, delay)
    stated_delay = rows.groups.max(rows.get_numbers("msd"))
    return np.where(np.isnan(stated_delay), delay, stated_delay).round(3)


def _has_started(rows: LogRows, requests: Requests) -> BoolArray:
    has_buffer = (rows.get_numbers("bl") > 0) & (rows["is_video"] | ~rows["is_request"])
    is_playing = has_buffer | (rows["state"] == Event.PLAYING) | (rows.get_numbers("msd") >= 0)
    delivered_count = requests.groups.sum(requests.is_delivered)
    reports_buffer = rows.groups.any(rows.get_numbers("bl") >= 0)
    return rows.groups.any(is_playing) | (delivered_count >= np.where(reports_buffer, _MIN_PLAYED_SEGMENTS, 1))


def _has_failed(rows: LogRows, video: LogRows, requests: Requests, has_started: BoolArray) -> BoolArray:
    """Return whether each playback ended in errors, or gave any sign of trouble without starting."""
    groups = requests.groups
    has_error = has_http_error(video)
    last_success = groups.find_latest(~has_error)
    final_error_count = groups.sum(has_error & (last_success == groups.broadcast(last_success[groups.last_rows])))
    # A single 404 is what a player gets when it reads past the end of the media.
    ends_in_errors = (final_error_count >= _MIN_FAILED_ATTEMPTS) | (
        video.get_numbers("status")[groups.last_rows] >= 500
    )

    time = rows.get_numbers("time")
    has_trouble = rows.groups.any(has_http_error(rows) | rows["has_error_code"])
    has_trouble |= groups.sum(requests.is_repeated) >= _MIN_FAILED_ATTEMPTS
    video_time = np.where(rows["is_video"], time, np.nan)
    has_trouble |= rows.groups.max(video_time) - rows.groups.min(time) >= START_TIMEOUT_S
    return np.where(has_started, ends_in_errors, has_trouble)
