"""The Gibbs sampler of the Bayesian network.

The variables are ordered as follows: the basis columns of the inputs, the sub-scores, a constant 1, and the target.
Each node (a sub-score, or the target, which is last) has a row of weights over all variables, with -1 for its own,
so that the product of the weights and a data row is the node's residual. The data enter through their Gram matrix,
and the cost of a sweep therefore depends only on the rows that lack a sub-score.
"""

import math

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import kernel
from qoelab.core.kernels.normal import INFINITE_THRESHOLD, sample_truncated_normal

#: The precision of the vague normal priors, and the shape and rate of the gamma prior of a noise precision.
_VAGUE_PRIOR = 0.001
#: The gamma prior of the precision that the basis columns of one input share, and its initial value.
_FAMILY_PRIOR_SHAPE = 0.5
_FAMILY_PRIOR_RATE = 5e-5
_INITIAL_FAMILY_PRECISION = 25.0
#: Beyond this many SDs, inverting the normal distribution is inaccurate and its tail is nearly exponential.
_EXPONENTIAL_TAIL_START = 6

# The columns of the per-family statistics.
_COUNT = 0
_SUM_OF_SQUARES = 1


@kernel
def run_chain(
    fixed_gram: FloatArray,
    incomplete_rows: FloatArray,
    is_missing: BoolArray,
    child_nodes: IntArray,
    families: IntArray,
    is_positive: BoolArray,
    row_count: int,
    burn_in: int,
    thinning: int,
    seed: int,
    draws: FloatArray,
) -> None:
    """Run one chain, and write the coefficients, the intercepts and the noise SDs to each row of `draws`.

    Parameters
    ----------
    fixed_gram : ndarray
        The Gram matrix of all rows, without the terms that involve a sub-score of `incomplete_rows`.
    incomplete_rows, is_missing : ndarray
        The rows that lack a sub-score, which are overwritten, and the sub-scores that they lack.
    child_nodes, is_positive : ndarray
        For each basis column and sub-score, the node that it leads to, and whether its coefficient must be positive.
    families : ndarray
        For each basis column, the group of columns whose prior precision it shares, or -1 for a vague prior.
    """
    np.random.seed(seed)
    predictor_count = len(child_nodes)
    node_count = is_missing.shape[1] + 1
    column_count = len(families)
    gram = fixed_gram.copy()
    weights = np.zeros((node_count, predictor_count + 2))
    for node in range(node_count - 1):
        weights[node, column_count + node] = -1
    weights[node_count - 1, predictor_count + 1] = -1
    weights[node_count - 1, predictor_count] = fixed_gram[predictor_count, predictor_count + 1] / row_count
    noise_precisions = np.ones(node_count)
    family_precisions = np.full(column_count, _INITIAL_FAMILY_PRECISION)
    family_sums = np.empty((column_count, 2))

    for sweep in range(burn_in + thinning * len(draws)):
        if len(incomplete_rows):
            _sample_sub_scores(incomplete_rows, is_missing, weights, noise_precisions)
            _update_gram(fixed_gram, incomplete_rows, column_count, gram)
        family_sums[:] = 0.0
        for node in range(node_count):
            for variable in range(predictor_count + 1):
                is_intercept = variable == predictor_count
                if not is_intercept and child_nodes[variable] != node:
                    continue
                family = families[variable] if variable < column_count else -1
                prior_precision = family_precisions[family] if family >= 0 else _VAGUE_PRIOR
                sd = (noise_precisions[node] * gram[variable, variable] + prior_precision) ** -0.5
                weights[node, variable] = 0.0
                z_mean = noise_precisions[node] * _compute_cross_product(gram, weights, node, variable) * sd
                weight = sd * _sample_unit_normal(z_mean, not is_intercept and is_positive[variable])
                weights[node, variable] = weight
                if family >= 0:
                    family_sums[family, _COUNT] += 1
                    family_sums[family, _SUM_OF_SQUARES] += weight * weight
            noise_precisions[node] = _sample_noise_precision(gram, weights, node, row_count)
        _sample_family_precisions(family_sums, family_precisions)
        if sweep >= burn_in:
            _store_draw(weights, noise_precisions, child_nodes, draws, (sweep - burn_in) // thinning)


@kernel
def _sample_sub_scores(rows: FloatArray, is_missing: BoolArray, weights: FloatArray, precisions: FloatArray) -> None:
    """Sample each missing sub-score given its inputs and the target."""
    target_node = len(weights) - 1
    variable_count = rows.shape[1]
    first_sub_score = variable_count - 2 - target_node
    for row in range(len(rows)):
        for node in range(target_node):
            if not is_missing[row, node]:
                continue
            rows[row, first_sub_score + node] = 0.0
            prior_mean = 0.0
            target_residual = 0.0
            for variable in range(variable_count):
                prior_mean += weights[node, variable] * rows[row, variable]
                target_residual += weights[target_node, variable] * rows[row, variable]
            weight = weights[target_node, first_sub_score + node]
            precision = precisions[node] + weight * weight * precisions[target_node]
            mean = (precisions[node] * prior_mean - weight * precisions[target_node] * target_residual) / precision
            rows[row, first_sub_score + node] = mean + np.random.standard_normal() / math.sqrt(precision)


@kernel
def _update_gram(fixed_gram: FloatArray, incomplete_rows: FloatArray, first_sub_score: int, gram: FloatArray) -> None:
    """Recompute the rows and columns of `gram` that belong to the sub-scores."""
    variable_count = len(gram)
    sub_scores = range(first_sub_score, variable_count - 2)
    for sub_score in sub_scores:
        for variable in range(variable_count):
            gram[sub_score, variable] = fixed_gram[sub_score, variable]
    for row in range(len(incomplete_rows)):
        for sub_score in sub_scores:
            for variable in range(variable_count):
                gram[sub_score, variable] += incomplete_rows[row, sub_score] * incomplete_rows[row, variable]
    for sub_score in sub_scores:
        for variable in range(variable_count):
            gram[variable, sub_score] = gram[sub_score, variable]


@kernel
def _compute_cross_product(gram: FloatArray, weights: FloatArray, node: int, variable: int) -> float:
    """Compute the inner product of `variable` with what the current weights leave unexplained of `node`."""
    cross_product = 0.0
    for other in range(len(gram)):
        cross_product -= gram[variable, other] * weights[node, other]
    return cross_product


@kernel
def _sample_unit_normal(mean: float, is_positive: bool) -> float:
    """Sample a normal variable with an SD of 1, truncated at zero if `is_positive`."""
    if not is_positive:
        return mean + np.random.standard_normal()
    if mean < -_EXPONENTIAL_TAIL_START:
        return np.random.exponential() / -mean
    return mean + sample_truncated_normal(-mean, INFINITE_THRESHOLD, np.random.random())


@kernel
def _sample_noise_precision(gram: FloatArray, weights: FloatArray, node: int, row_count: int) -> float:
    sum_of_squares = 0.0
    for variable in range(len(gram)):
        if weights[node, variable]:
            for other in range(len(gram)):
                sum_of_squares += weights[node, variable] * gram[variable, other] * weights[node, other]
    return np.random.gamma(_VAGUE_PRIOR + row_count / 2, 1 / (_VAGUE_PRIOR + max(sum_of_squares, 0.0) / 2))


@kernel
def _sample_family_precisions(family_sums: FloatArray, precisions: FloatArray) -> None:
    for family in range(len(precisions)):
        if family_sums[family, _COUNT]:
            shape = _FAMILY_PRIOR_SHAPE + family_sums[family, _COUNT] / 2
            rate = _FAMILY_PRIOR_RATE + family_sums[family, _SUM_OF_SQUARES] / 2
            precisions[family] = np.random.gamma(shape, 1 / rate)


@kernel
def _store_draw(
    weights: FloatArray, precisions: FloatArray, child_nodes: IntArray, draws: FloatArray, index: int
) -> None:
    predictor_count = len(child_nodes)
    node_count = len(precisions)
    for variable in range(predictor_count):
        draws[index, variable] = weights[child_nodes[variable], variable]
    for node in range(node_count):
        draws[index, predictor_count + node] = weights[node, predictor_count]
        draws[index, predictor_count + node_count + node] = precisions[node] ** -0.5
