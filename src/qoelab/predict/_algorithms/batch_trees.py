"""Trees rearranged for the kernels that compare ranks."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.kernels.trees import Trees
from qoelab.predict._kernels import ranked_trees
from qoelab.predict._kernels.ranked_trees import BYTE_OFFSET, MIN_DEPTH, PLANE_SIZE, ROW_MULTIPLE, TREE_MULTIPLE

_CELLS_PER_THRESHOLD = 16
#: It keeps the scale of the grid finite if a column has one threshold.
_MIN_GRID_SPAN = 1e-3
#: An encoded value has single precision, so it never exceeds this.
_MAX_THRESHOLD = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _RankedColumn:
    """The arguments of `compute_ranks` for one encoded column."""

    index: int
    thresholds: FloatArray
    scale: float
    cell_ranks: NDArray[np.uint32]
    first_plane: int

    @classmethod
    def from_thresholds(cls, index: int, thresholds: FloatArray, first_plane: int) -> _RankedColumn:
        cell_count = _CELLS_PER_THRESHOLD * len(thresholds)
        scale = cell_count / max(float(thresholds[-1] - thresholds[0]), _MIN_GRID_SPAN)
        cell_ranks = np.searchsorted((thresholds - thresholds[0]) * scale, np.arange(cell_count + 2))
        return cls(index, np.append(thresholds, np.inf), scale, cell_ranks.astype(np.uint32), first_plane)


class BatchTrees:
    """Computes `Trees` of at most `MAX_DEPTH` levels from encoded columns that have the rows along the second axis."""

    def __init__(self, trees: Trees) -> None:
        inner_nodes, leaves = _complete_heaps(trees)
        padding = ((0, -len(leaves) % TREE_MULTIPLE), (0, 0))
        inner_nodes = np.pad(inner_nodes, padding)
        self._values = np.pad(trees.value[leaves], padding)
        self._offset = trees.offset

        # A node that is not split keeps the highest limit, which sends every row to the left.
        self._plane_indices = np.zeros(inner_nodes.shape, np.int64)
        self._limits = np.full(inner_nodes.shape, PLANE_SIZE - BYTE_OFFSET, np.int8)
        self._columns: list[_RankedColumn] = []
        self._plane_count = 0
        thresholds = np.maximum(trees.threshold[inner_nodes], -_MAX_THRESHOLD)
        columns = np.where(thresholds < _MAX_THRESHOLD, trees.column[inner_nodes].astype(int), -1)
        for index in np.unique(columns[columns >= 0]).tolist():
            is_split = columns == index
            distinct_thresholds, ranks = np.unique(thresholds[is_split], return_inverse=True)
            self._plane_indices[is_split] = self._plane_count + ranks // PLANE_SIZE
            self._limits[is_split] = ranks % PLANE_SIZE - BYTE_OFFSET
            self._columns.append(_RankedColumn.from_thresholds(index, distinct_thresholds, self._plane_count))
            self._plane_count += math.ceil(len(distinct_thresholds) / PLANE_SIZE)

    def __call__(self, Z: FloatArray) -> FloatArray:
        planes = np.zeros((Z.shape[1] // ROW_MULTIPLE, max(self._plane_count, 1), ROW_MULTIPLE), np.int8)
        for column in self._columns:
            ranked_trees.compute_ranks(
                Z[column.index], column.thresholds, column.scale, column.cell_ranks, planes, column.first_plane
            )
        return (
            ranked_trees.evaluate_ranked_trees(planes, self._plane_indices, self._limits, self._values) + self._offset
        )


def _complete_heaps(trees: Trees) -> tuple[IntArray, IntArray]:
    """List the inner nodes and the leaves of each tree, completed to a common depth by repeating shallow leaves."""
    levels = [trees.roots[:, None]]
    for level in range(trees.depths.max(initial=MIN_DEPTH)):
        parents = levels[-1]
        children = np.where(level < trees.depths[:, None, None], trees.children[parents], parents[:, :, None])
        levels.append(children.reshape(len(parents), 2 ** (level + 1)))
    return np.hstack(levels[:-1]), levels[-1]
