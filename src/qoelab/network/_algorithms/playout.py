"""Tasaka's playout control of audio, video and haptic streams.

A media unit is a video frame, whose packets are its slices, or one packet of another medium. Scheme BUF buffers all
media for the same time; scheme MAB gives haptic streams a shorter time of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.network._algorithms.packets import PacketLog
from qoelab.network._options.scenario import FlowConfig


@dataclass(frozen=True, eq=False)
class MediaPackets:
    """The packets of one source, in transmission order."""

    unit_indices: IntArray
    send_s: FloatArray
    arrival_s: FloatArray


@dataclass(frozen=True, eq=False)
class MediaFlow:
    """A flow that is played out."""

    name: str
    medium: str
    sources: list[MediaPackets]


def extract_media_flows(log: PacketLog, flows: Sequence[FlowConfig]) -> list[MediaFlow]:
    """Extract the packets of the flows that have frames or a `medium`."""
    frame_indices = {video.source_id: video.frames.frame_indices for video in log.videos}
    media_flows = []
    for flow_index, flow in enumerate(flows):
        sources = []
        for source_id in np.flatnonzero(log.source_flows == flow_index).tolist():
            if not flow.medium and source_id not in frame_indices:
                continue
            indices = np.flatnonzero(log.source_ids == source_id)
            if indices.size:
                unit_indices = frame_indices.get(source_id, np.arange(indices.size))
                sources.append(MediaPackets(unit_indices, log.send_s[indices], log.arrival_s[indices]))
        if sources:
            media_flows.append(MediaFlow(flow.name, flow.medium or "video", sources))
    return media_flows


def compare_schemes(media_flows: Sequence[MediaFlow], buffers_ms: Sequence[float], haptic_ms: float) -> pd.DataFrame:
    """Play every flow out under each scheme and buffering time. MAB applies only if there is a haptic flow."""
    media = [flow.medium for flow in media_flows]
    schemes = ("BUF", "MAB") if "haptic" in media else ("BUF",)
    reference_index = media.index("video") if "video" in media else 0
    rows = []
    for scheme in schemes:
        for buffer_ms in buffers_ms:
            flow_statistics = [
                _play_out_flow(flow, haptic_ms if scheme == "MAB" and flow.medium == "haptic" else buffer_ms)
                for flow in media_flows
            ]
            reference_delay_ms = flow_statistics[reference_index]["output_delay_ms"]
            for flow, statistics in zip(media_flows, flow_statistics, strict=True):
                keys = {"scheme": scheme, "buffer_ms": buffer_ms, "flow": flow.name, "medium": flow.medium}
                rows.append({**keys, **statistics, "skew_ms": statistics["output_delay_ms"] - reference_delay_ms})
    return pd.DataFrame(rows)


def _play_out_flow(flow: MediaFlow, buffer_ms: float) -> dict[str, float]:
    """Average the statistics of `play_out_source` over the sources of `flow`."""
    table = pd.DataFrame([play_out_source(packets, buffer_ms / 1000) for packets in flow.sources])
    return dict(zip(table.columns, table.mean(), strict=True))


def play_out_source(packets: MediaPackets, buffer_s: float) -> dict[str, float]:
    """Output each unit at its deadline with the slices that have arrived, and compute the statistics.

    A unit that has no slice by its deadline is output when one arrives, unless a later unit has been output by then.
    """
    unit_indices = packets.unit_indices
    first_packets = np.flatnonzero(np.diff(unit_indices, prepend=-1))
    generation_s = packets.send_s[first_packets]
    deadline_s = generation_s + buffer_s
    first_arrival_s = np.nan_to_num(np.fmin.reduceat(packets.arrival_s, first_packets), nan=np.inf)
    output_s = np.maximum(deadline_s, first_arrival_s)
    earliest_later_output_s = np.minimum.accumulate(output_s[::-1])[::-1]
    is_output = (output_s <= earliest_later_output_s) & np.isfinite(output_s)
    is_slice_output = is_output[unit_indices] & (packets.arrival_s <= output_s[unit_indices])
    is_late = is_output & (first_arrival_s > deadline_s)
    return {
        "slice_arrival_ratio": is_slice_output.mean(),
        "units_late": is_late.mean(),
        "units_dropped": 1 - is_output.mean(),
        "output_delay_ms": 1000 * (output_s - generation_s)[is_output].mean() if is_output.any() else np.nan,
    }
