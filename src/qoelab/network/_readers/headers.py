"""Parsers of link-layer, IP, GTP-U and TURN headers, which work on all frames at once.

`data` is the whole capture file, and `ends` are the offsets at which the captured parts of the frames end. No parser
reads beyond them. A parser returns the offset `NOT_FOUND` if the frame does not hold its protocol.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from qoelab.core.arrays import BoolArray, IntArray

type ByteArray = NDArray[np.uint8]

NOT_FOUND = -1

LINK_ETHERNET = 1
LINK_LINUX_SLL = 113
LINK_LINUX_SLL2 = 276
_LOOPBACK_LINKS = (0, 108)
_RAW_IP_LINKS = (12, 101, 228, 229)
SUPPORTED_LINK_TYPES = (LINK_ETHERNET, LINK_LINUX_SLL, LINK_LINUX_SLL2, *_LOOPBACK_LINKS, *_RAW_IP_LINKS)

#: For each link type: the offset of the ethertype, the size of the header, and the offset and the size of the fields
#: that identify the capture point.
_LINK_LAYOUTS = {
    LINK_ETHERNET: (12, 14, 0, 12),  # both MAC addresses
    LINK_LINUX_SLL: (14, 16, 0, 12),  # direction, device type and source MAC
    LINK_LINUX_SLL2: (0, 20, 4, 7),  # interface, device type and direction
}
_LOOPBACK_HEADER_BYTES = 4

_IP_ETHERTYPES = (0x0800, 0x86DD)
_VLAN_ETHERTYPES = (0x8100, 0x88A8, 0x9100)
_PPPOE_SESSION_ETHERTYPE = 0x8864
_PPP_IP_PROTOCOLS = (0x0021, 0x0057)

_PROTOCOL_UDP = 17
_IPV6_FRAGMENT_HEADER = 44
_IPV6_OPTION_HEADERS = (0, 43, 60)  # hop-by-hop, routing and destination
_IPV4_HEADER_BYTES = 20
_IPV6_HEADER_BYTES = 40

_GTP_VERSION_1 = 0x3
_GTP_USER_DATA = 255
_GTP_OPTIONAL_FIELD_FLAGS = 0x07
_GTP_EXTENSION_FLAG = 0x04

_TURN_INDICATIONS = (0x0016, 0x0017)  # Send and Data
_STUN_MAGIC_COOKIE = 0x2112A442
_STUN_HEADER_BYTES = 20
_STUN_DATA_ATTRIBUTE = 0x0013

_HASH_MULTIPLIER = 1_000_003
#: A frame with a longer chain of VLAN tags, extension headers or STUN attributes is not parsed.
_MAX_CHAIN_LENGTH = 64


def read_field(data: ByteArray, offsets: IntArray, byte_count: int, ends: IntArray | None = None) -> IntArray:
    """Read a big-endian unsigned integer of 1, 2 or 4 bytes at each offset, or `NOT_FOUND` if it was not captured."""
    integers = sliding_window_view(data, byte_count).view(f">u{byte_count}")[:, 0]
    values = integers[np.minimum(offsets, len(integers) - 1)].astype(np.int64)
    values[offsets + byte_count > (len(data) if ends is None else ends)] = NOT_FOUND
    return values


def _update_hashes(hashes: IntArray, data: ByteArray, offsets: IntArray, byte_count: int, ends: IntArray) -> IntArray:
    """Mix `byte_count` bytes from each offset into polynomial hashes that wrap at 64 bits."""
    for start in range(0, byte_count, 4):
        field_bytes = min(byte_count, 4)
        field_offsets = offsets + min(start, byte_count - field_bytes)
        hashes = hashes * _HASH_MULTIPLIER + read_field(data, field_offsets, field_bytes, ends)
    return hashes


def parse_link_headers(
    data: ByteArray, offsets: IntArray, ends: IntArray, link_types: IntArray, interface_ids: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the offset of each frame's IP header, and a hash of the fields that identify its capture point."""
    ip_offsets = np.where(np.isin(link_types, _RAW_IP_LINKS), offsets, NOT_FOUND)
    is_loopback = np.isin(link_types, _LOOPBACK_LINKS)
    ip_offsets[is_loopback] = offsets[is_loopback] + _LOOPBACK_HEADER_BYTES
    capture_points = interface_ids.astype(np.int64)
    for link_type, (ethertype_offset, header_bytes, identifier_offset, identifier_bytes) in _LINK_LAYOUTS.items():
        rows = np.flatnonzero(link_types == link_type)
        starts = offsets[rows]
        frame_ends = ends[rows]
        hashes = _update_hashes(capture_points[rows], data, starts + identifier_offset, identifier_bytes, frame_ends)
        ethertypes = read_field(data, starts + ethertype_offset, 2, frame_ends)
        ip_offsets[rows] = _skip_encapsulation(data, starts + header_bytes, frame_ends, ethertypes, hashes)
        capture_points[rows] = hashes
    return ip_offsets, capture_points


