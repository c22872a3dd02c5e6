"""The rules that reject subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qoelab import InputError, ratings
from qoelab.core.notes import find_note


def reverse_subjects(table, count):
    """Mirror the votes of the first `count` subjects. Return the new table and their names."""
    names = [f"simulated_{number}" for number in range(1, count + 1)]
    return table.assign(score=table["score"].mask(table["subject"].isin(names), 6 - table["score"])), names


@pytest.mark.parametrize("method", ["auto", "correlation", "pearson"])
def test_constant_subject_is_rejected(votes, method):
    constant_votes = votes[votes["subject"] == "simulated_1"].assign(subject="idle", score=3)
    result = ratings.scores(pd.concat([constant_votes, votes]), method=method)
    assert result.subjects.loc[0, ["constant", "rejected"]].all()
    assert find_note(result.notes, "ratings.constant_subjects").values["subjects"] == ["idle"]
    assert_allclose(result.stimuli["score"], ratings.scores(votes, method=method).stimuli["score"])


@pytest.mark.parametrize("count", [1, 3, 5])
def test_reversed_subjects_are_named_and_do_not_affect_default(votes, count):
    table, names = reverse_subjects(votes, count)
    result = ratings.scores(table)
    expected = ratings.scores(votes[~votes["subject"].isin(names)])
    assert find_note(result.notes, "ratings.reversed_subjects").values == {"subjects": names, "are_rejected": True}
    assert result.subjects.query("reversed and rejected")["subject"].tolist() == names
    assert_allclose(result.stimuli[["score", "ci"]], expected.stimuli[["score", "ci"]])
    assert_array_equal(result.needed, expected.needed)


def test_other_analyses_name_reversed_subjects(votes):
    table, names = reverse_subjects(votes, 2)
    for result in (
        ratings.scores(table, method="mos"),
        ratings.compare(table),
        ratings.effects(table, factors="stimulus"),
    ):
        assert find_note(result.notes, "ratings.reversed_subjects").values == {"subjects": names, "are_rejected": False}


def test_reversed_subjects_are_found_in_sparse_crowd():
    table, names = reverse_subjects(ratings.simulate(stimuli=400, subjects=60, votes=4).votes, 6)
    detected_names = set(ratings.scores(table).subjects.query("reversed")["subject"])
    # One of the six is too inconsistent for a significant correlation.
    assert detected_names <= set(names)
    assert len(detected_names) >= 5


def test_evenly_split_panel_is_refused(votes):
    table, _ = reverse_subjects(votes, 6)
    with pytest.raises(InputError) as error:
        ratings.scores(table)
    assert error.value.parameters == {"method": "mos"}
    assert len(ratings.scores(table, **error.value.parameters).stimuli) == 20


def test_equal_stimuli_do_not_make_subjects_reversed():
    matrices = np.random.default_rng(0).integers(1, 6, (60, 8, 16))
    assert sum(ratings.scores(matrix).subjects["reversed"].sum() for matrix in matrices) <= 2


@pytest.mark.parametrize("seed", range(8))
def test_correlation_screening_matches_bt1788_in_pandas(seed):
    table = ratings.simulate(stimuli=24, subjects=18, votes=18 - 4 * (seed % 2), seed=seed).votes
    matrix = table.pivot_table("score", "stimulus", "subject")
    mos = matrix.mean(axis=1)
    correlations = np.minimum(matrix.corrwith(mos), matrix.corrwith(mos, method="spearman"))
    subjects = ratings.scores(table, method="correlation").subjects.set_index("subject").loc[matrix.columns]
    assert_allclose(subjects[["correlation", "rank_correlation"]].min(axis=1), correlations)
    assert_array_equal(subjects["rejected"], correlations < min(0.7, correlations.mean() - correlations.std()))


def test_bt500_counts_own_votes_and_never_rejects_all():
    first_row = np.array([1, 5, 2, 2, 2, 4, 4, 4] + [3] * 12, dtype=float)
    matrix = np.array([np.roll(first_row, shift) for shift in range(20)])
    result = ratings.scores(matrix, method="bt500")
    assert (result.subjects[["above", "below"]] == 1).all(axis=None)
    assert not result.subjects["rejected"].any()
    assert find_note(result.notes, "ratings.all_subjects_rejected")

    rows_without_first_subject = np.tile(np.append(np.nan, np.full(19, 3.0)), (200, 1))
    subjects = ratings.scores(np.vstack([matrix, rows_without_first_subject]), method="bt500").subjects
    assert subjects["rejected"].tolist() == [True] + [False] * 19
