"""The notes that the table reader creates. Row numbers count from 1, as in a spreadsheet."""

from collections.abc import Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_row_list
from qoelab.core.messages import Option
from qoelab.core.notes import define_note


@define_note("tables.no_header")
def note_no_header(*, source: str) -> str:
    """Report that the column names were generated."""
    return f"{source} has no header row, so its columns are called column_1, column_2 and so on."


@define_note("tables.header_row")
def note_header_row(*, source: str, row: int) -> str:
    """Report that the header is not the first row."""
    return f"{source}: took row {row} as the header, and left out the rows above it."


@define_note("tables.skipped_rows", merge="rows")
def note_skipped_rows(*, source: str, rows: Sequence[int], reason: str) -> str:
    """Report rows that belong to the layout of the file, not to its data."""
    return f"{source}: left out {format_row_list(rows)} as {reason}."


@define_note("tables.excluded_rows", merge="rows")
def note_excluded_rows(*, source: str, rows: Sequence[int], reason: str) -> str:
    """Report rows that an export format declares not to be data."""
    return f"{source}: left out {format_count(len(rows), 'row')} as {reason} ({format_row_list(rows)})."


@define_note("tables.short_rows", merge="rows")
def note_short_rows(*, source: str, rows: Sequence[int]) -> str:
    """Report rows that have fewer cells than most."""
    return f"{source}, {format_row_list(rows)}: fewer cells than the other rows; the last ones count as empty."


@define_note("tables.multiline_cell")
def note_multiline_cell(*, source: str, row: int) -> str:
    """Report a quoted cell that appears to contain rows of the table."""
    return f"{source}, row {row}: a quoted cell runs over lines that look like rows. Check its quotes."


@define_note("tables.sheet")
def note_sheet(*, source: str, sheet: str, other_sheets: Sequence[str]) -> Template:
    """Report which of several sheets was read."""
    alternatives = format_list(map(repr, other_sheets), conjunction="or")
    return t"{source}: read the sheet {sheet!r}. Set {Option('sheet', function='open_table')} for {alternatives}."


@define_note("tables.format", merge="sources")
def note_format(*, sources: Sequence[str], format_name: str) -> str:
    """Report the export format that was recognized."""
    return f"Read {format_list(sources, max_items=3)} in the format of {format_name}."


@define_note("tables.unmatched_rows")
def note_unmatched_rows(*, source: str, other_source: str, row_count: int, keys: dict[int, str]) -> str:
    """Report rows that a join did not match. `keys` maps the first row numbers to their formatted keys."""
    examples = ", ".join(f"row {row} ({key})" for row, key in keys.items())
    remainder = f" and {row_count - len(keys):,} more" if row_count > len(keys) else ""
    return f"{format_count(row_count, 'row')} of {source} found no partner in {other_source}: {examples}{remainder}."


@define_note("tables.join_conflict")
def note_join_conflict(*, source: str, column: str, new_name: str) -> str:
    """Report a column that both tables of a join have, with different values."""
    return f"The tables differ in {column!r}. That of {source} is called {new_name!r}."


@define_note("tables.label_scale", merge="columns")
def note_label_scale(*, columns: Sequence[str], labels: Sequence[str], low: int) -> str:
    """Report the values that text answers were given."""
    high = low + len(labels) - 1
    return f"Answers to {format_list(columns, max_items=4)} count {low} to {high}: {' < '.join(labels)}."


@define_note("tables.answer_codes", merge="columns")
def note_answer_codes(*, columns: Sequence[str]) -> str:
    """Report that a survey tool's answer codes were converted to numbers."""
    return f"The answer codes of {format_list(columns, max_items=4)} count by their number, so AO02 or A2 is 2."
