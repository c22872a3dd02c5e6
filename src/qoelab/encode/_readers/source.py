"""The source of a job: its properties, and its frames as both the encoder and the scorer see them."""

import math
from collections.abc import Container, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import ColorRange

from qoelab.core.errors import InputError
from qoelab.core.execution.progress import track_progress
from qoelab.core.io.encoder import ColorTags, convert_frame_rate
from qoelab.core.io.files import FilePath
from qoelab.encode import _notes
from qoelab.encode._options import MIN_FRAME_SIDE
from qoelab.encode._readers.hdr import HDR_TRANSFERS, HdrMetadata, read_hdr_metadata
from qoelab.video._shared import (
    DEFAULT_FPS,
    Clip,
    Crop,
    FrameConverter,
    PlanarFormat,
    RawFormat,
    TargetFormat,
    create_encoder_frame,
    crop_clip,
    find_planar_format,
    is_full_range,
    note_raw_format,
    open_clip,
)

_BT709_MATRIX = 1
_MAX_ASPECT_DENOMINATOR = 1000
#: The time base has at least this many ticks a second, so that variable frame times are retained.
_MIN_TICKS_PER_SECOND = 10_000
#: Matroska and FLV round timestamps to milliseconds, so the difference of two is up to this far off.
_MAX_TIMESTAMP_ROUNDING_S = 0.001


@dataclass(frozen=True, kw_only=True)
class Source:
    """A source clip. Its size is upright and even."""

    path: Path
    name: str
    raw_format: RawFormat
    is_raw: bool  #: whether the file has no header
    width: int
    height: int
    bits: int  #: of its encodes
    frame_rate: Fraction
    frame_count: int
    duration_s: float
    start_s: float  #: the timestamp of the first frame
    bitrate_kbps: float
    pixel_aspect: Fraction
    color: ColorTags  #: of its encodes
    hdr: HdrMetadata

    @property
    def time_base(self) -> Fraction:
        """The time base of its encodes, in which a frame at `frame_rate` lasts a whole number of ticks."""
        numerator = self.frame_rate.numerator
        return Fraction(1, numerator * math.ceil(_MIN_TICKS_PER_SECOND / numerator))

    def compute_width(self, height: int) -> int:
        """Compute the even width that retains the aspect ratio at `height`."""
        return max(2 * round(self.width * height / self.height / 2), MIN_FRAME_SIDE)

    def open_clip(self, stack: ExitStack) -> Clip:
        """Open the source, without the last row or column of an odd side."""
        return _open_even_clip(self.path, self.raw_format, stack)

    def iterate_frames(self, height: int, indices: Container[int] | None = None) -> Iterator[av.VideoFrame]:
        """Yield upright 4:2:0 frames of `height`, with timestamps from 0 in `time_base`; all, or those at `indices`."""
        target = TargetFormat(
            size=(self.compute_width(height), height),
            pixel_format=PlanarFormat("420", self.bits),
            is_full_range=self.color.sample_range == ColorRange.JPEG,
            rgb_matrix="ITU709",
        )
        pts = -1
        with ExitStack() as stack:
            clip = self.open_clip(stack)
            converter = FrameConverter(clip, target)
            timed_frames = clip.iterate_frames(float(self.frame_rate), use_timestamps=True)
            for index, (source_frame, time_s) in enumerate(timed_frames):
                if indices is None or index in indices:
                    frame = create_encoder_frame(converter.convert_frame(source_frame))
                    pts = max(self._convert_to_pts(time_s), pts + 1)
                    frame.pts = pts
                    yield frame

    def _convert_to_pts(self, time_s: float) -> int:
        """Convert `time_s` to ticks. Undoing the container's rounding keeps a constant frame rate constant."""
        nominal_time_s = round(time_s * self.frame_rate) / self.frame_rate
        is_nominal = abs(time_s - nominal_time_s) < _MAX_TIMESTAMP_ROUNDING_S
        return round((nominal_time_s if is_nominal else time_s) / self.time_base)


