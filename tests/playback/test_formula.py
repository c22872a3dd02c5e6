import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, playback, predict
from qoelab.core.notes import find_note
from qoelab.playback._algorithms.formula import apply_slow_recovery
from qoelab.playback._algorithms.groups import LOSS_COLUMNS
from qoelab.playback._algorithms.rows import RowGroups

PLAYBACK_COUNT = 400
SEGMENT_COUNT = 8


def score_playback(segment_count=30, **columns):
    defaults = {"segment": range(segment_count), "duration_s": 4, "bitrate_kbps": 3000, "height": 1080, "stall_s": 0}
    log = pd.DataFrame({name: values for name, values in (defaults | columns).items() if values is not None})
    return playback.score(log).sessions.iloc[0]


def build_stalls(segment_count, indices, seconds):
    return np.isin(np.arange(segment_count), indices) * float(seconds)


@pytest.fixture(scope="module")
def random_log():
    """Playbacks from 8 s to two hours."""
    rng = np.random.default_rng(0)
    size = PLAYBACK_COUNT * SEGMENT_COUNT
    return pd.DataFrame(
        {
            "session": np.repeat(np.arange(PLAYBACK_COUNT), SEGMENT_COUNT),
            "duration_s": np.repeat(rng.choice([1, 4, 30, 900], PLAYBACK_COUNT), SEGMENT_COUNT),
            "device": np.repeat(rng.choice(["tv", "phone"], PLAYBACK_COUNT), SEGMENT_COUNT),
            "codec": np.repeat(rng.choice(["h264", "hevc", "av1"], PLAYBACK_COUNT), SEGMENT_COUNT),
            "bitrate_kbps": np.exp(rng.uniform(3, 11, size)),
            "height": rng.choice([144, 480, 1080, 2160], size),
            "fps": rng.choice([5, 24, 60], size),
            "vmaf": rng.uniform(1, 80, size),
            "psnr": rng.uniform(20, 40, size),
            "ssim": rng.uniform(0.5, 0.8, size),
            "stall_s": rng.choice([0, 0, 0.5, 19, 60], size),
        }
    )


@pytest.mark.parametrize(
    ("column", "dropped", "direction"),
    [
        ("bitrate_kbps", ["vmaf", "psnr", "ssim"], 1),
        ("bitrate_kbps", ["vmaf", "psnr", "ssim", "height"], 1),
        ("bitrate_kbps", ["vmaf"], 1),
        ("bitrate_kbps", [], 1),
        ("bitrate_kbps", ["height"], 1),
        ("vmaf", ["psnr", "ssim"], 1),
        ("psnr", [], 1),
        ("ssim", [], 1),
        ("height", ["vmaf", "psnr", "ssim", "bitrate_kbps"], 1),
        ("vmaf", [], 1),
        ("psnr", ["vmaf"], 1),
        ("ssim", ["vmaf", "psnr"], 1),
        ("stall_s", [], -1),
    ],
)
def test_score_is_monotone_in_each_segment(random_log, column, dropped, direction):
    log = random_log.drop(columns=dropped)
    changed_segments = np.random.default_rng(1).integers(SEGMENT_COUNT, size=PLAYBACK_COUNT)
    is_changed = (np.arange(SEGMENT_COUNT) == changed_segments[:, None]).ravel()
    increased = log[column] * 1.2 + (0.5 if column == "stall_s" else 0)
    before = playback.score(log).sessions
    after = playback.score(log.assign(**{column: increased.where(is_changed, log[column])})).sessions
    assert (direction * (after["mos"] - before["mos"]) > 0).all()
    assert before["mos"].between(1, 5).all()
    assert_allclose(before[["mos", *LOSS_COLUMNS]].sum(axis=1), 5)


def test_slow_recovery_matches_a_stepwise_filter():
    rng = np.random.default_rng(0)
    quality = rng.random(60)
    steps = rng.choice([100, 1000, 4000], 60)
    expected = []
    state = 1
    for index, (target, step_count) in enumerate(zip(quality, steps, strict=True)):
        state = target if index in (0, 25) else min(state, target)
        values = target + (state - target) * np.exp(-(np.arange(step_count) + 0.5) / 3000)
        expected.append(values.mean())
        state = target + (state - target) * np.exp(-step_count / 3000)
    assert_allclose(
        apply_slow_recovery(quality, steps / 1000, RowGroups(np.array([0, 25]), 60), 3), expected, atol=1e-6
    )


def test_picture_properties_have_the_expected_order():
    reference = score_playback()["mos"]
    assert score_playback(height=240)["mos"] < reference - 1
    assert score_playback(fps=5)["mos"] < reference - 1
    assert score_playback(height=360, device="phone")["mos"] > score_playback(height=360, device="tv")["mos"]
    assert reference < score_playback(codec="hvc1.1.6")["mos"] < score_playback(codec="av01.0.08M")["mos"]
    flapping = score_playback(bitrate_kbps=[375, 6000] * 15, height=[240, 1080] * 15)
    assert flapping["mos"] < score_playback(bitrate_kbps=1500, height=720)["mos"] - 0.5


