"""The figures of the Bayesian network and the neural networks, as in El-Saleh's and Botia's papers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, GREY, INK, ORANGE, RED
from qoelab.predict._algorithms.learners.bayes_network import TARGET_NODE, BayesNetwork
from qoelab.predict._plots.axes import MAX_POINT_COUNT

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

MAX_DIAGRAM_INPUT_COUNT = 30

_DENSITY_BIN_COUNT = 60
_BAR_WIDTH = 0.2


def plot_network_diagram(ax: Axes, network: BayesNetwork, input_names: Sequence[str], target: str) -> Axes:
    """Draw the inputs on the left, the sub-scores in the middle and the target on the right."""
    # The remainder sorts the inputs of the target after those of the sub-scores.
    order = np.argsort(network.input_nodes % (len(network.names) + 1), kind="stable")[:MAX_DIAGRAM_INPUT_COUNT]
    input_nodes = network.input_nodes[order]
    boxes = {TARGET_NODE: _draw_box(ax, 2, (len(order) - 1) / 2, target, ORANGE)}
    for node, name in enumerate(network.names):
        input_rows = np.flatnonzero(input_nodes == node)
        boxes[node] = _draw_box(ax, 1, float(input_rows.mean()) if len(input_rows) else 0, name, BLUE)
        _draw_arrow(ax, boxes[node], boxes[TARGET_NODE])
    for row, (index, node) in enumerate(zip(order, input_nodes, strict=True)):
        _draw_arrow(ax, _draw_box(ax, 0, row, input_names[index], INK), boxes[node])
    ax.set(xlim=(-0.5, 2.4), ylim=(len(order) - 0.5, -0.5))
    ax.set_axis_off()
    return ax


def _draw_box(ax: Axes, x: float, y: float, name: str, color: str) -> Text:
    style = {"boxstyle": "round", "facecolor": "white", "edgecolor": color}
    return ax.text(x, y, wrap_label(name, 20), ha="center", va="center", size=8, bbox=style)


def _draw_arrow(ax: Axes, start: Text, end: Text) -> None:
    style = {"arrowstyle": "->", "color": GREY, "patchB": end.get_bbox_patch()}
    ax.annotate("", end.get_position(), (1, 0.5), textcoords=start, arrowprops=style)


def plot_learning_curve(ax: Axes, rmse: FloatArray) -> Axes:
    """Plot the training error after each step."""
    ax.plot(rmse, color=BLUE)
    ax.set(xlabel="step", ylabel="RMSE", ylim=0)
    return ax


def plot_regression_line(ax: Axes, rows: pd.DataFrame, target: str) -> Axes:
    """Plot the predictions against the actual values, with their least-squares line."""
    actual = rows["actual"].to_numpy()
    predictions = rows["prediction"].to_numpy()
    slope = np.cov(actual, predictions)[0, 1] / (actual.var(ddof=1) or np.nan)
    intercept = predictions.mean() - slope * actual.mean()
    limits = np.array([actual.min(), actual.max()])
    step = len(rows) // MAX_POINT_COUNT + 1
    ax.plot(actual[::step], predictions[::step], "o", color=BLUE, markersize=3, alpha=0.5)
    ax.plot(limits, limits, ":", color=GREY)
    ax.plot(limits, slope * limits + intercept, color=ORANGE, label=f"{slope:.2f} x {intercept:+.2f}")
    ax.legend()
    ax.set(xlabel=f"actual {wrap_label(target)}", ylabel=f"predicted {wrap_label(target)}")
    return ax


def plot_posterior_boxes(ax: Axes, draws: pd.DataFrame, target: str) -> Axes:
    """Plot the quartiles of each column of `draws`, with whiskers at 2.5 and 97.5 %."""
    labels = [name.removeprefix("row ") for name in draws.columns]
    ax.boxplot(draws.to_numpy(), tick_labels=labels, whis=(2.5, 97.5), showfliers=False)
    ax.set(xlabel="row", ylabel=wrap_label(target))
    return ax


def plot_posterior_intervals(ax: Axes, draws: pd.DataFrame, target: str) -> Axes:
    """Plot the mean and the 95 % interval of each column of `draws`."""
    ax.hlines(draws.columns, draws.quantile(0.025), draws.quantile(0.975), color=BLUE, alpha=0.5, linewidth=2)
    ax.plot(draws.mean(), draws.columns, "o", color=BLUE, markersize=4)
    ax.set(xlabel=wrap_label(target), ylim=(draws.shape[1] - 0.5, -0.5))
    return ax


def plot_density_strips(ax: Axes, draws: pd.DataFrame, target: str) -> Axes:
    """Plot the density of each column of `draws` as a shaded strip."""
    edges = np.histogram_bin_edges(draws, _DENSITY_BIN_COUNT)
    counts = np.array([np.histogram(values, edges)[0] for _, values in draws.items()])
    extent = (edges[0], edges[-1], len(counts) - 0.5, -0.5)
    ax.imshow(counts / counts.max(axis=1, keepdims=True), "Blues", aspect="auto", extent=extent)
    ax.set_yticks(range(len(counts)), draws.columns)
    ax.set_xlabel(wrap_label(target))
    ax.grid(visible=False)
    return ax


def plot_row_errors(ax: Axes, rows: pd.DataFrame, target: str) -> Axes:
    """Plot each row's actual and predicted value, and its absolute and squared error, as grouped bars."""
    x = np.arange(len(rows))
    errors = (rows["actual"] - rows["prediction"]).abs()
    series = (
        (rows["actual"], "actual", BLUE),
        (rows["prediction"], "predicted", ORANGE),
        (errors, "error", RED),
        (errors**2, "squared", GREY),
    )
    for index, (values, label, color) in enumerate(series):
        ax.bar(x + _BAR_WIDTH * (index - 1.5), values, _BAR_WIDTH, color=color, label=label)
    ax.set_xticks(x, rows["row"], rotation=90)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(series))
    ax.set(xlabel="row", ylabel=wrap_label(target))
    return ax


def plot_input_distribution(ax: Axes, values: FloatArray, weights: FloatArray, name: str) -> Axes:
    """Plot the cumulative distribution of an input in the training rows, and with its posterior `weights`."""
    order = np.argsort(values)
    for row_weights, label, color in ((np.ones(len(values)), "overall", GREY), (weights[order], "given it", RED)):
        ax.step(values[order], np.cumsum(row_weights) / row_weights.sum(), where="post", color=color, label=label)
    ax.legend()
    ax.set(xlabel=wrap_label(name), ylabel="fraction below")
    return ax
