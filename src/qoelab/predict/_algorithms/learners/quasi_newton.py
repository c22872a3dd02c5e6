"""A projected limited-memory BFGS method for the default model's small, bounded problems.

SciPy's L-BFGS-B takes longer to import than these problems take to solve, and its cost for each iteration exceeds that
of their loss functions.
"""

from collections.abc import Callable

import numpy as np

from qoelab.core.arrays import FloatArray

type LossFunction = Callable[[FloatArray], tuple[float, FloatArray]]

_HISTORY_LENGTH = 10
#: Armijo's condition: a step must achieve this fraction of the decrease that the gradient predicts.
_MIN_DECREASE_FRACTION = 1e-4
_BACKTRACKING_FACTOR = 0.3
_MAX_BACKTRACK_COUNT = 8
_MIN_CURVATURE = 1e-10


def minimize_bounded(
    compute_loss: LossFunction,
    initial: FloatArray,
    bounds: tuple[FloatArray, FloatArray],
    *,
    max_iteration_count: int,
    tolerance: float,
) -> FloatArray:
    """Minimize a function that returns its value and gradient, until a full step gains less than `tolerance`."""
    lower, upper = bounds
    point = initial
    loss, gradient = compute_loss(point)
    hessian = _InverseHessian(len(point))
    for _ in range(max_iteration_count):
        is_free = np.where(gradient > 0, point > lower, point < upper)
        direction = hessian.multiply_gradient(gradient * is_free) * is_free
        for backtrack_count in range(_MAX_BACKTRACK_COUNT):
            new_point = np.minimum(np.maximum(point - _BACKTRACKING_FACTOR**backtrack_count * direction, lower), upper)
            step = new_point - point
            new_loss, new_gradient = compute_loss(new_point)
            if new_loss < loss + _MIN_DECREASE_FRACTION * min(float(gradient @ step), 0):
                break
        else:
            return point
        if backtrack_count == 0 and loss - new_loss < tolerance:
            return new_point
        hessian.add_pair(step, (new_gradient - gradient) * is_free)
        point = new_point
        loss = new_loss
        gradient = new_gradient
    return point


class _InverseHessian:
    """The compact representation of Byrd, Nocedal and Schnabel (1994), with its pairs in a ring buffer."""

    def __init__(self, size: int) -> None:
        self._steps = np.zeros((_HISTORY_LENGTH, size))
        self._gradient_changes = np.zeros((_HISTORY_LENGTH, size))
        self._curvatures = np.zeros(_HISTORY_LENGTH)
        #: The inverse of the matrix of products of each step with its own and all later gradient changes.
        self._inverse_products = np.zeros((_HISTORY_LENGTH, _HISTORY_LENGTH))
        self._scale = 0.0
        self._pair_count = 0

    def add_pair(self, step: FloatArray, gradient_change: FloatArray) -> None:
        """Replace the oldest pair, unless the curvature along `step` is not positive."""
        curvature = float(step @ gradient_change)
        if curvature < _MIN_CURVATURE:
            return
        slot = self._pair_count % _HISTORY_LENGTH
        self._pair_count += 1
        self._steps[slot] = step
        self._gradient_changes[slot] = gradient_change
        self._curvatures[slot] = curvature
        self._scale = curvature / float(gradient_change @ gradient_change)
        inverse = self._inverse_products
        inverse[slot] = 0
        inverse[:, slot] = inverse @ (self._steps @ gradient_change) / -curvature
        inverse[slot, slot] = 1 / curvature

    def multiply_gradient(self, gradient: FloatArray) -> FloatArray:
        """Multiply `gradient` by the inverse Hessian. Without any pair, limit its length to 1."""
        if self._pair_count == 0:
            return gradient / max(float(np.linalg.norm(gradient)), 1)
        alphas = self._inverse_products @ (self._steps @ gradient)
        scaled = self._scale * (gradient - alphas @ self._gradient_changes)
        corrections = (self._curvatures * alphas - self._gradient_changes @ scaled) @ self._inverse_products
        product: FloatArray = scaled + corrections @ self._steps
        return product
