"""Determines what each CMCD request for video delivered.

The columns are named after the keys of CTA-5004, in seconds and kb/s. ``number`` is the last number in the requested
file's name, and ``object`` is a hash of its path.
"""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.playback import _notes
from qoelab.playback._algorithms.playbacks import NOMINAL_SEGMENT_DURATION_S
from qoelab.playback._algorithms.rows import LogRows, RowGroups

#: Buffer lengths are rounded to 0.1 s, so a smaller difference is no difference.
BUFFER_TOLERANCE_S = 0.15
#: The client closed the connection: CloudFront and Akamai log 0, and nginx 499.
CLIENT_ABORT_STATUSES = (0, 499)

#: A clock and a buffer length that differ by more than this are inconsistent.
_CLOCK_TOLERANCE_S = 0.5
#: The contribution of one interval to the misfit of a time convention is limited to this.
_MAX_MISFIT_S = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Requests:
    """The requests for video. Where a field describes an interval, it is the one that ends at the request."""

    groups: RowGroups
    time: FloatArray
    elapsed: FloatArray  #: of the interval
    max_played: FloatArray  #: the media time that the interval can play at the playback rate
    playback_rate: FloatArray
    clock_tolerance: float
    buffer: FloatArray  #: NaN where the buffer arithmetic is impossible
    duration: FloatArray  #: of the requested segment
    has_duration: BoolArray  #: by playback
    is_delivered: BoolArray
    is_repeated: BoolArray  #: the next request is for the same segment
    number_step: FloatArray  #: the increase of the segment number; NaN if the file names have none

    @property
    def delivered_duration(self) -> FloatArray:
        """The media time that each request added to the buffer."""
        return self.duration * self.is_delivered


def find_duplicate_lines(rows: LogRows) -> BoolArray:
    """Find the rows that equal their predecessor in time, object, bitrate, buffer and status."""
    is_duplicate = rows.get_numbers("time") == rows.groups.get_previous(rows.get_numbers("time"), np.nan)
    for name in ("object", "bitrate", "bl", "status"):
        if name in rows:
            values = np.nan_to_num(rows[name], nan=-1)
            is_duplicate &= values == np.roll(values, 1)
    return np.asarray(is_duplicate)


def has_http_error(rows: LogRows) -> BoolArray:
    """Return whether the server answered each request with an error."""
    status = rows.get_numbers("status")
    return (status >= 400) & ~np.isin(status, CLIENT_ABORT_STATUSES)


def analyze_requests(
    video: LogRows, start_time: FloatArray, segment_duration: float | None, counts: _notes.NoteCounts
) -> tuple[Requests, bool]:
    """Analyze the requests for video. Also return whether the log's times are those of the responses' ends."""
    groups = video.groups
    duration = video.get_numbers("d")
    duration = groups.fill_gaps(np.where(duration > 0, duration, segment_duration or np.nan))
    has_duration = ~np.isnan(duration[groups.offsets])
    buffer = _get_buffer_lengths(video, has_duration)
    duration = np.nan_to_num(duration, nan=NOMINAL_SEGMENT_DURATION_S)

    number_step = video.get_numbers("number") - groups.get_previous(video.get_numbers("number"), np.nan)
    has_ordered_names = _holds_for_most_intervals(groups, number_step > 0, number_step == 0)
    is_repeated = groups.get_next(_is_same_path(video) | (has_ordered_names & (number_step == 0)), False)
    has_failed = has_http_error(video) | np.isin(video.get_numbers("status"), CLIENT_ABORT_STATUSES)

    # Players report a rate of 0 while they are stalled, which says nothing about the interval before.
    playback_rate = np.where(video.get_numbers("pr") > 0, video.get_numbers("pr"), 1)
    played = groups.get_previous(buffer + duration * ~(has_failed | is_repeated), np.nan) - buffer
    time, has_response_times = _resolve_request_times(video, np.maximum(played, 0) / playback_rate, start_time)
    elapsed = groups.compute_steps(time)
    clock_tolerance = _CLOCK_TOLERANCE_S + (0 if (time % 1 > 0).any() else 1)

    is_abandoned = _infer_abandonment(video, buffer, duration, elapsed * playback_rate, clock_tolerance)
    is_repeated |= is_abandoned & ~has_ordered_names
    is_delivered = video["is_video"] & ~has_failed & ~is_repeated
    counts[_notes.note_undelivered_requests] += int(np.count_nonzero(video["is_video"] & ~is_delivered))
    has_counted_names = _holds_for_most_intervals(groups, number_step == 1, number_step == 0)
    requests = Requests(
        groups=groups,
        time=time,
        elapsed=elapsed,
        max_played=elapsed * playback_rate,
        playback_rate=playback_rate,
        clock_tolerance=clock_tolerance,
        buffer=buffer,
        duration=duration,
        has_duration=has_duration,
        is_delivered=is_delivered,
        is_repeated=is_repeated,
        number_step=np.where(has_counted_names, number_step, np.nan),
    )
    return requests, has_response_times


