"""Conversion of table columns to a feature matrix, for training and for scoring."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string.templatelib import Template

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.names import normalize_column_name
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.core.tables.table import NEGATIVE_SENTINELS, Table
from qoelab.core.validation import check_type
from qoelab.predict._algorithms.features import MAX_MAGNITUDE, Feature
from qoelab.predict._options import Directions, Names
from qoelab.predict._readers.identifiers import is_personal_column
from qoelab.predict._readers.units import check_unit, read_ffmpeg_rates, read_unit

MAX_LEVEL_COUNT = 10_000

_DIRECTION_SIGNS = {
    **dict.fromkeys(("+", "1", "+1", "up", "increasing", "rising"), 1),
    **dict.fromkeys(("-", "-1", "down", "decreasing", "falling"), -1),
}
#: A number with any prefix or suffix, such as ``$12``, ``3 Mbit/sec`` or ``0:45``.
_FORMATTED_NUMBER = re.compile(r"\W*(0|0?[.,]\d+|[1-9][\d.,]*|\d+(:\d\d)+([.,]\d+)?)\D*")
#: A few levels such as ``4G`` and ``5G`` are real categories.
_MAX_NUMBER_LIKE_LEVEL_COUNT = 10
_ISOLATED_CODES = (-1, 999, 9999, 99999, 999999)
#: A setting with fewer values can have -1 or 999 as a level.
_MIN_MEASURED_VALUE_COUNT = 10
_MIN_CODE_RATIO = 3
_BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, "0": 0.0, "1": 1.0}


def read_training_features(
    table: Table, columns: Sequence[str], categorical: Names | None, monotone: Directions | None
) -> tuple[tuple[Feature, ...], FloatArray]:
    """Describe `columns` as features, and read their matrix."""
    check_type(monotone or {}, Mapping, "monotone", "a dict such as {'bitrate': 'up'}")
    categories = {_resolve_feature(table, name, columns, "categorical") for name in parse_name_list(categorical or ())}
    signs = {
        _resolve_feature(table, name, columns, "monotone"): _parse_direction(name, direction)
        for name, direction in (monotone or {}).items()
    }
    features = []
    values = []
    for column in columns:
        _check_not_personal(table, column)
        is_text = table.get_column_kind(column) == "text" and read_ffmpeg_rates(table, column) is None
        is_category = is_text or column in categories
        if is_category and column in signs:
            raise InputError(t"{table.source}: {column!r} is a category, so {Option('monotone')} cannot apply to it.")
        if is_category and table.get_column_kind(column) != "empty":
            feature, column_values = _read_category(table, column, is_declared=column in categories)
        else:
            feature, column_values = _read_measurement(table, column, signs.get(column, 0))
        features.append(feature)
        values.append(column_values)
    return tuple(features), np.column_stack(values)


def read_feature_matrix(table: Table, features: Sequence[Feature], *, allow_absent: bool = False) -> FloatArray:
    """Read the columns of a trained model's `features`. With `allow_absent`, an absent column is all missing."""
    matrix = np.empty((len(table), len(features)), order="F")
    if not table.paths:
        table = _drop_other_columns(table, features)
    for index, feature in enumerate(features):
        if allow_absent and table.find_column(feature.name) is None:
            matrix[:, index] = np.nan
            continue
        try:
            column = table.resolve_column(feature.name)
        except InputError as error:
            raise InputError(
                t"{error.message} The model needs it; add it as an empty column if it is not known."
            ) from None
        if feature.levels:
            matrix[:, index] = _read_level_indices(table, column, feature)
        elif feature.accepts_booleans and (boolean_values := _read_booleans(table, column)) is not None:
            matrix[:, index] = boolean_values
        else:
            matrix[:, index] = read_numeric_column(table, column)
            check_unit(table, column, feature)
            if feature.low >= 0 and (matrix[:, index] < 0).any():
                # The training rows show that a code is no value of this feature, whatever else the batch holds.
                is_code = np.isin(matrix[:, index], NEGATIVE_SENTINELS)
                table.check_no_sentinel(column, np.where(is_code, matrix[:, index], 0))
    return matrix


def _drop_other_columns(table: Table, features: Sequence[Feature]) -> Table:
    """Keep only the columns of `features`, so that text under another key cannot determine the decimal mark."""
    if not all(table.has_column(feature.name) for feature in features):
        return table  # the error about an absent feature suggests the other columns
    keys = {normalize_column_name(feature.name) for feature in features}
    columns = [column for column in table.cells.columns if normalize_column_name(column) in keys]
    return replace(table, cells=table.cells[columns]) if 0 < len(columns) < table.cells.shape[1] else table


def _read_booleans(table: Table, column: str) -> FloatArray | None:
    """Read false and true, which may be mixed with 0 and 1, as numbers. Return None for a column with other cells."""
    if column not in table.joined and table.cells[column].dtype.kind in "iuf":
        return None
    codes, labels = table.factorize_column(column)
    values = [np.nan if is_missing(label) else _BOOLEAN_VALUES.get(normalize_label(label)) for label in labels]
    # An empty cell has the code -1, which selects the last element.
    return None if None in values else np.array([*values, np.nan])[codes]


