"""Newton's method for the binomial model of every design: ``P(yes) = lapse + (1 - 2 lapse) F(x @ beta)``.

F is the normal or the logistic distribution function. For each row x of the design matrix, `trial_counts` is the
number of trials and `yes_counts` the number with the response "yes".
"""

import math

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import kernel
from qoelab.core.kernels.linalg import (
    factorize_cholesky,
    invert_positive_definite,
    solve_lower_triangular,
    solve_upper_triangular,
)
from qoelab.core.kernels.normal import compute_normal_cdf_pdf

#: The row offsets, sorted column indices and values of a compressed sparse row matrix.
type CsrArrays = tuple[NDArray[np.uint32], NDArray[np.uint32], FloatArray]

#: The statuses of a fit. `UNDECIDED` means that neither a maximum nor separation was proved.
CONVERGED, SEPARATED, UNDECIDED, UNIDENTIFIED = range(4)

_STEP_TOLERANCE = 1e-8
#: From this matrix size, LAPACK is faster than the inlined Cholesky factorization.
_MIN_LAPACK_SIZE = 80
_MAX_NEWTON_STEP = 4
_MAX_FIRTH_STEP = 2
_MAX_STEP_HALVINGS = 40
_MAX_FIRTH_ITERATIONS = 2000


@kernel
def _evaluate_link(predictor: float, is_logit: bool, lapse: float) -> tuple[float, float, float, float]:
    """Return P(yes), P(no), the slope f of P(yes), and f'/f. The smaller probability is computed directly."""
    if is_logit:
        odds = math.exp(-min(abs(predictor), 200.0))
        tail = odds / (1 + odds)
        slope = tail * (1 - tail)
        log_slope_derivative = math.copysign(1 - 2 * tail, -predictor)
    else:
        tail, slope = compute_normal_cdf_pdf(-min(abs(predictor), 19.9))
        log_slope_derivative = -predictor
    tail = lapse + (1 - 2 * lapse) * tail
    slope = (1 - 2 * lapse) * slope
    if predictor < 0:
        return tail, 1 - tail, slope, log_slope_derivative
    return 1 - tail, tail, slope, log_slope_derivative


@kernel
def compute_choice_probabilities(predictors: FloatArray, is_logit: bool, lapse: float) -> FloatArray:
    """Compute three rows for the linear `predictors`: P(yes), P(no) and the slope of P(yes)."""
    probabilities = np.empty((3, len(predictors)))
    for row in range(len(predictors)):
        p_yes, p_no, slope, _ = _evaluate_link(predictors[row], is_logit, lapse)
        probabilities[0, row] = p_yes
        probabilities[1, row] = p_no
        probabilities[2, row] = slope
    return probabilities


@kernel
def _multiply_row(design: CsrArrays, row: int, vector: FloatArray) -> float:
    offsets, columns, values = design
    product = 0.0
    for entry in range(offsets[row], offsets[row + 1]):
        product += values[entry] * vector[columns[entry]]
    return product


@kernel
def _build_normal_equations(
    design: CsrArrays, residuals: FloatArray, weights: FloatArray, gradient: FloatArray, information: FloatArray
) -> None:
    """Write ``X.T @ residuals`` to `gradient`, and the lower triangle of ``X.T @ W @ X`` to `information`."""
    offsets, columns, values = design
    gradient[:] = 0.0
    information[:] = 0.0
    for row in range(len(residuals)):
        for entry in range(offsets[row], offsets[row + 1]):
            column = columns[entry]
            weighted_value = values[entry] * weights[row]
            gradient[column] += values[entry] * residuals[row]
            for other_entry in range(offsets[row], entry + np.uint32(1)):
                information[column, columns[other_entry]] += weighted_value * values[other_entry]


@kernel
def _factorize_if_full_rank(matrix: FloatArray) -> bool:
    """Overwrite the lower triangle with its Cholesky factor. Return False if a pivot is within rounding error of 0."""
    size = len(matrix)
    if size < _MIN_LAPACK_SIZE:
        if np.isnan(factorize_cholesky(matrix, size)):
            return False
    else:
        try:
            factor = np.linalg.cholesky(matrix)
        except Exception:  # Numba can catch no narrower type
            return False
        for row in range(size):
            for column in range(row + 1):
                matrix[row, column] = factor[row, column]
    for row in range(size):
        off_diagonal_squares = 0.0
        for column in range(row):
            off_diagonal_squares += matrix[row, column] ** 2
        if not matrix[row, row] > math.sqrt(1e-12 * off_diagonal_squares):
            return False
    return True


