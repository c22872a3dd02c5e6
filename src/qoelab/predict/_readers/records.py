"""Rows to score that are in memory. If their names and cells are plain, they are converted without building a table."""

import math
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.tables.cells import format_cell, is_numeric_dtype, replace_surrogates
from qoelab.core.tables.limits import check_size
from qoelab.core.tables.names import normalize_column_name
from qoelab.core.tables.numbers import parse_number
from qoelab.core.tables.read import TableSource
from qoelab.predict._algorithms.features import MAX_MAGNITUDE, Feature

#: A table, a row of a DataFrame, a dict of scalars or of columns, or a list of dicts.
type RowSource = TableSource | pd.Series | Mapping[str, Any] | Sequence[Mapping[str, Any]]
type Record = dict[str, Any]

#: The name that `open_table` gives to a DataFrame.
FRAME_SOURCE = "the table"

#: Beyond these, the conversion of whole columns is faster than that of each cell.
_MAX_RECORD_COUNT = 200
_MAX_FRAME_CELL_COUNT = 500
_NUMBER_TYPES = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_BOOLEAN_TYPES = frozenset({bool, np.bool_})
#: A larger integer would be formatted in another way if its column were converted to floats.
_MAX_INTEGER_LABEL = 2**53
_CACHED_HEADER_COUNT = 64


class PlainRows(NamedTuple):
    """A feature matrix, and a copy of its source that later changes by the caller do not affect."""

    X: FloatArray
    source: RowSource


def read_plain_rows(source: RowSource, features: Sequence[Feature]) -> PlainRows | None:
    """Compute what `read_feature_matrix` would. Return None if a name or a cell needs its rules or its errors."""
    if isinstance(source, pd.DataFrame):
        X = _convert_frame(source, features)
        return None if X is None else PlainRows(X, source.copy(deep=False))
    records = _copy_records(source, features)
    if records is None:
        frame = convert_to_table_source(source, features)
        return read_plain_rows(frame, features) if isinstance(frame, pd.DataFrame) else None
    X = _convert_records(records, features)
    return None if X is None else PlainRows(X, records)


def label_rows(result: pd.DataFrame, source: object) -> None:
    """Give `result` the index of `source`, if that is a DataFrame, so that assigning a column aligns the rows."""
    if isinstance(source, pd.DataFrame):
        # A named level is a column of the table too, and pandas refuses to sort or group by an ambiguous name.
        result.index = source.index.take(result["row"].to_numpy() - 1).set_names([None] * source.index.nlevels)


def _convert_frame(frame: pd.DataFrame, features: Sequence[Feature]) -> FloatArray | None:
    names = frame.columns.tolist()
    if frame.empty or not _has_plain_names(tuple(names)) or any(name is not None for name in frame.index.names):
        return None
    check_size(FRAME_SOURCE, *frame.shape)
    if frame.size <= _MAX_FRAME_CELL_COUNT:
        rows = frame.to_numpy(dtype=object).tolist()
        return _convert_records([dict(zip(names, row, strict=True)) for row in rows], features)
    X = np.empty((len(frame), len(features)), order="F")
    for index, feature in enumerate(features):
        values = _convert_column(frame[feature.name], feature) if feature.name in names else None
        if values is None:
            return None
        X[:, index] = values
    return X


def _convert_column(column: pd.Series, feature: Feature) -> FloatArray | None:
    if feature.levels and isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
        codes, labels = column.array.factorize()
        level_indices = [_convert_cell(label, feature) for label in labels.tolist()]
        # An empty cell has the code -1, which selects the last element.
        return None if None in level_indices else np.array([*level_indices, np.nan]).take(codes)
    if feature.levels or not is_numeric_dtype(column):
        return None
    values = column.to_numpy(dtype=float)
    extremes = (np.fmin.reduce(values), np.fmax.reduce(values))
    return None if any(_convert_cell(extreme, feature) is None for extreme in extremes) else values


def _copy_records(source: RowSource, features: Sequence[Feature]) -> list[Record] | None:
    """Copy a few rows of Python objects as one dict each. Return None for any other source."""
    if isinstance(source, pd.Series):
        return [dict(zip(map(str, source.index), source.tolist(), strict=True))]
    if isinstance(source, Mapping):
        if _is_single_row(source, features):
            return [dict(source)]
        if not all(isinstance(column, list) for column in source.values()):
            return None
        lengths = set(map(len, source.values()))
        if len(lengths) > 1 or max(lengths) > _MAX_RECORD_COUNT:
            return None
        return [dict(zip(source, row, strict=True)) for row in zip(*source.values(), strict=True)]
    if isinstance(source, list | tuple) and len(source) <= _MAX_RECORD_COUNT:
        return [dict(row) for row in source] if all(isinstance(row, Mapping) for row in source) else None
    return None


def _convert_records(records: list[Record], features: Sequence[Feature]) -> FloatArray | None:
    if not records or not all(_has_plain_names(tuple(record)) for record in records):
        return None
    X = np.empty((len(records), len(features)))
    for index, record in enumerate(records):
        values = [_convert_cell(record[f.name], f) if f.name in record else None for f in features]
        if None in values:
            return None
        X[index] = values
    return X


