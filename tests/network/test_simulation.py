"""The simulator against queueing theory and conservation laws."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qoelab import network

RED_PROFILE = {"min_th": 1, "max_th": 6, "max_p": 0.3}
CLASS_QUEUES = [
    {"drop": "wred", "avg_weight": 0.2, "weight": 1, "classes": [{"name": "a", **RED_PROFILE}]},
    {"drop": "wred", "idle_rule": "ns2", "classes": [{"name": "b", **RED_PROFILE}]},
]
QUEUES = [
    {},
    {"type": "red", **RED_PROFILE, "gentle": True},
    {"type": "classful", "scheduler": "priority", "queues": CLASS_QUEUES},
    {"type": "classful", "scheduler": "wrr", "queues": CLASS_QUEUES},
]
FLOWS = [
    {"type": "cbr", "rate_bps": 3e5},
    {"type": "poisson", "rate_bps": 4e5, "count": 2},
    {"type": "onoff", "rate_bps": 9e5, "mean_on_s": 0.1, "mean_off_s": 0.2},
    {"type": "video", "rate_bps": 5e5, "count": 2, "stagger_s": 0.3},
    {"type": "tcp", "count": 2, "start_s": 0.2},
]
IDEAL_LINK = {"rate_bps": 1e12, "delay_s": 0}


def simulate_single_flow(flow, duration_s=200, **bottleneck):
    """Simulate one flow on a bottleneck of 8 Mb/s, where 1000 bytes take 1 ms, between ideal links."""
    scenario = {
        "duration_s": duration_s,
        "access": IDEAL_LINK,
        "egress": IDEAL_LINK,
        "bottleneck": {"rate_bps": 8e6, "delay_s": 0, **bottleneck},
        "flows": [{"name": "x", **flow}],
    }
    return network.simulate(scenario)


@pytest.mark.parametrize("load", [0.3, 0.8])
def test_mean_delay_matches_md1_queue(load):
    flow = {"type": "poisson", "size_bytes": 1000, "rate_bps": 8e6 * load}
    flows = simulate_single_flow(flow, 1000, queue={"limit_packets": 10**6}).flows
    expected_s = 0.001 * (1 + load / (2 * (1 - load)))
    assert flows["mean_delay_s"][0] == pytest.approx(expected_s, rel=0.02)


@given(
    queue=st.sampled_from(QUEUES),
    flows=st.lists(st.sampled_from(FLOWS), min_size=1, max_size=4),
    limit_packets=st.integers(1, 30),
    loss=st.sampled_from([0, 0.1, 1]),
    seed=st.integers(0, 99),
)
def test_packets_and_work_are_conserved(queue, flows, limit_packets, loss, seed):
    flows = [flow | {"name": str(index), "class": "ab"[index % 2]} for index, flow in enumerate(flows)]
    bottleneck = {"rate_bps": 1e6, "loss": loss, "queue": queue | {"limit_packets": limit_packets}}
    traffic = network.simulate({"duration_s": 2, "bottleneck": bottleneck, "flows": flows}, seed=seed)
    received_count = traffic.packets["arrival_s"].count()
    assert traffic.flows["sent"].sum() == len(traffic.packets) == traffic.flows["lost"].sum() + received_count

    log = traffic.log
    is_admitted = ~np.isnan(log.dequeue_s)
    assert loss or (is_admitted == ~np.isnan(log.arrival_s)).all()
    order = np.flatnonzero(is_admitted)[np.argsort(log.dequeue_s[is_admitted])]
    start_s = log.dequeue_s[order]
    enqueue_s = log.enqueue_s[order]
    finish_s = start_s + 8e-6 * log.size_bytes[order]
    # The link transmits one packet at a time, and is never idle while a packet is queued.
    earliest_remaining_s = np.minimum.accumulate(enqueue_s[::-1])[::-1]
    np.testing.assert_allclose(start_s[1:], np.maximum(finish_s[:-1], earliest_remaining_s[1:]))
    enqueued_counts = np.searchsorted(np.sort(enqueue_s), enqueue_s, "right")
    queue_lengths = enqueued_counts - np.searchsorted(start_s, enqueue_s, "right")
    assert queue_lengths.max(initial=0) <= limit_packets * max(len(queue.get("queues", ())), 1)


def test_bursty_loss_has_its_rate_and_burst_length():
    traffic = simulate_single_flow({"type": "cbr", "rate_bps": 7e6}, loss=0.05, burst_packets=4)
    is_lost = traffic.packets["arrival_s"].isna().to_numpy()
    burst_count = np.count_nonzero(is_lost[1:] & ~is_lost[:-1])
    assert is_lost.mean() == pytest.approx(0.05, rel=0.08)
    assert is_lost.sum() / burst_count == pytest.approx(4, rel=0.08)


def test_gilbert_elliott_loss_matches_stationary_rate():
    model = {"good_to_bad": 0.01, "bad_to_good": 0.09, "loss_good": 0.01, "loss_bad": 0.5}
    flows = simulate_single_flow({"type": "cbr", "rate_bps": 7e6}, gilbert_elliott=model).flows
    assert flows["loss"][0] == pytest.approx(0.9 * 0.01 + 0.1 * 0.5, rel=0.08)


def test_tcp_saturates_a_link():
    flows = simulate_single_flow({"type": "tcp"}, 60, delay_s=0.01).flows
    assert flows["goodput_bps"][0] == pytest.approx(8e6 * 1000 / 1040, rel=0.03)


def test_tcp_follows_the_square_root_law():
    flows = simulate_single_flow({"type": "tcp"}, 600, rate_bps=1e8, delay_s=0.05, loss=0.005).flows
    segment_bits = 8000
    round_trip_s = 0.1
    assert flows["goodput_bps"][0] == pytest.approx(segment_bits / round_trip_s * np.sqrt(1.5 / 0.005), rel=0.15)


def test_textbook_wred_holds_the_queue_between_its_thresholds():
    profile = {"name": "a", "min_th": 10, "max_th": 30, "max_p": 0.3}
    class_queue = {"drop": "wred", "avg_weight": 0.02, "classes": [profile]}
    queue = {"type": "classful", "limit_packets": 500, "queues": [class_queue]}
    flows = simulate_single_flow({"type": "poisson", "rate_bps": 9e6, "class": "a"}, 60, queue=queue).flows
    assert flows["loss"][0] == pytest.approx(1 / 9, abs=0.01)
    transmission_s = 0.00104
    assert 10 < flows["mean_delay_s"][0] / transmission_s < 30


def test_many_video_flows_give_one_note():
    flows = [{"name": f"f{index}", "type": "video", "rate_bps": 2e4} for index in range(40)]
    (note,) = network.simulate({"duration_s": 1, "bottleneck": {"rate_bps": 1e7}, "flows": flows}).notes
    assert note.code == "network.simulated_frame_sizes"
    assert len(note.values["flows"]) == 40


def test_ineffective_flow_settings_get_notes(write_file):
    trace_path = write_file("send_s,size_bytes\n0,100\n0.1,100\n")
    flows = [
        {"name": "short", "type": "trace", "file": str(trace_path)},
        {"name": "late", "type": "cbr", "rate_bps": 1e5, "start_s": 5},
        {"name": "fast", "type": "cbr", "rate_bps": 2e6},
    ]
    scenario = {"duration_s": 1, "access": {"rate_bps": 1e6}, "bottleneck": {"rate_bps": 1e7}, "flows": flows}
    short_note, late_note, limit_note = network.simulate(scenario).notes
    assert (short_note.code, short_note.values["last_send_s"]) == ("network.short_trace", 0.1)
    assert (late_note.code, late_note.values["flows"]) == ("network.late_flows", ["late"])
    assert (limit_note.code, limit_note.values["flows"]) == ("network.edge_link_limit", ["fast"])
