"""Detection of the format of recorded traffic from the content of its files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from qoelab.core.errors import InputError
from qoelab.core.io.files import translate_read_errors
from qoelab.network._readers import evalvid, ns2
from qoelab.network._readers.pcap import is_capture

type FileFormat = Literal["capture", "ns2", "dump", "st", "table"]

_HEAD_BYTES = 4096
_GZIP_MAGIC = b"\x1f\x8b"


def expand_directories(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory among `paths` with the files in it."""
    file_paths = []
    for path in paths:
        file_paths += sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    return file_paths


def detect_format(path: Path) -> FileFormat:
    """Detect the format from the first bytes. A file that has no signature is left to the table reader."""
    with translate_read_errors(path, "recorded traffic", "Check the file."), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_GZIP_MAGIC) and ".pcap" in path.name:
        raise InputError(f"{path} is compressed. Decompress it first.")
    if is_capture(head):
        return "capture"
    text = head.decode("latin-1").replace("\0", "")  # every signature is ASCII
    if ns2.EVENT_LINE.search(text):
        return "ns2"
    if not head.strip() or evalvid.DUMP_LINE.search(text):  # a receiver that got nothing has a blank dump
        return "dump"
    return "st" if evalvid.ST_LINE.search(text) else "table"
