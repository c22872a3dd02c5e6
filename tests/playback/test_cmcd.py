import gzip
import json
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from qoelab import InputError, playback
from qoelab.core.notes import find_note

WAITS = ["initial_delay_s", "stall_count", "stall_total_s"]
START_TIME = 1772409590  # ten seconds before midnight
#: Time, segment number and keys of a start-up of 1 s.
STARTUP = [(0, 0, "bl=0,su"), (1, 1, "bl=4000"), (2, 2, "bl=7000")]
#: The same, followed by a stall of 3 s.
STALLED = [*STARTUP, (12, 3, "bl=4000,bs"), (13, 4, "bl=7000")]


def build_requests(lines, *, has_paths=True, session="s", **columns):
    """Build a log of 4 s segments at 900 kb/s, unless a line's keys say otherwise."""
    rows = []
    for time, number, keys in lines:
        rendition = "low" if "br=" in keys else "high"
        payload = f'br=900,d=4000,ot=v,sid="{session}",{keys}'
        path = f"/{rendition}/{number}.m4s" if has_paths else ""
        rows.append({"time": time + 0.25, "url": f"{path}?CMCD={quote(payload)}"})
    return pd.DataFrame(rows).assign(**columns)


def get_features(log, names=WAITS):
    row = playback.features(log).to_dict()["sessions"][0]
    return [row[name] for name in names]


def generate_requests(log, version):
    """Yield what a player sends under CTA-5004: keys in order, bl to the nearest 100 ms, and bs after a stall."""
    format_value = "({};v)".format if version == 2 else str
    for session, rows in log.groupby("session", observed=True):
        sid = f'sid="{session}"'
        yield 0.0, "a.mpd", f'cid="a,\\"b",ot=m,{sid},su'
        flag = ""
        for row in rows.itertuples():
            keys = f"bl={format_value(round(row.buffer_s * 10) * 100)},br={format_value(int(row.bitrate_kbps))},{flag}"
            yield row.request_s, f"v{row.segment}.m4s", f"{keys}com.example-x=1,d=4000,ot=v,{sid}"
            yield row.request_s + 0.01, f"a{row.segment}.m4s", f"br=128,d=4000,ot=a,{sid}"
            flag = "bs," if row.stall_s > 0 and row.segment > 0 else ""


@pytest.mark.parametrize("form", ["query", "headers", "version 2", "access log"])
def test_simulated_playbacks_are_recovered(read_sessions, variable_trace, write_file, form):
    log = playback.simulate(variable_trace, playbacks=30, seconds=120, rule="buffer").log
    log = log.assign(stall_s=log["stall_s"].mask(log["segment"] == 29, 0))  # no later request would report it
    sent = pd.DataFrame(generate_requests(log, 2 if form == "version 2" else 1), columns=["time", "path", "data"])
    sent = pd.concat([sent, sent[::7]]).sample(frac=1, random_state=0)
    moments = pd.Timestamp("2025-03-31 14:00") + pd.to_timedelta(sent["time"], unit="s")
    urls = "/" + sent["path"] + "?t=1&CMCD=" + sent["data"].map(quote)
    requests = pd.DataFrame({"timestamp": moments, "url": urls, "cdn": "x"})
    if form == "headers":
        halves = sent["data"].str.partition(",sid")
        requests = requests.drop(columns="url").assign(**{"CMCD-Request": halves[0], "CMCD-Session": "sid" + halves[2]})
    elif form == "access log":
        lines = (
            "127.0.0.1 - - ["
            + moments.dt.strftime("%d/%b/%Y:%H:%M:%S.%f")
            + ' +0000] "GET '
            + urls
            + ' HTTP/1.1" 200 5'
        )
        requests = write_file("\n".join(lines), "access.log")
    actual = read_sessions(requests)
    expected = read_sessions(log)
    assert expected["stall_count"].sum() > 30
    exact_columns = ["duration_s", "stall_count", "bitrate_mean_kbps", "switch_count"]
    assert_frame_equal(actual[exact_columns], expected[exact_columns])
    assert_allclose(actual[[*WAITS, "since_last_stall_s"]], expected[[*WAITS, "since_last_stall_s"]], atol=0.3)
    assert actual[["hour", "content", "outcome"]].drop_duplicates().to_numpy().tolist() == [[14, 'a,"b', "played"]]


