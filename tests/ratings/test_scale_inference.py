"""Clean tables that must pass with the right scale, and tables that only resemble votes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, ratings

CLIPS = [f"clip{index}" for index in range(10)]


def simulate_matrix(steps):
    """Simulate the votes of 20 subjects on `CLIPS`, which cover all `steps`."""
    opinions = np.linspace(0, 1, 10)[:, None] + np.random.default_rng(0).normal(0, 0.12, (10, 20))
    return np.array(steps)[np.round(np.clip(opinions, 0, 1) * (len(steps) - 1)).astype(int)]


def build_long_table(matrix):
    return pd.DataFrame({"stimulus": np.repeat(CLIPS, 20), "subject": np.tile(range(20), 10), "score": matrix.ravel()})


@pytest.mark.parametrize(
    "steps",
    [
        *(range(11), range(6), range(1, 7), range(1, 11), range(0, 101, 25), range(-3, 4), range(-2, 3)),
        *(range(-40, 81, 30), range(-100, 101, 50), range(-60, 61, 20), range(-5, 6), range(-4, 1)),
    ],
    ids=str,
)
def test_scale_of_clean_votes_is_their_range(steps):
    matrix = simulate_matrix(steps)
    result = ratings.scores(build_long_table(matrix))
    assert result.scale == (steps[0], steps[-1])
    assert_allclose(result.stimuli["mos"], matrix.mean(axis=1))


@pytest.mark.parametrize(("prefix", "divisor"), [("c", 1), ("", 1), ("share ", 20)])
def test_histogram_columns_are_not_read_as_subjects(prefix, divisor):
    matrix = simulate_matrix(range(1, 6))
    counts = {f"{prefix}{step}": (matrix == step).sum(axis=1) / divisor for step in range(1, 6)}
    with pytest.raises(InputError) as error:
        ratings.scores(pd.DataFrame({"image": CLIPS, **counts}))
    assert error.value.parameters["score"] == list(counts)


def test_training_session_is_excluded():
    table = build_long_table(simulate_matrix(range(1, 6)))
    combined = pd.concat([table[::3].assign(session="Training", score=5), table.assign(session="1")])
    assert_allclose(ratings.scores(combined).stimuli["mos"], table.groupby("stimulus")["score"].mean())


@pytest.mark.parametrize("widget", ["radio buttons", "classifier"])
def test_mturk_widgets_give_the_votes(widget):
    matrix = simulate_matrix(range(1, 6))
    table = build_long_table(matrix).set_axis(["Input.audio_url", "WorkerId", "score"], axis=1)
    votes = table.pop("score")
    if widget == "classifier":
        labels = np.array(["", "Bad", "Poor", "Fair", "Good", "Excellent"], dtype=object)
        table["Answer.naturalness.label"] = labels[votes] + " - as defined above"
    else:
        table = table.assign(
            **{f"Answer.rating.{step}": np.where(votes == step, "true", "false") for step in range(1, 6)}
        )
    assert_allclose(ratings.scores(table).stimuli["mos"], matrix.mean(axis=1))


def test_descriptors_with_units_are_returned_as_typed():
    table = build_long_table(simulate_matrix(range(1, 6))).assign(resolution=np.repeat(["720p", "1080p"], 100))
    assert ratings.scores(table).stimuli["resolution"].unique().tolist() == ["720p", "1080p"]
