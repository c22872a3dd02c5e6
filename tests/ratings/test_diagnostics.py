"""What the votes show about the study."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qoelab import ratings


@pytest.fixture(scope="module")
def matrix(votes):
    return votes["score"].to_numpy().reshape(20, 12)


@pytest.fixture(scope="module")
def residual_variance(matrix):
    """The error mean square of the two-way analysis of variance."""
    residuals = matrix - matrix.mean(axis=0) - matrix.mean(axis=1, keepdims=True) + matrix.mean()
    return np.sum(residuals**2) / (19 * 11)


def test_distribution_has_share_of_each_answer(votes, matrix):
    distribution = ratings.scores(votes).distribution
    assert_allclose(distribution["good_or_better"], (matrix >= 4).mean(axis=1))
    assert_allclose(distribution["poor_or_worse"], (matrix <= 2).mean(axis=1))
    assert_allclose(distribution["share 3"], (matrix == 3).mean(axis=1))


def test_reliability_equals_icc_3k(votes, matrix, residual_variance):
    expected = 1 - residual_variance / (12 * matrix.mean(axis=1).var(ddof=1))
    assert ratings.scores(votes).reliability == pytest.approx(expected)


def test_sample_size_for_interval_is_the_smallest_sufficient(votes, matrix):
    subject_count = ratings.scores(votes).needed.set_index("size").loc[0.25, "for_interval"]
    sizes = np.array([subject_count, subject_count - 1])
    pooled_sd = np.sqrt(matrix.var(axis=1, ddof=1).mean())
    half_widths = stats.t.ppf(0.975, sizes - 1) * pooled_sd / np.sqrt(sizes)
    assert (half_widths <= 0.25).tolist() == [True, False]


def test_sample_size_for_difference_has_80_percent_power(votes, residual_variance):
    size = ratings.scores(votes).needed.set_index("size").loc[0.25, "for_difference"]
    noncentrality = 0.25 * np.sqrt(size / (2 * residual_variance))
    assert stats.nct.sf(stats.t.ppf(0.975, size - 1), size - 1, noncentrality) == pytest.approx(0.8, abs=0.01)


def test_sos_parameter_of_binomial_votes_is_one_quarter():
    matrix = 1 + np.random.default_rng(0).binomial(4, np.linspace(0.1, 0.9, 200)[:, None], (200, 100))
    assert ratings.scores(matrix).sos == pytest.approx(1 / 4, abs=0.01)


def test_alpha_matches_krippendorffs_example():
    """Krippendorff (2011) has four observers and twelve units, and gives 0.849 for interval data."""
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    matrix = np.array([[np.nan if cell == "." else float(cell) for cell in observer] for observer in observers]).T
    assert ratings.scores(matrix).alpha == pytest.approx(0.849, abs=5e-4)
