"""The event loop of the bottleneck.

The packets of open-loop sources are known in advance and sorted, so only TCP needs an event heap. TCP's packets are
appended after them, in the spare capacity of the same arrays.
"""

import heapq

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import inline_kernel, kernel
from qoelab.network._kernels.links import compute_trace_finish_time, sample_loss_gap, sample_state_length
from qoelab.network._kernels.queues import (
    decide_active_drop,
    mark_idle_queues,
    select_by_priority,
    select_by_round_robin,
)
from qoelab.network._kernels.records import DROP_TAIL, WRED, WRED_NS2, Record, RecordArray
from qoelab.network._kernels.tcp import NO_SEGMENT, handle_ack, handle_timer, receive_segment, take_next_segment

#: The rows of `times_s`: a packet leaves its source, reaches the queue, leaves the queue, and reaches its receiver.
SEND, ENQUEUE, DEQUEUE, ARRIVAL = range(4)
#: The rows of `attributes`.
SIZE, SOURCE, CLASS = range(3)
#: Returned in place of a packet count if TCP needs more than the spare capacity.
CAPACITY_EXCEEDED = -1

_NO_PACKET = -1
_ENQUEUE_EVENT, _ACK_EVENT, _TIMER_EVENT = range(3)

#: The time, the event type, the index of the packet or the connection, and an ACK number.
type Event = tuple[float, int, int, int]


@kernel
def _create_tcp_state(connections: RecordArray) -> tuple[list[Event], BoolArray]:
    """Create the event heap, with the start of each connection and a sentinel, and the receivers' rings."""
    events = [(np.inf, 0, 0, 0)]
    ring_size = 1
    for index in range(len(connections)):
        heapq.heappush(events, (connections[index].start_s, _TIMER_EVENT, index, 0))
        ring_size = max(ring_size, connections[index].max_window + 1)
    return events, np.zeros((len(connections), ring_size), np.bool_)


@kernel
def _handle_tcp_event(
    event: Event,
    network: Record,
    connections: RecordArray,
    events: list[Event],
    times_s: FloatArray,
    attributes: IntArray,
    tcp_segments: IntArray,
    packet_count: int,
) -> int:
    """Pass an ACK or a timer event to its sender, and append the segments that it sends. Return the packet count."""
    now_s, event_type, connection_index, ack_number = event
    tcp = connections[connection_index]
    segment = NO_SEGMENT
    if event_type == _ACK_EVENT:
        segment = handle_ack(tcp, ack_number, now_s)
    else:
        handle_timer(tcp, now_s)
    # Most ACKs only postpone the deadline, so the pending event is left to fire early and be scheduled again.
    if tcp.timer_event_s <= now_s or tcp.timeout_deadline_s < tcp.timer_event_s:
        tcp.timer_event_s = tcp.timeout_deadline_s
        heapq.heappush(events, (tcp.timer_event_s, _TIMER_EVENT, connection_index, 0))

    capacity = times_s.shape[1]
    open_loop_count = capacity - len(tcp_segments)
    if segment == NO_SEGMENT:
        segment = take_next_segment(tcp, now_s)
    while segment != NO_SEGMENT:
        if packet_count == capacity:
            return CAPACITY_EXCEEDED
        packet = packet_count
        tcp.access_free_s = max(tcp.access_free_s, now_s) + 8 * tcp.size_bytes / network.access_rate_bps
        times_s[SEND, packet] = now_s
        times_s[ENQUEUE, packet] = tcp.access_free_s + network.access_delay_s
        attributes[SIZE, packet] = tcp.size_bytes
        attributes[SOURCE, packet] = tcp.source_id
        attributes[CLASS, packet] = tcp.class_index
        tcp_segments[packet - open_loop_count, 0] = connection_index
        tcp_segments[packet - open_loop_count, 1] = segment
        heapq.heappush(events, (times_s[ENQUEUE, packet], _ENQUEUE_EVENT, packet, 0))
        packet_count += 1
        segment = take_next_segment(tcp, now_s)
    return packet_count


@inline_kernel
def _advance_loss_model(network: Record, state: tuple[bool, int, int]) -> tuple[bool, tuple[bool, int, int]]:
    """Return whether the next packet is lost, and the new `state`.

    The state is whether the model is in its bad state, the packets left in that state, and those left before a loss.
    Drawing run lengths needs far fewer random numbers than one draw a packet.
    """
    is_bad_state, state_length, loss_gap = state
    if not state_length:
        is_bad_state = not is_bad_state
        state_length = sample_state_length(network, is_bad_state)
        loss_gap = sample_loss_gap(network, is_bad_state)
    is_lost = loss_gap == 0
    loss_gap = sample_loss_gap(network, is_bad_state) if is_lost else loss_gap - 1
    return is_lost, (is_bad_state, state_length - 1, loss_gap)


@inline_kernel
def _admit_packet(network: Record, queue: Record, traffic_class: Record, now_s: float, is_link_idle: bool) -> bool:
    """Apply the drop policy of `queue` to an arrival, and return whether the packet may enter."""
    if queue.policy == DROP_TAIL:
        return bool(queue.length < network.limit_packets)
    is_dropped = decide_active_drop(queue, traffic_class, now_s, network.limit_packets, network.packet_rate)
    if is_dropped and queue.policy == WRED and is_link_idle:
        queue.idle_since_s = now_s
    return not is_dropped


@inline_kernel
def _push_packet(queue: Record, traffic_class: Record, successors: IntArray, packet: int) -> None:
    """Append `packet` to the linked list of `queue`."""
    if queue.length:
        successors[queue.tail] = packet
    else:
        queue.head = packet
    queue.tail = packet
    queue.length += 1
    traffic_class.queued_count += 1


