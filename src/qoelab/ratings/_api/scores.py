"""Scores with confidence intervals for each stimulus."""

from typing import get_args

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.stats.inference import Z_CRITICAL_VALUE, compute_t_critical_value
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.scales import Scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.estimates import ScoreEstimates, compute_confidence_bounds
from qoelab.ratings._api.panels import score_labs, score_panel
from qoelab.ratings._options import DEFAULT_METHOD, ColumnNames, Interval, Method, VoteOptions
from qoelab.ratings._readers.factors import find_curve_axes
from qoelab.ratings._readers.labs import Labs, find_lab_column, has_common_stimuli, read_labs
from qoelab.ratings._readers.rows import VoteSource, open_vote_table
from qoelab.ratings._readers.votes import RatingData, read_votes
from qoelab.ratings._results import Scores

_METHODS: tuple[Method, ...] = get_args(Method.__value__)
_INTERVALS: tuple[Interval, ...] = get_args(Interval.__value__)
#: A quarter of a point on a five-point scale.
_DEFAULT_RELATIVE_PRECISION = 1 / 16
_MIN_PRECISION = 1e-6


def scores(
    votes: VoteSource,
    *,
    method: Method = DEFAULT_METHOD,
    interval: Interval | None = None,
    score: ColumnNames | None = None,
    stimulus: ColumnNames | None = None,
    subject: str | None = None,
    content: str | None = None,
    reference: str | None = None,
    scale: Scale | None = None,
    labels: Labels | None = None,
    anchor: str | None = None,
    gold: str | None = None,
    trap: str | None = None,
    response_time: str | None = None,
    min_response_time: float | None = None,
    lab: str | None = None,
    base_lab: str | None = None,
    against: str | None = None,
    series: str | None = None,
    precision: float | None = None,
) -> Scores:
    """Estimate each stimulus's score with a 95 % confidence interval, and each subject's bias and inconsistency.

    Parameters
    ----------
    votes : path, DataFrame, Table, list or array
        A table with a row per vote, per stimulus or per subject, or a tool's export. A list has one table per
        subject, and an array has the shape (stimuli, subjects).
    method : {"auto", "mos", "dmos", "bt500", "correlation", "pearson", "p913", "p910", "mushra"}, default "auto"
        ``auto`` is a subject model that is stable on sparse crowds. ``mos`` is the mean opinion score, and ``dmos``
        the differential one. The next three screen the subjects, and the two after them follow those ITU-T standards.
        ``mushra`` applies ITU-R BS.1534's post-screening, as ``auto`` does to a MUSHRA test.
    interval : {"t", "normal", "model"}, optional
        By default Student's t, but normal for ``p913`` and ``p910``. ``model`` is the second interval of ``p910``.
    score : str or list of str, optional
        The column of votes, or those of a wide table; ``*`` matches any text.
    stimulus : str or list of str, optional
        The column that identifies the stimulus, or several that do so together.
    subject, content : str, optional
        Their columns, if the names are unusual; or ``"none"``.
    reference : str, optional
        For ``dmos`` and ``mushra``: the column that flags the hidden references, their condition, or a word in their
        names.
    scale : (low, high), optional
        By default the narrowest standard scale that contains the votes.
    labels : list or dict, optional
        For votes in words: the words from low to high, or each word's value.
    anchor : str, optional
        The condition that is MUSHRA's mid-range anchor, if its name is not like ``anchor70``.
    gold, trap : str, optional
        A column with the expected answers to those trials, or with flags that say whether they were passed; or
        ``"none"``.
    response_time : str, optional
        The column by which subjects who answer too fast are rejected.
    min_response_time : float, optional
        The lowest accepted median of a subject, in that column's unit; by default a third of the typical one.
    lab : str, optional
        The column of the labs or tests to link through their common stimuli, or ``"none"``; by default ``lab`` or
        ``test``.
    base_lab : str, optional
        The lab whose scale the scores are on; by default the first.
    against, series : str, optional
        The columns to plot the scores against, and to draw a series for; by default the bit rate and the codec.
    precision : float, optional
        The half-width or the difference that a next study should resolve; by default a sixteenth of the scale.

    Returns
    -------
    Scores

    Examples
    --------
    >>> from qoelab import ratings
    >>> result = ratings.scores("examples/simulated_votes.csv")
    >>> len(result.stimuli), len(result.subjects), result.scale
    (28, 16, (1.0, 5.0))
    """
    method = resolve_choice(method, _METHODS, "method")
    resolved_interval = _resolve_interval(interval, method)
    _check_precision(precision)
    options = VoteOptions(
        score=score,
        stimulus=stimulus,
        subject=subject,
        content=content,
        scale=scale,
        labels=labels,
        reference=reference,
        anchor=anchor,
        gold=gold,
        trap=trap,
        response_time=response_time,
        min_response_time=min_response_time,
    )

    notes: list[str] = []
    data, labs = _read_lab_votes(open_vote_table(votes), options, lab, base_lab, notes)
    _check_votes(data, method)
    if labs is None:
        panel = score_panel(data, options, method, resolved_interval, notes)
    else:
        panel = score_labs(data, labs, options, method, resolved_interval, notes)
    if reference is not None and panel.method not in ("dmos", "mushra"):
        raise InputError(t"{Option('reference')} requires {Option('method', 'dmos')}, or MUSHRA scores. Omit it.")

    stimuli = _build_stimulus_table(data, panel.estimates, method, resolved_interval, notes)
    return Scores(
        stimuli=stimuli,
        subjects=panel.subjects,
        labs=panel.labs,
        method=panel.method,
        interval=resolved_interval,
        precision=precision or _DEFAULT_RELATIVE_PRECISION * data.votes.scale_width,
        votes=panel.votes,
        is_rejected=panel.is_rejected,
        reference_ids=panel.reference_ids,
        condition_column=panel.condition_column if panel.condition_column in stimuli else None,
        curve_axes=find_curve_axes(data, stimuli, against, series, content),
        layout=data.layout,
        scale=data.votes.scale,
        notes=(*data.table.notes, *notes),
        origin=Provenance.from_call(
            "ratings.scores",
            data.table.source,
            data.table.paths,
            method=method,
            interval=interval,
            **vars(options),
            lab=lab,
            base_lab=base_lab,
            against=against,
            series=series,
            precision=precision,
        ),
    )


