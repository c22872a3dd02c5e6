"""Infers what a text column holds, and parses it as numbers."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from string.templatelib import Template
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.messages import Option
from qoelab.core.tables.buffers import (
    MAX_DIGIT_COUNT,
    ArrowArray,
    contains_character,
    has_digit_identifier,
    has_only_digits,
    list_chunks,
    parse_digits,
)
from qoelab.core.tables.cells import concatenate_columns, get_arrow_cells, is_numeric_dtype, wrap_text
from qoelab.core.tables.numbers import (
    MISSING_WORDS,
    ParsedNumber,
    find_decimal_marks,
    is_missing,
    is_number,
    parse_number,
)

type Kind = Literal["number", "text", "empty"]

#: The number of cells from which the kind of a column is inferred.
SAMPLE_SIZE = 500

_MAX_EXACT_INTEGER = 2**53
_MARK_SAMPLE_CELLS = 10_000
_MIN_MARK_SAMPLE_ROWS = 10
_MARK_BATCH_SIZE = 20
#: Parsing this many distinct cells in Python takes as long as parsing one column on its own.
_MAX_DISTINCT_CELLS_PER_COLUMN = 20


class CellError(Exception):
    """The cell at `row_index` prevents a column from being read as numbers.

    `problem` continues a sentence that starts with the cell. `is_non_numeric` is true if the cell is no number at all.
    """

    def __init__(self, row_index: int, problem: str | Template, *, is_non_numeric: bool = False) -> None:
        self.row_index = row_index
        self.problem = problem
        self.is_non_numeric = is_non_numeric


def create_non_numeric_error(row_index: int) -> CellError:
    """Create the error for a cell that is a word or infinite."""
    return CellError(row_index, "is not a number. Correct the cell", is_non_numeric=True)


def infer_column_kind(cells: ArrowArray) -> Kind:
    """Infer what a text column is meant to hold. A few words among numbers leave it numeric."""
    if cells.null_count == len(cells):
        return "empty"
    kind = "number" if has_only_digits(cells) else _infer_sample_kind(cells)
    return "text" if kind == "number" and has_digit_identifier(cells) else kind


def _infer_sample_kind(cells: ArrowArray) -> Kind:
    """Infer the kind from the majority of a sample of the filled `cells`."""
    if cells.null_count:
        cells = cells.drop_null()
    sample = _take_every(cells, len(cells) // SAMPLE_SIZE + 1)
    # Arrow is slow to fail, since it formats a message for every cell.
    if is_number(sample[0].as_py()):
        plain_values = _parse_plain_numbers(sample, ".")
        if plain_values is not None and not np.isnan(plain_values).all():
            return "number"
    texts = [text for text in sample.to_numpy(zero_copy_only=False).tolist() if not is_missing(text)]
    texts = texts or [text for text in cells.unique()[:SAMPLE_SIZE].to_pylist() if not is_missing(text)]
    if not texts:
        return "empty"
    return "number" if 2 * sum(map(is_number, texts)) > len(texts) else "text"


def _take_every(cells: ArrowArray, step: int) -> ArrowArray:
    """Take every `step`-th cell, chunk by chunk, since Arrow would first join the chunks."""
    if step == 1:
        return cells
    samples = []
    offset = 0
    for chunk in list_chunks(cells):
        samples.append(chunk.take(np.arange(-offset % step, len(chunk), step)))
        offset += len(chunk)
    return pa.concat_arrays(samples)


def parse_digit_column(cells: ArrowArray) -> IntArray | None:
    """Parse a numeric text column directly as integers if every cell is a string of digits."""
    if cells.null_count or not has_only_digits(cells):
        return None
    integers: IntArray = np.require(parse_digits(cells), np.int64, "W")
    return integers


def infer_decimal_mark(cells: pd.DataFrame) -> str:
    """Infer the decimal mark that the numeric text columns agree on, or return an empty string."""
    sample_row_count = max(_MIN_MARK_SAMPLE_ROWS, _MARK_SAMPLE_CELLS // cells.shape[1])
    step = len(cells) // sample_row_count + 1
    marks: set[str] = set()
    for _, column in cells.items():
        if is_numeric_dtype(column):
            continue
        texts = set(_take_every(get_arrow_cells(column), step).to_pylist()) - {None}
        if not any("." in text or "," in text for text in texts):
            continue
        numbers = [parse_number(text) for text in texts if not is_missing(text)]
        if 2 * sum(number is not None for number in numbers) > len(numbers):
            marks |= find_decimal_marks(numbers)
    return marks.pop() if len(marks) == 1 else ""


def parse_number_column(
    cells: ArrowArray, get_table_mark: Callable[[], str], explicit_mark: str | None, separator: str
) -> FloatArray:
    """Parse a text column as floats, with NaN for missing cells, or raise `CellError`.

    ``1,234`` and ``1.234`` follow `explicit_mark`, else the mark that other cells of the column prove, else
    `get_table_mark()`, which is empty if the table proves none.
    """
    if has_only_digits(cells):
        with contextlib.suppress(pa.ArrowInvalid):
            digit_values: FloatArray = np.require(parse_digits(cells), np.float64, "W")
            return digit_values
    has_mark = contains_character(cells, ".") or contains_character(cells, ",")
    mark = explicit_mark or ((_find_first_mark(cells) or get_table_mark()) if has_mark else ".")
    mark = mark or ("." if separator == "," else "")
    if mark:
        values = _parse_plain_numbers(cells, mark)
        if values is None:
            is_missing_word = pc.is_in(pc.ascii_lower(cells), pa.array(list(MISSING_WORDS), cells.type))
            values = _parse_plain_numbers(pc.if_else(is_missing_word, None, cells), mark)
        if values is not None:
            return values
    return _parse_typed_numbers(cells, get_table_mark, explicit_mark, separator)


def _find_first_mark(cells: ArrowArray) -> str:
    """Find the first decimal mark that one of the first `SAMPLE_SIZE` cells proves, or return an empty string."""
    for start in range(0, min(len(cells), SAMPLE_SIZE), _MARK_BATCH_SIZE):
        for text in cells.slice(start, _MARK_BATCH_SIZE).to_pylist():
            if text and (number := parse_number(text)) and number.decimal_mark:
                return number.decimal_mark
    return ""


def _parse_plain_numbers(cells: ArrowArray, decimal_mark: str) -> FloatArray | None:
    """Parse a column without units, words or thousands marks in Arrow. Return None for any other."""
    if decimal_mark == ",":
        if contains_character(cells, "."):
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        values: FloatArray = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return None if np.isinf(values).any() else np.require(values, requirements="W")


def _parse_typed_numbers(
    cells: ArrowArray, get_table_mark: Callable[[], str], explicit_mark: str | None, separator: str
) -> FloatArray:
    """Parse each distinct cell in Python."""
    codes, distinct_cells = wrap_text(cells.fill_null("")).factorize()
    texts: list[str] = distinct_cells.tolist()
    numbers = [parse_number(text) for text in texts]
    mark = explicit_mark or _choose_decimal_mark(find_decimal_marks(numbers), get_table_mark)
    unresolved_marks = "" if mark else _find_unresolved_marks(numbers, separator)
    unit_counts = Counter(_get_unit(number) for number in numbers if number is not None and number.value)
    unit = unit_counts.most_common(1)[0][0] if unit_counts else ""

    values = np.full(len(texts), np.nan)
    for code, (text, number) in enumerate(zip(texts, numbers, strict=True)):
        if number is None:
            if not is_missing(text):
                raise create_non_numeric_error(int(np.argmax(codes == code)))
            continue
        if problem := _describe_problem(number, unit, unresolved_marks):
            raise CellError(int(np.argmax(codes == code)), problem)
        has_thousands_mark = number.ambiguous_mark and mark not in ("", number.ambiguous_mark)
        values[code] = round(number.value * 1000) if has_thousands_mark else number.value
    return values.take(codes)


def _choose_decimal_mark(column_marks: set[str], get_table_mark: Callable[[], str]) -> str:
    if not column_marks:
        return get_table_mark()
    return next(iter(column_marks)) if len(column_marks) == 1 else ""


def _get_unit(number: ParsedNumber) -> str:
    return number.unit.removesuffix("p")  # 720p is 720


def _describe_problem(number: ParsedNumber, column_unit: str, unresolved_marks: str) -> str | Template | None:
    if number.value and _get_unit(number) != column_unit:
        return f"is not written like the others, in {column_unit or 'no unit'}. Give the whole column in one unit"
    if number.ambiguous_mark and number.ambiguous_mark in unresolved_marks:
        comma = Option("decimal", ",", "open_table")
        point = Option("decimal", ".", "open_table")
        return t"may have a decimal mark or a thousands mark. Set {comma} or {point} to say which"
    return None


def _find_unresolved_marks(numbers: Sequence[ParsedNumber | None], separator: str) -> str:
    """Find the marks that may separate thousands in a column where nothing proves the decimal mark."""
    magnitudes = [abs(number.value) for number in numbers if number is not None and not number.ambiguous_mark]
    max_magnitude = max(magnitudes, default=0)
    if max_magnitude >= 1000:  # thousands are written without a mark
        return ""
    if max_magnitude >= 100:  # as in 750 beside 1.500
        return "," if separator == "," else ",."
    # Spreadsheets separate fields by semicolons where the comma is the decimal mark.
    return "" if separator == ";" else ","


def parse_wide_cells(cells: pd.DataFrame, get_text_cells: Callable[[str], ArrowArray]) -> dict[str, FloatArray]:
    """Parse, in one pass, the columns of a wide table that hold only unambiguous numbers and missing values."""
    is_numeric = np.array([dtype.kind in "iuf" for dtype in cells.dtypes])
    values_by_name: dict[str, FloatArray] = {}
    if is_numeric.any():
        numeric_cells = cells.loc[:, is_numeric]
        block = numeric_cells.to_numpy(dtype=float, na_value=np.nan).T
        values_by_name |= _select_finite_columns(numeric_cells.columns.tolist(), block)
    if not is_numeric.all():
        text_columns = {name: get_text_cells(name) for name in cells.columns[~is_numeric].tolist()}
        max_count = max(_MARK_SAMPLE_CELLS, _MAX_DISTINCT_CELLS_PER_COLUMN * len(text_columns))
        if (encoded := _encode_repetitive_cells([*text_columns.values()], max_count)) is not None:
            lookup = np.array([*map(_parse_unambiguous_cell, encoded.dictionary.to_pylist()), np.nan])
            block = lookup[encoded.indices.fill_null(-1).to_numpy()].reshape(len(text_columns), -1)
            values_by_name |= _select_finite_columns(list(text_columns), block)
    return values_by_name


def _encode_repetitive_cells(columns: Sequence[ArrowArray], max_count: int) -> pa.DictionaryArray | None:
    """Encode `columns` with one dictionary, or return None if they have more than `max_count` distinct cells."""
    # Measurements exceed `max_count` in their first columns.
    head_count = 2 * max_count // len(columns[0]) + 1
    if head_count < len(columns) and pc.count_distinct(concatenate_columns(columns[:head_count])).as_py() > max_count:
        return None
    encoded = concatenate_columns(columns).dictionary_encode()
    return encoded if len(encoded.dictionary) <= max_count else None


def _parse_unambiguous_cell(text: str) -> float:
    """Return the value of a cell, NaN if it is missing, or infinity if its meaning depends on its column."""
    number = parse_number(text)
    if number is None:
        return np.nan if is_missing(text) else np.inf
    is_identifier = text.isdecimal() and (len(text) > MAX_DIGIT_COUNT or (len(text) > 1 and text.startswith("0")))
    return np.inf if number.unit or number.ambiguous_mark or is_identifier else number.value


def _select_finite_columns(names: Sequence[str], block: FloatArray) -> dict[str, FloatArray]:
    has_infinity = np.isinf(block).any(axis=1)
    return {name: block[index] for index, name in enumerate(names) if not has_infinity[index]}


def convert_whole_numbers(values: FloatArray) -> FloatArray | IntArray:
    """Convert `values` to integers if all are whole and exact."""
    if not values.size or not float(values[0]).is_integer():
        return values
    if not -_MAX_EXACT_INTEGER < values.min() <= values.max() < _MAX_EXACT_INTEGER:
        return values
    integers = values.astype(np.int64)
    return integers if (integers == values).all() else values
