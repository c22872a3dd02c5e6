"""Sampling with parallel chains, until convergence or for a fixed number of draws."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.stats.posterior import MAX_RHAT, compute_convergence
from qoelab.sem._algorithms.alignment import align_draws, check_covariates_identified, compute_reference_loadings
from qoelab.sem._algorithms.chain import Chain, Segment
from qoelab.sem._algorithms.draws import Draws, find_varying_quantities
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Study
from qoelab.sem._options import SamplerOptions

MIN_ESS = 400
WARM_UP_SWEEP_COUNT = 170
INITIAL_SWEEP_COUNT = 500

_SHORT_WARM_UP_SWEEP_COUNT = 70
_SNAPSHOTS_PER_SEGMENT = 100

#: Draws are thinned so that they occupy about 100 MB, but not below a minimum per chain.
_MAX_RETAINED_VALUE_COUNT = 12_000_000
_MIN_RETAINED_DRAW_COUNT = 250
#: A chain that has not converged stops after this many sweeps, or this many answers times sweeps.
_MAX_SWEEP_COUNT = 50_000
_MAX_ANSWER_UPDATE_COUNT = 1e9
#: An extension aims this far above `MIN_ESS`, and multiplies the length of the chains by a factor in this range.
_ESS_MARGIN = 1.3
_EXTENSION_FACTOR_RANGE = (1.5, 4)
#: With fewer answers, a sweep mostly holds the interpreter lock, so threads add CPU time and finish no sooner.
_MIN_PARALLEL_ANSWER_COUNT = 4000


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and the smallest bulk effective sample size of a set of quantities."""

    rhat: float
    ess: float

    @classmethod
    def from_draws(cls, draws: Draws, chain_count: int) -> Convergence:
        """Diagnose the monitored quantities of `draws`."""
        return cls.from_quantities(draws.compute_monitored_quantities(), chain_count)

    @classmethod
    def from_quantities(cls, quantities: FloatArray, chain_count: int) -> Convergence:
        """Diagnose the columns of `quantities`, whose rows are draws, chain after chain."""
        rhat, ess = compute_convergence(quantities[:, find_varying_quantities(quantities)], chain_count)
        return cls(float(rhat.max()), float(ess.min())) if ess.size else cls(1.0, len(quantities))

    @property
    def is_reached(self) -> bool:
        """Whether R-hat is below `MAX_RHAT` and ESS above `MIN_ESS`."""
        return DEFAULT_RULE.is_satisfied(self)


@dataclass(frozen=True)
class StoppingRule:
    """The lengths with which chains start, and the convergence at which they stop."""

    warm_up_sweep_count: int = WARM_UP_SWEEP_COUNT
    initial_sweep_count: int = INITIAL_SWEEP_COUNT
    max_rhat: float = MAX_RHAT
    min_ess: float = MIN_ESS

    def is_satisfied(self, convergence: Convergence) -> bool:
        """Return whether `convergence` is within both limits."""
        return convergence.rhat < self.max_rhat and convergence.ess > self.min_ess


DEFAULT_RULE = StoppingRule()


@dataclass(frozen=True, eq=False)
class Posterior:
    """The result of sampling."""

    draws: Draws
    snapshots: Draws  #: a few hundred draws that include the subject effects
    chain_count: int
    sweep_count: int  #: per chain, after the warm-up


def sample_posterior(
    structure: Structure,
    study: Study,
    options: SamplerOptions,
    reference_loadings: FloatArray | None = None,
    rule: StoppingRule = DEFAULT_RULE,
) -> Posterior:
    """Sample ``options.draws`` sweeps per chain or, by default, extend the chains until they have converged.

    `reference_loadings` aligns the signs of the latent variables with those of another posterior.
    """
    check_covariates_identified(structure, study)
    run = _Run(structure, study, options, rule.warm_up_sweep_count)
    sweep_limit = compute_sweep_limit(study.answers.size)
    target_sweep_count = options.draws or rule.initial_sweep_count
    while True:
        run.extend_chains(target_sweep_count)
        draws = run.collect_draws()
        reference = compute_reference_loadings(draws) if reference_loadings is None else reference_loadings
        draws = align_draws(draws, reference)
        if options.draws is not None or run.sweep_count >= sweep_limit:
            break
        convergence = Convergence.from_draws(draws, options.chains)
        if rule.is_satisfied(convergence):
            break
        target_sweep_count = min(estimate_required_sweeps(run.sweep_count, convergence), sweep_limit + run.thinning)
    return Posterior(draws, align_draws(run.collect_snapshots(), reference), options.chains, run.sweep_count)


