"""The default model's kernel regressions, from flexible to smooth. Each has a sample of the rows as its centers."""

from collections.abc import Iterable

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.groups import compute_group_means
from qoelab.predict._algorithms.learners.marginal_likelihood import CONSTANT_VARIANCE, estimate_hyperparameters
from qoelab.predict._algorithms.learners.members import (
    KernelExpansion,
    KernelShape,
    compute_squared_distances,
    evaluate_covariance_kernel,
)
from qoelab.predict._algorithms.learners.predictor import EncodedData

#: The centers are taken from this many rows.
_CANDIDATE_ROW_COUNT = 4000
_BLOCK_ROW_COUNT = 2048
#: A ridge on the weights of the centers. Without it, nearly equal centers get large weights that cancel.
_CENTER_JITTER = 1e-6

#: The flexible process has this many centers for each square root of the row count, within these limits.
_CENTERS_PER_ROOT_ROW = 3.5
_FLEXIBLE_CENTER_COUNTS = (160, 280)
_MAX_FLEXIBLE_ROW_COUNT = 30_000

#: The other two regressions are smoother, so that fewer centers and rows determine them.
_MAX_SMOOTH_ROW_COUNT = 4000
_WITHIN_GROUP_CENTER_COUNT = 64
_WITHIN_GROUP_SHRINKAGE_EXPONENT = 0.7
#: The full correlation is best only if a feature has the same effect between groups as within them. Metrics do not.
_CORRELATION_FRACTION = 0.5

_SMOOTH_CENTER_COUNT = 48
#: The exponent of the Gaussian kernel is minus this multiple of the mean squared difference of the columns.
_SMOOTH_KERNEL_RATE = 0.2
#: The noise variance relative to that of the signal, in units of the residual variance of a linear fit.
_SMOOTH_NOISE_RATIO = 0.5
_MIN_NOISE_RATIO = 1e-6
_REWEIGHTING_STEP_COUNT = 3


def fit_gaussian_processes(
    data: EncodedData, shrinkage: FloatArray, rng: np.random.Generator
) -> tuple[KernelExpansion, KernelExpansion]:
    """Fit two Gaussian processes with a Matern 5/2 kernel, from one estimate of the hyperparameters.

    The first treats what is specific to a group as independent noise, so it uses all differences between groups. The
    second treats it as correlated, and multiplies the columns by a power of their `shrinkage`, so it relies on
    differences within groups.
    """
    rows = rng.permutation(len(data.y))[:_MAX_FLEXIBLE_ROW_COUNT]
    Z = data.Z[rows]
    y = data.y[rows]
    group_ids = data.group_ids[rows]
    inverse_lengths, variances = estimate_hyperparameters(Z, y, group_ids)
    error_variance = variances.group_function + variances.group_offset + variances.noise
    noise_ratio = max(error_variance / variances.signal, _MIN_NOISE_RATIO)
    offset_precision = variances.signal / CONSTANT_VARIANCE
    distinct_rows = _find_distinct_rows(Z, rng)

    center_count = int(np.clip(_CENTERS_PER_ROOT_ROW * np.sqrt(len(y)), *_FLEXIBLE_CENTER_COUNTS))
    basis = KernelBasis("matern52", inverse_lengths, Z[distinct_rows[:center_count]], offset_precision)
    blocks = (slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(y), _BLOCK_ROW_COUNT))
    flexible_weights = basis.solve_weights(((basis.build_design(Z[block]), y[block]) for block in blocks), noise_ratio)
    flexible = basis.create_expansion(flexible_weights)

    # Two rows of a group share its offset, and about half the variance of its own function.
    correlation = _CORRELATION_FRACTION * (variances.group_offset + variances.group_function / 2) / error_variance
    shrunk_inverse_lengths = inverse_lengths * shrinkage**_WITHIN_GROUP_SHRINKAGE_EXPONENT
    centers = Z[distinct_rows[:_WITHIN_GROUP_CENTER_COUNT]]
    basis = KernelBasis("matern52", shrunk_inverse_lengths, centers, offset_precision)
    sample = slice(_MAX_SMOOTH_ROW_COUNT)
    weights = basis.solve_correlated_weights(Z[sample], y[sample], group_ids[sample], noise_ratio, correlation)
    return flexible, basis.create_expansion(weights)


