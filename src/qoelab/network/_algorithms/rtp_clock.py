"""The clock rate of an RTP stream, and the discontinuities of its timestamps."""

import math
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray

VIDEO_CLOCK_HZ = 90_000

#: The clock rates of the static payload types (RFC 3551).
_STATIC_CLOCKS_HZ = {
    **dict.fromkeys((0, 3, 4, 5, 7, 8, 9, 12, 13, 15, 18), 8000),
    **dict.fromkeys((14, 25, 26, 28, 31, 32, 33, 34), VIDEO_CLOCK_HZ),
    **{6: 16_000, 10: 44_100, 11: 44_100, 16: 11_025, 17: 22_050},
}
_COMMON_CLOCKS_HZ = (8000, 16_000, 24_000, 32_000, 44_100, 48_000, VIDEO_CLOCK_HZ, 1_000_000)
#: Some of these are close to a common rate, so they are selected only if the fit is exact.
_RARE_CLOCKS_HZ = (1000, 11_025, 12_000, 22_050, 88_200, 96_000, 192_000)
#: The relative difference between a clock rate and the observed rate up to which a fit is exact.
_MAX_EXACT_RATE_ERROR = 0.005
#: The packets of speech codecs last a multiple of 10 ms.
_SPEECH_FRAMES_PER_S = 100
#: After a change of codec, at least this fraction of a payload type's packets follow one of the same type, unlike
#: those of error correction or comfort noise.
_MIN_CONSECUTIVE_FRACTION = 0.9
#: The relative difference between a clock rate and the observed rate that jitter in a short capture can explain.
_MAX_RATE_ERROR = 0.1
#: A path's minimum delay does not change by this much from one packet to the next and then stay there.
_MIN_DISCONTINUITY_S = 0.5
#: A clock rate that needs discontinuities after more of the frames than this explains nothing.
_MAX_DISCONTINUITY_FRACTION = 0.25


@dataclass(frozen=True, eq=False)
class ClockFit:
    """The agreement of a clock rate with the arrival times of a stream."""

    clock_hz: float
    observed_hz: float  #: timestamp ticks a second of capture time, apart from discontinuities
    is_discontinuity: BoolArray  #: for each pair of successive packets

    @property
    def rate_error(self) -> float:
        """The relative difference between the observed rate and the clock rate."""
        return abs(self.observed_hz / self.clock_hz - 1)

    @property
    def is_exact(self) -> bool:
        """Whether the fit is close enough to exclude every other clock rate."""
        return self.rate_error < _MAX_EXACT_RATE_ERROR

    @property
    def is_plausible(self) -> bool:
        """Whether the timestamps advance at the clock rate."""
        return self.rate_error < _MAX_RATE_ERROR


def get_static_clock(payload_type: int) -> int | None:
    """Return the clock rate that RFC 3551 assigns to `payload_type`, or None."""
    return _STATIC_CLOCKS_HZ.get(payload_type)


def fit_clock(arrival_steps_s: FloatArray, tick_steps: FloatArray, clock_hz: float) -> ClockFit:
    """Compare `clock_hz` with the steps of arrival time and timestamp between successive packets."""
    is_discontinuity = _find_discontinuities(arrival_steps_s - tick_steps / clock_hz)
    discontinuity_count = np.count_nonzero(is_discontinuity)
    if 0 < discontinuity_count <= _MAX_DISCONTINUITY_FRACTION * np.count_nonzero(tick_steps):
        observed_hz = _compute_tick_rate(arrival_steps_s[~is_discontinuity], tick_steps[~is_discontinuity])
        fit = ClockFit(clock_hz, observed_hz, is_discontinuity)
        if fit.is_plausible:
            return fit
    return ClockFit(clock_hz, _compute_tick_rate(arrival_steps_s, tick_steps), np.zeros(len(tick_steps), bool))


def estimate_clock(arrival_steps_s: FloatArray, tick_steps: FloatArray) -> ClockFit:
    """Return the best fit among the known clock rates, or that of the video clock if none is plausible."""
    observed_hz = _compute_tick_rate(arrival_steps_s, tick_steps)
    nearest_hz = min(_COMMON_CLOCKS_HZ, key=lambda clock_hz: abs(observed_hz / clock_hz - 1))
    nearest_fit = fit_clock(arrival_steps_s, tick_steps, nearest_hz)
    if nearest_fit.is_exact and np.abs(arrival_steps_s - tick_steps / nearest_hz).max() <= _MIN_DISCONTINUITY_S:
        return nearest_fit
    # A discontinuity biases the observed rate, possibly towards another common rate, so every rate is tried.
    fits = {clock_hz: fit_clock(arrival_steps_s, tick_steps, clock_hz) for clock_hz in _COMMON_CLOCKS_HZ}
    rare_fits = [fit_clock(arrival_steps_s, tick_steps, clock_hz) for clock_hz in _RARE_CLOCKS_HZ]
    exact_fits = [fit for fit in (*fits.values(), *rare_fits) if fit.is_exact]
    plausible_fits = [fit for fit in fits.values() if fit.is_plausible]
    # A growing queue can make 48 kHz look like 44.1 kHz, which the duration of a packet then contradicts.
    speech_fits = [fit for fit in plausible_fits if _has_speech_frames(tick_steps, fit.clock_hz)]
    candidates = exact_fits or speech_fits or plausible_fits
    return min(candidates, key=lambda fit: fit.rate_error, default=fits[VIDEO_CLOCK_HZ])


