"""Growth of one regression tree with random thresholds.

The tree is complete and stored as a heap: node ``k`` has the children ``2k + 1`` and ``2k + 2``. It is grown one
depth at a time, with a pass over the rows for all nodes of that depth.
"""

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.jit import kernel

# The slots of the workspace, whose shape is (node, slot, column). The threshold replaces the minimum.
_MINIMUM = 0
_THRESHOLD = 0
_MAXIMUM = 1
_RIGHT_SUM = 2
_RIGHT_COUNT = 3

# The columns of the per-node totals and bounds.
_SUM = 0
_COUNT = 1
_LOWER = 0
_UPPER = 1

#: The threshold of a node that is not split, which sends every row to the left child.
_NO_SPLIT = 1e300
#: A later column must gain this much more, so that rounding does not decide between equal columns.
_MIN_GAIN_INCREASE = 1e-12


@kernel
def grow_tree(
    Z: FloatArray,
    residuals: FloatArray,
    rows: NDArray[np.uint32],
    cut_fractions: FloatArray,
    monotone_signs: FloatArray,
    min_leaf_size: int,
    l2_penalty: float,
    columns: NDArray[np.uint32],
    thresholds: FloatArray,
    values: FloatArray,
) -> None:
    """Fit a tree to the `residuals` of `rows`, and write its nodes to `columns`, `thresholds` and `values`.

    Node k tries one threshold in each column j, at ``cut_fractions[k, j]`` of the range of its rows, and keeps the
    best. A fraction of 1 or more excludes the column. Bounds that are inherited from a split in a monotone column keep
    the whole tree monotone.
    """
    inner_node_count = cut_fractions.shape[0]
    row_nodes = np.zeros(rows.size, np.uint32)
    totals = np.zeros((values.size, 2))
    bounds = np.empty((values.size, 2))
    workspace = np.empty((inner_node_count, 4, Z.shape[1]))
    for row in rows:
        totals[0, _SUM] += residuals[row]
    totals[0, _COUNT] = rows.size
    bounds[0, _LOWER] = -np.inf
    bounds[0, _UPPER] = np.inf
    values[0] = totals[0, _SUM] / (rows.size + l2_penalty)

    first_node = 0
    while first_node < inner_node_count:
        end_node = 2 * first_node + 1
        _compute_thresholds(Z, rows, row_nodes, cut_fractions, first_node, end_node, workspace)
        _sum_right_children(Z, residuals, rows, row_nodes, workspace)
        for node in range(first_node, end_node):
            column = _choose_split(node, workspace, monotone_signs, min_leaf_size, l2_penalty, bounds, totals, values)
            columns[node] = max(column, 0)
            thresholds[node] = workspace[node, _THRESHOLD, column] if column >= 0 else _NO_SPLIT
            _bound_children(node, monotone_signs[column] if column >= 0 else 0.0, values, bounds)
        for index in range(rows.size):
            parent = row_nodes[index]
            row_nodes[index] = 2 * parent + 1 + (Z[rows[index], columns[parent]] > thresholds[parent])
        first_node = end_node


@kernel
def _compute_thresholds(
    Z: FloatArray,
    rows: NDArray[np.uint32],
    row_nodes: NDArray[np.uint32],
    cut_fractions: FloatArray,
    first_node: int,
    end_node: int,
    workspace: FloatArray,
) -> None:
    """Compute the candidate threshold of each node and column, and reset the sums."""
    column_count = Z.shape[1]
    for node in range(first_node, end_node):
        for column in range(column_count):
            workspace[node, _MINIMUM, column] = np.inf
            workspace[node, _MAXIMUM, column] = -np.inf
            workspace[node, _RIGHT_SUM, column] = 0.0
            workspace[node, _RIGHT_COUNT, column] = 0.0
    for index in range(rows.size):
        row = rows[index]
        row_node = row_nodes[index]
        for column in range(column_count):
            value = Z[row, column]
            minimum = workspace[row_node, _MINIMUM, column]
            maximum = workspace[row_node, _MAXIMUM, column]
            # Conditional expressions compile to vector instructions, and min() and max() do not.
            workspace[row_node, _MINIMUM, column] = value if value < minimum else minimum
            workspace[row_node, _MAXIMUM, column] = value if value > maximum else maximum
    for node in range(first_node, end_node):
        for column in range(column_count):
            value_range = workspace[node, _MAXIMUM, column] - workspace[node, _MINIMUM, column]
            workspace[node, _THRESHOLD, column] += cut_fractions[node, column] * value_range


