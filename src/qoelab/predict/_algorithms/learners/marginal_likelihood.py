"""The hyperparameters of a Gaussian process that separates what groups share from what is specific to each.

They are the log length scale of each column of a Matern 5/2 kernel, followed by the logarithms of `Variances`. With a
function and an offset for each group in the model, a column that only distinguishes the groups does not appear
informative.
"""

from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import linalg
from qoelab.predict._algorithms.features import MAX_DISCRETE_LEVEL_COUNT


class Variances(NamedTuple):
    """The components of the variance of a standardized target."""

    signal: float  #: of the function that all groups share
    group_function: float
    group_offset: float
    noise: float


class Evaluation(NamedTuple):
    """The negative log posterior at one point, with its gradient and a positive definite estimate of its Hessian."""

    loss: float
    gradient: FloatArray
    information: FloatArray


CONSTANT_VARIANCE = 0.3

_MAX_ROW_COUNT = 256
#: The levels of a discrete setting are taken from this many rows.
_LEVEL_ROW_COUNT = 4000
#: In length scales. Across a wider gap between a setting's levels, the fit would revert to the mean.
_MAX_LEVEL_GAP = 2.5

_PRIOR_VARIANCES = Variances(0.7, 0.03, 0.03, 0.15)
_VARIANCE_COUNT = len(_PRIOR_VARIANCES)
_LOG_VARIANCE_PRIOR_SD = 2.0
#: The prior SD of a column's log length scale around the mean of all columns. That mean has a prior SD of 1.
_LOG_LENGTH_PRIOR_SD = 1.4
#: How far a hyperparameter may move below and above its prior mean.
_MAX_LOG_DECREASE = 7
_MAX_LOG_INCREASE = 5
#: Added to the noise, absolutely and relative to the signal, so that single precision can factorize the covariance.
_ABSOLUTE_JITTER = 1e-4
_RELATIVE_JITTER = 2e-5

_MAX_STEP_COUNT = 12
_MAX_LOG_STEP = 1.5
_MAX_BACKTRACK_COUNT = 3
_BACKTRACKING_FACTOR = 0.35
#: A step that would gain less log posterior than this is the last, since the data cannot tell such points apart.
_MIN_EXPECTED_GAIN = 0.3


def estimate_hyperparameters(Z: FloatArray, y: FloatArray, group_ids: IntArray) -> tuple[FloatArray, Variances]:
    """Estimate the inverse length scales and the variances from the first rows, which must be in random order."""
    rows = slice(_MAX_ROW_COUNT)
    # Single precision halves the time, and its rounding is far below `_MIN_EXPECTED_GAIN`.
    posterior = HyperparameterPosterior(Z[rows].astype(np.float32), y[rows].astype(np.float32), group_ids[rows])
    min_log_lengths = [_compute_min_log_length(column) for column in Z.T]
    lower = np.maximum(posterior.prior_means - _MAX_LOG_DECREASE, [*min_log_lengths, *[-np.inf] * _VARIANCE_COUNT])
    initial = np.maximum(posterior.prior_means, lower)
    mode = _find_mode(posterior, initial, lower, initial + _MAX_LOG_INCREASE)
    return np.exp(-mode[:-_VARIANCE_COUNT]), Variances(*np.exp(mode[-_VARIANCE_COUNT:]).tolist())


def _compute_min_log_length(column: FloatArray) -> float:
    levels = np.unique(column[:_LEVEL_ROW_COUNT])
    if not 3 <= len(levels) <= MAX_DISCRETE_LEVEL_COUNT:
        return -np.inf
    return float(np.log(np.diff(levels).max() / _MAX_LEVEL_GAP))


def _find_mode(
    posterior: HyperparameterPosterior, point: FloatArray, lower: FloatArray, upper: FloatArray
) -> FloatArray:
    """Take projected Newton steps from `point`. They need about six evaluations, where L-BFGS needs fifteen."""
    current = posterior.evaluate_loss(point)
    for _ in range(_MAX_STEP_COUNT):
        is_free = np.where(current.gradient > 0, point > lower, point < upper)
        step = np.zeros(len(point))
        step[is_free] = -np.linalg.solve(current.information[is_free][:, is_free], current.gradient[is_free])
        step /= max(np.abs(step).max() / _MAX_LOG_STEP, 1)
        if -current.gradient @ step / 2 < _MIN_EXPECTED_GAIN:
            return np.clip(point + step, lower, upper)
        for backtrack_count in range(_MAX_BACKTRACK_COUNT):
            new_point = np.clip(point + _BACKTRACKING_FACTOR**backtrack_count * step, lower, upper)
            candidate = posterior.evaluate_loss(new_point)
            if candidate.loss < current.loss:
                break
        else:
            break
        point = new_point
        current = candidate
    return point


