"""The report of a `Direction`."""

from collections.abc import Iterator

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_list
from qoelab.core.messages import Message, Option
from qoelab.core.result import register_report
from qoelab.sem._report import citations
from qoelab.sem._report.common import add_input_columns, create_condition_chart
from qoelab.sem._report.edges import build_edge_plot, build_edge_table_spec, describe_verdicts
from qoelab.sem._results import Direction

_MARGINAL_P_VALUE = 0.05


@register_report(Direction)
def build_direction_content(direction: Direction) -> Content:
    """Build the report of `direction`."""
    dial_caption = "One dial is a single setting that shifts the constructs proportionally."
    shift_chart = create_condition_chart(direction.shifts, "construct", "std", "mean score (SDs)")
    content = Content(
        title="Which construct causes which",
        conclusion=list(_describe_conclusion(direction)),
        tables=[
            build_edge_table_spec(direction.edges),
            TableSpec("hypotheses", "What the conditions act on", direction.hypotheses, dial_caption),
            TableSpec("shifts", "Constructs in each condition", direction.shifts, in_terminal=False),
        ],
        plots=[
            build_edge_plot(direction.edges),
            Plot("shifts", "How the conditions shift each construct", shift_chart, "With 95 % credible intervals."),
        ],
        method=_describe_method(direction),
        citations=[citations.INVARIANCE, citations.TASAKA],
        data={"method": "invariance", "acts_on": direction.acts_on, "fit_p": direction.fit_p},
    )
    return add_input_columns(content, direction.columns)


def _describe_conclusion(direction: Direction) -> Iterator[str]:
    verdicts = describe_verdicts(direction.edges)
    yield f"{verdicts}." if verdicts else "These data cannot tell which construct causes which."
    if direction.acts_on is not None:
        agreement = "do not contradict" if direction.fit_p >= _MARGINAL_P_VALUE else "barely allow"
        yield (
            "This rests on your declaration that the conditions act directly on "
            f"{format_list(direction.acts_on) or 'nothing'} only. The data {agreement} it (p = {direction.fit_p:.2f}), "
            "which does not prove it."
        )
    undetermined_edges = direction.edges[direction.edges["verdict"] == "undetermined"]
    if len(undetermined_edges):
        pairs = format_list(f"{first} with {second}" for first, second in undetermined_edges[["a", "b"]].to_numpy())
        remedies = t"add a setting that does so, or vary two settings independently"
        if direction.acts_on is None:
            remedies += t", or declare with {Option('acts_on')} which constructs the conditions act on directly"
        yield Message(
            t"Undetermined: {pairs}. To decide a pair, the conditions must act on one of the two and not on the "
            t"other: {remedies}."
        )
    yield "The method assumes linear effects, and no unobserved cause that varies from trial to trial."


def _describe_method(direction: Direction) -> list[str]:
    tested_hypothesis = "most probable" if direction.acts_on is None else "declared"
    return [
        "The constructs are fitted with free correlations, a free mean in each condition, and a random effect for each "
        "subject who repeats. A construct that the conditions do not act on directly has the same regression on its "
        "causes in every condition. Every causal order, with every set of constructs acted on, separately or through "
        "one dial, is weighted by how well that holds. Orders that make the same claims have the same weight.",
        "The probability of a path is that of the orders with its cause first, times that of its coefficient not being "
        f"zero. A chi-square test of the {tested_hypothesis} hypothesis gives p = {direction.fit_p:.2f}.",
    ]
