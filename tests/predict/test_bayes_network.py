"""El-Saleh's Bayesian network, its posteriors and its diagnosis."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, predict

HUAWEI_SUB_SCORES = {"stalling_score": "stall_ratio", "loading_score": "rtt_ms", "quality_score": "play_rate_kbps"}
SUB_SCORES = {"wait_score": "wait", "sharp_score": "rate"}
ROW_COUNT = 1500


@pytest.fixture(scope="module")
def sessions():
    """Two inputs lead to two sub-scores, and those to the MOS."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"wait": rng.exponential(2, ROW_COUNT), "rate": rng.uniform(0.2, 8, ROW_COUNT)})
    frame["wait_score"] = 1 + 4 * np.exp(-frame["wait"] / 2) + rng.normal(0, 0.3, ROW_COUNT)
    frame["sharp_score"] = 2 + np.log(frame["rate"]) + rng.normal(0, 0.3, ROW_COUNT)
    frame["mos"] = 0.6 + 0.5 * frame["wait_score"] + 0.25 * frame["sharp_score"] + rng.normal(0, 0.1, ROW_COUNT)
    return frame


@pytest.fixture(scope="module")
def network(sessions):
    return predict.fit(sessions, target="mos", model="bayes-net", sub_scores=SUB_SCORES)


def compute_rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_linear_network_agrees_with_jags(shared):
    expected = json.loads((shared / "expected/predict/bayes_net_jags.json").read_text())
    frame = pd.read_csv(shared / "data/predict/huawei_vmos.csv")
    test_rows = frame[frame["fold"] == 0]
    training_rows = frame[frame["fold"] != 0][::4]
    fit = predict.fit(training_rows, target="mos", model="bayes-net-linear", sub_scores=HUAWEI_SUB_SCORES)

    names = {"c0": "c0", "sigma[4]": "sigma[mos]"}
    for number, (score, feature) in enumerate(HUAWEI_SUB_SCORES.items(), start=1):
        names[f"b[{number}]"] = f"b[{feature}]"
        names |= {f"{kind}[{number}]": f"{kind}[{score}]" for kind in ("a", "c", "sigma")}
    for name, reference in expected["posterior"].items():
        actual = fit.posterior.set_index("parameter").loc[names[name]]
        assert actual["mean"] == pytest.approx(reference["mean"], abs=0.1 * reference["sd"]), name
        assert actual["sd"] == pytest.approx(reference["sd"], rel=0.1), name

    expected_rows = pd.DataFrame(expected["first_test_rows"])
    rows = predict.explain(fit, test_rows[list(HUAWEI_SUB_SCORES.values())]).rows[: len(expected_rows)]
    assert_allclose(rows["prediction"], expected_rows["mean"], atol=0.01)
    assert_allclose(rows[["low", "high"]], expected_rows[["q05", "q95"]], atol=0.05)
    rmse = compute_rmse(fit.model.predict(test_rows) - test_rows["mos"])
    assert rmse == pytest.approx(expected["test_rmse_clipped"], abs=0.005)
    errors = predict.explain(fit, test_rows).rows.eval("prediction - actual")  # clipped, unlike the reference
    assert compute_rmse(errors) <= expected["test_rmse_sub_scores_given"]


@pytest.mark.parametrize("options", [{"sub_scores": HUAWEI_SUB_SCORES}, {"features": [*HUAWEI_SUB_SCORES.values()]}])
def test_monotone_curves_fit_real_sessions(shared, options):
    path = shared / "data/predict/huawei_vmos.csv"
    cv = predict.fit(path, target="mos", model="bayes-net", group="block", **options).cv
    assert cv.rmse <= 0.24
    assert 0.85 <= cv.coverage <= 0.95


def test_weights_are_recovered_from_partly_observed_sub_scores(sessions):
    frame = sessions.copy()
    for seed, name in enumerate(SUB_SCORES):
        frame[name] = frame[name].mask(np.random.default_rng(seed).random(ROW_COUNT) < 0.6)
    fit = predict.fit(frame, target="mos", model="bayes-net", sub_scores=SUB_SCORES, folds=2)
    means = fit.posterior.set_index("parameter")["mean"]
    assert_allclose([means[f"c[{name}]"] / frame[name].std() for name in SUB_SCORES], [0.5, 0.25], atol=0.015)
    assert means["sigma[mos]"] == pytest.approx(0.1, abs=0.012)


def test_each_row_is_conditioned_on_its_observed_nodes(network, sessions):
    frame = sessions.loc[[0] * 4].reset_index(drop=True)
    frame.loc[1:, list(SUB_SCORES)] = np.nan
    frame.loc[2:, "rate"] = np.nan
    frame.loc[3, "wait"] = np.nan
    rows = predict.explain(network, frame).rows
    expected_sds = [0.1, np.sqrt(0.01 + 0.15**2 + 0.075**2), sessions["mos"].std()]
    assert_allclose(rows["sd"][[0, 1, 3]], expected_sds, rtol=0.08)
    assert rows["sd"].is_monotonic_increasing
    assert_allclose(rows.filter(regex="^p_").sum(axis=1), 1)
    assert np.diff(predict.score(network, frame[1:]).rows.eval("high - low")).min() > 0


