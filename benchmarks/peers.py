"""The tasks of qoelab.predict as they are commonly scripted with pandas, SciPy and scikit-learn."""

import numpy as np
import pandas as pd
from prediction_tables import PredictionTask
from scipy import optimize, stats

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.predict._algorithms.learners.baselines import tune_estimator
from qoelab.predict._algorithms.learners.predictor import EncodedData

BASELINES = ("ridge", "svr", "random-forest", "extra-trees", "hist-gradient-boosting", "mlp", "gaussian-process")
CATBOOST_DEPTHS = (3, 6)
CATBOOST_MAX_TREE_COUNT = 500


def encode_features(features: pd.DataFrame, train_mask: BoolArray) -> FloatArray:
    """One-hot encode text, impute medians, take logarithms of skewed columns and standardize, by the training rows."""
    numbers = pd.get_dummies(features).astype(float)
    missing_indicators = numbers.isna().loc[:, numbers.isna().any()]
    X = np.hstack([numbers.fillna(numbers[train_mask].median()), missing_indicators]).astype(float)
    for column in X.T:
        values = column[train_mask]
        if values.min() >= 0 and values.std() > 0 and stats.skew(values) > 1:
            column[:] = np.log1p(np.maximum(column, 0) / (0.1 * np.median(values[values > 0])))
    sds = X[train_mask].std(axis=0)
    return (X - X[train_mask].mean(axis=0)) / np.where(sds > 0, sds, 1)


def predict_out_of_fold(task: PredictionTask, name: str) -> FloatArray:
    """Compute the out-of-fold predictions of CatBoost or one of `BASELINES`, tuned inside every training set."""
    y = task.frame["mos"].to_numpy(float)
    group_ids = pd.factorize(task.frame[task.group_column])[0]
    predictions = np.empty(len(y))
    for fold in task.frame["fold"].unique():
        train_mask = (task.frame["fold"] != fold).to_numpy()
        X = encode_features(task.frame[task.features], train_mask)
        mean = y[train_mask].mean()
        sd = y[train_mask].std()
        standardized = (y[train_mask] - mean) / sd
        data = EncodedData(X[train_mask], standardized, group_ids[train_mask], task.scale, np.zeros(X.shape[1]))
        rng = np.random.default_rng(0)
        estimator = tune_catboost(data, rng) if name == "catboost" else tune_estimator(name, data, rng)
        predictions[~train_mask] = np.clip(mean + sd * estimator.predict(X[~train_mask]), *task.scale)
    return predictions


def tune_catboost(data: EncodedData, rng: np.random.Generator):
    """Select CatBoost's depth and number of trees by grouped cross-validation, and fit it."""
    from catboost import CatBoostRegressor

    def create_regressor(depth, tree_count):
        settings = {"learning_rate": 0.05, "border_count": 64, "thread_count": 1, "allow_writing_files": False}
        return CatBoostRegressor(tree_count, depth=depth, verbose=False, **settings)

    fold_ids = assign_group_folds(data.group_ids, 4, rng)
    squared_errors = np.zeros((len(CATBOOST_DEPTHS), CATBOOST_MAX_TREE_COUNT))
    for fold in range(fold_ids.max() + 1):
        mask = fold_ids == fold
        for index, depth in enumerate(CATBOOST_DEPTHS):
            regressor = create_regressor(depth, CATBOOST_MAX_TREE_COUNT)
            regressor.fit(data.Z[~mask], data.y[~mask], eval_set=(data.Z[mask], data.y[mask]), use_best_model=False)
            squared_errors[index] += mask.sum() * np.square(regressor.evals_result_["validation"]["RMSE"])
    depth_index, last_tree = np.unravel_index(squared_errors.argmin(), squared_errors.shape)
    return create_regressor(CATBOOST_DEPTHS[depth_index], int(last_tree) + 1).fit(data.Z, data.y)


def fit_increasing_cubic(x: FloatArray, y: FloatArray) -> FloatArray:
    """Fit a cubic by SLSQP, with a non-negative slope on a grid, and return its fitted values."""
    grid = np.linspace(0, 1, 101)
    slopes = np.column_stack([np.zeros_like(grid), np.ones_like(grid), 2 * grid, 3 * grid**2])
    powers = np.vander((x - x.min()) / np.ptp(x), 4, increasing=True)
    result = optimize.minimize(
        lambda coefficients: np.mean((powers @ coefficients - y) ** 2),
        [y.mean(), 0, 0, 0],
        constraints=optimize.LinearConstraint(slopes, 0),
        method="SLSQP",
    )
    return powers @ result.x


def validate_metrics(frame: pd.DataFrame, scores: list[str]) -> dict[str, tuple]:
    """Compute each metric's correlations, and the bootstrap standard error of its squared error over contents."""
    y = frame["mos"].to_numpy()
    content_ids = pd.factorize(frame["content"])[0]
    statistics = {}
    for name in scores:
        x = frame[name].to_numpy()
        mapped = fit_increasing_cubic(x, y)
        content_errors = np.bincount(content_ids, (y - mapped) ** 2) / np.bincount(content_ids)
        bootstrap = stats.bootstrap((content_errors,), np.mean, n_resamples=2000, method="percentile")
        statistics[name] = (stats.pearsonr(mapped, y), stats.spearmanr(x, y), bootstrap.standard_error)
    return statistics
