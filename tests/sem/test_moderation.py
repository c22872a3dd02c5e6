"""Interactions of a covariate with another or with a construct, on simulated answers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, sem

MEASUREMENT = "Y =~ y0 + y1 + y2\n"


@pytest.fixture(scope="module")
def moderated_answers():
    """The standardised slope of delay is -0.1 for novices and -0.7 for experts."""
    rng = np.random.default_rng(0)
    delay, residuals = rng.standard_normal((2, 800))
    expertise = np.tile([-1, 1], 400)
    scores = -0.4 * delay + 0.2 * expertise - 0.3 * delay * expertise + np.sqrt(0.71) * residuals
    answers = pd.DataFrame({f"y{index}": 0.8 * scores + 0.6 * rng.standard_normal(800) for index in range(3)})
    return answers.assign(Delay=200 + 50 * delay, age=40 + 9 * expertise, role=["novice", "expert"] * 400)


@pytest.mark.parametrize("moderator", ["age", "role"])
def test_an_interaction_and_its_simple_slopes_are_recovered(moderated_answers, moderator, tmp_path):
    model = MEASUREMENT + f"Y ~ b*delay + {moderator} + m*delay:{moderator}; low := b - m; high := b + m"
    result = sem.fit(moderated_answers, model=model, chains=1, draws=150)
    assert_allclose(result.paths["std"], [-0.4, 0.2, -0.3], atol=0.07)
    assert_allclose(result.defined["std"], [-0.1, -0.7], atol=0.1)
    assert_allclose(result.slopes["std"], result.defined["std"])
    result.save(tmp_path / "model.qoe")
    cells = sem.predict(tmp_path / "model.qoe", moderated_answers, hide="Y").cells
    assert cells["prediction"].corr(cells["actual"]) == pytest.approx(0.8 * np.sqrt(0.29), abs=0.05)


@pytest.mark.parametrize(
    "line",
    [
        "Y ~ delay + delay:age",
        "Y ~ delay + age + delay:age:role",
        "Y ~ delay + delay:y0",
        "Y ~ 0.1*delay + age + delay:age",
        "Y =~ delay:age",
    ],
)
def test_an_unsupported_interaction_is_refused_with_its_line(moderated_answers, line):
    with pytest.raises(InputError, match=r"line 2: .* supported"):
        sem.fit(moderated_answers, model=MEASUREMENT + line)


def simulate_moderated_mediation(moderator, rng):
    """X acts on M with the slope ``0.5 + 0.3 * moderator``, and M on Y with 0.6. All have unit variance."""
    x_scores, m_residuals, y_residuals = rng.standard_normal((3, len(moderator)))
    m_scores = (0.5 + 0.3 * moderator) * x_scores + 0.2 * moderator + np.sqrt(0.62) * m_residuals
    scores = {"x": x_scores, "m": m_scores, "y": 0.6 * m_scores + 0.8 * y_residuals}
    items = {
        f"{name}{index}": np.digitize(0.8 * score + rng.normal(0, 0.6, len(score)), [-1.2, -0.4, 0.4, 1.2])
        for name, score in scores.items()
        for index in range(3)
    }
    return pd.DataFrame(items).assign(mos=np.digitize(m_scores, [-1.2, -0.4, 0.4, 1.2]))


def test_a_numeric_column_moderates_an_indirect_effect():
    rng = np.random.default_rng(0)
    moderator = rng.standard_normal(1000)
    answers = simulate_moderated_mediation(moderator, rng).assign(age=40 + 10 * moderator)
    model = """
        X =~ x0 + x1 + x2; M =~ m0 + m1 + m2; Y =~ y0 + y1 + y2
        M ~ a*X + age + m*X:age; Y ~ b*M
        index := m*b; high := a + m
    """
    result = sem.fit(answers, model=model, chains=1, draws=300)
    paths = result.paths.set_index("from")["std"]
    assert_allclose(paths[["X", "age", "X:age", "M"]], [0.5, 0.2, 0.3, 0.6], atol=0.07)
    assert_allclose(result.defined["std"], [0.18, 0.8], atol=0.08)
    assert_allclose(result.slopes["at"].astype(float), [30, 40, 50], atol=1)
    assert result.slopes["std"][2] == pytest.approx(result.defined["std"][1])
    assert_allclose(result.loadings["std"], 0.8, atol=0.05)
    assert result.criteria.parameters == pytest.approx(49, abs=7)  # 9 loadings, 36 thresholds and 4 paths
    assert 0.05 < result.criteria.ppp < 0.95


def test_two_levels_moderate_the_path_of_a_reversed_construct_to_an_observed_outcome(qoe):
    rng = np.random.default_rng(1)
    is_expert = np.arange(900) % 4 == 1
    moderator = (is_expert - is_expert.mean()) / is_expert.std()
    answers = simulate_moderated_mediation(moderator, rng).assign(role=np.where(is_expert, "expert", "novice"))
    answers.assign(x0=-answers["x0"]).to_csv("answers.csv", index=False)
    Path("model.lav").write_text("X =~ x0 + x1 + x2; mos ~ X + role + role:X")
    data = qoe("sem", "fit", "answers.csv", "--model", "model.lav", "--chains", 2, "--draws", 150, "--json").json
    assert data["paths"][2]["from"] == "role=expert vs novice:X"
    slopes = {row["at"]: -row["std"] for row in data["slopes"]}
    expected = {"novice": 0.5 + 0.3 * moderator.min(), "expert": 0.5 + 0.3 * moderator.max()}
    assert slopes == pytest.approx(expected, abs=0.12)
