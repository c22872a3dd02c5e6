"""Maximum-likelihood and bias-reduced fits of the binomial model that all three designs share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import sparse
from qoelab.scaling import _kernels
from qoelab.scaling._algorithms.design_matrix import DesignMatrix
from qoelab.scaling._kernels import CONVERGED, UNDECIDED, UNIDENTIFIED
from qoelab.scaling._options import MAX_LAPSE_RATE

#: A fit with lapses or a prior counts as separated if a standard error exceeds this, in units of the decision noise.
MAX_BOUNDED_STANDARD_ERROR = 20
_LAPSE_GRID = np.append(0, np.geomspace(5e-4, MAX_LAPSE_RATE, 14))
#: A lapse rate above 0 must lower the deviance by more than this.
_MIN_LAPSE_DEVIANCE_GAIN = 1e-4


@dataclass(frozen=True, eq=False, kw_only=True)
class BinomialFit:
    """A fitted model. If the likelihood has no maximum, `beta` is bias-reduced and `deviance` is the infimum."""

    design: DesignMatrix
    trial_counts: FloatArray
    yes_counts: FloatArray
    beta: FloatArray
    is_logit: bool = False
    lapse: float = 0.0
    deviance: float = 0.0
    is_separated: bool = False
    is_bias_reduced: bool = False
    has_converged: bool = True
    is_lapse_fitted: bool = False
    posterior_covariance: FloatArray | None = None  #: set if `beta` is a posterior mean

    @property
    def parameter_count(self) -> int:
        """The number of fitted parameters, including the lapse rate."""
        return len(self.beta) + self.is_lapse_fitted

    @property
    def trial_count(self) -> int:
        """The total number of trials."""
        return int(self.trial_counts.sum())

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self.deviance + 2 * self.parameter_count

    @cached_property
    def row_probabilities(self) -> FloatArray:
        """P(yes), P(no) and the slope of P(yes) for each row of the design."""
        return self.compute_row_probabilities(self.beta)

    @cached_property
    def covariance(self) -> FloatArray:
        """The covariance of `beta` from the expected information, including the error of a fitted lapse rate."""
        if self.posterior_covariance is not None:
            return self.posterior_covariance
        covariance = _kernels.compute_covariance(
            self.design.csr_arrays, self.trial_counts, self.beta, self.is_logit, self.lapse
        )
        if not (self.is_lapse_fitted and self.lapse):
            return covariance
        p_yes, p_no, slope = self.row_probabilities
        lapse_slope = (p_no - p_yes) / (1 - 2 * self.lapse)
        cross_information = self.design.matrix.T @ (self.trial_counts * slope * lapse_slope / (p_yes * p_no))
        lapse_information = np.sum(self.trial_counts * lapse_slope**2 / (p_yes * p_no))
        lapse_sensitivity = covariance @ cross_information
        schur_complement = float(lapse_information - cross_information @ lapse_sensitivity)
        if schur_complement > 1e-6:
            covariance += np.outer(lapse_sensitivity, lapse_sensitivity) / schur_complement
        return covariance

    def compute_row_probabilities(self, beta: FloatArray) -> FloatArray:
        """Compute `row_probabilities` for other parameters."""
        return _kernels.compute_choice_probabilities(self.design.matrix @ beta, self.is_logit, self.lapse)

    def compute_trial_probabilities(self, beta: FloatArray | None = None) -> tuple[FloatArray, FloatArray]:
        """Compute P(yes) and P(no) for each trial in its presented order, by default at the fitted parameters."""
        probabilities = self.row_probabilities if beta is None else self.compute_row_probabilities(beta)
        yes_indices = self.design.is_negated.astype(np.intp)
        rows = self.design.trial_rows
        return probabilities[yes_indices, rows], probabilities[1 - yes_indices, rows]

    def compute_observer_scores(self, responses: FloatArray, weights: FloatArray, observer_ids: IntArray) -> FloatArray:
        """Compute each observer's centered score vector, scaled so that ``S.T @ S`` is the meat of the sandwich."""
        rows = self.design.trial_rows
        p_yes, p_no, slope = self.row_probabilities[:, rows]
        row_responses = np.where(self.design.is_negated, 1 - responses, responses)
        score_residuals = weights * slope * (row_responses / p_yes - (1 - row_responses) / p_no)
        observer_count = int(observer_ids.max()) + 1
        shape = (observer_count, len(self.trial_counts))
        scores = (sparse.csr_array((score_residuals, (observer_ids, rows)), shape) @ self.design.matrix).toarray()
        scaled_scores: FloatArray = (scores - scores.mean(axis=0)) * np.sqrt(observer_count / (observer_count - 1))
        return scaled_scores

    def compute_refitted_deviance(self, responses: FloatArray, weights: FloatArray) -> float:
        """Fit other `responses` to the same trials, and return the deviance."""
        trial_counts, yes_counts = self.design.count_responses(responses, weights)
        return _maximize_likelihood(
            self.design, trial_counts, yes_counts, self.beta, self.is_logit, self.lapse
        ).deviance

    def fit_replicates(
        self, yes_counts: FloatArray | IntArray, trial_counts: FloatArray | None = None
    ) -> tuple[FloatArray, BoolArray]:
        """Fit each row of `yes_counts`. Return the estimates, and whether each replicate is separated."""
        yes_counts = yes_counts.astype(np.float64)
        if trial_counts is None:
            trial_counts = np.tile(self.trial_counts, (len(yes_counts), 1))
        betas, statuses = _kernels.fit_replicates(
            self.design.csr_arrays, trial_counts, yes_counts, self.beta, self.is_logit, self.lapse, self.is_bias_reduced
        )
        is_separated = statuses != CONVERGED
        if not self.lapse:
            for index in np.flatnonzero(statuses == UNDECIDED):
                is_separated[index] = self.design.is_separated(trial_counts[index], yes_counts[index])
        return betas, is_separated


