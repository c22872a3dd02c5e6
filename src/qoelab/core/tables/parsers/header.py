"""Locates the header among the first rows of a grid, between titles above it and units below it."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.tables.buffers import ArrowArray, find_plain_numbers
from qoelab.core.tables.numbers import is_missing, is_number
from qoelab.core.tables.parsers.grid import EncodedRows

_UNIT = re.compile(r"[\[(].*[\])]|%|ms|s|db|fps|[kmg]?(bps|b/s|bit/s)|\d+ ?(-|to|\.\.) ?\d+", re.IGNORECASE)
#: Qualtrics writes three header rows: the names, the question texts, and JSON objects that start like this.
_IMPORT_ID_PREFIX = '{"ImportId"'
#: Export details such as "Rows, 120" resemble the rows of a table of up to this width.
_MAX_NARROW_WIDTH = 2
_MAX_DETAIL_ROWS = 10
_MAX_NUMERIC_DETAIL_ROWS = 2

_EMPTY, _MISSING, _NUMBER, _WORD = range(4)


@dataclass(frozen=True)
class HeaderLocation:
    """The index of the header row, None if there is none, and of the first data row."""

    header_index: int | None
    data_index: int


@dataclass(frozen=True)
class _SampleProfile:
    """The cells of the first rows by type, and what the lower half of them shows about the table's body.

    `number_counts` and `word_counts` count, for each row, the cells in the body's numeric columns.
    """

    is_filled: BoolArray
    is_number: BoolArray
    is_word: BoolArray
    is_numeric_column: BoolArray
    body_width: int
    lacks_corner: BoolArray
    is_full: BoolArray
    number_counts: IntArray
    word_counts: IntArray


def locate_header(sample: EncodedRows, follows_gap: BoolArray) -> HeaderLocation:
    """Locate the header in `sample`, the first non-empty rows. `follows_gap` marks those below an empty row."""
    if len(sample.codes) > 2 and sample.texts[sample.codes[2, 0]].as_py().startswith(_IMPORT_ID_PREFIX):
        return HeaderLocation(0, 3)
    profile = _profile_sample(sample)
    is_data = _find_data_rows(profile, follows_gap)
    first_full_index = int(np.argmax(profile.is_full))
    if not is_data.any():
        return HeaderLocation(first_full_index, first_full_index + 1)

    first_data_index = int(np.argmax(is_data))
    header_index = _select_header(sample.codes[:first_data_index], profile, follows_gap)
    if header_index is None:
        if _is_numeric_header(profile, first_full_index):
            return HeaderLocation(first_full_index, first_full_index + 1)
        return HeaderLocation(None, first_full_index)
    data_index = header_index + 1
    while data_index < first_data_index and _is_caption_row(sample, profile, data_index):
        data_index += 1
    return HeaderLocation(header_index, data_index)


def _classify_cell(text: str) -> int:
    if is_number(text):
        return _NUMBER
    if not text:
        return _EMPTY
    return _MISSING if is_missing(text) else _WORD


def _classify_cells(texts: ArrowArray) -> IntArray:
    """Classify `texts`. Only those that are not plain numbers are parsed in Python."""
    is_other = ~find_plain_numbers(texts)
    cell_types = np.full(len(texts), _NUMBER, dtype=np.int8)
    cell_types[is_other] = list(map(_classify_cell, texts.filter(is_other).to_pylist()))
    return cell_types


def _profile_sample(sample: EncodedRows) -> _SampleProfile:
    cell_types = _classify_cells(sample.texts)[sample.codes]
    is_filled = cell_types != _EMPTY
    is_numeric = cell_types == _NUMBER
    is_word = cell_types == _WORD

    body = slice(len(cell_types) // 2, None)
    is_numeric_column = is_numeric[body].sum(axis=0) > is_word[body].sum(axis=0)
    body_width = int(np.median(is_filled[body].sum(axis=1)))
    # A header may have no name above the row names.
    lacks_corner = ~is_filled[:, 0] & is_filled[:, 1:body_width].all(axis=1) & (body_width > 1)
    min_full_width = min(body_width, max(3, body_width // 2 + 1))
    return _SampleProfile(
        is_filled=is_filled,
        is_number=is_numeric,
        is_word=is_word,
        is_numeric_column=is_numeric_column,
        body_width=body_width,
        lacks_corner=lacks_corner,
        is_full=is_filled.sum(axis=1) + lacks_corner >= min_full_width,
        number_counts=is_numeric[:, is_numeric_column].sum(axis=1),
        word_counts=is_word[:, is_numeric_column].sum(axis=1),
    )


def _find_data_rows(profile: _SampleProfile, follows_gap: BoolArray) -> BoolArray:
    """Mark the full rows that have mostly numbers in the numeric columns."""
    is_data = profile.is_full & (profile.number_counts > profile.word_counts)
    is_header_after_gap = follows_gap & profile.is_full & (profile.word_counts > 0) & (profile.number_counts == 0)
    if profile.body_width <= _MAX_NARROW_WIDTH and is_header_after_gap.any():
        detail_row_count = int(np.argmax(is_header_after_gap))
        if detail_row_count <= _MAX_DETAIL_ROWS and is_data[:detail_row_count].sum() <= _MAX_NUMERIC_DETAIL_ROWS:
            is_data[:detail_row_count] = False
    return is_data


def _select_header(rows: IntArray, profile: _SampleProfile, follows_gap: BoolArray) -> int | None:
    """Select, of the `rows` of codes above the data, that with most distinct names, then the last block's first."""
    name_counts = [len(set(row[profile.is_filled[index]].tolist())) for index, row in enumerate(rows)]

    def is_candidate(index: int) -> bool:
        word_count = profile.word_counts[index]
        names_all_numeric_columns = word_count == profile.is_numeric_column.sum()
        names_most_columns = 2 * name_counts[index] > profile.body_width > _MAX_NARROW_WIDTH
        return bool(word_count and (profile.is_full[index] or names_all_numeric_columns or names_most_columns))

    block_indices = np.cumsum(follows_gap)
    return max(
        filter(is_candidate, range(len(rows))),
        key=lambda index: (name_counts[index] + profile.lacks_corner[index], block_indices[index], -index),
        default=None,
    )


def _is_numeric_header(profile: _SampleProfile, index: int) -> bool:
    """Return whether a row names its columns by numbers, as a wide table may name its subjects."""
    starts_with_name = profile.is_word[index].any() and not profile.is_number[index, 0]
    return bool(starts_with_name or not profile.is_filled[index, 0])


def _is_caption_row(sample: EncodedRows, profile: _SampleProfile, index: int) -> bool:
    """Return whether the words above the numeric columns are units or descriptions, not one mistyped value."""
    if profile.number_counts[index]:
        return False
    row = sample.get_row(index)
    if not row[0] and set(row) <= {"", "-"}:  # the unit of quantities that have none
        return True
    words = set(itertools.compress(row, profile.is_numeric_column & profile.is_word[index]))
    return len(words) > 1 or any(map(_UNIT.fullmatch, words)) or (bool(words) and not row[0])
