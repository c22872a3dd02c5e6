"""The presentation of verdicts on causal direction, which both methods share."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from qoelab.core.content import Plot, TableSpec
from qoelab.core.formatting import format_list
from qoelab.sem._algorithms.edges import MIN_VERDICT_PROBABILITY
from qoelab.sem._plots import Edge, plot_path_diagram

#: Rounding to 1.00 would suggest certainty.
_MAX_DISPLAYED_PROBABILITY = 0.99
_HEADINGS = {
    "a": "a",
    "b": "b",
    "verdict": "verdict",
    "p_a_to_b": "P(a causes b)",
    "p_b_to_a": "P(b causes a)",
    "p_none": "P(neither)",
}


def describe_verdicts(edges: pd.DataFrame) -> str:
    """Describe the verdicts that were reached; the result is empty if there are none."""
    return format_list(
        f"{source} {'has no direct link with' if verdict == 'none' else 'causes'} {target} (probability {probability})"
        for source, target, verdict, probability in _iterate_oriented_pairs(edges)
        if verdict != "undetermined"
    )


def build_edge_table_spec(edges: pd.DataFrame) -> TableSpec:
    """Build the main table of a result on causal direction."""
    caption = f"A verdict needs a probability of {MIN_VERDICT_PROBABILITY}."
    return TableSpec("edges", "Verdicts", edges, caption, _HEADINGS)


def build_edge_plot(edges: pd.DataFrame) -> Plot:
    """Build the path diagram of the verdicts."""
    diagram_edges = []
    for source, target, verdict, probability in _iterate_oriented_pairs(edges):
        if verdict == "undetermined":
            diagram_edges.append(Edge(source, target, "?", "undetermined"))
        elif verdict != "none":
            diagram_edges.append(Edge(source, target, probability, "path"))
    names = list(dict.fromkeys([*edges["a"], *edges["b"]]))
    draw = partial(plot_path_diagram, names=names, edges=diagram_edges, item_labels=dict.fromkeys(names, ()))
    return Plot("diagram", "Which causes which", draw, "Numbers are probabilities. A dashed line is undetermined.")


def _iterate_oriented_pairs(edges: pd.DataFrame) -> Iterator[tuple[str, str, str, str]]:
    """Yield each pair with the cause first, its verdict and its formatted probability."""
    for first, second, verdict, probability in edges[["a", "b", "verdict", "probability"]].to_numpy():
        source, target = (second, first) if verdict == "b->a" else (first, second)
        yield source, target, verdict, f"{min(probability, _MAX_DISPLAYED_PROBABILITY):.2f}"