@pytest.mark.parametrize("has_paths", [True, False])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param([*STARTUP, (60, 3, "bl=9000")], [1, 0, 0, 16], id="pause"),
        pytest.param(STALLED, [1, 1, 3, 20], id="stall"),
        pytest.param([*STARTUP, (12, 3, "bl=4000"), (13, 4, "bl=7000")], [1, 1, 3, 20], id="stall without flag"),
        pytest.param(
            [*STARTUP, (12, 3, "bl=4000,bs,pr=0"), (14, 4, "bl=8000"), (16, 5, "bl=11000")], [1, 1, 6, 24], id="refill"
        ),
        pytest.param([*STALLED[:4], (12.5, 9, "ot=a,bs"), STALLED[4]], [1, 1, 3, 20], id="audio repeats the flag"),
        pytest.param([*STARTUP, (400, 3, "bl=4000,bs")], [1, 1, None, 16], id="stall or pause"),
        pytest.param([(0, 7, "bl=9000"), (4, 8, "bl=9000")], [None, 0, 0, 8], id="log starts late"),
        pytest.param([(0, 0, "msd=750"), (1, 1, "v=2"), (9, 2, "bs,bsd=(2500)")], [0.75, 1, 2.5, 12], id="stated"),
        pytest.param([*STARTUP, (12, 3, "bl=(4000;v+9;a),bs,bsd=(2000+1000)")], [1, 2, 3, 16], id="two listed stalls"),
        pytest.param(
            [*STARTUP, (11, 2, "bl=0,bs,br=300"), (13, 3, "bl=4000,br=300"), (14, 4, "bl=7000,br=300")],
            [1, 1, 4, 20],
            id="abandoned request",
        ),
        pytest.param(
            [*STARTUP, (3, 90, "bl=0,bs"), (5, 91, "bl=4000"), (6, 92, "bl=7000,bs")], [1, 0, 0, 14], id="seek"
        ),
        pytest.param([(0, 0, "bl=0"), (2, 1, "bl=1000"), (3, 2, "bl=4000")], [2, 0, 0, 9], id="live join"),
        pytest.param([(0, 0, "bl=0"), (2, 1, "bl=3500"), (3, 2, "bl=6500")], [1.5, 0, 0, 12], id="late second request"),
        pytest.param(
            [*STARTUP[:2], (3, 3, "bl=10000"), (4, 4, "bl=13000"), (5, 5, "bl=16000")], [1, 0, 0, 24], id="lost line"
        ),
    ],
)
def test_requests_give_waits_and_media_time(lines, expected, has_paths):
    assert get_features(build_requests(lines, has_paths=has_paths), [*WAITS, "duration_s"]) == expected


def test_response_end_times_are_detected():
    lines = [(1, 0, "bl=0,su"), (2, 1, "bl=4000"), (16, 2, "bl=7000"), (17, 3, "bl=4000,bs"), (18, 4, "bl=7000")]
    assert get_features(build_requests(lines))[1:] == [1, 7]


@pytest.mark.parametrize(
    ("lines", "statuses", "outcome"),
    [
        ([(time, 0, "bl=0,su") for time in range(3)], 503, "start_failure"),
        ([(time, 0, "bl=0,su") for time in range(8)], None, "start_failure"),
        ([(0, 0, "ot=m")], 403, "start_failure"),
        ([(0, 0, "ot=m"), (0.2, 0, "bl=0")], [200, 499], "exit_before_start"),
        ([(-1, 0, "bl=0"), *STARTUP], [503, 200, 200, 200], "played"),
        (STARTUP, [200, 200, 404], "played"),
        ([*STARTUP, (3, 2, "bl=6000")], [200, 200, 404, 404], "playback_failure"),
        ([*STARTUP, (20, 2, "bl=0,bs")], 200, "abandoned"),
    ],
)
def test_statuses_and_retries_give_the_outcome(lines, statuses, outcome):
    log = build_requests(lines) if statuses is None else build_requests(lines, status=statuses)
    assert get_features(log, ["outcome", "failed"]) == [outcome, outcome.endswith("failure")]


