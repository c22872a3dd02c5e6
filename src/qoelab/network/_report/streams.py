"""The report of `Streams`."""

import math
from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_number
from qoelab.core.result import register_report
from qoelab.network import _plots
from qoelab.network._report.text import RTP_CITATION, format_percentage
from qoelab.network._results.summaries import Streams

_MAX_PLOT_COUNT = 12
_JITTER_DECIMAL_PLACES = 3  # in ms; pcap's usual resolution
_METHOD = (
    "The worst stream has the highest loss and, among equals, the highest jitter. A capture at one point shows neither "
    "the delay nor, without decoding, the frame types."
)


@register_report(Streams)
def build_streams_content(result: Streams) -> Content:
    """Build the report, which names the worst stream and lists and plots the streams from the worst."""
    ranked = result.streams.sort_values(["loss", "mean_jitter_without_holds_ms"], ascending=False, kind="stable")
    plots = []
    for index, ssrc in zip(ranked.index[:_MAX_PLOT_COUNT], ranked["ssrc"], strict=False):
        draw_jitter = partial(_plots.plot_jitter, packets=result.packets, stream_number=index + 1, title=ssrc)
        caption = "RFC 3550's running estimate. Ticks mark gaps in the sequence numbers."
        plots.append(Plot.create_facet("jitter", index + 1, "", "Jitter over time", draw_jitter, caption))
    return Content(
        title="RTP streams",
        conclusion=[_describe_worst_stream(ranked)],
        tables=[
            TableSpec("streams", "Streams", result.streams, in_terminal=False, in_report=False),
            TableSpec("summary", "Streams, from the worst", _build_summary(ranked), in_json=False),
            TableSpec("packets", "Packets", result.packets, in_terminal=False, in_json=False, in_report=False),
        ],
        plots=plots,
        method=[_METHOD],
        citations=[RTP_CITATION],
    )


def _build_summary(streams: pd.DataFrame) -> pd.DataFrame:
    summary = streams[["src", "dst", "ssrc", "packets", "missing"]].copy()
    summary["loss, %"] = 100 * streams["loss"]
    summary[["duplicates", "reordered"]] = streams[["duplicates", "reordered"]]
    summary["jitter, ms"] = streams["mean_jitter_ms"].round(_JITTER_DECIMAL_PLACES)
    return summary.reset_index(drop=True)


def _describe_worst_stream(ranked: pd.DataFrame) -> str:
    worst = ranked.iloc[0]
    subject = f"The worst of {len(ranked):,} RTP streams" if len(ranked) > 1 else "The one RTP stream"
    sentence = (
        f"{subject}, {worst['ssrc']} from {worst['src']} to {worst['dst']}, "
        f"lost {format_percentage(worst['loss'])} of its {worst['expected']:,} packets"
    )
    if math.isnan(worst["mean_jitter_ms"]):
        return f"{sentence}."
    sentence += f", and its mean RFC 3550 jitter is {_format_jitter(worst['mean_jitter_ms'])}"
    if worst["mean_jitter_without_holds_ms"] < worst["mean_jitter_ms"]:
        sentence += f", or {_format_jitter(worst['mean_jitter_without_holds_ms'])} without its holds"
    return f"{sentence}."


def _format_jitter(jitter_ms: float) -> str:
    return f"{format_number(round(jitter_ms, _JITTER_DECIMAL_PLACES))} ms"
