"""The mean difference between two rate-quality curves (Bjontegaard, 2001).

A table of points has the columns ``content``, ``encoding``, ``rate`` and ``quality``.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import interpolate
from qoelab.video._options import Interpolation

MIN_POINT_COUNTS = {"pchip": 2, "cubic": 4}

_CURVE_KEYS = ["content", "encoding"]


class Curve(NamedTuple):
    """Points in increasing order of both coordinates."""

    x: FloatArray
    y: FloatArray

    def swap_axes(self) -> Curve:
        """Return the inverse function."""
        return Curve(self.y, self.x)


class CurveDifference(NamedTuple):
    """The mean differences of a curve from the anchor's."""

    rate_percent: float  #: at equal quality
    quality: float  #: at equal rate
    overlap: float  #: the fraction of the combined quality range that both curves cover


def infer_quality_sign(points: pd.DataFrame) -> int:
    """Return 1 if the quality metric rises with the rate within curves, and -1 if it falls."""
    curves = points.groupby(_CURVE_KEYS, sort=False)
    ranks = curves[["rate", "quality"]].rank()
    centered_rate_ranks = ranks["rate"] - (curves["rate"].transform("size") + 1) / 2
    return -1 if (centered_rate_ranks * ranks["quality"]).sum() < 0 else 1


def find_efficient_points(points: pd.DataFrame, quality_sign: int) -> pd.Series[bool]:
    """Mark the points that have a better quality than every point of their curve with no higher rate."""
    ordered = points.assign(quality=quality_sign * points["quality"])
    ordered = ordered.sort_values(["rate", "quality"], ascending=[True, False])
    ordered["running_best"] = ordered.groupby(_CURVE_KEYS)["quality"].cummax()
    previous_best = ordered.groupby(_CURVE_KEYS)["running_best"].shift(fill_value=-np.inf)
    return ordered["quality"] > previous_best


def find_hull_points(points: pd.DataFrame, quality_sign: int) -> pd.Series[bool]:
    """Mark those of the efficient `points` that are on the upper convex hull of their curve, over the linear rate."""
    hull_labels: list[int] = []
    for _, curve in points.sort_values("rate").groupby(_CURVE_KEYS):
        rates = curve["rate"].to_numpy(float)
        qualities = quality_sign * curve["quality"].to_numpy(float)
        vertices: list[int] = []
        for index in range(len(curve)):
            while len(vertices) > 1 and _is_below_chord(rates, qualities, vertices[-2], vertices[-1], index):
                vertices.pop()
            vertices.append(index)
        hull_labels += curve.index[vertices].tolist()
    return pd.Series(points.index.isin(hull_labels), points.index)


def _is_below_chord(x: FloatArray, y: FloatArray, left: int, middle: int, right: int) -> bool:
    return bool(y[middle] < np.interp(x[middle], x[[left, right]], y[[left, right]]))


def build_curve(points: pd.DataFrame, quality_sign: int) -> Curve:
    """Build the curve of signed quality over the logarithm of the rate from the efficient `points` of one encoding."""
    ordered = points.sort_values("rate")
    return Curve(np.log(ordered["rate"].to_numpy(float)), quality_sign * ordered["quality"].to_numpy(float))


def compare_curves(anchor: Curve, curve: Curve, method: Interpolation) -> CurveDifference:
    """Compute the mean differences of `curve` from `anchor`. They are NaN where the ranges do not overlap."""
    log_rate_difference, overlap = _compute_mean_difference(anchor.swap_axes(), curve.swap_axes(), method)
    quality_difference, _ = _compute_mean_difference(anchor, curve, method)
    return CurveDifference(100 * np.expm1(log_rate_difference), quality_difference, overlap)


def _compute_mean_difference(anchor: Curve, curve: Curve, method: Interpolation) -> tuple[float, float]:
    """Return the mean of `curve` minus `anchor` over their common range of x, and the relative size of that range."""
    low = max(anchor.x[0], curve.x[0])
    high = min(anchor.x[-1], curve.x[-1])
    if high <= low:
        return np.nan, 0.0
    area = _integrate_curve(curve, low, high, method) - _integrate_curve(anchor, low, high, method)
    combined_range = max(anchor.x[-1], curve.x[-1]) - min(anchor.x[0], curve.x[0])
    return area / (high - low), (high - low) / combined_range


def _integrate_curve(curve: Curve, low: float, high: float, method: Interpolation) -> float:
    if method == "pchip":
        return float(interpolate.PchipInterpolator(curve.x, curve.y).integrate(low, high))
    antiderivative = np.polynomial.Polynomial.fit(curve.x, curve.y, 3).integ(lbnd=low)
    return float(antiderivative(high))
