"""Transcodes a clip to a format that browsers play, and verifies every frame against its decoded source."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import av.filter
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from qoelab.core.errors import InputError
from qoelab.core.io.encoder import ColorTags, EncoderConfig, VideoEncoder, open_output_container
from qoelab.study._readers.media import decode_video, open_container
from qoelab.study._readers.study_file import MediaRecipe
from qoelab.study._storage.overlay import render_caption

MIN_PSNR_DB = 45

_TIME_BASE = Fraction(1, 90_000)
_AUDIO_SAMPLE_RATE = 48_000
_AUDIO_BITRATE = 256_000
#: The ITU-T H.273 codes of the matrices that are assumed for untagged video of at least, and below, this height.
_MIN_HD_HEIGHT = 720
_BT709 = 1
_BT601 = 6
_UNSPECIFIED = 2
#: The instruction of a trap appears after this time, so that the clip starts like any other, or in a short clip after
#: this fraction of it.
_CAPTION_DELAY_S = 0.75
_MAX_CAPTION_DELAY_FRACTION = 0.25


@dataclass(frozen=True)
class _OutputFormat:
    container: str
    video_codec: str
    audio_codec: str
    attempts: tuple[dict[str, str], ...]  #: the encoder options that are tried until one reaches `MIN_PSNR_DB`


# A constant quantizer bounds the error of every frame, unlike a constant rate factor. Quantizer 0 would select the High
# 4:4:4 Predictive profile, which some browsers refuse.
_H264_ATTEMPTS = tuple({"qp": quantizer, "preset": "veryfast", "tune": "psnr"} for quantizer in ("12", "6", "1"))
_OUTPUT_FORMATS = {
    "h264": _OutputFormat("mp4", "libx264", "aac", _H264_ATTEMPTS),
    "vp9": _OutputFormat("webm", "libvpx-vp9", "libopus", ({"lossless": "1", "cpu-used": "4"},)),
}


def transcode_video(recipe: MediaRecipe, path: Path) -> tuple[str, float, float | None]:
    """Write the clip of `recipe` to `path`. Return its content type, its duration and its lowest frame PSNR."""
    output_format = _OUTPUT_FORMATS[recipe.codec]
    try:
        for options in output_format.attempts:
            duration_s = _encode_clip(recipe, output_format, options, path)
            min_psnr_db = _measure_min_psnr(recipe, path)
            if min_psnr_db >= MIN_PSNR_DB:
                return f"video/{output_format.container}", duration_s, min_psnr_db if min_psnr_db < math.inf else None
    except av.FFmpegError as error:
        raise InputError(f"{recipe.source.path} cannot be prepared for browsers ({error.strerror}).") from error
    raise InputError(
        f"{recipe.source.path} reaches only {min_psnr_db:.1f} dB in H.264, below {MIN_PSNR_DB} dB. Set media.codec = "
        '"vp9", which is lossless.'
    )


def _compute_caption_delay(path: Path) -> float:
    """Return the time in seconds from the first frame of the clip at `path` until the caption of a trap appears."""
    with open_container(path) as container:
        times_s = [time_s for time_s, _ in decode_video(container)]
    return min(_CAPTION_DELAY_S, _MAX_CAPTION_DELAY_FRACTION * (times_s[-1] - times_s[0]))


def _iterate_pictures(recipe: MediaRecipe) -> Iterator[av.VideoFrame]:
    """Yield the source frames as they should be displayed: upright, at the recipe's size, in limited-range 4:2:0."""
    width, height = recipe.size
    caption = None if recipe.overlay_text is None else np.asarray(render_caption(recipe.overlay_text, recipe.size))
    caption_delay_s = 0.0 if caption is None else _compute_caption_delay(recipe.source.path)
    reformatter = VideoReformatter()
    start_s = None
    with open_container(recipe.source.path) as container:
        for time_s, frame in decode_video(container):
            start_s = time_s if start_s is None else start_s
            quarter_turns = round(frame.rotation / 90) % 4
            needs_editing = bool(quarter_turns or width % 2 or height % 2) or caption is not None
            is_rgb = frame.format.is_rgb
            picture = reformatter.reformat(
                frame,
                width=height if quarter_turns % 2 else width,
                height=width if quarter_turns % 2 else height,
                format="yuv444p" if needs_editing else "yuv420p",
                dst_colorspace=Colorspace.ITU709 if is_rgb else None,
                dst_color_range=ColorRange.MPEG,
                interpolation="BICUBIC",
            )
            if needs_editing:
                # 4:2:0 needs even dimensions, and dropping one line keeps every other pixel as it is.
                planes = np.rot90(picture.to_ndarray(), quarter_turns, axes=(1, 2))[
                    :, : height // 2 * 2, : width // 2 * 2
                ].copy()
                if caption is not None and time_s - start_s >= caption_delay_s:
                    band = planes[:, (height - len(caption)) // 2 :][:, : len(caption)]
                    band[0] = caption[: band.shape[1], : band.shape[2]]
                    band[1:] = 128
                picture = av.VideoFrame.from_ndarray(planes.astype(np.uint8), format="yuv444p").reformat(
                    format="yuv420p"
                )
            default_matrix = _BT709 if height >= _MIN_HD_HEIGHT or is_rgb else _BT601
            picture.colorspace = default_matrix if is_rgb or frame.colorspace in (0, _UNSPECIFIED) else frame.colorspace
            picture.color_primaries = frame.color_primaries
            picture.color_trc = frame.color_trc
            picture.pts = round((time_s - start_s) / _TIME_BASE)
            picture.time_base = _TIME_BASE
            yield picture


def _encode_clip(recipe: MediaRecipe, output_format: _OutputFormat, options: dict[str, str], path: Path) -> float:
    """Encode the pictures and any sound with their source timing, and without its metadata. Return the duration."""
    with open_container(recipe.source.path) as source:
        guessed_rate = source.streams.video[0].guessed_rate or Fraction(25)
        frame_rate = Fraction(guessed_rate.numerator, guessed_rate.denominator)
        audio_channel_count = source.streams.audio[0].codec_context.channels if source.streams.audio else 0
        start_s, _ = next(decode_video(source))
    container_options = {"fflags": "+bitexact"} | (
        {"movflags": "+faststart"} if output_format.container == "mp4" else {}
    )
    pictures = _iterate_pictures(recipe)
    first_picture = next(pictures)
    color = ColorTags.from_frame(first_picture)._replace(sample_range=ColorRange.MPEG)
    config = EncoderConfig(output_format.video_codec, frame_rate, options, time_base=_TIME_BASE, color=color)
    with open_output_container(path, output_format.container, container_options) as output:
        video_encoder = VideoEncoder(config, output)
        audio = None
        if audio_channel_count:
            layout = "mono" if audio_channel_count == 1 else "stereo"
            audio = cast(
                "av.AudioStream", output.add_stream(output_format.audio_codec, _AUDIO_SAMPLE_RATE, layout=layout)
            )
            audio.codec_context.bit_rate = _AUDIO_BITRATE
        video_encoder.write_frames(itertools.chain([first_picture], pictures))
        if audio is not None:
            for frame in _iterate_audio(recipe.source.path, start_s):
                output.mux(audio.encode(frame))
            output.mux(audio.encode())
    return float(video_encoder.last_frame_time_s + 1 / frame_rate)


def _iterate_audio(path: Path, start_s: float) -> Iterator[av.AudioFrame]:
    """Yield the sound from `start_s` on. Silence fills a late start and gaps, which keeps its offset to the picture."""
    with open_container(path) as container:
        stream = container.streams.audio[0]
        graph = Graph()
        graph.link_nodes(
            graph.add_abuffer(template=stream),
            graph.add("asetpts", f"PTS-{start_s}/TB"),
            graph.add("aresample", f"{_AUDIO_SAMPLE_RATE}:async=1:min_hard_comp=0.01:first_pts=0"),
            graph.add("abuffersink"),
        ).configure()
        for frame in (*container.decode(stream), None):
            graph.push(frame)
            while True:
                try:
                    yield cast("av.AudioFrame", graph.pull())
                except BlockingIOError, EOFError:
                    break


def _measure_min_psnr(recipe: MediaRecipe, path: Path) -> float:
    """Compute the lowest PSNR of any frame of the clip at `path`, in luma or in chroma."""
    max_squared_error = 0.0
    with open_container(path) as container:
        for expected, (_, actual) in zip(_iterate_pictures(recipe), decode_video(container), strict=True):
            squared_errors = np.square(np.subtract(expected.to_ndarray(), actual.to_ndarray(), dtype=np.float32))
            luma, chroma = np.split(squared_errors, [expected.height])
            max_squared_error = max(max_squared_error, float(luma.mean()), float(chroma.mean()))
    return 10 * math.log10(255**2 / max_squared_error) if max_squared_error else math.inf
