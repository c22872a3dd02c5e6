"""Labels, definitions, constraints and observed mediators, on simulated answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, sem
from qoelab.sem._algorithms.definitions import extract_definitions
from qoelab.sem._algorithms.expressions import Formula

SHORT_RUN = {"chains": 1, "draws": 300}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a*b.1", 6), ("-a^2+b.1", -1), ("(a-b.1)/2e-1", -5), ("sqrt(abs(a-b.1))*`c d`", 4), ("1.5", 1.5)],
)
def test_expressions_follow_the_precedence_of_r(text, expected):
    values = {"a": np.array([2.0]), "b.1": np.array([3.0]), "c d": np.array([4.0])}
    assert_allclose(Formula.from_text(text).evaluate_draws(values), expected)


@pytest.mark.parametrize("text", ["", "a+", "open(a)", "a[0]", "'a'", "a<b", "(" * 300 + "a" + ")" * 300, "a+" * 500])
def test_an_expression_that_is_not_arithmetic_is_refused(text):
    with pytest.raises(ValueError, match=r"expression|arithmetic"):
        Formula.from_text(text)


def test_definitions_are_functions_of_the_standardised_parameters(simulate_chain):
    model = """
        A =~ a1 + l*a2 + a3; B =~ b1 + b2 + b3; C =~ c1 + c2 + c3
        B ~ a*A + g*x; C ~ b*B + 0*A + c*A
        indirect := a*b; total := c + indirect; covariate := g; loading := l; root := sqrt(-b)
    """
    result = sem.fit(simulate_chain(200), model=model, **SHORT_RUN)
    effects = result.effects.set_index(["from", "to", "effect"])["std"]
    indirect = effects["A", "C", "indirect"]
    expected = [indirect, indirect, effects["x", "B", "direct"], result.loadings["std"][1], np.nan]
    assert_allclose(result.defined["std"], expected)
    assert result.to_dict()["defined"][0]["expression"] == "a*b"


def test_constraints_hold_in_the_units_of_the_columns(simulate_chain):
    answers = simulate_chain(200)
    model = """
        A =~ l*a1 + l*a2 + a3; B =~ b1 + m*b2 + n*b3; C =~ c1 + c2 + 6*c3
        B ~ p*A + 0.1*x; C ~ q*B; p == q; n == -1*m
    """
    draws = sem.fit(answers, model=model, **SHORT_RUN).posteriors[""].draws
    loadings = draws.loadings.sum(axis=2)
    a_unit, b_unit, c_unit = loadings[:, [0, 3, 6]].T
    assert_allclose(loadings[:, 1], a_unit)
    assert_allclose(loadings[:, 5], -loadings[:, 4])
    assert_allclose(loadings[:, 8] * answers["c3"].std(ddof=0) / draws.thresholds[:, 8, 2] / c_unit, 6)
    assert_allclose(draws.paths[:, 1, 3] * b_unit / answers["x"].std(ddof=0), 0.1)
    assert_allclose(draws.paths[:, 1, 0] * b_unit / a_unit, draws.paths[:, 2, 1] * c_unit / b_unit)
    assert loadings.std(axis=0).min() > 0.03


def test_equal_loadings_identify_a_construct_with_two_items(simulate_chain):
    result = sem.fit(simulate_chain(500), model="A =~ 1*a1 + 1*a2", **SHORT_RUN)
    assert_allclose(result.loadings["std"], 0.8, atol=0.05)
    assert np.isnan(result.fit_indices.cfi)


def test_fixed_loadings_with_a_fixed_variance_are_standardised_by_the_error_variance(simulate_chain):
    result = sem.fit(simulate_chain(100), model="A =~ 1*a1 + 0.5*a2 + 2*a3; A ~~ 4*A", **SHORT_RUN)
    assert_allclose(result.loadings["std"], np.array([2, 1, 4]) / np.sqrt([5, 2, 17]))
    assert result.convergence.rhat == 1
    assert [plot.key for plot in result.build_content().plots] == ["diagram", "loadings"]


def test_a_constrained_model_is_not_equivalent_to_the_free_one(simulate_chain):
    models = ["A =~ a1 + a2 + a3", "A =~ a1 + -1*a2 + a3"]
    result = sem.compare(simulate_chain(200), model=models, **SHORT_RUN)
    assert result.models[["model", "verdict"]].to_numpy().tolist() == [["model 1", "best"], ["model 2", "worse"]]


@pytest.mark.parametrize("is_ordinal", [True, False])
def test_an_observed_mediator_carries_an_indirect_effect(is_ordinal, tmp_path):
    rng = np.random.default_rng(0)
    delay, mediator_residuals, residuals = rng.standard_normal((3, 600))
    mediator = 0.6 * delay + 0.8 * mediator_residuals
    scores = 0.5 * mediator - 0.3 * delay + np.sqrt(0.84) * residuals
    answers = pd.DataFrame({f"y{index}": 0.8 * scores + 0.6 * rng.standard_normal(600) for index in range(3)})
    answers = answers.assign(delay=delay, mos=np.digitize(mediator, [-1, 0, 1]) if is_ordinal else 50 + 9 * mediator)
    model = "Y =~ y0 + y1 + y2; mos ~ a*delay; Y ~ b*mos + delay; indirect := a*b"
    result = sem.fit(answers, model=model, **SHORT_RUN)
    paths = result.paths.set_index(["from", "to"])["std"]
    assert_allclose(paths[[("delay", "mos"), ("mos", "Y"), ("delay", "Y")]], [0.6, 0.5, -0.3], atol=0.1)
    assert result.defined["std"][0] == pytest.approx(0.3, abs=0.07)
    assert result.loadings["item"].tolist() == ["y0", "y1", "y2"]
    assert result.criteria.srmr < 0.03
    result.save(tmp_path / "model.qoe")
    cells = sem.predict(tmp_path / "model.qoe", answers, hide="mos").cells
    assert cells["prediction"].corr(cells["actual"]) > 0.55


def test_a_definition_cannot_refer_to_a_covariate_with_several_contrasts(simulate_chain):
    answers = simulate_chain(30).assign(codec=["av1", "vp9", "hevc"] * 10)
    with pytest.raises(InputError, match="'codec'"):
        sem.fit(answers, model="A =~ a1 + a2 + a3; A ~ b*codec; twice := 2*b")


def test_simulate_refuses_a_constraint_that_it_would_ignore():
    with pytest.raises(InputError, match="line 2"):
        sem.simulate(model="A =~ a1 + a2 + a3; B =~ b1 + b2 + b3\nB ~ 0.5*A")


def test_equal_variances_and_a_zero_constraint_hold(simulate_chain):
    model = """
        A =~ a1 + a2 + a3; B =~ b1 + b2 + b3; C =~ c1 + p*c2 + c3
        A ~~ v*A; B ~~ v*B; C ~ a*A + b*B; a == 0; b - p == 0
    """
    result = sem.fit(simulate_chain(100), model=model, chains=1, draws=50)
    draws = result.posteriors[""].draws
    a_unit, b_unit, c_unit, c2_loading = draws.loadings.sum(axis=2)[:, [0, 3, 6, 7]].T
    assert_allclose(a_unit, b_unit)
    assert result.paths["from"].tolist() == ["B"]
    assert_allclose(draws.paths[:, 2, 1] * c_unit / b_unit, c2_loading / c_unit)


@pytest.mark.parametrize("structure", ["CFA", "Ex.f3", "1F-CFA"])
def test_a_named_structure_keeps_equal_loadings(simulate_chain, structure):
    model = "A =~ a1 + l*a2 + l*a3; B =~ b1 + b2 + b3; C =~ c1 + c2 + c3; C ~ A + B"
    loadings = sem.fit(simulate_chain(60), model=model, structure=structure, chains=1, draws=50).loadings["std"]
    assert loadings[1] == pytest.approx(loadings[2], abs=1e-12)


@pytest.mark.parametrize(
    ("function", "lines", "options", "reference"),
    [
        (sem.fit, "C ~ p*A + p*B", {"structure": "Ex.f3"}, "line 2"),
        (sem.fit, "C ~ p*A + B; twice := 2*p", {"structure": "CFA"}, "twice"),
        (sem.fit, "C ~ A + x + A:x", {"structure": "1F-CFA"}, "A:x"),
        (sem.compare, "C ~ 0.5*A + B", {}, "line 2"),
        (sem.direction, "C ~ p*A + p*B", {}, "line 2"),
        (sem.direction, "C ~ A + x + A:x", {}, "A:x"),
    ],
)
def test_a_reference_to_a_replaced_path_is_refused(simulate_chain, function, lines, options, reference):
    model = f"A =~ a1 + a2 + a3; B =~ b1 + b2 + b3; C =~ c1 + c2 + c3\n{lines}"
    with pytest.raises(InputError, match=reference):
        function(simulate_chain(60), model=model, **options)


def test_equal_loadings_of_a_highly_predictable_construct_give_a_proper_posterior():
    rng = np.random.default_rng(0)
    first_scores, residuals = rng.standard_normal((2, 100, 1))
    scores = np.hstack([first_scores, 0.97 * first_scores + 0.24 * residuals]).repeat(5, axis=1)
    columns = [f"{prefix}{number}" for prefix in "ab" for number in range(5)]
    answers = pd.DataFrame(scores + 0.7 * rng.standard_normal(scores.shape), columns=columns)
    model = """
        A =~ a0 + k*a1 + l*a2 + m*a3 + n*a4; B =~ b0 + k*b1 + l*b2 + m*b3 + n*b4
        B ~ A; a1 ~~ b1
    """
    result = sem.fit(answers, model=model, **SHORT_RUN)
    assert result.paths["ci_low"][0] < 0.97 < result.paths["ci_high"][0]
    assert np.median(result.posteriors[""].draws.paths[:, 1, 0]) < 20


def test_a_constraint_on_an_ordinal_item_with_a_residual_covariance_is_refused(simulate_chain):
    with pytest.raises(InputError) as error:
        sem.fit(simulate_chain(50), model="A =~ a1 + l*a2 + a3; B =~ b1 + l*b2 + b3; a2 ~~ b2", **SHORT_RUN)
    assert "continuous" in error.value.parameters


def test_a_path_model_without_constructs_agrees_with_least_squares():
    rng = np.random.default_rng(0)
    x, mediator_errors, outcome_errors = rng.standard_normal((3, 200))
    answers = pd.DataFrame({"x": x, "m": 0.4 * x + mediator_errors})
    answers["y"] = 0.4 * answers["m"] - 0.1 * x + outcome_errors
    model = 'm ~ label("a")*x; y ~ b*m + start(0)*x + c*x; share := a*b/(a*b + c); percent := 100*share'
    result = sem.fit(answers, model=model, **SHORT_RUN)
    standardised = (answers - answers.mean()) / answers.std()
    outcome_paths = np.linalg.lstsq(standardised[["m", "x"]], standardised["y"])[0]
    paths = result.paths.set_index(["from", "to"])["std"]
    assert_allclose([paths["m", "y"], paths["x", "y"]], outcome_paths, atol=0.03)
    assert paths["x", "m"] == pytest.approx(answers["x"].corr(answers["m"]), abs=0.03)
    share_draws = extract_definitions(result.posteriors[""].draws).draws[:, 0]
    assert_allclose(result.defined["std"], np.median(share_draws) * np.array([1, 100]))
