"""Cross-validation folds that keep each group of rows in one fold."""

import heapq

import numpy as np

from qoelab.core.arrays import IntArray, NumericArray
from qoelab.core.stats.groups import compute_group_means, renumber_groups


def assign_group_folds(
    group_ids: IntArray, fold_count: int, rng: np.random.Generator, *, stratify_by: NumericArray | None = None
) -> IntArray:
    """Assign each row to a fold. With fewer groups than `fold_count`, each group is a fold.

    By default the folds have nearly equal numbers of rows. With `stratify_by`, they have nearly equal numbers of
    groups, and each covers the range of the groups' mean values.
    """
    group_indices = renumber_groups(group_ids)
    if stratify_by is None:
        group_folds = _balance_fold_sizes(np.bincount(group_indices), fold_count, rng)
    else:
        group_means = compute_group_means(stratify_by, group_indices)
        group_order = np.lexsort((rng.random(len(group_means)), group_means))
        group_folds = np.argsort(group_order) % fold_count
    return group_folds[group_indices]


def has_split_group(fold_ids: IntArray, group_ids: IntArray) -> bool:
    """Test whether any group has rows in more than one fold."""
    last_fold_by_group = np.empty(group_ids.max() + 1, dtype=fold_ids.dtype)
    last_fold_by_group[group_ids] = fold_ids
    return bool((last_fold_by_group[group_ids] != fold_ids).any())


def _balance_fold_sizes(group_sizes: IntArray, fold_count: int, rng: np.random.Generator) -> IntArray:
    """Add each group, from the largest to the smallest, to the fold that has the fewest rows."""
    shuffled_groups = rng.permutation(len(group_sizes))
    groups_by_size = shuffled_groups[np.argsort(-group_sizes[shuffled_groups], kind="stable")]
    fold_heap = [(0, fold) for fold in range(min(fold_count, len(group_sizes)))]
    group_folds = np.empty(len(group_sizes), dtype=np.int64)
    for group in groups_by_size.tolist():
        row_count, fold = fold_heap[0]
        group_folds[group] = fold
        heapq.heapreplace(fold_heap, (row_count + int(group_sizes[group]), fold))
    return group_folds
