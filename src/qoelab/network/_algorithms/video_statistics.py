"""Packet and frame loss of video flows, by Evalvid's definitions, and the frame-loss index QIBF."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, NumericArray
from qoelab.network._algorithms.flow_statistics import summarize_groups
from qoelab.network._algorithms.packets import FrameLayout, PacketLog, VideoSource
from qoelab.network._kernels.statistics import compute_running_jitter, find_decodable_frames
from qoelab.network._options.scenario import FRAME_TYPE_NAMES

#: QIBF without frame loss (Botia and others 2016).
MAX_QIBF = 0.95

_TYPE_COUNT = len(FRAME_TYPE_NAMES)
_LOSS_KEYS_BY_TYPE = [f"loss_{name.lower()}" for name in FRAME_TYPE_NAMES]


@dataclass(frozen=True, eq=False)
class VideoStatistics:
    """The statistics of one video flow, over all its sources."""

    summary: dict[str, float]
    modes: dict[str, dict[str, float]]  #: loss and delay in each of Evalvid's modes
    frame_types: dict[str, NumericArray]  #: the columns of a table with one row a frame type


def compute_video_statistics(log: PacketLog, buffer_s: float) -> dict[str, VideoStatistics]:
    """Compute the statistics of each video flow, by name. A packet or frame delayed by over `buffer_s` is lost."""
    sources_by_flow: dict[str, list[VideoSource]] = {}
    for video in log.videos:
        sources_by_flow.setdefault(log.flow_names[video.flow_index], []).append(video)
    return {name: _analyze_flow(log, sources, buffer_s) for name, sources in sources_by_flow.items()}


def _analyze_flow(log: PacketLog, sources: Sequence[VideoSource], buffer_s: float) -> VideoStatistics:
    first_id = sources[0].source_id
    last_id = sources[-1].source_id
    indices = np.flatnonzero((log.source_ids >= first_id) & (log.source_ids <= last_id))
    indices = indices[np.argsort(log.source_ids[indices], kind="stable")]
    send_s = log.send_s[indices]
    arrival_s = log.arrival_s[indices]
    frames = _concatenate_layouts([source.frames for source in sources])
    packet_types = frames.frame_types[frames.frame_indices]

    delays_s = _compute_mode_delays(frames.frame_indices, send_s, arrival_s)
    modes = {
        mode: _summarize_mode(delay_s, packet_types if mode == "packet" else frames.frame_types, buffer_s)
        for mode, delay_s in delays_s.items()
    }
    frame_losses = [modes["frame_complete"][key] for key in _LOSS_KEYS_BY_TYPE]
    is_decodable = find_decodable_frames(delays_s["frame_complete"] <= buffer_s, frames.frame_types)
    summary = {
        **{f"packet_{key}": modes["packet"][key] for key in ("loss", *_LOSS_KEYS_BY_TYPE)},
        **{f"frame_{key}": modes["frame_complete"][key] for key in ("loss", *_LOSS_KEYS_BY_TYPE)},
        "late_packets": int(np.count_nonzero(delays_s["packet"] > buffer_s)),
        "decodable_frame_rate": float(is_decodable.mean()),
        "qibf": max(MAX_QIBF - float(np.nanmean(frame_losses)), 0),
        "qibf_paper": max(MAX_QIBF - float(np.nansum(frame_losses)) / _TYPE_COUNT, 0),
        "rfc3550_jitter_s": _compute_mean_jitter(delays_s["packet"], arrival_s),
    }

    # A stream is the packets of one frame type from one source.
    stream_ids = (_TYPE_COUNT * (log.source_ids[indices] - first_id) + packet_types).astype(np.int32)
    stream_types = np.tile(np.arange(_TYPE_COUNT), last_id - first_id + 1)
    columns = summarize_groups(stream_ids, stream_types, send_s, arrival_s, log.size_bytes[indices], log.duration_s)
    return VideoStatistics(summary, modes, columns | {"frame_loss": np.array(frame_losses)})


def _concatenate_layouts(layouts: Sequence[FrameLayout]) -> FrameLayout:
    """Join the frames of several sources, as if one source had sent them in succession."""
    offsets = np.cumsum([0, *(len(layout.frame_types) for layout in layouts[:-1])])
    frame_indices = [layout.frame_indices + offset for layout, offset in zip(layouts, offsets, strict=True)]
    return FrameLayout(np.concatenate(frame_indices), np.concatenate([layout.frame_types for layout in layouts]))


def _compute_mode_delays(frame_indices: IntArray, send_s: FloatArray, arrival_s: FloatArray) -> dict[str, FloatArray]:
    """Compute the delay of each packet or frame in the three modes of Evalvid's etmp4, with NaN for a lost one."""
    first_packets = np.flatnonzero(np.diff(frame_indices, prepend=-1))
    last_packets = np.append(first_packets[1:], len(frame_indices)) - 1
    last_arrival_s = np.fmax.reduceat(arrival_s, first_packets)  # ignores NaN
    completion_s = np.maximum.reduceat(arrival_s, first_packets)  # propagates NaN
    is_first_lost = np.isnan(arrival_s[first_packets])
    return {
        "packet": arrival_s - send_s,
        "frame_first_packet": np.where(is_first_lost, np.nan, last_arrival_s - send_s[first_packets]),
        "frame_complete": completion_s - send_s[last_packets],
    }


def _summarize_mode(delay_s: FloatArray, frame_types: IntArray, buffer_s: float) -> dict[str, float]:
    """Compute the loss and delay of one mode's units, which are packets or frames."""
    is_timely = delay_s <= buffer_s
    unit_counts = np.bincount(frame_types, minlength=_TYPE_COUNT)
    lost_counts = np.bincount(frame_types, ~is_timely, _TYPE_COUNT)
    lost_count = int(lost_counts.sum())
    row = {"units": len(delay_s), "lost": lost_count, "loss": lost_count / len(delay_s)}
    for frame_type, key in enumerate(_LOSS_KEYS_BY_TYPE):
        row[key] = lost_counts[frame_type] / unit_counts[frame_type] if unit_counts[frame_type] else np.nan
    timely_delay_s = delay_s[is_timely]
    row["mean_delay_s"] = float(timely_delay_s.mean()) if timely_delay_s.size else np.nan
    row["max_delay_s"] = float(timely_delay_s.max()) if timely_delay_s.size else np.nan
    return row


def _compute_mean_jitter(delay_s: FloatArray, arrival_s: FloatArray) -> float:
    """Compute the mean of RFC 3550's running jitter over the received packets, in order of arrival."""
    received = np.flatnonzero(~np.isnan(arrival_s))
    received = received[np.argsort(arrival_s[received], kind="stable")]
    jitter_s = compute_running_jitter(np.diff(delay_s[received]))
    return float(jitter_s.mean()) if jitter_s.size else np.nan
