"""Groups the rows of a log by playback in bounded memory, whatever their order and file.

This is a sort-based shuffle. Parsed rows are cut into runs, and each run is sorted by a hash bucket of the session.
A partition is a range of buckets: it takes one slice of every run, and so holds whole playbacks.
"""

import shutil
import tempfile
import uuid
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, translate_write_errors
from qoelab.core.messages import Option
from qoelab.playback._algorithms.rows import RowGroups
from qoelab.playback._readers.labels import compact_dictionaries, get_codes, hash_texts

RUN_ROWS = 2**17
#: Further runs go to temporary files.
MAX_ROWS_IN_MEMORY = 2**20
#: Small partitions stay in the processor's cache. They grow up to the larger size to limit the number of slices.
PARTITION_ROWS = (2**17, 2**20)

#: Sorted runs are this many times longer, since every partition reads a slice of each.
_SORTED_RUN_FACTOR = 3
_BUCKET_COUNT = 2**12
_PREFERRED_PARTITION_COUNT = 48


class SpillDirectory:
    """A temporary directory that is created on first use, and removed when this object is released."""

    def __init__(self, parent: FilePath | None) -> None:
        self._parent = parent
        self._path: Path | None = None

    def get_path(self) -> Path:
        """Return the directory, creating it if necessary."""
        if self._path is None:
            try:
                self._path = Path(tempfile.mkdtemp(prefix="qoelab-", dir=self._parent)).absolute()
            except OSError as error:
                raise InputError(
                    t"No temporary directory can be created in {self._parent or tempfile.gettempdir()} "
                    t"({error.strerror}). Set {Option('temp_directory')} to a writable directory."
                ) from error
            weakref.finalize(self, shutil.rmtree, self._path, ignore_errors=True)
        return self._path


@dataclass(frozen=True, eq=False)
class Run:
    """Rows in memory or in a file: sorted by bucket, or else whole playbacks that no other run has."""

    data: pa.Table | Path
    offsets: IntArray | None  #: the first row of each bucket, followed by the row count


@dataclass(frozen=True, eq=False)
class Partition:
    """Slices of runs, as their data, first row and row count."""

    slices: list[tuple[pa.Table | Path, int, int | None]]

    def load(self) -> pa.Table:
        """Read the slices into one table whose columns are contiguous."""
        return _concatenate_tables([_read_slice(data, start, count) for data, start, count in self.slices])


