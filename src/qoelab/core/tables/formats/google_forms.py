"""The responses of Google Forms: a timestamp, then one column for each question or grid row, under its title."""

import re

from qoelab.core.identifiers import normalize_name
from qoelab.core.tables.formats.definition import TableFormat
from qoelab.core.tables.formats.responses import RESPONSE_METADATA, match_cells, number_repeated_titles
from qoelab.core.tables.roles import CONDITION, STIMULUS, find_columns_by_role
from qoelab.core.tables.table import Table

#: The first column's title, which follows the language of the form's owner.
_TIMESTAMP_TITLES = (
    *("Timestamp", "Zeitstempel", "Horodateur", "Marca temporal", "Carimbo de data/hora"),
    *("Informazioni cronologiche", "Tijdstempel", "Sygnatura czasowa", "タイムスタンプ", "时间戳记", "타임스탬프"),
)
_TIMESTAMP_KEYS = frozenset(map(normalize_name, _TIMESTAMP_TITLES))
_DATE = r"\d{1,4}[-/.] ?\d{1,2}[-/.] ?\d{1,4}\D.*|\d{5}[.,]\d+"
#: A title that a person wrote as a question, not as a variable name.
_QUESTION_TITLE = re.compile(r"[ ?\[？]")  # noqa: RUF001


def _matches_export(table: Table) -> bool:
    first_column, *questions = table.columns
    if normalize_name(first_column) not in _TIMESTAMP_KEYS or not questions:
        return False
    is_worded = 2 * sum(_QUESTION_TITLE.search(title) is not None for title in questions) >= len(questions)
    # A log with a row for each vote names its stimulus in a column.
    titles = [title for title, _ in table.header]
    key_columns = [column for role in (STIMULUS, CONDITION) for column in find_columns_by_role(table, role)]
    if any(titles.count(column) < 2 for column in key_columns) or not (is_worded or table.header):
        return False
    return bool(match_cells(table, first_column, _DATE).mean() > 0.5)


GOOGLE_FORMS = TableFormat(
    name="Google Forms",
    matches_table=_matches_export,
    reshape=number_repeated_titles,
    metadata_columns=(*_TIMESTAMP_TITLES, "Email Address", "Username", "Total score"),
    metadata_pattern=r".* \[(Score|Feedback)\]( \(\d+\))?",
    metadata=RESPONSE_METADATA,
)
