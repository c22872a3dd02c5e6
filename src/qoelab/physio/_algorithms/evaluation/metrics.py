"""Classification scores, with confidence intervals that treat the trials of a cluster as dependent."""

from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, NumericArray
from qoelab.core.stats.clustered import compute_jackknife_error
from qoelab.core.stats.groups import renumber_groups, subtract_group_means, sum_by_group
from qoelab.core.stats.inference import Z_CRITICAL_VALUE, compute_t_critical_value, compute_two_sided_p_value
from qoelab.physio._algorithms.evaluation.task import MIN_CLUSTER_COUNT

SCORE_NAMES = ("f1", "accuracy", "precision", "recall")

#: Replaces a denominator of 0.
_EPSILON = 1e-12


class Estimate(NamedTuple):
    """A score with its 95 % confidence interval."""

    value: float
    ci_low: float
    ci_high: float


class F1Difference(NamedTuple):
    """A difference in macro-F1, with its 95 % confidence interval and its two-sided p-value."""

    value: float
    ci_low: float
    ci_high: float
    p_value: float


def count_confusions(y_true: IntArray, y_predicted: IntArray, class_count: int, cluster_ids: IntArray) -> IntArray:
    """Count the trials by cluster, true class and predicted class. `cluster_ids` are consecutive from 0."""
    cell_indices = (cluster_ids * class_count + y_true) * class_count + y_predicted
    cell_count = (int(cluster_ids.max()) + 1) * class_count**2
    return np.bincount(cell_indices, minlength=cell_count).reshape(-1, class_count, class_count)


def compute_scores(confusions: IntArray) -> dict[str, FloatArray]:
    """Compute the scores of the confusion matrices in the last two axes.

    The macro averages include a class if it occurs or is predicted. ``row_fractions`` is the matrix normalized by true
    class. ``f1_above_chance`` subtracts the expected macro-F1 of a random permutation of the predictions.
    """
    correct_counts = np.diagonal(confusions, axis1=-2, axis2=-1)
    true_counts = confusions.sum(axis=-1)
    predicted_counts = confusions.sum(axis=-2)
    trial_count = true_counts.sum(axis=-1, keepdims=True)
    f1_denominators = true_counts + predicted_counts
    present_class_count = (f1_denominators > 0).sum(axis=-1)

    def average_ratios(numerators: NumericArray, denominators: NumericArray) -> FloatArray:
        ratios = numerators / np.maximum(denominators, _EPSILON)
        return np.asarray(ratios.sum(axis=-1) / present_class_count)

    f1 = average_ratios(2 * correct_counts, f1_denominators)
    chance_f1 = average_ratios(2 * true_counts * predicted_counts / trial_count, f1_denominators)
    return {
        "f1": f1,
        "accuracy": (correct_counts / trial_count).sum(axis=-1),
        "precision": average_ratios(correct_counts, predicted_counts),
        "recall": average_ratios(correct_counts, true_counts),
        "row_fractions": confusions / np.maximum(true_counts[..., None], _EPSILON),
        "f1_above_chance": f1 - chance_f1,
    }


def compute_macro_f1(y_true: IntArray, y_predicted: IntArray, class_count: int) -> float:
    """Compute the macro-F1 of all trials together."""
    (confusions,) = count_confusions(y_true, y_predicted, class_count, np.zeros(len(y_true), dtype=int))
    return float(compute_scores(confusions)["f1"])