@kernel
def _solve_in_place(matrix: FloatArray, vector: FloatArray) -> bool:
    """Overwrite `vector` with the solution of the positive definite system. Return False if `matrix` is singular."""
    if not _factorize_if_full_rank(matrix):
        return False
    solve_lower_triangular(matrix, vector, len(vector))
    solve_upper_triangular(matrix, vector, len(vector))
    return True


# The next two functions replace NumPy expressions that take Numba much longer to compile.
@kernel
def _compute_max_norm(vector: FloatArray) -> float:
    norm = 0.0
    for value in vector:
        norm = max(norm, abs(value))
    return norm


@kernel
def _add_scaled(target: FloatArray, step: FloatArray, step_length: float) -> None:
    for index in range(len(target)):
        target[index] += step_length * step[index]


@kernel
def has_full_rank(design: CsrArrays, trial_counts: FloatArray, parameter_count: int) -> bool:
    """Test whether the rows that have trials determine every parameter."""
    information = np.empty((parameter_count, parameter_count))
    weights = np.minimum(trial_counts, 1.0)
    _build_normal_equations(design, trial_counts, weights, np.empty(parameter_count), information)
    return _factorize_if_full_rank(information)


@kernel
def compute_covariance(
    design: CsrArrays, trial_counts: FloatArray, beta: FloatArray, is_logit: bool, lapse: float
) -> FloatArray:
    """Invert the expected information at `beta`. The result is NaN if it is singular."""
    size = len(beta)
    weights = np.empty(len(trial_counts))
    for row in range(len(trial_counts)):
        p_yes, p_no, slope, _ = _evaluate_link(_multiply_row(design, row, beta), is_logit, lapse)
        weights[row] = trial_counts[row] * slope * slope / (p_yes * p_no)
    information = np.empty((size, size))
    _build_normal_equations(design, weights, weights, np.empty(size), information)
    for row in range(size):
        for column in range(row):
            information[column, row] = information[row, column]
    covariance = np.full((size, size), np.nan)
    if _factorize_if_full_rank(information.copy()):
        if size >= _MIN_LAPACK_SIZE:
            return np.ascontiguousarray(np.linalg.inv(information))
        invert_positive_definite(information, covariance)
    return covariance


@kernel
def _compute_derivatives(
    design: CsrArrays,
    trial_counts: FloatArray,
    yes_counts: FloatArray,
    beta: FloatArray,
    is_logit: bool,
    lapse: float,
    derivatives: FloatArray,
) -> float:
    """Return the log-likelihood, and write each row's score residual and curvature to the two rows of `derivatives`.

    With lapses the likelihood is not concave, so the curvature has a positive lower bound.
    """
    log_likelihood = 0.0
    for row in range(len(trial_counts)):
        p_yes, p_no, slope, log_slope_derivative = _evaluate_link(_multiply_row(design, row, beta), is_logit, lapse)
        yes_count = yes_counts[row]
        no_count = trial_counts[row] - yes_count
        score = 0.0
        squared_scores = 0.0
        if yes_count > 0:
            ratio = slope / p_yes
            log_likelihood += yes_count * math.log(p_yes)
            score += yes_count * ratio
            squared_scores += yes_count * ratio * ratio
        if no_count > 0:
            ratio = slope / p_no
            log_likelihood += no_count * math.log(p_no)
            score -= no_count * ratio
            squared_scores += no_count * ratio * ratio
        derivatives[0, row] = score
        derivatives[1, row] = max(squared_scores - log_slope_derivative * score, 0.01 * squared_scores)
    return log_likelihood


@kernel
def _is_separating_direction(
    design: CsrArrays, trial_counts: FloatArray, yes_counts: FloatArray, direction: FloatArray
) -> bool:
    """Test whether an unbounded step along `direction` makes no observed response less likely."""
    tolerance = 1e-7 * _compute_max_norm(direction)
    for row in range(len(trial_counts)):
        change = _multiply_row(design, row, direction)
        if yes_counts[row] > 0 and change < -tolerance:
            return False
        if yes_counts[row] < trial_counts[row] and change > tolerance:
            return False
    return True


