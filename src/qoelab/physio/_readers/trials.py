"""The trials of a study: a span of a recording each, from a table or from the recordings' markers."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import build_natural_sort_key, parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.read import open_table
from qoelab.core.tables.roles import (
    STIMULUS,
    SUBJECT,
    Role,
    factorize_required_column,
    find_columns_by_role,
    is_role_disabled,
    resolve_role_column,
)
from qoelab.core.tables.table import Table
from qoelab.core.tables.times import parse_time_column
from qoelab.core.validation import check_number_range
from qoelab.physio._algorithms.signals import Annotation, Recording
from qoelab.physio._notes import note_no_onsets
from qoelab.physio._options import Names, RecordingOptions, TrialOptions
from qoelab.physio._readers.device_formats import RECORDING_FORMATS
from qoelab.physio._readers.markers import format_marker_suggestion, normalize_marker
from qoelab.physio._readers.recording import COMPANION_SUFFIXES, RECORDING_SUFFIXES, RecordingSource, read_recording

type RecordingsByName = Mapping[str, RecordingSource]

#: A table of trials, a recording, a directory of recordings, or several recordings.
type TrialSource = RecordingSource | Sequence[RecordingSource] | RecordingsByName

_RECORDING = Role("recording", ("file", "recording", "path", "file path", "recording file", "eeg file", "filename"))
_ONSET = Role(
    "onset",
    (
        *("onset", "onset s", "start", "start s", "start time", "begin", "onset ms"),
        *("stim onset", "stimulus onset", "trial onset", "trial start", "t start"),
    ),
)
_DURATION = Role("duration", ("duration", "duration s", "length", "length s", "duration ms", "trial duration"))
_END = Role("end", ("end", "end s", "offset", "stop", "end time"))
_EVENT = Role("event", ("event", "marker", "annotation", "trigger"))
_STIMULUS = replace(STIMULUS, aliases=(*STIMULUS.aliases, "stim file", "movie", "content"))

_BIDS_SUBJECT = re.compile(r"(?<![a-z0-9])sub-[a-z0-9]+", re.IGNORECASE)

_MIN_DURATION_S = 0.1
_MAX_DURATION_S = 1e6

#: A larger onset is a date, not the time from the start of a recording.
_MAX_TIME_S = 1e7

#: The number of recordings that name a study without a table in messages.
_SOURCE_NAME_COUNT = 3


@dataclass(frozen=True, eq=False)
class TrialTable:
    """The user's table of trials, and its columns by role."""

    table: Table
    #: ``trial``, ``file``, ``subject`` and ``stimulus`` where known, ``onset`` and ``duration`` (NaN: to the end)
    frame: pd.DataFrame
    recordings: RecordingsByName  #: by the value of ``file``
    event_column: str | None  #: the column of the markers at which the trials start
    labels_are_markers: bool
    is_subject_disabled: bool  #: whether the caller stated that each file is another subject
    notes: Sequence[str]

    @property
    def paths(self) -> tuple[Path, ...]:
        """The input files."""
        recording_paths = (source.absolute() for source in self.recordings.values() if isinstance(source, Path))
        return (*self.table.paths, *recording_paths)

    def group_rows_by_subject(self) -> list[IntArray]:
        """Group the row indices by subject, or by recording if there is no subject column."""
        groups = self.frame.groupby("subject" if "subject" in self.frame else "file", sort=False)
        return [np.asarray(rows) for rows in groups.indices.values()]

    def resolve_spans(self, rows: IntArray, recording: Recording) -> FloatArray:
        """Return the onset and the duration of the trials in `rows`, which are all those of `recording`."""
        onsets = self.frame["onset"].to_numpy(dtype=float)[rows]
        durations = self.frame["duration"].to_numpy(dtype=float)[rows]
        if self.event_column is not None:
            markers = self._match_markers(self.event_column, rows, recording)
            onsets = np.array([marker.onset for marker in markers])
            durations = np.where(np.isnan(durations), [marker.duration for marker in markers], durations)
        durations = np.where(np.isnan(durations), np.maximum(recording.end - onsets, 0), durations)
        return np.column_stack([onsets, durations])

    def _match_markers(self, column: str, rows: IntArray, recording: Recording) -> list[Annotation]:
        """Return the marker of each of `rows`. Rows that name the same marker take its occurrences in order."""
        cells = self.table.take(rows).read_text(column).fillna("")
        keys = [normalize_marker(cell) for cell in cells]
        markers_by_key: dict[str, list[Annotation]] = {key: [] for key in keys}
        for marker in recording.annotations:
            markers_by_key.get(normalize_marker(marker.text), []).append(marker)
        for key, markers in markers_by_key.items():
            if len(markers) != keys.count(key):
                location = self.table.format_cell_location(column, rows[keys.index(key)])
                suggestion = "" if markers else f" {format_marker_suggestion(key, recording.annotations)}"
                raise InputError(
                    f"{location}: the table has this marker {keys.count(key)} times for {recording.source}, and the "
                    f"recording has it {len(markers)} times. Give each occurrence a row, in order.{suggestion}"
                )
        occurrences = {key: iter(markers) for key, markers in markers_by_key.items()}
        return [next(occurrences[key]) for key in keys]


