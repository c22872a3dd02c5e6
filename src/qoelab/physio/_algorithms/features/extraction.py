"""The features of the trials of one recording."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.physio._algorithms.features.breathing import BreathingFeatures, compute_breathing_features
from qoelab.physio._algorithms.features.config import FeatureConfig, WindowSpectra
from qoelab.physio._algorithms.features.heart import HeartFeatures, compute_ecg_features, compute_interval_features
from qoelab.physio._algorithms.signals import Recording, Signal
from qoelab.physio._algorithms.units import compute_median_std, compute_unit_correction

type PeripheralFeatures = HeartFeatures | BreathingFeatures

#: A window with a larger peak-to-peak amplitude counts as an artefact, unless `FeatureConfig.reject` sets the limit.
DEFAULT_ARTEFACT_LIMIT_UV = 200.0

OUTSIDE_RECORDING = "outside the recording"

# A trial may exceed its recording by rounding, or by the wait for the next beat, without being truncated.
_TRUNCATION_TOLERANCE_SAMPLES = 2
_TRUNCATION_TOLERANCE_BEATS_S = 2.0

_NO_BAND_POWER = np.empty((0, 0, 0))


@dataclass(frozen=True, eq=False)
class TrialFeatures:
    """The features of one trial."""

    band_power: FloatArray  #: by window, channel and band, in square microvolts; NaN for an unusable window
    baseline_power: FloatArray | None  #: the same for the baseline before the onset
    peripheral: Mapping[str, PeripheralFeatures]  #: by kind of signal
    problem: str | None  #: the reason why the trial is unusable
    is_truncated: bool

    def build_input_matrix(self, config: FeatureConfig, measures: Sequence[str]) -> FloatArray:
        """Build a row of model inputs for each usable window."""
        peripheral_inputs = [value for features in self.peripheral.values() for value in features.model_inputs]
        return config.build_input_matrix(self.band_power, self.baseline_power, peripheral_inputs, measures)


@dataclass(frozen=True)
class EegQuality:
    """The signal quality of the EEG in the trials of one recording."""

    unit_correction: float  #: the factor by which the samples were multiplied because of their amplitude
    std_uv: float  #: of the median window, after that correction
    window_count: int
    broken_window_count: int  #: windows that are unusable at an electrode that is not flat throughout
    artefact_fraction: float
    flat_channels: tuple[str, ...]


def extract_trial_features(
    recording: Recording, spans: FloatArray, config: FeatureConfig, *, correct_unit: bool
) -> tuple[list[TrialFeatures], EegQuality | None]:
    """Extract the features of `spans`, which has the onset and the duration of each trial in its rows.

    If `correct_unit`, an EEG whose amplitude is impossible in its unit is rescaled by a power of 1000.
    """
    eeg = recording.signals.get("eeg")
    quality = None
    band_powers: list[FloatArray] = [_NO_BAND_POWER] * len(spans)
    if eeg:
        spectra = [config.compute_spectra(eeg.cut(*span), eeg.rate, recording.source) for span in spans]
        quality = _assess_eeg_quality(eeg, spectra, config, correct_unit)
        band_powers = [config.scale_and_reject(trial_spectra, quality.unit_correction) for trial_spectra in spectra]
    trials = []
    for (onset, duration), band_power in zip(spans.tolist(), band_powers, strict=True):
        baseline_power = None
        if eeg and quality and config.baseline:
            baseline_samples = eeg.cut(onset - config.baseline, config.baseline)
            baseline_spectra = config.compute_spectra(baseline_samples, eeg.rate, recording.source)
            baseline_power = config.scale_and_reject(baseline_spectra, quality.unit_correction)
        peripheral = {kind: _extract_peripheral(recording, kind, onset, duration) for kind in config.peripheral_signals}
        is_recorded, is_truncated = _check_coverage(recording, config.signals[0], onset, duration)
        problem = _find_problem(config, band_power, baseline_power, peripheral) if is_recorded else OUTSIDE_RECORDING
        trials.append(TrialFeatures(band_power, baseline_power, peripheral, problem, is_truncated))
    return trials, quality


def compute_peripheral_features(kind: str, samples: FloatArray, rate: float) -> PeripheralFeatures:
    """Compute the features of one channel whose `kind` is ``"ecg"`` or ``"breathing"``."""
    return compute_ecg_features(samples, rate) if kind == "ecg" else compute_breathing_features(samples, rate)


def _extract_peripheral(recording: Recording, kind: str, onset: float, duration: float) -> PeripheralFeatures:
    beats = recording.beats
    if beats is not None:
        span = beats.select_span(onset, duration)
        return compute_interval_features(beats.intervals_ms[span], beats.follows_previous[span])
    signal = recording.signals[kind]
    return compute_peripheral_features(kind, signal.cut(onset, duration)[0], signal.rate)


def _assess_eeg_quality(
    eeg: Signal, spectra: Sequence[WindowSpectra], config: FeatureConfig, correct_unit: bool
) -> EegQuality:
    band_power = np.concatenate([trial_spectra.band_power for trial_spectra in spectra])
    peak_to_peak = np.concatenate([trial_spectra.peak_to_peak for trial_spectra in spectra])
    if not len(band_power):
        return EegQuality(1.0, math.nan, 0, 0, math.nan, ())
    std = compute_median_std(band_power)
    unit_correction = compute_unit_correction(std) if correct_unit else 1.0
    is_unusable = np.isnan(band_power[..., 0])
    is_flat_channel = is_unusable.all(axis=0)
    is_artefact = unit_correction * peak_to_peak > (config.reject or DEFAULT_ARTEFACT_LIMIT_UV)
    return EegQuality(
        unit_correction=unit_correction,
        std_uv=unit_correction * std,
        window_count=len(band_power),
        broken_window_count=int(is_unusable[:, ~is_flat_channel].any(axis=1).sum()),
        artefact_fraction=float(is_artefact.any(axis=1).mean()),
        flat_channels=tuple(eeg.names[index] for index in np.flatnonzero(is_flat_channel)),
    )


def _check_coverage(recording: Recording, kind: str, onset: float, duration: float) -> tuple[bool, bool]:
    """Return whether the recording covers any of a trial, and whether it covers only a part."""
    if recording.beats is not None:
        is_recorded = onset < recording.beats.end
        return is_recorded, is_recorded and onset + duration > recording.beats.end + _TRUNCATION_TOLERANCE_BEATS_S
    signal = recording.signals[kind]
    sample_count = signal.cut(onset, duration).shape[1]
    is_truncated = 0 < sample_count < duration * signal.rate - _TRUNCATION_TOLERANCE_SAMPLES
    return sample_count > 0 or duration == 0, is_truncated


def _find_problem(
    config: FeatureConfig,
    band_power: FloatArray,
    baseline_power: FloatArray | None,
    peripheral: Mapping[str, PeripheralFeatures],
) -> str | None:
    """Return the reason why a recorded trial is unusable. With EEG, missing peripheral features are not one."""
    if not config.channels:
        problems = [features.problem for features in peripheral.values()]
        return problems[0] if all(problems) else None
    if not len(band_power):
        return f"shorter than a window of {config.window:g} s"
    if np.isnan(band_power).all():
        return "flat, missing or rejected throughout"
    if baseline_power is not None and np.isnan(baseline_power).all():
        return "no usable baseline before it"
    return None
