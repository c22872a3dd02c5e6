"""The statistics of ITU-T P.1401, and its significance tests between two metrics."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special
from qoelab.core.stats.inference import compute_pearson

#: The normal quantiles of a 95 % interval, rounded as in the recommendation.
_Z_LIMITS = np.array([-1.96, 1.96])


def compute_statistics(
    mapped: FloatArray, y: FloatArray, half_widths: FloatArray | None, parameter_count: int
) -> dict[str, float]:
    """Compute the PCC, RMSE, RMSE* and outlier ratio, each with its 95 % interval as ``_low`` and ``_high``.

    The last two are NaN without the `half_widths` of the ratings' confidence intervals.
    """
    row_count = len(y)
    degrees_of_freedom = row_count - parameter_count
    errors = np.abs(y - mapped)
    pcc = compute_pearson(mapped, y) or 0.0
    rmse = float(np.sqrt(np.sum(errors**2) / degrees_of_freedom))
    rmse_star = outlier_ratio = np.nan
    if half_widths is not None:
        rmse_star = float(np.sqrt(np.sum(np.maximum(errors - half_widths, 0) ** 2) / degrees_of_freedom))
        outlier_ratio = float(np.mean(errors > half_widths))

    rmse_factors = np.sqrt(degrees_of_freedom / special.chdtri(degrees_of_freedom, [0.025, 0.975]))
    outlier_error = np.sqrt(outlier_ratio * (1 - outlier_ratio) / row_count)
    estimates = {
        "pcc": (pcc, np.tanh(_transform_correlation(pcc) + _Z_LIMITS / np.sqrt(row_count - 3))),
        "rmse": (rmse, rmse * rmse_factors),
        "rmse_star": (rmse_star, rmse_star * rmse_factors),
        "outlier_ratio": (outlier_ratio, np.clip(outlier_ratio + _Z_LIMITS * outlier_error, 0, 1)),
    }
    statistics: dict[str, float] = {}
    for name, (estimate, (lower, upper)) in estimates.items():
        statistics |= {name: estimate, f"{name}_low": float(lower), f"{name}_high": float(upper)}
    return statistics


def compare_statistics(
    a: Mapping[str, float], b: Mapping[str, float], row_count: int, parameter_count: int
) -> dict[str, float]:
    """Test the differences between two results of `compute_statistics`, treating them as independent."""
    pcc_z = (_transform_correlation(a["pcc"]) - _transform_correlation(b["pcc"])) / np.sqrt(2 / (row_count - 3))
    pooled_ratio = (a["outlier_ratio"] + b["outlier_ratio"]) / 2
    difference = a["outlier_ratio"] - b["outlier_ratio"]
    outlier_z = difference / np.sqrt(2 * pooled_ratio * (1 - pooled_ratio) / row_count) if difference else 0.0
    tests = {
        "pcc_z": pcc_z,
        "outlier_z": outlier_z,
        "pcc_p": 2 * special.ndtr(-abs(pcc_z)),
        "outlier_p": 2 * special.ndtr(-abs(outlier_z)),
    }
    degrees_of_freedom = row_count - parameter_count
    for name in ("rmse", "rmse_star"):
        smaller, larger = np.sort([a[name], b[name]])
        f_statistic = 1.0 if smaller == larger else (larger / max(smaller, 1e-100 * larger)) ** 2
        tests[f"{name}_f"] = f_statistic
        tests[f"{name}_p"] = special.fdtrc(degrees_of_freedom, degrees_of_freedom, f_statistic)
    return {name: float(value) for name, value in tests.items()}


def _transform_correlation(correlation: float) -> float:
    """Apply Fisher's z-transformation, keeping the result finite for a perfect correlation."""
    return float(np.arctanh(np.clip(correlation, -1 + 1e-15, 1 - 1e-15)))
