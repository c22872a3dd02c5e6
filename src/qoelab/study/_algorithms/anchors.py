"""The low-pass anchors of MUSHRA (ITU-R BS.1534)."""

import numpy as np

from qoelab.core.arrays import FloatArray

#: The cutoff frequency of each anchor, by its condition name.
ANCHOR_CUTOFFS_HZ = {"anchor35": 3500, "anchor70": 7000}

#: The stopband starts this far above the cutoff, relative to it: at 4 kHz for 3.5 kHz.
_RELATIVE_TRANSITION_WIDTH = 1 / 7
_STOPBAND_ATTENUATION_DB = 60


def apply_lowpass(samples: FloatArray, sample_rate: int, cutoff_hz: float) -> FloatArray:
    """Filter samples of shape (channel, time) without delay. The passband is flat to 0.01 dB up to `cutoff_hz`."""
    from scipy import signal

    transition_hz = cutoff_hz * _RELATIVE_TRANSITION_WIDTH
    if cutoff_hz + transition_hz >= sample_rate / 2:
        return samples
    tap_count, beta = signal.kaiserord(_STOPBAND_ATTENUATION_DB, transition_hz / (sample_rate / 2))
    odd_tap_count = tap_count | 1  # so that the delay is a whole number of samples
    taps = signal.firwin(odd_tap_count, cutoff_hz + transition_hz / 2, window=("kaiser", beta), fs=sample_rate)
    return np.asarray(signal.oaconvolve(samples, taps[None, :], mode="same", axes=1), dtype=np.float64)