def find_trials(
    trials: TrialSource,
    recordings: RecordingsByName | None,
    options: TrialOptions,
    recording_options: RecordingOptions,
) -> TrialTable:
    """Read a table of trials, or build one from recordings. `recordings` are those that the table finds in memory."""
    if options.duration is not None:
        check_number_range(options.duration, "duration", _MIN_DURATION_S, _MAX_DURATION_S)
    table = _open_if_table(trials)
    notes: list[str] = []
    if table is not None and find_columns_by_role(table, _RECORDING):
        if options.events is not None:
            raise InputError(
                t"{table.source} already lists the trials. Omit {Option('events')}, or pass the recordings instead."
            )
        notes += table.notes
        if not (find_columns_by_role(table, _ONSET) or find_columns_by_role(table, _EVENT)):
            notes.append(note_no_onsets(source=table.source))
    else:
        recordings = _name_recordings(trials) if table is None else {table.source: table}
        input_paths = () if table is None else table.paths
        table = open_table(_list_trials(recordings, options.events, recording_options))
        table = replace(table, source=", ".join(list(recordings)[:_SOURCE_NAME_COUNT]), paths=input_paths)

    file_names, sources = _resolve_files(table, recordings or {})
    frame = pd.DataFrame({"trial": np.arange(len(table)) + 1, "file": file_names})
    for role, option in ((SUBJECT, options.subject), (_STIMULUS, options.stimulus)):
        if column := _resolve_key_column(table, role, option):
            codes, labels = factorize_required_column(table, column, role.name)
            frame[role.name] = np.array(labels)[codes]
    frame, event_column = _add_spans(frame, table, options.duration)
    return TrialTable(
        table=table,
        frame=frame,
        recordings=sources,
        event_column=event_column,
        labels_are_markers=options.events is not None,
        is_subject_disabled=is_role_disabled(options.subject),
        notes=notes,
    )


def _open_if_table(trials: TrialSource) -> Table | None:
    """Open `trials` if it is one table, which may list trials or samples."""
    source = trials[0] if isinstance(trials, list | tuple) and len(trials) == 1 else trials
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.is_dir() or path.name.lower().endswith((*RECORDING_SUFFIXES, *COMPANION_SUFFIXES)):
            return None
    elif not isinstance(source, pd.DataFrame | Table):
        return None
    return open_table(source, formats=RECORDING_FORMATS)


def _name_recordings(trials: TrialSource) -> dict[str, RecordingSource]:
    """Give each recording the name under which the table lists it, and expand directories."""
    if isinstance(trials, Mapping):
        return {str(name): source for name, source in trials.items()}
    recordings: dict[str, RecordingSource] = {}
    for source in trials if isinstance(trials, list | tuple) else [trials]:
        if not isinstance(source, str | os.PathLike):
            recordings[f"recording {len(recordings) + 1}"] = source
        elif Path(source).is_dir() and not _is_recording_path(Path(source)):  # an MFF recording is a directory
            paths = filter(_is_recording_path, Path(source).rglob("[!.]*"))
            recordings |= {name: Path(name) for name in sorted(map(str, paths), key=build_natural_sort_key)}
        else:
            recordings[str(source)] = Path(source)
    if not recordings:
        raise InputError(f"{trials} contains no recordings. Name the files, or a table of trials.")
    return recordings


def _is_recording_path(path: Path) -> bool:
    return path.name.lower().endswith(RECORDING_SUFFIXES)


def _list_trials(recordings: RecordingsByName, events: Names | None, options: RecordingOptions) -> pd.DataFrame:
    """List a trial for each marker in `events`, or else for each recording, with the subject in a BIDS path."""
    event_names = parse_name_list(events or ())
    if event_names:
        frame = _list_marker_trials(recordings, event_names, options)
    else:
        frame = pd.DataFrame({"file": list(recordings)})
    subject_matches = [_BIDS_SUBJECT.findall(name) for name in frame["file"]]
    if all(subject_matches):
        frame["subject"] = [matches[-1] for matches in subject_matches]
    return frame


