"""Conversion of decoded frames to a common orientation, size, chroma layout, range and bit depth."""

from dataclasses import dataclass, replace
from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorRange, Interpolation, VideoReformatter

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.video._algorithms.frames import PlanarFormat, find_planar_format, view_planes
from qoelab.video._algorithms.picture import Picture
from qoelab.video._notes import Conversion
from qoelab.video._options import FrameSize
from qoelab.video._readers.clip import UPRIGHT, Clip

#: The scaler's matrices by their tag in ITU-T H.273. Every other tag is treated as the default.
_MATRICES = {1: "ITU709", 9: "BT2020"}
_DEFAULT_MATRIX = "ITU601"
_ACCURATE_BICUBIC = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INP
#: Midway between equal contrast and the ratio 219 / 255 of limited to full range.
_MAX_LIMITED_CONTRAST_RATIO = 0.93
_RANGE_NAMES = {False: "limited", True: "full"}


@dataclass(frozen=True)
class TargetFormat:
    """The format to which frames are converted."""

    size: FrameSize  #: as displayed
    pixel_format: PlanarFormat
    is_full_range: bool
    rgb_matrix: str  #: for converting RGB frames

    def scale_to_display(self, size: FrameSize) -> TargetFormat:
        """Return the format in which VMAF is computed at `size`. Scaled pictures are 4:2:0, as in a player."""
        if size == self.size:
            return self
        layout = "gray" if self.pixel_format.layout == "gray" else "420"
        return replace(self, size=size, pixel_format=replace(self.pixel_format, layout=layout))


def select_target_format(*clips: Clip) -> TargetFormat:
    """Select the size, chroma layout and range of the first clip, at the greatest bit depth.

    A clip in RGB, or without a range tag, takes the range of the other clip.
    """
    ycbcr_clips = [clip for clip in clips if _get_layout(clip) != "rgb"]
    layouts = [_get_layout(clip) for clip in ycbcr_clips]
    layout = "gray" if "gray" in layouts else next(iter(layouts), "444")
    if layout == "422" and any(clip.orientation.is_transposed for clip in clips):
        layout = "444"  # Transposed 4:2:2 would be 4:4:0.
    pixel_format = PlanarFormat(layout, max(find_planar_format(clip.first_frame.format.name).bits for clip in clips))
    if not ycbcr_clips:
        return TargetFormat(clips[0].size, pixel_format, is_full_range=True, rgb_matrix=_DEFAULT_MATRIX)
    range_clip = next((clip for clip in ycbcr_clips if clip.has_range_tag), ycbcr_clips[0])
    rgb_matrix = _MATRICES.get(ycbcr_clips[0].first_frame.colorspace, _DEFAULT_MATRIX)
    return TargetFormat(clips[0].size, pixel_format, is_full_range(range_clip.first_frame), rgb_matrix)


def _get_layout(clip: Clip) -> str:
    return find_planar_format(clip.first_frame.format.name).layout


def is_full_range(frame: av.VideoFrame) -> bool:
    """Return whether a player would treat the samples of `frame` as full range."""
    if frame.color_range != ColorRange.UNSPECIFIED:
        return frame.color_range == ColorRange.JPEG
    format_name = frame.format.name
    return format_name.startswith("yuvj") or find_planar_format(format_name).layout in ("gray", "rgb")


def infer_raw_range(clip: Clip, other_clip: Clip) -> None:
    """If `clip` is raw and `other_clip` has full range, infer the range of `clip` from their ratio of contrast."""
    if not clip.raw_description or clip.has_range_tag:
        return
    if not other_clip.has_range_tag or not is_full_range(other_clip.first_frame) or _get_layout(other_clip) == "rgb":
        return
    is_limited = _measure_contrast(clip) < _MAX_LIMITED_CONTRAST_RATIO * _measure_contrast(other_clip)
    # A raw frame's own range is limited. Without the tag, it takes the full range of the other clip.
    clip.has_range_tag = is_limited
    clip.raw_description += f" in {_RANGE_NAMES[not is_limited]} range"


def _measure_contrast(clip: Clip) -> float:
    picture = FrameConverter(clip, select_target_format(clip)).convert_frame(clip.first_frame)
    return float(picture.trim_planes()[0].std()) * picture.eight_bit_scale


