"""Covariates that are constant within each condition, such as the factors of a factorial design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from qoelab import InputError, sem
from qoelab.core.notes import find_note

MODEL = "Video =~ v1 + v2 + v3; Overall =~ o1 + o2 + o3; Video ~ stall; Overall ~ Video + stall"
SHORT_RUN = {"chains": 1, "draws": 400}


@pytest.fixture(scope="module")
def factorial_answers():
    """A design of stall by device. The device is not in the model, and shifts both constructs."""
    rng = np.random.default_rng(0)
    row_count = 800
    stall, device = np.divmod(np.arange(row_count) % 4, 2)
    video = -0.5 * (2 * stall - 1) + np.sqrt(0.75) * rng.standard_normal(row_count)
    overall = 0.5 * video + np.sqrt(0.75) * rng.standard_normal(row_count)
    answers = pd.DataFrame({"condition": 2 * stall + device, "stall": 4.0 * stall})
    for prefix, score in (("v", video), ("o", overall)):
        for number in (1, 2, 3):
            response = 0.8 * (score + 1.5 * (device - 0.5)) + 0.6 * rng.standard_normal(row_count)
            answers[f"{prefix}{number}"] = 1 + np.digitize(response, [-1.4, -0.5, 0.5, 1.4])
    return answers


@pytest.mark.parametrize("encoding", ["number", "measured", "text"])
def test_a_condition_level_covariate_keeps_its_effect(factorial_answers, encoding):
    stall = factorial_answers["stall"]
    encoded_stall = {
        "number": stall,
        "measured": stall + np.random.default_rng(1).normal(0, 0.05, len(stall)),
        "text": stall.map({0: "smooth", 4: "stalled"}),
    }[encoding]
    result = sem.fit(factorial_answers.assign(stall=encoded_stall), model=MODEL, **SHORT_RUN)
    assert result.data.condition == "condition"
    assert_allclose(result.paths["std"], [0.5, -0.5, 0], atol=0.08)
    assert result.paths["sd"].max() < 0.06
    assert_allclose(result.qoe["qoe"], result.qoe["mos"], atol=0.12)
    video_means = result.shifts.query("construct == 'Video'")["std"].to_numpy()
    assert (video_means[:2] - video_means[2:] > 0.5).all()
    assert result.criteria.srmr < 0.03


def test_a_covariate_that_varies_within_conditions_has_its_within_condition_effect(factorial_answers):
    noise = np.random.default_rng(1).normal(0, 2, len(factorial_answers))
    result = sem.fit(factorial_answers.assign(stall=factorial_answers["stall"] + noise), model=MODEL, **SHORT_RUN)
    assert result.paths["std"][1] == pytest.approx(0, abs=0.15)


def test_collinear_condition_level_covariates_are_refused(factorial_answers):
    answers = factorial_answers.assign(bitrate=10 - factorial_answers["stall"])
    with pytest.raises(InputError, match="collinear"):
        sem.fit(answers, model=f"{MODEL}; Video ~ bitrate", **SHORT_RUN)


def test_direction_counts_a_condition_level_covariate_as_part_of_the_conditions(factorial_answers):
    with_covariate = sem.direction(factorial_answers, model=MODEL, **SHORT_RUN)
    without_covariate = sem.direction(factorial_answers, model=MODEL.partition("; Video ~")[0], **SHORT_RUN)
    assert_allclose(with_covariate.shifts["std"], without_covariate.shifts["std"], atol=0.02)
    assert find_note(with_covariate.notes, "sem.covariates_in_conditions").values["covariates"] == ["stall"]
    assert with_covariate.edges["verdict"].equals(without_covariate.edges["verdict"])
