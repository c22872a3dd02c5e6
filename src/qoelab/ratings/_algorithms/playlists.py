"""Balanced presentation orders."""

import numpy as np

from qoelab.core.arrays import IntArray
from qoelab.ratings._algorithms.groups import rank_within_groups
from qoelab.ratings._kernels.playlists import order_playlist

#: Positions are balanced over at most this many segments of a playlist, which bounds the cost of a placement.
_MAX_SEGMENT_COUNT = 50
#: With more conditions than this, their transitions are not balanced, because the counts need a square matrix.
_MAX_BALANCED_CONDITION_COUNT = 1000


def compute_max_stimuli_per_content(length: int, repeats: int) -> int:
    """Compute how many of `length` stimuli can share a content without two being adjacent, even across repeats."""
    return (length + 1) // 2 if repeats == 1 else length // 2


def build_playlists(
    content_ids: IntArray, condition_ids: IntArray, *, subject_count: int, length: int, repeats: int, seed: int
) -> IntArray:
    """Select `length` stimuli for each subject and order them `repeats` times.

    `content_ids` and `condition_ids` have one non-negative entry per stimulus. Return stimulus indices, in the shape
    (`subject_count`, `repeats`, `length`).
    """
    rng = np.random.default_rng(seed)
    stimulus_count = len(content_ids)
    if condition_ids.max() > _MAX_BALANCED_CONDITION_COUNT:
        condition_ids = np.zeros_like(condition_ids)
    condition_count = int(condition_ids.max()) + 1
    presentations_per_stimulus = max(1, subject_count * repeats * length // stimulus_count)
    segment_count = min(length, presentations_per_stimulus, _MAX_SEGMENT_COUNT)
    max_per_content = compute_max_stimuli_per_content(length, repeats)

    use_counts = np.zeros(stimulus_count, dtype=np.intp)
    segment_counts = np.zeros((stimulus_count, segment_count), dtype=np.int32)
    transition_counts = np.zeros((condition_count, condition_count), dtype=np.int32)
    playlists = np.empty((subject_count, repeats, length), dtype=np.intp)
    for subject in range(subject_count):
        selection = _select_stimuli(use_counts, content_ids, length, max_per_content, rng)
        use_counts[selection] += 1
        previous = -1
        for repeat in range(repeats):
            playlists[subject, repeat] = order_playlist(
                rng.permutation(selection), content_ids, condition_ids, segment_counts, transition_counts, previous
            )
            previous = int(playlists[subject, repeat, -1])
    return playlists


def _select_stimuli(
    use_counts: IntArray, content_ids: IntArray, length: int, max_per_content: int, rng: np.random.Generator
) -> IntArray:
    """Select the `length` least used stimuli, distributed over the contents, with at most `max_per_content` of one."""
    candidates = np.argsort(use_counts + rng.random(len(use_counts)))
    ranks = rank_within_groups(content_ids[candidates])
    priority = np.lexsort((ranks, use_counts[candidates], ranks >= max_per_content))
    return candidates[priority[:length]]