@pytest.mark.parametrize(
    ("kbps", "height", "vmaf", "gain"),
    [(3000, 1080, 92, 1), (3000, None, 92, 1), (2400, 720, 93, 2), (1000, 540, 75, 3), (400, 360, 55, 3)],
)
def test_higher_vmaf_wins_at_half_the_bitrate(kbps, height, vmaf, gain):
    reference = score_playback(vmaf=vmaf, bitrate_kbps=kbps, height=height)
    assert score_playback(vmaf=vmaf + gain, bitrate_kbps=kbps / 2, height=height)["mos"] > reference["mos"]


def test_segment_without_vmaf_is_scored_from_its_other_columns():
    expected = score_playback(psnr=38)["mos"]
    assert score_playback(psnr=38, vmaf=[90] + [np.nan] * 29)["mos"] == pytest.approx(expected, abs=0.02)


def test_stalls_cost_more_than_a_short_startup_at_any_length():
    for segment_count, indices in ((60, [15, 30, 45]), (900, range(20, 900, 44))):
        stalled = score_playback(segment_count, stall_s=build_stalls(segment_count, indices, 5))
        assert stalled["mos"] < score_playback(segment_count, stall_s=build_stalls(segment_count, [0], 2))["mos"] - 0.2


def test_constant_stall_rate_scores_alike_over_minutes_and_hours():
    scores = [score_playback(count, stall_s=build_stalls(count, range(7, count, 15), 4))["mos"] for count in (75, 2700)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_unusual_playbacks_are_scored_and_flagged():
    assert score_playback(7)[["extrapolated", "loss_stalls", "loss_startup"]].tolist() == [False, 0, 0]
    for row, feature in (
        (score_playback(7, bitrate_kbps=10), "bitrate_geomean_kbps"),
        (score_playback(900), "duration_s"),
    ):
        assert (1 <= row["mos"] <= 5, row["extrapolated"], row["outside"]) == (True, True, feature)


def test_joined_device_and_codec_reach_the_model(random_log):
    log = random_log.drop(columns="vmaf")
    properties = log.groupby("session", as_index=False)[["device", "codec"]].first()
    joined = playback.score(log.drop(columns=["device", "codec"]), join=properties, on="session")
    assert_allclose(joined.sessions["mos"], playback.score(log).sessions["mos"])


def test_user_model_replaces_the_formula(qoe):
    log = playback.simulate([300, 700, 1500, 4000], playbacks=60, seconds=40, rule="buffer").log
    log["bitrate_kbps"] *= np.repeat(np.random.default_rng(0).uniform(0.5, 2, 60), 10)
    log.to_csv("log.csv", index=False)
    table = playback.features(log).sessions
    table["mos"] = 12 * np.log(table["bitrate_mean_kbps"]) - 5 * table["initial_delay_s"]
    fit = predict.fit(table, target="mos", features="bitrate_mean_kbps,initial_delay_s", model="bayes-net")
    fit.save("own.qoe")
    sessions = pd.DataFrame(qoe("playback", "score", "log.csv", "--model", "own.qoe", "--json").json["sessions"])
    assert_allclose(sessions["mos"], fit.model.predict(table))
    assert_allclose(sessions["loss_stalls"], 0, atol=1e-9)
    assert sessions["loss_startup"].max() > 5


def test_calibration_recovers_the_users_scale(qoe, random_log):
    random_log.to_csv("log.csv", index=False)
    uncalibrated = playback.score(random_log).sessions
    ratings = uncalibrated[["session"]].assign(mos=20 * uncalibrated["mos"] - 5)
    ratings["mos"] += np.random.default_rng(0).normal(0, 2, len(ratings))
    pd.concat([ratings[:100], pd.DataFrame({"session": ["absent"], "mos": 50})]).to_csv("ratings.csv", index=False)
    result = qoe("playback", "score", "log.csv", "--calibrate", "ratings.csv", "--json").json
    sessions = pd.DataFrame(result["sessions"])
    assert result["calibration"]["slope"] == pytest.approx(20, abs=1)
    assert 0.84 < ratings["mos"].between(sessions["low"], sessions["high"])[100:].mean() < 0.96
    assert_allclose(sessions[["mos", *LOSS_COLUMNS]].sum(axis=1), 100)


def test_calibration_needs_enough_ratings_in_the_right_direction(random_log):
    features = playback.features(random_log)
    ratings = playback.score(features).sessions[["session", "mos"]]
    with pytest.raises(InputError) as caught:
        playback.score(features, calibrate=ratings[:4])
    assert "calibrate" in caught.value.parameters
    reversed_scores = playback.score(features, calibrate=ratings.assign(mos=6 - ratings["mos"]))
    assert find_note(reversed_scores.notes, "playback.uncorrelated_ratings")
