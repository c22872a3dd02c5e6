"""The parts that the reports of all jobs share."""

import pandas as pd

from qoelab.core.content import TableSpec
from qoelab.core.formatting import format_list, format_percent
from qoelab.encode._options import CODECS, METRICS, Metric
from qoelab.encode._results import JobSummary

VMAF_CITATION = (
    "Li, Aaron, Katsavounidis, Moorthy and Manohara (2016). Toward a practical perceptual video quality metric."
)

_QUALITY_DECIMAL_PLACES = {"vmaf": 2, "psnr": 2, "ssim": 4, "ms_ssim": 4}


def format_quality(value: float, metric: Metric) -> str:
    """Format a value with its metric, as in ``VMAF 93.25``."""
    return f"{metric.label} {value:.{_QUALITY_DECIMAL_PLACES[metric.name]}f}"


def describe_vmaf_setup(job: JobSummary) -> list[str]:
    """State the model and the frame size, on which a VMAF value depends."""
    if job.vmaf_display is None:
        return []
    width, height = job.vmaf_display
    return [f"VMAF was computed with {job.vmaf_model} at {width} x {height}."]


def describe_encoders(job: JobSummary) -> str:
    """Describe how the encodes were made."""
    encoders = format_list(f"{CODECS[codec].encoder} at preset {preset}" for codec, preset in job.presets.items())
    sentences = [f"The encodes were made by {encoders}, and are paired with the source by frame index."]
    if job.keyframe_interval:
        sentences.append(f"Keyframes are {job.keyframe_interval} frames apart.")
    if job.sampled_fraction:
        sentences.append(f"Estimates are from evenly spaced samples, {format_percent(job.sampled_fraction)} in all.")
    return " ".join(sentences)


def build_job_data(job: JobSummary) -> dict[str, object]:
    """Build the JSON members that describe the job."""
    return {
        "encode_count": job.encode_count,
        "presets": dict(job.presets),
        "vmaf_model": job.vmaf_model,
        "vmaf_display": "{}x{}".format(*job.vmaf_display) if job.vmaf_display else None,
        "keyframe_interval_frames": job.keyframe_interval,
        "sampled_fraction": job.sampled_fraction,
    }


def build_encode_table(
    key: str,
    title: str,
    frame: pd.DataFrame,
    metric: Metric = METRICS["vmaf"],
    *,
    in_terminal: bool = True,
    in_report: bool = True,
) -> TableSpec:
    """Build a table that has a row for each encode."""
    headings = {"codec": "codec", "width": "width", "height": "height", "crf": "CRF", "bitrate_kbps": "kbit/s"}
    headings |= {metric.key: metric.label, "estimated": "estimated", "file": "file"}
    decimal_places = {"CRF": 2, "kbit/s": 1, metric.label: _QUALITY_DECIMAL_PLACES[metric.name]}
    return TableSpec(
        key,
        title,
        frame,
        headings=headings,
        decimal_places=decimal_places,
        in_terminal=in_terminal,
        in_report=in_report,
    )
