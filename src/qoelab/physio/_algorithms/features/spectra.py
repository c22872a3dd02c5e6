"""The band power of filtered EEG in overlapping windows."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import fft
from qoelab.physio._kernels import sum_band_power, taper_windows

#: Half-open intervals, so that no frequency bin counts twice.
BANDS_HZ = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (30, 47)}
LOW_CUTOFF_HZ = 1.0
DEFAULT_HIGH_CUTOFF_HZ = 47.0

#: At a low sampling rate, the cutoff is this fraction of it, which leaves a transition band below Nyquist.
_MAX_CUTOFF_FRACTION = 0.45

#: The number of window samples that are transformed at a time, so that they stay in the CPU cache.
_BLOCK_SAMPLE_COUNT = 2**17


def choose_high_cutoff(rate: float) -> float:
    """Choose the upper cutoff frequency of the EEG filter for a sampling rate."""
    if rate > 2 * DEFAULT_HIGH_CUTOFF_HZ:
        return DEFAULT_HIGH_CUTOFF_HZ
    return float(int(_MAX_CUTOFF_FRACTION * rate))


def list_bands_below(high_hz: float) -> list[str]:
    """List the bands of which at least 1 Hz lies below `high_hz`."""
    return [band for band, (low_hz, _) in BANDS_HZ.items() if low_hz + 1 <= high_hz]


def compute_differential_entropy(power: FloatArray) -> FloatArray:
    """Compute the differential entropy in nats of a Gaussian signal whose variance is `power`."""
    return 0.5 * np.log(2 * math.pi * math.e * power)


@dataclass(frozen=True, eq=False)
class Windows:
    """Hann windows that overlap by half."""

    size: int
    taper: FloatArray  #: scaled so that the squared bins of a band sum to its variance
    bin_edges: IntArray  #: the first frequency bin of each band, and the bin after the last band

    def compute_starts(self, sample_count: int, first_window: int = 0) -> IntArray:
        """Compute the first sample index of each complete window, from the window with index `first_window`."""
        starts = np.arange(first_window, 2 * sample_count // self.size + 1) * self.size // 2
        return starts[starts + self.size <= sample_count]

    def compute_band_power(self, filtered: FloatArray, starts: IntArray) -> FloatArray:
        """Compute the power by window, channel and band. It is NaN for a window that contains NaN or has no power."""
        channel_count = len(filtered)
        power = np.empty((len(starts), channel_count, len(self.bin_edges) - 1))
        block_size = _BLOCK_SAMPLE_COUNT // (self.size * channel_count) + 1
        # Single precision halves the cost of the FFT, and changes the power by a fraction of 1e-6.
        tapered = np.empty((min(block_size, len(starts)), channel_count, self.size), np.float32)
        for first_window in range(0, len(starts), block_size):
            block = slice(first_window, first_window + block_size)
            block_starts = starts[block]
            taper_windows(filtered, block_starts, self.taper, tapered)
            spectra = fft.rfft(tapered[: len(block_starts)])
            sum_band_power(spectra.view(np.float32), self.bin_edges, power[block])
        power[~(power > 0).all(axis=2)] = np.nan
        return power

    def compute_peak_to_peak(self, filtered: FloatArray, starts: IntArray) -> FloatArray:
        """Compute the peak-to-peak amplitude by window and channel, from the extremes of each half window."""
        half_starts = np.append(starts, starts[-1] + self.size // 2)
        covered = filtered[:, : starts[-1] + self.size]
        maxima = np.maximum.reduceat(covered, half_starts, axis=1).T
        minima = np.minimum.reduceat(covered, half_starts, axis=1).T
        peak_to_peak: FloatArray = np.maximum(maxima[1:], maxima[:-1]) - np.minimum(minima[1:], minima[:-1])
        return peak_to_peak


@lru_cache(maxsize=32)
def create_windows(duration_s: float, high_hz: float, rate: float) -> Windows:
    """Create windows of `duration_s` for the bands below `high_hz`."""
    size = max(round(duration_s * rate), 2)
    hann = np.hanning(size + 1)[:-1]  # the periodic window
    taper = hann * np.sqrt(2 / (size * hann @ hann))
    edges_hz = np.array([*(BANDS_HZ[band][0] for band in list_bands_below(high_hz)), high_hz])
    bin_edges = np.ceil(edges_hz * size / rate - 1e-9).astype(np.int64)
    return Windows(size, taper, bin_edges)