def convert_to_media_clock(
    arrival_steps_s: FloatArray, tick_steps: FloatArray, payload_types: IntArray, media_payload_type: int
) -> FloatArray:
    """Express `tick_steps` in the clock of `media_payload_type`, for a stream that changes its codec (RFC 7160).

    `payload_types` has one element for each packet, and the steps one for each pair of successive packets.
    """
    other_types = np.unique(payload_types[payload_types != media_payload_type]).tolist()
    if not other_types:
        return tick_steps
    media_fit = _fit_codec_clock(arrival_steps_s, tick_steps, payload_types, media_payload_type)
    if media_fit is None:
        return tick_steps
    scales = np.ones(len(payload_types))
    for payload_type in other_types:
        fit = _fit_codec_clock(arrival_steps_s, tick_steps, payload_types, payload_type)
        if fit is not None and abs(fit.observed_hz / media_fit.clock_hz - 1) >= _MAX_RATE_ERROR:
            scales[payload_types == payload_type] = media_fit.clock_hz / fit.clock_hz
    # Senders count the step across a change in either clock.
    old_clock_steps = tick_steps * scales[:-1]
    new_clock_steps = tick_steps * scales[1:]
    arrival_ticks = arrival_steps_s * media_fit.clock_hz
    is_old_clock = np.abs(old_clock_steps - arrival_ticks) <= np.abs(new_clock_steps - arrival_ticks)
    return np.where(is_old_clock, old_clock_steps, new_clock_steps)


def _fit_codec_clock(
    arrival_steps_s: FloatArray, tick_steps: FloatArray, payload_types: IntArray, payload_type: int
) -> ClockFit | None:
    """Fit the clock of the consecutive packets of `payload_type`. Return None if they do not show one."""
    has_type = payload_types == payload_type
    is_inner_step = has_type[:-1] & has_type[1:]
    if np.count_nonzero(is_inner_step) <= _MIN_CONSECUTIVE_FRACTION * np.count_nonzero(has_type):
        return None
    steps = arrival_steps_s[is_inner_step], tick_steps[is_inner_step]
    static_clock_hz = get_static_clock(payload_type)
    fit = fit_clock(*steps, static_clock_hz) if static_clock_hz else estimate_clock(*steps)
    return fit if fit.is_plausible else None


def _has_speech_frames(tick_steps: FloatArray, clock_hz: float) -> bool:
    """Return whether most packets last a positive multiple of 10 ms at `clock_hz`."""
    is_whole = (tick_steps > 0) & (tick_steps * _SPEECH_FRAMES_PER_S % clock_hz == 0)
    return bool(2 * np.count_nonzero(is_whole) > len(tick_steps))


def _compute_tick_rate(arrival_steps_s: FloatArray, tick_steps: FloatArray) -> float:
    duration_s = float(arrival_steps_s.sum())
    return float(tick_steps.sum()) / duration_s if duration_s > 0 else math.inf


def _find_discontinuities(transit_steps_s: FloatArray) -> BoolArray:
    """Mark the steps at which the sender's timestamps paused, as on hold, or jumped.

    A large step splits the stream into segments. After a network stall the transit time returns to its earlier
    minimum; after a discontinuity it does not.
    """
    is_discontinuity = np.abs(transit_steps_s) > _MIN_DISCONTINUITY_S
    step_indices = np.flatnonzero(is_discontinuity)
    if not step_indices.size:
        return is_discontinuity
    transit_s = np.append(0, np.cumsum(transit_steps_s))
    segment_minima_s = np.minimum.reduceat(transit_s, np.append(0, step_indices + 1))
    shifts_s = np.diff(segment_minima_s)
    is_lasting = np.abs(shifts_s) > _MIN_DISCONTINUITY_S
    # A segment of delayed packets starts with a rise that the next step reverses.
    is_reversed = (shifts_s[:-1] > 0) & (np.abs(shifts_s[:-1] + shifts_s[1:]) <= _MIN_DISCONTINUITY_S)
    is_lasting[:-1] &= ~is_reversed
    is_lasting[1:] &= ~is_reversed
    is_discontinuity[step_indices] = is_lasting
    return is_discontinuity
