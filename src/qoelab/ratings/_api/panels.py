"""Scoring the votes of one panel of subjects, and linking the panels of several labs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.notes import drop_notes
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.estimates import ScoreEstimates, estimate_mos
from qoelab.ratings._algorithms.groups import combine_ids
from qoelab.ratings._algorithms.linking import MIN_COMMON_COUNT, LabScores, Link, link_differential_scores, link_labs
from qoelab.ratings._algorithms.methods import MethodOutput, apply_method
from qoelab.ratings._algorithms.sample_size import estimate_vote_variation
from qoelab.ratings._algorithms.screening import SubjectStatistics, compute_subject_statistics
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._api.subjects import Screening, screen_subjects, select_subject_names
from qoelab.ratings._options import Interval, Method, VoteOptions
from qoelab.ratings._readers.labs import Labs, select_lab
from qoelab.ratings._readers.references import find_reference_ids
from qoelab.ratings._readers.votes import RatingData

#: Smaller changes of a score are rounding errors.
_NEGLIGIBLE_CLIPPING = 1e-6
#: The error variance of a link is that of the common stimuli, if they have enough votes to give it within about 10 %.
_MIN_POOLED_VOTE_COUNT = 200


@dataclass(frozen=True, eq=False)
class PanelScores:
    """The scores of one panel, or of several on a common scale."""

    method: Method  #: the one that was applied
    estimates: ScoreEstimates
    votes: Votes
    subjects: pd.DataFrame
    is_rejected: BoolArray
    reference_ids: IntArray | None = None
    condition_column: str | None = None  #: of a MUSHRA test
    labs: pd.DataFrame | None = None


def score_panel(
    data: RatingData, options: VoteOptions, method: Method, interval: Interval, notes: list[str]
) -> PanelScores:
    """Screen the subjects of `data`, and apply `method` to the votes of the others."""
    if data.votes.repeat_count:
        notes.append(_notes.note_repeated_votes(vote_count=data.votes.repeat_count))
    statistics = compute_subject_statistics(data.votes)
    screening = screen_subjects(data, options, method, notes)
    if method == "auto" and screening.mushra is not None:
        method = "mushra"
    if method == "auto":
        _check_scale_direction(data, statistics)
    reference_ids = find_reference_ids(data, options.content, options.reference, notes) if method == "dmos" else None
    output = apply_method(method, interval, data.votes, statistics, reference_ids, screening.is_rejected, notes)
    notes += _collect_subject_notes(data, statistics, output)
    return PanelScores(
        method=output.method,
        estimates=output.estimates,
        votes=data.votes,
        subjects=_build_subject_table(data, statistics, output, screening),
        is_rejected=output.is_rejected,
        reference_ids=reference_ids,
        condition_column=screening.mushra.condition_column if screening.mushra else None,
    )


def score_labs(
    data: RatingData, labs: Labs, options: VoteOptions, method: Method, interval: Interval, notes: list[str]
) -> PanelScores:
    """Score each lab by itself, and put the scores on the scale of the first."""
    lab_range = range(len(labs.names))
    panels = [score_panel(select_lab(data, labs, lab_id), options, method, interval, notes) for lab_id in lab_range]
    stimulus_ids = [np.unique(data.votes.stimulus_ids[labs.lab_ids == lab_id]) for lab_id in lab_range]
    is_common = np.bincount(np.concatenate(stimulus_ids)) > 1
    lab_scores = [
        _build_lab_scores(panel, ids, is_common[ids]) for panel, ids in zip(panels, stimulus_ids, strict=True)
    ]
    link = link_labs(lab_scores, data.votes.stimulus_count, shrink_gains=method != "mos")
    low, high = data.votes.scale
    reference_ids = None
    if method == "dmos":
        differential_scores = [
            replace(lab, estimates=panel.estimates, panel_variance=0.0)
            for lab, panel in zip(lab_scores, panels, strict=True)
        ]
        link = link_differential_scores(link, differential_scores, high)
        reference_ids = _merge_reference_ids(panels, stimulus_ids, data.votes.stimulus_count)
        high += data.votes.scale_width
    # Only the linked scores are reported, so the count of clipped scores is theirs.
    notes[:] = drop_notes(notes, "ratings.clipped_scores")
    scores = np.clip(link.estimates.scores, low, high)
    if clipped_count := int(np.sum(np.abs(scores - link.estimates.scores) > _NEGLIGIBLE_CLIPPING)):
        notes.append(_notes.note_clipped_scores(score_count=clipped_count))

    # Labs often number their subjects alike, so a subject is identified by the lab and the name.
    subject_ids = combine_ids(labs.lab_ids, data.votes.subject_ids).astype(np.int32)
    subject_tables = [panel.subjects.assign(lab=name) for panel, name in zip(panels, labs.names, strict=True)]
    return PanelScores(
        method=next((panel.method for panel in panels if panel.method != "mos"), "mos"),
        estimates=replace(link.estimates, scores=scores),
        votes=replace(data.votes, subject_ids=subject_ids, subject_count=int(subject_ids.max()) + 1),
        subjects=pd.concat(subject_tables, ignore_index=True),
        is_rejected=np.concatenate([panel.is_rejected for panel in panels]),
        reference_ids=reference_ids,
        condition_column=panels[0].condition_column,
        labs=_build_lab_table(labs, link),
    )


def _build_lab_scores(panel: PanelScores, stimulus_ids: IntArray, is_common: BoolArray) -> LabScores:
    """Collect the scores that the line is fitted to. For DMOS these are the MOS, whose errors are independent."""
    votes = panel.votes.exclude_subjects(panel.is_rejected)
    estimates = estimate_mos(votes) if panel.method == "dmos" else panel.estimates
    is_pooled = np.ones_like(is_common)
    if is_common.sum() >= MIN_COMMON_COUNT and votes.counts_by_stimulus[is_common].sum() >= _MIN_POOLED_VOTE_COUNT:
        is_pooled = is_common
    # The standard errors of these two methods do not include the panel's mean bias.
    if panel.method in ("p913", "p910") or not votes.has_subjects:
        return LabScores(stimulus_ids, estimates, 0.0, is_pooled)
    variation = estimate_vote_variation(votes.select_votes(is_pooled[votes.stimulus_ids]))
    bias_variance = float(np.nan_to_num(variation.vote_sd**2 - variation.difference_sd**2 / 2))
    return LabScores(stimulus_ids, estimates, bias_variance / int(np.sum(~panel.is_rejected)), is_pooled)


def _merge_reference_ids(panels: list[PanelScores], stimulus_ids: list[IntArray], stimulus_count: int) -> IntArray:
    """Convert the reference IDs of each panel to IDs among the stimuli of all labs."""
    reference_ids = np.full(stimulus_count, -1)
    for panel, ids in zip(panels, stimulus_ids, strict=True):
        if panel.reference_ids is not None:
            has_reference = panel.reference_ids >= 0
            reference_ids[ids[has_reference]] = ids[panel.reference_ids[has_reference]]
    return reference_ids


def _build_lab_table(labs: Labs, link: Link) -> pd.DataFrame:
    kinds = np.select([~link.is_connected, link.is_poor, ~link.has_gain], ["none", "poor", "offset"], "line").tolist()
    lines = {"gain": link.gains, "offset": link.offsets, "gain_se": link.gain_errors, "offset_se": link.offset_errors}
    return pd.DataFrame(
        {
            "lab": labs.names,
            **{name: np.where(link.is_connected, values, np.nan) for name, values in lines.items()},
            "common": link.common_counts,
            "correlation": link.correlations,
            "link": ["base", *kinds[1:]],
        }
    )


def _check_scale_direction(data: RatingData, statistics: SubjectStatistics) -> None:
    """Raise `InputError` if the subjects form two opposite groups, and neither is the majority."""
    reversed_count = int(statistics.is_reversed.sum())
    other_count = data.votes.subject_count - reversed_count - int(statistics.is_constant.sum())
    if reversed_count >= max(other_count, 2):
        raise InputError(
            t"{data.table.source}: {format_list(select_subject_names(data, statistics.is_reversed))} rank the stimuli "
            t"opposite to the other subjects, and the votes do not show which group reversed the scale. Correct that "
            t"group's votes, or set {Option('method', 'mos')} to average all votes as they are."
        )


def _build_subject_table(
    data: RatingData, statistics: SubjectStatistics, output: MethodOutput, screening: Screening
) -> pd.DataFrame:
    if not data.votes.has_subjects:
        return pd.DataFrame(columns=["subject", "bias", "inconsistency", "rejected", "constant", "reversed"])
    columns = {
        "bias": statistics.biases,
        "inconsistency": statistics.inconsistencies,
        "correlation": statistics.correlations,
        "constant": statistics.is_constant,
        "reversed": statistics.is_reversed,
        "rejected": output.is_rejected,
        "n": data.votes.counts_by_subject,
    }
    for name, values in output.estimates.subject_columns.items():
        columns[name] = np.where(np.isnan(values), columns.get(name, values), values)
    return pd.DataFrame({"subject": data.subject_names, **columns, **screening.subject_columns})


def _collect_subject_notes(data: RatingData, statistics: SubjectStatistics, output: MethodOutput) -> list[str]:
    notes: list[str] = []
    if constant_subjects := select_subject_names(data, statistics.is_constant):
        notes.append(_notes.note_constant_subjects(subjects=constant_subjects))
    for are_rejected in (True, False):
        if subjects := select_subject_names(data, statistics.is_reversed & (output.is_rejected == are_rejected)):
            notes.append(_notes.note_reversed_subjects(subjects=subjects, are_rejected=are_rejected))
    return notes
