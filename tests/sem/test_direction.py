"""Causal direction and its power analysis, on simulated experiments."""

import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, sem
from qoelab.core.messages import Message, Option
from qoelab.sem._options import DEFAULT_MODEL

SHORT_RUN = {"model": DEFAULT_MODEL, "chains": 1, "draws": 500}


@pytest.fixture(scope="module")
def common_cause_answers():
    """The conditions act on f3, which causes f1 and f2. `DEFAULT_MODEL` has the opposite paths."""
    return sem.simulate(structure="Ex.f3", seed=1, subject_sd=1, missing=0.1).answers


def test_the_true_directions_are_found_whatever_paths_the_model_has(common_cause_answers):
    result = sem.direction(common_cause_answers, acts_on="f3", **SHORT_RUN)
    assert result.edges["verdict"].tolist() == ["undetermined", "b->a", "b->a"]
    assert result.edges["p_a_to_b"][0] == pytest.approx(result.edges["p_b_to_a"][0], abs=0.01)
    data = result.to_dict()
    assert (data["acts_on"], data["condition"], len(data["items"])) == (["f3"], "condition", 15)
    assert "declaration" in result.to_html()


def test_a_contradicted_declaration_is_refused(common_cause_answers):
    with pytest.raises(InputError, match="chi-square") as error_info:
        sem.direction(common_cause_answers, acts_on="f1", **SHORT_RUN)
    assert error_info.value.parameters == {"acts_on": ["f1", "f3"]}


def test_conditions_that_act_on_nothing_orient_nothing():
    result = sem.direction(sem.simulate(acts_on="none").answers, **SHORT_RUN)
    assert (result.edges["verdict"] == "undetermined").all()
    assert_allclose(result.edges["p_a_to_b"], 0.5, atol=0.15)
    advice = [text.options for text in result.build_content().conclusion if isinstance(text, Message)]
    assert advice == [(Option("acts_on"),)]


def test_a_single_condition_is_refused(common_cause_answers):
    with pytest.raises(InputError) as error_info:
        sem.direction(common_cause_answers, condition="none", **SHORT_RUN)
    assert error_info.value.parameters == {"condition": None}


def test_five_constructs_are_oriented():
    measurement = "\n".join(f"{name} =~ {name}_1 + {name}_2 + {name}_3 + {name}_4" for name in "ABCDE")
    model = f"{measurement}\nB ~ A; C ~ A; D ~ A; E ~ D"
    answers = sem.simulate(model, subjects=80, acts_on="A,D", seed=1).answers
    edges = sem.direction(answers, model=model, acts_on="A,D", chains=1, draws=300).edges
    verdicts = edges.set_index(["a", "b"])["verdict"]
    assert verdicts["A", "B"] == verdicts["A", "C"] == verdicts["D", "E"] == "a->b"
    assert "b->a" not in set(verdicts)


def test_the_mse_rule_favours_3c_sem_even_when_the_reverse_is_true(common_cause_answers):
    options = {"model": DEFAULT_MODEL, "chains": 1, "draws": 100}
    result = sem.direction(common_cause_answers.query("condition <= 3"), method="mse", replicates=6, **options)
    assert (len(result.mse), len(result.p_mse)) == (6 * 9, 15 * 9)
    assert result.calibration.set_index("truth")["3C-SEM"]["Ex.f3"] >= 0.5
    assert "says little about direction" in result.conclusion
    html = result.to_html()
    assert all(f">{name} by condition<" in html for name in ("MSE", "P_MSE", "DIC", "qoe"))
    assert 0 <= result.to_dict()["confusion"]["chance"] <= 1


def test_separate_effects_give_high_power_and_no_errors():
    result = sem.power(subjects=[42], conditions=[5], replicates=12)
    rates = result.designs.iloc[0]
    assert min(rates["right"], rates["right_declared"]) >= 0.7
    assert rates["wrong"] == rates["wrong_declared"] == 0
    assert "42 subjects in 5 conditions" in result.to_html()


def test_one_dial_on_every_construct_rarely_gives_a_wrong_verdict():
    result = sem.power(acts_on="f1,f2,f3", dial=True, subjects=[42], conditions=[5], replicates=12)
    # This allows one experiment in twelve. Without the one-dial hypotheses, most would be wrong.
    assert result.designs["wrong"][0] < 0.1


def test_an_invalid_design_names_its_parameter_in_each_interface(qoe):
    with pytest.raises(InputError) as error_info:
        sem.power(missing=2)
    assert error_info.value.parameters == {"missing": None}
    assert "--missing-share" in qoe("sem", "power", "--missing-share", 2, status=2).err
    with pytest.raises(TypeError, match="subject_std"):
        sem.power(subject_std=1)
