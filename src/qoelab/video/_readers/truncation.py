"""Truncation of Matroska and Y4M files, whose demuxers report it as the normal end of the file."""

from pathlib import Path
from typing import BinaryIO

_EBML_HEADER_ID = b"\x1a\x45\xdf\xa3"
_SEGMENT_ID = b"\x18\x53\x80\x67"
_Y4M_SIGNATURE = b"YUV4"
_SIGNATURE_LENGTH = 4


def is_file_truncated(path: Path, frame_count: int, payload_size: int) -> bool:
    """Return whether `path` ends inside a structure. `payload_size` is the bytes of its `frame_count` whole frames."""
    file_size = path.stat().st_size
    with path.open("rb") as file:
        signature = file.read(_SIGNATURE_LENGTH)
        if signature == _EBML_HEADER_ID:
            segment_end = _find_segment_end(file)
            return segment_end is not None and file_size < segment_end
        if signature == _Y4M_SIGNATURE:
            stream_header_size = _SIGNATURE_LENGTH + len(file.readline())
            frame_header_size = len(file.readline())
            return file_size > stream_header_size + frame_count * frame_header_size + payload_size
    return False


def _find_segment_end(file: BinaryIO) -> int | None:
    """Find the offset at which the first segment ends, from just after the ID of the EBML header."""
    header_size = _read_element_size(file) or 0
    file.seek(file.tell() + header_size)
    if file.read(len(_SEGMENT_ID)) != _SEGMENT_ID:
        return None
    segment_size = _read_element_size(file)
    return None if segment_size is None else file.tell() + segment_size


def _read_element_size(file: BinaryIO) -> int | None:
    """Read a variable-size integer of RFC 8794. All ones, which a live recording has, means unknown."""
    first_byte = file.read(1)
    extra_byte_count = 8 - int.from_bytes(first_byte).bit_length()
    mask = (1 << 7 * (extra_byte_count + 1)) - 1
    size = int.from_bytes(first_byte + file.read(extra_byte_count)) & mask
    return None if size == mask else size