def read_numeric_column(table: Table, column: str, fix: str | Template = "") -> FloatArray:
    """Read a column as floats, with NaN for missing cells. `fix` extends the advice about a cell that is text."""
    values = read_ffmpeg_rates(table, column)
    if values is None:
        values = table.read_numbers(column, fix=fix)
    is_too_large = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
    if is_too_large.any():
        row_index = int(is_too_large.argmax())
        raise InputError(
            f"{table.format_cell_location(column, row_index)}: {values[row_index]:g} is too large to be a "
            "measurement. Correct the cell, or empty it if the value is missing."
        )
    return values


def read_measured_column(table: Table, column: str, fix: str | Template = "") -> FloatArray:
    """Read a feature or a metric as `read_numeric_column` does, and refuse an undeclared missing-value code."""
    values = read_numeric_column(table, column, fix)
    table.check_no_sentinel(column, values)
    _check_no_isolated_code(table, column, values)
    return values


def _read_category(table: Table, column: str, *, is_declared: bool) -> tuple[Feature, FloatArray]:
    codes, levels = table.factorize_column(column)
    if len(levels) > MAX_LEVEL_COUNT:
        raise InputError(
            t"{table.source}: {column!r} has over {MAX_LEVEL_COUNT:,} categories. Omit it from {Option('features')}."
        )
    if not is_declared:
        _check_no_formatted_numbers(table, column, codes, levels)
    return Feature(column, levels=tuple(levels)), np.where(codes < 0, np.nan, codes)


def _read_measurement(table: Table, column: str, sign: int) -> tuple[Feature, FloatArray]:
    values = read_measured_column(
        table, column, t", or set {Option('categorical', [column])} if the column holds labels"
    )
    if np.isnan(values).all():
        raise InputError(t"{table.source}: the column {column!r} has no values. Omit it from {Option('features')}.")
    low = float(np.nanmin(values))
    high = float(np.nanmax(values))
    return Feature(column, low, high, monotone=sign, unit=read_unit(table, column)), values


def _read_level_indices(table: Table, column: str, feature: Feature) -> FloatArray:
    codes, labels = table.factorize_column(column)
    # An empty cell has the code -1, which selects the last element.
    return np.array([*map(feature.find_level, labels), np.nan])[codes]


def _check_not_personal(table: Table, column: str) -> None:
    if is_personal_column(table, column):
        raise InputError(
            t"{table.source}: {column!r} identifies people, and a feature's values are stored in the model file and "
            t"shown in reports. Omit it from {Option('features')}, or replace its values with codes under another name."
        )


def _check_no_isolated_code(table: Table, column: str, values: FloatArray) -> None:
    """Refuse a -1 or a 9999 that a measurement with many distinct values cannot have taken."""
    for code in np.unique(values[np.isin(values, _ISOLATED_CODES)]):
        is_code = values == code
        other_values = np.unique(values[~is_code & ~np.isnan(values)])
        if len(other_values) >= _MIN_MEASURED_VALUE_COUNT and _is_isolated(code, int(is_code.sum()), other_values):
            raise InputError(
                t"{table.format_cell_location(column, int(is_code.argmax()))}: {code:g} looks like a code for 'no "
                t"value'. Set {Option('missing', {column: int(code)}, 'open_table')} if it is one, or correct the cell."
            )


def _is_isolated(code: float, code_count: int, sorted_values: FloatArray) -> bool:
    if code > 0:
        return bool(code > _MIN_CODE_RATIO * sorted_values[-1])
    # Whole numbers that reach down to 0, such as a signal level in dB, can continue to -1.
    is_fractional = (sorted_values % 1 != 0).any()
    return bool(sorted_values[0] >= 0 and code_count > 1 and (is_fractional or sorted_values[0] > 1))


def _check_no_formatted_numbers(table: Table, column: str, codes: IntArray, levels: Sequence[str]) -> None:
    """Refuse numbers with a currency sign or an unknown unit, which would otherwise become unrelated categories."""
    number_codes = [code for code, level in enumerate(levels) if _FORMATTED_NUMBER.fullmatch(level)]
    unparsed_codes = [code for code in number_codes if parse_number(levels[code]) is None]
    if unparsed_codes and len(number_codes) > max(_MAX_NUMBER_LIKE_LEVEL_COUNT, len(levels) / 2):
        location = table.format_cell_location(column, int(np.argmax(codes == unparsed_codes[0])))
        raise InputError(
            t"{location}: {levels[unparsed_codes[0]]!r} is not a plain number. Leave only the numbers in this column, "
            t"or set {Option('categorical', [column])} if it holds labels."
        )


def _resolve_feature(table: Table, name: str, features: Sequence[str], parameter: str) -> str:
    column = table.resolve_column(name)
    if column not in features:
        raise InputError(
            t"{Option(parameter)} names {column!r}, which is not a feature. Add it to {Option('features')}."
        )
    return column


def _parse_direction(name: str, direction: int | str) -> int:
    sign = _DIRECTION_SIGNS.get(str(direction).casefold())
    if sign is None:
        raise InputError(
            t"The direction must be up or down, as in {Option('monotone', {name: 'up'})}, not {direction!r}."
        )
    return sign
