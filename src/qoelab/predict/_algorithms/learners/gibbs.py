"""Training of the Bayesian network by Gibbs sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.predict._algorithms.learners.bayes_network import (
    CHAIN_COUNT,
    TARGET_NODE,
    BasisShape,
    BayesNetwork,
    InputBasis,
    count_basis_columns,
)
from qoelab.predict._algorithms.learners.encoder import MAX_INDICATOR_COUNT
from qoelab.predict._algorithms.learners.predictor import EncodedData, Member
from qoelab.predict._algorithms.training_data import MIN_SUB_SCORE_COUNT, SubScores, TrainingData
from qoelab.predict._kernels.gibbs import run_chain

#: The numbers of sweeps over all chains, as in El-Saleh and others (2022).
BURN_IN_COUNT = 1000
DRAW_COUNT = 10_000

_MAX_KNOT_COUNT = 24
_MAX_COLUMN_COUNT = 600
_MIN_INDICATOR_COUNT = 4
#: The bases and the variances of the effects are estimated from at most about this many rows.
_MAX_SUMMARY_ROW_COUNT = 20_000
_RANK_REGRESSION_RIDGE = 0.01
#: An exponent below 1 places more knots among the high values, where a skewed input has few rows.
_DISTINCT_KNOT_EXPONENT = 0.8

#: Every sweep visits the rows that lack a sub-score, so only this many are used, or a fraction if few are complete.
_MAX_INCOMPLETE_ROW_COUNT = 2000
_MIN_COMPLETE_ROW_COUNT = 200
_INCOMPLETE_ROW_DIVISOR = 10
_GRAM_BLOCK_ROW_COUNT = 8192

#: A network with more columns stores a fifth of the draws, and a costly one also runs a fifth of the sweeps.
_DRAW_DIVISOR = 5
_MAX_UNTHINNED_COLUMN_COUNT = 30
_MAX_CHEAP_COLUMN_COUNT = 200
_MAX_CHEAP_INCOMPLETE_ROW_COUNT = 300


@dataclass(frozen=True, eq=False)
class _Nodes:
    """The observed values of the sub-scores and the target, in the units in which they are sampled."""

    names: tuple[str, ...]
    means: FloatArray
    sds: FloatArray
    target_sd: float
    values: FloatArray  #: standardized and multiplied by `signs`, with the target last
    signs: IntArray
    is_constrained: BoolArray  #: for each sub-score, whether an input of it has a declared direction
    input_nodes: list[int]


def fit_bayes_network(encoded: EncodedData, rng: np.random.Generator, *, is_curved: bool) -> list[Member]:
    """Sample the posterior of the network, with monotone curves from the inputs if `is_curved`, else with lines."""
    data = encoded.source
    assert data is not None
    nodes = _build_nodes(data)
    bases = _build_bases(data, nodes, is_curved)
    column_inputs = np.repeat(np.arange(len(bases)), [len(basis.centre) for basis in bases])
    score_count = len(nodes.names)
    column_nodes = np.array(nodes.input_nodes)[column_inputs] % (score_count + 1)
    draws = _sample_posterior(data.X, nodes, bases, column_inputs, column_nodes, rng)

    b, c, a, sigma = np.split(draws, np.cumsum([len(column_inputs), score_count, score_count + 1]), axis=1)
    b = b * nodes.signs[column_nodes]
    b[:, column_nodes == score_count] *= nodes.target_sd
    c = c * nodes.signs[:-1] * nodes.target_sd
    a = a * nodes.signs
    a[:, -1] = a[:, -1] * nodes.target_sd + data.y.mean()
    sigma[:, -1] *= nodes.target_sd
    network = BayesNetwork(tuple(bases), nodes.names, nodes.means, nodes.sds, b, a, c, sigma, np.zeros(len(bases)))
    variances = network.compute_effects(data.X[_select_summary_rows(data)]).var(axis=0)
    return [replace(network, variances=variances)]


def _select_summary_rows(data: TrainingData) -> slice:
    return slice(None, None, len(data.y) // _MAX_SUMMARY_ROW_COUNT + 1)


def _build_nodes(data: TrainingData) -> _Nodes:
    """Standardize the nodes. The inputs of a sub-score that is hardly ever observed lead directly to the target."""
    sub_scores = data.sub_scores or SubScores([], [], np.empty((len(data.y), 0)))
    scores = pd.DataFrame(sub_scores.values)
    indices = np.flatnonzero((scores.count() >= MIN_SUB_SCORE_COUNT) & (scores.std() > 0)).tolist()
    scores = scores.iloc[:, indices]
    parents = [sub_scores.parents[index] for index in indices]
    node_by_input = {feature: node for node, features in enumerate(parents) for feature in features}
    means = scores.mean().to_numpy(float)
    sds = scores.std().to_numpy(float)
    target_sd = float(data.y.std()) or 1.0
    values = np.column_stack([(scores.to_numpy() - means) / sds, (data.y - data.y.mean()) / target_sd])

    # A declared direction refers to the target. A sub-score on its path is therefore oriented to increase with the
    # target, and its weight is constrained to be positive.
    is_constrained = np.array([any(data.features[i].monotone for i in features) for features in parents], dtype=bool)
    weights = np.linalg.lstsq(np.nan_to_num(values[:, :-1]), values[:, -1])[0]
    signs = np.append(np.where(is_constrained & (weights < 0), -1, 1), 1)
    return _Nodes(
        names=tuple(sub_scores.names[index] for index in indices),
        means=means,
        sds=sds,
        target_sd=target_sd,
        values=values * signs,
        signs=signs,
        is_constrained=is_constrained,
        input_nodes=[node_by_input.get(index, TARGET_NODE) for index in range(len(data.features))],
    )


def _build_bases(data: TrainingData, nodes: _Nodes, is_curved: bool) -> list[InputBasis]:
    rows = _select_summary_rows(data)
    X = data.X[rows]
    ranks = pd.DataFrame(X).rank(pct=True).fillna(0.5).to_numpy() if is_curved else X
    knot_count = int(np.clip(min(np.sqrt(len(X)) / 2, _MAX_COLUMN_COUNT / X.shape[1]), 2, _MAX_KNOT_COUNT))
    category_count = max(sum(bool(feature.levels) for feature in data.features), 1)
    level_count = min(MAX_INDICATOR_COUNT, max(_MAX_COLUMN_COUNT // category_count, _MIN_INDICATOR_COUNT))
    bases = []
    for index, (feature, node) in enumerate(zip(data.features, nodes.input_nodes, strict=True)):
        x = X[~np.isnan(X[:, index]), index]
        distinct_values, counts = np.unique(x, return_counts=True)
        if len(distinct_values) < 2:
            basis = _create_basis("levels", np.append(distinct_values, 0)[:1], 1.0, node, x)
        elif feature.levels:
            frequent_levels = distinct_values[np.argsort(-counts, kind="stable")[:level_count]]
            basis = _create_basis("levels", frequent_levels, 1.0, node, x)
        elif is_curved:
            sign = feature.monotone or _estimate_direction(ranks, nodes.values[rows, node], nodes.input_nodes, index)
            basis = _create_basis("ramps", _choose_knots(x, distinct_values, knot_count), float(sign), node, x)
        else:
            basis = _create_basis("line", distinct_values[[0, -1]], float(x.std(ddof=1)), node, x)
        bases.append(basis)
    return bases


def _create_basis(shape: BasisShape, knots: FloatArray, unit: float, node: int, x: FloatArray) -> InputBasis:
    uncentered = InputBasis(shape, knots, np.zeros(count_basis_columns(shape, knots)), unit, node)
    return replace(uncentered, centre=uncentered.transform(x).mean(axis=0)) if len(x) else uncentered


def _estimate_direction(ranks: FloatArray, node_values: FloatArray, input_nodes: Sequence[int], index: int) -> float:
    """Return the sign of input `index` in a ridge regression of its node on the ranks of the node's inputs."""
    siblings = [sibling for sibling, node in enumerate(input_nodes) if node == input_nodes[index]]
    is_observed = ~np.isnan(node_values)
    design = ranks[is_observed][:, siblings]
    design = design - design.mean(axis=0)
    ridge = _RANK_REGRESSION_RIDGE * len(design) * np.eye(len(siblings))
    slopes = np.linalg.solve(design.T @ design + ridge, design.T @ node_values[is_observed])
    return float(np.sign(slopes[siblings.index(index)])) or 1.0