def _skip_encapsulation(
    data: ByteArray, offsets: IntArray, ends: IntArray, ethertypes: IntArray, hashes: IntArray
) -> IntArray:
    """Return the offsets of the IP headers after any VLAN tags and PPPoE header. The tags are mixed into `hashes`."""
    for _ in range(_MAX_CHAIN_LENGTH):
        rows = np.flatnonzero(np.isin(ethertypes, _VLAN_ETHERTYPES))
        if not len(rows):
            break
        hashes[rows] = _update_hashes(hashes[rows], data, offsets[rows], 2, ends[rows])
        ethertypes[rows] = read_field(data, offsets[rows] + 2, 2, ends[rows])
        offsets[rows] += 4
    ip_offsets = np.where(np.isin(ethertypes, _IP_ETHERTYPES), offsets, NOT_FOUND)
    rows = np.flatnonzero(ethertypes == _PPPOE_SESSION_ETHERTYPE)
    rows = rows[np.isin(read_field(data, offsets[rows] + 6, 2, ends[rows]), _PPP_IP_PROTOCOLS)]
    ip_offsets[rows] = offsets[rows] + 8
    return ip_offsets


def parse_ip_headers(data: ByteArray, offsets: IntArray, ends: IntArray) -> IntArray:
    """Parse IPv4 and IPv6 packets that carry UDP.

    Return five rows: the offset and the size of the IP payload, the datagram identifier, the fragment offset in
    bytes, and the more-fragments flag.
    """
    fields = np.zeros((5, len(offsets)), np.int64)
    fields[0] = NOT_FOUND
    versions = read_field(data, offsets, 1, ends) >> 4
    for version, parse_headers in ((4, _parse_ipv4_headers), (6, _parse_ipv6_headers)):
        rows = np.flatnonzero(versions == version)
        is_udp, version_fields = parse_headers(data, offsets[rows], ends[rows])
        udp_rows = rows[is_udp]
        for field, values in zip(fields, version_fields, strict=True):
            field[udp_rows] = values[is_udp]
    return fields


def _parse_ipv4_headers(data: ByteArray, offsets: IntArray, ends: IntArray) -> tuple[BoolArray, list[IntArray]]:
    """Return which packets carry UDP, and the rows of `parse_ip_headers`."""
    is_udp = (offsets + _IPV4_HEADER_BYTES <= ends) & (read_field(data, offsets + 9, 1) == _PROTOCOL_UDP)
    header_bytes = 4 * (read_field(data, offsets, 1) & 0x0F)
    payload_bytes = read_field(data, offsets + 2, 2) - header_bytes
    datagram_ids = read_field(data, offsets + 4, 2)
    fragment_fields = read_field(data, offsets + 6, 2)
    fragment_starts = 8 * (fragment_fields & 0x1FFF)
    return is_udp, [offsets + header_bytes, payload_bytes, datagram_ids, fragment_starts, fragment_fields >> 13 & 1]


def _parse_ipv6_headers(data: ByteArray, offsets: IntArray, ends: IntArray) -> tuple[BoolArray, list[IntArray]]:
    """Return which packets carry UDP, and the rows of `parse_ip_headers`."""
    next_headers = read_field(data, offsets + 6, 1, ends)
    packet_ends = offsets + _IPV6_HEADER_BYTES + read_field(data, offsets + 4, 2, ends)
    offsets = offsets + _IPV6_HEADER_BYTES
    for _ in range(_MAX_CHAIN_LENGTH):
        rows = np.flatnonzero(np.isin(next_headers, _IPV6_OPTION_HEADERS) & (offsets + 8 <= ends))
        if not len(rows):
            break
        next_headers[rows] = read_field(data, offsets[rows], 1)
        offsets[rows] += 8 + 8 * read_field(data, offsets[rows] + 1, 1)
    is_fragment = (next_headers == _IPV6_FRAGMENT_HEADER) & (offsets + 8 <= ends)
    next_headers = np.where(is_fragment, read_field(data, offsets, 1), next_headers)
    fragment_fields = is_fragment * read_field(data, offsets + 2, 2)
    datagram_ids = is_fragment * read_field(data, offsets + 4, 4)
    offsets += 8 * is_fragment
    is_udp = (next_headers == _PROTOCOL_UDP) & (offsets <= ends)
    return is_udp, [offsets, packet_ends - offsets, datagram_ids, fragment_fields & 0xFFF8, fragment_fields & 1]


