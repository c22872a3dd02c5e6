"""NTIA's General Model (Pinson and Wolf, 2004), without its calibration.

The thresholds, percentiles and weights are those that the model defines.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.video._algorithms.picture import Picture, PicturePair
from qoelab.video._kernels.ntia import (
    accumulate_frame,
    compute_chroma_differences,
    compute_edge_features,
    compute_motion_features,
)

PARAMETER_WEIGHTS = {
    "si_loss": -0.2097,
    "hv_loss": 0.5969,
    "hv_gain": 0.2483,
    "chroma_spread": 0.0192,
    "si_gain": -2.3416,
    "ct_ati_gain": 0.0431,
    "chroma_extreme": 0.0076,
}
SLICE_DURATION_S = 0.2
#: The model is validated for clips from this duration, and reads no more than the maximum.
MIN_VALIDATED_DURATION_S = 4
MAX_DURATION_S = 15
#: A slice is held in memory, which limits the frame rate.
MAX_FPS = 300

#: The vertical and horizontal margins that are excluded for standard frame sizes.
_MARGINS = {
    (720, 480): (24, 28),
    (720, 486): (24, 28),
    (720, 576): (20, 28),
    (1280, 720): (12, 22),
    (1920, 1080): (12, 22),
}
#: For other sizes, the margin is the radius of the edge filter.
_DEFAULT_MARGINS = (6, 6)
_BLOCK_SIDE = 8
_SI_LOSS_FLOOR = 12
_SI_GAIN_FLOOR = 8
_CR_WEIGHT = 1.5
_ROUNDING_TOLERANCE = 1e-6


class TimeSlice(NamedTuple):
    """The picture pairs of 0.2 s, and the last pair of the preceding slice."""

    pairs: Sequence[PicturePair]
    previous_pair: PicturePair | None


class SliceParameters(NamedTuple):
    """The parameters of one time slice, pooled over space."""

    luma: tuple[float, ...]  #: si_loss, hv_loss, hv_gain, si_gain and ct_ati_gain
    chroma: list[tuple[float, float]]  #: chroma_spread and chroma_extreme of each frame


class TimeSlicer:
    """Groups picture pairs into time slices. If a slice is not a whole number of frames, some slices share a frame."""

    def __init__(self, fps: float) -> None:
        exact_length = SLICE_DURATION_S * fps
        self._length = math.ceil(exact_length - _ROUNDING_TOLERANCE)
        excess = self._length - exact_length
        self._excess = excess if excess > _ROUNDING_TOLERANCE else 0.0
        self._accumulated_excess = 0.0
        self._pairs: list[PicturePair] = []
        self._previous_pair: PicturePair | None = None

    def add_pair(self, pair: PicturePair) -> list[TimeSlice]:
        """Add `pair`, and return the slices that it completes."""
        self._pairs.append(pair)
        completed = []
        while len(self._pairs) >= self._length:
            completed.append(TimeSlice(self._pairs, self._previous_pair))
            self._previous_pair = pair
            self._accumulated_excess += self._excess
            self._pairs = [pair] if self._accumulated_excess >= 1 else []
            self._accumulated_excess %= 1
        return completed


@dataclass(frozen=True)
class _Region:
    """The part of the frame that is measured, as whole blocks."""

    top: int
    left: int
    block_rows: int
    block_columns: int


class _LumaFeatures(NamedTuple):
    si: FloatArray
    hv: FloatArray
    motion: FloatArray


def measure_slice(time_slice: TimeSlice) -> SliceParameters:
    """Compute the parameters of one time slice."""
    region = _find_region(time_slice.pairs[0][0])
    reference_features = _compute_luma_features(time_slice, 0, region)
    distorted_features = _compute_luma_features(time_slice, 1, region)
    return SliceParameters(
        luma=_compare_luma_features(reference_features, distorted_features),
        chroma=[_compare_chroma(*pair, region) for pair in time_slice.pairs],
    )


def pool_slices(slices: Sequence[SliceParameters], duration_s: float) -> dict[str, float] | None:
    """Compute ``vqm`` and its seven parameters from the slices within `duration_s`, or None if there is no slice."""
    slices = slices[: math.floor(duration_s / SLICE_DURATION_S)]
    if not slices:
        return None
    si_loss, hv_loss, hv_gain, si_gain, motion_gain = np.array([parameters.luma for parameters in slices]).T
    chroma_spread, chroma_extreme = np.concatenate([parameters.chroma for parameters in slices]).T
    pooled = {
        "si_loss": _compute_percentile(si_loss, 0.1),
        "hv_loss": max(hv_loss.mean() ** 2 - 0.06, 0),
        "hv_gain": hv_gain.mean(),
        "chroma_spread": max(_compute_percentile(chroma_spread, 0.1) - 0.6, 0),
        "si_gain": min(max(si_gain.mean() - 0.004, 0), 0.14),
        "ct_ati_gain": _compute_percentile(motion_gain, 0.1),
        "chroma_extreme": _compute_sample_std(chroma_extreme),
    }
    linear_score = max(sum(PARAMETER_WEIGHTS[name] * value for name, value in pooled.items()), 0)
    # Scores above 1 are compressed towards a limit of 1.5.
    vqm = min(linear_score, 1.5 * linear_score / (0.5 + linear_score))
    return {"vqm": float(vqm)} | {name: float(value) for name, value in pooled.items()}


def _find_region(picture: Picture) -> _Region:
    vertical_margin, horizontal_margin = _MARGINS.get((picture.width, picture.height), _DEFAULT_MARGINS)
    top, block_rows = _fit_blocks(picture.height, vertical_margin)
    left, block_columns = _fit_blocks(picture.width, horizontal_margin)
    return _Region(top, left, block_rows, block_columns)


def _fit_blocks(length: int, margin: int) -> tuple[int, int]:
    """Widen the margins alternately until whole blocks remain. Return their start and their number."""
    start = margin
    end = length - margin
    while (end - start) % _BLOCK_SIDE:
        if start + 1 < length - end:
            start += 1
        else:
            end -= 1
    return start, (end - start) // _BLOCK_SIDE


def _compute_luma_features(time_slice: TimeSlice, clip_index: int, region: _Region) -> _LumaFeatures:
    pictures = [pair[clip_index] for pair in time_slice.pairs]
    previous = time_slice.previous_pair[clip_index] if time_slice.previous_pair else pictures[0]
    edge_sums = np.zeros((region.block_rows, 4, region.block_columns), np.float32)
    luma_sums = np.zeros((2 * region.block_rows, 4, 2 * region.block_columns), np.float32)
    for picture in pictures:
        scale = picture.eight_bit_scale
        accumulate_frame(picture.luma, previous.luma, region.top, region.left, scale, edge_sums, luma_sums)
        previous = picture
    change_count = len(pictures) if time_slice.previous_pair else max(len(pictures) - 1, 1)
    si, hv = compute_edge_features(edge_sums, len(pictures))
    return _LumaFeatures(si, hv, compute_motion_features(luma_sums, len(pictures), change_count))


def _compare_luma_features(reference: _LumaFeatures, distorted: _LumaFeatures) -> tuple[float, ...]:
    si_loss_ratios = np.maximum(distorted.si, _SI_LOSS_FLOOR) / np.maximum(reference.si, _SI_LOSS_FLOOR)
    si_gain_ratios = np.maximum(distorted.si, _SI_GAIN_FLOOR) / np.maximum(reference.si, _SI_GAIN_FLOOR)
    hv_ratios = distorted.hv / reference.hv
    partitioned_hv_ratios, rank = _partition_at_percentile(hv_ratios, 0.95)
    hv_gain = np.log10(np.maximum(partitioned_hv_ratios[rank:], 1)).mean()
    si_gain = np.log10(si_gain_ratios[si_gain_ratios > 1]).sum() / si_gain_ratios.size
    motion_gain = np.maximum(distorted.motion / reference.motion, 1).mean() - 1
    return _average_worst_losses(si_loss_ratios), _average_worst_losses(hv_ratios), hv_gain, si_gain, motion_gain


def _average_worst_losses(ratios: FloatArray) -> float:
    """Average the relative loss over the 5 % of blocks with the lowest `ratios`."""
    partitioned, rank = _partition_at_percentile(ratios, 0.05)
    return float(np.minimum(partitioned[: rank + 1] - 1, 0).mean())


def _compare_chroma(reference: Picture, distorted: Picture, region: _Region) -> tuple[float, float]:
    """Compute the standard deviation of the blocks' chroma distances, and the mean excess of the worst 1 %."""
    differences = np.zeros((2, region.block_rows, region.block_columns))
    for index in range(1, len(reference.planes)):
        shift_y = round(math.log2(reference.height / len(reference.planes[index])))
        shift_x = round(math.log2(reference.width / reference.widths[index]))
        planes = reference.planes[index], distorted.planes[index]
        compute_chroma_differences(*planes, region.top, region.left, shift_y, shift_x, differences[index - 1])
    distances = reference.eight_bit_scale * np.sqrt(differences[0] ** 2 + _CR_WEIGHT**2 * differences[1] ** 2)
    partitioned, rank = _partition_at_percentile(distances, 0.99)
    return _compute_sample_std(partitioned), partitioned[rank:].mean() - partitioned[rank]


def _partition_at_percentile(values: FloatArray, fraction: float) -> tuple[FloatArray, int]:
    """Partition `values` at the nearest rank to `fraction`, rounding halves up. Return them and that rank."""
    rank = math.floor((values.size - 1) * fraction + 0.5)
    return np.partition(values.ravel(), rank), rank


def _compute_percentile(values: FloatArray, fraction: float) -> float:
    partitioned, rank = _partition_at_percentile(values, fraction)
    return float(partitioned[rank])


def _compute_sample_std(values: FloatArray) -> float:
    return float(values.std(ddof=1)) if values.size > 1 else 0.0
