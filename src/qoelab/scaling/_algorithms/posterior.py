"""The posterior mean of a probit scale, by expectation propagation (Minka 2001).

Adaptive sampling compares mostly items that appear to be close, and maximum likelihood then stretches the scale. A
posterior does not depend on the rule that chose the trials. Here the scale values have a common normal prior, and its
standard deviation and the lapse rate are integrated out on a small grid.
"""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.deferred import linalg, sparse, special
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.design_matrix import DesignMatrix

#: The prior probability of each lapse rate. The prior standard deviation is log-normal with median 1 and log SD 1.
LAPSE_PRIOR = {0.0: 0.4, 0.01: 0.3, 0.03: 0.2, 0.07: 0.1}

_DAMPING = 0.7
_MAX_ITERATIONS = 60
#: Propagation has converged when no marginal mean moves by more than this many standard deviations.
_TOLERANCE = 2e-3
_MAX_GRID_UPDATES = 8
#: With this spacing, in standard deviations, three points integrate a normal density and its variance well.
_GRID_SPACING = np.sqrt(3)


@dataclass(frozen=True, eq=False)
class _GridPoint:
    """The Gaussian approximation for one prior standard deviation and lapse rate."""

    log_sd: float
    lapse: float
    mean: FloatArray
    covariance: FloatArray
    log_posterior: float


class _ExpectationPropagation:
    """Parallel expectation propagation. Identical responses share one site, and sites persist between runs."""

    def __init__(
        self, design: DesignMatrix, trial_counts: FloatArray, yes_counts: FloatArray, unit_precision: FloatArray
    ) -> None:
        site_counts = np.concatenate([yes_counts, trial_counts - yes_counts])
        used_sites = np.flatnonzero(site_counts > 0)
        self._rows = sparse.csr_array(sparse.vstack([design.matrix, -design.matrix]))[used_sites]
        self._counts = site_counts[used_sites]
        self._unit_precision = unit_precision
        self._site_precisions = np.zeros(len(used_sites))
        self._site_shifts = np.zeros(len(used_sites))
        # The products of each row's entries, which map site precisions to a matrix and a covariance to row variances.
        ones = np.ones((1, design.parameter_count))
        left_entries = sparse.csr_array(sparse.kron(self._rows, ones))
        self._outer_products = sparse.csr_array(left_entries.multiply(sparse.kron(ones, self._rows)))

    def run(self, log_sd: float, lapse: float) -> _GridPoint:
        """Iterate to convergence, and compute the log marginal likelihood plus the log prior of `log_sd`."""
        prior_precision = self._unit_precision * np.exp(-2 * log_sd)
        previous_means = np.full(len(self._counts), np.inf)
        for _ in range(_MAX_ITERATIONS):
            data_precision = self._outer_products.T @ (self._counts * self._site_precisions)
            factor = linalg.cho_factor(prior_precision + data_precision.reshape(prior_precision.shape))
            covariance = linalg.cho_solve(factor, np.eye(len(prior_precision)))
            shift = self._rows.T @ (self._counts * self._site_shifts)
            mean = covariance @ shift
            means = self._rows @ mean
            variances = np.maximum(self._outer_products @ covariance.ravel(), 1e-12)
            site_log_evidence = self._update_sites(means, variances, lapse)
            if (np.abs(means - previous_means) < _TOLERANCE * np.sqrt(variances)).all():
                break
            previous_means = means
        half_log_determinant_ratio = np.log(factor[0].diagonal()).sum() + len(mean) * log_sd
        log_evidence = site_log_evidence + shift @ mean / 2 - half_log_determinant_ratio
        return _GridPoint(log_sd, lapse, mean, covariance, float(log_evidence - log_sd**2 / 2))

    def _update_sites(self, means: FloatArray, variances: FloatArray, lapse: float) -> float:
        """Match each site to the moments of its tilted distribution. Return the sites' part of the log evidence."""
        removed_fraction = np.minimum(self._counts, 1)  # a tie is half a response
        cavity_variances = 1 / (1 / variances - removed_fraction * self._site_precisions)
        cavity_means = cavity_variances * (means / variances - removed_fraction * self._site_shifts)
        total_variances = 1 + cavity_variances
        z = np.clip(cavity_means / np.sqrt(total_variances), -30, 30)
        probabilities = lapse + (1 - 2 * lapse) * special.ndtr(z)
        slopes = (1 - 2 * lapse) * np.exp(-z * z / 2) / (probabilities * np.sqrt(2 * np.pi * total_variances))
        # A likely lapse has a negative curvature, which could make the precision matrix indefinite.
        curvatures = np.maximum(slopes * (slopes + cavity_means / total_variances), 0)
        precisions = curvatures / (1 - cavity_variances * curvatures)
        shifts = slopes * (1 + precisions * cavity_variances) + precisions * cavity_means
        self._site_precisions += _DAMPING * (precisions - self._site_precisions)
        self._site_shifts += _DAMPING * (shifts - self._site_shifts)

        quadratic_terms = cavity_means**2 / cavity_variances - means**2 / variances
        normalizer_ratios = np.log(cavity_variances / variances) + quadratic_terms
        return float(self._counts @ (np.log(probabilities) + normalizer_ratios / (2 * removed_fraction)))


