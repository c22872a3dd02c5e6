"""MUSHRA scores with a row per listener and item, and a column per condition."""

from dataclasses import replace

import numpy as np

from qoelab.core.identifiers import normalize_name, split_name
from qoelab.core.tables.formats import TableFormat
from qoelab.core.tables.roles import CONDITION, CONTENT, STIMULUS, SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table
from qoelab.ratings._readers import names

_MAX_SCORE = 100
#: A hidden reference, an anchor and one system.
_MIN_CONDITION_COUNT = 3
_ITEM_NAMES = frozenset({"item", "trial", "trialid", "page", "sample", "excerpt", "signal", "track", "utterance"})


def _find_item_column(table: Table, subject_column: str) -> str | None:
    """Find a column that is named after items and that, with `subject_column`, identifies the rows."""
    candidates = [*find_columns_by_role(table, CONTENT), *find_columns_by_role(table, STIMULUS)]
    candidates += [column for column in table.columns if normalize_name(column) in _ITEM_NAMES]
    subject_ids, subject_names = table.factorize_column(subject_column)
    if len(subject_names) == len(table):
        return None
    for column in candidates:
        row_keys = np.column_stack([subject_ids, table.factorize_column(column)[0]])
        if not _is_reference_name(column) and len(np.unique(row_keys, axis=0)) == len(table):
            return column
    return None


def _is_reference_name(column: str) -> bool:
    has_reference_word = not names.REFERENCE_WORDS.isdisjoint(split_name(column))
    return has_reference_word or normalize_name(column) in names.AMBIGUOUS_REFERENCE_NAMES


def _find_layout(table: Table) -> tuple[str, list[str]] | None:
    """Return the item column and the condition columns, if the scores of one confirm it as the hidden reference."""
    if not any(map(_is_reference_name, table.columns)):
        return None
    subject_columns = find_columns_by_role(table, SUBJECT)
    is_long = find_columns_by_role(table, names.SCORE) or find_columns_by_role(table, CONDITION)
    if is_long or not subject_columns:
        return None
    item_column = _find_item_column(table, subject_columns[0])
    if item_column is None:
        return None
    name_tests = (names.is_personal_name, names.is_presentation_name, names.is_summary_name)
    condition_columns = [
        column
        for column in table.columns
        if column not in (item_column, *subject_columns, *table.joined)
        and table.get_column_kind(column) == "number"
        and not any(name_test(column) for name_test in name_tests)
    ]
    reference_columns = filter(_is_reference_name, condition_columns)
    medians = (np.nanmedian(table.read_numbers(column)) for column in reference_columns)
    has_reference = any(names.MIN_REFERENCE_MEDIAN <= median <= _MAX_SCORE for median in medians)
    return (
        (item_column, condition_columns) if has_reference and len(condition_columns) >= _MIN_CONDITION_COUNT else None
    )


def _stack_conditions(table: Table) -> Table:
    """Reshape to a row per score."""
    layout = _find_layout(table)
    if layout is None:
        return table
    item_column, condition_columns = layout
    row_indices = np.repeat(np.arange(len(table)), len(condition_columns))
    cells = table.cells.drop(columns=condition_columns).iloc[row_indices].reset_index(drop=True)
    cells["condition"] = np.tile(condition_columns, len(table))
    cells["score"] = table.cells[condition_columns].to_numpy(dtype=object).ravel()
    cells = cells.rename(columns={} if table.has_column("content") else {item_column: "content"})
    return replace(table.derive_table(cells, row_indices), roles={**table.roles, "content": "content"})


MUSHRA_CONDITION_COLUMNS = TableFormat(
    name="MUSHRA scores with a column per condition",
    matches_table=lambda table: _find_layout(table) is not None,
    reshape=_stack_conditions,
    roles={"score": "score", "condition": "condition"},
    metadata={"row_unit": "trial"},
)
