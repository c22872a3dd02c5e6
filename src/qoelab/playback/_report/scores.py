"""The report of `Scores`."""

from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number, format_percent
from qoelab.core.render.charts import plot_histogram, plot_intervals
from qoelab.core.result import register_report
from qoelab.playback._algorithms.features import OUTCOME_RATES
from qoelab.playback._plots import plot_losses
from qoelab.playback._report.common import (
    FEATURE_METHOD,
    LOSS_CAUSES,
    create_timeline_plot,
    describe_outcomes,
    describe_scorer,
    format_rate,
    list_citations,
    select_headings,
)
from qoelab.playback._results import Scores

_MAX_PLOTTED_GROUPS = 20
_GROUP_METHOD = (
    "A group's MOS is its mean, shrunk towards the others by as much as its size warrants, in a normal hierarchical "
    "model. Its confidence interval covers the sampling of playbacks, not the model's own error."
)
_GROUP_HEADINGS = {
    **select_headings(["playbacks", "mos", "ci_low", "ci_high"]),
    "startup_median_s": "start-up, s",
    "rebuffering_ratio": "rebuffering",
    "failure_rate": "failed",
    "exit_before_start_rate": "exited",
    "abandonment_rate": "abandoned",
    "below_average": "below average",
}


@register_report(Scores)
def build_scores_content(scores: Scores) -> Content:
    """Build the report of a scored log."""
    sessions = scores.sessions
    losses = sessions[list(LOSS_CAUSES)].mean()
    conclusion = [_describe_log(scores, losses)]
    tables = []
    plots = []
    for index, (title, groups) in enumerate(scores.rankings.items()):
        key = f"groups_{index}" if index else "groups"
        conclusion.append(_describe_ranking(title, groups, losses))
        tables.append(_build_ranking_table(key, title, groups))
        plots += _build_ranking_plots(key, title, groups, sessions["mos"].mean())
    extrapolated_count = int(sessions["extrapolated"].sum())
    if extrapolated_count:
        conclusion.append(
            f"{format_count(extrapolated_count, 'playback')} ({format_percent(extrapolated_count / len(sessions))}) "
            "lie outside what the model was fitted on, so their scores are less certain."
        )

    displayed = ["session", "mos", "low", "high", *LOSS_CAUSES]
    displayed += ["outcome"] if describe_outcomes(sessions) else []
    displayed += ["outside"] if extrapolated_count else []
    caption = "Low and high are the ends of the 90 % prediction interval of the MOS in a rating test."
    headings = select_headings(displayed)
    tables.append(TableSpec("sessions", "Playbacks", sessions, caption, headings, in_terminal=not scores.rankings))
    histogram = partial(plot_histogram, values=sessions["mos"], label="estimated MOS", count_label="playbacks")
    plots.append(Plot("spread", "The playbacks' scores", histogram))
    worst_row = int(np.argmin(sessions["mos"].where(sessions["duration_s"] != 0).fillna(np.inf)))
    plots.append(
        create_timeline_plot(
            "worst", f"The worst playback: {sessions['session'][worst_row]}", scores.features, worst_row
        )
    )
    calibration = scores.scorer.calibration
    return Content(
        "Estimated MOS from a player log",
        conclusion,
        _build_headlines(scores),
        tables,
        plots,
        [describe_scorer(scores.scorer), FEATURE_METHOD, *([_GROUP_METHOD] if scores.rankings else [])],
        list_citations(scores.scorer),
        {
            "mos": sessions["mos"].mean(),
            **{str(name): loss for name, loss in losses.items()},
            **scores.metrics,
            "calibration": calibration and asdict(calibration),
        },
    )


def _describe_log(scores: Scores, losses: pd.Series) -> str:
    sessions = scores.sessions
    loss_list = format_list(f"{losses[column]:z.2f} to {cause}" for column, cause in LOSS_CAUSES.items())
    text = (
        f"Over {format_count(len(sessions), 'playback')}, the estimated MOS averages {sessions['mos'].mean():.2f} of "
        f"{format_number(scores.scorer.scale[1])}. It loses {loss_list}.{describe_outcomes(sessions)}"
    )
    if sessions.loc[sessions["duration_s"] != 0, ["initial_delay_s", "stall_count"]].isna().any(axis=None):
        text += " Waits that the log does not show count as none, so the truth may be lower."
    return text


