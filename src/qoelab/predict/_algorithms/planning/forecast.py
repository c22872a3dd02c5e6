"""The distribution of the target at given settings, when the other features follow them as in the training data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.predict._algorithms.fitted_model import FittedModel
from qoelab.predict._algorithms.learners.encoder import EncodedColumn, encode_columns
from qoelab.predict._algorithms.learners.members import compute_squared_distances, evaluate_covariance_kernel
from qoelab.predict._algorithms.planning.settings import Setting
from qoelab.predict._algorithms.planning.support import Support

_MAX_NEIGHBOR_COUNT = 160
#: The bandwidth of the neighbors' weights spans a tenth of the rows, and at least this many.
_MIN_BANDWIDTH_ROW_COUNT = 12
_MIN_BANDWIDTH = 0.1
_MAX_CENTER_COUNT = 120
_BLOCK_CELL_COUNT = 2**22
#: It bounds the variance inflation of Student's t, which diverges at three groups.
_MIN_EFFECTIVE_GROUP_COUNT = 6
_BISECTION_STEP_COUNT = 16
#: The thresholds between two values of a discrete target, as fractions of their distance.
_STEP_FRACTIONS = np.arange(0.5, 8) / 8
#: The candidate ridge penalties, relative to the largest squared singular value.
_RELATIVE_PENALTIES = np.geomspace(1e-7, 1e4, 34)


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    """For each candidate (row), a mixture of possible cases (columns), each with a prediction and an error SD."""

    model: FittedModel
    weights: FloatArray
    predictions: FloatArray
    error_sds: FloatArray

    def compute_mean(self) -> FloatArray:
        """Compute the mean prediction of each candidate."""
        return np.asarray(np.clip((self.weights * self.predictions).sum(axis=1), *self.model.scale))

    def compute_exceedance_probability(self, value: float | FloatArray) -> FloatArray:
        """Compute each candidate's probability of reaching at least `value`."""
        thresholds = [value]
        if steps := self.model.steps:
            # A vote of at least 4 exceeds every threshold between 3 and 4, so their probabilities are averaged.
            padded_steps = np.array([2 * steps[0] - steps[-1], *steps, 2 * steps[-1] - steps[0]])
            index = np.searchsorted(steps, value)
            lower = padded_steps[index]
            thresholds = [lower + fraction * (padded_steps[index + 1] - lower) for fraction in _STEP_FRACTIONS]
        calibration = self.model.calibration
        probabilities = sum(
            calibration.compute_exceedance_probability(np.reshape(threshold, (-1, 1)), self.predictions, self.error_sds)
            for threshold in thresholds
        )
        return np.asarray((self.weights * probabilities).sum(axis=1) / len(thresholds))

    def compute_reached_value(self, probability: float) -> FloatArray:
        """Compute, by bisection, the highest value that each candidate reaches with `probability`."""
        low, high = (np.full(len(self.weights), end) for end in self.model.scale)
        for _ in range(_BISECTION_STEP_COUNT):
            middle = (low + high) / 2
            is_reached = self.compute_exceedance_probability(middle) >= probability
            low = np.where(is_reached, middle, low)
            high = np.where(is_reached, high, middle)
        steps = self.model.steps
        return np.take(steps, np.searchsorted(steps, low), mode="clip") if steps else low


