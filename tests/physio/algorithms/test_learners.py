from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression

from qoelab import physio
from qoelab.physio._algorithms.evaluation import jobs as training_jobs
from qoelab.physio._algorithms.learners.classifier import train_classifier
from qoelab.physio._algorithms.learners.hyperparameters import MODELS


def test_stored_trees_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1, 4))
    y = rng.choice([0, 2], 60)
    layout = np.zeros((1, 1), np.int64)
    classifier = train_classifier(MODELS["trees"], X, y, class_count=3, layout=layout, seed=5, device="cpu")
    X_scaled = classifier.standardizer.transform(X[:, 0])
    forest = ExtraTreesClassifier(200, min_samples_leaf=2, class_weight="balanced", random_state=5).fit(X_scaled, y)
    expected = np.insert(forest.predict_proba(X_scaled), 1, 0, axis=1)
    assert_allclose(classifier.build_predictor()(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("classes", "feature_count", "l2", "tolerance"),
    [
        *product([[0, 1, 2], [0, 2]], [4, 100], [0.01, 1, 1000], [1e-6]),
        ([0, 1, 2], 210, 10, 0.01),  # L-BFGS stops at scikit-learn's default tolerance
        ([0, 2], 210, 10, 0.01),
    ],
)
def test_linear_model_matches_scikit_learn(classes, feature_count, l2, tolerance):
    rng = np.random.default_rng(0)
    y = rng.choice([*classes, 0], 60)
    X = rng.normal(size=(90, 1, feature_count)) + rng.normal(size=(90, 1, 1))
    X[:60, 0, 0] += 3 * y
    options = {"class_count": 3, "layout": np.zeros((1, 1), np.int64), "seed": 0, "device": "cpu"}
    classifier = train_classifier(replace(MODELS["linear"], l2=l2), X[:60], y, **options)
    X_scaled = classifier.standardizer.transform(X[:, 0])
    regression = LogisticRegression(alpha=l2, class_weight="balanced", solver="newton-cg", tol=1e-12)
    expected = np.zeros((90, 3))
    expected[:, classes] = regression.fit(X_scaled[:60], y).predict_proba(X_scaled)
    assert_allclose(classifier.build_predictor()(X), expected, atol=tolerance)


def test_search_sees_no_test_trial_and_selects_the_best_candidate(eeg_features, quick_options, monkeypatch):
    jobs = []

    def run_fake_job(job, rng):
        """Predict more trials correctly for each hyperparameter that has its optimal value."""
        jobs.append(job)
        values = [*job.hyperparameters.units, job.hyperparameters.dropout, job.hyperparameters.l2]
        accuracy = np.equal(values, [64, 16, 0.4, 0.6]).mean()
        y = job.y[job.test_mask]
        return np.eye(3)[np.where(np.linspace(0, 1, len(y)) <= accuracy, y, y - 1)]

    monkeypatch.setattr(training_jobs, "run_training_job", run_fake_job)
    subjects = eeg_features.per_trial["subject"].to_numpy()
    result = physio.evaluate(eeg_features, model="bilstm-vq", search="grid", folds=2, **quick_options)
    selected = result.evaluations[0].selected_hyperparameters.values()
    assert {(settings.units, settings.dropout, settings.l2) for settings in selected} == {((64, 16), 0.4, 0.6)}
    assert len(result.tables["settings"]) == 2
    inner_jobs, outer_jobs = jobs[:-2], jobs[-2:]
    for job in inner_jobs:
        assert not set(subjects[job.train_mask]) & set(subjects[job.test_mask])
        assert any(((job.train_mask | job.test_mask) == outer.train_mask).all() for outer in outer_jobs)
    assert sum(job.hyperparameters.epochs for job in inner_jobs) == 2 * 3 * 144 * 100


def test_only_the_networks_find_an_effect_in_the_order_of_windows(tmp_path):
    study = physio.simulate(tmp_path, subjects=8, clips=20, seconds=15, rate=100, effect="order", size=1)
    features = physio.features(study.trials, signals="eeg", channels="O1")
    options = {"target": "quality", "folds": 2, "shuffles": 1, "jobs": 1}
    compared = physio.compare(features, models="linear,bilstm,transformer", epochs=20, **options)
    convlstm = physio.evaluate(features, model="convlstm", **options)  # it needs the default of 50 epochs
    scores = pd.concat([compared.models, convlstm.models]).set_index("model")
    assert scores["above_chance"].tolist() == [False, True, True, True]
    assert scores["f1"][1:].min() > 0.7
    assert scores["shuffled"].max() < 0.45
    assert scores.loc["linear", "verdict"] == "worse"


def test_network_does_not_depend_on_the_worker_count(eeg_features):
    options = {"target": "quality", "model": "bilstm", "epochs": 1, "folds": 2, "shuffles": 0}
    serial, parallel = (physio.evaluate(eeg_features, jobs=jobs, **options) for jobs in (1, 2))
    assert serial.predictions.equals(parallel.predictions)
