"""Reads a separate table of stalls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, parse_name_list
from qoelab.core.notes import Note
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.listed_stalls import ListedStalls
from qoelab.playback._options import Names
from qoelab.playback._readers.labels import get_codes
from qoelab.playback._readers.parsing import read_session_key
from qoelab.playback._readers.roles import find_role_columns, find_session_columns
from qoelab.playback._readers.units import infer_units, read_quantity


@dataclass(frozen=True, eq=False)
class StallTable:
    """The entries of a table of stalls. `sessions` is None if the table has no session column."""

    source: str
    sessions: list[str] | None
    session_codes: IntArray
    position: FloatArray
    duration: FloatArray
    rows: IntArray

    @classmethod
    def create_empty(cls) -> StallTable:
        """Create the table of a log that is known to have no stalls."""
        return cls("", [], np.empty(0, np.intp), np.empty(0), np.empty(0), np.empty(0, np.intp))

    def select_entries(self, session_names: list[str], is_whole_log: bool) -> ListedStalls:
        """Return the entries of `session_names`, which are all of the log's sessions if `is_whole_log`."""
        if self.sessions is None and not (is_whole_log and len(session_names) == 1):
            raise InputError(f"{self.source}: the log has several playbacks, so add a session column to the stalls.")
        playback = self._match_sessions(session_names, is_whole_log)[self.session_codes]
        is_matched = playback >= 0
        rows = self.rows[is_matched]
        return ListedStalls(
            playback[is_matched],
            self.position[is_matched],
            self.duration[is_matched],
            lambda index: f"{self.source}, row {rows[index]}",
        )

    def check_sessions(self, session_names: list[str], is_single_partition: bool) -> list[Note]:
        """Note the sessions that are not among the log's `session_names`, and raise `InputError` if none is."""
        if not self.sessions:
            return []
        unmatched = np.array(self.sessions)[self._match_sessions(session_names, is_single_partition) < 0].tolist()
        if len(unmatched) == len(self.sessions):
            raise InputError(
                f"{self.source}: none of its sessions, such as {unmatched[0]!r}, is in the log. Check their spelling."
            )
        return [_notes.note_unmatched_stalls(source=self.source, sessions=unmatched)] if unmatched else []

    def _match_sessions(self, session_names: list[str], ignores_case: bool) -> IntArray:
        return (
            np.zeros(1, np.intp) if self.sessions is None else match_names(self.sessions, session_names, ignores_case)
        )


def match_names(names: list[str], candidates: list[str], ignores_case: bool = True) -> IntArray:
    """Return the index of each name in `candidates`, or -1. An exact match takes precedence."""
    indices = {name: index for index, name in enumerate(candidates)}
    matches = np.array([indices.get(name, -1) for name in names], np.intp)
    if ignores_case and (matches < 0).any():
        indices = {normalize_label(name): index for index, name in enumerate(candidates)}
        for unmatched in np.flatnonzero(matches < 0):
            matches[unmatched] = indices.get(normalize_label(names[unmatched]), -1)
    return matches


def read_stall_table(table: Table, session: Names | None, notes: list[str]) -> StallTable:
    """Read the columns ``session``, ``position_s`` and ``duration_s``. `session` is the option of the log."""
    roles = find_role_columns(table, {})
    duration_column = roles.get("duration") or roles.get("stall")
    if "position" not in roles or duration_column is None:
        raise InputError(
            f"{table.source}: a table of stalls needs the columns session, position_s and duration_s, and has "
            f"{format_list(table.columns)}. Rename them."
        )
    unit_notes: list[Note] = []
    columns = {"position": roles["position"], "duration": duration_column}
    factors = infer_units(table, columns, unit_notes, has_row_steps=False)
    position = read_quantity(table, "position", roles["position"], factors["position"])
    duration = read_quantity(table, "stall", duration_column, factors["duration"])
    has_log_key = session is not None and all(map(table.has_column, parse_name_list(session)))
    session_columns = find_session_columns(table, session if has_log_key else None)
    labels = read_session_key(table, session_columns) if session_columns else None
    codes = np.zeros(len(table), np.intp) if labels is None else get_codes(labels)

    is_new = ~pd.DataFrame({"session": codes, "position": position, "duration": duration}).duplicated().to_numpy()
    notes += [*table.notes, *unit_notes]
    if not is_new.all():
        notes.append(_notes.note_duplicate_stalls(source=table.source, count=int(np.count_nonzero(~is_new))))
    sessions = None if labels is None else labels.dictionary.to_pylist()
    return StallTable(table.source, sessions, codes[is_new], position[is_new], duration[is_new], table.rows[is_new])
