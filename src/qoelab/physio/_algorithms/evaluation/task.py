"""The labelled trials of one factor, with their folds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.stats.splitters import has_split_group

#: The fold of the trials that are never in a test set.
TRAINING_ONLY_FOLD = -1

#: Fewer clusters give no usable standard error.
MIN_CLUSTER_COUNT = 3


@dataclass(frozen=True, eq=False)
class ClassificationTask:
    """The usable trials that have a rating for one factor. Each array has an element for each of those trials."""

    name: str
    classes: tuple[str, ...]
    rows: IntArray  #: in the table of trials
    y: IntArray
    fold_ids: IntArray
    group_ids: IntArray  #: trials of one group are always in the same fold
    subject_ids: IntArray
    stimulus_ids: IntArray | None

    @property
    def class_count(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @cached_property
    def is_tested(self) -> BoolArray:
        """Whether each trial gets an out-of-fold prediction."""
        return np.asarray(self.fold_ids != TRAINING_ONLY_FOLD)

    @cached_property
    def has_split_subject(self) -> bool:
        """Whether a subject is in both a training set and its test set."""
        return has_split_group(self.fold_ids, self.subject_ids)

    @cached_property
    def cluster_ids(self) -> IntArray:
        """The independent units of the confidence intervals: subjects, unless there are too few."""
        if self.has_split_subject and len(np.unique(self.subject_ids)) >= MIN_CLUSTER_COUNT:
            return self.subject_ids
        return self.group_ids

    def build_test_masks(self) -> dict[int, BoolArray]:
        """Build the mask of the test set of each fold."""
        return {int(fold): self.fold_ids == fold for fold in np.unique(self.fold_ids[self.is_tested])}
