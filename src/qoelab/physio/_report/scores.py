"""The report of `Scores`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_percent
from qoelab.core.result import register_report
from qoelab.physio._model import FactorModel
from qoelab.physio._plots import plot_probabilities
from qoelab.physio._report.methods import BEGUE_CITATION, build_inputs_table, describe_feature_methods, describe_inputs
from qoelab.physio._results.scores import Scores

_PRIOR_METHOD = "The probabilities assume that all classes are equally common."


@register_report(Scores)
def build_scores_content(scores: Scores) -> Content:
    is_stream = "time_s" in scores.rows
    conclusion = scores.model.warnings
    plots = []
    for number, head in enumerate(scores.model.heads, start=1):
        rows = scores.rows[scores.rows["factor"] == head.factor].dropna(subset="predicted")
        conclusion.append(
            f"{head.factor}: of {format_count(len(rows), 'time point' if is_stream else 'trial')}, "
            f"{_format_class_fractions(rows, head)}. On {scores.model.held_out}, the model had a macro-F1 of "
            f"{head.f1:.2f}."
        )
        draw = partial(plot_probabilities, rows=rows, x_column="time_s" if is_stream else "trial", classes=head.classes)
        plots.append(Plot(f"probabilities_{number}", f"{head.factor}: the probability of each class", draw))
    if extrapolated_count := int(scores.rows["extrapolated"].eq(True).sum()):
        conclusion.append(
            f"{format_count(extrapolated_count, 'row')} had signals unlike those of the training trials. Check the "
            "electrodes and the unit."
        )
    return Content(
        title="Scores from the signal",
        conclusion=[*conclusion, describe_inputs(scores.inputs)],
        tables=[TableSpec("rows", "Scores", scores.rows), build_inputs_table(scores.inputs)],
        plots=plots,
        method=[*describe_feature_methods(scores.model.recipe), _PRIOR_METHOD],
        citations=[BEGUE_CITATION],
    )


def _format_class_fractions(rows: pd.DataFrame, head: FactorModel) -> str:
    if rows.empty:
        return "none could be scored"
    return format_list(f"{format_percent(rows['predicted'].eq(name).mean())} {name}" for name in head.classes)
