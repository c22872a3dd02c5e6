"""Selection of the columns that hold the votes."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import compute_pearson
from qoelab.core.tables.answers import sort_known_labels
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.roles import STIMULUS, check_role_not_empty, find_columns_by_role, find_key_columns
from qoelab.core.tables.table import Table
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.column_scales import find_columns_off_scale, find_row_numbers, is_histogram
from qoelab.ratings._options import ColumnNames
from qoelab.ratings._readers import names

_MAX_LISTED_COLUMNS = 20
#: A text column with more distinct values is not a scale of labels.
_MAX_LABEL_COUNT = 20
#: Columns whose names differ only in a number are the votes if there are this many, and this fraction of all.
_MIN_SERIES_LENGTH = 3
_MIN_SERIES_FRACTION = 0.6
#: A column outside the series that correlates more with it may be a subject with a name of another form.
_MAX_DESCRIPTOR_CORRELATION = 0.5


@dataclass(frozen=True)
class ColumnSearch:
    """What is known about a table before its vote columns are found."""

    table: Table
    subject_column: str | None
    rows_are_subjects: bool  #: if the table turns out to be wide
    label_values: Mapping[str, float]
    reserved_columns: Collection[str]  #: those that the caller named for another role


def has_subject_rows(table: Table) -> bool:
    """Return whether `table` is a survey's export, with a row per subject although no column names them."""
    if table.metadata.get("row_unit") == "subject":
        return True
    if sum(map(names.is_media_file_name, table.columns)) > 1:
        return True
    if find_columns_by_role(table, STIMULUS) or find_columns_by_role(table, names.SCORE):
        return False
    subject_heading_count = sum(names.is_subject_pattern(names.get_name_pattern(column)) for column in table.columns)
    return 2 * subject_heading_count < len(table.columns) and any(map(names.is_personal_name, table.columns))


def resolve_named_columns(table: Table, score: ColumnNames) -> list[str]:
    """Resolve the `score` option, in which ``*`` matches any text."""
    is_one_column = isinstance(score, str) and table.has_column(score) and "*" not in score
    columns = []
    for name in [str(score)] if is_one_column else parse_name_list(score):
        matches = [
            column for column in table.columns if "*" in name and fnmatchcase(column.casefold(), name.casefold())
        ]
        columns += matches or [table.resolve_column(name)]
    if not columns:
        raise InputError(t"{Option('score')} is empty. Name at least one column.")
    return list(dict.fromkeys(columns))


def infer_vote_columns(search: ColumnSearch, notes: list[str]) -> list[str]:
    """Find the one vote column of a long table, or all those of a wide one."""
    if columns := _find_columns_by_name(search):
        return columns
    check_role_not_empty(search.table, names.SCORE)
    columns, ignored_columns = _find_columns_by_values(search)
    _check_inferred_columns(search, columns)
    if ignored_columns:
        notes.append(_notes.note_ignored_columns(columns=ignored_columns))
    if not search.rows_are_subjects:
        has_subject_headings = all(map(names.is_subject_pattern, set(map(names.get_name_pattern, columns))))
        if not (has_subject_headings and find_columns_by_role(search.table, STIMULUS)):
            notes.append(_notes.note_rows_are_stimuli(columns=columns))
    return columns


def _find_columns_by_name(search: ColumnSearch) -> list[str]:
    """Find the column that a format declares or that is named after votes, and any that repeat its heading."""
    table = search.table
    if "score" in table.roles:
        return [table.roles["score"]]
    candidates = [column for column in find_columns_by_role(table, names.SCORE) if not names.is_identifier_name(column)]
    if not candidates and search.subject_column:
        candidates = table.get_columns_by_key("mos")
    confirmed = [
        column for column in candidates if table.get_column_kind(column) == "number" or _has_labels(search, column)
    ]
    if any(not table.read_text(column).equals(table.read_text(confirmed[0])) for column in confirmed[1:]):
        raise InputError(
            t"{table.source}: the votes could be in {format_list(map(repr, confirmed), conjunction='or')}. Choose one, "
            t"as in {Option('score', confirmed[0])}."
        )
    # Unknown words lead to an error that asks for their order. Under "os", though, they are operating systems.
    candidates = confirmed or [column for column in candidates if normalize_name(column) != "os"]
    if candidates and candidates[0] in table.repeated:
        return [column for column in table.columns if names.get_heading(column) == candidates[0]]
    return candidates[:1]


def _has_labels(search: ColumnSearch, column: str) -> bool:
    """Return whether most distinct values of `column` are labels of a rating scale."""
    labels = search.table.factorize_column(column)[1]
    if not 0 < len(labels) < _MAX_LABEL_COUNT:
        return False
    stated_labels = set(map(normalize_name, search.label_values))
    known_count = sum(
        normalize_name(label) in stated_labels or bool(sort_known_labels([label])) or label[0].isdecimal()
        for label in labels
    )
    return 2 * known_count > len(labels)