def _choose_knots(x: FloatArray, distinct_values: FloatArray, knot_count: int) -> FloatArray:
    """Take half the knots from the rows and half from the distinct values, since many rows may share one value."""
    probabilities = np.linspace(0, 1, knot_count // 2 + 1)[::-1]
    return np.union1d(
        np.quantile(x, probabilities, method="nearest"),
        np.quantile(distinct_values, probabilities**_DISTINCT_KNOT_EXPONENT, method="nearest"),
    )


def _sample_posterior(
    X: FloatArray,
    nodes: _Nodes,
    bases: Sequence[InputBasis],
    column_inputs: IntArray,
    column_nodes: IntArray,
    rng: np.random.Generator,
) -> FloatArray:
    """Run the chains, and return their draws one after another."""
    is_missing = np.isnan(nodes.values[:, :-1])
    complete_rows, incomplete_rows = _partition_rows(is_missing, rng)
    score_count = len(nodes.names)
    column_count = len(column_inputs)
    incomplete = _build_variables(X, nodes, bases, incomplete_rows)
    without_scores = incomplete.copy()
    without_scores[:, column_count : column_count + score_count] = 0
    blocks = (
        _build_variables(X, nodes, bases, complete_rows[start : start + _GRAM_BLOCK_ROW_COUNT])
        for start in range(0, len(complete_rows), _GRAM_BLOCK_ROW_COUNT)
    )
    fixed_gram = without_scores.T @ without_scores + sum(block.T @ block for block in blocks)

    column_shapes = np.array([basis.shape for basis in bases])[column_inputs]
    draw_count, thinning = _choose_chain_length(column_count, len(incomplete_rows))
    draws = np.empty((CHAIN_COUNT, draw_count, column_count + 3 * score_count + 2))
    for chain in draws:
        run_chain(
            fixed_gram,
            incomplete.copy(),
            is_missing[incomplete_rows],
            np.append(column_nodes, np.full(score_count, score_count)),
            np.where(column_shapes == "line", -1, column_inputs),
            np.append(column_shapes == "ramps", nodes.is_constrained),
            len(complete_rows) + len(incomplete_rows),
            BURN_IN_COUNT // CHAIN_COUNT,
            thinning,
            int(rng.integers(2**32)),
            chain,
        )
    return draws.reshape(-1, draws.shape[2])


def _partition_rows(is_missing: BoolArray, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return the complete rows, and a random subset of those that lack a sub-score."""
    is_incomplete = is_missing.any(axis=1)
    complete_rows = np.flatnonzero(~is_incomplete)
    incomplete_rows = rng.permutation(np.flatnonzero(is_incomplete))
    max_count = _MAX_INCOMPLETE_ROW_COUNT
    if len(complete_rows) < _MIN_COMPLETE_ROW_COUNT:
        max_count = max(max_count, len(incomplete_rows) // _INCOMPLETE_ROW_DIVISOR)
    return complete_rows, incomplete_rows[:max_count]


def _build_variables(X: FloatArray, nodes: _Nodes, bases: Sequence[InputBasis], rows: IntArray) -> FloatArray:
    """Arrange `rows` in the order of variables that `run_chain` expects."""
    columns = [basis.transform(X[rows, index]) for index, basis in enumerate(bases)]
    sub_scores = np.nan_to_num(nodes.values[rows, :-1])
    return np.column_stack([*columns, sub_scores, np.ones(len(rows)), nodes.values[rows, -1]])


def _choose_chain_length(column_count: int, incomplete_row_count: int) -> tuple[int, int]:
    """Return the number of stored draws of one chain, and the number of sweeps for each."""
    draw_count = DRAW_COUNT // CHAIN_COUNT
    if column_count > _MAX_CHEAP_COLUMN_COUNT or incomplete_row_count > _MAX_CHEAP_INCOMPLETE_ROW_COUNT:
        return draw_count // _DRAW_DIVISOR, 1
    if column_count > _MAX_UNTHINNED_COLUMN_COUNT:
        return draw_count // _DRAW_DIVISOR, _DRAW_DIVISOR
    return draw_count, 1
