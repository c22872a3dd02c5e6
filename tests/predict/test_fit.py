"""Training and cross-validation of the default model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from qoelab import InputError, predict
from qoelab.core.notes import find_note
from qoelab.predict._algorithms.learners import baselines

FEATURES = ["bitrate_kbps", "codec", "height", "psnr", "stall_s", "vmaf"]


def replace_cell(frame, column, index, value):
    return frame.assign(**{column: frame[column].mask(frame.index == index, value)})


def test_error_and_coverage_hold_on_new_contents(study_fit):
    new_rows = predict.simulate(contents=300, conditions=5, seed=99)
    rows = predict.score(study_fit, new_rows).rows
    rmse = np.sqrt(np.mean((rows["prediction"] - new_rows["mos"]) ** 2))
    assert (
        0.6 * study_fit.cv.rmse < rmse < 1.1 * study_fit.cv.rmse
    )  # the folds train on fewer contents, so they err high
    assert 0.83 < new_rows["mos"].between(rows["low"], rows["high"]).mean() < 0.98
    assert study_fit.cv.rmse < 0.35 * study_fit.cv.constant_rmse
    assert study_fit.beats_constant


def test_importance_and_effects_recover_the_ground_truth(study_fit):
    assert set(study_fit.features["feature"][:2]) == {"stall_s", "vmaf"}
    stall_effect = study_fit.effects["stall_s"]["effect"]
    vmaf_effect = study_fit.effects["vmaf"]["effect"]
    assert stall_effect.iloc[-1] < stall_effect.iloc[0] - 1
    assert vmaf_effect.iloc[-1] > vmaf_effect.iloc[0] + 1


def test_result_is_independent_of_workers_column_order_and_letter_case(study_table, study_fit):
    result = predict.fit(study_table[study_table.columns[::-1]].rename(columns=str.upper), target="mos", jobs=1)
    assert_array_equal(result.predictions["prediction"], study_fit.predictions["prediction"])


def test_target_that_only_the_group_explains_is_not_learned():
    rng = np.random.default_rng(0)
    content_ids = np.repeat(np.arange(30), 8)
    frame = pd.DataFrame(
        {"content": content_ids, "motion": rng.random(30)[content_ids], "mos": rng.uniform(1, 5, 30)[content_ids]}
    )
    grouped = predict.fit(frame, target="mos")
    ungrouped = predict.fit(frame, target="mos", group="none")
    assert not grouped.beats_constant
    assert ungrouped.cv.rmse < 0.5 * grouped.cv.rmse
    assert ungrouped.notes[0].code == "predict.no_group"


def test_ratings_of_a_fold_affect_neither_its_predictions_nor_its_intervals(study_table, study_fit):
    is_first_fold = study_fit.predictions["fold"] == 1
    result = predict.fit(
        study_table.assign(mos=study_table["mos"].mask(is_first_fold, 6 - study_table["mos"])), target="mos"
    )
    columns = ["prediction", "low", "high"]
    assert_array_equal(
        result.predictions.loc[is_first_fold, columns], study_fit.predictions.loc[is_first_fold, columns]
    )


def test_baselines_are_tuned_on_whole_groups(study_table, monkeypatch):
    folds_per_group = []
    select_estimator = baselines.select_estimator

    def record_folds(candidates, Z, y, fold_ids):
        folds_per_group.append(pd.Series(fold_ids).groupby(Z[:, 0]).nunique().max())
        return select_estimator(candidates, Z, y, fold_ids)

    monkeypatch.setattr(baselines, "select_estimator", record_folds)
    frame = study_table.assign(a_marker=pd.factorize(study_table["content"])[0])
    predict.fit(frame, target="mos", features="a_marker,vmaf", model="ridge", jobs=1)
    assert set(folds_per_group) == {1}


@pytest.mark.parametrize("content_count", [2, 3])
def test_fewer_groups_than_folds_give_one_fold_each(study_table, content_count):
    result = predict.fit(study_table.head(16 * content_count), target="mos")
    assert result.to_dict()["folds"] == content_count
    spans_scale = (result.predictions["high"] - result.predictions["low"] == 4).all()
    assert spans_scale == (content_count == 2)


def test_constant_columns_repeated_columns_and_more_weights_than_rows():
    frame = pd.DataFrame(np.random.default_rng(0).random((14, 30))).add_prefix("x")
    frame = frame.assign(constant=1, repeated=frame["x0"])
    result = predict.fit(frame.assign(mos=1 + 4 * frame["x0"]), target="mos", features=list(frame))
    assert result.predictions["prediction"].between(1, 5).all()
    assert result.cv.rmse < result.cv.constant_rmse


def test_interval_width_follows_the_noise():
    rng = np.random.default_rng(0)
    x = rng.random(600)
    result = predict.fit(pd.DataFrame({"x": x, "mos": 2 + 1.5 * x + rng.normal(0, 0.04 + 0.3 * x)}), target="mos")
    widths = predict.score(result, pd.DataFrame({"x": [0.1, 0.9]})).rows.eval("high - low")
    assert_allclose(widths, 2 * 1.645 * np.array([0.07, 0.31]), rtol=0.3)


@pytest.mark.parametrize("model", ["auto", "hist-gradient-boosting"])
def test_declared_directions_hold_against_the_data_and_with_missing_values(study_table, model):
    result = predict.fit(
        study_table, target="mos", model=model, folds=2, monotone={"psnr": "down", "stall_s": -1}, jobs=1
    )
    rows = study_table.head(25)
    rows = rows.assign(vmaf=rows["vmaf"].mask(rows.index % 2 == 0))
    for name in ("psnr", "stall_s"):
        curves = np.array([result.model.predict(rows.assign(**{name: value})) for value in np.linspace(0, 60, 30)])
        assert (np.diff(curves, axis=0) <= 1e-12).all()


def test_missing_values_in_training(study_table, study_fit):
    is_missing = np.random.default_rng(0).random((len(study_table), len(FEATURES))) < 0.08
    frame = replace_cell(study_table.assign(**study_table[FEATURES].mask(is_missing)), "mos", 4, np.nan)
    result = predict.fit(frame, target="mos")
    assert result.cv.rmse < 0.55 * study_fit.cv.constant_rmse
    assert 0.83 < result.cv.coverage < 0.97
    assert find_note(result.notes, "predict.excluded_rows").values == {"columns": ["mos"], "rows": [5]}


def test_predictions_do_not_revert_to_the_mean_between_few_uneven_levels():
    rng = np.random.default_rng(0)
    mos_by_bitrate = {50: 1.6, 150: 3.7, 400: 4.4, 1000: 4.6}
    frame = pd.DataFrame(
        {"content": content, "kbps": kbps, "network": network, "mos": mos if network == "a" else 1.5}
        for content in range(18)
        for kbps, mos in mos_by_bitrate.items()
        for network in "ab"
    )
    frame["mos"] += rng.normal(0, 0.1, len(frame))
    model = predict.fit(frame, target="mos", features="kbps,network").model
    assert model.predict(pd.DataFrame({"kbps": [550, 700, 850], "network": "a"})).min() > 4.3


@pytest.mark.parametrize(
    ("value_range", "expected_scale"),
    [((1.3, 4.6), (1, 5)), ((1, 5.3), (1, 5.3)), ((0, 6), (0, 6)), ((22, 90), (0, 100)), ((200, 400), (100, 500))],
)
def test_scale_is_inferred(study_table, value_range, expected_scale):
    frame = study_table.assign(mos=np.linspace(*value_range, len(study_table)))
    assert predict.fit(frame, target="mos", model="constant", folds=2).model.scale == expected_scale


@pytest.mark.parametrize(
    ("change", "options", "location", "parameter"),
    [
        (lambda frame: frame.head(16), {}, "'content'", "group"),
        (lambda frame: frame.head(5), {}, "5 rows", None),
        (lambda frame: frame.assign(mos=3), {}, "'mos'", None),
        (lambda frame: replace_cell(frame, "mos", 6, 99), {}, "row 7: 99", "missing"),
        (lambda frame: replace_cell(frame, "mos", 6, 0), {}, "row 7: 0", "missing"),
        (lambda frame: replace_cell(frame, "vmaf", 6, -999), {}, "row 7: -999", "missing"),
        (lambda frame: replace_cell(frame, "content", 2, None), {}, "'content', row 3", "group"),
        (
            lambda frame: frame.assign(psnr="$" + frame["psnr"].astype(str)),
            {"features": "psnr"},
            "'psnr'",
            "categorical",
        ),
        (lambda frame: frame.assign(wait=[f"0:{i % 50:02}" for i in frame.index]), {}, "'0:00'", "categorical"),
        (lambda frame: frame[["content", "ci", "mos"]], {}, "ci is", "features"),
    ],
)
def test_invalid_table_is_refused(study_table, change, options, location, parameter):
    with pytest.raises(InputError, match=location) as error:
        predict.fit(change(study_table), target="mos", **options)
    assert parameter is None or parameter in error.value.parameters


@pytest.mark.parametrize(
    ("options", "value", "parameter"),
    [
        ({"monotone": ["vmaf"]}, "list", "monotone"),
        ({"scale": (2, 5)}, "2 to 5", None),
        ({"features": "vmaf,mos"}, "'mos'", "features"),
        ({"features": "vmav"}, "'vmaf'", None),
        ({"monotone": {"codec": "up"}}, "'codec'", "monotone"),
        ({"monotone": {"vmaf": "left"}}, "'left'", "monotone"),
        ({"monotone": {"vmaf": "up"}, "model": "svr"}, "svr", "monotone"),
        ({"model": "randomforrest"}, "'random-forest'", None),
        ({"folds": 1}, "not 1", "folds"),
    ],
)
def test_invalid_option_is_refused(study_table, options, value, parameter):
    with pytest.raises(InputError, match=value) as error:
        predict.fit(study_table, target="mos", **options)
    assert parameter is None or parameter in error.value.parameters
