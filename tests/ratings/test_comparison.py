"""Pairwise comparisons."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qoelab import ratings
from qoelab.core.notes import find_note


def test_shared_subjects_give_paired_t_test(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(0))
    means = table.pivot_table("score", "subject", "codec")
    pair = ratings.compare(table, by="codec").pairs.iloc[0]
    expected = stats.ttest_rel(means[pair["a"]], means[pair["b"]])
    assert_allclose(pair[["p", "ci_low", "ci_high"]].astype(float), [expected.pvalue, *expected.confidence_interval()])


def test_disjoint_subjects_give_welch_test(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(0))
    means = table.pivot_table("score", "subject", "codec")
    disjoint_table = table[(table["codec"] == "av1") == (table["subject"] < 4)]
    expected = stats.ttest_ind(means["av1"][:4], means["h264"][4:], equal_var=False)
    assert ratings.compare(disjoint_table, by="codec").pairs["p"][0] == pytest.approx(expected.pvalue)


def test_familywise_error_rate_is_controlled():
    rng = np.random.default_rng(1)
    matrices = 3 + rng.normal(0, 0.4, (100, 1, 20)) + rng.normal(0, 0.3, (100, 8, 20))
    matrices[rng.random(matrices.shape) < 0.3] = np.nan
    assert np.mean([ratings.compare(matrix, scale=(-5, 10)).pairs["differ"].any() for matrix in matrices]) <= 0.09


def test_group_intervals_stay_on_the_scale():
    groups = ratings.compare(np.array([[5, 5, 4], [1, 1, 2]])).groups
    assert (groups["ci_high"][0], groups["ci_low"][1]) == (5, 1)


def test_unbalanced_setting_is_named_and_adjusted_by_effects(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(9), 12, 8, 0)
    table = table.query("not (codec == 'av1' and delay == 400 or codec == 'h264' and delay == 0)")
    table = table.assign(score=table["score"] / 2 + 8 * (table["codec"] == "av1") + table["delay"] / 8 - 10)
    comparison = ratings.compare(table, by="codec")
    assert comparison.groups["group"][0] == "h264"
    assert find_note(comparison.notes, "ratings.unbalanced_columns").values["columns"] == ["delay"]

    effects = ratings.effects(table, factors="codec,delay")
    assert effects.effects["p"][0] < 0.05
    assert effects.means.query("effect == 'codec'").set_index("level")["mean"].idxmax() == "av1"
