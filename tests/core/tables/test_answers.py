"""Answers given as text."""

import numpy as np
import pandas as pd
import pytest

from qoelab import InputError, open_table
from qoelab.core.tables.answers import infer_label_scales, read_answer_values


def read_answers(cells, labels=None, missing=()):
    table = open_table(pd.DataFrame({"q": cells}), missing=missing)
    scales = infer_label_scales(table, ["q"], labels or {}, [])
    return read_answer_values(table, "q", scales.get("q", labels or {}))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5 - Excellent", "4", "Bad (1)", "2: poor"], [5, 4, 1, 2]),
        (["\u22123 much worse", "0 same", "+3 much better"], [-3, 0, 3]),
        (["Good", "bad", "Don't know"], [4, 1, np.nan]),
        (["Strongly agree", "Disagree", "Neutral"], [3, 1, 2]),
        (["AO02", "AO05", "AO03"], [2, 5, 3]),
    ],
)
def test_labels_with_known_values(cells, expected):
    np.testing.assert_array_equal(read_answers(cells), expected)


@pytest.mark.parametrize("template", ["{}neg", "neg{}", "{} neg", "{}-minus", "NEG_{}"])
def test_signed_codes_are_refused_with_working_labels(template):
    cells = [template.format(3), template.format(1), "0", "3"]
    with pytest.raises(InputError, match="row 1") as caught:
        read_answers(cells)
    assert read_answers(cells, caught.value.parameters["labels"]).tolist() == [-3, -1, 0, 3]


@pytest.mark.parametrize("cells", [["2 left", "0", "2 right"], ["Worse (1)", "0", "Better (1)"], ["3abc", "1", "2"]])
def test_number_that_its_text_qualifies_is_refused(cells):
    with pytest.raises(InputError, match="row 1") as caught:
        read_answers(cells)
    assert "labels" in caught.value.parameters


def test_declared_codes_apply_to_answers():
    np.testing.assert_array_equal(read_answers(["1", "0", "2", "pass"], missing=[0, "pass"]), [1, np.nan, 2, np.nan])
