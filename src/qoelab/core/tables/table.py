"""A table that knows where its cells came from, and reads a column as numbers or as labels on request."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from string.templatelib import Template
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label
from qoelab.core.messages import Option
from qoelab.core.tables.buffers import ArrowArray
from qoelab.core.tables.cells import (
    NamedCells,
    convert_frame,
    convert_to_text,
    format_cell,
    get_arrow_cells,
    is_numeric_dtype,
)
from qoelab.core.tables.columns import (
    CellError,
    Kind,
    convert_whole_numbers,
    create_non_numeric_error,
    infer_column_kind,
    infer_decimal_mark,
    parse_digit_column,
    parse_number_column,
    parse_wide_cells,
)
from qoelab.core.tables.names import normalize_column_name
from qoelab.core.tables.numbers import MISSING_WORDS
from qoelab.core.tables.output import append_result_columns, format_flagged_names
from qoelab.core.validation import format_suggestion

__all__ = ["JoinedColumn", "Kind", "Table", "TextOrigin", "append_result_columns", "format_flagged_names"]

#: In a table of at least this many columns and at most this many rows, the cost of a column is mostly overhead.
_MIN_WIDE_COLUMNS = 64
_MAX_WIDE_ROWS = 5000
#: From this fraction of numeric columns on, replacing the others is faster than building a new DataFrame.
_MIN_NUMERIC_FRACTION = 0.9
#: From this many rows on, threads pay off, and then the release of Arrow's buffers.
_MIN_THREADED_ROWS = 30_000
_MIN_LONG_ROWS = 100_000
_PLAIN_SAMPLE_ROWS = 20_000
_PLAIN_NUMBER = r"-?\d*[.,]?\d+(e[+-]\d+)?"
_MAX_QUOTED_LENGTH = 60
NEGATIVE_SENTINELS = (-99, -999, -9999)


type _ColumnValues = pd.Series | FloatArray | IntArray


class JoinedColumn(NamedTuple):
    """A column of another table, with the index of its row for each row of this one, or -1."""

    table: Table
    column: str
    row_indices: IntArray


class _Factorization(NamedTuple):
    codes: IntArray
    texts: list[str]
    keys: list[str]


@dataclass(frozen=True)
class TextOrigin:
    """What is needed to parse a text file again, in an export format that was not offered when it was opened.

    `data` is the content of a pipe, which cannot be read twice, and None for a regular file.
    """

    path: str
    encoding: str | None
    head: str
    is_json: bool
    rejected_formats: frozenset[str]
    data: bytes | None = None


@dataclass(frozen=True, eq=False)
class Table:
    """A table as `open_table` found it. Every function that takes a path or a DataFrame also takes a Table.

    Attributes
    ----------
    cells : DataFrame
        Numbers for the columns that the file typed as numbers, and text for all others.
    source : str
        The name used in messages.
    rows : ndarray
        The number of each row as the user's spreadsheet shows it.
    notes : tuple of str
        What the reader left out or decided.
    format_name : str or None
        The export format that was recognized, such as ``"Qualtrics"``.
    """

    cells: pd.DataFrame
    source: str
    rows: IntArray
    notes: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()
    #: The decimal mark that the user stated, and the field separator of a text file.
    decimal: str | None = None
    separator: str = ""
    #: The titles that stand above several different columns, and `NamedCells.header`.
    repeated: frozenset[str] = frozenset()
    header: tuple[tuple[str, str], ...] = ()
    #: The label of each numeric code, by column, as an SPSS file or a survey tool gives it.
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)
    joined: Mapping[str, JoinedColumn] = field(default_factory=dict)
    #: The unit of each column that a DataFrame or a Parquet file typed as durations.
    duration_units: Mapping[str, str] = field(default_factory=dict)
    #: What the export format declares. The types of the metadata depend on the format.
    format_name: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    metadata_columns: frozenset[str] = frozenset()
    roles: Mapping[str, str] = field(default_factory=dict)
    #: The missing-value codes that await the declaration of the answers, and those applied to named columns.
    missing_codes: tuple[str, ...] = ()
    column_missing_codes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: For a table of several files, their names and the index of each row's file.
    file_names: tuple[str, ...] = ()
    file_indices: IntArray | None = None
    origin: TextOrigin | None = field(default=None, repr=False)

    @classmethod
    def from_cells(cls, named_cells: NamedCells, source: str, row_numbers: IntArray) -> Table:
        """Create a table from cells that have been converted and named."""
        return cls(
            named_cells.cells, source, row_numbers, repeated=named_cells.ambiguous_names, header=named_cells.header
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def columns(self) -> list[str]:
        """The column names."""
        return list(self._column_names)

    def has_column(self, name: str) -> bool:
        """Return whether a column is called `name`, in any letter case and with any word separator."""
        return normalize_column_name(name) in self._columns_by_key

    def get_columns_by_key(self, key: str) -> list[str]:
        """Return the columns whose normalized name is `key`."""
        return self._columns_by_key.get(key, [])

    def match_columns(self, key_pattern: str) -> list[str]:
        """Return the columns whose normalized name matches the regular expression `key_pattern`, in table order."""
        keys = filter(re.compile(key_pattern).fullmatch, self._columns_by_key)
        matches = {name for key in keys for name in self._columns_by_key[key]}
        return [name for name in self._column_names if name in matches] if matches else []

    def find_column(self, name: str) -> str | None:
        """Find the column called `name`, in any letter case and with any word separator."""
        matches = [name] if name in self._column_names else self.get_columns_by_key(normalize_column_name(name))
        if not matches:
            return None
        if len(matches) > 1:
            alternatives = format_list(map(repr, matches), conjunction="or")
            raise InputError(f"{self.source}: {name!r} could be {alternatives}. Rename one.")
        if matches[0] in self.repeated:
            raise InputError(f"{self.source} has several different columns called {matches[0]!r}. Rename all but one.")
        return matches[0]

    def resolve_column(self, name: str) -> str:
        """Return the column called `name`, or raise `InputError` with the most similar names."""
        column = self.find_column(name)
        if column is None:
            suggestion = format_suggestion(name, self.columns, "columns")
            raise InputError(f"{self.source} has no column {name!r}. {suggestion}")
        return column

    def format_cell_location(self, column: str, row_index: int) -> str:
        """Format ``file, column 'x', row 14`` for a message about one cell."""
        if (joined := self.joined.get(column)) and joined.row_indices[row_index] >= 0:
            return joined.table.format_cell_location(joined.column, int(joined.row_indices[row_index]))
        source = self.source if self.file_indices is None else self.file_names[self.file_indices[row_index]]
        return f"{source}, column {column!r}, row {self.rows[row_index]}"

    def get_column_kind(self, column: str) -> Kind:
        """Return what `column` is meant to hold. A few words among numbers leave it numeric."""
        if joined := self.joined.get(column):
            return joined.table.get_column_kind(joined.column)
        if column not in self._kinds:
            if (values := self.get_parsed_numbers(column)) is not None:
                self._kinds[column] = "empty" if math.isnan(values[0]) and np.isnan(values).all() else "number"
            elif self.is_stored_as_text(column):
                self._kinds[column] = infer_column_kind(self._get_text_cells(column))
            else:
                self._kinds[column] = "number" if self.has_values(column) else "empty"
        return self._kinds[column]

    def has_values(self, column: str) -> bool:
        """Return whether `column` has a cell that is not empty. A joined column counts as having one."""
        if column not in self._has_values:
            self._has_values[column] = column in self.joined or not pd.isna(self._get_cells(column).array).all()
        return self._has_values[column]

    def is_stored_as_text(self, column: str) -> bool:
        """Return whether `column` is in `cells`, as text and not as numbers."""
        return column not in self.joined and not is_numeric_dtype(self._get_cells(column))

    def get_column_kinds(self, columns: Iterable[str]) -> list[Kind]:
        """Return the kind of each of `columns`."""
        return [self._kinds.get(column) or self.get_column_kind(column) for column in columns]

    def get_parsed_numbers(self, column: str) -> FloatArray | None:
        """Return the shared values of `column` if the table is wide and the column unambiguously numeric."""
        return self._wide_numbers.get(column)

    def read_numbers(self, column: str, *, fix: str | Template = "") -> FloatArray:
        """Read a column as floats, NaN where missing. `fix` extends the advice about a cell that is not a number."""
        if joined := self.joined.get(column):
            other_values = joined.table.read_numbers(joined.column, fix=fix)
            return np.where(joined.row_indices >= 0, other_values[joined.row_indices], np.nan)
        if (parsed_values := self.get_parsed_numbers(column)) is not None:
            return parsed_values.copy()
        try:
            return self._parse_numbers(column)
        except CellError as error:
            location = self.format_cell_location(column, error.row_index)
            cell = str(self._get_cells(column).iloc[error.row_index])[:_MAX_QUOTED_LENGTH]
            alternatives = t", or empty it if it means 'no value'{fix}" if error.is_non_numeric else ""
            raise InputError(t"{location}: {cell!r} {error.problem}{alternatives}.") from None

    def _parse_numbers(self, column: str) -> FloatArray:
        cells = self._get_cells(column)
        if not is_numeric_dtype(cells):
            return parse_number_column(
                self._get_text_cells(column), lambda: self._decimal_mark, self.decimal, self.separator
            )
        values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
        if (is_infinite := np.isinf(values)).any():
            raise create_non_numeric_error(int(is_infinite.argmax()))
        return values

    def read_number_block(self, columns: Iterable[str]) -> FloatArray:
        """Read `columns` as `read_numbers` does, into an array of shape (rows, columns)."""
        parsed_values = self._wide_numbers
        values = [parsed_values[name] if name in parsed_values else self.read_numbers(name) for name in columns]
        return np.array(values).reshape(-1, len(self)).T

    def check_no_sentinel(self, column: str, values: FloatArray) -> None:
        """Raise `InputError` if `values`, which are those of `column`, have -99 or the like and no other negative."""
        is_sentinel = np.isin(values, NEGATIVE_SENTINELS)
        if is_sentinel.any() and not (values[~is_sentinel] < 0).any():
            row_index = int(is_sentinel.argmax())
            code = int(values[row_index])
            raise InputError(
                t"{self.format_cell_location(column, row_index)}: {code} looks like a code for 'no value'. "
                t"Set {Option('missing', {column: code}, 'open_table')} if it is one, or correct the cell."
            )

    def read_text(self, column: str) -> pd.Series:
        """Read a column as it was typed. Only an empty cell is missing, so ``NA`` and ``007`` are retained."""
        if joined := self.joined.get(column):
            return joined.table.read_text(joined.column).reindex(joined.row_indices).reset_index(drop=True)
        return convert_to_text(self.cells[column])

    def get_distinct_texts(self, column: str) -> list[str]:
        """Return the distinct cells of a column as text, in order of first occurrence."""
        return self._factorize_exactly(column).texts

    def factorize_column(self, column: str) -> tuple[IntArray, list[str]]:
        """Return a code for each row, -1 if empty, and the labels in order of first occurrence, ignoring case."""
        codes, texts, keys = self._factorize_exactly(column)
        if "" not in keys and len(set(keys)) == len(keys):
            return codes.astype(np.intp), list(texts)
        code_matrix, labels = self.factorize_columns([column])
        return code_matrix[:, 0], labels

    def factorize_columns(self, columns: Iterable[str]) -> tuple[IntArray, list[str]]:
        """Factorize several columns with shared labels, each in its most frequent spelling."""
        codes_by_key: dict[str, int] = {}
        spelling_counts: Counter[tuple[int, str]] = Counter()
        column_codes = []
        for column in columns:
            exact_codes, texts, keys = self._factorize_exactly(column)
            shared_codes = [codes_by_key.setdefault(key, len(codes_by_key)) if key else -1 for key in keys]
            counts = np.bincount(exact_codes + 1)[1:].tolist()
            for code, text, count in zip(shared_codes, texts, counts, strict=True):
                spelling_counts[code, text] += count
            column_codes.append(np.array([*shared_codes, -1])[exact_codes])
        labels_by_code = dict(spelling for spelling, _ in reversed(spelling_counts.most_common()))
        return np.array(column_codes).T, [labels_by_code[code] for code in range(len(codes_by_key))]

    def _factorize_exactly(self, column: str) -> _Factorization:
        if column not in self._factorizations:
            cells = self.read_text(column) if column in self.joined else self._get_cells(column)
            codes, distinct_cells = cells.array.factorize()
            distinct_values = distinct_cells.to_numpy().tolist()
            texts = [*map(format_cell, distinct_values)] if is_numeric_dtype(cells) else distinct_values
            codes = codes.astype(np.min_scalar_type(-len(texts) - 1))
            self._release_arrow_buffers()
            self._factorizations[column] = _Factorization(codes, texts, [*map(normalize_label, texts)])
        return self._factorizations[column]

    def to_frame(self, columns: Sequence[str] | None = None, *, as_typed: Collection[str] = ()) -> pd.DataFrame:
        """Convert to a DataFrame with numbers where a whole column is numbers, and text elsewhere and in `as_typed`."""
        names = self.columns if columns is None else columns
        if columns is None and not self.joined and len(self._numeric_columns) >= _MIN_NUMERIC_FRACTION * len(names):
            frame = self.cells.copy(deep=False)
            for name in names:
                if name not in self._numeric_columns:
                    frame[name] = self._convert_column(name, keep_text=name in as_typed)
            return frame

        def convert_column(name: str) -> _ColumnValues:
            return self._convert_column(name, keep_text=name in as_typed)

        if len(self) >= _MIN_THREADED_ROWS and pa.cpu_count() > 1:
            with ThreadPoolExecutor(pa.cpu_count()) as executor:
                converted_columns = list(executor.map(convert_column, names))
        else:
            converted_columns = list(map(convert_column, names))
        return pd.DataFrame(dict(zip(names, converted_columns, strict=True)), index=self.cells.index, copy=False)

    def _convert_column(self, column: str, *, keep_text: bool = False) -> _ColumnValues:
        if column in self._numeric_columns:
            return self._get_cells(column)
        if keep_text or self.get_column_kind(column) != "number":
            return self.read_text(column) if column in self.joined else self._get_cells(column)
        is_unparsed = column not in self.joined and self.get_parsed_numbers(column) is None
        if is_unparsed and (integers := parse_digit_column(self._get_text_cells(column))) is not None:
            return integers
        try:
            return convert_whole_numbers(self.read_numbers(column))
        except InputError:
            return self.read_text(column)  # the error recurs if the column is ever used as numbers

    def is_plain_numeric(self, column: str) -> bool:
        """Return whether reading `column` as numbers loses nothing: no unit, and no ``1.10`` beside ``1.1``."""
        if self.get_column_kind(column) != "number":
            return False
        step = len(self) // _PLAIN_SAMPLE_ROWS + 1
        sample = self if step == 1 else self.take(np.arange(0, len(self), step))
        texts = sample.read_text(column).fillna("")
        texts = texts[~texts.str.lower().isin(MISSING_WORDS)]
        is_plain = bool(texts.str.fullmatch(_PLAIN_NUMBER).all())
        return is_plain and texts.nunique() == pd.Series(sample._convert_column(column)).nunique()

    def take(self, selection: IntArray | BoolArray) -> Table:
        """Return the rows that a mask or an array of indices selects."""
        row_indices = np.flatnonzero(selection) if selection.dtype == bool else selection
        if np.array_equal(row_indices, np.arange(len(self))):
            return self
        cells = self.cells.iloc[row_indices].reset_index(drop=True)
        self._release_arrow_buffers()
        return self._replace_rows(cells, row_indices)

    def derive_table(self, frame: pd.DataFrame, row_indices: IntArray | Sequence[int]) -> Table:
        """Return a table with the cells of `frame`, whose row i stems from row ``row_indices[i]`` of this table."""
        if frame.empty:
            raise InputError(f"{self.source} has no rows. Give a table with data in it.")
        named_cells = convert_frame(frame)
        table = self._replace_rows(named_cells.cells, np.asarray(row_indices))
        return replace(table, repeated=named_cells.ambiguous_names, header=named_cells.header)

    def _replace_rows(self, cells: pd.DataFrame, row_indices: IntArray | BoolArray) -> Table:
        joined = {name: link._replace(row_indices=link.row_indices[row_indices]) for name, link in self.joined.items()}
        file_indices = None if self.file_indices is None else self.file_indices[row_indices]
        rows = self.rows[row_indices]
        return replace(self, cells=cells, rows=rows, joined=joined, file_indices=file_indices, origin=None)

    def _get_cells(self, column: str) -> pd.Series:
        """Return ``cells[column]``, which is shared and must not be modified. pandas builds a new Series each time."""
        if column not in self._series:
            self._series[column] = self.cells[column]
        return self._series[column]

    def _get_text_cells(self, column: str) -> ArrowArray:
        return get_arrow_cells(self._get_cells(column))

    def _release_arrow_buffers(self) -> None:
        """Return the memory of temporary arrays to the system, which Arrow's allocator would retain."""
        if len(self) >= _MIN_LONG_ROWS:
            pa.default_memory_pool().release_unused()

    @cached_property
    def _column_names(self) -> dict[str, None]:
        return dict.fromkeys([*self.cells.columns.tolist(), *self.joined])

    @cached_property
    def _numeric_columns(self) -> set[str]:
        return {
            name
            for name, dtype in zip(self._column_names, self.cells.dtypes.tolist(), strict=False)
            if dtype.kind in "iuf"
        }

    @cached_property
    def _columns_by_key(self) -> dict[str, list[str]]:
        columns_by_key: dict[str, list[str]] = {}
        for name in self._column_names:
            columns_by_key.setdefault(normalize_column_name(name), []).append(name)
        return columns_by_key

    @cached_property
    def _series(self) -> dict[str, pd.Series]:
        return {}

    @cached_property
    def _kinds(self) -> dict[str, Kind]:
        return {}

    @cached_property
    def _has_values(self) -> dict[str, bool]:
        return {}

    @cached_property
    def _factorizations(self) -> dict[str, _Factorization]:
        return {}

    @cached_property
    def _wide_numbers(self) -> dict[str, FloatArray]:
        is_wide = self.cells.shape[1] >= _MIN_WIDE_COLUMNS and 0 < len(self) <= _MAX_WIDE_ROWS
        return parse_wide_cells(self.cells, self._get_text_cells) if is_wide else {}

    @cached_property
    def _decimal_mark(self) -> str:
        return infer_decimal_mark(self.cells)
