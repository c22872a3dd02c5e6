"""Reading the columns that group the votes: the groups of a comparison, and the factors of a model."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.tables.roles import (
    CONTENT,
    Role,
    factorize_required_column,
    find_columns_by_role,
    resolve_role_column,
    sort_levels,
)
from qoelab.ratings._algorithms.groups import combine_ids
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._readers import names
from qoelab.ratings._readers.stimuli import factorize_key_columns
from qoelab.ratings._readers.votes import RatingData

MAX_LEVEL_COUNT = 100

#: Wider tables are not searched for confounding columns.
_MAX_SEARCHED_COLUMN_COUNT = 100
#: A column with fewer rows per level is a measurement of each trial, not a setting.
_MIN_ROWS_PER_LEVEL = 4

_BIT_RATE = Role(
    "against",
    ("bitrate", "bit rate", "rate", "kbps", "mbps", "bpp"),
    ignored_words=frozenset({"kbps", "mbps", "target"}),
)
_CODEC = Role("series", ("codec", "encoder", "system", "algorithm"), ignored_words=frozenset({"video", "audio"}))


@dataclass(frozen=True)
class CurveAxes:
    """The columns of the stimuli that the scores are plotted by."""

    against: str
    series: str | None
    content: str | None


@dataclass(frozen=True, eq=False)
class Covariate:
    """A numeric column, standardized over the votes."""

    values: FloatArray
    mean: float
    sd: float


@dataclass(frozen=True, eq=False)
class Factor:
    """The level of each vote, and the names of the levels."""

    level_ids: IntArray
    level_names: list[str]


def read_factor(data: RatingData, column: str) -> Factor:
    """Read `column` as a factor, with numeric levels in ascending order."""
    row_level_ids, level_names = sort_levels(data.table, column, *data.table.factorize_column(column))
    if not 2 <= len(level_names) <= MAX_LEVEL_COUNT:
        raise InputError(
            t"{data.table.source}, column {column!r}: a factor must have 2 to {MAX_LEVEL_COUNT} levels, not "
            t"{len(level_names):,}. Remove it from {Option('factors')}."
        )
    return Factor(row_level_ids[data.row_indices], level_names)


def read_covariate(data: RatingData, column: str) -> Covariate:
    """Read `column` as numbers, one per vote."""
    values = data.table.read_numbers(column)[data.row_indices]
    if np.isnan(values).any():
        location = data.table.format_cell_location(column, int(data.row_indices[np.isnan(values).argmax()]))
        raise InputError(f"{location}: the covariate is missing. Enter a number, or empty the cell to drop the row.")
    if not np.ptp(values):
        raise InputError(
            t"{data.table.source}, column {column!r}: every value is {values[0]:g}. Remove it from "
            t"{Option('covariates')}."
        )
    mean = float(values.mean())
    sd = float(values.std())
    return Covariate((values - mean) / sd, mean, sd)


def find_curve_axes(
    data: RatingData, stimuli: pd.DataFrame, against: str | None, series: str | None, content: str | None
) -> CurveAxes | None:
    """Resolve the options of `scores` among the columns of `stimuli`. Return None if there is nothing to plot."""
    descriptors = [column for column in data.stimuli.columns[1:] if column in stimuli]

    def resolve_descriptor(role: Role, name: str | None) -> str | None:
        if name is None:
            return next((column for column in find_columns_by_role(data.table, role) if column in descriptors), None)
        column = resolve_role_column(data.table, role, name)
        if column is not None and column not in descriptors:
            raise InputError(
                t"{data.table.source}: {column!r} does not have one value per stimulus. Set {Option(role.name)} to "
                t"{format_list(descriptors, conjunction='or') or 'a column that does'}."
            )
        return column

    against_column = resolve_descriptor(_BIT_RATE, against)
    series_column = resolve_descriptor(_CODEC, series)
    if against_column is None or stimuli[against_column].nunique() < 2:
        return None
    content_column = resolve_role_column(data.table, CONTENT, content)
    has_facets = content_column in descriptors and content_column not in (against_column, series_column)
    return CurveAxes(
        against=against_column,
        series=None if series_column == against_column else series_column,
        content=content_column if has_facets else None,
    )


def read_random_groups(data: RatingData, content: str | None, factors: list[str]) -> dict[str, IntArray]:
    """Read the subject and the content of each vote, where the table has them and they are not among `factors`."""
    group_ids = {"subject": data.votes.subject_ids} if len(data.subject_names) > 1 else {}
    content_column = resolve_role_column(data.table, CONTENT, content)
    if content_column is not None and content_column not in factors:
        group_ids["content"] = factorize_required_column(data.table, content_column, "content")[0][data.row_indices]
    return group_ids


def regroup_votes(data: RatingData, columns: list[str]) -> tuple[Votes, list[str]]:
    """Return the votes with each combination of values in `columns` as a stimulus, and the names of those."""
    row_group_ids, group_names = factorize_key_columns(data.table, columns, "by")
    votes = replace(data.votes, stimulus_ids=row_group_ids[data.row_indices], stimulus_count=len(group_names))
    return votes, group_names


def find_unbalanced_columns(data: RatingData, grouped_votes: Votes, group_columns: list[str]) -> list[str]:
    """Find the columns, such as the content or the bit rate, with levels that some groups share and others lack."""
    table = data.table
    if len(table.columns) > _MAX_SEARCHED_COLUMN_COUNT:
        return []
    excluded_columns = {*group_columns, *data.layout.score_columns, data.layout.subject_column, *table.metadata_columns}
    content_columns = find_columns_by_role(table, CONTENT)
    group_count = grouped_votes.stimulus_count
    unbalanced_columns = []
    for column in table.columns:
        if column in excluded_columns or names.is_presentation_name(column):
            continue
        level_ids, levels = table.factorize_column(column)
        if not 1 < len(levels) <= len(table) / _MIN_ROWS_PER_LEVEL:
            continue
        combination_count = combine_ids(grouped_votes.stimulus_ids, level_ids[data.row_indices] + 1).max() + 1
        is_nested_setting = combination_count == len(levels) and column not in content_columns
        if group_count < combination_count < group_count * len(levels) and not is_nested_setting:
            unbalanced_columns.append(column)
    return unbalanced_columns
