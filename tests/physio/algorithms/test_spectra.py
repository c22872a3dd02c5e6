import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, physio
from qoelab.core.notes import find_note

TIMES = np.arange(15_000) / 250


def test_features_match_scipy_on_real_recordings(shared):
    """The reference is SciPy's Welch estimate in double precision; the FFT here is in single precision."""
    for file, expected in pd.read_csv(shared / "expected/physio/features.csv").groupby("file"):
        duration, window = (4, 1) if "liking" in file else (60, 3)
        features = physio.features(shared / "data/physio" / file, duration=duration, window=window, signals="eeg")
        keys = ["window", "channel", "band"]
        actual = features.table.pivot(index=keys, columns="feature", values="value")
        actual = actual.loc[pd.MultiIndex.from_frame(expected[keys])]
        assert_allclose(actual["power"], expected["power"], rtol=1e-5)
        assert_allclose(actual["de"], expected["de"], atol=1e-5)


def test_sine_has_its_analytic_power(select_values):
    features = physio.features(20 * np.sin(2 * np.pi * 10 * TIMES)[None], rate=250)
    assert len(select_values(features, band="alpha")) == 39
    assert_allclose(np.median(select_values(features, "power", band="alpha")), 200, rtol=1e-3)
    assert_allclose(np.median(select_values(features, band="alpha")), 4.068, atol=1e-3)


def test_white_noise_has_power_in_proportion_to_bandwidth(generate_noise, select_values):
    features = physio.features(generate_noise(1, 600), rate=250)
    assert_allclose(select_values(features, "power", band="beta").mean(), 400 * 17 / 125, rtol=0.03)


def test_mains_interference_does_not_reach_the_bands(generate_noise, select_values):
    samples = generate_noise(1, 60)
    with_mains = physio.features(samples + 50 * np.sin(2 * np.pi * 50 * TIMES), rate=250)
    assert_allclose(select_values(with_mains)[5:-5], select_values(physio.features(samples, rate=250))[5:-5], atol=0.01)


def test_asymmetry_and_baseline(generate_noise, select_values):
    samples = generate_noise(1, 20)[0]
    samples[2500:] = 3 * samples[:2500]
    trials = pd.DataFrame({"file": ["a"], "onset": [10], "duration": [10]})
    options = {"recordings": {"a": np.array([samples, 2 * samples])}, "rate": 250, "names": "F3,F4"}
    assert_allclose(select_values(physio.features(trials, **options), "asymmetry"), np.log(4))
    assert_allclose(select_values(physio.features(trials, baseline=10, **options)).mean(), np.log(3), atol=1e-6)
    with pytest.raises(InputError, match="no usable baseline") as error:
        physio.features(trials.assign(onset=1), baseline=10, **options)
    assert "baseline" in error.value.parameters


@pytest.mark.parametrize(("rate", "last_band"), [(94, "gamma"), (64, "beta")])
def test_low_rate_lowers_the_cutoff(generate_noise, rate, last_band):
    features = physio.features(generate_noise(rate=rate), rate=rate)
    assert features.config.bands[-1] == last_band
    assert features.config.high < rate / 2
    assert find_note(features.notes, "physio.lowered_cutoff").values["cutoff_hz"] == features.config.high
