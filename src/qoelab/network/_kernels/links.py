"""Transmission times and random loss on a link."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import kernel
from qoelab.network._kernels.records import Record

_NEVER = 10**18  # packets; more than any run sends, and within int64


@kernel
def compute_fifo_arrivals(
    send_s: FloatArray, size_bytes: IntArray, rate_bps: float, delay_s: float, arrival_s: FloatArray
) -> None:
    """Fill `arrival_s` with the time at which each packet has crossed a link with an unbounded queue."""
    link_free_s = 0.0
    for index in range(len(send_s)):
        link_free_s = max(link_free_s, send_s[index]) + 8 * size_bytes[index] / rate_bps
        arrival_s[index] = link_free_s + delay_s


@kernel
def compute_trace_finish_time(
    now_s: float, bit_count: float, rate_ends_s: FloatArray, rates_bps: FloatArray, rate_start_s: float
) -> float:
    """Compute when `bit_count` bits have left a link whose rate follows a looping bandwidth trace."""
    trace_time_s = (now_s + rate_start_s) % rate_ends_s[-1]
    index = int(np.searchsorted(rate_ends_s, trace_time_s, side="right"))
    while bit_count > (rate_ends_s[index] - trace_time_s) * rates_bps[index]:
        bit_count -= (rate_ends_s[index] - trace_time_s) * rates_bps[index]
        now_s = now_s + rate_ends_s[index] - trace_time_s
        trace_time_s = rate_ends_s[index]
        index += 1
        if index == len(rate_ends_s):
            trace_time_s = 0.0
            index = 0
    return float(now_s + bit_count / rates_bps[index])


@kernel
def _sample_geometric(probability: float) -> int:
    """Draw the number of failures before the first success."""
    if probability <= 0:
        return _NEVER
    return int(min(math.log(1 - np.random.random()) / math.log1p(-probability), _NEVER))


@kernel
def sample_loss_gap(network: Record, is_bad_state: bool) -> int:
    """Draw the number of packets that are delivered before the next loss in a state of the Gilbert-Elliott model."""
    return _sample_geometric(network.loss_bad if is_bad_state else network.loss_good)


@kernel
def sample_state_length(network: Record, is_bad_state: bool) -> int:
    """Draw the number of packets for which the Gilbert-Elliott model remains in a state that it has entered."""
    return 1 + _sample_geometric(network.bad_to_good if is_bad_state else network.good_to_bad)
