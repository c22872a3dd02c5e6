"""Every command on simulated inputs, its start-up against another release, and the first run.

Usage: python benchmarks/commands.py [sizes] [startup] [first-run] [WORD ...]. The words select commands.

sizes      A small input and one of ten times the usual size, as a command and in a process that is running already.
startup    CPU time on the small input over that of the release whose `src` directory QOELAB_BASELINE names.
first-run  The demo with an empty kernel cache and with a full one, `qoe compile`, and what that leaves to compile.

The peers are in each area's own script.
"""

import contextlib
import io
import os
import shlex
import shutil
import struct
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import pandas as pd
from measure import measure_command, measure_process, print_table

from qoelab import cli

EXAMPLES = Path(__file__).parents[1] / "examples"
QOE = (sys.executable, "-m", "qoelab")
LABEL_LENGTH = 50
STARTUP_REPEAT_COUNT = 3
COMMANDS_SINCE_BASELINE = ("predict export", "study", "encode")
SEM_ARGUMENTS = f"answers.csv --model {EXAMPLES / 'questionnaire.lav'}"
COMMAND_LINES = [
    "predict fit study.csv --target mos --save m.qoe",
    "predict fit study.csv --target mos --report r.html",
    "predict score m.qoe study.csv",
    "predict export m.qoe m.onnx",
    "predict compare study.csv --target mos --models auto,ridge,lm",
    "predict holdout study.csv --target mos --shares 0.3",
    "predict fit study.csv --target mos --features vmaf,stall_s --model bayes-net --save net.qoe",
    "predict explain net.qoe study.csv",
    "predict diagnose net.qoe --below 2.5",
    "validate study.csv --target mos --scores vmaf,psnr",
    "plan m.qoe --reach 3.5 --minimize bitrate_kbps --vary height,codec",
    "ratings votes.csv",
    "ratings compare designed.csv --by condition",
    "ratings effects designed.csv --factors condition",
    "scale conjoint conjoint.csv",
    "scale difference triads.csv",
    "scale pairs pairs.csv",
    "scale bias --experiments {n}00",
    f"sem fit {SEM_ARGUMENTS} --save sem.qoe",
    f"sem direction {SEM_ARGUMENTS}",
    f"sem compare {SEM_ARGUMENTS}",
    "sem predict sem.qoe answers.csv --hide Experience",
    "sem power --subjects 20 --conditions 3 --replicates {n}",
    "video clip.mp4 clip.mp4 --metrics psnr",
    "video clip.mp4 clip.mp4 --metrics ssim,ms_ssim,vqm,vqm_dct",
    "network simulate diffserv --duration-s {n}0 --out packets.parquet",
    "network analyze packets.parquet",
    "network analyze capture.pcap",
    "network playout tasaka --duration-s {n}0",
    "network send clip.mp4 diffserv",
    "encode search short.mp4 --reach vmaf=80 --display native --preset veryfast",
    "study simulate test/study.toml --subjects {n}0 --out simulated.csv",
    "playback simulate 700 2500 --playbacks {n}00 --out log.csv",
    "playback features log.csv",
    "playback score log.csv --by trace",
    "playback compare log.csv --variant trace",
    "physio features eeg/simulated_trials.csv",
    "physio evaluate eeg/simulated_trials.csv --target quality",
    "physio ablate eeg/simulated_trials.csv --target quality",
    "physio fit eeg/simulated_trials.csv --target quality --save eeg.qoe",
    "physio score eeg.qoe eeg/simulated_trials.csv",
]


def run_quietly(line):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as stderr:
        assert cli.run(shlex.split(line)) == 0, stderr.getvalue()


def write_inputs(scale):
    """Write the simulated inputs. `scale` is 1 for the small size; 3 would be a typical one."""
    import qoelab

    rng = np.random.default_rng(scale)
    qoelab.predict.simulate(contents=8 * scale, conditions=20, seed=scale).to_csv("study.csv", index=False)
    run_quietly(f"ratings simulate --stimuli {40 * scale} --subjects 24 --seed {scale} --out votes.csv")
    run_quietly(f"ratings design --contents 6 --conditions 6 --subjects {8 * scale} --out designed.csv")
    run_quietly(f"scale simulate --repeats {scale} --seed {scale} --out conjoint.csv")
    run_quietly(f"scale design --kind triads --levels 8 --repeats {2 * scale} --out triads.csv")
    run_quietly(f"sem simulate --model {EXAMPLES / 'questionnaire.lav'} --subjects {14 * scale} --out answers.csv")
    run_quietly(f"physio simulate eeg --subjects {4 + scale // 2} --stimuli 27 --seconds {10 + scale} --seed {scale}")
    for name, column, low, high in (("designed", "score", 1, 6), ("triads", "resp", 0, 2)):
        table = pd.read_csv(f"{name}.csv")
        table.assign(**{column: rng.integers(low, high, len(table))}).to_csv(f"{name}.csv", index=False)
    first, second = rng.integers(12, size=(2, 400 * scale))
    pd.DataFrame({"a": first, "b": second, "a_chosen": 1 * (first - second > rng.normal(0, 5, len(first)))})[
        first != second
    ].to_csv("pairs.csv", index=False)
    run_quietly("study init test")
    write_capture("capture.pcap", 2000 * scale, rng)
    write_clip("clip.mp4", 25 * scale, rng)
    write_clip("short.mp4", 10 * scale, rng)


