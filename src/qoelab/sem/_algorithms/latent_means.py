"""Latent mean differences between groups, from one model in which they share loadings and thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.stats.posterior import summarize_draws
from qoelab.sem._algorithms.alignment import center_shifts
from qoelab.sem._algorithms.joint_chain import JointChain
from qoelab.sem._algorithms.sampler import (
    INITIAL_SWEEP_COUNT,
    WARM_UP_SWEEP_COUNT,
    Convergence,
    compute_sweep_limit,
    estimate_required_sweeps,
)
from qoelab.sem._algorithms.structure import Structure, compute_standard_deviations
from qoelab.sem._algorithms.study import Study
from qoelab.sem._options import SamplerOptions

#: With fewer shared indicators, a construct's mean would rest on the untestable invariance of one item.
MIN_SHARED_ITEM_COUNT = 2

#: The parameters of this many draws are held in memory at a time.
_DRAWS_PER_BLOCK = 250


@dataclass(frozen=True)
class LatentMeans:
    """The table of the differences, and the convergence of their chains."""

    table: pd.DataFrame
    convergence: Convergence


def find_comparable_constructs(structure: Structure, shared_mask: BoolArray) -> BoolArray:
    """Find the constructs that have enough indicators in `shared_mask` for their means to be compared."""
    return np.asarray(structure.indicator_mask[shared_mask].sum(axis=0) >= MIN_SHARED_ITEM_COUNT)


def estimate_latent_means(
    structure: Structure,
    studies: Mapping[str, Study],
    shared_mask: BoolArray,
    reference_loadings: FloatArray,
    options: SamplerOptions,
) -> LatentMeans:
    """Estimate each construct's mean in each group minus that in the first, in the first group's SDs.

    `structure` has no constraints but those of its mediators. `reference_loadings` sets the signs of the constructs.
    """
    construct_indices = np.flatnonzero(find_comparable_constructs(structure, shared_mask))
    sweep_limit = compute_sweep_limit(sum(study.answers.size for study in studies.values()))

    def start_chain(_: int, rng: np.random.Generator) -> JointChain:
        chain = JointChain(structure, list(studies.values()), shared_mask, rng)
        chain.warm_up(WARM_UP_SWEEP_COUNT)
        return chain

    def extend_chain(chain: JointChain, _: np.random.Generator) -> FloatArray:
        block_sizes = np.diff([*range(sweep_count, target_sweep_count, _DRAWS_PER_BLOCK), target_sweep_count])
        blocks = [
            compute_group_moments(chain, chain.sample_parameters(size, 1), reference_loadings) for size in block_sizes
        ]
        return np.concatenate(blocks)[..., construct_indices]

    chains = map_parallel(start_chain, range(options.chains), seed=options.seed, jobs=options.jobs, label="Warming up")
    segments = []
    sweep_count = 0
    target_sweep_count = options.draws or INITIAL_SWEEP_COUNT
    while True:
        segments.append(map_parallel(extend_chain, chains, jobs=options.jobs, label="Fitting the groups jointly"))
        sweep_count = target_sweep_count
        moments = np.concatenate(np.concatenate(segments, axis=1))
        convergence = Convergence.from_quantities(moments.reshape(len(moments), -1), options.chains)
        if convergence.is_reached or options.draws is not None or sweep_count >= sweep_limit:
            break
        target_sweep_count = min(estimate_required_sweeps(sweep_count, convergence), sweep_limit)
    constructs = [structure.constructs[index] for index in construct_indices]
    return LatentMeans(_tabulate_moments(moments, studies, constructs), convergence)


def compute_group_moments(chain: JointChain, packed_draws: FloatArray, reference_loadings: FloatArray) -> FloatArray:
    """Compute the mean and the SD of each later group in standard scores of the first, over each group's rows.

    The axes are the draws, those two moments, the later groups and the latent variables.
    """
    group_draws, latent_scales = chain.unpack_draws(packed_draws)
    means = np.empty_like(latent_scales)
    sds = np.empty_like(latent_scales)
    for group, draws in enumerate(group_draws):
        means[:, group] = draws.study.condition_fractions @ (draws.shifts + draws.covariate_contributions)
        sds[:, group] = compute_standard_deviations(center_shifts(draws).total_covariance)
    means *= latent_scales
    sds *= latent_scales
    signs = np.sign((group_draws[0].loadings * reference_loadings).sum(axis=1, keepdims=True))
    return np.asarray(np.stack([signs * (means[:, 1:] - means[:, :1]), sds[:, 1:]], axis=1) / sds[:, None, :1])


def _tabulate_moments(moments: FloatArray, studies: Mapping[str, Study], constructs: list[str]) -> pd.DataFrame:
    reference, *groups = studies
    tables = []
    for index, group in enumerate(groups):
        differences, sd_ratios = moments[:, :, index].swapaxes(0, 1)
        group_fraction = len(studies[group]) / (len(studies[group]) + len(studies[reference]))
        pooled_sds = np.sqrt(1 - group_fraction + group_fraction * sd_ratios**2)
        names = pd.DataFrame({"construct": constructs, "group": group, "reference": reference})
        table = pd.concat([names, summarize_draws(differences, "difference")], axis=1)
        pooled_differences = (differences / pooled_sds).mean(axis=0)
        tables.append(table.assign(sd_ratio=sd_ratios.mean(axis=0), difference_pooled_sd=pooled_differences))
    return pd.concat(tables, ignore_index=True)
