"""Reads the ratings that are scaled together with paired comparisons."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, parse_name_list, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.roles import (
    CONTENT,
    SUBJECT,
    Role,
    factorize_required_column,
    find_columns_by_role,
    is_numeric_column,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.ratings._shared import RatingData, VoteOptions, read_screened_votes
from qoelab.scaling._notes import note_rating_columns
from qoelab.scaling._readers.columns import format_column_list
from qoelab.scaling._readers.items import join_labels
from qoelab.scaling._readers.pairs import POOLED_CONTENT, PairTrials

_SCORE = Role("score", ("score", "vote", "rating", "mos", "dmos"), check=is_numeric_column)

_MIN_COMMON_ITEM_COUNT = 2
_MEDIA_SUFFIX = re.compile(r"\.(mp4|mkv|webm|avi|yuv|y4m|wav|flac|mp3|png|jpe?g)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Votes:
    """Ratings with one element for each vote, and the content and the item of each stimulus as the pairs spell them."""

    values: FloatArray
    subject_ids: IntArray
    stimulus_ids: IntArray
    stimuli: list[tuple[str, str]]


def read_votes(
    table: Table,
    trials: PairTrials,
    *,
    score: str | None,
    stimulus: str | Sequence[str] | None,
    scale: tuple[float, float] | None,
    notes: list[str],
) -> Votes:
    """Read votes in any layout, and match their stimuli with the items and contents of `trials`."""
    score_column = resolve_role_column(table, _SCORE) if score is None else table.find_column(score)
    if stimulus:
        item_columns = [table.resolve_column(name) for name in parse_name_list(stimulus)]
    else:
        item_columns = _find_item_columns(table, trials, {score_column, *find_columns_by_role(table, SUBJECT)})
    is_pooled = trials.content_names == [POOLED_CONTENT]
    content_column = table.find_column(trials.content_column or "") or resolve_role_column(table, CONTENT)
    content_columns = [content_column] if item_columns and content_column and not is_pooled else []
    options = VoteOptions(score=score or score_column, stimulus=[*content_columns, *item_columns] or None, scale=scale)
    data = read_screened_votes(table, options, notes)
    if item_columns and (content_columns or is_pooled):
        stimuli = _read_stimulus_columns(data, trials, content_columns, item_columns)
    else:
        stimuli = _split_stimulus_names(data, trials)
    notes.append(
        note_rating_columns(score=data.layout.score_columns, items=item_columns or data.layout.stimulus_columns)
    )
    votes = data.votes
    subject_ids = votes.subject_ids if votes.has_subjects else np.zeros_like(votes.subject_ids)
    return Votes(votes.values, subject_ids, votes.stimulus_ids, stimuli)


def _find_item_columns(table: Table, trials: PairTrials, excluded_columns: Collection[str | None]) -> list[str]:
    """Return the column that has the most compared items, or no column if none has several."""
    item_keys = set(map(normalize_label, trials.item_names))
    # Items that are numbered like the answers would match every column of a wide table.
    has_score_column = None not in excluded_columns
    common_counts = {
        column: len(item_keys.intersection(map(normalize_label, table.factorize_column(column)[1])))
        for column in table.columns
        if column not in excluded_columns and (has_score_column or table.get_column_kind(column) != "number")
    }
    required_count = max([_MIN_COMMON_ITEM_COUNT, *common_counts.values()])
    candidates = [column for column, count in common_counts.items() if count == required_count]
    if len(candidates) > 1:
        raise _create_item_error(table, trials)
    return candidates


def _create_item_error(table: Table, trials: PairTrials) -> InputError:
    return InputError(
        t"{table.source}: no single column names the compared items, such as {trials.item_names[0]!r}. Set "
        t"{Option('stimulus')} to the column or columns that do, out of {format_column_list(table)}."
    )


def _read_stimulus_columns(
    data: RatingData, trials: PairTrials, content_columns: Sequence[str], item_columns: Sequence[str]
) -> list[tuple[str, str]]:
    """Read the content and the item of each stimulus from its first row."""
    row_indices = data.row_indices[np.unique(data.votes.stimulus_ids, return_index=True)[1]]
    table = data.table.take(row_indices)
    item_labels = join_labels(table, [[column] for column in item_columns])[:, 0].tolist()
    if None in item_labels:
        location = table.format_cell_location(item_columns[0], item_labels.index(None))
        raise InputError(f"{location}: the vote has no item. Fill it in, or remove the row.")
    contents = [POOLED_CONTENT] * len(table)
    if content_columns:
        content_ids, labels = factorize_required_column(table, content_columns[0], "content")
        contents = _respell_labels([labels[content_id] for content_id in content_ids], trials.content_names)
    return list(zip(contents, _respell_labels(item_labels, trials.item_names), strict=True))


def _split_stimulus_names(data: RatingData, trials: PairTrials) -> list[tuple[str, str]]:
    """Split each stimulus's name, such as ``park_av1`` or ``av1 park.mp4``, into its content and its item."""
    names = data.stimuli["stimulus"].tolist()
    if trials.content_names == [POOLED_CONTENT]:
        items = _respell_labels(names, trials.item_names)
        if len(set(items).intersection(trials.item_names)) < _MIN_COMMON_ITEM_COUNT:
            raise _create_item_error(data.table, trials)
        return [(POOLED_CONTENT, item) for item in items]
    contents_by_words = {tuple(split_name(name)): name for name in trials.content_names}
    items_by_words = {tuple(split_name(name)): name for name in trials.item_names}
    stimuli = []
    for name in names:
        words = split_name(_MEDIA_SUFFIX.sub("", name))
        splits = [(tuple(words[:index]), tuple(words[index:])) for index in range(1, len(words))]
        splits += [(second, first) for first, second in splits]
        # The best split has both parts in the comparisons, or else the longest known content, or else a known item.
        ranks = {
            (content, item): (content in contents_by_words, item in items_by_words, len(content))
            for content, item in splits
            if content in contents_by_words or item in items_by_words
        }
        if not ranks:
            raise InputError(
                t"{data.table.source}: the stimulus {name!r} has no content, but the comparisons have "
                t"{format_list(trials.content_names)}. Add a column {trials.content_column!r}, name each stimulus "
                t"after its content and item, or set {Option('content', 'none')} to pool the contents."
            )
        content, item = max(ranks, key=ranks.__getitem__)
        stimuli.append((contents_by_words.get(content, "_".join(content)), items_by_words.get(item, "_".join(item))))
    return stimuli


def _respell_labels(labels: Sequence[str], known_labels: Sequence[str]) -> list[str]:
    known_by_key = {normalize_label(label): label for label in known_labels}
    return [known_by_key.get(normalize_label(label), label) for label in labels]