def test_failed_starts_make_a_variant_worse(qoe):
    retries = [(time, 0, "bl=0,su") for time in range(4)]
    logs = [build_requests(STALLED, session=f"a{index}", cdn="A", status=200) for index in range(20)]
    logs += [build_requests(STARTUP, session=f"b{index}", cdn="B", status=200) for index in range(10)]
    logs += [build_requests(retries, session=f"c{index}", cdn="B", status=503) for index in range(10)]
    pd.concat(logs).to_csv("log.csv", index=False)
    (difference,) = qoe("playback", "compare", "log.csv", "--variant", "cdn", "--json").json["differences"]
    assert (difference["verdict"], difference["failure_rate"], difference["failure_rate_against"]) == ("worse", 0.5, 0)
    scores = qoe("playback", "score", "log.csv", "--by", "cdn", "--json", "--report", "report.html").json
    assert [(group["cdn"], group["start_failure_rate"]) for group in scores["groups"]] == [("B", 0.5), ("A", 0)]
    assert {(row["mos"], row["stall_count"]) for row in scores["sessions"] if row["failed"]} == {(1, None)}
    assert qoe("playback", "timeline", "log.csv", "--json", "--report", "one.html").json["session"]["failed"]


def test_exits_before_start_prevent_a_better_verdict():
    logs = [build_requests(STALLED, session=f"a{index}", cdn="A") for index in range(20)]
    logs += [build_requests(STARTUP[: 1 + index % 2 * 2], session=f"b{index}", cdn="B") for index in range(20)]
    difference = playback.compare(pd.concat(logs), variant="cdn").differences.iloc[0]
    assert difference["difference"] > 0
    assert difference[["verdict", "exit_before_start_rate"]].tolist() == ["mixed", 0.5]


def format_line(layout, time, path, keys):
    """Format a request as a server logs it."""
    moment = pd.Timestamp(START_TIME + time, unit="s")
    query = f"CMCD={quote(keys)}"
    common = f'192.0.2.1 - - [{moment:%d/%b/%Y:%H:%M:%S} +0000] "GET {path}'
    escaped = keys.replace('"', "\\x22")
    akamai = f"//1.0@V/{keys.replace('"', '%22')}"
    pairs = dict([*pair.split("="), "1"][:2] for pair in keys.replace('"', "").split(","))
    cloudfront_names = {
        "session-id": "sid",
        "encoded-bitrate": "br",
        "buffer-length": "bl",
        "object-duration": "d",
        "buffer-starvation": "bs",
    }
    heartbeat = f'bl=(9;v 8;a),br=(1;v),e=t,sid="s",sta=p,ts={START_TIME + time}500'
    fastly = json.dumps(
        {"timestamp": f"{moment:%Y-%m-%dT%H:%M:%S}+0000", "url": f"{path}?{query}", "response_status": 200}
    )
    return {
        "apache": f'cdn.example.org:443 {common}?{query} HTTP/1.1" 200 9 "-" "Mozilla/5.0 (KHTML, like Gecko)"',
        "preflight": f'{common}?{query} HTTP/1.1" 200 9\n{common.replace("GET", "OPTIONS")}?{query} HTTP/1.1" 403 0',
        "nginx headers": f'{common} HTTP/2.0" 200 9 "-" "Mozilla/5.0" "{escaped.replace(",sid", '" "sid')}"',
        "cloudfront": f"{moment:%Y-%m-%d\t%H:%M:%S}\t{path}\t200\t{quote(query, safe='=')}",
        "cloudfront real-time": f"{START_TIME + time}.100\t192.0.2.1\t0.002\t200\t900\t{path}?{query}",
        "cloudfront fields": json.dumps(
            {"timestamp(ms)": f"{START_TIME + time}000"}
            | {f"cmcd-{name}": pairs.get(key, "-") for name, key in cloudfront_names.items()}
        ),
        "akamai": json.dumps(
            {"reqTimeSec": f"{START_TIME + time}.0", "reqPath": path, "statusCode": "200", "cmcd": akamai}
        ),
        "akamai structured": f"1 123 9f2 {START_TIME + time}.1 500 192.0.2.1 200 HTTPS/1.1 host GET {path} {akamai} -",
        "fastly": fastly,
        "fastly syslog": f"<134>{moment:%Y-%m-%dT%H:%M:%S}Z cache-fra1 cmcd[1]: {fastly}",
        "event bodies": f"{keys},e=rr,ts={START_TIME + time}000\n{heartbeat}",
    }[layout]


