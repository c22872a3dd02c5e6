"""Measures the sheets of an XLSX archive before they are loaded, since loading allocates every cell of their range."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import PurePosixPath
from xml.etree import ElementTree

from qoelab.core.tables.limits import is_too_sparse

_WORKBOOK_PART = "xl/workbook.xml"
_RELATIONSHIPS_PART = "xl/_rels/workbook.xml.rels"
#: The column and the row of a cell that has content. A cell that only has a style is a self-closing element.
_FILLED_CELL = re.compile(rb'[<:]c (?:[^>]* )?r="([A-Z]{1,3})(\d{1,7})"[^>]*(?<!/)>')
_ROW_START = re.compile(rb'<row r="(\d{1,7})"')
_COLUMN_AFTER_Z = re.compile(rb' r="[A-Z]{2}')
_LETTER_COUNT = 26


@dataclass(frozen=True)
class SheetExtent:
    """The range that the filled cells of a sheet span from A1."""

    row_count: int
    column_count: int
    last_column: str
    filled_count: int


def find_sparse_sheets(archive: zipfile.ZipFile) -> dict[str, SheetExtent]:
    """Find, by name, the sheets whose range is far larger than their content. Other workbook formats have none."""
    sparse_sheets = {}
    for name, part in _map_sheet_parts(archive).items():
        xml = archive.read(part)
        if _has_small_range(xml):
            continue
        extent = _measure_sheet(xml)
        if is_too_sparse(extent.row_count, extent.column_count, extent.filled_count):
            sparse_sheets[name] = extent
    return sparse_sheets


def _has_small_range(xml: bytes) -> bool:
    """Return whether the last row, in columns A to Z, bounds the range. This saves a visit to every cell."""
    last_row = _ROW_START.match(xml, max(xml.rfind(b"<row "), 0))
    if last_row is None or _COLUMN_AFTER_Z.search(xml):
        return False
    return not is_too_sparse(int(last_row[1]), _LETTER_COUNT, value_count=0)


def _map_sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map the name of each sheet to its member of the archive."""
    members_by_name = {PurePosixPath(member).name: member for member in archive.namelist() if "sheets/" in member}
    if not {_WORKBOOK_PART, _RELATIONSHIPS_PART} <= set(archive.namelist()):
        return {}
    relationships = ElementTree.fromstring(archive.read(_RELATIONSHIPS_PART))
    file_names = {element.get("Id"): PurePosixPath(element.get("Target", "")).name for element in relationships}
    parts = {}
    for sheet in ElementTree.fromstring(archive.read(_WORKBOOK_PART)).iterfind("{*}sheets/{*}sheet"):
        relationship_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if member := members_by_name.get(file_names.get(relationship_id, "")):
            parts[sheet.get("name", "")] = member
    return parts


def _measure_sheet(xml: bytes) -> SheetExtent:
    columns = {b"A"}
    row_count = 0
    filled_count = 0
    for match in _FILLED_CELL.finditer(xml):
        columns.add(match[1])
        row_count = max(row_count, int(match[2]))
        filled_count += 1
    last_column = max(columns, key=_parse_column_number)
    return SheetExtent(row_count, _parse_column_number(last_column), last_column.decode(), filled_count)


def _parse_column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = _LETTER_COUNT * number + letter - ord("A") + 1
    return number
