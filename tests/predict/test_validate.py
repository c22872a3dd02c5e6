"""Validation of metrics according to ITU-T P.1401."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from qoelab import InputError, predict
from qoelab.core.stats.inference import adjust_holm
from qoelab.predict._algorithms.evaluation.mappings import fit_mapping
from qoelab.predict._algorithms.evaluation.metrics import RmseBootstrap


@pytest.mark.parametrize("name", ["metrics_avt_nvc", "metrics_avt_uhd1_test1"])
@pytest.mark.parametrize("mapping", ["linear", "cubic", "logistic"])
def test_agrees_with_the_reference(shared, name, mapping):
    """Made by independent NumPy and SciPy code; the tolerances are those of expected/ratings/README.md."""
    reference = json.loads((shared / "expected/ratings/p1401.json").read_text())[name]
    result = predict.validate(shared / f"data/ratings/{name}.csv", target="mos", mapping=mapping)
    assert result.scores["name"].tolist() == list(reference["metrics"])
    for row, metric in zip(result.scores.to_dict("records"), reference["metrics"].values(), strict=True):
        assert_allclose([row["srocc"], row["pcc_raw"]], [metric["srocc"], metric["pcc_raw"]], atol=1e-3)
        expected = metric[mapping]
        if mapping == "logistic":
            assert row["rmse"] <= expected["rmse"] + 0.005
            continue
        assert row["rmse_star"] == pytest.approx(expected["rmse_star"], abs=1e-3)
        for key in ("pcc", "rmse", "outlier_ratio"):
            actual = [row[key], row[f"{key}_low"], row[f"{key}_high"]]
            assert_allclose(actual, [expected[key], *expected[f"{key}_ci95"]], atol=1e-3)
    for test in result.tests.to_dict("records") if mapping == "cubic" else ():
        expected = reference["comparisons"][f"{test['a']}_vs_{test['b']}"]
        keys = expected.keys() - {"mapping"}
        assert_allclose([test[key] for key in keys], [expected[key] for key in keys], atol=1e-3)


def test_statistics_match_a_worked_example():
    frame = pd.DataFrame({"mos": [1, 2, 3, 4, 5], "metric": [1.5, 2, 2, 4.1, 5], "ci": 0.2})
    row = predict.validate(frame, target="mos", scores="metric", mapping="none").scores.iloc[0]
    assert_allclose([row["rmse"], row["rmse_star"], row["outlier_ratio"]], [np.sqrt(1.26 / 5), np.sqrt(0.73 / 5), 0.4])
    assert row["srocc"] == pytest.approx(stats.spearmanr(frame["mos"], frame["metric"]).statistic)
    assert_allclose(adjust_holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])


@given(st.integers(0, 10**6), st.sampled_from([1, -1]))
def test_the_cubic_is_monotonic_and_as_good_as_a_general_solver(seed, direction):
    rng = np.random.default_rng(seed)
    x = np.append(rng.random(25), [0, 1])
    y = np.polyval(rng.normal(0, [8, 4, 2, 1]), x - 0.5) + rng.normal(0, 0.2, 27)
    curve = fit_mapping("cubic", x, y, direction)
    grid = np.linspace(0, 1, 400)
    powers = np.vander(x, 4, increasing=True)
    slopes = direction * np.column_stack([0 * grid, 1 + 0 * grid, 2 * grid, 3 * grid**2])
    reference = optimize.minimize(
        lambda coefficients: np.sum((powers @ coefficients - y) ** 2),
        np.zeros(4),
        constraints=optimize.LinearConstraint(slopes, 0),
        method="SLSQP",
    )
    assert (direction * np.diff(curve(grid)) >= -1e-9).all()
    assert np.sum((curve(x) - y) ** 2) <= reference.fun + 1e-3


def test_a_falling_logistic_is_recovered():
    x = np.linspace(0, 0.8, 60)
    frame = pd.DataFrame({"lpips": x, "mos": 1.2 + 3.5 * special.expit(-(x - 0.3) / 0.08)})
    result = predict.validate(frame, target="mos", mapping="logistic")
    assert_allclose(result.curves["lpips"].parameters, [1.2, 4.7, 0.375, 0.1], atol=1e-4)
    assert result.scores["direction"][0] == "lower is better"


@pytest.mark.parametrize("contents", [6, 20])
def test_grouped_bootstrap_keeps_its_false_positive_rate_unlike_a_row_bootstrap(contents):
    rng = np.random.default_rng(0)
    content = np.repeat(np.arange(contents), 20)
    grouped_rejections = ungrouped_rejections = 0
    for seed in range(300):
        errors = {name: rng.normal(0, 0.4, contents)[content] + rng.normal(0, 0.2, len(content)) for name in "ab"}
        grouped_rejections += RmseBootstrap(errors, content, seed).compare_pairs()["real"][0]
        ungrouped_rejections += RmseBootstrap(errors, np.arange(len(content)), seed).compare_pairs()["real"][0]
    assert grouped_rejections <= 27  # 15 are expected at the 5 % level
    assert ungrouped_rejections > 100


def test_a_model_is_significantly_better_than_psnr(study_table, study_fit):
    new_rows = predict.simulate(contents=20, seed=8)
    result = predict.validate(new_rows, target="mos", scores="psnr", model=study_fit)
    assert (result.group, result.verdicts["better"].tolist(), result.notes) == ("content", ["model"], ())
    assert (
        predict.validate(study_table, target="mos", model=study_fit).notes[0].code == "predict.training_rows_validated"
    )


def test_the_bias_of_a_model_counts_unless_a_mapping_is_requested(study_fit):
    new_rows = predict.simulate(contents=10, seed=8)
    new_rows["mos"] = 1 + (new_rows["mos"] - 1) / 2
    errors = study_fit.model.predict(new_rows) - new_rows["mos"]
    result = predict.validate(new_rows, target="mos", scores="psnr", model=study_fit)
    assert result.scores["rmse"].iloc[1] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert [curve.kind for curve in result.curves.values()] == ["cubic", "none"]
    assert result.notes[0].values == {"bias": pytest.approx(errors.mean())}
    mapped = predict.validate(new_rows, target="mos", model=study_fit, mapping="linear")
    assert mapped.scores["rmse"].iloc[0] < result.scores["rmse"].iloc[1] / 3


def test_intervals_of_the_ratings_come_from_any_usual_columns(study_table):
    def compute_rmse_star(frame):
        return predict.validate(frame, target="mos", scores="vmaf").to_dict()["scores"][0]["rmse_star"]

    without_ci = study_table.drop(columns="ci")
    ci = study_table["ci"]
    assert compute_rmse_star(without_ci) is None
    assert compute_rmse_star(without_ci.assign(ci_low=3 - ci, ci_high=3 + ci)) == pytest.approx(
        compute_rmse_star(study_table)
    )
    assert compute_rmse_star(without_ci.assign(n=25, sd=5 * ci / stats.t.ppf(0.975, 24))) == pytest.approx(
        compute_rmse_star(study_table)
    )


@pytest.mark.parametrize(
    ("change", "location", "parameters"),
    [
        (lambda frame: frame.assign(vmaf=50), "'vmaf'", {"scores": None}),
        (lambda frame: frame.head(4), "4 rows", {}),
        (lambda frame: frame.assign(vmaf=frame["vmaf"].head(4)), "4 rows", {"scores": None}),
        (lambda frame: frame.assign(ci=-frame["ci"]), "'ci', row 1", {"ci": "none"}),
    ],
)
def test_invalid_table_is_refused(study_table, change, location, parameters):
    with pytest.raises(InputError, match=location) as error:
        predict.validate(change(study_table), target="mos", scores="vmaf")
    assert error.value.parameters == parameters


@pytest.mark.parametrize("code", [-1, -999, 9999])
def test_a_missing_value_code_in_a_metric_is_refused(study_table, code):
    frame = study_table.assign(vmaf=study_table["vmaf"].mask(study_table.index % 50 == 0, code))
    with pytest.raises(InputError) as error:
        predict.validate(frame, target="mos", scores="vmaf")
    assert error.value.parameters["missing"] == {"vmaf": code}
