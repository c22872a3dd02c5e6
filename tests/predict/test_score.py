"""Prediction of new rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from qoelab import InputError, predict

ROW = {"codec": "h264", "height": 1080, "bitrate_kbps": 3000, "stall_s": 0, "vmaf": 88, "psnr": 41}


def score_variants(model, *changes):
    return predict.score(model, pd.DataFrame([ROW | change for change in changes])).rows


def test_rows_outside_the_training_range_are_flagged_by_name(study_fit):
    rows = score_variants(study_fit, {}, {"bitrate_kbps": 10}, {"stall_s": 3600, "codec": "av1"}, {"codec": "H264"})
    assert rows["outside"].tolist() == ["", "bitrate_kbps", "codec, stall_s", ""]
    assert rows["extrapolated"].tolist() == [False, True, True, False]
    assert rows["prediction"][3] == pytest.approx(rows["prediction"][0])


def test_an_interval_widens_with_missing_and_extrapolated_values(study_fit):
    empty_row = dict.fromkeys(ROW)
    rows = score_variants(study_fit, {}, {"stall_s": None}, empty_row, {"stall_s": 20}, {"stall_s": 2000})
    width = rows["high"] - rows["low"]
    assert width[0] < width[1] < width[2]
    assert width[3] < width[4]
    assert rows["missing"][1] == "stall_s"


def test_intervals_still_cover_if_a_feature_is_missing(study_fit):
    new_rows = predict.simulate(contents=200, conditions=4, seed=5)
    for name in ("vmaf", "stall_s"):
        rows = predict.score(study_fit, new_rows.assign(**{name: np.nan})).rows
        assert new_rows["mos"].between(rows["low"], rows["high"]).mean() > 0.8


@given(st.lists(st.none() | st.floats(-1e12, 1e12), min_size=5, max_size=5))
def test_any_numbers_give_an_ordered_interval_on_the_scale(study_fit, values):
    row = score_variants(study_fit, dict(zip(list(ROW)[1:], values, strict=True))).iloc[0]
    assert 1 <= row["low"] <= row["prediction"] <= row["high"] <= 5


def test_a_row_scores_the_same_alone_and_in_a_large_batch(study_fit, study_table):
    batch = study_fit.model.predict(pd.concat([study_table] * 100))
    assert_allclose(batch, np.tile(study_fit.model.predict(study_table), 100), atol=1e-9)
    assert_allclose(study_fit.model.predict(study_table.tail(1)), batch[-1], atol=1e-9)


def test_the_main_table_keeps_the_users_columns(study_fit, study_table):
    table = predict.score(
        study_fit, study_table.assign(stimulus="1.10", low=1, build=["1.10", "1.1"] * 96, plan="5 GB")
    ).scored
    assert list(table)[: len(study_table.columns) + 2] == [*study_table, "low_input", "build"]
    assert table.loc[0, ["stimulus", "build", "plan", "mos"]].tolist() == [
        "1.10",
        "1.10",
        "5 GB",
        study_table["mos"][0],
    ]


def test_a_missing_column_is_named(study_fit, study_table):
    with pytest.raises(InputError, match=r"'vmaf'.*'vmaff'"):
        predict.score(study_fit, study_table.rename(columns={"vmaf": "vmaff"}))


def test_a_missing_value_code_is_refused_instead_of_clipped(study_fit, study_table):
    with pytest.raises(InputError) as error:
        predict.score(study_fit, study_table.assign(stall_s=study_table["stall_s"].mask(study_table.index == 2, -999)))
    assert error.value.parameters["missing"] == {"stall_s": -999}


@pytest.mark.parametrize("index_columns", [None, "stimulus", ["content", "stimulus"]])
def test_results_align_with_the_index_of_a_frame(study_fit, study_table, index_columns):
    frame = study_table.sort_values("mos")
    frame = frame.set_index(index_columns) if index_columns else frame
    result = predict.score(study_fit, frame)
    for table in (result.rows, result.scored):
        aligned = frame.assign(prediction=table["prediction"])
        assert aligned["prediction"].tolist() == study_fit.model.predict(frame).tolist()
    assert result.to_dict()["rows"][0]["row"] == 1

    frame.iloc[0, frame.columns.get_loc("mos")] = np.nan
    fit = predict.fit(frame, target="mos", model="ridge")
    assert frame.assign(actual=fit.predictions["actual"])["actual"].equals(frame["mos"])
