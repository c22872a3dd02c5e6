"""Summaries of the votes over groups of stimuli."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.stats.inference import compute_t_critical_value
from qoelab.ratings._algorithms.comparison import estimate_group_means
from qoelab.ratings._algorithms.estimates import compute_confidence_bounds
from qoelab.ratings._algorithms.votes import Votes


def summarize_conditions(votes: Votes) -> pd.DataFrame:
    """Summarize the votes of each stimulus of `votes`, all of which have some, as ITU-R BS.1534 asks."""
    groups = estimate_group_means(votes)
    lower_bounds, upper_bounds = compute_confidence_bounds(votes.mos, groups.half_widths, votes.scale)
    grouped_values = pd.Series(votes.values).groupby(votes.stimulus_ids)
    vote_counts = votes.counts_by_stimulus
    return pd.DataFrame(
        {
            "score": votes.mos,
            "ci_low": lower_bounds,
            "ci_high": upper_bounds,
            "ci": groups.half_widths,
            "ci_votes": compute_t_critical_value(vote_counts - 1) * votes.sd / np.sqrt(vote_counts),
            "median": grouped_values.median(),
            "q1": grouped_values.quantile(0.25),
            "q3": grouped_values.quantile(0.75),
            "sd": votes.sd,
            "n": vote_counts,
            "subjects": groups.subject_counts,
        }
    )


def compute_clustered_half_widths(votes: Votes) -> FloatArray:
    """Compute the half-width of each MOS's confidence interval, with a subject's votes as one observation."""
    standard_errors, degrees_of_freedom = votes.compute_mos_errors()
    return standard_errors * compute_t_critical_value(degrees_of_freedom)
