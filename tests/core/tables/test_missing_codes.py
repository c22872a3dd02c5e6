"""Declared and suspected missing-value codes."""

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, open_table, read_table
from qoelab.cli.reading import ReadOptions
from qoelab.core.tables.missing import apply_missing_codes, find_missing_code
from qoelab.core.tables.scales import resolve_scale

STUDY = pd.DataFrame(
    {
        "subject": [0, 9, 99, 3, 4, 5],
        "stall_s": [0, 2, 0, 2, 0, 2],
        "loss_pct": [0, 1, 3, 9, 1, 0],
        "age": [21, 34, 99, 45, -1, 60],
        "concealment": ["none", "copy", "none", "unknown", "copy", "copy"],
        "score": [0, 9, 99, 3, 4, 2],
    }
)


def count_missing_cells(table):
    counts = table.to_frame().isna().sum()
    return counts[counts > 0].to_dict()


def simulate_votes(low, high, seed, stimulus_count=30, subject_count=20):
    """Simulate rounded votes on the scale `low` to `high`, with the stimulus of each."""
    rng = np.random.default_rng(seed)
    quality = rng.uniform(0.05, 0.95, (stimulus_count, 1)) + rng.normal(0, 0.17, (stimulus_count, subject_count))
    votes = np.clip(np.round(low + (high - low) * quality), low, high)
    return votes.ravel(), np.repeat(np.arange(stimulus_count), subject_count)


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        ([0], {"score": 1}),
        ([9], {"score": 1}),
        (99, {"age": 1, "score": 1}),
        ("-1", {"age": 1}),
        (["none", "unknown"], {"concealment": 1}),
        ({"Stall S": 0}, {"stall_s": 3}),
        ([9, {"subject": [0, 9]}], {"subject": 2, "score": 1}),
    ],
)
def test_scope_of_declared_codes(write_file, as_file, missing, expected):
    table = open_table(write_file(STUDY.to_csv(index=False)) if as_file else STUDY, missing=missing)
    assert count_missing_cells(apply_missing_codes(table, ["score"])) == expected


def test_read_table_spares_only_identifiers():
    assert read_table(STUDY, missing=[0]).isna().sum().tolist() == [0, 3, 2, 0, 0, 1]


def test_flag_sets_bare_codes_and_joined_columns(write_file):
    votes = write_file("stimulus,score\na,0\nb,3\n")
    metrics = write_file("stimulus,vmaf,stall_s\na,50,0\nb,7,2\n", "metrics.csv")
    table = ReadOptions(join=metrics, on="stimulus", missing=["0", "vmaf=7,8"]).open(str(votes))
    assert count_missing_cells(apply_missing_codes(table, ["score"])) == {"score": 1, "vmaf": 1}


@pytest.mark.parametrize("fraction", [0.002, 0.08, 0.4])
@pytest.mark.parametrize(
    ("scale", "code"),
    [((1, 5), 0), ((1, 5), 6), ((1, 5), 9), ((1, 5), -1), ((1, 7), 0), ((0, 10), 99), ((0, 100), -1), ((-3, 3), 9)],
)
def test_code_is_detected_at_any_frequency(scale, code, fraction):
    for seed in range(5):
        votes, stimulus_ids = simulate_votes(*scale, seed)
        rng = np.random.default_rng(seed + 100)
        votes[rng.choice(len(votes), round(fraction * len(votes)), replace=False)] = code
        assert find_missing_code(votes, stimulus_ids) == code


@pytest.mark.parametrize("scale", [(0, 4), (0, 5), (0, 6), (1, 6), (1, 5), (1, 7), (0, 10), (1, 10), (-3, 3), (0, 100)])
def test_real_scale_has_no_code(scale):
    for seed in range(10):
        votes, stimulus_ids = simulate_votes(*scale, seed)
        assert find_missing_code(votes, stimulus_ids) is None
        assert find_missing_code(votes) is None


def test_zero_among_mean_scores_is_a_code():
    mos = np.random.default_rng(0).uniform(1.2, 4.8, 60)
    assert find_missing_code(mos) is None
    assert find_missing_code(np.append(mos, [0] * 20)) == 0


def test_both_recommendations_resolve_the_error():
    votes, stimulus_ids = simulate_votes(1, 5, seed=0)
    votes[::12] = 6
    frame = pd.DataFrame({"stimulus": stimulus_ids, "score": votes})
    with pytest.raises(InputError, match="column 'score', row 1: 6") as caught:
        resolve_scale(open_table(frame), ["score"], votes, None)
    assert caught.value.parameters == {"missing": [6], "scale": (1, 6)}
    assert resolve_scale(open_table(frame), ["score"], votes, (1, 6)) == (1, 6)
    table = apply_missing_codes(open_table(frame, missing=[6]), ["score"])
    table = table.take(~np.isnan(table.read_numbers("score")))
    assert resolve_scale(table, ["score"], table.read_numbers("score"), None) == (1, 5)
