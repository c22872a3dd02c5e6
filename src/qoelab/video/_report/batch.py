"""The report of many clips."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.messages import format_message
from qoelab.core.result import register_report
from qoelab.video._plots import plot_rate_quality
from qoelab.video._report.metrics import (
    METRIC_LABELS,
    SITI_EDITION,
    count_metric_decimals,
    format_metric,
    list_citations,
)
from qoelab.video._report.quality import format_thresholds, format_vmaf_setup
from qoelab.video._results import Batch


@register_report(Batch)
def build_batch_content(batch: Batch) -> Content:
    """Build the report of a `Batch`."""
    results = [quality for _, quality in batch.scored_results]
    # The input table may have columns of the same names, so measured values are taken from the results.
    values = pd.DataFrame([quality.row() for quality in results])
    values[["stimulus", "content"]] = batch.clips.loc[batch.clips["error"].isna(), ["stimulus", "content"]].to_numpy()
    keys = [key for key in METRIC_LABELS if key not in ("si", "ti") and key in values and values[key].count()]
    whole_clips = values[~values["cut_short"]]
    vmaf_models = {quality.vmaf_model for quality in results} - {None}
    return Content(
        title="Video quality",
        conclusion=[" ".join(_describe_counts(batch) + _describe_range(batch, whole_clips, keys))],
        tables=[
            _build_clips_table(batch, keys),
            TableSpec("per_frame", "Each frame", batch.per_frame, in_terminal=False, in_json=False, in_report=False),
        ],
        plots=_build_rate_plots(whole_clips, keys),
        citations=list_citations(keys),
        data={
            "vmaf_model": vmaf_models.pop() if len(vmaf_models) == 1 else None,
            "siti_edition": SITI_EDITION if "si" in values else None,
            "passed": not batch.has_failures if results[0].thresholds else None,
        },
    )


def _describe_counts(batch: Batch) -> list[str]:
    scored = batch.scored_results
    sentences = [f"Scored: {len(scored):,} of {format_count(len(batch.results), 'pair')}."]
    first_result = scored[0][1]
    stimuli_by_finding = {
        "Not scored": batch.clips["stimulus"][batch.clips["error"].notna()].tolist(),
        "Cut short, and so not ranked": [name for name, quality in scored if quality.cut_short],
        "Identical to the reference, with an infinite PSNR": [name for name, quality in scored if quality.identical],
        f"Failed the threshold of {format_thresholds(first_result)}": [
            name for name, quality in scored if quality.has_failures
        ],
    }
    sentences += [f"{finding}: {format_list(stimuli)}." for finding, stimuli in stimuli_by_finding.items() if stimuli]
    if first_result.thresholds and not batch.has_failures:
        sentences.append(f"All pass the threshold of {format_thresholds(first_result)}.")
    return sentences


def _describe_range(batch: Batch, whole_clips: pd.DataFrame, keys: list[str]) -> list[str]:
    """Describe the lowest and the highest value of the main metric, and the VMAF models."""
    sentences = []
    ranked_keys = [key for key in ("vmaf", "ssim_y", *keys) if key in keys and whole_clips[key].count()]
    if ranked_keys:
        key = ranked_keys[0]
        values = whole_clips[key].to_numpy(float)
        indices = whole_clips[key].argmin(), whole_clips[key].argmax()
        ends = [f"{format_metric(key, values[index])} ({whole_clips['stimulus'].iloc[index]})" for index in indices]
        extent = f"is {ends[0]}" if ends[0] == ends[1] else f"runs from {ends[0]} to {ends[1]}"
        sentences.append(f"{METRIC_LABELS[key].label} {extent}.")
    setups = dict.fromkeys(format_vmaf_setup(quality) for _, quality in batch.scored_results if quality.vmaf_model)
    if setups:
        sentences.append(f"VMAF was computed with {format_list(setups)}.")
    return sentences


def _build_clips_table(batch: Batch, keys: list[str]) -> TableSpec:
    clips = batch.clips.copy()
    for row_index, error in batch.errors.items():
        clips.loc[row_index, "error"] = format_message(error, batch.origin.format_option)
    labels = {key: METRIC_LABELS[key].label for key in keys}
    labels |= {"bitrate_kbps": "kbit/s", "distorted_height": "height", "frames": "frames"}
    if any(quality.cut_short for _, quality in batch.scored_results):
        labels["cut_short"] = "cut short"
    labels["passed"] = "passed"
    headings = {"stimulus": "stimulus"}
    headings |= {f"{key}_measured" if f"{key}_measured" in clips else key: label for key, label in labels.items()}
    decimal_places = {labels[key]: count_metric_decimals(key) for key in keys}
    return TableSpec("clips", "Clips", clips, headings=headings, decimal_places=decimal_places)


def _build_rate_plots(whole_clips: pd.DataFrame, keys: list[str]) -> list[Plot]:
    if whole_clips["bitrate_kbps"].count() < 2:
        return []
    points = pd.DataFrame(
        {"series": whole_clips["content"], "rate": whole_clips["bitrate_kbps"], "label": whole_clips["stimulus"]}
    )
    plots = []
    for key in keys:
        label = METRIC_LABELS[key].label
        draw = partial(plot_rate_quality, points=points.assign(quality=whole_clips[key]), quality_label=label)
        plots.append(Plot(key, f"{label} against bit rate", draw))
    return plots
