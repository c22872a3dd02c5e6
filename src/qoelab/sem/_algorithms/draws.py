"""Posterior draws of one model, and the covariances and standardised quantities that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.sem._algorithms.moderation import compute_moderated_paths
from qoelab.sem._algorithms.structure import (
    Structure,
    compute_implied_covariance,
    compute_standard_deviations,
    compute_total_effects,
    convert_to_correlation,
)
from qoelab.sem._algorithms.study import Study

#: A standardised quantity with a smaller range is fixed by constraints, apart from rounding.
_CONSTANT_TOLERANCE = 1e-10


def find_varying_quantities(draws: FloatArray) -> BoolArray:
    """Find the columns of `draws` that are not constant, and so have convergence diagnostics."""
    return np.asarray(~(np.ptp(draws, axis=0) < _CONSTANT_TOLERANCE))


@dataclass(frozen=True, eq=False)
class Draws:
    """The parameters of `ChainState`, each with the draws along its first axis, chain after chain."""

    structure: Structure
    study: Study
    loadings: FloatArray
    thresholds: FloatArray
    paths: FloatArray
    residual_correlation: FloatArray
    shifts: FloatArray
    realized_shifts: FloatArray
    subject_precision: FloatArray
    subject_effects: FloatArray  #: has no subjects, except in the few hundred snapshots of a posterior

    def __len__(self) -> int:
        return len(self.loadings)

    def thin_draws(self, max_count: int) -> Draws:
        """Select at most `max_count` evenly spaced draws."""
        if len(self) <= max_count:
            return self
        indices = np.linspace(0, len(self) - 1, max_count).astype(int)
        parameter_names = [field.name for field in fields(self) if field.name not in ("structure", "study")]
        return replace(self, **{name: getattr(self, name)[indices] for name in parameter_names})

    @cached_property
    def covariate_effects(self) -> FloatArray:
        """The total effect of each covariate on each latent variable."""
        return compute_total_effects(self.paths) @ self.paths[:, :, self.structure.latent_count :]

    @cached_property
    def condition_means(self) -> FloatArray:
        """The mean scores in each condition: its shift plus the effects of the condition-level covariates."""
        covariate_means = self.study.centred_covariate_means * self.study.condition_level_mask
        return self.shifts + covariate_means @ self.covariate_effects.mT

    @cached_property
    def covariate_contributions(self) -> FloatArray:
        """The mean effect of the covariates on the scores in each condition, as draws by conditions by latents."""
        study = self.study
        contributions: FloatArray = study.covariate_means @ self.covariate_effects.mT
        if self.structure.moderations:
            row_weights = np.eye(len(study.conditions))[study.condition_ids] / (study.condition_fractions * len(study))
            for row_mask, paths in self._iterate_strata():
                mean_terms = row_weights[row_mask].T @ study.covariate_values[row_mask]
                contributions += mean_terms @ self._compute_effect_changes(paths, self.covariate_effects).mT
        return contributions

    @cached_property
    def conditional_covariance(self) -> FloatArray:
        """The covariance of a row's scores given its subject, condition and covariates, averaged over the strata."""
        covariance = np.zeros_like(self.residual_correlation)
        for row_mask, paths in self._iterate_strata():
            covariance += row_mask.mean() * compute_implied_covariance(paths, self.residual_correlation)
        return covariance

    @cached_property
    def within_covariance(self) -> FloatArray:
        """`conditional_covariance` plus the part due to the covariates. It standardises the paths."""
        study = self.study
        if not study.covariate_values.size:
            return self.conditional_covariance
        mean_effects = (study.condition_fractions @ self.covariate_contributions)[:, :, None]
        covariance = self.conditional_covariance - mean_effects * mean_effects.mT
        for row_mask, paths in self._iterate_strata():
            values = study.covariate_values[row_mask]
            effects = self.covariate_effects + self._compute_effect_changes(paths, self.covariate_effects)
            covariance += effects @ (values.T @ values / len(study)) @ effects.mT
        return covariance

    @cached_property
    def subject_covariance(self) -> FloatArray:
        """The covariance of the subject effects."""
        if not self.study.has_subjects:
            return np.zeros_like(self.residual_correlation)
        return np.linalg.inv(self.subject_precision)

    @cached_property
    def shift_covariance(self) -> FloatArray:
        """The covariance of the shifts over the rows."""
        return self.shifts.mT @ (self.study.condition_fractions[:, None] * self.shifts)

    @cached_property
    def total_covariance(self) -> FloatArray:
        """The covariance of the scores over all rows. It standardises the loadings."""
        fractions = self.study.condition_fractions
        contributions = self.covariate_contributions - (fractions @ self.covariate_contributions)[:, None, :]
        cross_covariance = contributions.mT @ (fractions[:, None] * self.shifts)
        between_covariance = self.subject_covariance + self.shift_covariance
        return self.within_covariance + between_covariance + cross_covariance + cross_covariance.mT

    @cached_property
    def response_sd(self) -> FloatArray:
        """The standard deviation of each item's latent response over all rows."""
        return self.compute_response_sd(self.total_covariance)

    @cached_property
    def response_correlations(self) -> FloatArray:
        """The correlations of the items' latent responses over all rows."""
        common_covariance = self.loadings @ self.total_covariance @ self.loadings.mT
        return convert_to_correlation(common_covariance + np.eye(self.loadings.shape[1]))

    def compute_response_sd(self, score_covariance: FloatArray) -> FloatArray:
        """Compute the standard deviation of each item's latent response when the scores have `score_covariance`."""
        return np.asarray(np.sqrt(1 + np.einsum("djk,djk->dj", self.loadings @ score_covariance, self.loadings)))

    def compute_row_means(self, draw_index: int) -> FloatArray:
        """Compute each row's expected scores in one draw, given its condition, covariates and any subject effect."""
        study = self.study
        means: FloatArray = self.shifts[draw_index, study.condition_ids]
        means += study.covariate_values @ self.covariate_effects[draw_index].T
        if self.structure.moderations:
            paths = self._compute_stratum_paths(draw_index)
            changes = self._compute_effect_changes(paths, self.covariate_effects[draw_index])
            means += np.matvec(changes[study.strata[1]], study.covariate_values)
        if self.subject_effects.shape[1]:
            means += self.subject_effects[draw_index, study.subject_ids]
        return means

    def compute_row_covariance(self, draw_index: int) -> FloatArray:
        """Compute the covariance of the scores around `compute_row_means`; with moderation, one for each row."""
        if not self.structure.moderations:
            return np.asarray(self.conditional_covariance[draw_index])
        paths = self._compute_stratum_paths(draw_index)
        return compute_implied_covariance(paths, self.residual_correlation[draw_index])[self.study.strata[1]]

    def standardise_loadings(self) -> FloatArray:
        """Standardise the loadings over all rows."""
        # The subjects' and conditions' effects on an error factor belong to the item's error, even where they
        # correlate with those on a construct.
        constructs = slice(self.structure.construct_count)
        error_factors = slice(self.structure.construct_count, None)
        covariance = self.total_covariance.copy()
        covariance[:, error_factors, constructs] = self.within_covariance[:, error_factors, constructs]
        covariance[:, constructs, error_factors] = self.within_covariance[:, constructs, error_factors]
        score_sd = compute_standard_deviations(self.total_covariance)
        return self.loadings * score_sd[:, None, :] / self.compute_response_sd(covariance)[:, :, None]

    def standardise_effects(self, effects: FloatArray) -> FloatArray:
        """Express `effects`, which have the shape of `paths`, in SDs of the effect per SD of the cause."""
        latent_sd = compute_standard_deviations(self.within_covariance)
        covariate_sd = np.tile(self.study.covariate_sds, (len(self), 1))
        cause_sd = np.concatenate([np.ones_like(latent_sd), covariate_sd], axis=1)
        columns, latent_indices = np.nonzero(self.structure.cause_mask)
        cause_sd[:, columns] *= latent_sd[:, latent_indices]
        return np.asarray(effects * cause_sd[:, None, :] / latent_sd[:, :, None])

    def compute_residual_correlations(self) -> FloatArray:
        """Compute the correlations of `Structure.residual_pairs`, as draws by pairs."""
        pairs = self.structure.residual_pairs
        correlations = np.empty((len(self), len(pairs)))
        for pair_index, pair in enumerate(pairs):
            first_weights, second_weights = map(self._compute_residual_weights, pair)
            correlations[:, pair_index] = np.einsum(
                "dk,dkm,dm->d", first_weights, self.residual_correlation, second_weights
            )
        return correlations

    def compute_monitored_quantities(self) -> FloatArray:
        """Compute what must converge: the standardised loadings, paths and residual correlations."""
        structure = self.structure
        constructs = slice(structure.construct_count)
        loadings = self.standardise_loadings()[:, :, constructs][:, structure.reported_loading_mask]
        paths = self.standardise_effects(self.paths)[:, structure.path_mask]
        return np.hstack([loadings, paths, self.compute_residual_correlations()])

    def _iterate_strata(self) -> Iterator[tuple[BoolArray, FloatArray]]:
        """Yield the row mask of each stratum, and the paths there in each draw."""
        moderator_values, stratum_ids = self.study.strata
        for index, values in enumerate(moderator_values):
            yield stratum_ids == index, compute_moderated_paths(self.paths, self.structure.moderated_causes, values)

    def _compute_stratum_paths(self, draw_index: int) -> FloatArray:
        return compute_moderated_paths(self.paths[draw_index], self.structure.moderated_causes, self.study.strata[0])

    def _compute_effect_changes(self, paths: FloatArray, central_effects: FloatArray) -> FloatArray:
        """Compute how the covariates' effects under `paths` differ from those where the moderators are 0.

        Only the variation within conditions is moderated.
        """
        effects = compute_total_effects(paths) @ paths[..., self.structure.latent_count :]
        return np.asarray((effects - central_effects) * ~self.study.condition_level_mask)

    def _compute_residual_weights(self, variable_index: int) -> FloatArray:
        """Compute the weights of the structural residuals in the standardised residual of a construct or item."""
        construct_count = self.structure.construct_count
        weights = np.zeros((len(self), self.structure.latent_count))
        if variable_index < construct_count:
            weights[:, variable_index] = 1
            return weights
        weights[:, construct_count:] = self.loadings[:, variable_index - construct_count, construct_count:]
        return np.asarray(weights / np.sqrt(1 + (weights**2).sum(axis=1, keepdims=True)))
