"""Reads paired comparisons in their common layouts: choices, winner and loser, or counts of wins."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, normalize_name, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.roles import (
    CONTENT,
    Role,
    factorize_required_column,
    find_columns_by_role,
    is_role_disabled,
    read_counts,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.scaling._algorithms.scale_model import Responses
from qoelab.scaling._notes import note_content_column, note_excluded_rows, note_item_name_responses
from qoelab.scaling._options import ResponseOptions
from qoelab.scaling._readers.columns import RESPONSE, find_paired_columns, resolve_response_column
from qoelab.scaling._readers.items import join_item_columns, resolve_item_columns
from qoelab.scaling._readers.matrix import stack_win_matrix
from qoelab.scaling._readers.responses import TIE_CODES, build_responses, drop_incomplete_rows, read_choices

WINNER = Role("winner", ("winner", "chosen", "preferred", "selected"))
LOSER = Role("loser", ("loser", "not chosen", "rejected", "not selected"))

#: The name of the only content of a table without contents.
POOLED_CONTENT = "all"

_WIN_COUNT_STEMS = ("wins", "win", "votes", "count", "n")
_WIN_AND_LOSS_NAMES = (("win", "loss"), ("wins", "losses"), ("won", "lost"))
_TIE_COLUMN_WORDS = frozenset({"tie", "ties", "tied", "draw", "draws", "equal", "same", "nopreference", "nodifference"})
_MEDIA_COLUMN_NAMES = ("clip", "video", "image", "picture", "stimulus")
#: Responses are item names, despite some that match no item, if this fraction matches and there are several names.
_MIN_ITEM_NAME_FRACTION = 0.9
_MIN_DISTINCT_ITEM_NAMES = 3


@dataclass(frozen=True, eq=False)
class PairTrials:
    """Paired comparisons. `item_ids` has the shape (trial_count, 2), and the items are in alphabetical order."""

    responses: Responses
    item_columns: list[str]
    item_ids: IntArray
    item_names: list[str]
    content_column: str | None
    content_ids: IntArray
    content_names: list[str]


def read_pair_trials(
    table: Table, items: str | Sequence[str] | None, content: str | None, options: ResponseOptions, notes: list[str]
) -> PairTrials:
    """Recognize the layout of `table`, and read its items, contents and responses."""
    table = stack_win_matrix(table, notes)
    paired_columns = find_paired_columns(table)
    outcome_columns = [*find_columns_by_role(table, WINNER)[:1], *find_columns_by_role(table, LOSER)[:1]]
    attribute_columns = {stem: pair for stem, pair in paired_columns.items() if stem not in _WIN_COUNT_STEMS}
    column_pairs = resolve_item_columns(table, items, attribute_columns, outcome_columns)
    table, item_columns = join_item_columns(table, column_pairs, notes)
    win_count_columns = _find_win_count_columns(table, paired_columns)
    has_response_column = options.response is not None or bool(find_columns_by_role(table, RESPONSE))
    if options.response is None and set(item_columns) == set(outcome_columns):
        item_columns = outcome_columns
        table = drop_incomplete_rows(table, item_columns, None, notes)
        responses = build_responses(table, _read_outcomes(table, options), options, notes)
    elif win_count_columns and not has_response_column:
        table = drop_incomplete_rows(table, item_columns, None, notes)
        table, responses = _read_win_counts(table, win_count_columns, options, notes)
    else:
        response_column = resolve_response_column(table, options.response, notes)
        table = drop_incomplete_rows(table, item_columns, response_column, notes, ties=options.list_ties())
        first_chosen = _read_item_choices(table, item_columns, response_column, options, notes)
        responses = build_responses(table, first_chosen, options, notes)
    item_ids, item_names = _read_sorted_items(table, item_columns)
    content_column = _resolve_content_column(table, content, item_columns, notes)
    if content_column is None:
        content_ids: IntArray = np.zeros(len(table), np.intp)
        content_names = [POOLED_CONTENT]
    else:
        content_ids, content_names = factorize_required_column(table, content_column, "content")
    return PairTrials(responses, item_columns, item_ids, item_names, content_column, content_ids, content_names)


def _find_win_count_columns(table: Table, paired_columns: Mapping[str, tuple[str, str]]) -> Sequence[str]:
    """Find the columns that count the wins of the first item and of the second, or the first's wins and losses."""
    for stem in _WIN_COUNT_STEMS:
        if stem in paired_columns:
            return paired_columns[stem]
    for names in _WIN_AND_LOSS_NAMES:
        columns = [column for column in map(table.find_column, names) if column is not None]
        if table.get_column_kinds(columns) == ["number", "number"]:
            return columns
    return ()


def _find_tie_column(table: Table, options: ResponseOptions) -> str | None:
    """Find the column of ties in a layout without a column of responses. There, `options.tie` names it."""
    if options.tie is not None:
        return table.resolve_column(",".join(options.list_ties()))
    for column in table.columns:
        if _TIE_COLUMN_WORDS & {*split_name(column), normalize_name(column)}:
            return column
    return None


