"""Latent mean differences between groups, on simulated answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, sem
from qoelab.core.notes import find_note


def simulate_group(mean, sd, error_sd, seed, row_count=600):
    """Simulate an ordinal, a reversed, a binary and a continuous item. The covariate x carries half of `mean`."""
    rng = np.random.default_rng(seed)
    covariate = mean + rng.standard_normal(row_count)
    scores = mean / 2 + 0.5 * covariate + np.sqrt(sd**2 - 0.25) * rng.standard_normal(row_count)
    responses = 0.8 * scores + np.c_[[error_sd, error_sd, 0.6, error_sd]] * rng.standard_normal((4, row_count))
    thresholds = [-1.2, -0.3, 0.4, 1.3]
    return pd.DataFrame(
        {
            "a": np.digitize(responses[0], thresholds),
            "b": np.digitize(-responses[1], thresholds),
            "c": np.digitize(responses[2], [0.2]),
            "d": 50 + 10 * responses[3],
            "x": covariate,
        }
    )


def test_the_mean_and_sd_of_a_group_are_recovered_although_its_errors_differ():
    groups = [simulate_group(0, 1, 0.6, 1).assign(lab="first"), simulate_group(0.6, 1.4, 0.9, 2).assign(lab="second")]
    result = sem.fit(pd.concat(groups), model="A =~ a + b + c + d; A ~ x", group="lab", chains=1, draws=300)
    (row,) = result.to_dict()["means"]
    assert (row["construct"], row["group"], row["reference"]) == ("A", "second", "first")
    assert row["ci_low"] < 0.6 < row["ci_high"]
    assert row["sd"] == pytest.approx(0.085, abs=0.025)
    assert row["sd_ratio"] == pytest.approx(1.4, abs=0.15)


def test_partial_invariance_removes_the_bias_of_an_item(simulate_chain):
    answers = simulate_chain(800).assign(lab=["first", "second"] * 400)
    answers.loc[answers["lab"] == "second", "c3"] += 15
    options = {"model": "C =~ c1 + c2 + c3", "group": "lab", "chains": 1, "draws": 150}
    result = sem.fit(answers, partial="c3", **options)
    assert result.to_dict()["partial"] == ["c3"]
    assert result.means["ci_low"][0] < 0 < result.means["ci_high"][0]
    assert sem.fit(answers, **options).means["ci_low"][0] > 0.3


@pytest.mark.parametrize("options", [{"partial": "a1"}, {"partial": "a1,a2", "group": "lab"}])
def test_partial_needs_groups_and_two_shared_items(simulate_chain, options):
    with pytest.raises(InputError) as error_info:
        sem.fit(simulate_chain(40).assign(lab=["first", "second"] * 20), model="A =~ a1 + a2 + a3", **options)
    assert "partial" in error_info.value.parameters


def test_correlated_errors_do_not_absorb_a_difference_in_means():
    rng = np.random.default_rng(0)
    is_second = np.arange(600) % 2
    errors = (rng.standard_normal((4, 600)) + 0.6 * np.repeat(rng.standard_normal((2, 600)), 2, axis=0)) / 2
    scores, other_scores = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 600).T
    responses = np.vstack([scores + 0.5 * is_second + errors, other_scores + rng.normal(0, 0.6, (3, 600))])
    answers = pd.DataFrame(np.digitize(responses.T, [-1, 0, 1])).add_prefix("y").assign(lab=is_second)
    model = "A =~ y0 + y1 + y2 + y3; B =~ y4 + y5 + y6; y0 ~~ y1; y2 ~~ y3"
    means = sem.fit(answers, model=model, group="lab", chains=1, draws=200).means
    assert_allclose(means["difference"], [0.5, 0], atol=0.2)
    assert means["sd"].max() < 0.13


@pytest.mark.parametrize(("model", "has_means"), [("A =~ a1 + l*a2 + l*a3", True), ("A =~ 1*a1 + 1*a2", False)])
def test_constraints_that_the_joint_model_lacks_are_noted(simulate_chain, model, has_means):
    answers = simulate_chain(60).assign(lab=["first", "second"] * 30)
    result = sem.fit(answers, model=model, group="lab", chains=1, draws=50)
    assert find_note(result.notes, "sem.constraints_not_joint").values["has_means"] == has_means
    assert (result.means is not None) == has_means


def test_invariance_test_detects_the_intercept_of_a_continuous_item():
    rng = np.random.default_rng(0)
    is_second = np.arange(400) % 2
    scores = 1.5 * is_second + rng.standard_normal(400)
    error_sds = 0.6 + np.outer(is_second, [0.6, 0, 0, 0])
    answers = pd.DataFrame(np.outer(scores, [1, 0.6, 1.4, 1]) + rng.normal(0, error_sds), columns=list("abcd"))
    answers = answers.assign(lab=is_second, shifted=answers["d"] + 0.7 * is_second)
    options = {"group": "lab", "chains": 1, "draws": 200}
    assert sem.fit(answers, model="A =~ a + b + c + d", **options).invariance["invariant"].tolist() == [True, True]
    failures = sem.fit(answers, model="A =~ a + b + c + shifted", **options).invariance.query("not invariant")
    assert failures[["part", "most_different"]].to_numpy().tolist() == [["thresholds", "shifted"]]
