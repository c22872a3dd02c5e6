"""The report of scored rows."""

from functools import partial

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.predict._plots.evaluation import MAX_SCORED_ROW_COUNT, plot_scored_rows
from qoelab.predict._readers.identifiers import find_stimulus_label_column
from qoelab.predict._report import citations
from qoelab.predict._report.common import build_variable_data, format_variables
from qoelab.predict._results import Scores


@register_report(Scores)
def build_scores_content(scores: Scores) -> Content:
    """Build the report of `scores`."""
    model = scores.model
    extrapolated_count = int(scores.rows["extrapolated"].sum())
    accuracy = f"On {model.held_out}, this model's typical error was {format_number(model.cv.rmse)}."
    if extrapolated_count:
        accuracy += f" That does not apply to the {format_count(extrapolated_count, 'row')} outside its training range."
    plot = Plot(
        "predictions",
        "Predictions and their intervals",
        partial(plot_scored_rows, rows=scores.rows, target=model.label),
        f"Each line is a {format_percent(scores.level)} interval. A large table shows {MAX_SCORED_ROW_COUNT} evenly "
        "spaced rows.",
    )
    return Content(
        title=f"Predicted {model.label}",
        conclusion=[
            *model.warning,
            _format_finding(scores),
            accuracy,
            format_variables(model.target, model.features, model.scale),
        ],
        tables=[_build_table(scores)],
        plots=[plot],
        method=[
            f"The model ({model.name}) was trained on {format_count(model.rows, 'row')}. A number outside the training "
            "range is clipped to it, and a new category counts as missing; both widen the interval."
        ],
        citations=[citations.CONFORMAL],
        data={
            **build_variable_data(model.target, model.features, model.scale),
            "level": scores.level,
            "extrapolated_rows": extrapolated_count,
        },
    )


def _format_finding(scores: Scores) -> str:
    label = scores.model.label
    rows = scores.rows
    if len(rows) == 1:
        prediction, low, high = map(format_number, rows[["prediction", "low", "high"]].iloc[0])
        level = format_percent(scores.level)
        return f"The predicted {label} is {prediction}; it is {level} likely to be between {low} and {high}."
    mean, minimum, maximum = map(format_number, rows["prediction"].agg(["mean", "min", "max"]))
    return (
        f"Over {format_count(len(rows), 'row')}, the predicted {label} averages {mean} and ranges from {minimum} to "
        f"{maximum}."
    )


def _build_table(scores: Scores) -> TableSpec:
    rows = scores.rows.reset_index(drop=True)
    columns = ["row", "prediction", "low", "high", *(name for name in ("outside", "missing") if rows[name].any())]
    label_column = find_stimulus_label_column(scores._table)
    if label_column and label_column not in rows:
        rows = rows.assign(**{label_column: scores._table.read_text(label_column)})
        columns.insert(1, label_column)
    caption = f"Low and high are the limits of the {format_percent(scores.level)} interval."
    return TableSpec("rows", "Predictions", rows, caption, {name: name for name in columns})
