"""Finds the table in a grid: its column names, and its rows among comments, repeated headers and totals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.notes import note_header_row, note_no_header, note_skipped_rows
from qoelab.core.tables.parsers.grid import Grid
from qoelab.core.tables.parsers.header import locate_header

#: The number of rows from which the layout is inferred. A very wide grid is sampled by its number of cells.
SAMPLE_ROWS = 200
_MIN_SAMPLE_ROWS = 30
_SAMPLE_CELLS = 100_000

_MAX_SUMMARY_ROWS = 10
_MIN_ROWS_ABOVE_SUMMARY = 2
#: A sum or mean that a spreadsheet displays is rounded.
_SUMMARY_TOLERANCE = 2e-3
_SUMMARY_LABEL = re.compile(
    r"((grand |sub)?(totals?|average)|totale|totaal|sum|summe|somme|suma|gesamt"
    r"|d?mos|mean|avg|mittelwert|moyenne|media|promedio)\W*",
    re.IGNORECASE,
)
_STATISTIC_LABEL = re.compile(
    r"(sd|std?\.? ?dev\w*|std|standard deviation|var\w*|min\w*|max\w*|median|count|n|ci\d*|sem?)\W*", re.IGNORECASE
)
_COMMENT_PREFIX = r"# |//|```"
_SEVERAL_WORDS = r"\D \S"


@dataclass(frozen=True)
class Layout:
    """The title of each column that has data, by index; the indices of the data rows; and notes on the rest."""

    titles: dict[int, str]
    row_indices: IntArray
    notes: list[str]


def find_layout(grid: Grid, source: str, *, is_delimited: bool) -> Layout:
    """Find the table in `grid`. In a delimited file, no row may be wider than the header."""
    filled_rows = np.flatnonzero(grid.filled_counts)
    if not filled_rows.size:
        raise create_empty_error(source)
    titles, row_indices, notes = _split_header(grid, filled_rows, source)
    if any(titles) and is_delimited:
        _check_row_widths(grid, row_indices, titles, source)

    for reason, find_rows in (
        ("a remark", _find_remarks),
        ("a repeat of the header", _find_repeated_headers),
        ("totals or averages", _find_summary_rows),
    ):
        if row_indices.size and (skipped_rows := find_rows(grid, row_indices, titles)).size:
            notes.append(note_skipped_rows(source=source, rows=grid.row_numbers[skipped_rows].tolist(), reason=reason))
            row_indices = row_indices[~np.isin(row_indices, skipped_rows)]
    if not row_indices.size:
        raise create_no_rows_error(source)
    return Layout(name_filled_columns(grid, row_indices, titles), row_indices, notes)


def name_filled_columns(grid: Grid, row_indices: IntArray, titles: Sequence[str]) -> dict[int, str]:
    """Map the index of each column to its title. One without a title is ``column_N``, or is dropped if empty."""
    padded_titles = [*titles, *[""] * len(grid.columns)][: len(grid.columns)]
    return {
        index: title or f"column_{index + 1}"
        for index, title in enumerate(padded_titles)
        if title or grid.find_filled_cells(index)[row_indices].any()
    }


def create_empty_error(source: str) -> InputError:
    """Create the error for a file without any cell."""
    return InputError(f"{source} is empty. Save or export the table again.")


def create_no_rows_error(source: str) -> InputError:
    """Create the error for a file that ends after its header."""
    return InputError(f"{source} has a header and no rows. Save or export the table again with its data.")


def _split_header(grid: Grid, filled_rows: IntArray, source: str) -> tuple[list[str], IntArray, list[str]]:
    """Return the column titles, the rows below the header, and notes on the rows that were skipped."""
    sample_size = min(SAMPLE_ROWS, max(_MIN_SAMPLE_ROWS, _SAMPLE_CELLS // len(grid.columns)))
    sample_rows = filled_rows[:sample_size]
    sample = grid.read_rows(sample_rows)
    row_numbers = grid.row_numbers[sample_rows]
    location = locate_header(sample, follows_gap=np.diff(row_numbers, prepend=0) > 1)
    data_rows = filled_rows[location.data_index :]
    if location.header_index is None:
        return [""] * len(grid.columns), data_rows, [note_no_header(source=source)]

    notes: list[str] = []
    if location.header_index > 0:
        notes.append(note_header_row(source=source, row=int(row_numbers[location.header_index])))
    if caption_rows := row_numbers[location.header_index + 1 : location.data_index].tolist():
        notes.append(note_skipped_rows(source=source, rows=caption_rows, reason="units or a second header"))
    return sample.get_row(location.header_index), data_rows, notes


def _check_row_widths(grid: Grid, row_indices: IntArray, titles: Sequence[str], source: str) -> None:
    """Raise `InputError` for a row that is wider than the header, since a separator has shifted its cells."""
    header_width = max(index for index, title in enumerate(titles) if title) + 1
    wide_rows = _select_rows_filled_in(grid, row_indices, range(header_width, len(titles)))
    if wide_rows.size:
        cell_count = np.flatnonzero(list(map(bool, grid.read_rows(wide_rows[:1]).get_row(0))))[-1] + 1
        raise InputError(
            f"{source}, row {grid.row_numbers[wide_rows[0]]}: it has {cell_count} cells, and the header names "
            f"{header_width}. Name every column, and put quotes around values that hold the separator, such as "
            "numbers with a decimal comma."
        )


def _select_rows_filled_in(grid: Grid, row_indices: IntArray, column_indices: Sequence[int]) -> IntArray:
    is_filled = np.zeros(len(row_indices), dtype=bool)
    for column_index in column_indices:
        is_filled |= grid.find_filled_cells(column_index)[row_indices]
    return row_indices[is_filled]


def _find_remarks(grid: Grid, row_indices: IntArray, titles: Sequence[str]) -> IntArray:
    """Find comment lines anywhere, and single cells below the table that an empty row separates from it."""
    is_single_cell = grid.filled_counts[row_indices] == 1
    if sum(map(bool, titles)) < 2 or is_single_cell.all() or not is_single_cell.any():
        return row_indices[:0]
    single_cell_rows = row_indices[is_single_cell]
    trailing_rows = row_indices[np.flatnonzero(~is_single_cell)[-1] :]
    rows_after_gap = trailing_rows[1:][np.diff(grid.row_numbers[trailing_rows]) > 1]
    is_footer = single_cell_rows >= rows_after_gap.min(initial=len(grid.row_numbers))

    texts = grid.read_column(0, single_cell_rows).fillna("")
    untitled_columns = [index for index, title in enumerate(titles) if not title and index > 0]
    is_outside_table = np.isin(single_cell_rows, _select_rows_filled_in(grid, single_cell_rows, untitled_columns))
    is_footnote = is_footer & (texts.str.contains(_SEVERAL_WORDS).to_numpy() | is_outside_table)
    is_remark = texts.str.match(_COMMENT_PREFIX).to_numpy() | is_footnote
    remark_rows: IntArray = single_cell_rows[is_remark]
    return remark_rows


def _find_repeated_headers(grid: Grid, row_indices: IntArray, titles: Sequence[str]) -> IntArray:
    """Find copies of the header, which concatenating files leaves."""
    if not any(titles):
        return row_indices[:0]
    start = int(row_indices[0])
    for column, title in zip(grid.columns, titles, strict=True):
        if title and row_indices.size:
            matches = pc.indices_nonzero(pc.equal(column.slice(start), pa.scalar(title, column.type)))
            row_indices = row_indices[np.isin(row_indices, matches.to_numpy().astype(np.intp) + start)]
    return row_indices


def _find_summary_rows(grid: Grid, row_indices: IntArray, _titles: Sequence[str]) -> IntArray:
    """Find a block of statistics at the bottom, and the subtotals that a spreadsheet puts above a grand total."""
    last_rows = row_indices[_MIN_ROWS_ABOVE_SUMMARY:][-_MAX_SUMMARY_ROWS:]
    if not last_rows.size:
        return last_rows
    last_cells = grid.read_rows(last_rows)
    last_row = last_cells.get_row(-1)
    labels: list[str] = []
    for index in reversed(range(len(last_rows))):
        label = next(filter(None, last_cells.get_row(index)))
        if not (_SUMMARY_LABEL.fullmatch(label) or _STATISTIC_LABEL.fullmatch(label)):
            break
        labels.append(label)
    if not labels:
        is_summary = len(last_rows) > 1 and _is_unlabeled_summary(grid, row_indices, last_row)
        return row_indices[-1:] if is_summary else row_indices[:0]

    body_rows = row_indices[: -len(labels)]
    body_labels = grid.read_column(last_row.index(labels[0]), body_rows)
    body_keys = set(map(normalize_name, body_labels.dropna().unique()[:SAMPLE_ROWS]))
    if not any(map(_SUMMARY_LABEL.fullmatch, labels)) or body_keys & set(map(normalize_name, labels)):
        return row_indices[:0]  # ordinary labels, such as "average" beside "low" and "high"
    has_grand_total = any(label.casefold().startswith("grand") for label in labels)
    is_subtotal = has_grand_total & body_labels.str.contains(r" (?:total|average)$", case=False).to_numpy()
    return np.concatenate([body_rows[is_subtotal], row_indices[len(body_rows) :]])


def _is_unlabeled_summary(grid: Grid, row_indices: IntArray, last_row: Sequence[str]) -> bool:
    """Return whether the last row lacks a cell that all others have, and holds only sums or means of its columns."""
    preceding_rows = row_indices[:-1][-SAMPLE_ROWS:]
    empty_columns = (index for index, cell in enumerate(last_row) if not cell)
    if not any(grid.find_filled_cells(index)[preceding_rows].all() for index in empty_columns):
        return False
    for index in (index for index, cell in enumerate(last_row) if cell):
        values = pd.to_numeric(grid.read_column(index, row_indices).str.replace(",", "."), errors="coerce")
        body = values.iloc[:-1]
        is_sum_or_mean = np.isclose(values.iloc[-1], [body.sum(), body.mean()], rtol=_SUMMARY_TOLERANCE).any()
        if body.nunique() < 2 or not is_sum_or_mean:
            return False
    return True
