"""Standard errors and intervals for clustered data, where a subject or a content is the independent unit.

The three estimators differ in what they need: influence values, leave-one-cluster-out estimates, or a statistic of
per-cluster sums. Each gives a standard error with ``cluster_count - 1`` degrees of freedom for `compute_t_interval`.
"""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.groups import renumber_groups, sum_by_group

BOOTSTRAP_RESAMPLE_COUNT = 2000
#: More clusters than this are pooled at random, which bounds memory and leaves the standard error unbiased.
MAX_BOOTSTRAP_CLUSTER_COUNT = 2000


def compute_cluster_robust_error(influence: FloatArray, cluster_ids: IntArray) -> tuple[float, int]:
    """Compute the sandwich standard error of an estimate whose error is the sum of the rows' `influence`.

    Return the standard error, with the correction ``G / (G - 1)`` for G clusters, and its degrees of freedom.
    """
    cluster_sums = sum_by_group(influence, renumber_groups(cluster_ids))
    cluster_count = len(cluster_sums)
    variance = np.sum(cluster_sums**2) * cluster_count / max(cluster_count - 1, 1)
    return float(np.sqrt(variance)), cluster_count - 1


def compute_jackknife_error(leave_one_out_estimates: FloatArray) -> FloatArray:
    """Compute the jackknife standard error from estimates that each omit one cluster, along the first axis."""
    degrees_of_freedom = len(leave_one_out_estimates) - 1
    return np.asarray(np.sqrt(degrees_of_freedom * leave_one_out_estimates.var(axis=0)))


class ClusterBootstrap:
    """Resamples of whole clusters, shared by several statistics so that their differences are paired.

    Percentile intervals from a few clusters are too narrow. The resamples therefore give only a standard error, which
    is corrected for the number of clusters and used with Student's t.
    """

    def __init__(self, cluster_ids: IntArray, seed: int) -> None:
        rng = np.random.default_rng(seed)
        if cluster_ids.max() >= MAX_BOOTSTRAP_CLUSTER_COUNT:
            cluster_ids = (rng.permutation(cluster_ids.max() + 1) % MAX_BOOTSTRAP_CLUSTER_COUNT)[cluster_ids]
        cluster_sizes = np.bincount(cluster_ids)
        cluster_count = len(cluster_sizes)
        self.degrees_of_freedom = cluster_count - 1
        self._cluster_ids = cluster_ids
        self._resampled_ids = rng.integers(cluster_count, size=(BOOTSTRAP_RESAMPLE_COUNT, cluster_count))
        self._row_counts = cluster_sizes[self._resampled_ids].sum(axis=1)

    def resample_mean(self, values: FloatArray) -> FloatArray:
        """Compute the mean of the per-row `values` in each resample."""
        cluster_sums = sum_by_group(values, self._cluster_ids)
        means: FloatArray = cluster_sums[self._resampled_ids].sum(axis=1) / self._row_counts
        return means

    def compute_standard_error(self, resampled_statistic: FloatArray) -> float:
        """Compute the standard error of a statistic from its value in each resample."""
        correction = np.sqrt((self.degrees_of_freedom + 1) / self.degrees_of_freedom)
        return float(resampled_statistic.std() * correction)
