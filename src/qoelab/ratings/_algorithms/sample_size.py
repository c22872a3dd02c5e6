"""The number of subjects that a further study needs."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.stats.groups import compute_group_means, sum_by_group
from qoelab.core.stats.inference import ALPHA, Z_CRITICAL_VALUE, compute_t_critical_value
from qoelab.ratings._algorithms.dmos import compute_differential_votes, find_test_stimuli, find_unpaired_stimuli
from qoelab.ratings._algorithms.votes import Votes

#: The probability of detecting a difference that a study is planned for.
POWER = 0.8
#: The assumed share of the variance within subjects that is their preference for a condition, which trials do not
#: average out.
PREFERENCE_SHARE = 0.1

#: The sample size under Student's t exceeds its normal approximation by less than this.
_SEARCH_LENGTH = 20


@dataclass(frozen=True)
class VoteVariation:
    """Standard deviations between subjects; NaN if no stimulus has two subjects."""

    vote_sd: float  #: of a subject's vote on a stimulus
    difference_sd: float  #: of the difference between a subject's votes on two stimuli


def estimate_vote_variation(votes: Votes) -> VoteVariation:
    """Pool the variance between subjects over the stimuli, with repeats averaged."""
    cells = votes.compute_cells()
    rater_counts = np.bincount(cells.stimulus_ids)
    degrees_of_freedom = len(cells) - np.count_nonzero(rater_counts)
    if not degrees_of_freedom:
        return VoteVariation(np.nan, np.nan)
    stimulus_means = compute_group_means(cells.means, cells.stimulus_ids)
    residuals = cells.means - stimulus_means[cells.stimulus_ids]
    total_variance = float(residuals @ residuals / degrees_of_freedom)

    bias_variance = 0.0
    if votes.has_subjects:
        is_shared = rater_counts[cells.stimulus_ids] > 1
        bessel_factors = np.sqrt(rater_counts / np.maximum(rater_counts - 1, 1))
        scaled_residuals = residuals[is_shared] * bessel_factors[cells.stimulus_ids[is_shared]]
        bias_variance = _estimate_within_subject_covariance(scaled_residuals, cells.subject_ids[is_shared])
    within_subject_variance = total_variance - min(max(bias_variance, 0), total_variance)
    return VoteVariation(total_variance**0.5, (2 * within_subject_variance) ** 0.5)


def _estimate_within_subject_covariance(residuals: FloatArray, subject_ids: IntArray) -> float:
    """Average the product of two different `residuals` of one subject, which share only that subject's bias."""
    subject_sums = sum_by_group(residuals, subject_ids)
    subject_counts = np.bincount(subject_ids)
    pair_count = max(int(subject_counts @ (subject_counts - 1)), 1)
    return float(subject_sums @ subject_sums - residuals @ residuals) / pair_count


def estimate_differential_variation(votes: Votes, reference_ids: IntArray) -> VoteVariation:
    """Estimate the variation of differential votes, which includes that of the vote on the reference."""
    differential_votes = compute_differential_votes(votes, reference_ids)
    is_test = find_test_stimuli(reference_ids)
    is_unpaired = find_unpaired_stimuli(votes, differential_votes, reference_ids)
    if 2 * is_unpaired.sum() > is_test.sum():
        variation = estimate_vote_variation(votes)
        return VoteVariation(2**0.5 * variation.vote_sd, 2**0.5 * variation.difference_sd)
    is_test_vote = is_test[differential_votes.stimulus_ids]
    test_votes = replace(
        differential_votes,
        stimulus_ids=differential_votes.stimulus_ids[is_test_vote],
        subject_ids=differential_votes.subject_ids[is_test_vote],
        values=differential_votes.values[is_test_vote],
    )
    return estimate_vote_variation(test_votes)


def compute_sample_size(sd: float, effect_size: float, power: float = 0.5) -> float:
    """Find the smallest sample with which a t test detects a mean of `effect_size` with the given `power`.

    The default power gives the sample whose confidence interval has the half-width `effect_size`. Return NaN if `sd`
    is NaN.
    """
    if np.isnan(sd):
        return np.nan
    normal_size = int(((Z_CRITICAL_VALUE + special.ndtri(power)) * sd / effect_size) ** 2)
    sizes = max(2, normal_size) + np.arange(_SEARCH_LENGTH)
    required_t = compute_t_critical_value(sizes - 1) + special.stdtrit(sizes - 1, power)
    is_sufficient = required_t * sd <= effect_size * np.sqrt(sizes)
    return float(sizes[np.argmax(is_sufficient)])


@dataclass(frozen=True)
class PlannedDesign:
    """A factorial study that is yet to be run, and what is assumed about its votes."""

    level_counts: tuple[int, ...]  #: of each factor in the effect under test
    trial_count: int  #: a subject's votes in each cell
    is_between_subjects: bool
    vote_sd: float
    correlation: float  #: between two votes of a subject; the share of the variance that is bias

    @property
    def cell_count(self) -> int:
        """The number of combinations of the levels."""
        return math.prod(self.level_counts)

    @property
    def error_variance(self) -> float:
        """The variance of a subject's mean in a cell, without the bias if that cancels."""
        within_share = 1 - self.correlation
        share = within_share * (PREFERENCE_SHARE + (1 - PREFERENCE_SHARE) / self.trial_count)
        return self.vote_sd**2 * (share + self.correlation * self.is_between_subjects)

    def compute_power(self, difference: float, subject_count: int) -> float:
        """Compute the power of the F test with `subject_count` subjects in each cell.

        The effect is the smallest one in which two levels of a factor differ by `difference`, or in which such a
        difference changes by that much between two levels of each further factor.
        """
        effect_degrees = math.prod(count - 1 for count in self.level_counts)
        error_degrees = (subject_count - 1) * (self.cell_count if self.is_between_subjects else effect_degrees)
        noncentrality = subject_count * difference**2 / 2 ** len(self.level_counts) / self.error_variance
        critical_value = special.fdtri(effect_degrees, error_degrees, 1 - ALPHA)
        miss_probability = special.ncfdtr(effect_degrees, error_degrees, noncentrality, critical_value)
        # The distribution function is NaN where it underflows.
        return 1 - float(np.nan_to_num(miss_probability))

    def find_subject_count(self, difference: float, power: float) -> int:
        """Find the fewest subjects in each cell with which the test has the given `power`."""
        upper_bound = 2
        while self.compute_power(difference, upper_bound) < power:
            upper_bound *= 2
        counts = range(2, upper_bound + 1)
        return counts[bisect.bisect_left(counts, power, key=lambda count: self.compute_power(difference, count))]
