import numpy as np
import pandas as pd
import pytest

from qoelab import playback
from qoelab.core.notes import find_note

FEATURES = ["duration_s", "initial_delay_s", "stall_count", "stall_total_s", "outcome"]


def build_log(events, **columns):
    """Build the log of one playback from text such as ``0 loading, 2 playing``."""
    rows = [item.split() for item in events.split(", ")]
    log = pd.DataFrame(
        {"session": "s", "timestamp": [float(row[0]) for row in rows], "event": [row[1] for row in rows]}
    )
    return log.assign(**{"height": 720} | columns)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ("0 loading, 1.5 playing, 11.5 buffering, 14 playing, 34 ended", [30, 1.5, 1, 2.5, "played"]),
        (
            "0 buffering, 0 unstarted, 2 playing, 9 buffering, 10 buffering, 12 playing, 15 ended",
            [10, 2, 1, 3, "played"],
        ),
        ("0 loadstart, 50 play, 51 playing, 56 pause, 90 play, 90 playing, 95 ended", [10, 1, 0, 0, "played"]),
        ("0 play, 1 playing, 6 seeking, 6 waiting, 9 seeked, 9 playing, 14 ended", [10, 1, 0, 0, "played"]),
        ("0 play, 1 playing, 6 waiting, 6 seeking, 9 playing, 14 ended", [10, 1, 0, 0, "played"]),
        ("0 play, 1 playing, 6 waiting, 8 seeking, 9 playing, 14 ended", [10, 1, 1, 2, "played"]),
        ("0 idle, 5 buffering, 6 playing, 16 idle, 500 idle", [10, 1, 0, 0, "played"]),
        ("0 load, 1 play, 6 rebuffer_start, 7 heartbeat, 8 rebuffer_end, 13 end", [10, 1, 1, 2, "played"]),
        ("0 loading, 1 playing, 6 error, 8 playing, 11 ended", [10, 1, 0, 0, "played"]),
        ("0 loading, 1 playing, 11 error, 12 ended", [10, 1, 0, 0, "playback_failure"]),
        ("0 loading, 1 playing, 11 buffering, 18 quit", [10, 1, 1, 7, "abandoned"]),
        ("0 loading, 1 playing, 11 buffering", [10, 1, 1, None, "abandoned"]),
        ("0 playing, 5 buffering, 6 playing, 11 ended", [10, None, 1, 1, "played"]),
        ("0 loading, 3 error", [0, None, None, None, "start_failure"]),
        ("0 loading, 30 quit", [0, None, None, None, "start_failure"]),
        ("0 loading, 2 quit", [0, None, None, None, "exit_before_start"]),
    ],
)
def test_events_give_waits_and_outcome(events, expected):
    row = playback.features(build_log(events)).to_dict()["sessions"][0]
    assert [row[name] for name in FEATURES] == expected


def test_quality_changes_are_weighted_by_time(read_sessions):
    events = "0 loading, 1 playing, 11 quality_change, 41 ended"
    log = build_log(events, quality=["unknown,", "large,", "hd1080,", None]).drop(columns="height")
    assert read_sessions(log).loc["s", ["height_mean", "switch_count"]].tolist() == [930, 1]


def test_playhead_jump_is_a_seek(read_sessions):
    events = "0 loading, 1 playing, 11 buffering, 14 playing, 24 ended"
    assert read_sessions(build_log(events, position=[0, 0, 200, 200, 210]))["stall_count"].item() == 0
    assert read_sessions(build_log(events, position=[0, 0, 10, 10, 20]))["stall_count"].item() == 1
    assert read_sessions(build_log(events, position=[0, 0, 10_000, 10_000, 20_000]))["stall_count"].item() == 1


def test_stall_event_may_state_its_length(read_sessions):
    log = build_log("0 loading, 1 playing, 11 stall, 23 ended", duration_ms=[np.nan, np.nan, 2000, np.nan])
    assert read_sessions(log).loc["s", FEATURES].tolist() == [20, 1, 1, 2, "played"]


