"""Opening and decoding of video files, pictures and picture sequences."""

import itertools
import re
import struct
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import av
from av.container import InputContainer

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, translate_read_errors
from qoelab.video._algorithms.bars import NO_CROP, Crop
from qoelab.video._options import RawFormat
from qoelab.video._readers.clip import Clip
from qoelab.video._readers.filters import crop_frames
from qoelab.video._readers.names import escape_undecodable
from qoelab.video._readers.playlists import check_playlist
from qoelab.video._readers.raw import RawLayout, is_raw_file, resolve_raw_layout
from qoelab.video._readers.truncation import is_file_truncated

_HEAD_BYTES = 4096
_NUMBER_PLACEHOLDER = re.compile(r"%\d*d")
_SEQUENCE_PATTERN = re.compile(r"%\d*d.*\.(png|jpe?g|bmp|tiff?|p[gp]m|dpx|exr|webp)$", re.IGNORECASE)
_PICTURE_DEMUXER = re.compile("image2|_pipe")
#: A guessed rate this far above the average rate counts fields, or the finest timing of a variable rate.
_MAX_GUESSED_RATE_RATIO = 1.9
#: A Matroska file is truncated if its frames end this much earlier than its header states.
_MAX_MISSING_DURATION_S = 0.5
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END_OF_IMAGE = b"\xff\xd9"


class CorruptFrameError(Exception):
    """A multithreaded decoder met damage, which it would conceal differently on each run."""


def open_file_clip(
    source: FilePath, raw_format: RawFormat, thread_count: int, stack: ExitStack, other_frame: av.VideoFrame | None
) -> Clip:
    """Open the first video stream of a file. A raw file takes unspecified properties from `other_frame`."""
    path = Path(source)
    name = escape_undecodable(source)
    if path.is_dir():
        raise InputError(f"{name} is a directory. Name a file, or a picture sequence as in {name}/frame%04d.png.")
    is_sequence = bool(_SEQUENCE_PATTERN.search(path.name)) and not path.exists()
    head = b"" if is_sequence else _read_head(path)
    layout = None
    if is_raw_file(path):
        layout = resolve_raw_layout(path, head, raw_format, other_frame)
    else:
        check_playlist(path, head)
    container = stack.enter_context(_open_container(path, layout, is_sequence=is_sequence))
    stream = _select_video_stream(container, name)
    stream.cctx.thread_count = thread_count
    stream.cctx.thread_type = "AUTO"
    clip = _describe_raw_file(name, layout) if layout else _describe_stream(name, container, stream, raw_format.fps)
    frames = _decode_frames(clip, path, container, stream, is_multithreaded=thread_count > 1)
    return clip.start(_apply_container_crop(clip, stream, frames))


def _translate_errors(path: Path) -> AbstractContextManager[None]:
    return translate_read_errors(path, "video", "It may be empty or cut short; raw YUV needs the extension .yuv.")


def _read_head(path: Path) -> bytes:
    if path.is_fifo():
        return b""  # Reading would consume the data.
    with _translate_errors(path), path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _open_container(path: Path, layout: RawLayout | None, *, is_sequence: bool) -> InputContainer:
    # A playlist must not make FFmpeg access the network.
    options = {"protocol_whitelist": "file"}
    if layout:
        options["video_size"] = f"{layout.size[0]}x{layout.size[1]}"
        options["pixel_format"] = layout.pixel_format
    elif is_sequence:
        options["start_number"] = str(_find_first_number(path))
    elif _SEQUENCE_PATTERN.search(str(path)):
        options["pattern_type"] = "none"
    with _translate_errors(path):
        return av.open(f"file:{path.absolute()}", "r", "rawvideo" if layout else None, container_options=options)


def _find_first_number(pattern: Path) -> int:
    """Return the number of the first picture of a sequence, which must have no gap."""
    prefix, suffix = _NUMBER_PLACEHOLDER.split(pattern.name, maxsplit=1)
    name_pattern = re.compile(rf"{re.escape(prefix)}(\d+){re.escape(suffix)}")
    with _translate_errors(pattern):
        names = [path.name for path in pattern.parent.iterdir()]
    numbers = sorted(int(match[1]) for match in map(name_pattern.fullmatch, names) if match)
    for number, next_number in itertools.pairwise(numbers):
        if next_number > number + 1:
            raise InputError(f"{pattern} lacks picture {number + 1}. Restore it, or number the pictures without a gap.")
    return numbers[0] if numbers else 0


def _select_video_stream(container: InputContainer, name: str) -> av.VideoStream:
    cover_art = av.stream.Disposition.attached_pic
    streams = [stream for stream in container.streams.video if not stream.disposition & cover_art]
    # FFmpeg's tty demuxer renders any text file as a video.
    if not streams or container.format.name == "tty":
        raise InputError(f"{name} contains no video. Name a video or a picture.")
    if streams[0].cctx is None:
        raise InputError(f"{name} is in a video format that FFmpeg cannot decode. Convert it first.")
    return streams[0]


def _describe_raw_file(name: str, layout: RawLayout) -> Clip:
    return Clip(
        name=name,
        fps=layout.fps,
        has_explicit_fps=layout.fps is not None,
        has_range_tag="yuvj" in layout.pixel_format,
        has_inferred_size=layout.is_size_inferred,
        raw_description=f"{layout.size[0]}x{layout.size[1]} {layout.pixel_format}",
    )


