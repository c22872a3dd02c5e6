"""Reads a file or standard input, and selects its parser by its first bytes or its extension."""

import gzip
import io
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, translate_read_errors
from qoelab.core.messages import Option
from qoelab.core.tables import limits
from qoelab.core.tables.cells import replace_surrogates
from qoelab.core.tables.formats.definition import TableFormat, apply_format
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE
from qoelab.core.tables.parsers.layout import create_empty_error
from qoelab.core.tables.parsers.text import TextContent, transcode_to_utf8
from qoelab.core.tables.table import Table, TextOrigin

STANDARD_INPUT = "-"

#: Smaller content is decompressed whatever its compression ratio.
EXEMPT_GZIP_BYTES = 2**26

_GZIP_MAGIC = b"\x1f\x8b"
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PARQUET_MAGIC = b"PAR1"
_SPSS_MAGIC = (b"$FL2", b"$FL3")
_READ_BLOCK_BYTES = 2**24


def format_source_name(path: FilePath) -> str:
    """Format `path` for messages."""
    return "standard input" if str(path) == STANDARD_INPUT else replace_surrogates(str(path))


def get_format_suffix(path: FilePath) -> str:
    """Return the lower-case extension of `path`, ignoring a final ``.gz``."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def parse_file(
    path: FilePath,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    formats: Sequence[TableFormat] = (),
    data: bytes | None = None,
) -> Table:
    """Parse a file, and apply the first of `formats` whose content signature it has.

    `data` is the decompressed content, if it has already been read.
    """
    source = format_source_name(path)
    suffix = get_format_suffix(path)
    if suffix == ".qoe":
        raise InputError(f"{source} is a model file, where a table is expected. The model comes first, then the table.")
    if data is None:
        data = _read_content(path, source)
    if not data:
        raise create_empty_error(source)
    is_standard_input = str(path) == STANDARD_INPUT
    paths = () if is_standard_input else (Path(path).absolute(),)
    if (table := _parse_binary(data, source, suffix, sheet)) is not None:
        return replace(table, paths=paths)

    pipe_data = data if is_standard_input or not Path(path).is_file() else None
    data = transcode_to_utf8(data, source, encoding)
    content = TextContent(data, source, suffix)
    table, table_format = content.parse_table(formats)
    rejected_formats = frozenset(candidate.name for candidate in formats if candidate is not table_format)
    origin = TextOrigin(str(path), encoding, content.head, content.is_json, rejected_formats, pipe_data)
    table = replace(table, paths=paths, origin=origin)
    return table if table_format is None else apply_format(table, table_format)


def _parse_binary(data: bytes, source: str, suffix: str, sheet: str | None) -> Table | None:
    if data.startswith(_WORKBOOK_MAGIC):
        from qoelab.core.tables.parsers.workbook import parse_workbook

        return parse_workbook(data, source, sheet)
    if sheet is not None:
        option = Option("sheet", function="open_table")
        raise InputError(t"{source} is not a workbook, so it has no sheet {sheet!r}. Leave out {option}.")
    if suffix == ".parquet" or (data.startswith(_PARQUET_MAGIC) and data.endswith(_PARQUET_MAGIC)):
        from qoelab.core.tables.parsers.columnar import parse_parquet

        return parse_parquet(data, source)
    if suffix in (".sav", ".zsav") or data.startswith(_SPSS_MAGIC):
        from qoelab.core.tables.parsers.columnar import parse_spss

        return parse_spss(data, source)
    return None


def _read_content(path: FilePath, source: str) -> bytes:
    """Read a file or a pipe, and decompress it if it is gzipped."""
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        if str(path) == STANDARD_INPUT:
            with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
                data = _read_stream(stream, source)
        elif Path(path).is_file():
            limits.check_bytes(source, Path(path).stat().st_size)
            data = Path(path).read_bytes()
        else:
            with Path(path).open("rb") as stream:
                data = _read_stream(stream, source)
        if data.startswith(_GZIP_MAGIC):
            compressed = io.BytesIO(data)
            return _read_stream(gzip.GzipFile(fileobj=compressed), source, compressed)
    return data


def _read_stream(stream: io.BufferedIOBase, source: str, compressed: io.BytesIO | None = None) -> bytes:
    """Read a stream of unknown length, stopping at a limit. `compressed` is the input of a decompressing stream."""
    buffer = io.BytesIO()
    while block := stream.read(_READ_BLOCK_BYTES):
        buffer.write(block)
        limits.check_bytes(source, buffer.tell())
        if compressed is not None:
            limits.check_compression_ratio(source, compressed.tell(), buffer.tell(), EXEMPT_GZIP_BYTES)
    return buffer.getvalue()
