"""Applies the missing-value codes that the user declares."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import FloatArray
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.tables.cells import is_numeric_dtype, wrap_text
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.core.tables.roles import find_identifier_columns
from qoelab.core.tables.sentinels import check_no_missing_codes, find_missing_code, is_plain_sentinel
from qoelab.core.tables.table import JoinedColumn, Table

__all__ = [
    "MissingCodes",
    "apply_missing_codes",
    "check_no_missing_codes",
    "declare_missing_codes",
    "find_code_spellings",
    "find_missing_code",
]

type Code = str | float
type ColumnCodes = Mapping[str, Code | Iterable[Code]]
type MissingCodes = Code | ColumnCodes | Iterable[Code | ColumnCodes]

#: Words that cannot be a level of a text column. Others, such as "none", can.
_NO_VALUE_WORD = re.compile(
    r"unknown|missing|undefined|refused|skipped|blank|empty|n\.?[ad]\.?|(don.?t|do not) know|(no|not) \w+|prefer not.*"
)


def declare_missing_codes(table: Table, missing: MissingCodes) -> Table:
    """Blank the codes of named columns and the plain sentinels, and record the bare codes for the answers."""
    bare_codes, codes_by_column = _parse_missing_option(missing)
    for name, codes in codes_by_column.items():
        table = _blank_codes(table, {table.resolve_column(name): codes})
    if codes_by_column:
        table = replace(table, column_missing_codes={**table.column_missing_codes, **codes_by_column})
    if not bare_codes:
        return table
    identifiers = find_identifier_columns(table)
    columns = [name for name in table.columns if name not in identifiers]
    table = _blank_codes(table, {name: _select_sentinels(table, name, bare_codes) for name in columns})
    return replace(table, missing_codes=tuple(dict.fromkeys([*table.missing_codes, *bare_codes])))


def apply_missing_codes(table: Table, columns: Iterable[str]) -> Table:
    """Blank the bare missing-value codes of `table` in `columns`, which hold the answers or the target."""
    if not table.missing_codes:
        return table
    return _blank_codes(table, dict.fromkeys(columns, table.missing_codes))


def _parse_missing_option(missing: MissingCodes) -> tuple[list[str], dict[str, list[str]]]:
    """Split `missing` into the bare codes and the codes of each column."""
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        return _parse_codes(missing), {}
    bare_codes: list[str] = []
    codes_by_column: dict[str, list[str]] = {}
    for item in [missing] if isinstance(missing, Mapping) else missing:
        if isinstance(item, Mapping):
            for name, codes in item.items():
                codes_by_column.setdefault(str(name), []).extend(_parse_codes(codes))
        else:
            bare_codes += parse_name_list([item])
    return bare_codes, codes_by_column


def _parse_codes(codes: object) -> list[str]:
    return parse_name_list(codes if isinstance(codes, Iterable) else [codes])


def _select_sentinels(table: Table, column: str, codes: Collection[str]) -> list[str]:
    """Select the `codes` that occur in `column` and cannot be values of it."""
    labels = {normalize_label(label): label for label in table.get_distinct_texts(column)}
    present_codes = [code for code in codes if labels.pop(normalize_label(code), None) is not None]
    if not present_codes:
        return []
    other_cells = [parse_number(label) for label in labels.values() if not is_missing(label)]
    other_values = np.array([cell.value for cell in other_cells if cell is not None])
    is_text_column = 2 * len(other_values) < len(other_cells)
    return [code for code in present_codes if _is_sentinel(code, None if is_text_column else other_values)]


def _is_sentinel(code: str, other_values: FloatArray | None) -> bool:
    """Return whether `code` cannot be a value beside `other_values`, which is None for a text column."""
    number = parse_number(code)
    if other_values is None:
        if number is not None:
            return is_plain_sentinel(number.value, np.empty(0))
        return is_missing(code) or _NO_VALUE_WORD.fullmatch(code.casefold()) is not None
    return number is None or is_plain_sentinel(number.value, other_values)


def _blank_codes(table: Table, codes_by_column: Mapping[str, Collection[str]]) -> Table:
    """Make the cells that equal one of their column's codes missing. Return `table` itself if there are none."""
    new_cells: dict[str, pd.Series] = {}
    new_joined: dict[str, JoinedColumn] = {}
    for column, codes in codes_by_column.items():
        if joined := table.joined.get(column):
            new_joined[column] = joined._replace(table=_blank_codes(joined.table, {joined.column: codes}))
        elif texts := find_code_spellings(table, column, codes):
            new_cells[column] = _blank_texts(table.cells[column], texts)
    if not new_cells and not new_joined:
        return table
    cells = pd.DataFrame(dict(table.cells.items()) | new_cells, copy=False)
    return replace(table, cells=cells, joined={**table.joined, **new_joined})


def find_code_spellings(table: Table, column: str, codes: Collection[str]) -> list[str]:
    """Find the distinct cells of `column` that equal one of `codes`, such as ``99.0`` for ``99``."""
    if not codes:
        return []
    keys = set(map(normalize_label, codes))
    return [text for text in table.get_distinct_texts(column) if normalize_label(text) in keys]


def _blank_texts(column: pd.Series, texts: Sequence[str]) -> pd.Series:
    if is_numeric_dtype(column):
        return column.mask(column.isin([float(text) for text in texts]))
    cells = pa.array(column.array)
    is_code = pc.is_in(cells, pa.array(texts, cells.type))
    return pd.Series(wrap_text(pc.if_else(is_code, None, cells)), copy=False)
