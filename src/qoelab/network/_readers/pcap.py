"""The record structure of pcap and pcapng files."""

import struct
from array import array
from dataclasses import dataclass
from mmap import mmap
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray

#: The byte order and the timestamp resolution in seconds, by the magic number of a pcap file.
_PCAP_FORMATS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1e-6),
    b"\xa1\xb2\xc3\xd4": (">", 1e-6),
    b"\x4d\x3c\xb2\xa1": ("<", 1e-9),
    b"\xa1\xb2\x3c\x4d": (">", 1e-9),
}
_PCAP_HEADER_BYTES = 24
_PCAP_LINK_TYPE_OFFSET = 20
_PCAP_RECORD_HEADER_BYTES = 16

_SECTION_MAGIC = b"\n\r\r\n"
_LITTLE_ENDIAN_FIRST_BYTE = 0x4D
_INTERFACE_BLOCK = 1
_PACKET_BLOCK = 6
_EMPTY_BLOCK_BYTES = 12
_MIN_BLOCK_BYTES = {_INTERFACE_BLOCK: 20, _PACKET_BLOCK: 32}
_PACKET_DATA_OFFSET = 28
_RESOLUTION_OPTION = 9
_TIME_OFFSET_OPTION = 14
_BINARY_RESOLUTION_FLAG = 0x80
_SECONDS_MODULUS = 2**62  # keeps a corrupt timestamp within int64


@dataclass(frozen=True, eq=False)
class CaptureRecords:
    """The captured frames of a file, in file order."""

    start_offsets: IntArray
    end_offsets: IntArray
    link_types: IntArray
    interface_ids: IntArray
    time_s: FloatArray  #: from the first frame
    parsed_bytes: int  #: less than the size of a truncated or corrupt file


class _Interface(NamedTuple):
    link_type: int
    ticks_per_second: int
    time_offset_s: int


def is_capture(head: bytes) -> bool:
    """Return whether the first bytes of a file are those of pcap or pcapng."""
    return head[:4] in _PCAP_FORMATS or head[:4] == _SECTION_MAGIC


def parse_capture_records(buffer: mmap) -> CaptureRecords:
    """Locate the frames in a whole pcap or pcapng file, up to the first invalid record."""
    # Whole seconds stay apart from fractions, since a float of Unix time cannot resolve nanoseconds.
    fields = array("q")
    fractions_s = array("d")
    parse_records = _parse_pcapng if buffer[:4] == _SECTION_MAGIC else _parse_pcap
    parsed_bytes = parse_records(buffer, fields, fractions_s)
    offsets, lengths, link_types, interface_ids, seconds = np.array(fields).reshape(-1, 5).T.copy()
    time_s = seconds - seconds[:1] + np.array(fractions_s)
    return CaptureRecords(offsets, offsets + lengths, link_types, interface_ids, time_s, parsed_bytes)


def _parse_pcap(buffer: mmap, fields: array[int], fractions_s: array[float]) -> int:
    """Append each frame's offset, length, link type, interface and second to `fields`; return the end offset."""
    file_bytes = len(buffer)
    if file_bytes < _PCAP_HEADER_BYTES:
        return 0
    byte_order, resolution_s = _PCAP_FORMATS[buffer[:4]]
    link_type = struct.unpack_from(byte_order + "I", buffer, _PCAP_LINK_TYPE_OFFSET)[0] & 0xFFFF
    unpack_record_header = struct.Struct(byte_order + "III").unpack_from
    offset = _PCAP_HEADER_BYTES
    while offset + _PCAP_RECORD_HEADER_BYTES <= file_bytes:
        second, ticks, captured_bytes = unpack_record_header(buffer, offset)
        frame_offset = offset + _PCAP_RECORD_HEADER_BYTES
        if frame_offset + captured_bytes > file_bytes:
            break
        fields.extend((frame_offset, captured_bytes, link_type, 0, second))
        fractions_s.append(ticks * resolution_s)
        offset = frame_offset + captured_bytes
    return offset


def _parse_pcapng(buffer: mmap, fields: array[int], fractions_s: array[float]) -> int:
    """Do the work of `_parse_pcap` on the blocks of a pcapng file."""
    file_bytes = len(buffer)
    byte_order = "<"
    interfaces: list[_Interface] = []
    first_interface_id = 0  # each section numbers its interfaces from 0
    offset = 0
    while offset + _EMPTY_BLOCK_BYTES <= file_bytes:
        if buffer[offset : offset + 4] == _SECTION_MAGIC:
            byte_order = "<" if buffer[offset + 8] == _LITTLE_ENDIAN_FIRST_BYTE else ">"
            first_interface_id = len(interfaces)
        block_type, block_bytes = struct.unpack_from(byte_order + "II", buffer, offset)
        min_block_bytes = _MIN_BLOCK_BYTES.get(block_type, _EMPTY_BLOCK_BYTES)
        if block_bytes < min_block_bytes or offset + block_bytes > file_bytes:
            break
        if block_type == _INTERFACE_BLOCK:
            interfaces.append(_parse_interface(buffer[offset + 8 : offset + block_bytes - 4], byte_order))
        elif block_type == _PACKET_BLOCK:
            index, high_ticks, low_ticks, captured_bytes = struct.unpack_from(byte_order + "IIII", buffer, offset + 8)
            interface_id = first_interface_id + index
            if interface_id >= len(interfaces) or captured_bytes > block_bytes - min_block_bytes:
                break
            link_type, ticks_per_second, time_offset_s = interfaces[interface_id]
            second, ticks = divmod(high_ticks << 32 | low_ticks, ticks_per_second)
            second = (second + time_offset_s) % _SECONDS_MODULUS
            fields.extend((offset + _PACKET_DATA_OFFSET, captured_bytes, link_type, interface_id, second))
            fractions_s.append(ticks / ticks_per_second)
        offset += block_bytes
    return offset


def _parse_interface(body: bytes, byte_order: str) -> _Interface:
    """Parse the body of an interface description block."""
    link_type = struct.unpack_from(byte_order + "H", body)[0]
    ticks_per_second = 10**6
    time_offset_s = 0
    offset = 8
    while offset + 8 <= len(body):
        option_code, option_bytes = struct.unpack_from(byte_order + "HH", body, offset)
        if option_code == _RESOLUTION_OPTION:
            resolution = body[offset + 4]
            base = 2 if resolution & _BINARY_RESOLUTION_FLAG else 10
            ticks_per_second = base ** (resolution & ~_BINARY_RESOLUTION_FLAG)
        elif option_code == _TIME_OFFSET_OPTION and offset + 12 <= len(body):
            time_offset_s = struct.unpack_from(byte_order + "q", body, offset + 4)[0]
        padding_bytes = -option_bytes % 4
        offset += 4 + option_bytes + padding_bytes
    return _Interface(link_type, ticks_per_second, time_offset_s)
