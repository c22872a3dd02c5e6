"""Sample sizes without a pilot."""

import numpy as np
import pytest
from scipy import stats

from qoelab import ratings


@pytest.mark.parametrize(
    ("difference", "options", "expected"),
    [
        (0.5, {"between": True}, 128),  # d = 0.5
        (0.5, {"correlation": 0.5}, 34),  # paired, d = 0.5
        (0.25 * 6**0.5, {"between": True, "levels": 3}, 159),  # f = 0.25
    ],
)
def test_sizes_match_the_textbook_values(difference, options, expected):
    assert ratings.plan_sample_size(difference, sd=1, **options).subjects == expected


def test_planned_interaction_has_its_power_in_simulation(qoe):
    subject_count = qoe("ratings", "power", "--difference", "0.4", "--levels", "2x2", "--trials", "6", "--json").json[
        "subjects"
    ]
    rng = np.random.default_rng(0)
    shape = (2000, subject_count, 4)
    preferences = rng.normal(0, 0.8 * np.sqrt(0.75 * 0.1), shape)
    effects = np.array([0.4, 0, 0, 0])
    cell_means = effects + preferences + rng.normal(0, 0.8 * np.sqrt(0.75 * 0.9), (6, *shape)).mean(axis=0)
    p_values = stats.ttest_1samp(cell_means @ [1, -1, -1, 1], 0, axis=1).pvalue
    assert np.mean(p_values < 0.05) == pytest.approx(0.8, abs=0.03)
