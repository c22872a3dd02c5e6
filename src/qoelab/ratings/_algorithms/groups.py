"""Operations on arrays of group IDs, which are consecutive integers from 0."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray, NumericArray


def divide_or_nan(numerator: NumericArray, denominator: NumericArray) -> FloatArray:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    quotient: FloatArray = numerator / np.where(denominator > 0, denominator, np.nan)
    return quotient


def renumber_ids(ids: IntArray, is_used: BoolArray) -> IntArray:
    """Replace each of `ids` with its rank among the IDs for which `is_used` is true."""
    ranks = np.cumsum(is_used, dtype=np.int32) - 1
    return ranks[ids]


def combine_ids(first_ids: IntArray, *other_ids: IntArray, sort: bool = True) -> IntArray:
    """Assign an ID to each combination that occurs: in lexicographic order, or without `sort` by first occurrence."""
    combined_ids = first_ids
    for ids in other_ids:
        keys = combined_ids.astype(np.int64) * (int(ids.max()) + 1) + ids
        combined_ids = pd.factorize(keys, sort=sort)[0]
    return combined_ids


def find_representatives(group_ids: IntArray) -> IntArray:
    """Find the index of one member of each group."""
    indices = np.empty(int(group_ids.max()) + 1, dtype=np.intp)
    indices[group_ids] = np.arange(len(group_ids), dtype=np.int32)
    return indices


def rank_within_groups(group_ids: IntArray) -> IntArray:
    """Count, for each entry, the earlier entries of the same group."""
    group_sizes = np.bincount(group_ids)
    group_starts = np.cumsum(group_sizes) - group_sizes
    ranks = np.empty(len(group_ids), dtype=np.intp)
    ranks[np.argsort(group_ids, kind="stable")] = np.arange(len(group_ids)) - np.repeat(group_starts, group_sizes)
    return ranks
