"""The report of `Scores`."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number, format_percent
from qoelab.core.result import register_report
from qoelab.core.tables.scales import format_scale
from qoelab.ratings import _plots
from qoelab.ratings._algorithms.controls import MUSHRA_MAX_FAILURE_PERCENT, MUSHRA_THRESHOLD
from qoelab.ratings._algorithms.diagnostics import EXTREME_FRACTION
from qoelab.ratings._algorithms.dmos import find_test_stimuli
from qoelab.ratings._algorithms.methods import SCREENING_METHODS
from qoelab.ratings._algorithms.sample_size import POWER
from qoelab.ratings._options import Interval, Method
from qoelab.ratings._report import citations
from qoelab.ratings._report.labs import LINK_METHOD, describe_labs
from qoelab.ratings._report.layout import build_layout_data, describe_layout
from qoelab.ratings._results import Scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class _MethodText:
    label: str
    description: str
    citations: tuple[str, ...]


_METHOD_TEXTS: dict[Method, _MethodText] = {
    "auto": _MethodText(
        "subject model",
        "Each subject has a bias and an inconsistency, both shrunk towards the panel's. A score is the mean of the "
        "votes minus their biases, weighted by consistency.",
        (citations.LI,),
    ),
    "mos": _MethodText("MOS", "A score is the mean of the votes, the mean opinion score (MOS).", (citations.P910,)),
    "dmos": _MethodText(
        "DMOS",
        "A score is the mean of each subject's vote minus their vote on the hidden reference, plus the top of the "
        "scale. Higher is better, and a score may exceed the top.",
        (citations.P910,),
    ),
    "bt500": _MethodText(
        "screened MOS", "The MOS after BT.500's screening, which skips unanimous stimuli here.", (citations.BT500,)
    ),
    "correlation": _MethodText(
        "screened MOS",
        "The MOS after BT.1788's screening: a subject is rejected if the lower of their Pearson and Spearman "
        "correlations with the MOS is below 0.7 and more than one SD below the mean.",
        (citations.BT1788,),
    ),
    "pearson": _MethodText(
        "screened MOS",
        "The MOS without the subjects whose Pearson correlation with it is below 0.7 and more than one SD below the "
        "mean.",
        (citations.BT500,),
    ),
    "p913": _MethodText("P.913", "The MOS after each subject's mean offset is subtracted.", (citations.P913,)),
    "p910": _MethodText("P.910", "The subject model of P.910's Annex E.", (citations.P910, citations.LI)),
    "mushra": _MethodText(
        "MUSHRA",
        f"The mean after BS.1534's post-screening: a listener is rejected for rating the hidden reference below "
        f"{MUSHRA_THRESHOLD}, or the mid-range anchor above {MUSHRA_THRESHOLD}, on more than "
        f"{MUSHRA_MAX_FAILURE_PERCENT} % of the items.",
        (citations.BS1534,),
    ),
}
_INTERVAL_TEXTS: dict[Interval, str] = {
    "t": "Student's t",
    "normal": "the normal distribution",
    "model": "the model's weights",
}
_STIMULUS_HEADINGS = {
    "stimulus": "stimulus",
    "score": "score",
    "ci_low": "95 % low",
    "ci_high": "95 % high",
    "n": "votes",
    "mos": "plain MOS",
    "sd": "SD",
}
_CONDITION_HEADINGS = {
    "condition": "condition",
    "score": "mean",
    "ci_low": "95 % low",
    "ci_high": "95 % high",
    "median": "median",
    "q1": "Q1",
    "q3": "Q3",
}
_INTERVAL_CAPTION = "Bars are 95 % confidence intervals."
_MAX_BOX_COUNT = 60
_MAX_CONTENT_PLOT_COUNT = 24
_MAX_SERIES_COUNT = 14
_SAMPLE_SIZE_HEADINGS = {
    "size": "points",
    "for_interval": "for that half-width",
    "for_difference": "to detect that difference",
}


@register_report(Scores)
def build_scores_content(scores: Scores) -> Content:
    """Build the report of `scores`."""
    method_text = _METHOD_TEXTS[scores.method]
    sample_size_text = _describe_sample_size(scores)
    lab_text = None if scores.labs is None else describe_labs(scores.labs)
    extreme_percent = format_percent(EXTREME_FRACTION)
    return Content(
        title=f"Ratings: {method_text.label}",
        conclusion=[
            text for text in (_describe_scores(scores), lab_text, sample_size_text, describe_layout(scores)) if text
        ],
        headlines=_build_headlines(scores),
        tables=[
            TableSpec(
                "stimuli", "Stimuli", scores.stimuli, headings=_STIMULUS_HEADINGS, in_terminal=scores.conditions is None
            ),
            *_build_optional_tables(scores),
            TableSpec("subjects", "Subjects", scores.subjects, in_terminal=False),
            TableSpec("distribution", "Shares of votes", scores.distribution, in_terminal=False),
            TableSpec(
                "needed", "Subjects for a next study", scores.needed, headings=_SAMPLE_SIZE_HEADINGS, in_terminal=False
            ),
        ],
        plots=_build_plots(scores, method_text.label, has_sample_sizes=sample_size_text is not None),
        method=[
            f"{method_text.description} Confidence intervals use {_INTERVAL_TEXTS[scores.interval]}, and are truncated "
            "at the ends of the possible scores.",
            *([LINK_METHOD] if lab_text else []),
            f"Good or better is the top {extreme_percent} of the scale; poor or worse the bottom {extreme_percent}.",
        ],
        citations=[
            *method_text.citations,
            *([citations.DEMING] if lab_text else []),
            citations.SOS,
            citations.KRIPPENDORFF,
        ],
        data={
            "method": scores.method,
            "interval": scores.interval,
            **build_layout_data(scores),
            "votes": len(scores.votes),
            "repeats": scores.votes.repeat_count,
            "sos": scores.sos,
            "alpha": scores.alpha,
            "reliability": scores.reliability,
        },
    )


def _build_optional_tables(scores: Scores) -> list[TableSpec]:
    tables = []
    if scores.conditions is not None:
        caption = "Scores after post-screening. The confidence intervals are over listeners, and are not adjusted."
        tables.append(TableSpec("conditions", "Scores by condition", scores.conditions, caption, _CONDITION_HEADINGS))
    if scores.labs is not None:
        caption = "A lab's score is the offset plus the gain times the base lab's score."
        tables.append(TableSpec("labs", "Labs", scores.labs, caption))
    return tables


def _describe_scores(scores: Scores) -> str:
    stimuli = scores.stimuli
    panel = f" by {format_count(len(scores.subjects), 'subject')}" if len(scores.subjects) else ""
    # The DMOS of a reference is exact by definition, so its interval says nothing about the precision.
    half_widths = (
        stimuli["ci"] if scores.reference_ids is None else stimuli["ci"][find_test_stimuli(scores.reference_ids)]
    )
    median_half_width = half_widths.dropna().median()
    precision = (
        "" if math.isnan(median_half_width) else f", typically to within \u00b1{format_number(median_half_width, 2)}"
    )
    sentences = [
        f"{format_count(len(scores.votes), 'vote')}{panel} on {format_count(len(stimuli), 'stimulus', 'stimuli')} give "
        f"scores from {format_number(stimuli['score'].min())} to {format_number(stimuli['score'].max())} on the scale "
        f"{format_scale(scores.scale)}{precision}."
    ]
    rejected_subjects = scores.subjects["subject"][scores.subjects["rejected"]]
    if len(rejected_subjects) or scores.method in (*SCREENING_METHODS, "mushra"):
        sentences.append(f"Rejected: {format_list(rejected_subjects) or 'nobody'}.")
    if scores.method == "dmos":
        sentences.append(f"Higher is better, and {format_number(scores.scale[1])} is as good as the reference.")
    return " ".join(sentences)


def _describe_sample_size(scores: Scores) -> str | None:
    sizes = scores.needed[scores.needed["size"] == scores.precision].iloc[0]
    if sizes.isna().any():
        return None
    return (
        f"With votes like these, a next study needs {sizes['for_interval']:,.0f} subjects per stimulus for intervals "
        f"of \u00b1{format_number(scores.precision)}, and {sizes['for_difference']:,.0f} to detect a difference of "
        f"that size {format_percent(POWER)} of the time."
    )


def _build_headlines(scores: Scores) -> list[Headline]:
    statistics = [
        ("Reliability of the MOS", scores.reliability, "its correlation with another panel's"),
        ("Krippendorff's alpha", scores.alpha, "the agreement of single subjects"),
        ("SOS parameter", scores.sos, "0 if all agree, 1 if votes fall at the two ends"),
    ]
    return [Headline(label, f"{value:.2f}", detail) for label, value, detail in statistics if not math.isnan(value)]


def _build_plots(scores: Scores, label: str, *, has_sample_sizes: bool) -> list[Plot]:
    draw_scores = partial(_plots.plot_scores, stimuli=scores.stimuli, label=label)
    draw_distribution = partial(_plots.plot_distribution, shares=scores.distribution)
    draw_extremes = partial(_plots.plot_extreme_shares, shares=scores.distribution)
    draw_sos = partial(_plots.plot_sos_curve, stimuli=scores.stimuli, sos_parameter=scores.sos, scale=scores.scale)
    plots = [
        Plot("scores", "Scores", draw_scores, _INTERVAL_CAPTION),
        *_build_box_plots(scores),
        *_build_curve_plots(scores),
        Plot("distribution", "Distribution of the votes", draw_distribution),
        Plot("good_and_poor", "Good or better, poor or worse", draw_extremes),
        Plot("sos", "Standard deviation of the votes", draw_sos),
    ]
    if len(scores.subjects) > 1:
        draw_subjects = partial(_plots.plot_subjects, subjects=scores.subjects)
        plots.append(Plot("subjects", "Subjects", draw_subjects, "Rejected subjects are red."))
    if has_sample_sizes:
        plots.append(
            Plot("needed", "Subjects for a next study", partial(_plots.plot_sample_sizes, table=scores.needed))
        )
    return plots


def _build_box_plots(scores: Scores) -> list[Plot]:
    conditions = scores.conditions
    if conditions is None or len(conditions) > _MAX_BOX_COUNT:
        return []

    def draw_boxes(ax: Axes) -> None:
        votes, names = scores.group_votes_by_condition()
        values = [votes.values[votes.stimulus_ids == names.index(name)] for name in conditions["condition"]]
        _plots.plot_condition_boxes(ax, conditions, values)

    caption = "Boxes span the quartiles around the median. Red marks the mean with its 95 % confidence interval."
    return [Plot("conditions", "Conditions", draw_boxes, caption)]


def _build_curve_plots(scores: Scores) -> list[Plot]:
    """Plot the scores against a setting: over all contents if each has every point, and for each content."""
    axes = scores.curve_axes
    if axes is None:
        return []
    columns = [axes.against] if axes.series is None else [axes.against, axes.series]
    stimuli = scores.stimuli.dropna(subset=columns)
    series_order = None if axes.series is None else stimuli[axes.series].unique().tolist()
    if stimuli.empty or len(series_order or ()) > _MAX_SERIES_COUNT:
        return []
    limits = (scores.scale[0], max(scores.scale[1], stimuli["ci_high"].max()))
    label = "DMOS" if scores.method == "dmos" else "MOS"

    def draw_curves(ax: Axes, content: object = None) -> None:
        if content is None or axes.content is None:
            table = scores.average_scores(columns)
        else:
            table = scores.average_scores([*columns, axes.content])
            table = table[table[axes.content] == content]
        series = None if axes.series is None else table[axes.series]
        title = "" if content is None else str(content)
        _plots.plot_curves(
            ax, table[axes.against], series, table, label, series_order=series_order, limits=limits, title=title
        )

    contents = [] if axes.content is None else stimuli[axes.content].dropna().unique().tolist()
    plots = []
    if axes.content is None or _has_all_contents(stimuli, columns, axes.content):
        caption = f"Means over the stimuli at each point. {_INTERVAL_CAPTION}"
        plots.append(Plot("curves", f"{label} against {axes.against}", draw_curves, caption))
    if len(contents) > 1:
        title = f"{label} against {axes.against}, by content"
        for number, content in enumerate(contents[:_MAX_CONTENT_PLOT_COUNT], start=1):
            draw = partial(draw_curves, content=content)
            plots.append(Plot.create_facet("curves", number, str(content), title, draw, _INTERVAL_CAPTION))
    return plots


def _has_all_contents(stimuli: pd.DataFrame, columns: list[str], content_column: str) -> bool:
    """Return whether every point has every content. Otherwise a curve would show the contents, not the setting."""
    content_counts = stimuli.groupby(columns)[content_column].nunique()
    return bool((content_counts == stimuli[content_column].nunique()).all())