def test_second_video_of_a_session_is_another_playback(read_sessions):
    log = build_log("0 unstarted, 1 playing, 11 ended, 90 buffering, 90 unstarted, 93 playing, 99 ended")
    assert read_sessions(log)["initial_delay_s"].to_dict() == {"s": 1, "s#2": 3}


def test_date_and_time_columns_are_combined(read_sessions):
    log = build_log("0 loading, 0 playing, 0 buffering, 0 playing, 0 ended").drop(columns="timestamp")
    log["Date"] = ["30/08/2022"] * 3 + ["31/08/2022"] * 2
    log["Time"] = ["23:59:40", "23:59:42", "23:59:58", "00:00:03", "00:00:07"]
    assert read_sessions(log).loc["s", FEATURES].tolist() == [20, 2, 1, 5, "played"]


@pytest.mark.parametrize(
    "events",
    [
        "0 play, 1.5 playing, 10 stalled, 12 progress, 21.5 waiting, 24 playing, 44 ended",
        "0 play, 1.5 playing, 21.5 stalled, 24 playing, 44 ended",
        "0 playbackStarted, 0.1 playbackWaiting, 1.5 playbackPlaying, 21.5 bufferStalled, 24 bufferLoaded, 44 end",
        "0 load, 1.5 playback_started, 21.5 VideoBufferStarted, 24 VideoBufferCompleted, 44 VideoCompleted",
        "0 STATE_BUFFERING, 1.5 STATE_READY, 21.5 STATE_BUFFERING, 24 STATE_READY, 44 STATE_ENDED",
        "0 CONTENT_REQUEST, 1.5 CONTENT_START, 21.5 CONTENT_BUFFER_START, 24 CONTENT_BUFFER_END, 44 CONTENT_END",
        "0 init, 1.5 startup, 2 timer, 21.5 rebuffer, 24 play, 44 end",
        "0 play, 1.5 playing, 10 adbreakstart, 25 adbreakend, 36.5 freeze_start, 39 freeze_end, 59 viewend",
    ],
    ids=["html", "stalled", "dash.js", "prefixed", "exoplayer", "content", "puffer", "advertisement"],
)
def test_event_names_of_different_players_give_the_same_features(events):
    result = playback.features(build_log(events))
    assert result.sessions.loc[0, FEATURES].tolist() == [40, 1.5, 1, 2.5, "played"]
    assert not find_note(result.notes, "playback.unknown_events")


def test_unknown_events_are_listed():
    result = playback.features(build_log("0 play, 1 playing, 5 heartbeat, 9 underrun, 20 ended"))
    assert list(find_note(result.notes, "playback.unknown_events").values["events"]) == ["underrun"]


def test_relative_times_are_milliseconds_if_the_waits_show_it(read_sessions):
    log = build_log("0 play, 1500 playing, 21500 waiting, 24000 playing, 44000 ended")
    assert read_sessions(log).loc["s", FEATURES].tolist() == [40, 1.5, 1, 2.5, "played"]
    assert read_sessions(log.rename(columns={"timestamp": "time_s"}))["duration_s"].item() == 40_000
    assert read_sessions(build_log("0 load, 900 play, 902 playing, 9902 ended"))["duration_s"].item() == 9000


def test_times_of_day_continue_past_midnight(read_sessions):
    log = build_log("0 loading, 0 playing, 0 buffering, 0 playing, 0 ended")
    log["timestamp"] = ["23:59:40", "23:59:42", "23:59:58", "00:00:03", "00:00:07"]
    assert read_sessions(log).loc["s", FEATURES].tolist() == [20, 2, 1, 5, "played"]


def test_audio_quality_change_leaves_the_video_bitrate(read_sessions):
    events = "0 play, 1 quality_change, 1 quality_change, 2 playing, 12 ended"
    log = build_log(events, media_type=[None, "video", "audio", None, None], bitrate_kbps=[None, 3000, 128, None, None])
    assert read_sessions(log)["bitrate_mean_kbps"].item() == 3000
