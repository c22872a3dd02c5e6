"""Reads the logs of web servers and CDNs that are lines of text instead of a table with a header."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.errors import InputError
from qoelab.core.io.files import decode_text, translate_read_errors
from qoelab.core.tables.chunks import read_line_blocks
from qoelab.core.tables.table import Table

#: Converts lines to columns of text. A line that is no request has null in every column.
type LineParser = Callable[[pa.Array], dict[str, pa.Array]]

#: The Common Log Format, after any prefix (a virtual host, a syslog header) and before any further fields.
_ACCESS_LINE = (
    r'\[(?P<time>[^\]]*\d\d:\d\d[^\]]*)\] "(?P<method>[A-Z]+) (?P<url>\S+)[^"]*"(?: (?P<status>\d{3}))?(?P<cmcd>.*)'
)
_W3C_FIELDS = re.compile(r"^#Fields:(.*)", re.MULTILINE)
_SESSION_KEY = re.compile(r"sid(=|%3D|%253D)", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet")
#: Where a line with no header has each field: CloudFront's real-time logs, Akamai's structured ones, JSON after syslog.
_BARE_FIELDS = {
    "time": r"(?:^|[\s>\"])(?P<value>1\d{9}(?:\.\d+)?|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?)(?:[\s\",]|$)",
    "status": r"(?:[.:][[:xdigit:]]+[.:][[:xdigit:]]+\s(?:\d+\.\d+\s)?|[sS]tatus\w*\"?[:=]\s?\"?)(?P<value>\d{3})\b",
    "path": r"(?P<value>[^\s\"',?=]*/[^\s\"',?=]+\.(?:m4[sva]|mp4|ts|cmf[va]|webm))\b",
}


class _ShortLineError(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def detect_line_parser(path: Path, head: str) -> LineParser | None:
    """Return the parser for a file that starts with `head`; None if it is a table."""
    if fields := _W3C_FIELDS.search(head):
        separator = "\t" if "\t" in head[fields.end() :] else " "
        return lambda lines: _parse_w3c_lines(lines, fields[1].split(), separator)
    if re.match(r'\s*(\[\s*)?\{\s*"', head):
        return None
    if re.search(r"(?m)^[^,\n]*? " + _ACCESS_LINE, head):
        return _parse_access_lines
    first_line = head.lstrip().partition("\n")[0]
    has_header = not _SESSION_KEY.search(first_line) and re.search(r"[,;\t|]|^\S+$", first_line)
    is_table = has_header or Path(path.name.lower().removesuffix(".gz")).suffix in _TABLE_SUFFIXES
    return _parse_bare_lines if _SESSION_KEY.search(head) and not is_table else None


def read_line_tables(path: Path, parse_lines: LineParser, encoding: str | None) -> Iterator[Table]:
    """Yield the requests of a file in blocks, numbered by line."""
    preceding_count = 0
    for block in read_line_blocks(path):
        with translate_read_errors(path, "text", "Save it as UTF-8."):
            text = decode_text(block, str(path), encoding)
        lines = pc.utf8_rtrim(pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").flatten(), "\r")
        try:
            columns = parse_lines(lines)
        except _ShortLineError as error:
            raise InputError(
                f"{path}, row {preceding_count + error.index + 1}: it has fewer fields than the #Fields line names. "
                "Remove it."
            ) from None
        is_request = np.logical_or.reduce([np.asarray(cells.is_valid()) for cells in columns.values()])
        if is_request.any():
            frame = pd.DataFrame({name: pd.array(cells.filter(is_request), "str") for name, cells in columns.items()})
            yield Table(frame, str(path), np.flatnonzero(is_request) + preceding_count + 1, paths=(path.absolute(),))
        preceding_count += len(lines)


def _parse_access_lines(lines: pa.Array) -> dict[str, pa.Array]:
    matches = pc.extract_regex(lines, _ACCESS_LINE)
    columns = {name: pc.struct_field(matches, name) for name in ("time", "method", "url", "status", "cmcd")}
    # In header mode the keys are in quoted fields after the status. All other fields become tokens that are no keys.
    for text, replacement in (("\\x22", "%22"), ('\\"', "%22"), ('"', ",")):
        columns["cmcd"] = pc.replace_substring(columns["cmcd"], text, replacement)
    columns["status"] = _blank_cells(columns["status"], "")
    return columns


def _parse_w3c_lines(lines: pa.Array, names: list[str], separator: str) -> dict[str, pa.Array]:
    is_request = pc.and_(pc.invert(pc.starts_with(lines, "#")), pc.greater(pc.binary_length(lines), 0))
    fields = pc.split_pattern(pc.if_else(is_request, lines, None), separator)
    is_short = pc.less(pc.list_value_length(fields), len(names))
    if is_short.true_count:
        raise _ShortLineError(pc.index(is_short, True).as_py())
    return {name: _blank_cells(pc.list_element(fields, index), "-") for index, name in enumerate(names)}


def _parse_bare_lines(lines: pa.Array) -> dict[str, pa.Array]:
    """Parse lines that hold CMCD keys somewhere: request bodies, console output, or fields with no header."""
    lines = pc.if_else(pc.match_substring_regex(lines, r"(?i)sid(=|%3D|%253D)"), lines, None)
    columns = {
        name: pc.struct_field(pc.extract_regex(lines, pattern), "value") for name, pattern in _BARE_FIELDS.items()
    }
    columns = {name: cells for name, cells in columns.items() if cells.null_count < len(cells)}
    query = pc.struct_field(pc.extract_regex(lines, r"(?:CMCD=|@\w/)(?P<value>[^&#\s]*)"), "value")
    return columns | {"cmcd": pc.coalesce(query, pc.replace_substring(lines, "'", ","))}


def _blank_cells(cells: pa.Array, placeholder: str) -> pa.Array:
    return pc.if_else(pc.equal(cells, placeholder), None, cells)
