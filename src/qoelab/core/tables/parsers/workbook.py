"""Parses one sheet of an XLSX, XLS, XLSB or ODS workbook."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from qoelab.core.arrays import IntArray, ObjectArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.cells import format_cell, name_columns, normalize_column, trim_cells
from qoelab.core.tables.limits import check_bytes, check_compression_ratio, check_size
from qoelab.core.tables.notes import note_sheet
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE
from qoelab.core.tables.parsers.grid import Grid
from qoelab.core.tables.parsers.layout import create_empty_error, find_layout
from qoelab.core.tables.parsers.xlsx import SheetExtent, find_sparse_sheets
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice

_EXEMPT_BYTES = 2**26


def parse_workbook(data: bytes, source: str, sheet_name: str | None) -> Table:
    """Parse the sheet called `sheet_name`, by default the one with the most cells."""
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        sheet, other_names, has_merged_cells = _load_sheet(data, source, sheet_name)
        values, row_numbers = _read_filled_rows(sheet, source)
        if has_merged_cells:
            _fill_merged_rows(values, row_numbers, sheet)
    grid = _build_grid(values, row_numbers)
    layout = find_layout(grid, source, is_delimited=False)
    columns = {
        index: normalize_column(pd.Series(values[layout.row_indices, index], dtype=object), title)
        for index, title in layout.titles.items()
    }
    cells = name_columns(list(layout.titles.values()), pd.DataFrame(columns, copy=False))
    sheet_notes = [note_sheet(source=source, sheet=sheet.name, other_sheets=other_names)] if other_names else []
    table = Table.from_cells(cells, source, row_numbers[layout.row_indices])
    return replace(table, notes=(*sheet_notes, *layout.notes))


def _load_sheet(data: bytes, source: str, sheet_name: str | None) -> tuple[CalamineSheet, list[str], bool]:
    """Return the sheet, the names of the other non-empty candidates, and whether merged ranges were loaded."""
    sparse_sheets: dict[str, SheetExtent] = {}
    has_merged_cells = True
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        content_bytes = sum(member.file_size for member in archive.infolist())
        check_bytes(source, content_bytes)
        check_compression_ratio(source, len(data), content_bytes, _EXEMPT_BYTES)
        sparse_sheets = find_sparse_sheets(archive)
        has_merged_cells = "content.xml" not in archive.namelist()  # calamine cannot read those of an ODS file

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if sheet_name is not None:
        names = [resolve_choice(sheet_name, names, f"sheet in {source} called")]
    sheets = {
        name: workbook.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
        for name in names
        if name not in sparse_sheets
    }
    cell_counts = {
        name: sheets[name].height * sheets[name].width if name in sheets else sparse_sheets[name].filled_count
        for name in names
    }
    if not any(cell_counts.values()):
        raise create_empty_error(source)
    largest_name = max(names, key=cell_counts.__getitem__)
    if largest_name in sparse_sheets:
        raise _create_sparse_error(source, largest_name, sparse_sheets[largest_name])
    other_names = [name for name in names if name != largest_name and cell_counts[name]]
    return sheets[largest_name], other_names, has_merged_cells


def _create_sparse_error(source: str, sheet_name: str, extent: SheetExtent) -> InputError:
    return InputError(
        f"{source}, sheet {sheet_name!r}: its {extent.filled_count:,} values span {extent.row_count:,} rows of "
        f"{extent.column_count:,} columns. Delete the stray cells outside the table; the last row is "
        f"{extent.row_count} and the last column {extent.last_column}."
    )


def _read_filled_rows(sheet: CalamineSheet, source: str) -> tuple[ObjectArray, IntArray]:
    """Read the non-empty rows as Python values, None where empty, with their row numbers."""
    check_size(source, sheet.total_height + 1, sheet.total_width + 1)
    all_rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows_by_number = {number: row for number, row in enumerate(all_rows, start=1) if row.count(None) < len(row)}
    if not rows_by_number:
        raise create_empty_error(source)
    rows = [[cell.value if isinstance(cell, CellError) else cell for cell in row] for row in rows_by_number.values()]
    return np.array(rows, dtype=object), np.array(list(rows_by_number))


def _fill_merged_rows(values: ObjectArray, row_numbers: IntArray, sheet: CalamineSheet) -> None:
    """Copy a value that is merged over several rows into each of them."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        start, stop = np.searchsorted(row_numbers, [top + 1, bottom + 2])
        if start < stop and row_numbers[start] == top + 1 and left < values.shape[1]:
            values[start:stop, left] = values[start, left]


def _build_grid(values: ObjectArray, row_numbers: IntArray) -> Grid:
    texts = [None if cell is None else format_cell(cell) for cell in values.ravel(order="F")]
    cells = trim_cells(pa.array(texts, pa.large_string()))
    row_count = len(values)
    return Grid([cells.slice(start, row_count) for start in range(0, len(cells), row_count)], row_numbers)
