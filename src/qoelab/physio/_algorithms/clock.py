"""The sampling rate and the gaps of a recording, from timestamps that are rounded, repeated or interrupted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.deferred import ndimage
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.physio._algorithms.signals import Signal, check_sample_count

#: Wireless transmission reorders timestamps by less than this. A larger step back is a second recording.
_MAX_BACKWARD_STEP_S = 0.5

#: Timestamps that fall behind by more than this, and stay behind, indicate lost samples.
_MIN_GAP_S = 0.04

#: The number of samples over which jitter is averaged.
_MAX_JITTER_WINDOW = 512

#: Timestamps arrive in bursts if their median step is below this fraction of the sampling period.
_MAX_BURST_STEP_FRACTION = 0.5

#: A measured rate within this fraction of an integer is that integer.
_INTEGER_RATE_TOLERANCE = 0.003

# Drift is corrected only if it is small enough to be a clock's, and the recording is long enough to measure it.
_MAX_DRIFT = 0.05
_MIN_DRIFT_DURATION_S = 60


@dataclass(frozen=True, eq=False)
class SampleClock:
    """The mapping from the rows of a file to evenly spaced samples."""

    rate: float
    start: float
    drift: float
    sample_indices: FloatArray  #: of each row; floats, because a corrupt timestamp can overflow an integer

    def build_signal(self, names: Sequence[str], values: FloatArray, source: str) -> Signal:
        """Build a signal from `values` by channel and row, with NaN in the gaps."""
        check_sample_count(source, len(names) * self.sample_indices[-1])
        samples = np.full((len(names), int(self.sample_indices[-1]) + 1), np.nan)
        samples[:, self.sample_indices.astype(np.intp)] = values
        return Signal(tuple(names), samples, self.rate, self.start, self.drift)

    def compute_row_times(self) -> FloatArray:
        """Compute the time of each row in seconds, followed by the time after the last row."""
        indices = np.append(self.sample_indices, self.sample_indices[-1] + 1)
        return self.start + indices / self.rate / self.drift


def unwrap_sample_counter(counter: FloatArray) -> FloatArray | None:
    """Convert sequence numbers that may wrap at a power of two to sample indices; None if they do not count samples."""
    steps = np.diff(counter)
    if (steps < 0).any():
        modulus = counter.max() + 1
        if not modulus > 1 or np.log2(modulus) % 1:
            return None
        steps %= modulus
    if not (steps >= 1).all() or np.sum(steps > 1) > len(steps) / 2:
        return None
    return np.append(0, np.cumsum(steps))


def fit_sample_clock(times: FloatArray, rate: float | None, format_location: Callable[[int], str]) -> SampleClock:
    """Fit a clock to `times` in seconds. If `rate` is None, it is measured over the runs between the gaps."""
    steps = np.diff(times, prepend=times[0])
    is_invalid = ~(steps > -_MAX_BACKWARD_STEP_S)
    if is_invalid.any():
        location = format_location(int(is_invalid.argmax()))
        raise InputError(f"{location}: the time is missing or goes back. Correct it, or split the file.")
    window_size = int(np.clip(len(times) // 8, 1, _MAX_JITTER_WINDOW))
    period = _estimate_period(times, window_size)
    if not period > 0:
        raise InputError(
            t"{format_location(0)}: the times do not advance. Remove the column, and set {Option('rate')}."
        )
    start = float(times[0])
    if np.median(steps) < _MAX_BURST_STEP_FRACTION * period:
        period = _estimate_burst_period(times, period, window_size)
        times = _remove_burst_delay(times, period, window_size)
        steps = np.diff(times, prepend=times[0])
    is_gap, lost_s = _find_gaps(times, steps, period, window_size)
    duration = times[-1] - times[0]
    measured_rate = (len(times) - 1 - is_gap.sum()) / (duration - (lost_s[is_gap] + period).sum())
    if not rate:
        is_integer = abs(round(measured_rate) / measured_rate - 1) < _INTEGER_RATE_TOLERANCE
        rate = round(measured_rate) if is_integer else measured_rate
    drift = measured_rate / rate
    if not (abs(drift - 1) < _MAX_DRIFT and duration > _MIN_DRIFT_DURATION_S):
        drift = 1.0
    sample_indices = np.arange(len(times)) + np.cumsum(np.round(lost_s * is_gap / period))
    return SampleClock(float(rate), start, drift, sample_indices)


def _estimate_period(times: FloatArray, window_size: int) -> float:
    """Estimate the sampling period from the windows whose duration is within 10 % of the median; 0 if there is none."""
    durations = times[window_size:] - times[:-window_size]
    median_duration = np.sort(durations)[len(durations) // 2] if len(durations) else 0.0
    if not median_duration > 0:
        return 0.0
    is_typical = np.abs(durations - median_duration) <= 0.1 * median_duration
    return float(durations[is_typical].mean()) / window_size


def _estimate_burst_period(times: FloatArray, approximate_period: float, window_size: int) -> float:
    """Estimate the period from the least delayed row of every second window, which is the last row of a burst."""
    window_count = len(times) // window_size
    lag = times - approximate_period * np.arange(len(times))
    windows = lag[: window_count * window_size].reshape(window_count, window_size)
    rows = (windows.argmin(axis=1) + window_size * np.arange(window_count))[::2]
    periods = np.diff(times[rows]) / np.diff(rows)
    is_typical = np.abs(periods - approximate_period) <= 0.25 * approximate_period
    return float(np.median(periods[is_typical])) if is_typical.any() else approximate_period


def _remove_burst_delay(times: FloatArray, period: float, window_size: int) -> FloatArray:
    """Give each row the delay of the least delayed row that follows it within `window_size`."""
    nominal_times = period * np.arange(len(times))
    lag = times - nominal_times
    least_lag: FloatArray = ndimage.minimum_filter1d(lag, window_size, mode="nearest", origin=-(window_size // 2))
    return nominal_times + least_lag


def _find_gaps(times: FloatArray, steps: FloatArray, period: float, window_size: int) -> tuple[BoolArray, FloatArray]:
    """Find the rows that follow a gap, and the seconds lost before each.

    A burst of samples arrives late and then catches up, so only a rise of the minimum lag is a gap.
    """
    lag = times - period * np.arange(len(times))
    min_gap_s = max(_MIN_GAP_S, 1.5 * period)
    min_lag_before = ndimage.minimum_filter1d(lag, window_size, mode="nearest", origin=(window_size - 1) // 2)
    min_lag_after = ndimage.minimum_filter1d(lag, window_size, mode="nearest", origin=-(window_size // 2))
    lost_s = np.append(0, min_lag_after[1:] - min_lag_before[:-1])
    is_gap = (steps > min_gap_s) & (lost_s > min_gap_s)
    # The window before a row must not reach past the previous gap, or the following bursts would count it again.
    previous_gap = 0
    for row in np.flatnonzero(is_gap).tolist():
        lost_s[row] = min_lag_after[row] - lag[max(previous_gap, row - window_size) : row].min()
        is_gap[row] = lost_s[row] > min_gap_s
        if is_gap[row]:
            previous_gap = row
    return is_gap, lost_s
