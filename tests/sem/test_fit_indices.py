"""CFI, RMSEA, AVE and HTMT, and the export of the log likelihood."""

import arviz_stats
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from qoelab import sem
from qoelab.core.stats.posterior import compute_loo
from qoelab.sem._plots import Edge, plot_path_diagram

SHORT_RUN = {"chains": 2, "draws": 200}


@pytest.fixture(scope="module")
def true_fit(simulate_chain, chain_model):
    return sem.fit(simulate_chain(600), model=chain_model, **SHORT_RUN)


def test_a_true_model_has_ideal_indices(true_fit):
    data = true_fit.to_dict()
    assert data["cfi"] > 0.99
    assert data["rmsea"] < 0.04


def test_ave_and_htmt_recover_the_true_values(true_fit):
    assert_allclose(true_fit.constructs.query("measure == 'ave'")["value"], [0.8**2] * 3, atol=0.06)
    assert true_fit.htmt[["a", "b"]].to_numpy().tolist() == [["A", "B"], ["A", "C"], ["B", "C"]]
    assert_allclose(true_fit.htmt["htmt"], [0.5, 0.3, 0.6], atol=0.1)


def test_the_exported_log_likelihood_gives_the_reported_loo(true_fit):
    log_likelihood = true_fit.to_arviz().log_likelihood["answers"]
    assert log_likelihood.dims == ("chain", "draw", "row")
    pointwise_loo, _ = compute_loo(log_likelihood.to_numpy().reshape(-1, 600))
    assert pointwise_loo.sum() == pytest.approx(true_fit.criteria.loo)


def test_arviz_computes_the_reported_loo(true_fit):
    loo = arviz_stats.loo(true_fit.to_arviz())
    assert -2 * loo.elpd == pytest.approx(true_fit.criteria.loo, abs=0.5)


def test_a_stronger_path_is_wider():
    ax = Figure().subplots()
    plot_path_diagram(ax, "ABC", [Edge("A", "C", "", "path", 0.2), Edge("B", "C", "", "path", -0.7)], {})
    widths = [text.arrow_patch.get_linewidth() for text in ax.texts if getattr(text, "arrow_patch", None)]
    assert np.divide(*widths) < 0.5
