"""The arrays that describe packets before and after transmission."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, NumericArray
from qoelab.network._options.scenario import HEADER_BYTES


@dataclass(frozen=True, eq=False)
class FrameLayout:
    """The video frames of one source, in transmission order."""

    frame_indices: IntArray  #: for each packet
    frame_types: IntArray  #: for each frame: `I_FRAME`, `P_FRAME` or `B_FRAME`


@dataclass(frozen=True, eq=False)
class PacketTrace:
    """The packets that one source sends, in order."""

    send_s: FloatArray
    size_bytes: IntArray  #: with headers; zero-dimensional if all packets have one size
    frames: FrameLayout | None = None

    def __len__(self) -> int:
        return len(self.send_s)

    def truncate_at(self, end_s: float) -> PacketTrace:
        """Return the packets that are sent before `end_s`."""
        packet_count = int(np.searchsorted(self.send_s, end_s))
        frames = self.frames
        if frames is not None:
            frame_count = frames.frame_indices[packet_count - 1] + 1 if packet_count else 0
            frames = FrameLayout(frames.frame_indices[:packet_count], frames.frame_types[:frame_count])
        return PacketTrace(self.send_s[:packet_count], self.size_bytes[:packet_count], frames)


def packetize_frames(
    send_s: FloatArray, payload_bytes: NumericArray, packet_counts: IntArray, frame_types: IntArray
) -> PacketTrace:
    """Divide each frame's payload evenly among its packets, which are all sent at the frame's time."""
    frame_indices = np.repeat(np.arange(len(send_s)), packet_counts)
    packet_bytes = np.ceil(payload_bytes / packet_counts).astype(np.int32) + HEADER_BYTES
    return PacketTrace(send_s[frame_indices], packet_bytes[frame_indices], FrameLayout(frame_indices, frame_types))


@dataclass(frozen=True, eq=False)
class VideoSource:
    """A source whose packets belong to video frames."""

    flow_index: int
    source_id: int
    frames: FrameLayout


@dataclass(frozen=True, eq=False)
class PacketLog:
    """The outcome of every packet. Those of one source are in transmission order."""

    send_s: FloatArray
    arrival_s: FloatArray  #: NaN for a lost packet
    size_bytes: IntArray
    source_ids: IntArray
    source_flows: IntArray  #: the flow index of each source
    flow_names: list[str]
    duration_s: float
    videos: tuple[VideoSource, ...] = ()
    enqueue_s: FloatArray | None = None  #: known in a simulation only
    dequeue_s: FloatArray | None = None  #: NaN for a packet that the queue dropped


def build_recorded_log(
    send_s: FloatArray,
    arrival_s: FloatArray,
    size_bytes: NumericArray,
    flow_indices: IntArray,
    flow_names: list[str],
    videos: tuple[VideoSource, ...] = (),
) -> PacketLog:
    """Build the log of recorded traffic, in which each flow is one source."""
    return PacketLog(
        send_s=np.array(send_s, float),
        arrival_s=np.array(arrival_s, float),
        size_bytes=size_bytes.astype(np.int32),
        source_ids=flow_indices.astype(np.int32),
        source_flows=np.arange(len(flow_names)),
        flow_names=flow_names,
        duration_s=float(np.ptp(send_s)) or 1.0,
        videos=videos,
    )
