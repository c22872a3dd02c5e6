"""The reports of a Bayesian network's posteriors and of a diagnosis."""

from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.predict._plots import networks
from qoelab.predict._report import citations
from qoelab.predict._report.common import build_variable_data, format_variables
from qoelab.predict._report.models import build_chain_plots
from qoelab.predict._results import Diagnosis, Explanation, summarize_chains

_DISPLAYED_COLUMNS = ("row", "prediction", "low", "high", "costliest", "cost", "actual")
_MAX_INPUT_PLOT_COUNT = 12


@register_report(Explanation)
def build_explanation_content(explanation: Explanation) -> Content:
    """Build the report of `explanation`."""
    model = explanation.model
    rows = explanation.rows
    variables = (model.target, model.features, model.scale)
    return Content(
        title=f"Posterior of {model.label}",
        conclusion=[*model.warning, _format_explanation(explanation), format_variables(*variables)],
        tables=[
            TableSpec("rows", "Rows", rows, headings={name: name for name in _DISPLAYED_COLUMNS}),
            TableSpec(
                "bands", "Probability of each band", rows.filter(regex="^(row$|p_)"), in_terminal=False, in_json=False
            ),
            build_posterior_table(explanation.draws),
        ],
        plots=build_posterior_plots(rows, explanation.draws, model.label),
        method=[
            "These intervals are the network's own, with normal noise; `score` gives intervals that are calibrated on "
            "held-out rows. An input's cost is what the best 5 % of its training values would add."
        ],
        citations=[citations.EL_SALEH],
        data=build_variable_data(*variables),
    )


def build_posterior_table(draws: pd.DataFrame) -> TableSpec:
    """Build the table that summarizes the `draws` of a few rows."""
    summary = summarize_chains(draws, "node")
    return TableSpec(
        "nodes", "The first rows' posteriors", summary, "mcse is the Monte Carlo error.", in_terminal=False
    )


def build_posterior_plots(rows: pd.DataFrame, draws: pd.DataFrame, target: str) -> list[Plot]:
    """Build the figures of the `draws` of the first `rows`."""
    caption = "The first rows' posteriors, before they are clipped to the scale."
    plots = [
        Plot(key, title, partial(plot, draws=draws, target=target), caption)
        for key, title, plot in (
            ("box", "Box plot", networks.plot_posterior_boxes),
            ("caterpillar", "Caterpillar plot", networks.plot_posterior_intervals),
            ("strip", "Density strips", networks.plot_density_strips),
        )
    ]
    if "actual" in rows:
        draw = partial(networks.plot_row_errors, rows=rows.head(draws.shape[1]), target=target)
        plots.append(Plot("points", "Actual and predicted", draw))
    return [*plots, *build_chain_plots(draws)]


def _format_explanation(explanation: Explanation) -> str:
    rows = explanation.rows
    mean = format_number(rows["prediction"].mean())
    finding = f"Over {format_count(len(rows), 'row')}, the predicted {explanation.model.label} averages {mean}."
    costs = rows[rows["cost"] > 0].groupby("costliest")["cost"]
    if costs.ngroups == 0:
        return finding
    name = costs.sum().idxmax()
    row_costs = costs.get_group(name)
    mean_cost = format_number(row_costs.mean(), 2)
    return f"{finding} {name} costs most: about {mean_cost} in {format_count(len(row_costs), 'row')}."


@register_report(Diagnosis)
def build_diagnosis_content(diagnosis: Diagnosis) -> Content:
    """Build the report of `diagnosis`."""
    model = diagnosis.model
    variables = (model.target, model.features, model.scale)
    return Content(
        title=f"The inputs behind a poor {model.label}",
        conclusion=[*model.warning, _format_diagnosis(diagnosis), format_variables(*variables)],
        tables=[TableSpec("inputs", "Inputs", diagnosis.inputs)],
        plots=_build_input_plots(diagnosis),
        method=["Each training row is weighted by the network's probability of the outcome for that row."],
        citations=[citations.EL_SALEH],
        data={"chance": diagnosis.chance, "below": diagnosis.below, **build_variable_data(*variables)},
    )


def _format_diagnosis(diagnosis: Diagnosis) -> str:
    costliest = diagnosis.inputs.iloc[0]
    finding = (
        f"A {diagnosis.model.label} of {format_number(diagnosis.below)} or less has a probability of "
        f"{format_percent(diagnosis.chance)}. When it occurs, {costliest['input']} is the costliest input with a "
        f"probability of {format_percent(costliest['costliest'])}"
    )
    if pd.notna(costliest.get("median")):
        finding += (
            f", and is about {format_number(costliest['median'])} where {format_number(costliest['usual'])} is usual"
        )
    return f"{finding}."


def _build_input_plots(diagnosis: Diagnosis) -> list[Plot]:
    caption = "The distribution overall, and given the outcome."
    plots = []
    for number, index in enumerate(diagnosis.inputs.index[:_MAX_INPUT_PLOT_COUNT], start=1):
        feature = diagnosis.model.features[index]
        is_present = ~np.isnan(diagnosis._X[:, index])
        if feature.levels or not is_present.any():
            continue
        draw = partial(
            networks.plot_input_distribution,
            values=diagnosis._X[is_present, index],
            weights=diagnosis._weights[is_present],
            name=feature.name,
        )
        plots.append(Plot.create_facet("input", number, feature.name, "Each input", draw, caption))
    return plots
