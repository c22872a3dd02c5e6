"""The report of `Simulation`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.playback._options import MIN_TRACES_AS_UNITS
from qoelab.playback._plots import plot_trade_off
from qoelab.playback._report.common import create_timeline_plot, describe_scorer, list_citations, select_headings
from qoelab.playback._results import Simulation

_RULE_CITATIONS = (
    "Huang, Johari, McKeown, Trunnell and Watson (2014). A buffer-based approach to rate adaptation.",
    "Spiteri, Urgaonkar and Sitaraman (2016). BOLA: near-optimal bitrate adaptation for online videos.",
)
_DISPLAYED_COLUMNS = ("ladder", "rule", "mos", "data_mb", "stalled", "from_best", "ci_low", "ci_high", "efficient")


@register_report(Simulation)
def build_simulation_content(simulation: Simulation) -> Content:
    """Build the report of a simulation."""
    scores = simulation.scores
    variants = simulation.variants.sort_values("mos", ascending=False, kind="stable")
    conclusion = _describe_variants(simulation, variants)
    if extrapolated_fraction := scores.sessions["extrapolated"].mean():
        conclusion.append(
            f"{format_percent(extrapolated_fraction)} of the playbacks lie outside what the model was fitted on."
        )
    plots = [create_timeline_plot("first_playback", "The first simulated playback", simulation.features, 0)]
    if len(variants) > 1:
        draw = partial(plot_trade_off, variants=simulation.variants)
        plots.insert(
            0,
            Plot("trade_off", "MOS against data", draw, "The line joins those that no other beats in both.", (7, 3.7)),
        )
    has_trace_units = simulation.trace_count >= MIN_TRACES_AS_UNITS
    player_method = (
        "The player fetches one segment at a time, each at exactly its rung's bitrate, starts with the first, and "
        "waits when its buffer is full. A trace repeats. Confidence intervals are of paired differences, across "
        f"{'the traces' if has_trace_units else 'starting points, so they hold for these traces only'}."
    )
    return Content(
        "Simulated playbacks",
        conclusion,
        tables=[
            TableSpec("variants", "Ladders and rules", variants, headings=select_headings(_DISPLAYED_COLUMNS)),
            TableSpec("sessions", "Playbacks", scores.sessions, in_terminal=False, in_json=False, in_report=False),
        ],
        plots=plots,
        method=[player_method, describe_scorer(scores.scorer)],
        citations=[*_RULE_CITATIONS, *list_citations(scores.scorer)],
    )


def _describe_variants(simulation: Simulation, variants: pd.DataFrame) -> list[str]:
    """Describe the first of `variants`, which is the best, and those that are not clearly worse."""
    labels = variants["ladder"] + " with " + variants["rule"] if variants["ladder"].nunique() > 1 else variants["rule"]
    best, *others = variants.assign(label=labels).to_dict("records")
    score = f"the best estimated MOS, {best['mos']:.2f}," if others else f"an estimated MOS of {best['mos']:.2f}"
    paragraphs = [
        f"In {format_count(simulation.playback_count, 'simulated playback')} on "
        f"{format_count(simulation.trace_count, 'trace')}, {best['label']} gives {score} for "
        f"{format_number(best['data_mb'])} MB a playback; {format_percent(best['stalled'])} of them stall."
    ]
    contenders = [
        f"{variant['label']} ({format_number(variant['data_mb'])} MB, {format_percent(variant['stalled'])} stall)"
        for variant in others
        if not variant["ci_high"] < 0
    ]
    if contenders:
        paragraphs.append(f"Not clearly worse: {format_list(contenders)}.")
    return paragraphs
