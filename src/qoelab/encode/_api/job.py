"""A job: the source, the scoring and the working directory that the encodes of one call share."""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import av
import numpy as np
import pandas as pd

from qoelab._version import __version__
from qoelab.core.errors import InputError
from qoelab.core.execution.cluster import is_cluster_active
from qoelab.core.execution.parallel import count_workers, map_parallel
from qoelab.core.io.files import FilePath, create_directory
from qoelab.core.messages import Option
from qoelab.core.validation import check_number_range
from qoelab.encode._algorithms.plans import Measurement, Request
from qoelab.encode._algorithms.scales import pool_frame_values
from qoelab.encode._notes import note_resumed
from qoelab.encode._options import Codec, Metric
from qoelab.encode._readers.source import Source
from qoelab.encode._results import JobSummary
from qoelab.encode._storage.encodes import EncodeSettings
from qoelab.encode._storage.samples import select_sample_indices, write_excerpt
from qoelab.encode._storage.tasks import Scoring, Task, compute_key, run_task
from qoelab.video._shared import MIN_FRAME_SIDES, MeasurementConfig, is_vmaf_available, select_vmaf_setup

_KEYFRAME_INTERVAL_RANGE_S = (0.1, 600)

#: Held by the one task that displays its progress, since concurrent bars would overwrite each other.
_progress_lock = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class JobConfig:
    """The validated options that apply to every encode of a job."""

    presets: Mapping[Codec, str]
    metric: Metric
    percentile: float | None = None
    measurement: MeasurementConfig
    keyframe_interval_s: float | None
    estimate_frame_step: int = 1  #: a request for an estimate scores one frame in this many
    cache: FilePath | None
    jobs: int | None

    def __post_init__(self) -> None:
        count_workers(self.jobs)
        if self.percentile is not None:
            check_number_range(self.percentile, "percentile", 0, 50)
        if self.keyframe_interval_s is not None:
            check_number_range(self.keyframe_interval_s, "keyframe_interval", *_KEYFRAME_INTERVAL_RANGE_S)
        for codec in self.presets:
            if codec.encoder not in av.codecs_available:
                raise InputError(f"This build of PyAV has no {codec.encoder}. Install its wheel from PyPI.")


