"""The reports of `Features` and `Timeline`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number, format_percent
from qoelab.core.render.charts import plot_histogram
from qoelab.core.result import register_report
from qoelab.playback._plots import plot_timeline
from qoelab.playback._report.common import (
    FEATURE_METHOD,
    TIMELINE_CAPTION,
    describe_outcome,
    describe_outcomes,
    select_headings,
)
from qoelab.playback._results import Features, Timeline

_PLOTTED_FEATURES = ("initial_delay_s", "stall_count", "stall_total_s", "bitrate_mean_kbps", "switch_count")


@register_report(Features)
def build_features_content(features: Features) -> Content:
    """Build the report of the features of a log."""
    sessions = features.sessions
    conclusion = format_count(len(sessions), "playback")
    if sessions["duration_s"].notna().any():
        conclusion += f", with {format_number(sessions['duration_s'].sum() / 60)} minutes of media"
    conclusion += "."
    if sessions["stall_count"].notna().any():
        conclusion += f" {format_percent(sessions['stall_count'].dropna().gt(0).mean())} of them stall."
    if sessions["initial_delay_s"].notna().any():
        conclusion += f" The median start-up takes {format_number(sessions['initial_delay_s'].median())} s."
    outcomes = describe_outcomes(sessions)
    varying_features = [name for name in _PLOTTED_FEATURES if name in sessions and sessions[name].nunique() > 1]
    plots = [
        Plot.create_facet(
            "spread",
            number,
            name,
            "How the playbacks differ",
            partial(plot_histogram, values=sessions[name], label=name, count_label="playbacks"),
            "",
        )
        for number, name in enumerate(varying_features)
    ]
    headings = select_headings(["session", "duration_s", *_PLOTTED_FEATURES, *(["outcome"] if outcomes else [])])
    table = TableSpec("sessions", "Playbacks", sessions, "The saved table has further columns.", headings)
    return Content("Playback features", [conclusion + outcomes], (), [table], plots, [FEATURE_METHOD])


@register_report(Timeline)
def build_timeline_content(timeline: Timeline) -> Content:
    """Build the report of one playback."""
    session = timeline.session
    return Content(
        f"Playback {session['session']}",
        [_describe_playback(session)],
        tables=[TableSpec("events", "What happened", timeline.events)],
        plots=[
            Plot("timeline", "The playback", partial(plot_timeline, events=timeline.events), TIMELINE_CAPTION, (8, 3.2))
        ],
        data={"session": session.to_frame().T.infer_objects().to_dict("records")[0]},
    )


def _describe_playback(session: pd.Series) -> str:
    def format_seconds(name: str) -> str:
        return "an unknown time" if pd.isna(session[name]) else f"{format_number(session[name])} s"

    outcome = describe_outcome(session["outcome"])
    if session["duration_s"] == 0:
        sentences = [f"{session['session']} {outcome}."]
    else:
        sentences = [
            f"{session['session']} starts after {format_seconds('initial_delay_s')}, and plays "
            f"{format_seconds('duration_s')}."
        ]
        if pd.isna(session["stall_count"]):
            sentences.append("The log says nothing of stalls.")
        else:
            stalls = format_count(int(session["stall_count"]), "stall")
            sentences.append(f"It has {stalls}, of {format_seconds('stall_total_s')} in all.")
        if outcome:
            sentences.append(f"It {outcome}.")
    if "low" in session and pd.notna(session["mos"]):
        sentences.append(f"Its estimated MOS is {session['mos']:.2f}.")
    return " ".join(sentences)
