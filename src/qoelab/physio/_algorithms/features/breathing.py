"""Breathing rate and depth from a respiration belt."""

import math
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import ndimage

BREATHING_FEATURES = ("breaths_per_min", "breath_depth")

_MIN_DURATION_S = 12.0
_MIN_CYCLE_COUNT = 2
_DECIMATED_RATE_HZ = 10

# The standard deviations of the Gaussian filters that remove the drift and the noise.
_DRIFT_SCALE_S = 6
_NOISE_SCALE_S = 0.12

#: A signal with a larger fraction of its variance in the noise is not a breathing signal.
_MAX_NOISE_FRACTION = 0.15


@dataclass(frozen=True)
class BreathingFeatures:
    """The breathing features of one span of signal. They are NaN if there is a `problem`."""

    breaths_per_min: float = math.nan
    breath_depth: float = math.nan
    problem: str | None = None

    @property
    def model_inputs(self) -> tuple[float, ...]:
        """The values of `BREATHING_FEATURES`, with the depth as a logarithm because its unit is arbitrary."""
        return self.breaths_per_min, np.log(np.maximum(self.breath_depth, 1e-300))


_NO_BREATHS = BreathingFeatures(problem="no breaths")


def compute_breathing_features(samples: FloatArray, rate: float) -> BreathingFeatures:
    """Detect the breaths in one channel, and compute their rate and their median depth."""
    if np.isfinite(samples).sum() < _MIN_DURATION_S * rate:
        return BreathingFeatures(problem=f"under {_MIN_DURATION_S:g} s of signal")
    factor = max(int(rate / _DECIMATED_RATE_HZ), 1)
    decimated = samples[: len(samples) // factor * factor].reshape(-1, factor).mean(axis=1)
    decimated_rate = rate / factor
    is_finite = np.isfinite(decimated)
    if is_finite.sum() < _MIN_DURATION_S * decimated_rate / 2 or not np.ptp(decimated[is_finite]) > 0:
        return _NO_BREATHS
    detrended = _remove_drift(decimated, decimated_rate)
    smoothed = ndimage.gaussian_filter1d(detrended, _NOISE_SCALE_S * decimated_rate, mode="nearest")
    peak_indices = find_prominent_peaks(smoothed, float(smoothed.std()))
    is_complete_cycle = np.diff(np.cumsum(~is_finite)[peak_indices]) == 0
    is_noise = np.var(detrended - smoothed) > _MAX_NOISE_FRACTION * np.var(detrended)
    if is_complete_cycle.sum() < _MIN_CYCLE_COUNT or is_noise:
        return _NO_BREATHS
    peak_levels = (smoothed[peak_indices[1:]] + smoothed[peak_indices[:-1]]) / 2
    trough_levels = np.minimum.reduceat(smoothed, peak_indices)[:-1]
    return BreathingFeatures(
        breaths_per_min=float(60 * decimated_rate / np.diff(peak_indices)[is_complete_cycle].mean()),
        breath_depth=float(np.median((peak_levels - trough_levels)[is_complete_cycle])),
    )


def find_prominent_peaks(samples: FloatArray, min_prominence: float) -> IntArray:
    """Find the local maxima from which `samples` falls by `min_prominence` on both sides before it rises higher.

    It replaces `scipy.signal.find_peaks`, whose import takes longer than the features of a small study.
    """
    peak_indices = 1 + np.flatnonzero((samples[1:-1] > samples[:-2]) & (samples[1:-1] >= samples[2:]))
    heights = samples[peak_indices]
    troughs = np.minimum.reduceat(samples, np.append(0, peak_indices))
    left_bases = _find_peak_bases(heights, troughs[:-1])
    right_bases = _find_peak_bases(heights[::-1], troughs[:0:-1])[::-1]
    return np.asarray(peak_indices[heights - np.maximum(left_bases, right_bases) >= min_prominence])


def _find_peak_bases(heights: FloatArray, preceding_troughs: FloatArray) -> FloatArray:
    """Find for each peak the lowest trough since the last higher peak."""
    bases: list[float] = []
    descending_indices: list[int] = []
    for index, base in enumerate(preceding_troughs.tolist()):
        while descending_indices and heights[descending_indices[-1]] <= heights[index]:
            base = min(base, bases[descending_indices.pop()])
        descending_indices.append(index)
        bases.append(base)
    return np.array(bases)


def _remove_drift(samples: FloatArray, rate: float) -> FloatArray:
    """Interpolate the missing samples, then subtract a line and the remaining slow component."""
    indices = np.arange(len(samples))
    is_finite = np.isfinite(samples)
    detrended = np.interp(indices, indices[is_finite], samples[is_finite])
    detrended -= np.polyval(np.polyfit(indices, detrended, 1), indices)
    detrended -= ndimage.gaussian_filter1d(detrended, _DRIFT_SCALE_S * rate)
    return detrended
