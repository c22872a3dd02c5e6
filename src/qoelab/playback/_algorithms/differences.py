"""Differences between variants, within strata and robust to repeated viewers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.stats.groups import subtract_group_means, sum_by_group
from qoelab.core.stats.inference import ALPHA, adjust_holm, compute_t_interval, compute_two_sided_p_value
from qoelab.playback._algorithms.groups import LOSS_COLUMNS, estimate_group_means, summarize_operator_metrics

#: The rates that are tested, since MOS omits or understates the playbacks that they count.
TESTED_RATES = ("failure_rate", "exit_before_start_rate", "abandonment_rate")


@dataclass(frozen=True)
class Difference:
    """A variant's mean less the anchor's."""

    estimate: float
    standard_error: float
    degrees_of_freedom: int
    matched_count: int  #: the playbacks in strata that have both

    @property
    def p_value(self) -> float:
        """The two-sided p-value; 1 if there is no standard error."""
        t_statistic = self.estimate / max(self.standard_error, 1e-12)
        return float(np.nan_to_num(compute_two_sided_p_value(t_statistic, self.degrees_of_freedom), nan=1.0))


@dataclass(frozen=True, eq=False)
class Contrast:
    """The playbacks of one variant and of the anchor."""

    sessions: pd.DataFrame  #: with the scores and the outcome indicators
    is_variant: BoolArray
    stratum_ids: IntArray
    cluster_ids: IntArray

    def estimate_difference(self, column: str) -> Difference:
        """Regress `column` on the variant, with a fixed effect for each stratum."""
        is_known = self.sessions[column].notna().to_numpy()
        if not is_known.any():
            return Difference(np.nan, np.nan, 0, 0)
        stratum_ids = self.stratum_ids[is_known]
        is_variant = self.is_variant[is_known]
        treatment = subtract_group_means(is_variant.astype(np.float64), stratum_ids)
        is_matched = treatment != 0
        if not is_matched.any():
            return Difference(np.nan, np.nan, 0, 0)
        response = subtract_group_means(self.sessions[column].to_numpy(np.float64)[is_known], stratum_ids)
        estimate = treatment @ response / (treatment @ treatment)
        influence = (treatment * (response - estimate * treatment))[is_matched] / (treatment @ treatment)
        cluster_ids = pd.factorize(self.cluster_ids[is_known][is_matched])[0]

        # The smaller side limits the degrees of freedom. A stratum's mean costs one only if it spans clusters.
        cluster_count = min(len(np.unique(cluster_ids[is_variant[is_matched] == side])) for side in (True, False))
        spanning_count = pd.Series(cluster_ids).groupby(stratum_ids[is_matched]).nunique().gt(1).sum()
        matched_count = int(is_matched.sum())
        correction = matched_count / max(matched_count - spanning_count, 1) * cluster_count / max(cluster_count - 1, 1)
        variance = np.sum(sum_by_group(influence, cluster_ids) ** 2) * correction
        return Difference(float(estimate), float(np.sqrt(variance)), cluster_count - 1, matched_count)

    def summarize(self) -> dict[str, float]:
        """Compute the difference in MOS with its causes, and the operator metrics of both sides."""
        mos = self.sessions["mos"]
        difference = self.estimate_difference("mos")
        low, high = compute_t_interval(difference.estimate, difference.standard_error, difference.degrees_of_freedom)
        summary = {
            "playbacks": int(self.is_variant.sum()),
            "mos": mos[self.is_variant].mean(),
            "mos_against": mos[~self.is_variant].mean(),
            "difference": difference.estimate,
            "ci_low": float(low),
            "ci_high": float(high),
            "p": difference.p_value,
        }
        for column in LOSS_COLUMNS:
            summary[column.replace("loss", "from")] = 0 - self.estimate_difference(column).estimate
        summary["matched"] = difference.matched_count / max(mos.count(), 1)
        metrics = summarize_operator_metrics(self.sessions, self.is_variant.astype(np.intp))
        for name, (anchor_value, variant_value) in metrics.items():
            summary[str(name)] = variant_value
            summary[f"{name}_against"] = anchor_value
        for name in TESTED_RATES:
            rate_difference = self.estimate_difference(name)
            summary[f"{name}_difference"] = rate_difference.estimate
            summary[f"{name}_p"] = rate_difference.p_value if rate_difference.matched_count else np.nan
        return summary

    def compare_strata(self, keys: pd.DataFrame) -> pd.DataFrame:
        """Compute the difference in each stratum that has both sides, the most negative first."""
        is_scored = self.sessions["mos"].notna().to_numpy()
        cell_keys = 2 * self.stratum_ids + self.is_variant
        cells, first_rows, cell_ids = np.unique(cell_keys[is_scored], return_index=True, return_inverse=True)
        mos = self.sessions["mos"].to_numpy()[is_scored]
        means, variances, degrees = estimate_group_means(mos, cell_ids, self.cluster_ids[is_scored])
        anchors = np.flatnonzero((np.diff(cells) == 1) & (cells[:-1] % 2 == 0))
        differences = means[anchors + 1] - means[anchors]
        errors = np.sqrt(variances[anchors] + variances[anchors + 1])
        degrees = np.minimum(degrees[anchors], degrees[anchors + 1])
        low, high = compute_t_interval(differences, errors, degrees)
        p_values = adjust_holm(np.nan_to_num(compute_two_sided_p_value(differences / errors, degrees), nan=1))
        strata = keys[is_scored].iloc[first_rows[anchors]]
        strata = strata.assign(difference=differences, ci_low=low, ci_high=high, p=p_values)
        metrics = summarize_operator_metrics(self.sessions, cell_keys)
        for name in metrics.columns:
            strata[name] = metrics[name].reindex(cells[anchors + 1]).to_numpy()
            strata[f"{name}_against"] = metrics[name].reindex(cells[anchors]).to_numpy()
        return strata.sort_values("difference")


def assign_verdicts(differences: pd.DataFrame) -> pd.DataFrame:
    """Adjust the p-values for the number of tests, and add the ``verdict`` of each variant.

    A variant is ``better`` or ``worse`` if MOS or a rate says so and none disagrees, ``mixed`` if they disagree, and
    otherwise ``unclear``.
    """
    differences = differences.assign(p=adjust_holm(differences["p"].to_numpy()))
    p_columns = [f"{name}_p" for name in TESTED_RATES]
    rate_p_values = differences[p_columns].to_numpy(np.float64, copy=True)
    # A rate that is equal on both sides, as when nothing fails, is no test and must not weaken the others.
    is_tested = rate_p_values < 1
    rate_p_values[is_tested] = adjust_holm(rate_p_values[is_tested])
    differences[p_columns] = rate_p_values
    gains = np.column_stack([differences["difference"], *(-differences[f"{name}_difference"] for name in TESTED_RATES)])
    is_significant = differences[["p", *p_columns]].to_numpy() < ALPHA
    is_better = (is_significant & (gains > 0)).any(axis=1)
    is_worse = (is_significant & (gains < 0)).any(axis=1)
    verdicts = np.select([is_better & is_worse, is_better, is_worse], ["mixed", "better", "worse"], "unclear")
    return differences.assign(verdict=verdicts)


def compare_with_best(mos: FloatArray, trace_ids: IntArray | None) -> pd.DataFrame:
    """Compute each simulated variant's paired difference from the best, with its confidence interval.

    `mos` has a row for each variant. The independent units are the traces, or the playbacks if `trace_ids` is None.
    """
    shortfalls = pd.DataFrame((mos - mos[mos.mean(axis=1).argmax()]).T)
    units = shortfalls if trace_ids is None else shortfalls.groupby(trace_ids).mean()
    low, high = compute_t_interval(shortfalls.mean().to_numpy(), units.sem().to_numpy(), len(units) - 1)
    return pd.DataFrame({"from_best": shortfalls.mean(), "ci_low": low, "ci_high": high})


def find_pareto_front(mos: FloatArray, data_volume: FloatArray) -> BoolArray:
    """Find the variants that no other beats in MOS or data volume without losing in the other."""
    is_no_worse = (mos[:, None] >= mos) & (data_volume[:, None] <= data_volume)
    is_dominated: BoolArray = (is_no_worse & ~is_no_worse.T).any(axis=0)
    return ~is_dominated
