"""A title's bit rate and VMAF over CRF and height, by Bayesian linear regression on a few encodes.

The logarithm of the rate and the logit of VMAF are each a quadratic in the CRF and the logarithm of the height, plus a
smooth residual of radial basis functions, plus an offset that all estimated measurements share.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.encode._algorithms.plans import Measurement
from qoelab.encode._algorithms.scales import convert_logits_to_vmaf, linearize_quality
from qoelab.encode._options import METRICS, Codec


@dataclass(frozen=True)
class _Prior:
    """The prior of one response. The terms are 1, c, h, c^2, c h and h^2, for the coordinates of `Domain`."""

    means: tuple[float, ...]
    loadings: tuple[float, ...]  #: the main direction in which titles differ, scaled to one standard deviation
    deviations: tuple[float, ...]  #: the independent remainder
    residual_deviation: float
    noise_deviation: float
    #: Of an estimate from part of the frames: of the offset that all share, and of each one's own error.
    offset_deviation: float
    estimate_deviation: float


# The means and loadings are fitted to x264 encodes of six clips. The deviations allow for other titles and codecs.
_RATE_PRIOR = _Prior(
    means=(5.35, -1.25, 1.73, 0.12, -0.19, 0.24),
    loadings=(0, -0.27, 0.29, 0.1, -0.22, 0.15),
    deviations=(3, 0.12, 0.15, 0.04, 0.08, 0.1),
    residual_deviation=0.04,
    noise_deviation=0.01,
    offset_deviation=0.1,
    estimate_deviation=0.01,
)
_QUALITY_PRIOR = _Prior(
    means=(2.7, -1.37, 2.48, -0.13, -0.41, 0.2),
    loadings=(0.55, -0.65, 0.65, 0.14, -0.33, 0.25),
    deviations=(0.6, 0.2, 0.35, 0.06, 0.12, 0.2),
    residual_deviation=0.1,
    noise_deviation=0.02,
    offset_deviation=0.15,
    estimate_deviation=0.03,
)

_RESIDUAL_CENTERS = np.array(list(itertools.product(np.arange(-1.5, 3, 0.75), np.arange(-2.0, 0.1, 0.4))))
_RESIDUAL_WIDTHS = np.array([0.75, 0.4])
#: Below this many CRF of x264 under the typical one, bits buy no visible quality, so no rung is placed there.
_MAX_CRF_DECREASE = 15
_CRF_POINT_COUNT = 60
_DRAW_COUNT = 128
#: The assumed increase of the log rate for each logit of VMAF that a height falls short, which ranks it last.
_SHORTFALL_PENALTY = 5
#: Makes a curve strictly decreasing, so that it can be inverted.
_MIN_DECREASE = 1e-4


@dataclass(frozen=True)
class Domain:
    """The encodes of one codec and title among which a ladder is chosen."""

    codec: Codec
    heights: tuple[int, ...]  #: in increasing order
    source_height: int

    @property
    def min_crf(self) -> float:
        """The lowest CRF of a rung."""
        return self.codec.round_crf(self.codec.typical_crf - _MAX_CRF_DECREASE * self.codec.crf_scale)

    def build_features(self, crfs: FloatArray, heights: FloatArray) -> FloatArray:
        """Build the polynomial and residual terms. One unit of the first coordinate is 10 CRF of x264."""
        crf_offsets = (crfs - self.codec.typical_crf) / (10 * self.codec.crf_scale)
        log_scales = np.log(heights / self.source_height)
        linear_terms = [np.ones_like(crf_offsets), crf_offsets, log_scales]
        quadratic_terms = [crf_offsets**2, crf_offsets * log_scales, log_scales**2]
        distances = (np.column_stack([crf_offsets, log_scales])[:, None] - _RESIDUAL_CENTERS) / _RESIDUAL_WIDTHS
        return np.column_stack([*linear_terms, *quadratic_terms, np.exp(-(distances**2).sum(axis=2))])


class Curve(NamedTuple):
    """The encodes of one height, in order of increasing CRF. With leading axes, one for each posterior draw."""

    crfs: FloatArray
    log_rates: FloatArray
    logits: FloatArray

    def find_crf(self, vmaf: float) -> float:
        """Find the CRF that gives `vmaf`, or the nearer end of the range."""
        return float(np.interp(-linearize_quality(vmaf, METRICS["vmaf"]), -self.logits, self.crfs))

    def predict_point(self, crf: float) -> tuple[float, float]:
        """Predict the bit rate in kbit/s and the VMAF at `crf`."""
        log_rate = np.interp(crf, self.crfs, self.log_rates)
        logit = np.interp([crf], self.crfs, self.logits)
        return float(np.exp(log_rate)), float(convert_logits_to_vmaf(logit)[0])

    def compute_slope(self, crf: float) -> float:
        """Compute the derivative of the logit of VMAF at `crf`."""
        return float(np.interp(crf, self.crfs, np.gradient(self.logits, self.crfs)))


class Surface:
    """The posterior of a title's surface, given `measurements` of one codec."""

    def __init__(self, domain: Domain, measurements: Sequence[Measurement]) -> None:
        self.domain = domain
        crfs = np.array([measurement.crf for measurement in measurements], dtype=float)
        heights = np.array([measurement.request.height for measurement in measurements], dtype=float)
        is_estimate = np.array([measurement.request.is_estimate for measurement in measurements], dtype=float)
        log_rates = np.log([measurement.bitrate_kbps for measurement in measurements])
        logits = np.array([linearize_quality(measurement.quality, METRICS["vmaf"]) for measurement in measurements])
        features = domain.build_features(crfs, heights)
        rng = np.random.default_rng(0)
        self._rate_weights = _draw_weights(_RATE_PRIOR, features, is_estimate, log_rates, rng)
        self._quality_weights = _draw_weights(_QUALITY_PRIOR, features, is_estimate, logits, rng)

    def predict_curve(self, height: int) -> Curve:
        """Predict the curve of `height` from the posterior mean."""
        return self._evaluate_weights(height, self._rate_weights.mean(axis=0), self._quality_weights.mean(axis=0))

    def draw_log_rates(self, vmaf_levels: FloatArray) -> FloatArray:
        """Draw the log rate at which each height reaches each level. The axes are draw, height and level."""
        logits = np.array([linearize_quality(level, METRICS["vmaf"]) for level in vmaf_levels])
        log_rates = np.empty((_DRAW_COUNT, len(self.domain.heights), len(logits)))
        for height_index, height in enumerate(self.domain.heights):
            curves = self._evaluate_weights(height, self._rate_weights, self._quality_weights)
            for draw_index, (curve_rates, curve_logits) in enumerate(zip(curves.log_rates, curves.logits, strict=True)):
                penalties = _SHORTFALL_PENALTY * np.maximum(logits - curve_logits[0], 0)
                log_rates[draw_index, height_index] = np.interp(-logits, -curve_logits, curve_rates) + penalties
        return log_rates

    def _evaluate_weights(self, height: int, rate_weights: FloatArray, quality_weights: FloatArray) -> Curve:
        crfs = np.linspace(self.domain.min_crf, self.domain.codec.max_crf, _CRF_POINT_COUNT)
        features = self.domain.build_features(crfs, np.full_like(crfs, height))
        return Curve(crfs, _make_decreasing(rate_weights @ features.T), _make_decreasing(quality_weights @ features.T))


