"""Reads the columns of the table of playbacks that define groups and viewers."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import build_natural_sort_key
from qoelab.core.tables.read import from_frame
from qoelab.core.tables.roles import SUBJECT, find_columns_by_role, resolve_role_column
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.groups import has_cluster_effect

_EMPTY_LABEL = "(empty)"
#: A column with no number above this may be a client's index within an experiment instead of a viewer.
_MAX_CLIENT_INDEX = 20


def open_sessions_table(sessions: pd.DataFrame, source: str) -> Table:
    """Open the table of playbacks. Its flags become text here, since the reader would convert them cell by cell."""
    flag_texts = pd.array(["False", "True"], "str")
    flags = sessions.select_dtypes(bool)
    return from_frame(
        sessions.assign(**{name: flag_texts.take(flags[name].to_numpy(np.intp)) for name in flags.columns}), source
    )


def read_group_keys(table: Table, names: list[str]) -> pd.DataFrame:
    """Read the columns in `names` as categories in their natural order."""
    for name in names:
        if name.casefold() in ("hour", "date") and not table.has_column(name):
            raise InputError(
                f"{table.source}: {name!r} comes from a column 'timestamp' of dates or Unix times, and there is none. "
                "Write times as in 2025-03-31 14:05:00."
            )
    keys = pd.DataFrame(index=range(len(table)))
    for column in dict.fromkeys(map(table.resolve_column, names)):
        codes, labels = table.factorize_column(column)
        categories = pd.Index(dict.fromkeys([*sorted(labels, key=build_natural_sort_key), _EMPTY_LABEL]))
        category_codes = categories.get_indexer(pd.Index([*labels, _EMPTY_LABEL]))[codes]
        keys[column] = pd.Categorical.from_codes(category_codes, categories)
    return keys


def read_cluster_ids(table: Table, subject: str | None, mos: FloatArray, notes: list[str]) -> IntArray:
    """Return the independent unit of each playback: its viewer where the log identifies one, and otherwise itself."""
    playback_ids = np.arange(len(table))
    if subject is None:
        # In a player log, a "player" is the software.
        column = next((name for name in find_columns_by_role(table, SUBJECT) if "player" not in name.casefold()), None)
    else:
        column = resolve_role_column(table, SUBJECT, subject)
    if column is None:
        return playback_ids
    codes, labels = table.factorize_column(column)
    if subject is None:
        is_scored = ~np.isnan(mos) & (codes >= 0)
        may_be_index = all(label.isdecimal() and int(label) <= _MAX_CLIENT_INDEX for label in labels)
        if len(labels) < 2 or (may_be_index and not has_cluster_effect(mos[is_scored], codes[is_scored])):
            notes.append(_notes.note_unconfirmed_subject(column=column, count=len(labels)))
            return playback_ids
        notes.append(_notes.note_subject_column(column=column, count=len(labels)))
    return np.where(codes < 0, len(table) + playback_ids, codes)
