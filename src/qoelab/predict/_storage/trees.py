"""The node of a tree ensemble."""

from dataclasses import dataclass

import numpy as np
from onnx import numpy_helper

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.kernels.trees import Trees
from qoelab.predict._algorithms.learners.encoder import Warp
from qoelab.predict._storage.encoding import EncodedRows
from qoelab.predict._storage.graph import Tensor

ML_DOMAIN = "ai.onnx.ml"

#: Sums of multiples of this are exact in single precision up to 4,096 SDs of the target.
_COARSE_STEP = 2.0**-12
_MAX_THRESHOLD = 1e300
_DOUBLE_BIT_COUNT = 64


@dataclass(frozen=True)
class _NodeList:
    """The reachable nodes, tree after tree, each tree in breadth-first order."""

    indices: IntArray  #: into the arrays of `Trees`
    tree_ids: IntArray
    node_ids: IntArray  #: within the tree
    left_ids: IntArray  #: the right child follows the left one
    is_leaf: BoolArray


def build_trees(trees: Trees, rows: EncodedRows) -> Tensor:
    """Build the sum of `trees`, as a column.

    The operator's output has single precision, so each leaf has two targets: a coarse value and the remainder.
    """
    nodes = _list_nodes(trees)
    columns = np.where(nodes.is_leaf, 0, trees.column[nodes.indices])
    thresholds = np.where(nodes.is_leaf, 0, trees.threshold[nodes.indices])
    features = []
    for index, column in enumerate(rows.encoder.columns):
        feature = rows.Z.take([index], axis=1)
        # Runtimes round a logarithm differently, which would send a value on a threshold down the other branch.
        if column.warp is not None and column.warp.width:
            feature = _build_raw_values(column.warp, rows.X.take([column.source], axis=1), feature)
            is_split = (columns == index) & ~nodes.is_leaf
            thresholds[is_split] = _find_raw_thresholds(column.warp, thresholds[is_split])
        features.append(feature)

    values = trees.value[nodes.indices[nodes.is_leaf]]
    coarse_values = np.round(values / _COARSE_STEP) * _COARSE_STEP
    graph = rows.Z.graph
    sums = graph.add_node(
        "TreeEnsembleRegressor",
        graph.concatenate_tensors(features),
        domain=ML_DOMAIN,
        n_targets=2,
        nodes_treeids=nodes.tree_ids.tolist(),
        nodes_nodeids=nodes.node_ids.tolist(),
        nodes_modes=np.where(nodes.is_leaf, b"LEAF", b"BRANCH_LEQ").tolist(),
        nodes_featureids=columns.tolist(),
        nodes_values_as_tensor=numpy_helper.from_array(thresholds),
        nodes_truenodeids=np.where(nodes.is_leaf, 0, nodes.left_ids).tolist(),
        nodes_falsenodeids=np.where(nodes.is_leaf, 0, nodes.left_ids + 1).tolist(),
        target_treeids=nodes.tree_ids[nodes.is_leaf].repeat(2).tolist(),
        target_nodeids=nodes.node_ids[nodes.is_leaf].repeat(2).tolist(),
        target_ids=[0, 1] * len(values),
        target_weights_as_tensor=numpy_helper.from_array(np.stack([coarse_values, values - coarse_values]).T.ravel()),
    )
    return sums.cast_elements().reduce_axes("ReduceSum", 1) + trees.offset


def _list_nodes(trees: Trees) -> _NodeList:
    indices = trees.roots.astype(np.int64)
    tree_ids = np.arange(len(indices))
    levels: list[IntArray] = []
    node_count = 0
    while len(indices):
        node_count += len(indices)
        if node_count > len(trees.value):
            raise InputError("The model is corrupt: its trees share nodes. Use a model file that qoelab saved.")
        children = trees.children[indices]
        is_leaf = (trees.depths[tree_ids] <= len(levels)) | (children == indices[:, None]).all(axis=1)
        levels.append(np.stack([indices, tree_ids, is_leaf]))
        indices = children[~is_leaf].ravel().astype(np.int64)
        tree_ids = tree_ids[~is_leaf].repeat(2)

    nodes = np.concatenate(levels, axis=1)
    indices, tree_ids, leaf_flags = nodes[:, np.argsort(nodes[1], kind="stable")]
    is_inner = leaf_flags == 0
    root_positions = np.searchsorted(tree_ids, tree_ids)
    # In breadth-first order, the children of a tree's k-th inner node are its nodes 2k + 1 and 2k + 2.
    preceding_counts = np.cumsum(is_inner) - is_inner
    left_ids = 2 * (preceding_counts - preceding_counts[root_positions]) + 1
    return _NodeList(indices, tree_ids, np.arange(len(indices)) - root_positions, left_ids, ~is_inner)


def _build_raw_values(warp: Warp, x: Tensor, z: Tensor) -> Tensor:
    """Clip `x` to the training range. Where it is missing, invert the warp of its imputed value `z`."""
    warped = z * warp.sd + warp.mean
    imputed = (abs(warped).apply_operator("Exp") - 1) * warp.width * warped.apply_operator("Sign") + warp.pivot
    return x.apply_operator("IsNaN").select_elements(imputed, x.clip(warp.low, warp.high))


def _find_raw_thresholds(warp: Warp, thresholds: FloatArray) -> FloatArray:
    """Find the largest raw value whose encoding is at most each of `thresholds`, by bisection over all doubles."""

    def convert_ranks(ranks: IntArray) -> FloatArray:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    distinct_thresholds, inverse = np.unique(thresholds, return_inverse=True)
    high = np.full(len(distinct_thresholds), _MAX_THRESHOLD).view(np.int64)
    low = -high
    for _ in range(_DOUBLE_BIT_COUNT):
        middle = (low & high) + ((low ^ high) >> 1)  # their sum would overflow
        with np.errstate(over="ignore"):
            is_below = warp.transform(convert_ranks(middle)).astype(np.float32) <= distinct_thresholds
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return convert_ranks(low)[inverse]
