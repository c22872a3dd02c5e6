"""Real votes against sureal 0.9.0 and the standards' equations, with the tolerances of the references' README."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, ratings
from qoelab.core.notes import find_note

DATASETS = ["nflx_public", "nflx_public_4outliers", "vqeg_hd3", "vqeg_frtv_625_high", "avt_uhd1_test1"]
#: The method, the interval, and the reference column of each result column.
STIMULUS_COLUMNS = [
    ("mos", None, {"score": "mos", "n": "n", "sd": "sd", "ci": "ci95_t"}),
    ("mos", "normal", {"ci": "ci95_normal"}),
    ("dmos", None, {"score": "dmos_paired", "ci": "dmos_paired_ci95_t"}),
    ("bt500", None, {"score": "mos_bt500", "mos": "mos"}),
    ("p913", None, {"score": "p913_mos", "ci": "p913_ci95"}),
    ("p910", None, {"score": "p910_quality", "ci": "p910_ci95"}),
    ("p910", "model", {"ci": "p910_ci95_model"}),
]
SUBJECT_COLUMNS = {
    "bt500": {"n": "n", "above": "bt500_p", "below": "bt500_q", "rejected": "bt500_rejected"},
    "p913": {"bias": "p913_bias"},
    "p910": {
        "bias": "p910_bias",
        "bias_ci": "p910_bias_ci95",
        "inconsistency": "p910_inconsistency",
        "inconsistency_low": "p910_inconsistency_lo",
        "inconsistency_high": "p910_inconsistency_hi",
    },
}


def assert_columns_match(table, expected, expected_columns, tolerance):
    aligned_table = table.set_index(table.columns[0]).loc[expected.index]
    for column, expected_column in expected_columns.items():
        actual_values = aligned_table[column].astype(float)
        assert_allclose(actual_values, expected[expected_column].astype(float), atol=tolerance, err_msg=expected_column)


@pytest.mark.parametrize("dataset", DATASETS)
def test_standard_methods_match_references(shared, dataset):
    expected_stimuli = pd.read_csv(shared / f"expected/ratings/{dataset}_stimuli.csv", index_col=0)
    expected_subjects = pd.read_csv(shared / f"expected/ratings/{dataset}_subjects.csv", index_col=0)
    tolerance = 1e-3 if "frtv" in dataset else 1e-4
    for method, interval, columns in STIMULUS_COLUMNS:
        if not set(columns.values()) <= set(expected_stimuli):
            assert method == "dmos"
            continue
        result = ratings.scores(shared / f"data/ratings/{dataset}.csv", method=method, interval=interval)
        assert_columns_match(result.stimuli, expected_stimuli, columns, tolerance)
        assert_columns_match(result.subjects, expected_subjects, SUBJECT_COLUMNS.get(method, {}), tolerance)


@pytest.mark.parametrize("dataset", DATASETS)
def test_pearson_screening_matches_sureal(shared, dataset):
    subjects = ratings.scores(shared / f"data/ratings/{dataset}.csv", method="pearson").subjects
    summary = json.loads((shared / "expected/ratings/summary.json").read_text())
    assert sorted(subjects.query("rejected")["subject"]) == sorted(summary[dataset]["pearson_rejected_sureal"])


def test_default_is_close_to_p910_in_a_laboratory(shared):
    path = shared / "data/ratings/nflx_public.csv"
    expected = ratings.scores(path, method="p910").stimuli["score"]
    assert_allclose(ratings.scores(path).stimuli["score"], expected, atol=0.025)


def test_default_predicts_another_crowd_better_than_mos(shared):
    japanese, english = (ratings.scores(shared / f"data/ratings/vcc2020_crowd_{panel}.csv") for panel in ("ja", "en"))
    correlations = japanese.stimuli.merge(english.stimuli, on="stimulus").corr(numeric_only=True)
    assert min(correlations["score_x"]["mos_y"], correlations["score_y"]["mos_x"]) > 0.826
    assert correlations["mos_x"]["mos_y"] < 0.813
    assert english.stimuli["n"].sum() > 26_000
    assert find_note(english.notes, "ratings.repeated_votes").values["vote_count"] == 342


def test_standard_methods_on_a_real_crowd(shared):
    path = shared / "data/ratings/vcc2020_crowd_ja.csv"
    assert find_note(ratings.scores(path, method="p910").notes, "ratings.collapsed_p910").values["subject_count"] == 77
    assert ratings.scores(path, method="bt500").subjects["rejected"].sum() < 10


@pytest.mark.parametrize(("method", "key"), [("mos", "mos"), ("p910", "p910"), ("auto", "shrunk")])
def test_error_on_simulated_crowd_matches_reference(shared, method, key):
    truth = pd.read_csv(shared / "expected/ratings/simulated_sparse_truth.csv", index_col=0).iloc[:, 0]
    expected = json.loads((shared / "expected/ratings/sparse_crowd.json").read_text())["simulated_sparse"]
    stimuli = ratings.scores(shared / "data/ratings/simulated_sparse.csv", method=method).stimuli.set_index("stimulus")
    assert np.sqrt(np.mean((stimuli["score"] - truth) ** 2)) == pytest.approx(expected[key]["rmse"], abs=1e-3)


def test_wide_file_equals_its_long_form(shared):
    wide = ratings.scores(shared / "data/ratings/as_saved/avt_uhd1_test1_wide.csv")
    long = ratings.scores(shared / "data/ratings/avt_uhd1_test1.csv")
    pd.testing.assert_frame_equal(wide.stimuli, long.stimuli[wide.stimuli.columns])
    pd.testing.assert_frame_equal(wide.subjects, long.subjects)


def test_file_of_vote_lists_equals_its_long_form(shared):
    lists = ratings.scores(shared / "data/analysis/as_saved/mushra_speech_codec_lists.csv")
    long = ratings.scores(shared / "data/analysis/mushra_speech_codec.csv")
    pd.testing.assert_frame_equal(lists.stimuli[["stimulus", "score", "ci"]], long.stimuli[["stimulus", "score", "ci"]])
    pd.testing.assert_frame_equal(lists.subjects, long.subjects)


def test_sample_matrices_of_the_standards(shared):
    directory = shared / "data/ratings/as_saved"
    matrix = np.loadtxt(directory / "p910_sample_matrix.csv", delimiter=",")
    for source in (directory / "p910_sample_matrix.csv", matrix):
        assert_allclose(ratings.scores(source, method="mos").stimuli["score"], np.nanmean(matrix, axis=1))
    repeated = ratings.scores(directory / "bt500_sample_repeats.csv", method="bt500")
    assert (len(repeated.stimuli), len(repeated.subjects)) == matrix.shape
    assert repeated.to_dict()["votes"] == 2 * np.isfinite(matrix).sum()


@pytest.mark.parametrize("name", ["avt_uhd1_test1_mos_ci.csv", "avt_uhd1_test1_crowd_mos_ci.csv"])
def test_files_of_means_are_refused(shared, name):
    with pytest.raises(InputError, match="holds means already"):
        ratings.scores(shared / "data/ratings/as_saved" / name)
