"""Encoding of a feature matrix as standardized columns without missing values, learned from training rows only."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.predict._algorithms.features import MAX_DISCRETE_LEVEL_COUNT, Feature
from qoelab.predict._algorithms.training_data import TrainingData

#: The most frequent levels of a category get one indicator column each; the others share one effect.
MAX_INDICATOR_COUNT = 50
#: The limit for all categories together, which bounds the size of the covariance matrix.
MAX_TOTAL_INDICATOR_COUNT = 600

_MIN_ABSOLUTE_SKEWNESS = 1
#: The width of a warp's linear part, as a fraction of the median distance from the pivot.
_RIGHT_TAIL_WIDTH = 0.1
_LEFT_TAIL_WIDTH = 0.3
_MAX_SEQUENCE_ROW_COUNT = 4000
#: The ratio of the last step to the first from which a sequence counts as geometric.
_MIN_STEP_GROWTH = 3
_MAX_COVARIANCE_ROW_COUNT = 20_000
#: Added to the eigenvalues of the covariance, which is singular for indicator columns.
_COVARIANCE_RIDGE = 0.02
#: A feature gets a missing-value indicator if it is missing, and present, in at least this many rows.
_MIN_MISSING_COUNT = 5
#: In standard deviations; it keeps the variance of an absurd value finite.
MAX_EXTRAPOLATION_DISTANCE = 100
#: A smaller imputed value is the rounding error of zero. In a balanced design, a tree's threshold is zero too.
MIN_IMPUTED_MAGNITUDE = 1e-9
_IMPUTATION_BATCH_CELLS = 2**20


@register_stored_class("warp")
@dataclass(frozen=True)
class Warp:
    """An increasing function that standardizes a number, logarithmically if it is skewed or geometrically spaced.

    A right tail is typical of bitrates and delays, and a left tail of scores with a ceiling, such as SSIM.
    """

    low: float
    high: float
    pivot: float = 0.0
    width: float = 0.0  #: the distance from `pivot` within which the function is linear; 0 if it is linear everywhere
    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        check_stored_value(self.high - self.low > 0 and self.width >= 0 and self.sd > 0, "feature scaling")
        check_stored_value(np.isfinite(self.pivot + self.mean), "feature scaling")

    @classmethod
    def fit(cls, x: FloatArray) -> Warp:
        """Fit the warp to values that are not all equal."""
        low = float(x.min())
        high = float(x.max())
        centered = (x - x.mean()) / (high - low)
        skewness = np.mean(centered * centered * centered) / np.mean(centered * centered) ** 1.5
        pivot = 0.0
        width = 0.0
        if low >= 0 and (skewness > _MIN_ABSOLUTE_SKEWNESS or _is_geometric_sequence(x)):
            width = _RIGHT_TAIL_WIDTH * float(np.median(x[x > 0]))
        elif skewness < -_MIN_ABSOLUTE_SKEWNESS:
            pivot = high
            width = _LEFT_TAIL_WIDTH * float(np.median(high - x[x < high]))
        warped = cls(low, high, pivot, width).transform(x)
        return cls(low, high, pivot, width, float(warped.mean()), float(warped.std()) or 1.0)

    def transform(self, x: FloatArray) -> FloatArray:
        """Warp and standardize `x`."""
        warped = x - self.pivot
        if self.width:
            warped = _compress_tails(warped, self.width)
        return (warped - self.mean) / self.sd

    def inverse_transform(self, z: FloatArray) -> FloatArray:
        """Compute the values that `transform` maps to `z`, clipped to the training range."""
        z_low, z_high = self.transform(np.array([self.low, self.high]))
        offsets = np.clip(z, z_low, z_high) * self.sd + self.mean
        if self.width:
            offsets = np.copysign(np.expm1(np.abs(offsets)) * self.width, offsets)
        x: FloatArray = np.clip(self.pivot + offsets, self.low, self.high)
        return x


def _compress_tails(offsets: FloatArray, widths: FloatArray | float) -> FloatArray:
    return np.copysign(np.log1p(np.abs(offsets) / widths), offsets)


def _is_geometric_sequence(x: FloatArray) -> bool:
    """Test whether a setting has few levels that grow by factors, as 100, 200, 400 and 800 do."""
    steps = np.diff(np.unique(x[:_MAX_SEQUENCE_ROW_COUNT]))
    if not 2 <= len(steps) < MAX_DISCRETE_LEVEL_COUNT:
        return False
    return bool((np.diff(steps) >= 0).all() and steps[-1] >= _MIN_STEP_GROWTH * steps[0])


@register_stored_class("column")
@dataclass(frozen=True)
class EncodedColumn:
    """A warped number, the indicator of one level of a category, or the indicator of a missing value."""

    source: int  #: the index of the feature
    warp: Warp | None = None
    level: int | None = None
    known: tuple[int, ...] = ()  #: the levels that are not imputed; if empty, all levels of the feature
    share: float = 0.0  #: the mean of the indicator
    monotone: int = 0

    def __post_init__(self) -> None:
        indices = (self.source, self.level or 0, *self.known)
        check_stored_value(all(isinstance(index, int) and index >= 0 for index in indices), "column")
        check_stored_value(isinstance(self.warp, Warp | None), "column")
        check_stored_value(0 <= self.share <= 1 and self.monotone in (-1, 0, 1), "column")

    @property
    def indicator_scale(self) -> float:
        """The factor of a level's indicator. Two levels share one column, and this separates them as any other two."""
        return math.sqrt(2) if len(self.known) == 2 else 1.0


