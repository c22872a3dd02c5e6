"""Adaptation rules, which select the level of the next segment."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray

_THROUGHPUT_SAFETY_FACTOR = 0.9
# The buffer rule rises linearly from the lowest to the highest rate between these fractions of the buffer.
_RESERVOIR_FRACTION = 0.2
_CUSHION_FRACTION = 0.6
_BOLA_GAMMA = 5.0


class State(NamedTuple):
    """What a rule of your own receives before each request. The rule returns an index into `ladder_kbps`."""

    ladder_kbps: tuple[float, ...]
    segment: int
    buffer_s: float
    level: int  #: the level of the previous segment; -1 at the start
    throughput_kbps: list[float]  #: of the last five downloads, the latest last
    playback: int


type Rule = str | Callable[[State], int]


def compute_thresholds(rule: str, ladder_kbps: FloatArray, max_request_buffer: float) -> FloatArray:
    """Compute the throughput or buffer length from which `rule` selects each level above the lowest."""
    if rule == "throughput":
        return ladder_kbps[1:] / _THROUGHPUT_SAFETY_FACTOR
    if rule == "buffer":
        relative_rates: FloatArray = (ladder_kbps[1:] - ladder_kbps[0]) / (np.ptp(ladder_kbps) or 1)
        return max_request_buffer * (_RESERVOIR_FRACTION + _CUSHION_FRACTION * relative_rates)
    # BOLA maximizes (V (utility + gamma) - buffer) / size. Neighbouring levels tie at these buffer lengths.
    value = np.log(ladder_kbps / ladder_kbps[0]) + _BOLA_GAMMA
    value *= max_request_buffer / value[-1]
    thresholds: FloatArray = (ladder_kbps[1:] * value[:-1] - ladder_kbps[:-1] * value[1:]) / np.diff(ladder_kbps)
    return thresholds
