"""The report of `Delivery`."""

import math
from pathlib import Path

import pandas as pd

from qoelab.core.content import Content, Headline, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.result import register_report
from qoelab.network._report.text import BOTIA_INDEX_METHOD, format_percentage
from qoelab.network._results.delivery import Delivery

#: The metrics that the conclusion states, with their formats.
_METRIC_FORMATS = {"psnr_y": "PSNR {:.2f} dB", "ssim_y": "SSIM {:.3f}", "vmaf": "VMAF {:.1f} ({vmaf_model})"}


@register_report(Delivery)
def build_delivery_content(delivery: Delivery) -> Content:
    """Build the report, which leads with the freezes and the measured quality, and then gives their cause."""
    quality = delivery.quality
    traffic_content = delivery.traffic.build_content()
    quality_content = quality.build_content()
    row = delivery.row()
    freezes = quality.freezes
    sentences = [_describe_freezes(delivery, freezes), _describe_quality(delivery), traffic_content.conclusion[0]]
    per_frame_table = next(table for table in quality_content.tables if table.key == "per_frame")
    metric_citations = [citation for citation in quality_content.citations if not citation.startswith("Botia")]
    return Content(
        title=f"{Path(quality.reference).name} over a simulated network: {delivery.traffic.scenario_name}",
        conclusion=[" ".join(filter(None, sentences))],
        headlines=[_build_freeze_headline(delivery, freezes), *quality_content.headlines, *traffic_content.headlines],
        tables=[
            TableSpec("run", "All values", pd.DataFrame([row]), in_terminal=False, in_json=False, in_report=False),
            *traffic_content.tables,
            TableSpec("freezes", "Freezes", freezes, in_terminal=False),
            per_frame_table,
        ],
        plots=[*traffic_content.plots, *quality_content.plots],
        method=[*traffic_content.method, BOTIA_INDEX_METHOD],
        citations=[*traffic_content.citations, *metric_citations],
        data={**traffic_content.data, **row, "frames": quality.frames, "metrics": quality.metrics},
    )


def _describe_freezes(delivery: Delivery, freezes: pd.DataFrame) -> str:
    frame_count = delivery.quality.frames
    if freezes.empty:
        return f"The received clip has no freeze in its {format_count(frame_count, 'frame')}."
    duration_s = frame_count / delivery.encoded.fps
    return (
        f"The picture is frozen for {format_number(freezes['duration_s'].sum())} s of {format_number(duration_s)} s, "
        f"in {format_count(len(freezes), 'freeze')}; the decoder had no new picture for "
        f"{delivery.repeated_frames:,} of {format_count(frame_count, 'frame')}."
    )


def _build_freeze_headline(delivery: Delivery, freezes: pd.DataFrame) -> Headline:
    frozen_fraction = delivery.quality.per_frame["frozen"].mean()
    detail = "of the clip"
    if not freezes.empty:
        detail += f"; the longest freeze lasts {format_number(freezes['duration_s'].max())} s"
    return Headline("Frozen", format_percentage(frozen_fraction), detail)


def _describe_quality(delivery: Delivery) -> str:
    """State the main metrics, or nothing if none of them was measured."""
    metrics = delivery.quality.metrics
    scores = [
        template.format(metrics[key], vmaf_model=delivery.quality.vmaf_model)
        if math.isfinite(metrics[key])
        else "an infinite PSNR"
        for key, template in _METRIC_FORMATS.items()
        if not math.isnan(metrics.get(key, math.nan))
    ]
    return f"Against the source it has {format_list(scores)}." if scores else ""
