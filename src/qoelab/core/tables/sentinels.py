"""Detects numbers that are probably missing-value codes, such as -1, 99, or a 0 among answers from 1 to 5."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count
from qoelab.core.messages import Option
from qoelab.core.tables.table import Table

#: Scales that a value can be off, the narrowest first.
_APPARENT_SCALES = ((1, 5), (0, 5), (1, 7), (-3, 3), (1, 9), (0, 10), (0, 100))
#: The categories that questionnaires append to scales that end at 5, 7 and 10, for "no answer".
_APPENDED_CODES = frozenset({6, 8, 11})
#: The ends of common scales. Such a value may be real even if no answer is adjacent to it.
_SCALE_ENDS = frozenset({-3, 0, 7, 9, 10, 100})
#: Codes that survey tools and codebooks use by convention: 77, 88, 97, 98, 99, 999 and so on.
_CONVENTIONAL_CODE = re.compile(r"-?(9+[789]|7{2,}|8{2,}|6{3,})")
#: Codebooks number their codes consecutively, as in 97, 98 and 99.
_MAX_CODE_COUNT = 3
#: No bipolar scale in use goes beyond this, and no category scale beyond the next.
_MAX_BIPOLAR_END = 3
_MAX_CATEGORY = 10
_MIN_CATEGORY_COUNT = 4
#: The answers must span this fraction of a scale for it to be the apparent one.
_MIN_SPAN_FRACTION = 0.25
#: With fewer other values, an unused category is no evidence of a gap in the scale.
_MIN_VALUE_COUNT = 20

#: The tail of a real distribution falls to no less than this fraction of its geometric extrapolation.
_MIN_TAIL_RATIO = 0.1
#: The fraction of the other values that stands in for the adjacent category if that is rare or the scale continuous.
_ADJACENT_FRACTION = 0.1
#: The threshold of `_ContextTest.position`, midway between a code (0) and a real end of the scale (about 1.3).
_MIN_REAL_POSITION = 0.6
_MIN_SIGNIFICANT_Z = 2.5
_MIN_CONCLUSIVE_Z = 4.0


@dataclass(frozen=True)
class _Candidate:
    """Integers that are off an apparent scale, and the distance from the first to the nearest other value."""

    codes: list[float]
    gap: float


@dataclass(frozen=True)
class _ContextTest:
    """Where the other answers in the groups of a candidate lie.

    `position` is 0 if they are average, as around a missing-value code, and 1 if they are as extreme as around the
    adjacent category, which a real end of the scale exceeds.
    """

    position: float
    standard_error: float

    @property
    def suggests_code(self) -> bool:
        return self.position < _MIN_REAL_POSITION

    @property
    def proves_code(self) -> bool:
        return self.position < _MIN_REAL_POSITION / 2 and 1 - self.position > _MIN_CONCLUSIVE_Z * self.standard_error

    @property
    def proves_answer(self) -> bool:
        return not self.suggests_code and self.position > _MIN_SIGNIFICANT_Z * self.standard_error


def is_plain_sentinel(code: float, other_values: FloatArray) -> bool:
    """Return whether `code` cannot be a value of a column, of whatever quantity, that holds `other_values`."""
    if not other_values.size:
        return code < 0 or _is_conventional(code)
    low = float(other_values.min())
    high = float(other_values.max())
    if code == 0 or low <= code <= high:
        return False
    if code < 0 <= low:
        is_symmetric_coding = high == -code <= _MAX_BIPOLAR_END  # as in -1, 0, 1
        return not is_symmetric_coding
    gap = max(low - code, code - high)
    if _is_conventional(code):
        return gap > (high - low) / 2
    categories = np.unique(other_values)
    is_category_scale = len(categories) >= _MIN_CATEGORY_COUNT and bool((np.diff(categories) == 1).all())
    return is_category_scale and gap > 1


def check_no_missing_codes(
    table: Table,
    columns: Sequence[str],
    values: FloatArray,
    *,
    cells: tuple[IntArray, IntArray] | None = None,
    group_ids: IntArray | None = None,
    fix: str | Template | None = None,
) -> None:
    """Raise `InputError` if `values`, which are answers on one scale, contain a suspected missing-value code.

    Parameters
    ----------
    table : Table
    columns : sequence of str
        The columns that `values` came from.
    values : ndarray
        One-dimensional, without NaN.
    cells : tuple of ndarray, optional
        The row index, and the index into `columns`, of each value. By default `values` is the first column.
    group_ids : ndarray, optional
        As in `find_missing_code`.
    fix : str or Template, optional
        What to do if the value is real, as an imperative clause. The default is to set `scale`.
    """
    codes = _find_missing_codes(values, group_ids)
    if not codes or (codes == [0] and table.metadata.get("is_zero_based")):
        return
    is_code = np.isin(values, codes)
    location = format_value_location(table, columns, cells, int(np.argmax(values == codes[0])))
    answers = values[~is_code]
    missing = build_missing_option(table, codes)
    if fix is None:
        scale = (int(np.floor(values.min())), int(np.ceil(values.max())))
        fix = t"set {Option('scale', scale)}"
    raise InputError(
        t"{location}: {codes[0]:g} looks like a missing-value code, in {format_count(int(is_code.sum()), 'cell')} "
        t"among answers from {answers.min():g} to {answers.max():g}. If it is one, set {missing}. If it is an "
        t"answer, {fix}."
    )


def build_missing_option(table: Table, codes: Iterable[float | str]) -> Option:
    """Build the `missing` option that adds `codes` to those that `table` was opened with."""
    new_codes = [int(code) if isinstance(code, float) and code.is_integer() else code for code in codes]
    return Option("missing", [*table.missing_codes, *new_codes], "open_table")


def format_value_location(
    table: Table, columns: Sequence[str], cells: tuple[IntArray, IntArray] | None, index: int
) -> str:
    """Format the location of value `index`, given the `columns` and `cells` of `check_no_missing_codes`."""
    if cells is None:
        return table.format_cell_location(columns[0], index)
    row_indices, column_indices = cells
    return table.format_cell_location(columns[column_indices[index]], int(row_indices[index]))


def find_missing_code(values: FloatArray, group_ids: IntArray | None = None) -> float | None:
    """Find a value that is off the apparent scale, or at its end and unrelated to the other answers.

    Parameters
    ----------
    values : ndarray
        Answers on one scale, without NaN.
    group_ids : ndarray, optional
        Equal for answers that should agree, such as the votes on one stimulus. Without it, only the frequencies
        distinguish a code from the end of a longer scale.
    """
    return next(iter(_find_missing_codes(values, group_ids)), None)


def has_code_candidates(values: FloatArray) -> bool:
    """Return whether any of `values` could be a missing-value code, so that related answers are worth finding."""
    categories = np.unique(values)
    return len(categories) >= 3 and (categories[0] == 0 or any(_iterate_candidates(categories)))


def _find_missing_codes(values: FloatArray, group_ids: IntArray | None) -> list[float]:
    categories = np.unique(values)
    if len(categories) < 3 or _has_coarse_equal_steps(categories):
        return []
    for candidate in _iterate_candidates(categories):
        if _is_missing_code(candidate, values, group_ids):
            return candidate.codes
    # On any other scale, such as a slider that was never moved, only the context can reveal that 0 is a code.
    if categories[0] == 0 and categories[-1] > _MAX_BIPOLAR_END:
        context = _test_context(0, values == 0, values, group_ids)
        if context is not None and context.proves_code:
            return [0.0]
    return []


def _has_coarse_equal_steps(categories: FloatArray) -> bool:
    """Return whether `categories` are the steps of a scale such as -100, -50, 0, 50, which a code would not fit."""
    steps = np.diff(categories)
    return bool(categories[0] < 0 and steps[0] > 1 and (steps == steps[0]).all())


def _iterate_candidates(categories: FloatArray) -> Iterator[_Candidate]:
    """Yield the few integers outside each apparent scale, the farthest first."""
    for low, high in _APPARENT_SCALES:
        is_inside = (low <= categories) & (categories <= high)
        inside = categories[is_inside]
        outside = categories[~is_inside]
        if not 0 < len(outside) <= _MAX_CODE_COUNT or (outside % 1 != 0).any():
            continue
        if not inside.size or np.ptp(inside) <= _MIN_SPAN_FRACTION * (high - low):
            continue
        gaps = np.maximum(inside[0] - outside, outside - inside[-1])
        if _continues_scale(gaps[outside < low]) or _continues_scale(gaps[outside > high]):
            continue
        for index in np.argsort(-gaps, kind="stable"):
            code = float(outside[index])
            if gaps[index] > 1:
                is_neighbor = (np.abs(outside - code) < _MAX_CODE_COUNT) & (outside != code)
                yield _Candidate([code, *outside[is_neighbor].tolist()], float(gaps[index]))
            elif code in _APPENDED_CODES or (code <= 0 and _MAX_CATEGORY not in outside):
                yield _Candidate([code], float(gaps[index]))


def _continues_scale(gaps: FloatArray) -> bool:
    """Return whether the values on one side of a scale continue it, as 6 and 7 continue 1 to 5."""
    return bool(len(gaps) > 1 and gaps.min() <= 1 and (np.diff(np.sort(gaps)) <= _MAX_CODE_COUNT).all())


def _is_missing_code(candidate: _Candidate, values: FloatArray, group_ids: IntArray | None) -> bool:
    code = candidate.codes[0]
    is_code = np.isin(values, candidate.codes)
    answers = values[~is_code]
    low = float(answers.min())
    high = float(answers.max())
    is_top_of_ten_point_scale = code == _MAX_CATEGORY and high > _MAX_CATEGORY / 2
    if low < code < high or is_top_of_ten_point_scale:
        return False
    is_impossible_negative = code < 0 <= low and (high > _MAX_CATEGORY or low >= 1 or code < -_MAX_BIPOLAR_END)
    is_far_off = candidate.gap > high - low
    if is_impossible_negative or (is_far_off and _is_conventional(code)):
        return True
    has_fractions = bool((answers % 1 != 0).any())
    if (len(answers) < _MIN_VALUE_COUNT and candidate.gap < high - low) or (has_fractions and candidate.gap < 1):
        return False

    is_isolated = candidate.gap > 1 or has_fractions
    context = _test_context(code, is_code, values, group_ids)
    if context is None:
        is_below_unipolar_scale = code < 0 <= low and high > _MAX_BIPOLAR_END
        return is_isolated or is_below_unipolar_scale or _is_too_rare(code, values) or _is_second_mode(code, values)
    if context.suggests_code or (candidate.gap > 1 and code not in _SCALE_ENDS):
        return True
    return (is_isolated or _is_too_rare(code, values)) and not context.proves_answer


def _test_context(
    code: float, is_code: BoolArray, values: FloatArray, group_ids: IntArray | None
) -> _ContextTest | None:
    """Relate `code` to the other answers in its groups. Return None if the groups carry no information."""
    if group_ids is None:
        return None
    group_indices = np.unique(group_ids, return_inverse=True)[1]
    is_answer = ~is_code
    direction = 1 if code > values[is_answer].mean() else -1
    oriented_values = np.where(is_answer, direction * values, 0)
    other_sums = np.bincount(group_indices, oriented_values)[group_indices] - oriented_values
    other_counts = np.bincount(group_indices, is_answer)[group_indices] - is_answer
    has_context = other_counts > 0
    context = other_sums / np.maximum(other_counts, 1)

    is_reference = is_answer & has_context
    code_context = context[is_code & has_context]
    if not code_context.size or not is_reference.any():
        return None
    adjacent_threshold = np.quantile(oriented_values[is_reference], 1 - _ADJACENT_FRACTION, method="higher")
    adjacent_context = context[is_reference & (oriented_values >= adjacent_threshold)]
    mean_context = context[is_reference].mean()
    context_std = context[is_reference].std()
    adjacent_shift = adjacent_context.mean() - mean_context
    if adjacent_shift <= _MIN_SIGNIFICANT_Z * context_std / np.sqrt(adjacent_context.size) or np.isclose(
        context_std, 0
    ):
        return None
    position = (code_context.mean() - mean_context) / adjacent_shift
    return _ContextTest(float(position), float(context_std / np.sqrt(code_context.size) / adjacent_shift))


def _count_end_categories(code: float, values: FloatArray) -> list[int]:
    """Count `code`, the adjacent category, and the one after that."""
    step = 1 if code < values.mean() else -1
    return [int((values == code + offset * step).sum()) for offset in range(3)]


def _is_too_rare(code: float, values: FloatArray) -> bool:
    """Return whether `code` is far rarer than the trend of the next two categories predicts."""
    code_count, adjacent_count, inner_count = _count_end_categories(code, values)
    expected_count = adjacent_count * min(1, adjacent_count / max(inner_count, 1))
    return code_count < _MIN_TAIL_RATIO * expected_count


def _is_second_mode(code: float, values: FloatArray) -> bool:
    """Return whether the frequencies fall toward `code` and then rise significantly at it."""
    code_count, adjacent_count, inner_count = _count_end_categories(code, values)
    excess_count = code_count - adjacent_count
    return adjacent_count < inner_count and excess_count > _MIN_SIGNIFICANT_Z * math.sqrt(code_count)


def _is_conventional(code: float) -> bool:
    return _CONVENTIONAL_CODE.fullmatch(f"{code:.15g}") is not None
