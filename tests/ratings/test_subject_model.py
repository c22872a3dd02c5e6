"""The default subject model against known truths, and on degenerate panels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from qoelab import ratings
from qoelab.core.notes import find_note
from qoelab.core.stats.inference import compute_t_critical_value
from qoelab.ratings._algorithms.hierarchical import estimate_hierarchical
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._kernels.votes import find_connected_components


def measure_recovery(method, seeds, **study_size):
    """Return the mean RMSE of the scores and the coverage of their intervals in simulated studies."""
    errors = []
    coverages = []
    for seed in seeds:
        simulation = ratings.simulate(seed=seed, **study_size)
        stimuli = ratings.scores(simulation.votes, method=method).stimuli
        true_qualities = simulation.stimuli["quality"]
        errors.append(np.sqrt(np.mean((stimuli["score"] - true_qualities) ** 2)))
        coverages.append(true_qualities.between(stimuli["ci_low"], stimuli["ci_high"]).mean())
    return np.mean(errors), np.mean(coverages)


def test_default_has_less_error_than_mos_and_p910_on_sparse_crowd():
    default, mos, p910 = (
        measure_recovery(method, range(20), stimuli=300, subjects=240, votes=8) for method in ("auto", "mos", "p910")
    )
    assert default[0] <= min(0.95 * mos[0], 0.75 * p910[0])
    assert_allclose([mos, p910], [(0.268, 0.942), (0.358, 0.736)], atol=0.03)
    assert 0.92 <= default[1] <= 0.97


@pytest.mark.parametrize(("stimuli", "subjects", "votes"), [(300, 30, 8), (80, 24, 24), (40, 5, 5), (300, 200, 3)])
def test_intervals_cover_true_quality(stimuli, subjects, votes):
    _, coverage = measure_recovery("auto", range(40), stimuli=stimuli, subjects=subjects, votes=votes)
    assert 0.92 <= coverage <= 0.97


@pytest.mark.parametrize("retained_fraction", [1, 0.5])
def test_intervals_cover_disputed_and_undisputed_stimuli_with_repeats(retained_fraction):
    rng = np.random.default_rng(0)
    is_disputed = np.arange(10) < 3
    stimulus_ids, subject_ids, repeats = np.indices((10, 24, 4), dtype=np.int32).reshape(3, -1)
    is_covered = []
    for _ in range(800):
        qualities = rng.uniform(30, 70, 10)
        interactions = rng.normal(0, np.where(is_disputed, 15, 4)[:, None], (10, 24))
        opinions = qualities[:, None] + rng.normal(0, 5, 24) + interactions
        values = opinions[stimulus_ids, subject_ids] + rng.normal(0, 8, len(repeats))
        is_retained = (repeats == 0) | (rng.random(len(repeats)) < retained_fraction)
        votes = Votes(stimulus_ids[is_retained], subject_ids[is_retained], values[is_retained], 10, 24, True, (0, 100))
        estimates = estimate_hierarchical(votes, [])
        half_widths = estimates.standard_errors * compute_t_critical_value(estimates.degrees_of_freedom)
        is_covered.append(np.abs(estimates.scores - qualities) <= half_widths)
    coverages = np.mean(is_covered, axis=0)
    assert 0.92 <= coverages[is_disputed].mean() <= 0.97
    assert 0.92 <= coverages[~is_disputed].mean() <= 0.97


@given(st.integers(0, 10**6), st.sampled_from(["auto", "mos", "p913", "bt500", "correlation"]))
def test_scores_are_invariant_to_row_order_and_units(seed, method):
    simulated_votes = ratings.simulate(stimuli=9, subjects=7, votes=4, seed=seed).votes
    table = simulated_votes.sample(45, replace=True, random_state=seed)
    expected = ratings.scores(table, method=method, scale=(1, 5)).stimuli.set_index("stimulus")
    transformed_table = table.assign(score=25 * (table["score"] - 1))[::-1]
    actual = ratings.scores(transformed_table, method=method, scale=(0, 100)).stimuli.set_index("stimulus")
    columns = ["score", "ci_low"]
    assert_allclose(actual.loc[expected.index, columns] / 25 + 1, expected[columns], atol=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 5), st.floats(0.2, 1))
def test_default_is_finite_and_on_the_scale(seed, stimulus_count, subject_count, density):
    rng = np.random.default_rng(seed)
    matrix = rng.integers(1, 6, (stimulus_count, subject_count)).astype(float)
    matrix[:, rng.random(subject_count) < 0.4] = 5
    table = pd.DataFrame(matrix).rename_axis(index="stimulus", columns="subject").stack().reset_index(name="score")
    table = table.sample(max(1, int(density * len(table))), replace=seed % 2 == 0, random_state=seed)
    stimuli = ratings.scores(table, scale=(1, 5)).stimuli
    bounds = stimuli[["ci_low", "score", "ci_high"]].assign(high=5).to_numpy()
    assert (np.diff(bounds, prepend=1, axis=1) >= 0).all()
    assert np.isfinite(stimuli["ci"]).all()


def test_rejecting_the_only_linking_subject_falls_back_to_mos():
    matrix = np.array([[90, 70, 55, 40, 20, 100, 65, 30], [100] * 8], dtype=float).T
    result = ratings.scores(matrix, scale=(0, 100))
    assert result.subjects["rejected"].tolist() == [False, True]
    assert result.method == "mos"
    assert_array_equal(result.stimuli["score"], matrix[:, 0])
    assert (result.stimuli[["ci_low", "ci_high"]] == [0, 100]).all(axis=None)


@pytest.mark.parametrize("method", ["mos", "bt500", "p913"])
def test_intervals_are_truncated_at_the_scale(method):
    stimuli = ratings.scores(np.array([[5, 5, 5, 4], [1, 2, 1, 1]]), method=method).stimuli
    assert stimuli["score"][0] + stimuli["ci"][0] > stimuli["ci_high"][0] == 5
    assert stimuli["ci_low"][1] == 1


def test_repeats_do_not_narrow_intervals(votes):
    tripled_votes = pd.concat([votes] * 3)
    for method in ("mos", "auto"):
        stimuli = ratings.scores(tripled_votes, method=method).stimuli
        assert_allclose(stimuli["ci"], ratings.scores(votes, method=method).stimuli["ci"])
        assert (stimuli["n"] == 36).all()


def test_single_votes_get_little_weight_and_wide_intervals(votes):
    single_votes = pd.DataFrame({"stimulus": ["clip_1", "new"], "subject": ["once", "simulated_1"], "score": [1, 4]})
    table = pd.concat([votes, single_votes])
    stimuli = ratings.scores(table).stimuli
    assert stimuli["score"][0] == pytest.approx(ratings.scores(votes).stimuli["score"][0], abs=0.3)
    assert stimuli["ci"].iloc[-1] > 2 * stimuli["ci"][0]
    p910 = ratings.scores(table, method="p910")
    assert find_note(p910.notes, "ratings.collapsed_p910")
    assert np.isnan(p910.stimuli["ci"].iloc[-1])


def test_unanimous_votes_have_positive_intervals():
    assert (ratings.scores(np.array([[4, 4], [2, 2], [5, 5]])).stimuli["ci"] > 0.2).all()


def test_difference_scores_are_not_clipped(votes):
    values = (votes["score"] + np.random.default_rng(0).integers(-4, 5, len(votes)) / 10).clip(1, 5)
    expected = 30 * ratings.scores(votes.assign(score=values)).stimuli["score"] - 70
    assert_allclose(ratings.scores(votes.assign(score=30 * values - 70)).stimuli["score"], expected, atol=1e-6)


@given(st.integers(0, 10**6))
def test_connected_components_match_scipy(seed):
    rng = np.random.default_rng(seed)
    stimulus_ids = np.sort(rng.integers(0, 30, 50)).astype(np.int32)
    subject_ids = rng.integers(0, 25, 50).astype(np.int32)
    incidence = sparse.coo_array((np.ones(50), (subject_ids, stimulus_ids)), (25, 30))
    _, expected = sparse.csgraph.connected_components(incidence @ incidence.T)
    assert_array_equal(pd.factorize(find_connected_components(stimulus_ids, subject_ids, 25))[0], expected)
