"""The built-in model: MOS = 1 + 4 x picture quality x exp(-stall impairment - start-up impairment).

``scripts/fit_playback_formula.py`` fits the fields of `Coefficients`. The constants here are set by hand, because the
training data cannot identify them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.playback._algorithms.playbacks import Codec, Outcome, Playbacks
from qoelab.playback._algorithms.rows import RowGroups

MOS_SCALE = (1.0, 5.0)
#: The half-width of the 90 % interval: 1.645 times the root sum of squares of the error within one rating test
#: (about 0.45) and an allowance of the same size for the differences between tests.
INTERVAL_HALF_WIDTH = 1.05
#: AV1 is assumed to need 1/1.3 of the bitrate of HEVC for the same quality.
AV1_GAIN_OVER_HEVC = 1.3

_REFERENCE_HEIGHT = 1080
_REFERENCE_FPS = 30
# A typical H.264 ladder, which supplies whichever of bitrate and height the log lacks.
_TYPICAL_1080P_KBPS = 4300
_TYPICAL_LADDER_EXPONENT = 1.8

# Above these values, differences are invisible.
_MAX_PSNR_DB = 50
_MAX_SSIM = 0.999
#: VMAF depends least on the content, so it counts as much as the other two metrics together.
_METRIC_WEIGHTS = {"vmaf": 2, "psnr": 1, "ssim": 1}

_STALL_LENGTH_EXPONENT = 0.5
_STARTUP_LENGTH_EXPONENT = 0.75
#: The range of playback lengths that ratings support. Above it, stalls count in proportion to their rate.
RATED_DURATIONS_S = (10, 300)
#: Up to this length the cost of a wait is concave, and above it proportional.
_LONG_WAIT_S = 20
#: The length that is assumed for a stall whose length is unknown.
_TYPICAL_STALL_S = 2
#: The smallest remaining influence of an earlier segment that `apply_slow_recovery` propagates.
_NEGLIGIBLE_DECAY = 1e-7


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """The fitted parameters."""

    bitrate_steepness: float
    half_quality_kbps: float  #: of H.264 at 1080p and 30 frames a second
    height_exponent: float
    fps_exponent: float
    hevc_gain: float
    height_steepness: float
    half_quality_height: float
    phone_height_factor: float
    half_quality_fps: float
    vmaf_offset: float
    vmaf_slope: float
    vmaf_encoding_weight: float
    psnr_offset: float
    psnr_slope: float
    psnr_encoding_weight: float
    ssim_offset: float
    ssim_slope: float
    ssim_encoding_weight: float
    recovery_time_s: float
    recency: float
    stall_weight: float
    stall_exponent: float
    stall_recency: float
    startup_weight: float


def compute_terms(playbacks: Playbacks, coefficients: Coefficients) -> pd.DataFrame:
    """Compute ``picture`` from 0 to 1 and the impairments ``stalls`` and ``startup`` of each playback."""
    groups = playbacks.groups
    quality = groups.fill_gaps(compute_segment_quality(playbacks.values, groups.row_count, coefficients))
    is_unknown = np.isnan(quality[groups.offsets])
    if is_unknown.any():
        quality = np.nan_to_num(quality)
    perceived_quality = apply_slow_recovery(quality, playbacks.duration, groups, coefficients.recovery_time_s)
    midpoint = playbacks.end_position - playbacks.duration / 2
    weights = playbacks.duration * np.exp(midpoint * groups.broadcast(coefficients.recency / playbacks.total_duration))
    picture = groups.compute_mean(perceived_quality, weights)
    return pd.DataFrame(
        {
            "picture": np.where(is_unknown | ~playbacks.has_started, np.nan, picture),
            "stalls": _compute_stall_impairment(playbacks, coefficients),
            "startup": _compute_startup_impairment(playbacks, coefficients),
        }
    )


def compute_mos(terms: pd.DataFrame) -> FloatArray:
    """Combine the results of `compute_terms` into a score on `MOS_SCALE`."""
    low, high = MOS_SCALE
    impairment = terms["stalls"].to_numpy(np.float64) + terms["startup"].to_numpy(np.float64)
    return low + (high - low) * terms["picture"].to_numpy(np.float64) * np.exp(-impairment)


def compute_segment_quality(values: Mapping[str, FloatArray], count: int, coefficients: Coefficients) -> FloatArray:
    """Compute the picture quality of `count` segments from 0 to 1, from the best evidence that each has."""
    bitrate_quality, height_quality = _compute_encoding_factors(values, count, coefficients)
    quality = bitrate_quality * height_quality
    if values.keys() & _METRIC_WEIGHTS.keys():
        encoding_logit = _compute_encoding_logit(values, bitrate_quality, height_quality, coefficients)
        logit = _combine_metrics(values, encoding_logit, coefficients)
        quality = np.where(np.isnan(logit), quality, (1 + np.tanh(logit / 2)) / 2)
    if "o22" in values:
        uses_o22 = ~np.isnan(values["o22"]) & np.isnan(values.get("vmaf", np.nan))
        quality = np.where(uses_o22, (values["o22"].clip(*MOS_SCALE) - 1) / 4, quality)
    smoothness: FloatArray = 1 / (1 + (coefficients.half_quality_fps / _get_fps(values)) ** 2)
    return quality * smoothness


def apply_slow_recovery(
    quality: FloatArray, duration: FloatArray, groups: RowGroups, time_constant: float
) -> FloatArray:
    """Compute each segment's mean perceived quality, which falls at once and rises with `time_constant`.

    A segment maps the perceived quality x at its start to ``min(decay x + gain, ceiling)`` at its end. Such maps are
    closed under composition, so a prefix scan evaluates the recurrence in a few passes.
    """
    relative_duration = np.maximum(duration, 1e-9) / time_constant
    recovered_fraction = -np.expm1(-relative_duration)
    decay = 1 - recovered_fraction
    gain = recovered_fraction * quality
    ceiling = quality.copy()
    decay[groups.offsets] = 0
    gain[groups.offsets] = quality[groups.offsets]
    shift = 1
    while shift < len(quality) and decay.max() > _NEGLIGIBLE_DECAY:
        np.minimum(ceiling[shift:], decay[shift:] * ceiling[:-shift] + gain[shift:], out=ceiling[shift:])
        gain[shift:] += decay[shift:] * gain[:-shift]
        decay[shift:] = decay[shift:] * decay[:-shift]
        shift *= 2
    start_quality = groups.get_previous(np.minimum(gain, ceiling), 1)
    deficit = np.maximum(quality - start_quality, 0)
    perceived_quality: FloatArray = quality - deficit * recovered_fraction / relative_duration
    return perceived_quality


def _compute_encoding_factors(
    values: Mapping[str, FloatArray], count: int, coefficients: Coefficients
) -> tuple[FloatArray, FloatArray]:
    """Return the factors of quality that the bitrate and the height give, each from 0 to 1."""
    log_bitrate, log_height = _complete_encoding(values, count, coefficients)
    required_kbps = coefficients.half_quality_kbps * (_get_fps(values) / _REFERENCE_FPS) ** coefficients.fps_exponent
    log_shortfall = np.log(required_kbps) + coefficients.height_exponent * log_height - log_bitrate
    bitrate_odds = np.exp(coefficients.bitrate_steepness * log_shortfall)
    log_half_height = np.log(coefficients.half_quality_height / _REFERENCE_HEIGHT)
    if "is_phone" in values:
        log_half_height = log_half_height + np.log(coefficients.phone_height_factor) * (values["is_phone"] == 1)
    height_odds = np.exp(coefficients.height_steepness * (log_half_height - log_height))
    return 1 / (1 + bitrate_odds), 1 / (1 + height_odds)


def _complete_encoding(
    values: Mapping[str, FloatArray], count: int, coefficients: Coefficients
) -> tuple[FloatArray, FloatArray]:
    """Return the logarithms of the H.264-equivalent bitrate and of the relative height, each filled from the other."""
    log_bitrate = np.log(values["bitrate"]) if "bitrate" in values else np.full(count, np.nan)
    log_height = np.log(values["height"] / _REFERENCE_HEIGHT) if "height" in values else np.full(count, np.nan)
    if "codec" in values:
        gains = np.ones(len(Codec))
        gains[[Codec.HEVC, Codec.VP9]] = coefficients.hevc_gain
        gains[Codec.AV1] = coefficients.hevc_gain * AV1_GAIN_OVER_HEVC
        log_bitrate = log_bitrate + np.log(gains)[np.nan_to_num(values["codec"], nan=Codec.H264).astype(np.intp)]
    lacks_height = np.isnan(log_height)
    if lacks_height.any():
        typical_height = np.minimum((log_bitrate - np.log(_TYPICAL_1080P_KBPS)) / _TYPICAL_LADDER_EXPONENT, 0)
        log_height = np.where(lacks_height, typical_height, log_height)
    lacks_bitrate = np.isnan(log_bitrate)
    if lacks_bitrate.any():
        typical_bitrate = np.log(_TYPICAL_1080P_KBPS) + _TYPICAL_LADDER_EXPONENT * log_height
        log_bitrate = np.where(lacks_bitrate, typical_bitrate, log_bitrate)
    return log_bitrate, log_height


def _get_fps(values: Mapping[str, FloatArray]) -> FloatArray:
    if "fps" not in values:
        return np.array([float(_REFERENCE_FPS)])
    return np.where(values["fps"] > 0, values["fps"], _REFERENCE_FPS)


def _compute_encoding_logit(
    values: Mapping[str, FloatArray],
    bitrate_quality: FloatArray,
    height_quality: FloatArray,
    coefficients: Coefficients,
) -> FloatArray:
    """Compute the logit of the quality from bitrate and height, which the metrics correct."""
    typical_values = {"height": np.array([float(_REFERENCE_HEIGHT)])}
    typical_bitrate_quality, typical_height_quality = _compute_encoding_factors(typical_values, 1, coefficients)
    bitrate_quality = np.where(np.isnan(bitrate_quality), typical_bitrate_quality, bitrate_quality)
    height_quality = np.where(np.isnan(height_quality), typical_height_quality, height_quality)
    if "vmaf" in values:
        # A high VMAF shows that the bitrate sufficed, so the bitrate counts only in proportion to the VMAF lost. For
        # the same reason, a low bitrate does not imply a low height here.
        bitrate_quality = bitrate_quality ** np.nan_to_num(1 - values["vmaf"] / 100, nan=1).clip(0, 1)
        has_inferred_height = np.isnan(values.get("height", np.nan)) & ~np.isnan(values["vmaf"])
        height_quality = np.where(has_inferred_height, typical_height_quality, height_quality)
    quality = (bitrate_quality * height_quality).clip(1e-9, 1 - 1e-9)
    logit: FloatArray = np.log(quality / (1 - quality))
    return logit


def _combine_metrics(
    values: Mapping[str, FloatArray], encoding_logit: FloatArray, coefficients: Coefficients
) -> FloatArray:
    """Average the logits of quality that each segment's metrics give; NaN where it has none."""
    logits = {}
    if "vmaf" in values:
        logit = coefficients.vmaf_offset + coefficients.vmaf_slope * (values["vmaf"] - 60) / 100
        logits["vmaf"] = logit + coefficients.vmaf_encoding_weight * encoding_logit
    if "psnr" in values:
        psnr = np.minimum(values["psnr"], _MAX_PSNR_DB)
        logit = coefficients.psnr_offset + coefficients.psnr_slope * (psnr - 35) / 10
        logits["psnr"] = logit + coefficients.psnr_encoding_weight * encoding_logit
    if "ssim" in values:
        ssim_db = -10 * np.log10(1 - np.minimum(values["ssim"], _MAX_SSIM))
        logit = coefficients.ssim_offset + coefficients.ssim_slope * (ssim_db - 15) / 10
        logits["ssim"] = logit + coefficients.ssim_encoding_weight * encoding_logit
    weighted_sum = np.zeros(len(encoding_logit))
    total_weight = np.zeros(len(encoding_logit))
    for name, logit in logits.items():
        weighted_sum += _METRIC_WEIGHTS[name] * np.nan_to_num(logit)
        total_weight += _METRIC_WEIGHTS[name] * ~np.isnan(logit)
    return weighted_sum / np.where(total_weight > 0, total_weight, np.nan)


