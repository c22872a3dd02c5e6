"""Maximum likelihood difference scaling, from triads or quadruples."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.tables.read import TableSource, open_table
from qoelab.scaling._algorithms.curves import fit_curves
from qoelab.scaling._algorithms.difference import standardize_scale
from qoelab.scaling._algorithms.estimation import estimate_scale
from qoelab.scaling._algorithms.scale_model import INTERVAL_SIGNS, ScaleModel, build_interval_terms
from qoelab.scaling._api.assembly import LabeledScale, build_scaling_fields, record_provenance
from qoelab.scaling._notes import note_decreasing_scale
from qoelab.scaling._options import Curve, Estimator, FitOptions, LevelOrder, Link, ResponseOptions, Ties
from qoelab.scaling._readers.columns import resolve_level_columns, resolve_response_column
from qoelab.scaling._readers.levels import read_levels
from qoelab.scaling._readers.responses import build_responses, drop_incomplete_rows, has_adaptive_trials, read_choices
from qoelab.scaling._results import Difference


def difference(
    trials: TableSource,
    *,
    stimuli: str | Sequence[str] | None = None,
    levels: LevelOrder | None = None,
    curve: Curve | None = None,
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
) -> Difference:
    """Scale one dimension from judgements of which of two intervals is the larger.

    Parameters
    ----------
    trials : path, DataFrame or Table
        One row for each trial: the levels ``s1`` to ``s3`` of a triad or ``s1`` to ``s4`` of a quadruple, and the
        response.
    stimuli : list of str, optional
        Those three or four columns, if they have other names.
    levels : list, optional
        The order of levels that are words, from low to high.
    curve : str or callable, optional
        Also fit a parametric scale, as in `conjoint`.
    response : str, optional
        The column of responses. 1 means that the second interval seemed the larger.
    first, second, tie, subject, count
        As in `conjoint`.
    link, estimator, lapse, position_bias, reduce_bias, bootstrap, diagnostics, seed, jobs
        As in `conjoint`.

    Returns
    -------
    Difference
        The scale in units of the decision noise, and from 0 to 1.

    Examples
    --------
    >>> from qoelab import scaling
    >>> result = scaling.difference("examples/simulated_triads.csv")
    >>> result.scale["standard"].iloc[[0, -1]].tolist()
    [0.0, 1.0]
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

    notes: list[str] = []
    table = open_table(trials)
    fit_options = fit_options.resolve_estimator(has_adaptive_trials(table))
    response_column = resolve_response_column(table, response, notes)
    level_columns = resolve_level_columns(table, stimuli)
    table = drop_incomplete_rows(table, level_columns, response_column, notes, levels, response_options.list_ties())
    first_chosen = read_choices(table, response_column, response_options, notes, one_means_first=False)
    responses = build_responses(table, first_chosen, response_options, notes)
    level_indices, level_values = read_levels(table, level_columns, levels, notes, requires_order=True)
    if len(level_values) < 3:
        raise InputError(
            f"{table.source}: difference scaling needs three levels or more, not {format_list(level_values)}."
        )

    is_origin = np.arange(len(level_values)) == 0
    model = ScaleModel(responses, build_interval_terms(level_indices), INTERVAL_SIGNS, is_origin, fit_options)
    value_names = [f"level {level}" for level in level_values]
    advice = "Add trials that compare other intervals with those."
    estimate = estimate_scale(model, value_names, average_observers=True, advice=advice)
    if estimate.values[-1] < 0:
        notes.append(note_decreasing_scale())
    fields = build_scaling_fields([LabeledScale("", pd.DataFrame({"level": level_values}), estimate)], notes)
    standard_scale = standardize_scale(estimate)
    fields["scale"] = fields["scale"].assign(**standard_scale.columns)
    curve_fit = None
    if curve is not None:
        curve_fit = fit_curves(estimate, {"level": level_values}, {"level": curve})
        fields["scale"]["curve"] = curve_fit.values
    arguments = {"stimuli": stimuli, "levels": levels, "curve": curve}
    return Difference(
        **fields,
        curve_fit=curve_fit,
        kind="triads" if len(level_columns) == 3 else "quadruples",
        sigma=standard_scale.sigma,
        sigma_se=standard_scale.sigma_standard_error,
        sigma_bootstrap_sd=standard_scale.sigma_bootstrap_sd,
        notes=(*table.notes, *notes),
        origin=record_provenance("difference", table, response_options, fit_options, **arguments),
    )
