"""Putting the scores of several labs on the scale of the first, through their common stimuli.

The model is score = offset + gain x quality + error, fitted by weighted least squares in the qualities as well as the
lines. For two labs that is Deming's regression. All matrices have a row per lab and a column per stimulus.
"""

from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.stats.inference import ALPHA, compute_pearson
from qoelab.ratings._algorithms.estimates import ScoreEstimates
from qoelab.ratings._algorithms.gain_prior import shrink_gain
from qoelab.ratings._algorithms.groups import divide_or_nan

#: A gain is estimated from this many common stimuli, if they correlate this well and vary this much more than noise.
MIN_COMMON_COUNT = 3
_MIN_GAIN_CORRELATION = 0.5
_MIN_SIGNAL_TO_NOISE = 3
#: The assumed error of a gain that is set to 1, because the common stimuli do not determine it.
_UNKNOWN_GAIN_SD = 0.3

#: A line does not link a lab below this correlation, or if its residuals have 2.5 times their expected SD. Labs that
#: follow the same procedure can reach twice that SD.
_MIN_LINK_CORRELATION = 0.8
_MAX_DISPERSION = 2.5**2
_LACK_OF_FIT_ALPHA = 0.001

#: The independent part of a squared standard error is at least this fraction of the lab's typical one.
_MIN_VARIANCE_FRACTION = 0.25
_MIN_RELATIVE_VARIANCE = 1e-10
_MAX_ITERATIONS = 100
_STEP_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class LabScores:
    """The estimates of one lab, on its own scale."""

    stimulus_ids: IntArray  #: of each of `estimates`, among the stimuli of all labs
    estimates: ScoreEstimates
    #: The part of every squared standard error that is the panel's mean bias, which an offset absorbs.
    panel_variance: float
    #: Which of `estimates` the error variance of the link is pooled over.
    is_pooled: BoolArray


@dataclass(frozen=True, eq=False)
class Link:
    """The linked scores, and each lab's line."""

    estimates: ScoreEstimates
    offsets: FloatArray
    gains: FloatArray
    offset_errors: FloatArray
    gain_errors: FloatArray
    common_counts: IntArray
    correlations: FloatArray
    dispersions: FloatArray  #: the variance of the residuals about the line, relative to the expected one
    is_connected: BoolArray  #: whether common stimuli lead to the first lab
    has_gain: BoolArray  #: whether the gain was estimated
    is_poor: BoolArray  #: whether the lab differs from the others by much more than a line


class _Observations:
    """The scores of all labs as matrices, with 0 where a lab has no score."""

    def __init__(self, labs: list[LabScores], stimulus_count: int) -> None:
        shape = (len(labs), stimulus_count)
        self.scores = np.zeros(shape)
        self.vote_counts = np.zeros(shape)
        self.degrees = np.zeros(shape)
        variances = np.full(shape, np.nan)
        is_pooled = np.zeros(shape, dtype=bool)
        for lab_id, lab in enumerate(labs):
            index = (lab_id, lab.stimulus_ids)
            self.scores[index] = np.nan_to_num(lab.estimates.scores)
            self.vote_counts[index] = lab.estimates.vote_counts
            self.degrees[index] = np.maximum(np.nan_to_num(lab.estimates.degrees_of_freedom), 0)
            variances[index] = lab.estimates.standard_errors**2 - lab.panel_variance
            is_pooled[index] = lab.is_pooled
        self.is_rated: BoolArray = self.vote_counts > 0
        # Weights from each stimulus's own variance would favor the scores that are unanimous by chance.
        self.pooled_variances = self._pool_variances(np.where(is_pooled, variances, np.nan))
        self.variances = np.fmax(variances, _MIN_VARIANCE_FRACTION * self.pooled_variances)
        self.variances = np.where(np.isnan(variances), self.pooled_variances, self.variances)

    def _pool_variances(self, variances: FloatArray) -> FloatArray:
        """Estimate each score's variance from the mean variance of a vote in its lab."""
        is_known = ~np.isnan(variances)
        vote_variances = divide_or_nan(np.nansum(variances * self.vote_counts, axis=1), is_known.sum(axis=1))
        min_variance = _MIN_RELATIVE_VARIANCE * max(float(self.scores[self.is_rated].var()), 1)
        pooled = np.maximum(vote_variances, min_variance)[:, None] / np.maximum(self.vote_counts, 1)
        # A lab that gives only its means counts as being as precise as the others.
        known_variances = pooled[self.is_rated & ~np.isnan(pooled)]
        return np.where(np.isnan(pooled), known_variances.mean() if known_variances.size else min_variance, pooled)


