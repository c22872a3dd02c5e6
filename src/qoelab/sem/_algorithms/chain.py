"""One Markov chain: its initial state, and the draws of its sweeps."""

import itertools
import math
from abc import ABC, abstractmethod
from typing import NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.kernels.normal import INFINITE_THRESHOLD
from qoelab.core.validation import MAX_SEED
from qoelab.sem._algorithms.constraint_plan import ConstraintLayout
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Study, compute_cumulative_proportions
from qoelab.sem._algorithms.sweep import Sweep
from qoelab.sem._kernels.constraints import set_dependent_parameters
from qoelab.sem._kernels.priors import SHIFT_SD
from qoelab.sem._kernels.rows import seed_kernels
from qoelab.sem._kernels.state import (
    CORRELATION_MOVE,
    INTERCEPT,
    MEDIATOR_LOADING,
    MULTIPLIER,
    NO_PRIOR,
    PATH_MOVE,
    SCALE_MOVE,
    ChainData,
    ChainState,
    Priors,
    Strata,
)

_BURN_IN_SWEEP_COUNT = 30
#: The SD of a latent response whose loading is about 1.
_INITIAL_RESPONSE_SD = 1.4
#: Overdispersed initial loadings let R-hat detect a chain that has not converged.
_INITIAL_LOADING_RANGE = (0.4, 1.4)
_INITIAL_PATH = 0.2


class Segment(NamedTuple):
    """Consecutive draws of one chain, as rows of packed parameters."""

    draws: FloatArray
    snapshots: FloatArray  #: the evenly spaced draws whose subject effects are retained
    subject_effects: FloatArray


class Sampler(ABC):
    """A Markov chain whose state is updated in sweeps."""

    rng: np.random.Generator

    @abstractmethod
    def run_sweep(self, is_burn_in: bool) -> None:
        """Update every parameter once."""

    @abstractmethod
    def pack_parameters(self) -> FloatArray:
        """Return the current parameters as one vector, which may be a view of the state."""

    def warm_up(self, sweep_count: int) -> None:
        """Approach the posterior with a permissive acceptance rule, then discard `sweep_count` exact sweeps."""
        self.sample_parameters(1, _BURN_IN_SWEEP_COUNT, is_burn_in=True)
        self.sample_parameters(1, sweep_count)

    def sample_parameters(self, draw_count: int, thinning: int, *, is_burn_in: bool = False) -> FloatArray:
        """Sample `draw_count` rows of packed parameters, with `thinning` sweeps for each."""
        draws = np.empty((draw_count, len(self.pack_parameters())))
        seed_kernels(int(self.rng.integers(MAX_SEED + 1)))
        for draw in draws:
            for _ in range(thinning):
                self.run_sweep(is_burn_in)
            draw[:] = self.pack_parameters()
        return draws


