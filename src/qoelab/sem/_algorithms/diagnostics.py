"""Checks of a fit that lead to notes. `context` names the group or structure that was fitted."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from qoelab.core.notes import Note
from qoelab.sem import _notes
from qoelab.sem._algorithms.criteria import MAX_PARETO_K, Criteria
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.sampler import DEFAULT_RULE, Convergence, StoppingRule
from qoelab.sem._algorithms.structure import Structure, convert_to_correlation
from qoelab.sem._algorithms.study import Study

#: A wider interval of a standardised loading covers both weak and strong items.
_MAX_LOADING_INTERVAL_WIDTH = 0.6
#: Above these correlations, two constructs lack discriminant validity, and their paths trade off against each other.
_MAX_CONSTRUCT_CORRELATION = 0.9
_MAX_CAUSE_CORRELATION = 0.8
_MAX_UNRELIABLE_ROW_FRACTION = 0.05


def collect_fit_warnings(draws: Draws, loadings: pd.DataFrame, criteria: Criteria, context: str | None) -> list[Note]:
    """Collect the notes on unused categories, reversed items, and what the answers cannot determine."""
    return [
        *_check_category_use(draws.study, context),
        *_check_loading_signs(draws.structure, loadings, context),
        *_check_loading_precision(loadings, context),
        *_check_construct_correlations(draws, context),
        *check_loo_reliability(criteria, len(draws.study), context),
    ]


def check_convergence(
    convergence: Convergence, context: str | None = None, rule: StoppingRule = DEFAULT_RULE
) -> Iterator[Note]:
    """Yield a note if the chains have not converged."""
    if not rule.is_satisfied(convergence):
        yield _notes.note_not_converged(
            rhat=convergence.rhat, ess=convergence.ess, max_rhat=rule.max_rhat, min_ess=rule.min_ess, context=context
        )


def check_loo_reliability(criteria: Criteria, row_count: int, context: str | None) -> Iterator[Note]:
    """Yield a note if importance sampling fails for many of the rows."""
    if criteria.unreliable_rows > _MAX_UNRELIABLE_ROW_FRACTION * row_count:
        yield _notes.note_unreliable_loo(row_count=criteria.unreliable_rows, max_pareto_k=MAX_PARETO_K, context=context)


def _check_category_use(study: Study, context: str | None) -> Iterator[Note]:
    unused_categories = {}
    for item, codes in zip(study.items, study.answers, strict=True):
        unused_values = [value for index, value in enumerate(item.values) if not (codes == index).any()]
        if unused_values:
            unused_categories[item.name] = unused_values
    if unused_categories:
        yield _notes.note_unused_categories(categories=unused_categories, context=context)


def _check_loading_signs(structure: Structure, loadings: pd.DataFrame, context: str | None) -> Iterator[Note]:
    indicators = np.array(structure.items)[~structure.outcome_mask]
    indicator_loadings = loadings[loadings["item"].isin(indicators)]
    reversed_markers = {}
    reversed_items = []
    for construct, marker_index in zip(structure.constructs, structure.marker_indices, strict=False):
        construct_loadings = indicator_loadings[indicator_loadings["construct"] == construct]
        negative_items = construct_loadings["item"][construct_loadings["ci_high"] < 0].tolist()
        if 2 * len(negative_items) > len(construct_loadings):
            reversed_markers[construct] = structure.items[marker_index]
        else:
            reversed_items += negative_items
    if reversed_markers:
        yield _notes.note_reversed_markers(markers=reversed_markers, context=context)
    if reversed_items:
        yield _notes.note_reversed_items(items=reversed_items, context=context)


def _check_loading_precision(loadings: pd.DataFrame, context: str | None) -> Iterator[Note]:
    is_imprecise = loadings["ci_high"] - loadings["ci_low"] > _MAX_LOADING_INTERVAL_WIDTH
    if is_imprecise.any():
        yield _notes.note_imprecise_loadings(items=loadings["item"][is_imprecise].tolist(), context=context)


def _check_construct_correlations(draws: Draws, context: str | None) -> Iterator[Note]:
    structure = draws.structure
    correlations = convert_to_correlation(draws.within_covariance).mean(axis=0)
    paths = draws.standardise_effects(draws.paths)
    for first, second in itertools.combinations(range(structure.construct_count), 2):
        names = (structure.constructs[first], structure.constructs[second])
        correlation = float(correlations[first, second])
        if abs(correlation) > _MAX_CONSTRUCT_CORRELATION:
            yield _notes.note_collinear_constructs(correlations=[(*names, correlation)], context=context)
        if abs(correlation) <= _MAX_CAUSE_CORRELATION:
            continue
        for effect in np.flatnonzero(structure.path_mask[:, first] & structure.path_mask[:, second]):
            joint_effect = paths[:, effect, first] + np.sign(correlation) * paths[:, effect, second]
            yield _notes.note_collinear_causes(
                causes=names,
                effect=structure.constructs[effect],
                is_sum=correlation > 0,
                mean=float(joint_effect.mean()),
                sd=float(joint_effect.std()),
                context=context,
            )
