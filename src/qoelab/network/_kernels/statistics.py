"""Sequential statistics of packets and frames."""

import math

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import defer_compilation, kernel

#: Frame types, as stored in a sweep directory.
I_FRAME, P_FRAME, B_FRAME = range(3)

#: The columns of `sum_packet_statistics`.
SENT, RECEIVED, DELAY_SUM, BYTE_SUM, DELAY_CHANGE_SUM, MAX_DELAY, _LAST_DELAY = range(7)

_JITTER_GAIN = 1 / 16  # RFC 3550, section 6.4.1


@kernel
def sum_packet_statistics(
    stream_ids: IntArray, stream_count: int, send_s: FloatArray, arrival_s: FloatArray, size_bytes: IntArray
) -> FloatArray:
    """Accumulate counts, delays and bytes in one row a stream. `arrival_s` is NaN for a lost packet."""
    sums = np.zeros((stream_count, _LAST_DELAY + 1))
    for index in range(len(stream_ids)):
        stream = np.uint32(stream_ids[index])  # an unsigned index needs no check for wraparound
        delay_s = arrival_s[index] - send_s[index]
        sums[stream, SENT] += 1
        if not math.isnan(delay_s):
            if sums[stream, RECEIVED]:
                sums[stream, DELAY_CHANGE_SUM] += abs(delay_s - sums[stream, _LAST_DELAY])
            sums[stream, RECEIVED] += 1
            sums[stream, DELAY_SUM] += delay_s
            sums[stream, BYTE_SUM] += size_bytes[index]
            sums[stream, MAX_DELAY] = max(sums[stream, MAX_DELAY], delay_s)
            sums[stream, _LAST_DELAY] = delay_s
    return sums


@kernel
def _compute_running_jitter(transit_steps: FloatArray) -> FloatArray:
    """Compute RFC 3550's interarrival jitter after each change of the transit time."""
    jitter = np.empty(len(transit_steps))
    estimate = 0.0
    for index in range(len(transit_steps)):
        estimate += _JITTER_GAIN * (abs(transit_steps[index]) - estimate)
        jitter[index] = estimate
    return jitter


compute_running_jitter = defer_compilation(_compute_running_jitter, element_time_s=4e-7)


@kernel
def find_decodable_frames(is_complete: BoolArray, frame_types: IntArray) -> BoolArray:
    """Mark the complete frames whose reference frames are decodable. Frames are in transmission order."""
    is_decodable = is_complete.copy()
    has_last_reference = False
    has_previous_reference = True
    for index in range(len(is_complete)):
        if frame_types[index] == P_FRAME:
            is_decodable[index] &= has_last_reference
        elif frame_types[index] == B_FRAME:
            is_decodable[index] &= has_last_reference and has_previous_reference
        if frame_types[index] != B_FRAME:
            has_previous_reference = has_last_reference or index == 0
            has_last_reference = is_decodable[index]
    return is_decodable
