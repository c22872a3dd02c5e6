"""Member weights and prediction intervals, learned from held-out errors."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.core.stats.groups import compute_group_means, renumber_groups
from qoelab.predict._algorithms.learners.predictor import EnsemblePredictions

_PROBABILITIES = np.linspace(0, 1, 401)
_ANCHOR_COUNT = 5
_MAX_ROW_COUNT = 50_000
#: Temporary arrays of this many rows stay in the processor's cache.
_BLOCK_ROW_COUNT = 4096
#: The lowest and highest offsets of the two limits from the prediction, which an interval always contains.
_OFFSET_BOUNDS = (np.array([[-np.inf], [0]]), np.array([[0], [np.inf]]))
#: As a fraction of the scale; it keeps the statistics of a perfect fit finite.
_MIN_ERROR = 1e-6
#: With this power of the inverse error, similar members get similar weights and a far better one dominates.
_WEIGHT_EXPONENT = 13
#: This fraction of the best member's mean squared error is added to each group's, which may be near 0 by chance.
_GROUP_ERROR_OFFSET = 0.5

#: The prior precision of each term of the log error scale: constant, linear, quadratic and ensemble disagreement.
_TERM_PRECISIONS = (1e-3, 10, 5, 5)
_DISAGREEMENT_TERM = 3
MAX_DISAGREEMENT = 10
#: In units of the RMSE; it keeps the logarithm finite when the members agree.
DISAGREEMENT_OFFSET = 0.5
_SCORING_STEP_COUNT = 15
_MAX_SCORING_STEP = 0.5

#: The bandwidth of the local error distribution, in units of the distance between anchors.
_LOCAL_BANDWIDTH = 0.75
#: The symmetric distribution of all errors has the weight of this many local errors.
_POOLED_ROW_COUNT = 100


@register_stored_class("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """The weights of the members, a model of each row's error SD, and quantiles of the standardized error."""

    weights: FloatArray
    rows: int  #: the number of held-out errors that it was learned from
    rmse: float
    anchors: FloatArray  #: evenly spaced predicted values, each with a row of `quantiles`
    coefficients: FloatArray  #: of the log error SD
    quantiles: FloatArray

    def __post_init__(self) -> None:
        check_stored_value(isinstance(self.rows, int) and self.rows >= 0 and self.rmse > 0, "calibration")
        check_stored_array(self.weights, (None,), "calibration")
        check_stored_array(self.anchors, (_ANCHOR_COUNT,), "calibration")
        check_stored_value((np.diff(self.anchors) > 0).all(), "calibration")
        check_stored_array(self.coefficients, (len(_TERM_PRECISIONS),), "calibration")
        check_stored_array(self.quantiles, (_ANCHOR_COUNT, len(_PROBABILITIES)), "calibration")

    @classmethod
    def fit(
        cls, held_out: EnsemblePredictions, y: FloatArray, group_ids: IntArray, scale: tuple[float, float]
    ) -> Calibration:
        """Learn from held-out predictions. Without any, the weights are equal and the intervals span the scale."""
        min_error = _MIN_ERROR * (scale[1] - scale[0])
        if len(y) == 0:
            member_count = len(held_out.by_member)
            return cls(
                weights=np.full(member_count, 1 / member_count),
                rows=0,
                rmse=min_error,
                anchors=np.linspace(*scale, _ANCHOR_COUNT),
                coefficients=np.zeros(len(_TERM_PRECISIONS)),
                quantiles=np.zeros((_ANCHOR_COUNT, len(_PROBABILITIES))),
            )
        rows = np.arange(0, len(y), len(y) // _MAX_ROW_COUNT + 1)
        held_out = held_out.select_rows(rows)
        y = y[rows]
        weights = compute_member_weights((held_out.by_member - y) ** 2 + min_error**2, group_ids[rows])

        predictions = weights @ held_out.by_member
        errors = y - predictions
        rmse = float(np.sqrt(np.mean(errors**2))) + min_error
        anchors = np.linspace(predictions.min(), predictions.max() + min_error, _ANCHOR_COUNT)
        terms = _build_terms(held_out, weights, anchors, rmse)
        coefficients = _fit_log_sd(terms, errors / rmse, held_out.input_variance / rmse**2)
        error_sds = np.sqrt(rmse**2 * np.exp(2 * terms @ coefficients) + held_out.input_variance)
        quantiles = _compute_local_quantiles(errors / error_sds, predictions, anchors)
        return cls(weights, len(y), rmse, anchors, coefficients, quantiles)

    def combine_members(self, ensemble: EnsemblePredictions) -> tuple[FloatArray, FloatArray]:
        """Compute each row's prediction and error SD."""
        members = ensemble.by_member
        # Rounding could otherwise move the weighted mean past the end of the scale.
        predictions = np.minimum(np.maximum(self.weights @ members, members.min(axis=0)), members.max(axis=0))
        terms = _build_terms(ensemble, self.weights, self.anchors, self.rmse)
        model_sds = self.rmse * np.exp(terms @ self.coefficients)
        return predictions, np.sqrt(model_sds**2 + ensemble.input_variance)

    def supports_level(self, level: float) -> bool:
        """Test whether there are enough held-out errors for a conformal interval of this `level`."""
        return level * (self.rows + 1) <= self.rows

    def compute_anchor_limits(self, level: float) -> FloatArray:
        """Compute the lower and upper limit at each anchor, in error SDs, as two rows. `level` must be supported."""
        half_level = level * (self.rows + 1) / self.rows / 2  # the conformal correction for a finite sample
        probabilities = np.array([0.5 - half_level, 0.5 + half_level])
        return np.array([np.interp(probabilities, _PROBABILITIES, row) for row in self.quantiles]).T

    def compute_interval(
        self, predictions: FloatArray, error_sds: FloatArray, level: float, scale: tuple[float, float]
    ) -> FloatArray:
        """Compute the lower and upper limits as two rows. With too few errors, they are the ends of the scale."""
        if not self.supports_level(level):
            return np.repeat(np.array(scale)[:, None], len(predictions), axis=1)
        anchor_limits = self.compute_anchor_limits(level)
        slopes = (anchor_limits[:, 1:] - anchor_limits[:, :-1]) / (self.anchors[1:] - self.anchors[:-1])
        starts = self.anchors[:-1, None]
        limits = np.empty((2, len(predictions)))
        for start in range(0, len(predictions), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            # This is the linear interpolation between the anchors, without the search of `numpy.interp`.
            ramps = predictions[rows].clip(starts, self.anchors[1:, None]) - starts
            offsets = (slopes @ ramps + anchor_limits[:, :1]).clip(*_OFFSET_BOUNDS)
            limits[:, rows] = (predictions[rows] + error_sds[rows] * offsets).clip(*scale)
        return limits

    def compute_exceedance_probability(
        self, threshold: FloatArray, predictions: FloatArray, error_sds: FloatArray
    ) -> FloatArray:
        """Compute the probability that each row's true value is at least `threshold`."""
        z_scores = (threshold - predictions) / error_sds
        cdf = sum(
            np.interp(predictions, self.anchors, anchor_indicator) * np.interp(z_scores, quantiles, _PROBABILITIES)
            for anchor_indicator, quantiles in zip(np.eye(_ANCHOR_COUNT), self.quantiles, strict=True)
        )
        probability: FloatArray = 0.5 - (np.asarray(cdf) - 0.5) * self.rows / (self.rows + 1)
        return probability


def compute_member_weights(squared_errors: FloatArray, group_ids: IntArray) -> FloatArray:
    """Weight the members by their geometric mean error over groups, so that one unusual group cannot decide.

    `squared_errors` is positive, and has the shape (member, row).
    """
    group_ids = renumber_groups(group_ids)
    group_errors = compute_group_means(squared_errors.T, group_ids)
    log_errors = np.log(group_errors + _GROUP_ERROR_OFFSET * squared_errors.mean(axis=1).min())
    losses = np.average(log_errors, axis=0, weights=np.bincount(group_ids))
    weights: FloatArray = np.exp(-_WEIGHT_EXPONENT * (losses - losses.min()))
    weights /= weights.sum()
    return weights


def _build_terms(ensemble: EnsemblePredictions, weights: FloatArray, anchors: FloatArray, rmse: float) -> FloatArray:
    """Build the regressors of the log error SD: a quadratic in the prediction, and the members' disagreement."""
    predictions = weights @ ensemble.by_member
    scaled = np.minimum(np.maximum((predictions - anchors[0]) * (2 / (anchors[-1] - anchors[0])) - 1, -1), 1)
    ensemble_std = np.sqrt(weights @ (ensemble.by_member - predictions) ** 2) / rmse
    disagreement = np.log(np.minimum(ensemble_std, MAX_DISAGREEMENT) + DISAGREEMENT_OFFSET)
    return np.array([np.ones(len(scaled)), scaled, scaled**2 - 1 / 3, disagreement]).T


def _fit_log_sd(terms: FloatArray, errors: FloatArray, input_variance: FloatArray) -> FloatArray:
    """Regress the error SD on `terms` by Fisher scoring, using absolute errors for robustness to outliers."""
    prior_precision = np.diag(_TERM_PRECISIONS)
    coefficients = np.zeros(len(_TERM_PRECISIONS))
    observed_sds = np.abs(errors) * np.sqrt(np.pi / 2) + 1e-3
    for _ in range(_SCORING_STEP_COUNT):
        model_variance = np.exp(2 * terms @ coefficients)
        total_variance = model_variance + input_variance
        jacobian = terms * (model_variance / total_variance)[:, None]
        score = jacobian.T @ (observed_sds / np.sqrt(total_variance) - 1) - prior_precision @ coefficients
        step = np.linalg.solve(jacobian.T @ jacobian + prior_precision, score)
        coefficients += np.clip(step, -_MAX_SCORING_STEP, _MAX_SCORING_STEP)
    # Disagreement may widen an interval, but must never narrow it.
    coefficients[_DISAGREEMENT_TERM] = max(coefficients[_DISAGREEMENT_TERM], 0)
    return coefficients


def _compute_local_quantiles(z_scores: FloatArray, predictions: FloatArray, anchors: FloatArray) -> FloatArray:
    """Compute the error quantiles near each anchor. Errors are skewed near the ends of a scale."""
    mirrored = np.concatenate([z_scores, -z_scores])
    order = np.argsort(mirrored)
    bandwidth = _LOCAL_BANDWIDTH * (anchors[1] - anchors[0])
    quantiles = []
    for anchor in anchors:
        local_weights = np.exp(-0.5 * ((predictions - anchor) / bandwidth) ** 2)
        weights = (np.append(local_weights, np.zeros(len(z_scores))) + _POOLED_ROW_COUNT / len(mirrored))[order]
        cdf = (np.cumsum(weights) - weights / 2) / weights.sum()
        quantiles.append(np.interp(_PROBABILITIES, cdf, mirrored[order]))
    return np.array(quantiles)