@kernel
def _sum_right_children(
    Z: FloatArray, residuals: FloatArray, rows: NDArray[np.uint32], row_nodes: NDArray[np.uint32], workspace: FloatArray
) -> None:
    """Sum the residuals, and count the rows, above each candidate threshold."""
    for index in range(rows.size):
        row = rows[index]
        node = row_nodes[index]
        residual = residuals[row]
        for column in range(Z.shape[1]):
            is_right = np.float64(Z[row, column] > workspace[node, _THRESHOLD, column])
            workspace[node, _RIGHT_SUM, column] += is_right * residual
            workspace[node, _RIGHT_COUNT, column] += is_right


@kernel
def _choose_split(
    node: int,
    workspace: FloatArray,
    monotone_signs: FloatArray,
    min_leaf_size: int,
    l2_penalty: float,
    bounds: FloatArray,
    totals: FloatArray,
    values: FloatArray,
) -> int:
    """Return the column with the highest gain, or -1, and set the totals and values of the children."""
    left = 2 * node + 1
    right = 2 * node + 2
    lower = bounds[node, _LOWER]
    upper = bounds[node, _UPPER]
    values[left] = values[right] = values[node]
    best_column = -1
    best_gain = -np.inf
    for column in range(workspace.shape[2]):
        right_sum = workspace[node, _RIGHT_SUM, column]
        right_count = workspace[node, _RIGHT_COUNT, column]
        left_sum = totals[node, _SUM] - right_sum
        left_count = totals[node, _COUNT] - right_count
        if left_count < min_leaf_size or right_count < min_leaf_size:
            continue
        left_value = min(max(left_sum / (left_count + l2_penalty), lower), upper)
        right_value = min(max(right_sum / (right_count + l2_penalty), lower), upper)
        left_gain = left_value * (2 * left_sum - (left_count + l2_penalty) * left_value)
        right_gain = right_value * (2 * right_sum - (right_count + l2_penalty) * right_value)
        is_allowed = monotone_signs[column] * (right_value - left_value) >= 0
        if is_allowed and left_gain + right_gain > best_gain + _MIN_GAIN_INCREASE:
            best_column = column
            best_gain = left_gain + right_gain
            values[left] = left_value
            values[right] = right_value
            totals[right, _SUM] = right_sum
            totals[right, _COUNT] = right_count
    totals[left, _SUM] = totals[node, _SUM] - totals[right, _SUM]
    totals[left, _COUNT] = totals[node, _COUNT] - totals[right, _COUNT]
    return best_column


@kernel
def _bound_children(node: int, sign: float, values: FloatArray, bounds: FloatArray) -> None:
    """Pass a node's bounds to its children. After a monotone split, the midpoint of their values separates them."""
    left = 2 * node + 1
    right = 2 * node + 2
    midpoint = (values[left] + values[right]) / 2
    bounds[left, _LOWER] = midpoint if sign < 0 else bounds[node, _LOWER]
    bounds[left, _UPPER] = midpoint if sign > 0 else bounds[node, _UPPER]
    bounds[right, _LOWER] = midpoint if sign > 0 else bounds[node, _LOWER]
    bounds[right, _UPPER] = midpoint if sign < 0 else bounds[node, _UPPER]
