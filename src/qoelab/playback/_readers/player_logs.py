"""Parses a player's own log: a row for each segment or second, or a row for each event."""

import re
import zlib
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, normalize_name
from qoelab.core.messages import Option
from qoelab.core.notes import Note
from qoelab.core.tables.missing import apply_missing_codes
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.events import Event
from qoelab.playback._algorithms.playbacks import MEASUREMENTS, METRICS
from qoelab.playback._algorithms.rows import AnyArray
from qoelab.playback._algorithms.segments import RowStatus
from qoelab.playback._options import LogOptions
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.labels import convert_to_array, create_labels, get_codes, map_labels, read_labels
from qoelab.playback._readers.parsing import Findings, LogKind, ParsedColumns, read_descriptors, read_session_key
from qoelab.playback._readers.roles import (
    GODASH_STALL_COLUMN,
    STALL_ROLES,
    find_event_kinds,
    find_role_columns,
    find_session_columns,
)
from qoelab.playback._readers.sources import ColumnTypes
from qoelab.playback._readers.times import find_time_columns, is_time_of_day, read_times
from qoelab.playback._readers.units import infer_event_time_unit, infer_playhead_unit, infer_units, read_quantity

#: The numbers that describe the video track.
_PICTURE_ROLES = ("width", *MEASUREMENTS)
_QUANTITY_ROLES = (
    "segment",
    "position",
    "duration",
    "stall",
    "stall_total",
    "wait",
    "startup",
    "size",
    *_PICTURE_ROLES,
)
_EVENT_LOG_ROLES = (
    *("event", "time", "position", "duration", "stall", "level", "codec", "device", "media"),
    *_PICTURE_ROLES,
)
#: These columns feed the model and also describe the playback.
_DESCRIPTIVE_ROLES = ("codec", "device")
_PLAIN_SAMPLE_SIZE = 200
_STALL_COUNT_NAME = re.compile(r"(?:stall|buffer)(?:ing)?(?:count|events)|^(?:num|n)(?:re)?(?:stall|buffer)s$")