def _get_buffer_lengths(video: LogRows, has_duration: BoolArray) -> FloatArray:
    groups = video.groups
    buffer = video.get_numbers("bl").copy()
    # Some players omit the key while the buffer is empty.
    buffer[groups.offsets] = np.nan_to_num(buffer[groups.offsets])
    is_usable = has_duration & groups.any(video.get_numbers("bl") >= 0)
    return np.where(groups.broadcast(is_usable), buffer, np.nan)


def _holds_for_most_intervals(groups: RowGroups, holds: BoolArray, is_neutral: BoolArray) -> BoolArray:
    """Return, for each row, whether a condition holds for most intervals of its playback.

    Neutral intervals count little, so that a burst of retries does not hide the pattern of the other requests.
    """
    neutral_count = groups.sum(is_neutral)
    holding_count = groups.sum(holds)
    other_count = groups.sizes - 1 - neutral_count - holding_count
    return groups.broadcast((holding_count > other_count) & (holding_count > neutral_count / 4))


def _is_same_path(video: LogRows) -> BoolArray:
    """Find the requests for the path of their predecessor, unless the playback reads byte ranges of a few files."""
    groups = video.groups
    paths = video.get_numbers("object")
    is_same = paths == groups.get_previous(paths, np.nan)
    buffer = video.get_numbers("bl")
    has_grown = buffer > groups.get_previous(buffer, np.nan)
    uses_byte_ranges = groups.any(is_same & has_grown) | (
        (groups.sum(is_same) > 0.75 * (groups.sizes - 1)) & ~groups.any(buffer >= 0)
    )
    is_same_path: BoolArray = is_same & ~groups.broadcast(uses_byte_ranges)
    return is_same_path


def _infer_abandonment(
    video: LogRows, buffer: FloatArray, duration: FloatArray, max_played: FloatArray, clock_tolerance: float
) -> BoolArray:
    """Find the requests after which the buffer only drained, and the player switched down or still had nothing."""
    groups = video.groups
    next_buffer = groups.get_next(buffer, np.nan)
    next_played = groups.get_next(max_played, np.nan)
    drained_buffer = np.maximum(buffer - next_played, 0)
    only_drained = np.abs(next_buffer - drained_buffer) < np.minimum(clock_tolerance, duration / 2)
    switched_down = groups.get_next(video.get_numbers("bitrate"), np.nan) < video.get_numbers("bitrate")
    is_abandoned: BoolArray = only_drained & (switched_down | (next_buffer == 0)) & (next_played > _CLOCK_TOLERANCE_S)
    return is_abandoned


def _resolve_request_times(video: LogRows, play_time: FloatArray, start_time: FloatArray) -> tuple[FloatArray, bool]:
    """Return the time of each request, and whether the logged times are the ends of the responses.

    Around a stall, a response ends when the next request is made. If the idle time precedes the starvation flags by
    one request, each request therefore takes the logged time of its predecessor.
    """
    groups = video.groups
    logged_time = video.get_numbers("time")
    shifted_time = groups.get_previous(logged_time, np.nan)
    shifted_time[groups.offsets] = start_time
    is_flagged = video["bs"]
    precedes_flag = groups.get_next(is_flagged, False) & ~is_flagged

    def compute_misfit(time: FloatArray) -> float:
        idle_time = (groups.compute_steps(time) - play_time).clip(-_MAX_MISFIT_S, _MAX_MISFIT_S)
        return float(np.nansum(np.abs(idle_time[precedes_flag])) - np.nansum(np.minimum(idle_time[is_flagged], 0)))

    if compute_misfit(shifted_time) + 1 < compute_misfit(logged_time) / 2:
        return shifted_time, True
    return logged_time, False
