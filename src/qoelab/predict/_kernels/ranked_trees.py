"""SIMD evaluation of complete trees, with one row in each byte of a vector.

A value is replaced by its rank among the thresholds of its column, and that by one byte for every `PLANE_SIZE`
thresholds. All rows are then compared with all nodes, which is faster than following one path for each row.
"""

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import inline_kernel, kernel
from qoelab.predict._kernels.vectors import Vector, load_vector, select_if_greater, store_vector

type ByteArray = NDArray[np.int8]

ROW_MULTIPLE = 128
#: The leaf values of this many trees are added in a register.
TREE_MULTIPLE = 8
#: The lowest levels of a tree are evaluated in registers, and a leaf's index must fit into a byte.
MIN_DEPTH = 3
MAX_DEPTH = 8
PLANE_SIZE = 255
#: Processors compare bytes with a sign, so this is subtracted from each.
BYTE_OFFSET = 128

_SUBTREE_LEAF_COUNT = 2**MIN_DEPTH


@kernel
def compute_ranks(
    z: FloatArray,
    thresholds: FloatArray,
    scale: float,
    cell_ranks: NDArray[np.uint32],
    planes: ByteArray,
    first_plane: int,
) -> None:
    """Write the number of `thresholds` below each of `z` to `planes`, whose shape is (row group, plane, row).

    The column's planes start at `first_plane`. `thresholds` is sorted and ends with infinity. The search starts at the
    entry of `cell_ranks` for a grid that begins at the first threshold and has `scale` cells in a unit.
    """
    ranks = np.empty(ROW_MULTIPLE, np.int32)
    cells = np.empty(ROW_MULTIPLE, np.uint32)
    origin = thresholds[0]
    last_cell = float(cell_ranks.size - 1)
    for group in range(len(planes)):
        values = z[group * ROW_MULTIPLE : (group + 1) * ROW_MULTIPLE]
        for row in range(ROW_MULTIPLE):
            position = (values[row] - origin) * scale
            position = position if position > 0 else 0.0
            cells[row] = np.int32(position if position < last_cell else last_cell)
        for row in range(ROW_MULTIPLE):
            value = values[row]
            rank = np.uint64(cell_ranks[cells[row]])
            rank += np.uint64(value > thresholds[rank])  # without a branch, since a cell rarely has two thresholds
            while value > thresholds[rank]:
                rank += np.uint64(1)
            ranks[row] = rank
        for plane in range((thresholds.size - 2) // PLANE_SIZE + 1):
            output = planes[group, first_plane + plane]
            for row in range(ROW_MULTIPLE):
                output[row] = min(max(ranks[row] - PLANE_SIZE * plane, 0), PLANE_SIZE) - BYTE_OFFSET


@kernel
def evaluate_ranked_trees(
    planes: ByteArray, plane_indices: IntArray, limits: ByteArray, values: FloatArray
) -> FloatArray:
    """Sum trees, of which each has a row of inner nodes in heap order and a row of leaf `values`.

    A row goes right at a node if its byte in the node's plane exceeds the node's limit.
    """
    sums = np.zeros((len(planes), ROW_MULTIPLE))
    group_planes = np.empty(planes.shape[1:], np.int8)
    subtree_count = values.shape[1] // _SUBTREE_LEAF_COUNT
    # For each tree of a batch and each of its upper nodes, the leaf that a row would reach from there.
    leaves = np.empty((2 * subtree_count - 1, TREE_MULTIPLE, ROW_MULTIPLE), np.int8)
    reached_leaves = leaves[0].view(np.uint8)
    for group in range(len(planes)):
        for offset in range(0, group_planes.size, ROW_MULTIPLE):
            store_vector(group_planes, offset, load_vector(planes, group * group_planes.size + offset, ROW_MULTIPLE))
        for first_tree in range(0, len(values), TREE_MULTIPLE):
            for slot in range(TREE_MULTIPLE):
                tree = np.uint64(first_tree + slot)
                for subtree in range(subtree_count):
                    node = subtree_count - 1 + subtree
                    reached = _descend_three_levels(group_planes, plane_indices, limits, tree, node)
                    store_vector(leaves, _get_leaf_offset(node, slot), reached + subtree * _SUBTREE_LEAF_COUNT)
                for node in range(subtree_count - 2, -1, -1):
                    left = load_vector(leaves, _get_leaf_offset(2 * node + 1, slot), ROW_MULTIPLE)
                    right = load_vector(leaves, _get_leaf_offset(2 * node + 2, slot), ROW_MULTIPLE)
                    reached = _choose_child(group_planes, plane_indices, limits, tree, node, left, right)
                    store_vector(leaves, _get_leaf_offset(node, slot), reached)
            for row in range(ROW_MULTIPLE):
                total = sums[group, row]
                for slot in range(TREE_MULTIPLE):
                    total += values[np.uint64(first_tree + slot), reached_leaves[slot, row]]
                sums[group, row] = total
    return sums.ravel()


@inline_kernel
def _get_leaf_offset(node: int, slot: int) -> int:
    return (node * TREE_MULTIPLE + slot) * ROW_MULTIPLE


@inline_kernel
def _choose_child(
    planes: ByteArray,
    plane_indices: IntArray,
    limits: ByteArray,
    tree: np.uint64,
    node: int,
    left: Vector,
    right: Vector,
) -> Vector:
    ranks = load_vector(planes, plane_indices[tree, np.uint64(node)] * ROW_MULTIPLE, ROW_MULTIPLE)
    return select_if_greater(ranks, limits[tree, np.uint64(node)], right, left)


@inline_kernel
def _descend_two_levels(
    planes: ByteArray, plane_indices: IntArray, limits: ByteArray, tree: np.uint64, node: int, first_leaf: int
) -> Vector:
    left = _choose_child(planes, plane_indices, limits, tree, 2 * node + 1, first_leaf, first_leaf + 1)
    right = _choose_child(planes, plane_indices, limits, tree, 2 * node + 2, first_leaf + 2, first_leaf + 3)
    return _choose_child(planes, plane_indices, limits, tree, node, left, right)


@inline_kernel
def _descend_three_levels(
    planes: ByteArray, plane_indices: IntArray, limits: ByteArray, tree: np.uint64, node: int
) -> Vector:
    left = _descend_two_levels(planes, plane_indices, limits, tree, 2 * node + 1, 0)
    right = _descend_two_levels(planes, plane_indices, limits, tree, 2 * node + 2, 4)
    return _choose_child(planes, plane_indices, limits, tree, node, left, right)
