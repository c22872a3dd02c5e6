"""Tiny real clips, and a simulated title that answers requests without encoding."""

import math
import zlib
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from qoelab.core.io.encoder import EncoderConfig, VideoEncoder
from qoelab.encode._algorithms.plans import Measurement

EXAMPLE_CLIP = Path(__file__).parents[2] / "examples/clips/simulated.mp4"


@dataclass
class SimulatedTitle:
    """VMAF falls with compression and with downscaling. The formula is not the regression's, which it tests."""

    crf_offset: float = 0
    detail: float = 1
    max_vmaf: float = 100
    noise: float = 0
    estimate_bias: float = 0
    height: int = 1080
    requests: list = field(default_factory=list)

    def compute_point(self, height, crf):
        scale = height / self.height
        compression_loss = 0.07 * math.exp(0.125 * (crf + self.crf_offset - 25)) / scale**1.3
        scaling_loss = 0.11 * self.detail * (1 / scale - 1) ** 1.2
        return 4000 * math.exp(-0.12 * (crf - 25)) * scale**1.6, self.max_vmaf / (1 + compression_loss + scaling_loss)

    def measure_batch(self, requests):
        self.requests += requests
        return [self.measure_request(request) for request in requests]

    def measure_request(self, request):
        codec = request.codec
        bitrate_kbps, vmaf = self.compute_point(
            request.height, 25 + (request.crf - codec.typical_crf) / codec.crf_scale
        )
        rng = np.random.default_rng(zlib.crc32(repr((request.height, request.crf)).encode()))
        return Measurement(
            request, bitrate_kbps, vmaf + self.noise * rng.normal() + self.estimate_bias * request.is_estimate
        )


@pytest.fixture(scope="session")
def create_title():
    return SimulatedTitle


@pytest.fixture(scope="session")
def write_clip():
    """Write the start of the example clip at a small size, by default without loss."""
    with av.open(EXAMPLE_CLIP) as container:
        pictures = list(container.decode(video=0))

    def write(
        path,
        frame_count=12,
        size=(96, 64),
        pixel_format="yuv420p",
        encoder="ffv1",
        fps=25,
        times_ms=None,
        is_still=False,
        rotation=0,
        audio_codec=None,
        audio_start_ms=None,
        **config,
    ):
        frames = [pictures[0 if is_still else index].reformat(*size, pixel_format) for index in range(frame_count)]
        if times_ms:
            config["time_base"] = Fraction(1, 1000)
            for frame, time_ms in zip(frames, times_ms, strict=True):
                frame.pts = time_ms
        with av.open(path, "w") as output:
            video_encoder = VideoEncoder(EncoderConfig(encoder, Fraction(fps), **config), output)
            if rotation:
                output.streams.video[0].set_display_rotation(rotation)
            audio = output.add_stream(audio_codec, 48_000, layout="mono") if audio_codec else None
            output.mux(list(video_encoder.encode_frames(frames)))
            if audio:
                samples = np.sin(np.arange(48_000 * frame_count // fps, dtype=np.float32) / 10)
                sound = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
                sound.sample_rate = 48_000
                if audio_start_ms is None:
                    audio_start_ms = times_ms[0] if times_ms else 0
                sound.pts = 48 * audio_start_ms
                output.mux(audio.encode(sound) + audio.encode())
        return path

    return write


@pytest.fixture(scope="session")
def clip(write_clip, tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("encode") / "clip.mkv")


@pytest.fixture(scope="session")
def read_packets():
    def read(path, kind="video"):
        with av.open(path) as container:
            return [packet for packet in container.demux(**{kind: 0}) if packet.size]

    return read


@pytest.fixture(scope="session")
def read_frames():
    def read(path):
        with av.open(path) as container:
            return list(container.decode(video=0))

    return read
