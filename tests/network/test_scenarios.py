"""Reading and validation of scenario files and bandwidth traces."""

import pandas as pd
import pytest

from qoelab import InputError, network

SCENARIO = """
duration_s = 1
[bottleneck]
rate_bps = 1e6
[bottleneck.queue]
type = "{classful}"
scheduler = "{wrr}"
queues = [
    {{ drop = "{wred}", idle_rule = "{ns2}", classes = [{{ name = "gold", min_th = 5, max_th = 9 }}] }},
    {{ drop = "{droptail}", classes = [{{ name = "rest" }}] }},
]
[[flows]]
name = "v"
type = "{video}"
rate_bps = 9e5
class = {{ {I} = "{gold}", P = "{gold}", B = "{rest}" }}
[[flows]]
name = "a"
type = "{cbr}"
rate_bps = 5e5
medium = "{haptic}"
class = "{rest}"
"""
VALUES = ["classful", "wrr", "wred", "ns2", "droptail", "video", "cbr", "haptic", "gold", "rest", "I"]


@pytest.mark.parametrize("change_case", [str.upper, str.title, str.swapcase])
def test_values_match_in_any_letter_case(write_file, change_case):
    expected = network.playout(write_file(SCENARIO.format_map({value: value for value in VALUES}), "a.toml"))
    actual = network.playout(write_file(SCENARIO.format_map({value: change_case(value) for value in VALUES}), "b.toml"))
    pd.testing.assert_frame_equal(actual.media, expected.media)


def test_classes_that_differ_only_in_case_stay_distinct():
    queues = [{"classes": [{"name": "a"}]}, {"classes": [{"name": "A"}]}]
    flows = [{"name": name, "type": "cbr", "rate_bps": 9e5, "class": name} for name in "aA"]
    bottleneck = {"rate_bps": 1e6, "queue": {"type": "classful", "queues": queues}}
    high_loss, low_loss = network.simulate({"bottleneck": bottleneck, "flows": flows}).flows["loss"]
    assert high_loss == 0
    assert low_loss > 0.7


def test_changed_file_is_read_again(write_file):
    for rate in ("1e5", "2e5"):
        path = write_file(
            f'bottleneck.rate_bps = 1e6\nflows = [{{name = "x", type = "cbr", rate_bps = {rate}}}]', "s.toml"
        )
        assert network.simulate(path).flows["throughput_bps"][0] == pytest.approx(float(rate), rel=0.01)


@pytest.mark.parametrize(
    ("text", "expected_pattern"),
    [
        ("[bottleneck]\nrate_bsp = 1e6", "bottleneck: .*'rate_bsp'.*'rate_bps'"),
        ("[bottleneck]\nrate_bps = 1e6\nloss = 5", r"bottleneck\.loss: .* 1, not '5'"),
        ("[bottleneck]\nrate_bps = ", r"s\.toml cannot be read"),
        ("bottleneck = {rate_bps = 1e6, queue = {min_th = 3}}", 'min_th .* type = "red"'),
        (
            'bottleneck.rate_bps = 1e6\nflows = [{name = "x", type = "onoff", rate_bps = 1e6}]',
            r"flows\[1\]: .* onoff .* mean_off_s",
        ),
        ('bottleneck.rate_bps = 1e6\nflows = [{name = "x", type = "cbr", rate_bps = 1e12}]', "50,000,000"),
        (
            'bottleneck.rate_bps = 1e6\nflows = [{name = "x", type = "trace", file = "gone.csv"}]',
            r"gone\.csv: .* no such",
        ),
    ],
)
def test_invalid_scenario_error_names_its_location(write_file, text, expected_pattern):
    with pytest.raises(InputError, match=expected_pattern):
        network.simulate(write_file(text, "s.toml"))


@pytest.mark.parametrize(
    ("function", "parameter", "value"),
    [
        (network.simulate, "loss", 5),
        (network.simulate, "buffer_ms", -1),
        (network.playout, "buffers_ms", []),
        (network.playout, "haptic_ms", -1),
        (network.analyze, "clock_hz", 0),
    ],
)
def test_invalid_option_error_names_the_parameter(function, parameter, value):
    with pytest.raises(InputError) as error:
        function("tasaka", **{parameter: value})
    assert list(error.value.parameters) == [parameter]


def test_gap_in_a_bandwidth_table_is_an_outage(write_file):
    assert network.analyze(write_file("start_s,end_s,rate_bps\n0,1,2e6\n9,10,2e6\n")).mean_bps == pytest.approx(4e5)
