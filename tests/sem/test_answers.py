"""Reading of items and covariates, including the exports of survey tools."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from qoelab import InputError, sem
from qoelab.sem._options import AnswerOptions
from qoelab.sem._readers.questionnaire import open_answers, read_questionnaire

ITEMS = ["z1", "z2", "z3", "z4"]
MODEL = "A =~ z1 + z2 + z3 + z4"
MINIMAL_RUN = {"chains": 1, "draws": 50}


def read_encoded_answers(source, model=MODEL):
    return read_questionnaire(open_answers(source), model, AnswerOptions()).study.answers


def set_cell(answers, row_index, value):
    """Replace one answer to z2."""
    return answers.assign(z2=answers["z2"].astype(float).astype(object).mask(answers.index == row_index, value))


@pytest.fixture(scope="module")
def complete_answers(simulated_answers):
    return simulated_answers[ITEMS].dropna().astype(int).reset_index(drop=True)


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        (["Strongly disagree", "disagree", "Neither agree nor disagree", "Agree", "Strongly Agree"], None),
        (["Bad", "Poor", "Fair", "Good", "Excellent"], None),
        (["1 - awful", "2", "3", "4", "5 (great)"], None),
        (["1 - Strongly disagree", "Disagree", "Neutral", "Agree", "5 - Strongly agree"], None),
        (["Poor", "Fair", "Good", "Very good", "Excellent"], None),
        (["Never", "Seldom", "Sometimes", "Often", "Very often"], None),
        (["nil", "bit", "some", "much", "all"], "nil,bit,some,much,all"),
        (["neg2", "neg1", "0", "1", "2"], {"neg1": -1, "neg2": -2}),
    ],
)
def test_text_answers_fit_like_their_numbers(simulated_answers, words, labels):
    numbers = simulated_answers[ITEMS]
    texts = numbers.map(lambda value: "6 - Don't know" if pd.isna(value) else words[int(value) - 1])
    expected = sem.fit(numbers, model=MODEL, labels=labels, **MINIMAL_RUN)
    assert_frame_equal(sem.fit(texts, model=MODEL, labels=labels, **MINIMAL_RUN).loadings, expected.loadings)


@pytest.mark.parametrize(
    ("corrupt", "message", "parameters"),
    [
        (lambda answers: answers.assign(z2=3), "'z2' is the same in every row", {}),
        (lambda answers: set_cell(answers, 4, 9), "'z2', row 5: 9 .* 1 to 5", {"missing": [9]}),
        (lambda answers: set_cell(answers, 4, "meh"), "'z2', row 5: 'meh'", {"missing": ["meh"]}),
        (lambda answers: answers.assign(z2=["meh", "wow"] * 105), "order of 'meh' and 'wow'", {}),
        (lambda answers: answers.rename(columns={"z3": "zz3"}), "line 1: .* no column 'z3'.* 'zz3'", {}),
        (lambda answers: set_cell(set_cell(answers, 4, 98), 5, 99), "row 5: 98", {"missing": [98, 99]}),
        (lambda answers: set_cell(answers, 4, 9).assign(z4=2 * answers["z4"]), "9 .* 1 to 5", {"missing": [9]}),
        (lambda answers: answers.head(6), "6 rows .* at least 10", {}),
    ],
)
def test_invalid_answers_are_refused(simulated_answers, corrupt, message, parameters):
    with pytest.raises(InputError, match=message) as error_info:
        sem.fit(corrupt(simulated_answers), model=MODEL)
    assert parameters.items() <= error_info.value.parameters.items()


def test_a_text_covariate_is_contrasted_with_its_first_level(simulated_answers):
    answers = simulated_answers.assign(site=["lab", "home", "bus"] * 70, age=np.arange(210.0))
    result = sem.fit(answers, model=f"{MODEL}; A ~ site + age", **MINIMAL_RUN)
    assert result.paths["from"].tolist() == ["site=home vs lab", "site=bus vs lab", "age"]
    assert result.to_dict()["covariates"] == ["site", "age"]
    with pytest.raises(InputError, match="row 1: 'Mars'"):
        sem.predict(result, answers.assign(site="Mars"))


def test_a_sentinel_in_a_covariate_is_refused(simulated_answers):
    ages = np.where(np.arange(210) == 3, -99, np.arange(210.0))
    with pytest.raises(InputError, match="'age', row 4: -99"):
        sem.fit(simulated_answers.assign(age=ages), model=f"{MODEL}; A ~ age")


def test_a_covariate_cannot_be_the_condition(simulated_answers):
    with pytest.raises(InputError) as error_info:
        sem.fit(simulated_answers, model=f"{MODEL}; A ~ condition", condition="condition")
    assert error_info.value.parameters == {"condition": "none"}


def test_an_item_may_have_the_name_of_its_construct(complete_answers):
    answers = complete_answers.rename(columns={"z1": "Trust"})
    assert_array_equal(read_encoded_answers(answers, "Trust =~ trust + z2 + z3 + z4"), complete_answers.T - 1)


def test_limesurvey_answer_codes_are_ordered_by_number(complete_answers, tmp_path):
    export = complete_answers.map("AO{:02}".format).rename(columns=lambda name: f"G1[SQ00{name[1]}]")
    export.insert(0, "lastpage", 1)
    export.insert(0, "id", export.index + 1)
    export.to_csv(tmp_path / "export.csv", index=False)
    model = "A =~ `G1[SQ001]` + `G1[SQ002]` + `G1[SQ003]` + `G1[SQ004]`"
    assert_array_equal(read_encoded_answers(tmp_path / "export.csv", model), complete_answers.T - 1)


def test_jspsych_items_are_the_keys_of_the_response(complete_answers, qoe, tmp_path):
    responses = [json.dumps(row) for row in complete_answers.to_dict("records")]
    export = pd.DataFrame({"rt": 1000, "response": responses, "trial_type": "survey-likert"})
    export.assign(subject_id=[f"p{index}" for index in export.index]).to_csv(tmp_path / "export.csv", index=False)
    assert_array_equal(read_encoded_answers(tmp_path / "export.csv"), complete_answers.T - 1)
    (tmp_path / "model.lav").write_text(MODEL)
    data = qoe("sem", "fit", "export.csv", "--model", "model.lav", "--chains", 1, "--draws", 50, "--json").json
    assert (data["n"], len(data["loadings"])) == (len(complete_answers), 4)