def _describe_stream(name: str, container: InputContainer, stream: av.VideoStream, explicit_fps: float | None) -> Clip:
    is_picture = bool(_PICTURE_DEMUXER.search(container.format.name))
    has_timestamps = not is_picture and not container.format.flags & av.format.Flags.no_timestamps.value
    has_explicit_fps = explicit_fps is not None and not has_timestamps
    frame_count = stream.frames
    if container.format.name.startswith("mov"):
        # The demuxer removes from its index the samples that an edit list does not need.
        frame_count = min(frame_count, len(stream.index_entries))
    return Clip(
        name=name,
        fps=explicit_fps if is_picture or has_explicit_fps else _estimate_frame_rate(stream),
        has_timestamps=has_timestamps,
        has_explicit_fps=has_explicit_fps,
        has_range_tag=True,
        pixel_aspect=float(stream.sample_aspect_ratio or 1),
        header_frame_count=frame_count,
    )


def _estimate_frame_rate(stream: av.VideoStream) -> float | None:
    guessed_rate = float(stream.guessed_rate or 0)
    average_rate = float(stream.average_rate or 0)
    if 0 < guessed_rate < _MAX_GUESSED_RATE_RATIO * average_rate:
        return guessed_rate
    return average_rate or guessed_rate or None


def _apply_container_crop(
    clip: Clip, stream: av.VideoStream, frames: Iterator[av.VideoFrame]
) -> Iterator[av.VideoFrame]:
    """Apply Matroska's pixel crop or MP4's clean aperture, which the decoder does not see."""
    side_data = stream.cctx.coded_side_data.get("frame_cropping")
    crop = Crop(*struct.unpack_from("<4I", side_data)) if side_data else NO_CROP
    coded_size = stream.cctx.width, stream.cctx.height
    cropped_size = crop.compute_remaining_size(coded_size)
    if crop == NO_CROP or min(cropped_size) < 1:
        return frames
    clip.conversions.append(("container_crop", *cropped_size))
    return crop_frames(frames, crop, coded_size)


def _decode_frames(
    clip: Clip, path: Path, container: InputContainer, stream: av.VideoStream, *, is_multithreaded: bool
) -> Iterator[av.VideoFrame]:
    """Decode `stream`, and record its damage in `clip`."""
    # AVI has no presentation times, and FFmpeg's estimates of them are in decoding order.
    uses_dts = container.format.name == "avi"
    frame_index = 0
    last_pts = None
    end_pts = None
    for packet in itertools.chain(_read_packets(clip, container, stream), [None]):
        try:
            frames = stream.cctx.decode(packet)
        except av.FFmpegError:
            frames = []
            clip.lost_packet_count += 1
        for frame in frames:
            frame.time_base = stream.time_base
            frame.pts = frame.dts if uses_dts else frame.best_effort_timestamp
            if frame.is_corrupt:
                clip.concealed_indices.append(frame_index)
            if frame.pts is not None:
                # A frame without a duration is assumed to last as long as the one before it.
                end_pts = frame.pts + (frame.duration or frame.pts - (last_pts or 0))
                last_pts = frame.pts
            frame_index += 1
        if is_multithreaded and (clip.lost_packet_count or clip.concealed_indices):
            raise CorruptFrameError
        yield from frames
    if end_pts is not None and stream.time_base:
        clip.is_truncated |= _ends_before_header_duration(container, end_pts * float(stream.time_base))
    if not clip.raw_description and path.is_file():
        clip.is_truncated |= is_file_truncated(path, frame_index, clip.byte_count)


def _read_packets(clip: Clip, container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet[av.VideoStream]]:
    is_jpeg = stream.cctx.name == "mjpeg" and not clip.has_timestamps
    packet_count = 0
    try:
        for packet in container.demux(stream):
            if not packet.size:
                continue
            packet_count += 1
            clip.lost_packet_count += packet.is_corrupt
            # A packet outside an edit list is decoded as a reference for others, and is never shown.
            if not packet.is_discard:
                clip.byte_count += packet.size
            if is_jpeg and _is_truncated_jpeg(bytes(packet)):
                clip.is_truncated = True
            yield packet
    except av.FFmpegError:
        clip.is_truncated = True
    # The frame count of an AVI header includes skipped frames, which have no packet.
    if container.format.name != "avi" and packet_count < clip.header_frame_count:
        clip.is_truncated = True


def _is_truncated_jpeg(data: bytes) -> bool:
    """Return whether the end marker is missing, which FFmpeg's decoder does not report."""
    # The header segments are skipped by their lengths, since a thumbnail in one has its own end marker.
    offset = 2
    while data[offset : offset + 1] == b"\xff" and not data.startswith(_JPEG_START_OF_SCAN, offset):
        is_fill_byte = data[offset + 1 : offset + 2] == b"\xff"
        offset += 1 if is_fill_byte else 2 + int.from_bytes(data[offset + 2 : offset + 4])
    return data.find(_JPEG_END_OF_IMAGE, offset) < 0


def _ends_before_header_duration(container: InputContainer, last_frame_end_s: float) -> bool:
    """Detect truncation of Matroska, whose header has a duration but no frame count."""
    if "matroska" not in container.format.name or len(container.streams) > 1 or not container.duration:
        return False
    return last_frame_end_s < container.duration / av.time_base - _MAX_MISSING_DURATION_S
