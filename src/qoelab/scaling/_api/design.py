"""Randomized, balanced lists of trials, and the number of trials that a precision requires."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_number_range, check_seed, resolve_choice, resolve_levels
from qoelab.scaling._algorithms.design import (
    PlannedScale,
    enumerate_comparisons,
    order_in_rounds,
    schedule_partial_repeats,
    schedule_trials,
)
from qoelab.scaling._options import DEFAULT_SPANS, STIMULI_PER_TRIAL, DesignKind, Levels, expand_by_dimension
from qoelab.scaling._results import Design

MAX_TRIAL_COUNT = 2_000_000

_MAX_SPAN = 50


def design(
    levels: Levels | Mapping[str, Levels],
    *,
    kind: DesignKind | None = None,
    repeats: int | None = None,
    precision: float | None = None,
    span: float | Mapping[str, float] | None = None,
    subjects: int = 1,
    seed: int = 0,
) -> Design:
    """List every comparison once in each repeat, in random order and with balanced positions.

    Parameters
    ----------
    levels : int, list, or dict of them
        A number of levels, or the levels from low to high; for conjoint measurement, by dimension.
    kind : {"conjoint", "pairs", "triads", "quadruples"}, optional
        By default conjoint for several dimensions, and pairs for one.
    repeats : int, optional
        The number of repeats for each subject; by default one, or as many trials as `precision` requires.
    precision : float, optional
        The required half-width of the widest 95 % confidence interval, in units of the decision noise.
    span : float or dict, optional
        The expected top value of each scale, in those units; by default 3 for conjoint, 2 for pairs and otherwise 6.
    subjects : int, default 1
        The number of subjects. Each gets a different order.
    seed : int, default 0
        The seed of the orders.

    Returns
    -------
    Design
        The trials and their expected precision.

    Examples
    --------
    >>> from qoelab import scaling
    >>> trials = scaling.design(5, kind="triads", repeats=2).trials
    >>> len(trials), trials.columns.tolist()
    (20, ['subject', 'repeat', 'trial', 's1', 's2', 's3', 'resp'])
    """
    check_seed(seed)
    check_integer_range(subjects, "subjects", 1, 100_000)
    if precision is not None:
        check_number_range(precision, "precision", 1e-6, 1e6)
    level_options = levels if isinstance(levels, Mapping) else {"level": levels}
    dimension_levels = {name: resolve_levels(option, "levels") for name, option in level_options.items()}
    level_counts = [len(values) for values in dimension_levels.values()]
    kind = _resolve_kind(kind, level_counts)
    spans = _resolve_spans(span, list(dimension_levels), kind)

    _check_trial_count(math.comb(math.prod(level_counts), STIMULI_PER_TRIAL[kind]))
    comparisons = enumerate_comparisons(math.prod(level_counts), STIMULI_PER_TRIAL[kind])
    rng = np.random.default_rng(seed)
    if precision is not None:
        comparisons = order_in_rounds(comparisons, rng)
    plan = PlannedScale.from_spans(comparisons, level_counts, list(spans.values()))
    required_per_subject = None if precision is None else math.ceil(plan.count_required_trials(precision) / subjects)
    if repeats is None and required_per_subject is not None:
        trials_per_subject = required_per_subject
        _check_trial_count(trials_per_subject * subjects)
        stimuli = schedule_partial_repeats(comparisons, subjects, trials_per_subject, rng)
    else:
        repeat_count = 1 if repeats is None else repeats
        check_integer_range(repeat_count, "repeats", 1, 10**15)
        trials_per_subject = len(comparisons) * repeat_count
        _check_trial_count(trials_per_subject * subjects)
        stimuli = schedule_trials(comparisons, subjects, repeat_count, rng)

    arguments = {"kind": kind, "repeats": repeats, "precision": precision, "span": span, "subjects": subjects}
    return Design(
        trials=_tabulate_trials(stimuli, dimension_levels, kind, len(comparisons), trials_per_subject),
        kind=kind,
        repeats=math.ceil(trials_per_subject / len(comparisons)),
        is_complete=trials_per_subject % len(comparisons) == 0,
        subjects=subjects,
        half_width=plan.compute_max_half_width(len(stimuli)),
        precision=precision,
        trials_needed=required_per_subject and required_per_subject * subjects,
        spans=spans,
        origin=Provenance.from_call("scaling.design", levels, (), **arguments, seed=seed),
    )


def _resolve_kind(kind: DesignKind | None, level_counts: list[int]) -> DesignKind:
    has_several_dimensions = len(level_counts) > 1
    default_kind = "conjoint" if has_several_dimensions else "pairs"
    kind = resolve_choice(kind or default_kind, STIMULI_PER_TRIAL, "kind of design")
    if min(level_counts, default=0) < 2:
        raise InputError(t"Each dimension needs two levels or more. Change {Option('levels')}.")
    if (kind == "conjoint") != has_several_dimensions:
        raise InputError(
            t"A conjoint design has two dimensions or more, and the others have one. Change {Option('levels')}."
        )
    return kind


def _resolve_spans(
    span: float | Mapping[str, float] | None, dimensions: list[str], kind: DesignKind
) -> dict[str, float]:
    spans = {}
    for dimension, value in expand_by_dimension(span, dimensions, "span").items():
        spans[dimension] = DEFAULT_SPANS[kind] if value is None else value
        check_number_range(spans[dimension], "span", -_MAX_SPAN, _MAX_SPAN)
    return spans


def _check_trial_count(trial_count: int) -> None:
    if trial_count > MAX_TRIAL_COUNT:
        raise InputError(
            f"That takes {trial_count:,} trials, and a list may have {MAX_TRIAL_COUNT:,}. Ask for fewer levels or "
            "repeats, or for less precision."
        )


def _tabulate_trials(
    stimuli: IntArray,
    dimension_levels: Mapping[str, list[object]],
    kind: DesignKind,
    comparison_count: int,
    trials_per_subject: int,
) -> pd.DataFrame:
    """Lay out the trials as the scaling function of `kind` reads them, with an empty response column."""
    subject_indices, trial_indices = np.divmod(np.arange(len(stimuli)), trials_per_subject)
    table = pd.DataFrame(
        {"subject": subject_indices + 1, "repeat": trial_indices // comparison_count + 1, "trial": trial_indices + 1}
    )
    level_indices = np.unravel_index(stimuli, [len(levels) for levels in dimension_levels.values()])
    for (dimension, levels), indices in zip(dimension_levels.items(), level_indices, strict=True):
        if kind == "conjoint":
            columns = [f"{dimension}_1", f"{dimension}_2"]
        elif kind == "pairs":
            columns = ["a", "b"]
        else:
            columns = [f"s{number}" for number in range(1, STIMULI_PER_TRIAL[kind] + 1)]
        table[columns] = np.array(levels)[indices]
    table["a_chosen" if kind == "pairs" else "resp"] = np.nan
    return table