def read_addresses(data: ByteArray, ip_offsets: IntArray) -> ByteArray:
    """Return the source and the destination address of each packet, as 16 bytes each, with IPv4 mapped to IPv6."""
    words = np.zeros((len(ip_offsets), 8), ">u4")
    words[:, 2] = words[:, 6] = 0xFFFF
    words[:, 3] = read_field(data, ip_offsets + 12, 4)
    words[:, 7] = read_field(data, ip_offsets + 16, 4)
    ipv6_rows = np.flatnonzero(read_field(data, ip_offsets, 1) >> 4 == 6)
    for word_index in range(words.shape[1]):
        words[ipv6_rows, word_index] = read_field(data, ip_offsets[ipv6_rows] + 8 + 4 * word_index, 4)
    return words.view(np.uint8)


def parse_gtp_headers(data: ByteArray, offsets: IntArray, sizes: IntArray, ends: IntArray) -> IntArray:
    """Return the offset of the IP packet in each UDP payload of `sizes` bytes that is GTP-U (3GPP TS 29.281)."""
    flags, message_types = np.divmod(read_field(data, offsets, 2, ends), 256)
    is_user_data = (flags >> 4 == _GTP_VERSION_1) & (message_types == _GTP_USER_DATA)
    is_user_data &= read_field(data, offsets + 2, 2, ends) == sizes - 8
    ip_offsets = offsets + np.where(flags & _GTP_OPTIONAL_FIELD_FLAGS, 12, 8)
    rows = np.flatnonzero(is_user_data & (flags & _GTP_EXTENSION_FLAG != 0))
    for _ in range(_MAX_CHAIN_LENGTH):
        # The last byte of each header is the type of the next extension header, or 0.
        rows = rows[read_field(data, ip_offsets[rows] - 1, 1, ends[rows]) != 0]
        if not len(rows):
            break
        word_counts = read_field(data, ip_offsets[rows], 1, ends[rows])
        ip_offsets[rows] += 4 * word_counts
        is_user_data[rows] = word_counts > 0
        rows = rows[word_counts > 0]
    is_user_data[rows] = False
    return np.where(is_user_data, ip_offsets, NOT_FOUND)


def parse_turn_headers(
    data: ByteArray, offsets: IntArray, sizes: IntArray, ends: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the offset and the size of each UDP payload without its TURN header (RFC 8656), if it has one."""
    message_types = read_field(data, offsets, 2, ends)
    message_bytes = read_field(data, offsets + 2, 2, ends)
    padding_bytes = sizes - 4 - message_bytes
    is_channel_data = (message_types >> 14 == 1) & (padding_bytes >= 0) & (padding_bytes < 4)
    payload_offsets = offsets + 4 * is_channel_data
    payload_bytes = np.where(is_channel_data, message_bytes, sizes)

    rows = np.flatnonzero(np.isin(message_types, _TURN_INDICATIONS))
    rows = rows[read_field(data, offsets[rows] + 4, 4, ends[rows]) == _STUN_MAGIC_COOKIE]
    attribute_offsets = offsets[rows] + _STUN_HEADER_BYTES
    for _ in range(_MAX_CHAIN_LENGTH):
        if not len(rows):
            break
        attribute_headers = read_field(data, attribute_offsets, 4, np.minimum(ends[rows], offsets[rows] + sizes[rows]))
        attribute_types, value_bytes = np.divmod(attribute_headers, 2**16)
        is_data = attribute_types == _STUN_DATA_ATTRIBUTE
        payload_offsets[rows[is_data]] = attribute_offsets[is_data] + 4
        payload_bytes[rows[is_data]] = value_bytes[is_data]
        is_pending = ~is_data & (attribute_headers != NOT_FOUND)
        rows = rows[is_pending]
        attribute_offsets = (attribute_offsets + 4 + (value_bytes + 3) // 4 * 4)[is_pending]
    return payload_offsets, payload_bytes
