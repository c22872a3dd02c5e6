"""The commands, and the use of their tables by other areas."""

import numpy as np
import pandas as pd
import pytest

from qoelab import ratings, read_table


def test_scores_table_is_valid_input_for_predict(qoe, study_table, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.concat(
        [study_table.assign(subject=subject, trial=rng.permutation(len(study_table))) for subject in range(6)]
    )
    table["vote"] = np.clip(np.round(table.pop("mos") + rng.normal(0, 0.6, len(table))), 1, 5)
    table.to_csv(tmp_path / "votes.csv", index=False)
    result = qoe("ratings", "votes.csv", "--out", "scores.csv", "--report", "r.html", "--json").json
    assert result["subjects"][0].keys() >= {"subject", "bias", "inconsistency", "rejected"}
    assert result["stimuli"][0].keys() == {*study_table, "stimulus", "score", "ci_low", "ci_high", "ci", "n", "sd"}

    score_features, mos_features = (
        qoe("predict", "fit", "scores.csv", "--target", target, "--model", "ridge", "--json").json["features"]
        for target in ("score", "mos")
    )
    assert score_features == mos_features
    assert set(score_features) <= set(study_table) - {"mos"}
    validation = qoe("validate", "scores.csv", "--target", "score", "--scores", "mos", "--json").json
    assert validation["scores"][0]["rmse_star"] == 0


def test_compare_and_effects_write_reports(qoe, simulate_experiment, tmp_path):
    simulate_experiment(np.random.default_rng(8)).to_csv(tmp_path / "v.csv", index=False)
    comparison = qoe("ratings", "compare", "v.csv", "--by", "codec,delay", "--report", "c.html", "--json").json
    assert len(comparison["pairs"]) == 15
    assert "codec:delay" in qoe("ratings", "effects", "v.csv", "--factors", "codec,delay", "--report", "e.html").out


def test_filled_playlists_are_votes(qoe, tmp_path):
    qoe("ratings", "design", "--contents", 3, "--conditions", "ref,low", "--subjects", 4, "--out", "p.xlsx")
    read_table(tmp_path / "p.xlsx").assign(score=np.arange(24) % 5 + 1).to_csv(tmp_path / "filled.csv", index=False)
    assert len(qoe("ratings", "filled.csv", "--method", "dmos", "--json").json["stimuli"]) == 6


def test_simulated_table_is_votes(qoe):
    qoe("ratings", "simulate", "--votes", 5, "--out", "s.csv")
    result = qoe("ratings", "s.csv", "--json").json
    assert (result["votes"], len(result["subjects"])) == (400, 24)


def test_mistyped_keyword_is_a_type_error(votes):
    with pytest.raises(TypeError, match="subjekt"):
        ratings.compare(votes, subjekt="subject")
