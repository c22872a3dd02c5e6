"""Screening by control trials and response times. Each array has one entry per trial, and each mask one per subject."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray

#: The score and the percentages of ITU-R BS.1534's post-screening.
MUSHRA_THRESHOLD = 90
MUSHRA_MAX_FAILURE_PERCENT = 15
_MUSHRA_MAX_ITEM_PERCENT = 25

#: An attentive subject errs now and then, so one failure in five checks is tolerated.
MAX_FAILURE_PERCENT = 20
#: Without a stated limit, a subject is too fast below this fraction of the panel's typical response time.
_MIN_RELATIVE_RESPONSE_TIME = 1 / 3


@dataclass(frozen=True, eq=False)
class MushraScreening:
    """Each subject's number of failed items under the two rules of BS.1534, and who is rejected by each."""

    low_reference_counts: IntArray
    high_anchor_counts: IntArray
    fails_reference: BoolArray
    fails_anchor: BoolArray


def compute_gold_tolerance(scale_width: float) -> float:
    """Compute the largest accepted error on a gold trial: one point of a five-point scale, as in ITU-T P.808."""
    return scale_width / 4


def find_wrong_answers(answers: FloatArray, expected_answers: FloatArray, tolerance: float = 0) -> BoolArray:
    """Find the `answers` that differ from `expected_answers` by more than `tolerance`. NaN is never wrong."""
    is_wrong: BoolArray = np.abs(answers - expected_answers) > tolerance
    return is_wrong


def screen_by_failures(
    subject_ids: IntArray, is_failed: BoolArray, subject_count: int, max_percent: int = MAX_FAILURE_PERCENT
) -> BoolArray:
    """Reject the subjects who failed more than `max_percent` of their checks."""
    check_counts = np.bincount(subject_ids, minlength=subject_count)
    failure_counts = np.bincount(subject_ids[is_failed], minlength=subject_count)
    return 100 * failure_counts > max_percent * check_counts


def screen_by_response_time(
    subject_ids: IntArray, response_times: FloatArray, subject_count: int, min_time: float | None = None
) -> BoolArray:
    """Reject the subjects whose median response time is below `min_time`, by default a third of the typical one."""
    medians = pd.Series(response_times).groupby(subject_ids).median().reindex(range(subject_count))
    if min_time is None:
        min_time = _MIN_RELATIVE_RESPONSE_TIME * medians.median()
    return np.asarray(medians < min_time)


def screen_by_bs1534(
    subject_ids: IntArray,
    item_ids: IntArray,
    scores: FloatArray,
    is_reference: BoolArray,
    is_mid_anchor: BoolArray,
    subject_count: int,
) -> MushraScreening:
    """Apply ITU-R BS.1534's rules on the hidden reference and the mid-range anchor."""
    is_low_reference = is_reference & (scores < MUSHRA_THRESHOLD)
    is_high_anchor = is_mid_anchor & (scores > MUSHRA_THRESHOLD)
    # If many listeners rate an item's anchor high, the filter did not degrade that item, and it counts against nobody.
    item_count = int(item_ids.max()) + 1
    is_exempt = screen_by_failures(
        item_ids[is_mid_anchor], is_high_anchor[is_mid_anchor], item_count, _MUSHRA_MAX_ITEM_PERCENT
    )
    is_high_anchor &= ~is_exempt[item_ids]

    def apply_rule(is_check: BoolArray, is_failed: BoolArray) -> BoolArray:
        return screen_by_failures(subject_ids[is_check], is_failed[is_check], subject_count, MUSHRA_MAX_FAILURE_PERCENT)

    return MushraScreening(
        low_reference_counts=np.bincount(subject_ids[is_low_reference], minlength=subject_count),
        high_anchor_counts=np.bincount(subject_ids[is_high_anchor], minlength=subject_count),
        fails_reference=apply_rule(is_reference, is_low_reference),
        fails_anchor=apply_rule(is_mid_anchor, is_high_anchor),
    )
