"""Parses a log of requests or event reports that carry Common Media Client Data (CMCD)."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.tables.roles import Role, is_role_disabled
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.events import Event
from qoelab.playback._algorithms.rows import AnyArray
from qoelab.playback._notes import NoteCounts
from qoelab.playback._options import LogOptions
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.cmcd_keys import PAYLOAD, QUERY, extract_keys, find_cmcd_columns
from qoelab.playback._readers.labels import convert_to_array, get_codes, hash_texts, map_labels, read_labels
from qoelab.playback._readers.parsing import (
    DESCRIPTOR_PREFIX,
    Findings,
    LogKind,
    ParsedColumns,
    read_descriptors,
    read_session_key,
)
from qoelab.playback._readers.roles import TIME, find_candidates, find_session_columns
from qoelab.playback._readers.sources import ColumnTypes
from qoelab.playback._readers.times import find_time_columns, is_time_of_day, read_times

_STATES = {
    "s": Event.PLAY,
    "d": Event.LOADING,
    "p": Event.PLAYING,
    "k": Event.SEEKING,
    "r": Event.BUFFERING,
    "a": Event.PAUSED,
    "w": Event.PAUSED,
    "e": Event.ENDED,
    "q": Event.ENDED,
    "f": Event.ERROR,
}
#: A higher bitrate is in b/s instead of kb/s.
_MAX_KBPS = 500_000
_MAX_VALUE = 1e14
_MAX_LISTED_STALLS = 1000
_MAX_INVALID_FRACTION = 0.01
#: What JavaScript players send for a value that they do not have yet.
_ABSENT_VALUES = ("nan", "undefined", "null")
#: Each takes precedence over the one before.
_BITRATE_KEYS = ("ab", "pb", "br")
#: The key of each column, and the divisor that converts milliseconds to seconds.
_MEASUREMENT_KEYS = {
    "d": ("d", 1000),
    "bl": ("bl", 1000),
    "msd": ("msd", 1000),
    "time": ("ts", 1000),
    "pr": ("pr", 1),
    "status": ("rc", 1),
}


def _define_role(name: str, aliases: str) -> Role:
    return Role(name, tuple(parse_name_list(aliases)))


_SERVER_ROLES = (
    TIME,
    _define_role(
        "status",
        "status, sc status, response status, http status, event status, edge response status, http request status, "
        "response",
    ),
    _define_role(
        "method", "method, cs method, req method, request method, client request method, http request request method"
    ),
    _define_role("path", "cs uri stem, req path, path, request uri, uri, url, request url, request"),
    _define_role("device", "device, device type, device category, device class"),
)


class CmcdParser:
    """The `Parser` of a file that starts with `sample`."""

    def __init__(self, sample: Table, options: LogOptions, findings: Findings) -> None:
        self.kind: LogKind = "cmcd"
        self.stall_column = ""
        self._findings = findings
        self._cmcd_columns = find_cmcd_columns(sample)
        self._roles = _find_server_columns(sample, options, self._cmcd_columns)
        self._time_columns = find_time_columns(sample, self._roles.pop("time", None))
        if is_time_of_day(sample, self._time_columns):
            findings.traits.add("times_of_day")
        self._session_columns = find_session_columns(sample, options.session) if options.session else []
        unavailable = {*self._cmcd_columns, *self._time_columns, *self._session_columns}
        unavailable.update(column for role, column in self._roles.items() if role != "device")
        self.descriptors = [column for column in sample.columns if column not in unavailable]

    def get_column_types(self) -> ColumnTypes:
        """Return the columns that `parse` reads."""
        texts = [*self._cmcd_columns, *self._roles.values(), *self._time_columns]
        return ColumnTypes(labels=[*self._session_columns, *self.descriptors], texts=texts)

    def read_sessions(self, table: Table) -> pa.DictionaryArray:
        """Read the playback of each row; it is missing where a line has no ``sid``."""
        if self._session_columns:
            return read_session_key(table, self._session_columns)
        return extract_keys(table, self._cmcd_columns)["sid"]

    def parse(self, table: Table) -> tuple[ParsedColumns, AnyArray | None]:
        """Return the columns, and the mask of the rows to keep."""
        # In JSON lines, a later block may have a field that the first lacks.
        cmcd_columns = find_cmcd_columns(table) | self._cmcd_columns
        keys = extract_keys(table, {name: role for name, role in cmcd_columns.items() if name in table.columns})
        roles = {role: column for role, column in self._roles.items() if column in table.columns}
        sessions = self.read_sessions(table) if self._session_columns else keys["sid"]
        is_kept = get_codes(sessions) >= 0
        self._findings.counts[_notes.note_requests_without_session] += int(np.count_nonzero(~is_kept))
        if "method" in roles:  # a CORS preflight has the URL of the request that it precedes
            is_kept &= ~_match_labels(read_labels(table, roles["method"]), "OPTIONS", "HEAD")

        columns = {"session": sessions, **read_descriptors(table, self.descriptors)}
        for name, key in (("content", "cid"), ("cdn", "cdn")):
            if len(keys[key].dictionary):
                columns.setdefault(DESCRIPTOR_PREFIX + name, keys[key])
        columns |= _read_measurements(_NumberReader(table, keys, is_kept, self._findings.counts), keys["bsd"])
        columns |= _classify_lines(keys, columns.get("bitrate"))
        columns |= _identify_objects(table, roles.get("path"), keys["url"])
        if "device" in roles:
            columns["is_phone"] = map_labels(read_labels(table, roles["device"]), vocabulary.is_phone)
        self._add_status(table, roles.get("status"), columns)
        self._add_times(table, columns, is_kept)
        if columns["bs"].any() or "bsd_total" in columns:
            self._findings.traits.add("starvation_keys")
        return columns, is_kept

    def _add_status(self, table: Table, column: str | None, columns: ParsedColumns) -> None:
        """Take the HTTP status from the key ``rc``, or else from the server's column."""
        if column is not None and "status" not in columns:
            labels = read_labels(table, column)
            columns["status"] = map_labels(labels, lambda text: float(text) if text.isdecimal() else np.nan)
        if "status" in columns:
            self._findings.traits.add("http_status")

    def _add_times(self, table: Table, columns: ParsedColumns, is_kept: BoolArray) -> None:
        """Take the time from the key ``ts``, or else from the server's columns."""
        if self._time_columns:
            server_time = read_times(table, self._time_columns)
            client_time = columns.get("time", server_time)
            columns["time"] = np.where(np.isnan(client_time), server_time, client_time)
        if "time" not in columns:
            return
        lacks_time = np.isnan(columns["time"]) & is_kept
        if lacks_time.any():
            raise InputError(f"{table.source}, row {table.rows[lacks_time.argmax()]}: it has no time. Fill it in.")
        if (columns["time"] % 1 > 0).any():
            self._findings.traits.add("fractional_times")


