"""The one table reader."""

import os
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.formats.definition import TableFormat, apply_format
from qoelab.core.tables.missing import MissingCodes, apply_missing_codes, declare_missing_codes
from qoelab.core.tables.parsers.files import parse_file
from qoelab.core.tables.parsers.frames import from_frame
from qoelab.core.tables.roles import find_identifier_columns
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_type

__all__ = ["TableSource", "from_frame", "open_table", "read_table"]

type TableSource = FilePath | pd.DataFrame | Table


def read_table(
    source: TableSource,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a table into a DataFrame.

    Parameters
    ----------
    source : path, DataFrame or Table
        As in `open_table`.
    sheet : str, optional
        The sheet of a workbook; by default the one with the most cells.
    decimal : {".", ","}, optional
        The decimal mark, needed only if nothing in the table shows what ``1,234`` means.
    missing : list or dict, optional
        Missing-value codes. A list applies to every column but the identifiers, and a dict to the columns it names.
    encoding : str, optional
        The encoding of a text file; detected by default.

    Returns
    -------
    DataFrame
        Numbers where a whole column is numbers, and text elsewhere. The reader's notes are in ``attrs["notes"]``.

    Examples
    --------
    >>> import qoelab
    >>> votes = qoelab.read_table("examples/simulated_votes.csv")
    >>> votes.shape
    (448, 6)
    >>> int(votes["score"].max())
    5
    """
    table = open_table(source, sheet=sheet, decimal=decimal, missing=missing, encoding=encoding)
    if table.missing_codes:
        identifiers = find_identifier_columns(table)
        table = apply_missing_codes(table, [column for column in table.columns if column not in identifiers])
    frame = table.to_frame()
    frame.attrs["notes"] = list(table.notes)
    return frame


def open_table(
    source: TableSource,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes = (),
    encoding: str | None = None,
    formats: Sequence[TableFormat] = (),
) -> Table:
    """Open a table as people save it, to pass it to any function that takes a table.

    Parameters
    ----------
    source : path, DataFrame or Table
        CSV or TSV, a workbook, Parquet, JSON, JSON Lines or SPSS, gzipped or not; ``"-"`` is standard input.
    sheet : str, optional
        The sheet of a workbook; by default the one with the most cells.
    decimal : {".", ","}, optional
        The decimal mark, needed only if nothing in the table shows what ``1,234`` means.
    missing : list or dict, optional
        Missing-value codes. A list, such as ``[99]``, applies to the answers or the target of the analysis, to other
        columns only where the code cannot be a value, and never to identifiers. A dict, such as ``{"age": 99}``,
        applies to the columns that it names. A list may contain dicts.
    encoding : str, optional
        The encoding of a text file; detected by default.
    formats : sequence of TableFormat, optional
        For qoelab's own use: each analysis passes the exports of other tools that it recognizes.

    Returns
    -------
    Table
        The cells, with the file's name and row numbers for messages.

    Examples
    --------
    >>> import qoelab
    >>> table = qoelab.open_table("examples/simulated_votes.csv", missing={"score": 99})
    >>> table.columns
    ['subject', 'content', 'condition', 'codec', 'bitrate_kbps', 'score']
    >>> int(table.rows[0])
    2
    """
    if decimal not in (None, ".", ","):
        raise InputError(t"{Option('decimal')} must be '.' or ',', not {decimal!r}.")
    if isinstance(source, Table):
        table = _parse_in_content_format(source, formats)
    elif isinstance(source, pd.DataFrame):
        table = from_frame(source, "the table")
    else:
        check_type(source, str | os.PathLike, "source", "a path or a DataFrame")
        table = parse_file(source, sheet=sheet, encoding=encoding, formats=formats)
    if decimal:
        table = replace(table, decimal=decimal)
    if table.format_name is None:
        table = _apply_column_format(table, formats)
    return declare_missing_codes(table, missing)


def _apply_column_format(table: Table, formats: Sequence[TableFormat]) -> Table:
    """Apply the first of `formats` that is recognized by the columns alone."""
    for table_format in formats:
        if not table_format.has_content_signature and table_format.matches_columns(table):
            return declare_missing_codes(apply_format(table, table_format), table.missing_codes)
    return table


def _parse_in_content_format(table: Table, formats: Sequence[TableFormat]) -> Table:
    """Parse the file of `table` again, with its options, if it has the content signature of one of `formats`."""
    origin = table.origin
    if origin is None or table.format_name is not None:
        return table
    candidates = [
        table_format
        for table_format in formats
        if table_format.may_match_text(origin.head, is_json=origin.is_json)
        and table_format.name not in origin.rejected_formats
    ]
    if not candidates:
        return table
    new_table = parse_file(origin.path, encoding=origin.encoding, formats=candidates, data=origin.data)
    if new_table.format_name is None:
        return table
    column_codes = {name: codes for name, codes in table.column_missing_codes.items() if new_table.has_column(name)}
    return declare_missing_codes(replace(new_table, decimal=table.decimal), [*table.missing_codes, column_codes])
