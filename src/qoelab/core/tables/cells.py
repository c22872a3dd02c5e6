"""Converts columns of any type to the two that a table holds: numbers, and stripped text."""

import contextlib
import json
import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.tables.buffers import ArrowArray, has_only_graphic_ascii, list_chunks
from qoelab.core.tables.names import split_column_name
from qoelab.core.tables.numbers import parse_number

TEXT_DTYPE = pd.StringDtype("pyarrow", na_value=np.nan)

#: Columns are transformed in batches of about this many cells, which amortizes the overhead of a call.
BATCH_CELL_COUNT = 2**18
_MIN_UNBATCHED_ROWS = 10_000
#: The units that can end the name of a column of durations. There, ``min`` usually means a minimum.
_DURATION_UNITS: dict[str, Literal["s", "ms", "us", "ns"]] = {
    "ms": "ms",
    "msec": "ms",
    "milliseconds": "ms",
    "us": "us",
    "ns": "ns",
}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@dataclass(frozen=True)
class NamedCells:
    """Cells under unique column names.

    Attributes
    ----------
    cells : DataFrame
    ambiguous_names : frozenset of str
        The titles that stand above several different columns.
    header : tuple
        The title and the column name of each original column. It is empty if all titles differ.
    """

    cells: pd.DataFrame
    ambiguous_names: frozenset[str]
    header: tuple[tuple[str, str], ...]


def is_numeric_dtype(column: pd.Series) -> bool:
    """Return whether `column` holds integers or floats."""
    return column.dtype.kind in "iuf"


def format_cell(cell: object) -> str:
    """Format a value as text: a whole float without ``.0``, and a list or dict as JSON."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    is_container = isinstance(cell, list | dict)
    text = json.dumps(cell, ensure_ascii=False, skipkeys=True, default=_unwrap_scalar) if is_container else str(cell)
    return replace_surrogates(text)


def _unwrap_scalar(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def replace_surrogates(text: str) -> str:
    """Replace the surrogates that stand for the bytes of a file name that is not UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def convert_to_text(column: pd.Series) -> pd.Series:
    """Convert a column of any type to stripped text, missing where empty."""
    if isinstance(column.dtype, pd.StringDtype):
        text = column if column.dtype == TEXT_DTYPE else column.astype("str")
    elif is_numeric_dtype(column):
        text = column.astype("str").str.removesuffix(".0")
    else:
        text = column.astype(object).map(format_cell).astype("str").where(column.notna())
    cells = get_arrow_cells(text)
    if has_only_graphic_ascii(cells) and not _has_empty_string(cells):
        return text
    return pd.Series(wrap_text(trim_cells(cells)), column.index, name=column.name, copy=False)


def get_arrow_cells(column: pd.Series) -> ArrowArray:
    """Return the Arrow strings of a text column, without a copy."""
    return pa.array(column.array, pa.large_string())


def wrap_text(cells: ArrowArray) -> pd.api.extensions.ExtensionArray:
    """Wrap Arrow strings as a pandas array, without a copy."""
    return pd.arrays.ArrowStringArray(cells, dtype=TEXT_DTYPE)  # type: ignore[call-arg]


def trim_cells(cells: ArrowArray, padding: str | None = None) -> ArrowArray:
    """Strip the characters in `padding`, by default white space, and make the cells that end up empty null."""
    cells = pc.utf8_trim(cells, padding) if padding else pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(pc.binary_length(cells), 0), None, cells) if _has_empty_string(cells) else cells


def _has_empty_string(cells: ArrowArray) -> bool:
    return bool(pc.min(pc.binary_length(cells)).as_py() == 0)


def concatenate_columns(columns: Sequence[ArrowArray]) -> ArrowArray:
    """Concatenate columns of Arrow strings into one array."""
    chunks = [chunk for column in columns for chunk in list_chunks(column)]
    return pa.concat_arrays(chunks)


