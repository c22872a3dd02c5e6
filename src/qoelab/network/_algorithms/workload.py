"""The traffic that a run offers to the network: its flows, and the packets or TCP state of each source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.network import _notes
from qoelab.network._algorithms.packets import PacketTrace, VideoSource
from qoelab.network._algorithms.sources import estimate_packet_count, generate_trace
from qoelab.network._kernels.records import RecordArray
from qoelab.network._kernels.tcp import create_connection
from qoelab.network._options.bottleneck import QueueConfig
from qoelab.network._options.scenario import FRAME_TYPE_NAMES, FlowConfig, ScenarioConfig

MAX_PACKET_COUNT = 50_000_000

_NO_CLASS = -1
#: A trace that ends before this fraction of the run has a throughput far below its rate.
_MIN_TRACE_COVERAGE = 0.8
#: Keeps the duration of a one-frame clip positive.
_MIN_DURATION_S = 1e-9


@dataclass(frozen=True, eq=False)
class Workload:
    """The flows of a run, which differ from the scenario's if a clip replaces one of them."""

    label: str  #: the scenario, as messages name it
    flows: list[FlowConfig]
    duration_s: float
    clip_flow: FlowConfig | None = None
    clip_trace: PacketTrace | None = None

    @property
    def background_flows(self) -> list[FlowConfig]:
        """The flows other than the clip's."""
        return [flow for flow in self.flows if flow is not self.clip_flow]

    def estimate_open_loop_packets(self) -> float:
        """Estimate the packets of the generated flows, before memory is allocated for them."""
        return sum(estimate_packet_count(flow, self.duration_s) for flow in self.background_flows)

    def check_packet_count(self, packet_count: float) -> None:
        """Raise `InputError` if `packet_count` exceeds `MAX_PACKET_COUNT`."""
        if packet_count > MAX_PACKET_COUNT:
            raise InputError(
                f"{self.label} would send about {packet_count:,.0f} packets, and the limit is {MAX_PACKET_COUNT:,}. "
                "Shorten duration_s, or lower the rates."
            )


@dataclass(frozen=True, eq=False)
class OpenLoopSource:
    """A source whose packets are known before the simulation."""

    source_id: int
    start_s: float
    trace: PacketTrace
    class_indices: IntArray | int  #: for each packet, or one for all


@dataclass
class SourceSet:
    """All sources of a run."""

    source_flows: list[int] = field(default_factory=list)  #: the flow index of each source
    open_loop: list[OpenLoopSource] = field(default_factory=list)
    open_loop_packet_count: int = 0
    connections: list[RecordArray] = field(default_factory=list)
    videos: list[VideoSource] = field(default_factory=list)


def build_workload(config: ScenarioConfig, label: str, clip_trace: PacketTrace | None = None) -> Workload:
    """Select the flows of a run. A clip replaces the first flow with frames, and the run then lasts as long as it."""
    if clip_trace is None:
        if not config.flows:
            raise InputError(f"{label} has no flows. Add some, or transmit a clip through it with `send`.")
        return Workload(label, config.flows, config.duration_s)
    assert clip_trace.frames is not None
    flows, clip_flow = _insert_clip_flow(config, label)
    last_frame_index = max(clip_trace.frames.frame_indices[-1], 1)
    clip_duration_s = clip_trace.send_s[-1] * (1 + 1 / last_frame_index)  # the last frame lasts one interval
    return Workload(label, flows, clip_flow.start_s + clip_duration_s + _MIN_DURATION_S, clip_flow, clip_trace)


def _insert_clip_flow(config: ScenarioConfig, label: str) -> tuple[list[FlowConfig], FlowConfig]:
    """Return the flows of a run with a clip, and the one among them that carries it."""
    for index, flow in enumerate(config.flows):
        if flow.has_frames:
            replacements = [flow.model_copy(update={"count": 1})]
            if flow.count > 1:
                # The clip's statistics must cover its own packets only, so the other sources form a new flow.
                update = {"name": f"{flow.name}_others", "count": flow.count - 1}
                replacements.append(flow.model_copy(update=update | {"start_s": flow.start_s + flow.stagger_s}))
            return [*config.flows[:index], *replacements, *config.flows[index + 1 :]], replacements[0]
    if config.bottleneck.queue.queues or any(flow.name == "video" for flow in config.flows):
        raise InputError(
            f'{label} has no flow of type "video" for the clip to replace and take its class from. Add one.'
        )
    clip_flow = FlowConfig.model_validate({"name": "video", "type": "video", "rate_bps": 1e6})
    return [clip_flow, *config.flows], clip_flow


