"""Reassembly of fragmented IP datagrams, from the byte ranges of their fragments."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

#: Shorter than a host's timeout, because a fast sender reuses IPv4's 16-bit identifier within seconds.
REASSEMBLY_TIMEOUT_S = 2.0


class Fragment(NamedTuple):
    """One IP fragment, which holds the bytes from `start` to `stop` of its datagram."""

    packet_index: int
    datagram_key: int
    time_s: float
    start: int
    stop: int
    has_more: bool


@dataclass
class _ReassemblyBuffer:
    """The fragments of one datagram that have arrived."""

    start_time_s: float
    first_fragment_indices: list[int] = field(default_factory=list)
    pending_ranges: list[tuple[int, int]] = field(default_factory=list)  #: a heap of the ranges beyond a gap
    contiguous_bytes: int = 0
    total_bytes: float = math.inf

    def add_fragment(self, fragment: Fragment) -> None:
        if fragment.start == 0:
            self.first_fragment_indices.append(fragment.packet_index)
        if not fragment.has_more:
            self.total_bytes = fragment.stop
        heapq.heappush(self.pending_ranges, (fragment.start, fragment.stop))
        while self.pending_ranges and self.pending_ranges[0][0] <= self.contiguous_bytes:
            _, stop = heapq.heappop(self.pending_ranges)
            self.contiguous_bytes = max(self.contiguous_bytes, stop)


def find_reassembly_times(fragments: Iterable[Fragment]) -> dict[int, float]:
    """Return the time at which each complete datagram became complete, by the packet index of its first fragment."""
    buffers: dict[int, _ReassemblyBuffer] = {}
    reassembly_times: dict[int, float] = {}
    for fragment in fragments:
        buffer = buffers.get(fragment.datagram_key)
        if buffer is None or fragment.time_s - buffer.start_time_s > REASSEMBLY_TIMEOUT_S:
            buffer = _ReassemblyBuffer(fragment.time_s)
            buffers[fragment.datagram_key] = buffer
        buffer.add_fragment(fragment)
        if buffer.contiguous_bytes >= buffer.total_bytes:
            reassembly_times.update(dict.fromkeys(buffer.first_fragment_indices, fragment.time_s))
            del buffers[fragment.datagram_key]
    return reassembly_times
