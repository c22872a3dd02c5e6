"""The report of `Comparison`."""

from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list, format_percent
from qoelab.core.render.charts import plot_intervals
from qoelab.core.result import register_report
from qoelab.playback._report.common import LOSS_CAUSES, describe_scorer, format_rate, list_citations, select_headings
from qoelab.playback._results import Comparison

_VERDICT_PHRASES = {
    "better": "is better than",
    "worse": "is worse than",
    "mixed": "is better in some ways and worse in others than",
    "unclear": "does not clearly differ from",
}
_RATE_PHRASES = {
    "failure_rate": "fail",
    "exit_before_start_rate": "exit before the start",
    "abandonment_rate": "end during a stall",
}
_METRIC_LABELS = {
    "startup_median_s": "median start-up, s",
    "rebuffering_ratio": "rebuffering ratio",
    "failure_rate": "failure rate",
    "start_failure_rate": "start failure rate",
    "exit_before_start_rate": "exit-before-start rate",
    "abandonment_rate": "abandonment rate",
}
_DISPLAYED_COLUMNS = ("variant", "against", "verdict", "playbacks", "mos", "difference", "ci_low", "ci_high", "p")
_METHOD = (
    "Each difference is a regression with a fixed effect for each group, and errors that are robust to unequal "
    "variances and to repeated viewers. Its confidence interval does not cover the model's own error. The verdict also "
    "tests the rates of failures, exits before the start and abandoned playbacks."
)


@register_report(Comparison)
def build_comparison_content(comparison: Comparison) -> Content:
    """Build the report of a comparison."""
    differences = comparison.differences
    conclusion = [_describe_difference(row, comparison.by) for _, row in differences.iterrows()]
    conclusion.append("Unless playbacks were assigned at random, whatever else differs between them may be the cause.")
    tables = [
        TableSpec("differences", "Differences", differences, headings=select_headings(_DISPLAYED_COLUMNS)),
        TableSpec("metrics", "Operator metrics", _build_metric_table(differences), in_json=False),
    ]
    if comparison.groups is not None:
        names = [name for name in comparison.groups.columns if name.removesuffix("_against") not in _METRIC_LABELS]
        tables.append(
            TableSpec("groups", "In each group, worst first", comparison.groups, headings=select_headings(names))
        )
    labels = (differences["variant"] + " less " + differences["against"]).tolist()
    draw = partial(
        plot_intervals, labels=labels, table=differences, name="difference", axis_label="difference in estimated MOS"
    )
    plot = Plot(
        "differences", "Differences", draw, "With 95 % confidence intervals.", (5.2, 1.4 + 0.3 * len(differences))
    )
    return Content(
        "Did the change help?",
        conclusion,
        tables=tables,
        plots=[plot],
        method=[describe_scorer(comparison.scorer), _METHOD],
        citations=list_citations(comparison.scorer),
    )


def _describe_difference(row: pd.Series, by: list[str]) -> str:
    from qoelab.core.stats.inference import ALPHA  # deferred, since it imports SciPy, which other reports do not need

    text = f"{row['variant']!r} {_VERDICT_PHRASES[row['verdict']]} {row['against']!r}: "
    if np.isnan(row["difference"]):
        text += "one of them has no scored playback"
    elif np.isfinite(row["ci_low"]):
        text += f"{row['difference']:+.2f} MOS (95 % interval {row['ci_low']:+.2f} to {row['ci_high']:+.2f})"
    else:
        text += f"{row['difference']:+.2f} MOS, from too few playbacks or viewers for an interval"
    if row["p"] < ALPHA:
        main_loss = max(LOSS_CAUSES, key=lambda column: row[column.replace("loss", "from")] * row["difference"])
        text += f", mostly through {LOSS_CAUSES[main_loss]}"
    text += "."
    for name, phrase in _RATE_PHRASES.items():
        if row[f"{name}_p"] < ALPHA:
            text += (
                f" Of its playbacks, {format_rate(row[name])} {phrase}, against {format_rate(row[f'{name}_against'])}."
            )
    if by and not np.isnan(row["difference"]):
        text += (
            f" That is within {format_list(by)}, on {format_percent(row['matched'])} of the playbacks; all together "
            f"differ by {row['mos'] - row['mos_against']:+.2f}."
        )
    return text


def _build_metric_table(differences: pd.DataFrame) -> pd.DataFrame:
    """Build a row for the anchor and each variant, with a column for each metric that the log shows."""
    anchor = differences.iloc[0]
    table = pd.DataFrame({"variant": [anchor["against"], *differences["variant"]]})
    for name, label in _METRIC_LABELS.items():
        table[label] = [anchor[f"{name}_against"], *differences[name]]
    return table.dropna(axis=1, how="all")
