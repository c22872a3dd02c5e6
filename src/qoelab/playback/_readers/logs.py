"""Opens a log of any kind and size as loaders of whole playbacks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from qoelab.core.errors import InputError
from qoelab.core.execution.cluster import is_cluster_active
from qoelab.core.messages import Option
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.roles import is_role_disabled
from qoelab.core.tables.table import Table
from qoelab.playback import _notes
from qoelab.playback._algorithms.segments import infer_profile
from qoelab.playback._options import LogOptions
from qoelab.playback._readers import shuffle
from qoelab.playback._readers.cmcd_keys import find_cmcd_columns
from qoelab.playback._readers.cmcd_logs import CmcdParser
from qoelab.playback._readers.labels import get_codes
from qoelab.playback._readers.p1203 import is_p1203_input, read_p1203_inputs
from qoelab.playback._readers.parsing import Findings, LogKind, Parser, find_varying_columns
from qoelab.playback._readers.partitions import ROW_NUMBER_BITS, BatchLoader, LogContext, load_partition, sort_partition
from qoelab.playback._readers.player_logs import PlayerLogParser
from qoelab.playback._readers.sources import LogFile, get_file_path, list_sources, open_log_file, open_side_table
from qoelab.playback._readers.stall_tables import StallTable, read_stall_table

type LogSource = TableSource | Sequence[TableSource]

_MAX_CLUSTER_TASK_COUNT = 256
_SAMPLE_ROW_COUNT = 20_000
#: Just under glibc's limit for its dynamic threshold.
_RETAINED_BLOCK_BYTES = 31 * 2**20
_KIND_NAMES = {"segments": "segments", "events": "player events", "cmcd": "CMCD"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Log:
    """An open log. Its temporary files last as long as this object."""

    source: str
    paths: tuple[Path, ...]
    loaders: list[BatchLoader]
    findings: Findings
    stall_table: StallTable | None = None
    spill_directory: shuffle.SpillDirectory | None = None


@dataclass(frozen=True)
class _Input:
    """One file or table of a log."""

    index: int
    source: TableSource
    label: str  #: the name of its playback, if it has no session column


@dataclass(frozen=True, kw_only=True)
class _ParsePlan:
    """What the first file decides for all."""

    options: LogOptions
    kind: LogKind
    varying_columns: frozenset[str]
    stall_column: str


@dataclass
class _ParsedFiles:
    runs: list[shuffle.Run] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    names: dict[int, str] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)


def open_log(log: LogSource, options: LogOptions) -> Log:
    """Parse the files of `log`, on the active cluster if there is one, and plan its partitions."""
    findings = Findings()
    inputs, stall_table, stall_paths = _list_inputs(log, options, findings)
    first_input, first_file = _open_first_file(inputs, options)
    plan = _plan_parsing(first_file.sample, options, findings)
    directory = shuffle.SpillDirectory(options.temp_directory)
    parsed = _parse_all_files(inputs[first_input.index :], first_file, plan, directory)
    findings.update(parsed.findings)
    source = _format_source(log, list(parsed.names.values()))
    if not parsed.runs:
        content = "CMCD line with a session (sid)" if plan.kind == "cmcd" else "rows of video"
        raise InputError(f"{source} has no {content}. Check what the player logs.")
    _check_stall_sources(source, findings, stall_table)

    partitions = shuffle.plan_partitions(parsed.runs)
    context = LogContext(
        kind=plan.kind,
        file_names=[parsed.names.get(index, "") for index in range(len(inputs))],
        traits=frozenset(findings.traits),
        segment_duration=options.segment_duration,
        stall_table=stall_table,
        is_single_partition=len(partitions) == 1,
    )
    first_partition = sort_partition(partitions[0], context)
    if plan.kind == "segments":
        profile = infer_profile(first_partition.rows, options.segment_duration, plan.stall_column)
        context = replace(context, profile=profile)
        findings.notes += profile.notes
    findings.notes += _note_limitations(source, context, "time" in first_partition.rows)
    return Log(
        source=source,
        paths=tuple(dict.fromkeys([*parsed.paths, *stall_paths])),
        loaders=[
            partial(load_partition, first_partition, context),
            *(partial(load_partition, partition, context) for partition in partitions[1:]),
        ],
        findings=findings,
        stall_table=stall_table,
        spill_directory=directory,
    )


def run_tasks[Output](tasks: Sequence[Callable[[], Output]], label: str, files: Collection[Path] = ()) -> list[Output]:
    """Run `tasks` on the active cluster, whose workers must see `files`, or else one after another."""
    if not is_cluster_active():
        return [task() for task in tasks]
    from qoelab.core.execution.parallel import map_parallel

    return map_parallel(_call_task, tasks, label=label, remote=True, files=files)


def retain_freed_memory() -> None:
    """Make the C allocator reuse NumPy's temporary arrays, whose page faults would cost more than the arithmetic.

    Once glibc has freed a large block, it keeps twice that size instead of returning it to the system (mallopt(3)).
    The block is never written to, so it takes no memory.
    """
    np.empty(_RETAINED_BLOCK_BYTES, np.uint8)


def _call_task[Output](task: Callable[[], Output], rng: np.random.Generator) -> Output:
    return task()


def _list_inputs(
    log: LogSource, options: LogOptions, findings: Findings
) -> tuple[list[_Input], StallTable | None, tuple[Path, ...]]:
    """List the files of the log, and read the stalls that are given apart from its rows."""
    sources: list[TableSource] = [*list_sources(log)]  # type: ignore[list-item]
    labels = _label_sources(sources)
    first_path = get_file_path(sources[0])
    stalls = None
    if first_path is not None and is_p1203_input(first_path):
        if options.stalls is not None:
            raise InputError(t"{first_path} has its own stalls. Omit {Option('stalls')}.")
        paths = [Path(str(source)) for source in sources]
        tables, stalls = read_p1203_inputs(paths, labels, options.encoding, findings.notes)
        sources = [*tables]
    elif options.stalls is not None and not is_role_disabled(options.stalls):
        stalls = open_side_table(options.stalls, options)
    inputs = [_Input(index, source, label) for index, (source, label) in enumerate(zip(sources, labels, strict=True))]
    if stalls is None:
        return inputs, None if options.stalls is None else StallTable.create_empty(), ()
    return inputs, read_stall_table(stalls, options.session, findings.notes), stalls.paths


def _label_sources(sources: list[TableSource]) -> list[str]:
    """Name each source by its stem, or by its whole path or its number where that is not unique."""
    names = [
        source.source if isinstance(source, Table) else str(get_file_path(source) or "the table") for source in sources
    ]
    stem_counts = Counter(Path(name).stem for name in names)
    name_counts = Counter(names)
    labels = []
    for number, (source, name) in enumerate(zip(sources, names, strict=True), start=1):
        if stem_counts[Path(name).stem] == 1:
            labels.append(Path(name).stem)
        else:
            labels.append(name if name_counts[name] == 1 or get_file_path(source) else f"{name} {number}")
    return labels


def _format_source(log: LogSource, names: list[str]) -> str:
    if len(names) == 1:
        return names[0]
    is_directory = not isinstance(log, list | tuple) or len(log) == 1
    return str(log[0] if isinstance(log, list | tuple) else log) if is_directory else f"{names[0]} and the other files"


def _open_first_file(inputs: list[_Input], options: LogOptions) -> tuple[_Input, LogFile]:
    for log_input in inputs:
        if (file := open_log_file(log_input.source, options)) is not None:
            return log_input, file
    raise InputError(f"{inputs[0].source} has no requests. Give a log that has some.")


def _create_parser(sample: Table, options: LogOptions, label: str, findings: Findings, kind: LogKind | None) -> Parser:
    if kind == "cmcd" or find_cmcd_columns(sample):
        return CmcdParser(sample, options, findings)
    return PlayerLogParser(sample, options, label, findings, kind)


def _plan_parsing(sample: Table, options: LogOptions, findings: Findings) -> _ParsePlan:
    parser = _create_parser(sample, options, "sample", Findings(), None)
    if parser.descriptors and len(sample) > _SAMPLE_ROW_COUNT:
        sample = sample.take(np.arange(_SAMPLE_ROW_COUNT))
    varying_columns = []
    if parser.descriptors:
        varying_columns = find_varying_columns(sample, get_codes(parser.read_sessions(sample)), parser.descriptors)
    if varying_columns:
        findings.notes.append(_notes.note_varying_columns(columns=varying_columns))
    return _ParsePlan(
        options=replace(options, stalls=None, join=None),
        kind=parser.kind,
        varying_columns=frozenset(varying_columns),
        stall_column=parser.stall_column,
    )


def _parse_all_files(
    inputs: list[_Input], first_file: LogFile, plan: _ParsePlan, directory: shuffle.SpillDirectory
) -> _ParsedFiles:
    paths = [get_file_path(log_input.source) for log_input in inputs]
    if not is_cluster_active():
        writer = shuffle.RunWriter(directory, shuffle.MAX_ROWS_IN_MEMORY, is_whole_log=True)
        return _parse_files(inputs, plan, writer, first_file)
    # Every run goes to a file, so that any worker can read it.
    shared_paths = [directory.get_path(), *(path.absolute() for path in paths if path is not None)]
    if None in paths:
        return _parse_files(inputs, plan, shuffle.RunWriter(directory, 0), first_file)
    inputs = [replace(log_input, source=path) for log_input, path in zip(inputs, shared_paths[1:], strict=True)]
    task_size = -(-len(inputs) // _MAX_CLUSTER_TASK_COUNT)
    tasks = [
        partial(_parse_files, inputs[start : start + task_size], plan, shuffle.RunWriter(directory, 0))
        for start in range(0, len(inputs), task_size)
    ]
    merged = _ParsedFiles()
    for parsed in run_tasks(tasks, "Reading logs", shared_paths):
        merged.runs += parsed.runs
        merged.findings.update(parsed.findings)
        merged.names |= parsed.names
        merged.paths += parsed.paths
    return merged


def _parse_files(
    inputs: list[_Input], plan: _ParsePlan, writer: shuffle.RunWriter, first_file: LogFile | None = None
) -> _ParsedFiles:
    """Parse `inputs` into runs. `first_file` is the first of them, if it is open already."""
    retain_freed_memory()
    parsed = _ParsedFiles()
    for log_input in inputs:
        file = first_file if first_file and log_input is inputs[0] else open_log_file(log_input.source, plan.options)
        if file is None:
            continue
        parsed.names[log_input.index] = file.sample.source
        parsed.paths += file.sample.paths
        for table in _parse_file(file, log_input, plan, parsed.findings):
            writer.add_rows(table)
    parsed.runs = writer.finish_runs()
    return parsed


def _parse_file(file: LogFile, log_input: _Input, plan: _ParsePlan, findings: Findings) -> Iterator[pa.Table]:
    parser = _create_parser(file.sample, plan.options, log_input.label, findings, plan.kind)
    if parser.kind != plan.kind:
        raise InputError(
            f"{file.sample.source} is a log of {_KIND_NAMES[parser.kind]}, and the first file is one of "
            f"{_KIND_NAMES[plan.kind]}. Read them separately."
        )
    parser.descriptors = [column for column in parser.descriptors if column not in plan.varying_columns]
    for table in file.read_tables(parser.get_column_types()):
        findings.notes += table.notes
        columns, selection = parser.parse(table)
        columns["origin"] = table.rows.astype(np.int64) + (log_input.index << ROW_NUMBER_BITS)
        if selection is not None:
            indices = np.arange(len(table))[selection]
            # A column that is longer than the table has the selected rows already.
            columns = {
                name: values.take(indices) if len(values) == len(table) else values for name, values in columns.items()
            }
        if len(columns["origin"]):
            yield pa.table(columns)


def _check_stall_sources(source: str, findings: Findings, stall_table: StallTable | None) -> None:
    if {"stalls", "no_stalls"} <= findings.traits:
        raise InputError(f"{source}: some of these logs have stalls and some do not. Read them separately.")
    if stall_table is not None and "no_stalls" not in findings.traits:
        raise InputError(
            t"{source} has its own stalls. Omit {Option('stalls')}, or set {Option('columns', {'stall': 'none'})}."
        )


def _note_limitations(source: str, context: LogContext, has_times: bool) -> list[str]:
    """Note what the log as a whole cannot show."""
    notes: list[str] = []
    if "no_stalls" in context.traits and context.stall_table is None:
        notes.append(_notes.note_no_stall_data(source=source))
    if context.kind != "segments" and "fractional_times" not in context.traits:
        notes.append(_notes.note_whole_seconds() if has_times else _notes.note_no_request_times())
    if context.kind == "cmcd" and "http_status" not in context.traits:
        notes.append(_notes.note_no_http_status())
    return notes