def convert_to_table_source(source: RowSource, features: Sequence[Feature]) -> TableSource:
    """Convert a Series, a dict or a list of dicts to a DataFrame, and return any other source as it is."""
    if isinstance(source, pd.Series):
        return _build_frame([source.to_dict()])
    if isinstance(source, Mapping):
        return _build_frame([source]) if _is_single_row(source, features) else _convert_columns(source)
    if not isinstance(source, list | tuple):
        return source  # type: ignore[return-value]  # open_table refuses any other sequence
    for number, row in enumerate(source, start=1):
        if not isinstance(row, Mapping):
            raise InputError(f"the table, row {number}: a list of rows must contain dicts, not {type(row).__name__}.")
    frame = _build_frame(source)
    feature_names = _match_inconsistent_keys(frame.columns.tolist(), features)
    return _build_frame([_rename_keys(row, feature_names) for row in source]) if feature_names else frame


def _build_frame(rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    try:
        return pd.DataFrame([row if isinstance(row, dict) else dict(row) for row in rows])
    except UnicodeEncodeError:  # JSON can hold a lone surrogate, and an Arrow string cannot
        return pd.DataFrame([{_sanitize_text(key): _sanitize_text(cell) for key, cell in row.items()} for row in rows])


def _sanitize_text(cell: object) -> object:
    return replace_surrogates(cell) if isinstance(cell, str) else cell


def _match_inconsistent_keys(keys: Sequence[object], features: Sequence[Feature]) -> dict[object, str]:
    """Map `keys` to the name of their feature, for the features that they spell in several ways."""
    names = {feature.name for feature in features}
    keys_by_normalized_name: dict[str, list[object]] = {}
    for key in keys:
        keys_by_normalized_name.setdefault(normalize_column_name(str(key)), []).append(key)
    feature_names: dict[object, str] = {}
    for feature in features:
        spellings = keys_by_normalized_name.get(normalize_column_name(feature.name), [])
        if len(spellings) > 1:
            feature_names |= {key: feature.name for key in spellings if key not in names}
    return feature_names


def _rename_keys(row: Mapping[str, Any], feature_names: Mapping[object, str]) -> Record:
    """Rename each key that is the only spelling of its feature in `row`."""
    names = [feature_names.get(key, key) for key in row]
    return {name if names.count(name) == 1 else key: row[key] for key, name in zip(row, names, strict=True)}


def _is_single_row(source: Mapping[str, Any], features: Sequence[Feature]) -> bool:
    """Test whether no feature is a collection. Other keys of a row may have any value."""
    collection_names = [name for name, value in source.items() if _is_collection(value)]
    if not collection_names:
        return True
    collection_keys = {normalize_column_name(str(name)) for name in collection_names}
    return not any(normalize_column_name(feature.name) in collection_keys for feature in features)


def _is_collection(value: object) -> bool:
    return type(value) not in _NUMBER_TYPES and pd.api.types.is_list_like(value)


def _convert_columns(columns: Mapping[str, Any]) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(dict(columns))
    except (ValueError, TypeError) as error:
        sizes = {
            name: len(column)
            for name, column in columns.items()
            if hasattr(column, "__len__") and _is_collection(column)
        }
        first_name, first_size = next(iter(sizes.items()), ("", 0))
        for name, size in sizes.items():
            if size != first_size:
                raise InputError(
                    f"the table: column {name!r} has the length {size}, and {first_name!r} has {first_size}. "
                    "Give each column one value for each row."
                ) from None
        raise InputError(f"the table: each column must be a scalar or a one-dimensional sequence ({error}).") from None
    _check_indexed_columns(columns, len(frame))
    return frame


def _check_indexed_columns(columns: Mapping[str, Any], row_count: int) -> None:
    """Refuse a nested dict among scalars, and Series that pandas has padded to the union of their indexes."""
    has_scalars = not all(map(_is_collection, columns.values()))
    for name, column in columns.items():
        if isinstance(column, Mapping) and has_scalars:
            raise InputError(f"the table: the value of {name!r} is a dict. Give a number, a label or a list of them.")
        if isinstance(column, pd.Series) and len(column) != row_count:
            raise InputError(
                f"the table: the index of the Series {name!r} differs from that of another column. "
                "Give all columns the same index, or pass arrays."
            )


@lru_cache(_CACHED_HEADER_COUNT)
def _has_plain_names(names: tuple[object, ...]) -> bool:
    """Test whether `names` differ, and a table would keep them as they are."""
    return len(set(names)) == len(names) and all(
        isinstance(name, str) and name == " ".join(unicodedata.normalize("NFC", name).split()) for name in names
    )


def _convert_cell(cell: Any, feature: Feature) -> float | None:
    cell_type = type(cell)
    if cell is None or (cell_type in _NUMBER_TYPES and cell != cell):
        return math.nan
    if feature.levels:
        is_exact_number = cell_type in (int, np.int64, float) and abs(cell) < _MAX_INTEGER_LABEL
        is_label = isinstance(cell, str) or cell_type in _BOOLEAN_TYPES or is_exact_number
        return feature.find_level(format_cell(cell)) if is_label else None
    if cell_type in _BOOLEAN_TYPES:
        return float(cell) if feature.accepts_booleans else None
    if cell_type is str:
        number = parse_number(cell)
        if number is None or number.unit or number.ambiguous_mark:
            return None
        return _convert_cell(number.value, feature)
    if cell_type not in _NUMBER_TYPES or abs(cell) > MAX_MAGNITUDE or cell < 0 <= feature.low:
        return None
    return float(cell)
