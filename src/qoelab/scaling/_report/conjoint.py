"""The report of conjoint measurement."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_number, format_p_value
from qoelab.core.messages import Message, Option, join_messages
from qoelab.core.result import register_report
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._plots import plot_cells, plot_scales
from qoelab.scaling._report import citations
from qoelab.scaling._report.common import extend_content
from qoelab.scaling._results import Conjoint


@register_report(Conjoint)
def build_conjoint_content(result: Conjoint) -> Content:
    """Report the scales, which dimensions affect the judgement, and whether they interact."""
    if result.model == "saturated":
        draw = partial(plot_cells, scale=result.scale, dimensions=list(result.levels), judged=result.judged)
    else:
        draw = partial(plot_scales, scale=result.scale, observers=result.observers)
    test_headings = {column: column.replace("p_", "p, ") for column in result.tests.columns}
    content = Content(
        title=f"Conjoint measurement: the {result.model} model",
        conclusion=[join_messages(_describe_tests(result)) or "The trials cannot tell the models apart."],
        tables=[
            TableSpec("models", "Models", result.models, decimal_places={"deviance": 2, "log_likelihood": 2, "aic": 2}),
            TableSpec(
                "tests", "Likelihood-ratio tests", result.tests, headings=test_headings, decimal_places={"chi2": 2}
            ),
        ],
        plots=[Plot("scale", "Scale", draw, "Bars are 95 % confidence intervals.")],
        method=["The first level is 0, and the noise of the whole decision is the unit."],
        citations=[citations.MLCM, citations.HO],
        data={"model": result.model, "judged": result.judged},
    )
    return extend_content(result, content, {"dimension": "dimension", "level": "level"})


def _describe_tests(result: Conjoint) -> Iterator[str]:
    largest_p_values = result.tests.filter(regex="^p").max(axis=1)  # the larger of p and p_simulated
    p_values = dict(zip(result.tests["model"], largest_p_values, strict=True))
    judged = result.judged
    judged_values = result.scale["value"][result.scale["dimension"] == judged]
    judged_p_value = _get_dimension_p_value(result, p_values, judged)
    if judged_p_value >= ALPHA:
        yield f"The responses do not clearly follow {judged} ({format_p_value(judged_p_value)})."
    elif result.model != "saturated" and judged_values.iloc[-1] < 0:
        yield Message(t"Higher levels of {judged} are chosen less; if that is unexpected, check {Option('first')}.")

    for dimension in result.levels:
        p_value = _get_dimension_p_value(result, p_values, dimension)
        if dimension == judged or np.isnan(p_value):
            continue
        if p_value < ALPHA:
            effect_size = _describe_effect_size(result, dimension)
            yield f"{dimension} affects the judgement of {judged}{effect_size} ({format_p_value(p_value)})."
        else:
            yield f"The trials do not show that {dimension} affects {judged} ({format_p_value(p_value)})."

    interaction_p_value = p_values.get("additive", np.nan)
    if interaction_p_value < ALPHA:
        yield f"The dimensions interact, so a sum of scales is only a summary ({format_p_value(interaction_p_value)})."
    elif interaction_p_value >= ALPHA:
        yield f"Their effects add: the saturated model is no better ({format_p_value(interaction_p_value)})."


def _get_dimension_p_value(result: Conjoint, p_values: Mapping[str, float], dimension: str) -> float:
    """Return the p-value of omitting `dimension` from the additive model; NaN if that was not tested."""
    other_dimensions = [name for name in result.levels if name != dimension]
    reduced_model = f"independent: {other_dimensions[0]}" if len(other_dimensions) == 1 else f"without {dimension}"
    return p_values.get(reduced_model, np.nan)


def _describe_effect_size(result: Conjoint, dimension: str) -> str:
    if result.model != "additive":
        return ""
    values = result.scale.groupby("dimension")["value"]
    spans = values.max() - values.min()
    return f": its scale spans {format_number(spans[dimension], 2)}, against {format_number(spans[result.judged], 2)}"