class FrameConverter:
    """Converts the frames of one clip to pictures in the `target` format.

    With `rotate` false, pictures retain their stored orientation.
    """

    def __init__(self, clip: Clip, target: TargetFormat, *, rotate: bool = True) -> None:
        self._clip = clip
        self._target = target
        self._orientation = clip.orientation if rotate else UPRIGHT
        self._stored_size = clip.orientation.orient_size(target.size)
        self._reformatter = VideoReformatter()
        self._conversions: dict[Conversion, None] = {}
        self._last_result: tuple[av.VideoFrame, Picture] | None = None

    @property
    def conversions(self) -> list[Conversion]:
        """Each kind of conversion that was needed so far."""
        return list(self._conversions)

    def convert_frame(self, frame: av.VideoFrame) -> Picture:
        """Convert `frame`. A held frame, which is passed repeatedly, is converted once."""
        if self._last_result is None or self._last_result[0] is not frame:
            source_format = find_planar_format(frame.format.name)
            has_own_range = self._clip.has_range_tag and source_format.layout != "rgb"
            is_full = is_full_range(frame) if has_own_range else self._target.is_full_range
            picture = self._rescale_frame(frame, source_format, is_full)
            picture = self._convert_levels(picture, is_full)
            self._last_result = frame, self._rotate_picture(picture)
        return self._last_result[1]

    def _record_conversion(self, conversion: Conversion) -> None:
        self._conversions[conversion] = None

    def _rescale_frame(self, frame: av.VideoFrame, source_format: PlanarFormat, is_full: bool) -> Picture:
        """Convert the size and the chroma layout, at the source's bit depth and range."""
        layout = self._target.pixel_format.layout
        if "gray" in (source_format.layout, layout):
            # The scaler changes the range when it converts to or from gray, so chroma is dropped afterwards.
            layout = source_format.layout.replace("rgb", "444")
        format_name = PlanarFormat(layout, source_format.bits).name
        needs_scaling = (frame.width, frame.height) != self._stored_size
        if needs_scaling:
            self._record_conversion(("scale", frame.width, frame.height, *self._stored_size))
        if source_format.layout == "rgb":
            self._record_conversion(("rgb", self._target.rgb_matrix))
        elif source_format.layout != layout:
            self._record_conversion(("chroma", frame.format.name, format_name))
        is_bottom_up = frame.planes[0].line_size < 0
        if needs_scaling or is_bottom_up or frame.format.name.replace("yuvj", "yuv") != format_name:
            frame = self._run_scaler(frame, format_name, is_rgb=source_format.layout == "rgb", is_full=is_full)
        plane_count = 1 if self._target.pixel_format.layout == "gray" else 3
        planes = view_planes(frame, source_format.bits)[:plane_count]
        return Picture.from_planes(planes, source_format.bits, [plane.width for plane in frame.planes[:plane_count]])

    def _run_scaler(self, frame: av.VideoFrame, format_name: str, *, is_rgb: bool, is_full: bool) -> av.VideoFrame:
        color_range = ColorRange.JPEG if is_full else ColorRange.MPEG
        try:
            # Between YCbCr formats the matrix has no effect, but the scaler refuses tags such as ICtCp.
            return self._reformatter.reformat(
                frame,
                *self._stored_size,
                format_name,
                src_colorspace=None if is_rgb else _DEFAULT_MATRIX,
                dst_colorspace=self._target.rgb_matrix if is_rgb else _DEFAULT_MATRIX,
                src_color_range=ColorRange.JPEG if is_rgb else color_range,
                dst_color_range=color_range,
                interpolation=_ACCURATE_BICUBIC if is_rgb else Interpolation.BICUBIC,
                threads=1,
            )
        except av.FFmpegError as error:
            width, height = self._stored_size
            raise InputError(
                f"{self._clip.name} cannot be converted from {frame.width} x {frame.height} {frame.format.name} to "
                f"{width} x {height} {format_name} ({error.strerror}). Convert it first."
            ) from error

    def _convert_levels(self, picture: Picture, is_full: bool) -> Picture:
        """Convert the bit depth and the range."""
        source_levels = (picture.bits, is_full)
        target_bits = self._target.pixel_format.bits
        target_levels = (target_bits, self._target.is_full_range)
        if source_levels == target_levels:
            return picture
        if picture.bits != target_bits:
            self._record_conversion(("depth", picture.bits, target_bits))
        if is_full != self._target.is_full_range:
            self._record_conversion(("range", _RANGE_NAMES[is_full], _RANGE_NAMES[not is_full]))
        planes = []
        for index, plane in enumerate(picture.trim_planes()):
            table = _build_level_table(source_levels, target_levels, is_chroma=index > 0)
            planes.append(table.take(np.asarray(plane, np.intp), mode="clip"))
        return Picture.from_planes(planes, target_bits)

    def _rotate_picture(self, picture: Picture) -> Picture:
        if self._orientation == UPRIGHT:
            return picture
        self._record_conversion(("rotate",))
        is_transposed, row_step, column_step = self._orientation
        planes = [plane.T if is_transposed else plane for plane in picture.trim_planes()]
        return Picture.from_planes([plane[::row_step, ::column_step] for plane in planes], picture.bits)


@cache
def _build_level_table(source: tuple[int, bool], target: tuple[int, bool], *, is_chroma: bool) -> IntArray:
    """Map each code value from the `source` to the `target` pair of bit depth and full range."""
    source_zero, source_span = _compute_quantization(*source, is_chroma=is_chroma)
    target_zero, target_span = _compute_quantization(*target, is_chroma=is_chroma)
    exact_codes = (np.arange(2 ** source[0]) - source_zero) * target_span / source_span + target_zero
    codes = np.clip(np.floor(exact_codes + 0.5), 0, 2 ** target[0] - 1)
    table: IntArray = codes.astype(np.uint8 if target[0] == 8 else np.uint16)
    return table


def _compute_quantization(bits: int, is_full: bool, *, is_chroma: bool) -> tuple[int, int]:
    """Return the code value of zero and the nominal span of code values, by the equations of ITU-T H.273."""
    step = 1 << (bits - 8)
    if is_full:
        return (128 * step if is_chroma else 0), (1 << bits) - 1
    return (128 * step, 224 * step) if is_chroma else (16 * step, 219 * step)
