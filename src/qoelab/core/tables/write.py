"""The one table writer."""

import gzip
import io
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.io.files import FilePath, write_atomically
from qoelab.core.render.data import serialize_json
from qoelab.core.render.latex import render_tabular
from qoelab.core.tables.buffers import ArrowArray
from qoelab.core.tables.cells import replace_surrogates

FORMATS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet", ".json", ".tex")

_FORMULA_START = r"^[\t\r ]*[=+\-@]"
_SIGNED_NUMBER = r"^[+-]\d+([.,]\d+)?$"
#: The limits of the XLSX format, with one row for the header.
_MAX_WORKBOOK_ROWS = 1_048_575
_MAX_WORKBOOK_COLUMNS = 16_384
_MAX_WORKBOOK_TEXT_LENGTH = 32_767
#: A larger workbook is assembled in temporary files.
_MAX_IN_MEMORY_CELLS = 500_000
#: Higher levels take several times as long for a few percent.
_GZIP_LEVEL = 4


def get_table_format(path: FilePath) -> str:
    """Return the element of `FORMATS` that `path` ends in."""
    for suffix in FORMATS:
        if str(path).lower().endswith(suffix):
            return suffix
    raise InputError(f"{path}: the extension must name a table format. Use {format_list(FORMATS, conjunction='or')}.")


def write_table(frame: pd.DataFrame, path: FilePath, *, inputs: Iterable[FilePath] = ()) -> None:
    """Write a table atomically, in the format that its extension names.

    Text that a spreadsheet would evaluate as a formula stays text: in CSV and TSV it gets a leading apostrophe, which
    `read_table` removes.

    Parameters
    ----------
    frame : DataFrame
        Its index is not written.
    path : path
        Ends in .csv or .tsv, either with .gz or without, or in .xlsx, .parquet, .json or .tex.
    inputs : list of paths, optional
        Files that must not be overwritten.

    Returns
    -------
    None

    Examples
    --------
    >>> import pandas as pd
    >>> import qoelab
    >>> qoelab.write_table(pd.DataFrame({"stimulus": ["a", "b"], "mos": [4.25, 2.5]}), "scores.xlsx")
    >>> qoelab.read_table("scores.xlsx")["mos"].tolist()
    [4.25, 2.5]
    """
    suffix = get_table_format(path)
    frame = _sanitize_frame(frame)
    if suffix == ".xlsx":
        _check_workbook_size(frame, path)
    with write_atomically(path, inputs) as temporary_path:
        if suffix == ".xlsx":
            temporary_path.write_bytes(_serialize_workbook(frame))
        elif suffix == ".parquet":
            temporary_path.write_bytes(frame.to_parquet(index=False))
        elif suffix == ".json":
            temporary_path.write_bytes(serialize_json(frame))
        elif suffix == ".tex":
            temporary_path.write_text(render_tabular(frame), encoding="utf-8")
        else:
            _write_delimited(frame, temporary_path, suffix)


def _sanitize_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Make the column names strings, and replace the surrogates of file names that are not UTF-8."""
    frame = frame.rename(columns=lambda name: replace_surrogates(str(name)))
    for index, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_object_dtype(dtype):
            cells = [replace_surrogates(cell) if isinstance(cell, str) else cell for cell in frame.iloc[:, index]]
            frame.isetitem(index, pd.Series(cells, index=frame.index, dtype=object))  # type: ignore[arg-type]
    return frame


def _guard_formulas(texts: ArrowArray) -> ArrowArray:
    """Put an apostrophe before each cell that would start a formula."""
    is_formula = pc.match_substring_regex(texts, _FORMULA_START)
    if not pc.any(is_formula).as_py():
        return texts
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(texts, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)


def _write_delimited(frame: pd.DataFrame, path: Path, suffix: str) -> None:
    separator = "\t" if suffix.startswith(".tsv") else ","
    special_character = rf'["\r\n{separator}]'
    names = _guard_formulas(pa.array(frame.columns.tolist(), pa.large_string())).to_pylist()
    converted_columns = [_convert_column(column, special_character) for _, column in frame.items()]
    # Arrow's "needed" style quotes all text, so it is used only if some cell requires it.
    options = arrow_csv.WriteOptions(
        delimiter=separator,
        quoting_style="needed" if any(needs_quotes for _, needs_quotes in converted_columns) else "none",
        quoting_header="needed" if any(re.search(special_character, name) for name in names) else "none",
    )
    table = pa.Table.from_arrays([cells for cells, _ in converted_columns], names=names)
    with gzip.open(path, "wb", compresslevel=_GZIP_LEVEL) if suffix.endswith(".gz") else path.open("wb") as stream:
        arrow_csv.write_csv(table, stream, options)


def _convert_column(column: pd.Series, special_character: str) -> tuple[ArrowArray, bool]:
    """Convert a column to Arrow, and return whether a cell matches `special_character`."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories, needs_quotes = _convert_column(column.cat.categories.to_series(), special_character)
        codes = pa.array(column.cat.codes, mask=column.isna().to_numpy())
        return pa.DictionaryArray.from_arrays(codes, pa.array(categories.to_pylist())), needs_quotes
    if column.dtype.kind in "iufb":
        return pa.array(column), False
    texts = _guard_formulas(pa.array(column.astype("str")))
    return texts, bool(pc.any(pc.match_substring_regex(texts, special_character)).as_py())


def _check_workbook_size(frame: pd.DataFrame, path: FilePath) -> None:
    text_columns = (column for _, column in frame.items() if column.dtype.kind == "O")
    has_long_text = any((column.astype("str").str.len() > _MAX_WORKBOOK_TEXT_LENGTH).any() for column in text_columns)
    if len(frame) > _MAX_WORKBOOK_ROWS or frame.shape[1] > _MAX_WORKBOOK_COLUMNS or has_long_text:
        raise InputError(f"{path}: the table, or a text in it, is too large for a workbook. Write .csv or .parquet.")


def _serialize_workbook(frame: pd.DataFrame) -> bytes:
    """Serialize `frame` as XLSX. A failure to write a temporary file raises `OSError`."""
    import xlsxwriter

    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    buffer = io.BytesIO()
    memory_option = "in_memory" if frame.size <= _MAX_IN_MEMORY_CELLS else "constant_memory"
    with tempfile.TemporaryDirectory() as temporary_directory:
        options = {memory_option: True, "tmpdir": temporary_directory, "nan_inf_to_errors": True}
        workbook = xlsxwriter.Workbook(buffer, options)
        sheet = workbook.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row_index, row in enumerate([frame.columns.tolist(), *rows]):
            for column_index, cell in enumerate(row):
                if isinstance(cell, int | float):
                    sheet.write(row_index, column_index, cell)
                elif cell is not None:
                    sheet.write_string(row_index, column_index, str(cell))
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from error
    return buffer.getvalue()
