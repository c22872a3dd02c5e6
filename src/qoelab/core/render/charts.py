"""Charts that several areas draw. Each function takes and returns matplotlib axes."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, INK, MARKERS, SERIES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A number with an optional unit, such as ``720p``, ``5 %`` or ``1280x720``.
_QUANTITY = re.compile(r"(?P<number>[-+]?\d+(\.\d+)?(e[-+]?\d+)?)(x\d+)?(?P<unit>\D*)")
#: The width, in category units, over which series are offset so that their intervals do not overlap.
_DODGE_WIDTH = 0.3
_MAX_TICK_COUNT = 25
_MAX_HORIZONTAL_TICK_CHARACTERS = 40
_MAX_TRACE_POINT_COUNT = 250


def plot_series(
    ax: Axes, table: pd.DataFrame, x: str, series: str, value: str, label: str, *, is_ordered: bool = False
) -> Axes:
    """Plot `value` against the categories of `x` for each `series`, with any confidence intervals.

    Lines join the points only if the categories are quantities in order, or if `is_ordered` says that they are ordinal.
    """
    categories = table[x].unique().tolist()
    series_names = table[series].unique().tolist()
    has_intervals = "ci_low" in table
    has_lines = is_ordered or _are_ordered_quantities(categories)
    for index, name in enumerate(series_names):
        rows = table[table[series] == name]
        color = SERIES[index % len(SERIES)]
        x_values = np.array([categories.index(category) for category in rows[x]], dtype=float)
        if has_intervals or not has_lines:
            x_values += _DODGE_WIDTH * (index - (len(series_names) - 1) / 2) / len(series_names)
        if has_intervals:
            ax.vlines(x_values, rows["ci_low"], rows["ci_high"], color=color, alpha=0.5)
        marker = MARKERS[index % len(MARKERS)]
        line_style = "-" if has_lines else "none"
        ax.plot(x_values, rows[value], marker=marker, markersize=4, color=color, linestyle=line_style, linewidth=1.2)
    if not has_lines:
        ax.set_xlim(-0.5, len(categories) - 0.5)

    tick_labels = [wrap_label(str(category), 12) for category in categories]
    tick_step = len(categories) // _MAX_TICK_COUNT + 1
    row_length = sum(max(map(len, tick_label.split("\n"))) for tick_label in tick_labels)
    rotation = 90 if row_length > _MAX_HORIZONTAL_TICK_CHARACTERS else 0
    ax.set_xticks(range(0, len(categories), tick_step), tick_labels[::tick_step], rotation=rotation)
    ax.set(xlabel=wrap_label(x), ylabel=wrap_label(label, 40))
    legend_labels = [wrap_label(str(name), 20) for name in series_names]
    ax.legend(ax.lines, legend_labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def _are_ordered_quantities(categories: Sequence[object]) -> bool:
    """Test whether `categories` are increasing or decreasing numbers with one unit, which 0 may omit."""
    matches = [match for category in categories if (match := _QUANTITY.fullmatch(str(category)))]
    units = {match["unit"] for match in matches if float(match["number"])}
    if len(matches) < len(categories) or len(units) > 1:
        return False
    steps = np.diff([float(match["number"]) for match in matches])
    return bool((steps > 0).all() or (steps < 0).all())


def plot_intervals(
    ax: Axes, labels: list[str], table: pd.DataFrame, name: str, axis_label: str, line: float = 0
) -> Axes:
    """Plot the column `name` with `ci_low` and `ci_high` as a caterpillar plot, with a reference at `line`."""
    y_values = np.arange(len(labels))
    ax.hlines(y_values, table["ci_low"], table["ci_high"], color=BLUE, alpha=0.5, linewidth=2)
    ax.plot(table[name], y_values, "o", color=BLUE, markersize=4)
    ax.axvline(line, color=INK, linewidth=1)
    ax.set_yticks(y_values, [wrap_label(label, 34) for label in labels])
    ax.set(xlabel=axis_label, ylim=(len(labels) - 0.4, -0.6))
    ax.grid(axis="y", visible=False)
    return ax


def plot_histogram(ax: Axes, values: pd.Series, label: str, count_label: str) -> Axes:
    """Plot a histogram of `values`, without the missing ones."""
    ax.hist(values.dropna().astype(float).round(9), bins=20, color=BLUE)
    ax.set(xlabel=wrap_label(label), ylabel=count_label)
    return ax


def plot_trace(ax: Axes, draws: FloatArray, chains: int, label: str) -> Axes:
    """Plot the posterior `draws` of one quantity along each of the `chains`."""
    for chain in draws.reshape(chains, -1):
        draw_indices = np.arange(0, len(chain), len(chain) // _MAX_TRACE_POINT_COUNT + 1)
        ax.plot(draw_indices, chain[draw_indices], linewidth=0.5, alpha=0.8)
    ax.set(xlabel="draw", ylabel=wrap_label(label, 24))
    ax.locator_params(axis="x", nbins=4)
    return ax


def plot_density(ax: Axes, draws: FloatArray, chains: int, label: str) -> Axes:
    """Plot the smoothed posterior density of one quantity in each of the `chains`."""
    from scipy.ndimage import gaussian_filter1d

    bin_edges = np.histogram_bin_edges(draws, 120)
    bin_centers = (bin_edges[1:] + bin_edges[:-1]) / 2
    for chain in draws.reshape(chains, -1):
        density, _ = np.histogram(chain, bin_edges, density=True)
        ax.plot(bin_centers, gaussian_filter1d(density, sigma=4))
    ax.set(xlabel=wrap_label(label), yticks=[], ylim=0)
    ax.locator_params(axis="x", nbins=5)
    return ax
