"""Correlations, confidence intervals and multiple-comparison corrections."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.core.deferred import special

#: The significance level of all tests; confidence intervals have the level ``1 - ALPHA``.
ALPHA = 0.05
Z_CRITICAL_VALUE = NormalDist().inv_cdf(1 - ALPHA / 2)


def compute_t_critical_value(degrees_of_freedom: ArrayLike) -> FloatArray:
    """Compute the two-sided critical value of Student's t at `ALPHA`; NaN for 0 degrees of freedom."""
    distinct_values, inverse = np.unique(np.asarray(degrees_of_freedom, dtype=np.float64), return_inverse=True)
    return special.stdtrit(distinct_values, 1 - ALPHA / 2)[inverse]


def compute_t_interval(
    estimate: ArrayLike, standard_error: ArrayLike, degrees_of_freedom: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """Compute the lower and upper limits of Student's confidence interval."""
    half_width = np.multiply(compute_t_critical_value(degrees_of_freedom), standard_error)
    return np.subtract(estimate, half_width), np.add(estimate, half_width)


def compute_two_sided_p_value(t_statistic: ArrayLike, degrees_of_freedom: ArrayLike) -> FloatArray:
    """Compute the two-sided p-value of Student's t."""
    p_value: FloatArray = 2 * special.stdtr(np.asarray(degrees_of_freedom, dtype=np.float64), -np.abs(t_statistic))
    return p_value


def compute_pearson(x: NumericArray, y: NumericArray) -> float | None:
    """Compute the linear correlation; None if `x` or `y` is constant."""
    if not (np.ptp(x) > 0 and np.ptp(y) > 0):
        return None
    return float(np.corrcoef(x, y)[0, 1])


def compute_spearman(x: NumericArray, y: NumericArray) -> float | None:
    """Compute the rank correlation, with ties at their mean rank; None if `x` or `y` is constant."""
    return compute_pearson(pd.Series(x).rank().to_numpy(), pd.Series(y).rank().to_numpy())


def adjust_holm(p_values: FloatArray) -> FloatArray:
    """Adjust `p_values` by Holm's step-down method, which controls the family-wise error rate."""
    order = np.argsort(p_values)
    remaining_test_counts = np.arange(len(p_values), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * remaining_test_counts)
    return np.minimum(adjusted, 1)
