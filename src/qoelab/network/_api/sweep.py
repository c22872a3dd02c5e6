"""A resumable grid of transmissions over clips, encodings, networks and seeds."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.execution.parallel import map_unordered
from qoelab.core.execution.progress import print_status
from qoelab.core.formatting import sanitize_text
from qoelab.core.io.files import FilePath, check_output_directory, check_output_path, create_directory
from qoelab.core.notes import Note
from qoelab.core.result import Provenance
from qoelab.network import _notes
from qoelab.network._algorithms.encoding import EncodedClip, encode_clip
from qoelab.network._api.send import Transmission, simulate_reception, transmit_encoded_clip
from qoelab.network._options.encoding import EncodingConfig
from qoelab.network._options.sweep import ENCODING_AXES, SweepConfig
from qoelab.network._readers.received_clips import build_clip_paths, is_clip_current
from qoelab.network._readers.sweep_directory import (
    NATIVE_VMAF_MODEL,
    RunRecord,
    SweepDirectory,
    open_sweep_directory,
    read_encode,
    write_encode,
)
from qoelab.network._readers.sweep_grid import SweepGrid, compute_file_digest, get_clip_name, read_sweep_grid
from qoelab.network._results.delivery import VMAF_SETUP_COLUMNS
from qoelab.network._results.summaries import Sweep
from qoelab.video._shared import (
    FrameStream,
    MeasurementConfig,
    build_measurement_config,
    open_source_stream,
    write_lossless_clip,
)

#: Up to this many runs use threads, since starting processes would cost more than it saves.
_MAX_THREADED_RUNS = 12


@dataclass(frozen=True)
class _EncodeJob:
    """One clip in one encoding."""

    clip_path: Path
    encoding: EncodingConfig
    measurement: MeasurementConfig
    output_path: Path

    def open_source(self) -> FrameStream:
        return open_source_stream(self.clip_path, self.measurement.raw.size, self.measurement.frames, [])


@dataclass(frozen=True)
class _RunJob:
    """One transmission of an encode. `index` identifies it in the sweep directory."""

    index: int
    encode: _EncodeJob
    transmission: Transmission
    received_path: Path | None = None
    stored_record: RunRecord | None = None  #: set if the run is finished apart from its received clip


def sweep(
    grid: FilePath | Mapping[str, object],
    *,
    clips: Sequence[FilePath] | None = None,
    folder: FilePath | None = None,
    received: FilePath | None = None,
    vmaf_model: str | None = None,
    display: str | tuple[int, int] | None = None,
    jobs: int | None = None,
) -> Sweep:
    """Transmit every clip in every encoding through every network, and collect one row for each run.

    Parameters
    ----------
    grid : path or dict
        A TOML or JSON file, or its content. It has lists of ``clips``, ``codec``, ``bitrate_kbps``, ``gop``,
        ``b_frames``, ``networks``, ``loss``, ``buffer_ms`` and ``seeds``; and for all runs ``metrics``,
        ``vmaf_model``, ``display``, ``size``, ``frames``, ``payload_bytes`` and ``slices``. They have the meaning and
        the defaults of `send`.
    clips : list of paths, optional
        The clips; by default those of `grid`.
    folder : path, optional
        A directory that stores each encode and run as it finishes, so that the same call resumes an interrupted sweep.
        It serves one sweep at a time. By default a temporary directory is used.
    received : path, optional
        A directory to which each run's received clip is written losslessly, as an MP4 file named after its
        ``stimulus``. The column ``file`` has the absolute paths.
    vmaf_model, display : optional
        As in `send`; by default those of `grid`.
    jobs : int, optional
        The number of workers; by default all cores.

    Returns
    -------
    Sweep
        The settings, network statistics and metrics of each run.

    Examples
    --------
    >>> from qoelab import network
    >>> grid = {"clips": "examples/clips/simulated.mp4", "loss": [0, 0.1], "frames": 6, "metrics": "psnr"}
    >>> network.sweep(grid).runs["stimulus"].tolist()
    ['simulated_0', 'simulated_0.1']
    """
    sweep_grid = read_sweep_grid(grid, clips)
    measurement = _build_measurement(sweep_grid.config, vmaf_model, display)
    if received is not None:
        check_output_directory(received)
    notes: list[str] = []
    for clip_path in sweep_grid.clip_paths:  # reports an unreadable clip before any work starts
        open_source_stream(clip_path, measurement.raw.size, measurement.frames, notes)

    with open_sweep_directory(folder) as directory:
        finished_runs = directory.read_runs()
        has_native_vmaf = finished_runs and "vmaf" in measurement.metrics and directory.has_implicit_vmaf_settings()
        if has_native_vmaf and measurement.display is None:
            measurement = replace(measurement, display="native")
            notes.append(_notes.note_native_vmaf(directory=str(directory.path)))
        directory.initialize(sweep_grid.describe_inputs() | _describe_vmaf(measurement), has_runs=bool(finished_runs))
        runs = _list_runs(sweep_grid, measurement, directory)
        if received is not None:
            runs = _assign_received_paths(runs, received, sweep_grid.input_paths)
        records = _complete_runs(runs, finished_runs, sweep_grid, directory, jobs)

    origin = Provenance.from_call(
        "network.sweep",
        sweep_grid.label,
        sweep_grid.input_paths,
        clips=clips and [str(clip) for clip in clips],
        received=received,
        vmaf_model=vmaf_model,
        display=display,
    )
    table = _build_run_table(runs, records)
    if has_native_vmaf:
        table = _add_native_vmaf_setup(table, runs)
    return Sweep(runs=table, notes=(*notes, *_restore_notes(records)), origin=origin)


def _build_measurement(
    config: SweepConfig, vmaf_model: str | None, display: str | tuple[int, int] | None
) -> MeasurementConfig:
    """Validate the metric settings, of which the arguments take precedence over the grid's."""
    measurement = build_measurement_config(
        metrics=config.metrics,
        vmaf_model=vmaf_model or config.vmaf_model,
        display=display or config.display,
        size=config.size,
        frames=config.frames,
    )
    return replace(measurement, keep_worst=False)


