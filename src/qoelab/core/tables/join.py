"""Adds the columns of a second table to the matching rows of a first."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.notes import note_join_conflict, note_unmatched_rows
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.table import JoinedColumn, Table

type _Normalizer = Callable[[str], str]

_MEDIA_EXTENSION = re.compile(r"\.(mp4|m4v|mkv|webm|mov|avi|ts|y4m|yuv|wav|flac|png|jpe?g|bmp|tiff?|webp)$")
_KEY_SEPARATOR = "\x1f"
_MAX_LISTED_ROWS = 10


@dataclass(frozen=True)
class _KeyedTable:
    """One side of a join."""

    table: Table
    key_columns: Sequence[str]

    def build_index(self, normalize: _Normalizer) -> pd.Index:
        """Build one key for each row, missing if any of its cells is."""
        keys, *others = (
            self.table.read_text(column).map(normalize, na_action="ignore").astype("str") for column in self.key_columns
        )
        for texts in others:
            keys = keys + _KEY_SEPARATOR + texts
        return pd.Index(keys)

    def keeps_keys_distinct(self, normalize: _Normalizer) -> bool:
        """Return whether `normalize` merges no keys."""
        return self.build_index(normalize).nunique() == self.build_index(str).nunique()

    def format_key(self, row_index: int) -> str:
        row = self.table.take(np.array([row_index]))
        return "/".join(repr(row.read_text(column).fillna("").iloc[0]) for column in self.key_columns)


def open_joined(
    source: TableSource,
    other: TableSource | None,
    on: str | Iterable[str] | None,
    *,
    formats: Sequence[TableFormat] = (),
) -> Table:
    """Open `source` and, if `other` is given, add its columns to the rows that agree in the columns `on`.

    ``on="video=file"`` pairs columns of different names. Unmatched rows of `source` are retained with empty cells,
    and the notes name the unmatched rows of both tables. `formats` applies to `source`.
    """
    keys = parse_name_list(on or ())
    if other is None and not keys:
        return open_table(source, formats=formats)
    if other is None or not keys:
        raise InputError(
            t"{Option('join')} and {Option('on')} go together: name the second table, and the column that both share."
        )
    left_table = open_table(source, formats=formats)
    right_table = open_table(other)
    if right_table.source == left_table.source:
        right_table = replace(right_table, source="the joined table")
    left = _KeyedTable(left_table, [left_table.resolve_column(key.partition("=")[0]) for key in keys])
    right = _KeyedTable(right_table, [right_table.resolve_column(key.rpartition("=")[2]) for key in keys])
    return _join_tables(left, right)


def _join_tables(left: _KeyedTable, right: _KeyedTable) -> Table:
    matches = _match_rows(left, right)
    notes = [*left.table.notes, *right.table.notes]
    notes += _describe_unmatched_rows(left, np.flatnonzero(matches < 0), right.table.source)
    notes += _describe_unmatched_rows(right, np.setdiff1d(np.arange(len(right.table)), matches), left.table.source)

    joined = dict(left.table.joined)
    for column in right.table.columns:
        if column in right.key_columns:
            continue
        joined_column = JoinedColumn(right.table, column, matches)
        left_column = left.table.find_column(column)
        if left_column is None:
            joined[column] = joined_column
        elif not _are_columns_equal(left.table, left_column, joined_column):
            new_name = f"{column}_joined"
            joined[new_name] = joined_column
            notes.append(note_join_conflict(source=right.table.source, column=column, new_name=new_name))
    return replace(
        left.table,
        joined=joined,
        notes=tuple(notes),
        paths=left.table.paths + right.table.paths,
        repeated=left.table.repeated | right.table.repeated,
        missing_codes=tuple(dict.fromkeys(left.table.missing_codes + right.table.missing_codes)),
        origin=None,
    )


def _match_rows(left: _KeyedTable, right: _KeyedTable) -> IntArray:
    """Find each left row's right row, or -1. Letter case and extensions count only if the right keys need them."""
    normalize: _Normalizer = normalize_label if right.keeps_keys_distinct(normalize_label) else str
    matches = _look_up_keys(left, right, normalize)
    if (matches < 0).any() and right.keeps_keys_distinct(_strip_extension):
        matches = np.where(matches < 0, _look_up_keys(left, right, _strip_extension), matches)
    if (matches < 0).all():
        raise InputError(
            t"No row of {left.table.source} has a partner in {right.table.source}: the first has {left.format_key(0)} "
            t"and the second {right.format_key(0)}. Check {Option('on')}, and how the values are spelled."
        )
    return matches


def _look_up_keys(left: _KeyedTable, right: _KeyedTable, normalize: _Normalizer) -> IntArray:
    right_keys = right.build_index(normalize)
    candidate_rows = np.flatnonzero(right_keys.notna() & ~right.table.cells.duplicated().to_numpy())
    conflicting_rows = candidate_rows[right_keys[candidate_rows].duplicated(keep=False)]
    if conflicting_rows.size:
        same_key_rows = conflicting_rows[right_keys[conflicting_rows] == right_keys[conflicting_rows[0]]]
        raise InputError(
            t"{right.table.source}: {right.format_key(same_key_rows[0])} stands in rows "
            t"{format_list(right.table.rows[same_key_rows])}, so a partner is not unique. Keep one row for each, or "
            t"name more columns in {Option('on')}."
        )
    candidate_indices = right_keys[candidate_rows].get_indexer(left.build_index(normalize))
    return np.append(candidate_rows, -1)[candidate_indices]


def _strip_extension(name: str) -> str:
    """Strip the extension of a clip's name, which one table may have and the other not."""
    return _MEDIA_EXTENSION.sub("", normalize_label(name))


def _are_columns_equal(table: Table, column: str, other: JoinedColumn) -> bool:
    """Return whether two columns agree in the matched rows."""
    is_matched = other.row_indices >= 0
    left_rows = table.take(is_matched)
    right_rows = other.table.take(other.row_indices[is_matched])
    if left_rows.get_column_kind(column) == right_rows.get_column_kind(other.column) == "number":
        left_values = left_rows.to_frame([column]).iloc[:, 0]
        right_values = right_rows.to_frame([other.column]).iloc[:, 0]
        return bool(((left_values == right_values) | (left_values.isna() & right_values.isna())).all())
    left_labels = _KeyedTable(left_rows, [column]).build_index(normalize_label)
    return left_labels.equals(_KeyedTable(right_rows, [other.column]).build_index(normalize_label))


def _describe_unmatched_rows(side: _KeyedTable, row_indices: IntArray, other_source: str) -> list[str]:
    if not row_indices.size:
        return []
    keys = {int(side.table.rows[index]): side.format_key(index) for index in row_indices[:_MAX_LISTED_ROWS]}
    return [
        note_unmatched_rows(source=side.table.source, other_source=other_source, row_count=len(row_indices), keys=keys)
    ]
