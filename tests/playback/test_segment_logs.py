import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from qoelab import InputError, playback
from qoelab.core.notes import find_note

LOG = pd.DataFrame(
    {
        "session": list("aaaabb"),
        "cell": ["007", "007", "12", "007", "12", "12"],
        "segment": [0, 1, 2, 3, 0, 1],
        "duration_s": 4,
        "bitrate_kbps": [1000, 4000, 4000, 1000, 500, 500],
        "stall_s": [1.5, 0, 2, 3, 0, 0],
        "height": [360, 720, 720, 360, 240, 240],
    }
)
WAITS = ["initial_delay_s", "stall_count", "stall_total_s", "since_last_stall_s"]


def test_features_match_manual_calculation(read_sessions):
    row = read_sessions(LOG).loc["a"]
    assert row[["cell", "duration_s", *WAITS, "failed"]].tolist() == ["007", 16, 1.5, 2, 5, 4, False]
    assert row[["switch_count", "switch_down_count", "height_mean", "bitrate_mean_kbps"]].tolist() == [2, 1, 540, 2500]
    assert_allclose(row[["bitrate_geomean_kbps", "bitrate_last10_kbps"]].astype(float), [2000, 2800])


@pytest.mark.parametrize(
    ("stalling", "expected"),
    [
        ([[0, 1], [10, 11]], [1, 1, 11, 10]),
        ([[20, 3]], [0, 1, 3, 0]),
        ([], [0, 0, 0, 20]),
        ([[0, 1], [20.4, 3]], [1, 0, 0, 20]),
    ],
)
def test_p1203_input_excludes_stalls_past_the_end(write_file, stalling, expected):
    segments = [{"start": start, "duration": 10, "bitrate": 900, "resolution": "1280x720"} for start in (10, 0)]
    result = playback.features(
        write_file(json.dumps({"I13": {"segments": segments}, "I23": {"stalling": stalling}}), "a.json")
    )
    assert result.sessions.loc[0, ["session", *WAITS, "height_mean"]].tolist() == ["a", *expected, 720]
    assert bool(find_note(result.notes, "playback.stalls_past_end")) == ([20.4, 3] in stalling)


@pytest.mark.parametrize("first_second", [0, 1])
def test_seconds_with_stall_table_equal_segments(read_sessions, first_second):
    seconds = LOG.loc[LOG.index.repeat(4)].drop(columns=["segment", "duration_s", "stall_s"]).reset_index(drop=True)
    seconds["second"] = seconds.groupby("session").cumcount() + first_second
    stalls = pd.DataFrame({"session": "A", "position_s": [12, 0, 8, 8], "duration_s": [3, 1.5, 2, 2]})
    assert_frame_equal(read_sessions(seconds, stalls=stalls), read_sessions(LOG))
    assert_frame_equal(read_sessions(seconds.drop([5, 6]), stalls=stalls).drop(columns="missing_s"), read_sessions(LOG))
    assert read_sessions(seconds)[WAITS].isna().all(axis=None)
    with pytest.raises(InputError, match="row 1: the stall is past the end of the media"):
        read_sessions(seconds, stalls=stalls.assign(position_s=17))


@given(st.permutations(range(6)), st.lists(st.integers(0, 5), max_size=4))
@settings(max_examples=12)
def test_row_order_and_duplicates_do_not_matter(read_sessions, order, duplicates):
    log = LOG.drop(columns="cell")
    assert_frame_equal(read_sessions(log.iloc[[*order, *duplicates]]), read_sessions(log))


def test_labels_keep_their_spelling(read_sessions, tmp_path):
    sessions = read_sessions(
        LOG.assign(session=["aB"] * 4 + ["Ab"] * 2, version=["2.10"] * 4 + ["2.9"] * 2, height="720p60")
    )
    assert sessions["version"].to_dict() == {"aB": "2.10", "Ab": "2.9"}
    assert sessions["height_mean"].tolist() == [720, 720]
    for name, rows in LOG.groupby("session"):
        (tmp_path / name).mkdir()
        rows.drop(columns="session").to_csv(tmp_path / name / "log.csv", index=False)
    assert sorted(read_sessions([tmp_path / "a", tmp_path / "b"])["duration_s"]) == [8, 16]
    assert sorted(read_sessions(tmp_path)["duration_s"]) == [8, 16]


