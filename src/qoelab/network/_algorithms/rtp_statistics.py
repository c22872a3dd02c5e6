"""Loss, reordering and interarrival jitter of RTP streams (RFC 3550)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.network import _notes
from qoelab.network._algorithms.rtp_clock import (
    ClockFit,
    convert_to_media_clock,
    estimate_clock,
    fit_clock,
    get_static_clock,
)
from qoelab.network._algorithms.rtp_packets import (
    TIMESTAMP_BITS,
    RtpPackets,
    RtpStream,
    compute_wrapped_differences,
    drop_capture_copies,
    find_media_payload_type,
    find_timed_packets,
    restore_arrival_order,
)
from qoelab.network._kernels.sequence import extend_sequence_numbers
from qoelab.network._kernels.statistics import compute_running_jitter

#: A lost key frame may be this many times the size of the largest frame that arrived.
_MAX_FRAME_FACTOR = 20
#: RFC 3550's MAX_DROPOUT: the largest gap that counts as loss when no time has elapsed.
_MAX_DROPOUT = 3000
#: A low quantile gives the frame interval even if the sender pauses during silence.
_FRAME_INTERVAL_QUANTILE = 0.1


@dataclass(frozen=True, eq=False)
class _StreamTiming:
    """The steps between the successive packets of a stream that can measure jitter."""

    payload_type: int
    is_timed: BoolArray  #: for each packet
    arrival_steps_s: FloatArray
    tick_steps: FloatArray  #: in the clock of `payload_type`

    def fit_clock(self, clock_hz: float) -> ClockFit:
        return fit_clock(self.arrival_steps_s, self.tick_steps, clock_hz)


def compute_stream_tables(
    streams: Sequence[RtpStream], clock_hz: float | None, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute the table of streams and the table of their packets."""
    streams = [_remove_capture_artifacts(stream, notes) for stream in streams]
    timings = [_extract_timing(stream.packets) for stream in streams]
    is_clock_confirmed = clock_hz is not None and any(timing.fit_clock(clock_hz).is_plausible for timing in timings)

    stream_rows = []
    packet_tables = []
    for stream_number, (stream, timing) in enumerate(zip(streams, timings, strict=True), start=1):
        clock = _select_clock(stream.ssrc, timing, clock_hz, is_clock_confirmed, notes)
        row, packet_columns = _analyze_stream(stream, timing, clock, notes)
        stream_rows.append(row)
        packet_tables.append({"stream": np.full(len(packet_columns["packet"]), stream_number), **packet_columns})
    packets = {name: np.concatenate([table[name] for table in packet_tables]) for name in packet_tables[0]}
    return pd.DataFrame(stream_rows), pd.DataFrame(packets, copy=False)


def _remove_capture_artifacts(stream: RtpStream, notes: list[str]) -> RtpStream:
    packets = drop_capture_copies(stream.packets)
    if len(packets) < len(stream.packets):
        notes.append(_notes.note_capture_copies(streams=[stream.ssrc]))
    return replace(stream, packets=restore_arrival_order(packets))


def _extract_timing(packets: RtpPackets) -> _StreamTiming:
    payload_type = find_media_payload_type(packets)
    is_timed = find_timed_packets(packets, payload_type) & packets.is_complete
    tick_steps = compute_wrapped_differences(packets.timestamps[is_timed], TIMESTAMP_BITS).astype(float)
    arrival_steps_s = np.diff(packets.arrival_s[is_timed])
    tick_steps = convert_to_media_clock(arrival_steps_s, tick_steps, packets.payload_types[is_timed], payload_type)
    return _StreamTiming(payload_type, is_timed, arrival_steps_s, tick_steps)


def _select_clock(
    ssrc: str, timing: _StreamTiming, clock_hz: float | None, is_clock_confirmed: bool, notes: list[str]
) -> ClockFit:
    """Select the rate of a static payload type, else `clock_hz`, else an estimate, preferring one that is plausible.

    If `clock_hz` fits some stream (`is_clock_confirmed`), it was not meant for a stream that it does not fit.
    """
    static_clock_hz = get_static_clock(timing.payload_type)
    fits = [timing.fit_clock(rate) for rate in (static_clock_hz, clock_hz) if rate is not None]
    for fit in fits:
        if fit.is_plausible:
            return fit
    if static_clock_hz is None and (clock_hz is None or is_clock_confirmed):
        estimate = estimate_clock(timing.arrival_steps_s, timing.tick_steps)
        if estimate.is_plausible:
            notes.append(_notes.note_estimated_clock(streams=[ssrc], clock_hz=estimate.clock_hz))
            return estimate
        fits.append(estimate)
    notes.append(_notes.note_implausible_clock(stream=ssrc, observed_hz=fits[0].observed_hz, clock_hz=fits[0].clock_hz))
    return fits[0]