def _describe_vmaf(measurement: MeasurementConfig) -> dict[str, object]:
    """Describe the VMAF settings for the manifest, in a form that does not depend on their spelling."""
    if "vmaf" not in measurement.metrics:
        return {}
    display = measurement.display
    is_native_default = display == "native" and measurement.vmaf_model == "auto"
    return {
        "vmaf_model": NATIVE_VMAF_MODEL if is_native_default else measurement.vmaf_model,
        "display": list(display) if isinstance(display, tuple) else display,
    }


def _list_runs(grid: SweepGrid, measurement: MeasurementConfig, directory: SweepDirectory) -> list[_RunJob]:
    """List all runs. Their order and that of the encodes are part of the directory's format."""
    encodes = [
        _EncodeJob(clip_path, encoding, measurement, directory.get_encode_path(index))
        for index, (clip_path, encoding) in enumerate(itertools.product(grid.clip_paths, grid.encodings))
    ]
    combinations = itertools.product(encodes, grid.scenarios, grid.config.buffer_ms, grid.config.seeds)
    return [
        _RunJob(index, encode, Transmission(encode.encoding, scenario, buffer_ms, seed))
        for index, (encode, scenario, buffer_ms, seed) in enumerate(combinations)
    ]


def _assign_received_paths(runs: Sequence[_RunJob], received: FilePath, input_paths: Sequence[Path]) -> list[_RunJob]:
    """Create the directory `received`, and give each run a path in it that is none of `input_paths`."""
    paths = build_clip_paths(create_directory(received).resolve(), _build_design_table(runs)["stimulus"])
    for path in paths:
        check_output_path(path, input_paths)
    return [replace(run, received_path=path) for run, path in zip(runs, paths, strict=True)]


def _complete_runs(
    runs: Sequence[_RunJob],
    finished_runs: Mapping[int, RunRecord],
    grid: SweepGrid,
    directory: SweepDirectory,
    jobs: int | None,
) -> list[RunRecord]:
    """Execute the pending ones among `runs`, and return the record of each."""
    if finished_runs:
        print_status(f"{len(finished_runs):,} of {len(runs):,} runs are in {directory.path} already.")
    _execute_runs(_select_pending_runs(runs, finished_runs), grid, directory, jobs)
    records_by_index = directory.read_runs()
    return [records_by_index[run.index] for run in runs]


def _select_pending_runs(runs: Sequence[_RunJob], finished_runs: Mapping[int, RunRecord]) -> list[_RunJob]:
    """Select the runs that have no record, and those whose received clip is missing or has changed."""
    pending_runs = []
    for run in runs:
        record = finished_runs.get(run.index)
        if record is None or (run.received_path and not is_clip_current(run.received_path, record)):
            pending_runs.append(replace(run, stored_record=record))
    return pending_runs


def _execute_runs(runs: Sequence[_RunJob], grid: SweepGrid, directory: SweepDirectory, jobs: int | None) -> None:
    """Create the missing encodes, then execute `runs`. Workers write the clips, and only read `directory`."""
    encodes_by_path = {run.encode.output_path: run.encode for run in runs}
    missing_encodes = [encode for path, encode in encodes_by_path.items() if not path.exists()]
    trace_paths = [path for network in grid.networks for path in network.referenced_paths]
    received_directories = {run.received_path.parent for run in runs if run.received_path}
    worker_paths = [directory.path, *received_directories, *grid.clip_paths, *trace_paths]
    use_processes = len(runs) > _MAX_THREADED_RUNS
    map_tasks = partial(map_unordered, jobs=jobs, processes=use_processes, remote=True, files=worker_paths)
    with warnings.catch_warnings():
        # A failed write abandons the remaining tasks. joblib's warning about them would precede the actual error.
        warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning, "joblib")
        for index, encoded in map_tasks(_execute_encode, missing_encodes, label="Encoding"):
            write_encode(encoded, missing_encodes[index].output_path)
        for _, record in map_tasks(_execute_run, runs, label="Sending"):
            directory.append_run(record)


