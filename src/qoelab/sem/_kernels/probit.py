"""The likelihood, gradient and curvature of one item's ordinal probit regression.

The regression's parameters form a `point`: the slopes, the first threshold, and the cube roots of the gaps between
thresholds (or of a continuous item's multiplier). In these coordinates the posterior is nearly normal, even if a
category is empty.
"""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.kernels.normal import compute_interval_probability
from qoelab.sem._kernels.decorators import in_place_kernel
from qoelab.sem._kernels.priors import THRESHOLD_SD
from qoelab.sem._kernels.state import INTERCEPT, MULTIPLIER, count_thresholds

#: The columns of `threshold_sums`: for each threshold, the gradient of the log likelihood and the curvature with
#: itself, with the next threshold and with each slope. `slope_sums` has the gradient and then the slope curvatures.
_GRADIENT = 0
_CURVATURE = 1
_NEXT_CURVATURE = 2
FIRST_SLOPE_COLUMN = 3

#: A normal prior on the slopes with this SD regularises the proposal. It is not part of the target density.
_PROPOSAL_PRIOR_SD = 2.0
#: Probabilities are multiplied to save logarithms, until their product leaves this range.
_MIN_PRODUCT = 1e-150
_MAX_PRODUCT = 1e150


@in_place_kernel
def _accumulate_derivatives(
    answers: FloatArray,
    scores: FloatArray,
    slope_count: int,
    category_count: int,
    point: FloatArray,
    thresholds: FloatArray,
    jacobian: float,
    threshold_sums: FloatArray,
    slope_sums: FloatArray,
) -> float:
    """Sum the derivatives over the rows, and return the log of `jacobian` times the likelihood."""
    log_density = 0.0
    product = jacobian
    # Most items have one slope, so the first is handled outside the loops over the slopes.
    first_slope = point[0] if slope_count else 0.0
    first_gradient = 0.0
    first_curvature = 0.0
    threshold_sums.fill(0.0)
    slope_sums.fill(0.0)
    for row in range(len(answers)):
        answer = answers[row]
        if math.isnan(answer):
            continue
        first_score = scores[row, 0]
        mean = first_slope * first_score
        for slope in range(1, slope_count):
            mean += point[slope] * scores[row, slope]
        # A row's likelihood depends on its mean and on two adjacent entries of `thresholds`: lower and upper.
        if category_count:
            lower_index = np.uint32(answer)  # unsigned, so that Numba omits the check for a negative index
            lower = thresholds[lower_index] - mean
            upper = thresholds[lower_index + 1] - mean
            probability, lower_ratio, upper_ratio = compute_interval_probability(lower, upper)
            product *= probability
            lower_gradient = -lower_ratio
            upper_gradient = upper_ratio
            lower_curvature = lower_ratio * (lower_ratio - lower)
            upper_curvature = upper_ratio * (upper_ratio + upper)
            cross_curvature = -lower_ratio * upper_ratio
            lower_mean_curvature = lower_curvature + cross_curvature
            upper_mean_curvature = upper_curvature + cross_curvature
            mean_gradient = lower_ratio - upper_ratio
            mean_curvature = lower_mean_curvature + upper_mean_curvature
        else:
            lower_index = np.uint32(INTERCEPT)
            multiplier = thresholds[MULTIPLIER]
            residual = multiplier * answer + thresholds[INTERCEPT] - mean
            log_density -= residual * residual / 2
            product *= multiplier
            lower_gradient = -residual
            upper_gradient = 1 / multiplier - residual * answer
            lower_curvature = 1.0
            upper_curvature = answer * answer + 1 / multiplier**2
            cross_curvature = answer
            lower_mean_curvature = 1.0
            upper_mean_curvature = answer
            mean_gradient = residual
            mean_curvature = 1.0
        if not _MIN_PRODUCT < product < _MAX_PRODUCT:
            log_density += math.log(product)
            product = 1.0
        threshold_sums[lower_index, _GRADIENT] += lower_gradient
        threshold_sums[lower_index, _CURVATURE] += lower_curvature
        threshold_sums[lower_index, _NEXT_CURVATURE] += cross_curvature
        threshold_sums[lower_index + 1, _GRADIENT] += upper_gradient
        threshold_sums[lower_index + 1, _CURVATURE] += upper_curvature
        threshold_sums[lower_index, FIRST_SLOPE_COLUMN] -= lower_mean_curvature * first_score
        threshold_sums[lower_index + 1, FIRST_SLOPE_COLUMN] -= upper_mean_curvature * first_score
        first_gradient += mean_gradient * first_score
        first_curvature += mean_curvature * first_score * first_score
        for slope in range(1, slope_count):
            score = scores[row, slope]
            threshold_sums[lower_index, FIRST_SLOPE_COLUMN + slope] -= lower_mean_curvature * score
            threshold_sums[lower_index + 1, FIRST_SLOPE_COLUMN + slope] -= upper_mean_curvature * score
            slope_sums[slope, _GRADIENT] += mean_gradient * score
            for other_slope in range(slope + 1):
                slope_sums[slope, _CURVATURE + other_slope] += mean_curvature * score * scores[row, other_slope]
    slope_sums[0, _GRADIENT] = first_gradient
    slope_sums[0, _CURVATURE] = first_curvature
    return log_density + math.log(product)


