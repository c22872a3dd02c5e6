"""Matching of the frames that a lower-rate clip kept with the reference frames that they show.

A rate converter moves each frame that it keeps to the nearest tick of its own clock. Converters round differently, so
the timestamps identify the reference frame only to within one interval of the lower rate.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import av
import numpy as np

from qoelab.video._algorithms.alignment import MIN_ERROR_REDUCTION
from qoelab.video._algorithms.picture import Picture, PicturePair

#: The search looks at most this many reference frames ahead, which bounds its memory.
MAX_SEARCH_LENGTH = 8
#: Errors are compared on every third row and column, which no block grid of a codec coincides with.
_SAMPLE_STRIDE = 3


class DecodedPair(NamedTuple):
    """A reference frame and a distorted frame, as decoded and as converted."""

    pair_index: int
    frames: tuple[av.VideoFrame, av.VideoFrame]
    pictures: PicturePair


def match_kept_frames(pairs: Iterable[DecodedPair], search_length: int) -> Iterator[tuple[DecodedPair, DecodedPair]]:
    """Yield, for each distinct distorted frame, the pair with its reference frame and the first pair that shows it.

    The reference frame is searched from one pair before that first pair to `search_length` pairs after it.
    """
    window: deque[DecodedPair] = deque(maxlen=search_length + 2)
    pending: deque[DecodedPair] = deque()
    matched_index = -1

    def match_next_frame() -> tuple[DecodedPair, DecodedPair]:
        nonlocal matched_index
        first_pair = pending.popleft()
        min_index = max(first_pair.pair_index - 1, matched_index + 1)
        candidates = [pair for pair in window if pair.pair_index >= min_index] if search_length else []
        match = _select_reference(first_pair, candidates)
        matched_index = match.pair_index
        return match, first_pair

    for pair in pairs:
        if not window or pair.frames[1] is not window[-1].frames[1]:
            pending.append(pair)
        window.append(pair)
        if pending and pair.pair_index == pending[0].pair_index + search_length:
            yield match_next_frame()
    while pending:
        yield match_next_frame()


def _select_reference(first_pair: DecodedPair, candidates: list[DecodedPair]) -> DecodedPair:
    """Return the candidate whose reference picture halves the error of `first_pair`, or else `first_pair`."""
    if not candidates:
        return first_pair
    distorted = first_pair.pictures[1]
    errors = [_compute_sample_error(candidate.pictures[0], distorted) for candidate in candidates]
    if MIN_ERROR_REDUCTION * min(errors) < _compute_sample_error(*first_pair.pictures):
        return candidates[int(np.argmin(errors))]
    return first_pair


def _compute_sample_error(reference: Picture, distorted: Picture) -> float:
    sample = np.s_[::_SAMPLE_STRIDE, : reference.width : _SAMPLE_STRIDE]
    differences = np.subtract(reference.luma[sample], distorted.luma[sample], dtype=np.float32)
    return float(np.square(differences).mean())