def _compute_stall_impairment(playbacks: Playbacks, coefficients: Coefficients) -> FloatArray:
    """Sum the cost of the stalls. A fatal error costs as much as a long stall at the end."""
    stalls = playbacks.stalls
    failed = np.flatnonzero(playbacks.outcome == Outcome.PLAYBACK_FAILURE)
    playback = np.append(stalls.playback, failed)
    duration = np.append(np.nan_to_num(stalls.duration, nan=_TYPICAL_STALL_S), np.full(len(failed), _LONG_WAIT_S))
    progress = np.append(stalls.position / playbacks.total_duration[stalls.playback], np.ones(len(failed)))
    cost = np.minimum(duration, _LONG_WAIT_S) ** coefficients.stall_exponent * np.maximum(duration / _LONG_WAIT_S, 1)
    cost *= np.exp(coefficients.stall_recency * (np.minimum(progress, 1) - 0.5))
    rated_minutes = playbacks.total_duration.clip(*RATED_DURATIONS_S) / 60
    dilution = rated_minutes**_STALL_LENGTH_EXPONENT * np.maximum(playbacks.total_duration / RATED_DURATIONS_S[1], 1)
    impairment: FloatArray = coefficients.stall_weight * np.bincount(playback, cost, len(playbacks.groups)) / dilution
    return impairment


def _compute_startup_impairment(playbacks: Playbacks, coefficients: Coefficients) -> FloatArray:
    delay = np.nan_to_num(playbacks.initial_delay)
    cost = np.log1p(np.minimum(delay, _LONG_WAIT_S)) * np.maximum(delay / _LONG_WAIT_S, 1)
    rated_minutes = playbacks.total_duration.clip(*RATED_DURATIONS_S) / 60
    impairment: FloatArray = coefficients.startup_weight * cost / rated_minutes**_STARTUP_LENGTH_EXPONENT
    return impairment