def test_options_override_columns(read_sessions):
    assert read_sessions(LOG.assign(duration_s=600), segment_duration=4)["duration_s"].tolist() == [16, 8]
    assert read_sessions(LOG.drop(columns="stall_s"), stalls="none")["stall_count"].tolist() == [0, 0]


def test_playback_key_may_have_several_columns(read_sessions):
    log = pd.concat([LOG.rename(columns={"session": "run"}).assign(client=client) for client in (1, 2)])
    assert read_sessions(log, session="run,client")["duration_s"].to_dict() == {
        "a/1": 16,
        "a/2": 16,
        "b/1": 8,
        "b/2": 8,
    }
    ambiguous = LOG.assign(session=["a/b"] * 4 + ["a"] * 2, client=["c"] * 4 + ["b/c"] * 2)
    assert len(read_sessions(ambiguous, session=["session", "client"])) == 2


def test_conflicting_rows_are_refused_and_missing_rows_are_reported():
    with pytest.raises(InputError, match=r"row 7: .* segment of the table, row 2, with another bitrate") as caught:
        playback.features(pd.concat([LOG, LOG[1:2].assign(bitrate_kbps=700)]))
    assert "session" in caught.value.parameters
    result = playback.features(LOG.drop(1))
    assert result.sessions[["missing_s", "duration_s", "since_last_stall_s"]].to_numpy().tolist() == [
        [4, 16, 4],
        [0, 8, 8],
    ]
    assert find_note(result.notes, "playback.missing_rows").values["sessions"] == ["a"]


def test_other_names_and_units_give_the_same_features(read_sessions, write_file):
    export = pd.DataFrame(
        {
            "Session ID": LOG["session"],
            "Cell": LOG["cell"],
            "Chunk No": LOG["segment"] + 1,
            "chunk_duration": 4000,
            "Video bitrate (Mbit/s)": LOG["bitrate_kbps"] / 1000,
            "wait": LOG["stall_s"] * 1000,
            "type": "video",
            "Resolution": [f"{height * 16 // 9}x{height}" for height in LOG["height"]],
        }
    )
    export = pd.concat([export, export.assign(type="audio", **{"Video bitrate (Mbit/s)": 0.1})])
    path = write_file("Player export\n\n" + export.to_csv(sep=";", decimal=",", index=False))
    assert_frame_equal(read_sessions(path, columns={"stall": "wait"}).rename(columns=str.lower), read_sessions(LOG))


@pytest.mark.parametrize(
    ("column", "divisor"),
    [
        ("bitrate (kB/s)", 8),
        ("bitrate_MBps", 8000),
        ("bitrate_bytes_s", 0.008),
        ("BITRATE_KBPS", 1),
        ("bitrateMbps", 1000),
    ],
)
def test_bytes_are_distinguished_from_bits(read_sessions, column, divisor):
    log = LOG.drop(columns="bitrate_kbps").assign(**{column: LOG["bitrate_kbps"] / divisor})
    assert_allclose(read_sessions(log)["bitrate_mean_kbps"], [2500, 500])


def test_unit_that_the_values_contradict_is_refused(read_sessions, write_file):
    path = write_file("segment;duration_s;bitrate_kbps;stall_s\n0;4;1.050;0\n1;4;2.350;0\n")
    with pytest.raises(InputError) as caught:
        read_sessions(path)
    assert read_sessions(path, **caught.value.parameters)["bitrate_mean_kbps"].item() == 1700
    with pytest.raises(InputError, match="would last 4000 s"):
        read_sessions(LOG.assign(duration_s=4000))


