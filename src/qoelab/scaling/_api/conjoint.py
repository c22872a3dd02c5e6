"""Maximum likelihood conjoint measurement: how several physical dimensions enter one judgement."""

from collections.abc import Mapping, Sequence
from typing import Literal

from qoelab.core.arrays import IntArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.scaling._algorithms.conjoint import ConjointModels
from qoelab.scaling._algorithms.curves import fit_curves
from qoelab.scaling._algorithms.estimation import estimate_scale
from qoelab.scaling._api.assembly import LabeledScale, build_scaling_fields, record_provenance
from qoelab.scaling._notes import note_constant_dimension
from qoelab.scaling._options import (
    CONJOINT_MODELS,
    DEFAULT_CONJOINT_MODEL,
    ConjointModel,
    Curve,
    Estimator,
    FitOptions,
    LevelOrder,
    Link,
    ResponseOptions,
    Ties,
    expand_by_dimension,
)
from qoelab.scaling._readers.columns import resolve_dimension_columns, resolve_response_column
from qoelab.scaling._readers.levels import read_levels
from qoelab.scaling._readers.responses import build_responses, drop_incomplete_rows, has_adaptive_trials, read_choices
from qoelab.scaling._results import Conjoint


def conjoint(
    trials: TableSource,
    *,
    model: ConjointModel = DEFAULT_CONJOINT_MODEL,
    judged: str | None = None,
    dimensions: str | Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    levels: LevelOrder | Mapping[str, LevelOrder] | None = None,
    curve: Curve | Mapping[str, Curve] | None = None,
    response: str | None = None,
    first: object = None,
    second: object = None,
    tie: Ties | None = None,
    subject: str | None = None,
    count: str | None = None,
    link: Link = FitOptions.link,
    estimator: Estimator = FitOptions.estimator,
    lapse: float | Literal["fit"] = FitOptions.lapse,
    position_bias: bool = FitOptions.position_bias,
    reduce_bias: bool = FitOptions.reduce_bias,
    bootstrap: int = FitOptions.bootstrap,
    diagnostics: int = FitOptions.diagnostics,
    seed: int = FitOptions.seed,
    jobs: int | None = FitOptions.jobs,
) -> Conjoint:
    """Scale two or more dimensions from choices between two stimuli, and test whether one affects another.

    Parameters
    ----------
    trials : path, DataFrame or Table
        One row for each trial: two columns for each dimension, such as ``gloss_1`` and ``gloss_2``, and the response.
    model : {"additive", "independent", "saturated"}
        The model whose scale is returned. All three are compared.
    judged : str, optional
        The dimension that observers were asked about; by default the one that explains most.
    dimensions : list of str, or dict, optional
        The pairs of columns to use, by their common stem; or each dimension's name and its two columns.
    levels : list, or dict of lists, optional
        The order of levels that are words, from low to high.
    curve : str, callable, or dict of them, optional
        Also fit a parametric scale: ``linear``, ``power``, ``stevens``, ``log``, ``exponential``, or ``f(x, a, b)``,
        whose defaults are its starting values.
    response : str, optional
        The column of responses. 1 means that the first stimulus was chosen, and 0.5 is a tie.
    first, second : object, optional
        The response that means each position, for other codes such as ``"left"``.
    tie : object or list, optional
        The responses that mean a tie, besides 0.5 and words such as ``tie`` and ``same``.
    subject, count : str, optional
        The columns of observers, and of the number of trials that a row represents; or ``"none"``.
    link : {"probit", "logit"}
        The distribution of the decision noise.
    estimator : {"auto", "likelihood", "posterior"}
        By default the posterior mean if a column ``adaptive`` marks trials as adaptively sampled, and otherwise maximum
        likelihood.
    lapse : float or "fit", default 0
        The rate of responses that are wrong however clear the trial is, up to 0.25.
    position_bias : bool, default False
        Also fit a preference for the first position.
    reduce_bias : bool, default False
        Return bias-reduced values even if the responses are not separated.
    bootstrap, diagnostics : int, default 0
        The numbers of replicates for percentile intervals, and for the checks of the residuals.
    seed : int, default 0
        The seed of those replicates.
    jobs : int, optional
        The number of workers; by default one for each core.

    Returns
    -------
    Conjoint
        The scale, and the comparison of the models.

    Examples
    --------
    >>> from qoelab import scaling
    >>> result = scaling.conjoint(scaling.simulate(repeats=2).trials)
    >>> result.judged
    'a'
    >>> result.models["model"].tolist()
    ['independent: a', 'independent: b', 'additive', 'saturated']
    """
    response_options = ResponseOptions(
        response=response, first=first, second=second, tie=tie, subject=subject, count=count
    )
    fit_options = FitOptions(
        link=link,
        estimator=estimator,
        lapse=lapse,
        position_bias=position_bias,
        reduce_bias=reduce_bias,
        bootstrap=bootstrap,
        diagnostics=diagnostics,
        seed=seed,
        jobs=jobs,
    ).normalize()
    model = resolve_choice(model, CONJOINT_MODELS, "model")
    if curve is not None and model == "saturated":
        raise InputError(t"{Option('curve')} describes one dimension at a time. Set {Option('model', 'additive')}.")

    notes: list[str] = []
    table = open_table(trials)
    fit_options = fit_options.resolve_estimator(has_adaptive_trials(table))
    response_column = resolve_response_column(table, response, notes)
    dimension_columns = resolve_dimension_columns(table, dimensions)
    stimulus_columns = [column for pair in dimension_columns.values() for column in pair]
    table = drop_incomplete_rows(table, stimulus_columns, response_column, notes, levels, response_options.list_ties())
    first_chosen = read_choices(table, response_column, response_options, notes)
    responses = build_responses(table, first_chosen, response_options, notes)
    orders = expand_by_dimension(levels, list(dimension_columns), "levels")
    curves: dict[str, Curve | None] = expand_by_dimension(curve, list(dimension_columns), "curve")
    level_indices, dimension_levels = _read_dimensions(table, dimension_columns, orders, curves, notes)

    models = ConjointModels(responses, level_indices, dimension_levels, fit_options)
    judged = resolve_choice(judged or models.find_dominant_dimension(), dimension_levels, "dimension")
    scaled_dimensions = [judged] if model == "independent" else list(dimension_levels)
    scale = _estimate_conjoint_scale(models, model, scaled_dimensions)
    model_table, test_table = models.compare_models(notes)
    fields = build_scaling_fields([scale], notes)
    curve_fit = None
    if curve is not None:
        curve_fit = fit_curves(scale.estimate, {name: dimension_levels[name] for name in scaled_dimensions}, curves)
        fields["scale"]["curve"] = curve_fit.values
    arguments = {"model": model, "judged": judged, "dimensions": dimensions, "levels": levels, "curve": curve}
    return Conjoint(
        **fields,
        curve_fit=curve_fit,
        model=model,
        judged=judged,
        levels=dimension_levels,
        models=model_table,
        tests=test_table,
        notes=(*table.notes, *notes),
        origin=record_provenance("conjoint", table, response_options, fit_options, **arguments),
    )