def _read_outcomes(table: Table, options: ResponseOptions) -> FloatArray:
    """Read the winner-and-loser layout, in which the first item wins unless a tie is flagged."""
    tie_column = _find_tie_column(table, options)
    if tie_column is None:
        return np.ones(len(table))
    flag_ids, flags = table.factorize_column(tie_column)
    is_tie_flag = [normalize_label(flag) not in ("0", "no", "false") for flag in flags]
    is_tie = np.array([*is_tie_flag, False])[flag_ids]
    return np.where(is_tie, 0.5, 1.0)


def _read_win_counts(
    table: Table, win_count_columns: Sequence[str], options: ResponseOptions, notes: list[str]
) -> tuple[Table, Responses]:
    """Expand each row to one weighted row for each outcome. Return the expanded table and its responses."""
    if options.count is not None and not is_role_disabled(options.count):
        raise InputError(
            t"{table.source}: {format_list(win_count_columns)} count the trials already. Omit {Option('count')}."
        )
    outcomes = {win_count_columns[0]: 1.0, win_count_columns[1]: 0.0}
    if tie_column := _find_tie_column(table, options):
        outcomes[tie_column] = 0.5
    lacks_counts = np.isnan(table.read_number_block(list(outcomes))).all(axis=1)
    if lacks_counts.any() and not lacks_counts.all():
        notes.append(note_excluded_rows(reason="no response", rows=table.rows[lacks_counts].tolist()))
        table = table.take(~lacks_counts)
    weights = np.concatenate([read_counts(table, column) for column in outcomes])
    first_chosen = np.repeat(list(outcomes.values()), len(table))
    expanded_table = table.take(np.tile(np.arange(len(table)), len(outcomes)))
    responses = build_responses(expanded_table, first_chosen, replace(options, count="none"), notes)
    return expanded_table, replace(responses, weights=weights)


def _read_item_choices(
    table: Table, item_columns: Sequence[str], response_column: str, options: ResponseOptions, notes: list[str]
) -> FloatArray:
    """Read responses that are either position codes or the name of the chosen item."""
    label_ids, labels = table.factorize_columns([*item_columns, response_column])
    first_ids, second_ids, response_ids = label_ids.T
    names_first = response_ids == first_ids
    names_second = response_ids == second_ids
    tie_codes = TIE_CODES.union(map(normalize_label, options.list_ties()))
    is_tie = np.array([normalize_label(label) in tie_codes for label in labels])[response_ids]
    is_valid_name = names_first | names_second | is_tie
    response_labels = {normalize_label(labels[label_id]) for label_id in np.unique(response_ids)}
    names_any_item = np.isin(response_ids, label_ids[:, :2])
    has_enough_names = len(np.unique(response_ids[names_any_item])) >= _MIN_DISTINCT_ITEM_NAMES
    # A frequent response that is no item at all is a tie under an unknown name.
    are_mostly_names = has_enough_names and is_valid_name[names_any_item].mean() > _MIN_ITEM_NAME_FRACTION
    has_explicit_coding = options.first is not None or options.second is not None
    are_binary_codes = response_labels <= {"1", "0", *tie_codes}
    if has_explicit_coding or are_binary_codes or not (is_valid_name.all() or are_mostly_names):
        return read_choices(table, response_column, options, notes)
    if not is_valid_name.all():
        row_index = int(is_valid_name.argmin())
        location = table.format_cell_location(response_column, row_index)
        label = labels[response_ids[row_index]]
        raise InputError(
            t"{location}: {label!r} is neither item of that row. Correct it, or set "
            t"{Option('tie', [*options.list_ties(), label])} if it is a tie."
        )
    notes.append(note_item_name_responses(column=response_column))
    first_chosen: FloatArray = (1.0 + names_first - names_second) / 2
    return first_chosen


def _read_sorted_items(table: Table, item_columns: Sequence[str]) -> tuple[IntArray, list[str]]:
    item_ids, names = table.factorize_columns(item_columns)
    are_integers = all(map(str.isdecimal, names))
    order = sorted(range(len(names)), key=lambda index: (len(names[index]) if are_integers else 0, names[index]))
    return np.argsort(order)[item_ids], [names[index] for index in order]


def _resolve_content_column(
    table: Table, content: str | None, item_columns: Sequence[str], notes: list[str]
) -> str | None:
    column = resolve_role_column(table, CONTENT, content)
    if column is None and content is None:
        column = _find_media_column(table, item_columns)
        if column is not None:
            notes.append(note_content_column(column=column))
    return column


def _find_media_column(table: Table, item_columns: Sequence[str]) -> str | None:
    """Find a column of a few clips or images, which names what the items were compared on."""
    for column in table.columns:
        stem = normalize_name(column).removesuffix("name").removesuffix("id")
        if stem in _MEDIA_COLUMN_NAMES and column not in item_columns:
            _, labels = table.factorize_column(column)
            if 1 < len(labels) <= len(table) / 2:
                return column
    return None
