"""Tests of measurement invariance between groups that are fitted separately.

Each group's constructs have their own unit and origin, so the tests allow for a common factor in the loadings and a
common shift in the thresholds. An ordinal item's are in units of its error SD, so equal error variances are tested too.
A continuous item's are in the unit of its column, and its negated intercept is its only threshold.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._kernels.state import INTERCEPT, MULTIPLIER

SIGNIFICANCE_LEVEL = 0.01

#: A threshold with fewer answers on either side is determined by its prior.
_MIN_ANSWERS_PER_SIDE = 3
#: A smaller posterior variance is 0 apart from rounding.
_MIN_VARIANCE = 1e-12


class _WaldTest(NamedTuple):
    chi2: float
    df: int
    p: float
    most_different: str


def compute_invariance_tests(groups: Sequence[Draws]) -> pd.DataFrame:
    """Test, for each construct, that the `groups` have equal loadings and equal thresholds."""
    structure = groups[0].structure
    rows = []
    for construct_index, construct in enumerate(structure.constructs):
        item_indices = np.flatnonzero(structure.indicator_mask[:, construct_index])
        if len(item_indices) < 2:
            continue
        for part, compare_part in (("loadings", _compare_loadings), ("thresholds", _compare_thresholds)):
            test = compare_part(groups, construct_index, item_indices)
            if test is not None:
                rows.append((construct, part, *test))
    table = pd.DataFrame(rows, columns=["construct", "part", *_WaldTest._fields])
    return table.assign(invariant=table["p"].astype(float) >= SIGNIFICANCE_LEVEL)


def _select_item_units(draws: Draws, item_indices: IntArray) -> FloatArray:
    """Select the divisor that converts the parameters of each item to the unit that the groups share."""
    is_continuous = draws.study.category_counts[item_indices] == 0
    return np.where(is_continuous, draws.thresholds[:, item_indices, MULTIPLIER], 1)


def _select_loadings(draws: Draws, construct_index: int, item_indices: IntArray) -> FloatArray:
    return np.asarray(draws.loadings[:, item_indices, construct_index] / _select_item_units(draws, item_indices))


def _compare_loadings(groups: Sequence[Draws], construct_index: int, item_indices: IntArray) -> _WaldTest | None:
    group_loadings = [_select_loadings(draws, construct_index, item_indices) for draws in groups]
    directions = [loadings / np.linalg.norm(loadings, axis=1, keepdims=True) for loadings in group_loadings]
    mean_direction = np.mean([direction.mean(axis=0) for direction in directions], axis=0)
    item_names = [groups[0].structure.items[index] for index in item_indices]
    return _run_wald_test(directions, mean_direction, item_names)


def _compare_thresholds(groups: Sequence[Draws], construct_index: int, item_indices: IntArray) -> _WaldTest | None:
    """Compare the thresholds of the items without cross-loadings; None if fewer than two items have any."""
    structure = groups[0].structure
    loading_counts = structure.loading_mask[item_indices, : structure.construct_count].sum(axis=1)
    cells = [
        (item_index, threshold_index)
        for item_index in item_indices[loading_counts == 1]
        for threshold_index in _find_estimable_thresholds(groups, item_index)
    ]
    if len({item_index for item_index, _ in cells}) < 2:
        return None
    cell_items, cell_thresholds = np.transpose(cells)
    thresholds: list[FloatArray] = [
        draws.thresholds[:, cell_items, cell_thresholds] / _select_item_units(draws, cell_items) for draws in groups
    ]
    loadings = [_select_loadings(draws, construct_index, cell_items) for draws in groups]
    thresholds, mean_loadings = _propagate_loading_error(thresholds, loadings)
    return _run_wald_test(thresholds, mean_loadings, [structure.items[index] for index in cell_items])


def _propagate_loading_error(
    thresholds: Sequence[FloatArray], loadings: Sequence[FloatArray]
) -> tuple[list[FloatArray], FloatArray]:
    """Add the error of the pooled loadings, times each group's shift from the first, to the draws of `thresholds`.

    Without it, a large difference of the latent means would fail the test. Also return the mean of those loadings.
    """
    draw_count = min(map(len, loadings))
    pooled_loadings = np.mean([draws[:draw_count] for draws in loadings], axis=0)
    mean_loadings = pooled_loadings.mean(axis=0)
    origins = [draws.mean(axis=0) @ mean_loadings / (mean_loadings @ mean_loadings) for draws in thresholds]
    adjusted_thresholds = [
        draws[:draw_count] - (origin - origins[0]) * (pooled_loadings - mean_loadings)
        for draws, origin in zip(thresholds, origins, strict=True)
    ]
    return adjusted_thresholds, mean_loadings


def _find_estimable_thresholds(groups: Sequence[Draws], item_index: int) -> list[int]:
    """Find the thresholds of an item that have answers on both sides in every group."""
    if not groups[0].study.category_counts[item_index]:
        return [INTERCEPT]
    group_answers = [draws.study.answers[item_index] for draws in groups]
    return [
        index
        for index in range(groups[0].study.category_counts[item_index])
        if all(min((codes < index).sum(), (codes >= index).sum()) >= _MIN_ANSWERS_PER_SIDE for codes in group_answers)
    ]


def _run_wald_test(
    group_draws: Sequence[FloatArray], free_direction: FloatArray, names: Sequence[str]
) -> _WaldTest | None:
    """Test that the groups' parameter vectors are equal apart from a multiple of `free_direction`.

    Directions that constraints determine are not tested. The result is None if no other remains.
    """
    basis = np.linalg.svd(free_direction[None]).Vh[1:]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(basis @ group_draws[0].T)))
    basis = axes.T[variances > _MIN_VARIANCE] @ basis
    if not len(basis):
        return None
    means = np.array([basis @ draws.mean(axis=0) for draws in group_draws])
    precisions = np.linalg.inv([np.atleast_2d(np.cov(basis @ draws.T)) for draws in group_draws])
    pooled_mean = np.linalg.solve(precisions.sum(axis=0), np.einsum("gkm,gm->k", precisions, means))
    deviations = means - pooled_mean
    chi_square = float(np.einsum("gk,gkm,gm->", deviations, precisions, deviations))
    degrees_of_freedom = len(basis) * (len(group_draws) - 1)

    projections = [draws @ basis.T @ basis for draws in group_draws]
    z_scores = [
        np.abs(first.mean(axis=0) - second.mean(axis=0))
        / np.sqrt(first.var(axis=0) + second.var(axis=0) + _MIN_VARIANCE)
        for first, second in itertools.combinations(projections, 2)
    ]
    most_different = names[int(np.max(z_scores, axis=0).argmax())]
    p_value = float(special.chdtrc(degrees_of_freedom, chi_square))
    return _WaldTest(chi_square, degrees_of_freedom, p_value, most_different)