def read_source(path: FilePath, raw_format: RawFormat, notes: list[str]) -> Source:
    """Decode `path` once to count its frames and to detect damage, and append notes on its conversion to `notes`."""
    with ExitStack() as stack:
        if Path(path).is_fifo():
            raise InputError(f"{path} is a pipe, but a source is read once for each encode. Save it to a file.")
        clip = _open_even_clip(path, raw_format, stack)
        if not Path(path).is_file():
            raise InputError(f"{clip.name} is a picture sequence. Convert it to one lossless video file.")
        first_frame = clip.first_frame
        start_s = float(first_frame.pts * first_frame.time_base) if first_frame.pts and first_frame.time_base else 0.0
        frame_rate = convert_frame_rate(clip.fps or DEFAULT_FPS)
        frames = clip.iterate_frames(float(frame_rate), use_timestamps=True)
        for _ in track_progress(frames, clip.header_frame_count or None, "Reading the source"):
            pass
    if clip.is_truncated or clip.lost_packet_count or clip.concealed_indices:
        raise InputError(f"{clip.name} is damaged or cut short, and its encodes would be too. Copy or export it again.")
    source = Source(
        path=Path(path).absolute(),
        name=clip.name,
        raw_format=raw_format,
        is_raw=bool(clip.raw_description),
        width=clip.size[0],
        height=clip.size[1],
        bits=8 if find_planar_format(first_frame.format.name).bits == 8 else 10,
        frame_rate=frame_rate,
        frame_count=clip.frame_count,
        duration_s=clip.duration_s,
        start_s=start_s,
        bitrate_kbps=clip.byte_count / 125 / clip.duration_s,
        pixel_aspect=Fraction(clip.displayed_pixel_aspect).limit_denominator(_MAX_ASPECT_DENOMINATOR),
        color=_select_color_tags(first_frame),
        hdr=read_hdr_metadata(first_frame),
    )
    notes += _collect_notes(clip, source)
    return source


def _open_even_clip(path: FilePath, raw_format: RawFormat, stack: ExitStack) -> Clip:
    clip = open_clip(path, "source", raw_format, 1, stack)
    if min(clip.size) < MIN_FRAME_SIDE:
        width, height = clip.size
        raise InputError(f"{clip.name} is {width} x {height}, but encoders need {MIN_FRAME_SIDE} pixels a side.")
    crop = Crop(top=0, bottom=clip.first_frame.height % 2, left=0, right=clip.first_frame.width % 2)
    if any(crop):
        crop_clip(clip, crop)
    return clip


def _select_color_tags(frame: av.VideoFrame) -> ColorTags:
    """Retain the tags of a YCbCr source. RGB is converted to limited-range BT.709."""
    tags = ColorTags.from_frame(frame)
    if find_planar_format(frame.format.name).layout == "rgb":
        return tags._replace(sample_range=int(ColorRange.MPEG), matrix=_BT709_MATRIX)
    return tags._replace(sample_range=int(ColorRange.JPEG if is_full_range(frame) else ColorRange.MPEG))


def _collect_notes(clip: Clip, source: Source) -> Iterator[str]:
    assumed_fps = None if clip.fps else DEFAULT_FPS
    if clip.raw_description:
        yield note_raw_format(clip=clip.name, description=clip.raw_description, assumed_fps=assumed_fps)
    elif assumed_fps:
        yield _notes.note_assumed_frame_rate(source=clip.name, fps=assumed_fps)
    if clip.size != clip.original_size:
        yield _notes.note_cropped_to_even(source=clip.name, width=source.width, height=source.height)
    source_format = clip.first_frame.format.name
    encoded_format = PlanarFormat("420", source.bits)
    if find_planar_format(source_format) != encoded_format:
        yield _notes.note_converted_format(
            source=clip.name, source_format=source_format, encoded_format=encoded_format.name
        )
    if clip.first_frame.interlaced_frame:
        yield _notes.note_interlaced(source=clip.name)
    if source.color.transfer in HDR_TRANSFERS:
        yield _notes.note_hdr_source(source=clip.name)
