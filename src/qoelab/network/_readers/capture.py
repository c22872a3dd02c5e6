"""The RTP streams of a capture file."""

import ipaddress
import mmap
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_count
from qoelab.core.io.files import translate_read_errors
from qoelab.network import _notes
from qoelab.network._algorithms.rtp_packets import MIN_STREAM_PACKETS, RtpPackets, RtpStream, is_rtp_sequence
from qoelab.network._readers import headers
from qoelab.network._readers.datagrams import Datagrams, parse_datagrams
from qoelab.network._readers.headers import ByteArray
from qoelab.network._readers.pcap import parse_capture_records

_RTP_HEADER_BYTES = 12
_RTP_VERSION = 2
_PAYLOAD_TYPE_MASK = 0x7F
#: The packet types of RTCP read as payload types in this range (RFC 5761).
_RTCP_PAYLOAD_TYPES = (64, 95)


def read_rtp_streams(path: Path, name: str, notes: list[str]) -> list[RtpStream]:
    """Read the RTP streams of a pcap or pcapng file, in order of first appearance."""
    with translate_read_errors(path, "a capture", "Check the file."), path.open("rb") as file:
        buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    data = np.frombuffer(buffer, np.uint8)
    records = parse_capture_records(buffer)
    if records.parsed_bytes != len(buffer):
        notes.append(_notes.note_truncated_capture(source=name, offset=records.parsed_bytes))
    _check_link_types(records.link_types, name, notes)

    datagrams = parse_datagrams(data, records, notes)
    streams = _group_streams(data, _select_rtp_datagrams(data, datagrams))
    if not streams:
        raise InputError(
            f"{name} has no RTP stream among its {format_count(len(datagrams), 'UDP packet')}. "
            f"{_explain_missing_streams(datagrams)}"
        )
    return streams


def _explain_missing_streams(datagrams: Datagrams) -> str:
    captured_bytes = datagrams.end_offsets - datagrams.payload_offsets
    if ((captured_bytes < _RTP_HEADER_BYTES) & (datagrams.payload_bytes >= _RTP_HEADER_BYTES)).any():
        return "The snapshot length truncates the RTP header. Capture at least 200 bytes, as with tcpdump -s 200."
    return (
        "Capture the media, not only the signalling. RTP over TCP, over MPLS, or in a tunnel other than GTP-U and TURN "
        "is not supported; capture it at an endpoint."
    )


def _check_link_types(link_types: IntArray, name: str, notes: list[str]) -> None:
    """Raise `InputError` if no frame has a supported link type; add a note if only some have."""
    is_supported = np.isin(link_types, headers.SUPPORTED_LINK_TYPES)
    if is_supported.all():
        return
    unsupported_types = np.unique(link_types[~is_supported]).tolist()
    if not is_supported.any():
        raise InputError(
            f"{name} has link type {unsupported_types[0]}. Capture on Ethernet, loopback, raw IP or Linux's 'any'."
        )
    notes.append(_notes.note_unsupported_links(source=name, link_types=unsupported_types))


def _select_rtp_datagrams(data: ByteArray, datagrams: Datagrams) -> Datagrams:
    """Select the datagrams whose payload starts like an RTP header."""
    offsets = datagrams.payload_offsets
    has_header = offsets + _RTP_HEADER_BYTES <= datagrams.end_offsets
    has_version = headers.read_field(data, offsets, 1) >> 6 == _RTP_VERSION
    payload_types = _read_payload_types(data, offsets)
    is_rtcp = (payload_types >= _RTCP_PAYLOAD_TYPES[0]) & (payload_types <= _RTCP_PAYLOAD_TYPES[1])
    return datagrams.select_rows(has_header & has_version & ~is_rtcp)


def _read_payload_types(data: ByteArray, rtp_offsets: IntArray) -> IntArray:
    return headers.read_field(data, rtp_offsets + 1, 1) & _PAYLOAD_TYPE_MASK


def _parse_rtp_headers(data: ByteArray, datagrams: Datagrams) -> RtpPackets:
    return RtpPackets(
        arrival_s=datagrams.time_s,
        sequence_numbers=headers.read_field(data, datagrams.payload_offsets + 2, 2),
        timestamps=headers.read_field(data, datagrams.payload_offsets + 4, 4),
        payload_types=_read_payload_types(data, datagrams.payload_offsets),
        size_bytes=datagrams.payload_bytes,
        capture_points=datagrams.capture_points,
        is_interface_unknown=datagrams.is_interface_unknown,
        is_complete=datagrams.is_complete,
    )


def _group_streams(data: ByteArray, datagrams: Datagrams) -> list[RtpStream]:
    """Group RTP datagrams by addresses, ports and SSRC, and drop the groups that are other traffic."""
    packets = _parse_rtp_headers(data, datagrams)
    addresses = headers.read_addresses(data, datagrams.ip_offsets)
    ports = datagrams.ports
    ssrcs = headers.read_field(data, datagrams.payload_offsets + 8, 4)
    keys = pd.DataFrame(np.column_stack([addresses.view(np.int64), ports << 32 | ssrcs]))
    stream_ids = keys.groupby(list(keys), sort=False).ngroup().to_numpy()
    order = np.argsort(stream_ids, kind="stable")
    packet_counts = np.bincount(stream_ids)
    stops = np.cumsum(packet_counts)

    streams = []
    for stream_id in np.flatnonzero(packet_counts >= MIN_STREAM_PACKETS):
        indices = order[stops[stream_id] - packet_counts[stream_id] : stops[stream_id]]
        if is_rtp_sequence(packets.sequence_numbers[indices]):
            first_index = indices[0]
            source_port, destination_port = divmod(int(ports[first_index]), 2**16)
            source = _format_endpoint(addresses[first_index, :16], source_port)
            destination = _format_endpoint(addresses[first_index, 16:], destination_port)
            streams.append(RtpStream(source, destination, f"{ssrcs[first_index]:#010x}", packets.select_rows(indices)))
    return streams


def _format_endpoint(address: ByteArray, port: int) -> str:
    host = ipaddress.IPv6Address(address.tobytes())
    return f"{host.ipv4_mapped}:{port}" if host.ipv4_mapped else f"[{host}]:{port}"