class JackknifeScores:
    """The scores of out-of-fold predictions, and the same scores without each cluster in turn."""

    def __init__(self, y_true: IntArray, y_predicted: IntArray, class_count: int, cluster_ids: IntArray) -> None:
        cluster_confusions = count_confusions(y_true, y_predicted, class_count, renumber_groups(cluster_ids))
        self.confusions: IntArray = cluster_confusions.sum(axis=0)
        self._trial_count = int(self.confusions.sum())
        self._degrees_of_freedom = len(cluster_confusions) - 1
        self._scores = compute_scores(self.confusions)
        remaining_confusions = self.confusions - cluster_confusions if self._degrees_of_freedom else cluster_confusions
        self._leave_one_out_scores = compute_scores(remaining_confusions)

    @property
    def f1(self) -> float:
        """The macro-F1."""
        return float(self._scores["f1"])

    def estimate_score(self, name: str) -> Estimate:
        """Estimate one of `SCORE_NAMES`."""
        return Estimate(*map(float, self._compute_interval(name, self._trial_count)))

    def estimate_row_fractions(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Estimate the confusion matrix normalized by true class, with the lower and the upper confidence limits."""
        return self._compute_interval("row_fractions", np.maximum(self.confusions.sum(axis=1, keepdims=True), 1))

    def compare_with_chance(self) -> F1Difference:
        """Test the macro-F1 against that of the same predictions in random order."""
        difference = float(self._scores["f1_above_chance"])
        chance_f1 = self.f1 - difference
        # However alike the clusters are, the result is no more certain than one from independent trials.
        min_error = float(np.sqrt(chance_f1 * (1 - chance_f1) / self._trial_count))
        return self._test_difference(difference, self._leave_one_out_scores["f1_above_chance"], min_error)

    def compare_f1(self, other: JackknifeScores) -> F1Difference:
        """Test the macro-F1 against that of `other` predictions for the same trials."""
        leave_one_out_differences = self._leave_one_out_scores["f1"] - other._leave_one_out_scores["f1"]
        return self._test_difference(self.f1 - other.f1, leave_one_out_differences, 1 / self._trial_count)

    def _compute_interval(self, name: str, count: int | IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Compute a jackknife interval that is no narrower than Wilson's for `count` independent trials."""
        value = self._scores[name]
        half_width = self._get_critical_value() * compute_jackknife_error(self._leave_one_out_scores[name])
        z_squared = Z_CRITICAL_VALUE**2
        wilson_center = (value * count + z_squared / 2) / (count + z_squared)
        wilson_error = np.sqrt(count * value * (1 - value) + z_squared / 4) / (count + z_squared)
        low = np.fmin(value - half_width, wilson_center - Z_CRITICAL_VALUE * wilson_error)
        high = np.fmax(value + half_width, wilson_center + Z_CRITICAL_VALUE * wilson_error)
        return value, low.clip(0, 1), high.clip(0, 1)

    def _test_difference(self, difference: float, leave_one_out_values: FloatArray, min_error: float) -> F1Difference:
        standard_error = max(float(compute_jackknife_error(leave_one_out_values)), min_error, 1e-9)
        half_width = self._get_critical_value() * standard_error
        p_value = compute_two_sided_p_value(difference / standard_error, self._degrees_of_freedom)
        p_value = np.nan_to_num(p_value, nan=1.0)
        return F1Difference(difference, difference - half_width, difference + half_width, float(p_value))

    def _get_critical_value(self) -> float:
        return float(compute_t_critical_value([self._degrees_of_freedom])[0])


def compute_stratified_association_p_value(
    y_true: IntArray, probabilities: FloatArray, stratum_ids: IntArray, cluster_ids: IntArray
) -> float | None:
    """Test for a positive association between the labels and the predicted probabilities within strata.

    Return the one-sided p-value, or None if there are too few clusters or `y_true` is constant in every stratum.
    """
    label_residuals = subtract_group_means(np.eye(probabilities.shape[1])[y_true], stratum_ids)
    probability_residuals = subtract_group_means(probabilities, stratum_ids)
    products = (label_residuals * probability_residuals).sum(axis=1)
    cluster_sums = sum_by_group(products, renumber_groups(cluster_ids))
    cluster_count = len(cluster_sums)
    if cluster_count < MIN_CLUSTER_COUNT or np.allclose(label_residuals, 0):
        return None
    # After centering, each pair of trials contributes to the sums of both its clusters, which doubles the variance.
    standard_error = max(float(cluster_sums.std(ddof=1) * np.sqrt(2 / cluster_count)), _EPSILON)
    t_statistic = float(cluster_sums.mean()) / standard_error
    tail_probability = float(compute_two_sided_p_value(t_statistic, cluster_count - 1)) / 2
    return tail_probability if t_statistic > 0 else 1 - tail_probability