@pytest.mark.parametrize(
    "layout",
    [
        *("apache", "preflight", "nginx headers", "cloudfront", "cloudfront real-time", "cloudfront fields"),
        *("akamai", "akamai structured", "fastly", "fastly syslog", "event bodies"),
    ],
)
def test_server_layouts_give_the_same_playback(write_file, layout):
    lines = [
        format_line(layout, time, f"/v/{number}.m4s", f'{keys},br=900,d=4000,sid="s"') for time, number, keys in STALLED
    ]
    header = "#Version: 1.0\n#Fields: date time cs-uri-stem sc-status cs-uri-query\n" if layout == "cloudfront" else ""
    path = write_file(gzip.compress((header + "\n".join(lines) + "\n").encode()), "E2A.2026-03-01-23.gz")
    names = [*WAITS, "session", "duration_s", "bitrate_mean_kbps", "hour", "outcome"]
    assert get_features(path, names) == [1, 1, 3, "s", 20, 900, 23, "played"]


@pytest.mark.parametrize("unset", ["-", "no", 0.0, None, "FALSE"])
def test_keys_may_have_their_own_columns(unset):
    log = pd.DataFrame({"time": [0, 1, 2, 12, 13], "bl": [0, 4000, 7000, 5000, 8000], "bs": [unset] * 3 + [1.0, unset]})
    assert get_features(log.assign(sid="s", br=900, d=4000)) == [1, 1, 4]


def test_state_reports_alone_give_a_playback():
    states = [(0, "s"), (1500, "p"), (11500, "r"), (14000, "p"), (24000, "f")]
    log = pd.DataFrame(
        {"cmcd": [f'br=(900;v 64;a),e=ps,sid="s",sta={state},ts={START_TIME * 1000 + time}' for time, state in states]}
    )
    assert get_features(log, [*WAITS, "duration_s", "outcome"]) == [1.5, 1, 2.5, 20, "playback_failure"]


def test_log_without_times_gives_null_waits(write_file):
    lines = [
        f"{{CMCD-Request: 'bl={buffer}.5,su', CMCD-Object: 'br=900,ot=v', CMCD-Session: 'sid=\"s\"'}}"
        for buffer in (0, 3900)
    ]
    scores = playback.score(write_file("\n".join(["Player Version 8", *lines]), "console.log"))
    assert scores.sessions[[*WAITS, "duration_s"]].isna().all(axis=None)
    assert scores.sessions["bitrate_mean_kbps"].item() == 900
    assert np.isfinite(scores.sessions["mos"].item())
    for code in ("no_request_times", "no_segment_durations", "no_starvation_flags"):
        assert find_note(scores.notes, f"playback.{code}")


def test_invalid_values_are_refused_unless_they_are_rare():
    steady = [(4 * number - 5, number, "bl=8000") for number in range(3, 150)]
    result = playback.features(build_requests([*STARTUP, *steady, (595, 150, "bl=soon")]))
    assert find_note(result.notes, "playback.invalid_values").values == {"count": 1}
    with pytest.raises(InputError, match="row 1: the CMCD key bl needs a number"):
        playback.features(build_requests([(0, 0, "bl=soon")]))
