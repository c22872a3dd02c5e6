"""The contribution of each feature to a model: permutation importance and effect curves."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.predict._algorithms.evaluation.metrics import compute_rmse
from qoelab.predict._algorithms.fitted_model import FittedModel

if TYPE_CHECKING:
    from qoelab.predict._algorithms.evaluation.cross_validation import CrossValidationJob, CrossValidationResult

#: A smaller table is repeated up to this size, and a larger one is subsampled.
_PERMUTATION_ROW_COUNT = 1500
_MAX_EFFECT_ROW_COUNT = 1000
_MAX_EFFECT_BIN_COUNT = 16
_MAX_EFFECT_LEVEL_COUNT = 12


def compute_importance(
    job: CrossValidationJob, result: CrossValidationResult, *, seed: int, jobs: int | None
) -> FloatArray:
    """Compute the increase in the out-of-fold RMSE when each feature takes the value of a random other row."""
    X = job.data.X
    y = job.data.y
    rng = np.random.default_rng(seed)
    sampled_rows = np.resize(rng.permutation(len(y)), _PERMUTATION_ROW_COUNT)
    replacements = X[rng.integers(len(y), size=len(sampled_rows))]

    def sum_squared_errors(fold: int, _: np.random.Generator) -> FloatArray:
        predictor = result.fold_predictors[fold]
        assert predictor is not None
        is_in_fold = job.fold_ids[sampled_rows] == fold
        rows = sampled_rows[is_in_fold]
        sums = np.empty(X.shape[1])
        for index in range(X.shape[1]):
            permuted = X[rows]
            permuted[:, index] = replacements[is_in_fold, index]
            predictions = result.fold_calibrations[fold].combine_members(predictor.predict(permuted))[0]
            sums[index] = np.sum((predictions - y[rows]) ** 2)
        return sums

    fold_sums = map_parallel(sum_squared_errors, range(len(result.fold_predictors)), jobs=jobs)
    permuted_rmse: FloatArray = np.sqrt(np.sum(fold_sums, axis=0) / len(sampled_rows))
    return permuted_rmse - compute_rmse((result.predictions - y)[sampled_rows])


def compute_effect_curve(model: FittedModel, index: int) -> pd.DataFrame:
    """Tabulate the mean prediction (``effect``) at each ``value`` of the feature `index`.

    For a number these are accumulated local effects (Apley and Zhu 2020): each row moves only within its own bin, so
    the model is not evaluated at combinations that never occur. For a category, every row takes each level in turn.
    """
    feature = model.features[index]
    X = model.study.X
    X = X[~np.isnan(X[:, index])][:_MAX_EFFECT_ROW_COUNT]
    x = X[:, index]
    if len(x) == 0:
        return pd.DataFrame({"value": [], "effect": []})

    def predict_values(values: FloatArray | float) -> FloatArray:
        changed = X.copy()
        changed[:, index] = values
        return model.predict_block(changed)[0]

    if feature.levels:
        levels = pd.Series(x).value_counts().index[:_MAX_EFFECT_LEVEL_COUNT].tolist()
        means = [predict_values(level).mean() for level in levels]
        return pd.DataFrame({"value": [feature.format_value(level) for level in levels], "effect": means})
    edges = np.unique(x)
    if len(edges) > _MAX_EFFECT_BIN_COUNT:
        edges = np.unique(np.quantile(x, np.linspace(0, 1, _MAX_EFFECT_BIN_COUNT + 1), method="nearest"))
    curve = np.zeros(1)
    if len(edges) > 1:
        bins = np.clip(np.searchsorted(edges, x) - 1, 0, len(edges) - 2)
        local_effects = predict_values(edges[bins + 1]) - predict_values(edges[bins])
        curve = np.append(0, np.cumsum(np.bincount(bins, local_effects) / np.bincount(bins)))
    centered_curve = curve - np.interp(x, edges, curve).mean()
    return pd.DataFrame({"value": edges, "effect": centered_curve + predict_values(x).mean()})
