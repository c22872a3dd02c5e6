"""The effects of a study's factors on its votes."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.stats.groups import subtract_group_means
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.scales import Scale
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_integer_range, resolve_choice
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.mixed_model.design import (
    FixedDesign,
    build_fixed_design,
    build_random_intercepts,
    build_random_slopes,
)
from qoelab.ratings._algorithms.mixed_model.inference import FactorialAnalysis, analyze_factors
from qoelab.ratings._api.effect_tables import EffectTables, parse_contrast
from qoelab.ratings._api.subjects import collect_reversal_notes, drop_screened_subjects
from qoelab.ratings._options import DEFAULT_ADJUSTMENT, DEFAULT_INTERACTIONS, Adjustment, ColumnNames, VoteOptions
from qoelab.ratings._readers.factors import read_covariate, read_factor, read_random_groups
from qoelab.ratings._readers.rows import VoteSource, open_vote_table
from qoelab.ratings._readers.votes import RatingData, read_votes
from qoelab.ratings._results import Effects

MAX_FACTOR_COUNT = 8

_ADJUSTMENTS: tuple[Adjustment, ...] = get_args(Adjustment.__value__)
_ZERO_RESIDUAL_RANGE = 1e-9


def effects(
    votes: VoteSource,
    *,
    factors: ColumnNames | None = None,
    covariates: ColumnNames | None = None,
    contrasts: ColumnNames | None = None,
    adjust: Adjustment = DEFAULT_ADJUSTMENT,
    interactions: int = DEFAULT_INTERACTIONS,
    random_slopes: bool = True,
    screen: bool = True,
    score: ColumnNames | None = None,
    stimulus: ColumnNames | None = None,
    subject: str | None = None,
    content: str | None = None,
    scale: Scale | None = None,
    labels: Labels | None = None,
    reference: str | None = None,
    anchor: str | None = None,
    gold: str | None = None,
    trap: str | None = None,
    response_time: str | None = None,
    min_response_time: float | None = None,
) -> Effects:
    """Test each factor and interaction in a linear mixed model, with subject and content as random effects.

    Parameters
    ----------
    votes : path, DataFrame, Table or list
        As in `scores`.
    factors : str or list of str
        Columns whose values are levels, such as the codec and the delay.
    covariates : str or list of str, optional
        Numeric columns that get a slope, such as the logarithm of the bit rate. Means are given at their means.
    contrasts : str or list of str, optional
        The effects whose levels are compared in pairs: ``"codec"``, the combinations ``"codec:delay"``, or
        ``"codec|delay"`` for the codecs within each delay.
    adjust : {"tukey", "holm", "none"}, default "tukey"
        The correction of the contrasts' p-values. Tukey's also widens their confidence intervals.
    interactions : int, default 2
        The largest number of factors and covariates in one term; 1 gives only main effects.
    random_slopes : bool, default True
        Whether each subject and each content has its own slope for each covariate.
    screen : bool, default True
        Whether to drop the subjects who fail gold or trap trials, the time limit, or MUSHRA's post-screening.
    score, stimulus, subject, content, scale, labels : optional
        As in `scores`.
    reference, anchor, gold, trap, response_time, min_response_time : optional
        As in `scores`.

    Returns
    -------
    Effects

    Examples
    --------
    >>> from qoelab import ratings
    >>> result = ratings.effects("examples/simulated_votes.csv", factors="codec,bitrate_kbps", contrasts="codec")
    >>> result.effects["effect"].tolist()
    ['codec', 'bitrate_kbps', 'codec:bitrate_kbps']
    """
    check_integer_range(interactions, "interactions", 1, MAX_FACTOR_COUNT)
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
    table = open_vote_table(votes)
    adjust = resolve_choice(adjust, _ADJUSTMENTS, "adjustment")
    factor_columns, covariate_columns = _resolve_predictors(table, factors, covariates)
    requests = [parse_contrast(table, text, factor_columns, interactions) for text in parse_name_list(contrasts or ())]

    notes: list[str] = []
    data = read_votes(table, options, notes, [*factor_columns, *covariate_columns])
    if screen:
        data = drop_screened_subjects(data, options, notes)
    factors_by_name = {column: read_factor(data, column) for column in factor_columns}
    covariates_by_name = {column: read_covariate(data, column) for column in covariate_columns}
    design = build_fixed_design(
        {name: factor.level_ids for name, factor in factors_by_name.items()},
        interactions,
        {name: covariate.values for name, covariate in covariates_by_name.items()},
    )
    _check_residual_variation(data, design)
    group_ids = read_random_groups(data, content, factor_columns)
    random_terms = build_random_intercepts(group_ids, design)
    if random_slopes:
        random_terms += build_random_slopes(group_ids, design)
    analysis = analyze_factors(data.votes.values, design, group_ids, random_terms)

    tables = EffectTables(analysis, design, factors_by_name, covariates_by_name, data.votes.scale)
    group_sizes = {grouping: int(ids.max()) + 1 for grouping, ids in group_ids.items() if ids.any()}
    notes += _collect_model_notes(analysis, design, group_sizes)
    if subject is None and not data.votes.has_subjects:
        notes.append(_notes.note_no_subject_column())
    return Effects(
        effects=tables.build_tests(),
        variances=tables.build_variances(),
        term_means=tables.build_means(),
        slopes=tables.build_slopes(),
        contrasts=tables.build_contrasts(requests, adjust),
        slope_contrasts=tables.build_slope_contrasts(requests, adjust),
        adjustment=adjust,
        covariate_means={name: covariate.mean for name, covariate in covariates_by_name.items()},
        has_random_slopes=random_slopes,
        random_group_sizes=group_sizes,
        layout=data.layout,
        scale=data.votes.scale,
        notes=(*data.table.notes, *collect_reversal_notes(data), *notes),
        origin=Provenance.from_call(
            "ratings.effects",
            table.source,
            table.paths,
            factors=factor_columns,
            covariates=covariates,
            contrasts=contrasts,
            adjust=adjust,
            interactions=interactions,
            random_slopes=random_slopes,
            screen=screen,
            **vars(options),
        ),
    )


def _resolve_predictors(
    table: Table, factors: ColumnNames | None, covariates: ColumnNames | None
) -> tuple[list[str], list[str]]:
    """Resolve the columns of the factors and of the covariates."""
    factor_columns, covariate_columns = (
        list(dict.fromkeys(table.resolve_column(name) for name in parse_name_list(names or ())))
        for names in (factors, covariates)
    )
    column_count = len(factor_columns) + len(covariate_columns)
    if not 1 <= column_count <= MAX_FACTOR_COUNT:
        raise InputError(
            t"{Option('factors')} and {Option('covariates')} must name 1 to {MAX_FACTOR_COUNT} columns, not "
            t"{column_count}."
        )
    if shared_columns := set(factor_columns).intersection(covariate_columns):
        raise InputError(
            t"{shared_columns.pop()!r} is in both {Option('factors')} and {Option('covariates')}. Remove it from one."
        )
    return factor_columns, covariate_columns


def _check_residual_variation(data: RatingData, design: FixedDesign) -> None:
    values = data.votes.values
    residuals = subtract_group_means(values, design.factor_cell_ids[design.cell_ids])
    if np.ptp(residuals) <= _ZERO_RESIDUAL_RANGE or len(values) <= design.basis.shape[1]:
        raise InputError(
            t"{data.table.source}: the votes do not vary within the combinations of {Option('factors')}, so nothing "
            t"can be tested."
        )


def _collect_model_notes(analysis: FactorialAnalysis, design: FixedDesign, group_sizes: Mapping[str, int]) -> list[str]:
    notes: list[str] = []
    if confounded_terms := [":".join(term.term) for term in analysis.terms if not term.numerator_degrees]:
        notes.append(_notes.note_confounded_effects(effects=confounded_terms))
    if not design.is_complete:
        notes.append(_notes.note_incomplete_design())
    if not analysis.is_exact:
        notes.append(_notes.note_estimated_traces())
    if not analysis.fit.has_converged:
        notes.append(_notes.note_not_converged())
    notes += [_notes.note_no_random_effect(grouping=name) for name in ("subject", "content") if name not in group_sizes]
    return notes
