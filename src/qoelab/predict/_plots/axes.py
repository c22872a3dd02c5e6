"""Drawing steps that several figures share."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.formatting import format_number, wrap_label
from qoelab.core.render.palette import BLUE, MARKERS, SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINT_COUNT = 2000

_MAX_LEGEND_ENTRY_COUNT = 12
#: An axis is logarithmic if the values span more than a decade and their median is below this fraction of the maximum.
_MAX_LOG_MEDIAN_FRACTION = 0.35


def set_x_scale(ax: Axes, values: FloatArray) -> None:
    """Use a logarithmic x axis with plain labels if `values` are positive and strongly skewed."""
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    is_skewed = 0 < 10 * values.min() < values.max() and np.median(values) < _MAX_LOG_MEDIAN_FRACTION * values.max()
    if not is_skewed:
        ax.locator_params(axis="x", nbins=5)
        return
    ax.set_xscale("log")
    start, stop = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=_choose_tick_multiples(stop / start)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_number(value)))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _choose_tick_multiples(axis_ratio: float) -> tuple[int, ...]:
    """Choose fewer ticks in each decade for a longer axis, so that the labels do not overlap."""
    if axis_ratio > 500:
        return (1,)
    return (1, 3) if axis_ratio > 30 else (1, 2, 5)


def draw_points(ax: Axes, x: FloatArray | pd.Series, y: FloatArray | pd.Series) -> None:
    """Draw a scatter plot of at most `MAX_POINT_COUNT` random points, which are fainter if there are more."""
    rows = np.random.default_rng(0).permutation(len(x))[:MAX_POINT_COUNT]
    alpha = float(np.clip(12 / np.sqrt(len(rows)), 0.25, 0.7))
    ax.plot(np.asarray(x)[rows], np.asarray(y)[rows], "o", color=BLUE, markersize=3.6, markeredgewidth=0, alpha=alpha)


def draw_grouped_points(ax: Axes, x: FloatArray, y: FloatArray, groups: pd.Series) -> None:
    """Draw a scatter plot with a color and a marker for each of `groups`, and a legend if they are few."""
    group_ids, names = pd.factorize(groups, sort=True)
    if not 1 < len(names) <= len(SERIES) * len(MARKERS) or (group_ids < 0).any():
        draw_points(ax, x, y)
        return
    sampled_rows = np.random.default_rng(0).permutation(len(x))[:MAX_POINT_COUNT]
    lines = []
    for group_id in range(len(names)):
        rows = sampled_rows[group_ids[sampled_rows] == group_id]
        marker = MARKERS[group_id % len(MARKERS)]
        color = SERIES[group_id % len(SERIES)]
        lines += ax.plot(x[rows], y[rows], marker, color=color, markersize=3.6, markeredgewidth=0, alpha=0.8)
    if len(names) <= _MAX_LEGEND_ENTRY_COUNT:
        labels = [wrap_label(str(name), 16) for name in names]
        spacing = {"handletextpad": 0, "columnspacing": 0.4, "labelspacing": 0.2}
        ax.legend(lines, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize=7, **spacing)


def label_rows(ax: Axes, labels: pd.Series) -> IntArray:
    """Put `labels` on the y axis from the top down, and return their coordinates."""
    coordinates = np.arange(len(labels))
    ax.set_yticks(coordinates, [wrap_label(label) for label in labels])
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.grid(axis="y", visible=False)
    return coordinates
