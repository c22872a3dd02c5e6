"""Differential mean opinion scores (DMOS) against hidden references."""

from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.estimates import ScoreEstimates, estimate_mos
from qoelab.ratings._algorithms.groups import divide_or_nan
from qoelab.ratings._algorithms.votes import Votes


def compute_differential_votes(votes: Votes, reference_ids: IntArray) -> Votes:
    """Subtract each subject's vote on the reference from their vote on a stimulus, and add the top of the scale.

    `reference_ids` has the reference of each stimulus, or -1. Repeats are averaged, and a vote whose subject did not
    rate the reference is dropped.
    """
    cells = votes.compute_cells()
    cell_keys = cells.stimulus_ids.astype(np.int64) * votes.subject_count + cells.subject_ids
    reference_keys = reference_ids[cells.stimulus_ids] * votes.subject_count + cells.subject_ids
    key_order = np.argsort(cell_keys)
    sorted_indices = np.searchsorted(cell_keys, reference_keys, sorter=key_order)
    reference_cells = key_order[np.minimum(sorted_indices, len(cells) - 1)]
    is_paired = cell_keys[reference_cells] == reference_keys
    differences = cells.means - cells.means[reference_cells]
    return replace(
        votes,
        stimulus_ids=cells.stimulus_ids[is_paired],
        subject_ids=cells.subject_ids[is_paired],
        values=differences[is_paired] + votes.scale[1],
    )


def find_test_stimuli(reference_ids: IntArray) -> BoolArray:
    """Find the stimuli that have a reference other than themselves."""
    is_test: BoolArray = (reference_ids >= 0) & (reference_ids != np.arange(len(reference_ids)))
    return is_test


def find_unpaired_stimuli(votes: Votes, differential_votes: Votes, reference_ids: IntArray) -> BoolArray:
    """Find the test stimuli for which fewer than two subjects, or fewer than half, also rated the reference."""
    rater_counts = np.bincount(votes.compute_cells().stimulus_ids, minlength=votes.stimulus_count)
    pair_counts = differential_votes.counts_by_stimulus
    return find_test_stimuli(reference_ids) & ((pair_counts < 2) | (2 * pair_counts < rater_counts))


def estimate_dmos(votes: Votes, reference_ids: IntArray, notes: list[str]) -> ScoreEstimates:
    """Average the differential votes, or subtract the two MOS where too few subjects rated the reference."""
    is_test = find_test_stimuli(reference_ids)
    if 2 * np.sum((votes.mos > votes.mos[reference_ids])[is_test]) > is_test.sum():
        notes.append(_notes.note_low_references())

    differential_votes = compute_differential_votes(votes, reference_ids)
    paired = estimate_mos(differential_votes)
    is_unpaired = find_unpaired_stimuli(votes, differential_votes, reference_ids)
    if not is_unpaired.any():
        return paired
    notes.append(_notes.note_unpaired_dmos(stimulus_count=int(is_unpaired.sum())))
    unpaired = _estimate_unpaired_dmos(votes, reference_ids)
    return ScoreEstimates(
        scores=np.where(is_unpaired, unpaired.scores, paired.scores),
        standard_errors=np.where(is_unpaired, unpaired.standard_errors, paired.standard_errors),
        degrees_of_freedom=np.where(is_unpaired, unpaired.degrees_of_freedom, paired.degrees_of_freedom),
        vote_counts=np.where(is_unpaired, unpaired.vote_counts, paired.vote_counts),
    )


def _estimate_unpaired_dmos(votes: Votes, reference_ids: IntArray) -> ScoreEstimates:
    """Subtract the MOS of the reference, with Welch's standard error and degrees of freedom."""
    mos_errors, mos_degrees = votes.compute_mos_errors()
    variances = mos_errors**2 + mos_errors[reference_ids] ** 2
    welch_terms = divide_or_nan(mos_errors**4, mos_degrees)
    degrees_of_freedom = divide_or_nan(variances**2, welch_terms + welch_terms[reference_ids])
    return ScoreEstimates(
        scores=votes.mos - votes.mos[reference_ids] + votes.scale[1],
        standard_errors=np.sqrt(variances),
        degrees_of_freedom=np.nan_to_num(degrees_of_freedom, nan=1),
        vote_counts=votes.counts_by_stimulus,
    )
