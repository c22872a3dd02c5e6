"""Kernels against NumPy references, gradients against finite differences, and exports against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, lsq_linear
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import Matern
from sklearn.linear_model import Ridge

from qoelab.predict._algorithms.evaluation.calibration import compute_member_weights
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.learners import baselines, kernel_regression, marginal_likelihood, saturating_network
from qoelab.predict._algorithms.learners.booster import fit_booster
from qoelab.predict._algorithms.learners.encoder import MAX_TOTAL_INDICATOR_COUNT, Encoder, Warp
from qoelab.predict._algorithms.learners.predictor import EncodedData
from qoelab.predict._algorithms.learners.quasi_newton import minimize_bounded
from qoelab.predict._algorithms.learners.ridge import PENALTIES, fit_ridge_regression
from qoelab.predict._algorithms.training_data import TrainingData
from qoelab.predict._kernels.trees import grow_tree

MIN_LEAF_SIZE = 3
L2_PENALTY = 2.0


@pytest.fixture
def regression():
    """Ninety rows that are exact in single precision, their target, and a generator."""
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((90, 3)).astype(np.float32).astype(float)
    return Z, np.sin(2 * Z[:, 0]) + Z[:, 1] * Z[:, 2] / 2 + 0.1 * rng.standard_normal(90), rng


def fit_reference_tree(Z, y, cuts, signs, node=0, bounds=(-np.inf, np.inf), value=None):
    """Compute the fitted value of each row recursively."""
    value = y.sum() / (len(y) + L2_PENALTY) if value is None else value
    if node >= len(cuts):
        return np.full(len(y), value)
    splits = []
    for column, x in enumerate(Z.T):
        is_right = x > x.min() + cuts[node, column] * np.ptp(x)
        masks = (~is_right, is_right)
        left, right = (np.clip(y[mask].sum() / (mask.sum() + L2_PENALTY), *bounds) for mask in masks)
        if min(mask.sum() for mask in masks) >= MIN_LEAF_SIZE and signs[column] * (right - left) >= 0:
            loss = np.sum((y - np.where(is_right, right, left)) ** 2) + L2_PENALTY * (left**2 + right**2)
            splits.append((loss, signs[column], masks, (left, right)))
    if not splits:
        return fit_reference_tree(Z, y, cuts, signs, 2 * node + 1, bounds, value)
    _, sign, masks, values = min(splits, key=lambda split: split[0])
    midpoint = sum(values) / 2
    child_bounds = [(bounds[0], midpoint), (midpoint, bounds[1])][::sign] if sign else [bounds] * 2
    fitted_values = np.empty(len(y))
    for side, mask in enumerate(masks):
        child = 2 * node + 1 + side
        fitted_values[mask] = fit_reference_tree(Z[mask], y[mask], cuts, signs, child, child_bounds[side], values[side])
    return fitted_values


@pytest.mark.parametrize("signs", [(0, 0, 0), (1, 0, -1), (-1, 1, 1)])
def test_grow_tree_matches_numpy_reference(regression, signs):
    Z, y, rng = regression
    for _ in range(10):
        cuts = rng.random((15, 3)) / 0.7
        rows = rng.integers(90, size=70, dtype=np.uint32)
        columns = np.zeros(31, np.uint32)
        thresholds, values = np.zeros((2, 31))
        grow_tree(Z, y, rows, cuts, np.array(signs, float), MIN_LEAF_SIZE, L2_PENALTY, columns, thresholds, values)
        nodes = np.zeros(70, int)
        for _ in range(4):
            nodes = 2 * nodes + 1 + (Z[rows, columns[nodes]] > thresholds[nodes])
        assert_allclose(values[nodes], fit_reference_tree(Z[rows], y[rows], cuts, signs), atol=1e-12)


def test_tree_evaluation_matches_numpy_reference(regression):
    Z, y, rng = regression
    trees = fit_booster(Z, y, np.zeros(3), rng)
    nodes = np.tile(trees.roots, (len(Z), 1))
    for _ in range(trees.depths.max()):
        is_right = np.take_along_axis(Z, trees.column[nodes], 1) > trees.threshold[nodes]
        nodes = trees.children[nodes, is_right.astype(int)]
    assert_allclose(trees(Z), trees.value[nodes].sum(axis=1), atol=1e-12)


def assert_gradient_is_correct(compute_loss, point, *arguments):
    expected = approx_fprime(point, lambda parameters: compute_loss(parameters, *arguments)[0], 1e-6)
    assert_allclose(compute_loss(point, *arguments)[1], expected, rtol=1e-3, atol=1e-3)


def test_marginal_likelihood_matches_scipy_and_finite_differences(regression):
    Z, y, rng = regression
    group_ids = np.arange(90) % 6
    is_same_group = group_ids[:, None] == group_ids
    posterior = marginal_likelihood.HyperparameterPosterior(Z, y, group_ids)
    lengths = np.exp(posterior.prior_means[:3])
    signal, group_function, group_offset, noise = np.exp(posterior.prior_means[3:])
    covariance = Matern(np.sqrt(5) * lengths, nu=2.5)(Z) * (signal + group_function * is_same_group)
    covariance += group_offset * is_same_group + 0.3 + noise * np.eye(90)
    expected = -multivariate_normal(cov=covariance).logpdf(y) - 45 * np.log(2 * np.pi)
    assert_allclose(posterior.evaluate_loss(posterior.prior_means).loss, expected, atol=0.02)  # the jitter differs

    point = rng.normal(0, 0.5, 7)
    assert_gradient_is_correct(posterior.evaluate_loss, point)
    single = marginal_likelihood.HyperparameterPosterior(Z.astype(np.float32), y.astype(np.float32), group_ids)
    assert_allclose(single.evaluate_loss(point).gradient, posterior.evaluate_loss(point).gradient, atol=0.01)


def test_hyperparameters_recover_the_variances_and_the_irrelevant_columns():
    rng = np.random.default_rng(0)
    Z = rng.standard_normal((256, 4))
    group_ids = np.arange(256) % 64
    y = np.sin(2 * Z[:, 0]) + rng.normal(0, 0.4, 64)[group_ids] + rng.normal(0, 0.2, 256)
    inverse_lengths, variances = marginal_likelihood.estimate_hyperparameters(Z, y, group_ids)
    assert inverse_lengths[0] > 10 * inverse_lengths[1:].max()
    assert_allclose([variances.group_offset, variances.noise], [0.4**2, 0.2**2], rtol=0.35)


@pytest.mark.parametrize("seed", range(4))
def test_bounded_minimum_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((40, 15)) * rng.uniform(0.3, 3, 15)
    y = design @ rng.standard_normal(15)
    bounds = (rng.choice([-np.inf, 0], 15), rng.choice([0.5, np.inf], 15))

    def compute_loss(point):
        errors = design @ point - y
        return errors @ errors / 2, errors @ design

    minimum = minimize_bounded(compute_loss, np.zeros(15), bounds, max_iteration_count=200, tolerance=1e-12)
    assert_allclose(minimum, lsq_linear(design, y, bounds, method="bvls").x, atol=1e-4)


def test_network_gradient_matches_finite_differences(regression):
    Z, y, rng = regression
    size = (saturating_network.UNIT_COUNT + 1) * 4 + saturating_network.UNIT_COUNT
    design = np.vstack([Z.T, np.ones(90)])
    point = rng.normal(0, 0.3, size)
    assert_gradient_is_correct(saturating_network.compute_loss, point, design, y, 2.0, rng.random(size))


@pytest.mark.parametrize("correlation", [0, 0.4])
def test_gaussian_process_is_exact_if_every_row_is_a_center(regression, correlation):
    Z, y, rng = regression
    new_rows = rng.standard_normal((20, 3))
    group_ids = rng.integers(7, size=90)
    noise = 0.1 * ((1 - correlation) * np.eye(90) + correlation * (group_ids[:, None] == group_ids))
    matern = Matern(np.sqrt(5) / 2, nu=2.5)
    expected = (matern(new_rows, Z) + 0.3) @ np.linalg.solve(matern(Z) + 0.3 + noise, y)
    basis = kernel_regression.KernelBasis("matern52", np.full(3, 2.0), Z, offset_precision=1 / 0.3)
    expansion = basis.create_expansion(basis.solve_correlated_weights(Z, y, group_ids, 0.1, correlation))
    assert_allclose(expansion(new_rows), expected, atol=1e-4)


def test_ridge_regression_matches_scikit_learn_and_shrinks_noise_more_than_signal(regression):
    Z, y, rng = regression
    selected_penalties = []
    for target in (Z @ [1, -2, 0.5] + 0.1 * y, rng.standard_normal(len(Z))):
        centered = target - target.mean()
        predictions = fit_ridge_regression(Z, centered)(Z)
        selected_penalties += [
            penalty for penalty in PENALTIES if np.allclose(Ridge(penalty).fit(Z, centered).predict(Z), predictions)
        ]
    signal_penalty, noise_penalty = selected_penalties
    assert signal_penalty < 1 < 100 < noise_penalty


def test_member_weights_fall_with_the_error_and_resist_one_unusual_group():
    group_ids = np.arange(80) // 10 * 3
    weights = compute_member_weights(np.array([[1.0], [1.1**2]]).repeat(80, axis=1), group_ids)
    assert weights[1] / weights[0] == pytest.approx(0.2, abs=0.02)
    squared_errors = np.array([np.where(group_ids == 0, 9, 1.0), np.full(80, 1.8)])
    assert squared_errors[0].mean() > squared_errors[1].mean()
    assert compute_member_weights(squared_errors, group_ids)[0] > 0.7


def test_smooth_regression_resists_outliers(regression):
    Z, _, rng = regression
    expected = Z[:, 0] - Z[:, 1] * Z[:, 2] / 4
    y = expected + np.where(np.arange(90) < 6, 4 * (-1) ** np.arange(90), 0)
    data = EncodedData(Z, y, np.arange(90), (-9, 9), np.zeros(3))
    errors = kernel_regression.fit_smooth_regression(data, np.ones(3), rng)(Z) - expected
    assert np.median(np.abs(errors)) < 0.1


@pytest.mark.parametrize(
    "name", ["ridge", "svr", "random-forest", "extra-trees", "hist-gradient-boosting", "mlp", "gaussian-process"]
)
def test_exported_arrays_predict_as_scikit_learn_does(regression, name):
    Z, y, rng = regression
    data = EncodedData(Z[:60], y[:60], np.arange(60) % 2, (-3, 3), np.zeros(3))
    estimator = baselines.tune_estimator(name, data, rng)
    member = baselines.export_estimator(estimator)
    member.check(3)
    assert_allclose(member(Z), estimator.predict(Z), atol=1e-9)


@pytest.mark.parametrize("skew", [np.exp, np.negative, lambda z: 1 - np.exp(z) / 50])
def test_warp_is_increasing_standardizing_and_invertible(skew):
    x = np.sort(skew(np.random.default_rng(1).standard_normal(300)))
    warp = Warp.fit(x)
    z = warp.transform(x)
    assert (np.diff(z) > 0).all()
    assert_allclose([z.mean(), z.std()], [0, 1], atol=1e-9)
    assert_allclose(warp.inverse_transform(z), x, atol=1e-9)


def test_rare_levels_of_many_categories_need_no_imputation():
    """Imputation inverts a matrix for each row, whose cost grows with the cube of the number of categories."""
    X = np.random.default_rng(0).integers(40, size=(400, 30)).astype(float)
    features = tuple(Feature(f"c{index}", levels=tuple(map(str, range(40)))) for index in range(30))
    encoder = Encoder.fit(TrainingData(X, np.zeros(400), np.arange(400), features, (1, 5)))
    assert len(encoder.columns) == MAX_TOTAL_INDICATOR_COUNT
    X[0, 0] = -1  # a level that training did not have
    variance = encoder.transform_with_variance(X, np.eye(len(encoder.columns)))[1]
    assert np.flatnonzero(variance).tolist() == [0]
