"""Planar pixel formats, and conversion between PyAV frames and NumPy planes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import av
import numpy as np

from qoelab.core.arrays import NumericArray

#: The chroma layout for each pair of vertical and horizontal subsampling factors.
_LAYOUTS = {(2, 2): "420", (1, 2): "422", (1, 1): "444"}
_PLANAR_DEPTHS = (8, 9, 10, 12, 14, 16)
#: A frame side that every subsampling factor divides.
_PROBE_SIDE = 64


@dataclass(frozen=True)
class PlanarFormat:
    """A planar pixel format."""

    layout: str  #: 420, 422, 444, gray or rgb
    bits: int

    @property
    def name(self) -> str:
        """The name of the format in FFmpeg."""
        stem = {"gray": "gray", "rgb": "gbrp"}.get(self.layout, f"yuv{self.layout}p")
        return f"{stem}{self.bits}le" if self.bits > 8 else stem


@cache
def find_planar_format(format_name: str) -> PlanarFormat:
    """Return the planar format that represents FFmpeg's pixel format `format_name` without loss."""
    video_format = av.VideoFormat(format_name, _PROBE_SIDE, _PROBE_SIDE)
    component_bits = max(component.bits for component in video_format.components)
    bits = next((depth for depth in _PLANAR_DEPTHS if depth >= component_bits), _PLANAR_DEPTHS[-1])
    if video_format.is_rgb or video_format.has_palette or video_format.is_bayer:
        return PlanarFormat("rgb", bits)
    if len(video_format.components) < 3:
        return PlanarFormat("gray", bits)
    subsampling = (_PROBE_SIDE // video_format.chroma_height(), _PROBE_SIDE // video_format.chroma_width())
    return PlanarFormat(_LAYOUTS.get(subsampling, "444"), bits)


def view_planes(frame: av.VideoFrame, bits: int) -> list[NumericArray]:
    """Return arrays that share the memory of a planar `frame`, including its row padding where that is possible."""
    dtype = np.dtype(np.uint8 if bits == 8 else np.uint16)
    views: list[NumericArray] = []
    for plane in frame.planes:
        # After a crop or a field extraction, the buffer may end within the padding of the last row.
        is_fully_padded = plane.buffer_size >= plane.height * plane.line_size
        width = plane.line_size // dtype.itemsize if is_fully_padded else plane.width
        views.append(np.ndarray((plane.height, width), dtype, plane, strides=(plane.line_size, dtype.itemsize)))
    return views


def create_frame(planes: Sequence[NumericArray], bits: int, *, is_rgb: bool = False) -> av.VideoFrame:
    """Copy `planes` into a new frame. They are Y, Cb and Cr; Y alone; or, with `is_rgb`, G, B and R."""
    height, width = planes[0].shape
    layout = "rgb" if is_rgb else infer_layout(planes)
    frame = av.VideoFrame(width, height, PlanarFormat(layout, bits).name)
    for view, plane in zip(view_planes(frame, bits), planes, strict=True):
        view[:, : plane.shape[1]] = plane
    return frame


def infer_layout(planes: Sequence[NumericArray]) -> str:
    """Infer the chroma layout from the shapes of unpadded `planes`."""
    if len(planes) == 1:
        return "gray"
    height, width = planes[0].shape
    chroma_height, chroma_width = planes[-1].shape
    if chroma_width == width:
        return "444"
    return "420" if chroma_height < height else "422"
