"""Inspects and decodes the source files of stimuli."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors
from qoelab.study._algorithms.design import MediaKind

IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".ppm"})
AUDIO_SUFFIXES = frozenset({".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff"})
VIDEO_SUFFIXES = frozenset(
    {
        ".mp4",
        ".m4v",
        ".mkv",
        ".webm",
        ".mov",
        ".avi",
        ".y4m",
        ".ts",
        ".mpg",
        ".264",
        ".h264",
        ".265",
        ".hevc",
        ".ivf",
        ".yuv",
    }
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | AUDIO_SUFFIXES | VIDEO_SUFFIXES

MAX_DURATION_S = 1800

_READ_ADVICE = "Export it again in a common format, such as MP4, WAV or PNG."
#: The ITU-T H.273 transfer characteristics of PQ and HLG.
_HDR_TRANSFERS = (16, 18)
#: A playlist under a media file's name must not make the decoder open other files or the network.
_OPEN_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,yuv4mpegpipe,mpegts,mpeg,h264,hevc,ivf,wav,flac,mp3,ogg,aac,aiff",
}


@dataclass(frozen=True)
class SourceFile:
    """A media file. `size` is its displayed width and height, after any rotation; (0, 0) for a sound."""

    path: Path
    kind: MediaKind
    digest: str
    size: tuple[int, int] = (0, 0)


def open_container(path: Path) -> av.container.InputContainer:
    """Open a local audio or video file."""
    with translate_read_errors(path, "a clip or a sound", _READ_ADVICE):
        return av.open(str(path.absolute()), container_options=_OPEN_OPTIONS)


def inspect_source(path: Path) -> SourceFile:
    """Determine the kind, size and digest of a media file."""
    with translate_read_errors(path, "a media file", _READ_ADVICE), path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return SourceFile(path, "image", digest, read_image(path).size)
    if suffix == ".yuv":
        raise InputError(f"{path} is raw video, which does not state its size or frame rate. Convert it to .y4m.")
    with open_container(path) as container:
        if (container.duration or 0) > MAX_DURATION_S * av.time_base:
            raise InputError(f"{path} lasts more than {MAX_DURATION_S // 60} minutes. Cut it.")
        if suffix in AUDIO_SUFFIXES or not container.streams.video:
            if not container.streams.audio:
                raise InputError(f"{path} has no sound or picture. {_READ_ADVICE}")
            return SourceFile(path, "audio", digest)
        pixel_aspect_ratio = container.streams.video[0].sample_aspect_ratio or 1
        _, frame = next(decode_video(container), (0.0, None))
    if frame is None:
        raise InputError(f"{path} has no frame that can be decoded. {_READ_ADVICE}")
    if frame.color_trc in _HDR_TRANSFERS:
        raise InputError(f"{path} is HDR video, which browsers render differently. Convert it to SDR.")
    size = (round(frame.width * pixel_aspect_ratio), frame.height)
    return SourceFile(path, "video", digest, (size[1], size[0]) if frame.rotation % 180 else size)


def decode_video(container: av.container.InputContainer) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield each frame with its time in seconds. A corrupt packet is skipped, as a player would skip it."""
    stream = container.streams.video[0]
    frame_interval_s = 1 / float(stream.guessed_rate or 25)
    previous_time_s = None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue
        for frame in frames:
            time_s = frame.time if frame.pts is not None else None
            if time_s is None or (previous_time_s is not None and time_s <= previous_time_s):
                time_s = 0.0 if previous_time_s is None else previous_time_s + frame_interval_s
            previous_time_s = time_s
            yield time_s, frame


def read_audio(path: Path) -> tuple[FloatArray, int]:
    """Return the samples, of shape (channel, time) with full scale at 1, and the sample rate."""
    with open_container(path) as container, translate_read_errors(path, "a sound", _READ_ADVICE):
        stream = container.streams.audio[0]
        sample_rate = stream.codec_context.sample_rate
        resampler = av.AudioResampler(format="dblp", rate=sample_rate)
        blocks = [block.to_ndarray() for frame in container.decode(stream) for block in resampler.resample(frame)]
    if not blocks:
        raise InputError(f"{path} has no samples. {_READ_ADVICE}")
    return np.concatenate(blocks, axis=1, dtype=np.float64), sample_rate


def read_image(path: Path) -> Image.Image:
    """Return an image upright and in 8-bit RGB or RGBA, with its color profile if it has one for RGB."""
    with translate_read_errors(path, "an image", _READ_ADVICE), Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    profile = image.info.get("icc_profile") if image.mode in ("RGB", "RGBA", "P") else None
    if image.mode.startswith("I"):  # 16 bits, which convert() would clip instead of scaling
        image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.info = {"icc_profile": profile} if profile else {}
    return image
