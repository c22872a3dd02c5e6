"""Restricted maximum likelihood (REML) by the average information algorithm (Gilmour, Thompson and Cullis, 1995)."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.ratings._algorithms.mixed_model.equations import MixedModelEquations

#: The lower bound of a variance relative to the residual one. A variance at this bound is reported as 0.
_MIN_VARIANCE_RATIO = 1e-6
_INITIAL_VARIANCE_RATIO = 0.2
_MIN_RELATIVE_RESIDUAL_VARIANCE = 1e-12
#: One step may divide the residual variance by at most this.
_MAX_RESIDUAL_SHRINKAGE = 10

_MAX_ITERATIONS = 60
_MAX_STEP_HALVINGS = 12
_DEVIANCE_TOLERANCE = 1e-9
_DEVIANCE_ROUNDING_ERROR = 1e-7
#: With estimated traces, a step of a tenth of a standard error is already below their simulation error.
_APPROXIMATE_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class MixedModelFit:
    """A fitted linear mixed model."""

    coefficients: FloatArray  #: of the fixed effects
    covariance: FloatArray  #: of `coefficients`
    variances: FloatArray  #: of each random term, and last of the residual
    covariance_gradients: FloatArray  #: the derivative of `covariance` by each positive variance
    variance_covariance: FloatArray  #: the asymptotic covariance of the positive variances
    has_converged: bool

    def compute_row_degrees(self, weights: FloatArray) -> FloatArray:
        """Compute Satterthwaite's degrees of freedom for each combination of the coefficients in `weights`."""
        variances = np.sum(weights @ self.covariance * weights, axis=1)
        gradients = np.array([np.sum(weights @ matrix * weights, axis=1) for matrix in self.covariance_gradients])
        degrees: FloatArray = 2 * variances**2 / np.sum(self.variance_covariance @ gradients * gradients, axis=0)
        return np.maximum(degrees, 1.0)

    def compute_degrees_of_freedom(self, contrasts: FloatArray) -> float:
        """Compute Satterthwaite's degrees of freedom for the summed variance of the rows of `contrasts`."""
        variance = np.sum(contrasts @ self.covariance * contrasts)
        gradient = np.sum(contrasts @ self.covariance_gradients * contrasts, axis=(1, 2))
        return max(float(2 * variance**2 / (gradient @ self.variance_covariance @ gradient)), 1.0)


@dataclass(frozen=True, eq=False)
class _Solution:
    """The solution of the equations for one vector of variance ratios."""

    variance_ratios: FloatArray
    effects: FloatArray
    residuals: FloatArray
    residual_variance: float
    deviance: float  #: -2 times the restricted log-likelihood, up to a constant; NaN if the equations are not exact

    @property
    def variances(self) -> FloatArray:
        """The variance of each random term, and last that of the residual."""
        return np.append(self.variance_ratios * self.residual_variance, self.residual_variance)

    @property
    def is_positive(self) -> BoolArray:
        """Which of `variances` are above their lower bound."""
        return np.append(self.variance_ratios > 2 * _MIN_VARIANCE_RATIO, True)


class _RestrictedLikelihood:
    """The restricted likelihood of `response`, with the residual variance profiled out."""

    def __init__(self, equations: MixedModelEquations, response: FloatArray) -> None:
        fixed_count = equations.fixed_columns.stop - equations.fixed_columns.start
        self._equations = equations
        self._response = response
        self._right_side = (equations.design_matrix.T @ response)[:, None]
        self._level_counts = equations.level_counts
        self._residual_degrees = len(response) - fixed_count

    def solve_equations(self, variance_ratios: FloatArray) -> _Solution:
        """Factorize and solve the equations for `variance_ratios`."""
        log_determinant = self._equations.factorize_matrix(variance_ratios)
        effects = self._equations.solve_system(self._right_side)[:, 0]
        residuals = self._response - self._equations.design_matrix @ effects
        residual_variance = max(
            float(self._response @ residuals) / self._residual_degrees,
            _MIN_RELATIVE_RESIDUAL_VARIANCE * float(self._response.var()),
        )
        deviance = log_determinant + self._level_counts @ np.log(variance_ratios)
        deviance += self._residual_degrees * np.log(residual_variance)
        return _Solution(variance_ratios, effects, residuals, residual_variance, float(deviance))

    def compute_derivatives(self, solution: _Solution) -> tuple[FloatArray, FloatArray]:
        """Compute the gradient by the variances and the average information at `solution`, the latest one solved."""
        equations = self._equations
        ratios = solution.variance_ratios
        term_degrees = equations.compute_term_degrees()
        expected_squares = np.append(term_degrees, self._residual_degrees - term_degrees.sum())
        term_squares = equations.sum_by_term(solution.effects**2) / ratios
        observed_squares = np.append(term_squares, solution.residuals @ solution.residuals) / solution.residual_variance
        gradient = (observed_squares - expected_squares) / (2 * solution.variances)

        term_effects = equations.compute_term_contributions(solution.effects)
        working_variates = np.column_stack([*term_effects, solution.residuals]) / solution.variances
        right_sides = equations.design_matrix.T @ working_variates
        explained = right_sides.T @ equations.solve_system(right_sides)
        information = (working_variates.T @ working_variates - explained) / (2 * solution.residual_variance)
        return gradient, information

    def search_line(self, solution: _Solution, step: FloatArray) -> _Solution:
        """Halve `step`, a change of the variances, until the deviance does not rise."""
        for halving_count in range(_MAX_STEP_HALVINGS):
            variances = solution.variances + step / 2**halving_count
            residual_variance = max(variances[-1], solution.residual_variance / _MAX_RESIDUAL_SHRINKAGE)
            candidate = self.solve_equations(np.maximum(variances[:-1] / residual_variance, _MIN_VARIANCE_RATIO))
            if not self._equations.is_exact or candidate.deviance <= solution.deviance + _DEVIANCE_ROUNDING_ERROR:
                break
        return candidate