def _read_dimensions(
    table: Table,
    dimension_columns: Mapping[str, tuple[str, str]],
    orders: Mapping[str, LevelOrder | None],
    curves: Mapping[str, Curve | None],
    notes: list[str],
) -> tuple[dict[str, IntArray], dict[str, list[object]]]:
    """Read the level indices and the levels of each dimension that varies."""
    level_indices = {}
    dimension_levels = {}
    for dimension, columns in dimension_columns.items():
        has_curve = curves[dimension] is not None
        indices, levels = read_levels(table, columns, orders[dimension], notes, requires_order=has_curve)
        if len(levels) == 1:
            notes.append(note_constant_dimension(dimension=dimension, level=levels[0]))
        else:
            level_indices[dimension] = indices
            dimension_levels[dimension] = levels
    if len(dimension_levels) < 2:
        raise InputError(
            t"{table.source}: conjoint measurement needs two dimensions that vary, each in two columns such as gloss_1 "
            t"and gloss_2; found {format_list(dimension_levels) or 'none'}. Name them in {Option('dimensions')}, or "
            t"scale the trials as pairs."
        )
    return level_indices, dimension_levels


def _estimate_conjoint_scale(models: ConjointModels, model: ConjointModel, dimensions: Sequence[str]) -> LabeledScale:
    scale_model, labels = models.build_saturated() if model == "saturated" else models.build_additive(dimensions)
    value_names = [
        f"{dimension} {level}" for dimension, level in zip(labels["dimension"], labels["level"], strict=True)
    ]
    advice = (
        t"They are never compared with the rest, or change only together. Add trials, or choose {Option('dimensions')} "
        t"among {format_list(models.levels)}."
    )
    return LabeledScale("", labels, estimate_scale(scale_model, value_names, average_observers=True, advice=advice))
