"""The report of `Sweep`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.result import register_report
from qoelab.network import _plots
from qoelab.network._report.text import BOTIA_CITATION, BOTIA_INDEX_METHOD, capitalize_first
from qoelab.network._results.delivery import VMAF_SETUP_COLUMNS
from qoelab.network._results.summaries import Sweep

#: The columns that are averaged and plotted. The conclusion states the first that has values.
_LABELS = {
    "psnr_y": "PSNR",
    "ssim_y": "SSIM",
    "vmaf": "VMAF",
    "expected_mos": "Botia's index",
    "decodable_frame_rate": "decodable frame rate",
    "repeated_frames": "repeated frames",
}


@register_report(Sweep)
def build_sweep_content(sweep: Sweep) -> Content:
    """Build the report, which compares the networks at each random loss."""
    runs = sweep.runs
    labels = {column: label for column, label in _LABELS.items() if column in runs and runs[column].count()}
    means = runs.groupby(["network", "loss"], sort=False)[["packet_loss", *labels]].mean().reset_index()
    headings = {"network": "network", "loss": "random loss", "packet_loss": "packet loss", **labels}
    plots = [
        Plot(
            column,
            f"{capitalize_first(label)} against loss",
            partial(_plots.plot_metric_against_loss, runs=runs, column=column, label=label),
            "Means, with the interquartile range.",
        )
        for column, label in labels.items()
    ]
    return Content(
        title="A sweep over simulated networks",
        conclusion=[_describe_means(runs, next(iter(labels))), *_describe_vmaf(runs)],
        tables=[
            TableSpec("runs", "Runs", runs, in_terminal=False, in_report=False),
            TableSpec("means", "Means by network and random loss", means, headings=headings),
        ],
        plots=plots,
        method=[BOTIA_INDEX_METHOD] if "expected_mos" in labels else [],
        citations=[BOTIA_CITATION],
    )


def _describe_means(runs: pd.DataFrame, column: str) -> str:
    means = runs.groupby("network", sort=False)[column].mean()
    network_means = format_list(f"{mean:.2f} with {name}" for name, mean in means.items())
    return f"{format_count(len(runs), 'simulated run')}. The mean {_LABELS[column]} is {network_means}."


def _describe_vmaf(runs: pd.DataFrame) -> list[str]:
    """Name each VMAF model in use with its frame size, in one paragraph or none."""
    setups = runs.reindex(columns=VMAF_SETUP_COLUMNS).dropna().drop_duplicates()
    descriptions = [f"{model} at {size}" for model, size in setups.itertuples(index=False)]
    return [f"VMAF is {format_list(descriptions)}."] if descriptions else []