def _build_headlines(scores: Scores) -> list[Headline]:
    mos = scores.sessions["mos"]
    stall_counts = scores.sessions["stall_count"].dropna()
    metrics = {name: value for name, value in scores.metrics.items() if not np.isnan(value)}
    headlines = [
        Headline("Mean MOS", f"{mos.mean():.2f}"),
        Headline("Worst tenth", f"{mos.quantile(0.1):.2f}", "or lower"),
    ]
    if "startup_median_s" in metrics:
        headlines.append(Headline("Median start-up", f"{format_number(metrics['startup_median_s'])} s"))
    if len(stall_counts):
        headlines.append(Headline("Playbacks that stall", format_percent(stall_counts.gt(0).mean())))
    labels = {
        "rebuffering_ratio": "Rebuffering ratio",
        "failure_rate": "Failures",
        "exit_before_start_rate": "Exits before start",
    }
    return headlines + [
        Headline(label, format_rate(metrics[name])) for name, label in labels.items() if name in metrics
    ]


def _get_key_columns(groups: pd.DataFrame) -> list[str]:
    names = list(groups.columns)
    return names[: names.index("playbacks")]


def _format_group_labels(groups: pd.DataFrame) -> list[str]:
    return [", ".join(map(str, key)) for key in groups[_get_key_columns(groups)].itertuples(index=False)]


def _describe_ranking(title: str, groups: pd.DataFrame, overall_losses: pd.Series) -> str:
    lowest = groups.iloc[0]
    cause = LOSS_CAUSES[str((lowest[list(LOSS_CAUSES)] - overall_losses).astype(float).idxmax())]
    text = (
        f"By {title}, the lowest is {_format_group_labels(groups.head(1))[0]}, at {lowest['mos']:.2f} "
        f"({lowest['ci_low']:.2f} to {lowest['ci_high']:.2f}), and it differs most in {cause}."
    )
    low_count = int(groups["below_average"].sum())
    if low_count:
        verb = "is" if low_count == 1 else "are"
        text += f" {format_count(low_count, 'group')} of {len(groups):,} {verb} clearly below the average."
    else:
        text += f" None of the {len(groups):,} is clearly below the average."
    for column, noun in (("failure_rate", "failures"), ("exit_before_start_rate", "exits before the start")):
        event_counts = groups[column] * groups["playbacks"]
        if event_counts.sum() > 0:
            worst = groups.loc[[event_counts.idxmax()]]
            rate = format_rate(worst[column].iloc[0])
            text += f" Most {noun} are in {_format_group_labels(worst)[0]}, where they are {rate} of the playbacks."
    return text


def _build_ranking_table(key: str, title: str, groups: pd.DataFrame) -> TableSpec:
    headings = {
        name: heading
        for name, heading in _GROUP_HEADINGS.items()
        if groups[name].notna().any() and (name not in OUTCOME_RATES or groups[name].any() or name == "failure_rate")
    }
    headings = select_headings(_get_key_columns(groups)) | headings
    return TableSpec(key, f"By {title}, worst first", groups, "MOS is shrunk towards the average.", headings)


def _build_ranking_plots(key: str, title: str, groups: pd.DataFrame, mean_mos: float) -> list[Plot]:
    groups = groups.head(_MAX_PLOTTED_GROUPS)
    labels = _format_group_labels(groups)
    size = (5.2, 1.3 + 0.24 * len(labels))
    draw_intervals = partial(
        plot_intervals, labels=labels, table=groups, name="mos", axis_label="estimated MOS", line=mean_mos
    )
    draw_losses = partial(plot_losses, labels=labels, groups=groups, causes=LOSS_CAUSES)
    return [
        Plot(key, f"MOS by {title}", draw_intervals, "With 95 % confidence intervals. The line is the average.", size),
        Plot(f"{key}_losses", f"What is lost, by {title}", draw_losses, size=size),
    ]
