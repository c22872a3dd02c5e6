"""Botia's perceptron and Gelenbe's random neural network."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, predict
from qoelab.core.notes import find_note
from qoelab.predict._algorithms.learners.perceptron import PerceptronProblem, fit_perceptron
from qoelab.predict._algorithms.learners.predictor import EncodedData
from qoelab.predict._algorithms.learners.random_network import RandomNetworkProblem


def test_networks_match_the_reference_implementation(shared):
    tasks = pd.read_csv(shared / "expected/predict/tasks.csv", index_col=0)
    expected = pd.read_csv(shared / "expected/predict/networks.csv").pivot_table("rmse", "task", "model")
    ratios = []
    for name, task in tasks.loc[["waterloo_sqoe1", "avt_uhd1", "inrs_audiovisual"]].iterrows():
        comparison = predict.compare(
            shared / "data/predict" / task.file,
            target="mos",
            models="bayes-net,lm,random-nn",
            features=task.features.split(),
            group=task.group,
            scale=(task.scale_min, task.scale_max),
        )
        rmse = comparison.models.set_index("model")["rmse"]
        assert rmse.idxmax() == "constant"
        ratios.append(rmse[["lm", "random-nn"]].to_numpy() / expected.loc[name, ["lm_bayes", "rnn_constant_input"]])
    assert (np.prod(ratios, axis=0) <= 1).all()


@pytest.mark.parametrize(("problem_class", "size"), [(PerceptronProblem, 5 * 3 + 1), (RandomNetworkProblem, 2 * 5 * 3)])
def test_jacobian_matches_finite_differences(problem_class, size):
    rng = np.random.default_rng(0)
    design = np.column_stack([rng.random((9, 3)), np.ones(9)])
    weights = rng.uniform(0.3, 1, size)
    weights[[12, 27 % size]] = 0.1  # so that one neuron of the random network is overloaded
    problem = problem_class(design, rng.random(9))
    differences = [
        problem.compute_residuals(weights - step) - problem.compute_residuals(weights + step)
        for step in 1e-6 * np.eye(size)
    ]
    assert_allclose(problem.compute_jacobian(weights)[1], np.column_stack(differences) / 2e-6, atol=1e-7)


def test_random_network_has_valid_rates_and_activities_and_scores_zeros_best():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(np.vstack([np.zeros(3), rng.random((200, 3))]), columns=["loss", "delay", "jitter"])
    frame["mos"] = 1 + 3.8 * np.exp(-frame.sum(axis=1))
    model = predict.fit(frame, target="mos", model="random-nn").model
    predictions = model.predict(frame)
    assert predictions[0] == predictions.max() > 4.3
    network = model.predictor.members[0].network
    assert min(network.inner.min(), network.outer.min()) > 0
    for activities in network.compute_activities(rng.normal(0, 9, (999, 3))):
        assert 0 <= activities.min() <= activities.max() < 1


def test_perceptron_ignores_irrelevant_inputs_and_those_that_identify_a_content():
    rng = np.random.default_rng(0)
    content_ids = np.arange(1240) % 12
    content_ids[240:] = 12 + np.arange(1000)
    X = np.hstack([rng.standard_normal((1240, 6)), rng.standard_normal((1012, 3))[content_ids]])
    y = np.tanh(2 * X[:, 0]) + 0.4 * X[:, 1] + rng.normal(0, 0.25, 1012)[content_ids] + rng.normal(0, 0.25, 1240)
    data = EncodedData(X[:240], y[:240], content_ids[:240], (-5, 5), np.zeros(9))
    (network,) = fit_perceptron(data, rng, is_regularized=True, hidden=None)
    # The SD leaves out the mean offset of the 12 contents, which no model can separate from the intercept.
    assert np.std(network(X[240:]) - y[240:]) < 1.2 * np.hypot(0.25, 0.25)


@pytest.mark.parametrize("seed", range(8))
def test_perceptron_does_not_stay_constant_on_a_small_table(seed):
    rng = np.random.default_rng(seed)
    content_ids = np.arange(96) % 10
    quality = rng.standard_normal(96)
    X = quality[:, None] + 0.5 * rng.standard_normal((10, 9))[content_ids] + 0.3 * rng.standard_normal((96, 9))
    y = np.tanh(quality) + rng.normal(0, 0.1, 96)
    data = EncodedData(X / X.std(axis=0), (y - y.mean()) / y.std(), content_ids, (-3, 3), np.zeros(9))
    (network,) = fit_perceptron(data, rng, is_regularized=True, hidden=None)
    assert np.std(network(data.Z) - data.y) < 0.4


def test_search_selects_a_hidden_size(study_table):
    fit = predict.fit(study_table, target="mos", model="lm", hidden="search", features="stall_s,vmaf", folds=2)
    unit_count = len(fit.model.predictor.members[0].network.outer)
    assert 4 <= unit_count < 20
    assert find_note(fit.notes, "predict.hidden_size_searched").values == {"unit_count": unit_count}


def test_hidden_size_is_refused_for_other_models(study_table):
    with pytest.raises(InputError) as error:
        predict.fit(study_table, target="mos", model="ridge", hidden=3)
    assert "hidden" in error.value.parameters
