"""Detection of columns that were computed from the target.

A strong predictor and a transformed copy of the target can look alike in a small table. Each test therefore requires
enough rows that ratings by people would not pass it by chance. Where the values alone are inconclusive, a column
whose name denotes a measurement is retained.
"""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.inference import compute_pearson

#: Rating noise keeps the correlation of any real metric with the target below this value.
MIN_COPY_CORRELATION = 0.9999

_MIN_ROW_COUNT = 6
#: From this many rows, even a metric with a correlation of 0.999 orders some pair differently from the target.
_MIN_CONCLUSIVE_COUNT = 30
#: A copy may have been corrected by hand in a few cells.
_MIN_EQUAL_FRACTION = 0.9
#: Classes that were cut from the target lie about two value spacings apart; the levels of a real setting lie further.
_MAX_RELATIVE_CLASS_GAP = 6
_MIN_CONCLUSIVE_CLASS_COUNT = 4
#: A column that orders more pairs of rows against the target cannot pass the exact, slower tests.
_MAX_SCREENED_DISCORDANCE = 0.02
_MIN_GROUP_RANK_COUNT = 8
_MIN_CONCLUSIVE_GROUP_RANK_COUNT = 20
#: Half a unit in the second decimal place, to which means are commonly rounded.
_MEAN_TOLERANCE = 0.0051
_MISSING_VALUE_CODES = frozenset({0, 9, 99, 999, 9999, -1, -9, -99, -999, -9999})
#: A feature that is mostly a real 0 must not be judged by its few other rows.
_MIN_UNCODED_ROW_COUNT = 15
_MIN_REVERSED_ROW_COUNT = 12
#: With more votes, any large number is close to a multiple of the mean.
_MAX_VOTE_COUNT = 100
#: Larger tables are subsampled to this many rows, since every test needs only a few dozen.
_MAX_ROW_COUNT = 20_000


def is_target_copy(values: FloatArray, target: FloatArray, *, is_measurement: bool) -> bool:
    """Test whether `values` equal, rescale, rank or bin `target`, apart from missing values and one code for them."""
    if _is_exact_copy(values, target, is_measurement):
        return True
    for code in {np.nanmin(values), np.nanmax(values)} & _MISSING_VALUE_CODES:
        uncoded_values = np.where(values == code, np.nan, values)
        uncoded_count = np.count_nonzero(~np.isnan(uncoded_values))
        # Where one factor is varied at a time, each is 0 in half of the rows or more, and explains the others alone.
        is_baseline = code == 0 and np.count_nonzero(values == 0) >= uncoded_count
        if uncoded_count < _MIN_UNCODED_ROW_COUNT or is_baseline:
            continue
        if _is_exact_copy(uncoded_values, target, is_measurement):
            return True
    return False


def _is_exact_copy(values: FloatArray, target: FloatArray, is_measurement: bool) -> bool:
    rows = _select_rows(values)
    values = values[rows]
    target = target[rows]
    if len(rows) < _MIN_ROW_COUNT or np.ptp(values) == 0 or np.ptp(target) == 0:
        return False
    if is_rounded_target(values, target) or _is_collinear(values, target):
        return True
    if _compute_discordance(values, target) > _MAX_SCREENED_DISCORDANCE:
        return False
    if not is_measurement and _is_reversed_target(values, target):
        return True
    return _is_target_rank(values, target, is_measurement) or _is_monotone_transform(values, target, is_measurement)


def is_rounded_target(values: FloatArray, target: FloatArray) -> bool:
    """Test whether nearly all `values` equal `target`, apart from rounding."""
    if np.mean(np.abs(values - target) < 1) < _MIN_EQUAL_FRACTION:
        return False
    # Two unrelated columns that are both mostly zero must not count as equal.
    distinct_values, counts = np.unique(target, return_counts=True)
    is_informative = target != distinct_values[counts.argmax()]
    candidates = (target, np.round(target, 1), np.floor(target), np.ceil(target), np.round(target))
    is_equal = [np.mean(np.isclose(values, copy)[is_informative]) >= _MIN_EQUAL_FRACTION for copy in candidates]
    if any(is_equal[:2]):
        return True
    # The levels 1 to 5 of a setting can give scores near 1 to 5, but those scores then form separate clusters.
    return any(is_equal) and not _has_separated_classes(_summarize_classes(values, target))


