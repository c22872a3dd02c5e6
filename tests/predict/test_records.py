"""Rows that are given as dicts have the values, notes and errors of the same rows in a table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from qoelab import InputError, open_table, predict

ROW = {"codec": "h264", "height": 1080, "bitrate_kbps": 3000.0, "stall_s": 0, "vmaf": np.float32(88.1), "psnr": 41}
OTHER_ROW = ROW | {"codec": " HEVC.", "vmaf": None, "stall_s": 600}
UNUSUAL_CELLS = [None, np.nan, pd.NA, np.inf, -999, -3.5, 1e31, 2**70, True, "", " ", "n/a", "12", "1,5", "2 s", "H264"]
ROWS = st.dictionaries(
    st.sampled_from([*ROW, "VMAF", "psnr ", "comment"]), st.sampled_from(UNUSUAL_CELLS) | st.floats(0, 5000), max_size=2
).map(lambda changes: ROW | changes)


def compute_outcome(model, source):
    """Return the rows and notes of `score`, or its error message."""
    try:
        scores = predict.score(model, source)
    except InputError as error:
        return str(error)
    assert_array_equal(model.predict(source), scores.rows["prediction"])
    return scores.rows.to_dict("list"), scores.notes, scores.origin.command


@given(st.lists(ROWS, min_size=1, max_size=3))
def test_every_form_equals_the_table(study_fit, rows):
    frame = pd.DataFrame(rows)
    expected = compute_outcome(study_fit.model, open_table(frame))
    columns = {name: [row.get(name) for row in rows] for name in frame}
    for source in (rows, frame, columns, *rows[: len(rows) == 1]):
        assert compute_outcome(study_fit.model, source) == expected


@pytest.mark.parametrize(
    ("name", "cells", "dtype"),
    [
        ("codec", ["h264", " HEVC", None, "av1", ""], "str"),
        ("codec", ["h264", None, "HEVC."], "category"),
        ("codec", ["h264", 12, None], object),
        ("height", [720, None], "Int64"),
        ("height", [720, None], "float32[pyarrow]"),
        ("height", [None], float),
        ("height", ["720", "1080p"], "str"),
        ("height", [720, np.inf, None], float),
        ("height", [720, -999, None], float),
        ("height", [720, -1e31], float),
        ("height", [True, False], bool),
    ],
)
def test_a_long_frame_equals_the_table(study_fit, name, cells, dtype):
    frame = pd.DataFrame(ROW | {name: pd.Series(cells * 100, dtype=dtype)})
    assert compute_outcome(study_fit.model, frame) == compute_outcome(study_fit.model, open_table(frame))


@pytest.mark.parametrize("rows", [[ROW], [OTHER_ROW], [ROW, ROW], [ROW, OTHER_ROW]])
def test_the_result_is_an_ordinary_frame_with_the_columns_of_the_input(study_fit, rows):
    scores = predict.score(study_fit, rows)
    assert_frame_equal(scores.rows, pd.DataFrame(scores.rows.to_dict("list")))
    assert_frame_equal(scores.scored, predict.score(study_fit, open_table(pd.DataFrame(rows))).scored)
    scores.rows.loc[0, ["row", "prediction", "outside"]] = 7, 2.5, "edited"
    scores.rows.columns.name = "edited"
    assert predict.score(study_fit, rows).rows.columns.name is None


def test_columns_may_be_arrays_and_scalars_are_repeated(study_fit):
    columns = ROW | {"bitrate_kbps": np.array([500, 3000.0]), "codec": ("hevc", "h264")}
    expected = study_fit.model.predict([ROW | {"bitrate_kbps": 500, "codec": "hevc"}, ROW])
    assert_array_equal(study_fit.model.predict(columns), expected)


def test_a_list_under_another_key_does_not_repeat_the_row(study_fit):
    assert predict.score(study_fit, ROW | {"tags": ["live", "sport"]}).scored["tags"].tolist() == ['["live", "sport"]']


def test_a_result_does_not_change_with_the_dict_that_was_scored(study_fit):
    row = dict(ROW)
    scores = predict.score(study_fit, row)
    row["height"] = 360
    assert scores.scored["height"].tolist() == [1080]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({}, "no rows"),
        ([], "no rows"),
        ({name: [] for name in ROW}, "no rows"),
        ({name: value for name, value in ROW.items() if name != "vmaf"}, "'vmaf'"),
        ({name: [value] for name, value in ROW.items()} | {"psnr": [40, 41]}, "'psnr'"),
        (ROW | {"vmaf": np.ones((2, 2))}, "one-dimensional"),
        ([ROW, [1, 2]], "row 2"),
        (ROW | {"vmaf": {"mean": 80}}, "'vmaf' is a dict"),
        (ROW | {"vmaf": pd.Series([80, 90]), "psnr": pd.Series([40, 41], index=[5, 6])}, "index of the Series 'vmaf'"),
        (ROW | {"vmaf": 10**400}, "'vmaf', row 1"),
        (ROW | {"stall_s": "300 ms"}, "in ms, and the model was trained on s"),
        (ROW | {"bitrate_kbps": "3 Mbit/s"}, "in mbps, and the model was trained on kbps"),
    ],
)
def test_malformed_rows_are_refused(study_fit, source, expected):
    for function in (study_fit.model.predict, lambda rows: predict.score(study_fit, rows)):
        with pytest.raises(InputError, match=expected):
            function(source)


@pytest.mark.parametrize(
    "row",
    [
        pd.Series(ROW | {"stall_s": 3.125}),
        ROW | {"stall_s": "3.125", "audio_tracks": "1,2"},
        ROW | {"stall_s": "3.125", "title": "truncated \ud83d", "request_id": 10**400},
        ROW | {"stall_s": "3.125 sec", "bitrate_kbps": "3000 kbit/s"},
    ],
    ids=["series", "comma under another key", "values that pandas refuses", "units of the names"],
)
def test_equivalent_rows_have_one_prediction(study_fit, row):
    scored = predict.score(study_fit, row).scored
    assert_array_equal(scored["prediction"], study_fit.model.predict(ROW | {"stall_s": 3.125}))


def test_rows_may_spell_a_key_differently(study_fit):
    rows = [ROW, {name.upper(): value for name, value in ROW.items()}]
    assert compute_outcome(study_fit.model, rows) == compute_outcome(study_fit.model, [ROW, ROW])


def replace_feature(model, name, **changes):
    return replace(model, features=tuple(replace(f, **changes) if f.name == name else f for f in model.features))


@pytest.mark.parametrize(
    ("levels", "cells", "expected_labels"),
    [
        (("True", "False"), [1, 0], ["True", "False"]),
        (("TRUE", "FALSE"), [1.0, None, "no"], ["TRUE", None, "FALSE"]),
        (("yes", "no"), [np.True_, False], ["yes", "no"]),
        (("0", "1"), [True, False], ["1", "0"]),
        (("0.50", "007"), [0.5, 7], ["0.50", "007"]),
        (("4.1", "4.4"), [np.float32(4.4)], ["4.4"]),
        (("01", "001"), [1], ["unknown"]),
        (("4.1", "4.4"), ["4.10"], ["unknown"]),
        (("1", "2"), [True], ["unknown"]),
    ],
)
def test_a_label_matches_in_another_data_type(study_fit, levels, cells, expected_labels):
    model = replace_feature(study_fit.model, "codec", levels=levels)
    rows = [ROW | {"codec": cell} for cell in cells]
    expected = compute_outcome(model, [ROW | {"codec": label} for label in expected_labels])
    assert compute_outcome(model, rows) == expected
    assert compute_outcome(model, open_table(pd.DataFrame(rows))) == expected


@pytest.mark.parametrize("cells", [[True, False, None], ["TRUE", "false", "NA"], [np.True_, 0, None]])
def test_booleans_are_the_ends_of_a_feature_from_0_to_1(study_fit, cells):
    model = replace_feature(study_fit.model, "stall_s", low=0.0, high=1.0)
    rows = [ROW | {"stall_s": cell} for cell in cells]
    expected = compute_outcome(model, ROW | {"stall_s": [1, 0, None]})
    assert compute_outcome(model, rows) == expected
    assert compute_outcome(model, open_table(pd.DataFrame(rows))) == expected
