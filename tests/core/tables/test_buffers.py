"""The functions on the bytes of Arrow strings, against the same tests on Python strings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import qoelab
from qoelab.core.tables import buffers
from qoelab.core.tables.numbers import is_number, parse_number

VOCABULARIES = [
    ["1", "5"],
    ["0", "7", None],
    ["0", "10", "305", None],
    ["0.5", "12.25", None],
    ["0.5", "05", "3"],
    ["1234567890123456", "1.234567890123456", "-3"],
    [None],
]


@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_sliced_chunks_agree_with_python_strings(vocabulary):
    rng = np.random.default_rng(0)
    for _ in range(20):
        chunks = [pa.array(rng.choice(vocabulary, 6).tolist(), pa.large_string()) for _ in range(2)]
        cells = pa.chunked_array([chunk.slice(*rng.integers(0, 5, 2)) for chunk in chunks])
        texts = cells.drop_null().to_pylist()
        is_identifier = [text.isdigit() and (len(text) > 15 or text != str(int(text))) for text in texts]
        assert buffers.has_digit_identifier(cells) == any(is_identifier)
        assert buffers.contains_character(cells, ".") == any("." in text for text in texts)
        assert buffers.has_only_digits(cells) == all(map(str.isdigit, texts))
        if buffers.has_only_digits(cells):
            assert_array_equal(buffers.parse_digits(cells), [float(text or "nan") for text in cells.to_pylist()])


def test_plain_numbers_are_numbers():
    texts = ["0", "-12.5", "1.234", "9" * 40, "9" * 120, "1.2.3", "1-2", "-", "", "5\n", "a1"]
    is_plain = buffers.find_plain_numbers(pa.array(texts, pa.large_string()))
    assert is_plain.tolist() == [is_number(text) for text in texts] == [True] * 4 + [False] * 7


@pytest.mark.parametrize("cell", ["0", "-0", "12", "-3.5", "1.234", "-12.345", "0.123", "1234.567", "007"])
def test_plain_number_equals_its_typographic_form(cell):
    full_width_cell = cell.translate({ord(digit): 0xFF10 + int(digit) for digit in "0123456789"})
    assert parse_number(cell) == parse_number(full_width_cell)


@pytest.mark.parametrize(("row_count", "copy_count"), [(4, 12), (1200, 12), (20_000, 1)])
def test_result_does_not_depend_on_the_shape(write_file, row_count, copy_count):
    def read_table(copy_count, row_count):
        header = ",".join(f"c{index}" for index in range(7 * copy_count))
        rows = [",".join([row] * copy_count) for row in ("1,-2,3,7,,0.5, a", "5,10,,007,,2,b ")]
        return qoelab.read_table(write_file("\n".join([header, *rows * (row_count // 2)])))

    pd.testing.assert_frame_equal(read_table(copy_count, row_count).iloc[:4, :7], read_table(1, 4))
