"""The update of each item's loadings, thresholds and latent responses.

Given the latent responses to the other items, a row's scores are normal, so an item is a probit regression on their
conditional means. Conditioning on the scores instead would stall the chain at high loadings, and conditioning on the
item's own responses would stall its thresholds.
"""

import math
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import inline_kernel
from qoelab.core.kernels.normal import sample_truncated_normal
from qoelab.sem._kernels.decorators import concurrent_kernel, in_place_kernel
from qoelab.sem._kernels.inverse import invert_by_elimination
from qoelab.sem._kernels.priors import compute_item_log_prior, compute_response_variance
from qoelab.sem._kernels.probit import (
    FIRST_SLOPE_COLUMN,
    compute_regression_point,
    compute_residual_sd,
    evaluate_probit_regression,
)
from qoelab.sem._kernels.proposal import (
    compute_proposal_log_density,
    draw_proposal,
    draw_step_fraction,
    solve_newton_system,
)
from qoelab.sem._kernels.state import INTERCEPT, MULTIPLIER, count_thresholds

#: The first axis of the arrays of `ItemWorkspace` that hold both ends of a move.
CURRENT = 0
PROPOSED = 1


class ItemWorkspace(NamedTuple):
    """Arrays that are allocated once for all items."""

    points: FloatArray
    newton_steps: FloatArray
    curvature_factors: FloatArray
    proposed_loadings: FloatArray
    proposed_thresholds: FloatArray
    threshold_sums: FloatArray
    slope_sums: FloatArray


class ScoreConditionals(NamedTuple):
    """The normal distribution of each row's scores given the latent responses."""

    precision: FloatArray
    information: FloatArray  #: `precision` times the mean, for each row
    covariance: FloatArray  #: the inverse of `precision` while one item is removed


def allocate_item_workspace(loadings: FloatArray, thresholds: FloatArray, extra_count: int = 0) -> ItemWorkspace:
    """Allocate the workspace for items with the limits in `thresholds`, and `extra_count` further parameters each."""
    latent_count = loadings.shape[1]
    max_parameter_count = latent_count + thresholds.shape[1] + extra_count
    return ItemWorkspace(
        points=np.zeros((2, max_parameter_count)),
        newton_steps=np.zeros((2, max_parameter_count)),
        curvature_factors=np.zeros((2, max_parameter_count, max_parameter_count)),
        proposed_loadings=np.zeros_like(loadings),
        proposed_thresholds=thresholds.copy(),
        threshold_sums=np.zeros((thresholds.shape[1], FIRST_SLOPE_COLUMN + latent_count)),
        slope_sums=np.zeros((latent_count, 1 + latent_count)),
    )


@in_place_kernel
def _add_item(
    item: int,
    latent_indices: IntArray,
    loadings: FloatArray,
    responses: FloatArray,
    conditionals: ScoreConditionals,
    sign: float,
) -> None:
    """Add what `item` says about the scores to `conditionals`, or remove it if `sign` is -1."""
    precision, information, _ = conditionals
    for latent in latent_indices:
        loading = sign * loadings[item, latent]
        for other_latent in latent_indices:
            precision[latent, other_latent] += loading * loadings[item, other_latent]
        for row in range(len(information)):
            information[row, latent] += loading * responses[item, row]


@in_place_kernel
def remove_item(
    item: int,
    latent_indices: IntArray,
    loadings: FloatArray,
    responses: FloatArray,
    conditionals: ScoreConditionals,
    conditional_means: FloatArray,
) -> None:
    """Remove `item` from `conditionals`, and write the means of its latent variables given the other items."""
    precision, information, conditional_covariance = conditionals
    _add_item(item, latent_indices, loadings, responses, conditionals, -1.0)
    invert_by_elimination(precision, conditional_covariance)
    for slope in range(len(latent_indices)):
        latent = latent_indices[slope]
        for row in range(len(information)):
            mean = 0.0
            for other_latent in range(len(conditional_covariance)):
                mean += conditional_covariance[latent, other_latent] * information[row, other_latent]
            conditional_means[row, slope] = mean


@in_place_kernel
def restore_item(
    item: int,
    latent_indices: IntArray,
    answers: FloatArray,
    category_count: int,
    loadings: FloatArray,
    thresholds: FloatArray,
    responses: FloatArray,
    conditionals: ScoreConditionals,
    conditional_means: FloatArray,
) -> None:
    """Draw the latent responses of the removed `item` from its regression, and add them to `conditionals`."""
    residual_sd = math.sqrt(compute_response_variance(loadings, item, conditionals.covariance))
    inverse_sd = 1 / residual_sd
    item_loadings = loadings[item]
    item_thresholds = thresholds[item]
    first_loading = item_loadings[latent_indices[0]] if len(latent_indices) else 0.0  # most items have no other
    for row in range(answers.shape[1]):
        answer = answers[item, row]
        mean = first_loading * conditional_means[row, 0]
        for slope in range(1, len(latent_indices)):
            mean += item_loadings[latent_indices[slope]] * conditional_means[row, slope]
        if math.isnan(answer):
            response = mean + residual_sd * np.random.standard_normal()
        elif category_count:
            category = np.uint32(answer)  # unsigned, so that Numba omits the check for a negative index
            lower = (item_thresholds[category] - mean) * inverse_sd
            upper = (item_thresholds[category + 1] - mean) * inverse_sd
            response = mean + residual_sd * sample_truncated_normal(lower, upper, np.random.random())
        else:
            response = item_thresholds[MULTIPLIER] * answer + item_thresholds[INTERCEPT]
        responses[item, row] = response
    _add_item(item, latent_indices, loadings, responses, conditionals, 1.0)