class _Lines:
    """The line of each lab, first estimated one lab at a time against those before it, and then jointly."""

    def __init__(self, observations: _Observations) -> None:
        lab_count = len(observations.scores)
        self._observations = observations
        self.offsets = np.zeros(lab_count)
        self.gains = np.ones(lab_count)
        self.common_counts = (observations.is_rated & (observations.is_rated.sum(axis=0) > 1)).sum(axis=1)
        self.correlations = np.full(lab_count, np.nan)
        self.dispersions = np.ones(lab_count)  #: the variance of the residuals relative to the expected one
        self.is_connected: BoolArray = np.arange(lab_count) == 0
        self.has_gain = np.zeros(lab_count, dtype=bool)
        self.is_poor = np.zeros(lab_count, dtype=bool)

    def compute_weights(self) -> FloatArray:
        """Compute the weight of each score. Labs that are not connected count only where no other has a score."""
        observations = self._observations
        is_covered = observations.is_rated[self.is_connected].any(axis=0)
        is_used = observations.is_rated & (self.is_connected[:, None] | ~is_covered)
        weights: FloatArray = is_used / observations.pooled_variances
        return weights

    def estimate_qualities(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Estimate the quality of each stimulus for the current lines, and its precision."""
        precisions = self.gains**2 @ weights
        weighted_sums = self.gains @ (weights * (self._observations.scores - self.offsets[:, None]))
        return np.nan_to_num(divide_or_nan(weighted_sums, precisions)), precisions

    def connect_labs(self) -> None:
        """Add the labs one by one, each time the one that has the most stimuli in common with those before it."""
        is_rated = self._observations.is_rated
        while True:
            is_covered = is_rated[self.is_connected].any(axis=0)
            common_counts = np.where(self.is_connected, 0, (is_rated & is_covered).sum(axis=1))
            if not common_counts.any():
                break
            lab_id = int(common_counts.argmax())
            self._connect_lab(lab_id, is_rated[lab_id] & is_covered)

    def _connect_lab(self, lab_id: int, is_common: BoolArray) -> None:
        all_qualities, precisions = self.estimate_qualities(self.compute_weights())
        qualities = all_qualities[is_common]
        quality_variances = 1 / precisions[is_common]
        scores = self._observations.scores[lab_id, is_common]
        score_variances = self._observations.pooled_variances[lab_id, is_common]
        if len(scores) >= MIN_COMMON_COUNT:
            correlation = compute_pearson(qualities, scores) or 0.0
            signal_to_noise = qualities.var(ddof=1) / quality_variances.mean()
            has_range = signal_to_noise > _MIN_SIGNAL_TO_NOISE
            self.correlations[lab_id] = correlation
            self.has_gain[lab_id] = has_range and abs(correlation) >= _MIN_GAIN_CORRELATION
            if self.has_gain[lab_id]:
                self.gains[lab_id] = np.copysign(scores.std() / qualities.std(), correlation)
        gain = self.gains[lab_id]
        self.offsets[lab_id] = scores.mean() - gain * qualities.mean()
        self.is_connected[lab_id] = True

        residuals = scores - self.offsets[lab_id] - gain * qualities
        chi_squared = np.sum(residuals**2 / (score_variances + gain**2 * quality_variances))
        degrees = len(scores) - 1 - self.has_gain[lab_id]
        p_value = special.chdtrc(degrees, chi_squared) if degrees else 1.0
        if p_value < ALPHA:
            self.dispersions[lab_id] = chi_squared / degrees
            is_dispersed = p_value < _LACK_OF_FIT_ALPHA and self.dispersions[lab_id] > _MAX_DISPERSION
            self.is_poor[lab_id] = len(scores) >= MIN_COMMON_COUNT and (is_dispersed or self._is_weak(lab_id))

    def _is_weak(self, lab_id: int) -> bool:
        """Return whether a lab correlates weakly with those before it, or with the base on most of its common set."""
        observations = self._observations
        correlation = abs(self.correlations[lab_id])
        is_in_both = observations.is_rated[0] & observations.is_rated[lab_id]
        if is_in_both.sum() >= max(MIN_COMMON_COUNT, self.common_counts[lab_id] / 2):
            base_correlation = compute_pearson(*observations.scores[[0, lab_id]][:, is_in_both]) or 0.0
            correlation = min(correlation, abs(base_correlation))
        return bool(correlation < _MIN_LINK_CORRELATION)

    def compute_information(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the information on the offsets and then the gains, and each quality's derivative by those."""
        qualities, precisions = self.estimate_qualities(weights)
        weighted_gains = weights * self.gains[:, None]
        cross_products = np.vstack([weighted_gains, weighted_gains * qualities])
        derivatives = -np.nan_to_num(divide_or_nan(cross_products, precisions))
        counts, sums, squares = (np.diag(weights @ qualities**power) for power in range(3))
        return np.block([[counts, sums], [sums, squares]]) + cross_products @ derivatives.T, derivatives

    @property
    def is_free(self) -> BoolArray:
        """Which of the offsets and then the gains are estimated."""
        return np.concatenate([[False], self.is_connected[1:], self.has_gain])

    def shrink_gains(self) -> None:
        """Replace each gain with its posterior mean, and refit the offsets.

        Between labs of equal gain, the noise of an estimated one would make the scores worse than an offset alone.
        """
        information, _ = self.compute_information(self.compute_weights())
        gain_variances = np.split(self.compute_covariance(information).diagonal(), 2)[1]
        noise_sds = np.sqrt(np.mean(self._observations.pooled_variances, axis=1, where=self._observations.is_rated))
        for lab_id in np.flatnonzero(self.has_gain):
            noise_ratio = noise_sds[lab_id] / noise_sds[0]
            self.gains[lab_id] = shrink_gain(self.gains[lab_id], np.sqrt(gain_variances[lab_id]), noise_ratio)
        self.fit_jointly(self.is_free & (np.arange(len(information)) < len(self.offsets)))

    def fit_jointly(self, is_free: BoolArray) -> None:
        """Minimize the weighted squared residuals by Gauss-Newton steps in the offsets and gains that are free."""
        weights = self.compute_weights()
        for _ in range(_MAX_ITERATIONS):
            qualities, _ = self.estimate_qualities(weights)
            residuals = self._observations.scores - self.offsets[:, None] - np.outer(self.gains, qualities)
            gradient = np.concatenate([np.sum(weights * residuals, axis=1), (weights * residuals) @ qualities])
            information, _ = self.compute_information(weights)
            step = np.zeros(len(gradient))
            step[is_free] = np.linalg.lstsq(information[np.ix_(is_free, is_free)], gradient[is_free])[0]
            offset_step, gain_step = np.split(step, 2)
            self.offsets += offset_step
            self.gains += gain_step
            if step @ gradient < _STEP_TOLERANCE:
                break

    def compute_covariance(self, information: FloatArray) -> FloatArray:
        """Compute the covariance of the offsets and the gains, including that of the gains that were set to 1."""
        is_free = self.is_free
        inverse = np.zeros_like(information)
        inverse[np.ix_(is_free, is_free)] = np.linalg.pinv(information[np.ix_(is_free, is_free)], hermitian=True)
        # A lack of fit widens the error of that lab's line.
        inflation = np.tile(np.sqrt(self.dispersions), 2)
        is_assumed = np.concatenate([np.zeros_like(self.has_gain), is_free[: len(self.gains)] & ~self.has_gain])
        shifts = _UNKNOWN_GAIN_SD * (np.eye(len(inverse)) - inverse @ information)[:, is_assumed]
        covariance: FloatArray = inverse * np.outer(inflation, inflation) + shifts @ shifts.T
        return covariance


def link_labs(labs: list[LabScores], stimulus_count: int, *, shrink_gains: bool) -> Link:
    """Put all scores on the scale of the first of `labs`. The standard errors include the error of the link."""
    observations = _Observations(labs, stimulus_count)
    lines = _Lines(observations)
    lines.connect_labs()
    lines.fit_jointly(lines.is_free)
    if shrink_gains:
        lines.shrink_gains()

    weights = lines.compute_weights()
    qualities, precisions = lines.estimate_qualities(weights)
    information, derivatives = lines.compute_information(weights)
    covariance = lines.compute_covariance(information)
    squared_gains = lines.gains[:, None] ** 2
    squared_shares = divide_or_nan(weights * squared_gains, precisions) ** 2
    # What a line leaves unexplained also separates a lab's other scores from those that the base would have given.
    base_variance = observations.pooled_variances[0, observations.is_rated[0]].mean()
    residual_variances = observations.pooled_variances / squared_gains + base_variance
    lab_variances = observations.variances / squared_gains + (lines.dispersions[:, None] - 1) * residual_variances
    panel_variances = np.array([lab.panel_variance for lab in labs])
    lab_variances += np.where(lines.is_connected, 0, panel_variances)[:, None]
    variances = np.sum(squared_shares * lab_variances, axis=0) + np.sum(covariance @ derivatives * derivatives, axis=0)
    variances += panel_variances[0] * observations.is_rated[lines.is_connected].any(axis=0)

    offset_errors, gain_errors = np.split(np.sqrt(covariance.diagonal()), 2)
    estimates = ScoreEstimates(
        scores=np.where(precisions > 0, qualities, np.nan),
        standard_errors=np.sqrt(variances),
        degrees_of_freedom=observations.degrees.sum(axis=0),
        vote_counts=observations.vote_counts.sum(axis=0).astype(np.intp),
    )
    return Link(
        estimates=estimates,
        offsets=lines.offsets,
        gains=lines.gains,
        offset_errors=offset_errors,
        gain_errors=gain_errors,
        common_counts=lines.common_counts,
        correlations=lines.correlations,
        dispersions=lines.dispersions,
        is_connected=lines.is_connected,
        has_gain=lines.has_gain,
        is_poor=lines.is_poor,
    )


def link_differential_scores(link: Link, labs: list[LabScores], origin: float) -> Link:
    """Apply the gains of `link` to the DMOS in `labs`, whose references score `origin`.

    An offset cancels in a difference, so each line passes through `origin`.
    """
    observations = _Observations(labs, len(link.estimates.scores))
    variances = np.zeros_like(observations.scores)
    for lab_id, lab in enumerate(labs):
        variances[lab_id, lab.stimulus_ids] = lab.estimates.standard_errors**2
    gains = link.gains[:, None]
    weights = observations.is_rated * gains**2 / observations.pooled_variances
    shares = divide_or_nan(weights, weights.sum(axis=0))
    differences = np.sum(shares * (observations.scores - origin) / gains, axis=0)
    variances = np.where(observations.is_rated, variances, 0) * link.dispersions[:, None] / gains**2
    gain_errors = differences * (np.abs(link.gain_errors / link.gains) @ shares)
    estimates = ScoreEstimates(
        scores=origin + differences,
        standard_errors=np.sqrt(np.sum(shares**2 * variances, axis=0) + gain_errors**2),
        degrees_of_freedom=observations.degrees.sum(axis=0),
        vote_counts=observations.vote_counts.sum(axis=0).astype(np.intp),
    )
    offsets = origin * (1 - link.gains)
    return replace(link, estimates=estimates, offsets=offsets, offset_errors=abs(origin) * link.gain_errors)
