"""The speed of features, R-peak detection and the live stream, and the scores of the models on simulated effects.

Run ``python benchmarks/physio.py [speed] [planted] [gpu]``. The last two train many networks.
"""

import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import mne
import numpy as np
import pandas as pd
from measure import measure_command, measure_cpu_time, print_table
from scipy import fft, signal

from qoelab import physio
from qoelab.physio._algorithms.electrodes import PAPER_ELECTRODES
from qoelab.physio._algorithms.evaluation import cross_validation
from qoelab.physio._algorithms.evaluation.jobs import run_training_job, run_training_jobs
from qoelab.physio._algorithms.features.heart import compute_ecg_features
from qoelab.physio._algorithms.learners.hyperparameters import NETWORK_KINDS

RATE_HZ = 250
TRIAL_DURATION_S = 60
TRIALS_PER_SUBJECT = 27
WINDOW_SIZE = 3 * RATE_HZ

#: The edges of the bands, as frequency bins of a window.
BIN_EDGES = [3, 12, 24, 39, 90, 141]

#: The peers are timed on at most this many subjects, and their time is extrapolated.
MAX_PEER_SUBJECT_COUNT = 20

STREAM_DURATION_S = 300
CHUNKS_PER_SECOND = 25


def compute_power_with_mne(trials):
    for trial in trials:
        filtered = mne.filter.filter_data(trial, RATE_HZ, 1, 47, verbose="error")
        density, _ = mne.time_frequency.psd_array_welch(
            filtered,
            RATE_HZ,
            n_fft=WINDOW_SIZE,
            n_overlap=WINDOW_SIZE // 2,
            window="hann",
            average=None,
            verbose="error",
        )
        np.add.reduceat(density, BIN_EDGES, axis=1)


