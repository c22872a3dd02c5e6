"""Designs, bias studies, and the commands."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import scaling


def test_bias_study_reproduces_the_published_findings():
    settings = scaling.bias(exponent_a=4, exponent_b=0.25, repeats=[1, 5], experiments=300).settings
    assert settings["mean_sd"][0] / settings["mean_sd"][1] == pytest.approx(np.sqrt(5), rel=0.2)
    assert abs(settings["largest_bias"][0]) > 2 * abs(settings["largest_bias"][1])

    noise_shapes = ["logistic", "uniform", "laplace", "student"]
    settings = scaling.bias(noise=noise_shapes, noise_growth=[1, 1.5], experiments=100).settings
    assert settings["largest_bias"].abs().max() < 0.06

    levels = scaling.bias(exponent_a=4, spacing="perceptual", experiments=100).levels
    assert_allclose(levels["truth"][:5], np.linspace(0, 1, 5))
    assert levels["bias"].abs().max() < 0.02


def test_design_is_balanced_and_predicts_its_precision():
    design = scaling.design({"x": 3, "y": [0.1, 0.2, 0.4]}, repeats=20, span={"y": 1}, seed=1)
    trials = design.trials
    first_stimuli, second_stimuli = (trials[f"x_{side}"] + trials[f"y_{side}"] for side in (1, 2))
    pair_counts = pd.Series(map(frozenset, zip(first_stimuli, second_stimuli, strict=True))).value_counts()
    assert set(pair_counts) == {design.repeats}
    assert len(pair_counts) == math.comb(9, 2)
    assert first_stimuli.value_counts().to_dict() == second_stimuli.value_counts().to_dict()

    first_values, second_values = (1.5 * trials[f"x_{side}"] + 0.5 * np.log2(trials[f"y_{side}"]) for side in (1, 2))
    noise = np.random.default_rng(0).normal(size=len(trials))
    scale = scaling.conjoint(trials.assign(resp=first_values - second_values > noise)).scale
    assert (scale["ci_high"] - scale["value"]).max() == pytest.approx(design.half_width, rel=0.15)


@pytest.mark.parametrize(
    ("levels", "kind", "subjects"),
    [(8, "pairs", 1), (8, "pairs", 24), (60, "pairs", 10), (9, "quadruples", 30), ({"x": 5, "y": 5}, None, 10)],
)
def test_design_gives_the_requested_precision(levels, kind, subjects):
    design = scaling.design(levels, kind=kind, subjects=subjects, precision=0.3)
    assert 0.285 < design.half_width <= 0.3
    assert design.trials_needed == len(design.trials)
    assert design.trials["subject"].value_counts().nunique() == 1


def test_partial_repeats_are_balanced_and_reach_the_precision(simulate_responses):
    trials = scaling.design(12, subjects=20, precision=0.3).trials
    pair_counts = pd.Series(map(frozenset, zip(trials["a"], trials["b"], strict=True))).value_counts()
    assert np.ptp(pair_counts) <= 1
    assert (trials["a"].value_counts() - trials["b"].value_counts()).abs().max() <= 4
    assert not trials.duplicated(["subject", "repeat", "a", "b"]).any()

    answered = simulate_responses(trials, np.tile(np.linspace(0, 2, 12), (20, 1)), np.random.default_rng(0))
    scale = scaling.pairs(answered, subject="none").scale
    assert (scale["ci_high"] - scale["value"]).max() == pytest.approx(0.3, rel=0.1)


def test_position_is_independent_of_level():
    trials = scaling.design({"x": 6, "y": 6}).trials.query("y_1 == y_2")
    assert 0.3 < (trials["x_1"] < trials["x_2"]).mean() < 0.7


def test_conjoint_command(qoe, tmp_path):
    qoe("scale", "simulate", "--repeats", 2, "--out", "t.csv")
    options = ["--bootstrap", 600, "--diagnostics", 20, "--curve", "a=power", "--json"]
    result = qoe("scale", "conjoint", "t.csv", *options, "--report", "r.html", "--out", "s.parquet").json
    assert result["scale"][0].keys() >= {"dimension", "level", "value", "se", "ci_low", "ci_high"}
    assert result["separated"] is False
    assert result["scale"] == qoe("scale", "conjoint", "t.csv", *options, "--jobs", 1).json["scale"]
    assert qoe("scale", "conjoint", "t.csv", "--lapse", "fit", "--json").json["fits"][0]["lapse"] >= 0
    qoe("scale", "conjoint", "t.csv", "--model", "saturated", "--dimensions", "x=a_1:a_2,y=b_1:b_2", "--figures", "f")
    assert (tmp_path / "f/scale.svg").exists()
    assert "--columns s1,s2,s3" in qoe("scale", "difference", "t.csv", status=2).err


def test_planning_commands(qoe):
    assert len(qoe("scale", "bias", "--weight", "0.1,0.8", "--experiments", 20, "--json").json["settings"]) == 2
    assert len(qoe("scale", "design", "--levels", 6, "--kind", "quadruples", "--json").json["trials"]) == 15
    assert "may have 2,000,000" in qoe("scale", "design", "--levels", 900, "--kind", "triads", status=2).err
