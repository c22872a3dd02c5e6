"""Groups of rows that no split may separate, as far as the values show them."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.predict._algorithms.evaluation import replicates

#: A vector in more of the rows, such as "no impairment", is a common condition and would not fit into one fold.
_MAX_STIMULUS_FRACTION = 0.2
#: A target with at most this many values consists of single votes, which are often equal by coincidence.
MAX_VOTE_LEVEL_COUNT = 11
#: Named groups are given up only if this fraction of the rows has copies. Different contents often have equal rows,
#: on a coarse scale or in a condition without impairment.
_MIN_COPIED_ROW_FRACTION = 0.95
_MIN_MERGED_GROUP_COUNT = 3


def factorize_rows(matrix: FloatArray) -> IntArray:
    """Assign an ID to each distinct row, in order of first occurrence. Missing values compare equal."""
    # Adding zero turns -0.0 into 0.0, which would otherwise hash differently.
    hashes = pd.util.hash_pandas_object(pd.DataFrame(matrix + 0.0), index=False)
    return pd.factorize(hashes)[0]


def count_groups(group_ids: IntArray) -> int:
    """Count the groups, which are numbered from 0 without gaps."""
    return int(group_ids.max()) + 1


def find_constant_columns(matrix: FloatArray, group_ids: IntArray) -> list[int]:
    """Find the columns that are constant within every group and vary between groups. Missing values are ignored."""
    groups = pd.DataFrame(matrix).groupby(group_ids)
    minimums = groups.min()
    is_constant = ~(groups.max() > minimums).any()
    return np.flatnonzero(is_constant & (minimums.nunique() > 1)).tolist()


def infer_stimulus_ids(matrix: FloatArray, target: FloatArray, *, is_single_category: bool) -> IntArray | None:
    """Treat the rows that have equal features, or are replicates otherwise, as ratings of one stimulus.

    Return None if no features repeat, or if the distinct feature vectors are the levels of a factor. A model can
    predict nothing for a new level of its only, categorical feature, so those levels are never stimuli.
    """
    row_count = len(matrix)
    vector_ids = factorize_rows(matrix)
    if is_single_category or count_groups(vector_ids) < replicates.MIN_STIMULUS_COUNT:
        return None
    stimulus_ids = _split_common_groups(vector_ids)
    for replicate_ids in _find_replicates(matrix, target, vector_ids):
        merged_ids = _find_connected_groups(stimulus_ids, _split_common_groups(replicate_ids))
        if np.bincount(merged_ids).max() <= _MAX_STIMULUS_FRACTION * row_count:
            stimulus_ids = merged_ids
    return stimulus_ids if count_groups(stimulus_ids) < row_count else None


def merge_duplicate_rows(matrix: FloatArray, target: FloatArray, group_ids: IntArray, *, is_named: bool) -> IntArray:
    """Merge the groups that contain copies of one row. Return `group_ids` itself if there are none.

    Parameters
    ----------
    matrix, target : ndarray
        The features and the target, which are both equal in copies.
    group_ids : ndarray
        The group of each row.
    is_named : bool
        Whether the groups come from a column. Two contents can have the same MOS in one condition by coincidence, so
        named groups are merged only if equal features usually imply an equal target.
    """
    vector_ids = factorize_rows(matrix)
    if is_named:
        vector_ids = _merge_perturbed_copies(matrix, target, vector_ids)
    if count_groups(vector_ids) == len(target):
        return group_ids
    row_ids = factorize_rows(np.column_stack([vector_ids, target]))
    is_continuous = len(np.unique(target)) > MAX_VOTE_LEVEL_COUNT
    is_repeated = np.bincount(vector_ids) > 1
    is_copied = is_repeated & (_count_targets(vector_ids, row_ids) == 1)
    if not (is_copied[is_repeated].mean() > 0.5 or (is_continuous and not is_named)):
        return group_ids
    merged_ids = _find_connected_groups(group_ids, row_ids)
    if count_groups(merged_ids) == count_groups(group_ids):
        return group_ids
    if count_groups(merged_ids) >= _MIN_MERGED_GROUP_COUNT:
        return merged_ids
    if is_named and is_copied[vector_ids].mean() < _MIN_COPIED_ROW_FRACTION:
        return group_ids
    # The groups repeat each other, so only the distinct rows are independent.
    return row_ids if count_groups(row_ids) >= _MIN_MERGED_GROUP_COUNT else group_ids


def _count_targets(vector_ids: IntArray, row_ids: IntArray) -> IntArray:
    """Count the distinct target values of each feature vector."""
    first_rows = np.unique(row_ids, return_index=True)[1]
    return np.bincount(vector_ids[first_rows])


def _find_connected_groups(group_ids: IntArray, row_ids: IntArray) -> IntArray:
    """Label the connected components of the groups, where two groups are adjacent if they share a row ID."""
    first_rows = np.unique(row_ids, return_index=True)[1]
    component_ids = replicates.label_components(group_ids, group_ids[first_rows][row_ids], count_groups(group_ids))
    return component_ids[group_ids]


def _find_replicates(matrix: FloatArray, target: FloatArray, vector_ids: IntArray) -> list[IntArray]:
    """Apply each test for replicates, and return the groupings that have enough groups to be stimuli."""
    points = replicates.standardize_columns(matrix)
    groupings = (
        _cluster_vectors(points, vector_ids),
        replicates.find_shared_value_ids(matrix),
        replicates.find_equal_target_ids(points, target),
    )
    return [ids for ids in groupings if ids is not None and count_groups(ids) >= replicates.MIN_STIMULUS_COUNT]


def _cluster_vectors(points: FloatArray, vector_ids: IntArray) -> IntArray | None:
    cluster_ids = replicates.find_cluster_ids(points[np.unique(vector_ids, return_index=True)[1]])
    return None if cluster_ids is None else cluster_ids[vector_ids]


def _merge_perturbed_copies(matrix: FloatArray, target: FloatArray, vector_ids: IntArray) -> IntArray:
    """Give nearly equal feature vectors one ID, if they usually have an equal target too."""
    points = replicates.standardize_columns(matrix)
    if replicates.find_equal_target_ids(points, target) is None:
        return vector_ids
    cluster_ids = _cluster_vectors(points, vector_ids)
    return vector_ids if cluster_ids is None else cluster_ids


def _split_common_groups(group_ids: IntArray) -> IntArray:
    """Make each row of a group that is too large to be a stimulus a group of its own."""
    row_count = len(group_ids)
    is_common = (np.bincount(group_ids) > _MAX_STIMULUS_FRACTION * row_count)[group_ids]
    return pd.factorize(np.where(is_common, -1 - np.arange(row_count), group_ids))[0]
