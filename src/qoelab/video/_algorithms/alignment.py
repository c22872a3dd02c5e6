"""Detection of offsets, retiming, drift and freezes from a sample of each picture's pixels.

Errors and motion are mean squared differences in 8-bit code values.
"""

from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, NumericArray
from qoelab.video._algorithms.picture import Picture
from qoelab.video._algorithms.runs import find_runs

#: Another alignment is adopted if it divides the median error by more than this.
MIN_ERROR_REDUCTION = 2

_SAMPLE_PIXEL_COUNT = 4096
#: Beyond this many pairs, the errors against neighboring frames are kept for every second, fourth, ... pair.
_MAX_PROFILE_COUNT = 4096
#: The fewest pairs that count as evidence for another alignment.
_MIN_EVIDENCE_COUNT = 3
#: An excerpt must overlap the reference by this many frames.
_MIN_EXCERPT_OVERLAP = 5
#: A distorted picture is still if its motion is below this fraction of the reference's.
_STILL_MOTION_RATIO = 1 / 50
#: Smaller motion or error is indistinguishable from rounding.
_NOISE_FLOOR = 0.1
#: A picture has drifted if another reference frame divides its error by this. It is reported from a tenth of pairs.
_DRIFT_ERROR_RATIO = 4
_MIN_DRIFT_FRACTION = 0.1
#: Added to the mismatch threshold, so that low-contrast clips with ordinary coding noise do not exceed it.
_MISMATCH_MARGIN = 100


class _SampleRing:
    """The pixel samples of a clip's latest pictures. Sums of code values are exact in double precision."""

    def __init__(self, slot_count: int, pixel_count: int, eight_bit_scale: float) -> None:
        self.samples = np.zeros((slot_count, pixel_count))
        self._square_sums = np.full(slot_count, np.nan)
        self._error_scale = eight_bit_scale**2 / pixel_count

    def store_sample(self, pixels: NumericArray, slot: int) -> None:
        """Replace the sample in `slot`."""
        self.samples[slot] = pixels
        self._square_sums[slot] = self.samples[slot] @ self.samples[slot]

    def compute_error(self, sample: FloatArray, slot: int) -> float:
        """Compute the error between `sample` and the sample in `slot`."""
        differences = sample - self.samples[slot]
        return float(differences @ differences) * self._error_scale

    def compute_variance(self, slot: int) -> float:
        """Compute the variance of the sample in `slot`, which is its error against its own mean."""
        return self.compute_error(np.full_like(self.samples[slot], self.samples[slot].mean()), slot)

    def compute_all_errors(self, sample: FloatArray) -> FloatArray:
        """Compute the error between `sample` and the sample in each slot, which is NaN for an empty slot."""
        # vecdot, unlike a matrix product, starts no threads beside the workers.
        products = np.vecdot(self.samples, sample)
        errors: FloatArray = np.maximum(self._square_sums - 2 * products + sample @ sample, 0) * self._error_scale
        return errors


