"""The scoring methods, each a rule that rejects subjects followed by an estimator."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray, NumericArray
from qoelab.ratings import _notes
from qoelab.ratings._algorithms import screening
from qoelab.ratings._algorithms.dmos import estimate_dmos
from qoelab.ratings._algorithms.estimates import ScoreEstimates, estimate_mos
from qoelab.ratings._algorithms.groups import divide_or_nan
from qoelab.ratings._algorithms.hierarchical import can_fit_subject_model, estimate_hierarchical
from qoelab.ratings._algorithms.p910 import estimate_p910
from qoelab.ratings._algorithms.screening import SubjectStatistics
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._options import Interval, Method

SCREENING_METHODS = ("bt500", "correlation", "pearson")


@dataclass(frozen=True, eq=False)
class MethodOutput:
    """The estimates of a method, and the subjects that it rejected."""

    method: Method  #: the one that was applied, since ``auto`` can fall back to ``mos``
    estimates: ScoreEstimates
    is_rejected: BoolArray


def apply_method(
    method: Method,
    interval: Interval,
    votes: Votes,
    statistics: SubjectStatistics,
    reference_ids: IntArray | None,
    has_failed: BoolArray,
    notes: list[str],
) -> MethodOutput:
    """Score the stimuli by `method`, without the subjects for whom `has_failed` reports a failed control.

    Only ``dmos`` has `reference_ids`, the reference of each stimulus or -1.
    """
    if method == "auto":
        return _apply_default_method(votes, statistics, has_failed, notes)
    votes = votes.exclude_subjects(has_failed)
    if has_failed.any():
        statistics = screening.compute_subject_statistics(votes)
    if method in SCREENING_METHODS:
        return _apply_screening(method, votes, statistics, has_failed, notes)
    if reference_ids is not None:
        estimates = estimate_dmos(votes, reference_ids, notes)
    elif method == "p910":
        estimates = estimate_p910(votes.drop_unused_ids(), notes, use_model_errors=interval == "model")
        estimates = _expand_estimates(estimates, votes) if has_failed.any() else estimates
    elif method == "p913":
        estimates = estimate_mos(replace(votes, values=votes.values - statistics.biases[votes.subject_ids]))
    else:
        estimates = estimate_mos(votes)
    return MethodOutput(method, estimates, has_failed)


def _apply_screening(
    method: Method, votes: Votes, statistics: SubjectStatistics, has_failed: BoolArray, notes: list[str]
) -> MethodOutput:
    """Compute the MOS of the subjects who pass one of `SCREENING_METHODS`."""
    subject_columns: Mapping[str, NumericArray] = {}
    if method == "bt500":
        is_rejected, above_counts, below_counts = screening.screen_by_bt500(votes)
        subject_columns = {"above": above_counts, "below": below_counts}
        if np.median(votes.counts_by_stimulus) <= screening.BT500_MAX_UNSCREENABLE_COUNT:
            notes.append(_notes.note_too_few_votes_for_bt500(max_count=screening.BT500_MAX_UNSCREENABLE_COUNT))
    elif method == "correlation":
        rank_correlations = screening.compute_rank_correlations(votes)
        lower_correlations = np.minimum(statistics.correlations, rank_correlations)
        is_rejected = screening.screen_by_correlation(lower_correlations, ddof=1) | statistics.is_constant
        subject_columns = {"rank_correlation": rank_correlations}
    else:
        is_rejected = screening.screen_by_correlation(statistics.correlations, ddof=0) | statistics.is_constant

    is_rejected = is_rejected | has_failed
    if is_rejected.all():
        notes.append(_notes.note_all_subjects_rejected())
        is_rejected = has_failed
    estimates = estimate_mos(votes.exclude_subjects(is_rejected))
    return MethodOutput(method, replace(estimates, subject_columns=subject_columns), is_rejected)


def _apply_default_method(
    votes: Votes, statistics: SubjectStatistics, has_failed: BoolArray, notes: list[str]
) -> MethodOutput:
    """Reject the constant and the reversed subjects, and fit the hierarchical model if the other votes allow it."""
    is_rejected = statistics.is_constant | statistics.is_reversed | has_failed
    if is_rejected.all():
        is_rejected = has_failed

    retained_votes = votes.exclude_subjects(is_rejected)
    model_votes = retained_votes.drop_unused_ids()
    method: Method = "auto" if can_fit_subject_model(model_votes) else "mos"
    if method == "auto":
        estimates = estimate_hierarchical(model_votes, notes)
    else:
        notes.append(_notes.note_plain_mos(has_subjects=votes.has_subjects))
        estimates = estimate_mos(model_votes)
    if not is_rejected.any():
        return MethodOutput(method, estimates, is_rejected)

    estimates = _expand_estimates(estimates, retained_votes)
    is_scored = estimates.vote_counts > 0
    if not is_scored.all():
        fallback_scores = _compute_unreversed_mos(votes, statistics.is_reversed)
        estimates = replace(estimates, scores=np.where(is_scored, estimates.scores, fallback_scores))
    return MethodOutput(method, estimates, is_rejected)


def _expand_estimates(estimates: ScoreEstimates, votes: Votes) -> ScoreEstimates:
    """Convert the `estimates` for ``votes.drop_unused_ids()`` to the IDs of `votes`."""
    is_scored = votes.counts_by_stimulus > 0
    has_votes = votes.counts_by_subject > 0
    return ScoreEstimates(
        scores=_expand_values(estimates.scores, is_scored),
        standard_errors=_expand_values(estimates.standard_errors, is_scored),
        degrees_of_freedom=_expand_values(estimates.degrees_of_freedom, is_scored),
        vote_counts=votes.counts_by_stimulus,
        subject_columns={name: _expand_values(values, has_votes) for name, values in estimates.subject_columns.items()},
    )


def _expand_values(values: NumericArray | BoolArray, is_present: BoolArray) -> FloatArray:
    """Scatter `values` to the true entries of `is_present`, with NaN elsewhere."""
    expanded = np.full(len(is_present), np.nan)
    expanded[is_present] = values
    return expanded


def _compute_unreversed_mos(votes: Votes, is_reversed: BoolArray) -> FloatArray:
    """Compute the MOS with the votes of the reversed subjects mirrored about the middle of the scale."""
    values = np.where(is_reversed[votes.subject_ids], sum(votes.scale) - votes.values, votes.values)
    return divide_or_nan(votes.sum_by_stimulus(values), votes.counts_by_stimulus)
