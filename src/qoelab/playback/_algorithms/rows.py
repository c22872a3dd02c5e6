"""Rows that are sorted by playback, and vectorized operations within each playback."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import BoolArray, FloatArray, IntArray

type AnyArray = NDArray[Any]


@dataclass(frozen=True, eq=False)
class RowGroups:
    """A division of consecutive rows into non-empty groups. No operation crosses the boundary of a group."""

    offsets: IntArray  #: the first row of each group
    row_count: int

    @classmethod
    def from_sorted_ids(cls, ids: IntArray) -> RowGroups:
        """Create a group for each run of equal `ids`."""
        return cls(np.flatnonzero(np.append(True, ids[1:] != ids[:-1])), len(ids))

    def __len__(self) -> int:
        return len(self.offsets)

    @cached_property
    def sizes(self) -> IntArray:
        """The number of rows in each group."""
        return np.diff(self.offsets, append=self.row_count)

    @cached_property
    def last_rows(self) -> IntArray:
        """The last row of each group."""
        return self.offsets + self.sizes - 1

    @cached_property
    def ids(self) -> IntArray:
        """The group of each row."""
        return self.broadcast(np.arange(len(self)))

    def broadcast[T: np.generic](self, group_values: NDArray[T]) -> NDArray[T]:
        """Repeat the value of each group for each of its rows."""
        return np.repeat(group_values, self.sizes)

    def sum(self, values: AnyArray) -> FloatArray:
        """Sum `values` in each group."""
        return np.add.reduceat(values, self.offsets, dtype=np.float64)

    def any(self, mask: BoolArray) -> BoolArray:
        """Return whether each group has a row in `mask`."""
        return np.logical_or.reduceat(mask, self.offsets)

    def min(self, values: FloatArray) -> FloatArray:
        """Return the minimum of each group, ignoring NaN."""
        return np.fmin.reduceat(values, self.offsets)

    def max(self, values: FloatArray) -> FloatArray:
        """Return the maximum of each group, ignoring NaN."""
        return np.fmax.reduceat(values, self.offsets)

    def compute_mean(self, values: FloatArray, weights: FloatArray) -> FloatArray:
        """Compute the weighted mean of each group, ignoring NaN."""
        is_missing = np.isnan(values)
        if is_missing.any():
            values = np.where(is_missing, 0, values)
            weights = np.where(is_missing, 0, weights)
        with np.errstate(invalid="ignore"):
            return self.sum(values * weights) / self.sum(weights)

    def accumulate_values(self, values: FloatArray) -> FloatArray:
        """Compute the inclusive cumulative sum within each group."""
        totals = np.cumsum(values, dtype=np.float64)
        totals -= self.broadcast(totals[self.offsets] - values[self.offsets])
        return totals

    def get_previous[T: np.generic](self, values: NDArray[T], fill: float) -> NDArray[T]:
        """Return the value of each row's predecessor, and `fill` for a first row."""
        previous = np.roll(values, 1)
        previous[self.offsets] = fill
        return previous

    def get_next[T: np.generic](self, values: NDArray[T], fill: float) -> NDArray[T]:
        """Return the value of each row's successor, and `fill` for a last row."""
        following = np.roll(values, -1)
        following[self.last_rows] = fill
        return following

    def compute_steps(self, values: FloatArray) -> FloatArray:
        """Compute each row's difference from its predecessor, and 0 for a first row."""
        steps = np.empty(self.row_count)
        np.subtract(values[1:], values[:-1], out=steps[1:])
        steps[self.offsets] = 0
        return steps

    def find_latest(self, mask: BoolArray) -> IntArray:
        """Find the latest row in `mask` up to each row, or else the first row of its group."""
        indices = np.where(mask, np.arange(self.row_count), 0)
        indices[self.offsets] = self.offsets
        return np.maximum.accumulate(indices)

    def find_first(self, mask: BoolArray) -> IntArray:
        """Find the first row in `mask` of each group, or else its last row."""
        indices = np.where(mask, np.arange(self.row_count), self.row_count)
        return np.minimum(np.minimum.reduceat(indices, self.offsets), self.last_rows)

    def fill_gaps(self, values: FloatArray) -> FloatArray:
        """Replace each NaN with the preceding value of its group, or else with the first."""
        is_known = ~np.isnan(values)
        if is_known.all():
            return values
        filled = values[self.find_latest(is_known)]
        return np.where(np.isnan(filled), self.broadcast(values[self.find_first(is_known)]), filled)


@dataclass(frozen=True, eq=False)
class LogRows:
    """The parsed rows of whole playbacks, sorted by playback and then in the order of play."""

    groups: RowGroups
    columns: dict[str, AnyArray]
    format_location: Callable[[int], str]  #: turns a value of the ``origin`` column into ``file, row 14``

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> AnyArray:
        return self.columns[name]

    def get_numbers(self, name: str) -> FloatArray:
        """Return a column, or NaN for each row if the log lacks it."""
        return self.columns[name] if name in self.columns else np.full(self.groups.row_count, np.nan)

    def select(self, mask: BoolArray) -> LogRows:
        """Keep the rows in `mask`. A playback with none of them is dropped."""
        if mask.all():
            return self
        groups = RowGroups.from_sorted_ids(self.groups.ids[mask])
        return LogRows(groups, {name: values[mask] for name, values in self.columns.items()}, self.format_location)

    def format_row(self, index: int | np.integer[Any]) -> str:
        """Format the file and row number of the row at `index`."""
        return self.format_location(int(self.columns["origin"][index]))