def _analyze_stream(
    stream: RtpStream, timing: _StreamTiming, clock: ClockFit, notes: list[str]
) -> tuple[dict[str, object], dict[str, IntArray | FloatArray]]:
    """Compute one row of the table of streams, and the columns of the stream's received packets."""
    numbers, is_valid, restart_count = _number_packets(stream.packets, timing, clock.clock_hz)
    if restart_count:
        notes.append(_notes.note_sequence_restarts(streams=[stream.ssrc]))
    if not is_valid.all():
        notes.append(_notes.note_stray_packets(stream=stream.ssrc, packet_count=int(np.count_nonzero(~is_valid))))

    is_received = is_valid & stream.packets.is_complete
    received = stream.packets.select_rows(is_received)
    jitter_statistics, packet_jitter_ms = _summarize_jitter(stream.ssrc, timing, clock, notes)
    duration_s = float(np.ptp(received.arrival_s)) if len(received) else 0.0
    byte_count = int(received.size_bytes.sum())
    row: dict[str, object] = {
        "src": stream.source,
        "dst": stream.destination,
        "ssrc": stream.ssrc,
        "payload_type": timing.payload_type,
        "clock_hz": clock.clock_hz,
        "duration_s": duration_s,
        **_count_losses(numbers[is_received], expected_count=int(np.ptp(numbers[is_valid])) + 1),
        "frames": len(pd.unique(received.timestamps)),
        "udp_payload_bytes": byte_count,
        "throughput_bps": 8 * byte_count / duration_s if duration_s else np.nan,
        **jitter_statistics,
        "max_gap_ms": 1000 * np.diff(received.arrival_s).max() if len(received) > 1 else np.nan,
    }
    packet_columns: dict[str, IntArray | FloatArray] = {
        "packet": numbers[is_received],
        "arrival_s": received.arrival_s,
        "size_bytes": received.size_bytes,
        "jitter_ms": packet_jitter_ms[is_received],
    }
    return row, packet_columns


def _number_packets(packets: RtpPackets, timing: _StreamTiming, clock_hz: float) -> tuple[IntArray, BoolArray, int]:
    """Extend the sequence numbers, with limits for an outage that follow from the stream's own frames."""
    frame_starts = np.flatnonzero(timing.tick_steps) + 1
    frame_sizes = np.diff(frame_starts, prepend=0, append=len(timing.tick_steps) + 1)
    max_burst = min(_MAX_FRAME_FACTOR * int(frame_sizes.max()), _MAX_DROPOUT)
    packet_rate = 0.0
    if frame_starts.size:
        frame_intervals_s = np.sort(np.abs(timing.tick_steps[frame_starts - 1])) / clock_hz
        frame_interval_s = frame_intervals_s[int(_FRAME_INTERVAL_QUANTILE * len(frame_intervals_s))]
        packet_rate = float(frame_sizes.mean() / frame_interval_s)
    ticks = np.append(0, np.cumsum(compute_wrapped_differences(packets.timestamps, TIMESTAMP_BITS)))
    return extend_sequence_numbers(
        packets.sequence_numbers, ticks / clock_hz, packets.arrival_s, packet_rate, max_burst
    )


def _summarize_jitter(
    ssrc: str, timing: _StreamTiming, clock: ClockFit, notes: list[str]
) -> tuple[dict[str, float], FloatArray]:
    """Compute the jitter columns of a stream's row, and the running jitter in ms after each packet.

    A hold updates RFC 3550's estimate, as it does at the receiver. A jump of the timestamps to a new origin does not.
    """
    transit_steps_s = timing.arrival_steps_s - timing.tick_steps / clock.clock_hz
    is_hold = clock.is_discontinuity & (timing.tick_steps >= 0) & (transit_steps_s > 0)
    is_update = is_hold | ~clock.is_discontinuity
    if is_hold.any():
        notes.append(_notes.note_holds(streams=[ssrc]))
    if not is_update.all():
        notes.append(_notes.note_timestamp_jumps(streams=[ssrc]))

    jitter_ms = 1000 * compute_running_jitter(transit_steps_s[is_update])
    jitter_without_holds_ms = 1000 * compute_running_jitter(transit_steps_s[~clock.is_discontinuity])
    statistics = {
        "final_jitter_ms": jitter_ms[-1] if jitter_ms.size else np.nan,
        "mean_jitter_ms": jitter_ms.mean() if jitter_ms.size else np.nan,
        "max_jitter_ms": jitter_ms.max() if jitter_ms.size else np.nan,
        "mean_jitter_without_holds_ms": jitter_without_holds_ms.mean() if jitter_without_holds_ms.size else np.nan,
    }
    updates_by_packet = np.zeros(len(timing.is_timed), np.intp)
    updates_by_packet[np.flatnonzero(timing.is_timed)[1:]] = is_update
    return statistics, np.append(0, jitter_ms)[np.cumsum(updates_by_packet)]


def _count_losses(numbers: IntArray, expected_count: int) -> dict[str, float]:
    """Count lost, duplicate and reordered packets from the extended sequence numbers of those received."""
    distinct_numbers, first_indices = np.unique(numbers, return_index=True)
    distinct_count = len(distinct_numbers)
    is_overtaken = numbers < np.maximum.accumulate(numbers)
    return {
        "packets": len(numbers),
        "expected": expected_count,
        "lost": expected_count - len(numbers),
        "missing": expected_count - distinct_count,
        "loss": 1 - distinct_count / expected_count,
        "duplicates": len(numbers) - distinct_count,
        "reordered": int(np.count_nonzero(is_overtaken[first_indices])),
    }
