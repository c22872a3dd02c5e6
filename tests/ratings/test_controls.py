"""Screening by MUSHRA's controls, by gold and trap trials, and by response times."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import ratings


def get_rejections(result):
    subjects = result.subjects[result.subjects["rejected"]]
    return dict(zip(subjects["subject"], subjects["reason"], strict=True))


@pytest.fixture
def mushra_votes():
    """Simulated scores in which L0 and L1 fail 2 of 8 items, L2 fails one, and L3 gives exactly 90."""
    levels = {"reference": 100, "anchor35": 20, "anchor70": 50, "opus": 75}
    rows = itertools.product([f"L{index}" for index in range(10)], range(8), levels)
    table = pd.DataFrame(rows, columns=["subject", "content", "condition"])
    table["score"] = np.minimum(table["condition"].map(levels) + np.random.default_rng(0).integers(-3, 9, 320), 100)
    for query, score in {
        "subject == 'L0' and content < 2 and condition == 'reference'": 89,
        "subject == 'L1' and content < 2 and condition == 'anchor70'": 91,
        "subject == 'L2' and content < 1 and condition == 'reference'": 40,
        "subject == 'L3' and condition in ['reference', 'anchor70']": 90,
        "subject >= 'L6' and content > 5 and condition == 'anchor70'": 95,  # items that the filter does not degrade
    }.items():
        table.loc[table.eval(query), "score"] = score
    return table


@pytest.mark.parametrize("is_study_export", [False, True])
def test_mushra_post_screening_is_the_default(mushra_votes, is_study_export):
    table = mushra_votes
    if is_study_export:
        table = table.assign(
            stimulus=table["content"].astype(str) + "_" + table["condition"],
            is_reference=table["condition"] == "reference",
            method="mushra",
            trial=table["content"] + 1,
            response_time_s=np.linspace(5, 60, len(table)),
        )
    result = ratings.scores(table)
    assert result.method == "mushra"
    assert get_rejections(result) == {"L0": "hidden reference", "L1": "mid-range anchor"}
    expected = table[table["subject"] > "L1"].groupby("condition")["score"].mean().sort_values(ascending=False)
    assert_allclose(result.conditions["score"], expected)
    assert_allclose(ratings.compare(table).groups["score"], expected)
    assert len(result.plot("conditions").patches) == 4
    assert not ratings.scores(table, method="mos").subjects["rejected"].any()


def test_effects_screen_by_controls_that_have_no_factor_level(mushra_votes):
    is_test = mushra_votes["condition"].isin(["opus", "anchor35"])
    table = mushra_votes.assign(codec=mushra_votes["condition"].where(is_test))
    assert ratings.effects(table, factors="codec").random_group_sizes["subject"] == 8
    assert ratings.effects(table, factors="codec", screen=False).random_group_sizes["subject"] == 10


def test_hidden_references_alone_are_not_mushra(mushra_votes):
    table = mushra_votes.replace({"anchor35": "low", "anchor70": "mid"})
    assert ratings.scores(table.assign(score=table["score"] * 0.85)).method == "auto"


@pytest.mark.parametrize("name", ["mushra_speech_codec.csv", "as_saved/mushra_speech_codec_lists.csv"])
def test_published_mushra_test_matches_r(shared, name):
    reference = json.loads((shared / "expected/analysis/mushra_screening.json").read_text(encoding="utf-8"))
    path = shared / "data/analysis" / name
    result = ratings.scores(path)
    assert sorted(map(int, get_rejections(result))) == reference["excluded"]
    expected = pd.DataFrame(reference["conditions"]).set_index("condition").loc[result.conditions["condition"]]
    actual = result.conditions[["score", "sd", "median", "ci_votes", "ci"]]
    assert_allclose(actual, expected[["mean", "sd", "median", "ci95", "ci95_by_subject"]], atol=1e-4)
    subjects = result.subjects.set_index(result.subjects["subject"].astype(int))
    expected = pd.DataFrame(reference["subjects"]).set_index("subject").loc[subjects.index]
    assert_allclose(subjects["reference_below_90"], expected["reference_below_90"])
    expected = pd.DataFrame(reference["stimuli"])
    stimuli = result.stimuli.set_index("stimulus").loc[expected["content"] + " / " + expected["condition"]]
    assert_allclose(stimuli[["n", "score", "ci"]], expected[["n", "mean", "ci95"]], atol=1e-4)
    assert sorted(map(int, get_rejections(ratings.scores(path, anchor="Anchor")))) == [6, 17, 21]


def test_case_of_a_listener_who_misses_the_reference(shared):
    result = ratings.scores(shared / "cases/analysis/mushra-screening/votes.csv")
    assert get_rejections(result) == {"L3": "hidden reference"}
    assert max(result.stimuli["ci_high"].max(), result.conditions["ci_high"].max()) <= 100


@pytest.mark.parametrize("layout", ["kind and key", "key columns", "flags"])
def test_gold_and_trap_trials_reject_subjects(votes, layout):
    names = votes["subject"].unique()
    gold = pd.DataFrame({"subject": names, "stimulus": "g", "score": [3, 4, *[5] * 10]})
    trap = pd.DataFrame({"subject": names, "stimulus": "t", "score": [1, 1, 2, *[1] * 9]})
    if layout == "kind and key":
        parts = [votes.assign(kind="test"), gold.assign(kind="gold", expected=5), trap.assign(kind="trap", expected=1)]
    elif layout == "key columns":
        parts = [votes, gold.assign(gold_answer=5), trap.assign(trap_answer=1)]
    else:
        parts = [votes.assign(gold_passed=votes["subject"] != names[0], trap_failed=votes["subject"] == names[2])]
    result = ratings.scores(pd.concat(parts))
    assert get_rejections(result) == {names[0]: "gold", names[2]: "trap"}
    assert result.stimuli["n"].tolist() == [10] * 20


@pytest.mark.parametrize("method", ["auto", "mos", "p910", "p913", "bt500", "correlation"])
def test_response_times_reject_subjects_on_request(votes, method):
    fast_subject = votes["subject"][0]
    table = votes.assign(rt=np.where(votes["subject"] == fast_subject, 300, 2000))
    result = ratings.scores(table, method=method, min_response_time=500)
    expected = ratings.scores(table[table["subject"] != fast_subject], method=method)
    assert_allclose(result.stimuli["score"], expected.stimuli["score"], atol=1e-6)
    assert get_rejections(ratings.scores(table, response_time="rt")) == {fast_subject: "response time"}
    assert not ratings.scores(table).subjects["rejected"].any()


@pytest.mark.parametrize("item_column", ["content", "trial"])
def test_mushra_with_a_column_per_condition(mushra_votes, item_column):
    trials = mushra_votes.pivot_table("score", ["subject", "content"], "condition", sort=False).reset_index()
    trials = trials.rename(columns={"content": item_column}).assign(age=30)
    result, expected = ratings.scores(trials), ratings.scores(mushra_votes)
    assert get_rejections(result) == get_rejections(expected) != {}
    pd.testing.assert_frame_equal(result.conditions, expected.conditions)


def test_numbered_reference_column_is_not_a_mushra_condition(mushra_votes):
    table = mushra_votes.query("condition == 'opus'").rename(columns={"score": "quality", "content": "clip"})
    table = table.drop(columns="condition").assign(reference=table["clip"] % 2, bitrate=64)
    assert len(ratings.scores(table, score="quality").stimuli) == 8


def test_ambiguous_reference_name_needs_high_scores(mushra_votes):
    votes = mushra_votes.replace({"reference": "GT"})
    assert get_rejections(ratings.scores(votes)) == get_rejections(ratings.scores(mushra_votes))
    assert ratings.scores(votes.assign(score=0.8 * votes["score"]), scale=(0, 100)).method != "mushra"
