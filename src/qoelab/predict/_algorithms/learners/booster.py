"""Gradient-boosted trees with random thresholds, which follow knees and steps and still interpolate smoothly."""

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.kernels.trees import Trees, evaluate_trees
from qoelab.predict._kernels.trees import grow_tree

_MAX_BOOTSTRAP_ROW_COUNT = 10_000
_COLUMN_FRACTION = 0.7
_MIN_LEAF_SIZE = 3
_L2_PENALTY = 5.0

#: The values up to `_BASE_ROW_COUNT` rows. All three increase with each doubling of the rows.
_BASE_TREE_COUNT = 128
_BASE_DEPTH = 4
_BASE_LEARNING_RATE = 0.07
_BASE_ROW_COUNT = 1000
_MAX_DOUBLING_COUNT = 6


def fit_booster(Z: FloatArray, y: FloatArray, monotone_signs: FloatArray, rng: np.random.Generator) -> Trees:
    """Fit a centered target, with each tree grown on a bootstrap sample of the rows."""
    row_count, column_count = Z.shape
    doubling_count = np.clip(np.log2(row_count / _BASE_ROW_COUNT), 0, _MAX_DOUBLING_COUNT)
    tree_count = int(_BASE_TREE_COUNT * (1 + doubling_count / 11))
    depth = _BASE_DEPTH + int(doubling_count / 2)
    learning_rate = _BASE_LEARNING_RATE * (1 + doubling_count / 5)

    inner_node_count = 2**depth - 1
    node_count = 2 * inner_node_count + 1
    nodes = np.arange(node_count, dtype=np.uint32)[:, None]
    children = np.where(nodes < inner_node_count, 2 * nodes + np.array([1, 2], np.uint32), nodes)
    roots = np.arange(tree_count, dtype=np.uint32) * np.uint32(node_count)
    depths = np.full(tree_count, depth, np.uint32)
    columns = np.zeros((tree_count, node_count), np.uint32)
    thresholds = np.zeros((tree_count, node_count))
    values = np.zeros((tree_count, node_count))

    samples = rng.integers(row_count, size=(tree_count, min(row_count, _MAX_BOOTSTRAP_ROW_COUNT)), dtype=np.uint32)
    column_fraction = max(_COLUMN_FRACTION, 1 / column_count)
    residuals = y.copy()
    for rows, column, threshold, value in zip(samples, columns, thresholds, values, strict=True):
        # A cut beyond 1 lies outside the range of the node, so the division also subsamples the columns.
        cuts = rng.random((inner_node_count, column_count)) / column_fraction
        grow_tree(Z, residuals, rows, cuts, monotone_signs, _MIN_LEAF_SIZE, _L2_PENALTY, column, threshold, value)
        evaluate_trees(Z, roots[:1], depths[:1], column, threshold, children, -learning_rate * value, residuals)

    all_children = (roots[:, None, None] + children).reshape(-1, 2)
    return Trees(roots, depths, columns.ravel(), thresholds.ravel(), all_children, learning_rate * values.ravel(), 0.0)