def is_labelled_target(class_ids: FloatArray, target: FloatArray, *, is_measurement: bool) -> bool:
    """Test whether the classes bin `target`, apart from one label such as "unrated" that stands for no value."""
    if is_binned_target(class_ids, target, is_measurement=is_measurement):
        return True
    classes = _summarize_classes(class_ids, target)
    if len(classes) < _MIN_CONCLUSIVE_CLASS_COUNT:
        return False
    widest_class = (classes["max"] - classes["min"]).idxmax()
    labelled_ids = np.where(class_ids == widest_class, np.nan, class_ids)
    return is_binned_target(labelled_ids, target, is_measurement=is_measurement)


def is_vote_sum(values: FloatArray, target: FloatArray) -> bool:
    """Test whether `values` are the sums of the votes whose means are `target`, with a varying number of votes."""
    is_usable = ~np.isnan(values) & (target > 0)
    sums = values[is_usable]
    means = target[is_usable]
    vote_counts = np.round(sums / means)
    if len(sums) < _MIN_CONCLUSIVE_COUNT or vote_counts.min() < 1 or np.median(vote_counts) > _MAX_VOTE_COUNT:
        return False
    if np.abs(sums / vote_counts - means).max() > _MEAN_TOLERANCE:
        return False
    # Any multiple of 60, such as a frame rate, is divisible by each single vote.
    return bool(np.mean(means % 1 != 0) > 0.5)


def find_interval_bounds(columns: Mapping[str, FloatArray], target: FloatArray) -> list[str]:
    """Find the pairs of columns whose midpoint is `target`, as the ends of its confidence interval are."""
    lower_bounds = [name for name, values in columns.items() if not (values > target).any()]
    upper_bounds = [name for name, values in columns.items() if not (values < target).any()]
    bounds = []
    for lower, upper in itertools.product(lower_bounds, upper_bounds):
        # An interval that is clipped to the scale is asymmetric, so only most of the rows must agree.
        is_centered = np.abs((columns[lower] + columns[upper]) / 2 - target) <= 2 * _MEAN_TOLERANCE
        if np.mean(is_centered & (columns[lower] < target)) > 0.5:
            bounds += [lower, upper]
    return bounds


def is_binned_target(class_ids: FloatArray, target: FloatArray, *, is_measurement: bool) -> bool:
    """Test whether the classes are adjacent intervals of `target`, as in a column of "poor", "fair" and "good"."""
    rows = _select_rows(class_ids)
    if len(rows) < _MIN_CONCLUSIVE_COUNT:
        return False
    classes = _summarize_classes(class_ids[rows], target[rows])
    gaps = _compute_class_gaps(classes)
    if len(gaps) == 0 or (gaps <= 0).any():
        return False
    if (classes["nunique"] == 1).all():
        is_vote = bool((target[rows] % 1 == 0).all())
        return is_vote or not is_measurement
    if is_measurement and len(classes) < _MIN_CONCLUSIVE_CLASS_COUNT:
        return False
    return not _has_separated_classes(classes)


def is_rank_within_groups(values: FloatArray, target: FloatArray, group_ids: IntArray, *, is_measurement: bool) -> bool:
    """Test whether `values` order the rows of every group as `target` does, as per-subject z-scores do."""
    rows = _select_rows(values)
    if len(rows) < _MIN_CONCLUSIVE_COUNT:
        return False
    # The rows of a few groups reject most columns at a fraction of the cost.
    screened_rows = rows[np.isin(group_ids[rows], group_ids[rows[:3]])]
    for subset in (screened_rows, rows):
        if not _is_concordant(values[subset], target[subset], group_ids[subset]):
            return False
    groups = pd.DataFrame({"value": values[rows], "target": target[rows]}).groupby(group_ids[rows])
    distinct_counts = groups.nunique()
    # A short bitrate ladder often orders each content's MOS perfectly, so the groups must be longer than a ladder.
    min_size = _MIN_CONCLUSIVE_GROUP_RANK_COUNT if is_measurement else _MIN_GROUP_RANK_COUNT
    return bool(groups.size().median() >= min_size and distinct_counts.median().min() >= 3)


