"""Named structures, Markov equivalence, and the closed forms of Tasaka (2022)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from qoelab.sem._algorithms.equivalence import compute_equivalence_key
from qoelab.sem._algorithms.named_structures import TASAKA_PATHS
from qoelab.sem._algorithms.structure import compute_implied_covariance, compute_total_effects, convert_to_correlation
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._readers.syntax import read_model

THREE_CONSTRUCTS = "A =~ a1 + a2 + a3\nB =~ b1 + b2 + b3\nC =~ c1 + c2 + c3\n"

#: Arbitrary values of the paper's symbols: residual SDs and paths.
SIGMA_1, SIGMA_2, SIGMA_3 = 0.9, 1.3, 0.7
GAMMA_31, GAMMA_32, GAMMA_21 = 0.5, -0.8, 0.6


def compute_key(lines="", structure_name=None):
    return compute_equivalence_key(build_structure(read_model(THREE_CONSTRUCTS + lines), structure_name))


def test_a_second_order_construct_has_paths_to_its_indicators():
    structure = build_structure(read_model(THREE_CONSTRUCTS + "G =~ A + B + C"))
    assert structure.path_mask[:, 3].tolist() == [True, True, True, False]


def test_five_of_tasakas_structures_are_markov_equivalent():
    keys = [compute_key(structure_name=name) for name in TASAKA_PATHS]
    assert [keys.count(key) for key in keys] == [5, 1, 5, 5, 5, 5]
    assert compute_key(structure_name="3F-CFA") == keys[0]
    assert compute_key("B ~ C; C ~ A") == keys[1]
    assert compute_key("C ~ A + B; A ~~ 0*B") not in keys


def test_implied_correlations_match_equations_3_and_4():
    """The structure is 3C-SEM."""
    rho = 0.4
    paths = np.array([[0, 0, 0], [0, 0, 0], [GAMMA_31, GAMMA_32, 0]])
    residual_covariance = np.diag([SIGMA_1, SIGMA_2, SIGMA_3]) ** 2
    residual_covariance[0, 1] = residual_covariance[1, 0] = rho * SIGMA_1 * SIGMA_2
    term_1 = GAMMA_31 * SIGMA_1
    term_2 = GAMMA_32 * SIGMA_2
    sd_3 = np.sqrt(term_1**2 + term_2**2 + 2 * rho * term_1 * term_2 + SIGMA_3**2)
    expected = [(term_1 + rho * term_2) / sd_3, (term_2 + rho * term_1) / sd_3]
    assert_allclose(convert_to_correlation(compute_implied_covariance(paths, residual_covariance))[2, :2], expected)


def test_total_effects_and_correlations_match_equations_9_to_13():
    """The structure is Ex.f1(f2->f3)."""
    paths = np.array([[0, 0, 0], [GAMMA_21, 0, 0], [GAMMA_31, GAMMA_32, 0]])
    sd_2 = np.hypot(GAMMA_21 * SIGMA_1, SIGMA_2)
    sd_3 = np.sqrt((GAMMA_32 * SIGMA_2) ** 2 + ((GAMMA_31 + GAMMA_32 * GAMMA_21) * SIGMA_1) ** 2 + SIGMA_3**2)
    path_21 = GAMMA_21 * SIGMA_1 / sd_2
    path_31 = GAMMA_31 * SIGMA_1 / sd_3
    path_32 = GAMMA_32 * sd_2 / sd_3
    covariance = compute_implied_covariance(paths, np.diag([SIGMA_1, SIGMA_2, SIGMA_3]) ** 2)
    total_effect = compute_total_effects(paths)[2, 0] * np.sqrt(covariance[0, 0] / covariance[2, 2])
    assert total_effect == pytest.approx(path_31 + path_32 * path_21)
    expected_correlations = [path_21, path_31 + path_32 * path_21, path_32 + path_31 * path_21]
    assert_allclose(convert_to_correlation(covariance)[[1, 2, 2], [0, 0, 1]], expected_correlations)
