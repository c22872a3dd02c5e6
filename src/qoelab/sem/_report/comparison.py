"""The report of a `Comparison`."""

from functools import partial

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list
from qoelab.core.render.charts import plot_intervals
from qoelab.core.result import register_report
from qoelab.sem._algorithms.ranking import MIN_LOO_DIFFERENCE, MIN_STANDARD_ERROR_COUNT
from qoelab.sem._report import citations
from qoelab.sem._report.common import add_input_columns
from qoelab.sem._results import Comparison

_HEADINGS = {
    "model": "model",
    "loo": "LOO",
    "difference": "above best",
    "se": "SE",
    "waic": "WAIC",
    "dic": "DIC",
    "srmr": "SRMR",
    "ppp": "PPP",
    "verdict": "verdict",
}
_METHOD = (
    "DIC, WAIC and LOO are on the deviance scale, with the constructs integrated out of each row. A structure is worse "
    f"if its LOO exceeds the best by {MIN_LOO_DIFFERENCE} and by {MIN_STANDARD_ERROR_COUNT} standard errors, which are "
    "clustered by subject if subjects repeat.",
    "Structures are Markov-equivalent if they share their measurement model and imply the same conditional "
    "independences. Equivalent named structures share one fit. Any other difference between the criteria of equivalent "
    "structures is due to the priors and to Monte Carlo error.",
)


@register_report(Comparison)
def build_comparison_content(comparison: Comparison) -> Content:
    """Build the report of `comparison`."""
    models = comparison.models
    margins = MIN_STANDARD_ERROR_COUNT * models["se"]
    intervals = models.assign(ci_low=models["difference"] - margins, ci_high=models["difference"] + margins)
    names = models["model"].tolist()
    draw = partial(plot_intervals, labels=names, table=intervals, name="difference", axis_label="LOO above the best")
    caption = f"The lines extend {MIN_STANDARD_ERROR_COUNT} standard errors each way."
    content = Content(
        title="Which structure fits the answers",
        conclusion=_describe_ranking(comparison),
        tables=[TableSpec("models", "Structures", models, "Lower is better.", _HEADINGS)],
        plots=[Plot("ranking", "Difference from the best", draw, caption)],
        method=_METHOD,
        citations=[citations.TASAKA, citations.LOO],
        data={"best": names[0], "equivalent": comparison.equivalent, "constructs_integrated_out": True},
    )
    return add_input_columns(content, comparison.columns)


def _describe_ranking(comparison: Comparison) -> list[str]:
    def select_models(verdict: str) -> list[str]:
        return comparison.models["model"][comparison.models["verdict"] == verdict].tolist()

    (best_model,) = select_models("best")
    equivalent_models = select_models("equivalent")
    close_models = select_models("not clearly worse")
    worse_models = select_models("worse")
    if equivalent_models:
        names = format_list([best_model, *equivalent_models])
        finding = f"{names} fit best, and are Markov-equivalent: no measure of fit can choose among them."
    else:
        finding = f"{best_model} fits best{', but not clearly' if close_models else ''}."
    details = []
    if worse_models:
        details.append(f"The advantage over {format_list(worse_models)} is clear.")
    if close_models:
        details.append(f"The advantage over {format_list(close_models)} could be due to chance.")
    for members in comparison.equivalent:
        if best_model not in members:
            details.append(f"{format_list(members)} are Markov-equivalent.")
    if equivalent_models:
        details.append("Only an experiment can orient their paths: see sem direction.")
    return [finding, " ".join(details)] if details else [finding]
