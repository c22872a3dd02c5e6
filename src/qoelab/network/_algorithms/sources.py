"""Open-loop traffic generators: their packets do not depend on the network, so they are generated in advance."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.network._algorithms.packets import PacketTrace, packetize_frames
from qoelab.network._kernels.statistics import B_FRAME, I_FRAME, P_FRAME
from qoelab.network._options import DEFAULT_PAYLOAD_BYTES
from qoelab.network._options.scenario import FlowConfig

#: The relative sizes of I, P and B frames.
_FRAME_SIZE_WEIGHTS = np.array([8.0, 2.0, 1.0])
#: The parameters of a log-normal factor with mean 1 on the size of each frame.
_FRAME_SIZE_LOG_MEAN = -0.02
_FRAME_SIZE_LOG_STD = 0.2
#: Random gaps are drawn in batches slightly longer than the expected need, so that one batch nearly always suffices.
_BATCH_FACTOR = 1.02
_EXTRA_GAPS = 50
_EXTRA_BURSTS = 20
#: Keeps rounding error from adding a packet exactly at the end of the duration.
_COUNT_TOLERANCE = 1e-9


def generate_trace(flow: FlowConfig, duration_s: float, rng: np.random.Generator) -> PacketTrace:
    """Generate the packets of a video, constant-rate, Poisson or on-off source from 0 to `duration_s`."""
    if flow.type == "video":
        return _generate_video(flow, duration_s, rng)
    interval_s = 8 * flow.size_bytes / flow.rate_bps
    send_s: FloatArray
    if flow.type == "cbr":
        send_s = np.arange(_round_up_count(duration_s / interval_s)) * interval_s
    else:
        send_s = _generate_random_times(flow, interval_s, duration_s, rng)
    return PacketTrace(send_s, np.array(flow.size_bytes))


def estimate_packet_count(flow: FlowConfig, duration_s: float) -> float:
    """Estimate the packets that `generate_trace` gives for all sources of `flow`; 0 for a trace or TCP."""
    if flow.type in ("trace", "tcp"):
        return 0
    duty_cycle = flow.mean_on_s / (flow.mean_on_s + flow.mean_off_s) if flow.type == "onoff" else 1
    packet_rate = duty_cycle * flow.rate_bps / 8 / flow.size_bytes
    if flow.type == "video":
        packet_rate = max(packet_rate, flow.fps * (flow.slices or 1))
    return flow.count * duration_s * packet_rate


def _round_up_count(value: float) -> int:
    return max(math.ceil(value - _COUNT_TOLERANCE), 0)


def _build_gop_pattern(gop: int, b_frames: int) -> list[int]:
    """List the frame types of a closed group of pictures in transmission order."""
    frame_types = [I_FRAME]
    while len(frame_types) < gop:
        frame_types.append(P_FRAME)
        frame_types += [B_FRAME] * min(b_frames, gop - len(frame_types))
    return frame_types


def _generate_video(flow: FlowConfig, duration_s: float, rng: np.random.Generator) -> PacketTrace:
    """Generate frames of random size whose mean payload rate is that of `flow`."""
    pattern = np.array(_build_gop_pattern(flow.gop, flow.b_frames), np.int8)
    frame_count = _round_up_count(duration_s * flow.fps)
    frame_types = np.resize(pattern, frame_count)
    relative_sizes = _FRAME_SIZE_WEIGHTS[frame_types] / _FRAME_SIZE_WEIGHTS[pattern].mean()
    size_factors = rng.lognormal(_FRAME_SIZE_LOG_MEAN, _FRAME_SIZE_LOG_STD, frame_count)
    payload_bytes = relative_sizes * flow.rate_bps / 8 / flow.fps * size_factors
    if flow.slices:
        packet_counts = np.full(frame_count, flow.slices)
    else:
        packet_counts = np.ceil(payload_bytes / DEFAULT_PAYLOAD_BYTES).astype(np.intp)
    return packetize_frames(np.arange(frame_count) / flow.fps, payload_bytes, packet_counts, frame_types)


def _generate_random_times(
    flow: FlowConfig, interval_s: float, duration_s: float, rng: np.random.Generator
) -> FloatArray:
    """Generate the send times of a Poisson or on-off source whose packets are `interval_s` apart at its rate."""
    batches: list[FloatArray] = []
    elapsed_s = 0.0
    while elapsed_s < duration_s:
        remaining_s = duration_s - elapsed_s
        gaps_s: FloatArray
        if flow.type == "poisson":
            gaps_s = rng.exponential(interval_s, int(_BATCH_FACTOR * remaining_s / interval_s) + _EXTRA_GAPS)
        else:
            gaps_s = _draw_on_off_gaps(flow, interval_s, remaining_s, rng)
        gaps_s[0] += elapsed_s
        batches.append(np.cumsum(gaps_s, out=gaps_s))
        elapsed_s = batches[-1][-1]
    send_s = batches[0] if len(batches) == 1 else np.concatenate([np.zeros(0), *batches])
    return send_s[: np.searchsorted(send_s, duration_s)]


def _draw_on_off_gaps(flow: FlowConfig, interval_s: float, duration_s: float, rng: np.random.Generator) -> FloatArray:
    """Draw the gaps between packets for about `duration_s` of exponential off and on periods."""
    mean_cycle_s = max(flow.mean_on_s, interval_s) + flow.mean_off_s
    burst_count = int(_BATCH_FACTOR * duration_s / mean_cycle_s) + _EXTRA_BURSTS
    drawn_lengths = rng.exponential(flow.mean_on_s / interval_s, burst_count).round()
    burst_lengths = np.clip(drawn_lengths, 1, duration_s / interval_s + 1).astype(np.intp)
    burst_starts = np.cumsum(burst_lengths) - burst_lengths
    gaps_s = np.full(burst_lengths.sum(), interval_s)
    gaps_s[burst_starts] += rng.exponential(flow.mean_off_s, burst_count)
    return gaps_s
