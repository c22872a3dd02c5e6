"""Greedy ordering of one playlist."""

import numpy as np

from qoelab.core.arrays import IntArray
from qoelab.core.execution.jit import kernel

#: The cost of repeating a transition between conditions, relative to repeating a position.
_TRANSITION_COST = 0.2
#: Exceeds every other cost.
_FORCING_BONUS = 1e12


@kernel
def order_playlist(
    playlist: IntArray,
    content_ids: IntArray,
    condition_ids: IntArray,
    segment_counts: IntArray,
    transition_counts: IntArray,
    previous: int,
) -> IntArray:
    """Reorder the stimuli of `playlist` in place, so that no content occurs twice in a row, and return it.

    Each position takes the stimulus that earlier playlists had least often in that segment (`segment_counts`), and
    whose condition least often followed the previous one (`transition_counts`). Both counts are updated. `previous`
    is the stimulus before the first position, or -1.
    """
    length = len(playlist)
    segment_count = segment_counts.shape[1]
    remaining_counts = np.zeros(len(content_ids), np.int64)
    for stimulus in playlist:
        remaining_counts[content_ids[stimulus]] += 1

    for position in range(length):
        segment = position * segment_count // length
        best_index = position
        best_cost = np.inf
        for index in range(position, length):
            stimulus = playlist[index]
            if previous >= 0 and content_ids[stimulus] == content_ids[previous]:
                continue
            # A stimulus that has seldom been in the later segments is better kept for them.
            mean_later_count = 0.0
            for later_segment in range(segment + 1, segment_count):
                mean_later_count += segment_counts[stimulus, later_segment] / (segment_count - segment - 1)
            cost = segment_counts[stimulus, segment] - mean_later_count
            if previous >= 0:
                cost += _TRANSITION_COST * transition_counts[condition_ids[previous], condition_ids[stimulus]]
            # A content that fills over half of the remaining positions must come now, or it will be adjacent later.
            if 2 * remaining_counts[content_ids[stimulus]] > length - position:
                cost -= _FORCING_BONUS
            if cost < best_cost:
                best_index = index
                best_cost = cost

        playlist[position], playlist[best_index] = playlist[best_index], playlist[position]
        if previous >= 0:
            transition_counts[condition_ids[previous], condition_ids[playlist[position]]] += 1
        previous = playlist[position]
        segment_counts[previous, segment] += 1
        remaining_counts[content_ids[previous]] -= 1
    return playlist
