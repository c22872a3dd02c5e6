"""The classes of the trials, from labels or from ratings on any scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list, format_number
from qoelab.core.identifiers import build_natural_sort_key, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.answers import infer_label_scales, parse_label_option, read_answer_values, sort_known_labels
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.numbers import is_missing
from qoelab.core.tables.roles import Role, resolve_role_column
from qoelab.core.tables.scales import Scale, format_scale, is_standard_scale, resolve_scale
from qoelab.core.tables.table import Table
from qoelab.physio._notes import note_class_ranges
from qoelab.physio._options import TargetOptions

MAX_CLASS_COUNT = 12

_LABEL = Role("label", ("label", "class", "trial type"))
_RATING = Role(
    "score",
    (
        *("score", "vote", "rating", "opinion score", "opinion", "raw score"),
        *("quality rating", "quality score", "acr", "os"),
    ),
)

_BIN_NAMES = ("low", "middle", "high")
_LABEL_RANKS = {"low": 0, "mid": 1, "middle": 1, "medium": 1, "high": 2}


@dataclass(frozen=True, eq=False)
class Factor:
    """One target column, as classes."""

    name: str
    classes: tuple[str, ...]
    class_indices: IntArray  #: of each row; -1 where it has no rating


def read_factors(
    table: Table,
    options: TargetOptions,
    notes: list[str],
    *,
    labels_are_markers: bool = False,
    stimulus_ids: IntArray | None = None,
) -> list[Factor]:
    """Read the target columns, by default the label or else the rating. What is assumed is appended to `notes`.

    `stimulus_ids` identify the rows whose ratings should agree, which reveals a missing-value code.
    """
    columns = _resolve_target_columns(table, options)
    edges = options.edges
    if edges is not None and not (len(edges) in (1, 2) and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
        raise InputError(
            t"{Option('edges')} must be the highest low rating and the highest middle rating, as in "
            t"{Option('edges', [3, 6])}, not {edges!r}."
        )
    table = apply_missing_codes(table, columns)
    if labels_are_markers and not (edges or options.scale):
        return [_read_labels(table, column) for column in columns]
    return [_read_factor(table, column, options, stimulus_ids, notes) for column in columns]


def _resolve_target_columns(table: Table, options: TargetOptions) -> list[str]:
    if options.target:
        columns = list(dict.fromkeys(map(table.resolve_column, parse_name_list(options.target))))
    else:
        roles = (_RATING, _LABEL) if options.edges or options.scale else (_LABEL, _RATING)
        columns = [column for role in roles if (column := resolve_role_column(table, role))][:1]
    if not columns:
        raise InputError(
            t"{table.source} has no column 'label' or 'rating'; it has {format_list(table.columns, max_items=20)}. "
            t"Name the ratings with {Option('target')}. For recordings without a table, name the markers with "
            t"{Option('events')}."
        )
    return columns


def _read_factor(
    table: Table, column: str, options: TargetOptions, stimulus_ids: IntArray | None, notes: list[str]
) -> Factor:
    label_values: Mapping[str, float] = parse_label_option(options.labels)
    scale = options.scale
    if table.get_column_kind(column) == "text":
        labels = [label for label in table.factorize_column(column)[1] if not is_missing(label)]
        is_rating_scale = len(labels) > len(_BIN_NAMES) and sort_known_labels(labels)
        if not (label_values or options.edges or is_rating_scale):
            return _read_labels(table, column)
        label_values = infer_label_scales(table, [column], dict(label_values), notes).get(column, label_values)
        if label_values and not scale:
            scale = (min(label_values.values()), max(label_values.values()))
    ratings = read_answer_values(table, column, label_values)
    table.check_no_sentinel(column, ratings)
    is_rated = ~np.isnan(ratings)
    distinct_ratings = np.unique(ratings[is_rated])
    needs_bins = len(distinct_ratings) > len(_BIN_NAMES) or options.edges is not None or scale is not None
    if not (needs_bins and is_rated.any()):
        classes = tuple(format_number(rating, 6) for rating in distinct_ratings)
        return Factor(column, classes, np.where(is_rated, np.searchsorted(distinct_ratings, ratings), -1))
    resolved_scale = _resolve_rating_scale(table, column, ratings, scale, options.edges, stimulus_ids)
    return _bin_ratings(column, ratings, resolved_scale, options.edges, notes)


def _read_labels(table: Table, column: str) -> Factor:
    """Read each distinct label as a class."""
    codes, labels = table.factorize_column(column)
    present_labels = [label for label in labels if not is_missing(label)]
    classes = sort_known_labels(present_labels) or sorted(present_labels, key=_build_label_sort_key)
    indices_by_label = {label: index for index, label in enumerate(classes)}
    # The code -1 of an empty cell selects the last element.
    class_indices = np.array([*(indices_by_label.get(label, -1) for label in labels), -1])[codes]
    class_sizes = np.bincount(class_indices[class_indices >= 0], minlength=len(classes))
    has_misspelled_label = len(classes) > 2 and class_sizes.min() == 1
    if len(classes) > MAX_CLASS_COUNT or has_misspelled_label:
        rarest = int(class_sizes.argmin())
        location = table.format_cell_location(column, int(np.argmax(class_indices == rarest)))
        raise InputError(
            t"{location}: {classes[rarest]!r} would be a class of size {class_sizes[rarest]}, among {len(classes)} "
            t"classes (the limit is {MAX_CLASS_COUNT}). Correct the cell, or order the labels with {Option('labels')}."
        )
    return Factor(column, tuple(classes), class_indices)


def _build_label_sort_key(label: str) -> tuple[int, list[str | float]]:
    return _LABEL_RANKS.get(label.casefold(), len(_BIN_NAMES)), build_natural_sort_key(label)


def _resolve_rating_scale(
    table: Table,
    column: str,
    ratings: FloatArray,
    explicit_scale: Scale | None,
    edges: Sequence[float] | None,
    stimulus_ids: IntArray | None,
) -> Scale:
    rows = np.flatnonzero(~np.isnan(ratings))
    values = ratings[rows]
    group_ids = None if stimulus_ids is None else stimulus_ids[rows]
    cells = (rows, np.zeros_like(rows))
    scale = resolve_scale(table, [column], values, explicit_scale, cells=cells, group_ids=group_ids)
    are_integers = not (values % 1).any()
    if not (explicit_scale or edges or is_standard_scale(scale, exactly=are_integers)):
        raise InputError(
            t"{table.source}, column {column!r}: ratings from {values.min():g} to {values.max():g} are on no standard "
            t"scale. Set {Option('scale')} or {Option('edges')}; or {Option('missing', function='open_table')}, if "
            t"one of those values is a missing-value code."
        )
    return scale


def _bin_ratings(
    column: str, ratings: FloatArray, scale: Scale, edges: Sequence[float] | None, notes: list[str]
) -> Factor:
    """Bin `ratings` at `edges`, by default into the thirds of `scale`."""
    low, high = scale
    third = (high - low) / 3 * (1 - 1e-9)  # a rating exactly on a boundary is in the middle class
    bin_edges = edges or [low + third, high - third]
    class_indices = np.where(np.isnan(ratings), -1, np.searchsorted(bin_edges, ratings))
    classes = _BIN_NAMES if len(bin_edges) == 2 else (_BIN_NAMES[0], _BIN_NAMES[-1])
    ratings_by_class = {name: ratings[class_indices == index] for index, name in enumerate(classes)}
    ranges = tuple(
        (name, float(values.min()), float(values.max())) for name, values in ratings_by_class.items() if len(values)
    )
    notes.append(note_class_ranges(factors=[(column, format_scale(scale), ranges)]))
    return Factor(column, classes, class_indices)
