"""A rectangle of text cells, before its header is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import BoolArray, IntArray, NumericArray
from qoelab.core.tables.buffers import ArrowArray, has_digit_identifier, has_only_digits, parse_digits
from qoelab.core.tables.cells import BATCH_CELL_COUNT, concatenate_columns, wrap_text

#: pandas keeps each text column in a block of its own, which dominates the cost of a table this wide.
_MIN_PACKED_COLUMNS = 64
_MAX_PACKED_CELLS = 10_000_000
#: Up to this many rows, one copy of all cells costs less than slicing every column for each selection.
_MAX_FLAT_ROWS = 1000
#: An integer whose text can be restored from its value.
_CANONICAL_INTEGER = r"^(0|-?[1-9]\d{0,14})$"


@dataclass(frozen=True)
class EncodedRows:
    """A matrix of `codes`, which index the distinct Arrow `texts`. An empty cell is the empty string."""

    codes: IntArray
    texts: ArrowArray

    def get_row(self, index: int) -> list[str]:
        """Return the cells of one row."""
        cells: list[str] = self.texts.take(self.codes[index]).to_pylist()
        return cells


@dataclass(frozen=True)
class Grid:
    """Stripped text cells, null where empty. Empty rows may be absent.

    Attributes
    ----------
    columns : sequence of Arrow string arrays
    row_numbers : ndarray
        The number of each row in the user's spreadsheet, ascending from 1.
    """

    columns: Sequence[ArrowArray]
    row_numbers: IntArray

    @cached_property
    def filled_counts(self) -> IntArray:
        """The number of filled cells in each row."""
        counts = np.full(len(self.row_numbers), len(self.columns), dtype=np.int16)
        for index, column in enumerate(self.columns):
            if column.null_count:
                counts -= ~self.find_filled_cells(index)
        return counts

    def find_filled_cells(self, column_index: int) -> BoolArray:
        """Return whether each cell of a column is filled."""
        is_filled: BoolArray = self.columns[column_index].is_valid().to_numpy(zero_copy_only=False)
        return is_filled

    def read_rows(self, row_indices: IntArray) -> EncodedRows:
        """Read a few ascending rows."""
        encoded = self._read_block(range(len(self.columns)), row_indices).dictionary_encode(null_encoding="encode")
        texts = encoded.dictionary.fill_null("") if encoded.dictionary.null_count else encoded.dictionary
        return EncodedRows(encoded.indices.to_numpy().reshape(len(self.columns), -1).T, texts)

    def read_column(self, column_index: int, row_indices: IntArray) -> pd.Series:
        """Read ascending rows of one column."""
        return pd.Series(wrap_text(self._take_rows([column_index], row_indices)[0]))

    def to_frame(self, column_indices: Sequence[int], row_indices: IntArray) -> pd.DataFrame:
        """Convert ascending rows of ascending columns to a DataFrame of text, or of integers in a very wide table."""
        cell_count = len(column_indices) * len(row_indices)
        is_packed = len(column_indices) >= _MIN_PACKED_COLUMNS and cell_count <= _MAX_PACKED_CELLS
        frames = self._pack_integer_columns(np.array(column_indices), row_indices) if is_packed else []
        text_indices = sorted(set(column_indices).difference(*(frame.columns.tolist() for frame in frames)))
        if text_indices:
            text_columns = map(wrap_text, self._take_rows(text_indices, row_indices))
            frames.append(pd.DataFrame(dict(zip(text_indices, text_columns, strict=True)), copy=False))
        return frames[0] if len(frames) == 1 else pd.concat(frames, axis=1).sort_index(axis=1)

    def _pack_integer_columns(self, column_indices: IntArray, row_indices: IntArray) -> list[pd.DataFrame]:
        """Parse the columns of integers into one frame for the complete ones, and one of floats for those with gaps."""
        first_cells = self._read_block(column_indices, row_indices[:1])
        candidates = column_indices[_find_integer_cells(first_cells)]
        batch_size = BATCH_CELL_COUNT // len(row_indices) + 1
        parts: dict[type, list[tuple[IntArray, NumericArray]]] = {np.int64: [], np.float64: []}
        for start in range(0, len(candidates), batch_size):
            batch = candidates[start : start + batch_size]
            values, is_integer = _parse_integer_block(self._read_block(batch, row_indices), len(batch))
            is_empty = np.isnan(values)
            is_integer &= ~is_empty.all(axis=1)
            has_gaps = is_empty.any(axis=1)
            for dtype, is_selected in ((np.int64, is_integer & ~has_gaps), (np.float64, is_integer & has_gaps)):
                if is_selected.any():
                    parts[dtype].append((batch[is_selected], values[is_selected]))
        return [_build_block_frame(dtype_parts, dtype) for dtype, dtype_parts in parts.items() if dtype_parts]

    def _read_block(self, column_indices: Sequence[int] | IntArray, row_indices: IntArray) -> ArrowArray:
        """Read ascending rows of ascending columns as one array, column after column."""
        if len(self.row_numbers) > _MAX_FLAT_ROWS:
            return concatenate_columns(self._take_rows(column_indices, row_indices))
        # A mask copies each run of cells at once, where indices would copy cell by cell.
        first_column = int(column_indices[0])
        is_selected_row = np.zeros(len(self.row_numbers), dtype=bool)
        is_selected_row[row_indices] = True
        is_selected = np.zeros((column_indices[-1] - first_column + 1, len(self.row_numbers)), dtype=bool)
        is_selected[np.asarray(column_indices) - first_column] = is_selected_row
        cells = self._flat_cells.slice(first_column * len(self.row_numbers), is_selected.size)
        return cells.filter(_pack_mask(is_selected.ravel()))

    def _take_rows(self, column_indices: Sequence[int] | IntArray, row_indices: IntArray) -> list[ArrowArray]:
        start = int(row_indices[0])
        row_count = int(row_indices[-1]) - start + 1
        columns = [self.columns[index].slice(start, row_count) for index in column_indices]
        if row_count == len(row_indices):
            return columns
        is_selected = np.zeros(row_count, dtype=bool)
        is_selected[row_indices - start] = True
        return list(pa.table(columns, names=list(map(str, column_indices))).filter(is_selected).columns)

    @cached_property
    def _flat_cells(self) -> ArrowArray:
        return concatenate_columns(self.columns)


def _pack_mask(mask: BoolArray) -> ArrowArray:
    """Convert `mask` to Arrow's bits, several times as fast as `pa.array`."""
    return pa.Array.from_buffers(pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))])


