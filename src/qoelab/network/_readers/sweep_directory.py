"""The directory in which a sweep stores its progress.

``sweep.json`` is the manifest, which describes the inputs. ``encodes/N.npz`` holds each encode, and ``runs.jsonl``
has a line for each finished run, and a later line for the same run replaces it. Only the process that holds the lock on
``.lock`` writes.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NotRequired, TypedDict

import filelock
import numpy as np
import orjson

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.io.files import (
    FilePath,
    create_directory,
    translate_read_errors,
    translate_write_errors,
    write_atomically,
    write_text,
)
from qoelab.core.messages import Option
from qoelab.network._algorithms.encoding import EncodedClip

FORMAT_VERSION = 1

NATIVE_VMAF_MODEL = "vmaf_v0.6.1"
#: The VMAF of a directory whose manifest has neither of these keys.
_IMPLICIT_VMAF_SETTINGS = {"vmaf_model": NATIVE_VMAF_MODEL, "display": "native"}


class RunRecord(TypedDict):
    """One line of ``runs.jsonl``."""

    run: int
    figures: Mapping[str, object]
    notes: list[str]
    note_codes: NotRequired[list[str | None]]
    clip_digest: NotRequired[str]  #: that of the received clip, if it was written


@dataclass(frozen=True)
class SweepDirectory:
    """A sweep directory that this process has locked."""

    path: Path

    @property
    def manifest_path(self) -> Path:
        return self.path / "sweep.json"

    @property
    def runs_path(self) -> Path:
        return self.path / "runs.jsonl"

    def get_encode_path(self, index: int) -> Path:
        return self.path / "encodes" / f"{index}.npz"

    def read_manifest(self) -> dict[str, object] | None:
        """Return the stored description of the inputs, or None for a new directory."""
        if not self.manifest_path.exists():
            return None
        advice = t"Set {Option('folder')} to another directory."
        with translate_read_errors(self.manifest_path, "a sweep's manifest", advice):
            manifest = orjson.loads(self.manifest_path.read_bytes())
            if manifest["format"] > FORMAT_VERSION:
                raise InputError(t"{self.path} was written by a newer qoelab. Upgrade it. Otherwise: {advice}")
            return dict(manifest["sweep"])

    def has_implicit_vmaf_settings(self) -> bool:
        """Return whether the manifest states no VMAF settings, so that any stored VMAF is at the native size."""
        stored_inputs = self.read_manifest()
        return stored_inputs is not None and "vmaf_model" not in stored_inputs

    def initialize(self, inputs: Mapping[str, object], *, has_runs: bool) -> None:
        """Assign the directory to the sweep with `inputs`. Raise `InputError` if it has runs of another sweep."""
        stored_inputs = self.read_manifest()
        if stored_inputs is not None and "vmaf_model" in inputs:
            stored_inputs = _IMPLICIT_VMAF_SETTINGS | stored_inputs
        changed_keys = [key for key, value in (stored_inputs or {}).items() if inputs.get(key) != value]
        if changed_keys and has_runs:
            raise InputError(
                t"{self.path} holds the runs of a sweep with other {format_list(changed_keys)}, and they must not be "
                t"mixed. Undo the change, or set {Option('folder')} to another directory."
            )
        if changed_keys:
            with translate_write_errors(self.path):
                for encode_path in self.path.glob("encodes/*.npz"):
                    encode_path.unlink()
        if changed_keys or stored_inputs is None:
            manifest = orjson.dumps({"format": FORMAT_VERSION, "sweep": inputs}, option=orjson.OPT_INDENT_2)
            write_text(self.manifest_path, manifest.decode())
        create_directory(self.path / "encodes")

    def read_runs(self) -> dict[int, RunRecord]:
        """Read the finished runs, by index. A line that a kill or a full disk truncated is skipped."""
        if not self.runs_path.exists():
            return {}
        with translate_read_errors(self.runs_path, "a sweep's runs", "Delete it to repeat the runs."):
            lines = self.runs_path.read_bytes().splitlines()
        records: dict[int, RunRecord] = {}
        for line in lines:
            try:
                record = orjson.loads(line)
            except orjson.JSONDecodeError:
                continue
            if isinstance(record, dict) and record.keys() >= RunRecord.__required_keys__:
                records[record["run"]] = record  # type: ignore[assignment]  # its keys are checked
        return records

    def append_run(self, record: RunRecord) -> None:
        """Store a finished run. The leading newline separates it from a truncated line."""
        with translate_write_errors(self.runs_path), self.runs_path.open("ab") as file:
            file.write(b"\n" + orjson.dumps(record))


@contextmanager
def open_sweep_directory(path: FilePath | None) -> Iterator[SweepDirectory]:
    """Create and lock the directory `path`, or a temporary one. The lock ends with the process, even on a kill."""
    with ExitStack() as stack:
        if path is None:
            with translate_write_errors("The temporary directory"):
                path = stack.enter_context(TemporaryDirectory(prefix="qoelab"))
        directory = SweepDirectory(create_directory(path).absolute())
        _check_no_foreign_files(directory)
        with translate_write_errors(directory.path):
            try:
                stack.enter_context(filelock.FileLock(directory.path / ".lock", blocking=False))
            except filelock.Timeout:
                raise InputError(
                    t"{directory.path} is in use by another sweep. Wait until it ends, or set {Option('folder')} to "
                    t"another directory."
                ) from None
        yield directory


def _check_no_foreign_files(directory: SweepDirectory) -> None:
    """Raise `InputError` if a directory without a manifest has content, apart from hidden and empty files."""
    if directory.manifest_path.exists():
        return
    visible_files = (path for path in directory.path.rglob("[!.]*") if path.is_file())
    # A concurrent sweep may have written its manifest since the first test; its lock then gives the better message.
    if any(path.stat().st_size for path in visible_files) and not directory.manifest_path.exists():
        raise InputError(t"{directory.path} holds other files. Set {Option('folder')} to an empty or a new directory.")


def write_encode(clip: EncodedClip, path: Path) -> None:
    """Store `clip` atomically, as plain arrays."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            codec=clip.codec,
            fps=clip.fps,
            size=clip.size,
            header=np.frombuffer(clip.header, np.uint8),
            data=np.frombuffer(clip.data, np.uint8),
            unit_ends=clip.unit_ends,
            unit_frame=clip.unit_frames,
            shown_at=clip.display_indices,
            types=clip.frame_types,
        )


def read_encode(path: Path) -> EncodedClip:
    """Read a clip that `write_encode` stored."""
    advice = "Delete it, and it will be encoded again."
    with translate_read_errors(path, "an encode", advice), np.load(path, allow_pickle=False) as arrays:
        width, height = arrays["size"].tolist()
        return EncodedClip(
            codec=str(arrays["codec"]),
            fps=float(arrays["fps"]),
            size=(width, height),
            header=arrays["header"].tobytes(),
            data=arrays["data"].tobytes(),
            unit_ends=arrays["unit_ends"],
            unit_frames=arrays["unit_frame"],
            display_indices=arrays["shown_at"],
            frame_types=arrays["types"],
        )
