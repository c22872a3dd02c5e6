"""Finds the columns of a log by their names, where their values confirm them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.identifiers import parse_name_list
from qoelab.core.tables.roles import Role, find_columns_by_role, is_numeric_column, is_role_disabled
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.playback._algorithms.events import Event
from qoelab.playback._algorithms.playbacks import METRICS
from qoelab.playback._options import Names
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.units import RATE_WORDS, TIME_UNITS

#: The roles that each give the stalls of a segment log. Only one is used.
STALL_ROLES = ("stall_total", "stall", "wait", "stall_flag")
#: goDASH logs 0 in this column for the first segment, whatever the start-up took.
GODASH_STALL_COLUMN = "intSta"

_STALL_WORDS = ("stall", "stalling", "rebuffer", "rebuffering", "rebuf", "buffering", "freeze")
_STALL_NAMES = [f"{word} {suffix}" for word in _STALL_WORDS for suffix in ("", "duration", "time")]
_CUMULATIVE_NAMES = [f"{prefix} {name}" for prefix in ("cum", "cumulative", "accumulated") for name in _STALL_NAMES]
_TIME_WORDS = frozenset(TIME_UNITS)
#: The playback keys of the public goDASH and YouTube logs.
_KNOWN_KEYS = (("intExpID", "user_no"), ("Eid",))
_MAX_CHECKED_LABELS = 200


def _get_labels(table: Table, column: str) -> list[str]:
    return table.factorize_column(column)[1][:_MAX_CHECKED_LABELS]


def _has_resolutions(table: Table, column: str) -> bool:
    """Confirm a column with a vague name, such as ``quality``, by cells such as ``720p`` or ``1280x720``."""
    return any(
        re.search(r"\dx\d|hd\d{3}|\d{3}p|^(tiny|large)\b", label.casefold()) for label in _get_labels(table, column)
    )


def _has_tracks(table: Table, column: str) -> bool:
    labels = _get_labels(table, column)
    return any(vocabulary.is_video_track(label) or vocabulary.is_non_video_track(label) for label in labels)


def _has_statuses(table: Table, column: str) -> bool:
    labels = _get_labels(table, column)
    return any(
        vocabulary.parse_status(label) or label.casefold() in ("200", "206", "ok", "completed") for label in labels
    )


def find_event_kinds(table: Table, column: str) -> set[Event]:
    """Find the kinds of player event in a column. Numbers count only with -1, which shows them to be YouTube's."""
    labels = _get_labels(table, column)
    if "-1" not in labels:
        labels = [label for label in labels if not label.isdecimal()]
    return set(map(vocabulary.parse_event, labels)) - {Event.OTHER}


def _define_role(name: str, aliases: str | Iterable[str], ignored_words: frozenset[str] = frozenset()) -> Role:
    return Role(name, tuple(parse_name_list(aliases)), ignored_words=ignored_words)


_SESSION = _define_role("session", "session, sid, playback, playback session, view, stream, streaming log, play")
TIME = _define_role(
    "time",
    "timestamp, time, datetime, date time, req time, start time, time start, event time, ts, time local, "
    "time iso8601, utc, msec, unix time, epoch, epoch time, edge start timestamp, started, date",
    frozenset({"s", "sec", "ms", "us", "ns", "gmt", "utc"}),
)

