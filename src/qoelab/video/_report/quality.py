"""The report of one clip."""

import math
from functools import partial

import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.result import register_report
from qoelab.video._plots import plot_metric_over_time, plot_picture_pair
from qoelab.video._report.metrics import BANDS_CITATION, METRIC_LABELS, SITI_EDITION, format_metric, list_citations
from qoelab.video._results import Quality

#: Shorter freezes are listed in their table, and are left out of the conclusion.
_MIN_REPORTED_FREEZE_S = 0.2
_TIME_PLOT_INCHES = (5.2, 2.4)
_PANEL_WIDTH_INCHES = 3.2
_PANEL_TITLE_INCHES = 0.4
_MAX_PANEL_HEIGHT_INCHES = 6


@register_report(Quality)
def build_quality_content(quality: Quality) -> Content:
    """Build the report of a `Quality`."""
    keys = [key for key in METRIC_LABELS if not math.isnan(quality.metrics.get(key, math.nan))]
    citations = list_citations(keys)
    conclusion = [" ".join(_describe_scores(quality, keys) + _describe_freezes(quality) + _describe_gate(quality))]
    if quality.bands:
        citations.append(BANDS_CITATION)
        if not quality.cut_short:
            conclusion.append(_describe_bands(quality))
    return Content(
        title="Video quality",
        conclusion=conclusion,
        headlines=_build_headlines(quality, keys),
        tables=_build_tables(quality),
        plots=_build_time_plots(quality, keys) + _build_picture_plots(quality),
        method=["Each reference frame is compared with the frame on screen at its time, in stored code values."],
        citations=citations,
        data=_build_json_members(quality),
    )


def format_vmaf_setup(quality: Quality) -> str:
    """Format the VMAF model and the size at which it was applied."""
    assert quality.vmaf_display is not None
    width, height = quality.vmaf_display
    return f"{quality.vmaf_model} at {width} x {height}"


def format_thresholds(quality: Quality) -> str:
    """Format the thresholds as ``vmaf 93 and psnr_y 40``."""
    return format_list(f"{key} {threshold:g}" for key, threshold in quality.thresholds.items())


def _describe_scores(quality: Quality, keys: list[str]) -> list[str]:
    extent = f"{format_count(quality.frames, 'frame')} of {quality.video['width']} x {quality.video['height']}"
    if quality.identical:
        return [f"{quality.distorted} is identical to {quality.reference} over {extent}, so PSNR is infinite."]
    scores = [
        f"{METRIC_LABELS[key].label} {format_metric(key, quality.metrics[key])}"
        for key in keys
        if key in ("psnr_y", "ssim_y", "vmaf")
    ]
    if "vmaf" in keys:
        scores[-1] += f" ({format_vmaf_setup(quality)})"
    score_list = f": {format_list(scores)}" if scores else ""
    if not quality.cut_short:
        return [f"{quality.distorted} against {quality.reference}, over {extent}{score_list}."]
    missing_count = quality.pairing["missing_frames"]
    reference_count = quality.frames + quality.pairing["unmatched_reference_frames"]
    cause = "the file is truncated"
    if missing_count:
        cause = f"it lacks {missing_count:,} of the {reference_count:,} frames of {quality.reference}"
    return [f"{quality.distorted} is cut short: {cause}.", f"What it contains is scored, over {extent}{score_list}."]


def _describe_freezes(quality: Quality) -> list[str]:
    durations_s = quality.freezes["duration_s"]
    durations_s = durations_s[durations_s >= _MIN_REPORTED_FREEZE_S]
    if durations_s.empty:
        return []
    total = format_number(durations_s.sum(), 2)
    return [f"The picture has {format_count(len(durations_s), 'freeze')}, for {total} s in all."]


def _describe_gate(quality: Quality) -> list[str]:
    if not quality.thresholds:
        return []
    if not quality.has_failures:
        return [f"It passes the threshold of {format_thresholds(quality)}."]
    reasons = ["it is cut short"] if quality.cut_short else []
    for key in quality.failed_metrics:
        value = quality.metrics.get(key, math.nan)
        reasons.append(f"{key} " + ("could not be computed" if math.isnan(value) else f"is {format_number(value, 5)}"))
    return [f"It fails the threshold of {format_thresholds(quality)}: {format_list(reasons)}."]


