"""Aligns the onsets of a study with each subject's physiological recording."""

from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.roles import factorize_required_column
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column
from qoelab.study._notes import note_missing_recordings

#: A recording that starts longer than this before its first trial most likely has the wrong time zone.
_MAX_LEAD_S = 50 * 60


def align_onsets(onsets: pd.DataFrame, recordings: TableSource, notes: list[str]) -> pd.DataFrame:
    """Add each subject's ``file``, and make the onsets relative to its ``start`` if `recordings` gives one."""
    table = open_table(recordings)
    notes += table.notes
    subject_ids, subjects = factorize_required_column(table, table.resolve_column("subject"), "recordings")
    if len(subjects) < len(table):
        raise InputError(f"{table.source}: a subject has several rows. Give each subject one recording.")
    file_column = table.resolve_column("file")
    factorize_required_column(table, file_column, "recordings")
    base_directory = table.paths[0].parent if table.paths else Path.cwd()
    files = [str(base_directory / name) for name in table.read_text(file_column)]

    row_indices = pd.Index([subjects[index].casefold() for index in subject_ids]).get_indexer(
        pd.Index(onsets["subject"])
    )
    if (row_indices < 0).any():
        notes.append(note_missing_recordings(subjects=onsets["subject"][row_indices < 0].unique().tolist()))
    onsets = onsets.iloc[np.flatnonzero(row_indices >= 0)].reset_index(drop=True)
    row_indices = row_indices[row_indices >= 0]
    onsets.insert(0, "file", np.array(files)[row_indices])
    if start_column := table.find_column("start"):
        onset_times_s = pd.to_datetime(onsets["onset_utc"], utc=True).dt.as_unit("ms").astype("int64") / 1000
        onsets["onset"] = (onset_times_s - parse_time_column(table, start_column)[row_indices]).round(3)
        _check_leads(table, start_column, onsets["onset"].groupby(row_indices).min())
    return onsets


def _check_leads(table: Table, start_column: str, first_onsets_s: pd.Series) -> None:
    for row_index, lead_s in zip(first_onsets_s.index, first_onsets_s, strict=True):
        if not 0 <= lead_s <= _MAX_LEAD_S:
            location = table.format_cell_location(start_column, row_index)
            raise InputError(
                f"{location}: the first trial would be at {lead_s / 60:.0f} min of this recording. Give its start with "
                "the time zone, as in 2027-03-31 14:05:00.250+02:00."
            )