def group_columns(columns: tuple[EncodedColumn, ...]) -> list[list[EncodedColumn]]:
    """Split `columns` into runs that are computed together: the indicators of one category, or a single column."""
    runs = itertools.groupby(columns, lambda column: (column.source, column.level is not None, column.warp))
    return [list(run) for _, run in runs]


class ColumnTransform:
    """Computes encoded columns, all numbers in one step, so that a single row needs few NumPy calls.

    Attributes
    ----------
    number_indices, number_sources : ndarray
        The index of each warped column and of its feature. The logarithmic ones come first.
    warps : ndarray
        A column for each of those, with the pivot, width, mean and SD, and the two ends of the encoded range.
    """

    def __init__(self, columns: tuple[EncodedColumn, ...]) -> None:
        warps = {index: column.warp for index, column in enumerate(columns) if column.warp and column.level is None}
        indices = sorted(warps, key=lambda index: not warps[index].width)
        self.number_indices = np.array(indices, dtype=np.intp)
        self.number_sources = np.array([columns[index].source for index in indices], dtype=np.intp)
        parameters = [
            (warp.pivot, warp.width, warp.mean, warp.sd, *warp.transform(np.array([warp.low, warp.high])))
            for warp in (warps[index] for index in indices)
        ]
        self.warps = np.array(parameters, dtype=float).reshape(-1, 6).T.copy()
        self._logarithmic = slice(np.count_nonzero(self.warps[1]))
        self._column_count = len(columns)
        self._indicator_groups = []
        start = 0
        for group in group_columns(columns):
            if start not in warps:
                self._indicator_groups.append((slice(start, start + len(group)), _IndicatorGroup(group)))
            start += len(group)

    def transform(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the columns, with NaN for missing values and unknown levels, and how far each number was clipped."""
        pivots, widths, means, sds, lows, highs = self.warps
        unclipped = X[:, self.number_sources] - pivots
        unclipped[:, self._logarithmic] = _compress_tails(unclipped[:, self._logarithmic], widths[self._logarithmic])
        unclipped = (unclipped - means) / sds
        numbers = np.minimum(np.maximum(unclipped, lows), highs)
        Z = np.empty((len(X), self._column_count))
        Z[:, self.number_indices] = numbers
        # The indicators of one category are computed together, which is several times faster than one at a time.
        for columns, group in self._indicator_groups:
            Z[:, columns] = group.transform(X)
        return Z, np.fmax(np.abs(unclipped - numbers), 0)


class _IndicatorGroup:
    """The indicators of the levels of one feature, or that of its missing values."""

    def __init__(self, columns: list[EncodedColumn]) -> None:
        self._first = columns[0]
        self._levels = np.array([column.level for column in columns], dtype=float)
        self._known_levels = np.array(self._first.known, dtype=float)
        self._shares = np.array([column.share for column in columns], dtype=float)

    def transform(self, X: FloatArray) -> FloatArray:
        x = X[:, self._first.source, None]
        if self._first.level is None:
            return np.where(np.isnan(x), 1 - self._shares, -self._shares)
        is_known = (x == self._known_levels).any(axis=1, keepdims=True) if self._first.known else x >= 0
        return np.where(is_known, ((x == self._levels) - self._shares) * self._first.indicator_scale, np.nan)


def encode_columns(columns: tuple[EncodedColumn, ...], X: FloatArray) -> FloatArray:
    """Compute `columns` from a feature matrix, with NaN for missing values and unknown levels."""
    return ColumnTransform(columns).transform(X)[0]


@register_stored_class("encoder")
@dataclass(frozen=True, eq=False)
class Encoder:
    """Clips values to the training range, and imputes missing ones by their Gaussian conditional expectation."""

    columns: tuple[EncodedColumn, ...]
    precision: FloatArray  #: the inverse covariance of the columns

    def __post_init__(self) -> None:
        check_stored_value(self.columns and all(isinstance(c, EncodedColumn) for c in self.columns), "encoder")
        check_stored_array(self.precision, (len(self.columns),) * 2, "encoder")
        np.linalg.cholesky(self.precision)  # raises an error unless the matrix is positive definite

    @classmethod
    def fit(cls, data: TrainingData) -> Encoder:
        """Learn the columns and their covariance from training rows."""
        category_count = sum(bool(feature.levels) for feature in data.features)
        max_indicator_count = min(MAX_INDICATOR_COUNT, MAX_TOTAL_INDICATOR_COUNT // max(category_count, 1))
        columns = tuple(
            column
            for source, feature in enumerate(data.features)
            for column in _build_columns(feature, source, data.X[:, source], max_indicator_count)
        )
        columns = columns or (EncodedColumn(0),)
        Z = encode_columns(columns, data.X[:: len(data.X) // _MAX_COVARIANCE_ROW_COUNT + 1])
        is_present = (~np.isnan(Z)).astype(float)
        Z = np.nan_to_num(Z)
        covariance = Z.T @ Z / np.maximum(is_present.T @ is_present, 1)
        eigenvalues, eigenvectors = np.linalg.eigh(covariance)
        precision = (eigenvectors / (np.maximum(eigenvalues, 0) + _COVARIANCE_RIDGE)) @ eigenvectors.T
        return cls(columns, precision)

    @cached_property
    def monotone_signs(self) -> FloatArray:
        """The declared direction of each column, or 0."""
        return np.array([column.monotone for column in self.columns], dtype=float)

    @cached_property
    def column_transform(self) -> ColumnTransform:
        """The first step of the encoding, before imputation."""
        return ColumnTransform(self.columns)

    def transform(self, X: FloatArray) -> FloatArray:
        """Encode a feature matrix."""
        return self.transform_with_variance(X, None)[0]

    def transform_with_variance(self, X: FloatArray, sensitivity: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        """Encode a feature matrix, and compute the variance that missing and out-of-range values add to each row.

        `sensitivity` is the mean outer product of the model's gradient. Without it the variance is zero.
        """
        Z, distances = self.column_transform.transform(X)
        variance = np.zeros(len(X))
        if sensitivity is not None:
            squared_slopes = sensitivity.diagonal()[self.column_transform.number_indices]
            variance = np.minimum(distances, MAX_EXTRAPOLATION_DISTANCE) ** 2 @ squared_slopes
        self._impute_in_place(Z, variance, sensitivity)
        # scikit-learn's trees compare in single precision, so rounding here lets one kernel evaluate all trees exactly.
        return Z.astype(np.float32).astype(float), variance

    def _impute_in_place(self, Z: FloatArray, variance: FloatArray, sensitivity: FloatArray | None) -> None:
        is_missing = np.isnan(Z)
        if not is_missing.any():
            return
        # A monotone feature must not affect the prediction through the imputed value of another feature.
        is_unobserved = is_missing | (is_missing.any(axis=1, keepdims=True) & (self.monotone_signs != 0))
        for rows, columns in _iterate_imputation_batches(is_unobserved):
            cells = (rows[:, None], columns)
            block = (columns[:, :, None], columns[:, None, :])
            first_rows, pattern_ids = _find_distinct_patterns(is_unobserved[rows])
            covariance = np.linalg.inv(self.precision[block[0][first_rows], block[1][first_rows]])[pattern_ids]
            observed = np.where(is_unobserved[rows], 0, Z[rows])
            cross_terms = np.take_along_axis(observed @ self.precision, columns, axis=1)
            expectations = -np.einsum("rij,rj->ri", covariance, cross_terms)
            expectations[np.abs(expectations) < MIN_IMPUTED_MAGNITUDE] = 0
            Z[cells] = np.where(is_missing[cells], expectations, Z[cells])
            if sensitivity is not None:
                mask = is_missing[cells]
                variance[rows] += np.einsum("rij,rij,ri,rj->r", covariance, sensitivity[block], mask, mask)


def _build_columns(feature: Feature, source: int, x: FloatArray, max_indicator_count: int) -> Iterator[EncodedColumn]:
    values = x[~np.isnan(x)]
    if feature.levels:
        yield from _build_level_columns(source, np.bincount(values.astype(int)), max_indicator_count)
    elif values.size and values.min() < values.max():
        yield EncodedColumn(source, warp=Warp.fit(values), monotone=feature.monotone)
    if min(len(x) - len(values), len(values)) >= _MIN_MISSING_COUNT:
        yield EncodedColumn(source, share=1 - len(values) / len(x))


def _build_level_columns(source: int, level_counts: IntArray, max_indicator_count: int) -> Iterator[EncodedColumn]:
    levels = np.argsort(-level_counts, kind="stable")[: np.count_nonzero(level_counts)].tolist()
    known_levels = tuple(levels) if len(levels) <= max_indicator_count else ()
    for level in levels[:max_indicator_count] if len(levels) > 2 else levels[1:]:
        share = float(level_counts[level] / level_counts.sum())
        yield EncodedColumn(source, level=level, known=known_levels, share=share)


def _find_distinct_patterns(mask: BoolArray) -> tuple[IntArray, IntArray]:
    """Find the first row of each distinct pattern of `mask`, and the index of each row's pattern."""
    packed = np.ascontiguousarray(np.packbits(mask, axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)[1:]


def _iterate_imputation_batches(is_unobserved: BoolArray) -> Iterator[tuple[IntArray, IntArray]]:
    """Yield batches of rows that lack equally many columns, each with the indices of those columns."""
    column_counts = is_unobserved.sum(axis=1)
    for column_count in np.unique(column_counts[column_counts > 0]):
        matching_rows = np.flatnonzero(column_counts == column_count)
        batch_size = _IMPUTATION_BATCH_CELLS // column_count**2 + 1
        for start in range(0, len(matching_rows), batch_size):
            rows = matching_rows[start : start + batch_size]
            yield rows, np.nonzero(is_unobserved[rows])[1].reshape(len(rows), column_count)
