"""The scikit-learn interface."""

import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

from qoelab import predict


@pytest.fixture
def four_folds(monkeypatch):
    """Four folds take the same code path as five, with 11 fits instead of 16."""
    monkeypatch.setattr("qoelab.predict._estimator.DEFAULT_FOLD_COUNT", 4)


@pytest.mark.usefixtures("four_folds")
def test_default_model_passes_the_estimator_checks():
    results = check_estimator(predict.QoERegressor(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.usefixtures("four_folds")
@pytest.mark.parametrize(("model", "hidden"), [("bayes-net", None), ("lm", 2), ("random-nn", 2)])
def test_networks_pass_the_api_checks(model, hidden):
    results = check_estimator(predict.QoERegressor(model, hidden=hidden), legacy=False)
    assert {result["status"] for result in results} == {"passed"}


def test_estimator_with_categories_and_groups_agrees_with_fit(study_table, study_fit):
    X = study_table[study_fit.model.feature_names]
    estimator = predict.QoERegressor().fit(X, study_table["mos"], groups=study_table["content"])
    assert_allclose(estimator.predict(X), study_fit.model.predict(study_table))
    assert_allclose(estimator.predict_interval(X), predict.score(study_fit, study_table).rows[["low", "high"]])
