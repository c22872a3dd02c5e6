"""The update of an item whose loadings and thresholds several groups share (scalar invariance).

In group g, the item's thresholds are those of the first group times an item scale, which is the inverse of its error SD
there. Its loadings are also multiplied by the group's latent scales. The `point` of a group's probit regression is
therefore the first group's, rescaled. The joint point appends the log of that factor for each later group.
"""

import math
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import inline_kernel
from qoelab.sem._kernels.decorators import concurrent_kernel, in_place_kernel
from qoelab.sem._kernels.items import CURRENT, PROPOSED, ItemWorkspace, compute_log_acceptance_ratio
from qoelab.sem._kernels.priors import ITEM_SCALE_SD, compute_item_log_prior, compute_response_variance
from qoelab.sem._kernels.probit import (
    compute_regression_point,
    compute_residual_sd,
    evaluate_probit_regression,
    remove_root_jacobian,
)
from qoelab.sem._kernels.proposal import draw_proposal, draw_step_fraction, solve_newton_system
from qoelab.sem._kernels.state import count_thresholds

#: The rows of `GroupRegressions.vectors`: a group's point, its gradient, and the derivatives of that point with respect
#: to the first group's point and to the log factor.
_POINT = 0
_GRADIENT = 1
_POINT_DERIVATIVE = 2
_FACTOR_DERIVATIVE = 3
VECTOR_COUNT = 4


class GroupRegressions(NamedTuple):
    """The regressions of one removed item in all groups, whose rows are concatenated."""

    answers: FloatArray  #: items by rows
    row_offsets: IntArray  #: the first row of each group, and then the row count
    conditional_means: FloatArray
    conditional_covariances: FloatArray
    latent_scales: FloatArray  #: groups by latent variables; 1 in the first group
    item_scales: FloatArray  #: groups by items; 1 in the first group
    proposed_scales: FloatArray  #: of the item in each group
    vectors: FloatArray
    curvature: FloatArray


@in_place_kernel
def _compute_group_point(
    point: FloatArray,
    log_factor: float,
    latent_indices: IntArray,
    latent_scales: FloatArray,
    size: int,
    vectors: FloatArray,
) -> None:
    slope_count = len(latent_indices)
    for index in range(size):
        exponent = 1.0 if index <= slope_count else 1 / 3  # the gaps between thresholds are cube roots
        derivative = math.exp(exponent * log_factor)
        if index < slope_count:
            derivative *= latent_scales[latent_indices[index]]
        vectors[_POINT, index] = derivative * point[index]
        vectors[_POINT_DERIVATIVE, index] = derivative
        vectors[_FACTOR_DERIVATIVE, index] = exponent * derivative * point[index]


@in_place_kernel
def _add_group_derivatives(
    vectors: FloatArray, group_curvature: FloatArray, size: int, group: int, gradient: FloatArray, curvature: FloatArray
) -> None:
    """Apply the chain rule from a group's point to the joint point."""
    factor_index = size + group - 1
    for row in range(size):
        gradient[row] += vectors[_POINT_DERIVATIVE, row] * vectors[_GRADIENT, row]
        factor_curvature = 0.0
        for column in range(size):
            derivative_product = vectors[_POINT_DERIVATIVE, row] * vectors[_POINT_DERIVATIVE, column]
            curvature[row, column] += derivative_product * group_curvature[row, column]
            factor_curvature += group_curvature[row, column] * vectors[_FACTOR_DERIVATIVE, column]
        if group:
            gradient[factor_index] += vectors[_FACTOR_DERIVATIVE, row] * vectors[_GRADIENT, row]
            curvature[factor_index, factor_index] += vectors[_FACTOR_DERIVATIVE, row] * factor_curvature
            curvature[factor_index, row] = vectors[_POINT_DERIVATIVE, row] * factor_curvature  # the lower triangle