@dataclass(eq=False)
class Job:
    """Answers the requests of a plan, and records them."""

    source: Source
    config: JobConfig
    scoring: Scoring
    directory: Path
    measurements: dict[Request, Measurement] = field(default_factory=dict)
    _was_stored: dict[Path, bool] = field(default_factory=dict)  #: for each encode, whether an earlier run made it

    @property
    def keyframe_interval(self) -> int | None:
        """The distance between keyframes in frames."""
        interval_s = self.config.keyframe_interval_s
        return None if interval_s is None else max(round(interval_s * self.source.frame_rate), 1)

    @cached_property
    def sample_indices(self) -> list[int]:
        """The frames that stand for a long title in estimates. A short title has none."""
        return select_sample_indices(self.source, self.keyframe_interval)

    @cached_property
    def _estimate_source(self) -> Source:
        if not self.sample_indices:
            return self.source
        path = self.directory / f"samples_{compute_key(self.sample_indices)}.mp4"
        return write_excerpt(self.source, self.sample_indices, path)

    def create_task(self, request: Request) -> Task:
        """Create the task that answers `request`."""
        preset = self.config.presets[request.codec]
        settings = EncodeSettings(request.codec, preset, request.height, request.crf, self.keyframe_interval)
        if not request.is_estimate:
            return Task(self.source, settings, self.scoring, self.directory)
        scoring = replace(self.scoring, frame_step=self.config.estimate_frame_step)
        return Task(self._estimate_source, settings, scoring, self.directory)

    def measure_batch(self, requests: list[Request]) -> list[Measurement]:
        """Encode and score `requests` in parallel."""
        new_requests = [request for request in dict.fromkeys(requests) if request not in self.measurements]
        tasks = [self.create_task(request) for request in new_requests]
        for task in tasks:
            self._was_stored.setdefault(task.encode_path, task.encode_path.exists())
        thread_count = 1 if is_cluster_active() else max(count_workers(self.config.jobs) // max(len(tasks), 1), 1)
        outcomes = map_parallel(
            partial(_measure_task, config=self.config, thread_count=thread_count),
            tasks,
            jobs=self.config.jobs,
            label="Encoding" if is_cluster_active() else None,
            remote=True,
            files=[self.source.path, self.directory],
        )
        for request, (bitrate_kbps, quality) in zip(new_requests, outcomes, strict=True):
            self.measurements[request] = Measurement(request, bitrate_kbps, quality)
        return [self.measurements[request] for request in requests]

    def build_record(self, measurement: Measurement) -> dict[str, str | float]:
        """Describe `measurement` by the columns of a result's tables."""
        return {
            "codec": measurement.request.codec.name,
            "width": self.source.compute_width(measurement.request.height),
            "height": measurement.request.height,
            "crf": float(measurement.crf),
            "bitrate_kbps": measurement.bitrate_kbps,
            self.config.metric.key: measurement.quality,
            "estimated": measurement.request.is_estimate,
        }

    def build_table(self, measurements: Iterable[Measurement]) -> pd.DataFrame:
        """Build a table with a row for each of `measurements`."""
        return pd.DataFrame([self.build_record(measurement) for measurement in measurements])

    def summarize_work(self, notes: list[str]) -> JobSummary:
        """Describe the job for its result, and append to `notes` if it was resumed."""
        if reused_count := sum(self._was_stored.values()):
            notes.append(note_resumed(encode_count=reused_count, directory=str(self.config.cache)))
        setup = self.scoring.vmaf_setup
        return JobSummary(
            source=self.source.name,
            presets={codec.name: preset for codec, preset in self.config.presets.items()},
            vmaf_model=setup.model.name if setup else None,
            vmaf_display=setup.size if setup else None,
            keyframe_interval=self.keyframe_interval,
            sampled_fraction=len(self.sample_indices) / self.source.frame_count or None,
            encode_count=len(self._was_stored),
        )


@contextmanager
def open_job(source: Source, config: JobConfig) -> Iterator[Job]:
    """Open a job in the directory `config.cache`, or in a temporary one that is then removed."""
    scoring = _select_scoring(source, config)
    if config.cache is None:
        # After an interrupt, worker threads may still be writing while the directory is removed.
        with tempfile.TemporaryDirectory(prefix="qoelab", ignore_cleanup_errors=True) as directory:
            yield Job(source, config, scoring, Path(directory))
        return
    status = source.path.stat()
    identity = (source.path.resolve(), status.st_size, status.st_mtime_ns, source.raw_format)
    title_directory = Path(config.cache).absolute() / compute_key(*identity, __version__, av.__version__)
    yield Job(source, config, scoring, create_directory(title_directory))


def _select_scoring(source: Source, config: JobConfig) -> Scoring:
    metric = config.metric
    size = (source.width, source.height)
    if metric.name != "vmaf":
        _check_frame_size(source, metric, size, MIN_FRAME_SIDES[metric.name])
        return Scoring(metric.name, None)
    if not is_vmaf_available():
        raise InputError("This build of PyAV has no libvmaf. Install its wheel from PyPI.")
    measurement = config.measurement
    setup = select_vmaf_setup(measurement.vmaf_model, measurement.display, size, float(source.pixel_aspect))
    _check_frame_size(source, metric, setup.size, setup.min_frame_side)
    return Scoring(metric.name, setup)


def _check_frame_size(source: Source, metric: Metric, size: tuple[int, int], min_side: int) -> None:
    if min(size) < min_side:
        parameter = "display" if metric.name == "vmaf" else "reach"
        raise InputError(
            t"{source.name} would be scored at {size[0]} x {size[1]}, but {metric.label} needs {min_side} pixels a "
            t"side. Change {Option(parameter)}."
        )


def _measure_task(task: Task, _: np.random.Generator, *, config: JobConfig, thread_count: int) -> tuple[float, float]:
    show_progress = _progress_lock.acquire(blocking=False)
    try:
        bitrate_kbps, values = run_task(task, thread_count, show_progress=show_progress)
    finally:
        if show_progress:
            _progress_lock.release()
    return bitrate_kbps, pool_frame_values(values, config.metric, config.percentile)