def _find_columns_by_values(search: ColumnSearch) -> tuple[list[str], list[str]]:
    """Return the columns whose values look like votes, and the other numeric columns."""
    table = search.table
    candidates = _list_candidates(search)
    kinds = dict(zip(candidates, table.get_column_kinds(candidates), strict=True))
    numeric_columns = [column for column in candidates if kinds[column] == "number"]
    label_columns = [column for column in candidates if kinds[column] == "text" and _has_labels(search, column)]
    values = _read_numbers_leniently(table, numeric_columns)
    if len(label_columns) > len(numeric_columns):
        columns = label_columns
    else:
        is_attribute = np.array(
            [
                names.is_row_attribute_name(column, rows_are_subjects=search.rows_are_subjects)
                for column in numeric_columns
            ],
            dtype=bool,
        )
        is_vote = ~(is_attribute | find_row_numbers(values))
        is_vote[is_vote] = ~find_columns_off_scale(values[:, is_vote])
        columns = _compress_columns(numeric_columns, is_vote)

    if series := _find_numbered_series(columns, [column for column in candidates if kinds[column] != "empty"]):
        if search.subject_column is None:
            _check_unnumbered_columns(table, series, set(columns) - set(series), numeric_columns, values)
        columns = series
    selected_columns = set(columns)
    return columns, [column for column in numeric_columns if column not in selected_columns]


def _list_candidates(search: ColumnSearch) -> list[str]:
    """List the columns that have no other role, by option, by format or by name."""
    table = search.table
    excluded = {search.subject_column, *search.reserved_columns, *table.metadata_columns, *find_key_columns(table)}
    # Alone, "Max" is more likely a person than a statistic.
    if table.has_column("min") and table.has_column("max"):
        excluded.update(table.get_columns_by_key("min"), table.get_columns_by_key("max"))
    return [
        column
        for column in table.columns
        if column not in excluded and not names.is_summary_name(column) and not names.is_personal_name(column)
    ]


def _read_numbers_leniently(table: Table, columns: list[str]) -> FloatArray:
    """Read `columns` with NaN for a cell that is no number, which is an error only once its column is selected."""
    if not columns:
        return np.empty((len(table), 0))
    table = apply_missing_codes(table, columns)
    try:
        return table.read_number_block(columns)
    except InputError:
        texts = pd.concat([table.read_text(column) for column in columns]).str.replace(",", ".")
        values = np.asarray(pd.to_numeric(texts, errors="coerce"), dtype=np.float64)
        return np.where(np.isinf(values), np.nan, values).reshape(len(columns), -1).T


def _compress_columns(columns: list[str], is_selected: BoolArray) -> list[str]:
    return [column for column, selected in zip(columns, is_selected, strict=True) if selected]


def _find_numbered_series(columns: list[str], candidates: list[str]) -> list[str]:
    """If most of `columns` are named like ``user1``, ``user2``, return all `candidates` that are named so."""
    patterns = {column: names.get_name_pattern(column) for column in candidates}
    pattern_counts = Counter(patterns[column] for column in columns)
    if not pattern_counts:
        return []
    pattern, length = pattern_counts.most_common(1)[0]
    if length < max(_MIN_SERIES_LENGTH, _MIN_SERIES_FRACTION * len(columns)):
        return []
    series = [column for column in candidates if patterns[column].startswith(pattern)]
    # In a table without a header, a first column that does not look like votes names the rows.
    if pattern == "column0" and series[0] == candidates[0] and series[0] not in columns:
        return series[1:]
    return series


def _check_unnumbered_columns(
    table: Table, series: list[str], unnumbered_columns: set[str], numeric_columns: list[str], values: FloatArray
) -> None:
    """Raise `InputError` if one of `unnumbered_columns`, which are on the scale of `series`, behaves like a subject."""
    if not unnumbered_columns:
        return
    frame = pd.DataFrame(values, columns=numeric_columns)
    series_means = frame.filter(items=series).mean(axis=1)
    ambiguous_columns = []
    for column in filter(unnumbered_columns.__contains__, numeric_columns):
        pairs = pd.concat([frame[column], series_means], axis=1).dropna().to_numpy()
        if len(pairs) and (compute_pearson(pairs[:, 0], pairs[:, 1]) or 0) > _MAX_DESCRIPTOR_CORRELATION:
            ambiguous_columns.append(column)
    if ambiguous_columns:
        wildcard = re.split("[0-9]", series[0])[0] + "*"
        raise InputError(
            t"{table.source}: {format_list(ambiguous_columns)} may hold votes, or describe the stimuli. Name the vote "
            t"columns, as in {Option('score', [wildcard, ambiguous_columns[0]])}."
        )


def _check_inferred_columns(search: ColumnSearch, columns: list[str]) -> None:
    """Raise `InputError` unless `columns` can be the votes of a long or a wide table."""
    table = search.table
    if search.subject_column is None:
        is_plausible = len(columns) > 1 or (len(columns) == 1 and search.rows_are_subjects)
    else:
        subject_count = len(table.factorize_column(search.subject_column)[1])
        is_long = bool(find_columns_by_role(table, STIMULUS)) or len(table) > 2 * subject_count
        series_length = max(Counter(map(names.get_name_pattern, columns)).values(), default=0)
        is_plausible = len(columns) == 1 or series_length >= _MIN_SERIES_LENGTH or (bool(columns) and not is_long)
    if not is_plausible:
        has_means = search.subject_column is None and any(map(names.is_mean_name, table.columns))
        hint = "It holds means already, which validation and model fitting take as they are. " if has_means else ""
        raise InputError(
            t"{table.source}: the votes were not found. {hint}Set {Option('score')} to their column. The columns are "
            t"{format_list(map(repr, table.columns), max_items=_MAX_LISTED_COLUMNS)}."
        )
    if not 2 < len(columns) < _MAX_LABEL_COUNT:
        return
    if sort_known_labels(columns) or is_histogram(_read_numbers_leniently(table, columns)):
        raise InputError(
            t"{table.source}: {format_list(columns)} look like counts or shares of each answer. Give a row for each "
            t"stimulus and answer, with the columns stimulus, score and count. If they are votes, set "
            t"{Option('score', columns)}."
        )