@inline_kernel  # as a kernel of its own, it would add one more compilation of its callees
def _evaluate_joint_point(
    item: int,
    end: int,
    latent_indices: IntArray,
    category_count: int,
    groups: GroupRegressions,
    workspace: ItemWorkspace,
) -> float:
    """Compute the log density of the point at `end`, without the first group's prior, and write its derivatives.

    Also write the loadings, thresholds and item scales of the point, as the proposed ones.
    """
    point = workspace.points[end]
    gradient = workspace.newton_steps[end]
    curvature = workspace.curvature_factors[end]
    vectors = groups.vectors
    slope_count = len(latent_indices)
    size = slope_count + count_thresholds(category_count)
    first_sd = compute_residual_sd(point, latent_indices, groups.conditional_covariances[0])
    gradient.fill(0.0)
    curvature.fill(0.0)
    log_density = (size + 2) * math.log(first_sd)  # the Jacobian of the rescaling
    for group in range(len(groups.latent_scales) - 1, -1, -1):  # the first group's thresholds are written last
        factor_index = size + group - 1
        log_factor = point[factor_index] if group else 0.0
        _compute_group_point(point, log_factor, latent_indices, groups.latent_scales[group], size, vectors)
        residual_sd = compute_residual_sd(vectors[_POINT], latent_indices, groups.conditional_covariances[group])
        start = groups.row_offsets[group]
        stop = groups.row_offsets[group + 1]
        log_density += evaluate_probit_regression(
            groups.answers[item][start:stop],
            groups.conditional_means[start:stop],
            slope_count,
            category_count,
            vectors[_POINT],
            workspace.proposed_thresholds[item],
            vectors[_GRADIENT],
            groups.curvature,
            workspace.threshold_sums,
            workspace.slope_sums,
        )
        if not (residual_sd > 0 and log_density > -np.inf):
            return -np.inf
        if group:
            log_scale = log_factor + math.log(residual_sd / first_sd)
            scale_derivative = residual_sd * residual_sd  # of `log_scale` with respect to `log_factor`
            groups.proposed_scales[group] = math.exp(log_scale)
            log_density += math.log(scale_derivative) - (log_scale / ITEM_SCALE_SD) ** 2 / 2
            log_density -= remove_root_jacobian(
                slope_count + 1, size, vectors[_POINT], vectors[_GRADIENT], groups.curvature
            )
            gradient[factor_index] = -log_scale * scale_derivative / ITEM_SCALE_SD**2
            curvature[factor_index, factor_index] = (scale_derivative / ITEM_SCALE_SD) ** 2
        _add_group_derivatives(vectors, groups.curvature, size, group, gradient, curvature)
    for slope in range(slope_count):
        workspace.proposed_loadings[item, latent_indices[slope]] = point[slope] * first_sd
    for index in range(1, size - slope_count + 1):
        workspace.proposed_thresholds[item, index] *= first_sd
    return log_density


@in_place_kernel
def _compute_joint_point(
    item: int,
    latent_indices: IntArray,
    category_count: int,
    loadings: FloatArray,
    thresholds: FloatArray,
    groups: GroupRegressions,
    workspace: ItemWorkspace,
) -> None:
    point = workspace.points[CURRENT]
    size = len(latent_indices) + count_thresholds(category_count)
    first_sd = math.sqrt(compute_response_variance(loadings, item, groups.conditional_covariances[0]))
    compute_regression_point(loadings[item], thresholds[item], category_count, latent_indices, first_sd, point)
    group_loadings = workspace.proposed_loadings
    for group in range(1, len(groups.latent_scales)):
        item_scale = groups.item_scales[group, item]
        for latent in latent_indices:
            group_loadings[item, latent] = item_scale * groups.latent_scales[group, latent] * loadings[item, latent]
        variance = compute_response_variance(group_loadings, item, groups.conditional_covariances[group])
        point[size + group - 1] = math.log(item_scale * first_sd / math.sqrt(variance))


@concurrent_kernel
def update_shared_item(
    item: int,
    latent_indices: IntArray,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    covariance: FloatArray,
    groups: GroupRegressions,
    workspace: ItemWorkspace,
    is_burn_in: bool,
) -> None:
    """Make one Metropolis-Hastings step for the first group's `loadings` and `thresholds`, and the item's scales."""
    points, newton_steps, factors, proposed_loadings, proposed_thresholds, _, _ = workspace
    category_count = category_counts[item]
    group_count = len(groups.latent_scales)
    parameter_count = len(latent_indices) + count_thresholds(category_count) + group_count - 1
    first_free = np.int64(0)  # a literal would make Numba compile a second specialization
    _compute_joint_point(item, latent_indices, category_count, loadings, thresholds, groups, workspace)
    step_fraction = draw_step_fraction(is_burn_in)
    log_ratio = 0.0
    for end in range(2):
        log_density = _evaluate_joint_point(item, end, latent_indices, category_count, groups, workspace)
        if not (
            log_density > -np.inf
            and solve_newton_system(factors[end], newton_steps[end], first_free, parameter_count, parameter_count)
        ):
            return
        log_density += compute_item_log_prior(
            item, item + 1, category_counts, proposed_loadings, proposed_thresholds, covariance
        )
        log_ratio = log_density - log_ratio
        if end == CURRENT:
            draw_proposal(
                factors[end], points[end], newton_steps[end], step_fraction, points[PROPOSED], parameter_count
            )
    log_ratio = compute_log_acceptance_ratio(log_ratio, workspace, step_fraction, parameter_count, is_burn_in)
    if log_ratio > -np.random.standard_exponential():
        for latent in latent_indices:
            loadings[item, latent] = proposed_loadings[item, latent]
        for index in range(1, count_thresholds(category_count) + 1):
            thresholds[item, index] = proposed_thresholds[item, index]
        for group in range(1, group_count):
            groups.item_scales[group, item] = groups.proposed_scales[group]
