"""The structured dtypes that hold the simulator's parameters and state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

#: An element of a structured array. Numba exposes its fields as attributes, which no static type describes.
type Record = Any
type RecordArray = NDArray[Any]

#: The drop policies of a queue. `WRED_NS2` follows ns-2's handling of idle periods.
DROP_TAIL, RED, WRED, WRED_NS2 = range(4)

NETWORK_DTYPE = np.dtype(
    [
        ("limit_packets", np.int64),
        ("is_round_robin", np.int64),
        ("seed", np.int64),
        ("duration_s", np.float64),
        ("access_rate_bps", np.float64),
        ("access_delay_s", np.float64),
        ("bottleneck_delay_s", np.float64),
        ("egress_rate_bps", np.float64),
        ("egress_delay_s", np.float64),
        ("packet_rate", np.float64),  # of packets of mean size; sets how fast RED's average decays while idle
        ("ack_delay_s", np.float64),
        ("rate_start_s", np.float64),
        ("good_to_bad", np.float64),
        ("bad_to_good", np.float64),
        ("loss_good", np.float64),
        ("loss_bad", np.float64),
    ]
)

QUEUE_DTYPE = np.dtype(
    [
        ("policy", np.int64),
        ("weight", np.int64),
        ("is_gentle", np.int64),
        ("length", np.int64),
        ("head", np.int64),  # the first and the last packet of a linked list
        ("tail", np.int64),
        ("is_above_threshold", np.int64),
        ("average_weight", np.float64),
        ("average_length", np.float64),
        ("idle_since_s", np.float64),  # NaN while busy
    ]
)

CLASS_DTYPE = np.dtype(
    [
        ("queue_index", np.int64),
        ("packets_since_drop", np.int64),
        ("queued_count", np.int64),
        ("min_threshold", np.float64),
        ("max_threshold", np.float64),
        ("max_probability", np.float64),
    ]
)

#: A TCP sender and its receiver. Windows and sequence numbers count segments.
TCP_DTYPE = np.dtype(
    [
        ("source_id", np.int64),
        ("class_index", np.int64),
        ("size_bytes", np.int64),
        ("max_window", np.int64),
        ("next_segment", np.int64),
        ("highest_sent", np.int64),
        ("first_unacked", np.int64),
        ("recovery_point", np.int64),
        ("duplicate_acks", np.int64),
        ("window_inflation", np.int64),  # positive during fast recovery
        ("timed_segment", np.int64),  # the segment that measures the round-trip time, or -1
        ("receiver_next", np.int64),
        ("delivered_count", np.int64),
        ("partial_acks", np.int64),
        ("window", np.float64),
        ("slow_start_threshold", np.float64),
        ("timed_send_s", np.float64),
        ("smoothed_rtt_s", np.float64),
        ("rtt_variation_s", np.float64),
        ("backoff_factor", np.float64),
        ("timeout_deadline_s", np.float64),
        ("timer_event_s", np.float64),  # when the pending timer event fires
        ("access_free_s", np.float64),
        ("start_s", np.float64),
    ]
)


def create_record(dtype: np.dtype[np.void], **fields: float) -> RecordArray:
    """Create an array of one record, in which the fields that are not passed are 0."""
    record = np.zeros(1, dtype)
    for name, value in fields.items():
        record[name] = value
    return record