def fit_mixed_model(response: FloatArray, equations: MixedModelEquations) -> MixedModelFit:
    """Fit ``response = fixed effects + random terms + noise`` for the design of `equations`."""
    tolerance = _DEVIANCE_TOLERANCE if equations.is_exact else _APPROXIMATE_TOLERANCE
    likelihood = _RestrictedLikelihood(equations, response)
    solution = likelihood.solve_equations(np.full(len(equations.level_counts), _INITIAL_VARIANCE_RATIO))
    for _ in range(_MAX_ITERATIONS):
        gradient, information = likelihood.compute_derivatives(solution)
        is_free = solution.is_positive | (gradient > 0)
        min_step = _MIN_VARIANCE_RATIO * solution.residual_variance - solution.variances
        step = _compute_bounded_step(information, gradient, is_free, min_step)
        has_converged = bool(abs(gradient @ step) < tolerance)
        if not has_converged:
            previous_deviance = solution.deviance
            solution = likelihood.search_line(solution, step)
            has_converged = abs(previous_deviance - solution.deviance) < _DEVIANCE_TOLERANCE
        if has_converged:
            break
    return _summarize_fit(equations, solution, information, has_converged)


def _compute_bounded_step(
    information: FloatArray, gradient: FloatArray, is_free: BoolArray, min_step: FloatArray
) -> FloatArray:
    """Compute Newton's step in the free variances, fixing one by one those that would fall below `min_step`."""
    step = np.zeros(len(gradient))
    is_free = is_free.copy()
    while True:
        free_gradient = gradient[is_free] - information[np.ix_(is_free, ~is_free)] @ step[~is_free]
        step[is_free] = np.linalg.lstsq(information[np.ix_(is_free, is_free)], free_gradient, rcond=1e-12)[0]
        # The line search bounds the residual variance, which is the last.
        violations = np.flatnonzero((is_free & (step < min_step))[:-1])
        if not violations.size:
            return step
        first_violation = violations[np.argmin(min_step[violations] / step[violations])]
        step[first_violation] = min_step[first_violation]
        is_free[first_violation] = False


def _summarize_fit(
    equations: MixedModelEquations, solution: _Solution, information: FloatArray, has_converged: bool
) -> MixedModelFit:
    """Compute the covariance of the fixed effects and its derivatives, from equations factorized at `solution`."""
    fixed_columns = equations.fixed_columns
    unit_vectors = np.eye(len(solution.effects), fixed_columns.stop - fixed_columns.start, k=-fixed_columns.start)
    inverse_columns = equations.solve_system(unit_vectors)
    relative_covariance = inverse_columns[fixed_columns]

    term_gradients = []
    residual_gradient = relative_covariance.copy()
    for term_id, ratio in enumerate(solution.variance_ratios):
        scaled_rows = inverse_columns[equations.term_ids == term_id] / ratio
        term_gradients.append(scaled_rows.T @ scaled_rows)
        residual_gradient -= ratio * term_gradients[-1]

    is_positive = solution.is_positive
    return MixedModelFit(
        coefficients=solution.effects[fixed_columns],
        covariance=relative_covariance * solution.residual_variance,
        variances=np.where(is_positive, solution.variances, 0),
        covariance_gradients=np.array([*term_gradients, residual_gradient])[is_positive],
        variance_covariance=np.linalg.pinv(information[np.ix_(is_positive, is_positive)], hermitian=True),
        has_converged=has_converged,
    )
