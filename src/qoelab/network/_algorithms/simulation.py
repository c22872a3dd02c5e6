"""Simulation of a dumbbell network: an access link for each source, one bottleneck, and an egress link for each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.network._algorithms.packets import PacketLog, PacketTrace
from qoelab.network._algorithms.workload import SourceSet, Workload, collect_workload_notes, create_sources
from qoelab.network._kernels import records
from qoelab.network._kernels.event_loop import (
    ARRIVAL,
    CAPACITY_EXCEEDED,
    CLASS,
    DEQUEUE,
    ENQUEUE,
    SEND,
    SIZE,
    SOURCE,
    run_event_loop,
)
from qoelab.network._kernels.links import compute_fifo_arrivals
from qoelab.network._kernels.records import RecordArray
from qoelab.network._options.bottleneck import ClassQueueConfig, LinkConfig, QueueConfig, RedThresholds
from qoelab.network._options.scenario import HEADER_BYTES, MAX_SOURCE_COUNT, ScenarioConfig

#: TCP sends what the bottleneck carries, plus retransmissions and the packets that fill its queue.
_TCP_CAPACITY_FACTOR = 1.2
_TCP_EXTRA_PACKETS = 5000


@dataclass(frozen=True, eq=False)
class RateSchedule:
    """The rate of the bottleneck. Each of `rates_bps` holds until the same element of `ends_s`; the schedule loops."""

    ends_s: FloatArray
    rates_bps: FloatArray
    mean_bps: float


@dataclass(frozen=True, eq=False)
class SimulationOutput:
    """The outcome of one run."""

    log: PacketLog
    goodput_bps: dict[str, float]  #: by the name of each TCP flow
    notes: list[str]


def simulate_workload(
    config: ScenarioConfig, workload: Workload, rate: RateSchedule, file_traces: Mapping[str, PacketTrace], seed: int
) -> SimulationOutput:
    """Simulate every packet of `workload` on the links of `config`."""
    tcp_capacity = _estimate_tcp_packets(workload, config.access, rate.mean_bps)
    workload.check_packet_count(tcp_capacity + workload.estimate_open_loop_packets())
    rng = np.random.default_rng(seed)
    sources = create_sources(workload, config.bottleneck.queue, file_traces, rng)
    network = _build_network_record(config, workload.duration_s, rate.mean_bps, seed=int(rng.integers(2**32)))

    # The kernel cannot grow its arrays, so the run is repeated with more capacity if TCP fills them.
    while True:
        times_s, attributes = _merge_sources(sources, tcp_capacity, config.access)
        queues, classes = _build_queue_records(config.bottleneck.queue)
        connections = np.concatenate([np.zeros(0, records.TCP_DTYPE), *sources.connections])
        packet_count = run_event_loop(
            network,
            queues,
            classes,
            connections,
            rate.ends_s,
            rate.rates_bps,
            times_s,
            attributes,
            sources.open_loop_packet_count,
            len(sources.source_flows),
        )
        if packet_count != CAPACITY_EXCEEDED:
            break
        tcp_capacity *= 2
        workload.check_packet_count(sources.open_loop_packet_count + tcp_capacity)

    log = _build_log(workload, sources, times_s[:, :packet_count], attributes[:, :packet_count])
    goodput_bps = _compute_goodput(workload, log, connections)
    return SimulationOutput(log, goodput_bps, collect_workload_notes(workload, sources, config, rate.mean_bps))


def _estimate_tcp_packets(workload: Workload, access: LinkConfig, bottleneck_rate_bps: float) -> int:
    """Estimate an upper bound of the packets that all TCP flows send."""
    segment_sizes = [flow.size_bytes for flow in workload.flows if flow.type == "tcp"]
    if not segment_sizes:
        return 0
    max_rate_bps = min(bottleneck_rate_bps, MAX_SOURCE_COUNT * access.rate_bps)
    return int(_TCP_CAPACITY_FACTOR * workload.duration_s * max_rate_bps / 8 / min(segment_sizes)) + _TCP_EXTRA_PACKETS


def _build_network_record(config: ScenarioConfig, duration_s: float, mean_rate_bps: float, seed: int) -> RecordArray:
    access = config.access
    bottleneck = config.bottleneck
    egress = config.egress
    # ACKs return over uncongested links with the same rates and delays.
    ack_transmission_s = sum(8 * HEADER_BYTES / rate for rate in (access.rate_bps, mean_rate_bps, egress.rate_bps))
    return records.create_record(
        records.NETWORK_DTYPE,
        limit_packets=bottleneck.queue.limit_packets,
        is_round_robin=bottleneck.queue.scheduler == "wrr",
        seed=seed,
        duration_s=duration_s,
        access_rate_bps=access.rate_bps,
        access_delay_s=access.delay_s,
        bottleneck_delay_s=bottleneck.delay_s,
        egress_rate_bps=egress.rate_bps,
        egress_delay_s=egress.delay_s,
        packet_rate=mean_rate_bps / 8 / bottleneck.queue.mean_packet_bytes,
        ack_delay_s=ack_transmission_s + access.delay_s + bottleneck.delay_s + egress.delay_s,
        rate_start_s=bottleneck.rate_start_s,
        **bottleneck.loss_model._asdict(),
    )


def _build_queue_records(config: QueueConfig) -> tuple[RecordArray, RecordArray]:
    """Build the initial state of the queues and of the traffic classes. A classless discipline has one of each."""
    queues = np.zeros(len(config.queues) or 1, records.QUEUE_DTYPE)
    classes = np.zeros(len(config.classes) or 1, records.CLASS_DTYPE)
    profiles: list[RedThresholds]
    if config.queues:
        queues["policy"] = [_get_drop_policy(queue) for queue in config.queues]
        queues["weight"] = [queue.weight for queue in config.queues]
        queues["average_weight"] = [queue.avg_weight for queue in config.queues]
        classes["queue_index"] = [index for index, queue in enumerate(config.queues) for _ in queue.classes]
        profiles = [*config.classes]
    else:
        queues["policy"] = records.RED if config.type == "red" else records.DROP_TAIL
        queues["weight"] = 1
        queues["average_weight"] = config.avg_weight
        queues["is_gentle"] = config.gentle
        profiles = [config]
    classes["min_threshold"] = [profile.min_th or 0 for profile in profiles]
    classes["max_threshold"] = [profile.max_th or 0 for profile in profiles]
    classes["max_probability"] = [profile.max_p for profile in profiles]
    return queues, classes


def _get_drop_policy(queue: ClassQueueConfig) -> int:
    if queue.drop == "droptail":
        return records.DROP_TAIL
    return records.WRED_NS2 if queue.idle_rule == "ns2" else records.WRED


def _merge_sources(sources: SourceSet, tcp_capacity: int, access: LinkConfig) -> tuple[FloatArray, IntArray]:
    """Pass the open-loop packets over their access links, and sort them by the time at which they reach the queue.

    To halve the peak memory, the unsorted values are kept in the two rows of times that the event loop fills later.
    """
    packet_count = sources.open_loop_packet_count
    times_s = np.empty((4, packet_count + tcp_capacity))
    attributes = np.empty((3, packet_count + tcp_capacity), np.int32)
    unsorted_send_s = times_s[DEQUEUE]
    unsorted_enqueue_s = times_s[ARRIVAL]
    spans = []
    offset = 0
    for source in sources.open_loop:
        span = slice(offset, offset + len(source.trace))
        spans.append(span)
        offset = span.stop
        np.add(source.trace.send_s, source.start_s, out=unsorted_send_s[span])
        attributes[SIZE, span] = source.trace.size_bytes
        compute_fifo_arrivals(
            unsorted_send_s[span], attributes[SIZE, span], access.rate_bps, access.delay_s, unsorted_enqueue_s[span]
        )
    order = np.argsort(unsorted_enqueue_s[:packet_count], kind="stable")
    # With mode="clip", `take` writes to `out` without an intermediate buffer.
    unsorted_send_s.take(order, out=times_s[SEND, :packet_count], mode="clip")
    unsorted_enqueue_s.take(order, out=times_s[ENQUEUE, :packet_count], mode="clip")

    unsorted_attributes = times_s[DEQUEUE:].view(np.int32).reshape(4, -1)
    for source, span in zip(sources.open_loop, spans, strict=True):
        unsorted_attributes[SIZE, span] = source.trace.size_bytes
        unsorted_attributes[SOURCE, span] = source.source_id
        unsorted_attributes[CLASS, span] = source.class_indices
    for row in (SIZE, SOURCE, CLASS):
        unsorted_attributes[row].take(order, out=attributes[row, :packet_count], mode="clip")
    return times_s, attributes


def _build_log(workload: Workload, sources: SourceSet, times_s: FloatArray, attributes: IntArray) -> PacketLog:
    return PacketLog(
        send_s=times_s[SEND],
        arrival_s=times_s[ARRIVAL],
        size_bytes=attributes[SIZE],
        source_ids=attributes[SOURCE],
        source_flows=np.array(sources.source_flows),
        flow_names=[flow.name for flow in workload.flows],
        duration_s=workload.duration_s,
        videos=tuple(sources.videos),
        enqueue_s=times_s[ENQUEUE],
        dequeue_s=times_s[DEQUEUE],
    )


def _compute_goodput(workload: Workload, log: PacketLog, connections: RecordArray) -> dict[str, float]:
    """Compute the rate at which each TCP flow delivered distinct payload bits."""
    if not len(connections):
        return {}
    connection_bits = connections["delivered_count"] * (connections["size_bytes"] - HEADER_BYTES) * 8
    flow_bits = np.bincount(log.source_flows[connections["source_id"]], connection_bits, len(workload.flows))
    return {
        flow.name: bit_count / workload.duration_s
        for flow, bit_count in zip(workload.flows, flow_bits, strict=True)
        if flow.type == "tcp"
    }