@in_place_kernel
def compute_log_acceptance_ratio(
    log_target_ratio: float, workspace: ItemWorkspace, step_fraction: float, parameter_count: int, is_burn_in: bool
) -> float:
    """Add the log ratio of the reverse proposal density to the forward one."""
    if is_burn_in:
        # Far from the mode the reverse move is improbable, so accept any proposal that is not much worse.
        return log_target_ratio + parameter_count
    points = workspace.points
    log_ratio = log_target_ratio
    for origin in range(2):
        factor = workspace.curvature_factors[origin]
        newton_step = workspace.newton_steps[origin]
        log_density = compute_proposal_log_density(
            factor, points[origin], newton_step, step_fraction, points[1 - origin], parameter_count
        )
        log_ratio += log_density if origin == PROPOSED else -log_density
    return log_ratio


@inline_kernel  # as a kernel of its own, it would add one more compilation of its callees
def _update_item_parameters(
    item: int,
    latent_indices: IntArray,
    answers: FloatArray,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    conditional_means: FloatArray,
    conditional_covariance: FloatArray,
    covariance: FloatArray,
    workspace: ItemWorkspace,
    has_held_loadings: bool,
    has_held_multiplier: bool,
    is_burn_in: bool,
) -> None:
    """Make one Metropolis-Hastings step for the removed `item`. `covariance` is the prior covariance of the scores."""
    points, newton_steps, factors, proposed_loadings, proposed_thresholds, threshold_sums, slope_sums = workspace
    item_thresholds = proposed_thresholds[item]
    category_count = category_counts[item]
    slope_count = len(latent_indices)
    threshold_count = count_thresholds(category_count)
    parameter_count = slope_count + threshold_count
    first_free = slope_count * has_held_loadings
    free_stop = parameter_count - has_held_multiplier
    residual_sd = math.sqrt(compute_response_variance(loadings, item, conditional_covariance))
    compute_regression_point(
        loadings[item], thresholds[item], category_count, latent_indices, residual_sd, points[CURRENT]
    )

    step_fraction = draw_step_fraction(is_burn_in)
    log_ratio = 0.0
    for end in range(2):
        log_likelihood = evaluate_probit_regression(
            answers[item],
            conditional_means,
            slope_count,
            category_count,
            points[end],
            item_thresholds,
            newton_steps[end],
            factors[end],
            threshold_sums,
            slope_sums,
        )
        if not (
            log_likelihood > -np.inf
            and solve_newton_system(factors[end], newton_steps[end], first_free, free_stop, parameter_count)
        ):
            return
        log_ratio = log_likelihood - log_ratio
        if end == CURRENT:
            draw_proposal(
                factors[end], points[end], newton_steps[end], step_fraction, points[PROPOSED], parameter_count
            )
    proposed_sd = residual_sd
    if not has_held_loadings:
        proposed_sd = compute_residual_sd(points[PROPOSED], latent_indices, conditional_covariance)
    if not proposed_sd > 0:
        return

    for slope in range(slope_count):
        latent = latent_indices[slope]
        proposed_loading = points[PROPOSED, slope] * proposed_sd
        proposed_loadings[item, latent] = loadings[item, latent] if has_held_loadings else proposed_loading
    for index in range(1, threshold_count + 1):
        item_thresholds[index] *= proposed_sd
    if has_held_multiplier:
        item_thresholds[MULTIPLIER] = thresholds[item, MULTIPLIER]
    log_ratio += (parameter_count + 2) * math.log(proposed_sd / residual_sd)  # the Jacobian of the rescaling
    log_ratio -= compute_item_log_prior(item, item + 1, category_counts, loadings, thresholds, covariance)
    log_ratio += compute_item_log_prior(
        item, item + 1, category_counts, proposed_loadings, proposed_thresholds, covariance
    )
    log_ratio = compute_log_acceptance_ratio(log_ratio, workspace, step_fraction, parameter_count, is_burn_in)
    if log_ratio > -np.random.standard_exponential():
        for latent in latent_indices:
            loadings[item, latent] = proposed_loadings[item, latent]
        for index in range(1, threshold_count + 1):
            thresholds[item, index] = item_thresholds[index]


@concurrent_kernel
def update_items(
    item_indices: IntArray,
    loading_mask: BoolArray,
    answers: FloatArray,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    responses: FloatArray,
    covariance: FloatArray,
    conditionals: ScoreConditionals,
    workspace: ItemWorkspace,
    index_buffer: IntArray,
    mean_buffer: FloatArray,
    has_held_loadings: BoolArray,
    has_held_multiplier: BoolArray,
    is_burn_in: bool,
) -> None:
    """Draw the parameters and then the latent responses of each of `item_indices`, and keep `conditionals` current."""
    for item in item_indices:
        slope_count = 0
        for latent in range(len(covariance)):
            if loading_mask[item, latent]:
                index_buffer[slope_count] = latent
                slope_count += 1
        latent_indices = index_buffer[:slope_count]
        remove_item(item, latent_indices, loadings, responses, conditionals, mean_buffer)
        _update_item_parameters(
            item,
            latent_indices,
            answers,
            category_counts,
            loadings,
            thresholds,
            mean_buffer,
            conditionals.covariance,
            covariance,
            workspace,
            has_held_loadings[item],
            has_held_multiplier[item],
            is_burn_in,
        )
        restore_item(
            item,
            latent_indices,
            answers,
            category_counts[item],
            loadings,
            thresholds,
            responses,
            conditionals,
            mean_buffer,
        )
