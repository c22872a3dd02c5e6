"""Paired comparisons: the scales of Thurstone and of Bradley and Terry, and just-objectionable differences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import build_natural_sort_key
from qoelab.core.messages import Option
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.validation import resolve_choice
from qoelab.scaling import _notes
from qoelab.scaling._algorithms.estimation import estimate_scale
from qoelab.scaling._algorithms.pairs import (
    JOD_PER_UNIT,
    compare_items,
    compute_centered_interval,
    find_separated_items,
    split_connected_trials,
)
from qoelab.scaling._algorithms.scale_model import ScaleModel, build_pair_signs, split_by_group
from qoelab.scaling._algorithms.screening import MIN_SCREENED_OBSERVER_COUNT, screen_observers
from qoelab.scaling._api.assembly import LabeledScale, build_scaling_fields, record_provenance
from qoelab.scaling._options import (
    DEFAULT_PRIOR,
    LINKS,
    PAIR_MODEL_LINKS,
    PRIORS,
    Estimator,
    FitOptions,
    Link,
    PairModel,
    Prior,
    ResponseOptions,
    Ties,
)
from qoelab.scaling._readers.pairs import PairTrials, read_pair_trials
from qoelab.scaling._readers.responses import has_adaptive_trials
from qoelab.scaling._results import Pairs

#: The items of a larger scale are not compared pairwise.
MAX_COMPARED_ITEM_COUNT = 100


def pairs(
    trials: TableSource,
    *,
    model: PairModel | None = None,
    items: str | Sequence[str] | None = None,
    content: str | None = None,
    reference: str | None = None,
    prior: Prior = DEFAULT_PRIOR,
    screen: bool = False,
    response: str | None = None,
    first: object = None,
    second: object = None,
    tie: Ties | None = None,
    subject: str | None = None,
    count: str | None = None,
    link: Link | None = None,
    estimator: Estimator = FitOptions.estimator,
    lapse: float | Literal["fit"] = FitOptions.lapse,
    position_bias: bool = FitOptions.position_bias,
    reduce_bias: bool = FitOptions.reduce_bias,
    bootstrap: int = FitOptions.bootstrap,
    diagnostics: int = FitOptions.diagnostics,
    seed: int = FitOptions.seed,
    jobs: int | None = FitOptions.jobs,
) -> Pairs:
    """Scale items from choices between two of them, separately for each content.

    Parameters
    ----------
    trials : path, DataFrame or Table
        The columns ``a``, ``b`` and a response; or ``winner`` and ``loser``; or ``a``, ``b``, ``wins_a``, ``wins_b``
        and optionally ``ties``.
    model : {"thurstone", "bradley-terry"}, optional
        The probit link, which is the default, or the logit link.
    items : list of str, optional
        The two columns of items, if they have other names. For items that span several columns, the stems of those,
        such as ``["type", "level"]``; or the columns of the first item and then those of the second.
    content : str, optional
        The column of contents; ``"none"`` pools them.
    reference : str, optional
        The item whose ``value`` and ``jod`` are 0. By default ``value`` is 0 for the first item in alphabetical order,
        and ``jod`` is relative to the mean of each scale.
    prior : {"none", "pwcmp"}, default "none"
        ``"pwcmp"`` applies the distance prior of that package, to reproduce its scales.
    screen : bool, default False
        Reject the observers whose choices are much less consistent with the others' scale than is typical.
    response : str, optional
        The column of responses: 1 for the first item, 0 for the second and 0.5 for a tie; or the chosen item's name.
    first, second, tie, subject, count
        As in `conjoint`.
    link, estimator, lapse, position_bias, reduce_bias, bootstrap, diagnostics, seed, jobs
        As in `conjoint`.

    Returns
    -------
    Pairs
        The scales, and the differences between their items.

    Examples
    --------
    >>> import pandas as pd
    >>> from qoelab import scaling
    >>> counts = pd.DataFrame({"a": ["source"], "b": ["encode"], "wins_a": [75], "wins_b": [25]})
    >>> scaling.pairs(counts, reference="source").scale[["item", "jod"]].round(2)
         item  jod
    0  encode -1.0
    1  source  0.0
    """
    response_options = ResponseOptions(
        response=response, first=first, second=second, tie=tie, subject=subject, count=count
    )
    fit_options = FitOptions(
        link=_resolve_link(model, link),
        estimator=estimator,
        lapse=lapse,
        position_bias=position_bias,
        reduce_bias=reduce_bias,
        bootstrap=bootstrap,
        diagnostics=diagnostics,
        seed=seed,
        jobs=jobs,
    ).normalize()

    notes: list[str] = []
    table = open_table(trials)
    fit_options = fit_options.resolve_estimator(has_adaptive_trials(table))
    prior = resolve_choice(prior, PRIORS, "prior")
    if prior == "pwcmp":
        fit_options.check_prior_support()
    pair_trials = read_pair_trials(table, items, content, response_options, notes)
    reference_item = None if reference is None else resolve_choice(str(reference), pair_trials.item_names, "item")
    screening = pd.DataFrame()
    if screen:
        screening = _screen_observers(pair_trials)
        pair_trials = _drop_subjects(pair_trials, screening["rejected"].to_numpy())
    scales = list(_estimate_scales(pair_trials, reference_item, fit_options, prior, notes))
    if not scales:
        raise InputError(
            f"{table.source}: no trial compares two different items. Check {format_list(pair_trials.item_columns)}."
        )
    fields = build_scaling_fields(scales, notes)
    intervals = np.vstack([_compute_relative_interval(scale, reference_item, notes) for scale in scales])
    jods = pd.DataFrame(intervals * JOD_PER_UNIT[fit_options.link], columns=["jod", "jod_low", "jod_high", "jod_se"])
    fields["scale"] = pd.concat([fields["scale"], jods], axis=1)
    differences = [
        compare_items(scale.estimate, scale.labels["content"].iloc[0], scale.labels["item"].tolist())
        for scale in scales
        if len(scale.labels) <= MAX_COMPARED_ITEM_COUNT
    ]
    arguments: dict[str, object] = {"items": items, "content": content, "reference": reference}
    arguments |= {"prior": None if prior == DEFAULT_PRIOR else prior, "screen": screen or None}
    return Pairs(
        **fields,
        differences=pd.concat(differences, ignore_index=True) if differences else pd.DataFrame(),
        reference=reference_item,
        prior=prior,
        screening=screening,
        notes=(*table.notes, *notes),
        origin=record_provenance("pairs", table, response_options, fit_options, **arguments),
    )


def _resolve_link(model: PairModel | None, link: Link | None) -> Link:
    if model is None:
        return link or FitOptions.link
    model_link = PAIR_MODEL_LINKS[resolve_choice(model, PAIR_MODEL_LINKS, "model")]
    if link is not None and resolve_choice(link, LINKS, "link") != model_link:
        raise InputError(t"{Option('model', model)} has the {model_link} link. Omit {Option('link')}.")
    return model_link


def _split_trials(trials: PairTrials) -> Iterator[tuple[str, list[IntArray]]]:
    """Yield each content with the trial indices of each of its connected groups of items."""
    trials_by_content = dict(zip(trials.content_names, split_by_group(trials.content_ids), strict=True))
    for content in sorted(trials_by_content, key=build_natural_sort_key):
        content_trials = trials_by_content[content]
        counted_trials = content_trials[trials.responses.weights[content_trials] > 0]
        yield content, split_connected_trials(trials.item_ids, counted_trials)


def _screen_observers(trials: PairTrials) -> pd.DataFrame:
    responses = trials.responses
    if len(responses.subject_names) < MIN_SCREENED_OBSERVER_COUNT:
        raise InputError(
            t"{responses.source}: {Option('screen')} needs {MIN_SCREENED_OBSERVER_COUNT} observers, and the table has "
            t"{len(responses.subject_names)}. Name their column with {Option('subject')}, or omit the screening."
        )
    models = (
        _build_model(trials, trial_indices, 0, FitOptions())
        for _, groups in _split_trials(trials)
        for trial_indices in groups
        if len(_list_items(trials, trial_indices)) > 1
    )
    return screen_observers(models, responses.subject_names)


def _drop_subjects(trials: PairTrials, is_rejected: BoolArray) -> PairTrials:
    """Give the trials of the rejected subjects the weight 0, and renumber the other subjects."""
    responses = trials.responses
    kept_responses = replace(
        responses,
        weights=np.where(is_rejected[responses.subject_ids], 0.0, responses.weights),
        subject_ids=(np.cumsum(~is_rejected) - 1)[responses.subject_ids],
        subject_names=list(compress(responses.subject_names, ~is_rejected)),
    )
    return replace(trials, responses=kept_responses)


def _estimate_scales(
    trials: PairTrials, reference: str | None, options: FitOptions, prior: Prior, notes: list[str]
) -> Iterator[LabeledScale]:
    """Yield a scale for each connected group of items in each content."""
    for content, groups in _split_trials(trials):
        group_items = [_list_items(trials, trial_indices) for trial_indices in groups]
        if len(groups) > 1:
            notes.append(_notes.note_disconnected_items(content=content, groups=group_items))
        for group_number, (trial_indices, item_names) in enumerate(zip(groups, group_items, strict=True), start=1):
            name = content if len(groups) == 1 else f"{content}, group {group_number}"
            if len(item_names) == 1:
                notes.append(_notes.note_uncompared_item(scale=name, item=item_names[0]))
                continue
            origin_index = item_names.index(reference) if reference in item_names else 0
            model = replace(_build_model(trials, trial_indices, origin_index, options), prior=prior)
            advice = t"Present the pairs in both orders, or omit {Option('position_bias')}."
            estimate = estimate_scale(model, item_names, average_observers=False, advice=advice)
            if estimate.pooled_fit.is_separated:
                notes += _collect_separation_notes(name, model, item_names)
            labels = {
                "content": pd.array([content] * len(item_names), "str"),
                "item": pd.array(item_names, "str"),
                "group": np.full(len(item_names), group_number),
            }
            yield LabeledScale(name, pd.DataFrame(labels, copy=False), estimate)


def _list_items(trials: PairTrials, trial_indices: IntArray) -> list[str]:
    item_counts = np.bincount(trials.item_ids[trial_indices].ravel())
    return [trials.item_names[item_id] for item_id in np.flatnonzero(item_counts)]


def _build_model(trials: PairTrials, trial_indices: IntArray, origin_index: int, options: FitOptions) -> ScaleModel:
    item_ids = trials.item_ids[trial_indices]
    is_present = np.bincount(item_ids.ravel()) > 0
    terms = (np.cumsum(is_present) - 1)[item_ids]
    is_origin = np.arange(is_present.sum()) == origin_index
    return ScaleModel(trials.responses.select_trials(trial_indices), terms, build_pair_signs(), is_origin, options)


def _collect_separation_notes(scale_name: str, model: ScaleModel, item_names: Sequence[str]) -> list[str]:
    unbeaten, winless = ([item_names[index] for index in indices] for indices in find_separated_items(model))
    if not (unbeaten or winless):
        return []
    return [_notes.note_separated_items(scale=scale_name, unbeaten=unbeaten, winless=winless)]


def _compute_relative_interval(scale: LabeledScale, reference: str | None, notes: list[str]) -> FloatArray:
    """Compute each value, its confidence limits and its SE relative to `reference`, or to the mean if that is None."""
    if reference is None:
        return compute_centered_interval(scale.estimate)
    if reference not in scale.labels["item"].to_numpy():
        notes.append(_notes.note_missing_reference(reference=reference, scales=[scale.name]))
        return np.full((len(scale.labels), 4), np.nan)
    columns = scale.estimate.summarize_values()
    return np.column_stack([columns["value"], columns["ci_low"], columns["ci_high"], columns["se"]])