def test_posteriors_from_inputs_cover_the_target_and_find_the_costliest(network, sessions):
    rows = predict.explain(network, sessions[["wait", "rate"]]).rows
    assert sessions["mos"].between(rows["low"], rows["high"]).mean() == pytest.approx(0.9, abs=0.02)
    assert set(rows["costliest"][sessions["wait"] > 5]) == {"wait"}
    assert np.diff(network.model.predict(pd.DataFrame({"wait": np.linspace(0, 15, 99), "rate": 3}))).max() <= 0


def test_diagnosis_matches_the_rows_with_a_poor_mos(network, sessions):
    diagnosis = predict.diagnose(network, below=2)
    poor_rows = sessions[sessions["mos"] <= 2]
    assert diagnosis.chance == pytest.approx(len(poor_rows) / ROW_COUNT, abs=0.02)
    assert_allclose(diagnosis.inputs["median"], poor_rows[["wait", "rate"]].median(), rtol=0.15)
    assert predict.diagnose(network, below=2.8, fix={"wait": 0.2}).inputs["input"].iloc[0] == "rate"
    with pytest.raises(InputError, match="'long'"):
        predict.diagnose(network, below=2, fix={"wait": "long"})


def test_commands_write_the_tables_and_figures_of_the_papers(qoe, sessions, tmp_path, study_files):
    sessions[:300].to_csv(tmp_path / "t.csv", index=False)
    options = ["t.csv", "--target", "mos", "--sub-scores", "wait_score=wait,sharp_score=rate"]
    errors = pd.DataFrame(qoe("predict", "holdout", *options, "--figures", "figures", "--json").json["errors"])
    assert errors["test_rows"].tolist() == np.repeat([60, 120, 180, 240], 3).tolist()
    assert errors.groupby("model")["rmse"].mean().idxmax() == "constant"
    figure_names = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert figure_names >= {"network", "box", "caterpillar", "strip", "points", "rmse", "training_lm", "line_lm"}

    assert qoe("predict", "fit", *options, "--model", "bayes-net", "--save", "m.qoe", "--json").json["posterior"]
    assert qoe("predict", "explain", "m.qoe", "t.csv", "--json").json["rows"][0].keys() >= {"p_satisfied", "costliest"}
    diagnosis = qoe("predict", "diagnose", "m.qoe", "--below", 2, "--report", "d.html", "--json").json
    assert diagnosis["inputs"][0]["input"] == "wait"
    assert "--model bayes-net" in qoe("predict", "diagnose", study_files.model, "--below", 2, status=2).err


def test_declared_direction_holds_through_a_reversed_sub_score(sessions):
    frame = sessions[:400].assign(wait_score=6 - sessions["wait_score"])
    fit = predict.fit(frame, target="mos", model="bayes-net", sub_scores=SUB_SCORES, monotone={"wait": "down"}, folds=2)
    assert fit.cv.rmse < 0.23
    assert fit.posterior.set_index("parameter")["mean"]["c[wait_score]"] < 0
    assert np.diff(fit.model.predict(pd.DataFrame({"wait": np.linspace(0, 9, 50), "rate": 3}))).max() <= 0
    assert predict.explain(fit, frame).rows.eval("prediction - actual").std() < 0.12


def test_each_of_many_levels_has_an_effect_and_an_unknown_one_is_refused():
    rng = np.random.default_rng(0)
    cell_ids = np.arange(240) % 30
    mos = rng.uniform(1.5, 4.5, 30)[cell_ids] + rng.normal(0, 0.1, 240)
    frame = pd.DataFrame({"cell": [f"c{cell}" for cell in cell_ids], "mos": mos})
    fit = predict.fit(frame, target="mos", model="bayes-net", features="cell")
    assert fit.cv.rmse < 0.15
    with pytest.raises(InputError, match="c1"):
        predict.diagnose(fit, below=2, fix={"cell": "c111"})


def test_observed_sub_scores_take_over_the_cost_and_bands_have_their_own_columns(network):
    frame = pd.DataFrame({"wait": [9, 0.1, 99], "rate": 7, "wait_score": [5, 1.2, 77]})
    result = predict.explain(network, frame, bands={"high": 4, "low": 1})
    assert result.rows["cost"][0] < 0.1
    assert result.rows["costliest"][1] == "wait_score"
    assert result.rows["cost"][1] == pytest.approx(0.5 * (4.8 - 1.2), abs=0.1)
    assert (result.rows["low"] > 1).all()
    assert_allclose(result.rows["p_high"] + result.rows["p_low"], 1)
    assert {note.code for note in result.notes} >= {"predict.outside_range", "predict.extreme_sub_scores"}
