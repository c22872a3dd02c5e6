"""The inner splits of nested cross-validation."""

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.stats.splitters import assign_group_folds, has_split_group

MAX_FOLD_COUNT = 200
INNER_FOLD_COUNT = 4

#: With fewer outer folds, an inner model would have too few rows; with more, there would be too many pairs.
_REUSABLE_FOLD_COUNTS = range(4, 9)


def build_inner_test_masks(
    outer_fold: int, fold_ids: IntArray, group_ids: IntArray, rng: np.random.Generator
) -> list[BoolArray]:
    """Partition the training rows of `outer_fold` into test sets, for choosing weights and interval widths.

    Where possible these are the other outer folds: the model without folds a and b then serves both, which halves
    the number of fits. If the training rows form a single group, there is no inner split.
    """
    fold_count = int(fold_ids.max()) + 1
    if fold_count in _REUSABLE_FOLD_COUNTS and not has_split_group(fold_ids, group_ids):
        return [fold_ids == fold for fold in range(fold_count) if fold != outer_fold]
    train_mask = fold_ids != outer_fold
    inner_ids = np.full(len(fold_ids), -1)
    inner_ids[train_mask] = assign_group_folds(group_ids[train_mask], INNER_FOLD_COUNT, rng)
    inner_count = int(inner_ids.max()) + 1
    return [inner_ids == fold for fold in range(inner_count)] if inner_count > 1 else []