def _find_server_columns(sample: Table, options: LogOptions, cmcd_columns: dict[str, str]) -> dict[str, str]:
    """Find the columns that the server adds to the keys."""
    explicit = dict(options.columns or {})
    role_names = [role.name for role in _SERVER_ROLES]
    if options.stalls is not None or explicit.keys() - role_names:
        raise InputError(
            t"{sample.source} is a CMCD log, whose keys give the stalls and the segments. Omit {Option('stalls')}; "
            t"{Option('columns')} can name only {', '.join(role_names)}."
        )
    columns = {role: sample.resolve_column(name) for role, name in explicit.items() if not is_role_disabled(name)}
    key_columns = [column for column, role in cmcd_columns.items() if role not in (QUERY, PAYLOAD)]
    for role in _SERVER_ROLES:
        candidates = [column for column in find_candidates(sample, role) if column not in key_columns]
        if role.name == "path":
            candidates += [column for column, cmcd_role in cmcd_columns.items() if cmcd_role == QUERY]
        if role.name not in explicit and candidates:
            columns[role.name] = candidates[0]
    return columns


def _match_labels(labels: pa.DictionaryArray, *texts: str) -> BoolArray:
    is_match = np.append(np.asarray(pc.is_in(labels.dictionary, pa.array(texts))), False)
    return np.asarray(is_match[get_codes(labels)])


def _parse_video_items(text: str) -> list[float]:
    """Parse a number, or a version 2 list such as ``(3200;v 128;a)`` without the items of other media."""
    items = [item.partition(";") for item in text.strip("()").replace("+", " ").split()]
    return [float(number) for number, _, media_type in items if media_type in ("", "v", "av")]


def _parse_numbers(labels: pa.DictionaryArray, aggregate: Callable[[list[float]], float]) -> FloatArray:
    """Parse a numeric key, with infinity where it is malformed. `aggregate` combines the items of a list."""
    is_plain = pc.match_substring_regex(labels.dictionary, r"^\d+(\.\d+)?$")
    values = np.append(pc.if_else(is_plain, labels.dictionary, None).cast(pa.float64()).to_numpy(False), np.nan)
    for code in np.flatnonzero(~np.asarray(is_plain)):
        text = labels.dictionary[code].as_py()
        if text.casefold() in _ABSENT_VALUES:
            continue
        try:
            items = _parse_video_items(text)
        except ValueError:
            items = [-1]
        if items:
            values[code] = aggregate(items) if min(items) >= 0 else math.inf
    return np.asarray(values[get_codes(labels)])