@kernel
def maximize_likelihood(
    design: CsrArrays, trial_counts: FloatArray, yes_counts: FloatArray, beta: FloatArray, is_logit: bool, lapse: float
) -> tuple[int, float]:
    """Update `beta` to the maximum. Return the status, and the log-likelihood or its supremum.

    `CONVERGED` and `SEPARATED` are both proofs. At a maximum the score residuals cancel, which excludes separation
    (Stiemke's theorem); under separation the Newton step converges to a separating direction.
    """
    derivatives = np.empty((2, len(trial_counts)))
    step = np.empty(len(beta))
    information = np.empty((len(beta), len(beta)))
    log_likelihood = _compute_derivatives(design, trial_counts, yes_counts, beta, is_logit, lapse, derivatives)
    status = UNDECIDED
    max_iterations = 500 if lapse else 100
    for _ in range(max_iterations):
        _build_normal_equations(design, derivatives[0], derivatives[1], step, information)
        if not _solve_in_place(information, step):
            break
        step_norm = _compute_max_norm(step)
        if step_norm < _STEP_TOLERANCE:
            _add_scaled(beta, step, 1.0)
            return (CONVERGED if status == UNDECIDED else status), log_likelihood
        if step_norm > 0.01 and _is_separating_direction(design, trial_counts, yes_counts, step):
            status = SEPARATED

        previous_log_likelihood = log_likelihood
        step_length = min(1.0, _MAX_NEWTON_STEP / step_norm)
        _add_scaled(beta, step, step_length)
        for _ in range(_MAX_STEP_HALVINGS):
            log_likelihood = _compute_derivatives(design, trial_counts, yes_counts, beta, is_logit, lapse, derivatives)
            if log_likelihood >= previous_log_likelihood - 1e-10 * (1 + abs(previous_log_likelihood)):
                break
            step_length /= 2
            _add_scaled(beta, step, -step_length)
        if status == SEPARATED and log_likelihood - previous_log_likelihood < 1e-6:
            break
    return status, log_likelihood


@kernel
def solve_firth_equations(
    design: CsrArrays, trial_counts: FloatArray, yes_counts: FloatArray, beta: FloatArray, is_logit: bool, lapse: float
) -> int:
    """Update `beta` to the root of the score with Firth's mean-bias adjustment, which is finite. Return the status."""
    offsets, columns, values = design
    derivatives = np.empty((2, len(trial_counts)))
    step = np.empty(len(beta))
    information = np.empty((len(beta), len(beta)))
    previous_step = np.zeros(len(beta))
    step_length = 1.0
    for _ in range(_MAX_FIRTH_ITERATIONS):
        covariance = compute_covariance(design, trial_counts, beta, is_logit, lapse)
        if np.isnan(covariance[0, 0]):
            return UNIDENTIFIED
        _compute_derivatives(design, trial_counts, yes_counts, beta, is_logit, lapse, derivatives)
        for row in range(len(trial_counts)):
            p_yes, p_no, slope, log_slope_derivative = _evaluate_link(_multiply_row(design, row, beta), is_logit, lapse)
            leverage = 0.0
            for entry in range(offsets[row], offsets[row + 1]):
                leverage += values[entry] * _multiply_row(design, row, covariance[columns[entry]])
            leverage *= trial_counts[row] * slope * slope / (p_yes * p_no)
            derivatives[0, row] += leverage * log_slope_derivative / 2
            derivatives[1, row] += leverage * (slope if is_logit else 0.5)
        _build_normal_equations(design, derivatives[0], derivatives[1], step, information)
        if not _solve_in_place(information, step):
            return UNIDENTIFIED

        # The leverages lag one iteration, which can make the steps oscillate. Damp them when they reverse.
        alignment = 0.0
        for index in range(len(beta)):
            alignment += previous_step[index] * (step[index] + 0.5 * previous_step[index])
            previous_step[index] = step[index]
        step_length = step_length / 2 if alignment < 0 else min(1.0, 1.2 * step_length)
        step_norm = _compute_max_norm(step)
        _add_scaled(beta, step, min(step_length, _MAX_FIRTH_STEP / step_norm))
        if step_norm < _STEP_TOLERANCE:
            return CONVERGED
    return UNDECIDED


@kernel
def fit_replicates(
    design: CsrArrays,
    trial_counts: FloatArray,
    yes_counts: FloatArray,
    initial_beta: FloatArray,
    is_logit: bool,
    lapse: float,
    reduce_bias: bool,
) -> tuple[FloatArray, IntArray]:
    """Fit each replicate, a row of the two count matrices, and return the estimates and statuses.

    An estimate is bias-reduced if `reduce_bias` is set or if the likelihood has no maximum.
    """
    replicate_count = len(yes_counts)
    betas = np.empty((replicate_count, len(initial_beta)))
    statuses = np.empty(replicate_count, np.int64)
    for index in range(replicate_count):
        beta = betas[index]
        beta[:] = 0.0
        _add_scaled(beta, initial_beta, 1.0)
        statuses[index] = maximize_likelihood(design, trial_counts[index], yes_counts[index], beta, is_logit, lapse)[0]
        if reduce_bias or statuses[index] != CONVERGED:
            beta[:] = 0.0
            _add_scaled(beta, initial_beta, 1.0)
            status = solve_firth_equations(design, trial_counts[index], yes_counts[index], beta, is_logit, lapse)
            if status == UNIDENTIFIED:
                beta[:] = np.nan
                statuses[index] = UNIDENTIFIED
    return betas, statuses
