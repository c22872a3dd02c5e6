"""Agreement with ns-2.35, Evalvid 2.7 and tshark 4.0.17, within the tolerances of the references' README."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, network
from qoelab.core.notes import find_note
from qoelab.network._readers.scenario import open_scenario

SEED_COUNT = 10
TCP_SCENARIO = 11


def read_reference(shared, name):
    return json.loads((shared / f"expected/network/{name}.json").read_text())


def find_scenario(shared, number):
    (path,) = (shared / "expected/network/scenarios").glob(f"{number:02}*.json")
    return path


def collect_statistics(traffic):
    """Key the statistics by flow, and by flow and frame type, as the ns-2 references do."""
    groups = traffic.flows.set_index("name").to_dict("index")
    for row in traffic.video.itertuples():
        groups[row.flow]["frame_loss"] = row.frame_loss
    return groups | {f"{row['flow']}.{row['type']}": row for row in traffic.frame_types.to_dict("records")}


@pytest.mark.parametrize("number", range(1, 7))
def test_deterministic_scenario_matches_ns2_packet_for_packet(shared, qoe, number):
    path = find_scenario(shared, number)
    output = qoe("network", "simulate", path, "--out", "p.csv", "--json").json
    assert output["flows"][0].keys() >= {"name", "sent", "lost", "mean_delay_s", "jitter_s"}
    expected_packets = pd.read_csv(shared / f"expected/network/ns2/{path.stem}.packets.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected_packets, atol=1e-6, rtol=0)

    traffic = network.simulate(path)
    statistics = collect_statistics(traffic)
    for group, expected in read_reference(shared, f"ns2/{path.stem}")["metrics"].items():
        assert {name: statistics[group][name] for name in expected} == pytest.approx(expected, rel=1e-5, abs=1e-6)
    # A table of packets does not record the duration, over which throughput is averaged.
    pd.testing.assert_frame_equal(
        network.analyze("p.csv").flows.drop(columns="throughput_bps"), traffic.flows.drop(columns="throughput_bps")
    )


@pytest.mark.parametrize("number", range(7, 15))
def test_random_scenario_matches_ns2_on_average(shared, number):
    path = find_scenario(shared, number)
    runs = [collect_statistics(network.simulate(path, seed=seed)) for seed in range(SEED_COUNT)]
    mismatches = []
    for group, references in read_reference(shared, f"ns2/{path.stem}")["metrics"].items():
        for name, expected in references.items():
            values = [run[group][name] for run in runs]
            is_fraction = "loss" in name or "within" in name
            standard_error = np.sqrt((expected["sd"] ** 2 + np.var(values, ddof=1)) / SEED_COUNT)
            tolerance = 4 * standard_error + (0.002 if is_fraction else 0.01 * expected["mean"])
            if number == TCP_SCENARIO:  # implementations of NewReno differ in details
                tolerance = max(tolerance, 0.02 if is_fraction else 0.15 * expected["mean"])
            if not abs(np.mean(values) - expected["mean"]) <= tolerance:
                mismatches.append((group, name, np.mean(values), expected))
    assert not mismatches


@pytest.mark.parametrize(("number", "name"), [(12, "BestEffort"), (13, "DiffServ")])
def test_built_in_scenario_matches_the_reference_scenario(shared, number, name):
    def dump_cross_traffic(config):
        return [flow.model_dump(exclude={"class_"}) for flow in config.flows[1:]]

    actual = open_scenario(name).config
    expected = open_scenario(find_scenario(shared, number)).config
    assert (actual.access, actual.egress) == (expected.access, expected.egress)
    assert actual.bottleneck.model_dump() == expected.bottleneck.model_dump()
    assert dump_cross_traffic(actual) == dump_cross_traffic(expected)


@pytest.mark.parametrize("name", ["highway_low_loss", "highway_bframes", "tcpdump_text"])
def test_dumps_match_etmp4(shared, name):
    for key, expected in read_reference(shared, "evalvid")[name].items():
        mode, has_buffer, _ = key.partition("_buffer")
        directory = shared / "data/network/as_saved/evalvid" / name
        traffic = network.analyze(directory, buffer_ms=100 if has_buffer else None)
        row = traffic.modes.set_index("mode").loc[mode].fillna(0)
        assert (row["units"], row["lost"]) == (expected["units"], expected["lost"])
        loss_percentages = 100 * row[["loss_i", "loss_p", "loss_b", "loss"]].astype(float)
        assert_allclose(loss_percentages, list(expected["loss_percent"].values()), atol=0.00501)
        for column in ("mean_delay_s", "max_delay_s"):
            assert_allclose(row[column], expected[column], atol=1e-6)
        if "derived" in expected:
            video = traffic.video.iloc[0]
            assert video["decodable_frame_rate"] == pytest.approx(expected["derived"]["decodable_frame_rate"], abs=1e-6)
            assert video["qibf_paper"] == pytest.approx(expected["derived"]["qibf_unclipped"], abs=1e-4)


def test_st_file_of_another_encode_is_rejected(shared):
    directory = shared / "data/network/as_saved/evalvid"
    names = ["highway_low_loss/sd_a01", "highway_low_loss/rd_a01", "highway_bframes/st_highway_cif.st"]
    with pytest.raises(InputError, match=r"18,176 packets, .* 2,106"):
        network.analyze([directory / name for name in names])


def test_empty_receiver_dump_is_total_loss(shared, write_file):
    directory = shared / "data/network/as_saved/evalvid/highway_low_loss"
    values = network.analyze([write_file("", "rd"), directory / "st_highway_cif.st", directory / "sd_a01"]).to_dict()
    assert values["flows"][0]["loss"] == 1
    assert values["flows"][0]["mean_delay_s"] is None
    assert values["video"][0]["qibf"] == 0


def test_st_file_drives_a_trace_flow(shared):
    for path in (shared / "data/network/as_saved/evalvid/traces_only").iterdir():
        flows = [{"name": "video", "type": "trace", "file": str(path)}]
        traffic = network.simulate({"duration_s": 999, "bottleneck": {"rate_bps": 1e8}, "flows": flows})
        assert traffic.flows["sent"][0] == np.loadtxt(path, usecols=3).sum()


def test_ns2_traces_match_direct_counts(shared):
    for name, references in read_reference(shared, "ns2_trace_files").items():
        flows = network.analyze(shared / "data/network/as_saved/ns2" / name).flows.set_index("name")
        for flow, expected in references.items():
            expected_values = [expected["sent"], expected["dropped"], expected["mean_delay_s"]]
            assert_allclose(flows.loc[flow, ["sent", "lost", "mean_delay_s"]], expected_values, atol=1e-6)


def test_captures_match_tshark(shared, qoe):
    for name, references in read_reference(shared, "rtp_streams").items():
        path = shared / "data/network/captures" / name
        streams = qoe("network", "analyze", path, "--json").json["streams"]
        for actual, reference in zip(streams, references, strict=True):
            expected = reference | reference["rfc3550"]
            for key in expected.keys() - {"tshark", "rfc3550", "ticks_per_capture_s"}:
                assert actual[key] == pytest.approx(expected[key], abs=1e-3), key
        is_implausible = find_note(network.analyze(path).notes, "network.implausible_clock") is not None
        assert is_implausible == (name == "vp9_gaps.pcap")


def test_wrong_clock_rate_gets_a_note(shared):
    (note,) = network.analyze(shared / "data/network/captures/h265_camera.pcap", clock_hz=90_000).notes
    assert (note.code, note.values["clock_hz"]) == ("network.implausible_clock", 90_000)


def test_bandwidth_traces_match_direct_counts_and_limit_a_link(shared):
    for name, expected in read_reference(shared, "bandwidth").items():
        path = shared / "data/network/as_saved/bandwidth" / name
        trace = network.analyze(path).to_dict()
        assert trace["format"] == expected["format"]
        assert trace["mean_bps"] == pytest.approx(expected["mean_bps"], abs=1)
        assert trace["longest_gap_s"] == pytest.approx(expected.get("longest_gap_s"))
        scenario = {
            "duration_s": trace["duration_s"],
            "bottleneck": {"rate_file": str(path), "queue": {"limit_packets": 20}},
            "access": {"rate_bps": 1e9},
            "flows": [{"name": "overload", "type": "cbr", "size_bytes": 1500, "rate_bps": 20 * trace["mean_bps"]}],
        }
        throughput_bps = network.simulate(scenario).flows["throughput_bps"][0]
        assert throughput_bps == pytest.approx(trace["mean_bps"], rel=0.01)
