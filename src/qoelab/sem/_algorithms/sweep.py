"""The sweep of the sampler, which updates every parameter once by calling the kernels.

The kernels call each other sparingly, because Numba compiles a kernel's code again in each of its callers.
"""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._algorithms.moderation import draw_homogeneous_prior
from qoelab.sem._kernels import means
from qoelab.sem._kernels.constraints import ConstraintPlan, update_constrained_parameters
from qoelab.sem._kernels.inverse import invert_by_elimination
from qoelab.sem._kernels.items import ScoreConditionals, allocate_item_workspace, update_items
from qoelab.sem._kernels.priors import compute_latent_covariance
from qoelab.sem._kernels.rows import compute_row_information, compute_row_offsets, compute_sums_of_squares
from qoelab.sem._kernels.state import NO_CAUSE, ChainData, ChainState
from qoelab.sem._kernels.structural import allocate_structure_workspace, update_structure


class Sweep:
    """The steps of a sweep over `state`, and their workspace. The calling thread must have run `seed_kernels`."""

    def __init__(self, data: ChainData, state: ChainState, rng: np.random.Generator) -> None:
        self.data = data
        self.state = state
        self.rng = rng
        row_count = len(data.condition_ids)
        latent_count = len(state.paths)
        self.has_subjects = len(state.subject_effects) > 0
        self.has_moderation = bool((data.strata.moderated_causes != NO_CAUSE).any())
        self.item_indices = np.arange(len(state.loadings))
        #: The prior covariance of the scores and ``(I - B)^-1``, where the moderators are 0.
        self.covariance, self.total_effects = np.zeros((2, latent_count, latent_count))
        self.shift_precision, self.prior_precision = np.zeros((2, latent_count, latent_count))
        self.conditionals = ScoreConditionals(
            np.zeros_like(self.covariance), np.zeros((row_count, latent_count)), np.zeros_like(self.covariance)
        )
        self.row_means, self.row_buffer = np.zeros((2, row_count, latent_count))
        self.row_statistics = np.hstack([self.row_means, data.covariates])
        self.scale_prior = np.zeros((2, latent_count))
        self.log_scales = np.zeros(latent_count)
        self.index_buffer = np.zeros(latent_count, np.int64)
        self.structure_workspace = allocate_structure_workspace(state.paths, len(data.strata.row_counts))
        self.item_workspace = allocate_item_workspace(state.loadings, state.thresholds)
        self.squares = tuple(self.structure_workspace.squares)
        self.condition_levels = _Levels(state.shifts, data.condition_ids)
        self.subject_levels = _Levels(state.subject_effects, data.subject_ids) if self.has_subjects else None

    def update_parameters(self, is_burn_in: bool) -> None:
        """Run all steps but `update_constrained_parameters`."""
        self.update_structure()
        for latent in range(len(self.covariance)):
            self.translate_latent_variable(latent, self.draw_translation(*self.compute_translation_density(latent)))
        self.compute_conditionals()
        self.update_items(self.item_indices, is_burn_in)
        self.update_offsets()

    def update_constrained_parameters(self, plan: ConstraintPlan, parameter_buffer: FloatArray) -> None:
        """Update the parameters that the other steps hold constant."""
        data = self.data
        state = self.state
        self._compute_row_offsets()
        rows = np.ascontiguousarray(np.hstack([state.responses.T, self.row_means, data.covariates]))
        moments = np.empty((len(data.strata.row_counts), rows.shape[1], rows.shape[1]))
        compute_sums_of_squares(rows, data.stratum_ids, moments)
        weights = np.zeros((rows.shape[1], state.paths.shape[1]))
        scales = np.ones(len(state.loadings))
        update_constrained_parameters(
            plan, data.strata, data.priors, state, parameter_buffer, moments, self.structure_workspace, weights, scales
        )

    def update_structure(self) -> None:
        """Update the paths, correlations and scales, and then the distribution of the subject effects."""
        data = self.data
        state = self.state
        workspace = self.structure_workspace
        if len(data.moves):
            self._compute_row_offsets()
            state.loadings.T.dot(state.loadings, out=workspace.measurement_precision)
            centring_weights = -workspace.measurement_precision
            compute_row_information(
                state.loadings, state.responses, self.row_means, centring_weights, self.row_statistics
            )
            compute_sums_of_squares(self.row_statistics, data.stratum_ids, workspace.sums_of_squares)
            update_structure(data.moves, data.strata, data.priors, state, workspace, self.scale_prior, self.log_scales)
        compute_latent_covariance(state.paths, state.residual_correlation, self.total_effects, self.covariance)
        means.compute_shift_precision(self.covariance, data.priors.shift_sds, self.shift_precision)
        if self.has_subjects:
            effects = state.subject_effects
            squares = workspace.squares
            means.translate_subject_effects(
                self.shift_precision, state.subject_precision, effects, state.shifts, squares
            )
            means.update_subject_precision(self.covariance, effects, state.subject_precision, squares)

    def compute_translation_density(self, latent: int) -> tuple[float, float]:
        """Compute the information and precision of the normal conditional of `translate_latent_variable`."""
        state = self.state
        category_counts = self.data.priors.category_counts
        return means.compute_translation_density(
            latent,
            category_counts,
            self.covariance,
            self.shift_precision,
            state.loadings,
            state.thresholds,
            state.shifts,
        )

    def draw_translation(self, information: float, precision: float) -> float:
        """Draw from the normal distribution with `information` and `precision`."""
        return information / precision + self.rng.standard_normal() / math.sqrt(precision)

    def translate_latent_variable(self, latent: int, translation: float) -> None:
        """Move the origin of a latent variable, which leaves the likelihood unchanged."""
        state = self.state
        means.translate_latent_variable(
            latent,
            translation,
            self.data.category_counts,
            state.loadings,
            state.thresholds,
            state.shifts,
            state.responses,
        )

    def compute_conditionals(self) -> None:
        """Compute `conditionals`, which `update_items` and `update_offsets` need."""
        data = self.data
        state = self.state
        self._compute_row_offsets()
        prior_covariance: FloatArray = self.covariance
        if self.has_moderation:
            residual_means, prior_covariance = draw_homogeneous_prior(data, state, self.row_means, self.rng)
            self.row_means += residual_means
        elif data.covariates.size:
            self.row_means += data.covariates @ (self.total_effects @ state.paths[:, len(self.covariance) :]).T
        invert_by_elimination(prior_covariance, self.prior_precision)
        precision, information, _ = self.conditionals
        np.add(state.loadings.T.dot(state.loadings), self.prior_precision, out=precision)
        compute_row_information(state.loadings, state.responses, self.row_means, self.prior_precision, information)

    def update_items(self, item_indices: IntArray, is_burn_in: bool) -> None:
        """Update the loadings, thresholds and latent responses of `item_indices`."""
        data = self.data
        state = self.state
        update_items(
            item_indices,
            data.loading_mask,
            data.answers,
            data.category_counts,
            state.loadings,
            state.thresholds,
            state.responses,
            self.covariance,
            self.conditionals,
            self.item_workspace,
            self.index_buffer,
            self.row_buffer,
            data.has_held_loadings,
            data.has_held_multiplier,
            is_burn_in,
        )

    def update_offsets(self) -> None:
        """Draw the subject effects, the shifts and the realized shifts."""
        state = self.state
        gradients = self.row_buffer
        precision, information, _ = self.conditionals
        squares = self.structure_workspace.squares
        means.compute_offset_gradients(self.prior_precision, precision, information, self.row_means, squares, gradients)
        posterior_covariance, workspace, row_precision = self.squares
        if self.subject_levels:
            self.subject_levels.draw_offsets(state.subject_precision, row_precision, gradients, workspace)
        levels = self.condition_levels
        levels.draw_offsets(self.shift_precision, row_precision, gradients, workspace)
        means.draw_realized_shifts(
            state.shifts,
            self.covariance,
            posterior_covariance,
            levels.sums[0],
            levels.row_counts,
            state.realized_shifts,
        )

    def _compute_row_offsets(self) -> None:
        data = self.data
        state = self.state
        compute_row_offsets(data.condition_ids, data.subject_ids, state.shifts, state.subject_effects, self.row_means)


class _Levels:
    """The conditions or the subjects, each of which has an offset."""

    def __init__(self, offsets: FloatArray, level_ids: IntArray) -> None:
        self.offsets = offsets
        self.level_ids = level_ids
        self.row_counts = np.bincount(level_ids).astype(float)
        self.sums = np.zeros((2, *offsets.shape))

    def draw_offsets(
        self, prior_precision: FloatArray, row_precision: FloatArray, gradients: FloatArray, workspace: FloatArray
    ) -> None:
        means.draw_offsets(
            self.offsets,
            self.level_ids,
            self.row_counts,
            prior_precision,
            row_precision,
            gradients,
            self.sums,
            workspace,
        )