def fit_posterior(
    design: DesignMatrix, responses: FloatArray, weights: FloatArray, is_origin: BoolArray, lapse: float | None
) -> BinomialFit:
    """Compute the posterior mean and covariance. The lapse rate is integrated out if `lapse` is None."""
    trial_counts, yes_counts = design.count_responses(responses, weights)
    unit_precision = _build_unit_precision(is_origin, design.parameter_count)
    propagation = _ExpectationPropagation(design, trial_counts, yes_counts, unit_precision)
    points: list[_GridPoint] = []
    log_weights: list[float] = []
    center = 0.0
    spacing = 0.5
    for rate, prior_probability in (LAPSE_PRIOR if lapse is None else {lapse: 1.0}).items():
        grid = _find_sd_grid(propagation, rate, center, spacing)
        center = grid[1].log_sd
        spacing = center - grid[0].log_sd
        points += grid
        log_weights += [point.log_posterior + np.log(prior_probability * spacing) for point in grid]

    point_weights = special.softmax(log_weights)
    means = np.array([point.mean for point in points])
    beta = point_weights @ means
    covariance = (means - beta).T * point_weights @ (means - beta)
    covariance += sum(weight * point.covariance for weight, point in zip(point_weights, points, strict=True))
    mean_lapse = float(point_weights @ [point.lapse for point in points])
    p_yes = mean_lapse + (1 - 2 * mean_lapse) * special.ndtr(design.matrix @ beta)
    log_likelihood = special.xlogy(yes_counts, p_yes) + special.xlogy(trial_counts - yes_counts, 1 - p_yes)
    return BinomialFit(
        design=design,
        trial_counts=trial_counts,
        yes_counts=yes_counts,
        beta=beta,
        lapse=mean_lapse,
        deviance=-2 * float(log_likelihood.sum()),
        posterior_covariance=covariance,
    )


def _build_unit_precision(is_origin: BoolArray, parameter_count: int) -> FloatArray:
    """Build the precision of the parameters if all scale values are independent with variance 1.

    The parameters are differences from the origin of their dimension, followed by any position bias.
    """
    dimension_ids = np.cumsum(is_origin) if is_origin.sum() > 1 else np.zeros(len(is_origin), dtype=np.intp)
    parameter_dimensions = dimension_ids[~is_origin]
    level_counts = np.bincount(dimension_ids)[parameter_dimensions]
    value_count = len(parameter_dimensions)
    precision = np.eye(parameter_count)
    precision[:value_count, :value_count] -= np.equal.outer(parameter_dimensions, parameter_dimensions) / level_counts
    return precision


def _find_sd_grid(
    propagation: _ExpectationPropagation, lapse: float, center: float, spacing: float
) -> list[_GridPoint]:
    """Move three values of the log standard deviation until they straddle its posterior mode."""
    for _ in range(_MAX_GRID_UPDATES):
        grid = [propagation.run(center + offset * spacing, lapse) for offset in (-1, 0, 1)]
        lower, middle, upper = (point.log_posterior for point in grid)
        curvature = max((2 * middle - lower - upper) / spacing**2, 1.0)  # the prior alone has the curvature 1
        step = float(np.clip((upper - lower) / (2 * spacing * curvature), -1, 1))
        ideal_spacing = float(_GRID_SPACING / np.sqrt(curvature))
        if abs(step) < ideal_spacing / 4 and 2 / 3 < ideal_spacing / spacing < 3 / 2:
            break
        center += step
        spacing = ideal_spacing
    return grid
