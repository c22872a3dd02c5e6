"""Group folds and clustered standard errors, against their closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab.core.stats.clustered import ClusterBootstrap, compute_cluster_robust_error, compute_jackknife_error
from qoelab.core.stats.splitters import assign_group_folds, has_split_group


@given(st.lists(st.integers(0, 30), min_size=1, max_size=200), st.integers(2, 8), st.booleans())
def test_folds_keep_groups_whole_and_none_is_empty(group_list, fold_count, is_stratified):
    group_ids = np.array(group_list)
    stratify_by = group_ids % 3 if is_stratified else None
    fold_ids = assign_group_folds(group_ids, fold_count, np.random.default_rng(0), stratify_by=stratify_by)
    assert not has_split_group(fold_ids, group_ids)
    assert set(fold_ids) == set(range(min(fold_count, len(set(group_list)))))


def test_three_estimators_give_the_standard_error_of_equal_clusters():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20, 1)) + rng.normal(size=(20, 5))
    cluster_ids = np.repeat(np.arange(20), 5)
    expected = values.mean(axis=1).std(ddof=1) / np.sqrt(20)

    influence = (values - values.mean()).ravel() / values.size
    assert compute_cluster_robust_error(influence, cluster_ids) == (pytest.approx(expected), 19)
    leave_one_out_means = np.array([np.delete(values, index, axis=0).mean() for index in range(20)])
    assert compute_jackknife_error(leave_one_out_means) == pytest.approx(expected)
    bootstrap = ClusterBootstrap(cluster_ids, seed=0)
    assert bootstrap.compute_standard_error(bootstrap.resample_mean(values.ravel())) == pytest.approx(
        expected, rel=0.05
    )
