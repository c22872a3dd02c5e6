"""Resolution of the size, pixel format and frame rate of a headerless file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.video._options import FrameSize, RawFormat

_RAW_SUFFIXES = (".yuv", ".raw", ".i420", ".nv12", ".uyvy", ".gray", ".y")
_CONTAINER_SIGNATURE = re.compile(rb"....ftyp|\x1aE\xdf\xa3|RIFF|YUV4MPEG2", re.DOTALL)

_SIZES_BY_WORD = {"qcif": (176, 144), "cif": (352, 288), "4cif": (704, 576), "sif": (352, 240)}
_FORMATS_BY_WORD = {
    "nv12": "nv12",
    "nv21": "nv21",
    "p010": "p010le",
    "gray": "gray",
    "uyvy": "uyvy422",
    "uyvy422": "uyvy422",
    "yuyv": "yuyv422",
    "yuyv422": "yuyv422",
}
_WORD = re.compile(r"[a-z\d]+")
_SIZE = re.compile(r"(\d{2,5})x(\d{2,5})")
_LAYOUT = re.compile(r"(?:yuv|[_.-][pi]?)(420|422|444)(?![\dxk])|(?:yuv|[_.-])(420|422|444)p")
_BIT_DEPTH = re.compile(r"(?<!\d)(8|10|12|16)_?(?:bits?|b(?![a-z]))|(?:420|422|444)p(10|12|16)")
_FRAME_RATE = re.compile(r"([1-9]\d{0,2}(?:\.\d+)?)_?(?:fps|hz)")

#: The number of 16-bit words that are read to check the bit depth.
_DEPTH_SAMPLE_LENGTH = 2**20
#: In 10-bit or 12-bit video, at least this fraction of the low bytes exceeds the level. In near-black 8-bit video,
#: whose words are equally small, it does not.
_MIN_LOW_BYTE_FRACTION = 0.1
_LOW_BYTE_LEVEL = 32


@dataclass(frozen=True)
class RawLayout:
    """How a raw file is read."""

    size: FrameSize
    pixel_format: str
    fps: float | None
    is_size_inferred: bool  #: whether the size is that of the other clip


def is_raw_file(source: object) -> bool:
    """Return whether `source` is the path of a headerless file, by its extension."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _RAW_SUFFIXES


def resolve_raw_layout(path: Path, head: bytes, options: RawFormat, other_frame: av.VideoFrame | None) -> RawLayout:
    """Resolve the layout from the file name, `options`, and a frame of the other clip. `head` is the file's start."""
    if _CONTAINER_SIGNATURE.match(head):
        raise InputError(f"{path} has a header, so it is not raw YUV. Give it its proper extension, such as .mp4.")
    stated_size = _find_stated_size(path, options)
    size = stated_size or _infer_size(path, other_frame)
    rate_match = _FRAME_RATE.search(path.stem.lower())
    fps = float(rate_match[1]) if rate_match else options.fps
    pixel_format = options.pixel_format or _parse_pixel_format(path)
    if pixel_format is None and other_frame is not None and other_frame.format.name.startswith("yuv"):
        other_format = other_frame.format.name.replace("yuvj", "yuv")
        if _find_format_error(path, other_format, size) is None:
            return RawLayout(size, other_format, fps, is_size_inferred=stated_size is None)
    pixel_format = pixel_format or "yuv420p"
    if error := _find_format_error(path, pixel_format, size):
        raise error
    return RawLayout(size, pixel_format, fps, is_size_inferred=stated_size is None)


def _find_stated_size(path: Path, options: RawFormat) -> FrameSize | None:
    if size_match := _SIZE.search(path.stem.lower()):
        return int(size_match[1]), int(size_match[2])
    if options.size:
        return options.size
    for word in _WORD.findall(path.name.lower()):
        if word in _SIZES_BY_WORD:
            return _SIZES_BY_WORD[word]
    return None


def _infer_size(path: Path, other_frame: av.VideoFrame | None) -> FrameSize:
    if other_frame is None:
        raise InputError(t"{path} is raw, so it does not store its size. Set it, as in {Option('size', '1920x1080')}.")
    return other_frame.width, other_frame.height


def _parse_pixel_format(path: Path) -> str | None:
    """Return the pixel format that the file name states, if any."""
    if path.suffix.lower() == ".y":
        return "gray"
    for word in reversed(_WORD.findall(path.name.lower())):
        if word in _FORMATS_BY_WORD:
            return _FORMATS_BY_WORD[word]
    layout_match = _LAYOUT.search(path.stem.lower())
    depth_match = _BIT_DEPTH.search(path.stem.lower())
    if not layout_match and not depth_match:
        return None
    layout = (layout_match[1] or layout_match[2]) if layout_match else "420"
    bits = int(depth_match[1] or depth_match[2]) if depth_match else 8
    return f"yuv{layout}p{bits}le" if bits > 8 else f"yuv{layout}p"


def _find_format_error(path: Path, pixel_format: str, size: FrameSize) -> InputError | None:
    """Return the reason why the file cannot have this format and size, or None if it can."""
    try:
        video_format = av.VideoFormat(pixel_format, *size)
    except ValueError:
        return InputError(
            t"There is no pixel format {pixel_format!r}. Use FFmpeg's names, as in "
            t"{Option('pixel_format', 'yuv420p10le')}."
        )
    file_bytes = path.stat().st_size
    frame_bytes = sum(part.width * part.height * ((part.bits + 7) // 8) for part in video_format.components)
    if not file_bytes or not frame_bytes or file_bytes % frame_bytes:
        return InputError(
            t"{path} has {file_bytes:,} bytes, which is not a whole number of {size[0]} x {size[1]} {pixel_format} "
            t"frames of {frame_bytes:,} bytes. Correct {Option('size')} or {Option('pixel_format')}; if they are "
            t"right, the file is cut short."
        )
    bits = video_format.components[0].bits
    is_checkable = pixel_format.startswith("yuv") and not video_format.is_big_endian and bits < 16
    if is_checkable and not _matches_bit_depth(path, bits):
        likely_format = "yuv420p10le" if bits == 8 else "yuv420p"
        return InputError(
            t"{path} does not contain {bits}-bit samples. Set its format, as in "
            t"{Option('pixel_format', likely_format)}."
        )
    return None


def _matches_bit_depth(path: Path, bits: int) -> bool:
    """Check the samples, since the file length cannot tell two 8-bit frames from one 10-bit frame."""
    words = np.fromfile(path, "<u2", min(path.stat().st_size // 2, _DEPTH_SAMPLE_LENGTH))
    if bits > 8:
        return bool(words.max() < 2**bits)
    low_byte_fraction = np.mean((words & 0xFF) > _LOW_BYTE_LEVEL)
    return bool(words.max() >= 2**12 or low_byte_fraction <= _MIN_LOW_BYTE_FRACTION)
