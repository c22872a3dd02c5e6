"""The Markov chain of several groups that share loadings and thresholds (scalar invariance).

As in lavaan's theta parameterisation, each group has its own latent means, latent variances, item error variances,
paths and correlations. Each keeps a `Chain` in its own units, in which those variances are 1, so that a later group's
loadings and thresholds are the first group's times the scales of `GroupRegressions`.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import override

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.sem._algorithms.chain import Chain, Sampler
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import NO_SUBJECT, Study
from qoelab.sem._kernels.items import allocate_item_workspace, remove_item, restore_item
from qoelab.sem._kernels.priors import LATENT_SCALE_SD, SHIFT_SD
from qoelab.sem._kernels.shared_items import VECTOR_COUNT, GroupRegressions, update_shared_item
from qoelab.sem._kernels.state import NO_PRIOR, Priors, count_thresholds

#: A shift of an error factor would be a difference in its items' thresholds, so its prior is nearly a point mass.
ERROR_FACTOR_SHIFT_SD = 1e-3


class JointChain(Sampler):
    """A chain over the groups `studies`. The items outside `shared_mask` have their own parameters in each group."""

    def __init__(
        self, structure: Structure, studies: Sequence[Study], shared_mask: BoolArray, rng: np.random.Generator
    ) -> None:
        self.rng = rng
        self.chains = _create_group_chains(structure, studies, shared_mask, rng)
        self.unshared_indices = np.flatnonzero(~shared_mask)
        #: The latent variables of each shared item.
        self.latent_indices = {
            item: np.flatnonzero(structure.loading_mask[item]) for item in np.flatnonzero(shared_mask).tolist()
        }
        self.is_linked = structure.loading_mask[shared_mask].any(axis=0)
        first_state = self.chains[0].state
        self.workspace = allocate_item_workspace(first_state.loadings, first_state.thresholds, len(studies))
        self.groups = _allocate_group_regressions(structure, studies, self.workspace.points.shape[1])
        self.conditional_means = np.split(self.groups.conditional_means, self.groups.row_offsets[1:-1])
        for chain, covariance in zip(self.chains, self.groups.conditional_covariances, strict=True):
            chain.sweep.conditionals = chain.sweep.conditionals._replace(covariance=covariance)
        self._initialize_from_pooled_rows(structure, studies)

    @override
    def run_sweep(self, is_burn_in: bool) -> None:
        for group in range(len(self.chains)):
            self._update_structure(group)
        for latent, is_linked in enumerate(self.is_linked):
            group_indices = range(len(self.chains))
            for translated_groups in [group_indices] if is_linked else itertools.batched(group_indices, 1, strict=True):
                self._translate_latent_variable(latent, translated_groups)
        for chain in self.chains:
            chain.sweep.compute_conditionals()
            chain.sweep.update_items(self.unshared_indices, is_burn_in)
        for item in self.latent_indices:
            self._update_shared_item(item, is_burn_in)
        for chain in self.chains:
            chain.sweep.update_offsets()

    @override
    def pack_parameters(self) -> FloatArray:
        return np.concatenate([*(chain.parameter_buffer for chain in self.chains), self.groups.latent_scales.ravel()])

    def unpack_draws(self, packed_draws: FloatArray) -> tuple[list[Draws], FloatArray]:
        """Convert rows of packed parameters to each group's `Draws`, and the draws of the latent scales."""
        offsets = np.cumsum([len(chain.parameter_buffer) for chain in self.chains])
        *parts, scales = np.split(packed_draws, offsets, axis=1)
        draws = [chain.unpack_draws(part) for chain, part in zip(self.chains, parts, strict=True)]
        return draws, scales.reshape(-1, *self.groups.latent_scales.shape)

    def _initialize_from_pooled_rows(self, structure: Structure, studies: Sequence[Study]) -> None:
        row_count = self.groups.answers.shape[1]
        pooled_study = replace(
            studies[0],
            answers=self.groups.answers,
            covariate_values=np.vstack([study.covariate_values for study in studies]),
            subject_ids=np.full(row_count, NO_SUBJECT),
            condition_ids=np.zeros(row_count, np.int64),
            conditions=("",),
            row_indices=np.arange(row_count),
        )
        pooled_state = Chain(structure, pooled_study, self.rng).state
        group_responses = np.split(pooled_state.responses, self.groups.row_offsets[1:-1], axis=1)
        for chain, responses in zip(self.chains, group_responses, strict=True):
            chain.state.loadings[:] = pooled_state.loadings
            chain.state.thresholds[:] = pooled_state.thresholds
            chain.state.responses[:] = responses

    def _update_structure(self, group: int) -> None:
        """Update one group's structure. A move that divides the first group's loadings multiplies all later scales."""
        sweep = self.chains[group].sweep
        scales = self.groups.latent_scales[group : group + 1] if group else self.groups.latent_scales[1:]
        exponent = -1 if group else 1
        prior_precision = self.is_linked / LATENT_SCALE_SD**2
        sweep.scale_prior[0] = -exponent * prior_precision * np.log(scales).sum(axis=0)
        sweep.scale_prior[1] = prior_precision * len(scales)
        sweep.update_structure()
        scales *= np.exp(exponent * self.is_linked * sweep.log_scales)

    def _translate_latent_variable(self, latent: int, group_indices: Sequence[int]) -> None:
        """Move the common origin of a latent variable in the groups `group_indices`."""
        scales = self.groups.latent_scales[:, latent].tolist()
        information = 0.0
        precision = 0.0
        for group in group_indices:
            group_information, group_precision = self.chains[group].sweep.compute_translation_density(latent)
            information += group_information / scales[group]
            precision += group_precision / scales[group] ** 2
        translation = self.chains[0].sweep.draw_translation(information, precision)
        for group in group_indices:
            self.chains[group].sweep.translate_latent_variable(latent, translation / scales[group])

    def _update_shared_item(self, item: int, is_burn_in: bool) -> None:
        latent_indices = self.latent_indices[item]
        for chain, means in zip(self.chains, self.conditional_means, strict=True):
            state = chain.state
            remove_item(item, latent_indices, state.loadings, state.responses, chain.sweep.conditionals, means)
        first = self.chains[0]
        loadings = first.state.loadings
        thresholds = first.state.thresholds
        category_counts = first.data.category_counts
        update_shared_item(
            item,
            latent_indices,
            category_counts,
            loadings,
            thresholds,
            first.sweep.covariance,
            self.groups,
            self.workspace,
            is_burn_in,
        )
        columns = slice(1, count_thresholds(category_counts[item]) + 1)
        for group, (chain, means) in enumerate(zip(self.chains, self.conditional_means, strict=True)):
            state = chain.state
            if group:
                item_scale = self.groups.item_scales[group, item]
                state.loadings[item] = item_scale * self.groups.latent_scales[group] * loadings[item]
                state.thresholds[item, columns] = item_scale * thresholds[item, columns]
            restore_item(
                item,
                latent_indices,
                chain.data.answers,
                category_counts[item],
                state.loadings,
                state.thresholds,
                state.responses,
                chain.sweep.conditionals,
                means,
            )


