"""The result of `simulate`, and of `analyze` on packet logs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.result import Result
from qoelab.network._algorithms.flow_statistics import count_timely_packets, summarize_flows
from qoelab.network._algorithms.packets import PacketLog
from qoelab.network._algorithms.video_statistics import VideoStatistics, compute_video_statistics
from qoelab.network._options.scenario import FRAME_TYPE_NAMES

type TrafficKind = Literal["simulation", "packet_table", "evalvid", "ns2"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Traffic(Result):
    """The outcome of each simulated or recorded packet, and its statistics by flow and by video frame.

    Attributes
    ----------
    duration_s : float
        The time over which throughput is averaged.
    buffer_ms : float or None
        The delay above which a video packet counts as lost.
    """

    kind: TrafficKind
    log: PacketLog
    scenario_name: str = ""
    buffer_ms: float | None = None
    deadlines_s: Sequence[float] = ()
    goodput_bps: Mapping[str, float] = field(default_factory=dict)

    @property
    def duration_s(self) -> float:
        return self.log.duration_s

    @cached_property
    def flows(self) -> pd.DataFrame:
        """By ``name``: ``sent``, ``lost``, ``loss``, ``mean_delay_s``, ``jitter_s`` and ``throughput_bps``."""
        columns = summarize_flows(self.log)
        if self.goodput_bps:
            columns["goodput_bps"] = np.array([self.goodput_bps.get(name, np.nan) for name in self.log.flow_names])
        for deadline_s in self.deadlines_s:
            timely_counts = count_timely_packets(self.log, deadline_s)
            columns[f"within_{1000 * deadline_s:g}ms"] = timely_counts / np.maximum(columns["sent"], 1)
        return pd.DataFrame({"name": self.log.flow_names, **columns}, copy=False)

    @cached_property
    def packets(self) -> pd.DataFrame:
        """``flow``, ``packet``, ``send_s``, ``size_bytes`` and ``arrival_s``, which is empty for a lost packet."""
        log = self.log
        flow_count = len(log.flow_names)
        index_dtype = np.min_scalar_type(-flow_count)  # a stable sort of up to 16 bits is a radix sort
        flow_indices: IntArray = log.source_flows.astype(index_dtype)[log.source_ids]
        has_several_sources = len(log.source_flows) > flow_count
        order = np.lexsort((log.send_s, flow_indices)) if has_several_sources else flow_indices.argsort(kind="stable")
        packet_counts = np.bincount(flow_indices, minlength=flow_count)
        flow_offsets = (np.cumsum(packet_counts) - packet_counts).astype(np.int32)
        columns = {
            "flow": pd.Categorical.from_codes(flow_indices[order], pd.Index(log.flow_names)),
            "packet": np.arange(len(order), dtype=np.int32) - np.repeat(flow_offsets, packet_counts),
            "send_s": log.send_s[order],
            "size_bytes": log.size_bytes[order],
            "arrival_s": log.arrival_s[order],
        }
        return pd.DataFrame(columns, copy=False)

    @cached_property
    def video_statistics(self) -> dict[str, VideoStatistics]:
        """The statistics of each video flow, by name."""
        buffer_s = math.inf if self.buffer_ms is None else self.buffer_ms / 1000
        return compute_video_statistics(self.log, buffer_s)

    @property
    def video(self) -> pd.DataFrame:
        """For each video ``flow``: packet and frame loss by type, ``decodable_frame_rate`` and ``qibf``."""
        return pd.DataFrame([{"flow": name, **video.summary} for name, video in self.video_statistics.items()])

    @property
    def modes(self) -> pd.DataFrame:
        """Loss and delay in each of Evalvid's modes: by packet, by a frame's first packet, and by all its packets."""
        rows = [
            {"flow": name, "mode": mode, **statistics}
            for name, video in self.video_statistics.items()
            for mode, statistics in video.modes.items()
        ]
        return pd.DataFrame(rows)

    @property
    def frame_types(self) -> pd.DataFrame:
        """The columns of `flows` for the packets of each frame ``type``, and its ``frame_loss``."""
        tables = [
            pd.DataFrame({"flow": name, "type": FRAME_TYPE_NAMES, **video.frame_types})
            for name, video in self.video_statistics.items()
        ]
        if not tables:
            return pd.DataFrame()
        table = pd.concat(tables)
        return table[table["sent"] > 0].reset_index(drop=True)
