"""The figures of a plan."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import format_number, wrap_label
from qoelab.core.render.palette import INK, RED
from qoelab.predict._algorithms.bands import find_band
from qoelab.predict._plots.axes import set_x_scale
from qoelab.predict._results import Plan

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

    from qoelab.predict._algorithms.planning.settings import Setting

#: Without bands, the scale is divided into this many equal color steps.
_DEFAULT_STEP_COUNT = 5
#: A curve with more points is drawn without markers.
_MAX_MARKER_COUNT = 12
_MAX_TICK_COUNT = 10
_UNSUPPORTED_HATCH_COLOR = "#c9ced4"


def plot_plan_curve(ax: Axes, plan: Plan, candidate: FloatArray) -> Axes:
    """Plot the mean target, and the value reached with the requested probability, along the optimized setting."""
    objective = plan._planner.objective
    x, means, reached = plan._planner.compute_curve(candidate)
    if plan.bands:
        _draw_bands(ax, plan)
    marker = "" if objective.is_continuous and np.isfinite(means).sum() > _MAX_MARKER_COUNT else "o"
    reached_label = f"reached in {100 * plan.probability:g} %"
    ax.plot(x, means, marker=marker, markersize=4, color=INK, linewidth=2, label="expected")
    ax.plot(x, reached, marker=marker, markersize=3, color=INK, linestyle="--", label=reached_label)
    ax.axhline(plan.reach, color=RED, linewidth=1.3, label=f"target {format_number(plan.reach)}")
    if plan.feasible:
        _draw_optimum(ax, candidate[0], reached[x == candidate[0]][0])
    ax.set(xlabel=wrap_label(objective.name), ylabel=wrap_label(plan.model.label), ylim=plan.model.scale)
    set_x_scale(ax, x)
    _draw_legend(ax, *ax.get_legend_handles_labels())
    return ax


def plot_trade_off(ax: Axes, plan: Plan, candidate: FloatArray, secondary: Setting) -> Axes:
    """Plot a map of the mean target over the optimized setting and `secondary`, and mark the feasible cells."""
    from matplotlib.colors import BoundaryNorm, ListedColormap
    from matplotlib.patches import Patch

    planner = plan._planner
    means, probabilities = planner.compute_map(candidate, secondary)
    edges, colors, names = _compute_color_steps(plan)
    x = planner.objective.values
    y = np.arange(len(secondary.values))
    x_edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]]) if len(x) > 1 else x + np.array([-0.5, 0.5])
    norm = BoundaryNorm(edges, len(names), clip=True)
    ax.pcolormesh(x_edges, np.append(y, len(y)) - 0.5, means, cmap=ListedColormap(colors), norm=norm, rasterized=True)
    ax.patch.set(hatch="////", edgecolor=_UNSUPPORTED_HATCH_COLOR)
    rows, columns = np.nonzero(probabilities >= plan.probability)
    ax.plot(x[columns], rows, "o", color=INK, markersize=1.8)
    for setting, value in zip(planner.forecaster.settings, candidate, strict=True):
        if plan.feasible and setting.index == secondary.index:
            _draw_optimum(ax, candidate[0], float(np.interp(value, secondary.values, y)))

    ticks = y[:: len(y) // _MAX_TICK_COUNT + 1]
    ax.set_yticks(ticks, [wrap_label(secondary.feature.format_value(v), 16) for v in secondary.values[ticks]])
    ax.set(xlabel=wrap_label(planner.objective.name), ylabel=wrap_label(secondary.name))
    ax.grid(visible=False)
    set_x_scale(ax, x)
    _draw_legend(ax, [Patch(color=color) for color in colors[::-1]], [wrap_label(name) for name in names[::-1]])
    return ax


def _compute_color_steps(plan: Plan) -> tuple[FloatArray, FloatArray, list[str]]:
    """Compute the edges, the colors and the names of the bands, from worst to best."""
    from matplotlib import colormaps

    if plan.bands:
        edges = np.unique([*plan.model.scale, *plan.bands.values()])
        names = [find_band(low, plan.bands) for low in edges[:-1]]
    else:
        edges = np.linspace(*plan.model.scale, _DEFAULT_STEP_COUNT + 1)
        names = [f"{format_number(low)} to {format_number(high)}" for low, high in itertools.pairwise(edges)]
    return edges, colormaps["RdYlBu"](np.linspace(0.12, 0.88, len(names))), names


def _draw_bands(ax: Axes, plan: Plan) -> None:
    edges, colors, names = _compute_color_steps(plan)
    for (low, high), color in zip(itertools.pairwise(edges), colors, strict=True):
        ax.axhspan(low, high, color=color, alpha=0.35, linewidth=0)
    band_axis = ax.secondary_yaxis("right")
    labels = [wrap_label(name, 13) for name in names]
    band_axis.set_yticks((edges[1:] + edges[:-1]) / 2, labels, fontsize=7.5)
    band_axis.tick_params(length=0)
    band_axis.spines["right"].set_visible(False)
    ax.grid(visible=False)


def _draw_optimum(ax: Axes, x: float, y: float) -> None:
    ax.plot(x, y, "*", markersize=15, color="white", markeredgecolor=INK, zorder=5, clip_on=False)


def _draw_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    ax.legend(
        handles, labels, loc="upper center", bbox_to_anchor=(0.45, -0.16), ncols=3, columnspacing=1, handlelength=1.5
    )
