"""Ratings and paired comparisons on one scale, against a simulated truth."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from qoelab import InputError, scaling


def simulate_study(seed, *, mismatch_sd=0.0, rater_count=15, observer_count=8, content_count=4):
    """Return the true JOD of 6 items in each content, comparisons within the contents, and votes from 0 to 100."""
    rng = np.random.default_rng(seed)
    labels = pd.DataFrame(itertools.product(range(content_count), range(6)), columns=["content", "item"])
    labels["item"] = "q" + labels["item"].astype(str)
    truth = np.repeat(rng.normal(size=content_count), 6) + rng.uniform(-2, 2, len(labels))
    pairs = [
        np.add(pair, 6 * content) for content in range(content_count) for pair in itertools.combinations(range(6), 2)
    ]
    first, second = np.tile(pairs, (observer_count, 1)).T
    trials = pd.DataFrame(
        {
            "subject": np.repeat(np.arange(observer_count), len(pairs)),
            "content": first // 6,
            "a": labels["item"].to_numpy()[first],
            "b": labels["item"].to_numpy()[second],
            "a_chosen": (truth[first] - truth[second]) * special.ndtri(0.75) > rng.normal(size=len(first)),
        }
    )
    rated_values = 50 + 6 * (truth + rng.normal(0, mismatch_sd, len(truth)))
    scores = rated_values + rng.normal(0, 4, (rater_count, 1)) + rng.normal(0, 7, (rater_count, len(truth)))
    votes = pd.concat(
        [labels.assign(subject=index, score=row.clip(0, 100).round()) for index, row in enumerate(scores)]
    )
    return truth - truth.mean(), trials, votes


@pytest.mark.parametrize("mismatch_sd", [0, 0.5])
def test_intervals_cover_the_truth(mismatch_sd):
    coverages = []
    for seed in range(20):
        truth, trials, votes = simulate_study(seed, mismatch_sd=mismatch_sd)
        scale = scaling.joint(trials, votes).scale
        coverages.append(((scale["ci_low"] < truth) & (truth < scale["ci_high"])).mean())
    assert 0.92 < np.mean(coverages) < 0.98


def test_joint_scale_has_less_error_within_contents_than_pairs_alone():
    truth, trials, votes = simulate_study(0, content_count=12)
    result = scaling.joint(trials, votes)
    joint_errors, pair_errors = (
        (scale["jod"].to_numpy() - truth).reshape(-1, 6) for scale in (result.scale, scaling.pairs(trials).scale)
    )
    assert joint_errors.var(axis=1).mean() < 0.7 * pair_errors.var(axis=1).mean()
    assert result.slope == pytest.approx(1 / 6, rel=0.15)


def test_direction_and_spelling_of_the_ratings_do_not_matter():
    _, trials, votes = simulate_study(1)
    expected = scaling.joint(trials, votes, reference="q0").scale
    reversed_votes = votes.assign(score=100 - votes["score"], item=votes["item"].str.upper())
    scale = scaling.joint(trials, reversed_votes.rename(columns={"item": "hrc"}), reference="q0").scale
    assert_allclose(scale[["jod", "se"]], expected[["jod", "se"]], atol=1e-2)
    assert scale.query("item == 'q0'")["jod"].mean() == pytest.approx(0)


@pytest.mark.parametrize("layout", ["stimulus rows", "subject rows", "names", "lists", "files"])
def test_every_layout_of_ratings_gives_the_same_scale(layout, tmp_path):
    _, trials, votes = simulate_study(1, content_count=2)
    expected = scaling.joint(trials, votes).scale
    named_votes = votes.assign(stimulus=votes["item"] + "_" + votes["content"].astype(str) + ".mp4")
    for subject, subject_votes in votes.groupby("subject"):
        subject_votes.drop(columns="subject").to_csv(tmp_path / f"P{subject}.csv", index=False)
    sources = {
        "stimulus rows": votes.pivot_table("score", ["content", "item"], "subject").add_prefix("user").reset_index(),
        "subject rows": named_votes.pivot_table("score", "subject", "stimulus").reset_index(),
        "names": named_votes[["subject", "stimulus", "score"]],
        "lists": votes.groupby(["content", "item"], as_index=False).agg(
            ratings=("score", lambda scores: str(scores.tolist())),
            participant_ids=("subject", lambda subjects: str(subjects.tolist())),
        ),
        "files": sorted(tmp_path.glob("P*.csv")),
    }
    pd.testing.assert_frame_equal(scaling.joint(trials, sources[layout]).scale, expected, atol=1e-6)


def test_items_of_one_table_only_are_on_the_scale():
    truth, trials, votes = simulate_study(2, observer_count=30)
    scale = scaling.joint(trials.query("content > 0"), votes.query("item != 'q5' or content == 0")).scale
    assert ((scale["trials"] == 0).sum(), (scale["votes"] == 0).sum()) == (6, 3)
    assert (np.abs(scale["jod"] - truth) < 3.5 * scale["se"]).all()


def test_ratings_that_cannot_link_the_items_are_an_error():
    _, trials, votes = simulate_study(3)
    with pytest.raises(InputError, match="content '0'"):
        scaling.joint(trials, votes.query("content > 0"))
    with pytest.raises(InputError) as error:
        scaling.joint(trials, votes.drop(columns="content"))
    assert error.value.parameters == {"content": "none"}
    with pytest.raises(InputError, match="do not predict"):
        scaling.joint(trials, simulate_study(4)[2])


def test_one_compared_pair_gives_a_scale_with_wide_intervals():
    counts = pd.DataFrame({"a": ["source"], "b": ["high"], "wins_a": [750], "wins_b": [250]})
    means = pd.DataFrame({"item": ["source", "high", "low"], "mos": [4.5, 3.5, 1.5]})
    scale = scaling.joint(counts, means, reference="source").scale.set_index("item")
    assert_allclose(scale["jod"][["high", "low"]], [-1, -3], rtol=0.15)
    assert scale["se"]["low"] > 10 * scale["se"]["high"]


def test_joint_command(qoe, tmp_path):
    _, trials, votes = simulate_study(0)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    votes.to_csv(tmp_path / "votes.csv", index=False)
    result = qoe("scale", "joint", "trials.csv", "votes.csv", "--json", "--report", "r.html").json
    assert_allclose([row["jod"] for row in result["scale"]], scaling.joint(trials, votes).scale["jod"], atol=1e-5)
