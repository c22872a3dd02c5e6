"""Aggregation by integer group id."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, NumericArray


def renumber_groups(group_ids: IntArray) -> IntArray:
    """Map `group_ids` to consecutive integers from 0, preserving their order."""
    return np.unique(group_ids, return_inverse=True)[1]


def sum_by_group(values: NumericArray, group_ids: IntArray) -> FloatArray:
    """Sum the rows of `values` for each id from 0 to the largest of `group_ids`."""
    if values.ndim == 1:
        return np.bincount(group_ids, values).astype(np.float64, copy=False)
    sums = np.zeros((group_ids.max() + 1, *values.shape[1:]))
    np.add.at(sums, group_ids, values)
    return sums


def compute_group_means(values: NumericArray, group_ids: IntArray) -> FloatArray:
    """Average the rows of `values` for each id. An id without rows has the mean 0."""
    row_counts = np.maximum(np.bincount(group_ids), 1)
    return sum_by_group(values, group_ids) / row_counts.reshape(-1, *[1] * (values.ndim - 1))


def subtract_group_means(values: NumericArray, group_ids: IntArray) -> FloatArray:
    """Center each row of `values` on the mean of its group."""
    return values - compute_group_means(values, group_ids)[group_ids]