def write_capture(path, packet_count, rng):
    """Write a raw-IP capture of one G.711 stream with jitter."""
    records = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)]
    for index in range(packet_count):
        rtp = struct.pack(">BBHII", 0x80, 0, index % 2**16, 160 * index, 1) + bytes(160)
        udp = struct.pack(">HHHH", 5004, 5006, 8 + len(rtp), 0) + rtp
        ip = struct.pack(">BBHHHBBH8B", 0x45, 0, 20 + len(udp), 0, 0, 64, 17, 0, 10, 0, 0, 1, 10, 0, 0, 2) + udp
        seconds, microseconds = divmod(20_000 * index + int(rng.integers(5000)), 10**6)
        records.append(struct.pack("<IIII", seconds, microseconds, len(ip), len(ip)) + ip)
    Path(path).write_bytes(b"".join(records))


def write_clip(path, frame_count, rng):
    picture = rng.integers(256, size=(45, 80, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"preset": "ultrafast"}, width=640, height=360)
        for shift in range(frame_count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, shift, axis=1), "rgb24")))
        container.mux(stream.encode())


def select_lines(words, scale):
    return [line.format(n=scale) for line in COMMAND_LINES if not words or any(word in line for word in words)]


@contextlib.contextmanager
def enter_input_directory(scale):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        write_inputs(scale)
        yield


def benchmark_sizes(words):
    rows = [{"command": line[:LABEL_LENGTH]} for line in select_lines(words, "N")]
    for size, scale in (("small", 1), ("large", 30)):
        with enter_input_directory(scale):
            for line, row in zip(select_lines(words, scale), rows, strict=True):
                if size == "small":
                    run_quietly(line)
                row[f"{size} s"], row[f"{size} MB"] = measure_command("-m", "qoelab", *shlex.split(line))
                start_s = time.perf_counter()
                run_quietly(line)
                row[f"{size} library s"] = time.perf_counter() - start_s
    print_table(rows)


def benchmark_startup(words):
    if "QOELAB_BASELINE" not in os.environ:
        print("Skipped: QOELAB_BASELINE names no release to compare with.")
        return
    rows = []
    with enter_input_directory(1), tempfile.TemporaryDirectory() as baseline_directory:
        shutil.copytree(".", baseline_directory, dirs_exist_ok=True)  # each release reads its own model files
        for line in select_lines(words, 1):
            if line.startswith(COMMANDS_SINCE_BASELINE):
                continue
            times_s = []
            for _ in range(STARTUP_REPEAT_COUNT):
                cpu_s = measure_process(*QOE, *shlex.split(line)).cpu_s
                with contextlib.chdir(baseline_directory):
                    baseline = measure_process(*QOE, *shlex.split(line), PYTHONPATH=os.environ["QOELAB_BASELINE"])
                times_s.append((cpu_s, baseline.cpu_s))
            cpu_s, baseline_s = np.min(times_s, axis=0)
            rows.append({"command": line[:LABEL_LENGTH], "CPU s": cpu_s, "over baseline": cpu_s / baseline_s})
    print_table(rows)


def benchmark_first_run(words):
    releases = {"current": {}}
    if "QOELAB_BASELINE" in os.environ:
        releases["baseline"] = {"PYTHONPATH": os.environ["QOELAB_BASELINE"]}
    rows = []
    for release, environment in releases.items():
        with tempfile.TemporaryDirectory() as directory:
            cold_s, warm_s = (
                measure_process(*QOE, "demo", f"{directory}/{run}", NUMBA_CACHE_DIR=directory, **environment).wall_s
                for run in ("cold", "warm")
            )
        rows.append({"demo": release, "cold s": cold_s, "warm s": warm_s, "extra s": cold_s - warm_s})
    print_table(rows)

    with enter_input_directory(1), tempfile.TemporaryDirectory() as directory:
        cpu_s, wall_s, _ = measure_process(*QOE, "compile", NUMBA_CACHE_DIR=directory)
        print(f"qoe compile takes {wall_s:.0f} s, and {cpu_s:.0f} s of CPU. These commands compile further kernels:")
        for line in select_lines(words, 1):
            file_count = len(list(Path(directory).rglob("*.nbc")))
            wall_s = measure_process(*QOE, *shlex.split(line), NUMBA_CACHE_DIR=directory).wall_s
            if len(list(Path(directory).rglob("*.nbc"))) > file_count:
                print(f"{wall_s:5.1f} s  {line[:LABEL_LENGTH]}", flush=True)


BENCHMARKS = {"sizes": benchmark_sizes, "startup": benchmark_startup, "first-run": benchmark_first_run}

if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for part in [word for word in sys.argv[1:] if word in BENCHMARKS] or BENCHMARKS:
        BENCHMARKS[part]([word for word in sys.argv[1:] if word not in BENCHMARKS])
