"""The path of one clip: encoder, network, playout buffer, decoder and quality metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.execution.parallel import count_workers
from qoelab.core.io.config import load_config
from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.network import _notes, _options
from qoelab.network._algorithms.decoding import decode_received_frames
from qoelab.network._algorithms.encoding import EncodedClip, encode_clip, packetize_clip
from qoelab.network._algorithms.packets import PacketLog
from qoelab.network._algorithms.workload import build_workload
from qoelab.network._api.simulate import simulate_scenario
from qoelab.network._options.encoding import EncodingConfig
from qoelab.network._readers.scenario import Scenario, ScenarioSource, open_scenario
from qoelab.network._results.delivery import Delivery
from qoelab.network._results.traffic import Traffic
from qoelab.video._shared import (
    FrameStream,
    MeasurementConfig,
    build_measurement_config,
    open_source_stream,
    score_clip_pair,
    select_metric_notes,
)

#: Rate control misses its target by more than this fraction only if the target does not suit the clip.
_MAX_BITRATE_ERROR = 0.25


@dataclass(frozen=True)
class Transmission:
    """The settings of one transmission of a clip."""

    encoding: EncodingConfig
    scenario: Scenario
    buffer_ms: float
    seed: int


class Reception(NamedTuple):
    """The packets and the frames at the receiver."""

    traffic: Traffic
    stream: FrameStream
    repeated_indices: set[int]  #: the frames without a new picture; filled as `stream` is decoded


def send(
    clip: FilePath,
    scenario: ScenarioSource = _options.DEFAULT_SEND_SCENARIO,
    *,
    codec: _options.Codec | str = _options.DEFAULT_CODEC,
    bitrate_kbps: float = _options.DEFAULT_BITRATE_KBPS,
    gop: int = _options.DEFAULT_GOP,
    b_frames: int = _options.DEFAULT_B_FRAMES,
    payload_bytes: int = _options.DEFAULT_PAYLOAD_BYTES,
    slices: int | None = None,
    size: str | tuple[int, int] | None = None,
    frames: int | None = None,
    loss: float | None = None,
    buffer_ms: float = _options.DEFAULT_BUFFER_MS,
    metrics: str | Sequence[str] = _options.DEFAULT_METRICS,
    vmaf_model: str | None = None,
    display: str | tuple[int, int] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Delivery:
    """Encode a clip, transmit it through a simulated network, decode the packets that arrive in time, and score it.

    Parameters
    ----------
    clip : path
        Any file that `qoelab.video.compare` reads.
    scenario : path, dict or str, default "besteffort"
        As in `simulate`. The clip replaces the first video flow, and the run lasts as long as the clip.
    codec : {"h264", "mpeg4", "h265"}, default "h264"
        The video codec.
    bitrate_kbps : float, default 2000
        The encoder's target rate.
    gop : int, default 30
        The number of frames from one I frame to the next.
    b_frames : int, default 2
        The number of B frames between two reference frames.
    payload_bytes : int, default 1024
        The maximum payload of a packet, to which 40 bytes of headers are added.
    slices : int, optional
        For H.264, the number of slices in a frame; by default one for each packet.
    size : str or (width, height), optional
        The size to which the clip is scaled before it is encoded.
    frames : int, optional
        The number of frames to send; by default all.
    loss : float, optional
        As in `simulate`.
    buffer_ms : float, default 1000
        The playout buffer. A packet with a longer delay counts as lost.
    metrics : list of str, default ("psnr", "ssim", "vqm", "vqm_dct")
        As in `qoelab.video.compare`.
    vmaf_model : str, optional
        The VMAF model, as in `qoelab.video.compare`. It applies if `metrics` includes ``"vmaf"``.
    display : str or (width, height), optional
        The size at which VMAF is computed, or ``"native"``; by default the display that its model assumes.
    seed : int, default 0
        The random seed of the network.
    jobs : int, optional
        The number of threads for the metrics; by default all cores.

    Returns
    -------
    Delivery
        The freezes and metrics of the received clip, the clip itself, and the packets.

    Examples
    --------
    >>> from qoelab import network
    >>> idle_link = {"bottleneck": {"rate_bps": 10e6}}
    >>> delivery = network.send("examples/clips/simulated.mp4", idle_link, frames=10, metrics="psnr")
    >>> delivery.repeated_frames, delivery.quality.metrics["psnr_y"] > 40
    (0, True)
    """
    _options.check_buffer(buffer_ms)
    encoding_settings = {
        "codec": codec,
        "bitrate_kbps": bitrate_kbps,
        "gop": gop,
        "b_frames": b_frames,
        "payload_bytes": payload_bytes,
        "slices": slices,
    }
    encoding = load_config(encoding_settings, EncodingConfig, "encoding")
    network = open_scenario(scenario).apply_overrides(loss=loss)
    measurement = build_measurement_config(
        metrics=metrics, vmaf_model=vmaf_model, display=display, size=size, frames=frames
    )
    notes: list[str] = []
    source = open_source_stream(clip, measurement.raw.size, frames, notes)
    transmission = Transmission(encoding, network, buffer_ms, seed)
    delivery = transmit_encoded_clip(
        source, encode_clip(source, encoding), transmission, measurement, count_workers(jobs)
    )
    origin = Provenance.from_call(
        "network.send",
        str(clip),
        (Path(clip).absolute(), *network.input_paths),
        scenario=network.label,
        **encoding_settings,
        size=size,
        frames=frames,
        loss=loss,
        buffer_ms=buffer_ms,
        metrics=metrics,
        vmaf_model=vmaf_model,
        display=display,
        seed=seed,
    )
    return replace(delivery, notes=(*notes, *delivery.notes), origin=origin)


def transmit_encoded_clip(
    source: FrameStream,
    encoded: EncodedClip,
    transmission: Transmission,
    measurement: MeasurementConfig,
    worker_count: int,
) -> Delivery:
    """Simulate the transmission of `encoded`, decode what arrives in time, and score it against `source`."""
    traffic, received, repeated_indices = simulate_reception(encoded, transmission)
    # The decoder yields one picture for each source frame, so there is no offset to search for.
    quality = score_clip_pair(source, received, replace(measurement, offset=0, max_offset=0), worker_count)
    quality.per_frame["held"] = quality.per_frame["frame"].isin(repeated_indices)
    quality.per_frame["frozen"] |= quality.per_frame["held"]

    notes = list(traffic.notes)
    target_kbps = transmission.encoding.bitrate_kbps
    if abs(encoded.bitrate_kbps / target_kbps - 1) > _MAX_BITRATE_ERROR:
        notes.append(_notes.note_missed_bitrate(actual_kbps=encoded.bitrate_kbps, target_kbps=target_kbps))
    return Delivery(
        traffic=traffic,
        quality=quality,
        repeated_frames=len(repeated_indices),
        encoded=encoded,
        received=received,
        notes=(*notes, *select_metric_notes(quality.notes)),
    )


def simulate_reception(encoded: EncodedClip, transmission: Transmission) -> Reception:
    """Simulate the transmission of `encoded`. The received frames are decoded on demand."""
    scenario = transmission.scenario
    clip_trace, packet_units = packetize_clip(encoded, transmission.encoding.payload_bytes)
    workload = build_workload(scenario.config, scenario.label, clip_trace)
    traffic = simulate_scenario(scenario, workload, transmission.seed, transmission.buffer_ms)
    is_unit_received = _find_received_units(traffic.log, packet_units, transmission.buffer_ms / 1000)
    repeated_indices: set[int] = set()
    read_frames = partial(decode_received_frames, encoded, is_unit_received, repeated_indices)
    return Reception(traffic, FrameStream("the received clip", encoded.fps, read_frames), repeated_indices)


def _find_received_units(log: PacketLog, packet_units: IntArray, buffer_s: float) -> BoolArray:
    """Mark the coded units all of whose packets arrived within `buffer_s`. The clip is the first video of `log`."""
    is_clip_packet = log.source_ids == log.videos[0].source_id
    is_timely = log.arrival_s[is_clip_packet] - log.send_s[is_clip_packet] <= buffer_s
    missed_counts = np.bincount(packet_units, ~is_timely)
    return np.equal(missed_counts, 0)
