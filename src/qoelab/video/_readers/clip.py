"""An open clip: a stream of decoded frames, with its properties and the damage met so far."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import numpy as np

from qoelab.core.errors import InputError
from qoelab.video._notes import Conversion
from qoelab.video._options import MAX_FRAME_SIDE, FrameSize

#: A timestamp that goes back further than this starts a new clock, as at the joint of two recordings.
_CLOCK_RESET_S = 0.5
#: A last frame without a duration lasts as long as the shortest of this many preceding intervals.
_RECENT_INTERVAL_COUNT = 3


@dataclass(frozen=True)
class FrameStream:
    """Frames that are generated on demand. Each call of `frames` starts again from the first."""

    name: str
    fps: float
    frames: Callable[[], Iterator[av.VideoFrame]]


class Orientation(NamedTuple):
    """How stored frames are displayed: an optional transposition, and then a step along each axis."""

    is_transposed: bool = False
    row_step: int = 1
    column_step: int = 1

    def orient_size(self, size: FrameSize) -> FrameSize:
        """Convert between a stored size and the displayed size."""
        return (size[1], size[0]) if self.is_transposed else size


UPRIGHT = Orientation()


def read_orientation(frame: av.VideoFrame) -> Orientation:
    """Read the display matrix of `frame`, to the nearest right angle."""
    side_data = frame.side_data.get("DISPLAYMATRIX")
    if side_data is None:
        return UPRIGHT
    matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3).tolist()
    is_transposed = abs(matrix[0][1]) > abs(matrix[0][0])
    row_factor = matrix[0][1] if is_transposed else matrix[1][1]
    column_factor = matrix[1][0] if is_transposed else matrix[0][0]
    return Orientation(is_transposed, -1 if row_factor < 0 else 1, -1 if column_factor < 0 else 1)


@dataclass(eq=False, kw_only=True)
class Clip:
    """An open clip. Call `start` first. The counters grow as `iterate_frames` is consumed."""

    name: str
    fps: float | None
    has_timestamps: bool = False
    has_explicit_fps: bool = False  #: whether the user or the file name stated the rate
    has_range_tag: bool = False  #: whether the frames' own sample range applies
    has_inferred_size: bool = False  #: whether a raw file took its size from the other clip
    raw_description: str = ""  #: how a raw file is read
    pixel_aspect: float = 1.0
    header_frame_count: int = 0  #: 0 if the header has none
    conversions: list[Conversion] = field(default_factory=list)  #: those applied before the format conversion

    decoded_frames: Iterator[av.VideoFrame] = field(init=False)
    first_frame: av.VideoFrame = field(init=False)
    orientation: Orientation = field(init=False)
    original_size: FrameSize = field(init=False)  #: as displayed, before bars are cropped or fields are separated

    frame_count: int = 0
    duration_s: float = 0.0  #: the end of the last frame that was read
    byte_count: int = 0
    concealed_indices: list[int] = field(default_factory=list)
    lost_packet_count: int = 0
    is_truncated: bool = False

    @property
    def size(self) -> FrameSize:
        """The width and height of the first frame, as displayed."""
        return self.orientation.orient_size((self.first_frame.width, self.first_frame.height))

    @property
    def displayed_pixel_aspect(self) -> float:
        """The width of a pixel over its height, after rotation."""
        return 1 / self.pixel_aspect if self.orientation.is_transposed else self.pixel_aspect

    def start(self, frames: Iterator[av.VideoFrame]) -> Clip:
        """Attach the decoder's `frames`, and read the properties of the first."""
        self.replace_frames(frames)
        self.orientation = read_orientation(self.first_frame)
        self.original_size = self.size
        return self

    def replace_frames(self, frames: Iterator[av.VideoFrame]) -> None:
        """Replace `decoded_frames`, usually with a filtered version of it."""
        first_frame = next(frames, None)
        if first_frame is None:
            raise InputError(f"{self.name} has no frame that can be decoded. Copy or encode it again.")
        self._check_frame_size(first_frame)
        self.first_frame = first_frame
        self.decoded_frames = itertools.chain([first_frame], frames)

    def iterate_frames(self, fps: float, *, use_timestamps: bool) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yield each frame with its time from the first. A frame without a timestamp follows at the rate `fps`."""
        use_timestamps = use_timestamps and self.has_timestamps
        origin_s = None
        previous_s = -1 / fps
        recent_intervals = deque([math.inf], maxlen=_RECENT_INTERVAL_COUNT)
        for frame in self.decoded_frames:
            self._check_frame_size(frame)
            time_s = previous_s + 1 / fps
            frame_duration_s = 0.0
            if use_timestamps and frame.pts is not None and frame.time_base:
                tick_s = float(frame.time_base)
                timestamp_s = frame.pts * tick_s
                if origin_s is None or timestamp_s - origin_s < previous_s - _CLOCK_RESET_S:
                    origin_s = timestamp_s - time_s
                time_s = max(timestamp_s - origin_s, previous_s)
                frame_duration_s = frame.duration * tick_s
            recent_intervals.append(time_s - previous_s)
            previous_s = time_s
            self.frame_count += 1
            self.duration_s = time_s + max(frame_duration_s, min(recent_intervals))
            yield frame, time_s

    def _check_frame_size(self, frame: av.VideoFrame) -> None:
        if max(frame.width, frame.height) > MAX_FRAME_SIDE:
            raise InputError(f"{self.name} is {frame.width} x {frame.height}; the limit is {MAX_FRAME_SIDE:,} a side.")
