"""The result type of the scoring methods, the plain MOS, and confidence bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray, NumericArray
from qoelab.ratings._algorithms.votes import Votes


@dataclass(frozen=True, eq=False)
class ScoreEstimates:
    """The score of each stimulus under one method. NaN marks what the votes do not determine."""

    scores: FloatArray
    standard_errors: FloatArray
    degrees_of_freedom: NumericArray
    vote_counts: IntArray
    #: Columns that the method adds to the table of subjects, or replaces where they are not NaN.
    subject_columns: Mapping[str, NumericArray | BoolArray] = field(default_factory=dict)


def estimate_mos(votes: Votes) -> ScoreEstimates:
    """Estimate each score as the mean vote."""
    standard_errors, degrees_of_freedom = votes.compute_mos_errors()
    return ScoreEstimates(votes.mos, standard_errors, degrees_of_freedom, votes.counts_by_stimulus)


def compute_confidence_bounds(
    scores: FloatArray, half_widths: FloatArray, limits: tuple[float, float]
) -> tuple[FloatArray, FloatArray]:
    """Compute ``scores -+ half_widths``, truncated at `limits`. An interval always contains its score."""
    lower_bounds = np.maximum(scores - half_widths, np.minimum(scores, limits[0]))
    upper_bounds = np.minimum(scores + half_widths, np.maximum(scores, limits[1]))
    return lower_bounds, upper_bounds
