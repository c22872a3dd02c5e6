"""The standard normal distribution, callable from other kernels and accurate in the far tails.

Each function takes a third-order Taylor step from the nearest point of a lookup table.
"""

import math

import numpy as np

from qoelab.core.deferred import special
from qoelab.core.execution.jit import kernel

#: A finite substitute for an infinite threshold.
INFINITE_THRESHOLD = 1e3

_MAX_ABS_X = 20
_GRID_POINTS_PER_UNIT = 128
_X_GRID = np.arange(-_MAX_ABS_X * _GRID_POINTS_PER_UNIT, _MAX_ABS_X * _GRID_POINTS_PER_UNIT + 1) / _GRID_POINTS_PER_UNIT
#: The distribution function and the density at each point of `_X_GRID`; exact limits at both ends.
_CDF_PDF_TABLE = np.column_stack([special.ndtr(_X_GRID), np.exp(-_X_GRID * _X_GRID / 2) / math.sqrt(2 * math.pi)])
_CDF_PDF_TABLE[[0, -1]] = [[0, 0], [1, 0]]

_PROBABILITY_STEP_COUNT = 2048
#: Beyond this tail probability the quantile function is too steep for a Taylor step.
_TAIL_PROBABILITY = 0.008
_PROBABILITY_GRID = np.clip(np.arange(_PROBABILITY_STEP_COUNT + 1) / _PROBABILITY_STEP_COUNT, 1e-4, 1 - 1e-4)
_QUANTILES = special.ndtri(_PROBABILITY_GRID)
#: The quantile function and its derivative at each point of `_PROBABILITY_GRID`.
_QUANTILE_TABLE = np.column_stack([_QUANTILES, np.exp(_QUANTILES**2 / 2) * math.sqrt(2 * math.pi)])


@kernel
def compute_normal_cdf_pdf(x: float) -> tuple[float, float]:
    """Compute the distribution function and the density at `x`."""
    x = x if x > -_MAX_ABS_X else -_MAX_ABS_X  # this form also maps NaN into the table
    x = x if x < _MAX_ABS_X else _MAX_ABS_X
    index = np.uint32((x + _MAX_ABS_X) * _GRID_POINTS_PER_UNIT + 0.5)
    grid_x = index / _GRID_POINTS_PER_UNIT - _MAX_ABS_X
    step = x - grid_x
    # The Hermite polynomials of degree 1 to 3 at grid_x, each times that power of the step.
    first_order = grid_x * step
    second_order = (grid_x * grid_x - 1) * step * step
    third_order = first_order * (second_order - 2 * step * step)
    grid_cdf = _CDF_PDF_TABLE[index, 0]
    grid_pdf = _CDF_PDF_TABLE[index, 1]
    cdf = grid_cdf + grid_pdf * step * (1 - first_order * 0.5 + second_order * (1 / 6) - third_order * (1 / 24))
    pdf = grid_pdf * (1 - first_order + second_order * 0.5 - third_order * (1 / 6))
    return cdf, pdf


@kernel
def compute_interval_probability(low: float, high: float) -> tuple[float, float, float]:
    """Compute ``P(low < X < high)``, and the density at `low` and at `high` divided by that probability."""
    sign = math.copysign(1.0, -low - high)  # reflect the upper tail, where the difference would lose its digits
    low_cdf, low_pdf = compute_normal_cdf_pdf(sign * low)
    high_cdf, high_pdf = compute_normal_cdf_pdf(sign * high)
    probability = sign * (high_cdf - low_cdf) + 1e-90
    reciprocal = 1 / probability
    return probability, low_pdf * reciprocal, high_pdf * reciprocal


@kernel
def compute_normal_quantile(probability: float) -> float:
    """Invert the distribution function: by a Taylor step in the center, and by Newton's method in the tails."""
    if _TAIL_PROBABILITY < probability < 1 - _TAIL_PROBABILITY:
        index = np.uint32(probability * _PROBABILITY_STEP_COUNT + 0.5)
        grid_x: float = _QUANTILE_TABLE[index, 0]
        step: float = (probability - index / _PROBABILITY_STEP_COUNT) * _QUANTILE_TABLE[index, 1]
        return grid_x + step * (1 + step * (grid_x * 0.5 + step * (1 + 2 * grid_x * grid_x) * (1 / 6)))
    log_tail_probability = math.log(max(min(probability, 1 - probability), 1e-85))
    x = -math.sqrt(-2 * log_tail_probability - math.log(-4 * math.pi * log_tail_probability))
    for _ in range(2):
        cdf, pdf = compute_normal_cdf_pdf(x)
        x -= (math.log(cdf) - log_tail_probability) * cdf / pdf
    return math.copysign(x, probability - 0.5)


@kernel
def sample_truncated_normal(low: float, high: float, uniform: float) -> float:
    """Transform a `uniform` variate to a draw between `low` and `high`. This is faster than rejection sampling."""
    sign = math.copysign(1.0, -low - high)
    low_cdf = compute_normal_cdf_pdf(sign * low)[0]
    high_cdf = compute_normal_cdf_pdf(sign * high)[0]
    draw = sign * compute_normal_quantile(low_cdf + uniform * (high_cdf - low_cdf))
    return min(max(draw, low), high)
