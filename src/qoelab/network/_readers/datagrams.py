"""The UDP datagrams of captured frames: header parsing, IP reassembly, and decapsulation of GTP-U and TURN."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.network import _notes
from qoelab.network._algorithms.fragments import Fragment, find_reassembly_times
from qoelab.network._readers import headers
from qoelab.network._readers.headers import NOT_FOUND, ByteArray
from qoelab.network._readers.pcap import CaptureRecords

_UDP_HEADER_BYTES = 8


@dataclass(frozen=True, eq=False)
class Datagrams:
    """Captured packets in file order, with one element each. Offsets refer to the whole file."""

    ip_offsets: IntArray  #: of the innermost IP header that has been found
    end_offsets: IntArray  #: of the captured part of the frame
    time_s: FloatArray
    capture_points: IntArray
    is_interface_unknown: BoolArray
    is_complete: BoolArray
    # These fields are 0 until the UDP header has been parsed.
    ports: IntArray  #: the source port in the high 16 bits, and the destination port in the low ones
    payload_offsets: IntArray
    payload_bytes: IntArray  #: as sent

    def __len__(self) -> int:
        return len(self.ip_offsets)

    def select_rows(self, mask: BoolArray) -> Datagrams:
        """Return the packets that `mask` selects, without a copy if it selects all."""
        return self if mask.all() else Datagrams(**{name: values[mask] for name, values in vars(self).items()})


def parse_datagrams(data: ByteArray, records: CaptureRecords, notes: list[str]) -> Datagrams:
    """Find the innermost UDP datagrams among `records`, with their payloads stripped of TURN headers."""
    datagrams = _parse_udp(data, _locate_ip_packets(data, records), notes)
    datagrams = _decapsulate_gtp(data, datagrams, notes)
    payload_offsets, payload_bytes = headers.parse_turn_headers(
        data, datagrams.payload_offsets, datagrams.payload_bytes, datagrams.end_offsets
    )
    return replace(datagrams, payload_offsets=payload_offsets, payload_bytes=payload_bytes)


def _locate_ip_packets(data: ByteArray, records: CaptureRecords) -> Datagrams:
    ip_offsets, capture_points = headers.parse_link_headers(
        data, records.start_offsets, records.end_offsets, records.link_types, records.interface_ids
    )
    zeros = np.zeros(len(ip_offsets), np.int64)
    packets = Datagrams(
        ip_offsets=ip_offsets,
        end_offsets=records.end_offsets,
        time_s=records.time_s,
        capture_points=capture_points,
        is_interface_unknown=records.link_types == headers.LINK_LINUX_SLL,
        is_complete=np.ones(len(ip_offsets), bool),
        ports=zeros,
        payload_offsets=zeros,
        payload_bytes=zeros,
    )
    return packets.select_rows(ip_offsets != NOT_FOUND)


def _parse_udp(data: ByteArray, packets: Datagrams, notes: list[str]) -> Datagrams:
    """Reduce IP packets to UDP datagrams. The first fragment of a datagram represents it."""
    ip_fields = headers.parse_ip_headers(data, packets.ip_offsets, packets.end_offsets)
    udp_offsets, _, _, fragment_starts, _ = ip_fields
    payload_offsets = udp_offsets + _UDP_HEADER_BYTES
    datagrams = replace(
        _reassemble_fragments(data, packets, ip_fields, notes),
        ports=headers.read_field(data, udp_offsets, 4),
        payload_offsets=payload_offsets,
        payload_bytes=headers.read_field(data, udp_offsets + 4, 2) - _UDP_HEADER_BYTES,
    )
    has_udp_header = (udp_offsets != NOT_FOUND) & (fragment_starts == 0)
    return datagrams.select_rows(has_udp_header & (payload_offsets <= packets.end_offsets))


def _reassemble_fragments(data: ByteArray, packets: Datagrams, ip_fields: IntArray, notes: list[str]) -> Datagrams:
    """Give each first fragment the time at which its datagram became complete, or mark it as incomplete."""
    _, sizes, datagram_ids, starts, has_more = ip_fields
    is_fragment = (starts > 0) | (has_more > 0)
    if not is_fragment.any():
        return packets
    if not starts.any():
        notes.append(_notes.note_only_first_fragments(datagram_count=int(is_fragment.sum())))

    indices = np.flatnonzero(is_fragment & packets.is_complete)
    keys = _hash_addresses(data, packets.ip_offsets[indices], datagram_ids[indices], packets.capture_points[indices])
    stops = starts + sizes
    columns = (indices, keys, packets.time_s[indices], starts[indices], stops[indices], has_more[indices] > 0)
    fragments = map(Fragment, *(column.tolist() for column in columns), strict=True)
    reassembly_times = find_reassembly_times(fragments)

    complete_indices = list(reassembly_times)
    is_complete = packets.is_complete & ~is_fragment
    is_complete[complete_indices] = True
    time_s = packets.time_s.copy()
    time_s[complete_indices] = list(reassembly_times.values())
    return replace(packets, time_s=time_s, is_complete=is_complete)


def _decapsulate_gtp(data: ByteArray, datagrams: Datagrams, notes: list[str]) -> Datagrams:
    """Replace each GTP-U datagram with the UDP datagram that it tunnels."""
    inner_offsets = headers.parse_gtp_headers(
        data, datagrams.payload_offsets, datagrams.payload_bytes, datagrams.end_offsets
    )
    is_tunneled = inner_offsets != NOT_FOUND
    if not is_tunneled.any():
        return datagrams
    outer = datagrams.select_rows(is_tunneled)
    # A gateway's capture holds a packet once for each tunnel that it crosses, so a tunnel is a capture point.
    capture_points = _hash_addresses(data, outer.ip_offsets, outer.capture_points)
    inner = _parse_udp(
        data, replace(outer, ip_offsets=inner_offsets[is_tunneled], capture_points=capture_points), notes
    )
    return _merge_in_file_order(datagrams.select_rows(~is_tunneled), inner)


def _merge_in_file_order(first: Datagrams, second: Datagrams) -> Datagrams:
    order = np.argsort(np.concatenate([first.ip_offsets, second.ip_offsets]), kind="stable")
    return Datagrams(**{name: np.concatenate([vars(first)[name], vars(second)[name]])[order] for name in vars(first)})


def _hash_addresses(data: ByteArray, ip_offsets: IntArray, *extra_keys: IntArray) -> IntArray:
    """Compute a 64-bit hash of each packet's two IP addresses and its elements of `extra_keys`."""
    keys = np.column_stack([headers.read_addresses(data, ip_offsets).view(np.int64), *extra_keys])
    return np.array(pd.util.hash_pandas_object(pd.DataFrame(keys), index=False)).view(np.int64)
