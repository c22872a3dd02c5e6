"""Transformations that the exports of several survey tools need."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.roles import SUBJECT, find_columns_by_role
from qoelab.core.tables.table import Table

#: `Table.metadata` of a table that has one row for each response to a survey.
RESPONSE_METADATA = {"row_unit": "subject"}

#: The parameters that Prolific and Mechanical Turk pass to a study.
RECRUITMENT_COLUMNS = ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID", "workerId", "assignmentId", "hitId")


def find_first_column(table: Table, names: Iterable[str]) -> str | None:
    """Find the first of `names` that is a column, in any letter case and with any word separator."""
    return next((column for name in names for column in table.get_columns_by_key(normalize_name(name))), None)


def match_cells(table: Table, column: str | None, pattern: str) -> BoolArray:
    """Return whether each cell of `column` matches `pattern` in full, ignoring case. An empty cell is ``""``."""
    if column is None:
        return np.zeros(len(table), dtype=bool)
    return table.read_text(column).fillna("").str.fullmatch(pattern, case=False).to_numpy(dtype=bool)


def number_repeated_titles(table: Table) -> Table:
    """Give each column under a repeated title its own name, ``Title (1)`` and so on, even if its values are equal."""
    if not table.header:
        return table
    title_counts = Counter(title for title, _ in table.header)
    occurrences: Counter[str] = Counter()
    columns = {}
    for title, column in table.header:
        occurrences[title] += 1
        name = f"{title} ({occurrences[title]})" if title_counts[title] > 1 else title
        columns[name] = table.cells[column]
    return replace(table, cells=pd.DataFrame(columns, copy=False), repeated=frozenset(), header=())


def declare_response_id(table: Table, id_names: Iterable[str]) -> Table:
    """Declare the response ID as the subject, unless the study has its own subject column, filled in every row."""
    id_column = find_first_column(table, id_names)
    study_columns = [column for column in find_columns_by_role(table, SUBJECT) if column != id_column]
    for column in study_columns:
        codes, labels = table.factorize_column(column)
        if (codes >= 0).all() and len(labels) > 1:
            return replace(table, roles={**table.roles, SUBJECT.name: column})
    return table if id_column is None else replace(table, roles={**table.roles, SUBJECT.name: id_column})
