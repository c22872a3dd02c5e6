"""Comparison of models by cross-validation and on held-out shares."""

import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, predict


def test_compare_agrees_with_fit_and_finds_significant_differences(study_table, study_fit):
    result = predict.compare(study_table, target="mos", models="auto,ridge", jobs=1)
    models = result.models.set_index("model")
    assert_allclose(models["rmse"][["auto", "constant"]], [study_fit.cv.rmse, study_fit.cv.constant_rmse])
    assert models["verdict"].to_dict() == {"auto": "best", "ridge": "worse", "constant": "worse"}
    assert models["random_split_rmse"]["auto"] < models["rmse"]["auto"]
    assert f"{models['random_split_rmse']['auto']:.3g}" in result.to_html()


@pytest.mark.parametrize(
    ("options", "parameter"),
    [
        ({"monotone": {"stall_s": "down"}}, "monotone"),
        ({"models": "lm", "sub_scores": {"psnr": "vmaf"}}, "sub_scores"),
        ({"models": "ridge", "hidden": 3}, "hidden"),
        ({"shares": [0.999], "group": "none"}, "shares"),
    ],
)
def test_holdout_refuses_an_option_that_it_would_ignore(study_table, options, parameter):
    with pytest.raises(InputError) as error:
        predict.holdout(study_table, target="mos", features="stall_s,vmaf", **options)
    assert parameter in error.value.parameters


def test_holdout_has_no_folds(study_table):
    with pytest.raises(TypeError, match="folds"):
        predict.holdout(study_table, target="mos", folds=3)


def test_every_result_states_its_columns_scale_and_units(study_table):
    frame = study_table.assign(stall_s=study_table["stall_s"].astype(str) + " s")
    options = {"target": "mos", "features": "stall_s,vmaf"}
    fit = predict.fit(frame, model="bayes-net", folds=2, **options)
    results = [
        fit,
        predict.score(fit, frame),
        predict.compare(frame, models="bayes-net", folds=2, **options),
        predict.holdout(frame, models="bayes-net", shares=[0.3], **options),
        predict.plan(fit, reach=3, maximize="stall_s"),
        predict.explain(fit, frame),
        predict.diagnose(fit, below=2),
    ]
    expected = {"target": "mos", "scale": [1, 5], "units": {"stall_s": "s"}}
    for result in results:
        assert result.to_dict().items() >= (expected | {"features": ["stall_s", "vmaf"]}).items()
    assert predict.validate(frame, target="mos", scores="stall_s,vmaf").to_dict().items() >= expected.items()
