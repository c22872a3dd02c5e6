"""The wrapper around PyAV's video encoders. Importing it loads FFmpeg, so only modules that encode do."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, cast

import av
from av.container import OutputContainer
from av.video.frame import PictureType

type VideoPacket = av.Packet[av.VideoStream]

#: Recovers rates such as 30000/1001 from a float.
_MAX_RATE_DENOMINATOR = 1001
#: For each encoder, the option that takes its native parameters.
_PARAMETER_OPTIONS = {"libx264": "x264-params", "libx265": "x265-params", "libsvtav1": "svtav1-params"}
_SVT_ERROR_LOG_LEVEL = "1"


class ColorTags(NamedTuple):
    """The color description of a stream, in the codes of ITU-T H.273 and FFmpeg's code for the range."""

    sample_range: int
    matrix: int
    primaries: int
    transfer: int

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> ColorTags:
        """Read the tags of `frame`."""
        return cls(frame.color_range, frame.colorspace, frame.color_primaries, frame.color_trc)


@dataclass(frozen=True)
class EncoderConfig:
    """The settings of an encoder. The frame size and the pixel format are those of the first frame."""

    encoder: str  #: its name in FFmpeg
    frame_rate: Fraction
    options: Mapping[str, str] = field(default_factory=dict)  #: FFmpeg's options
    parameters: Mapping[str, str] = field(default_factory=dict)  #: the native parameters of x264, x265 or SVT-AV1
    time_base: Fraction | None = None  #: of the frames' timestamps; without it, frames are numbered at `frame_rate`
    bitrate_bps: int | None = None
    thread_count: int | None = 1  #: the output of x264 depends on it; None is a slice thread for each core
    forced_keyframe_interval: int | None = None  #: in frames
    color: ColorTags | None = None
    pixel_aspect: Fraction | None = None


def convert_frame_rate(fps: float) -> Fraction:
    """Convert `fps` to the fraction that it approximates."""
    return Fraction(fps).limit_denominator(_MAX_RATE_DENOMINATOR)


class VideoEncoder:
    """Encodes one sequence of frames, into a new stream of `container` if that is set."""

    def __init__(self, config: EncoderConfig, container: OutputContainer | None = None) -> None:
        self._config = config
        self._container = container
        self.last_frame_time_s = Fraction(0)
        if config.encoder == "libsvtav1":
            # SVT-AV1 prints its configuration to standard error, and has no parameter for its log level.
            os.environ.setdefault("SVT_LOG", _SVT_ERROR_LOG_LEVEL)
        self._stream: av.VideoStream | None = None
        if container is None:
            self._context = cast("av.VideoCodecContext", av.CodecContext.create(config.encoder, "w"))
        else:
            self._stream = cast("av.VideoStream", container.add_stream(config.encoder, config.frame_rate))
            self._context = self._stream.cctx

    @property
    def header(self) -> bytes:
        """The parameter sets, once encoding has started, if the encoder writes a global header."""
        return bytes(self._context.extradata or b"")

    def encode_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[VideoPacket]:
        """Yield the packets of `frames` in decoding order. The timestamps and picture types of `frames` are changed."""
        encoder = self._stream or self._context
        for frame in itertools.chain(self._prepare_frames(frames), [None]):
            yield from cast("list[VideoPacket]", encoder.encode(frame))

    def write_frames(self, frames: Iterable[av.VideoFrame]) -> None:
        """Encode `frames` into the container."""
        assert self._container is not None
        for packet in self.encode_frames(frames):
            self._container.mux(packet)

    def _prepare_frames(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        config = self._config
        time_base = config.time_base or 1 / config.frame_rate
        for index, frame in enumerate(frames):
            if index == 0:
                self._configure_context(frame, time_base)
            if config.time_base is None:
                frame.pts = index
            frame.time_base = time_base
            self.last_frame_time_s = (frame.pts or 0) * time_base
            # Encoders obey the picture type that a decoder has set, which makes an intra-only source stay so.
            is_forced = config.forced_keyframe_interval and index % config.forced_keyframe_interval == 0
            frame.pict_type = PictureType.I if is_forced else PictureType.NONE
            yield frame

    def _configure_context(self, first_frame: av.VideoFrame, time_base: Fraction) -> None:
        config = self._config
        context = self._context
        context.width = first_frame.width
        context.height = first_frame.height
        context.pix_fmt = first_frame.format.name
        context.time_base = time_base
        context.framerate = config.frame_rate
        if config.thread_count is not None:
            context.thread_count = config.thread_count
            context.thread_type = "FRAME"  # PyAV's default of slice threads costs x264 several percent in size.
        if config.bitrate_bps is not None:
            context.bit_rate = config.bitrate_bps
        if config.color is not None:
            context.color_range, context.colorspace, context.color_primaries, context.color_trc = config.color
        if config.pixel_aspect is not None:
            context.sample_aspect_ratio = config.pixel_aspect
        context.options = {**_build_options(config)}


def _build_options(config: EncoderConfig) -> dict[str, str]:
    options = dict(config.options)
    parameters = dict(config.parameters)
    if config.encoder == "libx264":
        # Without this, the output differs between runs on AVX-512 processors.
        parameters["cpu-independent"] = "1"
    if config.encoder == "libx265":
        parameters["log-level"] = "none"
    if parameters and config.encoder in _PARAMETER_OPTIONS:
        options[_PARAMETER_OPTIONS[config.encoder]] = ":".join(f"{name}={value}" for name, value in parameters.items())
    return options


def open_output_container(
    path: Path, container_format: str, options: Mapping[str, str] | None = None
) -> OutputContainer:
    """Open `path` for writing. Its name is never interpreted as a URL."""
    return av.open(f"file:{path}", "w", container_format, container_options=dict(options or {}))


def write_video(path: Path, container_format: str, config: EncoderConfig, frames: Iterable[av.VideoFrame]) -> None:
    """Encode `frames` as the only stream of the file `path`."""
    with open_output_container(path, container_format) as container:
        VideoEncoder(config, container).write_frames(frames)
