"""Pairing of each reference frame with the distorted frame that is on screen at its time."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import av
import numpy as np

from qoelab.video._options import DEFAULT_FPS

#: A frame counts as on screen from this fraction of a frame interval before its time, which absorbs rounding.
_TIME_TOLERANCE = 0.25
#: A nominal rate, such as 30fps in a file name, may stand for one that differs by this fraction, such as 29.97.
_NOMINAL_RATE_TOLERANCE = 0.002
#: A stall exceeds the reference's frame interval by this time, and the clip's own median interval by this factor.
_MIN_STALL_S = 0.2
_MIN_STALL_RATIO = 3


class TimedClip(Protocol):
    """The properties of a clip that pairing needs."""

    fps: float | None
    has_timestamps: bool
    has_explicit_fps: bool
    duration_s: float

    def iterate_frames(self, fps: float, *, use_timestamps: bool) -> Iterator[tuple[av.VideoFrame, float]]:
        """Yield each frame with its time in seconds."""
        ...


class FramePair(NamedTuple):
    """The indices of two paired frames, and the time of the reference frame."""

    reference_index: int
    distorted_index: int
    time_s: float


class FramePairer:
    """Pairs the frames of two clips. Distorted frame j shows reference frame j + `offset`.

    Attributes
    ----------
    pairs : list of FramePair
        The pairs that `iterate_pairs` has yielded.
    uses_timestamps : bool
        Whether frames are paired by time; otherwise they are paired by index.
    """

    def __init__(self, reference: TimedClip, distorted: TimedClip, offset: int, by_index: bool) -> None:
        self.offset = offset
        self.pairs: list[FramePair] = []
        self.fps = reference.fps or distorted.fps or DEFAULT_FPS
        self.distorted_fps = distorted.fps or self.fps
        self.uses_timestamps = not by_index and self._can_pair_by_time(reference, distorted)
        if not self.uses_timestamps:
            self.distorted_fps = self.fps
        self._distorted = distorted
        self._distorted_times: list[float] = []
        self._reference_frames = reference.iterate_frames(self.fps, use_timestamps=self.uses_timestamps)
        self._distorted_frames = distorted.iterate_frames(self.distorted_fps, use_timestamps=self.uses_timestamps)

    def _can_pair_by_time(self, reference: TimedClip, distorted: TimedClip) -> bool:
        if reference.has_timestamps and distorted.has_timestamps:
            return True
        # An explicit frame rate replaces timestamps. The rate that FFmpeg reports for a bare stream is a guess.
        are_rates_known = all(clip.has_timestamps or clip.has_explicit_fps for clip in (reference, distorted))
        return are_rates_known and abs(self.distorted_fps / self.fps - 1) >= _NOMINAL_RATE_TOLERANCE

    def iterate_pairs(self) -> Iterator[tuple[av.VideoFrame, av.VideoFrame]]:
        """Yield each reference frame with the last distorted frame that is due, until either clip ends."""
        current_frame = None
        upcoming = next(self._distorted_frames, None)
        start_s = None
        reference_frames = itertools.islice(enumerate(self._reference_frames), max(self.offset, 0), None)
        for reference_index, (reference_frame, time_s) in reference_frames:
            if start_s is None:
                start_s = time_s + min(self.offset, 0) / self.fps
            due_s = time_s - start_s + _TIME_TOLERANCE / self.fps
            while upcoming is not None and upcoming[1] <= due_s:
                current_frame, distorted_time_s = upcoming
                self._distorted_times.append(distorted_time_s)
                upcoming = next(self._distorted_frames, None)
            has_ended = upcoming is None and due_s >= self._distorted.duration_s
            if current_frame is None or has_ended:
                return
            self.pairs.append(FramePair(reference_index, len(self._distorted_times) - 1, time_s))
            yield reference_frame, current_frame

    def drain_clips(self) -> None:
        """Read both clips to their ends, so that their frame counts are complete."""
        for _ in itertools.chain(self._reference_frames, self._distorted_frames):
            pass

    def is_one_to_one(self) -> bool:
        """Return whether no distorted frame was held or skipped."""
        return all(later.distorted_index == pair.distorted_index + 1 for pair, later in itertools.pairwise(self.pairs))

    def has_timestamp_stall(self) -> bool:
        """Return whether the distorted timestamps have a long gap that the reference lacks at the same index."""
        frame_count = min(len(self.pairs), len(self._distorted_times))
        if frame_count < 2:
            return False
        reference_intervals = np.diff([pair.time_s for pair in self.pairs[:frame_count]])
        distorted_intervals = np.diff(self._distorted_times[:frame_count])
        is_long = distorted_intervals > _MIN_STALL_RATIO * np.median(distorted_intervals)
        return bool((is_long & (distorted_intervals - reference_intervals >= _MIN_STALL_S)).any())
