"""Sorts the rows of one partition and reconstructs its playbacks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from qoelab.core.arrays import IntArray
from qoelab.core.identifiers import normalize_label
from qoelab.playback import _notes
from qoelab.playback._algorithms import segments
from qoelab.playback._algorithms.cmcd import reconstruct_requests
from qoelab.playback._algorithms.events import Event, reconstruct_events, split_replays
from qoelab.playback._algorithms.listed_stalls import apply_listed_stalls
from qoelab.playback._algorithms.playbacks import Playbacks
from qoelab.playback._algorithms.rows import AnyArray, LogRows, RowGroups
from qoelab.playback._readers.labels import get_codes
from qoelab.playback._readers.parsing import DESCRIPTOR_PREFIX, Findings, LogKind, Trait
from qoelab.playback._readers.shuffle import Partition
from qoelab.playback._readers.stall_tables import StallTable
from qoelab.playback._readers.times import unwrap_midnight

#: The ``origin`` of a row has its file's index above this many bits of its row number.
ROW_NUMBER_BITS = 40


@dataclass(frozen=True, eq=False)
class Batch:
    """Playbacks with what identifies and describes them."""

    playbacks: Playbacks
    descriptors: pd.DataFrame  #: ``session`` and the user's columns, as text
    origin: IntArray  #: increases in order of first appearance in the log
    start_time: AnyArray


@dataclass(frozen=True, eq=False)
class LoadedBatches:
    """The playbacks of one partition."""

    batches: list[Batch]
    findings: Findings = field(default_factory=Findings)


#: Loads one part of a log. It is picklable, so that it can run on a cluster.
type BatchLoader = Callable[[], LoadedBatches]


@dataclass(frozen=True, kw_only=True, eq=False)
class LogContext:
    """What all partitions of a log share."""

    kind: LogKind
    file_names: list[str]
    traits: frozenset[Trait]
    segment_duration: float | None
    stall_table: StallTable | None
    is_single_partition: bool
    profile: segments.SegmentProfile | None = None


@dataclass(frozen=True, eq=False)
class SortedPartition:
    """The rows of a partition. A label column holds indices into its entry of `dictionaries`."""

    rows: LogRows
    dictionaries: dict[str, pa.Array]


def sort_partition(partition: Partition, context: LogContext) -> SortedPartition:
    """Load a partition and sort it by playback and then in the order of play."""
    table = partition.load()
    columns: dict[str, AnyArray] = {}
    dictionaries = {}
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        array = chunks.chunk(0)
        if pa.types.is_dictionary(array.type):
            dictionaries[name] = array.dictionary
            columns[name] = get_codes(array)
        else:
            columns[name] = array.to_numpy(zero_copy_only=False)
    if "times_of_day" in context.traits and "time" in columns:
        columns["time"] = unwrap_midnight(columns["time"], columns["session"])
    if context.kind == "segments":
        order_keys = [name for name in segments.ORDER_KEYS if name in columns][:1]
    else:
        order_keys = [name for name in ("time", "number") if name in columns] if "time" in columns else []
    order = _compute_order(columns["session"], [columns[name] for name in order_keys])
    if order is not None:
        columns = {name: values.take(order) for name, values in columns.items()}
    groups = RowGroups.from_sorted_ids(columns["session"])
    return SortedPartition(LogRows(groups, columns, partial(_format_origin, context.file_names)), dictionaries)


def load_partition(partition: Partition | SortedPartition, context: LogContext) -> LoadedBatches:
    """Reconstruct the playbacks of a partition."""
    if isinstance(partition, Partition):
        partition = sort_partition(partition, context)
    findings = Findings()
    rows = partition.rows
    if context.profile is not None:
        parts = [_reconstruct_segment_log(partition, context, context.profile, findings.counts)]
    elif context.kind == "events":
        rows = split_replays(rows, findings.counts)
        parts = [(rows, reconstruct_events(rows, "playing_events" in context.traits, findings.counts))]
    else:
        parts = _reconstruct_cmcd_log(rows, context, findings)
    batches = [
        Batch(
            playbacks,
            _describe_playbacks(part, partition.dictionaries, findings),
            np.minimum.reduceat(part["origin"], part.groups.offsets),
            part.groups.min(part["time"]) if "time" in part else np.full(len(part.groups), np.nan),
        )
        for part, playbacks in parts
    ]
    return LoadedBatches(batches, findings)


def _format_origin(file_names: list[str], origin: int) -> str:
    file_index, row_number = divmod(origin, 2**ROW_NUMBER_BITS)
    return f"{file_names[file_index]}, row {row_number}"


def _compute_order(sessions: IntArray, keys: list[AnyArray]) -> IntArray | None:
    """Compute the stable order by `sessions` and then by `keys`; None if the rows are in it already."""
    is_grouped = (sessions[1:] >= sessions[:-1]).all()
    order = None if is_grouped else np.argsort(sessions.astype(np.min_scalar_type(sessions.max())), kind="stable")
    if not keys:
        return order
    sorted_sessions = sessions if order is None else sessions.take(order)
    primary_key = keys[0] if order is None else keys[0].take(order)
    is_in_order = (primary_key[1:] > primary_key[:-1]) | (sorted_sessions[1:] != sorted_sessions[:-1])
    return order if is_in_order.all() else np.lexsort([*reversed(keys), sessions])


def _reconstruct_segment_log(
    partition: SortedPartition, context: LogContext, profile: segments.SegmentProfile, counts: _notes.NoteCounts
) -> tuple[LogRows, Playbacks]:
    rows = segments.drop_duplicate_rows(partition.rows, profile, counts)
    playbacks = segments.reconstruct_segments(rows, profile, counts)
    if context.stall_table is not None:
        session_names = partition.dictionaries["session"].take(rows["session"][rows.groups.offsets]).to_pylist()
        listed = context.stall_table.select_entries(session_names, context.is_single_partition)
        playbacks = apply_listed_stalls(playbacks, listed, segments.get_start_positions(rows, profile))
    return rows, playbacks


def _reconstruct_cmcd_log(rows: LogRows, context: LogContext, findings: Findings) -> list[tuple[LogRows, Playbacks]]:
    """Reconstruct each playback from its requests, or from its state reports if it has only those."""
    groups = rows.groups
    has_states = groups.any(~rows["is_request"] & (rows["state"] != Event.OTHER)) & ("time" in rows)
    is_reported = groups.broadcast(has_states & ~groups.any(rows["is_video"]))
    parts = []
    if not is_reported.all():
        requests = rows.select(~is_reported)
        sends_starvation = "starvation_keys" in context.traits
        playbacks, notes = reconstruct_requests(requests, context.segment_duration, sends_starvation, findings.counts)
        findings.notes += [_notes.note_inferred_from_requests(), *notes]
        parts.append((requests, playbacks))
    if is_reported.any():
        reports = rows.select(is_reported)
        reports = replace(reports, columns=reports.columns | {"event": reports["state"]})
        parts.append((reports, reconstruct_events(reports, True, findings.counts)))
    return parts


def _describe_playbacks(rows: LogRows, dictionaries: Mapping[str, pa.Array], findings: Findings) -> pd.DataFrame:
    """Return the name of each playback, and the most frequent value of each descriptive column."""
    groups = rows.groups
    sessions = pd.Series(pd.array(dictionaries["session"].take(rows["session"][groups.offsets]), "str"))
    if "replay" in rows:
        numbers = pd.Series(rows["replay"][groups.offsets].astype(np.int64) + 1)
        sessions = sessions.where(numbers == 1, sessions + "#" + numbers.astype("str"))
    descriptors = {"session": sessions.array}
    for name, dictionary in dictionaries.items():
        if name.startswith(DESCRIPTOR_PREFIX):
            column = name.removeprefix(DESCRIPTOR_PREFIX)
            codes, has_changes = _find_modes(groups, rows[name], dictionary)
            if has_changes:
                findings.notes.append(_notes.note_modal_values(columns=[column]))
            texts = pd.array(dictionary.take(pa.array(codes, mask=codes < 0)), "str")
            descriptors["session_input" if column == "session" else column] = texts
    return pd.DataFrame(descriptors)


def _find_modes(groups: RowGroups, codes: IntArray, dictionary: pa.Array) -> tuple[IntArray, bool]:
    """Return the most frequent code of each group, ignoring -1 and letter case, and whether any group has several."""
    modes = np.maximum.reduceat(codes, groups.offsets)
    differs = (codes != groups.broadcast(modes)) & (codes >= 0)
    if not differs.any():
        return modes, False
    is_counted = groups.broadcast(groups.any(differs)) & (codes >= 0)
    label_ids = pd.factorize(np.array([normalize_label(label) for label in dictionary.to_pylist()], object))[0]
    uses = pd.DataFrame({"group": groups.ids, "label": label_ids[codes], "code": codes})[is_counted]
    tallies = uses.groupby(["group", "label"], sort=False)["code"].agg(["size", "first"]).reset_index()
    winners = tallies.sort_values("size", ascending=False, kind="stable").drop_duplicates("group")
    modes[winners["group"].to_numpy()] = winners["first"].to_numpy()
    return modes, len(winners) < len(tallies)
