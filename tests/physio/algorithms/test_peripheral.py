import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from qoelab import physio
from qoelab.physio._algorithms.features.breathing import compute_breathing_features, find_prominent_peaks
from qoelab.physio._algorithms.features.heart import compute_ecg_features
from qoelab.physio._kernels import find_local_maxima


def test_heart_features_match_neurokit_and_sleepecg(shared):
    """Where the two tools agree on the peaks, they are within these tolerances of each other about as often."""
    paths = [shared / f"data/physio/{name}/trials.csv" for name in ("eegmat", "vr_ecg")]
    actual = pd.concat([physio.features(path, signals="ecg").per_trial for path in paths], ignore_index=True)
    expected = pd.read_csv(shared / "expected/physio/ecg.csv")
    tools_agree = expected["agreement"] >= 0.95

    def compute_matching_fraction(column, reference_prefix, tolerance):
        errors = [(actual[column] - expected[f"{reference_prefix}_{tool}"]).abs() for tool in ("neurokit2", "sleepecg")]
        return (np.minimum(*errors) <= tolerance)[tools_agree].mean()

    assert compute_matching_fraction("hr_bpm", "hr", 1) >= 0.98
    assert compute_matching_fraction("rmssd_ms", "rmssd", 3) >= 0.9
    assert (actual["hr_bpm"].isna() == (expected["agreement"] < 0.5)).all(), "only the four disconnected channels"
    assert set(actual["ecg_problem"].dropna()) == {"no heart beats"}
    assert actual.set_index("file").loc["s27_rest.edf", ["ecg_inverted", "beats"]].tolist() == [True, 58]


@pytest.mark.parametrize("t_height", [1, 2, 3, -2])
def test_tall_t_waves_are_not_beats(generate_ecg, t_height):
    rng = np.random.default_rng(0)
    for hr_bpm, t_width_s, t_delay_s, rate in itertools.product((55, 100), (0.03, 0.05), (0.2, 0.3), (130, 500)):
        beat_times = np.cumsum(rng.normal(60 / hr_bpm, 0.02, 40))
        beat_times = beat_times[beat_times < 14.5]
        intervals_ms = 1000 * np.diff(beat_times)
        features = compute_ecg_features(generate_ecg(beat_times, 15, rate, t_height, t_width_s, t_delay_s), rate)
        assert features.hr_bpm == pytest.approx(60_000 / intervals_ms.mean(), abs=0.1)
        assert features.rmssd_ms == pytest.approx(np.sqrt(np.mean(np.diff(intervals_ms) ** 2)), abs=2)


def test_missed_beat_does_not_inflate_rmssd(trial_frame):
    ecg = physio.read(trial_frame["file"][0]).signals["ecg"].cut(0, 25)[0]
    expected = compute_ecg_features(ecg, 128.0)
    peak_index = 1500 + ecg[1500:1640].argmax()
    damaged = ecg.copy()
    damaged[peak_index - 8 : peak_index + 9] = np.linspace(ecg[peak_index - 8], ecg[peak_index + 8], 17)
    actual = compute_ecg_features(-damaged, 128.0)
    assert actual.beat_count == expected.beat_count - 1
    assert actual.excluded_interval_count == 1
    assert actual.is_inverted
    assert abs(actual.rmssd_ms - expected.rmssd_ms) < 4


def test_simulated_heart_and_breathing_are_recovered(tmp_path):
    study = physio.simulate(tmp_path, subjects=2, clips=9, rate=128, effect="breathing", size=1.5)
    trials = physio.features(study.trials, signals="ecg,breathing").per_trial
    assert_allclose(trials["hr_bpm"], trials["true_hr_bpm"], atol=0.3)
    assert_allclose(trials["breaths_per_min"], trials["true_breaths_per_min"], atol=0.3)
    assert_allclose(trials["breath_depth"], trials["true_breath_depth"], rtol=0.08)


def test_other_signals_give_a_problem_and_no_rate(generate_noise):
    signals = [generate_noise(1, 60)[0], generate_noise(1, 3)[0], np.zeros(15_000), np.full(15_000, np.nan)]
    for samples in [*signals, np.arange(15_000.0)]:
        heart = compute_ecg_features(samples, 250.0)
        breathing = compute_breathing_features(samples, 250.0)
        assert np.isnan([heart.hr_bpm, breathing.breaths_per_min]).all()
        assert heart.problem
        assert breathing.problem


@given(st.integers(0, 1000), st.integers(1, 30))
def test_local_maxima_match_an_exhaustive_search(seed, radius):
    samples = np.random.default_rng(seed).normal(size=200)
    expected = [
        index
        for index in range(1, 199)
        if 0 < samples[index] == samples[max(index - radius, 0) : index + radius + 1].max()
    ]
    assert find_local_maxima(samples, radius).tolist() == expected


@given(st.integers(1, 300), st.floats(0.1, 5))
def test_prominent_peaks_match_scipy(sample_count, min_prominence):
    samples = np.random.default_rng(sample_count).normal(size=sample_count).cumsum()
    expected, _ = signal.find_peaks(samples, prominence=min_prominence)
    assert_array_equal(find_prominent_peaks(samples, min_prominence), expected)
