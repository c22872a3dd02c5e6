"""Butterworth band-pass filters that skip missing and flat spans."""

from functools import lru_cache

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.physio._kernels import apply_band_pass, mask_flat_runs

_FILTER_ORDER = 4

#: The offset and the delays that `apply_band_pass` keeps for each channel.
_STATE_SIZE = 1 + 2 * _FILTER_ORDER

#: The default padding of `scipy.signal.sosfiltfilt` for four sections.
_PADDING_LENGTH = 27

# A connected electrode never holds one value for this long.
_MIN_FLAT_DURATION_S = 0.25
_MIN_FLAT_SAMPLE_COUNT = 16


@lru_cache(maxsize=32)
def design_band_pass(low_hz: float, high_hz: float, rate: float) -> FloatArray:
    """Design a Butterworth band-pass filter as four second-order sections.

    It equals the filter of `scipy.signal.butter`, whose import takes longer than the features of a small study.
    """
    low_edge, high_edge = np.tan(np.pi * np.array([low_hz, high_hz]) / rate)  # prewarped for the bilinear transform
    bandwidth = high_edge - low_edge
    # Only one pole of each conjugate pair is computed. The band-pass transform splits a low-pass pole in two.
    angles = np.pi / 2 * (1 + np.arange(1, _FILTER_ORDER, 2) / _FILTER_ORDER)
    low_pass_poles = bandwidth / 2 * np.exp(1j * angles)
    offsets = np.sqrt(low_pass_poles**2 - low_edge * high_edge)
    analog_poles = np.concatenate([low_pass_poles + offsets, low_pass_poles - offsets])
    poles = (1 + analog_poles) / (1 - analog_poles)
    sections = np.array([[1, 0, -1, 1, -2 * pole.real, abs(pole) ** 2] for pole in sorted(poles, key=abs)])
    sections[0, :3] *= np.prod(bandwidth / np.abs(1 - analog_poles) ** 2)
    return sections


def filter_zero_phase(samples: FloatArray, low_hz: float, high_hz: float, rate: float) -> FloatArray:
    """Filter each row forwards and backwards. The result is NaN where the input is missing or flat."""
    channel_count, sample_count = samples.shape
    padding = min(_PADDING_LENGTH, sample_count - 1)
    padded = np.empty((channel_count, sample_count + 2 * padding))
    unpadded = padded[:, padding : padding + sample_count]
    mask_flat_runs(samples, unpadded, _create_run_state(channel_count), _count_flat_samples(rate), True)
    # An odd extension keeps the value and the slope continuous at both ends.
    padded[:, :padding] = 2 * unpadded[:, :1] - unpadded[:, padding:0:-1]
    padded[:, padding + sample_count :] = 2 * unpadded[:, -1:] - unpadded[:, -2 : -padding - 2 : -1]
    sections = design_band_pass(low_hz, high_hz, rate)
    for direction in (1, -1):
        apply_band_pass(sections, padded, _create_filter_state(channel_count), direction)
    return unpadded


class CausalFilter:
    """A forward-only filter that keeps its state between chunks of samples."""

    def __init__(self, channel_count: int, low_hz: float, high_hz: float, rate: float) -> None:
        self._sections = design_band_pass(low_hz, high_hz, rate)
        self._min_run_length = _count_flat_samples(rate)
        self._run_state = _create_run_state(channel_count)
        self._filter_state = _create_filter_state(channel_count)

    def filter_chunk(self, samples: FloatArray) -> FloatArray:
        """Filter the next `samples` by channel and time."""
        filtered = np.empty(samples.shape)
        mask_flat_runs(samples, filtered, self._run_state, self._min_run_length, False)
        apply_band_pass(self._sections, filtered, self._filter_state, 1)
        return filtered


def _count_flat_samples(rate: float) -> int:
    return max(round(_MIN_FLAT_DURATION_S * rate), _MIN_FLAT_SAMPLE_COUNT)


def _create_run_state(channel_count: int) -> FloatArray:
    return np.full((channel_count, 2), [np.nan, 0])


def _create_filter_state(channel_count: int) -> FloatArray:
    return np.full((channel_count, _STATE_SIZE), np.nan)