class _NumberReader:
    """Reads the numeric keys of one table."""

    def __init__(
        self, table: Table, keys: dict[str, pa.DictionaryArray], is_kept: BoolArray, counts: NoteCounts
    ) -> None:
        self._table = table
        self._keys = keys
        self._is_kept = is_kept
        self._counts = counts

    def __contains__(self, key: str) -> bool:
        return len(self._keys[key].dictionary) > 0

    def read_key(self, key: str, aggregate: Callable[[list[float]], float] = max) -> FloatArray:
        """Read `key`. Any client can send a malformed value, so only frequent ones are an error."""
        values = _parse_numbers(self._keys[key], aggregate)
        is_invalid = values >= (_MAX_KBPS if key in _BITRATE_KEYS else _MAX_VALUE)
        invalid_rows = np.flatnonzero(is_invalid & self._is_kept)
        if len(invalid_rows) > _MAX_INVALID_FRACTION * np.count_nonzero(~np.isnan(values)):
            text = self._keys[key][invalid_rows[0]].as_py()
            raise InputError(
                f"{self._table.source}, row {self._table.rows[invalid_rows[0]]}: the CMCD key {key} needs a number in "
                f"its unit, not {text[:40]!r}. Correct it."
            )
        self._counts[_notes.note_invalid_values] += len(invalid_rows)
        return np.where(is_invalid, np.nan, values)


def _read_measurements(numbers: _NumberReader, stall_lists: pa.DictionaryArray) -> dict[str, FloatArray]:
    """Read the numeric keys that the table has, in seconds and kb/s."""
    columns: dict[str, FloatArray] = {}
    for name, (key, divisor) in _MEASUREMENT_KEYS.items():
        if key in numbers:
            columns[name] = numbers.read_key(key) / divisor
    for key in _BITRATE_KEYS:
        if key in numbers:
            bitrate = numbers.read_key(key)
            columns["bitrate"] = np.where(bitrate > 0, bitrate, columns.get("bitrate", np.nan))
    if "bsd" in numbers:
        columns["bsd_total"] = numbers.read_key("bsd", sum) / 1000
        columns["bsd_longest"] = _parse_numbers(stall_lists, max) / 1000
        is_single = columns["bsd_total"] == columns["bsd_longest"]
        columns["bsd_count"] = np.where(is_single, 1, np.minimum(_parse_numbers(stall_lists, len), _MAX_LISTED_STALLS))
    return columns


def _classify_lines(keys: dict[str, pa.DictionaryArray], bitrate: FloatArray | None) -> dict[str, AnyArray]:
    """Determine what each line is. Of version 2's event reports, only ``e=rr`` stands for a request."""
    is_request = (get_codes(keys["e"]) < 0) | _match_labels(keys["e"], "rr")
    has_type = get_codes(keys["ot"]) >= 0
    has_bitrate = False if bitrate is None else bitrate > 0
    return {
        "is_request": is_request,
        "is_video": is_request & (_match_labels(keys["ot"], "v", "av") | (~has_type & has_bitrate)),
        "has_type": has_type,
        "is_live": _match_labels(keys["st"], "l", "ll"),
        "is_state_change": _match_labels(keys["e"], "ps"),
        "has_error_code": (get_codes(keys["ec"]) >= 0) | _match_labels(keys["e"], "e"),
        "state": map_labels(keys["sta"], lambda token: _STATES.get(token, Event.OTHER), Event.OTHER).astype(np.int8),
        "bs": map_labels(keys["bs"], vocabulary.parse_flag, 0) > 0,
    }


def _identify_objects(
    table: Table, path_column: str | None, reported_urls: pa.DictionaryArray
) -> dict[str, FloatArray]:
    """Return a hash of each requested path, and the last number in its file name."""
    if len(reported_urls.dictionary):
        urls = reported_urls.dictionary_decode()
    elif path_column is not None:
        urls = convert_to_array(table.read_text(path_column))
    else:
        return {}
    paths = pc.list_element(pc.split_pattern(urls, "CMCD=", max_splits=1), 0).dictionary_encode()
    file_names = pc.replace_substring_regex(
        paths.dictionary, r"(?:\.[a-zA-Z]\w*)?(?:\?.*| HTTP/.*)?$", "", max_replacements=1
    )
    numbers = pc.struct_field(pc.extract_regex(file_names, r"(?:^|\D)(?P<number>\d{1,15})[^\d/]*$"), "number")
    has_path = np.asarray(pc.match_substring_regex(paths.dictionary, "^[^?]"))
    hashes = np.where(has_path, hash_texts(paths.dictionary), np.nan)
    codes = get_codes(paths)
    return {
        "object": np.append(hashes, np.nan)[codes],
        "number": np.append(numbers.cast(pa.float64()).to_numpy(False), np.nan)[codes],
    }
