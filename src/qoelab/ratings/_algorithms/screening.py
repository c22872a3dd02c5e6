"""Statistics of each subject, and the rules that reject subjects. A rule returns a mask over the subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.stats.inference import Z_CRITICAL_VALUE
from qoelab.ratings._algorithms.groups import divide_or_nan
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._kernels.votes import sum_panel_products, sum_vote_products

#: ITU-R BT.1788's maximum correlation threshold for single-stimulus methods.
MAX_CORRELATION_THRESHOLD = 0.7
#: No vote of a sample this small can lie two standard deviations from its mean.
BT500_MAX_UNSCREENABLE_COUNT = 5

#: A variance below this fraction of the squared scale width is rounding error.
_ZERO_VARIANCE = 1e-10
_TIE_TOLERANCE = 1e-12

#: Identical votes are suspect only if there are this many, on stimuli whose MOS has this SD relative to the scale.
_MIN_CONSTANT_VOTE_COUNT = 8
_MIN_RELATIVE_MOS_SD = 1 / 8

#: A subject's own votes inflate their correlation with the MOS, but not above this if they reversed the scale.
_MAX_SUSPECT_CORRELATION = 0.3
#: A weaker negative correlation indicates random votes, not a reversed scale.
_MAX_REVERSED_CORRELATION = -0.3
#: With fewer shared stimuli, integer votes often correlate perfectly by chance.
_MIN_SHARED_STIMULUS_COUNT = 5
#: The median z-score that the other subjects need; those who agree only by chance reach about 1.
_MIN_PANEL_Z_SCORE = 1.5
_MAX_PANEL_ITERATIONS = 10


@dataclass(frozen=True, eq=False)
class _PairedMoments:
    """The moments of each subject's votes and of the panel's means for the same stimuli."""

    counts: FloatArray
    mean_offsets: FloatArray
    vote_variances: FloatArray
    panel_variances: FloatArray
    covariances: FloatArray

    @classmethod
    def from_sums(cls, sums: FloatArray) -> Self:
        """Convert the output of `sum_vote_products` or `sum_panel_products`."""
        counts = sums[:, 0]
        vote_means, panel_means, vote_squares, panel_squares, products = divide_or_nan(sums[:, 1:].T, counts)
        return cls(
            counts=counts,
            mean_offsets=vote_means - panel_means,
            vote_variances=vote_squares - vote_means**2,
            panel_variances=panel_squares - panel_means**2,
            covariances=products - vote_means * panel_means,
        )

    def compute_correlations(self, scale_width: float) -> FloatArray:
        """Compute each subject's Pearson correlation, or NaN if either side is constant."""
        is_defined = np.minimum(self.vote_variances, self.panel_variances) > _ZERO_VARIANCE * scale_width**2
        variance_products = np.where(is_defined, self.vote_variances * self.panel_variances, 0)
        return divide_or_nan(self.covariances, np.sqrt(variance_products))


@dataclass(frozen=True, eq=False)
class SubjectStatistics:
    """How each subject's votes relate to the MOS."""

    biases: FloatArray  #: the mean offset from the MOS, as in ITU-T P.913
    inconsistencies: FloatArray  #: the standard deviation of those offsets
    correlations: FloatArray
    is_constant: BoolArray  #: gave one value to many stimuli that the panel distinguishes
    is_reversed: BoolArray  #: correlates negatively with the panel


def compute_subject_statistics(votes: Votes) -> SubjectStatistics:
    """Compare each subject's votes with the MOS."""
    sums = sum_vote_products(votes.stimulus_ids, votes.subject_ids, votes.values, votes.mos, votes.subject_count)
    moments = _PairedMoments.from_sums(sums)
    offset_variances = np.maximum(moments.vote_variances + moments.panel_variances - 2 * moments.covariances, 0)
    correlations = moments.compute_correlations(votes.scale_width)
    is_constant = (
        (moments.vote_variances <= _ZERO_VARIANCE * votes.scale_width**2)
        & (moments.counts >= _MIN_CONSTANT_VOTE_COUNT)
        & (moments.panel_variances > (_MIN_RELATIVE_MOS_SD * votes.scale_width) ** 2)
    )
    # The MOS of two equal camps can be constant, which leaves the correlations undefined.
    is_suspect = ~(correlations >= _MAX_SUSPECT_CORRELATION) & (moments.counts >= _MIN_SHARED_STIMULUS_COUNT)
    return SubjectStatistics(
        biases=moments.mean_offsets,
        inconsistencies=np.sqrt(divide_or_nan(offset_variances * moments.counts, moments.counts - 1)),
        correlations=correlations,
        is_constant=is_constant,
        is_reversed=_find_reversed_subjects(votes, correlations) if is_suspect.any() else is_suspect,
    )


