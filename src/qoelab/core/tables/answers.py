"""Converts answers given as text, such as "Excellent" or "5 - Strongly agree", to numbers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.missing import apply_missing_codes, find_code_spellings
from qoelab.core.tables.notes import note_label_scale
from qoelab.core.tables.numbers import is_missing, normalize_signs, parse_number
from qoelab.core.tables.sentinels import build_missing_option
from qoelab.core.tables.table import Table
from qoelab.core.tables.wordings import COMPARISON_MIDPOINT, find_scale_wordings, normalize_wording

Labels = Mapping[str, float] | Sequence[str] | str

_NO_ANSWER = re.compile(
    r"\bn/a\b|\b(don.?t|do not) know|no (answer|opinion)|not (applicable|sure)|prefer not|can.?t say"
)
#: "5 - Excellent" and "Excellent (5)". Without a delimiter, as in "3neg", the letters are part of a code.
_NUMBERED_LABEL = re.compile(r"([+-]?\d+)(?:\s*[-=:.(]\s*|\s+)[^\W\d]{3}\D*|\D+\(([+-]?\d+)\)")
#: A code that spells its sign, as survey tools without negative codes require.
_SIGNED_CODE = re.compile(
    r"(?P<before>neg|minus|pos|plus)?[\W_]*(?P<number>\d+)[\W_]*(?P<after>neg|minus|pos|plus)?\W*"
)
_NEGATIVE_WORDS = frozenset({"neg", "minus"})
_COMPARISON_LOW = -3


@dataclass
class _ItemGroup:
    """Columns that share a scale, and their labels by normalized wording."""

    columns: list[str]
    labels_by_key: dict[str, str]


def parse_label_option(labels: Labels | None) -> dict[str, float]:
    """Map each label to its value, given a mapping or a list from low to high."""
    if isinstance(labels, Mapping):
        return {str(label): float(value) for label, value in labels.items()}
    return {label: float(value) for value, label in enumerate(parse_name_list(labels or ()), start=1)}


def read_answer_block(table: Table, columns: Sequence[str], label_values: Mapping[str, float]) -> FloatArray:
    """Read `columns` as `read_answer_values` does, into an array of shape (rows, columns)."""
    return np.array([read_answer_values(table, column, label_values) for column in columns]).reshape(-1, len(table)).T


def read_answer_values(table: Table, column: str, label_values: Mapping[str, float]) -> FloatArray:
    """Read a column of answers as numbers, translating the labels in `label_values`.

    The table's missing-value codes and wordings such as "Don't know" become NaN. Any other text is an error.
    """
    if not label_values and not table.missing_codes and table.get_parsed_numbers(column) is not None:
        return table.read_numbers(column)
    codes, labels = table.factorize_column(column)
    values_by_key = {normalize_wording(label): value for label, value in label_values.items()}
    explicit_values = {label: _look_up_label(table, column, label, values_by_key) for label in labels}
    for code_text in find_code_spellings(table, column, table.missing_codes):
        explicit_values |= {label: np.nan for label in labels if normalize_label(label) == normalize_label(code_text)}
    has_explicit_value = any(value is not None for value in explicit_values.values())
    if not has_explicit_value and all(parse_number(label) or is_missing(label) for label in labels):
        return table.read_numbers(column)

    implicit_labels = [label for label, value in explicit_values.items() if value is None]
    values_by_label = explicit_values | _parse_implicit_labels(implicit_labels)
    if unknown_labels := [label for label, value in values_by_label.items() if value is None]:
        row_index = int(np.argmax(codes == labels.index(unknown_labels[0])))
        _raise_unknown_label(table, column, row_index, unknown_labels, label_values)
    return np.array([*values_by_label.values(), np.nan], dtype=float)[codes]


def _look_up_label(table: Table, column: str, label: str, values_by_key: Mapping[str, float]) -> float | None:
    """Look up a cell, or the answer code that the export format replaced by this number."""
    if not values_by_key:
        return None
    if table.format_name is not None and (number := parse_number(label)) is not None:
        original_label = table.value_labels.get(column, {}).get(number.value, label)
        if normalize_wording(original_label) in values_by_key:
            label = original_label
    return values_by_key.get(normalize_wording(label))


def _parse_implicit_labels(labels: Iterable[str]) -> dict[str, float | None]:
    """Parse the labels that state their own value. Two wordings of one number, as in "2 left" and "2 right", do not."""
    values: dict[str, float | None] = {}
    wordings_by_value: dict[float, list[str]] = {}
    for label in labels:
        if _is_no_answer(label):
            values[label] = np.nan
        elif (number := parse_number(label)) is not None:
            values[label] = number.value
        elif (value := _parse_numbered_label(label)) is not None:
            values[label] = value
            wordings_by_value.setdefault(value, []).append(label)
    for wordings in wordings_by_value.values():
        if len({"".join(filter(str.isalpha, wording.casefold())) for wording in wordings}) > 1:
            values |= dict.fromkeys(wordings)
    return values


def _parse_numbered_label(label: str) -> float | None:
    match = _NUMBERED_LABEL.fullmatch(normalize_signs(label))
    if match is None or _parse_signed_code(label) is not None:
        return None
    return float(match[1] or match[2])


def _parse_signed_code(label: str) -> int | None:
    """Parse a code such as ``neg3`` or ``3neg``, to propose its value to the user."""
    match = _SIGNED_CODE.fullmatch(label.casefold())
    if match is None or not (sign := match["before"] or match["after"]):
        return None
    return -int(match["number"]) if sign in _NEGATIVE_WORDS else int(match["number"])


def _is_no_answer(label: str) -> bool:
    return is_missing(label) or _NO_ANSWER.search(label.casefold()) is not None


def _propose_signed_codes(labels: Iterable[str]) -> dict[str, float]:
    return {label: value for label in labels if (value := _parse_signed_code(label)) is not None}


def _raise_unknown_label(
    table: Table, column: str, row_index: int, unknown_labels: Sequence[str], label_values: Mapping[str, float]
) -> NoReturn:
    label = unknown_labels[0]
    if _parse_signed_code(label) is None:
        advice = t"Map it to its value with {Option('labels')}"
    else:
        # The proposal covers all columns, so that following it once is enough.
        text_columns = (name for name in table.columns if table.get_parsed_numbers(name) is None)
        proposal = _propose_signed_codes(text for name in text_columns for text in table.get_distinct_texts(name)[:50])
        advice = t"If it is a signed number, set {Option('labels', {**label_values, **proposal})}"
    raise InputError(
        t"{table.format_cell_location(column, row_index)}: {label!r} has no place on the scale. {advice}; or set "
        t"{build_missing_option(table, [label])} if it means 'no answer'."
    )


def infer_label_scales(
    table: Table, columns: Sequence[str], label_values: Mapping[str, float], notes: list[str]
) -> dict[str, dict[str, float]]:
    """Infer the values of the text answers in each of `columns` that has no numbers and none of `label_values`.

    Columns that share a wording share a scale, so that a wording which one of them lacks retains its position.
    """
    table = apply_missing_codes(table, columns)
    explicit_keys = set(map(normalize_wording, label_values))
    groups: list[_ItemGroup] = []
    for column in columns:
        labels = [label for label in table.factorize_column(column)[1] if not _is_no_answer(label)]
        labels_by_key = {normalize_wording(label): label for label in labels}
        is_numbered = any(map(parse_number, labels)) or all(map(_states_number, labels))
        if not is_numbered and not labels_by_key.keys() & explicit_keys:
            _add_to_group(groups, column, labels_by_key)

    scales: dict[str, dict[str, float]] = {}
    for group in groups:
        keys = find_scale_wordings(group.labels_by_key)
        if keys is None:
            _raise_unknown_order(table, group)
        low = _COMPARISON_LOW if COMPARISON_MIDPOINT in keys else 1
        values = {group.labels_by_key.get(key, key): float(value) for value, key in enumerate(keys, start=low)}
        notes.append(note_label_scale(columns=group.columns, labels=list(values), low=low))
        scales |= dict.fromkeys(group.columns, values)
    return scales


def _states_number(label: str) -> bool:
    return _parse_numbered_label(label) is not None or _parse_signed_code(label) is not None


def _add_to_group(groups: list[_ItemGroup], column: str, labels_by_key: dict[str, str]) -> None:
    for group in groups:
        shares_wording = group.labels_by_key.keys() & labels_by_key.keys()
        if shares_wording and find_scale_wordings(group.labels_by_key | labels_by_key):
            group.columns.append(column)
            group.labels_by_key.update(labels_by_key)
            return
    groups.append(_ItemGroup([column], labels_by_key))


def _raise_unknown_order(table: Table, group: _ItemGroup) -> NoReturn:
    labels = format_list(map(repr, group.labels_by_key.values()))
    raise InputError(
        t"{table.source}, column {group.columns[0]!r}: the order of {labels} is not known. List them from low to "
        t"high, as in {Option('labels', ['low', 'middle', 'high'])}, and set "
        t"{Option('missing', function='open_table')} for a label that is no answer."
    )


def sort_known_labels(labels: Sequence[str]) -> list[str] | None:
    """Sort `labels` from low to high, or return None unless they are wordings of a known scale."""
    keys = find_scale_wordings([normalize_wording(label) for label in labels])
    if keys is None:
        return None
    return sorted(labels, key=lambda label: keys.index(normalize_wording(label)))
