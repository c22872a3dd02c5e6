"""The votes of a study as parallel arrays, and the aggregates that every method needs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.ratings._algorithms.groups import divide_or_nan, renumber_ids
from qoelab.ratings._kernels.votes import merge_repeats, sum_central_powers


@dataclass(frozen=True, eq=False)
class Cells:
    """One entry per combination of a stimulus and a subject that has votes, sorted by stimulus."""

    stimulus_ids: IntArray
    subject_ids: IntArray
    means: FloatArray
    vote_counts: IntArray

    def __len__(self) -> int:
        return len(self.means)


@dataclass(frozen=True, eq=False)
class Votes:
    """One entry per vote. Without `has_subjects`, each vote has a subject ID of its own."""

    stimulus_ids: IntArray
    subject_ids: IntArray
    values: FloatArray
    stimulus_count: int
    subject_count: int
    has_subjects: bool
    scale: tuple[float, float]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def scale_width(self) -> float:
        """The distance between the ends of the scale."""
        return self.scale[1] - self.scale[0]

    @cached_property
    def counts_by_stimulus(self) -> IntArray:
        """The number of votes on each stimulus."""
        return np.bincount(self.stimulus_ids, minlength=self.stimulus_count)

    @cached_property
    def counts_by_subject(self) -> IntArray:
        """The number of votes of each subject."""
        return np.bincount(self.subject_ids, minlength=self.subject_count)

    @cached_property
    def mos(self) -> FloatArray:
        """The mean vote on each stimulus."""
        return divide_or_nan(self.sum_by_stimulus(self.values), self.counts_by_stimulus)

    @cached_property
    def central_power_sums(self) -> tuple[FloatArray, FloatArray]:
        """Each stimulus's sums of the second and of the fourth powers of the deviations from its MOS."""
        return sum_central_powers(self.stimulus_ids, self.values, self.mos)

    @property
    def sd(self) -> FloatArray:
        """The sample standard deviation of the votes on each stimulus."""
        return np.sqrt(divide_or_nan(self.central_power_sums[0], self.counts_by_stimulus - 1))

    @cached_property
    def repeat_count(self) -> int:
        """The number of votes that are not their subject's first on the stimulus."""
        return len(self) - len(self.compute_cells())

    def sum_by_stimulus(self, values: FloatArray | BoolArray) -> FloatArray:
        """Sum `values`, which has one entry per vote, over each stimulus."""
        return np.bincount(self.stimulus_ids, values, self.stimulus_count).astype(np.float64, copy=False)

    def sum_by_subject(self, values: FloatArray) -> FloatArray:
        """Sum `values`, which has one entry per vote, over each subject."""
        return np.bincount(self.subject_ids, values, self.subject_count).astype(np.float64, copy=False)

    def compute_cells(self) -> Cells:
        """Average each subject's repeated votes. The result is not cached, because it is as large as the votes."""
        return Cells(
            *merge_repeats(
                self.stimulus_ids, self.subject_ids, self.values, self.counts_by_stimulus, self.subject_count
            )
        )

    def compute_mos_errors(self) -> tuple[FloatArray, IntArray]:
        """Compute the standard error of each MOS, clustered by subject, and its degrees of freedom."""
        if not self.repeat_count:
            return self.sd / np.sqrt(np.maximum(self.counts_by_stimulus, 1)), self.counts_by_stimulus - 1
        cells = self.compute_cells()
        rater_counts = np.bincount(cells.stimulus_ids, minlength=self.stimulus_count)
        residual_sums = cells.vote_counts * (cells.means - self.mos[cells.stimulus_ids])
        square_sums = np.bincount(cells.stimulus_ids, residual_sums**2, self.stimulus_count)
        total_variances = divide_or_nan(square_sums * rater_counts, rater_counts - 1)
        return divide_or_nan(np.sqrt(total_variances), self.counts_by_stimulus), rater_counts - 1

    def exclude_subjects(self, is_excluded: BoolArray) -> Self:
        """Return the votes of the other subjects, with all IDs unchanged."""
        return self.select_votes(~is_excluded[self.subject_ids]) if is_excluded.any() else self

    def select_votes(self, is_selected: BoolArray) -> Self:
        """Return the votes for which `is_selected` is true, with all IDs unchanged."""
        return replace(
            self,
            stimulus_ids=self.stimulus_ids[is_selected],
            subject_ids=self.subject_ids[is_selected],
            values=self.values[is_selected],
        )

    def merge_stimuli(self, group_ids: IntArray) -> Self:
        """Return the votes with each group of stimuli as one stimulus. Those with the ID -1 are dropped."""
        vote_group_ids = group_ids.astype(np.int32)[self.stimulus_ids]
        merged_votes = replace(self, stimulus_ids=vote_group_ids, stimulus_count=int(group_ids.max()) + 1)
        return merged_votes.select_votes(vote_group_ids >= 0)

    def drop_unused_ids(self) -> Self:
        """Renumber the stimuli and the subjects, in order, so that every ID has a vote."""
        is_stimulus_used = self.counts_by_stimulus > 0
        is_subject_used = self.counts_by_subject > 0
        if is_stimulus_used.all() and is_subject_used.all():
            return self
        return replace(
            self,
            stimulus_ids=renumber_ids(self.stimulus_ids, is_stimulus_used),
            subject_ids=renumber_ids(self.subject_ids, is_subject_used),
            stimulus_count=int(is_stimulus_used.sum()),
            subject_count=int(is_subject_used.sum()),
        )
