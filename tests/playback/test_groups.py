import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qoelab import InputError, playback
from qoelab.core.notes import find_note
from qoelab.playback._algorithms.groups import _compute_critical_values, _estimate_scores


def build_fleet(bitrates, **columns):
    """Build playbacks of one segment each."""
    return pd.DataFrame(
        {"session": np.arange(len(bitrates)), "duration_s": 30, "bitrate_kbps": bitrates, "stall_s": 0, **columns}
    )


def test_groups_are_ranked_shrunk_and_explained():
    cells = np.repeat([*"abcdefgh", "tiny"], [100] * 8 + [1])
    bitrates = np.where(cells == "tiny", 500, np.random.default_rng(0).lognormal(7.5, 0.6, 801))
    log = build_fleet(bitrates, cell=cells, timestamp="2025-03-31 21:30:00")
    scores = playback.score(
        pd.concat([log.assign(segment=0), log.assign(segment=1, stall_s=15 * (cells == "c"))]), by="cell,hour"
    )
    worst = scores.groups.iloc[0]
    assert worst[["cell", "hour", "below_average", "rebuffering_ratio"]].tolist() == ["c", "21", True, 0.2]
    assert worst["loss_stalls"] > scores.groups["loss_stalls"][1:].max() + 0.3
    assert np.isnan(worst["failure_rate"]), "the log cannot show failures"
    smallest = scores.groups.set_index("cell").loc["tiny"]
    assert smallest["mos"] > smallest["mean"] + 0.3
    assert scores.to_html().count("<figure") == 8


def test_group_intervals_cover_and_beat_plain_means():
    rng = np.random.default_rng(0)
    is_covered = []
    squared_errors = []
    for _ in range(30):
        true_means = rng.normal(3, 0.3, 30)
        viewer_groups = np.repeat(np.arange(30), rng.integers(1, 25, 30))
        viewer_ids = np.repeat(np.arange(len(viewer_groups)), 3)  # each viewer plays three times
        group_ids = viewer_groups[viewer_ids]
        mos = true_means[group_ids] + rng.normal(0, 0.6, len(group_ids))[viewer_ids]
        groups = _estimate_scores(mos, group_ids, viewer_ids, (1, 5))
        is_covered += [*((groups["ci_low"] < true_means) & (true_means < groups["ci_high"]))]
        squared_errors.append([np.mean((groups[name] - true_means) ** 2) for name in ("mos", "mean")])
    assert 0.93 < np.mean(is_covered) < 0.98
    assert np.divide(*np.mean(squared_errors, axis=0)) < 0.7


def test_quantile_series_matches_scipy():
    degrees_of_freedom = np.array([30, 31, 100, 10**6])
    assert_allclose(_compute_critical_values(degrees_of_freedom), stats.t.ppf(0.975, degrees_of_freedom), atol=1e-6)


def test_comparison_equals_welch_and_adjusts_for_the_mix():
    is_late = np.arange(400) >= 200
    is_rural = np.append(np.arange(200) < 40, np.arange(200) < 160)
    bitrates = (
        np.where(is_rural, 500, 4000) * np.where(is_late, 1.2, 1) * np.random.default_rng(0).lognormal(0, 0.2, 400)
    )
    times = np.where(is_late, "31.03.2025 15:00", "31.03.2025 09:00")
    log = build_fleet(bitrates, area=is_rural, player=np.where(is_late, "new", "Old"), time=times)
    mos = playback.score(log).sessions["mos"]
    unadjusted = playback.compare(log, variant="player", anchor="old").differences.iloc[0]
    welch = stats.ttest_ind(mos[is_late], mos[~is_late], equal_var=False)
    assert_allclose(unadjusted[["ci_low", "ci_high"]].astype(float), welch.confidence_interval(), atol=2e-3)
    for adjusted in (
        playback.compare(log, at="2025-03-31 12:00", by="area"),
        playback.compare(log[~is_late], log[is_late], by="area"),
    ):
        assert unadjusted["ci_high"] < 0 < adjusted.differences["ci_low"].item()
        assert adjusted.differences.loc[0, ["variant", "against", "verdict"]].tolist() == ["after", "before", "better"]
        assert (adjusted.groups["ci_low"] > 0).all()
    with pytest.raises(InputError, match="no group of player has both") as caught:
        playback.compare(log, at="2025-03-31 12:00", by="player")
    assert "by" in caught.value.parameters


def test_viewer_column_is_used_only_if_its_values_confirm_it():
    rng = np.random.default_rng(0)
    clients = np.arange(60) % 3 + 1
    log = build_fleet(rng.lognormal(7, 0.5, 60), variant=np.repeat(["A", "B"], 30), user_no=clients)
    comparison = playback.compare(log, variant="variant")
    assert find_note(comparison.notes, "playback.unconfirmed_subject").values == {"column": "user_no", "count": 3}
    assert comparison.differences.equals(playback.compare(log, variant="variant", subject="none").differences)
    viewers = np.arange(60) // 10
    log = log.assign(user_no=viewers, bitrate_kbps=log["bitrate_kbps"] * rng.lognormal(0, 1, 6)[viewers])
    assert find_note(playback.compare(log, variant="variant").notes, "playback.subject_column").values["count"] == 6


def test_grouping_by_hour_needs_dates():
    with pytest.raises(InputError, match="'hour' comes from a column 'timestamp'"):
        playback.score(build_fleet([900, 1200], timestamp=[3.5, 80]), by="hour")


def test_timeline_puts_a_stall_inside_its_segment():
    log = pd.DataFrame({"session": "a", "segment": [0, 1], "duration_s": 4, "bitrate_kbps": [500, 900]})
    timeline = playback.timeline(log, "A", stalls=pd.DataFrame({"position_s": [0, 5], "duration_s": [2, 3]}))
    assert timeline.events["state"].tolist() == ["start-up", "play", "play", "stall", "play"]
    assert timeline.events["start_s"].tolist() == [0, 2, 6, 7, 10]
    assert timeline.to_dict()["session"]["stall_count"] == 1
