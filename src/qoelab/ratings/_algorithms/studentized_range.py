"""The distribution of the studentized range, for Tukey's method.

SciPy integrates each value adaptively, which takes seconds for one family of contrasts. The trapezoidal rule on fixed
grids converges exponentially for these integrands, and handles all values at once.
"""

from functools import lru_cache

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special

#: The survival function of the range of normal variables is below 1e-40 at the end of this grid.
_RANGE_GRID = np.linspace(0, 20, 1001)
_MAXIMUM_GRID = np.linspace(-8, 16, 161)
_SCALE_NODE_COUNT = 400
#: The integral over the estimated SD omits where its log density is lower than the peak by more than this.
_LOG_DENSITY_DEPTH = 30
#: Every critical value for 1 or more degrees of freedom lies between these.
_CRITICAL_VALUE_BOUNDS = (1.0, 200.0)
_BISECTION_COUNT = 26


@lru_cache(maxsize=8)
def _tabulate_log_survival(group_count: int) -> FloatArray:
    """Compute the log probability that the range of `group_count` standard normals exceeds each of `_RANGE_GRID`."""
    below_maximum = special.ndtr(_MAXIMUM_GRID)
    maximum_density = np.exp(-(_MAXIMUM_GRID**2) / 2) * below_maximum ** (group_count - 1)
    outside_fractions = special.ndtr(_MAXIMUM_GRID - _RANGE_GRID[:, None]) / below_maximum
    any_outside = -np.expm1(special.xlog1py(group_count - 1, -outside_fractions))
    log_survival: FloatArray = np.log(any_outside @ maximum_density / maximum_density.sum())
    return log_survival


def compute_range_p_values(ranges: FloatArray, group_count: int, degrees_of_freedom: FloatArray) -> FloatArray:
    """Compute the probability that the studentized range of `group_count` means exceeds each of `ranges`."""
    degrees = degrees_of_freedom[:, None]
    half_width = np.sqrt(_LOG_DENSITY_DEPTH / degrees)
    # The log of the estimated SD is nearly normal, but has an exponential lower tail.
    lower_ends = -half_width - _LOG_DENSITY_DEPTH / degrees
    log_scales = lower_ends + (half_width - lower_ends) * np.linspace(0, 1, _SCALE_NODE_COUNT)
    densities = np.exp(degrees * (log_scales - np.expm1(2 * log_scales) / 2))
    scaled_ranges = ranges[:, None] * np.exp(log_scales)
    survival = np.exp(np.interp(scaled_ranges, _RANGE_GRID, _tabulate_log_survival(group_count)))
    p_values: FloatArray = np.sum(densities * survival, axis=1) / densities.sum(axis=1)
    return np.minimum(p_values, 1)


def compute_range_critical_values(alpha: float, group_count: int, degrees_of_freedom: FloatArray) -> FloatArray:
    """Compute the studentized range of `group_count` means that is exceeded with the probability `alpha`."""
    # A balanced design has a few distinct values, apart from rounding errors.
    log_degrees, indices = np.unique(np.log(degrees_of_freedom).round(4), return_inverse=True)
    lower_bounds, upper_bounds = (np.full(len(log_degrees), bound) for bound in _CRITICAL_VALUE_BOUNDS)
    for _ in range(_BISECTION_COUNT):
        midpoints = np.sqrt(lower_bounds * upper_bounds)
        is_too_low = compute_range_p_values(midpoints, group_count, np.exp(log_degrees)) > alpha
        lower_bounds = np.where(is_too_low, midpoints, lower_bounds)
        upper_bounds = np.where(is_too_low, upper_bounds, midpoints)
    critical_values: FloatArray = upper_bounds[indices]
    return critical_values
