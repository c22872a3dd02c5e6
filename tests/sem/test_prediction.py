"""Prediction of answers, and model files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from qoelab import InputError, sem
from qoelab.core.notes import find_note

STORED_DIRECTORY = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def prediction(default_fit, simulated_answers):
    return sem.predict(default_fit, simulated_answers, hide="f3")


def test_hidden_and_missing_answers_are_filled(prediction, simulated_answers):
    data = prediction.to_dict()
    assert data["rmse"] < 0.9 * simulated_answers["z11"].std()
    assert data["coverage"] > 0.88
    assert not prediction.filled.isna().any(axis=None)
    assert (prediction.filled["z1"] == simulated_answers["z1"]).all()


def test_a_saved_model_predicts_like_its_fit(prediction, default_fit, simulated_answers, tmp_path):
    default_fit.save(tmp_path / "model.qoe")
    assert_frame_equal(sem.predict(tmp_path / "model.qoe", simulated_answers, hide="f3").cells, prediction.cells)


def test_absent_items_are_predicted_in_an_unknown_condition(prediction, default_fit, simulated_answers):
    answers = simulated_answers.assign(condition="new").drop(columns=["z11", "z12", "z13", "z14", "z15"])
    result = sem.predict(default_fit, answers)
    assert np.corrcoef(result.filled["z11"], prediction.filled["z11"])[0, 1] > 0.97
    assert find_note(result.notes, "sem.unknown_conditions").values["row_count"] == 210


@pytest.mark.parametrize(("value", "scale"), [(0, (0, 5)), (6, (1, 6)), (9, (1, 9))])
def test_an_answer_off_the_fitted_scale_is_refused_unless_the_scale_is_stated(
    default_fit, simulated_answers, value, scale
):
    answers = simulated_answers.head(20).assign(z1=value)
    with pytest.raises(InputError, match=f"row 1: {value} ") as error_info:
        sem.predict(default_fit, answers)
    assert error_info.value.parameters == {"missing": [value], "scale": scale}
    assert sem.predict(default_fit, answers, scale=scale).notes[0].code == "sem.clipped_answers"


def test_a_category_that_only_other_items_used_counts_as_the_nearest(simulated_answers):
    training_answers = simulated_answers.assign(z1=simulated_answers["z1"].clip(lower=2))
    result = sem.fit(training_answers, model="A =~ z1 + z2 + z3", chains=1, draws=50)
    prediction = sem.predict(result, simulated_answers, hide="z3")
    assert find_note(prediction.notes, "sem.clipped_answers").values["columns"] == ["z1"]
    assert_frame_equal(prediction.cells, sem.predict(result, training_answers, hide="z3").cells)


def test_a_file_of_format_1_gives_its_stored_predictions():
    """The file and its predictions date from the release of the format."""
    expected = pd.read_csv(STORED_DIRECTORY / "format1_filled.csv")
    result = sem.predict(STORED_DIRECTORY / "format1.qoe", expected.drop(columns="z4"))
    assert_allclose(result.filled["z4"], expected["z4"], atol=1e-6)
