"""Reading of the metrics, the ratings and their confidence intervals for ITU-T P.1401."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count, format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import compute_t_critical_value
from qoelab.core.tables.roles import CONTENT, Role, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.predict import _notes
from qoelab.predict._options import Names
from qoelab.predict._readers.columns import Exclusion, find_suspect_columns
from qoelab.predict._readers.features import read_measured_column, read_numeric_column

MAX_SCORE_COUNT = 100

_CI = Role("ci", ("ci", "ci95", "mos ci", "mos ci95", "ci mos", "95 ci", "confidence interval"))
_SD = Role("sd", ("sd", "std", "stdev", "mos sd", "mos std", "sd mos", "std mos"))
_VOTE_COUNT = Role("n", ("n", "votes", "n votes", "num votes", "n ratings", "n subjects"))
#: A table with these columns comes from `qoelab.ratings`, whose ``score`` and ``mos`` estimate the same quantity.
_RATINGS_COLUMNS = frozenset({"score", "mos", "ci_low", "sd"})
#: Columns that must not be features, but may be compared with the target.
_COMPARABLE_EXCLUSIONS = (Exclusion.PREDICTION, Exclusion.OPINION, Exclusion.COPY)
#: The confidence interval of a correlation needs more rows than this.
_FISHER_OFFSET = 3


@dataclass(frozen=True, eq=False)
class ValidationData:
    """The ratings, and the value of each score for the same rows."""

    y: FloatArray
    scores: Mapping[str, FloatArray]
    scale: tuple[float, float]
    units: Mapping[str, str]
    contents: pd.Series | None


def read_contents(table: Table, content: str | None) -> pd.Series | None:
    """Read the content of each row, if `table` has such a column."""
    column = resolve_role_column(table, CONTENT, content)
    return None if column is None else table.read_text(column)


def read_scores(table: Table, target_column: str, y: FloatArray, scores: Names | None) -> dict[str, FloatArray]:
    """Read the columns `scores`, or by default every numeric column that could be a metric or a prediction."""
    if scores is not None:
        columns = [table.resolve_column(name) for name in parse_name_list(scores)]
        if target_column in columns:
            raise InputError(
                t"{target_column!r} is the target, so it cannot be a score. Omit it from {Option('scores')}."
            )
        return {column: read_measured_column(table, column) for column in columns}
    ignored_columns = {target_column, *(_RATINGS_COLUMNS if set(table.columns) >= _RATINGS_COLUMNS else ())}
    columns = [
        name for name in table.columns if name not in ignored_columns and table.get_column_kind(name) == "number"
    ]
    exclusions = find_suspect_columns(table, target_column, y, columns)
    candidates = [name for name in columns if name not in exclusions or exclusions[name] in _COMPARABLE_EXCLUSIONS]
    values = {name: read_measured_column(table, name) for name in candidates}
    return {name: x for name, x in values.items() if pd.Series(x).nunique() > 1}


def select_complete_rows(
    table: Table, y: FloatArray, scores: Mapping[str, FloatArray], parameter_count: int, notes: list[str]
) -> tuple[Table, FloatArray, dict[str, FloatArray]]:
    """Select the rows that have every score, so that all scores are evaluated on the same stimuli."""
    if not 0 < len(scores) <= MAX_SCORE_COUNT:
        raise InputError(
            t"{table.source}: name from 1 to {MAX_SCORE_COUNT} columns of metrics or predictions with "
            t"{Option('scores')}."
        )
    is_complete = ~np.isnan(np.sum(list(scores.values()), axis=0))
    incomplete_scores = [name for name, x in scores.items() if np.isnan(x).any()]
    if is_complete.sum() <= max(parameter_count, _FISHER_OFFSET) or np.ptp(y[is_complete]) == 0:
        raise InputError(
            t"{table.source} has {format_count(is_complete.sum(), 'row')} with every score, too few to fit and "
            t"evaluate a mapping. Add rows, or omit {format_list(incomplete_scores, conjunction='or')} from "
            t"{Option('scores')}."
        )
    if incomplete_scores:
        notes.append(_notes.note_excluded_rows(columns=incomplete_scores, rows=table.rows[~is_complete].tolist()))
    complete_scores = {name: x[is_complete] for name, x in scores.items()}
    for name, x in complete_scores.items():
        if np.ptp(x) == 0:
            raise InputError(
                t"{table.source}: {name!r} is the same in every row, so it predicts nothing. Omit it from "
                t"{Option('scores')}."
            )
    return table.take(is_complete), y[is_complete], complete_scores


def read_half_widths(table: Table, ci: str | None, target_range: float, notes: list[str]) -> FloatArray | None:
    """Read the half-width of each rating's 95 % confidence interval; None if the table has none or `ci` is "none"."""
    column = resolve_role_column(table, _CI, ci)
    if column is not None:
        half_widths = read_numeric_column(table, column)
    elif ci is not None:
        return None
    elif derived := _derive_half_widths(table, notes):
        column, half_widths = derived
    else:
        notes.append(_notes.note_no_intervals())
        return None
    if (half_widths < 0).any():
        location = table.format_cell_location(column, int((half_widths < 0).argmax()))
        raise InputError(
            t"{location}: the half-width of an interval cannot be negative. Correct it, or set {Option('ci', 'none')}."
        )
    if np.mean(half_widths > target_range / 2) > 0.5:
        raise InputError(
            t"{table.source}: {column!r} is too large to be the half-width of an interval, such as the 0.2 of "
            t"3.5 +- 0.2. Name that column with {Option('ci')}, call the two limits ci_low and ci_high, or set "
            t"{Option('ci', 'none')}."
        )
    if np.isnan(half_widths).any():
        notes.append(_notes.note_missing_intervals(rows=table.rows[np.isnan(half_widths)].tolist()))
    return np.nan_to_num(half_widths)


def _derive_half_widths(table: Table, notes: list[str]) -> tuple[str, FloatArray] | None:
    """Compute the half-widths from the limits, or from the SD and the number of votes; also return a source column."""
    low_column = table.find_column("ci_low")
    high_column = table.find_column("ci_high")
    if low_column and high_column:
        return high_column, (read_numeric_column(table, high_column) - read_numeric_column(table, low_column)) / 2
    sd_column = resolve_role_column(table, _SD)
    count_column = resolve_role_column(table, _VOTE_COUNT)
    if not (sd_column and count_column):
        return None
    notes.append(_notes.note_derived_intervals(sd_column=sd_column, count_column=count_column))
    vote_counts = np.maximum(read_numeric_column(table, count_column), 1)
    sds = read_numeric_column(table, sd_column)
    return sd_column, compute_t_critical_value(vote_counts - 1) * sds / np.sqrt(vote_counts)
