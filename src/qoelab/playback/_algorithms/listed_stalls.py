"""Applies a separate table of stalls to playbacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_number
from qoelab.playback._algorithms.playbacks import POSITION_RESOLUTION_S, Playbacks, Stalls


@dataclass(frozen=True, eq=False)
class ListedStalls:
    """The entries of a table of stalls. Position 0 is the start-up."""

    playback: IntArray
    position: FloatArray
    duration: FloatArray
    format_location: Callable[[int], str]  #: of the entry at an index


def apply_listed_stalls(playbacks: Playbacks, listed: ListedStalls, start_positions: FloatArray) -> Playbacks:
    """Return `playbacks` with the waits of `listed`. A playback's rows begin at its entry of `start_positions`."""
    playback = listed.playback
    start = start_positions[playback]
    has_entry_at_zero = np.isin(playback, playback[listed.position == 0])
    is_startup = (listed.position == 0) | ((listed.position == start) & ~has_entry_at_zero)
    position = np.where(is_startup, 0, np.maximum(listed.position - start, POSITION_RESOLUTION_S)).round(3)
    is_past_end = position > playbacks.total_duration[playback] + POSITION_RESOLUTION_S
    if is_past_end.any():
        index = int(is_past_end.argmax())
        raise InputError(
            f"{listed.format_location(index)}: the stall is past the end of the media, at "
            f"{format_number(playbacks.total_duration[playback[index]], 5)} s. Positions are media time, without "
            "earlier stalls. Correct it."
        )
    waits = pd.DataFrame({"playback": playback, "position": position, "duration": listed.duration})
    waits = waits[waits["duration"] != 0].groupby(["playback", "position"], as_index=False).sum(skipna=False)
    startups = waits[waits["position"] == 0]
    stalls = waits[waits["position"] > 0]
    listed_delay = np.zeros(len(playbacks.groups))
    listed_delay[startups["playback"].to_numpy()] = startups["duration"].to_numpy()
    return replace(
        playbacks,
        stalls=Stalls(stalls["playback"].to_numpy(), stalls["position"].to_numpy(), stalls["duration"].to_numpy()),
        initial_delay=np.where(np.isnan(playbacks.initial_delay), listed_delay, playbacks.initial_delay),
        has_stall_data=np.ones(len(playbacks.groups), np.bool_),
    )
