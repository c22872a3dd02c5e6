"""What an export format declares, and how the declarations are applied to a table."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.notes import note_excluded_rows, note_format
from qoelab.core.tables.table import Table

#: The length of the prefix of a text file that signatures and preambles are read from.
HEAD_LENGTH = 2**16


@dataclass(frozen=True)
class Preamble:
    """The lines that precede the table in a text file, and what they declare.

    Attributes
    ----------
    line_count : int
        The number of lines to skip.
    column_names : sequence of str, optional
        If given, the remaining lines have no header. Surplus columns are named ``column_N``.
    separator : str, optional
        The field separator; detected by default.
    metadata : mapping
        Becomes `Table.metadata`.
    """

    line_count: int
    column_names: Sequence[str] | None = None
    separator: str | None = None
    metadata: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class RowFilter:
    """Rows that are not data: `select_rows` marks them, and a note names them as `reason`."""

    reason: str
    select_rows: Callable[[Table], BoolArray]


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFormat:
    """The export format of another tool. Every part of the signature that is set must match.

    Attributes
    ----------
    name : str
        The name in notes, and in `Table.format_name`.
    text_pattern : str, optional
        Signature: a multi-line regular expression that is searched in the first `HEAD_LENGTH` characters.
    matches_document : callable, optional
        Signature: a predicate on the parsed JSON document.
    required_columns : sequence of str
        Signature: column names, in any letter case and with any word separator.
    column_pattern : str, optional
        Signature: a regular expression that at least one column name matches.
    matches_table : callable, optional
        Signature: a predicate on the values, evaluated last.
    parse_preamble : callable, optional
        Locates the table from the first `HEAD_LENGTH` characters.
    parse_text, parse_document : callable, optional
        Convert the whole text or the JSON document, and the source name, to a DataFrame. Its ``attrs`` become
        `Table.metadata`.
    row_filters : sequence of RowFilter
        The rows that are not data.
    reshape : callable, optional
        Transforms the remaining rows, usually with `Table.derive_table`.
    metadata_columns : sequence of str
        Columns that describe the export, and for which no role is inferred.
    metadata_pattern : str, optional
        A regular expression for further such columns.
    roles : mapping
        The column of each role, by role name. Absent columns are ignored.
    metadata : mapping
        Constant entries of `Table.metadata`.
    """

    name: str
    text_pattern: str | None = None
    matches_document: Callable[[object], bool] | None = None
    required_columns: Sequence[str] = ()
    column_pattern: str | None = None
    matches_table: Callable[[Table], bool] | None = None
    parse_preamble: Callable[[str], Preamble] | None = None
    parse_text: Callable[[str, str], pd.DataFrame] | None = None
    parse_document: Callable[[object, str], pd.DataFrame] | None = None
    row_filters: Sequence[RowFilter] = ()
    reshape: Callable[[Table], Table] | None = None
    metadata_columns: Sequence[str] = ()
    metadata_pattern: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, object] = field(default_factory=dict)

    @property
    def has_content_signature(self) -> bool:
        """Whether the format is recognized from the text or the JSON document, before the table is parsed."""
        return self.text_pattern is not None or self.matches_document is not None

    def may_match_text(self, head: str, *, is_json: bool) -> bool:
        """Return whether the format has a content signature that `head`, the prefix of a text file, does not refute."""
        if not self.has_content_signature or (self.matches_document is not None and not is_json):
            return False
        return self.text_pattern is None or re.search(self.text_pattern, head, re.MULTILINE) is not None

    def matches_columns(self, table: Table) -> bool:
        """Return whether `table` satisfies `required_columns`, `column_pattern` and `matches_table`."""
        if not all(table.has_column(name) for name in self.required_columns):
            return False
        if self.column_pattern is not None and not _match_column_names(table, self.column_pattern):
            return False
        return self.matches_table is None or self.matches_table(table)


def apply_format(table: Table, table_format: TableFormat) -> Table:
    """Filter and reshape the rows of `table`, and record what `table_format` declares."""
    table = replace(
        table,
        format_name=table_format.name,
        metadata={**table_format.metadata, **table.metadata},
        notes=(note_format(sources=[table.source], format_name=table_format.name), *table.notes),
    )
    table = _filter_rows(table, table_format.row_filters)
    if table_format.reshape is not None:
        table = table_format.reshape(table)

    metadata_keys = set(map(normalize_name, table_format.metadata_columns))
    metadata_columns = {name for key in metadata_keys for name in table.get_columns_by_key(key)}
    if table_format.metadata_pattern is not None:
        metadata_columns.update(_match_column_names(table, table_format.metadata_pattern))
    roles = {role: column for role, name in table_format.roles.items() if (column := table.find_column(name))}
    return replace(table, metadata_columns=table.metadata_columns | metadata_columns, roles={**roles, **table.roles})


def _match_column_names(table: Table, pattern: str) -> list[str]:
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, table.columns))


def _filter_rows(table: Table, row_filters: Sequence[RowFilter]) -> Table:
    reasons = []
    for row_filter in row_filters:
        is_excluded = row_filter.select_rows(table)
        if not is_excluded.any():
            continue
        reasons.append(row_filter.reason)
        if is_excluded.all():
            raise InputError(
                f"{table.source} has no data: all its rows are {format_list(reasons, conjunction='or')}. "
                "Export it again with the responses of the study."
            )
        note = note_excluded_rows(source=table.source, rows=table.rows[is_excluded].tolist(), reason=row_filter.reason)
        table = replace(table.take(~is_excluded), notes=(*table.notes, note))
    return table
