"""Opens a log file as a sample to inspect and a stream of tables of bounded size."""

import gzip
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from qoelab.core.errors import InputError
from qoelab.core.identifiers import build_natural_sort_key
from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.chunks import read_table_chunks
from qoelab.core.tables.parsers.delimited import parse_delimited
from qoelab.core.tables.read import TableSource, from_frame, open_table
from qoelab.core.tables.table import Table
from qoelab.playback._options import LogOptions
from qoelab.playback._readers.labels import compact_dictionaries
from qoelab.playback._readers.line_logs import detect_line_parser, read_line_tables

#: A larger CSV or Parquet file is inspected by its first rows, and then read with typed columns, which is faster.
SAMPLE_BYTES = 2**17
PARQUET_BATCH_ROWS = 2**17
CSV_BLOCK_BYTES = 2**20

_BLOCKS_PER_TABLE = 8
_PARQUET_SAMPLE_ROWS = 5000
_LABEL_TYPE = pa.dictionary(pa.int32(), pa.string())


@dataclass(frozen=True)
class ColumnTypes:
    """The columns that a parser needs. A typed stream has `labels` as Arrow dictionaries, for `read_labels` only."""

    numbers: Sequence[str] = ()
    labels: Sequence[str] = ()
    texts: Sequence[str] = ()

    def build_schema(self) -> dict[str, pa.DataType]:
        """Map each column to its Arrow type."""
        return (
            dict.fromkeys(self.labels, _LABEL_TYPE)
            | dict.fromkeys(self.numbers, pa.float64())
            | dict.fromkeys(self.texts, pa.large_string())
        )


@dataclass(frozen=True)
class LogFile:
    """An open file or table. `read_tables` yields all of its rows, those of `sample` included, and runs once."""

    sample: Table
    read_tables: Callable[[ColumnTypes], Iterator[Table]]


def list_sources[Source](sources: Source | Sequence[Source]) -> list[Source | Path]:
    """Convert one source or several to a list, with the files of each directory in its place."""
    expanded: list[Source | Path] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        is_directory = isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 (takes any text)
        expanded += _list_files(Path(source)) if is_directory else [source]  # type: ignore[arg-type, list-item]
    if not expanded:
        raise InputError(f"{sources} holds no files. Name one.")
    return expanded


def get_file_path(source: object) -> Path | None:
    """Return `source` as a path if it is an existing regular file."""
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(source)  # noqa: PTH113 (takes any text)
    return Path(str(source)) if is_file else None


def read_head(path: Path, size: int = SAMPLE_BYTES) -> bytes:
    """Read the first bytes of a file, gzipped or not."""
    with (
        translate_read_errors(path, "a log", "Save or export it again."),
        gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
    ):
        return file.read(size)


def open_log_file(source: TableSource, options: LogOptions) -> LogFile | None:
    """Open `source`; None for a server's log that has no requests."""
    path = get_file_path(source)
    if path is not None:
        head = read_head(path)
        is_text = b"\0" not in head
        parse_lines = detect_line_parser(path, head[: 2**16].decode(errors="replace")) if is_text else None
        if parse_lines is not None:
            return _open_stream(read_line_tables(path, parse_lines, options.encoding))
        has_defaults = not (options.sheet or options.decimal or options.missing or options.encoding)
        if has_defaults and len(head) == SAMPLE_BYTES:
            typed_file = _open_csv(path, head) if is_text else _open_parquet(path, head)
            if typed_file is not None:
                return typed_file
    return _open_stream(_read_chunks(source, options))


def open_side_table(source: TableSource, options: LogOptions) -> Table:
    """Open a table that accompanies the log, with the options that apply to every file."""
    return open_table(source, decimal=options.decimal, encoding=options.encoding)


def _list_files(directory: Path) -> list[Path]:
    """List the visible files of `directory`; if it has none, those of its subdirectories, as in a tree by date."""
    entries = sorted(directory.glob("[!._]*"), key=lambda path: build_natural_sort_key(path.name))
    files = [entry for entry in entries if entry.is_file()]
    return files or [path for entry in entries if not entry.is_symlink() for path in _list_files(entry)]


def _read_chunks(source: TableSource, options: LogOptions) -> Iterator[Table]:
    return read_table_chunks(
        source, sheet=options.sheet, decimal=options.decimal, missing=options.missing or (), encoding=options.encoding
    )


def _open_stream(tables: Iterator[Table]) -> LogFile | None:
    first = next(tables, None)
    return None if first is None else LogFile(first, lambda _: itertools.chain([first], tables))


