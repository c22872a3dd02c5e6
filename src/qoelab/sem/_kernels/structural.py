"""Random-walk updates of the paths, the residual correlations and the scales of the latent variables.

They use the data only through sums of squares, so their cost does not depend on the number of rows.
"""

import math
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._kernels.decorators import concurrent_kernel, in_place_kernel
from qoelab.sem._kernels.inverse import invert_by_elimination
from qoelab.sem._kernels.priors import compute_log_prior
from qoelab.sem._kernels.state import CORRELATION_MOVE, NO_CAUSE, PATH_MOVE, SCALE_MOVE, ChainState, Priors, Strata

_PROPOSALS_PER_MOVE = 3
#: Two paths usually move in opposite directions, since the data determine only the sum for collinear causes.
_SAME_DIRECTION_PROBABILITY = 0.25


class StructureWorkspace(NamedTuple):
    """The sufficient statistics of the structural moves, and their workspace."""

    measurement_precision: FloatArray  #: ``loadings.T @ loadings``
    #: For each stratum, the cross product of the rows ``(centred responses @ loadings, covariates)``.
    sums_of_squares: FloatArray
    residual_weights: FloatArray  #: of (eta, covariates) in the structural residuals of one stratum
    joint_precision: FloatArray  #: the quadratic form of those residuals in (eta, covariates)
    squares: FloatArray  #: three square matrices


def allocate_structure_workspace(paths: FloatArray, stratum_count: int) -> StructureWorkspace:
    """Allocate the workspace for a model with the shape of `paths`."""
    latent_count, variable_count = paths.shape
    return StructureWorkspace(
        measurement_precision=np.zeros((latent_count, latent_count)),
        sums_of_squares=np.zeros((stratum_count, variable_count, variable_count)),
        residual_weights=np.zeros_like(paths),
        joint_precision=np.zeros((variable_count, variable_count)),
        squares=np.zeros((3, latent_count, latent_count)),
    )


@in_place_kernel
def _compute_joint_precision(
    paths: FloatArray,
    residual_precision: FloatArray,
    moderator_values: FloatArray,
    moderated_causes: IntArray,
    residual_weights: FloatArray,
    joint_precision: FloatArray,
) -> None:
    latent_count, variable_count = paths.shape
    for latent in range(latent_count):
        for variable in range(variable_count):
            residual_weights[latent, variable] = (latent == variable) - paths[latent, variable]
        for covariate in range(len(moderated_causes)):
            if moderated_causes[covariate] != NO_CAUSE:
                path_change = paths[latent, latent_count + covariate] * moderator_values[covariate]
                residual_weights[latent, moderated_causes[covariate]] -= path_change
    joint_precision.fill(0.0)
    for latent in range(latent_count):
        for row in range(variable_count):
            weight = 0.0
            for other_latent in range(latent_count):
                weight += residual_precision[latent, other_latent] * residual_weights[other_latent, row]
            for column in range(variable_count):
                joint_precision[row, column] += weight * residual_weights[latent, column]


@concurrent_kernel
def compute_marginal_log_density(
    paths: FloatArray, residual_correlation: FloatArray, strata: Strata, workspace: StructureWorkspace
) -> float:
    """Compute the log density of the latent responses with the scores integrated out, up to a constant."""
    measurement_precision, stratum_sums, residual_weights, joint_precision, squares = workspace
    latent_count, variable_count = paths.shape
    precision = squares[0]
    covariance = squares[1]
    residual_precision = squares[2]
    half_log_determinant = invert_by_elimination(residual_correlation, residual_precision)
    log_density = 0.0
    for stratum in range(len(stratum_sums)):
        sums_of_squares = stratum_sums[stratum]
        _compute_joint_precision(
            paths,
            residual_precision,
            strata.moderator_values[stratum],
            strata.moderated_causes,
            residual_weights,
            joint_precision,
        )
        for row in range(latent_count):
            for column in range(latent_count):
                precision[row, column] = joint_precision[row, column] + measurement_precision[row, column]
        log_density -= strata.row_counts[stratum] * (
            half_log_determinant + invert_by_elimination(precision, covariance)
        )
        for row in range(latent_count):
            for column in range(latent_count):
                information_product = sums_of_squares[row, column]
                for covariate in range(latent_count, variable_count):
                    weight = joint_precision[row, covariate]
                    information_product -= 2 * weight * sums_of_squares[covariate, column]
                    for other in range(latent_count, variable_count):
                        information_product += (
                            weight * sums_of_squares[covariate, other] * joint_precision[column, other]
                        )
                log_density += covariance[row, column] * information_product / 2
        for covariate in range(latent_count, variable_count):
            for other in range(latent_count, variable_count):
                log_density -= joint_precision[covariate, other] * sums_of_squares[covariate, other] / 2
    return log_density


