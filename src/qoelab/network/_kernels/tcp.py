"""A greedy TCP NewReno sender (RFC 6582) and its receiver, on a record of `TCP_DTYPE`."""

from qoelab.core.arrays import BoolArray
from qoelab.core.execution.jit import kernel
from qoelab.network._kernels.records import TCP_DTYPE, Record, RecordArray, create_record

NO_SEGMENT = -1

_INITIAL_WINDOW = 2
_MIN_SLOW_START_THRESHOLD = 2.0
_FAST_RETRANSMIT_ACKS = 3
_LIMITED_TRANSMIT_SEGMENTS = 2  # RFC 3042
_INITIAL_TIMEOUT_S = 1.0
_MIN_TIMEOUT_S = 0.2
_MAX_TIMEOUT_S = 60.0
_MAX_BACKOFF_FACTOR = 64.0


def create_connection(
    source_id: int, class_index: int, size_bytes: int, max_window: int, start_s: float
) -> RecordArray:
    """Create the state of a connection before its first segment."""
    return create_record(
        TCP_DTYPE,
        source_id=source_id,
        class_index=class_index,
        size_bytes=size_bytes,
        max_window=max_window,
        start_s=start_s,
        window=_INITIAL_WINDOW,
        slow_start_threshold=max_window,
        highest_sent=NO_SEGMENT,
        recovery_point=NO_SEGMENT,
        timed_segment=NO_SEGMENT,
        backoff_factor=1,
    )


@kernel
def _restart_timer(tcp: Record, now_s: float) -> None:
    """Set the deadline of the retransmission timeout (RFC 6298)."""
    timeout_s = _INITIAL_TIMEOUT_S
    if tcp.smoothed_rtt_s:
        timeout_s = max(tcp.smoothed_rtt_s + 4 * tcp.rtt_variation_s, _MIN_TIMEOUT_S)
    tcp.timeout_deadline_s = now_s + min(timeout_s * tcp.backoff_factor, _MAX_TIMEOUT_S)


@kernel
def _update_rtt(tcp: Record, sample_s: float) -> None:
    """Update the estimate of the round-trip time (RFC 6298)."""
    if tcp.smoothed_rtt_s:
        tcp.rtt_variation_s += (abs(sample_s - tcp.smoothed_rtt_s) - tcp.rtt_variation_s) / 4
        tcp.smoothed_rtt_s += (sample_s - tcp.smoothed_rtt_s) / 8
    else:
        tcp.rtt_variation_s = sample_s / 2
        tcp.smoothed_rtt_s = sample_s
    tcp.timed_segment = NO_SEGMENT
    tcp.backoff_factor = 1.0


@kernel
def _enter_recovery(tcp: Record) -> None:
    """Halve the slow-start threshold after a loss, and discard the pending RTT sample (Karn's rule)."""
    tcp.slow_start_threshold = max(min(tcp.window, tcp.max_window) // 2, _MIN_SLOW_START_THRESHOLD)
    tcp.recovery_point = tcp.highest_sent
    tcp.timed_segment = NO_SEGMENT


@kernel
def _handle_duplicate_ack(tcp: Record, ack_number: int, now_s: float) -> int:
    """Count a duplicate ACK. Return the segment to retransmit, or `NO_SEGMENT`."""
    tcp.duplicate_acks += 1
    if tcp.window_inflation:
        tcp.window_inflation += 1
    elif tcp.duplicate_acks == _FAST_RETRANSMIT_ACKS and ack_number > tcp.recovery_point:
        _enter_recovery(tcp)
        tcp.window = tcp.slow_start_threshold
        tcp.window_inflation = _FAST_RETRANSMIT_ACKS
        tcp.partial_acks = 0
        _restart_timer(tcp, now_s)
        return ack_number
    return NO_SEGMENT


@kernel
def handle_ack(tcp: Record, ack_number: int, now_s: float) -> int:
    """Process an ACK that requests segment `ack_number`. Return the segment to retransmit, or `NO_SEGMENT`."""
    if ack_number == tcp.first_unacked:
        return _handle_duplicate_ack(tcp, ack_number, now_s)
    acked_count = ack_number - tcp.first_unacked
    tcp.first_unacked = ack_number
    tcp.next_segment = max(tcp.next_segment, ack_number)
    if tcp.window_inflation and ack_number <= tcp.recovery_point:
        tcp.window_inflation = max(tcp.window_inflation - acked_count, 0) + 1
        tcp.partial_acks += 1
        if tcp.partial_acks == 1:  # the RFC's "Impatient" variant: many losses in one window end in a timeout
            _restart_timer(tcp, now_s)
        return ack_number
    if 0 <= tcp.timed_segment < ack_number:
        _update_rtt(tcp, now_s - tcp.timed_send_s)
    if not tcp.window_inflation:
        tcp.window += 1 if tcp.window < tcp.slow_start_threshold else 1 / tcp.window
    tcp.duplicate_acks = 0
    tcp.window_inflation = 0
    _restart_timer(tcp, now_s)
    return NO_SEGMENT


@kernel
def handle_timer(tcp: Record, now_s: float) -> None:
    """Start the connection, or go back to the first unacknowledged segment if the timeout has expired."""
    if tcp.highest_sent == NO_SEGMENT:
        _restart_timer(tcp, now_s)
    elif now_s >= tcp.timeout_deadline_s:
        _enter_recovery(tcp)
        tcp.window = 1.0
        tcp.next_segment = tcp.first_unacked
        tcp.duplicate_acks = 0
        tcp.window_inflation = 0
        tcp.backoff_factor = min(2 * tcp.backoff_factor, _MAX_BACKOFF_FACTOR)
        _restart_timer(tcp, now_s)


@kernel
def take_next_segment(tcp: Record, now_s: float) -> int:
    """Advance to the next segment and return it if the window allows; otherwise return `NO_SEGMENT`."""
    extra_segments = tcp.window_inflation or min(tcp.duplicate_acks, _LIMITED_TRANSMIT_SEGMENTS)
    usable_window = min(int(tcp.window) + extra_segments, tcp.max_window)
    segment: int = tcp.next_segment
    if segment >= tcp.first_unacked + usable_window:
        return NO_SEGMENT
    if segment > tcp.highest_sent:
        tcp.highest_sent = segment
        if tcp.timed_segment == NO_SEGMENT and not tcp.window_inflation:
            tcp.timed_segment = segment
            tcp.timed_send_s = now_s
    tcp.next_segment += 1
    return segment


@kernel
def receive_segment(tcp: Record, is_buffered: BoolArray, segment: int) -> int:
    """Deliver `segment` to the receiver and return its ACK number. `is_buffered` is its ring of early segments."""
    ring_size = len(is_buffered)
    if segment >= tcp.receiver_next and not is_buffered[segment % ring_size]:
        is_buffered[segment % ring_size] = True
        tcp.delivered_count += 1
    while is_buffered[tcp.receiver_next % ring_size]:
        is_buffered[tcp.receiver_next % ring_size] = False
        tcp.receiver_next += 1
    ack_number: int = tcp.receiver_next
    return ack_number
