"""Kernels and approximations against NumPy, SciPy and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.optimize import approx_fprime

from qoelab.core.kernels import normal
from qoelab.sem._algorithms.hypotheses import compute_log_spherical_mean
from qoelab.sem._algorithms.polychoric import compute_answer_correlations, compute_hermite_coefficients
from qoelab.sem._algorithms.scores import MeasurementModel, draw_normal_scores
from qoelab.sem._algorithms.structure import compute_implied_covariance, compute_total_effects
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._kernels.inverse import invert_by_elimination
from qoelab.sem._kernels.probit import evaluate_probit_regression
from qoelab.sem._kernels.state import Strata
from qoelab.sem._kernels.structural import allocate_structure_workspace, compute_marginal_log_density
from qoelab.sem._readers.syntax import read_model


def test_the_normal_cdf_and_density_are_accurate_in_the_far_tail():
    for x in np.append(np.linspace(-19, 6, 301), 0.0039):
        assert_allclose(normal.compute_normal_cdf_pdf(x), [special.ndtr(x), stats.norm.pdf(x)], rtol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-1.0, 0.5), (2.0, 1e3), (-1e3, -9.0), (12.0, 12.2), (-3.0, -2.9)])
def test_truncated_normal_probabilities_and_quantiles_match_scipy(low, high):
    # Reflecting an interval in the upper tail avoids cancellation.
    expected = special.ndtr(-low) - special.ndtr(-high) if low > 0 else special.ndtr(high) - special.ndtr(low)
    assert normal.compute_interval_probability(low, high)[0] == pytest.approx(expected, rel=1e-5)
    probabilities = np.linspace(0.001, 0.999, 50)
    quantiles = [normal.sample_truncated_normal(low, high, probability) for probability in probabilities]
    assert_allclose(quantiles, stats.truncnorm.ppf(probabilities, low, high), atol=1e-5)


@pytest.mark.parametrize(
    ("category_count", "point"), [(4, np.array([0.5, -0.3, -0.8, 0.9, 1.1])), (0, np.array([0.5, -0.3, -0.8, 0.9]))]
)
def test_the_probit_likelihood_and_newton_step_match_numpy(category_count, point):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(50, 2))
    answers = rng.integers(4, size=50)

    def compute_log_density(point, prior_weight=0):
        slopes = point[:2]
        roots = point[3:]
        means = scores @ slopes
        if category_count:
            thresholds = np.cumsum([point[2], *roots**3])
            cumulative_probabilities = special.ndtr(np.array([-np.inf, *thresholds, np.inf]) - means[:, None])
            log_likelihood = np.log(np.diff(cumulative_probabilities)[range(50), answers])
        else:
            thresholds = np.array([point[2], roots[0] ** 3])
            log_likelihood = np.log(thresholds[1]) - (thresholds[1] * answers + thresholds[0] - means) ** 2 / 2
        log_prior = -(slopes @ slopes / 2**2 + thresholds @ thresholds / 2.5**2) / 2
        return log_likelihood.sum() + 2 * np.log(roots).sum() + prior_weight * log_prior

    thresholds = np.array([-1e3, 0, 0, 0, 1e3])
    gradient = np.empty(len(point))
    curvature = np.empty((len(point), len(point)))
    workspace = (np.empty((5, 5)), np.empty((2, 3)))
    log_density = evaluate_probit_regression(
        answers.astype(float),
        scores,
        scores.shape[1],
        category_count,
        point,
        thresholds,
        gradient,
        curvature,
        *workspace,
    )
    assert log_density == pytest.approx(compute_log_density(point))
    assert_allclose(gradient, approx_fprime(point, compute_log_density, 1e-7, 1), atol=1e-3)


def test_elimination_matches_numpy_and_detects_an_indefinite_matrix():
    root = np.random.default_rng(0).normal(size=(30, 40)) * 1e6
    matrix = root @ root.T
    inverse = np.empty_like(matrix)
    assert invert_by_elimination(matrix, inverse) == pytest.approx(np.linalg.slogdet(matrix).logabsdet / 2)
    assert_allclose(inverse @ matrix, np.eye(30), atol=1e-10)
    assert np.isnan(invert_by_elimination(np.array([[1.0, 2], [2, 1]]), np.empty((2, 2))))


def test_the_marginal_density_is_multivariate_normal_up_to_a_constant():
    model = "A =~ a + b + c; B =~ d + e + f; C =~ g + h + i + a; C ~ A + B + x + B:x"
    structure = build_structure(read_model(model))
    rng = np.random.default_rng(0)
    responses = rng.normal(size=(2, 10, 9))
    covariates = rng.normal(size=(2, 10, 2)) * [1, 0]
    strata = Strata(np.full(2, 10.0), np.array([[0, -1], [0, 0.5]]), structure.moderated_causes)
    differences = []
    for _ in range(3):
        loadings, paths, correlation = structure.draw_generic_parameters(rng)
        workspace = allocate_structure_workspace(paths, stratum_count=2)
        workspace.measurement_precision[:] = loadings.T @ loadings
        rows = np.concatenate([responses @ loadings, covariates], axis=2)
        workspace.sums_of_squares[:] = rows.mT @ rows
        expected = 0
        for stratum, moderator in enumerate([-1, 0.5]):
            stratum_paths = paths.copy()
            stratum_paths[2, 1] += moderator * paths[2, 4]
            means = covariates[stratum] @ (loadings @ compute_total_effects(stratum_paths) @ paths[:, 3:]).T
            covariance = loadings @ compute_implied_covariance(stratum_paths, correlation) @ loadings.T + np.eye(9)
            expected += stats.multivariate_normal(cov=covariance).logpdf(responses[stratum] - means).sum()
        differences.append(compute_marginal_log_density(paths, correlation, strata, workspace) - expected)
    assert_allclose(differences, differences[0])


@pytest.mark.parametrize("first_loading", [1.5, 12])
def test_expectation_propagation_matches_quadrature(first_loading):
    rng = np.random.default_rng(0)
    loadings = np.kron(np.eye(2), [[first_loading], [0.8], [-1.0]])
    thresholds = np.tile([-1e3, -0.7, 0.9, 1e3], (6, 1))
    measurement = MeasurementModel(np.full(6, 3), loadings, thresholds)
    means = np.zeros((40, 2))
    covariance = np.array([[1, 0.6], [0.6, 2.0]])
    answers = measurement.draw_answers(draw_normal_scores(means, covariance, rng), rng).T

    axis, spacing = np.linspace(-8, 8, 401, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    category_probabilities = np.diff(special.ndtr(thresholds - (grid @ loadings.T)[:, :, None]))
    likelihood = category_probabilities[:, range(6), answers.astype(int)].prod(axis=2).T
    joint_probabilities = likelihood * stats.multivariate_normal(cov=covariance).pdf(grid) * spacing**2
    marginal_probabilities = joint_probabilities.sum(axis=1)

    posterior = measurement.infer_scores(answers, means, covariance)
    assert_allclose(posterior.log_likelihood, np.log(marginal_probabilities), atol=0.03)
    assert_allclose(posterior.mean, joint_probabilities @ grid / marginal_probabilities[:, None], atol=0.03)


def test_the_hermite_series_gives_the_correlations_of_simulated_answers():
    rng = np.random.default_rng(0)
    category_counts = np.array([5, 2, 0, 4, 3, 3, 7, 3, 0])
    latent_correlations = 0.3 * np.eye(9) + 0.7
    answers = draw_normal_scores(np.zeros((200_000, 9)), latent_correlations, rng).T
    thresholds = np.tile([-1e3] + [1e3] * 7, (9, 1))
    for index in np.flatnonzero(category_counts):
        item_thresholds = np.sort(rng.normal(size=category_counts[index] - 1))
        thresholds[index, 1 : category_counts[index]] = item_thresholds
        answers[index] = np.searchsorted(item_thresholds, answers[index])
    coefficients = compute_hermite_coefficients(category_counts, thresholds)
    errors = compute_answer_correlations(coefficients, latent_correlations) - np.corrcoef(answers)
    assert_allclose(np.triu(errors, 1), 0, atol=0.01)


@pytest.mark.parametrize(("dimension", "concentration"), [(1, 5.0), (2, 0.0), (2, 3.0), (3, 40.0), (5, 8.0)])
def test_the_saddlepoint_approximation_matches_the_exact_spherical_mean(dimension, concentration):
    concentrations = np.append(np.zeros(dimension - 1), concentration)
    expected = np.log(special.hyp1f1(0.5, dimension / 2, concentration))
    assert compute_log_spherical_mean(concentrations[None])[0] == pytest.approx(expected, abs=0.25)
