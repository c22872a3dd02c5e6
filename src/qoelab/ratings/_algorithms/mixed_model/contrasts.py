"""Pairwise contrasts between the levels of a term, adjusted for their number."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.inference import ALPHA, adjust_holm, compute_t_critical_value, compute_two_sided_p_value
from qoelab.ratings._algorithms.mixed_model.inference import FactorialAnalysis, LinearEstimates
from qoelab.ratings._algorithms.studentized_range import compute_range_critical_values, compute_range_p_values
from qoelab.ratings._options import Adjustment


@dataclass(frozen=True, eq=False)
class ContrastFamily:
    """All differences within one family of levels, each the first level minus the second."""

    first_indices: IntArray
    second_indices: IntArray
    differences: LinearEstimates
    p_values: FloatArray
    adjusted_p_values: FloatArray
    half_widths: FloatArray  #: simultaneous under Tukey's method, and otherwise unadjusted


def compare_levels(analysis: FactorialAnalysis, weights: FloatArray, adjustment: Adjustment) -> ContrastFamily:
    """Test every pair of the levels whose marginal means or slopes the rows of `weights` give."""
    level_count = len(weights)
    first_indices, second_indices = np.triu_indices(level_count, 1)
    differences = analysis.estimate_combinations(weights[first_indices] - weights[second_indices])
    degrees = differences.degrees_of_freedom
    t_statistics = differences.values / differences.standard_errors
    p_values = compute_two_sided_p_value(t_statistics, degrees)
    if adjustment == "tukey" and level_count > 2:
        adjusted_p_values = compute_range_p_values(np.sqrt(2) * np.abs(t_statistics), level_count, degrees)
        # The quadrature loses relative accuracy far in the tail, where Bonferroni's bound is tight.
        adjusted_p_values = np.clip(adjusted_p_values, p_values, len(p_values) * p_values)
        critical_values = compute_range_critical_values(ALPHA, level_count, degrees) / np.sqrt(2)
    else:
        adjusted_p_values = adjust_holm(p_values) if adjustment == "holm" else p_values
        critical_values = compute_t_critical_value(degrees)
    half_widths = critical_values * differences.standard_errors
    return ContrastFamily(first_indices, second_indices, differences, p_values, adjusted_p_values, half_widths)
