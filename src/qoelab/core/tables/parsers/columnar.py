"""Parses Parquet and SPSS files, whose columns are typed."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.io.files import translate_read_errors
from qoelab.core.tables.buffers import ArrowArray
from qoelab.core.tables.limits import check_compression_ratio, check_size
from qoelab.core.tables.parsers.frames import CORRUPT_FILE_ADVICE, from_frame
from qoelab.core.tables.table import Table

_BYTES_PER_VALUE = 8
#: Dictionary and run-length encoding compress a regular table almost without limit, so smaller content is exempt.
_EXEMPT_BYTES = 2**27


def parse_spss(data: bytes, source: str) -> Table:
    """Parse an SPSS file as numeric codes, since labels would lose the order of a scale."""
    import pyreadstat

    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        frame, metadata = pyreadstat.read_sav(io.BytesIO(data))
    return replace(from_frame(frame, source), value_labels=metadata.variable_value_labels)


def parse_parquet(data: bytes, source: str) -> Table:
    """Parse a Parquet file, unless it expands far beyond its size."""
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        file, schema = _open_parquet(io.BytesIO(data), source)
        _check_content_size(source, len(data), _estimate_fixed_bytes(file.metadata))
        frame = _decode_text_columns(file.read(), schema, source, len(data)).to_pandas()
    return from_frame(frame, source)


def iterate_parquet_chunks(stream: BinaryIO, source: str, chunk_bytes: int) -> Iterator[Table]:
    """Parse a Parquet file in chunks of about `chunk_bytes`."""
    file_bytes = stream.seek(0, io.SEEK_END)
    with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
        file, schema = _open_parquet(stream, source)
        batches = file.iter_batches(chunk_bytes // _BYTES_PER_VALUE // max(len(schema), 1) + 1)
    row_offset = 0
    while True:
        with translate_read_errors(source, "a table", CORRUPT_FILE_ADVICE):
            batch = next(batches, None)
            if batch is None and row_offset:
                return
            encoded = schema.empty_table() if batch is None else pa.Table.from_batches([batch])
            frame = _decode_text_columns(encoded, schema, source, file_bytes).to_pandas()
        table = from_frame(frame, source)
        yield replace(table, rows=table.rows + row_offset)
        row_offset += len(table)


def _open_parquet(stream: BinaryIO, source: str) -> tuple[pa.parquet.ParquetFile, pa.Schema]:
    """Open a file so that text stays dictionary-encoded until its size is known. Also return the plain schema."""
    from pyarrow import parquet

    file = parquet.ParquetFile(stream)
    check_size(source, file.metadata.num_rows, file.metadata.num_columns)
    text_columns = [field.name for field in file.schema_arrow if _is_text_type(field.type)]
    encoded_file = parquet.ParquetFile(stream, metadata=file.metadata, read_dictionary=text_columns, pre_buffer=False)
    return encoded_file, file.schema_arrow


def _is_text_type(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _estimate_fixed_bytes(metadata: pa.parquet.FileMetaData) -> int:
    """Estimate the memory of the values from the metadata, without the text that dictionaries repeat."""
    row_groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in row_groups for index in range(group.num_columns))
    return sum(max(_BYTES_PER_VALUE * chunk.num_values, chunk.total_uncompressed_size) for chunk in chunks)


def _decode_text_columns(table: pa.Table, schema: pa.Schema, source: str, file_bytes: int) -> pa.Table:
    text_bytes = sum(_measure_decoded_text(chunk) for column in table.columns for chunk in column.chunks)
    _check_content_size(source, file_bytes, text_bytes)
    return table.cast(schema)


def _measure_decoded_text(cells: ArrowArray) -> int:
    if not pa.types.is_dictionary(cells.type) or not _is_text_type(cells.type.value_type):
        return 0
    return int(pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0)


def _check_content_size(source: str, file_bytes: int, content_bytes: int) -> None:
    check_compression_ratio(source, file_bytes, content_bytes, _EXEMPT_BYTES)