def fit_smooth_regression(data: EncodedData, shrinkage: FloatArray, rng: np.random.Generator) -> KernelExpansion:
    """Fit a wide Gaussian kernel with Huber's loss, after multiplying each column by its `shrinkage`.

    It is close to a quadratic, and has no estimated hyperparameter. So it cannot follow the curve of a single group,
    and can still combine correlated metrics in a way that cancels their biases by content.
    """
    rows = rng.permutation(len(data.y))[:_MAX_SMOOTH_ROW_COUNT]
    Z = data.Z[rows]
    y = data.y[rows]
    inverse_lengths = np.sqrt(_SMOOTH_KERNEL_RATE / Z.shape[1]) * shrinkage
    centers = Z[_find_distinct_rows(Z, rng)[:_SMOOTH_CENTER_COUNT]]
    basis = KernelBasis("gaussian", inverse_lengths, centers, offset_precision=1.0)
    design = basis.build_design(Z)
    noise_ratio = max(_SMOOTH_NOISE_RATIO * compute_linear_residual_variance(Z, y), _MIN_NOISE_RATIO)
    weights = basis.solve_weights([(design, y)], noise_ratio)
    for _ in range(_REWEIGHTING_STEP_COUNT):
        absolute_errors = np.abs(y - design @ weights) + 1e-9
        row_weights = np.minimum(np.median(absolute_errors) / absolute_errors, 1)
        row_scales = np.sqrt(row_weights / row_weights.mean())
        weights = basis.solve_weights([(design * row_scales[:, None], y * row_scales)], noise_ratio)
    weights[-1] += np.mean(y - design @ weights)  # Huber's loss estimates a value between the mean and the median
    return basis.create_expansion(weights)


def compute_linear_residual_variance(Z: FloatArray, y: FloatArray) -> float:
    """Compute the mean squared residual of a ridge regression, which bounds the noise from above."""
    design = np.column_stack([Z, np.ones(len(y))])
    coefficients = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), y @ design)
    return float(np.mean((y - design @ coefficients) ** 2))


def _find_distinct_rows(Z: FloatArray, rng: np.random.Generator) -> IntArray:
    """Find the first index of each distinct row by a random projection, which is faster than comparing whole rows."""
    projections = Z[:_CANDIDATE_ROW_COUNT] @ rng.normal(size=Z.shape[1])
    return np.sort(np.unique(projections, return_index=True)[1])


class KernelBasis:
    """Kernel functions around centers, followed by a constant, with the prior of a process of unit variance.

    This is the subset-of-regressors approximation, which is exact if every distinct row is a center.
    """

    def __init__(
        self, shape: KernelShape, inverse_lengths: FloatArray, center_rows: FloatArray, offset_precision: float
    ) -> None:
        self._shape = shape
        self._inverse_lengths = inverse_lengths
        self._centers = center_rows * inverse_lengths
        self._prior_precision = np.diag(np.append(np.full(len(center_rows), _CENTER_JITTER), offset_precision))
        self._prior_precision[:-1, :-1] += self._evaluate_kernel(center_rows)

    def build_design(self, Z: FloatArray) -> FloatArray:
        """Evaluate each basis function at each row."""
        return np.column_stack([self._evaluate_kernel(Z), np.ones(len(Z))])

    def solve_weights(self, blocks: Iterable[tuple[FloatArray, FloatArray]], noise_ratio: float) -> FloatArray:
        """Compute the posterior mean of the weights from `blocks` of a design and its target."""
        normal_matrix = noise_ratio * self._prior_precision
        moments = np.zeros(len(normal_matrix))
        for design, y in blocks:
            normal_matrix += design.T @ design
            moments += y @ design
        normal_matrix.flat[:: len(normal_matrix) + 1] *= 1 + 1e-12  # rounding must not make it singular
        return np.linalg.solve(normal_matrix, moments)

    def solve_correlated_weights(
        self, Z: FloatArray, y: FloatArray, group_ids: IntArray, noise_ratio: float, correlation: float
    ) -> FloatArray:
        """Compute the weights by generalized least squares, for noise with this `correlation` within each group."""
        columns = np.column_stack([self.build_design(Z), y])
        independent_fraction = 1 - correlation
        mean_scales = np.sqrt(independent_fraction / (independent_fraction + correlation * np.bincount(group_ids)))
        # Subtracting this part of each group's mean makes the noise independent.
        columns -= (compute_group_means(columns, group_ids) * (1 - mean_scales[:, None]))[group_ids]
        return self.solve_weights([(columns[:, :-1], columns[:, -1])], noise_ratio * independent_fraction)

    def create_expansion(self, weights: FloatArray) -> KernelExpansion:
        """Create the function that `weights` define."""
        return KernelExpansion(self._shape, self._inverse_lengths, self._centers, weights[:-1], float(weights[-1]))

    def _evaluate_kernel(self, Z: FloatArray) -> FloatArray:
        squared_distances = compute_squared_distances(Z * self._inverse_lengths, self._centers)
        return evaluate_covariance_kernel(self._shape, squared_distances)
