"""The report of `Traffic`."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_number
from qoelab.core.result import register_report
from qoelab.network import _plots
from qoelab.network._report.text import BOTIA_CITATION, EVALVID_CITATION, format_percentage
from qoelab.network._results.traffic import Traffic

_TITLES = {
    "simulation": "Simulated network",
    "packet_table": "Recorded packets",
    "evalvid": "Evalvid's dumps",
    "ns2": "An ns-2 trace",
}
_JITTER_METHOD = "Jitter is the mean absolute change of delay between a source's successive received packets."
_QIBF_METHOD = "QIBF is 0.95 less the mean fraction of incomplete frames among the frame types that occur."


@register_report(Traffic)
def build_traffic_content(traffic: Traffic) -> Content:
    """Build the report, whose conclusion and headlines describe the first video flow if there is one."""
    sent_count = int(traffic.flows["sent"].sum())
    loss = int(traffic.flows["lost"].sum()) / max(sent_count, 1)
    conclusion = (
        f"Of {format_count(sent_count, 'packet')} in {format_number(traffic.duration_s)} s, "
        f"{format_percentage(loss)} were lost."
    )
    plots = _build_time_plots(traffic) if sent_count else []
    headlines = []
    citations = []
    if traffic.video_statistics:
        flow_name, video = next(iter(traffic.video_statistics.items()))
        conclusion += f" {_describe_video_loss(flow_name, video.summary)}"
        headlines = _build_video_headlines(video.summary)
        draw_loss = partial(_plots.plot_loss_by_frame_type, summary=video.summary)
        plots.append(Plot("loss", f"Loss by frame type: {flow_name}", draw_loss))
        citations = [EVALVID_CITATION, BOTIA_CITATION]
    title = _TITLES[traffic.kind]
    return Content(
        title=f"{title}: {traffic.scenario_name}" if traffic.scenario_name else title,
        conclusion=[conclusion],
        headlines=headlines,
        tables=_build_tables(traffic),
        plots=plots,
        method=[_JITTER_METHOD, _QIBF_METHOD],
        citations=citations,
        data={"duration_s": traffic.duration_s, "buffer_ms": traffic.buffer_ms},
    )


def _describe_video_loss(flow_name: str, summary: Mapping[str, float]) -> str:
    late_clause = f", {summary['late_packets']:,} of them by arriving late" if summary["late_packets"] else ""
    return (
        f"The flow {flow_name!r} lost {format_percentage(summary['packet_loss'])} of its packets{late_clause}, which "
        f"damaged {format_percentage(summary['frame_loss'])} of its frames."
    )


def _build_video_headlines(summary: Mapping[str, float]) -> list[Headline]:
    decodable_percentage = format_percentage(summary["decodable_frame_rate"])
    return [
        Headline("Decodable frames", decodable_percentage, "complete, as are all their reference frames"),
        Headline("QIBF", f"{summary['qibf']:.3f}", "0.95 at best; ignores the propagation of errors"),
    ]


def _build_time_plots(traffic: Traffic) -> list[Plot]:
    log = traffic.log
    plots = []
    if log.enqueue_s is not None and log.dequeue_s is not None:
        draw_queue = partial(_plots.plot_queue_length, enqueue_s=log.enqueue_s, dequeue_s=log.dequeue_s)
        plots.append(Plot("queue", "Queue over time", draw_queue, "The mean and the range in each time bin."))
    plots.append(Plot("delay", "Delay over time", partial(_plots.plot_delay, log=log), "The mean in each time bin."))
    return plots


def _build_tables(traffic: Traffic) -> list[TableSpec]:
    return [
        TableSpec("packets", "Packets", traffic.packets, in_terminal=False, in_json=False, in_report=False),
        TableSpec("summary", "Flows", _convert_to_display_units(traffic.flows), _JITTER_METHOD, in_json=False),
        TableSpec("flows", "Flows", traffic.flows, in_terminal=False, in_report=False),
        TableSpec("video", "Video", traffic.video, in_terminal=False, in_report=False),
        TableSpec("modes", "Video loss, as fractions", traffic.modes),
        TableSpec("frame_types", "Packets by frame type", traffic.frame_types, in_terminal=False),
    ]


def _convert_to_display_units(flows: pd.DataFrame) -> pd.DataFrame:
    scaled_columns = {
        "loss, %": 100 * flows["loss"],
        "delay, ms": 1000 * flows["mean_delay_s"],
        "jitter, ms": 1000 * flows["jitter_s"],
        "kbit/s": flows["throughput_bps"] / 1000,
    }
    deadline_columns = flows.filter(regex="^within_")
    return pd.concat([flows[["name", "sent", "lost"]], pd.DataFrame(scaled_columns), deadline_columns], axis=1)
