"""Simulated EEG, ECG and breathing in which a rating has a known effect."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import fft
from qoelab.physio._algorithms.electrodes import PAPER_ELECTRODES
from qoelab.physio._algorithms.features.spectra import BANDS_HZ
from qoelab.physio._options import SimulationOptions

#: The duration of the baseline before each trial.
BASELINE_S = 10

#: The standard deviation of each band of `BANDS_HZ`.
_BAND_STD_UV = np.array([9.0, 6.0, 8.0, 5.0, 2.0])

# The standard deviations of the entropy of a band at an electrode, in nats.
_SUBJECT_ENTROPY_STD = 0.15
_TRIAL_ENTROPY_STD = 0.1

# The mean and the standard deviation of a subject's rates, per minute.
_HEART_RATE_DISTRIBUTION = (70, 3)
_BREATHING_RATE_DISTRIBUTION = (15, 0.7)

# The standard deviations of the logarithms between trials.
_TRIAL_LOG_RATE_STD = 0.02
_TRIAL_LOG_DEPTH_STD = 0.2

#: The standard deviation of the burst of the effect ``order``, as a fraction of the trial.
_BURST_WIDTH = 0.06

#: The P, R, S and T waves: the time from the R peak and the standard deviation in seconds, and the height in mV.
_ECG_WAVES = ((-0.16, 0.025, 0.12), (0, 0.012, 1.0), (0.035, 0.012, -0.2), (0.25, 0.05, 0.25))


@dataclass(frozen=True, eq=False)
class SimulatedTrial:
    """One trial with its baseline, and its true peripheral features."""

    samples: FloatArray  #: the rows are `PAPER_ELECTRODES` and an ECG in volts, and a respiration belt
    hr_bpm: float
    breaths_per_min: float
    breath_depth: float


def simulate_ratings(subject_count: int, clip_count: int, rng: np.random.Generator) -> IntArray:
    """Simulate two independent nine-point ratings, by rating, subject and clip."""
    clip_effects = rng.permuted(np.tile(np.linspace(-1, 1, clip_count), (2, 1)), axis=1)
    noise = rng.normal(size=(2, subject_count, clip_count))
    latent_ratings = 5 + 2.2 * clip_effects[:, None] + 2.4 * noise
    return np.asarray(np.clip(np.round(latent_ratings), 1, 9), dtype=int)


def simulate_subject(ratings: IntArray, options: SimulationOptions, rng: np.random.Generator) -> list[SimulatedTrial]:
    """Simulate one subject's trial for each of the nine-point `ratings`. `options` has canonical names."""
    times = np.arange((BASELINE_S + options.seconds) * options.rate) / options.rate - BASELINE_S
    subject_entropy = rng.normal(0, _SUBJECT_ENTROPY_STD, (len(PAPER_ELECTRODES), len(BANDS_HZ)))
    resting_hr_bpm = rng.normal(*_HEART_RATE_DISTRIBUTION)
    resting_breaths_per_min = rng.normal(*_BREATHING_RATE_DISTRIBUTION)
    trials = []
    for rating in ratings.tolist():
        level = (rating - 1) // 3 - 1  # -1, 0 and 1 for the low, middle and high class
        entropy = subject_entropy + rng.normal(0, _TRIAL_ENTROPY_STD, subject_entropy.shape)
        eeg_uv = _simulate_eeg(entropy, _compute_band_gain(times, level, options), options, rng)
        hr_bpm = resting_hr_bpm * _draw_rate_factor("heart", level, options, rng)
        breaths_per_min = resting_breaths_per_min * _draw_rate_factor("breathing", level, options, rng)
        breath_depth = rng.lognormal(0, _TRIAL_LOG_DEPTH_STD)
        peripheral = _simulate_ecg_and_breathing(times, hr_bpm, breaths_per_min, breath_depth, rng)
        trials.append(SimulatedTrial(np.vstack([1e-6 * eeg_uv, peripheral]), hr_bpm, breaths_per_min, breath_depth))
    return trials


def _compute_band_gain(times: FloatArray, level: int, options: SimulationOptions) -> FloatArray:
    """Compute the amplitude factor of the affected band over time."""
    if options.effect == "level":
        return np.exp(options.size * level * (times >= 0))
    if options.effect == "order":
        burst = np.exp(-0.5 * ((times / options.seconds - 0.5 - level / 4) / _BURST_WIDTH) ** 2)
        return np.exp(3 * options.size * burst)
    return np.ones_like(times)


def _draw_rate_factor(effect: str, level: int, options: SimulationOptions, rng: np.random.Generator) -> float:
    log_effect = options.size / 4 * level if options.effect == effect else 0
    return float(np.exp(log_effect + rng.normal(0, _TRIAL_LOG_RATE_STD)))


def _simulate_eeg(
    entropy_offsets: FloatArray, band_gain: FloatArray, options: SimulationOptions, rng: np.random.Generator
) -> FloatArray:
    """Simulate noise with `entropy_offsets` by electrode and band, and apply `band_gain` to the affected band."""
    sample_count = len(band_gain)
    frequencies = fft.rfftfreq(sample_count, 1 / options.rate)
    is_in_band = np.array([(low <= frequencies) & (frequencies < high) for low, high in BANDS_HZ.values()])
    bin_amplitudes = _BAND_STD_UV * np.exp(entropy_offsets) / np.sqrt(4 * is_in_band.sum(axis=1))
    complex_noise = rng.normal(size=(len(entropy_offsets), 2 * len(frequencies))).view(complex)
    spectra = bin_amplitudes @ is_in_band * sample_count * complex_noise
    eeg: FloatArray = fft.irfft(spectra, sample_count)
    electrode_index = PAPER_ELECTRODES.index(options.electrode)
    affected_spectrum = spectra[electrode_index] * is_in_band[list(BANDS_HZ).index(options.band)]
    eeg[electrode_index] += (band_gain - 1) * fft.irfft(affected_spectrum, sample_count)
    return eeg


def _simulate_ecg_and_breathing(
    times: FloatArray, hr_bpm: float, breaths_per_min: float, breath_depth: float, rng: np.random.Generator
) -> FloatArray:
    """Simulate an ECG in volts with respiratory sinus arrhythmia, and a respiration belt with drift."""
    breath_phase = breaths_per_min / 60 * times + rng.random() + 0.05 * np.sin(0.3 * times)
    breathing = np.sin(2 * np.pi * breath_phase)
    heart_rate_hz = hr_bpm / 60 * (1 + 0.05 * breathing)
    beat_phase = (np.cumsum(heart_rate_hz) * (times[1] - times[0]) + rng.random()) % 1
    time_from_r_peak = (beat_phase - 0.3) * 60 / hr_bpm
    ecg_mv = sum(
        height * np.exp(-0.5 * ((time_from_r_peak - center) / width) ** 2) for center, width, height in _ECG_WAVES
    )
    ecg_noise, belt_noise = rng.normal(size=(2, len(times)))
    ecg = 1e-3 * (ecg_mv + 0.1 * breathing + 0.02 * ecg_noise)
    belt = breath_depth / 2 * breathing + 0.05 * belt_noise + 0.01 * times
    return np.array([ecg, belt])
