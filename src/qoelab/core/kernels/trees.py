"""Tree ensembles as plain arrays, and the kernel that evaluates them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.jit import defer_compilation, kernel
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class

#: The depth of one tree, and for each node: whether it is a leaf, its column, threshold, two children and value.
type TreeArrays = tuple[int, BoolArray, IntArray, FloatArray, IntArray, IntArray, FloatArray]

_BLOCK_ROW_COUNT = 64
_MAX_DEPTH = 200
#: The approximate time of `_evaluate_trees_with_numpy` for each cell of the features, with a few hundred trees.
_NUMPY_CELL_TIME_S = 1e-6


@register_stored_class("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees. A row moves to ``children[node, 1]`` if it exceeds the threshold; a leaf is its own child."""

    roots: NDArray[np.uint32]
    depths: NDArray[np.uint32]
    column: NDArray[np.uint32]
    threshold: FloatArray
    children: NDArray[np.uint32]
    value: FloatArray
    offset: float

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if an index is out of bounds for `evaluate_trees`, which does not check them."""
        check_stored_array(self.value, (None,), "trees")
        node_count = len(self.value)
        check_stored_array(self.threshold, (node_count,), "trees")
        for indices, shape, upper_bound in (
            (self.roots, (None,), node_count),
            (self.depths, (len(self.roots),), _MAX_DEPTH),
            (self.column, (node_count,), column_count),
            (self.children, (node_count, 2), node_count),
        ):
            check_stored_array(indices, shape, "trees", np.uint32)
            check_stored_value((indices < upper_bound).all(), "trees")
        check_stored_value(len(self.roots) <= node_count and np.isfinite(self.offset), "trees")

    def __call__(self, features: FloatArray) -> FloatArray:
        predictions = np.full(len(features), float(self.offset))
        _add_leaf_values(
            np.ascontiguousarray(features),
            self.roots,
            self.depths,
            self.column,
            self.threshold,
            self.children,
            self.value,
            predictions,
        )
        return predictions


def convert_forest(forest: Any, class_index: int = 0) -> Trees:
    """Convert a scikit-learn forest to `Trees` that give its prediction, or its probability of `class_index`."""
    trees = []
    for estimator in forest.estimators_:
        tree = estimator.tree_
        is_leaf = tree.children_left < 0
        values = tree.value[:, 0, class_index]
        trees.append(
            (tree.max_depth, is_leaf, tree.feature, tree.threshold, tree.children_left, tree.children_right, values)
        )
    return concatenate_trees(trees, weight=1 / len(trees), offset=0.0)


def concatenate_trees(trees: Sequence[TreeArrays], weight: float, offset: float) -> Trees:
    """Build the ensemble ``offset + weight * sum(trees)``."""
    depths, *node_arrays = zip(*trees, strict=True)
    node_counts = [len(is_leaf) for is_leaf in node_arrays[0]]
    is_leaf, column, threshold, left, right, value = map(np.concatenate, node_arrays)
    roots = np.cumsum([0, *node_counts[:-1]])
    inner_children = np.stack([left, right]) + np.repeat(roots, node_counts)
    children = np.where(is_leaf, np.arange(len(is_leaf)), inner_children).T
    return Trees(
        roots=np.ascontiguousarray(roots, np.uint32),
        depths=np.ascontiguousarray(depths, np.uint32),
        column=np.ascontiguousarray(np.where(is_leaf, 0, column), np.uint32),
        threshold=threshold,
        children=np.ascontiguousarray(children, np.uint32),
        value=weight * value,
        offset=offset,
    )


@kernel
def evaluate_trees(
    features: FloatArray,
    roots: NDArray[np.uint32],
    depths: NDArray[np.uint32],
    column: NDArray[np.uint32],
    threshold: FloatArray,
    children: NDArray[np.uint32],
    value: FloatArray,
    predictions: FloatArray,
) -> None:
    """Add the leaf values of each row to `predictions`.

    A block of rows descends each tree one level at a time, so that consecutive memory loads are independent.
    """
    nodes = np.empty(_BLOCK_ROW_COUNT, np.uint32)
    for start in range(0, features.shape[0], _BLOCK_ROW_COUNT):
        block = features[start : start + _BLOCK_ROW_COUNT]
        block_predictions = predictions[start : start + _BLOCK_ROW_COUNT]
        row_count = block_predictions.size
        for tree in range(roots.size):
            for row in range(row_count):
                nodes[row] = roots[tree]
            for _ in range(depths[tree]):
                for row in range(row_count):
                    node = nodes[row]
                    nodes[row] = children[node, np.uint32(block[row, column[node]] > threshold[node])]
            for row in range(row_count):
                block_predictions[row] += value[nodes[row]]


def _evaluate_trees_with_numpy(
    features: FloatArray,
    roots: NDArray[np.uint32],
    depths: NDArray[np.uint32],
    column: NDArray[np.uint32],
    threshold: FloatArray,
    children: NDArray[np.uint32],
    value: FloatArray,
    predictions: FloatArray,
) -> None:
    """Do what `evaluate_trees` does, and add the trees in the same order, so that the results are equal."""
    for start in range(0, len(features), _BLOCK_ROW_COUNT):
        block = features[start : start + _BLOCK_ROW_COUNT]
        block_predictions = predictions[start : start + _BLOCK_ROW_COUNT]
        row_offsets = np.arange(len(block)) * block.shape[1]
        nodes = roots[:, None].astype(np.intp).repeat(len(block), axis=1)
        for level in range(depths.max(initial=0)):
            is_right = block.take(row_offsets + column.take(nodes)) > threshold.take(nodes)
            np.copyto(nodes, children.take(2 * nodes + is_right), where=(level < depths)[:, None])
        block_predictions[:] = np.concatenate([block_predictions[None], value.take(nodes)]).cumsum(axis=0)[-1]


_add_leaf_values = defer_compilation(evaluate_trees, _NUMPY_CELL_TIME_S, _evaluate_trees_with_numpy)
