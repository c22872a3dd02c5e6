"""The figures of video results."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import NumericArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, ORANGE, SERIES
from qoelab.video._algorithms.picture import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINT_COUNT = 1500
_MAX_PANEL_SIDE = 640
_PANEL_TITLES = ("reference", "distorted", "SSIM: black is 0, pale is 1")
_MAX_LEGEND_LABEL_LENGTH = 20
#: The labels of more points would cover each other.
_MAX_LABELED_POINT_COUNT = 40
#: A rate axis that spans less than this factor also has ticks at 2 and 5.
_MAX_FINE_TICK_RATIO = 100


def plot_metric_over_time(ax: Axes, per_frame: pd.DataFrame, column: str, label: str) -> Axes:
    """Plot a per-frame metric, with freezes shaded. A long clip is binned, and each bin's range preserves dips."""
    bin_ids = np.arange(len(per_frame)) // (len(per_frame) // _MAX_POINT_COUNT + 1)
    binned_values = per_frame[column].replace(np.inf, np.nan).groupby(bin_ids)
    times_s = per_frame["time_s"].groupby(bin_ids).first().to_numpy()
    ax.fill_between(times_s, binned_values.min(), binned_values.max(), color=BLUE, alpha=0.3, linewidth=0)
    ax.plot(times_s, binned_values.mean(), color=BLUE, linewidth=1)

    end_s = 2 * times_s[-1] - times_s[-2]
    durations_s = np.diff(times_s, append=end_s)
    is_frozen = per_frame["frozen"].groupby(bin_ids).any().to_numpy()
    spans = list(zip(times_s[is_frozen], durations_s[is_frozen], strict=True))
    ax.broken_barh(
        spans, (0, 1), transform=ax.get_xaxis_transform(), color=ORANGE, alpha=0.25, linewidth=0, antialiased=False
    )
    ax.set(xlabel="time, s", ylabel=label, xlim=(times_s[0], end_s))
    return ax


def plot_picture_pair(ax: Axes, reference: Picture, distorted: Picture) -> Axes:
    """Show the reference, the distorted picture and their SSIM map side by side."""
    from qoelab.video._algorithms.frame_metrics import SSIM_WINDOW_SIDE

    step = math.ceil(max(reference.width, reference.height) / _MAX_PANEL_SIDE)
    panels = [_render_picture(reference, step), _render_picture(distorted, step)]
    if min(reference.width, reference.height) >= max(SSIM_WINDOW_SIDE, step):
        panels.append(_render_ssim_map(reference, distorted, step))
    height, width, _ = panels[0].shape
    separator = np.full((height, width // 50 + 1, 3), 255, np.uint8)
    parts = [part for panel in panels for part in (separator, panel)]
    ax.imshow(np.hstack(parts[1:]), interpolation="none")
    for index, title in enumerate(_PANEL_TITLES[: len(panels)]):
        ax.text((index + 0.5) / len(panels), 1.02, title, transform=ax.transAxes, ha="center", size=13)
    ax.set_axis_off()
    return ax


def _render_picture(picture: Picture, step: int) -> NumericArray:
    """Convert `picture` to RGB, reduced by the factor `step`."""
    from qoelab.video._algorithms.frames import create_frame

    frame = create_frame(picture.trim_planes(), picture.bits)
    width = max(picture.width // step, 1)
    height = max(picture.height // step, 1)
    return np.asarray(frame.to_ndarray(width=width, height=height, format="rgb24"))


def _render_ssim_map(reference: Picture, distorted: Picture, step: int) -> NumericArray:
    """Render the SSIM map as RGB, reduced by the factor `step`."""
    from matplotlib import colormaps

    from qoelab.video._algorithms.frame_metrics import SSIM_WINDOW_SIDE, compute_ssim_map

    height = reference.height // step
    width = reference.width // step
    padded_map = np.pad(compute_ssim_map(reference, distorted), SSIM_WINDOW_SIDE // 2, mode="edge")
    blocks = padded_map[: height * step, : width * step].reshape(height, step, width, step)
    return np.asarray(colormaps["magma"](blocks.mean(axis=(1, 3)), bytes=True))[..., :3]


def plot_rate_quality(
    ax: Axes,
    points: pd.DataFrame,
    *,
    quality_label: str,
    rate_label: str = "bit rate, kbit/s",
    title: str = "",
    connect_points: bool = False,
) -> Axes:
    """Plot the column ``quality`` against ``rate``, in one color for each ``series``.

    If there is a column ``label`` and the points are few, each is labeled with it.
    """
    line_style = "o-" if connect_points else "o"
    labels = []
    for index, (name, series) in enumerate(points.sort_values("rate").groupby("series")):
        ax.plot(series["rate"], series["quality"], line_style, color=SERIES[index % len(SERIES)], markersize=4)
        labels.append(wrap_label(str(name), _MAX_LEGEND_LABEL_LENGTH))
    if 1 < len(labels) <= len(SERIES):
        ax.legend(ax.lines, labels)
    if "label" in points and len(points) <= _MAX_LABELED_POINT_COUNT:
        for label, rate, quality in points[["label", "rate", "quality"]].dropna().itertuples(index=False):
            text = wrap_label(str(label), _MAX_LEGEND_LABEL_LENGTH)
            ax.annotate(text, (rate, quality), xytext=(0, 4), textcoords="offset points", size=7, ha="center")
    ax.set(xlabel=wrap_label(rate_label), ylabel=wrap_label(quality_label), title=wrap_label(title))
    format_rate_axis(ax, points["rate"])
    return ax


def format_rate_axis(ax: Axes, rates: pd.Series) -> None:
    """Make the horizontal axis logarithmic, with plain numbers that suit the range of `rates`."""
    from matplotlib.ticker import LogLocator, NullFormatter

    ax.set_xscale("log")
    has_narrow_range = rates.max() < _MAX_FINE_TICK_RATIO * rates.min()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if has_narrow_range else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(NullFormatter())
