"""The figures of network results. Each function draws on `ax` and returns it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, ORANGE, RED, SERIES
from qoelab.network._algorithms.packets import PacketLog
from qoelab.network._options.scenario import FRAME_TYPE_NAMES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A time axis has this many bins, whatever the number of packets.
_BIN_COUNT = 300
_QUEUE_SAMPLES_PER_BIN = 40
_MIN_AXIS_SPAN_S = 1e-3
_MAX_DELAY_SAMPLES = 10**6
_MAX_JITTER_POINTS = 2000
_MAX_GAP_MARKS = 500
_MAX_LEGEND_LABEL_LENGTH = 16
_BAR_WIDTH = 0.4


def _add_line_legend(ax: Axes, names: Sequence[str]) -> None:
    labels = [wrap_label(name, _MAX_LEGEND_LABEL_LENGTH) for name in names]
    ax.legend(ax.lines, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)


def plot_queue_length(ax: Axes, enqueue_s: FloatArray, dequeue_s: FloatArray) -> Axes:
    """Plot the mean and the range of the number of packets in all queues of the bottleneck."""
    is_admitted = ~np.isnan(dequeue_s)
    end_s = np.fmax.reduce(dequeue_s, initial=_MIN_AXIS_SPAN_S)
    sample_count = _QUEUE_SAMPLES_PER_BIN * _BIN_COUNT
    enqueued_counts, _ = np.histogram(enqueue_s[is_admitted], sample_count, (0, end_s))
    dequeued_counts, _ = np.histogram(dequeue_s[is_admitted], sample_count, (0, end_s))
    lengths = np.cumsum(enqueued_counts - dequeued_counts).reshape(_BIN_COUNT, -1)
    times_s = np.linspace(0, end_s, _BIN_COUNT, endpoint=False)
    ax.fill_between(times_s, lengths.min(axis=1), lengths.max(axis=1), color=BLUE, alpha=0.3, linewidth=0)
    ax.plot(times_s, lengths.mean(axis=1), color=BLUE, linewidth=1)
    ax.set(xlabel="time, s", ylabel="queued packets", ylim=(0, None))
    return ax


def plot_delay(ax: Axes, log: PacketLog) -> Axes:
    """Plot the mean delay over time of the flows with the most packets."""
    packet_count = len(log.send_s)
    sample = np.arange(min(packet_count, _MAX_DELAY_SAMPLES))
    if packet_count > _MAX_DELAY_SAMPLES:  # a regular stride would alias with periodic sources
        sample = np.random.default_rng(0).integers(0, packet_count, _MAX_DELAY_SAMPLES)
    flow_indices = log.source_flows[log.source_ids[sample]]
    delay_ms = 1000 * (log.arrival_s[sample] - log.send_s[sample])
    start_s = log.send_s.min()
    elapsed_s = log.send_s[sample] - start_s
    time_range_s = (0, max(float(log.send_s.max() - start_s), _MIN_AXIS_SPAN_S))

    largest_flows = sorted(np.argsort(-np.bincount(flow_indices))[: len(SERIES)])
    for flow_index in largest_flows:
        is_plotted = (flow_indices == flow_index) & ~np.isnan(delay_ms)
        counts, edges_s = np.histogram(elapsed_s[is_plotted], _BIN_COUNT, time_range_s)
        sums_ms, _ = np.histogram(elapsed_s[is_plotted], _BIN_COUNT, time_range_s, weights=delay_ms[is_plotted])
        has_packets = counts > 0
        ax.plot(edges_s[:-1][has_packets], sums_ms[has_packets] / counts[has_packets], linewidth=1)
    _add_line_legend(ax, [log.flow_names[flow_index] for flow_index in largest_flows])
    ax.set(xlabel="time, s", ylabel="delay, ms")
    return ax


def plot_loss_by_frame_type(ax: Axes, summary: Mapping[str, float]) -> Axes:
    """Plot the lost packets and the incomplete frames of each frame type, from a row of `Traffic.video`."""
    ticks = np.arange(len(FRAME_TYPE_NAMES))
    series = (
        ("packet", "packets lost", BLUE, -_BAR_WIDTH / 2),
        ("frame", "frames incomplete", ORANGE, _BAR_WIDTH / 2),
    )
    for unit, label, color, offset in series:
        percentages = [100 * summary[f"{unit}_loss_{name.lower()}"] for name in FRAME_TYPE_NAMES]
        ax.bar(ticks + offset, percentages, _BAR_WIDTH, color=color, label=label)
    ax.set_xticks(ticks, FRAME_TYPE_NAMES)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    ax.set(ylabel="%", ylim=(0, None))
    return ax


def plot_metric_against_loss(ax: Axes, runs: pd.DataFrame, column: str, label: str) -> Axes:
    """Plot the mean and the interquartile range of `column` against the random loss, for each network."""
    network_names = []
    for index, (name, network_runs) in enumerate(runs.groupby("network", sort=False)):
        values = network_runs[column].groupby(100 * network_runs["loss"])
        means = values.mean()
        color = SERIES[index % len(SERIES)]
        ax.fill_between(means.index, values.quantile(0.25), values.quantile(0.75), color=color, alpha=0.15, linewidth=0)
        ax.plot(means, "o-", color=color, markersize=4)
        network_names.append(str(name))
    _add_line_legend(ax, network_names)
    ax.set(xlabel="random loss, %", ylabel=label)
    return ax


def plot_jitter(ax: Axes, packets: pd.DataFrame, stream_number: int, title: str) -> Axes:
    """Plot the running jitter of one RTP stream, with a tick at each gap in its sequence numbers."""
    stream_packets = packets[packets["stream"] == stream_number]
    sample = stream_packets.iloc[:: len(stream_packets) // _MAX_JITTER_POINTS + 1]
    ax.plot(sample["arrival_s"], sample["jitter_ms"], color=BLUE, linewidth=1)
    is_after_gap = stream_packets["packet"].cummax().diff() > 1
    gap_times_s = stream_packets["arrival_s"][is_after_gap].to_numpy()
    marked_times_s = gap_times_s[:: len(gap_times_s) // _MAX_GAP_MARKS + 1]
    ax.plot(marked_times_s, np.zeros(len(marked_times_s)), "|", color=RED)
    ax.set(xlabel="time, s", ylabel="jitter, ms", title=title)
    return ax


def plot_bandwidth(ax: Axes, ends_s: FloatArray, cumulative_bits: FloatArray) -> Axes:
    """Plot the mean rate of a link in each time bin."""
    edges_s = np.linspace(0, ends_s[-1], _BIN_COUNT + 1)
    edge_bits = np.interp(edges_s, np.append(0, ends_s), np.append(0, cumulative_bits))
    ax.stairs(np.diff(edge_bits) / np.diff(edges_s) / 1e6, edges_s, color=BLUE)
    ax.set(xlabel="time, s", ylabel="Mb/s")
    return ax
