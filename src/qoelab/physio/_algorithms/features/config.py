"""The definition of a model's inputs, which training, scoring and the live stream share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.io.archive import check_stored_value, register_stored_class
from qoelab.core.messages import Option
from qoelab.physio._algorithms.electrodes import find_frontal_pair
from qoelab.physio._algorithms.features.breathing import BREATHING_FEATURES
from qoelab.physio._algorithms.features.filters import CausalFilter, filter_zero_phase
from qoelab.physio._algorithms.features.heart import HEART_FEATURES
from qoelab.physio._algorithms.features.spectra import (
    LOW_CUTOFF_HZ,
    Windows,
    choose_high_cutoff,
    compute_differential_entropy,
    create_windows,
    list_bands_below,
)
from qoelab.physio._algorithms.scaling import compute_finite_mean
from qoelab.physio._options import SIGNAL_KINDS

#: The features of the peripheral signals. They have one value for a trial, not one for each window.
PERIPHERAL_FEATURES = {"ecg": HEART_FEATURES, "breathing": BREATHING_FEATURES}

MIN_WINDOW_S = 0.5
MAX_WINDOW_S = 600
MIN_HIGH_CUTOFF_HZ = 8
MAX_HIGH_CUTOFF_HZ = 200
MAX_BASELINE_S = 3600


class InputColumn(NamedTuple):
    """One column of a model's input."""

    channel: str
    band: str  #: empty for a peripheral signal
    feature: str
    sources: tuple[str, ...]  #: the electrodes, or the peripheral signal, from which it is computed


class WindowSpectra(NamedTuple):
    """The windows of one span of EEG, in the unit of its samples."""

    band_power: FloatArray  #: by window, channel and band
    peak_to_peak: FloatArray  #: by window and channel


@register_stored_class("physio-recipe")
@dataclass(frozen=True)
class FeatureConfig:
    """The signals, electrodes, filter and windows of a set of features."""

    signals: tuple[str, ...]
    channels: tuple[str, ...]  #: the electrodes; empty without EEG
    window: float  #: in seconds
    high: float  #: the upper cutoff of the filter, in Hz
    causal: bool
    baseline: float  #: in seconds before the onset; 0 disables it
    reject: float  #: the peak-to-peak limit in microvolts; 0 disables it

    def __post_init__(self) -> None:
        check_stored_value(self.signals and set(self.signals) <= set(SIGNAL_KINDS), "signals")
        check_stored_value(all(isinstance(name, str) for name in self.channels), "channels")
        check_stored_value(bool(self.channels) == ("eeg" in self.signals), "channels")
        check_stored_value(MIN_WINDOW_S <= self.window <= MAX_WINDOW_S, "window")
        check_stored_value(MIN_HIGH_CUTOFF_HZ <= self.high <= MAX_HIGH_CUTOFF_HZ, "filter")
        check_stored_value(self.reject >= 0, "rejection limit")
        check_stored_value(self.baseline == 0 or self.window <= self.baseline <= MAX_BASELINE_S, "baseline")

    @cached_property
    def bands(self) -> list[str]:
        """The bands below the upper cutoff."""
        return list_bands_below(self.high)

    @cached_property
    def peripheral_signals(self) -> list[str]:
        """The signals other than EEG."""
        return [kind for kind in self.signals if kind != "eeg"]

    @cached_property
    def asymmetry_pair(self) -> tuple[int, int] | None:
        """The indices of the left and the right electrode of the frontal alpha asymmetry."""
        return find_frontal_pair(self.channels) if "alpha" in self.bands else None

    def create_windows(self, rate: float, source: str) -> Windows:
        """Create the windows for a recording sampled at `rate`."""
        if self.channels and rate <= 2 * self.high:
            raise InputError(
                t"{source} is sampled at {rate:g} Hz, which is too low for features up to {self.high:g} Hz. Extract "
                t"the features, or train, with {Option('high', choose_high_cutoff(rate))} for all recordings."
            )
        return create_windows(self.window, self.high, rate)

    def compute_spectra(self, samples: FloatArray, rate: float, source: str) -> WindowSpectra:
        """Filter one span of EEG by channel and time, and compute the spectra of its windows."""
        windows = self.create_windows(rate, source)
        channel_count, sample_count = samples.shape
        starts = windows.compute_starts(sample_count)
        if not len(starts):
            return WindowSpectra(np.empty((0, channel_count, len(self.bands))), np.empty((0, channel_count)))
        if self.causal:
            filtered = CausalFilter(channel_count, LOW_CUTOFF_HZ, self.high, rate).filter_chunk(samples)
        else:
            filtered = filter_zero_phase(samples, LOW_CUTOFF_HZ, self.high, rate)
        band_power = windows.compute_band_power(filtered, starts)
        return WindowSpectra(band_power, windows.compute_peak_to_peak(filtered, starts))

    def scale_and_reject(self, spectra: WindowSpectra, microvolts_per_unit: float) -> FloatArray:
        """Convert the band power to square microvolts, with NaN for the windows that exceed `reject`."""
        band_power = microvolts_per_unit**2 * spectra.band_power
        if self.reject:
            band_power[microvolts_per_unit * spectra.peak_to_peak > self.reject] = np.nan
        return band_power

    def list_input_columns(self, measures: Sequence[str]) -> list[InputColumn]:
        """List the columns of `build_input_matrix`."""
        columns = [
            InputColumn(channel, band, measure, (channel,))
            for measure in measures
            if measure != "asymmetry"
            for channel in self.channels
            for band in self.bands
        ]
        if "asymmetry" in measures and self.asymmetry_pair:
            left, right = (self.channels[index] for index in self.asymmetry_pair)
            columns.append(InputColumn(f"{right}-{left}", "alpha", "asymmetry", (left, right)))
        for kind in self.peripheral_signals:
            columns += [InputColumn(kind, "", feature, (kind,)) for feature in PERIPHERAL_FEATURES[kind]]
        return columns

    def build_eeg_matrix(
        self, band_power: FloatArray, baseline_power: FloatArray | None, measures: Sequence[str]
    ) -> FloatArray:
        """Build a row of EEG `measures` for each window, and subtract their mean over the baseline."""
        power_rows = band_power.reshape(-1, len(self.channels) * len(self.bands))
        blocks = [
            compute_differential_entropy(power_rows) if measure == "de" else power_rows
            for measure in measures
            if measure != "asymmetry"
        ]
        if "asymmetry" in measures and self.asymmetry_pair:
            log_alpha_power = np.log(band_power[:, self.asymmetry_pair, self.bands.index("alpha")])
            blocks.append(np.diff(log_alpha_power, axis=1))
        matrix = np.hstack(blocks)
        if baseline_power is not None:
            matrix -= compute_finite_mean(self.build_eeg_matrix(baseline_power, None, measures))
        return matrix

    def build_input_matrix(
        self,
        band_power: FloatArray,
        baseline_power: FloatArray | None,
        peripheral_inputs: Sequence[float],
        measures: Sequence[str],
    ) -> FloatArray:
        """Build a row for each usable window of a trial, with the trial's `peripheral_inputs` in every row."""
        peripheral_row = np.array([peripheral_inputs], dtype=float)
        if not self.channels:
            return _drop_empty_rows(peripheral_row)
        eeg_rows = _drop_empty_rows(self.build_eeg_matrix(band_power, baseline_power, measures))
        return np.hstack([eeg_rows, np.repeat(peripheral_row, len(eeg_rows), axis=0)])


def _drop_empty_rows(matrix: FloatArray) -> FloatArray:
    return matrix[np.isfinite(matrix).any(axis=1)]
