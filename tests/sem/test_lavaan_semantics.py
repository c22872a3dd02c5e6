"""A model text has the parameters that lavaan gives it, or is refused."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, open_table, sem
from qoelab.sem._algorithms.parameter_table import apply_lavaan_defaults
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._readers.names import resolve_model_names
from qoelab.sem._readers.syntax import read_model

THREE_CONSTRUCTS = "X =~ x1 + x2 + x3\nM =~ m1 + m2 + m3\nY =~ y1 + y2 + y3\n"
SHORT_RUN = {"chains": 1, "draws": 400}
CONSTRAINT_COUNTS = {"equal_by_label": 2, "equal_by_constraint": 1, "label_on_marker": 1}


@pytest.fixture(scope="module")
def reference_models(shared):
    """The parameter tables of lavaan 0.6-14."""
    models = json.loads((shared / "expected/analysis/lavaan_defaults.json").read_text())["models"]
    assert len(models) == 27
    return models


def list_directed_edges(parameter_names):
    """List (cause, effect) for the loadings and regressions among names such as ``Y ~ X``."""
    rows = [name.split() for name in parameter_names]
    return {(lhs, rhs) if operator == "=~" else (rhs, lhs) for lhs, operator, rhs in rows if operator != "~~"}


def list_structure_edges(structure):
    causes = dict(enumerate(structure.constructs)) | dict(enumerate(structure.covariates, structure.latent_count))
    loadings = np.argwhere(structure.reported_loading_mask)
    edges = {(causes[construct], structure.items[item]) for item, construct in loadings}
    return edges | {(causes[cause], causes[effect]) for effect, cause in np.argwhere(structure.path_mask)}


def list_structure_covariances(structure):
    names = [*structure.constructs, *structure.items]
    return {" ~~ ".join(sorted([names[first], names[second]])) for first, second in structure.residual_pairs}


def simulate_indicators(rng, **scores):
    """Simulate three continuous indicators with loadings of 0.8 for each of the standardised `scores`."""
    return pd.DataFrame(
        {
            f"{prefix}{number}": 0.8 * score + 0.6 * rng.standard_normal(len(score))
            for prefix, score in scores.items()
            for number in (1, 2, 3)
        }
    )


def test_parameter_tables_match_lavaan(reference_models):
    for expected in reference_models:
        table = apply_lavaan_defaults(read_model(expected["model"]))
        parameters = {" ".join(parameter.key): parameter for parameter in table.parameters}
        actual = {
            "free": sorted(name for name, row in parameters.items() if row.fixed_value is None),
            "fixed": {name: row.fixed_value for name, row in parameters.items() if row.fixed_value is not None},
            "labels": {name: row.label for name, row in parameters.items() if row.label},
            "constraints": [str(row) for row in table.expressions if row.operator != ":="],
            "defined": {row.lhs: row.rhs for row in table.expressions if row.operator == ":="},
        }
        assert actual == {key: expected[key] for key in actual}, expected["name"]


def test_structures_have_lavaans_free_parameters(reference_models):
    for expected in reference_models:
        structure = build_structure(read_model(expected["model"]))
        # The sampler scales a construct by its residual variance, so the marker's loading is free instead.
        markers = [name for name, value in expected["fixed"].items() if value != 0]
        covariances = {name for name in expected["free"] if "~~" in name and name.split()[0] != name.split()[2]}
        assert list_structure_edges(structure) == list_directed_edges(expected["free"] + markers), expected["name"]
        assert list_structure_covariances(structure) == covariances, expected["name"]
        constraint_count = len(structure.constraints) - len(structure.mediators)
        assert constraint_count == CONSTRAINT_COUNTS.get(expected["name"], 0), expected["name"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("Y ~ X + M", {"M ~~ X"}),
        ("M + Y ~ X", {"M ~~ Y"}),
        ("M + Y ~ X; M ~~ 0*Y", set()),
        ("M ~ X; Y ~ X + 0*M", set()),
        ("M ~ X; Y ~ 0*X", {"M ~~ Y"}),
        ("M ~ X; Y ~ M; mos ~ X", {"Y ~~ mos"}),
        ("M ~ X; Y ~ X + M; mos + pay ~ Y; pay ~ ~0*mos", set()),
        ("G =~ X + M + Y", set()),
    ],
)
def test_default_covariances_depend_on_each_variables_role(lines, expected):
    assert list_structure_covariances(build_structure(read_model(THREE_CONSTRUCTS + lines))) == expected


@pytest.mark.parametrize(
    "line",
    [
        "X ~~ 0.5*Y",
        "x1 ~~ v*x1; Y ~~ v*Y",
        "X ~~ r*Y + r*M",
        "Y ~ a*X + b*M; a + b == 1",
        "Y ~ a*X + b*M; a*b == 0",
        "Y ~ a*X; a == 1; a == 2",
        "Y ~ c(a, b)*X",
        "Y ~ X:M",
        "Y ~ x1",
        "Y ~ age; X ~~ age",
        "Y ~ age + delay; age ~~ 0*delay",
        "y1 ~ age",
        "y1 ~~ 0*y1",
        "y1 ~ 0*1",
        "y1 | t1",
        "C <~ a + b",
        "Y ~ a*X; d := max(a, 0)",
        "Y ~~ v*Y; d := 1 - v",
        "a > 0",
        "X ~~ age",
    ],
)
def test_unsupported_features_are_refused_with_their_line(line):
    with pytest.raises(InputError, match=r"line 4: .* supported"):
        build_structure(read_model(THREE_CONSTRUCTS + line))


def test_a_label_that_occurs_once_constrains_nothing():
    labelled = build_structure(read_model("A =~ a1 + l2*a2 + a3; B =~ NA*b1 + l*b1 + b2 + b3; B ~ beta*A"))
    assert labelled.has_same_masks(build_structure(read_model("A =~ a1 + a2 + a3; B =~ b1 + b2 + b3; B ~ A")))


def test_an_exact_column_name_is_not_taken_for_a_construct():
    table = open_table(pd.DataFrame(np.eye(7), columns=["s1", "s2", "s3", "q1", "q2", "q3", "stall"]))
    model = read_model("Stall =~ s1 + s2 + s3; Quality =~ q1 + q2 + q3; quality ~ stall")
    assert ("stall", "Quality") in list_structure_edges(build_structure(resolve_model_names(model, table)))


@pytest.mark.parametrize("outcomes", [["mos", "pay"], ["mos", "pay", "stay"]])
def test_observed_outcomes_have_correlated_residuals(outcomes):
    rng = np.random.default_rng(0)
    score, common_error = rng.standard_normal((2, 1000))
    answers = simulate_indicators(rng, x=score)
    for outcome in outcomes:
        error = np.sqrt(0.7) * common_error + np.sqrt(0.3) * rng.standard_normal(1000)
        answers[outcome] = 0.4 * score + np.sqrt(0.84) * error
    result = sem.fit(answers, model=f"{' + '.join(outcomes)} ~ X; X =~ x1 + x2 + x3", **SHORT_RUN)
    assert_allclose(result.loadings["std"], [0.8] * 3 + [0.4] * len(outcomes), atol=0.07)
    assert_allclose(result.residual_correlations["std"], [0.7] * (2 * len(outcomes) - 3), atol=0.05)
    assert result.constructs["value"][0] == pytest.approx(2.4**2 / (2.4**2 + 3 * 0.36), abs=0.03)


def test_an_observed_and_a_latent_outcome_have_correlated_residuals():
    rng = np.random.default_rng(0)
    score = rng.standard_normal(1000)
    errors = rng.multivariate_normal([0, 0], [[1, -0.6], [-0.6, 1]], 1000).T
    latent_outcome, mos = 0.5 * score + np.sqrt(0.75) * errors
    answers = simulate_indicators(rng, x=score, y=latent_outcome).assign(mos=mos)
    result = sem.fit(answers, model="X =~ x1 + x2 + x3; Y =~ y1 + y2 + y3; Y + mos ~ X", **SHORT_RUN)
    assert result.residual_correlations[["a", "b"]].to_numpy().tolist() == [["Y", "mos"]]
    assert_allclose([*result.paths["std"], *result.residual_correlations["std"]], [0.5, -0.6], atol=0.07)
    assert result.criteria.srmr < 0.03


def test_a_negative_cross_loading_does_not_reverse_a_construct():
    rng = np.random.default_rng(0)
    first, second = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 400).T
    answers = simulate_indicators(rng, x=first, y=second)
    answers["x3"] -= 0.4 * second
    result = sem.fit(answers, model="X =~ x1 + x2 + x3; Y =~ y1 + y2 + y3 + x3; Y ~ X", **SHORT_RUN)
    assert result.paths["std"][0] == pytest.approx(0.5, abs=0.12)
