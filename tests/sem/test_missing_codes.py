"""Undeclared missing-value codes among the answers, and real scales that must not be mistaken for them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

from qoelab import InputError, open_table, sem

MODEL = "Quality =~ q1 + q2 + q3 + q4 + q5"
MINIMAL_RUN = {"model": MODEL, "chains": 1, "draws": 50}


def simulate_answers(low, high, skew=0.0):
    """Simulate 150 rows of five items with loadings of 0.8. The item q5 is reversed."""
    rng = np.random.default_rng(0)
    responses = 0.8 * rng.standard_normal((150, 1)) * [1, 1, 1, 1, -1] + 0.6 * rng.standard_normal((150, 5))
    thresholds = 1.4 * special.ndtri(np.linspace(0, 1, high - low + 2)[1:-1]) - skew
    return pd.DataFrame(low + np.searchsorted(thresholds, responses), columns=["q1", "q2", "q3", "q4", "q5"])


def insert_code(answers, code, fraction):
    return answers.mask(np.random.default_rng(1).random(answers.shape) < fraction, code)


@pytest.mark.parametrize("fraction", [0.02, 0.07, 0.25])
@pytest.mark.parametrize(("high", "code"), [(5, 0), (5, 6), (5, -1), (5, 9), (5, 99), (7, 0), (7, 8)])
def test_a_code_is_refused_at_any_frequency(high, code, fraction):
    with pytest.raises(InputError) as error_info:
        sem.fit(insert_code(simulate_answers(1, high), code, fraction), **MINIMAL_RUN)
    assert error_info.value.parameters["missing"] == [code]


def test_both_remedies_in_the_error_work():
    answers = insert_code(simulate_answers(1, 5), 0, 0.07)
    with pytest.raises(InputError) as error_info:
        sem.fit(answers, **MINIMAL_RUN)
    advice = error_info.value.parameters
    declared = sem.fit(open_table(answers, missing=advice["missing"]), model=MODEL, chains=1, draws=300)
    assert_allclose(declared.loadings["std"].abs(), 0.8, atol=0.12)
    assert sem.fit(answers, scale=advice["scale"], **MINIMAL_RUN).model.items[0].values == (0, 1, 2, 3, 4, 5)


@pytest.mark.parametrize("skew", [0, 0.7])
@pytest.mark.parametrize(("low", "high"), [(0, 10), (0, 5), (0, 4), (1, 6), (-3, 3)])
def test_a_real_scale_with_a_reversed_item_passes(low, high, skew):
    answers = simulate_answers(low, high, skew)
    items = sem.fit(answers, **MINIMAL_RUN).model.items
    assert [item.values[0] for item in items] == answers.min().tolist()


def test_an_answer_outside_the_stated_scale_is_refused():
    with pytest.raises(InputError) as error_info:
        sem.fit(simulate_answers(0, 5), scale=(1, 5), **MINIMAL_RUN)
    assert error_info.value.parameters == {"missing": [0], "scale": (0, 5)}
