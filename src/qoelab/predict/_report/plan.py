"""The report of a plan."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.result import register_report
from qoelab.predict._algorithms.bands import G107_BANDS, find_band
from qoelab.predict._plots.planning import plot_plan_curve, plot_trade_off
from qoelab.predict._report import citations
from qoelab.predict._report.common import build_variable_data, format_variables
from qoelab.predict._results import Plan

if TYPE_CHECKING:
    from qoelab.predict._algorithms.planning.settings import Setting

_FIGURE_SIZE_INCHES = (5.2, 4.2)
_MAX_LISTED_SETTING_COUNT = 30


@register_report(Plan)
def build_plan_content(plan: Plan) -> Content:
    """Build the report of `plan`."""
    model = plan.model
    candidate = plan._candidate
    variables = (model.target, model.features, model.scale)
    conclusion = [_format_no_support(plan)] if candidate is None else _format_conclusion(plan, candidate)
    return Content(
        title=(
            f"The {_format_extreme(plan)} {plan._planner.objective.name} that reaches {model.label} "
            f"{format_number(plan.reach)}"
        ),
        conclusion=[*model.warning, *conclusion, format_variables(*variables)],
        headlines=[] if candidate is None else _build_headlines(plan, candidate),
        tables=_build_tables(plan),
        plots=[] if candidate is None else _build_plots(plan, candidate),
        method=_format_method(plan),
        citations=[citations.CONFORMAL, *([citations.G107] if plan.bands == G107_BANDS else [])],
        data={
            "feasible": plan.feasible,
            "best": plan.best,
            "closest": plan.closest,
            "reach": plan.reach,
            "probability": plan.probability,
            "following": _list_dependent_features(plan),
            "bands": dict(plan.bands),
            **build_variable_data(*variables),
        },
    )


def _format_conclusion(plan: Plan, candidate: FloatArray) -> list[str]:
    option = plan.options.iloc[0]
    value = plan._planner.objective.feature.format_value(candidate[0])
    expected = format_number(option["prediction"])
    if band := find_band(option["prediction"], plan.bands):
        expected += f" ({band})"
    details = [
        f"The expected {plan.model.label} at {value} is {expected}, and the probability of reaching the target is "
        f"{_format_achieved_probability(plan)}."
    ]
    if fixed_settings := _format_settings(plan, candidate, "This holds at ", lambda setting: setting.is_fixed):
        details.append(f"{fixed_settings}.")
    if dependent_features := _list_dependent_features(plan):
        details.append(
            f"The other features ({format_list(dependent_features)}) follow as they do in the training data."
        )
    return [_format_finding(plan, candidate), " ".join(details)]


def _format_finding(plan: Plan, candidate: FloatArray) -> str:
    objective = plan._planner.objective
    is_minimized = plan._planner.is_minimized
    value = objective.feature.format_value(candidate[0])
    others = _format_settings(plan, candidate, ", with ", lambda setting: not setting.is_fixed)
    goal = f"{plan.model.label} {format_number(plan.reach)} in {_format_requested_probability(plan)} of new cases"
    if not plan.feasible:
        return f"Nothing that the data support reaches {goal}. The closest is {objective.name} {value}{others}."
    holds_to = plan.options["holds_to"].iloc[0]
    if np.isnan(holds_to):
        constraint = "must be at least" if is_minimized else "may be at most"
        return f"To reach {goal}, {objective.name} {constraint} {value}{others}."
    end = objective.feature.format_value(holds_to)
    interval = f"at {value}" if end == value else f"from {value} {'up' if is_minimized else 'down'} to {end}"
    return f"{goal} is reached only with {objective.name} {interval}{others}, and not beyond."


def _format_no_support(plan: Plan) -> str:
    from qoelab.predict._algorithms.planning.support import find_unsupported_settings  # it imports compiled code

    settings = find_unsupported_settings(plan.model, plan._planner.forecaster.settings)
    if not settings:
        reason = "the training data have nothing like these settings together. Fix fewer of them, or other values"
    elif settings[0].feature.is_outside_range(settings[0].values).all():
        training_range = settings[0].feature.format_range()
        reason = f"{_format_values(settings[0], 'to')} is outside the training range, {training_range}"
    else:
        combination = " together with ".join(_format_values(setting, "or") for setting in settings)
        reason = f"the training data have nothing like {combination}"
    return f"No plan can be given: {reason}."


def _format_method(plan: Plan) -> list[str]:
    model = plan.model
    paragraphs = [
        f"The model ({model.name}) was trained on {format_count(model.rows, 'row')}; on {model.held_out} its typical "
        f"error is {format_number(model.cv.rmse)}. The probability is that of one new case reaching the target in a "
        "test like the training one. It combines that error with the variation of the other features.",
        "Features that are not set are taken from the training rows with the nearest settings, and moved along their "
        "trend to the candidate's. A candidate is supported only if training rows with its categories lie near it and "
        "surround it in every pair of settings.",
        "The plan treats the training data as an experiment. Where settings were observed and not assigned, changing "
        "one may not have the effect that it seems to have.",
    ]
    if plan.bands == G107_BANDS:
        paragraphs.append("The satisfaction bands are those of G.107, which were defined for telephone speech.")
    return paragraphs


def _build_headlines(plan: Plan, candidate: FloatArray) -> list[Headline]:
    objective = plan._planner.objective
    option = plan.options.iloc[0]
    superlative = _format_extreme(plan).capitalize() if plan.feasible else "Likeliest"
    return [
        Headline(
            f"{superlative} {objective.name}",
            objective.feature.format_value(candidate[0]),
            _format_settings(plan, candidate, "with ", lambda setting: not setting.is_fixed),
        ),
        Headline(
            f"Expected {plan.model.label}",
            format_number(option["prediction"]),
            f"90 % of cases from {format_number(option['low'])} to {format_number(option['high'])}",
        ),
        Headline(
            f"Probability of {format_number(plan.reach)} or more",
            _format_achieved_probability(plan),
            f"{_format_requested_probability(plan)} requested",
        ),
    ]


def _build_tables(plan: Plan) -> list[TableSpec]:
    settings = plan._planner.forecaster.settings
    setting_columns = zip(plan.options.columns, settings, strict=False)
    headings = {
        "feasible": "reaches it",
        **{column: setting.name for column, setting in setting_columns if not setting.is_fixed},
        "probability": "probability",
        "prediction": f"expected {plan.model.label}",
        "band": "band",
    }
    if plan.options["holds_to"].notna().any():
        headings["holds_to"] = "holds only to"
    caption = (
        f"The {_format_extreme(plan)} {settings[0].name} for each combination; where none reaches the target, the "
        "likeliest."
    )
    return [
        TableSpec("options", "Options", plan.options, caption, headings, in_terminal=len(plan.options) > 1),
        TableSpec(
            "grid", "Every candidate", plan.grid, "Unsupported ones are blank.", in_terminal=False, in_json=False
        ),
    ]


def _build_plots(plan: Plan, candidate: FloatArray) -> list[Plot]:
    name = plan._planner.objective.name
    target = plan.model.label
    probability = _format_requested_probability(plan)
    caption = (
        f"The solid line is the expected {target}{_format_settings(plan, candidate, ' at ', lambda _: True)}. The "
        f"dashed one is what {probability} of new cases reach, and the plan is where it meets the target."
    )
    draw = partial(plot_plan_curve, plan=plan, candidate=candidate)
    plots = [Plot("curve", f"{target} against {name}", draw, caption, _FIGURE_SIZE_INCHES)]
    secondary = plan._secondary_setting
    if secondary is not None and len(secondary.values) > 1:
        constants = _format_settings(plan, candidate, " at ", lambda setting: setting.index != secondary.index)
        caption = (
            f"The color is the expected {target}{constants}. Dots reach the target in {probability} of new cases. The "
            "training data do not support the hatched parts."
        )
        draw = partial(plot_trade_off, plan=plan, candidate=candidate, secondary=secondary)
        plots.append(Plot("trade_off", f"Trading {name} against {secondary.name}", draw, caption, _FIGURE_SIZE_INCHES))
    return plots


def _list_dependent_features(plan: Plan) -> list[str]:
    setting_names = {setting.name for setting in plan._planner.forecaster.settings}
    return [name for name in plan.model.feature_names if name not in setting_names]


def _format_settings(plan: Plan, candidate: FloatArray, prefix: str, predicate: Callable[[Setting], bool]) -> str:
    """List, after `prefix`, the values of the other settings that satisfy `predicate`; empty if there are none."""
    pairs = zip(plan._planner.forecaster.settings[1:], candidate[1:], strict=True)
    texts = [f"{setting.name} {setting.feature.format_value(value)}" for setting, value in pairs if predicate(setting)]
    return prefix + format_list(texts, max_items=_MAX_LISTED_SETTING_COUNT) if texts else ""


def _format_values(setting: Setting, conjunction: str) -> str:
    return f"{setting.name} {format_list(map(setting.feature.format_value, setting.values), conjunction=conjunction)}"


def _format_extreme(plan: Plan) -> str:
    return "least" if plan._planner.is_minimized else "most"


def _format_requested_probability(plan: Plan) -> str:
    return f"{100 * plan.probability:g} %"


def _format_achieved_probability(plan: Plan) -> str:
    """Round down to the precision of the requested probability, so that a failing option never seems to pass."""
    decimal_count = len(f"{100 * plan.probability:g}".partition(".")[2])
    factor = 10**decimal_count
    return f"{math.floor(100 * factor * plan.options['probability'].iloc[0] + 1e-9) / factor:g} %"