class _DependentFeatures:
    """A smooth location-scale regression of the other numeric features on the settings."""

    def __init__(
        self, model: FittedModel, regressors: tuple[EncodedColumn, ...], column_indices: list[int], rows: IntArray
    ) -> None:
        X = model.study.X
        self.column_indices = column_indices
        self.columns = [model.predictor.encoder.columns[index] for index in column_indices]
        self._regressors = regressors
        self._centers = np.unique(self._compute_coordinates(X[rows[:_MAX_CENTER_COUNT]]), axis=0)
        basis = self._compute_basis(X)
        encoded = model.predictor.encoder.transform(X)[:, column_indices]
        self._location = _fit_ridge(basis[rows], encoded[rows])
        residuals = encoded - basis @ self._location
        self._scale = _fit_ridge(basis[rows], np.abs(residuals[rows]))
        self._min_scale = np.abs(residuals[rows]).mean(axis=0) / 3 + 1e-9
        self._standardized_residuals = residuals / np.maximum(basis @ self._scale, self._min_scale)

    def predict_location(self, X: FloatArray) -> FloatArray:
        """Predict the encoded features from the settings in `X`."""
        return self._compute_basis(X) @ self._location

    def shift_features(self, cases: FloatArray, neighbor_indices: IntArray) -> None:
        """Move each case's features, in place, to the settings that it now has. It keeps its standardized residual."""
        basis = self._compute_basis(cases[:, 0])[:, None, :]
        scale = np.maximum(basis @ self._scale, self._min_scale)
        shifted = basis @ self._location + self._standardized_residuals[neighbor_indices] * scale
        for index, column in enumerate(self.columns):
            assert column.warp is not None
            is_missing = np.isnan(cases[:, :, column.source])
            values = column.warp.inverse_transform(shifted[:, :, index])
            cases[:, :, column.source] = np.where(is_missing, np.nan, values)

    def _compute_coordinates(self, X: FloatArray) -> FloatArray:
        return np.nan_to_num(encode_columns(self._regressors, X)) / 2  # a length scale of two SDs

    def _compute_basis(self, X: FloatArray) -> FloatArray:
        squared_distances = compute_squared_distances(self._compute_coordinates(X), self._centers)
        return np.column_stack([np.ones(len(X)), evaluate_covariance_kernel("matern32", squared_distances)])


