"""Reads a square matrix of paired comparisons, whose cells count the wins of a row's item over a column's."""

import numpy as np
import pandas as pd

from qoelab.core.identifiers import normalize_label
from qoelab.core.tables.roles import read_counts
from qoelab.core.tables.table import Table
from qoelab.scaling._notes import note_win_matrix


def stack_win_matrix(table: Table, notes: list[str]) -> Table:
    """Reshape to a row per ordered pair if the first column names the items of the header. Else return `table`."""
    name_column, *item_columns = table.columns
    if len(item_columns) != len(table) or len(table) < 2:
        return table
    row_keys = [normalize_label(name) for name in table.read_text(name_column).fillna("")]
    columns_by_key = {normalize_label(column): column for column in item_columns}
    if sorted(row_keys) != sorted(columns_by_key):
        return table

    item_names = np.array([columns_by_key[key] for key in row_keys])
    frames = []
    for column in item_columns:
        # The diagonal is ignored, and an empty cell is a pair that was not compared.
        row_indices = np.flatnonzero((item_names != column) & table.read_text(column).notna().to_numpy())
        win_counts = read_counts(table.take(row_indices), column) if len(row_indices) else np.empty(0)
        cells = {"a": item_names[row_indices], "b": column, "wins_a": win_counts, "wins_b": 0}
        frames.append(pd.DataFrame(cells, index=row_indices))
    pairs = pd.concat(frames)
    notes.append(note_win_matrix())
    return table.derive_table(pairs.reset_index(drop=True), pairs.index.to_numpy())
