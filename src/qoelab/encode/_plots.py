"""The figures of encoding jobs."""

from typing import TYPE_CHECKING

import pandas as pd

from qoelab.core.render.palette import BLUE, GREY, INK, ORANGE, SERIES
from qoelab.video._shared import format_rate_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL_OFFSET_POINTS = (5, -10)


def plot_probes(ax: Axes, probes: pd.DataFrame, column: str, label: str, target: float, best_crf: float) -> Axes:
    """Plot the quality of each probe against its CRF, numbered in order."""
    ax.axhline(target, color=INK, linewidth=1, linestyle="--", label="target")
    is_best = ~probes["estimated"] & (probes["crf"] == best_crf)
    groups = [
        ("samples", GREY, probes["estimated"]),
        ("whole title", BLUE, ~probes["estimated"] & ~is_best),
        ("selected", ORANGE, is_best),
    ]
    for name, color, is_member in groups:
        if is_member.any():
            ax.plot(probes["crf"][is_member], probes[column][is_member], "o", color=color, label=name)
    _label_points(ax, [str(number + 1) for number in range(len(probes))], probes["crf"], probes[column])
    ax.set(xlabel="CRF", ylabel=label)
    ax.legend()
    return ax


def plot_height_curves(ax: Axes, curves: pd.DataFrame, hull: pd.DataFrame, encodes: pd.DataFrame) -> Axes:
    """Plot the estimated curve and the measurements of each height of one codec, and their hull."""
    ax.plot(hull["bitrate_kbps"], hull["vmaf"], color=INK, linewidth=5, alpha=0.2, label="hull")
    for index, (height, curve) in enumerate(curves.groupby("height")):
        color = SERIES[index % len(SERIES)]
        ax.plot(curve["bitrate_kbps"], curve["vmaf"], color=color, linewidth=1, label=f"{height}p")
        for is_estimated, points in encodes[encodes["height"] == height].groupby("estimated"):
            face_color = "none" if is_estimated else color
            ax.plot(points["bitrate_kbps"], points["vmaf"], "o", color=color, markerfacecolor=face_color, markersize=5)
    _format_axes(ax, pd.concat([curves, encodes]))
    return ax


def plot_ladders(ax: Axes, rungs: pd.DataFrame, hull: pd.DataFrame, fixed_rungs: pd.DataFrame) -> Axes:
    """Plot the hull and the rungs of each codec, and the fixed ladder."""
    for index, (codec, points) in enumerate(hull.groupby("codec", sort=False)):
        ladder = rungs[rungs["codec"] == codec]
        ax.plot(points["bitrate_kbps"], points["vmaf"], color=SERIES[index], linewidth=1, label=str(codec))
        ax.plot(ladder["bitrate_kbps"], ladder["vmaf"], "o", color=SERIES[index], markersize=5)
        first_rungs = ladder.drop_duplicates("height")
        labels = [f"{height}p" for height in first_rungs["height"]]
        _label_points(ax, labels, first_rungs["bitrate_kbps"], first_rungs["vmaf"])
    if len(fixed_rungs):
        ax.plot(fixed_rungs["bitrate_kbps"], fixed_rungs["vmaf"], "x:", color=GREY, label="fixed h264, estimated")
    _format_axes(ax, pd.concat([rungs, fixed_rungs]))
    return ax


def plot_playback(ax: Axes, playback: pd.DataFrame) -> Axes:
    """Plot the mean opinion score of each candidate ladder against the data that it uses."""
    colors = [BLUE if is_efficient else GREY for is_efficient in playback["efficient"]]
    ax.scatter(playback["data_mb"], playback["mos"], color=colors)
    _label_points(ax, playback["ladder"].tolist(), playback["data_mb"], playback["mos"])
    ax.set(xlabel="data for each playback, MB", ylabel="MOS")
    ax.margins(0.2)
    return ax


def _label_points(ax: Axes, labels: list[str], x_values: pd.Series, y_values: pd.Series) -> None:
    for label, x, y in zip(labels, x_values, y_values, strict=True):
        ax.annotate(label, (x, y), xytext=_LABEL_OFFSET_POINTS, textcoords="offset points", size=7)


def _format_axes(ax: Axes, points: pd.DataFrame) -> None:
    format_rate_axis(ax, points["bitrate_kbps"])
    ax.set(xlabel="bit rate, kbit/s", ylabel="VMAF")
    ax.legend(loc="lower right")