def _create_group_chains(
    structure: Structure, studies: Sequence[Study], shared_mask: BoolArray, rng: np.random.Generator
) -> list[Chain]:
    shift_sds = np.full(structure.latent_count, SHIFT_SD)
    shift_sds[structure.construct_count :] = ERROR_FACTOR_SHIFT_SD
    chains = []
    for group, study in enumerate(studies):
        category_counts = np.where(shared_mask & (group > 0), NO_PRIOR, study.category_counts)
        priors = Priors(category_counts, shift_sds, structure.count_dependent_loadings())
        # The shifts contain the effects of the condition-level covariates.
        chains.append(Chain(structure.drop_covariate_paths(study.condition_level_mask), study, rng, priors))
    return chains


def _allocate_group_regressions(structure: Structure, studies: Sequence[Study], point_size: int) -> GroupRegressions:
    group_count = len(studies)
    latent_count = structure.latent_count
    answers = np.hstack([study.answers for study in studies])
    return GroupRegressions(
        answers=answers,
        row_offsets=np.cumsum([0, *map(len, studies)]),
        conditional_means=np.zeros((answers.shape[1], latent_count)),
        conditional_covariances=np.zeros((group_count, latent_count, latent_count)),
        latent_scales=np.ones((group_count, latent_count)),
        item_scales=np.ones((group_count, len(answers))),
        proposed_scales=np.ones(group_count),
        vectors=np.zeros((VECTOR_COUNT, point_size)),
        curvature=np.zeros((point_size, point_size)),
    )
