"""Tables in which one cell holds a list of votes, as in ``[4, 5, 3]``, ``4;5;3`` or ``{"ann": 4, "bo": 5}``.

Other columns may hold parallel lists, such as the subjects. Without those or the keys of an object, the votes have no
subjects: a position in a list need not be the same person in every row.
"""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.formats.definition import apply_format
from qoelab.core.tables.names import split_column_name
from qoelab.core.tables.roles import CONDITION, STIMULUS, SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table
from qoelab.ratings._readers.names import is_identifier_name

_VOTE_WORDS = frozenset({"score", "vote", "rating", "opinion", "os", "answer", "response"})
_BRACKETED = re.compile(r"\[.*\]|\(.*,.*\)|\{.*\}", re.DOTALL)
_NUMBER = r"-?\d+(\.\d+)?"
#: Two numbers around a comma are one decimal number, so a list with commas needs three.
_BARE_LIST = re.compile(rf"-?\d[\d.,]*(\s*[;|]\s*-?\d[\d.,]*)+|{_NUMBER}((,\s*|\s+){_NUMBER}){{2,}}")
_NUMPY_SCALAR = re.compile(r"np\.\w+\((.*)\)")
_NULL_ITEMS = frozenset({"", "none", "null", "nan"})
_SAMPLE_ROW_COUNT = 20


def apply_vote_list_format(table: Table, score_column: str | None) -> Table:
    """Expand the lists in `score_column`, or by default in the column that is named after votes, if it has lists."""
    named_columns = [score_column] if score_column else _find_columns_by_words(table, _VOTE_WORDS)
    list_columns = [column for column in named_columns if _has_lists(table, column) and _has_numbers(table, column)]
    if not list_columns:
        return table
    if len(list_columns) > 1:
        raise InputError(
            t"{table.source}: {format_list(map(repr, list_columns))} all hold lists of votes. Choose one, as in "
            t"{Option('score', list_columns[0])}."
        )
    list_format = TableFormat(name="lists of votes", reshape=partial(expand_vote_lists, vote_column=list_columns[0]))
    return apply_format(table, list_format)


def expand_vote_lists(table: Table, vote_column: str) -> Table:
    """Reshape to a row per item of the lists in `vote_column`, and declare the roles of the votes and the subjects."""
    vote_items = [_parse_items(cell) for cell in table.read_text(vote_column).fillna("")]
    item_counts = [len(items) for items in vote_items]
    if not any(item_counts):
        raise InputError(f"{table.source}, column {vote_column!r}: every list is empty. Export the votes again.")
    row_indices = np.repeat(np.arange(len(table)), item_counts)
    cells = table.cells.iloc[row_indices].reset_index(drop=True)
    cells[vote_column] = pd.Series([_convert_vote(value) for items in vote_items for _, value in items], dtype=object)

    roles = {**table.roles, "score": vote_column}
    if name_column := _find_row_name_column(table):
        roles["stimulus"] = name_column
    keys = [key for items in vote_items for key, _ in items]
    if any(keys):
        cells["subject"] = keys
        roles["subject"] = "subject"
    subject_columns = _find_columns_by_words(table, frozenset(SUBJECT.aliases))
    for column in table.cells.columns.drop(vote_column):
        is_subject_column = column in subject_columns
        parallel_values = _read_parallel_lists(table, column, item_counts, is_required=is_subject_column)
        if parallel_values is not None:
            cells[column] = pd.Series(parallel_values, dtype=object)
            if is_subject_column:
                roles.setdefault("subject", column)
    expanded_table = table.derive_table(cells, row_indices)
    return replace(expanded_table, roles=roles, metadata={**table.metadata, "row_unit": "trial"})


def _find_row_name_column(table: Table) -> str | None:
    """Find the first name or ID that distinguishes all rows, unless a column is named after a stimulus or a subject."""
    if any(find_columns_by_role(table, role) for role in (STIMULUS, CONDITION, SUBJECT)):
        return None
    for column in table.columns:
        is_name = is_identifier_name(column) or table.get_column_kind(column) == "text"
        if is_name and not _has_lists(table, column) and len(table.factorize_column(column)[1]) == len(table):
            return column
    return None


def _find_columns_by_words(table: Table, words: frozenset[str]) -> list[str]:
    """Find the columns whose name has one of `words`, in the singular or the plural."""
    inflected_words = words | {f"{word}s" for word in words}
    return [
        column
        for column in table.columns
        if column not in table.joined and not inflected_words.isdisjoint(split_column_name(column))
    ]


def _sample_cells(table: Table, column: str) -> list[str]:
    if not table.is_stored_as_text(column):
        return []
    return [cell for cell in table.cells[column].iloc[:_SAMPLE_ROW_COUNT].tolist() if isinstance(cell, str)]


def _has_lists(table: Table, column: str) -> bool:
    cells = _sample_cells(table, column)
    return 2 * sum(bool(_BRACKETED.fullmatch(cell) or _BARE_LIST.fullmatch(cell)) for cell in cells) > len(cells)


def _has_numbers(table: Table, column: str) -> bool:
    votes = [_convert_vote(value) for cell in _sample_cells(table, column) for _, value in _parse_items(cell)]
    return sum(isinstance(vote, float) for vote in votes) > sum(isinstance(vote, str) for vote in votes)


def _read_parallel_lists(
    table: Table, column: str, item_counts: list[int], *, is_required: bool
) -> list[object] | None:
    """Concatenate the lists in `column` if each is as long as its row's list of votes, or else return None.

    With `is_required`, a column of lists that have other lengths is an error.
    """
    has_separators = is_required and any(re.search("[,;|]", cell) for cell in _sample_cells(table, column))
    if not (has_separators or _has_lists(table, column)):
        return None
    rows = [_parse_items(cell) for cell in table.read_text(column).fillna("")]
    for row_index, (items, item_count) in enumerate(zip(rows, item_counts, strict=True)):
        if len(items) == item_count:
            continue
        if not is_required:
            return None
        raise InputError(
            f"{table.format_cell_location(column, row_index)}: the list has {len(items):,} entries, and the row has "
            f"{item_count:,} votes. Give each vote one entry."
        )
    return [value for items in rows for _, value in items]


def _parse_items(cell: str) -> list[tuple[str | None, object]]:
    """Parse a list into keys and values. Only an object has keys, and its nested lists repeat their key."""
    try:
        document = json.loads(cell.replace("'", '"') if '"' not in cell else cell)
    except ValueError, RecursionError:
        document = _split_list(cell)
    if isinstance(document, dict):
        return [(key, item) for key, value in document.items() for item in _wrap_in_list(value)]
    return [(None, item) for item in _wrap_in_list(document)]


def _wrap_in_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _split_list(cell: str) -> list[str]:
    """Split a list that is not JSON, such as Python's or NumPy's notation, at the first separator that it has."""
    body = cell[1:-1].strip() if _BRACKETED.fullmatch(cell) else cell
    separator = next((candidate for candidate in ";|," if candidate in body), None)
    return [_NUMPY_SCALAR.sub(r"\1", item.strip()).strip("'\"") for item in body.split(separator)]


def _convert_vote(item: object) -> float | str | None:
    """Convert an item to a number if it is one. Other text is left for the table to parse or to report."""
    text = str(item)
    if text.casefold() in _NULL_ITEMS:
        return None
    try:
        return float(text)
    except ValueError:
        return text
