"""Group means with confidence intervals, shrunk towards the overall mean where a group is small."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.groups import compute_group_means, sum_by_group
from qoelab.playback._algorithms.features import OUTCOME_RATES, compute_rebuffering_ratio

LOSS_COLUMNS = ("loss_startup", "loss_stalls", "loss_picture")

#: The pooled variance counts as this many clusters in each group's own variance.
_PRIOR_CLUSTER_COUNT = 4
_BETWEEN_SD_GRID_SIZE = 80
#: From this many degrees of freedom, the series for Student's quantile is accurate to 1e-6.
_MIN_SERIES_DEGREES_OF_FREEDOM = 30
#: An F statistic above this shows that playbacks with one label resemble each other.
_MIN_CLUSTERING_F_STATISTIC = 4


def estimate_group_means(
    values: FloatArray, group_ids: IntArray, cluster_ids: IntArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return each group's mean, the cluster-robust variance of that mean, and its degrees of freedom."""
    sizes = np.bincount(group_ids)
    means = compute_group_means(values, group_ids)
    id_range = cluster_ids.max() + 1
    cell_ids, cell_keys = pd.factorize(group_ids.astype(np.int64) * id_range + cluster_ids)
    cell_groups = cell_keys // id_range
    cluster_counts = np.bincount(cell_groups)
    cell_residuals = sum_by_group(values - means[group_ids], cell_ids)
    sums_of_squares = sum_by_group(cell_residuals**2, cell_groups) * (cluster_counts / sizes) ** 2
    own_degrees = cluster_counts - 1
    pooled_variance = sums_of_squares.sum() / own_degrees.sum() if own_degrees.any() else np.var(values) or np.nan
    variances = (sums_of_squares + _PRIOR_CLUSTER_COUNT * pooled_variance) / (own_degrees + _PRIOR_CLUSTER_COUNT)
    degrees_of_freedom = own_degrees + np.clip(own_degrees.sum(), 1, _PRIOR_CLUSTER_COUNT)
    return means, np.maximum(variances / cluster_counts, 1e-12), degrees_of_freedom


def has_cluster_effect(values: FloatArray, cluster_ids: IntArray) -> bool:
    """Test by a one-way analysis of variance whether `values` differ between the clusters."""
    cluster_count = len(np.unique(cluster_ids))
    fitted = compute_group_means(values, cluster_ids)[cluster_ids]
    between_variance = np.sum((fitted - values.mean()) ** 2) / max(cluster_count - 1, 1)
    within_variance = np.sum((values - fitted) ** 2) / max(len(values) - cluster_count, 1)
    return bool(between_variance > _MIN_CLUSTERING_F_STATISTIC * within_variance)


def summarize_operator_metrics(sessions: pd.DataFrame, group_ids: IntArray) -> pd.DataFrame:
    """Compute the metrics of CTA-2066 for each group. `sessions` has the features and the outcome indicators."""
    is_measured = sessions[["stall_total_s", "duration_s"]].notna().all(axis=1)
    times = sessions[["stall_total_s", "duration_s"]].where(is_measured).groupby(group_ids).sum(min_count=1)
    metrics = pd.DataFrame(
        {
            "startup_median_s": sessions["initial_delay_s"].groupby(group_ids).median(),
            "rebuffering_ratio": compute_rebuffering_ratio(times),
        }
    )
    return metrics.join(sessions[list(OUTCOME_RATES)].groupby(group_ids).mean())


def rank_groups(
    sessions: pd.DataFrame, keys: pd.DataFrame, cluster_ids: IntArray, scale: tuple[float, float]
) -> pd.DataFrame:
    """Summarize the groups that the columns of `keys` define, the lowest MOS first."""
    grouped = keys.groupby([keys[name] for name in keys])
    group_ids = grouped.ngroup().to_numpy()
    sizes = grouped.size()
    is_scored = sessions["mos"].notna().to_numpy()
    scored_ids, scored_groups = pd.factorize(group_ids[is_scored], sort=True)
    scores = _estimate_scores(sessions["mos"].to_numpy()[is_scored], scored_ids, cluster_ids[is_scored], scale)
    scores = scores.set_axis(scored_groups).reindex(range(len(sizes)))
    is_below_average = scores.pop("below_average").eq(True)
    ranking = pd.DataFrame({"playbacks": sizes.to_numpy()}).join(scores)
    ranking = ranking.join(sessions[list(LOSS_COLUMNS)].groupby(group_ids).mean())
    ranking = ranking.assign(below_average=is_below_average).join(summarize_operator_metrics(sessions, group_ids))
    ranking.index = sizes.index.set_names([f"{name}_input" if name in ranking else name for name in keys])
    return ranking.reset_index().sort_values("mos", kind="stable", ignore_index=True)


def _estimate_scores(
    mos: FloatArray, group_ids: IntArray, cluster_ids: IntArray, scale: tuple[float, float]
) -> pd.DataFrame:
    means, variances, degrees_of_freedom = estimate_group_means(mos, group_ids, cluster_ids)
    estimates = means
    if len(means) < len(mos):
        estimates, variances = _shrink_means(means, variances)
    half_widths = _compute_critical_values(degrees_of_freedom) * np.sqrt(variances)
    return pd.DataFrame(
        {
            "mos": estimates,
            "ci_low": (estimates - half_widths).clip(*scale),
            "ci_high": (estimates + half_widths).clip(*scale),
            "mean": means,
            "below_average": estimates + half_widths < mos.mean(),
        }
    )


def _shrink_means(means: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute posterior means and variances in a normal hierarchy, with a flat prior on the SD between groups."""
    if len(means) < 3 or not np.ptp(means) > 0:
        return means, variances

    def condition_on(between_sd: float) -> tuple[float, FloatArray, FloatArray]:
        """Return the log marginal likelihood, and each group's posterior shift and variance."""
        precisions = 1 / (variances + between_sd**2)
        deviations = means - precisions @ means / precisions.sum()
        shrinkage = variances * precisions
        log_likelihood = (np.log(precisions).sum() - np.log(precisions.sum()) - precisions @ deviations**2) / 2
        return log_likelihood, -shrinkage * deviations, variances * (1 - shrinkage) + shrinkage**2 / precisions.sum()

    grid = means.std() * np.geomspace(0.01, 10, _BETWEEN_SD_GRID_SIZE)
    log_weights = np.array([condition_on(between_sd)[0] for between_sd in grid]) + np.log(grid)
    weights = np.exp(log_weights - log_weights.max())
    mean_shift = np.zeros(len(means))
    second_moment = np.zeros(len(means))
    for weight, between_sd in zip(weights / weights.sum(), grid, strict=True):
        _, shift, variance = condition_on(between_sd)
        mean_shift += weight * shift
        second_moment += weight * (variance + shift**2)
    return means + mean_shift, np.maximum(second_moment - mean_shift**2, 0)


def _compute_critical_values(degrees_of_freedom: IntArray) -> FloatArray:
    """Compute the 97.5 % quantiles of Student's t.

    Importing SciPy takes longer than scoring a million rows, so large groups use the Cornish-Fisher series.
    """
    if degrees_of_freedom.min() < _MIN_SERIES_DEGREES_OF_FREEDOM:
        from qoelab.core.stats.inference import compute_t_critical_value

        return compute_t_critical_value(degrees_of_freedom)
    z = NormalDist().inv_cdf(0.975)
    series = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return np.polyval(series[::-1], 1 / degrees_of_freedom)