def _find_integer_cells(cells: ArrowArray) -> BoolArray:
    """Find the cells that are empty or an integer in its canonical form."""
    is_integer = pc.match_substring_regex(cells, _CANONICAL_INTEGER).fill_null(True)
    return np.asarray(is_integer.to_numpy(zero_copy_only=False))


def _parse_integer_block(cells: ArrowArray, column_count: int) -> tuple[NumericArray, BoolArray]:
    """Parse the columns in `cells` into a row each, and return whether each has only canonical integers."""
    if has_only_digits(cells) and not has_digit_identifier(cells):
        return parse_digits(cells).reshape(column_count, -1), np.ones(column_count, dtype=bool)
    is_integer = _find_integer_cells(cells)
    values = pc.if_else(is_integer, cells, "0").cast(pa.int64()).to_numpy(zero_copy_only=False)
    return values.reshape(column_count, -1), np.asarray(is_integer.reshape(column_count, -1).all(axis=1))


def _build_block_frame(parts: Sequence[tuple[IntArray, NumericArray]], dtype: type) -> pd.DataFrame:
    column_indices, blocks = zip(*parts, strict=True)
    values: NumericArray = np.concatenate(blocks, dtype=dtype, casting="unsafe")
    return pd.DataFrame(values.T, columns=np.concatenate(column_indices), copy=False)
