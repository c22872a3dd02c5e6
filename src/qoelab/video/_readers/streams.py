"""Frame streams for encoders: reading a file as 8-bit 4:2:0, and writing frames without loss."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import av
import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.io.encoder import EncoderConfig, convert_frame_rate, write_video
from qoelab.core.io.files import FilePath, write_atomically
from qoelab.core.messages import Option
from qoelab.video._algorithms.frames import PlanarFormat, create_frame
from qoelab.video._algorithms.picture import Picture
from qoelab.video._notes import note_converted_source
from qoelab.video._options import DEFAULT_FPS, FrameSize, RawFormat
from qoelab.video._readers.clip import Clip, FrameStream
from qoelab.video._readers.convert import FrameConverter, TargetFormat, select_target_format
from qoelab.video._readers.sources import open_clip

#: The container, the lossless codec and its options for each extension.
_LOSSLESS_FORMATS = {
    ".y4m": ("yuv4mpegpipe", "rawvideo", {}),
    ".mkv": ("matroska", "ffv1", {}),
    ".mp4": ("mp4", "libx264", {"qp": "0", "preset": "veryfast"}),
}
#: One macroblock.
_MIN_ENCODED_SIDE = 16


def open_source_stream(path: FilePath, size: FrameSize | None, frames: int | None, notes: list[str]) -> FrameStream:
    """Open the first `frames` frames of a file as limited-range 8-bit 4:2:0 with even sides, scaled to `size`.

    A note on the conversions is appended to `notes`.
    """
    with ExitStack() as stack:
        clip = open_clip(path, "source", RawFormat(size), 1, stack)
        target = _select_encoder_format(clip, size)
        converter = FrameConverter(clip, target)
        converter.convert_frame(clip.first_frame)
        if conversions := clip.conversions + converter.conversions:
            notes.append(note_converted_source(clip=clip.name, conversions=conversions))

    def iterate_frames() -> Iterator[av.VideoFrame]:
        with ExitStack() as stack:
            clip = open_clip(path, "source", RawFormat(size), 1, stack)
            converter = FrameConverter(clip, target)
            for frame in itertools.islice(clip.decoded_frames, frames):
                yield create_encoder_frame(converter.convert_frame(frame))

    return FrameStream(clip.name, clip.fps or DEFAULT_FPS, iterate_frames)


def create_encoder_frame(picture: Picture) -> av.VideoFrame:
    """Copy a 4:2:0 or gray `picture` with even sides into a 4:2:0 frame."""
    luma, *chroma = picture.trim_planes()
    chroma = chroma or [np.full_like(luma[::2, ::2], 1 << (picture.bits - 1))] * 2
    return create_frame([luma, *chroma], picture.bits)


def _select_encoder_format(clip: Clip, size: FrameSize | None) -> TargetFormat:
    width, height = (side - side % 2 for side in size or clip.size)
    if min(width, height) < _MIN_ENCODED_SIDE:
        raise InputError(
            t"{clip.name}: a clip to encode needs at least {_MIN_ENCODED_SIDE} pixels a side, not {width} x {height}. "
            t"Set {Option('size')}."
        )
    pixel_format = PlanarFormat("420", 8)
    return replace(select_target_format(clip), size=(width, height), pixel_format=pixel_format, is_full_range=False)


def check_clip_extension(path: FilePath) -> None:
    """Raise `InputError` unless `write_lossless_clip` supports the extension of `path`."""
    if Path(path).suffix.lower() not in _LOSSLESS_FORMATS:
        raise InputError(f"{path}: give the clip a name that ends in .mp4, .mkv or .y4m.")


def write_lossless_clip(stream: FrameStream, path: FilePath, inputs: Iterable[FilePath]) -> None:
    """Write `stream` atomically and without loss. `path` must not be one of `inputs`."""
    check_clip_extension(path)
    container_format, codec, codec_options = _LOSSLESS_FORMATS[Path(path).suffix.lower()]
    config = EncoderConfig(codec, convert_frame_rate(stream.fps), codec_options, thread_count=None)
    # The encoder changes timestamps, and would store a decoder's tags, so it gets copies.
    frames = (av.VideoFrame.from_ndarray(frame.to_ndarray(), "yuv420p") for frame in stream.frames())
    with write_atomically(path, inputs) as temporary_path:
        write_video(temporary_path, container_format, config, frames)
