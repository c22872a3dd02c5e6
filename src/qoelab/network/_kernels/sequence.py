"""Extension of RTP's 16-bit sequence numbers across wraps and restarts.

RFC 3550 (A.1) takes every large jump for a restart. The timestamps and arrival times tell a restart from an outage or
a late packet, whatever the size of the jump.
"""

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import defer_compilation, kernel

_SEQUENCE_MODULUS = 2**16
#: RFC 3550's MAX_MISORDER. A step up to this size in either direction needs no evidence to be loss or reordering.
_MAX_MISORDER = 100
#: A packet whose timestamp is ahead of all others may be a reordered reference frame, by at most this many packets.
_MAX_LEADING_MISORDER = 16
#: No queue or retransmission delays a packet by more.
_MAX_LATENESS_S = 10.0
#: A run of packets that repeats older ones than this is a sender that has started again from the same initial values,
#: unless the sequence resumes within this time and this many packets.
_MAX_DUPLICATE_LATENESS_S = 1.0
_MAX_DUPLICATE_BURST = 1000
#: During an outage a variable-rate sender may exceed its mean packet rate by this factor.
_MAX_RATE_FACTOR = 3
#: An outage hides wraps of the counter only if the count with them is within this fraction of the expected one.
_MAX_OUTAGE_RATE_ERROR = 0.1
#: A restart is confirmed if one of the next packets continues from it. The others may be late packets from before it.
_CONFIRMATION_PACKETS = 3
_MAX_CONFIRMATION_STEP = 10


@kernel
def _is_continued(sequence_numbers: IntArray, index: int, max_step: int) -> bool:
    """Return whether one of the packets after `index` has a number up to `max_step` higher."""
    for later_index in range(index + 1, min(index + 1 + _CONFIRMATION_PACKETS, len(sequence_numbers))):
        if 0 < (sequence_numbers[later_index] - sequence_numbers[index]) % _SEQUENCE_MODULUS <= max_step:
            return True
    return False


@kernel
def _is_outage(step: int, media_step_s: float, arrival_step_s: float, packet_rate: float, max_burst: int) -> bool:
    """Return whether the sender can have sent `step` packets in the time that has elapsed."""
    elapsed_s = arrival_step_s
    if media_step_s - arrival_step_s <= _MAX_LATENESS_S:  # otherwise the timestamps have restarted too
        elapsed_s = max(elapsed_s, media_step_s)
    return step <= max(_MAX_MISORDER, max_burst + _MAX_RATE_FACTOR * packet_rate * elapsed_s)


@kernel
def _add_hidden_wraps(step: int, expected_step: float) -> int:
    """Add to `step` the whole wraps of the counter during an outage, if that makes it agree with `expected_step`."""
    if step <= _MAX_MISORDER or expected_step < _SEQUENCE_MODULUS / 2:
        return step
    unwrapped_step = step + _SEQUENCE_MODULUS * max(round((expected_step - step) / _SEQUENCE_MODULUS), 0)
    return unwrapped_step if abs(unwrapped_step / expected_step - 1) <= _MAX_OUTAGE_RATE_ERROR else step


@kernel
def _is_resumed(sequence_numbers: IntArray, arrival_s: FloatArray, index: int, highest_number: int) -> bool:
    """Return whether a packet that arrives soon after `index` continues from `highest_number`."""
    for later_index in range(index + 1, min(index + _MAX_DUPLICATE_BURST + 1, len(sequence_numbers))):
        if arrival_s[later_index] - arrival_s[index] > _MAX_DUPLICATE_LATENESS_S:
            return False
        if 0 < (sequence_numbers[later_index] - highest_number) % _SEQUENCE_MODULUS <= _MAX_CONFIRMATION_STEP:
            return True
    return False


@kernel
def _is_late_arrival(distance: int, lateness_s: float, is_before_segment: bool) -> bool:
    """Return whether an unseen number, `distance` below the highest, belongs to a reordered packet."""
    if is_before_segment and lateness_s < 0:
        return distance <= _MAX_LEADING_MISORDER
    return distance <= _MAX_MISORDER or 0 <= lateness_s <= _MAX_LATENESS_S


@kernel
def _extend_sequence_numbers(
    sequence_numbers: IntArray, media_s: FloatArray, arrival_s: FloatArray, packet_rate: float, max_burst: int
) -> tuple[IntArray, BoolArray, int]:
    """Number the packets from 0 at the first, continuing without a gap after each restart.

    `media_s` holds the timestamps in seconds. A gap is loss if it is at most `max_burst` packets plus
    a multiple of `packet_rate` for each elapsed second. Return the numbers, a mask of the valid ones, and the restart
    count. An isolated packet that fits neither its predecessors nor its successors is invalid.
    """
    numbers = np.zeros(len(sequence_numbers), np.int64)
    is_valid = np.ones(len(sequence_numbers), np.bool_)
    last_indices = np.zeros(_SEQUENCE_MODULUS, np.int32)  # by sequence number
    highest_index = 0
    segment_start = 0  # the index of the last restart
    restart_count = 0
    for index in range(1, len(sequence_numbers)):
        step = (sequence_numbers[index] - sequence_numbers[highest_index]) % _SEQUENCE_MODULUS
        distance = -step % _SEQUENCE_MODULUS
        media_step_s = media_s[index] - media_s[highest_index]
        arrival_step_s = arrival_s[index] - arrival_s[highest_index]

        if _is_outage(step, media_step_s, arrival_step_s, packet_rate, max_burst):
            expected_step = packet_rate * min(media_step_s, arrival_step_s)
            numbers[index] = numbers[highest_index] + _add_hidden_wraps(step, expected_step)
            highest_index = index
        else:
            numbers[index] = numbers[highest_index] - distance
            twin_index = max(last_indices[sequence_numbers[index]], segment_start)
            if numbers[twin_index] == numbers[index]:
                is_recent = distance <= _MAX_MISORDER and -media_step_s <= _MAX_DUPLICATE_LATENESS_S
                is_duplicate = media_s[twin_index] == media_s[index] and (
                    is_recent or _is_resumed(sequence_numbers, arrival_s, index, sequence_numbers[highest_index])
                )
                is_restart = not is_duplicate and _is_continued(
                    sequence_numbers, index, min(distance, _MAX_CONFIRMATION_STEP)
                )
            else:
                is_before_segment = numbers[index] < numbers[segment_start]
                is_late = distance < step and _is_late_arrival(distance, -media_step_s, is_before_segment)
                is_restart = not is_late and _is_continued(sequence_numbers, index, _MAX_CONFIRMATION_STEP)
                is_valid[index] = is_late or is_restart
            if is_restart:
                numbers[index] = numbers[highest_index] + 1
                highest_index = index
                segment_start = index
                restart_count += 1
        last_indices[sequence_numbers[index]] = index
    return numbers, is_valid, restart_count


extend_sequence_numbers = defer_compilation(_extend_sequence_numbers, element_time_s=4e-6)
