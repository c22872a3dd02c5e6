"""Column statistics of matrices with missing values."""

from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray

#: A column whose standard deviation is below this fraction of its mean varies only by rounding.
_MIN_RELATIVE_STD = 1e-9

#: Dividing by this scale gives a constant column no weight. A model file cannot store infinity.
_CONSTANT_COLUMN_SCALE = 1e300


class Standardizer(NamedTuple):
    """The mean and the scale of each column."""

    mean: FloatArray
    scale: FloatArray

    def transform(self, values: FloatArray) -> FloatArray:
        """Convert `values` to z-scores."""
        return (values - self.mean) / self.scale


def fit_standardizer(rows: FloatArray) -> Standardizer:
    """Compute the mean and the standard deviation of the finite values in each column."""
    mean = np.nan_to_num(compute_finite_mean(rows.astype(float)))
    std = np.sqrt(compute_finite_mean((rows - mean) ** 2))
    return Standardizer(mean, np.where(std > _MIN_RELATIVE_STD * np.abs(mean), std, _CONSTANT_COLUMN_SCALE))


def compute_finite_mean(rows: FloatArray) -> FloatArray:
    """Compute the mean of the finite values in each column; NaN, without a warning, if there is none."""
    is_finite = np.isfinite(rows)
    with np.errstate(invalid="ignore"):
        mean: FloatArray = np.where(is_finite, rows, 0).sum(axis=0) / is_finite.sum(axis=0)
    return mean
