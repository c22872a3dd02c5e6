"""Cropping and deinterlacing of a clip's frames."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Literal

import av
import av.filter

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.video._algorithms.bars import Crop
from qoelab.video._options import DeinterlaceMode, FrameSize
from qoelab.video._readers.clip import Clip

type Field = Literal["top", "bottom"]

#: A progressive clip has one frame for each field of an interlaced clip if its rate is higher by this factor.
_MIN_FIELD_RATE_RATIO = 1.5
#: The time base of frames that have no timestamps.
_NOMINAL_TIME_BASE = Fraction(1, 25)


def crop_frames(frames: Iterator[av.VideoFrame], crop: Crop, size: FrameSize) -> Iterator[av.VideoFrame]:
    """Crop `frames` in place. `crop` refers to frames of `size`, and is scaled for frames of another size."""
    for frame in frames:
        frame.crop_top = crop.top * frame.height // size[1]
        frame.crop_bottom = crop.bottom * frame.height // size[1]
        frame.crop_left = crop.left * frame.width // size[0]
        frame.crop_right = crop.right * frame.width // size[0]
        frame.apply_cropping(unaligned=True)
        yield frame


def crop_clip(clip: Clip, crop: Crop) -> None:
    """Crop every frame of `clip`, in stored coordinates."""
    stored_size = clip.first_frame.width, clip.first_frame.height
    clip.replace_frames(crop_frames(clip.decoded_frames, crop, stored_size))


def deinterlace_clips(reference: Clip, distorted: Clip, mode: DeinterlaceMode, first_field: Field) -> None:
    """Apply `mode` to the clips that are flagged as interlaced, or to the reference if neither is."""
    interlaced_clips = [clip for clip in (reference, distorted) if clip.first_frame.interlaced_frame] or [reference]
    if mode == "field":
        _extract_field(reference, distorted, first_field, interlaced_clips[0].first_frame.height)
        return
    for clip in interlaced_clips:
        other_clip = distorted if clip is reference else reference
        _interpolate_fields(clip, mode, first_field, None if other_clip in interlaced_clips else other_clip.fps)


def _extract_field(reference: Clip, distorted: Clip, field: Field, frame_height: int) -> None:
    """Keep the lines of one field, which a deinterlacer leaves unchanged, in each clip that has `frame_height`."""
    for clip in (reference, distorted):
        if clip.first_frame.height == frame_height:
            clip.replace_frames(_filter_frames(clip.name, clip.decoded_frames, "field", f"type={field}"))
            clip.pixel_aspect /= 2
            clip.conversions.append(("field", field))


def _interpolate_fields(clip: Clip, filter_name: str, first_field: Field, progressive_fps: float | None) -> None:
    """Deinterlace `clip` to one frame for each frame, or for each field if that matches `progressive_fps`."""
    mode = "send_frame"
    if clip.fps and progressive_fps and progressive_fps > _MIN_FIELD_RATE_RATIO * clip.fps:
        mode = "send_field"
        clip.fps *= 2
    parity = "tff" if first_field == "top" else "bff"
    clip.replace_frames(_filter_frames(clip.name, clip.decoded_frames, filter_name, f"mode={mode}:parity={parity}"))
    clip.conversions.append(("deinterlace", filter_name, first_field))


def _filter_frames(
    clip_name: str, frames: Iterator[av.VideoFrame], filter_name: str, arguments: str
) -> Iterator[av.VideoFrame]:
    """Apply one FFmpeg filter, with a new graph wherever the size or the pixel format changes."""
    try:
        for _, segment in itertools.groupby(frames, lambda frame: (frame.width, frame.height, frame.format.name)):
            graph = None
            for frame in segment:
                graph = graph or _build_graph(frame, filter_name, arguments)
                yield from _push_frame(graph, frame)
            if graph:
                yield from _push_frame(graph, None)
    except av.FFmpegError as error:
        raise InputError(
            t"{clip_name} cannot be processed by the {filter_name} filter ({error.strerror}). "
            t"Leave {Option('deinterlace')} unset."
        ) from error


def _build_graph(frame: av.VideoFrame, filter_name: str, arguments: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    time_base = frame.time_base or _NOMINAL_TIME_BASE
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=time_base)
    graph.link_nodes(source, graph.add(filter_name, arguments), graph.add("buffersink")).configure()
    return graph


def _push_frame(graph: av.filter.Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    graph.vpush(frame)
    with suppress(av.BlockingIOError, av.EOFError):
        while True:
            yield graph.vpull()
