"""Estimates, criteria, groups and comparisons on simulated answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

from qoelab import InputError, sem
from qoelab.core.notes import find_note
from qoelab.sem._options import DEFAULT_MODEL

SHORT_RUN = {"chains": 1, "draws": 400}
ONE_CONSTRUCT = "A =~ z1 + z2 + z3 + z4"


def test_true_parameters_are_recovered(simulate_chain, chain_model):
    result = sem.fit(simulate_chain(1500), model=chain_model, **SHORT_RUN)
    assert_allclose(result.loadings["std"], [0.8] * 5 + [-0.8] + [0.8] * 3, atol=0.05)
    effects = result.effects.set_index(["from", "to", "effect"])["std"]
    keys = [("A", "B", "direct"), ("x", "B", "total"), ("A", "C", "indirect")]
    assert_allclose(effects[keys], [0.5, 0.3, 0.3], atol=0.06)
    assert result.constructs["value"][0] == pytest.approx(2.4**2 / (2.4**2 + 3 * 0.36), abs=0.02)
    assert_allclose(result.qoe["qoe"], result.qoe["mos"], atol=0.05)
    assert result.criteria.parameters == pytest.approx(46, abs=6)  # 9 loadings, 34 thresholds and 3 paths
    assert_allclose([result.criteria.waic, result.criteria.loo], result.criteria.dic, atol=6)
    assert result.criteria.srmr < 0.03
    assert 0.05 < result.criteria.ppp < 0.95
    assert find_note(result.notes, "sem.reversed_items").values["items"] == ["b3"]


def test_a_wrong_model_is_rejected(simulate_chain, chain_model):
    criteria = sem.fit(simulate_chain(300), model=chain_model, structure="1F-CFA", **SHORT_RUN).criteria
    assert criteria.ppp == 0
    assert criteria.srmr > 0.08


def test_the_default_fit_converges_and_its_intervals_cover_the_mos(default_fit):
    assert default_fit.converged
    assert default_fit.qoe["mos"].between(default_fit.qoe["ci_low"], default_fit.qoe["ci_high"]).mean() > 0.95
    assert default_fit.scores["f1"].std() == pytest.approx(0.95, abs=0.07)
    assert default_fit.to_arviz().posterior["path"].shape[::2] == (4, 2)


def test_the_report_states_the_columns_and_has_every_figure(default_fit):
    data = default_fit.to_dict()
    assert (data["subject"], data["condition"], data["covariates"]) == ("subject", "condition", [])
    assert data["items"][0] == {"item": "z1", "scale": "1 to 5"}
    html = default_fit.to_html()
    assert all(f">{title}<" in html for title in ("Path diagram", "f1 by condition", "Traces", "Densities"))


def test_the_result_does_not_depend_on_jobs(simulated_answers):
    serial, parallel = (sem.fit(simulated_answers, model=ONE_CONSTRUCT, chains=2, draws=50, jobs=n) for n in (1, 2))
    assert_frame_equal(serial.loadings, parallel.loadings)


def test_lack_of_convergence_comes_first_in_the_conclusion(simulated_answers):
    result = sem.fit(simulated_answers, model=ONE_CONSTRUCT, chains=2, draws=50)
    assert not result.converged
    assert result.build_content().conclusion[0].code == "sem.not_converged"


def test_ignoring_a_repeating_subject_is_noted(simulated_answers):
    result = sem.fit(simulated_answers, model=ONE_CONSTRUCT, subject="none", chains=1, draws=50)
    assert result.notes[0].code == "sem.subject_ignored"


def test_a_reversed_first_item_reverses_the_construct_with_a_note(simulate_chain, chain_model):
    result = sem.fit(simulate_chain(300), model=chain_model.replace("b1 + b2 + b3", "b3 + b1 + b2"), **SHORT_RUN)
    assert (result.paths["std"] < -0.15).all()
    assert find_note(result.notes, "sem.reversed_markers").values["markers"] == {"B": "b3"}


def test_correlated_errors_and_a_second_order_construct_are_recovered():
    rng = np.random.default_rng(0)
    second_order_scores, common_error = rng.standard_normal((2, 900))
    scores = 0.8 * second_order_scores + 0.6 * rng.standard_normal((3, 900))
    errors = rng.standard_normal((9, 900))
    errors[[0, 3]] = np.sqrt(0.5) * (errors[[0, 3]] + common_error)
    responses = pd.DataFrame((0.8 * np.repeat(scores, 3, axis=0) + 0.6 * errors).T).add_prefix("y")
    model = "A =~ y0 + y1 + y2; B =~ y3 + y4 + y5; C =~ y6 + y7 + y8; G =~ A + B + C; y0 ~~ y3"
    result = sem.fit((3 * special.ndtr(responses)).round(), model=model, **SHORT_RUN)
    assert_allclose([*result.paths["std"], *result.residual_correlations["std"]], [0.8, 0.8, 0.8, 0.5], atol=0.1)


def test_an_item_whose_only_loading_is_fixed_at_zero_stays_in_the_model(simulated_answers):
    result = sem.fit(simulated_answers, model="A =~ z1 + z2 + z3 + 0*z4", chains=1, draws=100)
    assert result.loadings["item"].tolist() == ["z1", "z2", "z3"]
    assert result.criteria.ppp == 0


def test_groups_with_different_paths_are_invariant_in_measurement(simulate_chain, chain_model):
    groups = [simulate_chain(500, 1).assign(sex="f"), simulate_chain(500, 2, first_path=0).assign(sex="m")]
    result = sem.fit(pd.concat(groups), model=chain_model, group="sex", **SHORT_RUN)
    assert result.invariance["invariant"].all()
    assert result.differences["ci_low"][0] > 0.1
    assert_allclose(result.differences["difference"], [0.5, 0, 0], atol=0.2)


def test_an_item_that_is_biased_in_one_group_is_named(simulate_chain, chain_model):
    biased_group = simulate_chain(500, 2, first_path=0).assign(sex="m")
    biased_group["a2"] = (biased_group["a2"] + 1).clip(upper=2)
    answers = pd.concat([simulate_chain(500, 1).assign(sex="f"), biased_group])
    result = sem.fit(answers, model=chain_model, group="sex")
    failures = result.invariance.query("not invariant")[["construct", "part", "most_different"]]
    assert ["A", "thresholds", "a2"] in failures.to_numpy().tolist()
    assert "a2" in result.build_content().conclusion[2]
    assert find_note(result.notes, "sem.unused_categories").values["categories"] == {"a2": [-2]}
    assert len(sem.predict(result, answers, hide="C").cells) == 3000


def test_a_covariate_that_is_constant_in_a_group_is_refused(simulate_chain, chain_model):
    answers = simulate_chain(100).assign(x=[0, 1] * 50, device=["tv", "phone"] * 50)
    with pytest.raises(InputError, match=r"device 'tv' .* 'x'"):
        sem.fit(answers, model=chain_model, group="device")


def test_compare_ranks_structures_and_finds_the_equivalent_ones(simulated_answers):
    result = sem.compare(simulated_answers, model=DEFAULT_MODEL, structures="3C-SEM,Ex.f3(f1->f2),1F-CFA", **SHORT_RUN)
    assert result.models["verdict"].tolist() == ["best", "equivalent", "worse"]
    assert result.models["difference"][1] < 4
    assert result.equivalent == [["3C-SEM", "Ex.f3(f1->f2)"]]
    assert result.to_dict()["subject"] == "subject"
    assert "Markov-equivalent" in result.to_html()
