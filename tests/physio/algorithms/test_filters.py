import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from qoelab.physio._algorithms.features.filters import CausalFilter, design_band_pass, filter_zero_phase


@given(st.integers(30, 900), st.sampled_from([100, 250, 1000]), st.integers(0, 29))
def test_filters_match_scipy(sample_count, rate, split_index):
    samples = np.random.default_rng(sample_count).normal(4200, 20, (2, sample_count))
    sections = signal.butter(4, [1, 47], "bandpass", fs=rate, output="sos")
    assert_allclose(filter_zero_phase(samples, 1, 47, rate), signal.sosfiltfilt(sections, samples), atol=1e-6)
    causal_filter = CausalFilter(2, 1, 47, rate)
    chunks = [causal_filter.filter_chunk(chunk) for chunk in np.split(samples, [split_index], axis=1)]
    assert_allclose(np.hstack(chunks), signal.sosfilt(sections, samples - samples[:, :1]), atol=1e-6)


@given(st.sampled_from([1, 5, 15]), st.floats(16, 47), st.floats(95, 20_000))
def test_frequency_response_matches_scipy(low_hz, high_hz, rate):
    frequencies = np.linspace(0.5, 47, 50)
    sections = signal.butter(4, [low_hz, high_hz], "bandpass", fs=rate, output="sos")
    _, expected = signal.freqz_sos(sections, frequencies, fs=rate)
    _, response = signal.freqz_sos(design_band_pass(low_hz, high_hz, rate), frequencies, fs=rate)
    assert_allclose(response, expected, atol=1e-7)
