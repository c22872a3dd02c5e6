"""The mixed model of `effects`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

from qoelab import ratings
from qoelab.core.notes import find_note
from qoelab.ratings._algorithms.mixed_model.design import build_fixed_design, build_random_intercepts
from qoelab.ratings._algorithms.mixed_model.equations import build_equations


def test_balanced_design_equals_repeated_measures_anova(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(2), subject_count=14, content_count=1)
    table["score"] += np.random.default_rng(3).normal(0, 6, (14, 6))[table["subject"], table["delay"] // 100 % 3]
    table["score"] += np.random.default_rng(4).normal(0, 6, (14, 2))[table["subject"], 1 * (table["codec"] == "av1")]
    table["score"] += 3 * table["subject"]
    result = ratings.effects(table, factors="codec,delay")
    cube = table["score"].to_numpy().reshape(14, 2, 3)
    for effect, effect_axes in (("codec", [1]), ("delay", [2]), ("codec:delay", [1, 2])):
        contrasts = cube
        for axis in (1, 2):
            axis_means = contrasts.mean(axis, keepdims=True)
            contrasts = contrasts - axis_means if axis in effect_axes else axis_means
        degrees = np.prod([cube.shape[axis] - 1 for axis in effect_axes])
        f_statistic = 14 * np.sum(contrasts.mean(0) ** 2) / np.sum(contrasts.var(0, ddof=1))
        test = result.effects.set_index("effect").loc[effect]
        assert_allclose(test[["f", "df", "df_error"]], [f_statistic, degrees, 13 * degrees], rtol=1e-3)
    assert_allclose(result.means["mean"][2:5], table.groupby("delay")["score"].mean())


def test_variances_maximize_restricted_likelihood(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(5), subject_count=6).sample(frac=0.8, random_state=0)
    variances = ratings.effects(table, factors=["codec", "delay"]).variances
    x = pd.get_dummies(table.groupby(["codec", "delay"]).ngroup()).to_numpy(float)
    y = table["score"].to_numpy()
    level_ids = [table.groupby(source.split(":")).ngroup().to_numpy() for source in variances["source"][:-1]]
    covariance_terms = np.array([ids[:, None] == ids for ids in [*level_ids, np.arange(len(y))]], dtype=float)

    def compute_deviance(term_variances):
        precision = np.linalg.inv(np.tensordot(term_variances, covariance_terms, 1))
        information = x.T @ precision @ x
        residuals = y - x @ np.linalg.solve(information, x.T @ precision @ y)
        return np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1] + residuals @ precision @ residuals

    bounds = [(1e-6, None)] * len(covariance_terms)
    optimum = optimize.minimize(compute_deviance, np.full(len(bounds), 8.0), bounds=bounds, tol=1e-12)
    assert compute_deviance(variances["sd"] ** 2) == pytest.approx(optimum.fun, abs=1e-3)


@pytest.mark.parametrize("groupings", [("subject", "content"), ("subject",), ("content",)])
def test_sparse_equations_match_dense_algebra(groupings):
    rng = np.random.default_rng(0)
    ids = {name: rng.integers(0, count, 300) for name, count in (("subject", 15), ("content", 9), ("a", 2), ("b", 3))}
    design = build_fixed_design({"a": ids["a"], "b": ids["b"]}, 2)
    group_ids = {name: ids[name] for name in groupings}
    terms = build_random_intercepts(group_ids, design)
    equations = build_equations(design.build_matrix(), group_ids, terms)
    ratios = rng.uniform(0.1, 2, len(terms))
    penalties = np.append(1 / ratios, 1)[equations.term_ids]
    penalties[equations.fixed_columns] = 0
    matrix = (equations.design_matrix.T @ equations.design_matrix).toarray() + np.diag(penalties)
    inverse = np.linalg.inv(matrix)

    # The kernels may reorder their sums.
    assert equations.factorize_matrix(ratios) == pytest.approx(np.linalg.slogdet(matrix)[1], rel=1e-10)
    assert_allclose(equations.solve_system(np.eye(len(matrix))), inverse, atol=1e-10)
    expected_degrees = equations.level_counts - equations.sum_by_term(inverse.diagonal()) / ratios
    assert_allclose(equations.compute_term_degrees(), expected_degrees, rtol=1e-10)


def test_false_positive_rate_holds_for_random_subjects_and_contents(simulate_experiment):
    rng = np.random.default_rng(6)
    null_results = [ratings.effects(simulate_experiment(rng, 6, 5, 0), factors="codec,delay") for _ in range(50)]
    assert np.mean([result.effects["p"] < 0.05 for result in null_results]) <= 0.09
    result = ratings.effects(simulate_experiment(rng, 12, 8, 1), factors="codec,delay")
    assert result.effects.set_index("effect").loc["codec:delay", "p"] < 0.05
    assert "The effect of codec depends on delay" in result.conclusion


def test_confounded_factors_get_no_test(simulate_experiment):
    table = simulate_experiment(np.random.default_rng(7))
    result = ratings.effects(
        table.assign(encoder=table["codec"] + "_lib"), factors="codec,encoder,delay", interactions=1
    )
    assert result.effects["p"].isna().tolist() == [True, True, False]
    assert find_note(result.notes, "ratings.confounded_effects").values["effects"] == ["codec", "encoder"]