class Chain(Sampler):
    """The chain of one group. Its parameters are views of one buffer. `priors` is set for a joint model."""

    def __init__(
        self, structure: Structure, study: Study, rng: np.random.Generator, priors: Priors | None = None
    ) -> None:
        self.structure = structure
        self.study = study
        self.rng = rng
        self.shapes = _list_parameter_shapes(structure, study)
        self.parameter_buffer = np.zeros(sum(map(math.prod, self.shapes)))
        buffer_indices = self._unpack_parameters(np.arange(len(self.parameter_buffer), dtype=np.int64))
        layout = ConstraintLayout(structure, study, buffer_indices[:3], len(self.parameter_buffer))
        self.plan = layout.build_plan()
        shift_sds = np.full(structure.latent_count, SHIFT_SD)
        priors = priors or Priors(study.category_counts, shift_sds, structure.count_dependent_loadings())
        self.data = _build_chain_data(structure, study, layout, priors)
        self.state = ChainState._make(
            [
                *self._unpack_parameters(self.parameter_buffer),
                np.zeros((study.subject_ids.max() + 1, structure.latent_count)),
                np.zeros(study.answers.shape),
            ]
        )
        _initialize_chain_state(self.state, structure, study, rng)
        if structure.constraints:
            _orient_initial_state(self.state, structure, study)
            set_dependent_parameters(self.plan, self.parameter_buffer)
        self.sweep = Sweep(self.data, self.state, rng)

    @override
    def run_sweep(self, is_burn_in: bool) -> None:
        if len(self.plan.additive_indices):
            self.sweep.update_constrained_parameters(self.plan, self.parameter_buffer)
        self.sweep.update_parameters(is_burn_in)

    @override
    def pack_parameters(self) -> FloatArray:
        return self.parameter_buffer

    def sample_segment(self, draw_count: int, thinning: int, max_snapshot_count: int) -> Segment:
        """Sample as `sample_parameters` does, and retain the subject effects of some draws."""
        boundaries = np.unique(np.linspace(0, draw_count, max_snapshot_count + 1).astype(int))
        draws = np.empty((draw_count, len(self.parameter_buffer)))
        subject_effects = np.empty((len(boundaries) - 1, *self.state.subject_effects.shape))
        for snapshot_index, (start, stop) in enumerate(itertools.pairwise(boundaries)):
            draws[start:stop] = self.sample_parameters(stop - start, thinning)
            subject_effects[snapshot_index] = self.state.subject_effects
        return Segment(draws, draws[boundaries[1:] - 1], subject_effects)

    def unpack_draws(self, packed_draws: FloatArray, subject_effects: FloatArray | None = None) -> Draws:
        """Convert rows of packed parameters, of this or an equivalent chain, to `Draws`."""
        if subject_effects is None:
            subject_effects = np.empty((len(packed_draws), 0, self.structure.latent_count))
        parameters = [*self._unpack_parameters(packed_draws), subject_effects]
        return Draws(self.structure, self.study, *parameters)

    def _unpack_parameters[Scalar: np.generic](self, packed: NDArray[Scalar]) -> list[NDArray[Scalar]]:
        offsets = np.cumsum([math.prod(shape) for shape in self.shapes])
        parts = np.split(packed, offsets[:-1], axis=-1)
        return [part.reshape(*packed.shape[:-1], *shape) for part, shape in zip(parts, self.shapes, strict=True)]


def count_threshold_columns(category_counts: IntArray) -> int:
    """Count the columns of a threshold matrix, including the two infinite limits."""
    return max(int(category_counts.max()), MULTIPLIER + 1) + 1


def _list_parameter_shapes(structure: Structure, study: Study) -> list[tuple[int, ...]]:
    """List the shapes of the fields of `ChainState`, from the loadings to the subject precision."""
    square_shape = (structure.latent_count, structure.latent_count)
    shift_shape = (len(study.conditions), structure.latent_count)
    threshold_shape = (len(study.items), count_threshold_columns(study.category_counts))
    return [
        structure.loading_mask.shape,
        threshold_shape,
        structure.path_mask.shape,
        square_shape,
        shift_shape,
        shift_shape,
        square_shape,
    ]


def _build_chain_data(structure: Structure, study: Study, layout: ConstraintLayout, priors: Priors) -> ChainData:
    # The shifts would be confounded with a condition-level covariate; `align_draws` recovers its effect from them.
    covariates = np.where(study.condition_level_mask, study.covariate_deviations, study.covariate_values)
    moderator_values, stratum_ids = study.strata
    return ChainData(
        answers=study.answers,
        category_counts=study.category_counts,
        loading_mask=np.ascontiguousarray(structure.loading_mask),
        moves=layout.filter_structural_moves(_list_structural_moves(structure, study, priors)),
        condition_ids=study.condition_ids,
        subject_ids=study.subject_ids,
        covariates=np.ascontiguousarray(covariates),
        has_held_loadings=layout.has_held_loadings,
        has_held_multiplier=layout.has_held_multiplier,
        stratum_ids=stratum_ids,
        strata=Strata(np.bincount(stratum_ids).astype(float), moderator_values, structure.moderated_causes),
        priors=priors,
    )


