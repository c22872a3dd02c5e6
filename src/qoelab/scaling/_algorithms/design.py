"""Complete, balanced designs, and the precision that they are expected to give.

A stimulus is a flat index into the grid of all combinations of levels, whose shape is `level_counts`.
"""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.stats.groups import sum_by_group
from qoelab.core.stats.inference import Z_CRITICAL_VALUE
from qoelab.scaling._algorithms.design_matrix import DesignMatrix
from qoelab.scaling._algorithms.scale_model import (
    INTERVAL_SIGNS,
    build_interval_terms,
    build_pair_signs,
    index_parameters,
)
from qoelab.scaling._kernels import compute_covariance, has_full_rank

#: A design whose widest interval exceeds this, in units of the decision noise, does not identify the scale.
_MAX_HALF_WIDTH = 1e4


def enumerate_comparisons(stimulus_count: int, stimuli_per_trial: int) -> IntArray:
    """List every combination of `stimuli_per_trial` stimuli, each in increasing order."""
    combinations = list(itertools.combinations(range(stimulus_count), stimuli_per_trial))
    return np.array(combinations, dtype=np.intp).reshape(-1, stimuli_per_trial)


def build_comparison_terms(comparisons: IntArray, level_counts: Sequence[int]) -> tuple[IntArray, IntArray, BoolArray]:
    """Return the `terms`, `signs` and `is_origin` of the additive `ScaleModel` of `comparisons`."""
    offsets = np.cumsum([0, *level_counts[:-1]])
    is_origin = np.isin(np.arange(sum(level_counts)), offsets)
    if comparisons.shape[1] > 2:
        return build_interval_terms(comparisons), INTERVAL_SIGNS, is_origin
    level_indices = np.unravel_index(comparisons, level_counts)
    terms = np.hstack([indices + offset for indices, offset in zip(level_indices, offsets, strict=True)])
    return terms, build_pair_signs(len(level_counts)), is_origin


@dataclass(frozen=True, eq=False)
class PlannedScale:
    """A list of comparisons that is presented cyclically, and the scale that is expected to answer them."""

    design: DesignMatrix
    beta: FloatArray

    @classmethod
    def from_spans(cls, comparisons: IntArray, level_counts: Sequence[int], spans: Sequence[float]) -> PlannedScale:
        """Assume that each scale rises linearly to its span. Raise `InputError` if it is not identified."""
        terms, signs, is_origin = build_comparison_terms(comparisons, level_counts)
        scales = [np.linspace(0, span, level_count) for span, level_count in zip(spans, level_counts, strict=True)]
        beta: FloatArray = np.concatenate(scales)[~is_origin]
        plan = cls(DesignMatrix.from_terms(index_parameters(is_origin)[terms], signs, len(beta)), beta)
        if not plan.compute_max_half_width(len(comparisons)) < _MAX_HALF_WIDTH:
            raise InputError(
                t"These comparisons would not determine the scale. Give more {Option('levels')}, or a smaller "
                t"{Option('span')}."
            )
        return plan

    def compute_max_half_width(self, trial_count: int) -> float:
        """Compute the half-width of the widest interval after the first `trial_count` trials; inf if there is none."""
        trial_rows = self.design.trial_rows
        cycle_count, remainder = divmod(trial_count, len(trial_rows))
        row_counts = sum_by_group(float(cycle_count) + (np.arange(len(trial_rows)) < remainder), trial_rows)
        if not has_full_rank(self.design.csr_arrays, row_counts, len(self.beta)):
            return math.inf
        covariance = compute_covariance(self.design.csr_arrays, row_counts, self.beta, False, 0.0)
        return Z_CRITICAL_VALUE * math.sqrt(covariance.diagonal().max())

    def count_required_trials(self, half_width: float) -> int:
        """Find the smallest number of trials after which no interval is wider than `half_width`."""
        cycle_length = len(self.design.trial_rows)
        cycle_count = math.ceil((self.compute_max_half_width(cycle_length) / half_width) ** 2)
        completed_count = (cycle_count - 1) * cycle_length

        def is_sufficient(remainder: int) -> bool:
            return self.compute_max_half_width(completed_count + remainder) <= half_width

        return completed_count + bisect.bisect_left(range(cycle_length), True, key=is_sufficient)


