"""Detection of black bars, and the crops that could make two clips show the same picture."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.video._algorithms.picture import Picture
from qoelab.video._options import FrameSize

#: A row or column is black if its mean 8-bit luma never exceeds this; limited-range black is 16.
_MAX_BLACK_LEVEL = 24
#: The scan ends after this many frames that are not entirely black.
_SCAN_FRAME_COUNT = 30
#: Scaling and coding blur the edge of a bar by up to this many pixels.
_EDGE_TOLERANCE = 2
_MIN_CROPPED_SIDE = 16


class Crop(NamedTuple):
    """The number of pixels to remove from each edge, in the order of FFmpeg's side data."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0

    def compute_remaining_size(self, size: FrameSize) -> FrameSize:
        """Compute the width and height that remain of a frame of `size`."""
        return size[0] - self.left - self.right, size[1] - self.top - self.bottom


NO_CROP = Crop()
type CropPair = tuple[Crop, Crop]


@dataclass(frozen=True)
class BarScan:
    """The black bars of a clip."""

    size: FrameSize
    bars: Crop
    frame_count: int  #: the number of frames that were read


def scan_bars(pictures: Iterable[Picture]) -> BarScan:
    """Find the edges that stay black in the opening `pictures`, which all have one size."""
    row_means = []
    column_means = []
    visible_count = 0
    for picture in pictures:
        luma = picture.trim_planes()[0]
        row_means.append(luma.mean(axis=1, dtype=np.float32) * picture.eight_bit_scale)
        column_means.append(luma.mean(axis=0, dtype=np.float32) * picture.eight_bit_scale)
        visible_count += bool(row_means[-1].max() > _MAX_BLACK_LEVEL)
        if visible_count == _SCAN_FRAME_COUNT:
            break
    top, bottom = _measure_black_ends(np.max(row_means, axis=0))
    left, right = _measure_black_ends(np.max(column_means, axis=0))
    size = len(column_means[0]), len(row_means[0])
    return BarScan(size, Crop(top, bottom, left, right), len(row_means))


def _measure_black_ends(levels: FloatArray) -> tuple[int, int]:
    visible_indices = np.flatnonzero(levels > _MAX_BLACK_LEVEL)
    if len(visible_indices) < _MIN_CROPPED_SIDE:
        return 0, 0
    return int(visible_indices[0]), len(levels) - 1 - int(visible_indices[-1])


def propose_crops(reference: BarScan, distorted: BarScan, *, is_transposed: bool) -> list[CropPair]:
    """List the crops of the reference and the distorted clip that are worth testing.

    Dark content next to a bar makes the bar appear wider, so crops to the other clip's aspect ratio come first.
    `is_transposed` states that the clips are stored at right angles to each other.
    """
    step = -1 if is_transposed else 1
    proposals = [(crop, NO_CROP) for crop in _iterate_aspect_crops(reference, *distorted.size[::step])]
    proposals += [(NO_CROP, crop) for crop in _iterate_aspect_crops(distorted, *reference.size[::step])]
    proposals.append((reference.bars, distorted.bars))
    proposals.append((find_odd_edge_crop(reference.size, distorted.size), NO_CROP))
    return [crops for crops in dict.fromkeys(proposals) if crops != (NO_CROP, NO_CROP)]


def find_odd_edge_crop(reference_size: FrameSize, distorted_size: FrameSize) -> Crop:
    """Return the last row and column that a 4:2:0 encoder removes from odd sides, if that explains `distorted_size`."""
    crop = Crop(bottom=reference_size[1] % 2, right=reference_size[0] % 2)
    return crop if crop.compute_remaining_size(reference_size) == distorted_size else NO_CROP


def _iterate_aspect_crops(scan: BarScan, target_width: int, target_height: int) -> Iterator[Crop]:
    """Yield the crops within the bars of `scan` that leave the aspect ratio of the target size."""
    width, height = scan.size
    excess_height = height - round(width * target_height / target_width)
    for top, bottom in _split_excess(excess_height, scan.bars.top, scan.bars.bottom):
        yield Crop(top=top, bottom=bottom)
    excess_width = width - round(height * target_width / target_height)
    for left, right in _split_excess(excess_width, scan.bars.left, scan.bars.right):
        yield Crop(left=left, right=right)


def _split_excess(excess: int, leading_bar: int, trailing_bar: int) -> Iterator[tuple[int, int]]:
    """Yield the likely divisions of `excess` pixels between two opposite bars."""
    if excess <= 0 or not leading_bar + trailing_bar:
        return
    centered = excess // 2
    chroma_aligned = centered - centered % 2
    for leading in (centered, chroma_aligned, leading_bar, excess - trailing_bar):
        trailing = excess - leading
        if 0 <= leading <= leading_bar + _EDGE_TOLERANCE and 0 <= trailing <= trailing_bar + _EDGE_TOLERANCE:
            yield leading, trailing
