import json

import pandas as pd
import pytest

from qoelab import InputError, network, playback

SEGMENTS = pd.DataFrame({"session": "s", "segment": range(12), "duration_s": 4, "bitrate_kbps": 3000, "stall_s": 0})
#: The time and the keys of each request of a playback that starts after 1.5 s.
REQUESTS = [(0, "bl=0,su"), (1.5, "bl=4000"), (5.5, "bl=4000"), (9.5, "bl=4000")]
SEGMENT_KEYS = 'br=3000,d=4000,ot=v,sid="s"'


def compute_mos(log, **options):
    return playback.score(log, **options).sessions["mos"].item()


@pytest.mark.parametrize(
    ("column", "cells", "equivalent_cells"),
    [("fps", ["30000/1001", "15"], [30, 15]), ("psnr", [float("inf"), 35], [60, 35])],
)
def test_fractional_frame_rate_and_infinite_psnr_are_read(tmp_path, column, cells, equivalent_cells):
    log = SEGMENTS.assign(**{column: cells * 6})
    log.to_csv(tmp_path / "log.csv", index=False)
    expected = compute_mos(SEGMENTS.assign(**{column: equivalent_cells * 6}))
    assert [compute_mos(log), compute_mos(tmp_path / "log.csv")] == pytest.approx([expected, expected])


@pytest.mark.parametrize(("width", "height"), [(1080, 1920), (1920, 1080), (0, 1080)])
def test_shorter_side_is_the_height(tmp_path, width, height):
    SEGMENTS.assign(width=width, height=height).to_csv(tmp_path / "log.csv", index=False)
    assert playback.features(tmp_path / "log.csv").sessions["height_mean"].item() == 1080


def test_implausible_frame_rate_is_refused():
    with pytest.raises(InputError) as caught:
        playback.features(SEGMENTS.assign(fps=90_000))
    assert caught.value.parameters["missing"] == {"fps": 90_000}


def test_metric_that_is_always_zero_is_refused_until_declared_missing():
    log = SEGMENTS.assign(vmaf=0)
    with pytest.raises(InputError) as caught:
        playback.score(log)
    assert compute_mos(log, missing=caught.value.parameters["missing"]) == pytest.approx(compute_mos(SEGMENTS))


@pytest.mark.parametrize("column", ["startup_s", "rebuffer_count"])
def test_table_with_a_row_for_each_playback_is_refused(column):
    log = SEGMENTS.drop(columns="segment").assign(stall_s=[2.5, 0, 0] * 4, **{column: 2})
    assert len(playback.features(log).sessions) == 1
    with pytest.raises(InputError, match="sums up"):
        playback.features(log.assign(session=range(len(log))))


def test_playbacks_of_one_segment_are_scored():
    log = SEGMENTS.drop(columns="segment").assign(session=range(len(SEGMENTS)), stall_s=1.5)
    assert playback.features(log).sessions["initial_delay_s"].tolist() == [1.5] * len(log)


def build_caddy_record(index, time, keys):
    headers = {"Cmcd-Request": [keys], "Cmcd-Object": [SEGMENT_KEYS]}
    return {
        "ts": time,
        "request": {"uri": f"/{index}.m4s", "headers": headers},
        "size": 9,
        "duration": 1,
        "status": 200,
    }


def build_cloudflare_record(index, time, keys):
    uri = f"/{index}.m4s?CMCD={keys},{SEGMENT_KEYS}"
    return {"ClientRequestURI": uri, "EdgeStartTimestamp": int(time * 1e9), "EdgeResponseStatus": 200}


def build_google_cloud_record(index, time, keys):
    return {"timestamp": time, "httpRequest": {"requestUrl": f"/{index}.m4s?CMCD={keys},{SEGMENT_KEYS}", "status": 200}}


@pytest.mark.parametrize("build_record", [build_caddy_record, build_cloudflare_record, build_google_cloud_record])
def test_json_server_logs_give_times_and_statuses(tmp_path, build_record):
    records = [build_record(index, 1.7e9 + time, keys) for index, (time, keys) in enumerate(REQUESTS)]
    (tmp_path / "access.log").write_text("".join(json.dumps(record) + "\n" for record in records))
    result = playback.features(tmp_path / "access.log")
    assert result.sessions.loc[0, ["session", "duration_s", "initial_delay_s"]].tolist() == ["s", 16, 1.5]
    assert [note.code for note in result.notes] == ["playback.inferred_from_requests"]


def test_network_analysis_reads_a_sabre_trace(tmp_path):
    periods = [{"duration_ms": 1000, "bandwidth_kbps": kbps, "latency_ms": 20} for kbps in (1000, 3000)]
    (tmp_path / "trace.json").write_text(json.dumps(periods))
    assert "sabre" in network.analyze(tmp_path / "trace.json").to_dict().values()
