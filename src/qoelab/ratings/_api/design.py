"""A balanced playlist for each subject of a rating study."""

import itertools
import re

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import (
    CONDITION,
    CONTENT,
    factorize_required_column,
    find_key_columns,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_integer_range, check_seed, resolve_levels
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.playlists import build_playlists, compute_max_stimuli_per_content
from qoelab.ratings._options import DEFAULT_REPEATS, DEFAULT_SEED, DEFAULT_SUBJECT_COUNT, Levels
from qoelab.ratings._results import Playlists

MAX_ROW_COUNT = 2_000_000
#: Ordering a playlist takes its squared length in steps, and selecting it `_SELECTION_STEPS` per stimulus.
MAX_STEP_COUNT = 2_000_000_000
_SELECTION_STEPS = 20

_MEDIA_FILE_NAME = re.compile(r"\.(mp4|mkv|webm|mov|avi|y4m|yuv|wav|png|jpg)$", re.IGNORECASE)
_PLAYLIST_COLUMNS = ("subject", "position", "repeat", "score")
_RENAMED_COLUMN_SUFFIX = "_given"


def design(
    stimuli: TableSource | None = None,
    *,
    subjects: int = DEFAULT_SUBJECT_COUNT,
    contents: Levels | None = None,
    conditions: Levels | None = None,
    per_subject: int | None = None,
    repeats: int = DEFAULT_REPEATS,
    content: str | None = None,
    seed: int = DEFAULT_SEED,
) -> Playlists:
    """Order the stimuli for each subject, with no content twice in a row and each stimulus as often early as late.

    Parameters
    ----------
    stimuli : path, DataFrame or Table, optional
        A row per stimulus, with its content.
    subjects : int, default 24
        The number of playlists.
    contents, conditions : int or list of str, optional
        Instead of `stimuli`: their number or their names. Every content occurs in every condition.
    per_subject : int, optional
        The number of stimuli for each subject; by default all. Each stimulus is used about equally often.
    repeats : int, default 1
        How often each subject rates them.
    content : str, optional
        The column of contents, if its name is unusual; or ``"none"``.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Playlists

    Examples
    --------
    >>> from qoelab import ratings
    >>> result = ratings.design(contents=3, conditions=["ref", "low"], subjects=4)
    >>> result.playlists.shape
    (24, 7)
    """
    check_seed(seed)
    table = _open_stimulus_table(stimuli, contents, conditions)
    descriptors = table.to_frame(as_typed=find_key_columns(table))
    _check_stimulus_rows(table, descriptors)
    length = len(table) if per_subject is None else per_subject
    _check_size(len(table), length, repeats, subjects)
    content_ids = _read_content_ids(table, content, length, repeats)
    playlists = build_playlists(
        content_ids, _read_condition_ids(table), subject_count=subjects, length=length, repeats=repeats, seed=seed
    )

    notes = list(table.notes)
    use_counts = np.bincount(playlists[:, 0].ravel(), minlength=len(table))
    return Playlists(
        playlists=_build_playlist_table(playlists, descriptors, notes),
        uses=(int(use_counts.min()), int(use_counts.max())),
        notes=tuple(notes),
        origin=Provenance.from_call(
            "ratings.design",
            table.source,
            table.paths,
            subjects=subjects,
            contents=contents,
            conditions=conditions,
            per_subject=per_subject,
            repeats=repeats,
            content=content,
            seed=seed,
        ),
    )


def _open_stimulus_table(stimuli: TableSource | None, contents: Levels | None, conditions: Levels | None) -> Table:
    if stimuli is not None and contents is None and conditions is None:
        return open_table(stimuli)
    if stimuli is not None or contents is None or conditions is None:
        raise InputError(t"Give either a table of stimuli, or both {Option('contents')} and {Option('conditions')}.")
    pairs = itertools.product(
        resolve_levels(contents, "contents", "src"), resolve_levels(conditions, "conditions", "hrc")
    )
    rows = [(f"{content}_{condition}", content, condition) for content, condition in pairs]
    return open_table(pd.DataFrame(rows, columns=["stimulus", "content", "condition"]))


def _check_stimulus_rows(table: Table, descriptors: pd.DataFrame) -> None:
    if _MEDIA_FILE_NAME.search(table.columns[0]):
        raise InputError(f"{table.source} has no header row. Add one, such as stimulus,content.")
    is_duplicate = descriptors.duplicated().to_numpy()
    if is_duplicate.any():
        raise InputError(
            t"{table.source}, row {table.rows[is_duplicate.argmax()]}: it duplicates an earlier row. Remove it; "
            t"{Option('repeats')} presents the stimuli more than once."
        )


def _check_size(stimulus_count: int, length: int, repeats: int, subject_count: int) -> None:
    check_integer_range(length, "per_subject", 1, stimulus_count)
    max_passes_by_rows = MAX_ROW_COUNT // length
    max_passes_by_steps = MAX_STEP_COUNT // (length**2 + _SELECTION_STEPS * stimulus_count)
    check_integer_range(repeats, "repeats", 1, max(1, max_passes_by_rows))
    check_integer_range(subject_count, "subjects", 1, max(1, min(max_passes_by_rows, max_passes_by_steps) // repeats))


def _read_content_ids(table: Table, content: str | None, length: int, repeats: int) -> IntArray:
    """Read the content of each stimulus, and check that a playlist of `length` can keep equal contents apart."""
    column = resolve_role_column(table, CONTENT, content)
    if column is None and content is None:
        raise InputError(t"{table.source}: set {Option('content')} to the column of contents, or to none.")
    if column is None:
        content_ids: IntArray = np.arange(len(table))
        content_names = ["one content"] * len(table)
    else:
        content_ids, content_names = factorize_required_column(table, column, "content")
    stimulus_counts = np.bincount(content_ids)
    if np.minimum(stimulus_counts, compute_max_stimuli_per_content(length, repeats)).sum() < length:
        raise InputError(
            t"{table.source}: {content_names[stimulus_counts.argmax()]} has {stimulus_counts.max():,} of the "
            t"{len(table):,} stimuli, so it would come twice in a row. Add contents, or set "
            t"{Option('content', 'none')}."
        )
    return content_ids


def _read_condition_ids(table: Table) -> IntArray:
    """Read the condition of each stimulus, with 0 for none."""
    column = resolve_role_column(table, CONDITION)
    return np.zeros(len(table), dtype=np.intp) if column is None else table.factorize_column(column)[0] + 1


def _build_playlist_table(playlists: IntArray, descriptors: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Build a row per presentation from `playlists`, which has the shape (subjects, repeats, length)."""
    _, repeats, length = playlists.shape
    subject_indices, positions = np.divmod(np.arange(playlists.size), repeats * length)
    keys = pd.DataFrame({"subject": subject_indices + 1, "position": positions + 1, "repeat": positions // length + 1})
    if conflicts := [column for column in descriptors.columns if normalize_name(column) in _PLAYLIST_COLUMNS]:
        notes.append(_notes.note_renamed_columns(columns=conflicts, suffix=_RENAMED_COLUMN_SUFFIX))
        descriptors = descriptors.rename(columns={column: column + _RENAMED_COLUMN_SUFFIX for column in conflicts})
    presented_stimuli = descriptors.iloc[playlists.ravel()].reset_index(drop=True)
    return pd.concat([keys, presented_stimuli], axis=1).assign(score=np.nan)