class RunWriter:
    """Cuts a stream of tables into runs.

    With `is_whole_log`, it leaves the runs unsorted for as long as each session's rows are consecutive, as they are in
    most exports. Each run is then a partition.
    """

    def __init__(self, directory: SpillDirectory, max_rows_in_memory: int, *, is_whole_log: bool = False) -> None:
        self._directory = directory
        self._free_rows = max_rows_in_memory
        self._pending: list[pa.Table] = []
        self._pending_rows = 0
        self._runs: list[Run] = []
        self._seen_sessions: set[str] | None = set() if is_whole_log else None

    def add_rows(self, table: pa.Table) -> None:
        """Append the rows of `table`, which has the dictionary column ``session``."""
        self._pending.append(table)
        self._pending_rows += table.num_rows
        if self._pending_rows >= RUN_ROWS * (1 if self._seen_sessions is not None else _SORTED_RUN_FACTOR):
            self._flush_buffer(is_final=False)

    def finish_runs(self) -> list[Run]:
        """Return all runs. Either all of them are sorted, or none."""
        if self._pending_rows:
            self._flush_buffer(is_final=True)
        return self._runs

    def _flush_buffer(self, is_final: bool) -> None:
        table = _concatenate_tables(self._pending)
        self._pending = []
        self._pending_rows = 0
        complete_rows = self._count_complete_rows(table["session"].chunk(0), is_final)
        if complete_rows:
            self._runs.append(Run(self._store_table(table.slice(0, complete_rows)), None))
            if not is_final:
                self._pending = [_read_slice(table, complete_rows, table.num_rows - complete_rows)]
                self._pending_rows = table.num_rows - complete_rows
            return
        if self._seen_sessions is not None:
            self._seen_sessions = None
            self._runs = [self._sort_stored_run(run) for run in self._runs]
        self._runs.append(self._create_sorted_run(table))

    def _count_complete_rows(self, sessions: pa.DictionaryArray, is_final: bool) -> int:
        """Count the rows before the last session, which may go on; 0 if any session's rows are not consecutive."""
        if self._seen_sessions is None:
            return 0
        codes = get_codes(sessions)
        offsets = RowGroups.from_sorted_ids(codes).offsets
        if len(offsets) > len(sessions.dictionary):
            return 0
        names = sessions.dictionary.take(codes[offsets]).to_pylist()
        if len(set(names)) < len(names) or not self._seen_sessions.isdisjoint(names):
            return 0
        self._seen_sessions.update(names[:-1])
        return len(codes) if is_final else int(offsets[-1])

    def _sort_stored_run(self, run: Run) -> Run:
        table = _read_slice(run.data, 0, None)
        if not isinstance(run.data, Path):
            self._free_rows += table.num_rows
        return self._create_sorted_run(table)

    def _create_sorted_run(self, table: pa.Table) -> Run:
        sessions = table["session"].chunk(0)
        buckets = (hash_texts(sessions.dictionary) % _BUCKET_COUNT).astype(np.uint16)[get_codes(sessions)]
        offsets = np.append(0, np.cumsum(np.bincount(buckets, minlength=_BUCKET_COUNT))).astype(np.int32)
        return Run(self._store_table(table.take(np.argsort(buckets, kind="stable"))), offsets)

    def _store_table(self, table: pa.Table) -> pa.Table | Path:
        if table.num_rows <= self._free_rows:
            self._free_rows -= table.num_rows
            return table
        path = self._directory.get_path() / f"{uuid.uuid4().hex}.arrow"
        with (
            translate_write_errors(path),
            pa.OSFile(str(path), "wb") as file,
            pa.ipc.new_file(file, table.schema) as writer,
        ):
            writer.write_table(table)
        return path


def plan_partitions(runs: Sequence[Run]) -> list[Partition]:
    """Divide the buckets into ranges with about equally many rows."""
    sorted_runs = [(run.data, run.offsets) for run in runs if run.offsets is not None]
    if not sorted_runs:
        return [Partition([(run.data, 0, None)]) for run in runs]
    offsets = np.zeros(_BUCKET_COUNT + 1, np.int64)
    for _, run_offsets in sorted_runs:
        offsets += run_offsets
    partition_rows = np.clip(offsets[-1] // _PREFERRED_PARTITION_COUNT, *PARTITION_ROWS)
    partition_count = -(-offsets[-1] // partition_rows)
    boundaries = np.unique(np.searchsorted(offsets, np.linspace(0, offsets[-1], partition_count + 1)))
    partitions = []
    for first_bucket, stop_bucket in pairwise(boundaries):
        slices: list[tuple[pa.Table | Path, int, int | None]] = [
            (data, int(run_offsets[first_bucket]), int(run_offsets[stop_bucket] - run_offsets[first_bucket]))
            for data, run_offsets in sorted_runs
            if run_offsets[stop_bucket] > run_offsets[first_bucket]
        ]
        partitions.append(Partition(slices))
    return partitions


def _read_slice(data: pa.Table | Path, start: int, count: int | None) -> pa.Table:
    """Read `count` rows of a run from `start`; all of them if `count` is None."""
    if isinstance(data, Path):
        with pa.memory_map(str(data)) as file:
            data = pa.ipc.open_file(file).read_all()
    return data if count is None else compact_dictionaries(data.slice(start, count))


def _concatenate_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables into contiguous columns, with null where a table lacks a column."""
    return pa.concat_tables(tables, promote_options="default").unify_dictionaries().combine_chunks()
