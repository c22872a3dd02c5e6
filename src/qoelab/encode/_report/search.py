"""The report of a CRF search."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot
from qoelab.core.formatting import format_count
from qoelab.core.messages import Message, Option
from qoelab.core.result import register_report
from qoelab.encode._plots import plot_probes
from qoelab.encode._report.job import (
    VMAF_CITATION,
    build_encode_table,
    build_job_data,
    describe_encoders,
    describe_vmaf_setup,
    format_quality,
)
from qoelab.encode._results import CrfSearch

_MAX_STILL_VMAF = 98
_METHOD = (
    "Each CRF is chosen by the secant method on a scale on which the metric is nearly linear, within the bracket of "
    "the earlier encodes. The selected encode was scored on every frame of the title."
)


@register_report(CrfSearch)
def build_search_content(search: CrfSearch) -> Content:
    """Build the report of a `CrfSearch`."""
    metric = search.target.metric
    draw_probes = partial(
        plot_probes,
        probes=search.encodes,
        column=metric.key,
        label=metric.label,
        target=search.target.value,
        best_crf=float(search.best["crf"]),
    )
    details = [f"The search took {format_count(search.encode_count, 'encode')}.", *describe_vmaf_setup(search.job)]
    details += [f"The encode is saved as {path}." for path in search.saved_paths]
    return Content(
        title=f"CRF search of {search.job.source}",
        conclusion=[_describe_outcome(search), " ".join(details)],
        tables=[
            build_encode_table("selected", "Selected encode", pd.DataFrame([search.best]), metric, in_terminal=False),
            build_encode_table("encodes", "Encodes in order", search.encodes, metric),
        ],
        plots=[Plot("search", "The encodes of the search", draw_probes, "The numbers give their order.")],
        method=[_METHOD, describe_encoders(search.job)],
        citations=[VMAF_CITATION] if search.job.vmaf_model else [],
        data={
            "feasible": search.feasible,
            "reason": search.reason,
            "best": dict(search.best),
            "reach": {metric.key: search.target.value},
            "percentile": search.percentile,
            **build_job_data(search.job),
        },
    )


def _describe_outcome(search: CrfSearch) -> str:
    target = search.target
    best = search.best
    goal = f"{target.metric.label} {target.value:g}"
    if search.percentile is not None:
        goal += f" at percentile {search.percentile:g} of the frames"
    quality = format_quality(float(best[target.metric.key]), target.metric)
    encode = f"{best['codec']} at {best['height']}p and CRF {best['crf']:g} gives {quality}"
    encode += f" for {best['bitrate_kbps']:,.1f} kbit/s"
    if search.reason is None:
        return f"{goal} is reached: {encode}."
    if search.reason == "quality_limit":
        may_be_still = target.metric.name == "vmaf" and float(best["vmaf"]) < _MAX_STILL_VMAF
        hint = f" A still picture scores below {_MAX_STILL_VMAF} even against itself." if may_be_still else ""
        return Message(
            t"{goal} is out of reach at this height, even at the lowest CRF.{hint} At best, {encode}. "
            t"Lower {Option('reach')}."
        )
    return Message(
        t"{goal} is out of reach within {target.max_bitrate_kbps:,g} kbit/s. At best, {encode}. Raise "
        t"{Option('max_bitrate_kbps')}, or try another {Option('height')} or {Option('codec')}."
    )
