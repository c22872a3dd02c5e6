"""The report of a `Prediction`."""

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number
from qoelab.core.messages import Message, Option
from qoelab.core.result import register_report
from qoelab.sem._report import citations
from qoelab.sem._report.common import MAX_SERIES_COUNT, add_input_columns, create_condition_chart
from qoelab.sem._results import Prediction

_METHOD = (
    "Each row's constructs are inferred from its answers, its condition and its covariates, as for a new subject. A "
    "prediction is the expected answer on the item's own scale, averaged over the posterior."
)


@register_report(Prediction)
def build_prediction_content(prediction: Prediction) -> Content:
    """Build the report of `prediction`."""
    cells = prediction.cells
    qoe = prediction.qoe
    hidden_cells = cells.dropna(subset="actual")
    accuracy = {}
    if len(hidden_cells):
        accuracy["rmse"] = _compute_rmse(hidden_cells["prediction"], hidden_cells["actual"])
        accuracy["coverage"] = float(hidden_cells["actual"].between(hidden_cells["low"], hidden_cells["high"]).mean())
    plots = []
    if qoe["condition"].nunique() > 1:
        items = qoe["item"].unique()[:MAX_SERIES_COUNT]
        chart = create_condition_chart(qoe[qoe["item"].isin(items)], "item", "qoe", "expected answer")
        plots.append(Plot("qoe", "Predicted answers by condition", chart))
    content = Content(
        title="Predicted answers",
        conclusion=[_describe_predictions(cells, hidden_cells)],
        tables=[
            TableSpec("filled", "The completed table", prediction.filled, in_terminal=False, in_json=False),
            TableSpec("qoe", "Means of the predicted cells", qoe, "qoe is predicted; mos is of the hidden answers."),
            TableSpec("cells", "Each predicted answer", cells, "With its 90 % interval.", in_terminal=False),
        ],
        plots=plots,
        method=[_METHOD],
        citations=[citations.TASAKA],
        data=accuracy,
    )
    return add_input_columns(content, prediction.columns)


def _describe_predictions(cells: pd.DataFrame, hidden_cells: pd.DataFrame) -> str:
    if cells.empty:
        return Message(t"No answer is missing, so nothing was predicted. Name items or constructs in {Option('hide')}.")
    summary = f"Predicted {format_count(len(cells), 'answer')} in {format_count(cells['row'].nunique(), 'row')}."
    if hidden_cells.empty:
        return summary
    rmse = _compute_rmse(hidden_cells["prediction"], hidden_cells["actual"])
    baseline_rmse = _compute_rmse(hidden_cells.groupby("item")["actual"].transform("mean"), hidden_cells["actual"])
    return (
        f"{summary} On the hidden answers the root mean square error is {format_number(rmse)}, against "
        f"{format_number(baseline_rmse)} for each item's mean."
    )


def _compute_rmse(predicted: pd.Series, actual: pd.Series) -> float:
    return float(np.sqrt(np.mean((predicted - actual) ** 2)))
