"""Paired comparisons: the comparison graph, just-objectionable differences (JOD) and contrasts between items."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import csgraph, sparse, special
from qoelab.core.stats.inference import adjust_holm
from qoelab.scaling._algorithms.estimation import ScaleEstimate
from qoelab.scaling._algorithms.scale_model import ScaleModel, split_by_group

#: JOD for each unit of decision noise. Of two items that are 1 JOD apart, 75 % of observers prefer the better.
JOD_PER_UNIT = {"probit": 1 / float(special.ndtri(0.75)), "logit": 1 / float(special.logit(0.75))}


def split_connected_trials(item_ids: IntArray, trial_indices: IntArray) -> list[IntArray]:
    """Split `trial_indices` into the connected components of the comparison graph, which share no item."""
    if trial_indices.size == 0:
        return []
    node_ids, nodes = pd.factorize(item_ids[trial_indices].ravel(), sort=True)
    edges = node_ids.reshape(-1, 2)
    _, node_components = csgraph.connected_components(_build_graph(edges, len(nodes)), directed=False)
    return [trial_indices[indices] for indices in split_by_group(node_components[edges[:, 0]])]


def find_separated_items(model: ScaleModel) -> tuple[IntArray, IntArray]:
    """Find the items that never lost to the rest, and those that never beat it. A majority is not reported."""
    first_chosen = model.responses.first_chosen
    item_count = len(model.is_origin)
    winner_loser_pairs = np.vstack([model.terms[first_chosen > 0], model.terms[first_chosen < 1, ::-1]])
    graph = _build_graph(winner_loser_pairs, item_count)
    component_count, components = csgraph.connected_components(graph, connection="strong")
    winner_components, loser_components = components[winner_loser_pairs].T
    crosses_components = winner_components != loser_components

    def select_minority(is_member: BoolArray) -> IntArray:
        members = np.flatnonzero(is_member)
        is_minority = len(members) == 1 or 2 * len(members) <= item_count
        return members if component_count > 1 and is_minority else members[:0]

    is_unbeaten = ~np.isin(components, loser_components[crosses_components])
    is_winless = ~np.isin(components, winner_components[crosses_components])
    return select_minority(is_unbeaten), select_minority(is_winless)


def compute_centered_interval(estimate: ScaleEstimate) -> FloatArray:
    """Compute the scale relative to its mean, as four columns: the value, its confidence limits and its SE."""

    def compute_centered_variance(parameter_covariance: FloatArray) -> FloatArray:
        covariance = estimate.model.expand_covariance(parameter_covariance)
        variance: FloatArray = covariance.diagonal() - 2 * covariance.mean(axis=1) + covariance.mean()
        return variance

    centered_values = estimate.values - estimate.values.mean()
    standard_errors, half_width = estimate.compute_errors(compute_centered_variance)
    return np.column_stack(
        [centered_values, centered_values - half_width, centered_values + half_width, standard_errors]
    )


def compare_items(estimate: ScaleEstimate, content: str, item_names: Sequence[str]) -> pd.DataFrame:
    """Tabulate the difference of every two items, with its confidence interval and Holm-adjusted p-value."""
    first, second = np.triu_indices(len(item_names), 1)

    def compute_difference_variance(parameter_covariance: FloatArray) -> FloatArray:
        covariance = estimate.model.expand_covariance(parameter_covariance)
        return covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]

    differences = estimate.values[first] - estimate.values[second]
    _, half_width = estimate.compute_errors(compute_difference_variance)
    names = pd.array(item_names, "str")
    return pd.DataFrame(
        {
            "content": pd.array([content], "str").repeat(len(first)),
            "a": names.take(first),
            "b": names.take(second),
            "difference": differences,
            "ci_low": differences - half_width,
            "ci_high": differences + half_width,
            "p": adjust_holm(estimate.compute_p_values(differences, compute_difference_variance)),
        },
        copy=False,
    )


def _build_graph(edges: IntArray, node_count: int) -> sparse.coo_array[np.float64, tuple[int, int]]:
    return sparse.coo_array((np.ones(len(edges)), (edges[:, 0], edges[:, 1])), (node_count, node_count))
