"""The subject model of ITU-T P.910, Annex E."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.stats.inference import ALPHA, Z_CRITICAL_VALUE
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.estimates import ScoreEstimates
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._kernels.subject_models import P910_VARIANCE_OFFSET, fit_p910_model

#: A subject with a lower inconsistency, relative to the scale width, determines the scores of their stimuli alone.
_COLLAPSED_INCONSISTENCY = 1 / 4000


def estimate_p910(votes: Votes, notes: list[str], *, use_model_errors: bool) -> ScoreEstimates:
    """Fit a bias and an inconsistency per subject, and weight the votes by inverse variance.

    The standard errors come from the residuals, or with `use_model_errors` from the weights.
    """
    midpoint = sum(votes.scale) / 2
    centered_qualities = votes.mos - midpoint
    subject_counts = votes.counts_by_subject
    variances = fit_p910_model(
        votes.stimulus_ids, votes.subject_ids, votes.values - midpoint, centered_qualities, subject_counts
    )
    qualities = centered_qualities + midpoint
    residuals = votes.values - qualities[votes.stimulus_ids]
    biases = votes.sum_by_subject(residuals) / subject_counts
    if use_model_errors:
        precisions = 1 / (variances + P910_VARIANCE_OFFSET)
        standard_errors = votes.sum_by_stimulus(precisions[votes.subject_ids]) ** -0.5
    else:
        residuals -= biases[votes.subject_ids]
        standard_errors = _compute_residual_errors(votes, residuals)

    inconsistencies = np.sqrt(variances)
    if collapsed_count := int(np.sum(inconsistencies < _COLLAPSED_INCONSISTENCY * votes.scale_width)):
        notes.append(_notes.note_collapsed_p910(subject_count=collapsed_count))
    subject_columns = {
        "bias": biases - biases.mean(),
        "inconsistency": inconsistencies,
        "bias_ci": Z_CRITICAL_VALUE * inconsistencies / np.sqrt(subject_counts),
        "inconsistency_low": inconsistencies * _compute_sd_bound_factors(subject_counts, ALPHA / 2),
        "inconsistency_high": inconsistencies * _compute_sd_bound_factors(subject_counts, 1 - ALPHA / 2),
    }
    vote_counts = votes.counts_by_stimulus
    return ScoreEstimates(qualities + biases.mean(), standard_errors, vote_counts - 1, vote_counts, subject_columns)


def _compute_residual_errors(votes: Votes, residuals: FloatArray) -> FloatArray:
    """Divide the population SD of each stimulus's `residuals`, which are centered in place, by the root of n."""
    vote_counts = votes.counts_by_stimulus
    residuals -= (votes.sum_by_stimulus(residuals) / vote_counts)[votes.stimulus_ids]
    return np.sqrt(votes.sum_by_stimulus(residuals**2)) / np.where(vote_counts > 1, vote_counts, np.nan)


def _compute_sd_bound_factors(sample_sizes: IntArray, upper_tail: float) -> FloatArray:
    """Compute the factor from a sample's SD to its chi-squared confidence bound at `upper_tail`."""
    distinct_sizes, size_indices = np.unique(sample_sizes, return_inverse=True)
    factors: FloatArray = np.sqrt(distinct_sizes / special.chdtri(distinct_sizes, upper_tail))
    return factors[size_indices]
