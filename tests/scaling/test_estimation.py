"""The estimates and intervals, against known truths."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from qoelab import InputError, scaling
from qoelab.scaling._algorithms.binomial import fit_binomial_model
from qoelab.scaling._algorithms.design_matrix import DesignMatrix


def get_p_value(result, model):
    """Return the p-value of `model` against the next larger one, calibrated by simulation where that was done."""
    return result.tests.set_index("model").filter(regex="^p").loc[model].max()


@given(st.integers(0, 10**6), st.integers(2, 7), st.integers(6, 60), st.booleans())
def test_separation_agrees_with_linear_programming(seed, parameter_count, trial_count, is_logit):
    rng = np.random.default_rng(seed)
    signs = np.array([1, -1, -1, 1])
    for _ in range(8):
        parameter_indices = rng.integers(-1, parameter_count, (trial_count, 4))
        true_values = np.append(rng.normal(0, 1, parameter_count), 0)
        responses = (true_values[parameter_indices] @ signs > rng.normal(size=trial_count)).astype(float)
        design = DesignMatrix.from_terms(parameter_indices, signs, parameter_count)
        fit = fit_binomial_model(design, responses, np.ones(trial_count), is_logit=is_logit)
        assert (fit is None) == (np.linalg.matrix_rank(design.matrix.toarray()) < parameter_count)
        if fit is not None:
            assert fit.is_separated == design.is_separated(fit.trial_counts, fit.yes_counts)
            assert fit.has_converged


def test_large_scale_solves_the_score_equations():
    rng = np.random.default_rng(1)
    true_values = rng.normal(0, 0.5, 150)
    first, second = rng.integers(0, 150, (2, 20_000))
    first_chosen = (true_values[first] - true_values[second] > rng.logistic(size=len(first))).astype(int)
    trials = pd.DataFrame({"a": first, "b": second, "a_chosen": first_chosen})
    values = scaling.pairs(trials, model="bradley-terry").scale["value"].to_numpy()
    residuals = first_chosen - special.expit(values[first] - values[second])
    assert_allclose(np.bincount(first, residuals), np.bincount(second, residuals), atol=1e-7)


def test_unidentified_scale_is_rejected_whatever_the_rounding():
    for copy_count in range(5, 25):
        with pytest.raises(InputError, match="do not determine"):
            scaling.difference(pd.DataFrame({"s1": 1, "s2": 2, "s3": 3, "resp": [0, 1] * copy_count}))


def test_conjoint_intervals_cover_the_truth():
    is_covered = []
    for seed in range(150):
        simulation = scaling.simulate(repeats=2, seed=seed)
        scale = scaling.conjoint(simulation.trials).scale
        is_covered += simulation.truth["value"].between(scale["ci_low"], scale["ci_high"])[scale["se"] > 0].tolist()
    assert 0.92 <= np.mean(is_covered) <= 0.97


@pytest.mark.parametrize(
    ("kind", "subjects", "repeats", "gain_sd"), [("triads", 1, 6, 0), ("quadruples", 8, 5, 0.3), ("pairs", 1, 15, 0)]
)
def test_difference_and_pair_intervals_cover_the_truth(simulate_responses, kind, subjects, repeats, gain_sd):
    rng = np.random.default_rng(2)
    true_values = 3 * np.linspace(0, 1, 7) ** 0.7
    design = scaling.design(7, kind=kind, repeats=repeats, subjects=subjects).trials
    fit_scale = scaling.pairs if kind == "pairs" else scaling.difference
    is_covered = []
    for _ in range(200):
        scale = fit_scale(simulate_responses(design, true_values * rng.normal(1, gain_sd, (subjects, 1)), rng)).scale
        is_covered += ((scale["ci_low"] <= true_values) & (true_values <= scale["ci_high"]))[1:].tolist()
    assert 0.92 <= np.mean(is_covered) <= 0.975


def test_observer_differences_widen_pair_intervals(simulate_responses):
    rng = np.random.default_rng(3)
    design = scaling.design(5, repeats=10, subjects=12).trials
    covers_zero = {None: [], "none": []}
    for _ in range(60):
        trials = simulate_responses(design, rng.normal(0, 0.6, (12, 5)), rng)
        for subject, outcomes in covers_zero.items():
            scale = scaling.pairs(trials, subject=subject).scale[1:]
            outcomes += ((scale["ci_low"] < 0) & (scale["ci_high"] > 0)).tolist()
    assert np.mean(covers_zero["none"]) < 0.75
    assert np.mean(covers_zero[None]) > 0.9
    result = scaling.pairs(trials, bootstrap=400)
    assert len(result.observers) == 60
    assert_allclose(result.scale["bootstrap_sd"], result.scale["se"], rtol=0.25)


def test_observer_differences_are_not_reported_as_an_effect():
    rng = np.random.default_rng(4)
    p_values = []
    for study in range(40):
        simulations = [
            scaling.simulate(weight=rng.normal(0, 0.3), levels=3, repeats=4, sigma=0.5, seed=8 * study + subject)
            for subject in range(8)
        ]
        trials = pd.concat(simulation.trials.assign(subject=index) for index, simulation in enumerate(simulations))
        p_values.append(get_p_value(scaling.conjoint(trials), "independent: a"))
    assert np.mean(np.array(p_values) < 0.05) <= 0.125


def test_additive_observer_rarely_appears_to_interact():
    results = [scaling.conjoint(scaling.simulate(weight=0.2, seed=seed).trials) for seed in range(100)]
    is_significant = [get_p_value(result, "additive") < 0.05 for result in results]
    assert np.mean(is_significant) <= 0.08
    assert is_significant == ["interact" in result.conclusion for result in results]


def test_curves_and_lapse_rate_recover_the_truth():
    trials = scaling.simulate(repeats=60, exponent_a=2).trials
    assert_allclose(scaling.conjoint(trials, curve="power").curve["value"], [5, 2, 2.5, 0.5], rtol=0.06)
    result = scaling.conjoint(trials, curve={"a": "linear"})
    assert result.to_dict()["curve_fit"]["p"] < 0.05
    assert result.curve["dimension"].tolist() == ["a"]

    is_lapse = np.random.default_rng(0).random(len(trials)) < 0.04
    result = scaling.conjoint(trials.assign(resp=trials["resp"] ^ is_lapse), lapse="fit", diagnostics=50)
    assert result.fits["lapse"][0] == pytest.approx(0.04, abs=0.006)
    assert result.scale["value"][4] == pytest.approx(5, rel=0.1)
    assert result.fits["runs_p"][0] >= 0.05


def test_curve_follows_a_group_or_bias_reduced_scale(simulate_responses):
    rng = np.random.default_rng(5)
    design = scaling.design(7, kind="triads", repeats=6, subjects=10).trials
    studies = [
        simulate_responses(design, np.arange(7) * rng.lognormal(0, 0.4, (10, 1)) + rng.normal(0, 0.3, (10, 7)), rng)
        for _ in range(30)
    ]
    results = [scaling.difference(trials, curve="linear") for trials in studies]
    assert np.mean([result.curve_fit.test["p"] < 0.05 for result in results]) <= 0.14
    assert_allclose(results[0].scale["curve"].iloc[-1], results[0].scale["value"].iloc[-1], rtol=0.25)

    with_aborted_session = scaling.difference(pd.concat([studies[0], studies[0].head(5).assign(subject=11)]))
    assert_allclose(with_aborted_session.scale["value"], results[0].scale["value"])

    separated = scaling.conjoint(scaling.simulate(sigma=0.02, weight=0.1).trials, curve="linear")
    assert separated.separated
    assert separated.scale["curve"].max() < 2 * separated.scale["value"].max()
