"""The figures of scaling results."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.formatting import wrap_label
from qoelab.core.render.charts import plot_intervals, plot_series
from qoelab.core.render.palette import BLUE, GREY, INK, ORANGE, SERIES
from qoelab.scaling._algorithms.diagnostics import ResidualDiagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_PLOTTED_ITEM_COUNT = 30

_VALUE_AXIS_LABEL = "scale value, in units of the noise"
_MAX_PLOTTED_OBSERVER_COUNT = 50
_MAX_SERIES_COUNT = 12
_MAX_HORIZONTAL_TICK_COUNT = 6
#: Integer levels within this range get integer ticks.
_MAX_INTEGER_TICK_RANGE = 20


def plot_scales(ax: Axes, scale: pd.DataFrame, observers: pd.DataFrame) -> Axes:
    """Plot each dimension's scale against its physical levels if all dimensions share them, and otherwise by rank."""
    has_dimensions = "dimension" in scale
    tables = dict(iter(scale.groupby("dimension", sort=False))) if has_dimensions else {"": scale}
    distinct_level_lists = {tuple(table["level"]) for table in tables.values()}
    has_common_levels = len(distinct_level_lists) == 1
    has_physical_axis = has_common_levels and scale["level"].dtype.kind in "if"
    lines = []
    for index, (dimension, table) in enumerate(tables.items()):
        color = SERIES[index % len(SERIES)]
        x_values = table["level"].to_numpy() if has_physical_axis else np.arange(len(table)) + 1
        if len(observers):
            observer_rows = observers[observers["dimension"] == dimension] if has_dimensions else observers
            observer_values = observer_rows["value"].to_numpy().reshape(-1, len(table))[:_MAX_PLOTTED_OBSERVER_COUNT]
            ax.plot(x_values, observer_values.T, color=color, alpha=0.15, linewidth=0.8)
        ax.vlines(x_values, table["ci_low"], table["ci_high"], color=color, alpha=0.6)
        lines += ax.plot(x_values, table["value"], "o" if "curve" in table else "o-", color=color, markersize=4)
        if "curve" in table:
            ax.plot(x_values, table["curve"], "--", color=color)

    has_few_integer_levels = scale["level"].dtype.kind == "i" and np.ptp(scale["level"]) < _MAX_INTEGER_TICK_RANGE
    if has_common_levels and not has_physical_axis:
        tick_labels = [wrap_label(str(level), 12) for level in distinct_level_lists.pop()]
        rotation = 90 if len(tick_labels) > _MAX_HORIZONTAL_TICK_COUNT else 0
        ax.set_xticks(np.arange(len(tick_labels)) + 1, tick_labels, rotation=rotation)
    elif not has_physical_axis or has_few_integer_levels:
        ax.locator_params(axis="x", integer=True)
    if len(tables) > 1:
        legend_labels = [wrap_label(str(dimension), 20) for dimension in tables]
        ax.legend(lines, legend_labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    ax.set(xlabel="level" if has_common_levels else "rank of the level", ylabel=_VALUE_AXIS_LABEL)
    return ax


def plot_cells(ax: Axes, scale: pd.DataFrame, dimensions: list[str], judged: str) -> Axes:
    """Plot a saturated scale with a line for each combination of the other dimensions. Parallel lines are additive."""
    other_dimensions = [dimension for dimension in dimensions if dimension != judged]
    other_levels = scale[[f"level_{dimension}" for dimension in other_dimensions]].astype("str")
    series = pd.Series([", ".join(levels) for levels in other_levels.to_numpy()], index=scale.index)
    series_names = series.unique()[:_MAX_SERIES_COUNT].tolist()
    table = scale[["value", "ci_low", "ci_high"]].assign(x=scale[f"level_{judged}"], series=series)
    plot_series(ax, table[series.isin(series_names)], "x", "series", "value", _VALUE_AXIS_LABEL, is_ordered=True)
    ax.set_xlabel(wrap_label(f"level of {judged}"))
    title = wrap_label(", ".join(f"level of {dimension}" for dimension in other_dimensions), 60)
    ax.legend(ax.lines, series_names, title=title, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=6)
    return ax


def plot_items(ax: Axes, scale: pd.DataFrame, title: str) -> Axes:
    """Plot the items of one scale in JOD, from best to worst. A long scale is thinned evenly."""
    ranked = scale.sort_values("jod", ascending=False)
    plotted_ranks = np.unique(np.linspace(0, len(ranked) - 1, MAX_PLOTTED_ITEM_COUNT).round().astype(int))
    items = ranked.iloc[plotted_ranks]
    table = pd.DataFrame({"jod": items["jod"], "ci_low": items["jod_low"], "ci_high": items["jod_high"]})
    plot_intervals(ax, items["item"].tolist(), table, "jod", "JOD")
    ax.set_title(wrap_label(title))
    return ax


def plot_joint_scale(ax: Axes, scale: pd.DataFrame) -> Axes:
    """Plot the JOD of each rated item against its mean rating."""
    for is_compared, label, color in ((True, "rated and compared", BLUE), (False, "rated only", ORANGE)):
        items = scale[(scale["votes"] > 0) & ((scale["trials"] > 0) == is_compared)]
        if len(items):
            ax.vlines(items["rating"], items["ci_low"], items["ci_high"], color=color, alpha=0.3)
            ax.plot(items["rating"], items["jod"], "o", color=color, markersize=3, label=label)
    ax.set(xlabel="mean rating", ylabel="JOD")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def plot_residual_envelope(ax: Axes, diagnostics: ResidualDiagnostics, title: str) -> Axes:
    """Plot the distribution of the deviance residuals within the band of the simulations."""
    envelope = diagnostics.envelope
    ax.fill_betweenx(envelope["fraction"], envelope["low"], envelope["high"], color=BLUE, alpha=0.25, linewidth=0)
    ax.plot(envelope["residual"], envelope["fraction"], ".", color=INK, markersize=2)
    ax.set(xlabel="deviance residual", ylabel="cumulative fraction", title=wrap_label(title))
    return ax


def plot_run_counts(ax: Axes, diagnostics: ResidualDiagnostics, title: str) -> Axes:
    """Mark the observed number of sign changes in a histogram of the simulated ones."""
    ax.hist(diagnostics.simulated_run_counts, bins=20, color=GREY)
    ax.axvline(diagnostics.run_count, color=ORANGE)
    ax.set(xlabel="sign changes", ylabel="simulations", title=wrap_label(title))
    return ax


def plot_recovery(ax: Axes, levels: pd.DataFrame, title: str) -> Axes:
    """Plot the mean and standard deviation of the estimates over the true curves."""
    for color, (dimension, table) in zip(SERIES, levels.groupby("dimension"), strict=False):
        ax.plot(table["level"], table["truth"], color=color, linewidth=1, label=dimension)
        ax.errorbar(table["level"], table["mean"], table["sd"], fmt="o", color=color, markersize=3)
    ax.set(xlabel="physical scale", ylabel="perceptual scale")
    ax.legend()
    ax.set_title(title, fontsize=8)
    return ax