def _describe_bands(quality: Quality) -> str:
    labels = {"band_psnr": "PSNR", "band_ssim": "SSIM", "band_vqm": f"{quality.vqm_factor:g} x DCT VQM (approximate)"}
    bands = quality.bands
    band_list = format_list(f"{bands[key]:.0f} by {label}" for key, label in labels.items() if key in bands)
    return f"By Botia's table, which is a convention and not a rating, the MOS band is {band_list}."


def _build_headlines(quality: Quality, keys: list[str]) -> list[Headline]:
    headlines = []
    for key in keys:
        label, description, _ = METRIC_LABELS[key]
        if key == "vmaf":
            description = f"{format_vmaf_setup(quality)}; {description}"
        headlines.append(Headline(label, format_metric(key, quality.metrics[key]), description))
        if key == "psnr_y" and quality.frames > 1:
            cap_db = 6 * quality.video["bits"] + 12
            mean_psnr = format_metric(key, quality.metrics["psnr_y_mean_capped"])
            headlines.append(Headline("Mean PSNR", mean_psnr, f"dB, the mean of frames capped at {cap_db}"))
    return headlines


def _build_tables(quality: Quality) -> list[TableSpec]:
    from qoelab.video._algorithms.ntia import PARAMETER_WEIGHTS

    parameters = pd.DataFrame(list(quality.vqm_parameters.items()), columns=["parameter", "value"])
    parameters["weighted"] = parameters["value"] * parameters["parameter"].map(PARAMETER_WEIGHTS)
    all_values = pd.DataFrame([quality.row()])
    return [
        TableSpec("clips", "All values", all_values, in_terminal=False, in_json=False, in_report=False),
        TableSpec("freezes", "Freezes", quality.freezes, in_terminal=False),
        TableSpec("ntia", "Parameters of NTIA's model", parameters, in_terminal=False, in_json=False),
        TableSpec("per_frame", "Each frame", quality.per_frame, in_terminal=False, in_json=False, in_report=False),
    ]


def _build_time_plots(quality: Quality, keys: list[str]) -> list[Plot]:
    plots = []
    for key in keys:
        if quality.frames > 1 and key in quality.per_frame and key != "ti":
            label = METRIC_LABELS[key].label
            draw = partial(plot_metric_over_time, per_frame=quality.per_frame, column=key, label=label)
            plots.append(Plot(key, label, draw, "Shading marks freezes.", _TIME_PLOT_INCHES))
    return plots


def _build_picture_plots(quality: Quality) -> list[Plot]:
    plots = []
    for row_index, (reference, distorted) in quality.worst_pictures.items():
        frame_index = quality.per_frame["frame"].iloc[row_index]
        time_s = quality.per_frame["time_s"].iloc[row_index]
        height = _PANEL_WIDTH_INCHES * reference.height / reference.width + _PANEL_TITLE_INCHES
        plot = Plot(
            key=f"frame_{frame_index}",
            title=f"Frame {frame_index}, at {time_s:.2f} s",
            draw=partial(plot_picture_pair, reference=reference, distorted=distorted),
            caption="One of the worst: the reference, the distorted frame, and their SSIM (dark is low).",
            size=(3 * _PANEL_WIDTH_INCHES, min(height, _MAX_PANEL_HEIGHT_INCHES)),
        )
        plots.append(plot)
    return plots


def _build_json_members(quality: Quality) -> dict[str, object]:
    row = quality.row()
    return {
        "frames": quality.frames,
        "metrics": quality.metrics,
        "vmaf_model": quality.vmaf_model,
        "vmaf_display": row.get("vmaf_display"),
        "siti_edition": SITI_EDITION if "si" in quality.metrics else None,
        "vqm_parameters": quality.vqm_parameters,
        **quality.pairing,
        **quality.video,
        "identical": quality.identical,
        "cut_short": quality.cut_short,
        "passed": row.get("passed"),
        "bands": quality.bands,
        "vqm_factor": quality.vqm_factor,
    }
