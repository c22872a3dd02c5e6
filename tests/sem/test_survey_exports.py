"""The exports of survey tools give the same study as a plain table. The answers are simulated."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from qoelab import InputError
from qoelab.sem._options import AnswerOptions
from qoelab.sem._readers.questionnaire import open_answers, read_questionnaire

AGREEMENT_LABELS = {
    "qualtrics": [
        "Strongly disagree",
        "Somewhat disagree",
        "Neither agree nor disagree",
        "Somewhat agree",
        "Strongly agree",
    ],
    "title_case": ["Strongly Disagree", "Disagree", "Neutral", "Agree", "Strongly Agree"],
    "numbered": ["1 - Not at all", "2", "3 - Moderately", "4", "5 - Very much"],
    "likelihood": [
        "Extremely unlikely",
        "Somewhat unlikely",
        "Neither likely nor unlikely",
        "Somewhat likely",
        "Extremely likely",
    ],
    "numbers": [1, 2, 3, 4, 5],
}


@pytest.fixture(scope="module")
def category_indices(simulate_chain):
    """Rows by items, from 0 to 4."""
    return simulate_chain(60)[["a1", "a2", "a3"]].to_numpy() + 2


def read_study(path, model):
    return read_questionnaire(open_answers(path), model, AnswerOptions()).study


def build_export(metadata, titles, cells):
    return pd.concat([pd.DataFrame(metadata, index=range(len(cells))), pd.DataFrame(cells, columns=titles)], axis=1)


@pytest.mark.parametrize("scale", AGREEMENT_LABELS)
def test_a_qualtrics_export_gives_its_answers_without_previews(category_indices, scale, write_file):
    cells = np.take(AGREEMENT_LABELS[scale], np.vstack([[0, 4, 0], category_indices]))
    preview, response = (1, 0) if scale == "numbers" else ("Survey Preview", "IP Address")
    metadata = {
        "StartDate": "2026-03-01 12:00:00",
        "EndDate": "2026-03-01 12:05:00",
        "Status": [preview] + [response] * len(category_indices),
        "Progress": 100,
        "ResponseId": [f"R_{index}" for index in range(len(cells))],
        "DistributionChannel": ["preview"] + ["anonymous"] * len(category_indices),
    }
    export = build_export(metadata, ["Q1_1", "Q1_2", "Q1_3"], cells)
    import_ids = [
        "startDate",
        "endDate",
        "status",
        "progress",
        "_recordId",
        "distributionChannel",
        "QID1_1",
        "QID1_2",
        "QID1_3",
    ]
    header_rows = [[f"Text of {name}" for name in export], [json.dumps({"ImportId": name}) for name in import_ids]]
    text = pd.concat([pd.DataFrame(header_rows, columns=export.columns), export]).to_csv(index=False)
    assert_array_equal(read_study(write_file(text), "A =~ Q1_1 + Q1_2 + Q1_3").answers.T, category_indices)


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    ("titles", "model"),
    [
        (["  Ease of Use ", "Comfort?  ", "Grip"], "A =~ ease_of_use + `Comfort?` + Grip"),
        (
            [f"Rate it  [{row}]" for row in ("Sound", "Video", "Delay")],
            "A =~ `Rate it  [Sound]` + `Rate it [Video]` + rate_it_delay",
        ),
    ],
)
def test_a_google_forms_export_gives_its_answers(category_indices, titles, model, separator, write_file):
    cells = np.take(AGREEMENT_LABELS["title_case"], category_indices)
    export = build_export({"Timestamp": "4/2/2026 13:23:40"}, titles, cells)
    assert_array_equal(
        read_study(write_file(export.to_csv(index=False, sep=separator)), model).answers.T, category_indices
    )


def test_a_question_that_a_form_repeats_is_ambiguous(category_indices, write_file):
    titles = ["Comfort", "Grip", "Ease"] * 2
    cells = 1 + np.hstack([category_indices, category_indices[::-1]])
    path = write_file(build_export({"Timestamp": "4/2/2026 13:23:40"}, titles, cells).to_csv(index=False))
    with pytest.raises(InputError, match="Comfort"):
        read_study(path, "A =~ Comfort + Grip + Ease")