class PlayerLogParser:
    """The `Parser` of a file that starts with `sample`. Without a session column, its rows belong to `file_label`."""

    def __init__(
        self, sample: Table, options: LogOptions, file_label: str, findings: Findings, log_kind: LogKind | None
    ) -> None:
        self._findings = findings
        self._file_label = file_label
        self._session_columns = find_session_columns(sample, options.session)
        explicit_roles = options.columns or {}
        roles = find_role_columns(sample, explicit_roles)
        is_event_log = "event" in roles and (
            "event" in explicit_roles or log_kind == "events" or _has_event_rows(sample, roles)
        )
        self.kind: LogKind = "events" if is_event_log else "segments"
        self._event_names: set[str] = set()
        if not is_event_log:
            _check_not_summary(sample, roles, self._session_columns)
        self._roles = (
            _select_event_roles(sample, roles) if is_event_log else _select_segment_roles(sample, roles, options)
        )
        self._time_columns = find_time_columns(sample, self._roles.pop("time", None))
        sample = apply_missing_codes(sample, self._get_quantity_columns())
        self._factors = self._infer_factors(sample)
        self._numeric_columns = [
            column
            for column in (*self._get_quantity_columns(), self._roles.get("level"), *self._time_columns)
            if column is not None and sample.get_column_kind(column) != "text" and _is_plain(sample, column)
        ]
        self.stall_column = self._roles.get("stall", "")
        unavailable = {column for role, column in self._roles.items() if role not in _DESCRIPTIVE_ROLES}
        unavailable.update(self._time_columns, self._session_columns if len(self._session_columns) == 1 else ())
        self.descriptors = [column for column in sample.columns if column not in unavailable]
        if is_time_of_day(sample, self._time_columns):
            findings.traits.add("times_of_day")
        if "size" in self._roles:
            findings.notes.append(_notes.note_bitrate_from_size(column=self._roles["size"]))
        findings.traits.add("stalls" if is_event_log or self._roles.keys() & STALL_ROLES else "no_stalls")

    def get_column_types(self) -> ColumnTypes:
        """Return the columns that `parse` reads."""
        quantities = self._get_quantity_columns(excluded_roles=["height"])
        labels = [*self._session_columns, *self.descriptors, *self._roles.values()]
        return ColumnTypes(
            numbers=self._numeric_columns,
            labels=labels,
            texts=[column for column in (*quantities, *self._time_columns) if column not in self._numeric_columns],
        )

    def read_sessions(self, table: Table) -> pa.DictionaryArray:
        """Read the playback of each row."""
        if self._session_columns:
            return read_session_key(table, self._session_columns)
        return create_labels(np.zeros(len(table), np.int32), [self._file_label])

    def parse(self, table: Table) -> tuple[ParsedColumns, AnyArray | None]:
        """Return the columns, and the indices or mask of the rows to keep; None for all."""
        roles = {role: column for role, column in self._roles.items() if column in table.columns}
        table = apply_missing_codes(table, [roles[role] for role in _QUANTITY_ROLES if role in roles])
        columns = {"session": self.read_sessions(table), **read_descriptors(table, self.descriptors)}
        columns |= self._read_categories(table, roles)
        is_video = self._find_video_rows(table, roles)
        # Only a played video segment must have valid numbers.
        is_exempt = np.full(len(table), self.kind == "events") | ~is_video | (columns.get("status", 0) > RowStatus.OK)
        for role in _QUANTITY_ROLES:
            if role in roles:
                columns[role] = read_quantity(table, role, roles[role], self._factors.get(role, 1), is_exempt)
        width = columns.pop("width", None)
        if width is not None and "height" in columns:  # the shorter side counts, as in a portrait video
            columns["height"] = np.where(width > 0, np.minimum(columns["height"], width), columns["height"])
        if self._time_columns:
            columns["time"] = read_times(table, self._time_columns) * self._factors.get("time", 1)
        if self.stall_column == GODASH_STALL_COLUMN:
            columns["lacks_initial_delay"] = np.ones(len(table), np.float32)
        if self.kind == "events":
            for role in columns.keys() & {"level", *MEASUREMENTS}:
                columns[role] = np.where(is_video, columns[role], np.nan)
            return self._complete_events(table, columns)
        return columns, None if is_video.all() else is_video

    def _infer_factors(self, sample: Table) -> dict[str, float]:
        notes: list[Note] = []
        roles = dict(self._roles)
        playhead_column = roles.pop("position", None) if self.kind == "events" else None
        factors = infer_units(sample, roles, notes, has_row_steps=True)
        if self.kind == "events":
            times = read_times(sample, self._time_columns)
            sessions = get_codes(self.read_sessions(sample))
            events = self._read_events(sample)
            factors["time"] = infer_event_time_unit(sample, self._time_columns[-1], times, sessions, events, notes)
            if playhead_column is not None:
                factors["position"] = infer_playhead_unit(sample, playhead_column, times * factors["time"], notes)
        self._findings.notes += notes
        return factors

    def _get_quantity_columns(self, excluded_roles: Collection[str] = ()) -> list[str]:
        return [self._roles[role] for role in _QUANTITY_ROLES if role in self._roles and role not in excluded_roles]

    def _read_categories(self, table: Table, roles: dict[str, str]) -> dict[str, AnyArray]:
        """Read the roles whose cells are words or flags."""
        columns: dict[str, AnyArray] = {}
        if "level" in roles:
            columns["level"] = _read_levels(table, roles["level"])
        if "codec" in roles:
            columns["codec"] = read_codecs(read_labels(table, roles["codec"]), self._findings.notes)
        if "device" in roles:
            columns["is_phone"] = map_labels(read_labels(table, roles["device"]), vocabulary.is_phone)
        if "stall_flag" in roles:
            columns["stall_flag"] = map_labels(read_labels(table, roles["stall_flag"]), vocabulary.parse_flag, 0)
        if "status" in roles:
            columns["status"] = map_labels(read_labels(table, roles["status"]), vocabulary.parse_status, RowStatus.OK)
        if "error" in roles:
            has_error = map_labels(read_labels(table, roles["error"]), vocabulary.parse_flag, 0)
            columns["status"] = np.maximum(columns.get("status", RowStatus.OK), has_error * RowStatus.ERROR)
        if "event" in roles:
            columns["event"] = self._read_events(table)
        return columns

    def _read_events(self, table: Table) -> AnyArray:
        """Read the `Event` of each row, and note the names that are unknown."""
        labels = read_labels(table, self._roles["event"])
        new_names = set(labels.dictionary.to_pylist()) - self._event_names
        self._event_names |= new_names
        unknown_names = sorted(filter(vocabulary.is_unknown_event, new_names))
        if unknown_names:
            self._findings.notes.append(_notes.note_unknown_events(events=unknown_names))
        events = vocabulary.parse_events(self._event_names)
        return map_labels(labels, events.__getitem__, Event.OTHER).astype(np.int8)

    def _find_video_rows(self, table: Table, roles: dict[str, str]) -> BoolArray:
        if "media" not in roles:
            return np.ones(len(table), np.bool_)
        is_video: BoolArray = map_labels(read_labels(table, roles["media"]), vocabulary.is_non_video_track, 0) == 0
        self._findings.counts[_notes.note_non_video_rows] += int(np.count_nonzero(~is_video))
        return is_video

    def _complete_events(self, table: Table, columns: ParsedColumns) -> tuple[ParsedColumns, AnyArray | None]:
        """Check the times, and add an event for the end of each stall that states its own length."""
        time = columns["time"]
        if np.isnan(time).any():
            location = table.format_cell_location(self._time_columns[-1], int(np.isnan(time).argmax()))
            raise InputError(f"{location}: the cell is empty. Fill it in.")
        if (time % 1).any():
            self._findings.traits.add("fractional_times")
        if (columns["event"] == Event.PLAYING).any():
            self._findings.traits.add("playing_events")
        stall_length = columns.pop("stall", columns.pop("duration", np.zeros(len(table))))
        has_length = (columns["event"] == Event.BUFFERING) & (stall_length > 0)
        if not has_length.any():
            return columns, None
        row_indices = np.repeat(np.arange(len(table)), 1 + has_length)
        is_added = np.append(False, np.diff(row_indices) == 0)
        columns["event"] = np.where(is_added, Event.BUFFERED, columns["event"][row_indices]).astype(np.int8)
        columns["time"] = time[row_indices] + np.where(is_added, stall_length[row_indices], 0)
        return columns, row_indices


