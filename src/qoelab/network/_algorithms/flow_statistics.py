"""Loss, delay, jitter and throughput of groups of packets."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, NumericArray
from qoelab.network._algorithms.packets import PacketLog
from qoelab.network._kernels import statistics


def summarize_groups(
    stream_ids: IntArray,
    stream_groups: IntArray,
    send_s: FloatArray,
    arrival_s: FloatArray,
    size_bytes: IntArray,
    duration_s: float,
) -> dict[str, NumericArray]:
    """Compute the columns of a table with one row a group.

    Each packet belongs to a stream, and `stream_groups` holds the group of each stream. Jitter is measured between
    the successive received packets of one stream.
    """
    sums = statistics.sum_packet_statistics(stream_ids, len(stream_groups), send_s, arrival_s, size_bytes)
    sent_counts = np.bincount(stream_groups, sums[:, statistics.SENT])
    received_counts = np.bincount(stream_groups, sums[:, statistics.RECEIVED])
    delay_sums_s = np.bincount(stream_groups, sums[:, statistics.DELAY_SUM])
    byte_sums = np.bincount(stream_groups, sums[:, statistics.BYTE_SUM])
    change_sums_s = np.bincount(stream_groups, sums[:, statistics.DELAY_CHANGE_SUM])
    change_counts = np.bincount(stream_groups, np.maximum(sums[:, statistics.RECEIVED] - 1, 0))
    max_delays_s = np.zeros(len(sent_counts))
    np.maximum.at(max_delays_s, stream_groups, sums[:, statistics.MAX_DELAY])
    with np.errstate(all="ignore"):  # a group without packets has NaN statistics
        return {
            "sent": sent_counts.astype(int),
            "lost": (sent_counts - received_counts).astype(int),
            "loss": 1 - received_counts / sent_counts,
            "mean_delay_s": delay_sums_s / received_counts,
            "max_delay_s": np.where(received_counts > 0, max_delays_s, np.nan),
            "jitter_s": change_sums_s / change_counts,
            "throughput_bps": 8 * byte_sums / duration_s,
        }


def summarize_flows(log: PacketLog) -> dict[str, NumericArray]:
    """Compute the columns of a table with one row a flow."""
    return summarize_groups(log.source_ids, log.source_flows, log.send_s, log.arrival_s, log.size_bytes, log.duration_s)


def count_timely_packets(log: PacketLog, deadline_s: float) -> NumericArray:
    """Count the packets of each flow whose delay is at most `deadline_s`."""
    is_timely = log.arrival_s - log.send_s <= deadline_s
    return np.bincount(log.source_flows[log.source_ids], is_timely, len(log.flow_names))
