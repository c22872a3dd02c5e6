"""Adaptive sampling: chooses the comparison that is expected to reduce the error of the reported scale most."""

import math
from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import linalg, special
from qoelab.scaling._algorithms.design import build_comparison_terms, enumerate_comparisons
from qoelab.scaling._options import STIMULI_PER_TRIAL, DesignKind

#: This fraction of the trials is drawn at random, which limits the harm of a wrong estimate and varies the task.
RANDOM_TRIAL_FRACTION = 0.25

#: The sampler allows for lapses at this rate, so that one does not misdirect the following trials.
_LAPSE_RATE = 0.01
_MAX_NEWTON_STEPS = 20
#: The estimate is only used to rank comparisons, so a loose tolerance is enough.
_STEP_TOLERANCE = 0.15
_MAX_STEP = 1.0


class AdaptiveSampler:
    """Chooses trials for one scale from a Laplace approximation of its posterior under a probit model.

    A comparison is a tuple of stimuli, each a flat index into the grid of `level_counts`. Every comparison that
    `choose_comparison` returns stays pending, and so lowers the value of similar ones, until `record_response` or
    `cancel_comparison` is called for it.
    """

    def __init__(self, kind: DesignKind, level_counts: Sequence[int], rng: np.random.Generator) -> None:
        self._kind = kind
        self._rng = rng
        self._stimulus_count = math.prod(level_counts)
        self._comparisons = enumerate_comparisons(self._stimulus_count, STIMULI_PER_TRIAL[kind])
        self._comparison_keys = self._compute_keys(self._comparisons)
        terms, self._signs, is_origin = build_comparison_terms(self._comparisons, level_counts)
        self._terms = np.ascontiguousarray(terms.T)
        self._origin_indices = np.flatnonzero(is_origin)[np.cumsum(is_origin) - 1]
        self._pending_counts = np.zeros(len(self._comparisons))
        self._response_counts = np.zeros(len(self._comparisons))
        self._yes_counts = np.zeros(len(self._comparisons))
        self._values: FloatArray = np.zeros(len(is_origin))
        self._prior_variance = 1.0

    def choose_comparison(self) -> tuple[int, ...]:
        """Return the stimuli of the next trial in increasing order."""
        unused_indices = np.flatnonzero(self._pending_counts + self._response_counts == 0)
        if self._is_difference_scale and unused_indices.size:  # adapting loses before one complete pass
            index = self._rng.choice(unused_indices)
        elif self._rng.random() < RANDOM_TRIAL_FRACTION:
            index = self._rng.integers(len(self._comparisons))
        else:
            gains = self._compute_expected_gains()
            index = self._rng.choice(np.flatnonzero(gains >= gains.max() * (1 - 1e-9)))
        self._pending_counts[index] += 1
        return tuple(self._comparisons[index].tolist())

    def add_pending_comparison(self, stimuli: Sequence[int]) -> None:
        """Mark a comparison as pending that an earlier sampler chose."""
        self._pending_counts[self._find_index(stimuli)] += 1

    def cancel_comparison(self, stimuli: Sequence[int]) -> None:
        """Withdraw a pending comparison that will get no response."""
        index = self._find_index(stimuli)
        self._pending_counts[index] = max(self._pending_counts[index] - 1, 0)

    def record_response(self, stimuli: Sequence[int], is_first_chosen: bool, weight: int = 1) -> None:
        """Record the response to `stimuli` in their presented order. A `weight` of -1 retracts it."""
        index = self._find_index(stimuli)
        is_mirrored = stimuli[0] > stimuli[-1]
        self._response_counts[index] += weight
        self._yes_counts[index] += weight * (is_first_chosen != is_mirrored)
        if weight > 0:
            self.cancel_comparison(stimuli)

    @property
    def _is_difference_scale(self) -> bool:
        return self._kind in ("triads", "quadruples")

    def _compute_keys(self, comparisons: IntArray) -> IntArray:
        shape = (self._stimulus_count,) * comparisons.shape[1]
        keys: IntArray = np.ravel_multi_index(tuple(comparisons.T), shape)
        return keys

    def _find_index(self, stimuli: Sequence[int]) -> int:
        return int(np.searchsorted(self._comparison_keys, self._compute_keys(np.array([sorted(stimuli)])))[0])

    def _compute_expected_gains(self) -> FloatArray:
        """Compute, for each comparison, the expected reduction of the summed variance of the reported values."""
        covariance = self._update_posterior()
        sensitivity = self._project_to_reported_values(covariance)
        predictive_variances = 1 + self._compute_quadratic_forms(covariance)
        z = self._signs @ self._values[self._terms] / np.sqrt(predictive_variances)
        # Within 1 %, the Fisher weight of the probit link is this Gaussian near 0, and it is far cheaper to evaluate.
        fisher_weights = np.exp(-z * z * (0.3634 + 0.0058 * z * z))
        gains: FloatArray = fisher_weights * self._compute_quadratic_forms(sensitivity.T @ sensitivity)
        return gains / predictive_variances

    def _update_posterior(self) -> FloatArray:
        """Move the values to the posterior mode by Fisher scoring, update the prior, and return the covariance."""
        used_indices = np.flatnonzero(self._pending_counts + self._response_counts)
        terms = self._terms[:, used_indices]
        response_counts = self._response_counts[used_indices]
        trial_counts = response_counts + self._pending_counts[used_indices]
        value_count = len(self._values)
        cell_indices = (terms[:, None] * value_count + terms[None, :]).ravel()
        sign_products = np.outer(self._signs, self._signs)[:, :, None]
        for _ in range(_MAX_NEWTON_STEPS):
            predictors = self._signs @ self._values[terms]
            p_yes = _LAPSE_RATE + (1 - 2 * _LAPSE_RATE) * special.ndtr(predictors)
            slopes = (1 - 2 * _LAPSE_RATE) * np.exp(-predictors * predictors / 2) / math.sqrt(2 * math.pi)
            slope_ratios = slopes / (p_yes * (1 - p_yes))
            residuals = slope_ratios * (self._yes_counts[used_indices] - response_counts * p_yes)
            gradient = np.bincount(terms.ravel(), np.outer(self._signs, residuals).ravel(), value_count)
            cell_weights = (sign_products * (trial_counts * slopes * slope_ratios)).ravel()
            information = np.bincount(cell_indices, cell_weights, value_count**2).reshape(value_count, value_count)
            precision = information + np.eye(value_count) / self._prior_variance
            covariance: FloatArray = linalg.inv(precision, assume_a="pos", check_finite=False)
            step = covariance @ (gradient - self._values / self._prior_variance)
            step_norm = np.abs(step).max()
            self._values = self._values + step / max(1, step_norm / _MAX_STEP)
            # An EM update, in which two pseudo-values of variance 1 stand for the prior of the variance.
            self._prior_variance = float(self._values @ self._values + covariance.trace() + 2) / (value_count + 2)
            if step_norm < _STEP_TOLERANCE:
                break
        return covariance

    def _project_to_reported_values(self, covariance: FloatArray) -> FloatArray:
        """Multiply `covariance` by the linear map from the scale values to the quantities that are reported."""
        if self._kind == "pairs":
            centered: FloatArray = covariance - covariance.mean(axis=0)
            return centered
        differences: FloatArray = covariance - covariance[self._origin_indices]
        direction = self._values - self._values[self._origin_indices]
        if self._is_difference_scale and direction.any():  # the scale from 0 to 1 does not depend on the gain
            differences -= np.outer(direction, direction @ differences) / (direction @ direction)
        return differences

    def _compute_quadratic_forms(self, matrix: FloatArray) -> FloatArray:
        """Compute ``x @ matrix @ x`` for the design row x of each comparison. `matrix` is symmetric."""
        forms: FloatArray = matrix.diagonal()[self._terms].sum(axis=0)
        for first, second in zip(*np.triu_indices(len(self._signs), 1), strict=True):
            forms += 2 * self._signs[first] * self._signs[second] * matrix[self._terms[first], self._terms[second]]
        return forms
