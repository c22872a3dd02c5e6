"""Reads a table that is too large to hold as text, with the same rules, one chunk of rows at a time."""

import gzip
import io
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.formats.definition import TableFormat, apply_format
from qoelab.core.tables.limits import MAX_STREAMED_BYTES, check_bytes, check_compression_ratio
from qoelab.core.tables.missing import MissingCodes
from qoelab.core.tables.parsers.columnar import iterate_parquet_chunks
from qoelab.core.tables.parsers.files import EXEMPT_GZIP_BYTES, format_source_name, get_format_suffix, parse_file
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE
from qoelab.core.tables.parsers.layout import create_empty_error
from qoelab.core.tables.parsers.text import TextContent, transcode_to_utf8
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.table import Table

CHUNK_BYTES = 2**25

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".jsonl", ".ndjson")
#: A block is extended by at most this many lines, each of at most this length, to close a quoted cell.
_MAX_QUOTED_LINES = 1000
_MAX_QUOTED_LINE_BYTES = 2**16
_MAX_HEADER_BYTES = 2**22


def read_table_chunks(
    source: TableSource,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: MissingCodes = (),
    encoding: str | None = None,
    formats: Sequence[TableFormat] = (),
) -> Iterator[Table]:
    """Open a table as `open_table` does, but yield a large text or Parquet file in chunks of rows."""
    path = Path(source) if isinstance(source, str | os.PathLike) and sheet is None else None
    chunks: Iterable[TableSource] = [source]
    if path is not None and path.suffix.lower() == ".parquet":
        chunks = _iterate_parquet_file(path)
    elif path is not None and get_format_suffix(path) in _TEXT_SUFFIXES:
        chunks = _iterate_text_file(path, encoding, formats)
    for chunk in chunks:
        yield open_table(chunk, sheet=sheet, decimal=decimal, missing=missing, encoding=encoding, formats=formats)


def _iterate_parquet_file(path: Path) -> Iterator[Table]:
    source = format_source_name(path)
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        stream = path.open("rb")
    with stream:
        for chunk in iterate_parquet_chunks(stream, source, CHUNK_BYTES):
            yield replace(chunk, paths=(path.absolute(),))


def _iterate_text_file(path: Path, encoding: str | None, formats: Sequence[TableFormat]) -> Iterator[Table]:
    blocks = read_line_blocks(path)
    first_block = next(blocks, b"")
    is_whole_file = len(first_block) < CHUNK_BYTES
    # Lines cannot be split bytewise in UTF-16 or UTF-32, nor in a gzip stream whose name does not end in .gz.
    if is_whole_file or b"\0" in first_block[:4096]:
        data = first_block if is_whole_file and not first_block.startswith(b"\x1f\x8b") else None
        yield parse_file(path, encoding=encoding, formats=formats, data=data)
        return
    blocks = itertools.chain(iter([first_block]), blocks)
    del first_block
    yield from _parse_blocks(blocks, path, encoding, formats)


def _parse_blocks(
    blocks: Iterable[bytes], path: Path, encoding: str | None, formats: Sequence[TableFormat]
) -> Iterator[Table]:
    """Parse each block below the lines that precede the first block's rows."""
    source = format_source_name(path)
    header_lines: list[bytes] | None = None
    row_offset = 0
    for block in blocks:
        if block.isspace():
            continue
        data = b"".join([*(header_lines or ()), transcode_to_utf8(block, source, encoding)])
        chunk, table_format = TextContent(data, source, get_format_suffix(path)).parse_table(formats)
        notes = chunk.notes if header_lines is None else ()
        if header_lines is None:
            header_lines = data[:_MAX_HEADER_BYTES].splitlines(keepends=True)[: chunk.rows[0] - 1]
        row_count = int(chunk.rows[-1]) - len(header_lines)
        chunk = replace(chunk, rows=chunk.rows + row_offset, notes=notes, paths=(path.absolute(),))
        yield chunk if table_format is None else apply_format(chunk, table_format)
        row_offset += row_count
    if header_lines is None:
        raise create_empty_error(source)


def read_line_blocks(path: Path) -> Iterator[bytes]:
    """Read a file, gzipped or not, in blocks that end at a line break outside quotes."""
    source = format_source_name(path)
    is_gzipped = path.suffix.lower() == ".gz"
    content_bytes = 0
    with (
        translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE),
        gzip.open(path) if is_gzipped else path.open("rb") as stream,
    ):
        while block := _read_block(stream):
            content_bytes += len(block)
            check_bytes(source, content_bytes, MAX_STREAMED_BYTES)
            if is_gzipped:
                check_compression_ratio(source, path.stat().st_size, content_bytes, EXEMPT_GZIP_BYTES)
            yield block


def _read_block(stream: io.BufferedIOBase) -> bytes:
    parts = [stream.read(CHUNK_BYTES), stream.readline(CHUNK_BYTES)]
    quote_count = sum(part.count(b'"') for part in parts)
    while quote_count % 2 and len(parts) < _MAX_QUOTED_LINES and (line := stream.readline(_MAX_QUOTED_LINE_BYTES)):
        quote_count += line.count(b'"')
        parts.append(line)
    return b"".join(parts)
