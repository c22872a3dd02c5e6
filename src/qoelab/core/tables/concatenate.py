"""Reads several files, such as one for each subject, as one table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name
from qoelab.core.notes import merge_notes
from qoelab.core.tables.cells import convert_to_text
from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.missing import MissingCodes, declare_missing_codes
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import KEY_ROLES, Role, find_columns_by_role
from qoelab.core.tables.table import Table


def open_tables(
    sources: Sequence[TableSource],
    *,
    file_column: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes = (),
    encoding: str | None = None,
    formats: Sequence[TableFormat] = (),
) -> Table:
    """Open `sources` as one table, matching their columns by name. Each row retains its file and row number.

    `file_column` is a role, such as ``"subject"``, that the file names fill unless a column already distinguishes
    the files. The other parameters are those of `open_table`.
    """
    if not sources:
        raise InputError("The list of tables is empty. Name at least one file.")
    tables = [
        open_table(source, sheet=sheet, decimal=decimal, encoding=encoding, formats=formats) for source in sources
    ]
    if len(tables) == 1:
        return declare_missing_codes(tables[0], missing)
    _check_distinct_files(tables)
    table = _concatenate_tables(tables)
    if file_column is not None and table.metadata.get("row_unit") != file_column:
        table = _add_file_column(table, file_column, [len(file_table) for file_table in tables])
    return declare_missing_codes(table, missing)


def _check_distinct_files(tables: Sequence[Table]) -> None:
    seen_paths: set[Path] = set()
    for path in (path.resolve() for table in tables for path in table.paths[:1]):
        if path in seen_paths:
            raise InputError(f"{path.name} is listed twice, so its rows would count twice. List each file once.")
        seen_paths.add(path)


def _concatenate_tables(tables: Sequence[Table]) -> Table:
    first_table = tables[0]
    source_names = [table.source for table in tables]
    if len(set(source_names)) < len(tables):
        source_names = [f"table {number}" for number in range(1, len(tables) + 1)]
    return replace(
        first_table,
        cells=_concatenate_cells(tables),
        source=format_list(source_names, max_items=3),
        rows=np.concatenate([table.rows for table in tables]),
        notes=merge_notes(note for table in tables for note in table.notes),
        paths=tuple(path for table in tables for path in table.paths),
        repeated=frozenset(name for table in tables for name in table.repeated),
        metadata_columns=frozenset(name for table in tables for name in table.metadata_columns),
        missing_codes=tuple(dict.fromkeys(code for table in tables for code in table.missing_codes)),
        file_names=tuple(source_names),
        file_indices=np.repeat(np.arange(len(tables)), [len(table) for table in tables]),
        joined={},
        header=(),
        origin=None,
    )


def _concatenate_cells(tables: Sequence[Table]) -> pd.DataFrame:
    # Files of different dialects may have different decimal marks, so each file's numbers are parsed on their own.
    has_one_dialect = len({(table.separator, table.decimal) for table in tables}) == 1
    names_by_key: dict[str, str] = {}
    frames: list[pd.DataFrame] = []
    for table in tables:
        keys = [normalize_name(name) for name in table.columns]
        shared_count = len(names_by_key.keys() & keys)
        if frames and 2 * shared_count < min(len(keys), len(tables[0].columns)):
            raise InputError(
                f"{table.source} has the columns {format_list(table.columns)}, but {tables[0].source} has "
                f"{format_list(tables[0].columns)}. Give the same header to all files."
            )
        frame = table.cells if has_one_dialect and not table.joined else table.to_frame()
        if len(set(keys)) == len(keys):
            frame = frame.rename(columns=lambda name: names_by_key.setdefault(normalize_name(name), name))
        else:
            names_by_key.update(zip(keys, table.columns, strict=True))
        frames.append(frame)
    cells = pd.concat(frames, ignore_index=True)
    for name, column in cells.items():
        if pd.api.types.is_object_dtype(column):  # numbers in one file and text in another
            cells[name] = convert_to_text(column)
    return cells


def _add_file_column(table: Table, role_name: str, row_counts: Sequence[int]) -> Table:
    """Fill the role from the file names, unless a column of that role has several values."""
    role = next((role for role in KEY_ROLES if role.name == role_name), Role(role_name, (role_name,)))
    if any(len(table.get_distinct_texts(column)) > 1 for column in find_columns_by_role(table, role)):
        return table
    labels = [Path(name.removesuffix(".gz")).stem for name in table.file_names]
    if len(set(labels)) < len(labels):
        labels = list(table.file_names)
    column = f"{role_name}_file" if table.has_column(role_name) else role_name
    cells = table.cells.assign(**{column: pd.array(labels, dtype="str").repeat(row_counts)})
    return replace(table, cells=cells, roles={**table.roles, role_name: column})