class _Maximum(NamedTuple):
    beta: FloatArray
    deviance: float
    status: int


def fit_binomial_model(
    design: DesignMatrix,
    responses: FloatArray,
    weights: FloatArray,
    *,
    is_logit: bool = False,
    lapse: float | None = 0.0,
    reduce_bias: bool = False,
) -> BinomialFit | None:
    """Fit `responses`, and the lapse rate if `lapse` is None. Return None if a parameter is not identified."""
    trial_counts, yes_counts = design.count_responses(responses, weights)
    if not _kernels.has_full_rank(design.csr_arrays, trial_counts, design.parameter_count):
        return None
    zeros = np.zeros(design.parameter_count)
    maximum = _maximize_likelihood(design, trial_counts, yes_counts, zeros, is_logit, 0.0)
    if maximum.status == UNDECIDED:
        is_separated = design.is_separated(trial_counts, yes_counts)
    else:
        is_separated = maximum.status != CONVERGED
    initial_beta = maximum.beta if maximum.status == CONVERGED else zeros

    def maximize_with_lapses(rate: float) -> _Maximum:
        return _maximize_likelihood(design, trial_counts, yes_counts, initial_beta, is_logit, rate)

    lapse_rate = lapse
    if lapse_rate is None:
        lapse_rate = _estimate_lapse_rate(lambda rate: maximize_with_lapses(rate).deviance, maximum.deviance)
    if lapse_rate:
        maximum = maximize_with_lapses(lapse_rate)
        covariance = _kernels.compute_covariance(design.csr_arrays, trial_counts, maximum.beta, is_logit, lapse_rate)
        is_bounded = covariance.diagonal().max() < MAX_BOUNDED_STANDARD_ERROR**2
        is_separated = maximum.status != CONVERGED or not is_bounded

    fit = BinomialFit(
        design=design,
        trial_counts=trial_counts,
        yes_counts=yes_counts,
        beta=maximum.beta,
        is_logit=is_logit,
        lapse=float(lapse_rate),
        deviance=maximum.deviance,
        is_separated=is_separated,
        is_lapse_fitted=lapse is None,
    )
    has_maximum = maximum.status == CONVERGED
    if has_maximum and not (reduce_bias or is_separated):
        return fit
    return _reduce_bias(fit, has_maximum)


def _maximize_likelihood(
    design: DesignMatrix,
    trial_counts: FloatArray,
    yes_counts: FloatArray,
    initial_beta: FloatArray,
    is_logit: bool,
    lapse: float,
) -> _Maximum:
    beta = initial_beta.copy()
    status, log_likelihood = _kernels.maximize_likelihood(
        design.csr_arrays, trial_counts, yes_counts, beta, is_logit, lapse
    )
    return _Maximum(beta, -2 * log_likelihood, status)


def _reduce_bias(fit: BinomialFit, has_maximum: bool) -> BinomialFit | None:
    """Replace the estimate of `fit` with Firth's. Return None if that is not identified."""
    beta = fit.beta.copy() if has_maximum and not fit.lapse else np.zeros(len(fit.beta))
    status = _kernels.solve_firth_equations(
        fit.design.csr_arrays, fit.trial_counts, fit.yes_counts, beta, fit.is_logit, fit.lapse
    )
    if status == UNIDENTIFIED:
        return None
    has_converged = status == CONVERGED and (fit.is_separated or has_maximum)
    return replace(fit, beta=beta, is_bias_reduced=True, has_converged=has_converged)


def _estimate_lapse_rate(compute_deviance: Callable[[float], float], deviance_without_lapses: float) -> float:
    """Minimize the profile deviance. It can have several local minima, so a grid search brackets the lowest."""
    from scipy.optimize import minimize_scalar

    grid_deviances = [deviance_without_lapses - _MIN_LAPSE_DEVIANCE_GAIN, *map(compute_deviance, _LAPSE_GRID[1:])]
    best_index = int(np.argmin(grid_deviances))
    if best_index == 0:
        return 0.0
    bounds = (_LAPSE_GRID[best_index - 1], _LAPSE_GRID[min(best_index + 1, len(_LAPSE_GRID) - 1)])
    return float(minimize_scalar(compute_deviance, bounds=bounds, method="bounded", options={"xatol": 1e-6}).x)
