"""The Levenberg-Marquardt optimizer of the perceptron and the random neural network."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from qoelab.core.arrays import FloatArray
from qoelab.predict._algorithms.learners.evidence import EvidenceRule

#: A step costs the number of rows times the squared number of weights. A larger table is subsampled.
MAX_ROW_COUNT = 4000
MAX_WEIGHT_COUNT = 1500

_INITIAL_DAMPING = 0.005
_DAMPING_FACTOR = 10
_MIN_DAMPING = 1e-9
_MAX_DAMPING = 1e10
#: Under the evidence rule, a step must achieve this fraction of the reduction that its quadratic model predicts. Near
#: zero weights, undamped steps oscillate with a negligible gain, and the rule would then keep the network constant.
_MIN_GAIN_RATIO = 0.25
#: The evidence rule is unstable at the random initial weights, so it starts after this many steps.
_WARM_UP_STEP_COUNT = 6
_MIN_STEP_COUNT = 11
_RELATIVE_TOLERANCE = 1e-6


class LeastSquaresProblem(Protocol):
    """A network together with its training rows."""

    def compute_residuals(self, weights: FloatArray) -> FloatArray:
        """Compute the targets minus the outputs."""

    def compute_jacobian(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the residuals, and the derivatives of the outputs with respect to `weights`."""


def minimize_squares(
    problem: LeastSquaresProblem, weights: FloatArray, weight_decay: float | EvidenceRule, max_step_count: int
) -> tuple[FloatArray, FloatArray]:
    """Minimize the sum of squared residuals plus `weight_decay` times the sum of squared weights.

    An `EvidenceRule` estimates a decay for each weight at every step. Return the weights, and the sum of squared
    residuals initially and after each step.
    """
    damping = _INITIAL_DAMPING
    penalties = np.full(len(weights), 1.0 if isinstance(weight_decay, EvidenceRule) else weight_decay)
    min_gain_ratio = _MIN_GAIN_RATIO if isinstance(weight_decay, EvidenceRule) else 0.0
    errors = [_sum_squared_residuals(problem, weights)]
    for step in range(max_step_count):
        residuals, jacobian = problem.compute_jacobian(weights)
        gram = blas.dsyrk(1.0, np.asarray(jacobian, np.float64).T)
        if isinstance(weight_decay, EvidenceRule) and step >= _WARM_UP_STEP_COUNT:
            determinations = _compute_determinations(gram, penalties)
            if determinations is not None:
                penalties = weight_decay.estimate_penalties(weights, determinations, residuals)
        descent = jacobian.T @ residuals - penalties * weights
        loss = errors[-1] + penalties @ weights**2
        while damping < _MAX_DAMPING:
            cholesky = _factorize_gram(gram, penalties + damping)
            if cholesky is not None:
                change = lapack.dpotrs(cholesky, descent)[0]
                new_weights = weights + change
                new_error = _sum_squared_residuals(problem, new_weights)
                new_loss = new_error + penalties @ new_weights**2
                predicted_gain = change @ (descent + damping * change)
                if loss - new_loss > min_gain_ratio * predicted_gain:
                    break
            damping *= _DAMPING_FACTOR
        else:
            break
        weights = new_weights
        damping = max(damping / _DAMPING_FACTOR, _MIN_DAMPING)
        errors.append(new_error)
        if step >= _MIN_STEP_COUNT and loss - new_loss < _RELATIVE_TOLERANCE * loss:
            break
    return weights, np.array(errors)


def _sum_squared_residuals(problem: LeastSquaresProblem, weights: FloatArray) -> float:
    return float(np.sum(problem.compute_residuals(weights) ** 2))


def _factorize_gram(gram: NDArray[np.float64], ridge: FloatArray) -> NDArray[np.float64] | None:
    """Compute the upper Cholesky factor of `gram` plus `ridge` on the diagonal; None if it is not positive definite."""
    matrix = gram.copy(order="F")
    np.einsum("ii->i", matrix)[:] += ridge
    cholesky, status = lapack.dpotrf(matrix, overwrite_a=True)
    return None if status else cholesky


def _compute_determinations(gram: NDArray[np.float64], penalties: FloatArray) -> FloatArray | None:
    """Compute the fraction by which the data reduce each weight's prior variance; None if `gram` is indefinite."""
    cholesky = _factorize_gram(gram, penalties)
    if cholesky is None:
        return None
    inverse_cholesky = lapack.dtrtri(cholesky, overwrite_c=True)[0]
    determinations: FloatArray = np.maximum(
        1 - penalties * np.einsum("ij,ij->i", inverse_cholesky, inverse_cholesky), 0
    )
    return determinations
