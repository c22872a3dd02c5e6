"""A small network that saturates at the ends of the rating scale, and is monotone in clearly correlated columns.

The parameter vector is a matrix followed by the output weights. The matrix has a row for each hidden unit and one for
the linear term, and a column for each input and one for the bias.
"""

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.predict._algorithms.learners.kernel_regression import compute_linear_residual_variance
from qoelab.predict._algorithms.learners.members import TanhNetwork
from qoelab.predict._algorithms.learners.predictor import EncodedData
from qoelab.predict._algorithms.learners.quasi_newton import minimize_bounded

UNIT_COUNT = 12

_MAX_ROW_COUNT = 8000
_MAX_ITERATION_COUNT = 70
#: This and the weight decay are in units of the residual variance of a linear fit.
_LOSS_TOLERANCE = 1e-3
_WEIGHT_DECAY = 3.0
#: A column is constrained to be monotone if its rank correlation with the target exceeds this.
_MIN_MONOTONE_CORRELATION = 0.3
#: The output saturates slightly beyond the scale, so that finite weights can reach its ends.
_SATURATION_MARGIN = 1.05


def fit_saturating_network(data: EncodedData, shrinkage: FloatArray, rng: np.random.Generator) -> TanhNetwork:
    """Fit the network by L-BFGS, after multiplying each column by its `shrinkage`.

    The output weights are positive, so the sign of a column's input weights is its direction.
    """
    rows = rng.permutation(len(data.y))[:_MAX_ROW_COUNT]
    Z = data.Z[rows] * shrinkage
    y = data.y[rows]
    column_count = Z.shape[1]
    center = (data.scale[0] + data.scale[1]) / 2
    radius = float(data.scale[1] - data.scale[0]) / 2 * _SATURATION_MARGIN
    # Single precision makes the hyperbolic tangent, which takes most of the time, several times faster.
    design = np.vstack([Z.T, np.ones(len(y))]).astype(np.float32)
    centered_y = (y - center).astype(np.float32)

    relative_penalties = _pack_parameters(column_count, inner=1, bias=0.3, linear=3, outer=1)
    residual_variance = compute_linear_residual_variance(Z, y)
    penalties = _WEIGHT_DECAY * residual_variance * relative_penalties
    directions = np.where(data.monotone_signs != 0, data.monotone_signs, _estimate_directions(Z, y))
    signs = _pack_parameters(column_count, inner=directions, bias=0, linear=directions, outer=1)
    initial_sds = _pack_parameters(column_count, inner=column_count**-0.5, bias=1, linear=0, outer=0.2)
    initial = rng.normal(size=signs.size) * initial_sds
    parameters = minimize_bounded(
        lambda point: compute_loss(point, design, centered_y, radius, penalties),
        np.where(signs != 0, signs * np.abs(initial), initial),
        (np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf)),
        max_iteration_count=_MAX_ITERATION_COUNT,
        tolerance=_LOSS_TOLERANCE * residual_variance,
    )

    matrix = parameters[:-UNIT_COUNT].reshape(UNIT_COUNT + 1, -1) * np.append(shrinkage, 1)
    return TanhNetwork(
        inner=matrix[:-1, :-1].T.copy(),
        bias=matrix[:-1, -1].copy(),
        outer=parameters[-UNIT_COUNT:],
        linear=matrix[-1, :-1],
        offset=float(matrix[-1, -1]),
        centre=center,
        reach=radius,
    )


def compute_loss(
    parameters: FloatArray, design: FloatArray, y: FloatArray, radius: float, penalties: FloatArray
) -> tuple[float, FloatArray]:
    """Compute half the penalized sum of squares, and its gradient. `design` has a column for each row of data."""
    weights = parameters.astype(design.dtype)
    outer = weights[-UNIT_COUNT:]
    layer = weights[:-UNIT_COUNT].reshape(UNIT_COUNT + 1, -1) @ design
    hidden = np.tanh(layer[:-1], out=layer[:-1])
    saturated = np.tanh((outer @ hidden + layer[-1]) / radius)
    errors = radius * saturated - y
    output_gradient = errors * (1 - saturated * saturated)
    outer_gradient = hidden @ output_gradient

    # `layer` is the largest array, so it is overwritten with the derivatives of its activations.
    hidden *= hidden
    np.subtract(1, hidden, out=hidden)
    layer[-1] = 1
    layer *= output_gradient
    matrix_gradient = layer @ design.T
    matrix_gradient[:-1] *= outer[:, None]

    penalty_gradient = penalties * parameters
    loss = (errors @ errors + penalty_gradient @ parameters) / 2
    return float(loss), np.concatenate([matrix_gradient.ravel(), outer_gradient]) + penalty_gradient


def _pack_parameters(
    column_count: int, *, inner: FloatArray | float, bias: float, linear: FloatArray | float, outer: float
) -> FloatArray:
    """Broadcast one value for each kind of parameter to the parameter vector. The output offset gets 0."""
    matrix = np.zeros((UNIT_COUNT + 1, column_count + 1))
    matrix[:-1, :-1] = inner
    matrix[:-1, -1] = bias
    matrix[-1, :-1] = linear
    return np.concatenate([matrix.ravel(), np.full(UNIT_COUNT, outer)])


def _estimate_directions(Z: FloatArray, y: FloatArray) -> FloatArray:
    """Return the sign of each column's rank correlation with `y`, or 0 if it is weak."""
    ranks = np.column_stack([_compute_centered_ranks(column) for column in (*Z.T, y)])
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-12)
    correlations = ranks[:, -1] @ ranks[:, :-1]
    return np.asarray(np.sign(correlations) * (np.abs(correlations) > _MIN_MONOTONE_CORRELATION))


def _compute_centered_ranks(values: FloatArray) -> FloatArray:
    """Compute the ranks minus their mean. Equal values share their mean rank."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") - len(values)) / 2