def order_in_rounds(comparisons: IntArray, rng: np.random.Generator) -> IntArray:
    """Order `comparisons` as a round-robin tournament, so that any first part has each stimulus about equally often."""
    stimulus_count = int(comparisons.max()) + 1
    shuffled = rng.permutation(comparisons)
    round_ids = rng.permutation(stimulus_count)[shuffled].sum(axis=1) % stimulus_count
    ordered: IntArray = shuffled[np.argsort(round_ids, kind="stable")]
    return ordered


def mirror_comparisons(comparisons: IntArray) -> IntArray:
    """Exchange the first and the second alternative: two stimuli, or two intervals."""
    return comparisons[:, [2, 3, 0, 1]] if comparisons.shape[1] == 4 else comparisons[:, ::-1]


def schedule_trials(comparisons: IntArray, subject_count: int, repeat_count: int, rng: np.random.Generator) -> IntArray:
    """List every comparison once for each subject and repeat, in random order and with balanced positions."""
    block_count = subject_count * repeat_count
    order = rng.permuted(np.tile(np.arange(len(comparisons)), (block_count, 1)), axis=1)
    # The parity rule gives each stimulus both positions equally often within a repeat, and the next repeat inverts it.
    # The stimuli are renumbered at random for it, or the position would correlate with the level of a dimension.
    renumbered = rng.permutation(int(comparisons.max()) + 1)[comparisons]
    comparison_parity = renumbered.sum(axis=1) + (renumbered[:, 0] > renumbered[:, -1])
    block_parity = np.add.outer(np.arange(subject_count), np.arange(repeat_count)).reshape(-1, 1)
    is_mirrored = ((comparison_parity[order] + block_parity) % 2 == 1).ravel()
    trials: IntArray = comparisons[order.ravel()]
    trials[is_mirrored] = mirror_comparisons(trials[is_mirrored])
    return trials


def schedule_partial_repeats(
    comparisons: IntArray, subject_count: int, trials_per_subject: int, rng: np.random.Generator
) -> IntArray:
    """Deal the cyclic list of `comparisons` out to the subjects, and shuffle each subject's repeats."""
    cycle_ids, comparison_ids = np.divmod(np.arange(subject_count * trials_per_subject), len(comparisons))
    is_mirrored = (_balance_positions(comparisons)[comparison_ids] + cycle_ids) % 2 == 1
    trials: IntArray = comparisons[comparison_ids]
    trials[is_mirrored] = mirror_comparisons(trials[is_mirrored])
    subject_ids, trial_indices = np.divmod(np.arange(len(trials)), trials_per_subject)
    return trials[np.lexsort((rng.random(len(trials)), trial_indices // len(comparisons), subject_ids))]


def _balance_positions(comparisons: IntArray) -> BoolArray:
    """Decide in turn whether to mirror each comparison, so that every stimulus is first about as often as second."""
    side_size = comparisons.shape[1] // 2
    first_excess = [0] * (int(comparisons.max()) + 1)
    is_mirrored = np.zeros(len(comparisons), dtype=bool)
    for index, stimuli in enumerate(comparisons.tolist()):
        sides = list(zip(stimuli[:side_size], stimuli[-side_size:], strict=True))
        imbalance = sum(first_excess[first] - first_excess[second] for first, second in sides)
        is_mirrored[index] = imbalance > 0 or (imbalance == 0 and index % 2 == 1)
        change = -1 if is_mirrored[index] else 1
        for first, second in sides:
            first_excess[first] += change
            first_excess[second] -= change
    return is_mirrored
