"""The response export of Qualtrics, as CSV, TSV, XLSX or SPSS, in its current and its legacy layout."""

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
from qoelab.core.tables.table import Table

#: The legacy layout names these columns V1 to V10, and gives their meaning in its second header row.
_LEGACY_NAMES = {
    f"V{number}": name
    for number, name in enumerate(
        (
            *("ResponseID", "ResponseSet", "Name", "ExternalDataReference", "EmailAddress", "IPAddress", "Status"),
            *("StartDate", "EndDate", "Finished"),
        ),
        start=1,
    )
}
_METADATA_COLUMNS = (
    *_LEGACY_NAMES.values(),
    *("Response Type", "Progress", "Duration (in seconds)", "RecordedDate", "ExternalReference"),
    *("RecipientLastName", "RecipientFirstName", "RecipientEmail", "DistributionChannel", "UserLanguage"),
    *("LocationLatitude", "LocationLongitude", "LocationAccuracy"),
    *RECRUITMENT_COLUMNS,
)
#: Timing and browser questions, display orders, quality flags, and scoring categories.
_METADATA_PATTERN = (
    r".*[_ ](First.Click|Last.Click|Page.Submit|Click.Count|Browser|Version|Operating.System|Resolution)"
    r"|.*(?-i:_DO)(_.*)?|(?-i:DO-.*|SC\d+)|Q_(Recaptcha|RelevantID|Total|Ballot|Duplicate|Terminate|Unanswered|Straight).*"
)
_RESPONSE_ID = r"R_\w{15}"
_SIGNATURE_COLUMNS = (
    *("StartDate", "EndDate", "Finished", "Duration (in seconds)", "RecordedDate", "ResponseID"),
    *("LocationLatitude", "DistributionChannel", "UserLanguage"),
)
_MIN_SIGNATURE_COLUMNS = 4
#: The response type is a sum of 1 (preview), 2 (test), 4 (imported), 8 (spam) and 16 (offline), or its label.
_PREVIEW_STATUS = r"1|2|9|17|.*(preview|test).*"
_SPAM_STATUS = r"8|12|.*spam.*"


def _matches_export(table: Table) -> bool:
    """Match a response ID of full length, or several of the metadata columns."""
    if match_cells(table, _find_column(table, "ResponseID"), _RESPONSE_ID).any():
        return True
    present_names = {name for name in _SIGNATURE_COLUMNS if _find_column(table, name)}
    return len(present_names) >= _MIN_SIGNATURE_COLUMNS


def _find_column(table: Table, name: str) -> str | None:
    """Find a metadata column under its current or its legacy name."""
    is_legacy = _has_legacy_layout(table)
    legacy_names = [code for code, meaning in _LEGACY_NAMES.items() if is_legacy and meaning == name]
    return find_first_column(table, [*legacy_names, name])


def _has_legacy_layout(table: Table) -> bool:
    """Return whether V1 to V10 are metadata. R gives the same names to the columns of any matrix."""
    if table.has_column("ResponseID") or not all(map(table.has_column, _LEGACY_NAMES)):
        return False
    return bool(match_cells(table, find_first_column(table, ["V1"]), r"R_\w+").any())


def _select_header_rows(table: Table) -> BoolArray:
    """Select the question texts and import IDs, which remain if another program has read the export."""
    is_header = np.zeros(len(table), dtype=bool)
    top_rows = table.take(np.arange(min(2, len(table))))
    has_response_id = match_cells(top_rows, _find_column(table, "ResponseID"), r"\w*[_\d]\w*|")
    is_data = has_response_id | match_cells(top_rows, _find_column(table, "StartDate"), r"\d.*|")
    is_header[: len(top_rows)] = np.logical_and.accumulate(~is_data)
    return is_header


def _find_status_column(table: Table) -> str | None:
    return _find_column(table, "Status") or find_first_column(table, ["Response Type"])


def _select_previews(table: Table) -> BoolArray:
    is_preview_channel = match_cells(table, _find_column(table, "DistributionChannel"), "preview|test")
    return is_preview_channel | match_cells(table, _find_status_column(table), _PREVIEW_STATUS)


def _select_spam(table: Table) -> BoolArray:
    return match_cells(table, _find_status_column(table), _SPAM_STATUS)


def _select_unfinished(table: Table) -> BoolArray:
    return match_cells(table, _find_column(table, "Finished"), "0|false")


def _reshape_export(table: Table) -> Table:
    table = number_repeated_titles(table)
    if _has_legacy_layout(table):
        table = replace(table, cells=table.cells.rename(columns=_LEGACY_NAMES))
    return declare_response_id(table, ["ResponseID"])


QUALTRICS = TableFormat(
    name="Qualtrics",
    matches_table=_matches_export,
    row_filters=(
        RowFilter("header rows", _select_header_rows),
        RowFilter("previews or tests", _select_previews),
        RowFilter("spam", _select_spam),
        RowFilter("unfinished responses", _select_unfinished),
    ),
    reshape=_reshape_export,
    metadata_columns=_METADATA_COLUMNS,
    metadata_pattern=_METADATA_PATTERN,
    metadata=RESPONSE_METADATA,
)