def _open_csv(path: Path, head: bytes) -> LogFile | None:
    """Open UTF-8 text with a header in its first line and commas or tabs; None for any other text."""
    header = head[: head.find(b"\n") + 1]
    sample_bytes = head[: head.rfind(b"\n") + 1]
    if header.startswith((b"{", b"[")) or sample_bytes == header or sample_bytes.count(b'"') % 2:
        return None
    try:
        sample_bytes.decode()
        sample = parse_delimited(sample_bytes.removeprefix(b"\xef\xbb\xbf"), str(path))
    except UnicodeDecodeError, InputError:
        return None  # the general reader decodes the file, or reports the fault with the whole file in view
    is_plain = sample.separator in (",", "\t") and sample.rows[0] == 2 and not sample.notes
    if not is_plain or header.count(sample.separator.encode()) + 1 != len(sample.columns):
        return None
    sample = replace(sample, paths=(path.absolute(),))
    return LogFile(sample, lambda types: _read_typed_csv(path, sample, types))


def _read_typed_csv(path: Path, sample: Table, types: ColumnTypes) -> Iterator[Table]:
    """Parse the file with Arrow. From the first irregular rows on, the general reader takes over."""
    schema = types.build_schema()
    first_row = 2
    try:
        with csv.open_csv(
            pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None),
            csv.ReadOptions(column_names=sample.columns, skip_rows=1, use_threads=False, block_size=CSV_BLOCK_BYTES),
            csv.ParseOptions(delimiter=sample.separator, newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=schema, include_columns=list(schema), null_values=[""], strings_can_be_null=True
            ),
        ) as reader:
            for batches in itertools.batched(reader, _BLOCKS_PER_TABLE, strict=False):
                columns = pa.Table.from_batches(batches).unify_dictionaries().combine_chunks()
                if _is_irregular(columns):
                    break
                yield _wrap_columns(columns, sample, first_row)
                first_row += columns.num_rows
            else:
                return
    except pa.ArrowInvalid, OSError:
        pass  # the general reader accepts the rows, or reports the fault with its location
    for table in read_table_chunks(path):
        if table.rows[-1] >= first_row:
            yield table.take(table.rows >= first_row)


def _is_irregular(columns: pa.Table) -> bool:
    """Return whether the rows may include an empty one, or a label whose apostrophe guards a formula."""
    if all(column.null_count for column in columns.columns):
        return True
    labels = [column.chunk(0).dictionary for column in columns.columns if pa.types.is_dictionary(column.type)]
    return any(pc.starts_with(dictionary, "'").true_count for dictionary in labels)


def _open_parquet(path: Path, head: bytes) -> LogFile | None:
    if not head.startswith(b"PAR1") or path.suffix.lower() == ".gz":
        return None
    from pyarrow import parquet

    with (
        translate_read_errors(path, "Parquet", "Export it again."),
        parquet.ParquetFile(path, pre_buffer=False) as file,
    ):
        schema = file.schema_arrow
        batch = next(
            file.iter_batches(_PARQUET_SAMPLE_ROWS, row_groups=range(file.num_row_groups)[:1], use_threads=False), None
        )
    if batch is None or any(pa.types.is_nested(field.type) for field in schema):
        return None
    sample = replace(from_frame(batch.to_pandas(ignore_metadata=True), str(path)), paths=(path.absolute(),))
    if sample.columns != schema.names:
        return None
    return LogFile(sample, lambda types: _read_typed_parquet(path, sample, types))


def _read_typed_parquet(path: Path, sample: Table, types: ColumnTypes) -> Iterator[Table]:
    from pyarrow import parquet

    schema = types.build_schema()
    label_columns = [name for name, column_type in schema.items() if column_type == _LABEL_TYPE]
    first_row = 1
    with (
        translate_read_errors(path, "Parquet", "Export it again."),
        parquet.ParquetFile(path, read_dictionary=label_columns, pre_buffer=False) as file,
    ):
        for batch in file.iter_batches(PARQUET_BATCH_ROWS, columns=list(schema), use_threads=False):
            columns = {name: _convert_column(batch[name], name in label_columns) for name in schema}
            # Each batch has the dictionaries of its whole row group.
            yield _wrap_columns(compact_dictionaries(pa.table(columns)), sample, first_row)
            first_row += batch.num_rows


def _convert_column(cells: pa.Array, is_label: bool) -> pa.Array:
    """Convert a Parquet column to numbers, text or, if it `is_label`, a dictionary."""
    if pa.types.is_dictionary(cells.type):
        return cells if is_label else _convert_column(cells.dictionary_decode(), is_label)
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_timestamp(cells.type) and not is_label:
        return pa.array(
            (cells.to_numpy(zero_copy_only=False) - np.datetime64(0, "s")) / np.timedelta64(1, "s"), from_pandas=True
        )
    return pa.array(from_frame(cells.to_pandas().to_frame("cells"), "").cells["cells"])


def _wrap_columns(columns: pa.Table, sample: Table, first_row: int) -> Table:
    cells = {
        name: pd.arrays.ArrowExtensionArray(column) if pa.types.is_dictionary(column.type) else column.to_pandas()
        for name, column in zip(columns.column_names, columns.columns, strict=True)
    }
    rows = np.arange(first_row, first_row + columns.num_rows)
    return Table(pd.DataFrame(cells, copy=False), sample.source, rows, paths=sample.paths, separator=sample.separator)