def test_stall_flag_is_not_taken_for_seconds(read_sessions):
    flags = [0, 0, 1, 1, 0, 0]
    log = LOG.drop(columns="stall_s").assign(rebuffering=flags)
    with pytest.raises(InputError) as caught:
        read_sessions(log)
    assert caught.value.parameters == {"columns": {"wait": "rebuffering"}}
    assert read_sessions(log, **caught.value.parameters)["stall_total_s"].tolist() == [2, 0]
    assert read_sessions(LOG.assign(stall_s=flags))["stall_total_s"].tolist() == [2, 0]
    flagged = read_sessions(log, columns={"stall_flag": "rebuffering"}).loc["a"]
    assert flagged["stall_count"] == 2
    assert np.isnan(flagged["stall_total_s"])


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("stall_s", [0.5, 0.5, 0.5, 2, 2, 2], [0.5, 1, 1.5]),
        ("cum_rebuf", [0.5, 0.5, 0.5, 0.5, 0.5, 2], [0.5, 1, 1.5]),
        ("stall_s", [2, 2, 2, 2, 2, 2], [2, 5, 10]),
        ("stall_s", [0.5, 0.5, 0.5, 2, 2, 0], [0.5, 4, 5]),
    ],
)
def test_running_total_is_recognized_by_name_or_values(read_sessions, column, values, expected):
    log = pd.DataFrame({"segment": range(6), "duration_s": 4, "bitrate_kbps": 900, column: values})
    assert read_sessions(log)[WAITS[:3]].iloc[0].tolist() == expected


def test_bitrate_comes_from_segment_size(read_sessions, write_file):
    rows = [f"{1767261600 + 2 * index}000000000,s,1280x720-22,500000,{total}" for index, total in enumerate([1, 1, 3])]
    path = write_file("\n".join(["time (ns GMT),session_id,format,size,cum_rebuf", *rows]))
    row = read_sessions(path, segment_duration=2, columns={"stall": "cum_rebuf"}).iloc[0]
    assert row[["bitrate_mean_kbps", "height_mean", *WAITS[:3], "date"]].tolist() == [2000, 720, 1, 1, 2, "2026-01-01"]


def test_status_and_error_columns_give_outcomes():
    log = pd.DataFrame(
        [
            ("retried", 0, 4, 900, 503, None),
            ("retried", 0, 4, 900, 200, None),
            ("unstarted", 0, 4, 900, 503, None),
            ("unstarted", 0, 4, 900, 503, None),
            ("no_media", 0, None, None, None, "DRM"),
            ("fatal", 0, 4, 900, 200, None),
            ("fatal", 1, 4, 900, 200, "DECODE"),
        ],
        columns=["session", "segment", "duration_s", "bitrate_kbps", "status", "error_code"],
    )
    sessions = playback.score(log.assign(stall_s=0)).sessions
    assert sessions["outcome"].tolist() == ["played", "start_failure", "start_failure", "playback_failure"]
    assert sessions["failed"].tolist() == [False, True, True, True]
    assert sessions["duration_s"].tolist() == [4, 0, 0, 8]
    assert 1 == sessions["mos"][1] == sessions["mos"][2] < sessions["mos"][3] < sessions["mos"][0]


def test_empty_stall_cells_are_noted():
    result = playback.features(LOG.assign(stall_s=[None, 1, 0, 0, 0, 0]))
    assert find_note(result.notes, "playback.empty_stall_cells").values == {"count": 1}


@pytest.mark.parametrize(
    ("modify_log", "message"),
    [
        (lambda log: log.assign(stall_s=-1), "'stall_s', row 1: -1 cannot be a stall"),
        (lambda log: log.assign(bitrate_kbps=0), "cannot be a bitrate"),
        (lambda log: log.assign(vmaf=-1), "cannot be a vmaf"),
        (lambda log: log.assign(ssim=15), "SSIM in decibels"),
        (lambda log: log.assign(height="tall"), "row 1: 'tall' is no resolution"),
        (lambda log: log.drop(columns="duration_s"), "segment_duration"),
        (lambda log: playback.features(log).sessions, "sums up playbacks already"),
        (lambda log: log[["session", "cell"]], "is no player log"),
        (lambda log: log.assign(session=["a", None] * 3), "row 2: the cell is empty"),
        (lambda log: [log, log.drop(columns="stall_s").assign(session="c")], "some do not"),
    ],
)
def test_invalid_logs_are_refused(modify_log, message):
    with pytest.raises(InputError, match=message):
        playback.features(modify_log(LOG))


def test_missing_value_advice_works(read_sessions):
    log = LOG.assign(height=[360, -1, 720, 360, 240, 240])
    with pytest.raises(InputError) as caught:
        read_sessions(log)
    assert read_sessions(log, **caught.value.parameters)["height_mean"].tolist() == [480, 240]
