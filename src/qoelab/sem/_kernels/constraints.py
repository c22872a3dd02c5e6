"""Random-walk updates of the parameters that occur in constraints, which the sweep holds constant.

Each constraint determines one dependent parameter as a product of powers of free ones. The prior of the free
parameters is proportional to the unconstrained density of the standardised quantities at the point that they determine.
"""

import math
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._kernels.decorators import concurrent_kernel, in_place_kernel
from qoelab.sem._kernels.priors import compute_log_prior
from qoelab.sem._kernels.state import ChainState, Priors, Strata
from qoelab.sem._kernels.structural import StructureWorkspace, compute_marginal_log_density, draw_step

#: The value of `additive_indices` for a move that only multiplies.
NO_INDEX = -1

_PROPOSALS_PER_MOVE = 3


class ConstraintPlan(NamedTuple):
    """The constraints and the moves along them. Indices refer to a chain's parameter buffer.

    A move with the step s adds s to one parameter, or multiplies parameters and latent responses by powers of exp(s).
    """

    dependent_indices: IntArray
    dependent_factors: FloatArray
    dependent_exponents: FloatArray  #: dependent parameters by all parameters
    additive_indices: IntArray
    parameter_exponents: FloatArray  #: moves by parameters; 0 for dependent parameters
    response_exponents: FloatArray  #: moves by items


@in_place_kernel
def set_dependent_parameters(plan: ConstraintPlan, parameters: FloatArray) -> None:
    """Compute the dependent entries of `parameters` from the free ones."""
    for constraint in range(len(plan.dependent_indices)):
        value = plan.dependent_factors[constraint]
        for index in range(len(parameters)):
            if plan.dependent_exponents[constraint, index] != 0:
                value *= parameters[index] ** plan.dependent_exponents[constraint, index]
        parameters[plan.dependent_indices[constraint]] = value


@in_place_kernel
def _transform_moments(
    loadings: FloatArray, moments: FloatArray, scales: FloatArray, weights: FloatArray, workspace: StructureWorkspace
) -> float:
    """Write the statistics in `workspace`, and return the sum of squares of the centred latent responses.

    Each item's responses are multiplied by `scales`. `weights` receives those of a row in the sums of squares.
    """
    measurement_precision = workspace.measurement_precision
    sums_of_squares = workspace.sums_of_squares
    item_count, latent_count = loadings.shape
    moment_count, variable_count = weights.shape
    for latent in range(latent_count):
        for other in range(latent_count):
            measurement_precision[latent, other] = 0.0
            for item in range(item_count):
                measurement_precision[latent, other] += loadings[item, latent] * loadings[item, other]
            weights[item_count + latent, other] = -measurement_precision[latent, other]
        for item in range(item_count):
            weights[item, latent] = scales[item] * loadings[item, latent]
    for variable in range(latent_count, variable_count):
        weights[item_count + variable, variable] = 1.0

    sums_of_squares.fill(0.0)
    centred_squares = 0.0
    for stratum in range(len(moments)):
        for item in range(item_count):
            centred_squares += scales[item] ** 2 * moments[stratum, item, item]
        for row in range(moment_count):
            for variable in range(variable_count):
                if weights[row, variable] != 0:
                    if variable < latent_count:
                        multiplicity = 2 if row < item_count else 1
                        offset_moment = moments[stratum, row, item_count + variable]
                        centred_squares -= multiplicity * weights[row, variable] * offset_moment
                    for column in range(moment_count):
                        weighted_moment = weights[row, variable] * moments[stratum, row, column]
                        for other in range(variable_count):
                            sums_of_squares[stratum, variable, other] += weighted_moment * weights[column, other]
    return centred_squares


@in_place_kernel
def _apply_move(
    plan: ConstraintPlan, move: int, step: float, parameters: FloatArray, scales: FloatArray, row_count: int
) -> float:
    """Apply one move to `parameters` and the `scales` of the latent responses. Return the log of its Jacobian."""
    jacobian_exponent = 0.0
    if plan.additive_indices[move] != NO_INDEX:
        parameters[plan.additive_indices[move]] += step
    for index in range(len(parameters)):
        if plan.parameter_exponents[move, index] != 0:
            parameters[index] *= math.exp(step * plan.parameter_exponents[move, index])
            jacobian_exponent += plan.parameter_exponents[move, index]
    for item in range(len(scales)):
        scales[item] *= math.exp(step * plan.response_exponents[move, item])
        jacobian_exponent += row_count * plan.response_exponents[move, item]
    set_dependent_parameters(plan, parameters)
    return jacobian_exponent * step


@concurrent_kernel
def update_constrained_parameters(
    plan: ConstraintPlan,
    strata: Strata,
    priors: Priors,
    state: ChainState,
    parameters: FloatArray,
    moments: FloatArray,
    workspace: StructureWorkspace,
    weights: FloatArray,
    scales: FloatArray,
) -> None:
    """Make Metropolis steps for each move of `plan`. `parameters` is the buffer that backs `state`.

    `moments` has, for each stratum, the cross product of the rows (latent responses, offsets, covariates). `weights`
    (zeros, as those columns by variables) and `scales` (ones, for each item) are workspace.
    """
    loadings, thresholds, paths, residual_correlation, shifts, _, subject_precision, subject_effects, responses = state
    item_count, row_count = responses.shape
    move_count = len(plan.additive_indices)
    has_subjects = len(subject_effects) > 0
    log_posterior = -np.inf
    # Iteration -1 takes a step of 0, which evaluates the posterior at the current state.
    for iteration in range(-1, _PROPOSALS_PER_MOVE * move_count):
        step = draw_step(row_count) / 2 if iteration >= 0 else 0.0
        log_jacobian = _apply_move(plan, iteration % move_count, step, parameters, scales, row_count)
        proposed_log_posterior = -_transform_moments(loadings, moments, scales, weights, workspace) / 2
        proposed_log_posterior += compute_marginal_log_density(paths, residual_correlation, strata, workspace)
        proposed_log_posterior += compute_log_prior(
            priors,
            loadings,
            thresholds,
            paths,
            residual_correlation,
            shifts,
            subject_precision,
            has_subjects,
            workspace.squares,
        )
        if proposed_log_posterior - log_posterior + log_jacobian > -np.random.standard_exponential():
            log_posterior = proposed_log_posterior
        else:
            _apply_move(plan, iteration % move_count, -step, parameters, scales, row_count)
    for item in range(item_count):
        for row in range(row_count):
            responses[item, row] *= scales[item]
