"""A Metropolis-Hastings proposal around a Newton step."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.kernels.linalg import factorize_cholesky, solve_lower_triangular, solve_upper_triangular
from qoelab.sem._kernels.decorators import in_place_kernel

#: The proposal is Student's t, whose tails let a chain leave points at which a normal proposal is always rejected.
_PROPOSAL_DEGREES_OF_FREEDOM = 20
#: The other proposals are short random walks, for items whose Newton step leads beyond a standardised loading of 1.
_NEWTON_PROBABILITY = 0.85
_RANDOM_WALK_SCALE = 0.4
#: The curvature that a proposal gives to a held parameter. The change of 1e-8 that it proposes is discarded.
_HELD_CURVATURE = 1e16


@in_place_kernel
def solve_newton_system(
    curvature: FloatArray, gradient: FloatArray, first_free: int | np.int64, free_stop: int, parameter_count: int
) -> bool:
    """Overwrite `curvature` with its Cholesky factor and `gradient` with the Newton step. Return whether they exist.

    Only the parameters from `first_free` to `free_stop` move.
    """
    for row in range(parameter_count):
        if not first_free <= row < free_stop:
            for column in range(parameter_count):
                curvature[row, column] = curvature[column, row] = 0.0
            curvature[row, row] = _HELD_CURVATURE
            gradient[row] = 0.0
    if math.isnan(factorize_cholesky(curvature, parameter_count)):
        return False
    solve_lower_triangular(curvature, gradient, parameter_count)
    solve_upper_triangular(curvature, gradient, parameter_count)
    return True


@in_place_kernel
def draw_step_fraction(is_burn_in: bool) -> float:
    """Draw the fraction of the Newton step on which a proposal is centred."""
    uniform = np.random.random()
    if is_burn_in:
        return uniform
    return 1.0 if uniform < _NEWTON_PROBABILITY else 0.0


@in_place_kernel
def _compute_proposal_scale(step_fraction: float) -> float:
    return _RANDOM_WALK_SCALE + (1 - _RANDOM_WALK_SCALE) * step_fraction


@in_place_kernel
def draw_proposal(
    curvature_factor: FloatArray,
    origin: FloatArray,
    newton_step: FloatArray,
    step_fraction: float,
    point: FloatArray,
    parameter_count: int,
) -> None:
    """Draw `point` from a multivariate t distribution around ``origin + step_fraction * newton_step``."""
    chi_square = 2 * np.random.standard_gamma(_PROPOSAL_DEGREES_OF_FREEDOM / 2)
    scale = _compute_proposal_scale(step_fraction) * math.sqrt(_PROPOSAL_DEGREES_OF_FREEDOM / chi_square)
    for index in range(parameter_count):
        point[index] = scale * np.random.standard_normal()
    solve_upper_triangular(curvature_factor, point, parameter_count)
    for index in range(parameter_count):
        point[index] += origin[index] + step_fraction * newton_step[index]


@in_place_kernel
def compute_proposal_log_density(
    curvature_factor: FloatArray,
    origin: FloatArray,
    newton_step: FloatArray,
    step_fraction: float,
    point: FloatArray,
    parameter_count: int,
) -> float:
    """Compute the log density of `draw_proposal` at `point`, up to a constant."""
    scale = _compute_proposal_scale(step_fraction)
    squared_distance = 0.0
    determinant = 1.0
    for column in range(parameter_count):
        whitened = 0.0
        for row in range(column, parameter_count):
            deviation = point[row] - origin[row] - step_fraction * newton_step[row]
            whitened += curvature_factor[row, column] * deviation / scale
        squared_distance += whitened * whitened
        determinant *= curvature_factor[column, column]
    exponent = (_PROPOSAL_DEGREES_OF_FREEDOM + parameter_count) / 2
    return math.log(determinant) - exponent * math.log1p(squared_distance / _PROPOSAL_DEGREES_OF_FREEDOM)