def _list_structural_moves(structure: Structure, study: Study, priors: Priors) -> IntArray:
    latent_count = structure.latent_count
    moves: list[tuple[int, int, int, int]] = []
    for effect, cause_mask in enumerate(structure.path_mask):
        causes = np.flatnonzero(cause_mask).tolist()
        latent_causes = [cause for cause in causes if cause < latent_count]
        moves += [(PATH_MOVE, effect, cause, cause) for cause in causes]
        moves += [(PATH_MOVE, effect, first, second) for first, second in itertools.combinations(latent_causes, 2)]
    moves += [(CORRELATION_MOVE, row, column, 0) for row, column in np.argwhere(structure.correlation_mask)]
    # A scale move multiplies the incoming paths and the shifts, and divides the outgoing paths and the loadings. The
    # subject term stands for the determinant that `compute_log_prior` omits.
    multiplied_counts = structure.path_mask.sum(axis=1) + len(study.conditions)
    divided_counts = structure.path_mask.sum(axis=0) @ structure.cause_mask
    divided_counts += structure.loading_mask[priors.category_counts != NO_PRIOR].sum(axis=0)
    exponents = multiplied_counts - divided_counts - (latent_count + 1) * study.has_subjects
    moves += [(SCALE_MOVE, latent, exponent, 0) for latent, exponent in enumerate(exponents)]
    return np.array(moves, dtype=np.int64)


def _initialize_chain_state(state: ChainState, structure: Structure, study: Study, rng: np.random.Generator) -> None:
    masked_answers = np.ma.masked_invalid(study.answers)
    deviations = masked_answers - masked_answers.mean(axis=1)[:, None]
    standard_scores = (deviations / (masked_answers.std(axis=1)[:, None] + 1e-9)).filled(0)
    state.responses[:] = _INITIAL_RESPONSE_SD * standard_scores
    state.loadings[:] = _draw_initial_loadings(structure, standard_scores, rng)
    state.residual_correlation[:] = np.eye(structure.latent_count)
    state.subject_precision[:] = np.eye(structure.latent_count)
    state.thresholds[:, 0] = -INFINITE_THRESHOLD
    state.thresholds[:, 1:] = INFINITE_THRESHOLD
    for thresholds, codes, category_count in zip(state.thresholds, study.answers, study.category_counts, strict=True):
        if category_count:
            proportions = compute_cumulative_proportions(codes, category_count, pseudocount=0.5)
            thresholds[1:category_count] = _INITIAL_RESPONSE_SD * special.ndtri(proportions)
        else:
            thresholds[MULTIPLIER] = _INITIAL_RESPONSE_SD / np.nanstd(codes)
            thresholds[INTERCEPT] = -thresholds[MULTIPLIER] * np.nanmean(codes)


def _orient_initial_state(state: ChainState, structure: Structure, study: Study) -> None:
    """Prepare a state for constraints, which can depend on the signs of the constructs and divide by paths."""
    marker_loadings = state.loadings[structure.marker_indices, np.arange(structure.latent_count)]
    state.loadings[:] *= np.where(marker_loadings < 0, -1, 1)
    state.paths[:, : structure.latent_count] = _INITIAL_PATH * structure.path_mask[:, : structure.latent_count]
    for constraint in structure.constraints:
        for symbol in constraint.value.exponents:
            if symbol[0] == "path":
                state.paths[structure.locate_symbol(symbol)] = _INITIAL_PATH
    for item_index in np.flatnonzero(structure.mediator_mask.any(axis=1)):
        threshold_stop = study.category_counts[item_index] or MULTIPLIER + 1
        state.thresholds[item_index, 1:threshold_stop] *= MEDIATOR_LOADING / _INITIAL_RESPONSE_SD
        state.responses[item_index] *= MEDIATOR_LOADING / _INITIAL_RESPONSE_SD


def _draw_initial_loadings(structure: Structure, standard_scores: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Draw loadings with the signs of the first principal component of each latent variable's items."""
    loading_mask = structure.loading_mask
    loading_counts = np.maximum(loading_mask.sum(axis=1, keepdims=True), 1)
    loadings: FloatArray = loading_mask * rng.uniform(*_INITIAL_LOADING_RANGE, size=loading_mask.shape) / loading_counts
    for latent_index, item_mask in enumerate(loading_mask.T):
        if item_mask.any():
            item_scores = standard_scores[item_mask]
            component = np.linalg.eigh(item_scores @ item_scores.T).eigenvectors[:, -1]
            loadings[item_mask, latent_index] *= np.where(component < 0, -1, 1)
    return loadings
