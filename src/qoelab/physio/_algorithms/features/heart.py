"""Heart rate and its variability, from an ECG or from inter-beat intervals."""

import math
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import ndimage
from qoelab.physio._algorithms.features.filters import filter_zero_phase
from qoelab.physio._kernels import find_local_maxima

HEART_FEATURES = ("hr_bpm", "sdnn_ms", "rmssd_ms")

#: An interval that is longer or shorter than its neighbours by this factor has a missed or a false beat.
ARTEFACT_INTERVAL_RATIO = 1.4
NEIGHBOUR_INTERVAL_COUNT = 7

#: The range of the mean interval, which is 200 to 30 beats per minute.
MIN_INTERVAL_MS = 300
MAX_INTERVAL_MS = 2000

# The pass band of the QRS complex. The lower cutoff is raised in turn while T waves are among the detected peaks.
QRS_LOW_CUTOFFS_HZ = (5.0, 10.0, 15.0)
QRS_HIGH_CUTOFF_HZ = 30.0

# A T wave has no energy far above the lower cutoff, whereas a QRS complex fills the pass band.
_T_WAVE_BANDWIDTH_HZ = 5.0
_MAX_T_WAVE_FRACTION = 0.02

_MIN_RATE_HZ = 64
_MIN_DURATION_S = 8.0
_MIN_BEAT_COUNT = 5
_MIN_DIFFERENCE_COUNT = 3
_MIN_NORMAL_FRACTION = 0.7
_REFRACTORY_PERIOD_S = 0.25
_BEAT_RADIUS_S = 0.1

#: Every block of this duration contains a beat.
_BLOCK_DURATION_S = MAX_INTERVAL_MS / 1000

#: The median correlation of the beats with their mean. The peaks of noise stay below it.
_MIN_TEMPLATE_CORRELATION = 0.85


@dataclass(frozen=True)
class HeartFeatures:
    """The heart features of one span of signal. They are NaN if there is a `problem`."""

    hr_bpm: float = math.nan
    sdnn_ms: float = math.nan
    rmssd_ms: float = math.nan
    problem: str | None = None
    beat_count: int | None = None
    excluded_interval_count: int | None = None
    is_inverted: bool | None = None

    @property
    def model_inputs(self) -> tuple[float, ...]:
        """The values of `HEART_FEATURES`, with the skewed ones as logarithms."""
        log_sdnn, log_rmssd = np.log(np.maximum([self.sdnn_ms, self.rmssd_ms], 1e-300))
        return self.hr_bpm, log_sdnn, log_rmssd


@dataclass(frozen=True, eq=False)
class _Detection:
    """The R peaks of an ECG in one pass band."""

    filtered: FloatArray
    peak_indices: IntArray
    is_inverted: bool


_TOO_SHORT = HeartFeatures(problem=f"under {_MIN_DURATION_S:g} s of signal")
_NO_BEATS = HeartFeatures(problem="no heart beats")
_IRREGULAR_BEATS = HeartFeatures(problem="no regular heart beats")


def compute_ecg_features(samples: FloatArray, rate: float) -> HeartFeatures:
    """Detect the R peaks in one ECG channel, and compute the heart features."""
    if rate < _MIN_RATE_HZ:
        return HeartFeatures(problem=f"sampled below {_MIN_RATE_HZ} Hz")
    if len(samples) < _MIN_DURATION_S * rate:
        return _TOO_SHORT
    detection = _detect_qrs_complexes(samples, rate)
    peak_indices = detection.peak_indices
    missing_indices = np.flatnonzero(np.isnan(detection.filtered))
    if len(samples) - len(missing_indices) < _MIN_DURATION_S * rate:
        return _TOO_SHORT
    if len(peak_indices) < _MIN_BEAT_COUNT or _is_rounding_noise(detection, samples):
        return _NO_BEATS
    waveforms = _extract_normalized_waveforms(detection, rate)
    template = waveforms.mean(axis=0)
    if np.median(waveforms @ template) < _MIN_TEMPLATE_CORRELATION * np.sqrt(template @ template):
        return _NO_BEATS
    intervals_ms = np.diff(peak_indices + _interpolate_peak_offsets(waveforms)) * 1000 / rate
    has_no_gap = np.diff(np.searchsorted(missing_indices, peak_indices)) == 0
    is_normal = _find_normal_intervals(intervals_ms) & has_no_gap
    is_normal_pair = is_normal[1:] & is_normal[:-1]
    return _summarize_intervals(intervals_ms, is_normal, is_normal_pair, len(peak_indices), detection.is_inverted)


def compute_interval_features(intervals_ms: FloatArray, follows_previous: BoolArray) -> HeartFeatures:
    """Compute the heart features from a device's intervals. RMSSD uses only those that follow each other."""
    if intervals_ms.sum() < 1000 * _MIN_DURATION_S:
        return _TOO_SHORT
    is_normal = _find_normal_intervals(intervals_ms)
    is_normal_pair = is_normal[1:] & is_normal[:-1] & follows_previous[1:]
    return _summarize_intervals(intervals_ms, is_normal, is_normal_pair, len(intervals_ms), None)