def read_codecs(labels: pa.DictionaryArray, notes: list[str]) -> FloatArray:
    """Convert codec names to values of `Codec`, and note those that are unknown."""
    names = labels.dictionary.to_pylist()
    unknown = [name for name in names if np.isnan(vocabulary.parse_codec(name)) and not is_missing(name)]
    if unknown:
        notes.append(_notes.note_unknown_codecs(codecs=unknown))
    return map_labels(labels, vocabulary.parse_codec)


def _is_plain(sample: Table, column: str) -> bool:
    """Return whether the cells of a number column have no unit or thousands separator."""
    cells = sample.cells[column]
    if cells.dtype.kind in "iuf":
        return True
    texts = convert_to_array(cells).drop_null()[:_PLAIN_SAMPLE_SIZE]
    return not pc.match_substring_regex(texts, r"^-?[\d.]+([eE][+-]?\d+)?$").false_count


def _read_levels(table: Table, column: str) -> FloatArray:
    """Read levels as numbers that are equal where the labels are, in every file and process."""
    if table.cells[column].dtype.kind in "iuf":
        return table.read_numbers(column)

    def identify_level(label: str) -> float:
        number = parse_number(label)
        return number.value if number else zlib.crc32(normalize_label(label).encode())

    return map_labels(read_labels(table, column), identify_level)


def _has_event_rows(sample: Table, roles: dict[str, str]) -> bool:
    """Return whether the rows are player events, as opposed to segments with a status."""
    if "segment" in roles or ("time" not in roles and roles.keys() & {"duration", "position"}):
        return False
    kinds = find_event_kinds(sample, roles["event"])
    if Event.BUFFERING in kinds and kinds & {Event.PLAY, Event.PLAYING}:
        return True
    return "time" in roles and len(kinds) > 1 and not roles.keys() & {"duration", *STALL_ROLES}


def _select_event_roles(sample: Table, roles: dict[str, str]) -> dict[str, str]:
    if "time" not in roles:
        raise InputError(
            t"{sample.source}: a log of events needs the time of each. Set {Option('columns', {'time': 'NAME'})}."
        )
    selected = {role: column for role, column in roles.items() if role in _EVENT_LOG_ROLES}
    return {
        role: column
        for role, column in selected.items()
        if role not in ("duration", "stall") or sample.get_column_kind(column) != "text"
    }


def _check_not_summary(sample: Table, roles: dict[str, str], session_columns: list[str]) -> None:
    """Refuse a table with a row for each playback, whose total stall time would be read as the initial delay."""
    is_summary = sample.has_column("stall_total_s") and sample.has_column("since_last_stall_s") and "stall" not in roles
    if session_columns and len(sample) > 1 and not roles.keys() & {"segment", "position"}:
        total_columns = [column for column in sample.columns if _STALL_COUNT_NAME.search(normalize_name(column))]
        if {"startup", "stall"} <= roles.keys():
            total_columns.append(roles["stall"])
        numeric_columns = [column for column in total_columns if sample.get_column_kind(column) != "text"]
        if any((sample.read_numbers(column) > 0).any() for column in numeric_columns):
            is_summary |= not sample.cells.duplicated(session_columns).any()
    if is_summary:
        raise InputError(
            f"{sample.source} sums up playbacks already. Give the log that it came from, or score it with a model of "
            "the predict area."
        )


def _select_segment_roles(sample: Table, roles: dict[str, str], options: LogOptions) -> dict[str, str]:
    """Drop the roles that others supersede, and refuse a table that is no player log."""
    superseded = {"event"}
    if options.segment_duration:
        superseded.add("duration")
    if "bitrate" in roles:
        superseded.add("size")
    if "stall" in roles:
        superseded.add("stall_total")
    roles = {role: column for role, column in roles.items() if role not in superseded}
    if not roles.keys() & {"bitrate", "size", "height", *METRICS}:
        raise InputError(
            t"{sample.source} is no player log: it has no bitrate, resolution or quality among "
            t"{format_list(sample.columns, max_items=20)}. Set {Option('columns', {'bitrate': 'NAME'})}."
        )
    if not (options.segment_duration or roles.keys() & {"duration", "position"}):
        raise InputError(
            t"{sample.source}: nothing says how long a row's media lasts. Set {Option('segment_duration')} in seconds, "
            t"or {Option('columns', {'duration': 'NAME'})}. If the rows are player events, name the roles event and "
            t"time instead."
        )
    return roles
