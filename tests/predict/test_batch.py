"""The SIMD kernels for large tables, and the traversal without Numba for small ones, against the plain evaluation."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor

from qoelab import predict
from qoelab.core.kernels import trees
from qoelab.predict._algorithms.batch import BatchPredictor
from qoelab.predict._algorithms.fitted_model import MIN_BATCH_ROW_COUNT
from qoelab.predict._algorithms.learners.members import KernelExpansion, TanhNetwork


@pytest.fixture(scope="module")
def new_matrix(study_fit):
    """More than a block of rows, with missing values, unknown levels, and numbers far outside the training range."""
    rng = np.random.default_rng(0)
    X = rng.choice(study_fit.model.study.X, 2101)
    is_category = np.array([bool(feature.levels) for feature in study_fit.model.features])
    X *= np.where(is_category, 1, rng.lognormal(0, 0.2, X.shape))
    X[::9] = np.where(is_category, -1, X[::9])
    X[::13] *= np.where(is_category, 1, rng.normal(0, 3, X[::13].shape) ** 15)
    X[rng.random(X.shape) < 0.02] = np.nan
    return X


def assert_batch_equals_predictor(model, X, *members):
    predictor = replace(model.predictor, members=members or model.predictor.members, scale=(-1e6, 1e6))
    expected = predictor.predict(X)
    actual = BatchPredictor(predictor, model.features).predict(X)
    assert_allclose(actual.by_member, expected.by_member, rtol=0, atol=1e-9)
    assert_allclose(actual.input_variance, expected.input_variance, rtol=1e-9, atol=1e-12)


def fit_forest(model, depth):
    Z = model.predictor.encoder.transform(model.study.X)
    return trees.convert_forest(ExtraTreesRegressor(11, max_depth=depth, random_state=0).fit(Z, np.sin(Z).sum(axis=1)))


def test_the_default_model_agrees(study_fit, new_matrix):
    assert_batch_equals_predictor(study_fit.model, new_matrix)


@pytest.mark.parametrize("shape", ["gaussian", "matern32", "matern52"])
@pytest.mark.parametrize(("center_count", "stretch"), [(0, 1.0), (37, 0.5), (5, 1000.0)])
def test_kernel_expansions_agree(study_fit, new_matrix, shape, center_count, stretch):
    rng = np.random.default_rng(0)
    column_count = len(study_fit.model.predictor.encoder.columns)
    centers = rng.normal(size=(center_count, column_count))
    expansion = KernelExpansion(shape, np.full(column_count, stretch), centers, rng.normal(size=center_count), 0.3)
    assert_batch_equals_predictor(study_fit.model, new_matrix, expansion)


def test_networks_agree_without_units_and_in_saturation(study_fit, new_matrix):
    slopes = np.random.default_rng(0).normal(size=(len(study_fit.model.predictor.encoder.columns), 2))
    linear = TanhNetwork.from_linear_model(slopes[:, 0], 0.5)
    saturated = TanhNetwork(slopes * [1, 1e4], np.ones(2), np.ones(2), slopes[:, 0], 0.1, centre=0.2, reach=1.5)
    assert_batch_equals_predictor(study_fit.model, new_matrix, linear, saturated)


@pytest.mark.parametrize("depth", [1, 3, 4, 5, 7, 12])
def test_trees_agree_on_their_thresholds(study_fit, new_matrix, depth):
    model = study_fit.model
    forest = fit_forest(model, depth)
    # Each threshold becomes the midpoint of two adjacent singles, as in scikit-learn's exact trees.
    singles = forest.threshold.astype(np.float32)
    forest = replace(forest, threshold=singles + np.spacing(singles).astype(float) / 2)
    X = new_matrix.copy()
    for index, column in enumerate(model.predictor.encoder.columns):
        if column.warp and (forest.column == index).any():
            thresholds = np.random.default_rng(index).choice(forest.threshold[forest.column == index], 1000)
            X[:1000, column.source] = column.warp.inverse_transform(thresholds)
    assert_batch_equals_predictor(model, X, forest)


def test_a_large_table_scores_as_its_parts_do_with_any_number_of_workers(study_fit, study_table):
    columns = ["prediction", "low", "high"]
    repeat_count = MIN_BATCH_ROW_COUNT // len(study_table) + 1
    large_table = pd.concat([study_table[study_fit.model.feature_names]] * repeat_count)
    rows = predict.score(study_fit, large_table, jobs=1).rows[columns]
    expected = predict.score(study_fit, study_table).rows[columns]
    assert_allclose(rows, np.tile(expected, (repeat_count, 1)), rtol=0, atol=1e-9)
    assert_array_equal(predict.score(study_fit, large_table, jobs=2).rows[columns], rows)


@pytest.mark.parametrize("row_count", [1, 130])
def test_the_traversal_without_numba_gives_equal_sums(study_fit, new_matrix, row_count):
    forest = fit_forest(study_fit.model, 12)
    Z = study_fit.model.predictor.encoder.transform(new_matrix[:row_count])
    sums = np.zeros(row_count)
    arrays = forest.roots, forest.depths, forest.column, forest.threshold, forest.children, forest.value
    trees._evaluate_trees_with_numpy(Z, *arrays, sums)
    assert_array_equal(sums, forest(Z))


def test_scoring_a_small_table_imports_no_compiler_and_no_scipy_module(study_files):
    script = "import sys; from qoelab import cli; cli.run(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    command = [sys.executable, "-c", script, "predict", "score", study_files.model, study_files.table]
    modules = set(subprocess.run(command, capture_output=True, check=True, text=True).stderr.split())
    assert "qoelab.predict._api.score" in modules
    assert not modules & {"numba", "sklearn", "joblib", "scipy.stats", "scipy.linalg", "scipy.special", "matplotlib"}