def compute_sweep_limit(answer_count: int) -> int:
    """Compute the number of sweeps after which a chain stops although it has not converged."""
    return max(min(_MAX_SWEEP_COUNT, int(_MAX_ANSWER_UPDATE_COUNT / answer_count)), 2 * INITIAL_SWEEP_COUNT)


def estimate_required_sweeps(sweep_count: int, convergence: Convergence) -> int:
    """Estimate the length at which chains converge that have reached `convergence` in `sweep_count` sweeps."""
    return int(sweep_count * np.clip(_ESS_MARGIN * MIN_ESS / convergence.ess, *_EXTENSION_FACTOR_RANGE))


def sample_short_chain(
    structure: Structure, study: Study, draw_count: int, rng: np.random.Generator, thinning: int = 1
) -> Draws:
    """Sample one short chain in the calling thread, for the many fits of a simulation."""
    chain = Chain(structure, study, rng)
    chain.warm_up(_SHORT_WARM_UP_SWEEP_COUNT)
    draws = chain.unpack_draws(chain.sample_parameters(draw_count, thinning))
    return align_draws(draws, compute_reference_loadings(draws))


class _Run:
    """Warmed-up chains and the draws that are retained from them."""

    def __init__(self, structure: Structure, study: Study, options: SamplerOptions, warm_up_sweep_count: int) -> None:
        def start_chain(_: int, rng: np.random.Generator) -> Chain:
            chain = Chain(structure, study, rng)
            chain.warm_up(warm_up_sweep_count)
            return chain

        is_small = study.answers.size < _MIN_PARALLEL_ANSWER_COUNT
        self.jobs = 1 if options.jobs is None and is_small else options.jobs
        self.chains = map_parallel(
            start_chain, range(options.chains), seed=options.seed, jobs=self.jobs, label="Warming up"
        )
        self.parameter_count = len(self.chains[0].parameter_buffer)
        self.sweep_count = 0
        self.thinning = 1
        self.packed_draws: FloatArray = np.empty((options.chains, 0, self.parameter_count))
        self.snapshots: list[list[FloatArray]] = [[] for _ in self.chains]
        self.subject_effects: list[list[FloatArray]] = [[] for _ in self.chains]

    def extend_chains(self, target_sweep_count: int) -> None:
        """Run each chain up to `target_sweep_count` sweeps, doubling the thinning as memory requires."""
        capacity = _MAX_RETAINED_VALUE_COUNT // (len(self.chains) * self.parameter_count)
        while target_sweep_count > max(capacity, _MIN_RETAINED_DRAW_COUNT) * self.thinning:
            self.packed_draws = self.packed_draws[:, 1::2]
            self.thinning *= 2
        draw_count = max((target_sweep_count - self.sweep_count) // self.thinning, 1)

        def sample_segment(chain: Chain, _: np.random.Generator) -> Segment:
            return chain.sample_segment(draw_count, self.thinning, _SNAPSHOTS_PER_SEGMENT)

        segments = map_parallel(sample_segment, self.chains, jobs=self.jobs, label="Sampling")
        new_draws = np.stack([segment.draws for segment in segments])
        self.packed_draws = np.concatenate([self.packed_draws, new_draws], axis=1)
        self.sweep_count += draw_count * self.thinning
        for chain_index, segment in enumerate(segments):
            self.snapshots[chain_index].append(segment.snapshots)
            self.subject_effects[chain_index].append(segment.subject_effects)

    def collect_draws(self) -> Draws:
        """Collect the retained draws, chain after chain."""
        return self.chains[0].unpack_draws(self.packed_draws.reshape(-1, self.parameter_count))

    def collect_snapshots(self) -> Draws:
        """Collect the draws that include the subject effects, chain after chain."""
        snapshots = np.concatenate([part for chain_parts in self.snapshots for part in chain_parts])
        subject_effects = np.concatenate([part for chain_parts in self.subject_effects for part in chain_parts])
        return self.chains[0].unpack_draws(snapshots, subject_effects)
