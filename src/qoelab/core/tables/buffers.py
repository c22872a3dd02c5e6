"""Tests and conversions on the bytes of Arrow strings, several times as fast as Arrow's functions on each cell.

All arrays have the type ``large_string``, and an empty cell is null.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from qoelab.core.arrays import BoolArray, FloatArray, IntArray

#: An Arrow array or chunked array. pyarrow has no type annotations.
type ArrowArray = Any
type ByteArray = NDArray[np.uint8]

#: A float holds 15 decimal digits, so a longer digit string is an identifier.
MAX_DIGIT_COUNT = 15

_ZERO = ord("0")
_NINE = ord("9")
_POINT = ord(".")
_HEAD_BYTES = 64
#: The length is tested apart, since counted repetition doubles the time of the pattern.
_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?$"
_MAX_PLAIN_LENGTH = 40


def list_chunks(cells: ArrowArray) -> list[ArrowArray]:
    """List the contiguous arrays that `cells` consists of."""
    return cells.chunks if isinstance(cells, pa.ChunkedArray) else [cells]


def view_bytes(chunk: ArrowArray) -> tuple[IntArray, ByteArray]:
    """View the offsets of the cells of `chunk` in their buffer, and the part of that buffer that they occupy."""
    _, offset_buffer, byte_buffer = chunk.buffers()
    if not len(chunk) or byte_buffer is None:
        return np.zeros(len(chunk) + 1, np.int64), np.empty(0, np.uint8)
    offsets = np.frombuffer(offset_buffer, np.int64, len(chunk) + 1, 8 * chunk.offset)
    return offsets, np.frombuffer(byte_buffer, np.uint8)[offsets[0] : offsets[-1]]


def _iterate_bytes(cells: ArrowArray) -> Iterator[ByteArray]:
    return (view_bytes(chunk)[1] for chunk in list_chunks(cells))


def contains_character(cells: ArrowArray, character: str) -> bool:
    """Return whether a cell contains the ASCII `character`."""
    return any((data == ord(character)).any() for data in _iterate_bytes(cells))


def has_only_graphic_ascii(cells: ArrowArray, min_character: str = "!") -> bool:
    """Return whether every byte of `cells` is ASCII, and `min_character` or above. By default that excludes spaces."""
    # The bytes beyond ASCII are negative as signed integers.
    return all(data.view(np.int8).min(initial=127) >= ord(min_character) for data in _iterate_bytes(cells))


def has_only_digits(cells: ArrowArray) -> bool:
    """Return whether every filled cell is a string of ASCII digits."""
    for data in _iterate_bytes(cells):
        # Most other columns show it in their first bytes, which saves a pass.
        if data.size and not (data[:_HEAD_BYTES].tobytes().isdigit() and _ZERO <= data.min() <= data.max() <= _NINE):
            return False
    return True


def find_plain_numbers(chunk: ArrowArray) -> BoolArray:
    """Find the cells such as ``12`` and ``-0.5`` in a `chunk` without nulls. `is_number` holds for each of them."""
    is_plain: BoolArray = pc.match_substring_regex(chunk, _PLAIN_NUMBER).to_numpy(zero_copy_only=False)
    return is_plain & (np.diff(view_bytes(chunk)[0]) <= _MAX_PLAIN_LENGTH)


def has_digit_identifier(cells: ArrowArray) -> bool:
    """Return whether one of `cells`, which are mostly numbers, is a digit string that a float would change: ``007``."""
    return any(map(_has_identifier_in_chunk, list_chunks(cells)))


def _has_identifier_in_chunk(chunk: ArrowArray) -> bool:
    offsets, data = view_bytes(chunk)
    filled_count = len(chunk) - chunk.null_count
    if data.size <= filled_count or np.count_nonzero(data == _POINT) == filled_count:
        return False  # every cell is one character, or a fraction
    starts = offsets[:-1] - offsets[0] if offsets[0] else offsets[:-1]
    lengths = offsets[1:] - offsets[:-1]
    is_candidate = data.take(starts, mode="clip") == _ZERO
    if lengths.max() > MAX_DIGIT_COUNT:
        is_candidate |= lengths > MAX_DIGIT_COUNT
    indices = np.flatnonzero(is_candidate)
    indices = indices[lengths[indices] > 1]
    indices = indices[_is_digit(data[starts[indices] + 1])]
    return bool(indices.size and pc.any(pc.ascii_is_decimal(chunk.take(indices))).as_py())


def _is_digit(data: ByteArray) -> BoolArray:
    return (data >= _ZERO) & (data <= _NINE)


def parse_digits(cells: ArrowArray) -> NDArray[np.integer] | FloatArray:
    """Parse `cells` for which `has_only_digits` holds: as integers of any width, or as floats if a cell is null.

    The result may be read-only. Raise ``ArrowInvalid`` beyond 64 bits.
    """
    parts = list(_iterate_bytes(cells))
    if sum(map(len, parts)) != len(cells) - cells.null_count or not all(map(_has_only_short_cells, list_chunks(cells))):
        integers: IntArray = cells.cast(pa.int64()).to_numpy(zero_copy_only=False)
        return integers
    digits = np.concatenate(parts) - _ZERO
    if not cells.null_count:
        return digits
    values = np.full(len(cells), np.nan)
    values[cells.is_valid().to_numpy(zero_copy_only=False)] = digits
    return values


def _has_only_short_cells(chunk: ArrowArray) -> bool:
    offsets, _ = view_bytes(chunk)
    return bool((offsets[1:] - offsets[:-1]).max(initial=0) <= 1)
