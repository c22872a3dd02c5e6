"""The packets of an RTP stream, and the selection of those that count for loss and for jitter."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray

MIN_STREAM_PACKETS = 3
SEQUENCE_BITS = 16
TIMESTAMP_BITS = 32

#: In RTP, at least this fraction of the changes of the sequence number are small increments, even under heavy loss.
_MIN_INCREMENT_FRACTION = 0.3
_MAX_INCREMENT = 100
#: Other protocols repeat a constant where RTP has its sequence number. Copies and duplicates repeat it less often.
_MAX_REPEAT_FRACTION = 0.95
#: A host passes a packet from one of its interfaces to the next within this time.
_MAX_COPY_DELAY_S = 0.01

_FIRST_DYNAMIC_PAYLOAD_TYPE = 96
#: The RTP header and the four bytes of a telephone event (RFC 4733).
_EVENT_BYTES = 16
#: The same with room for header extensions and SRTP's authentication tag.
_MAX_EVENT_BYTES = 64
#: No frame takes this long to send, so a timestamp that repeats for longer belongs to keep-alive packets.
_MAX_FRAME_DURATION_S = 2.0


@dataclass(frozen=True, eq=False)
class RtpPackets:
    """Header fields and capture metadata, with one element a packet."""

    arrival_s: FloatArray
    sequence_numbers: IntArray
    timestamps: IntArray
    payload_types: IntArray
    size_bytes: IntArray  #: with the RTP header, as sent
    capture_points: IntArray  #: an identifier of the interface, direction, VLAN and tunnel
    is_interface_unknown: BoolArray  #: captured on all interfaces, in a format that does not record which
    is_complete: BoolArray  #: False if an IP fragment is missing

    def __len__(self) -> int:
        return len(self.arrival_s)

    def select_rows(self, rows: IntArray | BoolArray) -> RtpPackets:
        """Return the packets that an index array or a mask selects."""
        return RtpPackets(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True, eq=False)
class RtpStream:
    """The packets that share addresses, ports and a synchronization source (SSRC)."""

    source: str
    destination: str
    ssrc: str
    packets: RtpPackets


def compute_wrapped_differences(values: IntArray, bit_count: int) -> IntArray:
    """Compute the signed differences between successive values of a counter that wraps at `bit_count` bits."""
    half_range = 1 << (bit_count - 1)
    shifted_steps: IntArray = (np.diff(values) + half_range) & (2 * half_range - 1)
    return shifted_steps - half_range


def is_rtp_sequence(sequence_numbers: IntArray) -> bool:
    """Return whether the numbers count like those of RTP, as opposed to traffic that only starts with its bits."""
    steps = compute_wrapped_differences(sequence_numbers, SEQUENCE_BITS)
    changes = steps[steps != 0]
    if len(changes) < max(MIN_STREAM_PACKETS - 1, (1 - _MAX_REPEAT_FRACTION) * len(steps)):
        return False
    return bool(np.mean((changes > 0) & (changes < _MAX_INCREMENT)) >= _MIN_INCREMENT_FRACTION)


def drop_capture_copies(packets: RtpPackets) -> RtpPackets:
    """Keep one observation of each packet that was captured at several points. Network duplicates remain."""
    if (packets.capture_points != packets.capture_points[0]).any():
        # A file with several interfaces need not be in chronological order.
        packets = packets.select_rows(np.argsort(packets.arrival_s, kind="stable"))
        groups = pd.Series(packets.capture_points).groupby(_identify_packets(packets), sort=False)
        first_points = groups.transform("first").to_numpy()
        packets = packets.select_rows(packets.capture_points == first_points)
    if packets.is_interface_unknown.all():
        # Copies then differ from duplicates only in that nearly every packet has them, at once.
        groups = pd.Series(packets.arrival_s).groupby(_identify_packets(packets), sort=False)
        is_immediate = packets.arrival_s - groups.transform("first").to_numpy() <= _MAX_COPY_DELAY_S
        ranks = groups.cumcount().to_numpy()
        copy_count = int(np.median(np.bincount(groups.ngroup(), weights=is_immediate)))
        packets = packets.select_rows(ranks % copy_count == 0)
    return packets


def restore_arrival_order(packets: RtpPackets) -> RtpPackets:
    """Sort the packets of capture files that were concatenated out of order.

    A step of the capture clock also makes the times decrease. Sorting then disorders the sequence numbers, so the file
    order is kept.
    """
    if (np.diff(packets.arrival_s) >= 0).all():
        return packets
    sorted_packets = packets.select_rows(np.argsort(packets.arrival_s, kind="stable"))
    return min(packets, sorted_packets, key=_count_sequence_breaks)


def _count_sequence_breaks(packets: RtpPackets) -> int:
    return int(np.count_nonzero(compute_wrapped_differences(packets.sequence_numbers, SEQUENCE_BITS) != 1))


def _identify_packets(packets: RtpPackets) -> IntArray:
    """Combine the sequence number and the timestamp, which identify a packet across wraps and restarts."""
    return packets.timestamps << SEQUENCE_BITS | packets.sequence_numbers


def find_media_payload_type(packets: RtpPackets) -> int:
    """Return the payload type with the most distinct timestamps. Telephone events may have more packets."""
    if (packets.payload_types == packets.payload_types[0]).all():
        return int(packets.payload_types[0])
    distinct_pairs = np.unique(packets.payload_types << TIMESTAMP_BITS | packets.timestamps)
    return int(np.bincount(distinct_pairs >> TIMESTAMP_BITS).argmax())


def find_timed_packets(packets: RtpPackets, media_payload_type: int) -> BoolArray:
    """Mark the packets whose timestamp is their sampling time, and so can measure jitter.

    All packets of a telephone event carry the time of its start, and keep-alive packets that of the last media.
    """
    is_dynamic = packets.payload_types >= _FIRST_DYNAMIC_PAYLOAD_TYPE
    is_media = packets.payload_types == media_payload_type
    is_event: BoolArray = is_dynamic & ~is_media & (packets.size_bytes <= _MAX_EVENT_BYTES)

    is_run_start = np.diff(packets.timestamps, prepend=-1) != 0
    run_starts = np.flatnonzero(is_run_start)
    run_lengths = np.diff(run_starts, append=len(packets))
    run_durations_s = packets.arrival_s[run_starts + run_lengths - 1] - packets.arrival_s[run_starts]
    is_keep_alive = np.repeat(run_durations_s > _MAX_FRAME_DURATION_S, run_lengths)
    is_event_stream = (is_dynamic & (packets.size_bytes == _EVENT_BYTES)).all()
    is_stale: BoolArray = ~is_run_start & (is_keep_alive | is_event_stream)
    return ~is_event & ~is_stale
