"""How much of a column's variance lies between groups, and how far a learner should therefore shrink it."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray

#: In groups of this size, a column that varies only between groups has its variance halved.
_HALVING_GROUP_SIZE = 5
_MAX_GROUP_SIZE = 100


def compute_intraclass_correlations(Z: FloatArray, group_ids: IntArray) -> FloatArray:
    """Estimate the fraction of each column's variance that the rows of a group share; 0 if no group has two rows."""
    row_count = len(group_ids)
    group_sizes = np.maximum(np.bincount(group_ids), 1)
    group_count = np.count_nonzero(np.bincount(group_ids))
    if group_count == row_count:
        return np.zeros(Z.shape[1])
    group_means = np.column_stack([np.bincount(group_ids, column) / group_sizes for column in Z.T])
    within_variances = ((Z - group_means[group_ids]) ** 2).sum(axis=0) / (row_count - group_count)
    correlations: FloatArray = np.clip(1 - within_variances / (Z.var(axis=0, ddof=1) + 1e-12), 0, 1)
    return correlations


def compute_mean_group_size(group_ids: IntArray) -> float:
    """Compute the mean number of rows in a group, up to `_MAX_GROUP_SIZE`."""
    return float(min(len(group_ids) / np.count_nonzero(np.bincount(group_ids)), _MAX_GROUP_SIZE))


def compute_feature_shrinkage(Z: FloatArray, group_ids: IntArray) -> FloatArray:
    """Compute a factor of at most 1 that shrinks each column by its intraclass correlation.

    A column that varies mainly between groups, such as PSNR across contents, has about as many independent values as
    there are groups.
    """
    relative_group_size = compute_mean_group_size(group_ids) / _HALVING_GROUP_SIZE
    return 1 / np.sqrt(1 + compute_intraclass_correlations(Z, group_ids) * relative_group_size)
