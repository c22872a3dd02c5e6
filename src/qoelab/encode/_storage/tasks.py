"""The unit of work: one encode and its scores, each stored under a name that its inputs determine."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.progress import track_progress
from qoelab.core.io.files import translate_read_errors, write_atomically
from qoelab.encode._readers.source import Source
from qoelab.encode._storage.encodes import EncodeSettings, write_encode
from qoelab.video._shared import RawFormat, VmafSetup, compute_indexed_metric, compute_indexed_vmaf, open_clip

_KEY_LENGTH = 20


@dataclass(frozen=True)
class Scoring:
    """How an encode is scored."""

    metric_name: str
    vmaf_setup: VmafSetup | None
    frame_step: int = 1


@dataclass(frozen=True)
class Task:
    """An encode to write and score, in a directory that belongs to one title."""

    source: Source
    settings: EncodeSettings
    scoring: Scoring
    directory: Path

    @property
    def encode_path(self) -> Path:
        """The file of the encode."""
        settings = self.settings
        key = compute_key(self.source.frame_count, settings.preset, settings.keyframe_interval)
        return self.directory / f"{settings.codec.name}_{settings.height}p_crf{settings.crf:g}_{key}.mp4"

    @property
    def scores_path(self) -> Path:
        """The file of the per-frame values."""
        return self.encode_path.with_name(f"{self.encode_path.stem}_{compute_key(self.scoring)}.npy")


def compute_key(*values: object) -> str:
    """Compute a digest of the representations of `values`, for use in a file name."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:_KEY_LENGTH]


def run_task(task: Task, thread_count: int, *, show_progress: bool = False) -> tuple[float, FloatArray]:
    """Write whichever files of `task` are missing. Return the bit rate in kbit/s and the per-frame values."""
    settings = task.settings
    name = f"{settings.codec.name} at {settings.height}p and CRF {settings.crf:g}"
    if not task.encode_path.exists():
        task.scores_path.unlink(missing_ok=True)
        write_encode(task.source, settings, task.encode_path, f"Encoding {name}" if show_progress else None)
    if not task.scores_path.exists():
        values = _score_encode(task, thread_count, f"Scoring {name}" if show_progress else None)
        with write_atomically(task.scores_path) as temporary_path, temporary_path.open("wb") as file:
            np.save(file, values)
    with translate_read_errors(task.scores_path, "stored scores", "Delete it."):
        values = np.load(task.scores_path, allow_pickle=False)
    return _count_video_bytes(task.encode_path) / 125 / task.source.duration_s, values


def _score_encode(task: Task, thread_count: int, progress_label: str | None) -> FloatArray:
    scoring = task.scoring
    with ExitStack() as stack:
        reference = task.source.open_clip(stack)
        encode = open_clip(task.encode_path, "encode", RawFormat(), 1, stack)
        encode.replace_frames(track_progress(encode.decoded_frames, task.source.frame_count, progress_label))
        if scoring.vmaf_setup is None:
            return compute_indexed_metric(reference, encode, scoring.metric_name)
        return compute_indexed_vmaf(reference, encode, scoring.vmaf_setup, scoring.frame_step, thread_count)


def _count_video_bytes(path: Path) -> int:
    with translate_read_errors(path, "a stored encode", "Delete it."), av.open(f"file:{path}") as container:
        return sum(packet.size for packet in container.demux(container.streams.video[0]))
