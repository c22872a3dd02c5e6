"""Common scikit-learn regressors, tuned on a small grid by grouped cross-validation and exported to arrays."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.svm import SVR

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import optimize
from qoelab.core.kernels.trees import Trees, concatenate_trees, convert_forest
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.predict._algorithms.learners.members import KernelExpansion, TanhNetwork
from qoelab.predict._algorithms.learners.predictor import EncodedData, EncodedMember, Member

#: scikit-learn has no type annotations.
type Estimator = Any

_TUNING_FOLD_COUNT = 4
_MAX_TUNING_ROW_COUNT = 3000
_KERNEL_TUNING_ROW_COUNT = 300
#: The regressors whose cost grows faster than the rows train on a random subset of a large table.
_MAX_ROW_COUNTS = {"svr": 5000, "gaussian-process": 3000, "mlp": 20_000, "random-forest": 20_000, "extra-trees": 20_000}
#: The class of each forest, and the fraction of the columns that a split considers.
_FORESTS = {"random-forest": (RandomForestRegressor, 0.5), "extra-trees": (ExtraTreesRegressor, 0.7)}
_TUNING_TREE_COUNT = 30
_FINAL_TREE_COUNT = 150


def fit_baseline(name: str, data: EncodedData, rng: np.random.Generator) -> list[Member]:
    """Tune, fit and export the regressor called `name`."""
    return [export_estimator(tune_estimator(name, data, rng))]


def tune_estimator(name: str, data: EncodedData, rng: np.random.Generator) -> Estimator:
    """Select the hyperparameters of the regressor called `name`, and fit it."""
    rows = rng.permutation(len(data.y))[: _MAX_ROW_COUNTS.get(name)]
    Z = data.Z[rows]
    y = data.y[rows]
    with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # the iteration limits are deliberate
        if name == "gaussian-process":
            return _fit_gaussian_process(Z, y)
        candidates = _build_candidates(name, data, seed=int(rng.integers(2**31)))
        tuning_rows = slice(_MAX_TUNING_ROW_COUNT)
        fold_ids = assign_group_folds(data.group_ids[rows[tuning_rows]], _TUNING_FOLD_COUNT, rng)
        estimator = select_estimator(candidates, Z[tuning_rows], y[tuning_rows], fold_ids)
        if name in _FORESTS:
            estimator.set_params(n_estimators=_FINAL_TREE_COUNT)
        return estimator.fit(Z, y)


def select_estimator(candidates: Sequence[Estimator], Z: FloatArray, y: FloatArray, fold_ids: IntArray) -> Estimator:
    """Select the candidate with the lowest cross-validated error, or the first if there is only one fold."""
    test_masks = [fold_ids == fold for fold in range(fold_ids.max() + 1)]

    def sum_squared_errors(estimator: Estimator) -> float:
        errors = (estimator.fit(Z[~mask], y[~mask]).predict(Z[mask]) - y[mask] for mask in test_masks)
        return sum(float(np.sum(fold_errors**2)) for fold_errors in errors)

    return min(candidates, key=sum_squared_errors) if len(test_masks) > 1 else candidates[0]


def _build_candidates(name: str, data: EncodedData, seed: int) -> list[Estimator]:
    if name in _FORESTS:
        forest, fraction = _FORESTS[name]
        return [
            forest(_TUNING_TREE_COUNT, max_features=fraction, min_samples_leaf=size, max_depth=100, random_state=seed)
            for size in (1, 5)
        ]
    if name == "ridge":
        return [Ridge(alpha) for alpha in (1, 0.1, 10, 100)]
    if name == "svr":
        return [SVR(C=cost, gamma=gamma / data.Z.shape[1]) for cost, gamma in ((1, 0.1), (10, 0.1), (1, 0.5), (5, 0.5))]
    if name == "mlp":
        return [
            MLPRegressor(
                hidden_layer_sizes=(20,),
                activation="tanh",
                solver="lbfgs",
                alpha=alpha,
                max_iter=150,
                random_state=seed,
            )
            for alpha in (1, 10)
        ]
    return [
        HistGradientBoostingRegressor(
            learning_rate=0.08,
            max_iter=tree_count,
            max_depth=depth,
            min_samples_leaf=10,
            max_bins=63,
            monotonic_cst=data.monotone_signs.astype(int),
            early_stopping=False,  # its validation split would ignore the groups
            random_state=seed,
        )
        for depth, tree_count in ((3, 100), (5, 50))
    ]


def _fit_gaussian_process(Z: FloatArray, y: FloatArray) -> Estimator:
    def minimize_objective(
        objective: Callable[[FloatArray], tuple[float, FloatArray]], initial: FloatArray, bounds: Any
    ) -> tuple[FloatArray, float]:
        result = optimize.minimize(
            objective, initial, jac=True, bounds=bounds, method="L-BFGS-B", options={"maxiter": 20}
        )
        return result.x, result.fun

    length_scales = np.full(Z.shape[1], np.sqrt(Z.shape[1]))
    initial_kernel = ConstantKernel() * Matern(length_scales, (1e-2, 1e3), nu=2.5) + WhiteKernel(0.2)
    rows = slice(_KERNEL_TUNING_ROW_COUNT)
    kernel = GaussianProcessRegressor(initial_kernel, optimizer=minimize_objective).fit(Z[rows], y[rows]).kernel_
    return GaussianProcessRegressor(kernel, optimizer=None).fit(Z, y)


def export_estimator(estimator: Estimator) -> EncodedMember:
    """Convert a fitted regressor to plain arrays that compute the same function."""
    column_count = estimator.n_features_in_
    if isinstance(estimator, Ridge):
        return TanhNetwork.from_linear_model(estimator.coef_, float(estimator.intercept_))
    if isinstance(estimator, MLPRegressor):
        inner, outer = estimator.coefs_
        bias, offset = estimator.intercepts_
        return TanhNetwork(inner, bias, outer[:, 0], np.zeros(column_count), float(offset[0]))
    if isinstance(estimator, SVR):
        inverse_lengths = np.full(column_count, np.sqrt(estimator.gamma))
        centers = estimator.support_vectors_ * inverse_lengths
        offset = float(estimator.intercept_[0])
        return KernelExpansion("gaussian", inverse_lengths, centers, estimator.dual_coef_[0], offset)
    if isinstance(estimator, GaussianProcessRegressor):
        signal_kernel = estimator.kernel_.k1
        inverse_lengths = np.full(column_count, np.sqrt(5)) / signal_kernel.k2.length_scale
        weights = signal_kernel.k1.constant_value * estimator.alpha_
        return KernelExpansion("matern52", inverse_lengths, estimator.X_train_ * inverse_lengths, weights, 0.0)
    if isinstance(estimator, HistGradientBoostingRegressor):
        return _export_histogram_booster(estimator)
    return convert_forest(estimator)


def _export_histogram_booster(estimator: Estimator) -> Trees:
    """Read the trees from private attributes, since scikit-learn has no public view of them."""
    trees = [
        (
            nodes["depth"].max(),
            nodes["is_leaf"] == 1,
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["left"],
            nodes["right"],
            nodes["value"],
        )
        for nodes in (predictor.nodes for (predictor,) in estimator._predictors)
    ]
    return concatenate_trees(trees, weight=1.0, offset=estimator._baseline_prediction.item())
