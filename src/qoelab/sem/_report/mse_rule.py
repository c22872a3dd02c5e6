"""The report of an `MseRule`."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list, format_percent
from qoelab.core.render.charts import plot_density, plot_trace
from qoelab.core.result import register_report
from qoelab.sem._algorithms.mse_rule import TASAKA_NAMES
from qoelab.sem._report import citations
from qoelab.sem._report.common import MAX_SERIES_COUNT, add_input_columns, create_condition_chart
from qoelab.sem._report.edges import build_edge_plot, build_edge_table_spec
from qoelab.sem._results import MseRule

#: The verdict counts as evidence if it is this many times as frequent under its own structure as under any other.
_MIN_LIKELIHOOD_RATIO = 3
_SIGNIFICANCE_LEVEL = 0.05
#: The structure that the figures compare the others with, as in the paper.
_REFERENCE = TASAKA_NAMES[0]

_METHOD = (
    "Each of six structures is fitted to one condition, the model condition, with the rows as independent. In each "
    "target condition the items of its endogenous constructs are hidden and every item's expected answer (qoe) is "
    "predicted. The mean squared error (MSE) against the mean opinion score (MOS) is taken over all items for each "
    "posterior draw. The verdicts use each condition as its own target.",
    "For the calibration, answers are simulated from each structure as fitted, and the rule is applied to them with "
    "short chains. Five of the six structures are Markov-equivalent, so they simulate the same answers.",
)


@register_report(MseRule)
def build_mse_rule_content(rule: MseRule) -> Content:
    """Build the report of `rule`."""
    confusion = {"conditions": rule.confused, "chance": rule.chance_of_confusion}
    content = Content(
        title="Tasaka's prediction rule for causal direction",
        conclusion=list(_describe_conclusion(rule)),
        tables=_build_tables(rule),
        plots=[*_build_condition_plots(rule), build_edge_plot(rule.edges), *_build_chain_facets(rule)],
        method=_METHOD,
        citations=[citations.TASAKA],
        data={"method": "mse", "favoured": rule.favoured, "confusion": confusion},
    )
    return add_input_columns(content, rule.columns)


def _describe_conclusion(rule: MseRule) -> Iterator[str]:
    favoured = rule.favoured
    condition_count = len(rule.verdicts)
    rates_by_truth = dict(zip(rule.calibration["truth"], rule.calibration[favoured], strict=True))
    true_rate = rates_by_truth.pop(favoured)
    rival = max(rates_by_truth, key=rates_by_truth.__getitem__)
    is_informative = true_rate >= _MIN_LIKELIHOOD_RATIO * rates_by_truth[rival]
    yield (
        f"Tasaka's rule favours {favoured} in {condition_count - len(rule.confused)} of {condition_count} conditions. "
        f"In simulation it does so {format_percent(true_rate)} of the time when that is true, and "
        f"{format_percent(rates_by_truth[rival])} when {rival} is, "
        f"{'which gives it some weight' if is_informative else 'so this says little about direction'}."
    )
    yield (
        f"f1, f2 and f3 are {format_list(rule.constructs)}. The rule mostly rewards the structure that hides the "
        "fewest items. The default method does not have this bias."
    )
    if rule.confused:
        probability = rule.chance_of_confusion
        yield (
            f"Causal confusion: another structure is favoured in condition {format_list(rule.confused)}. Chance alone "
            f"would {'' if probability >= _SIGNIFICANCE_LEVEL else 'rarely '}do that ({format_percent(probability)} of "
            "the time)."
        )


def _build_tables(rule: MseRule) -> list[TableSpec]:
    verdict_caption = "p_mse is the probability that its MSE is no larger than the rival's."
    calibration_caption = "The fraction of simulated data sets in which each structure is favoured."
    return [
        build_edge_table_spec(rule.edges),
        TableSpec("verdicts", "The favoured structure in each condition", rule.verdicts, verdict_caption),
        TableSpec("calibration", "The rule's verdicts when the truth is known", rule.calibration, calibration_caption),
        TableSpec("mse", "MSE between predicted qoe and MOS", rule.mse, "mse is the median.", in_terminal=False),
        TableSpec("p_mse", "P(MSE of m1 <= MSE of m2)", rule.p_mse, in_terminal=False),
        TableSpec("fits", "Fit of each structure", rule.fits, "With the constructs integrated out.", in_terminal=False),
        TableSpec("qoe", "Expected answers", rule.qoe, in_terminal=False),
    ]


def _build_condition_plots(rule: MseRule) -> Iterator[Plot]:
    is_in_sample = "model_condition == condition"
    chart = create_condition_chart(rule.mse.query(is_in_sample), "structure", "mse", "MSE")
    yield Plot("mse", "MSE by condition", chart, "Posterior medians and 95 % credible intervals.")

    ties = rule.verdicts[["condition"]].assign(m2=_REFERENCE, probability=0.5)
    probabilities = pd.concat([ties, rule.p_mse[rule.p_mse["m1"] == _REFERENCE].query(is_in_sample)])
    chart = create_condition_chart(probabilities, "m2", "probability", "probability")
    caption = f"The probability that the MSE of {_REFERENCE} is no larger than each rival's. Its own line marks a tie."
    yield Plot("p_mse", "P_MSE by condition", chart, caption)

    differences = rule.fits.assign(dic=rule.fits["dic"] - rule.fits.groupby("condition")["dic"].transform("first"))
    chart = create_condition_chart(differences, "structure", "dic", f"DIC minus that of {_REFERENCE}")
    yield Plot("dic", "DIC by condition", chart, "Differences below 5 are negligible.")

    qoe = rule.qoe[rule.qoe["structure"] == _REFERENCE]
    items = qoe["item"].unique()[::3][:MAX_SERIES_COUNT]
    chart = create_condition_chart(qoe[qoe["item"].isin(items)], "item", "qoe", "expected answer")
    yield Plot("qoe", "qoe by condition", chart, f"Every third item, under {_REFERENCE}.")


def _build_chain_facets(rule: MseRule) -> Iterator[Plot]:
    for key, plotter in (("trace", plot_trace), ("density", plot_density)):
        title = f"The {key} of the MSE in the first condition"
        for index, name in enumerate(TASAKA_NAMES):
            draw = partial(plotter, draws=rule.mse_draws[index, 0], chains=rule.chain_count, label=name)
            yield Plot.create_facet(key, index + 1, name, title, draw, "One line per chain.")