#: In order of precedence. A role that appears twice has further names that its values must confirm.
_ROLES = (
    _define_role("segment", "segment, chunk, seg, sequence, seq, media sequence, int seg"),
    _define_role(
        "position",
        "second, position, media time, media position, playhead, current time, stall position, start, pts",
        _TIME_WORDS,
    ),
    _define_role(
        "duration",
        "segment duration, chunk duration, seg duration, seg dur, duration, length, segment length",
        _TIME_WORDS,
    ),
    _define_role(
        "bitrate",
        "bitrate, video bitrate, bit rate, segment bitrate, chunk bitrate, br, kbps, bandwidth video, int rep",
        RATE_WORDS,
    ),
    _define_role("stall_total", _CUMULATIVE_NAMES, _TIME_WORDS),
    _define_role("stall", [*_STALL_NAMES, GODASH_STALL_COLUMN], _TIME_WORDS),
    _define_role("wait", ()),
    _define_role("stall_flag", ()),
    _define_role(
        "startup",
        "initial delay, startup delay, startup time, startup, join time, initial loading, time to first frame",
        _TIME_WORDS,
    ),
    _define_role("height", "height, video height, resolution"),
    replace(_define_role("height", "quality, video quality, format, rendition"), check=_has_resolutions),
    replace(_define_role("width", "width, video width"), check=is_numeric_column),
    _define_role("fps", "fps, frame rate"),
    _define_role(
        "level",
        "level, rung, representation, quality level, quality index, rendition, target, target bitrate, itag",
        RATE_WORDS,
    ),
    replace(
        _define_role("size", "size, segment size, chunk size, bytes, byte size", frozenset({"bytes"})),
        check=is_numeric_column,
    ),
    replace(
        _define_role("media", "media type, content type, mime type, mime, track, track type, type"), check=_has_tracks
    ),
    replace(
        _define_role(
            "event",
            "event, event type, event name, state, player state, playback state, current playback state, category, "
            "status, action, action name, type",
        ),
        check=lambda table, column: bool(find_event_kinds(table, column)),
    ),
    replace(_define_role("status", "status, http status, outcome, result, end reason"), check=_has_statuses),
    _define_role("error", "error, fatal error, playback error, failed, failure"),
    _define_role("codec", "codec, video codec, codecs, encoder"),
    _define_role("device", "device, device type, device category, device class, screen"),
    *(_define_role(name, (name, f"{name} y", f"{name} score"), frozenset({"db"})) for name in METRICS),
    TIME,
)


def find_role_columns(table: Table, explicit_columns: Mapping[str, str]) -> dict[str, str]:
    """Map each role to its column. `explicit_columns` is the user's choice by role, where ``"none"`` disables one."""
    role_names = [*dict.fromkeys(role.name for role in _ROLES), "rung"]
    explicit = {
        resolve_choice(name, role_names, "column role").replace("rung", "level"): column
        for name, column in explicit_columns.items()
    }
    columns = {name: table.resolve_column(column) for name, column in explicit.items() if not is_role_disabled(column)}
    settled_roles = {*explicit, *(STALL_ROLES if explicit.keys() & STALL_ROLES else ())}
    if "stall" in columns and columns["stall"] in find_candidates(table, _get_role("stall_total")):
        columns["stall_total"] = columns.pop("stall")
    header = _create_header_table(table)
    for role in _ROLES:
        if role.name in settled_roles or role.name in columns:
            continue
        # A column of words such as "error" may hold events or statuses; the kind of log decides later.
        taken = [column for name, column in columns.items() if name != "event" or role.name != "status"]
        candidates = [column for column in find_candidates(table, role, header) if column not in taken]
        if candidates:
            columns[role.name] = table.resolve_column(candidates[0])
    return columns


def find_candidates(table: Table, role: Role, header: Table | None = None) -> list[str]:
    """Find the columns that fit `role`. An empty column comes last: it may have values further down the log."""
    named = find_columns_by_role(header or _create_header_table(table), replace(role, check=None))
    confirmed = [column for column in named if role.check is None or role.check(table, column)]
    return sorted(confirmed, key=lambda column: table.get_column_kind(column) == "empty")


def find_session_columns(table: Table, session: Names | None) -> list[str]:
    """Return the columns that identify a playback; none if each file is one."""
    if is_role_disabled(session):
        return []
    if session is not None:
        is_one_column = isinstance(session, str) and table.has_column(session)
        return [table.resolve_column(name) for name in ([str(session)] if is_one_column else parse_name_list(session))]
    known_keys = (list(key) for key in _KNOWN_KEYS if all(name in table.columns for name in key))
    return find_columns_by_role(table, _SESSION)[:1] or next(known_keys, [])


def _get_role(name: str) -> Role:
    return next(role for role in _ROLES if role.name == name)


def _create_header_table(table: Table) -> Table:
    """Create a table with the column names of `table` and no empty cell, for matching by name alone."""
    cells = pd.DataFrame(np.ones((1, len(table.columns))), columns=table.columns)
    return Table(cells, table.source, np.ones(1, np.int64))
