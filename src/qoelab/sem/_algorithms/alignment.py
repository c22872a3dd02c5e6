"""Reparameterisation of draws along the directions that the likelihood does not identify."""

from dataclasses import replace

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.kernels.normal import INFINITE_THRESHOLD
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.structure import Structure, compute_total_effects
from qoelab.sem._algorithms.study import Study
from qoelab.sem._kernels.state import MULTIPLIER

_REFERENCE_DRAW_COUNT = 500
#: For singular values of standardised covariates.
_COLLINEARITY_TOLERANCE = 1e-6


def compute_reference_loadings(draws: Draws) -> FloatArray:
    """Compute the principal direction of each latent variable's effects on the items, with its marker's positive."""
    item_effects = _compute_item_effects(draws.thin_draws(_REFERENCE_DRAW_COUNT))
    reference_loadings = np.empty(item_effects.shape[1:])
    for latent_index, marker_index in enumerate(draws.structure.marker_indices):
        direction = np.linalg.svd(item_effects[:, :, latent_index], full_matrices=False).Vh[0]
        reference_loadings[:, latent_index] = direction * np.sign(direction[marker_index])
    return reference_loadings


def align_draws(draws: Draws, reference_loadings: FloatArray) -> Draws:
    """Give the draws one sign for each latent variable, a mean shift of 0, and identified covariate effects."""
    draws = _move_shifts_to_covariates(draws)
    draws = center_shifts(draws)
    return _flip_latent_signs(draws, reference_loadings)


def check_covariates_identified(structure: Structure, study: Study) -> None:
    """Raise `InputError` if the conditions cannot separate the effects of condition-level covariates."""
    for covariate_mask in structure.path_mask[:, structure.latent_count :] & study.condition_level_mask:
        design = _build_condition_design(study)[:, covariate_mask]
        if design.size and np.linalg.matrix_rank(design, tol=_COLLINEARITY_TOLERANCE) < design.shape[1]:
            names = format_list(repr(structure.covariates[index]) for index in np.flatnonzero(covariate_mask))
            raise InputError(
                f"The covariates {names} are constant within conditions and collinear across them, so their effects "
                "cannot be separated. Remove one from the model."
            )


def _compute_item_effects(draws: Draws) -> FloatArray:
    """Compute each latent variable's loadings, or its total effects on the items if it is of a higher order."""
    structure = draws.structure
    is_first_order = structure.loading_mask[structure.marker_indices, np.arange(structure.latent_count)]
    if is_first_order.all():
        return draws.loadings
    return np.where(is_first_order, draws.loadings, draws.loadings @ compute_total_effects(draws.paths))


def _build_condition_design(study: Study) -> FloatArray:
    """Build the design matrix of a regression on the covariates, with a row for each condition, weighted by size."""
    return np.sqrt(study.condition_fractions)[:, None] * study.centred_covariate_means


def _move_shifts_to_covariates(draws: Draws) -> Draws:
    """Estimate the paths of condition-level covariates from the shifts, which keep what the covariates leave.

    The sampler sees these covariates without their condition means, so its shifts contain their effects.
    """
    study = draws.study
    latent_count = draws.structure.latent_count
    path_mask = draws.structure.path_mask[:, latent_count:] & study.condition_level_mask
    if not path_mask.any():
        return draws
    direct_shifts = draws.shifts - draws.shifts @ draws.paths[:, :, :latent_count].mT
    weighted_shifts = np.sqrt(study.condition_fractions)[:, None] * direct_shifts
    design = _build_condition_design(study)
    paths = draws.paths.copy()
    for latent_index in np.flatnonzero(path_mask.any(axis=1)):
        covariate_indices = np.flatnonzero(path_mask[latent_index])
        coefficients = weighted_shifts[:, :, latent_index] @ np.linalg.pinv(design[:, covariate_indices]).T
        paths[:, latent_index, latent_count + covariate_indices] = coefficients
    draws = replace(draws, paths=paths)
    explained_shifts = (study.covariate_means * study.condition_level_mask) @ draws.covariate_effects.mT
    return replace(
        draws, shifts=draws.shifts - explained_shifts, realized_shifts=draws.realized_shifts - explained_shifts
    )


def center_shifts(draws: Draws) -> Draws:
    """Move the mean shift over the rows into the thresholds."""
    mean_shift = (draws.study.condition_fractions @ draws.shifts)[:, None, :]
    is_location = np.abs(draws.thresholds) < INFINITE_THRESHOLD
    is_location[:, draws.study.category_counts == 0, MULTIPLIER] = False
    return replace(
        draws,
        thresholds=draws.thresholds - is_location * (draws.loadings @ mean_shift.mT),
        shifts=draws.shifts - mean_shift,
        realized_shifts=draws.realized_shifts - mean_shift,
    )


def _flip_latent_signs(draws: Draws, reference_loadings: FloatArray) -> Draws:
    """Negate each latent variable in the draws in which it points against `reference_loadings`."""
    projections = np.einsum("djk,jk->dk", _compute_item_effects(draws), reference_loadings)
    signs = np.where(projections < 0, -1.0, 1.0)
    row_signs = signs[:, :, None]
    column_signs = signs[:, None, :]
    cause_signs = np.where((signs < 0) @ draws.structure.cause_mask.T, -1.0, 1.0)
    return replace(
        draws,
        loadings=draws.loadings * column_signs,
        paths=row_signs * draws.paths * cause_signs[:, None, :],
        residual_correlation=row_signs * draws.residual_correlation * column_signs,
        shifts=draws.shifts * column_signs,
        realized_shifts=draws.realized_shifts * column_signs,
        subject_precision=row_signs * draws.subject_precision * column_signs,
        subject_effects=draws.subject_effects * column_signs,
    )
