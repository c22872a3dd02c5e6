"""The files to which a sweep writes its received clips."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from qoelab.network._readers.sweep_directory import RunRecord
from qoelab.network._readers.sweep_grid import compute_file_digest

_EXTENSION = ".mp4"
#: A leading dot would hide the file, and a leading hyphen would be parsed as a command-line option.
_UNSAFE_CHARACTER = re.compile(r"[^\w.-]|^[.-]")
#: File systems allow 255 bytes, which must also hold a collision suffix and the extension.
_MAX_STEM_BYTES = 200


def build_clip_paths(directory: Path, stimuli: Iterable[str]) -> list[Path]:
    """Return a path for each stimulus. The paths are distinct on a case-insensitive file system too."""
    used_keys = set()
    paths = []
    for row_number, stimulus in enumerate(stimuli, start=1):
        stem = _UNSAFE_CHARACTER.sub("_", unicodedata.normalize("NFC", stimulus))
        stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        while stem.casefold() in used_keys:
            stem += f"_{row_number}"
        used_keys.add(stem.casefold())
        paths.append(directory / f"{stem}{_EXTENSION}")
    return paths


def is_clip_current(path: Path, record: RunRecord) -> bool:
    """Return whether `path` holds the clip that the run of `record` wrote, and not that of another sweep."""
    return "clip_digest" in record and path.is_file() and compute_file_digest(path) == record["clip_digest"]
