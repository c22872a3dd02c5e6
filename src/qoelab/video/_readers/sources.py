"""Opening of any source of frames as a clip."""

import os
from collections.abc import Iterator
from contextlib import ExitStack

import av
import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.video._algorithms.frames import create_frame
from qoelab.video._options import RawFormat
from qoelab.video._readers.arrays import FrameArrays, read_plane_stacks
from qoelab.video._readers.clip import Clip, FrameStream
from qoelab.video._readers.files import open_file_clip
from qoelab.video._readers.raw import is_raw_file

type ClipSource = FilePath | FrameArrays | FrameStream

#: The bit depths for which FFmpeg has planar formats.
_FRAME_DEPTHS = (8, 9, 10, 12, 14, 16)
#: The channels of an RGB array in the order of FFmpeg's planes.
_GBR_CHANNELS = (1, 2, 0)


def open_clip(
    source: ClipSource,
    parameter: str,
    raw_format: RawFormat,
    thread_count: int,
    stack: ExitStack,
    other_frame: av.VideoFrame | None = None,
) -> Clip:
    """Open `source`, which `stack` closes. A raw file takes unspecified properties from `other_frame`."""
    if isinstance(source, FrameStream):
        return Clip(name=source.name, fps=source.fps).start(source.frames())
    if isinstance(source, str | os.PathLike):
        return open_file_clip(source, raw_format, thread_count, stack, other_frame)
    clip = Clip(name=f"the {parameter} array", fps=raw_format.fps, has_explicit_fps=raw_format.fps is not None)
    return clip.start(_iterate_array_frames(source, raw_format.bits, parameter))


def open_clip_pair(
    reference: ClipSource, distorted: ClipSource, raw_format: RawFormat, thread_count: int, stack: ExitStack
) -> tuple[Clip, Clip]:
    """Open both sources. A raw file is opened second, so that the other clip can supply its properties."""
    if is_raw_file(reference) and not is_raw_file(distorted):
        distorted_clip = open_clip(distorted, "distorted", raw_format, thread_count, stack)
        reference_clip = open_clip(reference, "reference", raw_format, thread_count, stack, distorted_clip.first_frame)
    else:
        reference_clip = open_clip(reference, "reference", raw_format, thread_count, stack)
        distorted_clip = open_clip(distorted, "distorted", raw_format, thread_count, stack, reference_clip.first_frame)
    return reference_clip, distorted_clip


def _iterate_array_frames(frames: FrameArrays, bits: int | None, parameter: str) -> Iterator[av.VideoFrame]:
    is_rgb = False
    if isinstance(frames, np.ndarray) and frames.ndim in (3, 4) and frames.shape[-1] in (3, 4):
        is_rgb = True
        frames = tuple(frames[..., channel] for channel in _GBR_CHANNELS)
    stacks, bit_depth = read_plane_stacks(frames, bits, parameter)
    are_code_values = all(stack.dtype.kind != "f" and stack.min() >= 0 for stack in stacks)
    if not are_code_values or bit_depth not in _FRAME_DEPTHS:
        raise InputError(
            t"{Option(parameter)} must have non-negative integer samples of 8, 9, 10, 12, 14 or 16 bits. "
            t"Round them, and convert them to an integer type."
        )
    for planes in zip(*stacks, strict=True):
        yield create_frame(planes, bit_depth, is_rgb=is_rgb)
