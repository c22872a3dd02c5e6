"""Published logs, ratings and reported faults, from the shared directory."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import playback, predict
from qoelab.core.bandwidth import read_trace

ROOT = Path(__file__).parents[2]
WAITS = ["duration_s", "initial_delay_s", "stall_count", "stall_total_s"]


def test_script_reproduces_the_shipped_coefficients(shared):
    fitted = runpy.run_path(str(ROOT / "scripts/fit_playback_formula.py"))["fit_formula"](shared / "data/predict")
    shipped = json.loads((ROOT / "src/qoelab/playback/formula.json").read_text())
    assert fitted["ranges"] == shipped["ranges"]
    assert fitted["coefficients"] == pytest.approx(shipped["coefficients"], rel=0.01, abs=0.002)  # three digits


@pytest.fixture(scope="module")
def p1203_scores(shared):
    """The ratings of the P.1203 data, with the scores of their logs."""
    data = shared / "data/predict"
    sessions = playback.score(data / "p1203_seconds.csv", stalls=data / "p1203_stalls.csv").sessions
    return pd.read_csv(data / "p1203.csv").merge(sessions, on="session", suffixes=("_rated", ""))


def test_scores_and_intervals_hold_on_the_p1203_data(p1203_scores):
    assert p1203_scores["mos"].corr(p1203_scores["mos_rated"]) >= 0.85
    is_covered = p1203_scores["mos_rated"].between(p1203_scores["low"], p1203_scores["high"])
    assert is_covered.mean() >= 0.85
    assert is_covered.groupby(p1203_scores["database"]).mean().min() >= 0.75


def test_scores_hold_on_sqoe1_with_vmaf(shared):
    data = shared / "data/predict"
    sessions = playback.score(
        data / "waterloo_sqoe1_segments.csv", join=data / "waterloo_sqoe1.csv", on="session"
    ).sessions
    assert sessions["mos"].corr(sessions["mos_input"]) >= 0.86


@pytest.mark.parametrize(
    ("ratings", "log", "stalls", "max_rmse"),
    [("p1203", "p1203_seconds", "p1203_stalls", 0.49), ("waterloo_sqoe4", "waterloo_sqoe4_segments", None, 8.4)],
)
def test_raw_logs_give_the_published_summaries_and_a_good_model(shared, ratings, log, stalls, max_rmse):
    data = shared / "data/predict"
    sessions = playback.features(data / f"{log}.csv", stalls=stalls and data / f"{stalls}.csv").sessions
    published = pd.read_csv(data / f"{ratings}.csv")
    for name in published.columns.intersection(sessions.columns).drop("session"):
        actual = published["session"].map(sessions.set_index("session")[name])
        assert_allclose(actual, published[name], rtol=1e-4, atol=1e-3, err_msg=name)
    rated = published.filter(["session", "content", "device", "codec", "mos", "fold"])
    fit = predict.fit(rated, join=sessions, on="session", target="mos", folds="fold")
    assert fit.cv.rmse <= max_rmse
    assert not [feature.name for feature in fit.model.features if "p1203" in feature.name]


def test_published_rating_logs_load_as_saved(shared, read_sessions):
    directory = shared / "data/predict/as_saved"
    columns = [*WAITS, "since_last_stall_s"]
    sessions = read_sessions(sorted(directory.glob("*.json")))
    assert sessions[["device", *columns]].to_numpy().tolist() == [["pc", 60, 0, 0, 0, 60], ["pc", 60, 0, 2, 24, 40]]
    assert read_sessions(directory / "waterloo_sqoe1_log_005.csv")[columns].to_numpy().tolist() == [[10, 5, 0, 0, 10]]


def test_godash_log_scores_as_saved(shared):
    path = shared / "data/playback/as_saved/godash_segments.csv"
    sessions = playback.score(path).sessions
    assert (len(sessions), sessions["stall_count"].gt(0).sum(), sessions["duration_s"].eq(120).sum()) == (257, 119, 248)
    assert sessions["initial_delay_s"].isna().all()
    logged_scores = pd.read_csv(path).groupby(["intExpID", "user_no"], sort=False)["P1203"].last()
    assert np.corrcoef(sessions["mos"], logged_scores)[0, 1] > 0.9


def test_youtube_log_scores_as_saved(shared):
    sessions = playback.score(shared / "data/playback/as_saved/youtube_events.csv").sessions
    stalls_by_experiment = sessions["stall_count"].groupby(sessions["session"].str.partition("#")[0]).sum()
    assert (len(stalls_by_experiment), stalls_by_experiment.gt(0).sum()) == (67, 23)
    assert sessions["mos"].between(1, 5).all()


@pytest.mark.parametrize("name", ["cmcd_bitmovin_headers.log", "cmcd_bitmovin_url.log"])
def test_bitmovin_logs_give_bitrates_and_no_waits(shared, read_sessions, name):
    row = read_sessions(shared / "data/playback/as_saved" / name).squeeze(axis=0)
    assert row[WAITS].isna().all()
    assert 822 < row["bitrate_mean_kbps"] <= 14923


@pytest.mark.parametrize(("name", "seconds", "kbps"), [("3g", 816.25, 570.94), ("4g_bus", 231.005, 32840.81)])
def test_sabre_traces_have_their_published_means(shared, name, seconds, kbps):
    trace = read_trace(shared / f"data/playback/as_saved/sabre_{name}.json")
    assert (trace.ends[-1], trace.mean_bps / 1000) == pytest.approx((seconds, kbps), abs=0.01)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cmcd-abandoned-request/log.csv", [60, 1.8, 1, 5]),
        ("cmcd-access-logs/headers.log", [60, 1.5, 1, 6]),
        ("cmcd-access-logs/vhost_combined.log", [60, 1.5, 1, 6]),
        ("cmcd-akamai/ds2.jsonl", [60, 1.8, 1, 6]),
        ("cmcd-cloudfront/fields.jsonl", [60, 1.8, 1, 6]),
        ("cmcd-cloudfront/standard.log", [60, 1.5, 1, 6]),
        ("cmcd-date-and-time/midnight.csv", [60, 1.5, 1, 6]),
        ("cmcd-live-start/log.csv", [57, 2.3, 0, 0]),
        ("cmcd-pr-zero/log.csv", [60, 1.8, 1, 7]),
        ("cmcd-request-without-keys/cdn.csv", [24, 1.2, 0, 0]),
        ("cmcd-seek/log.csv", [45.8, 1.3, 0, 0]),
        ("cmcd-v2-events/bodies.txt", [60, 1.8, 1, 6]),
        ("cmcd-v2-lists/plus.csv", [60, 1.8, 2, 6]),
    ],
)
def test_reported_cmcd_faults_are_fixed(shared, read_sessions, name, expected):
    assert read_sessions(shared / "cases/playback" / name)[WAITS].iloc[0].tolist() == pytest.approx(expected)