class Forecaster:
    """Takes the features that are not settings from the training rows nearest in the settings.

    Each such number is moved along its regression on the settings: a row at 2 Mbit/s supplies its content to a
    candidate at 2.5 Mbit/s, with the VMAF that it would have had there.
    """

    def __init__(self, model: FittedModel, settings: Sequence[Setting], jobs: int | None) -> None:
        self.model = model
        self.settings = settings
        self.support = Support(model, settings)
        self._jobs = jobs
        self._X = model.study.X
        self._indices = [setting.index for setting in settings]
        self._neighbor_count = 1 if len(settings) == len(model.features) else _MAX_NEIGHBOR_COUNT
        columns = model.predictor.encoder.columns
        regressors = tuple(c for c in columns if c.source in self._indices and (c.warp or c.level is not None))
        dependent_indices = [index for index, c in enumerate(columns) if c.warp and c.source not in self._indices]
        self._dependents = None
        if regressors and dependent_indices and len(self.support.rows):
            self._dependents = _DependentFeatures(model, regressors, dependent_indices, self.support.rows)

    def predict_distribution(self, candidates: FloatArray) -> PredictiveDistribution:
        """Predict the distribution of the target at `candidates`, which must be supported."""
        distances, neighbor_indices = self.support.find_neighbors(candidates, self._neighbor_count)
        weights = self._compute_weights(distances)
        block_size = _BLOCK_CELL_COUNT // (neighbor_indices.shape[1] * self._X.shape[1]) + 1
        blocks = (slice(start, start + block_size) for start in range(0, len(candidates), block_size))
        outputs = [self._predict_cases(candidates[rows], neighbor_indices[rows]) for rows in blocks]
        predictions, error_sds = np.concatenate(outputs, axis=1)

        # If all neighbors lie on one side, as at the edge of the data, their regression is extrapolated.
        offsets = self._X[neighbor_indices, self._indices[0]] - candidates[:, :1]
        imbalance = (weights * offsets).sum(axis=1) / np.maximum((weights * np.abs(offsets)).sum(axis=1), 1e-300)
        inflation = 1 + imbalance[:, None] ** 2 * (self._neighbor_count > 1) / 2
        predictions = self._inflate_variance(predictions, weights, neighbor_indices, inflation)
        return PredictiveDistribution(self.model, weights, predictions, error_sds * inflation)

    def find_most_changed_feature(self, candidate: FloatArray, other_candidate: FloatArray) -> str | None:
        """Find the dependent feature whose change between two candidates affects the prediction most."""
        if self._dependents is None:
            return None
        X = self._X[:2].copy()
        X[:, self._indices] = candidate, other_candidate
        changes = np.abs(np.diff(self._dependents.predict_location(X), axis=0)[0])
        slopes = np.sqrt(np.diag(self.model.predictor.sensitivity))[self._dependents.column_indices]
        column = self._dependents.columns[int(np.argmax(changes * slopes))]
        return self.model.features[column.source].name

    def _compute_weights(self, distances: FloatArray) -> FloatArray:
        near_count = max(_MIN_BANDWIDTH_ROW_COUNT, len(self.support.rows) // 10)
        near_distances = np.where(np.isfinite(distances), distances, 0)[:, :near_count]
        bandwidths = np.maximum(near_distances.max(axis=1), _MIN_BANDWIDTH)
        weights = np.exp(-0.5 * (distances / bandwidths[:, None]) ** 2)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _predict_cases(self, candidates: FloatArray, neighbor_indices: IntArray) -> FloatArray:
        """Predict each neighbor at its candidate's settings. The result has the shape (2, candidate, neighbor)."""
        cases = self._X[neighbor_indices]
        cases[:, :, self._indices] = candidates[:, None, :]
        if self._dependents is not None:
            self._dependents.shift_features(cases, neighbor_indices)
        outputs = self.model.predict_matrix(cases.reshape(-1, cases.shape[2]), jobs=self._jobs)
        return outputs.reshape(2, *neighbor_indices.shape)

    def _inflate_variance(
        self, predictions: FloatArray, weights: FloatArray, neighbor_indices: IntArray, inflation: FloatArray
    ) -> FloatArray:
        """Apply Student's t: around the mean of g contents, a new one has (g + 1) / (g - 3) times their variance."""
        neighbor_groups = self.model.study.groups[neighbor_indices]
        group_weights = (np.bincount(ids, row) for ids, row in zip(neighbor_groups, weights, strict=True))
        group_counts = np.array([1 / np.sum(row**2) for row in group_weights])
        group_counts = np.maximum(group_counts[:, None] / inflation**2, _MIN_EFFECTIVE_GROUP_COUNT)
        means = (weights * predictions).sum(axis=1, keepdims=True)
        return np.asarray(means + (predictions - means) * np.sqrt((group_counts + 1) / (group_counts - 3)))


def _fit_ridge(basis: FloatArray, targets: FloatArray) -> FloatArray:
    """Compute ridge coefficients for each column of `targets`. The first column of `basis` is an unpenalized constant.

    The Bayesian information criterion selects each penalty, so a feature that is unrelated to the settings gets no
    trend.
    """
    row_count = len(targets)
    basis_means = basis.mean(axis=0)
    u, singular_values, vt = np.linalg.svd(basis - basis_means, full_matrices=False)
    eigenvalues = singular_values**2
    centered = targets - targets.mean(axis=0)
    projected = u.T @ centered

    penalties = (eigenvalues[0] + 1e-12) * _RELATIVE_PENALTIES
    filters = eigenvalues / (eigenvalues + penalties[:, None])
    squared_errors = np.maximum((centered**2).sum(axis=0) - (filters * (2 - filters)) @ projected**2, 1e-9)
    degrees_of_freedom = filters.sum(axis=1, keepdims=True)
    criteria = row_count * np.log(squared_errors) + np.log(row_count) * degrees_of_freedom
    best_penalties = penalties[np.where(degrees_of_freedom < row_count / 2, criteria, np.inf).argmin(axis=0)]

    coefficients: FloatArray = vt.T @ (projected * singular_values[:, None] / (eigenvalues[:, None] + best_penalties))
    coefficients[0] += targets.mean(axis=0) - basis_means @ coefficients
    return coefficients
