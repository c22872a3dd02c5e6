"""Tests from several labs on one scale."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import ratings
from qoelab.core.notes import find_note
from qoelab.ratings._algorithms.gain_prior import shrink_gain


def simulate_labs(rng, gain=0.6, common_count=12):
    """Simulate two labs with 20 stimuli of their own, whose 20 subjects are numbered alike."""
    qualities = rng.uniform(20, 80, 40 + common_count)
    tables = []
    for lab, stimuli, lab_gain in (("A", np.r_[:20], 1), ("B", np.r_[20:40], gain)):
        stimuli = np.r_[stimuli, 40 : len(qualities)]
        noise = rng.normal(0, 4, 20) + rng.normal(0, 6, (len(stimuli), 20))
        scores = 50 + lab_gain * (qualities[stimuli, None] - 50) + noise
        columns = {"subject": np.tile(range(20), len(stimuli)), "stimulus": stimuli.repeat(20), "score": scores.ravel()}
        tables.append(pd.DataFrame({"lab": lab, **columns}))
    return pd.concat(tables), qualities


def test_linked_intervals_cover_the_truth():
    rng = np.random.default_rng(0)
    coverages = []
    gains = []
    for _ in range(40):
        table, qualities = simulate_labs(rng)
        result = ratings.scores(table, scale=(-50, 150))
        stimuli = result.stimuli
        truth = pd.Series(qualities[stimuli["stimulus"].astype(int)])
        coverages.append(truth.between(stimuli["ci_low"], stimuli["ci_high"]).mean())
        gains.append(result.labs["gain"][1])
    assert 0.92 <= np.mean(coverages) <= 0.98
    assert np.mean(gains) == pytest.approx(0.6, abs=0.02)


def test_command_links_to_the_base_lab(qoe):
    simulate_labs(np.random.default_rng(1))[0].rename(columns={"lab": "site"}).to_csv("votes.csv", index=False)
    result = qoe("ratings", "votes.csv", "--lab", "site", "--base-lab", "B", "--json").json
    assert [lab["lab"] for lab in result["labs"]] == ["B", "A"]
    assert result["labs"][1]["gain"] == pytest.approx(1 / 0.6, abs=0.2)
    assert len(result["subjects"]) == 40


def test_weak_links_are_named():
    rng = np.random.default_rng(2)
    assert ratings.scores(simulate_labs(rng, common_count=2)[0]).labs["link"][1] == "offset"
    disjoint_table = simulate_labs(rng, common_count=0)[0]
    assert find_note(ratings.scores(disjoint_table).notes, "ratings.unlinked_labs")
    assert ratings.scores(disjoint_table, lab="lab").labs["link"][1] == "none"


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 0.15), ("mos", 2e-4)])
def test_line_matches_deming_regression_in_r(shared, method, tolerance):
    """R weights all common stimuli equally. One of them lacks a vote, and so has less weight here."""
    reference = json.loads((shared / "expected/analysis/link_vqeg_frtv.json").read_text(encoding="utf-8"))
    result = ratings.scores(shared / "data/analysis/vqeg_frtv_625_two_tests.csv", method=method)
    line = result.labs.iloc[1]
    expected = reference["tests"][0]
    assert line["gain"] == pytest.approx(expected["gain"], abs=tolerance)
    assert (line["link"], line["common"]) == ("line", reference["common_count"])
    stimuli = pd.DataFrame(reference["stimuli"]).set_index("stimulus")
    common_means = stimuli.loc[reference["common"]].mean()
    assert (common_means["mos_low"] - line["offset"]) / line["gain"] == pytest.approx(common_means["mos_high"], abs=0.5)
    if method == "mos":
        assert line["offset"] == pytest.approx(expected["offset"], abs=5e-3)
        own_scores = stimuli["low_on_base_scale"].drop(reference["common"]).dropna()
        assert_allclose(result.stimuli.set_index("stimulus")["score"][own_scores.index], own_scores, atol=0.01)


def test_case_of_a_lab_that_uses_less_of_the_scale(shared):
    result = ratings.scores(shared / "cases/analysis/two-labs-slope/votes.csv")
    line = result.labs.iloc[1]
    assert line["gain"] == pytest.approx(0.6, abs=2 * line["gain_se"])
    stimuli = result.stimuli.set_index("stimulus")
    assert stimuli["ci_high"]["B11"] > stimuli["ci_low"]["A11"]  # their true qualities are equal


def test_curved_link_is_poor():
    table = simulate_labs(np.random.default_rng(4), gain=1, common_count=20)[0]
    curved_scores = table["score"].where(table["lab"] == "A", table["score"].clip(upper=50))
    assert ratings.scores(table.assign(score=curved_scores), scale=(-50, 150)).labs["link"][1] == "poor"


def test_gain_is_shrunk_only_where_it_is_uncertain():
    assert shrink_gain(1.05, 0.1, 1) == pytest.approx(1, abs=0.01)
    assert shrink_gain(0.05, 0.4, 1) > 0.5
    for gain in (0.6, -1, 25):
        assert shrink_gain(gain, abs(gain) / 100, abs(gain)) == pytest.approx(gain, rel=1e-3)


def test_differential_scores_are_linked_by_the_gain():
    rng = np.random.default_rng(3)
    coverages = []
    slopes = []
    for _ in range(10):
        table, qualities = simulate_labs(rng)
        contents = np.arange(len(qualities)) // 4
        reference_ids = pd.Series(qualities).groupby(contents).transform("idxmax").to_numpy()
        table["content"] = contents[table["stimulus"]]
        table["is_reference"] = table["stimulus"].isin(reference_ids)
        stimuli = ratings.scores(table, method="dmos", scale=(-50, 150)).stimuli
        stimulus_ids = stimuli["stimulus"].astype(int)
        differences = pd.Series((qualities - qualities[reference_ids])[stimulus_ids])
        is_test = differences < 0
        assert_allclose(stimuli[["score", "ci"]][~is_test] - [150, 0], 0, atol=1e-9)
        coverages.append((150 + differences).between(stimuli["ci_low"], stimuli["ci_high"])[is_test].mean())
        is_second_lab = stimulus_ids.between(20, 39)
        slopes.append((stimuli["score"] - 150)[is_second_lab].sum() / differences[is_second_lab].sum())
    assert 0.92 <= np.mean(coverages) <= 0.98
    assert np.mean(slopes) == pytest.approx(1, abs=0.05)


def test_lab_with_means_only_matches_r_and_noisy_tests_are_flagged(shared):
    reference = json.loads((shared / "expected/analysis/link_speech_lab_crowd.json").read_text(encoding="utf-8"))
    crowd = pd.read_csv(shared / "data/analysis/speech_crowd_votes.csv").drop(columns="condition")
    lab = pd.read_csv(shared / "data/analysis/speech_lab_mos.csv").rename(columns={"mos": "score"})
    for expected in reference["tests"]:
        table = pd.concat([lab.assign(test="lab", subject="mean"), crowd[crowd["test"] == expected["test"]]])
        line = ratings.scores(table, method="mos").labs.iloc[1]
        assert_allclose([line["gain"], line["offset"]], [expected["gain"], expected["offset"]], atol=1e-4)
        assert line["link"] == ("line" if expected["test"] == "CSLvl0" else "poor")
    assert ratings.scores(crowd[crowd["test"].isin(["CSLvl0", "CSLvl3"])]).labs["link"][1] == "poor"
    assert ratings.scores(crowd).labs.set_index("lab")["link"]["CSLvl3"] == "poor"
