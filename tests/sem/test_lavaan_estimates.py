"""Results of the command on real answers, against those of lavaan 0.6-14 with the estimator WLSMV.

The tolerances are those of expected/analysis/README.md in the reference data.
"""

import json
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

LOADING_TOLERANCE = 0.06
ITEM_TOLERANCES = {"sss05": 0.10}


@pytest.fixture(scope="module")
def read_reference(shared):
    return lambda name: json.loads((shared / f"expected/analysis/sem_{name}.json").read_text())


@pytest.fixture
def fit_reference(shared, qoe):
    def run_fit(reference, *options, draws=300, chains=2, path=None):
        Path("model.lav").write_text(reference["model"])
        path = path or shared / "data" / reference["data"]
        sampling = ("--chains", chains, "--draws", draws)
        independent_rows = ("--subject", "none", "--condition", "none")
        return qoe("sem", "fit", path, "--model", "model.lav", *independent_rows, *sampling, *options, "--json").json

    return run_fit


def index_estimates(records, *keys):
    return pd.DataFrame(records).set_index(list(keys))["std"]


def assert_estimates_close(records, expected_records, keys, tolerance):
    expected = index_estimates(expected_records, *keys)
    assert_allclose(index_estimates(records, *keys)[expected.index], expected, atol=tolerance)


def assert_loadings_close(data, expected):
    loadings = index_estimates(data["loadings"], "construct", "item")
    for row in expected["loadings"]:
        tolerance = ITEM_TOLERANCES.get(row["item"], LOADING_TOLERANCE)
        assert loadings[row["construct"], row["item"]] == pytest.approx(row["std"], abs=tolerance), row["item"]


def test_specific_indirect_effects_match(read_reference, fit_reference):
    expected = read_reference("mediation")
    data = fit_reference(expected)
    defined = index_estimates(data["defined"], "name")
    for row in expected["defined"]:
        assert defined[row["name"]] == pytest.approx(row["std"], abs=max(0.05, row["se"])), row["name"]
    assert_loadings_close(data, expected)


def test_equal_loadings_match(read_reference, fit_reference):
    expected = read_reference("equal_loadings")
    data = fit_reference(expected)
    loadings = index_estimates(data["loadings"], "item")
    assert loadings["PERQ2"] == pytest.approx(loadings["PERQ5"], abs=1e-12)
    assert_loadings_close(data, expected)


def test_equal_paths_match_the_theta_parameterisation(read_reference, fit_reference):
    expected = read_reference("equal_paths")
    data = fit_reference(expected, draws=600)
    assert_estimates_close(data["paths"], expected["variants"]["theta"]["paths"], ("from", "to"), 0.07)
    assert_loadings_close(data, expected["variants"]["theta"])


def test_an_observed_mediator_matches(read_reference, fit_reference):
    expected = read_reference("observed_mediator")
    data = fit_reference(expected, draws=200, chains=1)
    assert_estimates_close(data["paths"], expected["paths"], ("from", "to"), 0.05)
    assert_estimates_close(data["defined"], expected["defined"], ("name",), 0.05)
    assert_loadings_close(data, expected)


def test_two_outcomes_and_their_residual_correlation_match(read_reference, fit_reference):
    expected = read_reference("two_outcomes")
    data = fit_reference(expected, draws=150, chains=1)
    regressions = [{"from": row["construct"], "to": row["item"], "std": row["std"]} for row in data["loadings"]]
    assert_estimates_close(regressions, expected["paths"], ("from", "to"), 0.05)
    assert_estimates_close(data["residual_correlations"], expected["correlations"], ("a", "b"), 0.05)
    assert_loadings_close(data, expected)


def test_a_path_fixed_at_zero_matches(read_reference, fit_reference):
    expected = read_reference("zero_path")
    data = fit_reference(expected, draws=100, chains=1)
    assert len(data["paths"]) == 1
    assert_estimates_close(data["paths"], expected["paths"][:1], ("from", "to"), 0.05)
    assert_estimates_close(data["residual_correlations"], expected["correlations"], ("a", "b"), 0.05)
    assert_loadings_close(data, expected)


@pytest.mark.parametrize(("name", "draws"), [("ecsi_mobi", 300), ("vr_crossing", 300), ("soundscape_isd", 100)])
def test_fit_indices_match_the_robust_ones(read_reference, fit_reference, name, draws):
    expected = read_reference("fit_indices")[name]
    data = fit_reference(expected, draws=draws, chains=1)
    assert data["cfi"] == pytest.approx(expected["fit"]["cfi_robust"], abs=0.03)
    assert data["rmsea"] == pytest.approx(expected["fit"]["rmsea_robust"], abs=0.03)
    variances = {row["construct"]: row["value"] for row in data["constructs"] if row["measure"] == "ave"}
    assert variances == pytest.approx(expected["ave"], abs=0.07)


def test_latent_mean_differences_match(read_reference, fit_reference, shared):
    expected = read_reference("latent_means")
    pd.read_csv(shared / "data" / expected["data"]).sort_values("region", ascending=False).to_csv("a.csv", index=False)
    data = fit_reference(expected, "--group", "region", draws=100, chains=1, path="a.csv")
    means = pd.DataFrame(data["means"])
    assert set(means["reference"]) == {expected["base"]}
    columns = ["difference", "sd_ratio", "difference_pooled_sd"]
    assert_allclose(means[columns], pd.DataFrame(expected["means"])[columns], atol=0.1)
    assert not all(row["invariant"] for row in data["invariance"])


def test_a_label_that_is_used_once_changes_nothing(shared, qoe):
    directory = shared / "cases/analysis/lavaan-labels"
    Path("plain.lav").write_text((directory / "model.lav").read_text().replace("l2*", ""))
    labelled, plain = (
        qoe("sem", "fit", directory / "answers.csv", "--model", model, "--chains", 1, "--draws", 100, "--json").json
        for model in (directory / "model.lav", "plain.lav")
    )
    assert (labelled["n"], len(labelled["loadings"]), len(labelled["paths"])) == (40, 6, 1)
    assert (labelled["loadings"], labelled["paths"]) == (plain["loadings"], plain["paths"])


def test_two_observed_outcomes_do_not_take_over_the_construct(shared, qoe):
    directory = shared / "cases/analysis/lavaan-outcomes"
    arguments = (directory / "answers.csv", "--model", directory / "model.lav", "--chains", 2, "--draws", 300)
    data = qoe("sem", "fit", *arguments, "--json").json
    assert_allclose(index_estimates(data["loadings"], "item")[["mos", "pay"]], [0.40, 0.41], atol=0.05)
    assert index_estimates(data["residual_correlations"], "a", "b")["mos", "pay"] == pytest.approx(0.70, abs=0.05)
    assert data["srmr"] == pytest.approx(0.014, abs=0.01)