@in_place_kernel
def _assemble_newton_system(
    slope_count: int,
    parameter_count: int,
    point: FloatArray,
    thresholds: FloatArray,
    threshold_sums: FloatArray,
    slope_sums: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
) -> None:
    """Write the gradient and negative Hessian in slopes and thresholds, including the regularising priors."""
    for row in range(parameter_count):
        threshold_index = row - slope_count + 1
        if row < slope_count:
            prior_variance = _PROPOSAL_PRIOR_SD**2
            gradient[row] = slope_sums[row, _GRADIENT] - point[row] / prior_variance
        else:
            prior_variance = THRESHOLD_SD**2
            gradient[row] = threshold_sums[threshold_index, _GRADIENT] - thresholds[threshold_index] / prior_variance
        for column in range(row + 1):
            if row < slope_count:
                value = slope_sums[row, _CURVATURE + column]
            elif column < slope_count:
                value = threshold_sums[threshold_index, FIRST_SLOPE_COLUMN + column]
            elif column == row:
                value = threshold_sums[threshold_index, _CURVATURE]
            elif column == row - 1:
                value = threshold_sums[threshold_index - 1, _NEXT_CURVATURE]
            else:
                value = 0.0
            curvature[row, column] = value
            curvature[column, row] = value
        curvature[row, row] += 1 / prior_variance


@in_place_kernel
def remove_root_jacobian(
    first_root: int, parameter_count: int, point: FloatArray, gradient: FloatArray, curvature: FloatArray
) -> float:
    """Subtract the terms that `_transform_newton_system` adds for the Jacobian of `point`, and return its log."""
    log_jacobian = 0.0
    for index in range(first_root, parameter_count):
        root = point[index]
        log_jacobian += 2 * math.log(root)
        gradient[index] -= 2 / root
        curvature[index, index] -= 3 / (root * root)
    return log_jacobian


@in_place_kernel
def _transform_newton_system(
    slope_count: int,
    parameter_count: int,
    is_ordinal: bool,
    point: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
) -> None:
    """Apply the chain rule from thresholds to the coordinates of `point`, including the terms of its Jacobian."""
    if is_ordinal:
        # A gap moves every threshold above it.
        for index in range(parameter_count - 2, slope_count - 1, -1):
            gradient[index] += gradient[index + 1]
            for other_index in range(parameter_count):
                curvature[index, other_index] += curvature[index + 1, other_index]
            for other_index in range(parameter_count):
                curvature[other_index, index] += curvature[other_index, index + 1]
    for index in range(slope_count + 1, parameter_count):
        root = point[index]
        gap_derivative = 3 * root * root
        for other_index in range(parameter_count):
            curvature[index, other_index] *= gap_derivative
            curvature[other_index, index] *= gap_derivative
        # The second-order term is approximated so that the matrix stays positive definite.
        curvature[index, index] += 3 / (root * root) + max(-4 * root * gradient[index], 0.0)
        gradient[index] = gap_derivative * gradient[index] + 2 / root


@in_place_kernel
def evaluate_probit_regression(
    answers: FloatArray,
    scores: FloatArray,
    slope_count: int,
    category_count: int,
    point: FloatArray,
    thresholds: FloatArray,
    gradient: FloatArray,
    curvature: FloatArray,
    threshold_sums: FloatArray,
    slope_sums: FloatArray,
) -> float:
    """Return the log likelihood of the regression of `answers` on `scores`, plus the log Jacobian of `point`.

    Only the first `slope_count` columns of `scores` are used. Also write the `thresholds` of `point`, the `gradient`
    and the `curvature`. The result is minus infinity if `point` is invalid. `threshold_sums` and `slope_sums` are
    workspace.
    """
    threshold_count = count_thresholds(category_count)
    parameter_count = slope_count + threshold_count
    jacobian = 1.0
    thresholds[1] = point[slope_count]
    for index in range(2, threshold_count + 1):
        root = point[slope_count + index - 1]
        if not root > 0:
            return -np.inf
        previous_threshold = thresholds[index - 1] if category_count else 0.0
        thresholds[index] = previous_threshold + root * root * root
        jacobian = jacobian * root * root
    log_density = _accumulate_derivatives(
        answers, scores, slope_count, category_count, point, thresholds, jacobian, threshold_sums, slope_sums
    )
    _assemble_newton_system(
        slope_count, parameter_count, point, thresholds, threshold_sums, slope_sums, gradient, curvature
    )
    _transform_newton_system(slope_count, parameter_count, category_count > 0, point, gradient, curvature)
    return log_density


@in_place_kernel
def compute_regression_point(
    item_loadings: FloatArray,
    item_thresholds: FloatArray,
    category_count: int,
    latent_indices: IntArray,
    residual_sd: float,
    point: FloatArray,
) -> None:
    """Write the `point` of an item whose regression has `residual_sd`."""
    slope_count = len(latent_indices)
    for slope in range(slope_count):
        point[slope] = item_loadings[latent_indices[slope]] / residual_sd
    point[slope_count] = item_thresholds[1] / residual_sd
    for index in range(2, count_thresholds(category_count) + 1):
        gap = item_thresholds[index] - (item_thresholds[index - 1] if category_count else 0.0)
        point[slope_count + index - 1] = math.pow(gap / residual_sd, 1 / 3)


@in_place_kernel
def compute_residual_sd(point: FloatArray, latent_indices: IntArray, conditional_covariance: FloatArray) -> float:
    """Compute the factor from the slopes in `point` to loadings; 0 if no loadings give these slopes."""
    explained_fraction = 0.0
    for row in range(len(latent_indices)):
        for column in range(len(latent_indices)):
            covariance = conditional_covariance[latent_indices[row], latent_indices[column]]
            explained_fraction += point[row] * covariance * point[column]
    return 1 / math.sqrt(1 - explained_fraction) if explained_fraction < 1 else 0.0