class AlignmentDetector:
    """Compares each distorted picture with the reference pictures up to `max_offset` frames before and after it."""

    def __init__(self, first: Picture, max_offset: int) -> None:
        pixel_count = first.height * first.width
        # The sample is random, since a regular grid could coincide with the block grid of the codec.
        pixel_indices = np.random.default_rng(0).choice(pixel_count, min(pixel_count, _SAMPLE_PIXEL_COUNT), False)
        self._rows, self._columns = np.divmod(np.sort(pixel_indices), first.width)
        self._max_offset = max_offset
        self._ring_size = max(max_offset, 1) + 1
        self._reference_ring = _SampleRing(self._ring_size, len(pixel_indices), first.eight_bit_scale)
        self._distorted_ring = _SampleRing(self._ring_size, len(pixel_indices), first.eight_bit_scale)
        self._reference_motion: list[float] = []
        self._distorted_motion: list[float] = []
        self._errors: list[float] = []
        # By pair index: the errors at offsets from -max_offset to max_offset, NaN where there is no reference frame.
        self._profiles: dict[int, FloatArray] = {}
        self._profile_stride = 1

    def add_pair(self, reference: Picture, distorted: Picture) -> None:
        """Sample the next pair."""
        index = len(self._errors)
        self._reference_motion.append(self._store_sample(reference, self._reference_ring, index))
        self._distorted_motion.append(self._store_sample(distorted, self._distorted_ring, index))
        slot = index % self._ring_size
        self._errors.append(self._reference_ring.compute_error(self._distorted_ring.samples[slot], slot))
        if self._max_offset:
            self._update_profiles(index)

    def _store_sample(self, picture: Picture, ring: _SampleRing, index: int) -> float:
        """Store the sample of `picture` in `ring`, and return its motion since the previous picture."""
        slot = index % self._ring_size
        pixels = picture.luma.take(self._rows * picture.luma.shape[1] + self._columns)
        ring.store_sample(pixels, slot)
        if index == 0:
            return np.nan
        return ring.compute_error(ring.samples[slot], (index - 1) % self._ring_size)

    def _update_profiles(self, index: int) -> None:
        """Start the profile of pair `index`, and add its reference frame to the profiles of earlier pairs."""
        max_offset = self._max_offset
        slot = index % self._ring_size
        is_still = self._distorted_motion[index] < self._reference_motion[index] * _STILL_MOTION_RATIO
        if index % self._profile_stride == 0 and not is_still:
            errors = self._reference_ring.compute_all_errors(self._distorted_ring.samples[slot])
            profile = np.full(2 * max_offset + 1, np.nan, np.float32)
            profile[: max_offset + 1] = errors[np.arange(index - max_offset, index + 1) % self._ring_size]
            self._profiles[index] = profile
        errors = self._distorted_ring.compute_all_errors(self._reference_ring.samples[slot])
        for earlier_index in range(max(index - max_offset, 0), index):
            if earlier_index in self._profiles:
                profile = self._profiles[earlier_index]
                profile[max_offset + index - earlier_index] = errors[earlier_index % self._ring_size]
        if len(self._profiles) > _MAX_PROFILE_COUNT:
            self._profile_stride *= 2
            self._profiles = {key: value for key, value in self._profiles.items() if key % self._profile_stride == 0}

    def find_offset(self, unpaired_reference_count: int = 0) -> int:
        """Return the offset of least median error among those that halve the error at no offset; otherwise 0.

        The offset may be half the number of pairs, or up to `unpaired_reference_count` for an excerpt.
        """
        pair_count = len(self._errors)
        max_excerpt_offset = min(unpaired_reference_count, pair_count - _MIN_EXCERPT_OVERLAP)
        radius = min(self._max_offset, max(pair_count // 2, max_excerpt_offset))
        if not radius or not self._profiles:
            return 0
        errors = np.array(list(self._profiles.values()))[:, self._max_offset - radius : self._max_offset + radius + 1]
        if _is_start_aligned(errors[:, radius - 1 : radius + 2]):
            return 0  # Any later misalignment is a stall or a skip, which counts against the clip.
        is_measured = ~np.isnan(errors)
        shifted_medians = _compute_column_medians(errors)
        unshifted_medians = _compute_column_medians(np.where(is_measured, errors[:, radius, None], np.nan))
        has_evidence = is_measured.sum(axis=0) > min(_MIN_EVIDENCE_COUNT - 1, len(errors) / 2)
        is_better = has_evidence & (shifted_medians < unshifted_medians / MIN_ERROR_REDUCTION)
        if not is_better.any():
            return 0
        offsets = np.arange(-radius, radius + 1)[is_better]
        return int(offsets[np.lexsort((np.abs(offsets), shifted_medians[is_better]))[0]])

    def is_index_pairing_better(self, distorted_indices: Sequence[int]) -> bool:
        """Return whether pairing by index halves the median error of the pairs that it would change.

        `distorted_indices` has the distorted frame of each pair, in a pass without an offset.
        """
        time_errors = []
        index_errors = []
        for pair_index, profile in self._profiles.items():
            offset = distorted_indices[pair_index] - pair_index
            if 0 < abs(offset) <= self._max_offset and not np.isnan(profile[self._max_offset + offset]):
                time_errors.append(profile[self._max_offset])
                index_errors.append(profile[self._max_offset + offset])
        if len(index_errors) < _MIN_EVIDENCE_COUNT:
            return False
        return bool(np.median(index_errors) < np.median(time_errors) / MIN_ERROR_REDUCTION)

    def has_timestamp_jitter(self, distorted_indices: Sequence[int]) -> bool:
        """Return whether uneven timestamps pair some frames with a neighbor, which at least doubles their error."""
        lags = np.asarray(distorted_indices) - np.arange(len(distorted_indices))
        is_displaced = lags != 0
        # A dropped frame displaces all later frames, whereas jitter ends again and again.
        recovery_count = np.count_nonzero(is_displaced[:-1] & ~is_displaced[1:])
        if recovery_count < _MIN_EVIDENCE_COUNT or np.abs(lags).max() > 1:
            return False
        errors = np.array(self._errors)
        return bool(np.median(errors[~is_displaced]) < np.median(errors[is_displaced]) / MIN_ERROR_REDUCTION)

    def find_retimed_offset(self, distorted_indices: Sequence[int]) -> int | None:
        """Return the offset at which pairing by index halves the median error of every offset in time, if any."""
        pair_indices = np.array(list(self._profiles), np.intp)
        lags = np.asarray(distorted_indices)[pair_indices] - pair_indices
        if np.count_nonzero(lags) < _MIN_EVIDENCE_COUNT:
            return None
        time_errors = np.array(list(self._profiles.values()))
        columns = np.arange(time_errors.shape[1]) + lags[:, None]
        clipped_columns = columns.clip(0, time_errors.shape[1] - 1)
        index_errors = np.where(columns == clipped_columns, np.take_along_axis(time_errors, clipped_columns, 1), np.nan)
        index_medians = _compute_supported_medians(index_errors)
        if index_medians.min() < _compute_supported_medians(time_errors).min() / MIN_ERROR_REDUCTION:
            return int(index_medians.argmin()) - self._max_offset
        return None

    def find_drifted_pairs(self) -> list[int]:
        """Return the pairs that match another reference frame far better than their own, if there are many."""
        drifted = [
            index
            for index, profile in self._profiles.items()
            if _DRIFT_ERROR_RATIO * np.nanmin(profile) + 1 < profile[self._max_offset]
        ]
        min_count = max(_MIN_EVIDENCE_COUNT, _MIN_DRIFT_FRACTION * len(self._profiles))
        return drifted if len(drifted) >= min_count else []

    def compute_median_error(self) -> float:
        """Compute the median error of the pairs that differ, so that black opening frames do not hide a mismatch."""
        errors = np.array(self._errors)
        differing_errors = errors[errors > _NOISE_FLOOR]
        return float(np.median(differing_errors)) if differing_errors.size else 0.0

    def is_mismatched(self) -> bool:
        """Return whether the median error is of the order that unrelated pictures would have."""
        return bool(np.median(self._errors) > self._reference_ring.compute_variance(0) / 2 + _MISMATCH_MARGIN)

    def find_frozen_pairs(self, is_held: BoolArray) -> BoolArray:
        """Mark the pairs whose distorted picture was held, or was still while the reference moved away from it."""
        reference_motion = np.array(self._reference_motion)
        errors = np.array(self._errors)
        max_still_motion = np.maximum(reference_motion * _STILL_MOTION_RATIO, _NOISE_FLOOR)
        is_still = is_held | (np.array(self._distorted_motion) <= max_still_motion)
        is_frozen: BoolArray = is_held & (reference_motion > _NOISE_FLOOR)
        for start, end in find_runs(is_still):
            has_error_doubled = errors[start:end].max() > 2 * errors[start - 1] + 1
            if has_error_doubled:
                is_frozen[start:end] = True
        return is_frozen


def _is_start_aligned(errors: FloatArray) -> bool:
    """Return whether the opening pairs clearly match. The columns of `errors` are the offsets -1, 0 and 1."""
    opening_errors = errors[1 : 1 + _MIN_EVIDENCE_COUNT]  # The first pair has no reference frame at offset -1.
    is_best = MIN_ERROR_REDUCTION * opening_errors[:, 1:2] < opening_errors[:, ::2]
    return len(opening_errors) == _MIN_EVIDENCE_COUNT and bool(is_best.all())


def _compute_supported_medians(errors: FloatArray) -> FloatArray:
    """Compute the median of each column that has values in most rows. The others get infinity."""
    is_supported = 2 * np.count_nonzero(~np.isnan(errors), axis=0) > len(errors)
    return np.where(is_supported, _compute_column_medians(errors), np.inf)


def _compute_column_medians(values: FloatArray) -> FloatArray:
    """Compute the median of each column, ignoring NaN. Unlike `np.nanmedian`, it is silent about empty columns."""
    sorted_values = np.sort(values, axis=0)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    columns = np.arange(values.shape[1])
    medians: FloatArray = (sorted_values[(counts - 1) // 2, columns] + sorted_values[counts // 2, columns]) / 2
    return medians
