"""The representation that every kind of log is reconstructed into."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.playback._algorithms.rows import LogRows, RowGroups

METRICS = ("vmaf", "ssimplus", "psnr", "ssim", "ms_ssim", "vqm", "o22", "qp")
#: The quantities that are measured for each segment.
MEASUREMENTS = ("bitrate", "height", "fps", *METRICS)
#: Everything that is kept for each segment. ``codec`` is a `Codec`, and ``is_phone`` is 0 or 1.
SEGMENT_VALUES = (*MEASUREMENTS, "level", "codec", "is_phone")

#: The weight of a segment whose duration is unknown. It is never reported.
NOMINAL_SEGMENT_DURATION_S = 4.0
#: The resolution of media positions. A stall is at least this far in, since position 0 is the start-up.
POSITION_RESOLUTION_S = 0.001
#: The length of a stall that is known to have happened and is too short for the log's clock.
MIN_STALL_DURATION_S = 0.05
#: A playback that has not started after this long has failed; a viewer who leaves earlier may just have moved on.
START_TIMEOUT_S = 10


class Codec(IntEnum):
    """The codecs whose efficiency the built-in model knows."""

    H264 = 0
    HEVC = 1
    VP9 = 2
    AV1 = 3


class Outcome(IntEnum):
    """How a playback ended."""

    UNKNOWN = -1  #: it started, and the log records no failures
    PLAYED = 0
    START_FAILURE = 1
    EXIT_BEFORE_START = 2
    PLAYBACK_FAILURE = 3
    ABANDONED = 4  #: the viewer left during a stall


def classify_outcomes(has_started: BoolArray, has_failed: BoolArray, ends_in_stall: BoolArray) -> IntArray:
    """Determine the `Outcome` of each playback."""
    conditions = [~has_started & has_failed, ~has_started, has_failed, ends_in_stall]
    outcomes = [Outcome.START_FAILURE, Outcome.EXIT_BEFORE_START, Outcome.PLAYBACK_FAILURE, Outcome.ABANDONED]
    return np.select(conditions, outcomes, Outcome.PLAYED).astype(np.int8)


@dataclass(frozen=True, eq=False)
class Stalls:
    """The interruptions after the first frame."""

    playback: IntArray
    position: FloatArray  #: in seconds of media played
    duration: FloatArray  #: NaN if unknown


@dataclass(frozen=True, kw_only=True, eq=False)
class Playbacks:
    """The segments of several playbacks in the order played, with their waits.

    Every playback has at least one segment, which is a placeholder if it played nothing.
    """

    groups: RowGroups
    duration: FloatArray  #: of each segment
    values: dict[str, FloatArray]  #: those of `SEGMENT_VALUES` that the log has
    stalls: Stalls
    initial_delay: FloatArray  #: NaN if unknown
    outcome: IntArray
    has_stall_data: BoolArray
    has_duration: BoolArray
    missing_duration: FloatArray  #: the media time for which the log lacks rows

    @cached_property
    def total_duration(self) -> FloatArray:
        """The media time of each playback."""
        return self.groups.sum(self.duration)

    @cached_property
    def end_position(self) -> FloatArray:
        """The media time at the end of each segment."""
        return self.groups.accumulate_values(self.duration)

    @cached_property
    def has_started(self) -> BoolArray:
        """Whether each playback showed a frame."""
        return np.isin(self.outcome, (Outcome.START_FAILURE, Outcome.EXIT_BEFORE_START), invert=True)


def get_segment_values(rows: LogRows) -> dict[str, FloatArray]:
    """Return those of `SEGMENT_VALUES` that `rows` has."""
    return {name: rows[name] for name in SEGMENT_VALUES if name in rows}


def split_waits(groups: RowGroups, waits: FloatArray, duration: FloatArray) -> tuple[FloatArray, Stalls]:
    """Split the wait before each segment into initial delays and stalls. A wait of NaN has an unknown length."""
    is_stall = waits != 0
    is_stall[groups.offsets] = False
    indices = np.flatnonzero(is_stall)
    positions = groups.accumulate_values(duration)[indices - 1]
    playback = np.searchsorted(groups.offsets, indices, "right") - 1
    stalls = Stalls(playback, np.maximum(positions.round(3), POSITION_RESOLUTION_S), waits[indices].astype(np.float64))
    return waits[groups.offsets].astype(np.float64), stalls


def build_event_table(playbacks: Playbacks, index: int) -> pd.DataFrame:
    """List the intervals of start-up, play and stall of the playback at `index`, on the viewer's clock."""
    segments = slice(playbacks.groups.offsets[index], playbacks.groups.last_rows[index] + 1)
    ends = np.cumsum(playbacks.duration[segments]).round(3)
    in_playback = playbacks.stalls.playback == index
    waits = pd.DataFrame(
        {
            "state": ["start-up", *["stall"] * int(in_playback.sum())],
            "position_s": np.append(0, playbacks.stalls.position[in_playback]),
            "duration_s": np.append(playbacks.initial_delay[index], playbacks.stalls.duration[in_playback]),
        }
    )
    boundaries = np.unique([*ends, *waits["position_s"].clip(upper=ends[-1])])
    segment_indices = np.searchsorted(ends, boundaries[:-1], "right")
    plays = pd.DataFrame({"state": "play", "position_s": boundaries[:-1], "duration_s": np.diff(boundaries)})
    for name in MEASUREMENTS:
        if name in playbacks.values:
            plays[name] = playbacks.values[name][segments][segment_indices]
    if not playbacks.has_started[index]:
        plays = plays.head(0)
    events = pd.concat([waits[waits["duration_s"] != 0], plays]).sort_values(
        "position_s", kind="stable", ignore_index=True
    )
    if not playbacks.has_duration[index]:
        events.loc[events["state"] == "play", "duration_s"] = np.nan
        events["position_s"] = np.nan
    events.insert(0, "start_s", events["duration_s"].fillna(0).cumsum().shift(fill_value=0))
    return events.rename(columns={"bitrate": "bitrate_kbps"})
