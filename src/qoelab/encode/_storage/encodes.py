"""Writing of one encode at a constant rate factor."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import av

from qoelab.core.errors import InputError
from qoelab.core.execution.progress import track_progress
from qoelab.core.io.encoder import EncoderConfig, VideoEncoder, VideoPacket, open_output_container
from qoelab.core.io.files import write_atomically
from qoelab.encode._options import Codec
from qoelab.encode._readers.hdr import HdrMetadata, MasteringDisplay
from qoelab.encode._readers.source import Source

#: The output of x264 and x265 depends on their thread count, so it is the same on every machine.
_ENCODER_THREAD_COUNT = 4
#: The user data in which x264 lists its settings, from its start code up to the next.
_X264_SETTINGS_UNIT = re.compile(rb"\x00?\x00\x00\x01\x06\x05.*?(?=\x00?\x00\x00\x01)", re.DOTALL)
#: For each codec, its parameters for the mastering display and for the content light levels.
_HDR_PARAMETER_NAMES = {
    "h264": ("mastering-display", "cll"),
    "h265": ("master-display", "max-cll"),
    "av1": ("mastering-display", "content-light"),
}
#: H.264 and H.265 count chromaticities and luminances in these fractions.
_CHROMATICITY_UNITS = 50_000
_LUMINANCE_UNITS = 10_000


@dataclass(frozen=True)
class EncodeSettings:
    """Everything but the source that determines the bytes of an encode."""

    codec: Codec
    preset: str
    height: int
    crf: float
    keyframe_interval: int | None  #: in frames; without it, the encoder places keyframes


def write_encode(source: Source, settings: EncodeSettings, path: Path, progress_label: str | None = None) -> None:
    """Encode `source` into the MP4 file `path`, atomically."""
    config = build_encoder_config(source, settings)
    frame_duration = round(1 / source.frame_rate / source.time_base)
    frames = track_progress(source.iterate_frames(settings.height), source.frame_count, progress_label)
    with write_atomically(path) as temporary_path, open_output_container(temporary_path, "mp4") as container:
        packets = VideoEncoder(config, container).encode_frames(frames)
        try:
            for index, packet in enumerate(packets):
                # The muxer takes the duration of the last frame from its packet.
                packet.duration = frame_duration
                is_first_h264_packet = index == 0 and settings.codec.name == "h264"
                container.mux(_remove_x264_settings(packet) if is_first_h264_packet else packet)
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            raise InputError(
                f"{source.name} cannot be encoded as {settings.codec.name} at {source.compute_width(settings.height)} "
                f"x {settings.height} ({error.strerror}). Choose another codec or height."
            ) from error


def build_encoder_config(source: Source, settings: EncodeSettings) -> EncoderConfig:
    """Translate `settings` into the options of its encoder."""
    codec_name = settings.codec.name
    crf = f"{settings.crf:g}"
    parameters = _build_hdr_parameters(source.hdr, codec_name)
    options = {"cpu-used" if codec_name == "vp9" else "preset": settings.preset}
    if codec_name == "av1":
        # FFmpeg's own option would round the CRF to an integer.
        parameters |= {"crf": crf, "lp": "2"}
    else:
        options["crf"] = crf
    if codec_name == "h265":
        parameters |= {"pools": str(_ENCODER_THREAD_COUNT), "frame-threads": "1", "info": "0"}
    if settings.keyframe_interval:
        options |= {"g": str(settings.keyframe_interval), "keyint_min": str(settings.keyframe_interval)}
        parameters |= {"scd": "0"} if codec_name == "av1" else {"scenecut": "0", "open-gop": "0"}
    return EncoderConfig(
        encoder=settings.codec.encoder,
        frame_rate=source.frame_rate,
        options=options,
        parameters=parameters,
        time_base=source.time_base,
        bitrate_bps=0,  # Any other value caps the quality of VP9.
        thread_count=_ENCODER_THREAD_COUNT,
        color=source.color,
        pixel_aspect=source.pixel_aspect,
    )


def find_lost_metadata(hdr: HdrMetadata, codec: Codec) -> str | None:
    """Return the name of the metadata that an encode with `codec` would lack, if any."""
    has_static_metadata = hdr.mastering_display or hdr.content_light_levels
    if hdr.dynamic_format is None and has_static_metadata and codec.name not in _HDR_PARAMETER_NAMES:
        return "HDR10"
    return hdr.dynamic_format


def _build_hdr_parameters(hdr: HdrMetadata, codec_name: str) -> dict[str, str]:
    if codec_name not in _HDR_PARAMETER_NAMES:
        return {}
    display_name, light_name = _HDR_PARAMETER_NAMES[codec_name]
    parameters = {}
    if hdr.mastering_display:
        parameters[display_name] = _format_mastering_display(hdr.mastering_display, as_integers=codec_name != "av1")
    if hdr.content_light_levels:
        parameters[light_name] = ",".join(map(str, hdr.content_light_levels))
    return parameters


def _format_mastering_display(display: MasteringDisplay, *, as_integers: bool) -> str:
    pairs = [
        ("G", display.green, _CHROMATICITY_UNITS),
        ("B", display.blue, _CHROMATICITY_UNITS),
        ("R", display.red, _CHROMATICITY_UNITS),
        ("WP", display.white_point, _CHROMATICITY_UNITS),
        ("L", (display.max_luminance, display.min_luminance), _LUMINANCE_UNITS),
    ]
    parts = []
    for label, values, units in pairs:
        texts = [str(round(value * units)) if as_integers else f"{value:.6f}" for value in values]
        parts.append(f"{label}({','.join(texts)})")
    return "".join(parts)


def _remove_x264_settings(packet: VideoPacket) -> VideoPacket:
    """Remove about 700 bytes of text, which would dominate the bit rate of a short, low rung."""
    stripped_packet = cast("VideoPacket", av.Packet(_X264_SETTINGS_UNIT.sub(b"", bytes(packet), count=1)))
    stripped_packet.stream = packet.stream
    stripped_packet.time_base = packet.time_base
    stripped_packet.pts = packet.pts
    stripped_packet.dts = packet.dts
    stripped_packet.duration = packet.duration
    stripped_packet.is_keyframe = packet.is_keyframe
    return stripped_packet
