import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from qoelab import InputError, playback

LADDER = [300, 800, 2000, 5000]


def build_trace(*pairs):
    seconds, kbps = np.array(pairs, float).T
    return pd.DataFrame({"end_s": seconds.cumsum(), "rate_bps": 1000 * kbps})


def simulate_waits(trace, **options):
    return (
        playback.simulate(trace, **{"ladder": [1000], "playbacks": 1, "seconds": 20} | options).log["stall_s"].tolist()
    )


def test_stalls_match_manual_calculation():
    assert simulate_waits(2000) == [2, 0, 0, 0, 0]
    assert simulate_waits(1000) == [4, 0, 0, 0, 0]
    assert simulate_waits(800) == [5, 1, 1, 1, 1]  # each 4 s takes 5 s to come
    assert simulate_waits(800, rtt_ms=500, seconds=10) == [5.5, 1.5, 0]
    # Two segments by 4 s leave 6 s in the buffer. The third takes 16 s, and the next two take 16 s each.
    assert simulate_waits(build_trace((4, 2000), (100, 250))) == [2, 0, 10, 12, 12]
    # With room for 8 s, the third is asked for at 6 s with 4 s buffered. The link is back at 15 s, and it comes at 17.
    assert simulate_waits(build_trace((4, 2000), (11, 0), (100, 2000)), buffer=8) == [2, 0, 7, 0, 0]
    assert simulate_waits(build_trace((1, 2000), (2, 0)), seconds=8) == [4, 2]  # the trace repeats


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.floats(0.1, 30), st.sampled_from([0, 90, 700, 9000])), max_size=6),
    st.sampled_from(["throughput", "buffer", "bola"]),
    st.floats(1, 90),
    st.floats(8, 40),
)
def test_media_time_and_bits_are_conserved(pairs, rule, seconds, buffer):
    trace = build_trace(*pairs, (2, 500))
    log = playback.simulate(trace, ladder=LADDER, rule=rule, playbacks=1, seconds=seconds, buffer=buffer).log
    assert log["duration_s"].sum() == pytest.approx(seconds)
    before = log[["duration_s", "stall_s"]].cumsum().shift(fill_value=0)
    assert_allclose(log["request_s"] - before["stall_s"] + log["buffer_s"], before["duration_s"], atol=1e-2)
    assert (log["buffer_s"] + log["duration_s"]).between(0, buffer + 1e-4).all()
    ends, bits = (
        np.append(0, trace["end_s"]),
        np.append(0, np.cumsum(np.diff(trace["end_s"], prepend=0) * trace["rate_bps"])),
    )
    stalled = log[log["stall_s"] > 0]
    moments = np.array([stalled["request_s"], stalled[["request_s", "buffer_s", "stall_s"]].sum(axis=1)], float)
    carried = moments // ends[-1] * bits[-1] + np.interp(moments % ends[-1], ends, bits)
    assert_allclose(np.diff(carried, axis=0)[0], 1000 * stalled["bitrate_kbps"] * stalled["duration_s"], atol=5e3)


def test_each_rule_equals_its_python_reference():
    def select_by_throughput(state):
        recent = state.throughput_kbps
        estimate = 0.9 * len(recent) / sum(1 / rate for rate in recent) if recent else 0
        return max(sum(rate <= estimate for rate in state.ladder_kbps) - 1, 0)

    def select_by_buffer(state):
        return np.searchsorted(LADDER, np.interp(state.buffer_s, [5.2, 20.8], [300, 5000]), "right") - 1

    def select_by_bola(state):
        value = np.log(np.array(LADDER) / 300) + 5
        return np.argmax((26 * value / value[-1] - state.buffer_s) / LADDER)

    trace = build_trace((17, 6100), (23, 430), (9, 0), (31, 2700))
    actual, expected = (
        playback.simulate(trace, ladder=LADDER, rule=rules, playbacks=8)
        for rules in ("throughput,buffer,bola", [select_by_throughput, select_by_buffer, select_by_bola])
    )
    assert actual.log["level"].nunique() == 4
    assert actual.log["level"].equals(expected.log["level"])
    assert_allclose(actual.log["stall_s"], expected.log["stall_s"], atol=1e-4)


def test_ladders_are_compared_on_real_traces_and_the_log_reads_back(shared, qoe):
    ladders = [
        "--ladder",
        "lean=200@240,700@480",
        "--ladder",
        "rich=200@240,700@480,2500@720",
        "--ladder",
        "greedy=9000",
    ]
    command = ["playback", "simulate", shared / "data/network/as_saved/bandwidth", *ladders, "--rule", "bola", "--json"]
    variants = pd.DataFrame(qoe(*command, "--out", "log.csv", "--report", "r.html").json["variants"]).set_index(
        "ladder"
    )
    assert variants["efficient"].to_dict() == {"rich": True, "lean": True, "greedy": False}
    groups = pd.DataFrame(qoe("playback", "score", "log.csv", "--by", "ladder", "--json").json["groups"]).set_index(
        "ladder"
    )
    assert_allclose(groups["mean"][variants.index], variants["mos"], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": lambda state: 9}, "from 0 to 4"),
        ({"rule": "bolla"}, "Did you mean 'bola'"),
        ({"ladder": "400,fast"}, "`ladder` takes rates"),
        ({"ladder": "1,2.5,5"}, "1.5 Mb/s is 1500"),
        ({"ladder": [400, 400]}, "its own bitrate"),
        ({"buffer": 3}, "`buffer`"),
        ({"playbacks": 10**7}, "`playbacks`"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        playback.simulate(1000, **options)


@pytest.mark.parametrize("name_column", ["ladder", "codec"])
def test_table_holds_several_ladders_that_are_scored_by_vmaf(name_column):
    ladders = pd.DataFrame(
        {
            name_column: ["h264", "h264", "av1", "av1"],
            "bitrate_kbps": [400, 2400, 200, 1200],
            "height": [360, 720, 360, 720],
            "vmaf": [55, 93, 58, 95],
        }
    )
    simulation = playback.simulate(5000, ladder=ladders, playbacks=2)
    variants = simulation.variants.set_index("ladder")
    assert variants["efficient"].to_dict() == {"h264": False, "av1": True}
    assert_allclose(playback.score(simulation.log).sessions["mos"], simulation.scores.sessions["mos"])


def test_sabre_trace_is_weighted_by_duration(write_file):
    intervals = [{"duration_ms": 1000, "bandwidth_kbps": 2000}, {"duration_ms": 2000, "bandwidth_kbps": 0}]
    path = write_file(pd.DataFrame(intervals).assign(latency_ms=20).to_json(orient="records"), "sabre.json")
    assert simulate_waits(path, seconds=8) == [4, 2]
