"""Drop policies and schedulers, with ns-2's conventions for limits, RED, weighted RED and round robin."""

import math

import numpy as np

from qoelab.core.execution.jit import inline_kernel, kernel
from qoelab.network._kernels.records import RED, WRED, WRED_NS2, Record, RecordArray


@kernel
def _update_average_length(queue: Record, now_s: float, packet_rate: float) -> None:
    """Update the moving average of the queue length, decayed as if packets had found it empty while it was idle."""
    if not math.isnan(queue.idle_since_s):
        idle_packets = math.floor((now_s - queue.idle_since_s) * packet_rate)
        queue.average_length *= (1 - queue.average_weight) ** idle_packets
    queue.average_length = (1 - queue.average_weight) * queue.average_length + queue.average_weight * queue.length


@kernel
def _interpolate_drop_probability(traffic_class: Record, average_length: float) -> float:
    """Compute the base drop probability, which rises linearly between the thresholds."""
    threshold_range: float = traffic_class.max_threshold - traffic_class.min_threshold
    if threshold_range <= 0:
        return 0.0
    excess_length: float = average_length - traffic_class.min_threshold
    max_probability: float = traffic_class.max_probability
    return max_probability * excess_length / threshold_range


@kernel
def _decide_red_drop(queue: Record, traffic_class: Record) -> bool:
    """Decide an early drop by RED (Floyd and Jacobson 1993)."""
    average_length = queue.average_length
    if average_length < traffic_class.min_threshold or queue.length <= 1:
        queue.is_above_threshold = 0
        return False
    if average_length >= traffic_class.max_threshold * (1 + queue.is_gentle):
        return True
    if not queue.is_above_threshold:
        queue.is_above_threshold = 1
        traffic_class.packets_since_drop = 1
        return False
    if average_length < traffic_class.max_threshold:
        probability = _interpolate_drop_probability(traffic_class, average_length)
    else:  # gentle RED rises to 1 at twice the upper threshold
        excess_ratio = average_length / traffic_class.max_threshold - 1
        probability = traffic_class.max_probability + (1 - traffic_class.max_probability) * excess_ratio
    return bool(np.random.random() * (1 - traffic_class.packets_since_drop * probability) < probability)


@kernel
def _decide_wred_drop(queue: Record, traffic_class: Record) -> bool:
    """Decide an early drop by the thresholds of the packet's class."""
    if queue.average_length <= traffic_class.min_threshold:
        traffic_class.packets_since_drop = -1
        return False
    if queue.average_length > traffic_class.max_threshold:
        return True
    probability = _interpolate_drop_probability(traffic_class, queue.average_length)
    denominator = 1 - traffic_class.packets_since_drop * probability
    is_selected = np.random.random() * denominator < probability
    # With a negative denominator the textbook algorithm always drops, and ns-2 never does.
    return bool(is_selected and (denominator >= 0 or queue.policy == WRED))


@kernel
def decide_active_drop(queue: Record, traffic_class: Record, now_s: float, limit: int, packet_rate: float) -> bool:
    """Update a RED or weighted RED queue for one arrival, and return whether it drops the packet."""
    is_full = queue.length >= limit
    if is_full and queue.policy != RED:
        return True
    _update_average_length(queue, now_s, packet_rate)
    traffic_class.packets_since_drop += 1
    if queue.policy == RED:
        is_dropped = _decide_red_drop(queue, traffic_class) or is_full
    else:
        is_dropped = _decide_wred_drop(queue, traffic_class)
    if is_dropped:
        traffic_class.packets_since_drop = 0
    if not (is_dropped and queue.policy == WRED_NS2):
        queue.idle_since_s = np.nan
    return bool(is_dropped)


@inline_kernel
def select_by_round_robin(queues: RecordArray, queue_index: int, credit: int) -> tuple[int, int]:
    """Return the queue to serve after `queue_index`, and how many more packets its weight allows in this round."""
    for attempt in range(len(queues) + 1):
        if attempt or not credit:
            queue_index = queue_index + 1 if queue_index + 1 < len(queues) else 0
            credit = queues[queue_index].weight
        credit -= 1
        if queues[queue_index].length:
            break
    return queue_index, credit


@inline_kernel
def select_by_priority(queues: RecordArray) -> int:
    """Return the first queue that holds a packet, or the last queue if all are empty."""
    queue_index = 0
    while queue_index + 1 < len(queues) and not queues[queue_index].length:
        queue_index += 1
    return queue_index


@inline_kernel
def mark_idle_queues(queues: RecordArray, now_s: float) -> None:
    """Start the idle period of each queue that has run empty. `WRED_NS2` starts it when a class runs empty."""
    for index in range(len(queues)):
        queue = queues[index]
        if queue.policy != WRED_NS2 and not queue.length and math.isnan(queue.idle_since_s):
            queue.idle_since_s = now_s