def _list_marker_trials(recordings: RecordingsByName, events: Sequence[str], options: RecordingOptions) -> pd.DataFrame:
    labels_by_key = {normalize_marker(event): event for event in events}
    rows = []
    markers: list[Annotation] = []
    for name, source in recordings.items():
        markers = read_recording(source, name, options, signals=()).annotations
        recording_rows = [
            (name, marker.onset, marker.duration, label)
            for marker in markers
            if (label := labels_by_key.get(normalize_marker(marker.text)))
        ]
        if not recording_rows:
            suggestion = format_marker_suggestion(events[0], markers)
            raise InputError(t"{name} has none of the markers in {Option('events')}. {suggestion}")
        rows += recording_rows
    frame = pd.DataFrame(rows, columns=["file", "onset", "duration", "label"])
    for label in labels_by_key.values():
        if not frame["label"].eq(label).any():
            raise InputError(f"No recording has the marker {label!r}. {format_marker_suggestion(label, markers)}")
    return frame


def _resolve_files(table: Table, recordings: RecordingsByName) -> tuple[list[str], dict[str, RecordingSource]]:
    """Return one name for each row's recording, however its path is spelled, and the recording of each name."""
    column = find_columns_by_role(table, _RECORDING)[0]
    cells: list[str] = table.read_text(column).fillna("").tolist()
    directory = table.paths[0].parent if table.paths else Path()
    sources: dict[str, RecordingSource] = {}
    names_by_cell: dict[str, str] = {}
    names_by_identity: dict[Path | str, str] = {}
    for cell in dict.fromkeys(cells):
        path = directory / cell.replace("\\", "/")
        if cell not in recordings and not (cell and path.exists()):
            raise InputError(
                f"{table.format_cell_location(column, cells.index(cell))}: there is no recording {cell[:200]!r}. Give "
                "its path relative to the directory of the table."
            )
        source = recordings.get(cell, path)
        name = names_by_identity.setdefault(source.resolve() if isinstance(source, Path) else cell, cell)
        names_by_cell[cell] = name
        sources.setdefault(name, source)
    return [names_by_cell[cell] for cell in cells], sources


def _resolve_key_column(table: Table, role: Role, option: str | None) -> str | None:
    """Resolve the subject or the stimulus. In a table of trials, a file or a session is a recording, not a clip."""
    session_columns = [column for column in table.columns if "session" in column.lower()]
    excluded_columns = [*find_columns_by_role(table, _RECORDING), *session_columns]
    return resolve_role_column(table, role, option or None, exclude=excluded_columns)


def _add_spans(frame: pd.DataFrame, table: Table, duration: float | None) -> tuple[pd.DataFrame, str | None]:
    """Add ``onset`` and ``duration`` to `frame`. Also return the column of markers, if that gives the onsets."""
    onset_column = resolve_role_column(table, _ONSET)
    event_column = None if onset_column else resolve_role_column(table, _EVENT)
    onsets = _read_seconds(table, onset_column) if onset_column else np.zeros(len(table))
    durations: FloatArray = np.full(len(table), np.nan if duration is None else float(duration))
    if duration is None:
        duration_column = resolve_role_column(table, _DURATION)
        end_column = resolve_role_column(table, _END)
        if duration_column:
            durations = _read_seconds(table, duration_column, allow_empty=True)
        elif onset_column and end_column:
            durations = np.maximum(_read_seconds(table, end_column) - onsets, 0)
    if event_column is None:
        shares_recording = frame["file"].duplicated(keep=False).to_numpy()
        is_unbounded = shares_recording & (np.isnan(durations) | (onset_column is None))
        if is_unbounded.any():
            raise InputError(
                t"{table.source}, row {table.rows[is_unbounded.argmax()]}: its recording has several trials, so each "
                t"needs an 'onset' in seconds or an 'event', and a 'duration'. Add those columns, or set "
                t"{Option('duration')}."
            )
    return frame.assign(onset=onsets, duration=durations), event_column


def _read_seconds(table: Table, column: str, *, allow_empty: bool = False) -> FloatArray:
    seconds: FloatArray = parse_time_column(table, column)
    is_valid = (seconds >= 0) & (seconds < _MAX_TIME_S)
    if allow_empty:
        is_valid |= np.isnan(seconds)
    if not is_valid.all():
        location = table.format_cell_location(column, int(is_valid.argmin()))
        raise InputError(f"{location}: it must be a number of seconds from 0 to {_MAX_TIME_S:,.0f}. Correct the cell.")
    return seconds