class HyperparameterPosterior:
    """The marginal likelihood of some rows times the prior, computed in the precision of `Z`."""

    def __init__(self, Z: FloatArray, y: FloatArray, group_ids: IntArray) -> None:
        self._Z = Z
        self._y = y
        self._is_same_group = (group_ids[:, None] == group_ids).astype(Z.dtype)
        column_count = Z.shape[1]
        self.prior_means = np.log([*[np.sqrt(column_count / 5)] * column_count, *_PRIOR_VARIANCES])
        self._prior_precision = np.eye(len(self.prior_means)) / _LOG_VARIANCE_PRIOR_SD**2
        centering = np.eye(column_count) - 1 / column_count
        self._prior_precision[:column_count, :column_count] = centering / _LOG_LENGTH_PRIOR_SD**2 + column_count**-2

    def evaluate_loss(self, hyperparameters: FloatArray) -> Evaluation:
        """Evaluate the posterior, with the average information of Gilmour, Thompson and Cullis (1995) as its Hessian.

        The loss is infinite if rounding makes the covariance indefinite.
        """
        points = self._Z * np.exp(-hyperparameters[:-_VARIANCE_COUNT]).astype(self._Z.dtype)
        variances = Variances(*np.exp(hyperparameters[-_VARIANCE_COUNT:]).tolist())
        correlation, slope = _evaluate_matern(points)
        amplitude = variances.group_function * self._is_same_group
        amplitude += variances.signal
        slope *= amplitude
        inverse_cholesky = self._invert_cholesky(np.multiply(amplitude, correlation, out=amplitude), variances)
        if inverse_cholesky is None:
            return Evaluation(np.inf, np.zeros(len(hyperparameters)), self._prior_precision)
        precision = inverse_cholesky.T @ inverse_cholesky
        alpha = precision @ self._y

        # For each derivative D of the covariance: D @ alpha, and the trace of precision @ D.
        length_products, length_traces = _differentiate_lengths(points, slope, precision, alpha)
        components = (correlation, correlation * self._is_same_group, self._is_same_group)
        variance_products = np.column_stack([*(component @ alpha for component in components), alpha]) * variances
        variance_traces = [*(np.vdot(component, precision) for component in components), np.trace(precision)]
        products = np.hstack([length_products, variance_products])
        traces = np.append(length_traces, np.multiply(variance_traces, variances))

        deviations = hyperparameters - self.prior_means
        prior_gradient = self._prior_precision @ deviations
        loss = (self._y @ alpha + prior_gradient @ deviations) / 2 - np.log(inverse_cholesky.diagonal()).sum()
        whitened = (inverse_cholesky @ products.astype(points.dtype)).astype(float)
        gradient = prior_gradient + (traces - alpha @ products) / 2  # Rasmussen and Williams (2006), 5.9
        return Evaluation(float(loss), gradient, whitened.T @ whitened / 2 + self._prior_precision)

    def _invert_cholesky(self, covariance: FloatArray, variances: Variances) -> FloatArray | None:
        """Add the offsets and the noise to the `covariance` of the functions, and invert its lower Cholesky factor."""
        covariance += variances.group_offset * self._is_same_group
        covariance += CONSTANT_VARIANCE
        covariance.flat[:: len(covariance) + 1] += (
            variances.noise + _ABSOLUTE_JITTER + _RELATIVE_JITTER * variances.signal
        )
        factorize, invert = linalg.get_lapack_funcs(("potrf", "trtri"), (covariance,))
        cholesky, status = factorize(covariance.T, lower=True, overwrite_a=True)
        return None if status else invert(cholesky, lower=True, overwrite_c=True)[0]


def _evaluate_matern(points: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the correlation of each pair of `points`, and minus twice its derivative by their squared distance."""
    squared_norms = np.vecdot(points, points)
    squared_distances = (-2 * points) @ points.T
    squared_distances += squared_norms
    squared_distances += squared_norms[:, None]
    slope = np.sqrt(np.abs(squared_distances, out=squared_distances))
    decay = np.exp(-slope)
    slope += 1
    slope *= decay
    correlation = np.multiply(squared_distances, decay, out=decay)
    correlation /= 3
    correlation += slope
    slope /= 3
    return correlation, slope


def _differentiate_lengths(
    points: FloatArray, slope: FloatArray, precision: FloatArray, alpha: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Compute ``D @ alpha`` and the trace of ``precision @ D`` for the derivative D by each log length scale.

    D is `slope` times the squared differences in one column. Expanding the square avoids forming it.
    """
    squares = points * points
    products = squares * (slope @ alpha)[:, None] - 2 * points * (slope @ (points * alpha[:, None]))
    products += slope @ (squares * alpha[:, None])
    pair_weights = slope * precision
    traces = 2 * (pair_weights.sum(axis=1) @ squares - np.einsum("ij,ij->j", pair_weights @ points, points))
    return products, traces
