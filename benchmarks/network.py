"""Benchmarks of qoelab.network: the simulator against ns-2, the memory of a long run, and the paper's sweep.

Usage: python benchmarks/network.py [speed] [memory] [paper]. It needs QOELAB_SHARED, and `speed` needs Debian's ns2.
`paper` runs only on request.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pandas as pd
from measure import measure_command, measure_cpu_time, measure_process, print_table

from qoelab import network

SHARED_DIRECTORY = Path(os.environ["QOELAB_SHARED"])
SCENARIO_PATH = SHARED_DIRECTORY / "expected/network/scenarios/12s_botia_besteffort.json"
GRID_PATH = Path(__file__).parents[1] / "examples/botia_sweep.toml"

BOTTLENECK_TCL = """\
set left [$ns node]
set right [$ns node]
$ns duplex-link $left $right 10Mb 5ms DropTail
$ns queue-limit $left $right 201
set loss [new ErrorModel]
$loss set rate_ 0.01
$loss drop-target [new Agent/Null]
$ns link-lossmodel $loss $left $right"""

ENDPOINTS_TCL = """\
set sender [$ns node]
set receiver [$ns node]
$ns duplex-link $sender $left 10Mb 1ms DropTail
$ns queue-limit $sender $left 99999
$ns duplex-link $right $receiver 10Mb 1ms DropTail
set udp [new Agent/UDP]
$udp set packetSize_ 1500
set sink [new Agent/Null]
$ns attach-agent $sender $udp
$ns attach-agent $receiver $sink
$ns connect $udp $sink"""


def build_source_tcl(flow, copy_index):
    """Build the lines that make one source of `flow` send through the latest UDP agent."""
    if flow["type"] == "trace":
        packets = pd.read_csv(SCENARIO_PATH.parent / flow["file"])
        return [f'$ns at {packet.send_s} "$udp send {packet.size_bytes}"' for packet in packets.itertuples()]
    generator = "CBR" if flow["type"] == "cbr" else "Exponential"
    lines = [
        f"set app [new Application/Traffic/{generator}]",
        f"$app set packetSize_ {flow['size_bytes']}",
        f"$app set rate_ {flow['rate_bps']}",
    ]
    if flow["type"] == "onoff":
        lines += [f"$app set burst_time_ {flow['mean_on_s']}", f"$app set idle_time_ {flow['mean_off_s']}"]
    start_s = flow["start_s"] + copy_index * flow["stagger_s"]
    return [*lines, "$app attach-agent $udp", f'$ns at {start_s} "$app start"']


def build_scenario_tcl(scenario, trace_path):
    """Build an ns-2 script for the flows of `scenario` on the paper's BestEffort network."""
    lines = ["set ns [new Simulator]"]
    if trace_path:
        lines += [f"set file [open {trace_path} w]", "$ns trace-all $file"]
    lines.append(BOTTLENECK_TCL)
    for flow in scenario["flows"]:
        for copy_index in range(flow.get("count", 1)):
            lines += [ENDPOINTS_TCL, *build_source_tcl(flow, copy_index)]
    lines += [f'$ns at {scenario["duration_s"]} "$ns flush-trace; exit 0"', "$ns run"]
    return "\n".join(lines)


def benchmark_speed():
    """Compare CPU times on the paper's run, for which ns-2 needs a trace, and on its cross traffic without one."""
    if shutil.which("ns") is None:
        print("Skipped: ns-2 is not installed.")
        return
    paper_scenario = json.loads(SCENARIO_PATH.read_text())
    long_scenario = paper_scenario | {"duration_s": 300, "flows": paper_scenario["flows"][1:]}
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        script_path = Path(directory) / "run.tcl"
        cases = [
            ("10 s, traced", paper_scenario, SCENARIO_PATH, Path(directory) / "out.tr"),
            ("300 s", long_scenario, long_scenario, None),
        ]
        for name, scenario, source, trace_path in cases:
            script_path.write_text(build_scenario_tcl(scenario, trace_path))
            ns2_s = min(measure_process("ns", script_path).cpu_s for _ in range(3))
            flows, qoelab_s = measure_cpu_time(lambda: network.simulate(source).flows, 10)
            row = {"run": name, "packets": flows["sent"].sum(), "ns-2 ms": 1000 * ns2_s, "qoelab ms": 1000 * qoelab_s}
            rows.append(row | {"ratio": ns2_s / qoelab_s})
    print_table(rows)


def benchmark_memory():
    """Measure the time and peak memory of an hour of the paper's traffic."""
    arguments = ["-m", "qoelab", "network", "simulate", "diffserv", "--duration-s", 3600]
    with tempfile.TemporaryDirectory() as directory:
        output_options = {
            "terminal": [],
            "packets and report": ["--out", f"{directory}/p.csv", "--report", f"{directory}/r.html"],
        }
        print_table([(name, *measure_command(*arguments, *options)) for name, options in output_options.items()])


def benchmark_paper_sweep():
    """Run the paper's 384 runs on the four reference clips."""
    clip_paths = sorted((SHARED_DIRECTORY / "data/video").glob("ref_*"))
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory) / "runs.csv"
        arguments = ["-m", "qoelab", "network", "sweep", GRID_PATH, "--clips", *clip_paths, "--out", output_path]
        duration_s, peak_mb = measure_command(*arguments)
        runs = pd.read_csv(output_path)
    print(f"{len(runs)} runs in {duration_s:.0f} s, {peak_mb:.0f} MB")
    columns = ["packet_loss", "packet_loss_i", "packet_loss_p", "packet_loss_b", "psnr_y", "ssim_y", "expected_mos"]
    print_table(runs.groupby(["loss", "network"])[columns].mean().reset_index())


BENCHMARKS = {"speed": benchmark_speed, "memory": benchmark_memory, "paper": benchmark_paper_sweep}

if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "memory"):
        BENCHMARKS[name]()
