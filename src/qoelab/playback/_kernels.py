"""The Numba kernel of the simulated player."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import kernel

#: What selects the level of a segment.
BY_THROUGHPUT, BY_BUFFER, BY_CALLER = 0, 1, 2
#: The number of downloads in the throughput estimate.
HISTORY_LENGTH = 5
#: The columns of a player's state. The seconds per kilobit of the recent downloads start at `HISTORY`.
CLOCK, BUFFER, HISTORY = 0, 1, 2
#: What is recorded for each segment.
STALL, REQUEST_TIME, REQUEST_BUFFER = 0, 1, 2


@kernel
def search_sorted_from(values: FloatArray, target: float, start: int) -> int:
    """Find the first index from `start` whose value is at least `target`, or the last index, by galloping search."""
    last = values.size - 1
    low = high = start
    stride = 1
    while high < last and values[high] < target:
        low = high + 1
        high = min(high + stride, last)
        stride *= 2
    while low < high:
        middle = (low + high) // 2
        if values[middle] < target:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def play_segments(
    trace: FloatArray,
    start_times: FloatArray,
    ladder_kbps: FloatArray,
    durations: FloatArray,
    first_segment: int,
    stop_segment: int,
    selector: int,
    thresholds: FloatArray,
    max_buffer: float,
    round_trip: float,
    state: FloatArray,
    levels: IntArray,
    records: FloatArray,
) -> None:
    """Download the segments from `first_segment` up to `stop_segment` for each playback of one repeating trace.

    The rows of `trace` are each interval's end, the kilobits up to that end, and its kb/s. Playback starts with the
    first segment and resumes with the one it waits for. Before each request, the player waits for buffer space.
    """
    ends = trace[0]
    cumulative_kbit = trace[1]
    rates = trace[2]
    period = ends[-1]
    period_kbit = cumulative_kbit[-1]
    for playback in range(start_times.size):
        clock = state[playback, CLOCK]
        buffer = state[playback, BUFFER]
        history = state[playback, HISTORY:]
        interval = 0
        period_start = -start_times[playback]  # the clock at which the current repetition of the trace began
        for segment in range(first_segment, stop_segment):
            level = levels[playback, segment]
            if selector != BY_CALLER:
                level = 0
                seconds_per_kbit = 0.0
                for index in range(HISTORY_LENGTH):
                    seconds_per_kbit += history[index]
                for index in range(thresholds.size):
                    if selector == BY_BUFFER:
                        level += buffer >= thresholds[index]
                    else:  # compares with the harmonic mean without a division, which would be slow
                        level += 0 < thresholds[index] * seconds_per_kbit <= min(segment, HISTORY_LENGTH)
            size_kbit = ladder_kbps[level] * durations[segment]

            trace_time = clock + round_trip - period_start
            if trace_time >= period:
                interval = 0
                period_start += np.floor(trace_time / period) * period
                trace_time %= period
            interval = search_sorted_from(ends, trace_time, interval)
            start_kbit = cumulative_kbit[interval] - (ends[interval] - trace_time) * rates[interval]
            target_kbit = start_kbit + size_kbit * (1 - 1e-12)
            if target_kbit > period_kbit:
                period_count = np.ceil(target_kbit / period_kbit) - 1
                interval = 0
                period_start += period_count * period
                target_kbit = max(target_kbit - period_count * period_kbit, 1e-12)
            interval = search_sorted_from(cumulative_kbit, target_kbit, interval)
            unused_time = max(cumulative_kbit[interval] - target_kbit, 0.0) / max(rates[interval], 1e-300)
            download_time = period_start + ends[interval] - unused_time - clock

            levels[playback, segment] = level
            history[segment % HISTORY_LENGTH] = download_time / size_kbit
            records[STALL, playback, segment] = download_time - buffer if download_time - buffer > 1e-6 else 0.0
            records[REQUEST_TIME, playback, segment] = clock
            records[REQUEST_BUFFER, playback, segment] = buffer
            buffer = max(buffer - download_time, 0.0) + durations[segment]
            idle_time = max(buffer + durations[min(segment + 1, durations.size - 1)] - max_buffer, 0.0)
            clock = clock + download_time + idle_time
            buffer -= idle_time
        state[playback, CLOCK] = clock
        state[playback, BUFFER] = buffer