def transform_columns(columns: list[ArrowArray], transform: Callable[[ArrowArray], ArrowArray]) -> None:
    """Replace each of `columns` by its element-wise `transform`. In place, so that only one batch is held twice."""
    row_count = len(columns[0]) if columns else 0
    batch_size = BATCH_CELL_COUNT // max(row_count, 1)
    if row_count >= _MIN_UNBATCHED_ROWS:
        for index, column in enumerate(columns):
            columns[index] = transform(column)
        return
    for start in range(0, len(columns), batch_size):
        batch = columns[start : start + batch_size]
        cells = transform(concatenate_columns(batch))
        columns[start : start + batch_size] = [cells.slice(k * row_count, row_count) for k in range(len(batch))]


def select_duration_unit(title: str) -> Literal["s", "ms", "us", "ns"]:
    """Select the unit in which a column of durations is read: seconds, unless `title` ends in a shorter unit."""
    return _DURATION_UNITS.get(("", *split_column_name(title))[-1], "s")


def normalize_column(column: pd.Series, title: str) -> pd.Series:
    """Convert a column of any type to numbers if it holds only numbers or durations, and otherwise to text."""
    if is_numeric_dtype(column):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype == object:
        if pd.api.types.infer_dtype(column) == "string":
            return convert_to_text(column)
        column = column.infer_objects()
    if column.dtype.kind == "m":
        unit = np.timedelta64(1, select_duration_unit(title))
        return pd.Series(column / unit)  # type: ignore[operator]
    if column.dtype == object and pd.api.types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float"):
        with contextlib.suppress(OverflowError):  # an integer beyond the range of a float becomes text
            column = column.mask(column.isna(), np.nan).astype(float)
    if is_numeric_dtype(column):
        return column
    return convert_to_text(column.map(_pad_ambiguous_float) if column.dtype == object else column)


def _pad_ambiguous_float(cell: object) -> object:
    """Append a zero to a float such as 1.234, so that among text it is not read as a thousand."""
    number = parse_number(str(cell)) if isinstance(cell, float) else None
    return f"{cell}0" if number is not None and number.ambiguous_mark else cell


def name_columns(titles: Sequence[str], cells: pd.DataFrame) -> NamedCells:
    """Name the columns of `cells` after `titles`, in place. A column that occurs twice with equal values is kept once.

    `cells` must have the default index.
    """
    indices_by_name: dict[str, int] = {}
    ambiguous_names = set()
    header = []
    for index, raw_title in enumerate(titles):
        title = " ".join(unicodedata.normalize("NFC", raw_title).split())
        name = title
        if title not in indices_by_name:
            indices_by_name[title] = index
        elif not cells.iloc[:, indices_by_name[title]].equals(cells.iloc[:, index]):
            ambiguous_names.add(title)
            name = f"{title} (column {index + 1})"
            indices_by_name[name] = index
        header.append((title, name))
    has_duplicates = len(indices_by_name) < len(titles)
    if has_duplicates:
        cells = cells.iloc[:, list(indices_by_name.values())]
    if cells.columns.dtype != TEXT_DTYPE or cells.columns.name or cells.columns.tolist() != list(indices_by_name):
        cells.columns = pd.Index(list(indices_by_name), dtype=TEXT_DTYPE)
    return NamedCells(cells, frozenset(ambiguous_names), tuple(header) if has_duplicates or ambiguous_names else ())


def convert_frame(frame: pd.DataFrame) -> NamedCells:
    """Convert the columns of `frame`, and its index levels that have a name, to the cells of a table."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    cells = frame.reset_index(index_names).reset_index(drop=True) if index_names else frame.reset_index(drop=True)
    titles = [replace_surrogates(str(name)) for name in cells.columns.tolist()]
    cells.attrs = {}
    if any(dtype.kind not in "iuf" for dtype in cells.dtypes.tolist()):
        columns = [column for _, column in cells.items()]
        normalized_columns = list(map(normalize_column, columns, titles, strict=True))
        if any(map(operator.is_not, columns, normalized_columns, strict=True)):
            cells = pd.DataFrame(dict(enumerate(normalized_columns)), copy=False)
    return name_columns(titles, cells)
