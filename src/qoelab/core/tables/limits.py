"""The size limits of a table."""

from qoelab.core.errors import InputError

MAX_BYTES = 2**31
#: The limit for a file that is read in chunks.
MAX_STREAMED_BYTES = 2**34
MAX_COLUMNS = 20_000
MAX_CELLS = 300_000_000
#: Logs compress by a factor of up to about 50. Only repetition of one value or line exceeds this ratio.
MAX_COMPRESSION_RATIO = 500
#: A grid of up to this many cells is read however few of them are filled.
MAX_SPARSE_CELLS = 5_000_000
#: A larger grid must have one filled cell in this many.
MAX_CELLS_PER_VALUE = 20


def check_bytes(source: str, byte_count: int, max_bytes: int | None = None) -> None:
    """Raise `InputError` if a file is, or decompresses to, more than `max_bytes`, by default `MAX_BYTES`."""
    max_bytes = max_bytes or MAX_BYTES
    if byte_count > max_bytes:
        raise InputError(f"{source} holds more than {max_bytes / 2**30:g} GiB once unpacked. Split it into parts.")


def check_compression_ratio(source: str, file_bytes: int, content_bytes: int, exempt_bytes: int) -> None:
    """Raise `InputError` if content of more than `exempt_bytes` exceeds `MAX_COMPRESSION_RATIO`."""
    if content_bytes > max(exempt_bytes, MAX_COMPRESSION_RATIO * file_bytes):
        raise InputError(
            f"{source}: {file_bytes:,} bytes of it unpack to {content_bytes:,}, more than {MAX_COMPRESSION_RATIO} "
            "times as many. Remove its empty or repeated content."
        )


def check_size(source: str, row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table has more than `MAX_COLUMNS` columns or `MAX_CELLS` cells."""
    if column_count > MAX_COLUMNS or row_count * column_count > MAX_CELLS:
        raise InputError(
            f"{source} has {row_count:,} rows of {column_count:,} columns; the limits are {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells. Split it into parts, or leave out the columns that are not needed."
        )


def is_too_sparse(row_count: int, column_count: int, value_count: int) -> bool:
    """Return whether a grid of this shape would take far more memory than its `value_count` cells justify."""
    return row_count * column_count > max(MAX_SPARSE_CELLS, MAX_CELLS_PER_VALUE * value_count)