def _draw_weights(
    prior: _Prior, features: FloatArray, is_estimate: FloatArray, responses: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Draw weights from the posterior, in antithetic pairs whose mean is exactly the posterior mean."""
    residual_count = len(_RESIDUAL_CENTERS)
    means = np.array([*prior.means, *[0] * residual_count, 0])
    deviations = np.array([*prior.deviations, *[prior.residual_deviation] * residual_count, prior.offset_deviation])
    loadings = np.pad(prior.loadings, (0, residual_count + 1))
    prior_root = np.column_stack([np.diag(deviations), loadings])
    noise_deviations = np.hypot(prior.noise_deviation, is_estimate * prior.estimate_deviation)
    design = np.column_stack([features, is_estimate])
    scaled_design = design @ prior_root / noise_deviations[:, None]
    scaled_errors = (responses - design @ means) / noise_deviations
    covariance = np.linalg.inv(np.eye(prior_root.shape[1]) + scaled_design.T @ scaled_design)
    center = covariance @ scaled_design.T @ scaled_errors
    spread = rng.standard_normal((_DRAW_COUNT // 2, len(center))) @ np.linalg.cholesky(covariance).T
    weights: FloatArray = means + (center + np.vstack([spread, -spread])) @ prior_root.T
    return weights[:, :-1]


def _make_decreasing(values: FloatArray) -> FloatArray:
    """Flatten a quadratic beyond its turning point, outward from the typical CRF, along the last axis."""
    pivot = _CRF_POINT_COUNT // 3
    head = np.maximum.accumulate(values[..., pivot::-1], axis=-1)[..., :0:-1]
    tail = np.minimum.accumulate(values[..., pivot:], axis=-1)
    flattened: FloatArray = np.concatenate([head, tail], axis=-1)
    return flattened - _MIN_DECREASE * (np.arange(_CRF_POINT_COUNT) - pivot)
