"""The report of `Ablation`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list
from qoelab.core.render.charts import plot_intervals
from qoelab.core.result import register_report
from qoelab.physio._algorithms.electrodes import get_scalp_region
from qoelab.physio._plots import plot_scalp_losses
from qoelab.physio._report.methods import (
    BEGUE_CITATION,
    CROSS_VALIDATION_METHOD,
    build_inputs_table,
    describe_feature_methods,
    describe_inputs,
)
from qoelab.physio._report.verdict import format_verdict
from qoelab.physio._results.evaluation import Ablation

_MAX_PLOTTED_SUBSETS = 24
_PAIRING_METHOD = "Every variant has the folds, seeds and hyperparameters of the full model, so each loss is paired."


@register_report(Ablation)
def build_ablation_content(result: Ablation) -> Content:
    test_count = len(result.evaluations)
    conclusion = []
    plots = []
    for number, evaluation in enumerate(result.evaluations, start=1):
        factor = evaluation.task.name
        losses = result.losses[result.losses["factor"] == factor]
        finding = _format_finding(losses, has_signal=evaluation.compute_findings(test_count).above_chance)
        conclusion.append(f"{format_verdict(evaluation, result.split, test_count)} {finding}")
        plots += _build_plots(losses, factor, number)
    caption = "p is adjusted by Holm's method within each kind."
    return Content(
        title="Which bands and electrodes matter?",
        conclusion=[*conclusion, describe_inputs(result.features.inputs)],
        tables=[
            TableSpec("losses", "Macro-F1 lost without each", result.losses, caption),
            build_inputs_table(result.features.inputs),
        ],
        plots=plots,
        method=[*describe_feature_methods(result.features.config), CROSS_VALIDATION_METHOD, _PAIRING_METHOD],
        citations=[BEGUE_CITATION],
        data={"cv": result.evaluations[0].score_summary, "controls": result.evaluations[0].control_f1},
    )


def _format_finding(losses: pd.DataFrame, *, has_signal: bool) -> str:
    if not has_signal:
        return "So no band or electrode can be said to matter, and the ranking below is noise."
    significant = losses[losses["matters"]].sort_values("loss", ascending=False)
    if significant.empty:
        return "No single removal clearly lowers macro-F1: other inputs compensate, or there are too few subjects."
    costs = [f"{name} ({loss:.2f})" for name, loss in zip(significant["removed"], significant["loss"], strict=True)]
    return f"Macro-F1 clearly falls without {format_list(costs)}. The other losses are within noise."


def _build_plots(losses: pd.DataFrame, factor: str, number: int) -> list[Plot]:
    plots = []
    for kind, kind_losses in losses.groupby("kind", sort=False):
        largest = kind_losses.sort_values("loss", ascending=False).head(_MAX_PLOTTED_SUBSETS)
        labels = largest["removed"].tolist()
        interval_plot = Plot(
            key=f"{kind!s}s_{number}",
            title=f"{factor}: without each {kind!s}",
            draw=partial(plot_intervals, labels=labels, table=largest, name="loss", axis_label="macro-F1 lost"),
            caption="With 95 % confidence intervals.",
            size=(5.2, max(2.2, 0.24 * len(largest) + 1)),
        )
        plots.append(interval_plot)
        if kind == "electrode" and any(map(get_scalp_region, kind_losses["removed"])):
            scalp_plot = Plot(
                key=f"scalp_{number}",
                title=f"{factor}: the loss on the scalp",
                draw=partial(plot_scalp_losses, losses=kind_losses),
                caption="From above, with the nose up. A thick ring marks a significant loss.",
            )
            plots.append(scalp_plot)
    return plots
