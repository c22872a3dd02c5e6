"""Reduces the partitions of a log to a row for each playback."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.tables.join import open_joined
from qoelab.core.tables.read import from_frame
from qoelab.core.tables.roles import find_key_columns
from qoelab.core.tables.table import Table, append_result_columns
from qoelab.playback import _notes
from qoelab.playback._algorithms.features import compute_features, finalize_features
from qoelab.playback._algorithms.formula import compute_terms
from qoelab.playback._algorithms.playbacks import build_event_table
from qoelab.playback._options import LogOptions
from qoelab.playback._readers import vocabulary
from qoelab.playback._readers.coefficients import read_fitted_formula
from qoelab.playback._readers.labels import map_labels, read_labels
from qoelab.playback._readers.logs import Log, retain_freed_memory, run_tasks
from qoelab.playback._readers.parsing import Findings
from qoelab.playback._readers.partitions import BatchLoader
from qoelab.playback._readers.player_logs import read_codecs
from qoelab.playback._readers.roles import find_role_columns
from qoelab.playback._readers.sources import open_side_table
from qoelab.playback._results import Features

#: Later times, in seconds, are dates; earlier ones count from the start of a test.
_MIN_UNIX_TIME = 1e8
_MAX_UNIX_TIME = 1e10
_MAX_LISTED_SESSIONS = 4


@dataclass(frozen=True, eq=False)
class _Summary:
    """A row for each playback of one partition, in each of the tables."""

    descriptors: pd.DataFrame
    features: pd.DataFrame
    terms: pd.DataFrame
    origin: IntArray
    start_time: FloatArray
    findings: Findings


def summarize_log(log: Log, options: LogOptions) -> Features:
    """Compute the features of every playback of `log`, and add the columns of the table that `options` joins."""
    summaries = run_tasks([partial(_summarize_partition, loader, {}) for loader in log.loaders], "Scoring playbacks")
    order = np.argsort(np.concatenate([summary.origin for summary in summaries]), kind="stable")
    boundaries = np.cumsum([0, *(len(summary.origin) for summary in summaries)])
    findings = Findings()
    for part in (log.findings, *(summary.findings for summary in summaries)):
        findings.update(part)

    descriptors = _merge_frames([summary.descriptors for summary in summaries], order)
    descriptors = _convert_descriptors(descriptors, log.source)
    _add_start_times(descriptors, np.concatenate([summary.start_time for summary in summaries])[order])
    features = _merge_frames([summary.features for summary in summaries], order)
    sessions = append_result_columns(descriptors, finalize_features(features))
    notes = [*findings.notes, *_notes.create_counted_notes(findings.counts), *_note_missing_rows(sessions)]
    if log.stall_table is not None:
        notes += log.stall_table.check_sessions(sessions["session"].tolist(), len(log.loaders) == 1)

    paths = log.paths
    if options.join is not None or options.on:
        other = None if options.join is None else open_side_table(options.join, options)
        joined = open_joined(from_frame(sessions, log.source), other, options.on)
        sessions = sessions.join(joined.to_frame(list(joined.joined), as_typed=find_key_columns(joined)))
        notes += joined.notes
        paths += joined.paths
        if values := _read_joined_values(joined, notes):
            summaries = _summarize_with_values(log, values, np.argsort(order), boundaries)
    terms = _merge_frames([summary.terms for summary in summaries], order).assign(outcome=features["outcome"])
    result = Features(
        sessions=sessions,
        source=log.source,
        terms=terms,
        load_events=partial(_load_events, log, order, boundaries),
        notes=tuple(notes),
    )
    return replace(result, origin=replace(result.origin, inputs=paths))


def _summarize_partition(loader: BatchLoader, playback_values: Mapping[str, FloatArray]) -> _Summary:
    """Summarize one partition. `playback_values` has further inputs of the model, one for each playback."""
    retain_freed_memory()
    loaded = loader()
    coefficients = read_fitted_formula().coefficients
    terms = []
    start = 0
    for batch in loaded.batches:
        groups = batch.playbacks.groups
        added = {
            name: groups.broadcast(values[start : start + len(groups)]) for name, values in playback_values.items()
        }
        playbacks = replace(batch.playbacks, values=added | batch.playbacks.values) if added else batch.playbacks
        terms.append(compute_terms(playbacks, coefficients))
        start += len(groups)
    return _Summary(
        pd.concat([batch.descriptors for batch in loaded.batches]),
        pd.concat([compute_features(batch.playbacks) for batch in loaded.batches]),
        pd.concat(terms),
        np.concatenate([batch.origin for batch in loaded.batches]),
        np.concatenate([batch.start_time for batch in loaded.batches]),
        loaded.findings,
    )


def _summarize_with_values(
    log: Log, values: Mapping[str, FloatArray], session_rows: IntArray, boundaries: IntArray
) -> list[_Summary]:
    """Summarize the partitions again, with `values` that are given for each row of the table of sessions."""
    tasks = [
        partial(_summarize_partition, loader, {name: column[rows] for name, column in values.items()})
        for loader, rows in zip(log.loaders, np.split(session_rows, boundaries[1:-1]), strict=True)
    ]
    return run_tasks(tasks, "Scoring playbacks")


def _read_joined_values(joined: Table, notes: list[str]) -> dict[str, FloatArray]:
    """Read the codec and the device, if the joined table supplies them."""
    if not joined.joined:
        return {}
    added = from_frame(pd.DataFrame({name: joined.read_text(name) for name in joined.joined}), joined.source)
    roles = find_role_columns(added, {})
    values = {}
    if "codec" in roles:
        values["codec"] = read_codecs(read_labels(added, roles["codec"]), notes)
    if "device" in roles:
        values["is_phone"] = map_labels(read_labels(added, roles["device"]), vocabulary.is_phone)
    return values


def _merge_frames(frames: Sequence[pd.DataFrame], order: IntArray) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True).take(order).reset_index(drop=True)


def _convert_descriptors(descriptors: pd.DataFrame, source: str) -> pd.DataFrame:
    """Convert the columns of plain numbers, except identifiers and versions such as ``2.10``."""
    table = from_frame(descriptors, source)
    key_columns = ["session", *find_key_columns(table)]
    text_columns = [
        name
        for name in table.columns
        if name in key_columns
        or not table.is_plain_numeric(name)
        or table.read_text(name).str.contains(r"\.\d+0$").any()
    ]
    return table.to_frame(as_typed=text_columns)


def _add_start_times(descriptors: pd.DataFrame, seconds: FloatArray) -> None:
    """Add the start time, date and hour of each playback, if the log's times are dates."""
    is_date = (seconds > _MIN_UNIX_TIME) & (seconds < _MAX_UNIX_TIME)
    if not is_date.any():
        return
    whole_seconds = np.where(is_date, seconds, 0).astype(np.int64)
    moments = pa.array(whole_seconds, pa.timestamp("s"), mask=~is_date)
    existing_names = {str(name).casefold() for name in descriptors}
    descriptors["start_time"] = pd.array(moments.cast(pa.string()), "str")
    if "date" not in existing_names:
        descriptors["date"] = descriptors["start_time"].str.slice(0, len("2025-03-31"))
    if "hour" not in existing_names:
        descriptors["hour"] = pd.arrays.IntegerArray(whole_seconds // 3600 % 24, ~is_date)


def _note_missing_rows(sessions: pd.DataFrame) -> list[str]:
    if "missing_s" not in sessions:
        return []
    affected = sessions[sessions["missing_s"] > 0]
    names = affected["session"].head(_MAX_LISTED_SESSIONS).tolist()
    return [_notes.note_missing_rows(sessions=names, count=len(affected), seconds=float(affected["missing_s"].sum()))]


def _load_events(log: Log, order: IntArray, boundaries: IntArray, session_row: int) -> pd.DataFrame:
    """Load the partition of the playback in `session_row` again, and list its events."""
    partition = int(np.searchsorted(boundaries, order[session_row], "right")) - 1
    index = int(order[session_row] - boundaries[partition])
    for batch in log.loaders[partition]().batches:
        if index < len(batch.origin):
            return build_event_table(batch.playbacks, index)
        index -= len(batch.origin)
    raise IndexError(session_row)
