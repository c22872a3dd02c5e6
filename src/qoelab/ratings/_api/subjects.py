"""The screening of subjects, and the notes about them, that all analyses of votes share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from qoelab.core.arrays import BoolArray, NumericArray, ObjectArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.tables.scales import format_scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_number_range
from qoelab.ratings import _notes
from qoelab.ratings._algorithms import controls
from qoelab.ratings._algorithms.screening import compute_subject_statistics
from qoelab.ratings._options import Method, VoteOptions
from qoelab.ratings._readers.controls import (
    MUSHRA_SCALE,
    MushraTrials,
    is_declared_mushra,
    read_check_outcomes,
    read_mushra_trials,
    read_response_times,
)
from qoelab.ratings._readers.votes import RatingData, read_votes, select_votes


@dataclass(frozen=True, eq=False)
class Screening:
    """The subjects who failed a control, and the columns that the controls add to the table of subjects."""

    is_rejected: BoolArray
    subject_columns: Mapping[str, NumericArray | ObjectArray] = field(default_factory=dict)
    mushra: MushraTrials | None = None


def select_subject_names(data: RatingData, is_selected: BoolArray) -> list[str]:
    """Return the names of the subjects for which `is_selected` is true."""
    return list(compress(data.subject_names, is_selected)) if is_selected.any() else []


def collect_reversal_notes(data: RatingData) -> list[str]:
    """Name the subjects who reversed the scale, for a test that includes them.

    Excluding subjects for disagreeing with the result would invalidate the p-values.
    """
    subjects = select_subject_names(data, compute_subject_statistics(data.votes).is_reversed)
    return [_notes.note_reversed_subjects(subjects=subjects, are_rejected=False)] if subjects else []


def screen_subjects(data: RatingData, options: VoteOptions, method: Method, notes: list[str]) -> Screening:
    """Apply the controls that `options` names. The methods ``auto`` and ``mushra`` also apply those they recognize."""
    if options.min_response_time is not None:
        check_number_range(options.min_response_time, "min_response_time", 0, np.inf)
    has_time_limit = options.response_time is not None or options.min_response_time is not None
    subject_count = data.votes.subject_count
    if not data.votes.has_subjects:
        if has_time_limit or options.gold or options.trap:
            raise InputError(t"{data.table.source}: screening needs the subject of each vote. Set {Option('subject')}.")
        return Screening(np.zeros(subject_count, dtype=bool))

    failures = {}
    if method not in ("auto", "mushra"):
        options = replace(options, gold=options.gold or "none", trap=options.trap or "none")
    for outcomes in read_check_outcomes(data, options):
        failures[outcomes.kind] = controls.screen_by_failures(outcomes.subject_ids, outcomes.is_failed, subject_count)
    if has_time_limit:
        response_times = read_response_times(data, options.response_time)
        failures["response time"] = controls.screen_by_response_time(
            data.votes.subject_ids, response_times, subject_count, options.min_response_time
        )
    mushra = _read_mushra_test(data, options, method, notes)
    columns: dict[str, NumericArray | ObjectArray] = {}
    if mushra is not None:
        trials = mushra.trials
        outcome = controls.screen_by_bs1534(
            trials.subject_ids, mushra.item_ids, trials.values, mushra.is_reference, mushra.is_mid_anchor, subject_count
        )
        failures |= {"hidden reference": outcome.fails_reference, "mid-range anchor": outcome.fails_anchor}
        columns = {"reference_below_90": outcome.low_reference_counts, "anchor_above_90": outcome.high_anchor_counts}

    reasons = _assign_reasons(data, failures, notes)
    if failures:
        columns["reason"] = reasons
    return Screening(reasons != "", columns, mushra)


def _read_mushra_test(data: RatingData, options: VoteOptions, method: Method, notes: list[str]) -> MushraTrials | None:
    """Read the controls of a MUSHRA test, if `method` says that it is one or, under ``auto``, the table shows it."""
    is_required = method == "mushra" or options.anchor is not None
    has_mushra_scale = data.votes.scale == MUSHRA_SCALE
    if not is_required and not (method == "auto" and has_mushra_scale):
        return None
    if not has_mushra_scale:
        raise InputError(
            t"{data.table.source}: MUSHRA scores run from 0 to 100, and these are on the scale "
            t"{format_scale(data.votes.scale)}. Choose another {Option('method')}."
        )
    mushra = read_mushra_trials(data, options)
    is_declared = is_required or options.reference is not None or is_declared_mushra(data.table)
    if mushra is None:
        if is_required or options.reference is not None:
            raise InputError(
                t"{data.table.source}: no stimulus is marked as a hidden reference. Add a column is_reference, or set "
                t"{Option('reference')} to the condition or the word that marks them."
            )
        if is_declared:
            notes.append(_notes.note_mushra_without_reference())
        return None
    # Tests of single stimuli also have hidden references, but no anchors, and nobody is told to find and rate them 100.
    has_top_references = np.median(mushra.trials.values[mushra.is_reference]) == MUSHRA_SCALE[1]
    return mushra if is_declared or mushra.has_anchor or has_top_references else None


def _assign_reasons(data: RatingData, failures: Mapping[str, BoolArray], notes: list[str]) -> ObjectArray:
    """Return the first check that each subject failed, or an empty string. If all subjects failed, none is rejected."""
    reasons = np.full(data.votes.subject_count, "", dtype=object)
    for check, is_failed in reversed(list(failures.items())):
        reasons[is_failed] = check
    if (reasons != "").all():
        notes.append(_notes.note_all_subjects_rejected())
        return np.full_like(reasons, "")
    for check in failures:
        if subjects := select_subject_names(data, reasons == check):
            notes.append(_notes.note_failed_check(subjects=subjects, check=check))
    return reasons


def drop_screened_subjects(data: RatingData, options: VoteOptions, notes: list[str]) -> RatingData:
    """Drop the subjects who fail the controls. These do not depend on the effects under test, so p-values hold."""
    is_rejected = screen_subjects(data, options, "auto", notes).is_rejected
    return select_votes(data, ~is_rejected[data.votes.subject_ids]) if is_rejected.any() else data


def read_screened_votes(table: Table, options: VoteOptions, notes: list[str]) -> RatingData:
    """Read the votes of `table`, without those of the subjects who fail the controls."""
    return drop_screened_subjects(read_votes(table, options, notes), options, notes)