def _find_reversed_subjects(votes: Votes, mos_correlations: FloatArray) -> BoolArray:
    """Find the subjects whose votes correlate negatively, and significantly, with a panel that agrees."""
    cells = votes.compute_cells()

    def compare_with_panel(is_in_panel: BoolArray, *, leave_one_out: bool) -> _PairedMoments:
        sums = sum_panel_products(
            cells.stimulus_ids, cells.subject_ids, cells.means, votes.stimulus_count, is_in_panel, leave_one_out
        )
        return _PairedMoments.from_sums(sums)

    # Reversed subjects flatten the MOS, so the panel is refined to those who do not contradict it.
    is_in_panel = ~(mos_correlations < 0)
    if np.isnan(mos_correlations).all():
        is_in_panel = np.arange(votes.subject_count) == 0
    for _ in range(_MAX_PANEL_ITERATIONS):
        is_consistent = ~(compare_with_panel(is_in_panel, leave_one_out=False).covariances < 0)
        if np.array_equal(is_consistent, is_in_panel):
            break
        is_in_panel = is_consistent

    moments = compare_with_panel(is_in_panel, leave_one_out=True)
    correlations = moments.compute_correlations(votes.scale_width)
    is_testable = (moments.counts >= _MIN_SHARED_STIMULUS_COUNT) & ~np.isnan(correlations)
    fisher_z = np.arctanh(np.clip(correlations, _TIE_TOLERANCE - 1, 1 - _TIE_TOLERANCE))
    z_scores = fisher_z * np.sqrt(np.maximum(moments.counts - 3, 0))
    is_reversed: BoolArray = is_testable & (z_scores < -Z_CRITICAL_VALUE) & (correlations < _MAX_REVERSED_CORRELATION)
    panel_z_scores = z_scores[is_testable & ~is_reversed]
    if not panel_z_scores.size or np.median(panel_z_scores) < _MIN_PANEL_Z_SCORE:
        return np.zeros_like(is_reversed)
    return is_reversed


def screen_by_bt500(votes: Votes) -> tuple[BoolArray, IntArray, IntArray]:
    """Apply ITU-R BT.500's screening. Return the mask, and each subject's counts of outliers above and below."""
    square_sums, fourth_power_sums = votes.central_power_sums
    kurtosis = divide_or_nan(fourth_power_sums * votes.counts_by_stimulus, square_sums**2)
    is_normal = np.abs(kurtosis - 3) <= 1 + _TIE_TOLERANCE
    limits = np.where(is_normal, 2, np.sqrt(20)) * votes.sd * (1 - _TIE_TOLERANCE)
    # Every vote on a unanimous stimulus would count as an outlier on both sides.
    limits = np.where(votes.sd**2 > (_ZERO_VARIANCE * votes.scale_width) ** 2, limits, np.inf)

    is_above = votes.values >= (votes.mos + limits)[votes.stimulus_ids]
    is_below = votes.values <= (votes.mos - limits)[votes.stimulus_ids]
    above_counts = np.bincount(votes.subject_ids[is_above], minlength=votes.subject_count)
    below_counts = np.bincount(votes.subject_ids[is_below], minlength=votes.subject_count)
    outlier_counts = above_counts + below_counts
    # The standard's ratios, 0.05 and 0.3, are compared as integers so that ties are exact.
    is_frequent = 20 * outlier_counts > votes.counts_by_subject
    is_two_sided = 10 * np.abs(above_counts - below_counts) < 3 * outlier_counts
    return is_frequent & is_two_sided, above_counts, below_counts


def compute_rank_correlations(votes: Votes) -> FloatArray:
    """Compute the Spearman correlation of each subject's votes with the MOS."""
    # Rounding keeps equal means tied, whatever the order of summation.
    relative_mos = np.round((votes.mos - votes.scale[0]) / votes.scale_width, 12)
    pairs = pd.DataFrame({"vote": votes.values, "mos": relative_mos[votes.stimulus_ids]})
    ranks = pairs.groupby(votes.subject_ids).rank()
    vote_indices = np.arange(len(votes), dtype=np.int32)
    vote_ranks = np.array(ranks["vote"])
    mos_ranks = np.array(ranks["mos"])
    sums = sum_vote_products(vote_indices, votes.subject_ids, vote_ranks, mos_ranks, votes.subject_count)
    return _PairedMoments.from_sums(sums).compute_correlations(scale_width=1)


def screen_by_correlation(correlations: FloatArray, *, ddof: int) -> BoolArray:
    """Reject the `correlations` that are below both 0.7 and their mean minus their SD, computed with `ddof`."""
    defined = correlations[~np.isnan(correlations)]
    if not defined.size or np.ptp(defined) <= _ZERO_VARIANCE:
        return np.zeros(len(correlations), dtype=bool)
    threshold = min(MAX_CORRELATION_THRESHOLD, float(defined.mean() - defined.std(ddof=ddof)))
    return correlations < threshold
