"""Adaptive sampling, and the posterior estimator that analyzes its trials."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from qoelab import InputError, scaling
from qoelab.scaling._algorithms.posterior import LAPSE_PRIOR
from qoelab.scaling._shared import AdaptiveSampler


def simulate_pairs(true_values, trial_count, rng, *, is_adaptive):
    sampler = AdaptiveSampler("pairs", [len(true_values)], rng)
    rows = []
    for _ in range(trial_count):
        stimuli = sampler.choose_comparison() if is_adaptive else rng.choice(len(true_values), 2, replace=False)
        first, second = rng.permutation(stimuli)
        is_first_chosen = true_values[first] - true_values[second] > rng.normal()
        sampler.record_response((first, second), is_first_chosen)
        rows.append((first, second, is_first_chosen, is_adaptive))
    return pd.DataFrame(rows, columns=["a", "b", "a_chosen", "adaptive"])


@pytest.mark.parametrize("lapse", [0.001, "fit"])
def test_posterior_matches_importance_sampling_from_the_prior(lapse):
    counts = pd.DataFrame({"a": [0, 1, 0], "b": [1, 2, 2], "wins_a": [3, 2, 0], "wins_b": [7, 6, 5]})
    rng = np.random.default_rng(0)
    draw_count = 400_000
    values = rng.normal(size=(draw_count, 3)) * rng.lognormal(size=(draw_count, 1))
    lapse_rates = rng.choice(list(LAPSE_PRIOR), (draw_count, 1), p=list(LAPSE_PRIOR.values()))
    if lapse != "fit":
        lapse_rates = lapse
    p_first = lapse_rates + (1 - 2 * lapse_rates) * special.ndtr(values[:, counts["a"]] - values[:, counts["b"]])
    weights = np.prod(p_first ** counts["wins_a"].to_numpy() * (1 - p_first) ** counts["wins_b"].to_numpy(), axis=1)
    differences = values - values[:, :1]
    expected_mean = np.average(differences, axis=0, weights=weights)
    expected_sd = np.sqrt(np.average((differences - expected_mean) ** 2, axis=0, weights=weights))
    scale = scaling.pairs(counts, estimator="posterior", lapse=lapse).scale
    # With 23 trials the posterior is skewed, which a Gaussian mixture on a three-point grid only approximates.
    assert (np.abs(scale["value"] - expected_mean) <= 0.15 * expected_sd).all()
    is_inside = (scale["ci_low"].to_numpy() <= differences) & (differences <= scale["ci_high"].to_numpy())
    assert_allclose(np.average(is_inside, axis=0, weights=weights)[1:], 0.95, atol=0.03)
    # With lapses, 1 % of the posterior lies in a far tail. It dominates the SD, and the approximation omits it.
    if lapse != "fit":
        assert_allclose(scale["se"], expected_sd, rtol=0.15)


def test_adaptive_pairs_need_fewer_trials_and_keep_their_coverage():
    squared_errors = {True: [], False: []}
    is_covered = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        true_values = rng.uniform(0, 8, 20)
        expected_jod = (true_values - true_values.mean()) / special.ndtri(0.75)
        adaptive = scaling.pairs(simulate_pairs(true_values, 210, rng, is_adaptive=True))
        balanced = scaling.pairs(simulate_pairs(true_values, 300, rng, is_adaptive=False), estimator="posterior")
        squared_errors[True] += ((adaptive.scale["jod"] - expected_jod) ** 2).tolist()
        squared_errors[False] += ((balanced.scale["jod"] - expected_jod) ** 2).tolist()
        is_covered += (
            (adaptive.scale["jod_low"] < expected_jod) & (expected_jod < adaptive.scale["jod_high"])
        ).tolist()
    assert np.mean(squared_errors[True]) < np.mean(squared_errors[False])
    assert np.mean(is_covered) >= 0.9


def test_adaptive_column_selects_the_estimator():
    trials = simulate_pairs(np.arange(5.0), 60, np.random.default_rng(0), is_adaptive=True)
    assert scaling.pairs(trials).to_dict()["estimator"] == "posterior"
    assert scaling.pairs(trials.assign(adaptive=False)).to_dict()["estimator"] == "likelihood"
    with pytest.raises(InputError) as error:
        scaling.pairs(trials, bootstrap=100)
    assert error.value.parameters == {"bootstrap": None, "estimator": "likelihood"}


def test_posterior_agrees_with_maximum_likelihood_on_many_trials():
    trials = scaling.simulate(repeats=20, sigma=0.4).trials
    result = scaling.conjoint(trials.assign(adaptive=1), curve="linear")
    expected = scaling.conjoint(trials)
    assert_allclose(result.scale["value"], expected.scale["value"], atol=0.05)
    assert result.tests.equals(expected.tests)


def test_difference_scaling_starts_with_one_complete_pass():
    sampler = AdaptiveSampler("triads", [6], np.random.default_rng(0))
    assert len({sampler.choose_comparison() for _ in range(20)}) == 20