def _detect_qrs_complexes(samples: FloatArray, rate: float) -> _Detection:
    """Detect R peaks in the widest pass band in which T waves are not mistaken for them."""
    for low_hz in QRS_LOW_CUTOFFS_HZ:
        filtered = filter_zero_phase(samples[None], low_hz, QRS_HIGH_CUTOFF_HZ, rate)[0]
        detection = _detect_peaks(filtered, rate)
        t_wave_count = _count_peaks_below(detection, low_hz + _T_WAVE_BANDWIDTH_HZ, rate)
        if t_wave_count <= _MAX_T_WAVE_FRACTION * len(detection.peak_indices):
            break
    return detection


def _detect_peaks(filtered: FloatArray, rate: float) -> _Detection:
    """Detect the peaks that reach half the local beat amplitude, in the polarity of the larger deflection."""
    finite = np.nan_to_num(filtered) if np.isnan(filtered.sum()) else filtered
    block_size = round(_BLOCK_DURATION_S * rate)
    blocks = finite[: len(finite) // block_size * block_size].reshape(-1, block_size)
    positive_amplitudes = blocks.max(axis=1)
    negative_amplitudes = -blocks.min(axis=1)
    # Each block has one vote, so that one movement artefact cannot decide the polarity.
    is_inverted = bool(np.sign(negative_amplitudes - positive_amplitudes).sum() > 0)
    upright = -finite if is_inverted else finite
    block_amplitudes = negative_amplitudes if is_inverted else positive_amplitudes
    candidates = find_local_maxima(np.ascontiguousarray(upright), round(_REFRACTORY_PERIOD_S * rate))
    local_amplitudes = ndimage.median_filter(block_amplitudes, 5, mode="mirror")
    block_indices = np.minimum(candidates // block_size, len(blocks) - 1)
    is_beat = upright[candidates] > 0.5 * local_amplitudes[block_indices]
    return _Detection(filtered, candidates[is_beat], is_inverted)


def _count_peaks_below(detection: _Detection, frequency_hz: float, rate: float) -> int:
    """Count the peaks whose curvature is less than that of a cosine of `frequency_hz` and the same height."""
    filtered = detection.filtered
    indices = detection.peak_indices
    neighbour_ratios = (filtered[indices - 1] + filtered[indices + 1]) / filtered[indices]
    return int(np.count_nonzero(neighbour_ratios > 2 * math.cos(2 * math.pi * frequency_hz / rate)))


def _is_rounding_noise(detection: _Detection, samples: FloatArray) -> bool:
    """Return whether the peaks are only the rounding errors of the filter, as they are for a ramp."""
    index = detection.peak_indices[len(detection.peak_indices) // 2]
    return bool(abs(detection.filtered[index]) < 1e-9 * abs(samples[index]))


def _extract_normalized_waveforms(detection: _Detection, rate: float) -> FloatArray:
    """Extract a row of unit norm around each peak."""
    radius = round(_BEAT_RADIUS_S * rate)
    indices = detection.peak_indices[:, None] + np.arange(-radius, radius + 1)
    waveforms: FloatArray = np.nan_to_num(detection.filtered.take(indices, mode="clip"))
    waveforms /= np.sqrt(np.einsum("ij,ij->i", waveforms, waveforms))[:, None]
    return waveforms


def _interpolate_peak_offsets(waveforms: FloatArray) -> FloatArray:
    """Compute the offset in samples of the vertex of a parabola through the three central samples of each row."""
    center = waveforms.shape[1] // 2
    before, peak, after = waveforms[:, center - 1 : center + 2].T
    offsets: FloatArray = 0.5 * (before - after) / (before - 2 * peak + after)
    return offsets


def _find_normal_intervals(intervals_ms: FloatArray) -> BoolArray:
    ratios = intervals_ms / ndimage.median_filter(intervals_ms, NEIGHBOUR_INTERVAL_COUNT, mode="mirror")
    return (ratios < ARTEFACT_INTERVAL_RATIO) & (ratios > 1 / ARTEFACT_INTERVAL_RATIO)


def _summarize_intervals(
    intervals_ms: FloatArray, is_normal: BoolArray, is_normal_pair: BoolArray, beat_count: int, is_inverted: bool | None
) -> HeartFeatures:
    normal_intervals = intervals_ms[is_normal]
    differences = np.diff(intervals_ms)[is_normal_pair]
    if len(differences) < _MIN_DIFFERENCE_COUNT or len(normal_intervals) / len(intervals_ms) < _MIN_NORMAL_FRACTION:
        return _IRREGULAR_BEATS
    mean_interval_ms = float(normal_intervals.mean())
    if not MIN_INTERVAL_MS <= mean_interval_ms <= MAX_INTERVAL_MS:
        return _IRREGULAR_BEATS
    return HeartFeatures(
        hr_bpm=60_000 / mean_interval_ms,
        sdnn_ms=float(normal_intervals.std(ddof=1)),
        rmssd_ms=math.sqrt(differences @ differences / len(differences)),
        beat_count=beat_count,
        excluded_interval_count=len(intervals_ms) - len(normal_intervals),
        is_inverted=is_inverted,
    )
