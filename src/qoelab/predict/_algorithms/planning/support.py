"""The combinations of settings that the training data support."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.predict._algorithms.features import MAX_DISCRETE_LEVEL_COUNT
from qoelab.predict._algorithms.fitted_model import FittedModel
from qoelab.predict._algorithms.learners.encoder import Warp
from qoelab.predict._algorithms.planning.settings import Setting, build_candidates

# All distances are in standard deviations of a warped setting.

#: The largest distance to the nearest training row in any setting. The third nearest may be twice as far.
_MAX_NEIGHBOR_DISTANCE = 0.75
#: A setting other than the optimized one matches a tested value within this distance, as 60 fps does 59.94.
_LEVEL_TOLERANCE = 0.05
_OBJECTIVE_TOLERANCE = 1e-9
#: An optimum between tested values that are at least this far apart is reported as interpolated.
_MIN_REPORTED_GAP = 0.5
#: The distance between the levels of a category, which no numeric distance reaches.
_CATEGORY_DISTANCE = 1e4
_TIE_BREAKING_SD = 1e-7


class Support:
    """The training rows as points in the space of the settings, of which the first is the optimized one.

    A combination is supported if rows with its categories lie near it, and surround it in every pair of numeric
    settings. So 2160p at 200 kbit/s is not supported by 2160p at 8,000 and 360p at 200, although each value is in
    range. A tested level of a discrete setting counts as a category: HEVC at 1080p and 2160p does not support HEVC at
    1440p if only other codecs were tested there.

    Attributes
    ----------
    rows : ndarray
        The indices of the training rows that have a value for every setting.
    """

    def __init__(self, model: FittedModel, settings: Sequence[Setting]) -> None:
        values = model.study.X[:, [setting.index for setting in settings]]
        self.rows = np.flatnonzero(~np.isnan(values).any(axis=1))
        self._settings = settings
        self._values = values[self.rows]
        self._warps = [
            Warp.fit(x) if not setting.feature.levels and x.size and np.ptp(x) else None
            for setting, x in zip(settings, self._values.T, strict=True)
        ]
        self._points = self._transform_values(self._values)
        self._distinct_points = np.unique(self._points, axis=0)
        self._levels = [self._find_levels(index) for index in range(len(settings))]
        jitter = _TIE_BREAKING_SD * np.random.default_rng(0).standard_normal(self._points.shape)
        self._tree = KDTree(self._points + jitter)

    def find_neighbors(self, candidates: FloatArray, count: int) -> tuple[FloatArray, IntArray]:
        """Find the distances and indices of each candidate's nearest rows. Other categories are infinitely far."""
        ranks = np.arange(min(count, len(self.rows))) + 1
        distances, indices = self._tree.query(self._transform_values(candidates), ranks)
        return np.where(distances < _CATEGORY_DISTANCE / 2, distances, np.inf), self.rows[indices]

    def is_supported(self, candidates: FloatArray) -> BoolArray:
        """Test each candidate, which is a row of the settings' values."""
        points = self._transform_values(candidates)
        distances, _ = self._tree.query(points, [1, 3], p=np.inf)
        is_supported = np.asarray((distances <= np.array([1, 2]) * _MAX_NEIGHBOR_DISTANCE).all(axis=1))
        for index, setting in enumerate(self._settings):
            if not setting.is_fixed:
                is_supported &= ~setting.feature.is_outside_range(candidates[:, index])
        numeric = [index for index, warp in enumerate(self._warps) if warp]
        categorical = [index for index, warp in enumerate(self._warps) if not warp]
        pairs = itertools.combinations(numeric, 2) if len(numeric) > 1 else [(index, index) for index in numeric]
        for pair in pairs:
            columns = [*pair, *categorical]
            queries, inverse = np.unique(points[is_supported][:, columns], axis=0, return_inverse=True)
            training_points = self._distinct_points[:, columns]
            is_surrounded = np.array([self._is_surrounded(query, training_points, pair) for query in queries], bool)
            is_supported[is_supported] = is_surrounded[inverse]
        return is_supported

    def find_untested_gap(self, candidate: FloatArray) -> tuple[float, float] | None:
        """Find the tested values around the optimized setting, if they are far apart and it is close to neither."""
        point = self._transform_values(candidate[None])[0]
        offsets = self._points - point
        tolerances = [
            _LEVEL_TOLERANCE if self._is_at_level(index, point[index]) else _MAX_NEIGHBOR_DISTANCE
            for index in range(1, len(point))
        ]
        is_comparable = (np.abs(offsets[:, 1:]) <= tolerances).all(axis=1)
        distances = offsets[is_comparable, 0]
        values = self._values[is_comparable, 0]
        is_below = distances <= 0
        is_above = distances >= 0
        if not (is_below.any() and is_above.any()) or np.abs(distances).min() < _LEVEL_TOLERANCE / 5:
            return None
        if distances[is_above].min() - distances[is_below].max() < _MIN_REPORTED_GAP:
            return None
        return float(values[is_below].max()), float(values[is_above].min())

    def find_untested_levels(self, candidate: FloatArray) -> list[int]:
        """Find the indices of the discrete settings whose value in `candidate` lies between the tested levels."""
        point = self._transform_values(candidate[None])[0]
        discrete_indices = [index for index, levels in enumerate(self._levels) if levels.size]
        return [index for index in discrete_indices if not self._is_at_level(index, point[index])]

    def _transform_values(self, values: FloatArray) -> FloatArray:
        columns = zip(self._warps, values.T, strict=True)
        return np.column_stack([warp.transform(x) if warp else _CATEGORY_DISTANCE * x for warp, x in columns])

    def _find_levels(self, index: int) -> FloatArray:
        """Find the tested levels of a discrete setting; empty for a continuous one."""
        levels = np.unique(self._points[:, index])
        is_continuous = len(levels) > MAX_DISCRETE_LEVEL_COUNT or (index == 0 and self._settings[0].is_continuous)
        return levels[:0] if is_continuous else levels

    def _is_at_level(self, index: int, coordinate: float) -> bool:
        return bool((np.abs(self._levels[index] - coordinate) <= _LEVEL_TOLERANCE).any())

    def _is_surrounded(self, point: FloatArray, training_points: FloatArray, pair: tuple[int, int]) -> bool:
        """Test for a training point in each quadrant of the first two columns, with the other columns equal."""
        has_same_categories = (training_points[:, 2:] == point[2:]).all(axis=1)
        offsets = training_points[has_same_categories, :2] - point[:2]
        tolerances = np.array([_LEVEL_TOLERANCE if index else _OBJECTIVE_TOLERANCE for index in pair])
        for axis, index in enumerate(pair):
            if self._is_at_level(index, point[axis]):
                offsets = offsets[np.abs(offsets[:, axis]) <= tolerances[axis]]
        quadrants = [(1, 1), (-1, -1)] if pair[0] == pair[1] else [(1, 1), (-1, -1), (1, -1), (-1, 1)]
        return all((offsets * signs >= -tolerances).all(axis=1).any() for signs in quadrants)


def find_unsupported_settings(model: FittedModel, settings: Sequence[Setting]) -> tuple[Setting, ...]:
    """Find one setting, or else a pair, that has no support even on its own; empty if there is none."""
    for setting in settings:
        if setting.feature.is_outside_range(setting.values).all():
            return (setting,)
    discrete_settings = [setting for setting in settings[1:] if not setting.is_continuous]
    for size in (1, 2):
        for subset in itertools.combinations(discrete_settings, size):
            if not Support(model, subset).is_supported(build_candidates(subset)).any():
                return subset
    return ()