def compute_power_with_scipy(trials):
    sections = signal.butter(4, [1, 47], "bandpass", fs=RATE_HZ, output="sos")
    taper = signal.get_window("hann", WINDOW_SIZE)
    for trial in trials:
        filtered = signal.sosfiltfilt(sections, trial)
        windows = np.lib.stride_tricks.sliding_window_view(filtered, WINDOW_SIZE, axis=1)[:, :: WINDOW_SIZE // 2]
        spectra = fft.rfft(windows * taper)[..., : BIN_EDGES[-1] + 1]
        np.add.reduceat(np.abs(spectra) ** 2, BIN_EDGES, axis=2)


def benchmark_features():
    """Print the CPU time of `features`, and that of each peer as a multiple of it."""
    shape = (len(PAPER_ELECTRODES), TRIALS_PER_SUBJECT * TRIAL_DURATION_S * RATE_HZ)
    samples = np.random.default_rng(0).normal(0, 10, shape)
    rows = []
    for subject_count in (2, 20, 200):
        table = pd.DataFrame(
            {"file": f"s{subject}", "onset": TRIAL_DURATION_S * trial, "duration": TRIAL_DURATION_S}
            for subject in range(subject_count)
            for trial in range(TRIALS_PER_SUBJECT)
        )
        recordings = dict.fromkeys(table["file"], samples)
        _, cpu_s = measure_cpu_time(
            lambda: physio.features(table, recordings=recordings, rate=RATE_HZ, names=PAPER_ELECTRODES), 2
        )
        peer_trials = np.split(samples, TRIALS_PER_SUBJECT, axis=1) * min(subject_count, MAX_PEER_SUBJECT_COUNT)
        row = {"features of trials": len(table), "cpu_s": cpu_s}
        for peer, compute_power in (("MNE", compute_power_with_mne), ("SciPy", compute_power_with_scipy)):
            _, peer_cpu_s = measure_cpu_time(lambda: compute_power(peer_trials))
            row[peer] = peer_cpu_s * len(table) / len(peer_trials) / cpu_s
        rows.append(row)
    print_table(rows)


def benchmark_commands(study):
    """Print the wall time and the peak memory of whole commands."""
    single_subject_path = study.trials.with_name("single_subject.csv")
    study.table.head(TRIALS_PER_SUBJECT).to_csv(single_subject_path, index=False)
    arguments_by_name = {
        "features, 1 recording": ("features", single_subject_path),
        "features, 20 recordings": ("features", study.trials),
        "evaluate": ("evaluate", study.trials, "--target", "quality"),
    }
    rows = []
    for name, arguments in arguments_by_name.items():
        wall_s, peak_mb = measure_command("-m", "qoelab", "physio", *arguments)
        rows.append({"command": name, "wall_s": wall_s, "MB": peak_mb})
    print_table(rows)


def benchmark_heart_features(ecg):
    """Print the CPU time of the heart features, and that of SleepECG's detector as a multiple of it."""
    has_peer = find_spec("sleepecg") is not None
    if has_peer:
        from sleepecg import detect_heartbeats
    else:
        print("SleepECG is not installed, so it is skipped.")
    rows = []
    for repeat_count in (1, 180):
        minutes = np.split(ecg.cut(0, 30 * 60)[0], 30) * repeat_count
        _, cpu_s = measure_cpu_time(lambda: [compute_ecg_features(minute, RATE_HZ) for minute in minutes], 2)
        rows.append({"minutes of ECG": len(minutes), "cpu_s": cpu_s})
        if has_peer:
            _, peer_cpu_s = measure_cpu_time(lambda: [detect_heartbeats(minute, RATE_HZ) for minute in minutes], 2)
            rows[-1]["SleepECG's peaks alone"] = peer_cpu_s / cpu_s
    print_table(rows)


def benchmark_stream(study, signals):
    """Print the load of one core when each model scores a stream in real time, from arrays and from text."""
    features = physio.features(study.trials, causal=True)
    samples = np.vstack([channels.cut(0, STREAM_DURATION_S) for channels in signals])
    chunks = np.split(samples, STREAM_DURATION_S * CHUNKS_PER_SECOND, axis=1)
    lines = [",".join(f"{value:.3f}" for value in sample) for sample in samples.T]
    rows = []
    for model, epochs in {"linear": None, "trees": None, "bilstm-ac": 1, "transformer": 1, "convlstm": 1}.items():
        fit = physio.fit(features, target="quality", model=model, epochs=epochs, folds=2, shuffles=0)
        stream = physio.Stream(fit, RATE_HZ)
        _, array_cpu_s = measure_cpu_time(lambda: [stream.push(chunk) for chunk in chunks])
        _, text_cpu_s = measure_cpu_time(lambda: physio.stream_lines(fit, lines, RATE_HZ))
        array_percent, text_percent = 100 * np.array([array_cpu_s, text_cpu_s]) / STREAM_DURATION_S
        rows.append({"stream": model, "% of a core": array_percent, "from text": text_percent})
    print_table(rows)


def benchmark_speed(directory):
    benchmark_features()
    study = physio.simulate(directory / "level")
    benchmark_commands(study)
    signals = physio.read(study.trials.with_name(study.table["file"][0])).signals
    benchmark_heart_features(signals["ecg"])
    benchmark_stream(study, signals.values())


def benchmark_simulated_effects(directory):
    """Print the scores of every model on an effect in the level of a band, and on one in the order of windows."""
    for effect in ("level", "order"):
        features = physio.features(physio.simulate(directory / effect, effect=effect, seed=1).trials, signals="eeg")
        start_time = time.perf_counter()
        scores = physio.compare(features, target="quality").models
        print(f"{effect}: {time.perf_counter() - start_time:.0f} s")
        print_table(scores[["model", "f1", "f1_low", "f1_high", "shuffled", "above_chance"]])
        if effect == "level":
            print_table(physio.ablate(features, target="quality").losses.query("matters"))


def benchmark_gpu(directory):
    """Print the time of a grid search in stacks, its speed-up over one run at a time, and the scores by device."""
    from qoelab.physio._algorithms.learners.torch_runtime import is_cuda_available

    if not is_cuda_available():
        print("PyTorch finds no GPU, so this part is skipped.")
        return
    features = physio.features(physio.simulate(directory / "gpu", rate=100, seed=1).trials, signals="eeg")
    rows = []
    for model in NETWORK_KINDS:
        row = {"model": model}
        for device in ("cpu", "cuda"):
            row[f"f1 on {device}"] = physio.evaluate(features, target="quality", model=model, device=device).cv["f1"]
        with mock.patch.object(cross_validation, "run_training_jobs", wraps=run_training_jobs) as spy:
            start_time = time.perf_counter()
            physio.evaluate(features, target="quality", model=model, search="grid", shuffles=0, device="cuda")
            row["grid_s"] = time.perf_counter() - start_time
        search_jobs = spy.call_args_list[0].args[0]
        sampled_jobs = {job.hyperparameters.units: job for job in search_jobs}.values()
        start_time = time.perf_counter()
        for job in sampled_jobs:
            run_training_job(job)
        sequential_s = (time.perf_counter() - start_time) * len(search_jobs) / len(sampled_jobs)
        rows.append(row | {"runs": len(search_jobs), "speed-up": sequential_s / row["grid_s"]})
    print_table(rows)


BENCHMARKS = {
    "speed": benchmark_speed,
    "planted": benchmark_simulated_effects,
    "gpu": benchmark_gpu,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for benchmark_name in sys.argv[1:] or ["speed"]:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
