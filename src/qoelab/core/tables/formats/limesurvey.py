"""The response export of LimeSurvey, with question codes or question texts as headings."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray
from qoelab.core.tables.formats.definition import RowFilter, TableFormat
from qoelab.core.tables.formats.responses import (
    RECRUITMENT_COLUMNS,
    RESPONSE_METADATA,
    declare_response_id,
    find_first_column,
    match_cells,
    number_repeated_titles,
)
from qoelab.core.tables.notes import note_answer_codes
from qoelab.core.tables.roles import find_key_columns
from qoelab.core.tables.table import Table

#: The heading of each metadata field in an export with question texts.
_TEXTS_BY_CODE = {
    "id": "Response ID",
    "submitdate": "Date submitted",
    "lastpage": "Last page",
    "startlanguage": "Start language",
    "seed": "Seed",
    "token": "Access code",
    "startdate": "Date started",
    "datestamp": "Date last action",
    "ipaddr": "IP address",
    "refurl": "Referrer URL",
    "interviewtime": "Total time",
}
#: The timings of groups and questions, and the free text of "Other" and of comments.
_METADATA_PATTERN = r"groupTime\d+.*|(Group|Question) time: .*|.*\[(other|comment)\]"
#: The default answer codes: AO01 from version 4, A1 before, and L001 from a label set.
_ANSWER_CODE = re.compile(r"(AO|A|L)(\d{1,3})")
#: Single questions count as rating items if this many have answer codes and names of one pattern.
_MIN_ITEM_COUNT = 3


def _list_headings(code: str) -> tuple[str, str, str]:
    text = _TEXTS_BY_CODE[code]
    return code, text, f"{code}. {text}"


def _find_field(table: Table, code: str) -> str | None:
    return find_first_column(table, _list_headings(code))


def _matches_export(table: Table) -> bool:
    distinctive_count = sum(bool(_find_field(table, code)) for code in ("submitdate", "lastpage", "startlanguage"))
    has_code_heading = table.has_column("lastpage") or table.has_column("submitdate")
    return distinctive_count >= 2 or (has_code_heading and _find_field(table, "id") is not None)


def _select_unfinished(table: Table) -> BoolArray:
    """Select the responses that were never submitted. A column without any date has been cleared for anonymity."""
    lacks_date = match_cells(table, _find_field(table, "submitdate"), "")
    return np.zeros(len(table), dtype=bool) if lacks_date.all() else lacks_date


def _parse_answer_codes(table: Table, column: str) -> dict[str, float] | None:
    """Map the cells of `column` to their numbers, if all are default answer codes with one prefix."""
    matches = {text: _ANSWER_CODE.fullmatch(text) for text in table.get_distinct_texts(column)}
    prefixes = {match[1] if match else None for match in matches.values()}
    if len(prefixes) != 1 or None in prefixes:
        return None
    return {text: float(match[2]) for text, match in matches.items() if match}


def _convert_answer_codes(table: Table) -> Table:
    """Convert the codes of rating items to numbers. Those of a lone question may be categories, and stay text."""
    key_columns = find_key_columns(table)
    coded_columns = {
        column: values
        for column in table.cells.columns
        if column not in key_columns and (values := _parse_answer_codes(table, column))
    }
    name_patterns = {column: re.sub(r"\d+", "0", column) for column in coded_columns}
    pattern_counts = Counter(name_patterns.values())
    items = {
        column: values
        for column, values in coded_columns.items()
        if "[" in column or pattern_counts[name_patterns[column]] >= _MIN_ITEM_COUNT
    }
    if not items:
        return table
    numbers = {column: table.cells[column].map(values).astype(float) for column, values in items.items()}
    value_labels = {column: {value: text for text, value in values.items()} for column, values in items.items()}
    return replace(
        table,
        cells=table.cells.assign(**numbers),
        value_labels={**table.value_labels, **value_labels},
        notes=(*table.notes, note_answer_codes(columns=list(items))),
    )


def _reshape_export(table: Table) -> Table:
    table = _convert_answer_codes(number_repeated_titles(table))
    # A question's timing column is named after its code.
    question_codes = {column.partition("[")[0] for column in table.columns}
    timing_columns = {f"{code}Time" for code in question_codes} & set(table.columns)
    if table.has_column("interviewtime"):
        timing_columns.update(column for column in table.columns if column.endswith("Time"))
    table = replace(table, metadata_columns=table.metadata_columns | timing_columns)
    return declare_response_id(table, _list_headings("id"))


LIMESURVEY = TableFormat(
    name="LimeSurvey",
    matches_table=_matches_export,
    row_filters=(RowFilter("unfinished responses", _select_unfinished),),
    reshape=_reshape_export,
    metadata_columns=(*(name for code in _TEXTS_BY_CODE for name in _list_headings(code)), *RECRUITMENT_COLUMNS),
    metadata_pattern=_METADATA_PATTERN,
    metadata=RESPONSE_METADATA,
)
