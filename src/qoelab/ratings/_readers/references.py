"""Finding the hidden reference of each stimulus."""

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, split_name
from qoelab.core.messages import Option
from qoelab.core.tables.roles import CONTENT, find_columns_by_role, resolve_role_column
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.groups import find_representatives
from qoelab.ratings._readers import names
from qoelab.ratings._readers.votes import RatingData

#: What marks a reference by default: the whole value of a column, or a word in the name of the stimulus.
_REFERENCE_LABELS = ("ref", "reference", "hidden reference", "original", "source", "src", "hrc0", "hrc00", "hrc000")
_REFERENCE_WORDS = frozenset({"ref", "reference", "original", "hrc00", "hrc0"})
_UNKNOWN_CONTENT = "?"


def find_reference_ids(data: RatingData, content: str | None, reference: str | None, notes: list[str]) -> IntArray:
    """Find, for each stimulus, the reference of its content, or -1. The options are those of `scores`."""
    stimulus_names = data.stimuli["stimulus"]
    flag_column = _find_flag_column(data, reference)
    if flag_column is None:
        is_reference = _find_labeled_references(data, reference)
    else:
        is_reference = np.array([label in names.TRUE_LABELS for label in _read_labels(data, flag_column)])
    if not is_reference.any():
        raise InputError(
            t"{data.table.source}: no stimulus is marked as a hidden reference. Add a column is_reference, or set "
            t"{Option('reference')} to the condition or the word that marks them."
        )

    content_column = resolve_role_column(data.table, CONTENT, content)
    if content_column in data.stimuli and content_column != flag_column:
        content_labels = _read_labels(data, str(content_column))
    else:
        content_column = None
        marker_words = frozenset(split_name(reference)) if reference and flag_column is None else _REFERENCE_WORDS
        content_labels = _infer_contents(stimulus_names.tolist(), is_reference, marker_words)
    content_ids = np.unique(content_labels, return_inverse=True)[1]
    _check_one_reference_per_content(data, content_ids, is_reference, has_content_column=content_column is not None)

    content_references = np.full(content_ids.max() + 1, -1)
    content_references[content_ids[is_reference]] = np.flatnonzero(is_reference)
    reference_ids: IntArray = content_references[content_ids]
    if (reference_ids < 0).any():
        labels = data.stimuli[content_column or "stimulus"][reference_ids < 0]
        notes.append(_notes.note_missing_references(names=labels.unique().tolist()))
    if flag_column is None:
        notes.append(_notes.note_inferred_references(stimuli=stimulus_names[is_reference].tolist()))
    return reference_ids


def _read_labels(data: RatingData, column: str) -> list[str]:
    """Read the normalized value of `column` in one row of each stimulus."""
    label_ids, labels = data.table.factorize_column(column)
    rows = data.row_indices[find_representatives(data.votes.stimulus_ids)]
    normalized_labels = [*map(normalize_label, labels), ""]
    return [normalized_labels[label_id] for label_id in label_ids[rows].tolist()]


def _find_flag_column(data: RatingData, reference: str | None) -> str | None:
    """Find the Boolean column that `reference` names or, without it, that is named after references."""
    table = data.table
    candidates = [table.find_column(reference)] if reference else [*find_columns_by_role(table, names.IS_REFERENCE)]
    for column in filter(None, candidates):
        if names.FLAG_LABELS.issuperset(_read_labels(data, column)):
            return column
    return None


def _find_labeled_references(data: RatingData, reference: str | None) -> BoolArray:
    """Find the references by the first descriptor, or else the name, that marks some stimuli and not all."""
    reference_labels = [normalize_label(reference)] if reference else _REFERENCE_LABELS
    masks = [np.isin(_read_labels(data, column), reference_labels) for column in data.stimuli.columns[1:]]
    name_words = [set(split_name(name)) for name in data.stimuli["stimulus"]]
    if reference:
        masks.append(np.array([words.issuperset(split_name(reference)) for words in name_words]))
    else:
        masks.append(np.array([not words.isdisjoint(_REFERENCE_WORDS) for words in name_words]))
    return next((mask for mask in masks if mask.any() and not mask.all()), np.zeros(len(name_words), dtype=bool))


def _infer_contents(stimulus_names: list[str], is_reference: BoolArray, marker_words: frozenset[str]) -> list[str]:
    """Assign each stimulus to the reference whose name, without `marker_words`, its own name contains most of."""
    name_words = [set(split_name(name)) for name in stimulus_names]
    stems = [name_words[index] - marker_words for index in np.flatnonzero(is_reference)]
    contents = [
        max((" ".join(sorted(stem)) for stem in stems if stem <= words), key=len, default=_UNKNOWN_CONTENT)
        for words in name_words
    ]
    matches_no_stimulus = contents.count(_UNKNOWN_CONTENT) == np.sum(~is_reference)
    return [_UNKNOWN_CONTENT] * len(contents) if matches_no_stimulus else contents


def _check_one_reference_per_content(
    data: RatingData, content_ids: IntArray, is_reference: BoolArray, *, has_content_column: bool
) -> None:
    reference_counts = np.bincount(content_ids[is_reference])
    if reference_counts.max() <= 1:
        return
    duplicates = data.stimuli["stimulus"][is_reference & (content_ids == np.argmax(reference_counts > 1))]
    fix = "Mark only one." if has_content_column else t"Set {Option('content')} to the column of contents."
    raise InputError(t"{data.table.source}: {format_list(duplicates)} are all references for one content. {fix}")