def is_group_mean(values: FloatArray, target: FloatArray) -> bool:
    """Test whether each distinct value is the mean of `target` over the rows that have it."""
    is_present = ~np.isnan(values)
    if is_present.sum() < _MIN_CONCLUSIVE_COUNT or np.nanmin(values) < target.min() or np.nanmax(values) > target.max():
        return False
    means = pd.Series(target[is_present]).groupby(values[is_present]).mean()
    return len(means) >= 3 and bool(np.abs(means.to_numpy() - means.index.to_numpy()).max() <= _MEAN_TOLERANCE)


def _summarize_classes(class_ids: FloatArray, target: FloatArray) -> pd.DataFrame:
    """Compute the range and the number of distinct values of `target` in each class, from the lowest class up."""
    return pd.Series(target).groupby(class_ids).agg(["min", "max", "nunique"]).sort_values("min")


def _compute_class_gaps(classes: pd.DataFrame) -> FloatArray:
    gaps: FloatArray = classes["min"].to_numpy()[1:] - classes["max"].to_numpy()[:-1]
    return gaps


def _has_separated_classes(classes: pd.DataFrame) -> bool:
    spacing_count = (classes["nunique"] - 1).sum()
    if len(classes) < 2 or spacing_count < len(classes):
        return False
    mean_spacing = (classes["max"] - classes["min"]).sum() / spacing_count
    return bool(np.median(_compute_class_gaps(classes)) >= _MAX_RELATIVE_CLASS_GAP * mean_spacing)


def _is_reversed_target(values: FloatArray, target: FloatArray) -> bool:
    """Test for the rounded target on a reversed scale, as an impairment of 6 minus the MOS is."""
    end_sum = np.round(np.median(values + target))
    return len(values) >= _MIN_REVERSED_ROW_COUNT and is_rounded_target(end_sum - values, target)


def _select_rows(values: FloatArray) -> IntArray:
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) <= _MAX_ROW_COUNT:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, _MAX_ROW_COUNT, replace=False))


def _is_collinear(values: FloatArray, other_values: FloatArray) -> bool:
    with np.errstate(all="ignore"):
        return abs(compute_pearson(values, other_values) or 0.0) > MIN_COPY_CORRELATION


def _compute_discordance(values: FloatArray, target: FloatArray) -> float:
    """Estimate, from pairs of rows half a table apart, the fraction that contradicts the prevailing order."""
    offset = len(values) // 2
    products = (values - np.roll(values, offset)) * (target - np.roll(target, offset))
    return min(float(np.mean(products > 0)), float(np.mean(products < 0)))


def _is_concordant(values: FloatArray, target: FloatArray, group_ids: IntArray) -> bool:
    """Test whether `target` never decreases with `values` within a group, or never increases."""
    for sign in (1, -1):
        order = np.lexsort([target, sign * values, group_ids])
        is_same_group = np.diff(group_ids[order]) == 0
        if (np.diff(target[order])[is_same_group] >= 0).all():
            return True
    return False


def _is_target_rank(values: FloatArray, target: FloatArray, is_measurement: bool) -> bool:
    """Test for the ranks or percentiles of `target`, which in a short table resemble an evenly spaced setting."""
    if not _is_collinear(values, pd.Series(target).rank().to_numpy()):
        return False
    steps = np.diff(values)
    is_unsorted = bool((steps < 0).any() and (steps > 0).any())
    counts_rows = bool(values.min() <= 2 and len(values) - 2 <= values.max() <= len(values))
    return len(values) >= _MIN_CONCLUSIVE_COUNT or is_unsorted + counts_rows + (not is_measurement) >= 2


def _is_monotone_transform(values: FloatArray, target: FloatArray, is_measurement: bool) -> bool:
    value_series = pd.Series(values)
    target_series = pd.Series(target)
    is_conclusive = value_series.nunique() >= _MIN_CONCLUSIVE_COUNT
    if is_conclusive and _is_collinear(value_series.rank().to_numpy(), target_series.rank().to_numpy()):
        return True
    if not _is_concordant(values, target, group_ids=np.zeros(len(values), dtype=int)):
        return False
    if is_conclusive:
        return target_series.nunique() > 2
    return is_binned_target(values, target, is_measurement=is_measurement)