def create_sources(
    workload: Workload, queue: QueueConfig, file_traces: Mapping[str, PacketTrace], rng: np.random.Generator
) -> SourceSet:
    """Create `count` sources for each flow. `file_traces` holds the content of each `file` that a flow names."""
    sources = SourceSet()
    for flow_index, flow in enumerate(workload.flows):
        class_by_frame_type = _find_class_indices(flow, queue)
        for copy_index in range(flow.count):
            source_id = len(sources.source_flows)
            start_s = flow.start_s + copy_index * flow.stagger_s
            sources.source_flows.append(flow_index)
            if flow.type == "tcp":
                sources.connections.append(
                    create_connection(
                        source_id, class_by_frame_type[0], flow.size_bytes, flow.max_window_packets, start_s
                    )
                )
                continue
            if flow is workload.clip_flow and workload.clip_trace is not None:
                trace = workload.clip_trace
            elif flow.type == "trace":
                trace = file_traces[flow.file].truncate_at(workload.duration_s - start_s)
            else:
                trace = generate_trace(flow, workload.duration_s - start_s, rng)
            class_indices = _assign_classes(trace, flow, class_by_frame_type, workload.label)
            sources.open_loop.append(OpenLoopSource(source_id, start_s, trace, class_indices))
            sources.open_loop_packet_count += len(trace)
            workload.check_packet_count(sources.open_loop_packet_count)
            if trace.frames is not None and len(trace):
                sources.videos.append(VideoSource(flow_index, source_id, trace.frames))
    return sources


def _find_class_indices(flow: FlowConfig, queue: QueueConfig) -> list[int]:
    """Return the class index of the flow's I, P and B frames, with `_NO_CLASS` where it names none."""
    if not queue.queues:
        return [0] * len(FRAME_TYPE_NAMES)
    indices = [queue.find_class_index(flow.get_class_name(frame_type)) for frame_type in FRAME_TYPE_NAMES]
    return [_NO_CLASS if index is None else index for index in indices]


def _assign_classes(trace: PacketTrace, flow: FlowConfig, class_by_frame_type: list[int], label: str) -> IntArray | int:
    """Return the class index of each packet of `trace`, or one index for all."""
    if not len(trace) or not isinstance(flow.class_, dict):
        return class_by_frame_type[0]
    if trace.frames is not None:
        frame_classes: IntArray = np.array(class_by_frame_type)[trace.frames.frame_types]
        if frame_classes.min() != _NO_CLASS:
            return frame_classes[trace.frames.frame_indices]
    raise InputError(f"{label}: flow {flow.name!r} needs a class for the frame type of each of its packets.")


def collect_workload_notes(
    workload: Workload, sources: SourceSet, config: ScenarioConfig, bottleneck_rate_bps: float
) -> list[str]:
    """Create notes on the flows that do not behave as their settings suggest."""
    notes: list[str] = []
    duration_s = workload.duration_s
    first_sources = {sources.source_flows[source.source_id]: source for source in reversed(sources.open_loop)}
    for flow_index, flow in enumerate(workload.flows):
        if flow.type == "trace" and flow is not workload.clip_flow:
            source = first_sources[flow_index]
            last_send_s = source.start_s + source.trace.send_s[-1] if len(source.trace) else 0.0
            if last_send_s < _MIN_TRACE_COVERAGE * duration_s:
                notes.append(_notes.note_short_trace(flow=flow.name, last_send_s=last_send_s, duration_s=duration_s))

    late_flows = [flow.name for flow in workload.flows if flow.start_s >= duration_s]
    if late_flows:
        notes.append(_notes.note_late_flows(flows=late_flows, duration_s=duration_s))
    edge_rate_bps = min(config.access.rate_bps, config.egress.rate_bps)
    limited_flows = [
        flow.name
        for flow in workload.flows
        if flow.type != "trace" and (bottleneck_rate_bps if flow.type == "tcp" else flow.rate_bps) > edge_rate_bps
    ]
    if limited_flows:
        notes.append(_notes.note_edge_link_limit(flows=limited_flows, rate_bps=edge_rate_bps))
    generated_videos = [flow.name for flow in workload.background_flows if flow.type == "video"]
    if generated_videos:
        notes.append(_notes.note_simulated_frame_sizes(flows=generated_videos))
    return notes