def _resolve_interval(interval: Interval | None, method: Method) -> Interval:
    if interval is None:
        return "normal" if method in ("p913", "p910") else "t"
    interval = resolve_choice(interval, _INTERVALS, "interval")
    if interval == "model" and method != "p910":
        raise InputError(t"{Option('interval', 'model')} requires {Option('method', 'p910')}. Choose t or normal.")
    return interval


def _check_precision(precision: float | None) -> None:
    if precision is not None and not _MIN_PRECISION < precision < np.inf:
        raise InputError(
            t"{Option('precision')} must be a positive distance on the scale, such as 0.25, not {precision}."
        )


def _check_votes(data: RatingData, method: Method) -> None:
    votes = data.votes
    if votes.has_subjects:
        return
    if 1 < votes.stimulus_count == len(votes):
        raise InputError(
            f"{data.table.source} has one value for each stimulus, so there is nothing to average. Give the individual "
            "votes; validation and model fitting take means as they are."
        )
    if method not in ("auto", "mos"):
        raise InputError(
            t"{data.table.source}: {Option('method', method)} needs the subject of each vote. Set {Option('subject')} "
            t"to their column."
        )


def _read_lab_votes(
    table: Table, options: VoteOptions, lab: str | None, base_lab: str | None, notes: list[str]
) -> tuple[RatingData, Labs | None]:
    """Read the votes, and their labs if `lab` names a column or an inferred one has common stimuli to link."""
    lab_column = find_lab_column(table, lab, options)
    if lab_column is not None:
        lab_notes: list[str] = []
        data = read_votes(table, options, lab_notes, lab_column=lab_column)
        labs = read_labs(data, lab_column, base_lab)
        if lab is not None or has_common_stimuli(data, labs):
            notes += lab_notes
            return data, labs
        notes.append(_notes.note_unlinked_labs(column=lab_column))
    elif base_lab is not None:
        raise InputError(t"{table.source}: {Option('base_lab')} needs a column of labs. Set {Option('lab')} to it.")
    return read_votes(table, options, notes), None


def _build_stimulus_table(
    data: RatingData, estimates: ScoreEstimates, method: Method, interval: Interval, notes: list[str]
) -> pd.DataFrame:
    """Append the scores and their confidence intervals to the columns that describe the stimuli."""
    critical_values = compute_t_critical_value(estimates.degrees_of_freedom) if interval == "t" else Z_CRITICAL_VALUE
    half_widths = estimates.standard_errors * critical_values
    low, high = data.votes.scale
    is_default = method == "auto"
    has_votes = estimates.vote_counts > 0
    if single_subject_count := int(np.sum(np.isnan(half_widths) & has_votes)):
        notes.append(_notes.note_single_subject_stimuli(stimulus_count=single_subject_count, spans_scale=is_default))
    if method != "dmos" and not has_votes.all():
        unrated_stimuli = data.stimuli["stimulus"][~has_votes].tolist()
        notes.append(_notes.note_only_rejected_subjects(stimuli=unrated_stimuli, has_score=is_default))
    if is_default:
        spanning_half_widths = np.maximum(estimates.scores - low, high - estimates.scores)
        half_widths = np.where(np.isnan(half_widths), spanning_half_widths, half_widths)

    limits = (low, high + data.votes.scale_width) if method == "dmos" else (low, high)
    lower_bounds, upper_bounds = compute_confidence_bounds(estimates.scores, half_widths, limits)
    columns = {
        "score": estimates.scores,
        "ci_low": lower_bounds,
        "ci_high": upper_bounds,
        "ci": half_widths,
        "n": estimates.vote_counts,
        "mos": data.votes.mos,
        "sd": data.votes.sd,
    }
    result_names = set(map(normalize_name, columns))
    descriptors = {
        name: data.stimuli[name] for name in data.stimuli.columns if normalize_name(name) not in result_names
    }
    return pd.DataFrame({**descriptors, **columns})