@in_place_kernel
def _divide_quadratic_form(form: FloatArray, latent: int, factor: float) -> None:
    for variable in range(len(form)):
        form[latent, variable] /= factor
        form[variable, latent] /= factor


@in_place_kernel
def _rescale_latent_variable(
    latent: int,
    factor: float,
    loadings: FloatArray,
    paths: FloatArray,
    shifts: FloatArray,
    subject_precision: FloatArray,
    moderated_causes: IntArray,
    workspace: StructureWorkspace,
) -> None:
    """Multiply a latent variable by `factor` and divide its effects, which changes only its residual fraction."""
    latent_count, variable_count = paths.shape
    inverse_factor = 1 / factor
    for item in range(len(loadings)):
        loadings[item, latent] *= inverse_factor
    for condition in range(len(shifts)):
        shifts[condition, latent] *= factor
    for variable in range(variable_count):
        paths[latent, variable] *= factor
        if variable == latent or (variable >= latent_count and moderated_causes[variable - latent_count] == latent):
            for effect in range(latent_count):
                paths[effect, variable] *= inverse_factor
    _divide_quadratic_form(subject_precision, latent, factor)
    _divide_quadratic_form(workspace.measurement_precision, latent, factor)
    for stratum in range(len(workspace.sums_of_squares)):
        _divide_quadratic_form(workspace.sums_of_squares[stratum], latent, factor)


@in_place_kernel
def draw_step(row_count: int) -> float:
    """Draw a random-walk step. Its scale is random, from 1.6 to 12 standard errors, so that it needs no tuning."""
    standard_step = np.random.standard_normal()
    return standard_step * math.exp(0.5 + 2 * np.random.random() ** 2) / math.sqrt(row_count)


@in_place_kernel
def update_structure(
    moves: IntArray,
    strata: Strata,
    priors: Priors,
    state: ChainState,
    workspace: StructureWorkspace,
    scale_prior: FloatArray,
    log_scales: FloatArray,
) -> None:
    """Make Metropolis steps for each of `moves`, and write the log of each latent variable's factor to `log_scales`.

    The rows of `scale_prior` are the information and the precision of an additional normal prior on `log_scales`.
    """
    loadings, thresholds, paths, residual_correlation, shifts, _, subject_precision, subject_effects, responses = state
    has_subjects = len(subject_effects) > 0
    log_scales.fill(0.0)
    log_posterior = -np.inf
    # Iteration -1 takes a step of 0, which evaluates the posterior at the current state.
    for iteration in range(-1, _PROPOSALS_PER_MOVE * len(moves)):
        move = iteration % len(moves)
        kind = moves[move, 0]
        latent = moves[move, 1]
        first = moves[move, 2]
        second = moves[move, 3]
        step = draw_step(responses.shape[1]) if iteration >= 0 else 0.0
        second_step = 0.0
        previous_correlation = 0.0
        log_correction = 0.0  # the Jacobian, and the change of `scale_prior`
        if kind == PATH_MOVE:
            if first != second:
                second_step = step if np.random.random() < _SAME_DIRECTION_PROBABILITY else -step
            paths[latent, first] += step
            paths[latent, second] += second_step
        elif kind == CORRELATION_MOVE:
            previous_correlation = residual_correlation[latent, first]
            correlation = math.tanh(math.atanh(previous_correlation) + step)
            residual_correlation[latent, first] = residual_correlation[first, latent] = correlation
            log_correction = math.log((1 - correlation**2) / (1 - previous_correlation**2))
        else:
            _rescale_latent_variable(
                latent, math.exp(step), loadings, paths, shifts, subject_precision, strata.moderated_causes, workspace
            )
            prior_gradient = scale_prior[0, latent] - scale_prior[1, latent] * (log_scales[latent] + step / 2)
            log_correction = (first + prior_gradient) * step

        proposed_log_posterior = compute_marginal_log_density(paths, residual_correlation, strata, workspace)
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
        if proposed_log_posterior - log_posterior + log_correction > -np.random.standard_exponential():
            log_posterior = proposed_log_posterior
            if kind == SCALE_MOVE:
                log_scales[latent] += step
        elif kind == PATH_MOVE:
            paths[latent, first] -= step
            paths[latent, second] -= second_step
        elif kind == CORRELATION_MOVE:
            residual_correlation[latent, first] = residual_correlation[first, latent] = previous_correlation
        else:
            _rescale_latent_variable(
                latent, math.exp(-step), loadings, paths, shifts, subject_precision, strata.moderated_causes, workspace
            )

    for latent in range(len(paths)):
        factor = math.exp(log_scales[latent])
        for subject in range(len(subject_effects)):
            subject_effects[subject, latent] *= factor
