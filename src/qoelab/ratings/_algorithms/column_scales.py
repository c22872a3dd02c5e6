"""Tests of whether the columns of a matrix hold votes on one scale. NaN marks an empty cell."""

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray

#: No rating scale in use exceeds this in magnitude.
_MAX_VOTE = 100
#: Category scales end at or below this, and continuous scales at `_MAX_VOTE`.
_MAX_CATEGORY = 10
#: A column is off a range if more than this fraction of its values are; fewer may be missing-value codes.
_MAX_OUTSIDE_FRACTION = 0.2
#: The tolerance around the typical range is its width, but at least this.
_MIN_TOLERANCE = 2
#: Fewer values can be consecutive, or stay in a corner of the scale, by chance.
_MIN_VALUE_COUNT = 6
_MIN_COLUMN_COUNT = 3
#: The variance of the row totals relative to the summed variance of the columns. Votes give 1 or more.
_MAX_HISTOGRAM_VARIANCE_RATIO = 0.1


def find_row_numbers(values: FloatArray) -> BoolArray:
    """Find the columns that count the rows."""
    is_consecutive: BoolArray = np.asarray((np.diff(values, axis=0) == 1).all(axis=0))
    return is_consecutive & (len(values) >= _MIN_VALUE_COUNT)


def is_histogram(values: FloatArray) -> bool:
    """Return whether each row holds counts or shares of the answers, whose total hardly varies between rows."""
    row_count, column_count = values.shape
    if row_count < _MIN_VALUE_COUNT or not _MIN_COLUMN_COUNT <= column_count <= _MAX_CATEGORY + 1:
        return False
    counts = np.nan_to_num(values)
    has_constant_total = counts.sum(axis=1).var() < _MAX_HISTOGRAM_VARIANCE_RATIO * counts.var(axis=0).sum()
    # The totals of a sparse crowd are also constant, but its empty cells are not written as 0.
    return bool(has_constant_total and (values == 0).any() and counts.min() == 0)


def find_columns_off_scale(values: FloatArray) -> BoolArray:
    """Find the columns that cannot be votes beside the others, such as a bit rate, a flag or a metric."""
    is_off_scale = _is_often(np.abs(values) > _MAX_VOTE, values)
    remaining_values = values[:, ~is_off_scale]
    if remaining_values.shape[1] >= _MIN_COLUMN_COUNT:
        is_deviant = _find_noncategorical_columns(remaining_values)
        # Only a majority of the columns defines a scale.
        if 2 * is_deviant.sum() < len(is_deviant):
            is_off_scale[~is_off_scale] = is_deviant
    return is_off_scale


def _find_noncategorical_columns(values: FloatArray) -> BoolArray:
    """If most columns are on a category scale, find those that exceed it, are flags, or have arbitrary fractions."""
    low, high = _compute_typical_range(values)
    if high > _MAX_CATEGORY:
        return np.zeros(values.shape[1], dtype=bool)
    tolerance = max(high - low, _MIN_TOLERANCE)
    is_deviant = _is_often((values < low - tolerance) | (values > high + tolerance), values)
    if 1 <= low < high:
        is_deviant |= (np.fmax.reduce(values) <= 1) & (np.fmin.reduce(values) < 1)
    # Half steps are common among votes that are otherwise integers.
    is_fractional = _is_often(values % 0.5 > 0, values)
    if 2 * is_fractional.sum() < len(is_fractional):
        is_deviant |= is_fractional
    return is_deviant


def find_columns_on_other_scale(values: FloatArray, *, columns_are_subjects: bool) -> BoolArray:
    """Find the columns of votes that seem to use another scale than most, such as 1 to 5 beside 0 to 100."""
    low, high = _compute_typical_range(values)
    minima = np.fmin.reduce(values)
    maxima = np.fmax.reduce(values)
    if high > 4 * _MAX_CATEGORY:
        # A very poor stimulus can stay below 10 of 100, but hardly without a 0 or an 8; a subject cannot.
        is_categorical = maxima <= _MAX_CATEGORY if columns_are_subjects else (minima >= 1) & (maxima <= 7)
        has_evidence = (np.isfinite(values).sum(axis=0) >= _MIN_VALUE_COUNT) & (minima < maxima)
        is_narrower: BoolArray = is_categorical & has_evidence
        return is_narrower
    if high > _MAX_CATEGORY:
        return np.zeros(values.shape[1], dtype=bool)
    limit = high + 1 if columns_are_subjects and (low, high) == (1, 5) else _MAX_CATEGORY
    # One repeated value beyond the limit is a missing-value code, which has its own check.
    has_several_values = np.fmin.reduce(np.where(values > limit, values, np.nan)) < maxima
    is_wider: BoolArray = _is_often(values > limit, values) & has_several_values
    return is_wider


def _compute_typical_range(values: FloatArray) -> tuple[float, float]:
    """Compute the lower quartile of the column minima and the upper quartile of the column maxima."""
    minima = np.fmin.reduce(values)
    has_values = ~np.isnan(minima)
    if not has_values.any():
        return np.nan, np.nan
    low = np.quantile(minima[has_values], 0.25, method="higher")
    high = np.quantile(np.fmax.reduce(values)[has_values], 0.75, method="lower")
    return float(low), float(high)


def _is_often(condition: BoolArray, values: FloatArray) -> BoolArray:
    is_often: BoolArray = condition.sum(axis=0) > _MAX_OUTSIDE_FRACTION * np.isfinite(values).sum(axis=0)
    return is_often
