"""Parses CSV and other delimited text, given as UTF-8."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.tables.buffers import ArrowArray, contains_character, has_only_graphic_ascii, list_chunks
from qoelab.core.tables.cells import name_columns, transform_columns, trim_cells
from qoelab.core.tables.limits import MAX_SPARSE_CELLS, check_size, is_too_sparse
from qoelab.core.tables.notes import note_multiline_cell, note_short_rows
from qoelab.core.tables.parsers.dialect import infer_separator, iterate_rows, lacks_corner_cell, read_sample_rows
from qoelab.core.tables.parsers.grid import Grid
from qoelab.core.tables.parsers.layout import (
    SAMPLE_ROWS,
    Layout,
    create_no_rows_error,
    find_layout,
    name_filled_columns,
)
from qoelab.core.tables.table import Table

_PADDING = " \t\r\n\0\xa0\u200b\u3000\ufeff"
_SEPARATOR_LINE = re.compile(rb'"?sep=([ -~\t])"?\W*?(\r\n|\r|\n)', re.IGNORECASE)
_MARKUP_START = re.compile(rb"\s*<(!doctype|html|\?xml)", re.IGNORECASE)
#: An ARFF declaration at the start of a line. A pattern that starts with a literal is searched far faster.
_ARFF_ATTRIBUTE = re.compile(rb"@(?<![^\n]@)(?i:attribute)\s")
_SIGNATURE_BYTES = 5000
#: The apostrophe that `write_table` puts before a formula.
_FORMULA_GUARD = r"^'([=+\-@])"

_MIN_SAMPLE_BYTES = 2**16
#: Arrow cannot parse a row that is longer than a block.
_BLOCK_BYTES = 2**20
#: Each block adds a chunk to every column, so a wide table is parsed in larger blocks.
_COLUMNS_PER_BLOCK = 32
_MAX_BLOCK_FACTOR = 4
_MIN_THREADED_BYTES = 2**21
#: From this many rows on, searching each column for padding costs less than searching the file first.
_MIN_LONG_ROWS = 20_000
_RAGGED_BATCH_ROWS = 20_000
#: Four times the rows of a spreadsheet.
_MAX_EMPTY_ROWS = 2**22
#: A prime, so that the sampled bytes do not fall in step with lines of a fixed length.
_LINE_SAMPLE_STEP = 251
_ESTIMATE_MARGIN = 1.5


def parse_delimited(
    data: bytes,
    source: str,
    *,
    separator: str | None = None,
    titles: Sequence[str] | None = None,
    first_row_number: int = 1,
) -> Table:
    """Parse delimited text.

    Parameters
    ----------
    data : bytes
        UTF-8.
    source : str
        The name for messages.
    separator : str, optional
        Inferred by default.
    titles : sequence of str, optional
        The column names, if `data` holds only data rows. By default the header is located.
    first_row_number : int
        The number of the first row of `data` in its file.
    """
    if _MARKUP_START.match(data, 0, _SIGNATURE_BYTES) or _ARFF_ATTRIBUTE.search(data, 0, _SIGNATURE_BYTES):
        raise InputError(f"{source} is ARFF, HTML or XML, which qoelab does not read. Export the table as CSV.")
    if separator_line := _SEPARATOR_LINE.match(data):
        separator = separator_line[1].decode()
        data = data[separator_line.end() :]
    sample = _decode_sample(data)
    separator = separator or infer_separator(sample)
    data = _strip_trailing_empty_rows(data, separator)
    grid, notes = _split_cells(data, sample, separator, source, first_row_number)
    layout = find_layout(grid, source, is_delimited=True) if titles is None else _apply_titles(grid, titles, source)
    cells = name_columns(list(layout.titles.values()), grid.to_frame(list(layout.titles), layout.row_indices))
    table = Table.from_cells(cells, source, grid.row_numbers[layout.row_indices])
    return replace(table, separator=separator, notes=(*notes, *layout.notes))


def _decode_sample(data: bytes) -> str:
    """Decode a prefix that holds at least `SAMPLE_ROWS` lines, if one block does."""
    has_short_lines = data.count(b"\n", 0, _MIN_SAMPLE_BYTES) > 2 * SAMPLE_ROWS
    return data[: _MIN_SAMPLE_BYTES if has_short_lines else _BLOCK_BYTES].decode(errors="ignore")


def _strip_trailing_empty_rows(data: bytes, separator: str) -> bytes:
    """Strip a long run of empty rows, as a spreadsheet writes down to its last formatted cell."""
    empty_bytes = b"\r\n " + separator.encode()
    if data[-_MIN_SAMPLE_BYTES:].strip(empty_bytes) or len(data) < _MIN_SAMPLE_BYTES:
        return data
    line_end = re.compile(rb"[\r\n]|\Z").search(data, len(data.rstrip(empty_bytes)))
    return data[: line_end.end()] if line_end else data


def _apply_titles(grid: Grid, titles: Sequence[str], source: str) -> Layout:
    row_indices = np.flatnonzero(grid.filled_counts)
    if not row_indices.size:
        raise create_no_rows_error(source)
    return Layout(name_filled_columns(grid, row_indices, titles), row_indices, notes=[])


def _split_cells(
    data: bytes, sample: str, separator: str, source: str, first_row_number: int
) -> tuple[Grid, list[str]]:
    """Split `data` into a grid of stripped cells, and note the rows that look malformed."""
    notes: list[str] = []
    columns = split_uniform_rows(data, sample, separator, source)
    is_ragged = columns is None
    if columns is None:
        corner_cell = f'""{separator}' if lacks_corner_cell(sample, separator) else ""
        columns, row_numbers, widths = split_ragged_rows(corner_cell + data.decode(), separator, source)
        row_numbers = row_numbers + (first_row_number - 1)
        if short_rows := _find_short_rows(row_numbers, widths):
            notes.append(note_short_rows(source=source, rows=short_rows))
    else:
        row_numbers = np.arange(first_row_number, first_row_number + len(columns[0]))

    if b'"' in data and (row_index := _find_swallowed_rows(columns, separator)) is not None:
        notes.append(note_multiline_cell(source=source, row=int(row_numbers[row_index])))
    if is_ragged:
        transform_columns(columns, _clean_cells)
    elif len(row_numbers) >= _MIN_LONG_ROWS or _may_need_cleaning(data, separator):
        transform_columns(columns, _clean_suspect_chunks)
    return Grid(columns, row_numbers), notes


def _may_need_cleaning(data: bytes, separator: str) -> bool:
    """Return whether `data` has a quote, an apostrophe or the first byte of a padding character."""
    return any(character.encode()[:1] in data for character in set(f"{_PADDING}'\"") - set(f"{separator}\r\n"))


def split_uniform_rows(data: bytes, sample: str, separator: str, source: str) -> list[ArrowArray] | None:
    """Split `data` into columns with Arrow. Return None unless its quoting is regular and its rows have one width."""
    has_quotes = b'"' in data
    if separator == " " or (has_quotes and (data.count(b'"') % 2 or f'{separator} "'.encode() in data)):
        return None
    column_count = max(map(len, read_sample_rows(sample, separator, max_count=1)), default=0) or 1
    check_size(source, 1, column_count)
    if _has_many_empty_lines(data, column_count):
        return None
    names = list(map(str, range(column_count)))
    use_threads = len(data) >= _MIN_THREADED_BYTES and pa.cpu_count() > 1
    block_bytes = _BLOCK_BYTES * min(column_count // _COLUMNS_PER_BLOCK + 1, _MAX_BLOCK_FACTOR)
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, block_size=block_bytes, use_threads=use_threads),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.large_string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    check_size(source, table.num_rows, table.num_columns)
    return list(table.columns)


def _has_many_empty_lines(data: bytes, column_count: int) -> bool:
    """Estimate whether lines are too short to be rows. Arrow would allocate all the cells of each empty line."""
    sampled_bytes = np.frombuffer(data, np.uint8)[::_LINE_SAMPLE_STEP]
    line_count = _LINE_SAMPLE_STEP * int(np.count_nonzero(sampled_bytes == ord("\n")))
    min_row_bytes = max(column_count, 2)
    return line_count * min_row_bytes > _ESTIMATE_MARGIN * max(MAX_SPARSE_CELLS, len(data))


def split_ragged_rows(text: str, separator: str, source: str) -> tuple[list[ArrowArray], IntArray, IntArray]:
    """Split rows of any width. Return the columns, and the number and the width of each non-empty row."""
    if text.count("\n\n") + text.count("\n\r\n") > _MAX_EMPTY_ROWS // 2:
        raise InputError(f"{source} has more than {_MAX_EMPTY_ROWS:,} empty rows. Remove them.")
    batches = []
    row_numbers: list[int] = []
    widths: list[int] = []
    max_width = 0
    for batch in itertools.batched(_iterate_numbered_rows(text, separator, source), _RAGGED_BATCH_ROWS, strict=False):
        batch_numbers, rows = zip(*batch, strict=True)
        row_numbers += batch_numbers
        widths += map(len, rows)
        max_width = max(max_width, *widths[-len(rows) :])
        check_size(source, len(widths), max_width)
        if is_too_sparse(len(widths), max_width, len(text)):
            raise InputError(
                f"{source}, row {row_numbers[widths.index(max_width)]}: it has {max_width:,} cells, far more than "
                f"the other {len(widths) - 1:,} rows. Remove its surplus cells."
            )
        columns = [pa.array(cells, pa.large_string()) for cells in itertools.zip_longest(*rows)]
        batches.append(pa.table({str(index): cells for index, cells in enumerate(columns)}))
    columns = list(pa.concat_tables(batches, promote_options="default").columns) if batches else []
    return columns, np.array(row_numbers, dtype=np.intp), np.array(widths, dtype=np.intp)


def _iterate_numbered_rows(text: str, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    has_unpaired_quote = text.count('"') % 2 == 1
    row_number = 0
    try:
        for row_number, row in enumerate(iterate_rows(text, separator, strict=has_unpaired_quote), start=1):
            if row:
                yield row_number, row
    except csv.Error as error:
        raise InputError(
            f"{source}, row {row_number + 1}: a quote opens and does not close ({error}). Close or remove it."
        ) from None


def _find_short_rows(row_numbers: IntArray, widths: IntArray) -> list[int]:
    """Find the rows of several cells that are narrower than most, below the first row of the most common width."""
    if not widths.size:
        return []
    common_width = Counter(widths.tolist()).most_common(1)[0][0]
    is_short = (widths > 1) & (widths < common_width)
    is_short[: np.argmax(widths == common_width)] = False
    return [int(number) for number in row_numbers[is_short]]


def _find_swallowed_rows(columns: Sequence[ArrowArray], separator: str) -> int | None:
    """Find the row of a quoted cell that contains lines which look like rows, as a stray pair of quotes causes."""
    if not columns or not len(columns[0]):
        return None
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
    if not contains_character(cells, "\n"):
        return None
    row_ending = rf"{re.escape(separator)}\S*\d\r?\n"
    index: int = pc.index(pc.match_substring_regex(cells, row_ending), True).as_py()
    return index % len(columns[0]) if index >= 0 else None


def _clean_suspect_chunks(cells: ArrowArray) -> ArrowArray:
    """Apply `_clean_cells` to the chunks that have a byte beyond ASCII, or one up to the apostrophe."""
    chunks = [chunk if has_only_graphic_ascii(chunk, "(") else _clean_cells(chunk) for chunk in list_chunks(cells)]
    return pa.chunked_array(chunks, cells.type)


def _clean_cells(cells: ArrowArray) -> ArrowArray:
    """Strip the padding of cells and the apostrophe that guards a formula, and make empty cells null."""
    cells = trim_cells(cells, _PADDING)
    has_guard = pc.any(pc.starts_with(cells, "'")).as_py()
    return pc.replace_substring_regex(cells, _FORMULA_GUARD, r"\1") if has_guard else cells
