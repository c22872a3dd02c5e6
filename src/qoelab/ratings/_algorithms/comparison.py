"""Pairwise t tests between groups of votes, paired to the extent that subjects rated both groups."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import sparse
from qoelab.core.stats.groups import compute_group_means
from qoelab.core.stats.inference import adjust_holm, compute_t_critical_value, compute_two_sided_p_value
from qoelab.ratings._algorithms.groups import divide_or_nan
from qoelab.ratings._algorithms.votes import Cells, Votes

#: A standard error below this fraction of the scale width is rounding error, as is a difference below the second.
_ZERO_STANDARD_ERROR = 1e-7
_ZERO_DIFFERENCE = 1e-9


@dataclass(frozen=True, eq=False)
class GroupMeans:
    """The mean of the subjects' means in each group, and the joint sampling distribution of those means."""

    means: FloatArray
    subject_counts: IntArray
    covariance: FloatArray
    shared_subject_counts: FloatArray  #: for each pair of groups

    @property
    def variances(self) -> FloatArray:
        """The sampling variance of each mean, or NaN if the group has one subject."""
        return np.where(self.subject_counts > 1, self.covariance.diagonal(), np.nan)

    @property
    def half_widths(self) -> FloatArray:
        """The half-width of each mean's confidence interval."""
        return compute_t_critical_value(self.subject_counts - 1) * np.sqrt(self.variances)

    @property
    def ranking(self) -> IntArray:
        """The group IDs from the highest mean to the lowest."""
        return np.argsort(-self.means, kind="stable")


@dataclass(frozen=True, eq=False)
class PairwiseTests:
    """One entry per pair of groups, in which the first has the higher mean."""

    first_ids: IntArray
    second_ids: IntArray
    differences: FloatArray
    half_widths: FloatArray
    p_values: FloatArray
    adjusted_p_values: FloatArray


def estimate_group_means(votes: Votes) -> GroupMeans:
    """Estimate the mean of each stimulus of `votes`, which stands for a group, giving every subject equal weight."""
    cells = votes.compute_cells()
    subject_counts = np.bincount(cells.stimulus_ids)
    means = compute_group_means(cells.means, cells.stimulus_ids)
    # The cross products of the subjects' contributions capture the pairing, however partial it is.
    error_scales = np.sqrt(subject_counts * np.maximum(subject_counts - 1, 1))
    contributions = (cells.means - means[cells.stimulus_ids]) / error_scales[cells.stimulus_ids]
    return GroupMeans(
        means=means,
        subject_counts=subject_counts,
        covariance=_sum_cross_products(cells, contributions),
        shared_subject_counts=_sum_cross_products(cells, np.ones(len(cells))),
    )


def _sum_cross_products(cells: Cells, values: FloatArray) -> FloatArray:
    """Sum, for each pair of groups, the product of a subject's `values` in both."""
    matrix = sparse.csr_array((values, (cells.stimulus_ids, cells.subject_ids)))
    return (matrix @ matrix.T).toarray()


def run_pairwise_tests(groups: GroupMeans, scale_width: float) -> PairwiseTests:
    """Test every pair of groups for a difference, and adjust the p-values by Holm's method."""
    first_ranks, second_ranks = np.triu_indices(len(groups.means), 1)
    first_ids = groups.ranking[first_ranks]
    second_ids = groups.ranking[second_ranks]
    differences = groups.means[first_ids] - groups.means[second_ids]
    variances = groups.variances[first_ids] + groups.variances[second_ids]
    standard_errors = np.sqrt(np.maximum(variances - 2 * groups.covariance[first_ids, second_ids], 0))
    degrees_of_freedom = _compute_degrees_of_freedom(groups, first_ids, second_ids)
    t_test_p_values = compute_two_sided_p_value(divide_or_nan(differences, standard_errors), degrees_of_freedom)

    # If every subject gave the same difference, t is undefined and the sign test applies.
    sample_sizes = np.minimum(groups.subject_counts[first_ids], groups.subject_counts[second_ids])
    sign_test_p_values = np.where(differences > _ZERO_DIFFERENCE, 2.0 ** (1 - sample_sizes), 1)
    p_values = np.where(standard_errors < _ZERO_STANDARD_ERROR * scale_width, sign_test_p_values, t_test_p_values)

    is_tested = ~np.isnan(p_values)
    adjusted_p_values = np.full(len(p_values), np.nan)
    adjusted_p_values[is_tested] = adjust_holm(p_values[is_tested])
    # Rounding limits the number of distinct quantiles to compute.
    half_widths = compute_t_critical_value(np.round(degrees_of_freedom, 2)) * standard_errors
    return PairwiseTests(first_ids, second_ids, differences, half_widths, p_values, adjusted_p_values)


def _compute_degrees_of_freedom(groups: GroupMeans, first_ids: IntArray, second_ids: IntArray) -> FloatArray:
    """Interpolate between the degrees of freedom of the paired test and of Welch's, by the fraction of pairing."""
    variances = groups.variances
    welch_terms = divide_or_nan(variances**2, groups.subject_counts - 1)
    welch_degrees = divide_or_nan(
        (variances[first_ids] + variances[second_ids]) ** 2, welch_terms[first_ids] + welch_terms[second_ids]
    )
    shared_counts = groups.shared_subject_counts[first_ids, second_ids]
    paired_degrees = np.maximum(shared_counts - 1, 1)
    paired_fractions = 2 * shared_counts / (groups.subject_counts[first_ids] + groups.subject_counts[second_ids])
    degrees: FloatArray = paired_fractions * paired_degrees + (1 - paired_fractions) * np.nan_to_num(
        welch_degrees, nan=1
    )
    return degrees