@inline_kernel
def _pop_packet(queue: Record, traffic_class: Record, successor: int, now_s: float) -> None:
    """Remove the head of `queue`, which is of `traffic_class` and is followed by `successor`."""
    queue.head = successor
    queue.length -= 1
    traffic_class.queued_count -= 1
    if queue.policy == WRED_NS2 and not traffic_class.queued_count:
        queue.idle_since_s = now_s


@kernel
def run_event_loop(
    network_array: RecordArray,
    queues: RecordArray,
    classes: RecordArray,
    connections: RecordArray,
    rate_ends_s: FloatArray,
    rates_bps: FloatArray,
    times_s: FloatArray,
    attributes: IntArray,
    open_loop_count: int,
    source_count: int,
) -> int:
    """Fill in the dequeue and arrival times, NaN for a lost packet. Return the packet count, or `CAPACITY_EXCEEDED`.

    The first `open_loop_count` columns of `times_s` and `attributes` are sorted by enqueue time. Each iteration
    handles one event and then, if the link is idle, starts the next transmission.
    """
    network = network_array[0]
    np.random.seed(network.seed)
    enqueue_s = times_s[ENQUEUE]
    dequeue_s = times_s[DEQUEUE]
    arrival_s = times_s[ARRIVAL]
    size_bytes = attributes[SIZE]
    source_ids = attributes[SOURCE]
    class_indices = attributes[CLASS]

    successors = np.empty(len(enqueue_s), np.int32)
    egress_free_s = np.zeros(source_count)
    tcp_segments = np.empty((len(enqueue_s) - open_loop_count, 2), np.int64)  # the connection and the segment number
    events, receiver_rings = _create_tcp_state(connections)
    next_event_s = events[0][0]
    packet_count = open_loop_count
    next_open_loop_packet = 0

    link_packet = _NO_PACKET
    link_start_s = 0.0
    link_free_s = np.inf
    queue_index = 1 % len(queues)  # ns-2 starts its first round at the second queue
    credit = queues[queue_index].weight - 1
    # The first packet switches the state, so the opposite of a stationary state is drawn.
    is_bad_state = np.random.random() * (network.good_to_bad + network.bad_to_good) >= network.good_to_bad
    loss_state = (is_bad_state, 0, 0)

    while True:
        packet = next_open_loop_packet if next_open_loop_packet < open_loop_count else _NO_PACKET
        now_s = enqueue_s[packet] if packet >= 0 else np.inf
        is_departure = link_free_s < min(now_s, next_event_s)
        if not is_departure and link_free_s == now_s and packet >= 0:
            # As in ns-2, of two simultaneous events the one that was scheduled first runs first.
            access_start_s = now_s - network.access_delay_s - 8 * size_bytes[packet] / network.access_rate_bps
            is_departure = link_start_s < access_start_s

        if is_departure:
            now_s = link_free_s
            packet = link_packet
            link_packet = _NO_PACKET
            link_free_s = np.inf
            is_lost, loss_state = _advance_loss_model(network, loss_state)
            if not is_lost:
                source_id = source_ids[packet]
                egress_start_s = max(egress_free_s[source_id], now_s + network.bottleneck_delay_s)
                egress_free_s[source_id] = egress_start_s + 8 * size_bytes[packet] / network.egress_rate_bps
                arrival_s[packet] = egress_free_s[source_id] + network.egress_delay_s
                if packet >= open_loop_count:
                    connection = tcp_segments[packet - open_loop_count, 0]
                    segment = tcp_segments[packet - open_loop_count, 1]
                    ack_number = receive_segment(connections[connection], receiver_rings[connection], segment)
                    ack_s = arrival_s[packet] + network.ack_delay_s
                    heapq.heappush(events, (ack_s, _ACK_EVENT, connection, ack_number))
                    next_event_s = events[0][0]
        else:
            if now_s <= next_event_s:
                if packet < 0:
                    return packet_count
                next_open_loop_packet += 1
            else:
                event = heapq.heappop(events)
                now_s, event_type, packet, _ = event
                if event_type != _ENQUEUE_EVENT and now_s < network.duration_s:
                    packet_count = _handle_tcp_event(
                        event, network, connections, events, times_s, attributes, tcp_segments, packet_count
                    )
                    if packet_count == CAPACITY_EXCEEDED:
                        return CAPACITY_EXCEEDED
                next_event_s = events[0][0]
                if event_type != _ENQUEUE_EVENT:
                    continue
            dequeue_s[packet] = np.nan
            arrival_s[packet] = np.nan
            traffic_class = classes[class_indices[packet]]
            queue = queues[traffic_class.queue_index]
            if _admit_packet(network, queue, traffic_class, now_s, link_packet < 0):
                _push_packet(queue, traffic_class, successors, packet)
            if link_packet >= 0:
                continue

        if network.is_round_robin:
            queue_index, credit = select_by_round_robin(queues, queue_index, credit)
        else:
            queue_index = select_by_priority(queues)
        mark_idle_queues(queues, now_s)
        queue = queues[queue_index]
        if queue.length:
            link_packet = queue.head
            link_start_s = now_s
            dequeue_s[link_packet] = now_s
            _pop_packet(queue, classes[class_indices[link_packet]], successors[link_packet], now_s)
            bit_count = 8.0 * size_bytes[link_packet]
            if len(rates_bps) == 1:
                link_free_s = now_s + bit_count / rates_bps[0]
            else:
                link_free_s = compute_trace_finish_time(now_s, bit_count, rate_ends_s, rates_bps, network.rate_start_s)