def _execute_encode(job: _EncodeJob, _rng: np.random.Generator) -> EncodedClip:
    return encode_clip(job.open_source(), job.encoding)


def _execute_run(job: _RunJob, _rng: np.random.Generator) -> RunRecord:
    """Score one run unless it has a stored record, and write its received clip if it has a path."""
    encoded = read_encode(job.encode.output_path)
    record = job.stored_record or _score_run(job, encoded)
    if job.received_path is None:
        return record
    write_lossless_clip(simulate_reception(encoded, job.transmission).stream, job.received_path, ())
    return {**record, "clip_digest": compute_file_digest(job.received_path)}


def _score_run(job: _RunJob, encoded: EncodedClip) -> RunRecord:
    """Transmit `encoded` with the run's own seed, so that its row equals the result of `send`."""
    encode = job.encode
    delivery = transmit_encoded_clip(
        encode.open_source(), encoded, job.transmission, encode.measurement, worker_count=1
    )
    return RunRecord(
        run=job.index,
        figures=delivery.row(),
        notes=[sanitize_text(f"{get_clip_name(encode.clip_path)}: {note}") for note in delivery.notes],
        note_codes=[note.code if isinstance(note, Note) else None for note in delivery.notes],
    )


def _restore_notes(records: Sequence[RunRecord]) -> list[Note]:
    """Restore the distinct notes of all runs, with their codes, by which the result merges them."""
    codes_by_sentence: dict[str, str | None] = {}
    for record in records:
        codes_by_sentence.update(itertools.zip_longest(record["notes"], record.get("note_codes", ())))
    return [_notes.restore_run_note(sentence, code) for sentence, code in codes_by_sentence.items()]


def _build_design_table(runs: Sequence[_RunJob]) -> pd.DataFrame:
    """Build the columns that are known before the runs: the keys, any ``file``, and the settings."""
    settings = pd.DataFrame([_describe_transmission(run.transmission) for run in runs])
    contents = pd.Series([get_clip_name(run.encode.clip_path) for run in runs])
    conditions = _name_conditions(settings)
    stimuli = contents + "_" + conditions
    if settings["seed"].nunique() > 1:
        stimuli += "_seed" + settings["seed"].astype("str")
    keys = pd.DataFrame({"stimulus": stimuli, "content": contents, "condition": conditions})
    if runs[0].received_path:
        keys["file"] = [str(run.received_path) for run in runs]
    return pd.concat([keys, settings], axis=1)


def _build_run_table(runs: Sequence[_RunJob], records: Sequence[RunRecord]) -> pd.DataFrame:
    """Join the design and the stored values of each run."""
    values = pd.DataFrame([record["figures"] for record in records])
    # JSON stores NaN as null, which leaves a column without any value as objects.
    numbers = values.drop(columns=list(VMAF_SETUP_COLUMNS), errors="ignore").apply(pd.to_numeric)
    return pd.concat([_build_design_table(runs), numbers, values.filter(VMAF_SETUP_COLUMNS)], axis=1)


def _add_native_vmaf_setup(table: pd.DataFrame, runs: Sequence[_RunJob]) -> pd.DataFrame:
    """Fill in the VMAF model and frame size, which the runs of a directory with implicit settings do not store."""
    sizes_by_clip = {}
    for clip_path, encode in {run.encode.clip_path: run.encode for run in runs}.items():
        frame = next(encode.open_source().frames())
        sizes_by_clip[clip_path] = f"{frame.width}x{frame.height}"
    return table.assign(
        vmaf_model=NATIVE_VMAF_MODEL, vmaf_display=[sizes_by_clip[run.encode.clip_path] for run in runs]
    )


def _describe_transmission(transmission: Transmission) -> dict[str, object]:
    return {
        **{axis: getattr(transmission.encoding, axis) for axis in ENCODING_AXES},
        "network": transmission.scenario.name,
        "loss": transmission.scenario.config.bottleneck.mean_loss,
        "buffer_ms": transmission.buffer_ms,
        "seed": transmission.seed,
    }


def _name_conditions(settings: pd.DataFrame) -> pd.Series[str]:
    """Name each run's condition by its values on the axes that vary, or by its network if none does."""
    varying_axes = [axis for axis in settings.columns if axis != "seed" and settings[axis].nunique() > 1]
    labels = settings[varying_axes or ["network"]].map(_format_setting)
    return labels.agg("_".join, axis=1)


def _format_setting(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
