"""The figures of fitting, scoring, comparing and validating."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, GREY, INK, ORANGE, RED
from qoelab.predict._plots.axes import draw_grouped_points, draw_points, label_rows, set_x_scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SCORED_ROW_COUNT = 300

_MAX_BAR_COUNT = 15
_RESIDUAL_BIN_COUNT = 12
#: Level names with more characters in total are slanted.
_MAX_HORIZONTAL_LABEL_LENGTH = 22


def plot_predicted_vs_actual(ax: Axes, rows: pd.DataFrame, target: str) -> Axes:
    """Plot the ``actual`` values of `rows` against their ``prediction``, with the identity line."""
    values = rows[["actual", "prediction"]].to_numpy()
    limits = [values.min(), values.max()]
    draw_points(ax, rows["prediction"], rows["actual"])
    ax.plot(limits, limits, color=INK, linewidth=1)
    ax.set(xlabel=f"predicted {wrap_label(target)}", ylabel=f"actual {wrap_label(target)}")
    return ax


def plot_residuals(ax: Axes, rows: pd.DataFrame, target: str) -> Axes:
    """Plot the residuals against the predictions, over a band that shows the mean interval."""
    sorted_rows = rows.sort_values("prediction")[["prediction", "low", "high"]].to_numpy()
    bins = np.array_split(sorted_rows, min(len(rows), _RESIDUAL_BIN_COUNT))
    centers, lower, upper = np.array([values.mean(axis=0) for values in bins]).T
    x = np.concatenate([sorted_rows[:1, 0], centers, sorted_rows[-1:, 0]])
    band_lower = np.interp(x, centers, lower - centers)
    band_upper = np.interp(x, centers, upper - centers)
    ax.fill_between(x, band_lower, band_upper, color=ORANGE, alpha=0.2, linewidth=0)
    draw_points(ax, rows["prediction"], rows["residual"])
    ax.axhline(0, color=INK, linewidth=1)
    ax.set(xlabel=f"predicted {wrap_label(target)}", ylabel="actual minus predicted")
    return ax


def plot_error_distribution(ax: Axes, errors: FloatArray, baseline_errors: FloatArray, target: str) -> Axes:
    """Plot the cumulative distributions of the absolute errors of the model and of the mean baseline."""
    fractions = np.linspace(0, 1, 201)
    for values, label, color in ((errors, "model", BLUE), (baseline_errors, "mean baseline", GREY)):
        ax.plot(np.quantile(np.abs(values), fractions), 100 * fractions, color=color, linewidth=2, label=label)
    ax.set(xlabel=f"distance from the actual {wrap_label(target)}", ylabel="rows within it (%)")
    ax.set(xlim=0, ylim=(0, 101))
    ax.legend(loc="lower right")
    return ax


def plot_importance(ax: Axes, features: pd.DataFrame) -> Axes:
    """Plot a bar for each of the first `features`."""
    top_features = features.head(_MAX_BAR_COUNT)
    ax.barh(label_rows(ax, top_features["feature"]), top_features["importance"], height=0.65, color=BLUE)
    ax.set_xlabel("increase in RMSE")
    ax.locator_params(axis="x", nbins=5)
    return ax


def plot_effect_curve(ax: Axes, curve: pd.DataFrame, name: str, target: str, y_range: tuple[float, float]) -> Axes:
    """Plot the effect of one feature, on the `y_range` that all features share."""
    values = curve["value"]
    if values.dtype.kind == "f":
        ax.plot(values, curve["effect"], "o-", color=BLUE, linewidth=2, markersize=3)
        if len(curve):
            set_x_scale(ax, values.to_numpy())
    else:
        ax.plot(range(len(curve)), curve["effect"], "o", color=BLUE)
        is_slanted = values.str.len().sum() > _MAX_HORIZONTAL_LABEL_LENGTH
        labels = [wrap_label(label, 14) for label in values]
        ax.set_xticks(
            range(len(curve)), labels, rotation=40 if is_slanted else 0, ha="right" if is_slanted else "center"
        )
        ax.set_xlim(-0.6, len(curve) - 0.4)
    margin = 0.06 * (y_range[1] - y_range[0]) or 0.5
    ax.set_ylim(y_range[0] - margin, y_range[1] + margin)
    ax.set(xlabel=wrap_label(name), ylabel=wrap_label(target, 20))
    return ax


def plot_scored_rows(ax: Axes, rows: pd.DataFrame, target: str) -> Axes:
    """Plot the predictions with their intervals in increasing order, subsampled to `MAX_SCORED_ROW_COUNT`."""
    ranks = np.unique(np.linspace(0, len(rows) - 1, MAX_SCORED_ROW_COUNT).round().astype(int))
    sampled_rows = rows.iloc[np.argsort(rows["prediction"].to_numpy())[ranks]].assign(rank=ranks + 1)
    for is_extrapolated, label, color in ((False, "within the training range", BLUE), (True, "outside it", RED)):
        subset = sampled_rows[sampled_rows["extrapolated"] == is_extrapolated]
        if len(subset):
            ax.vlines(subset["rank"], subset["low"], subset["high"], color=color, alpha=0.25)
            ax.plot(subset["rank"], subset["prediction"], "o", color=color, markersize=3, label=label)
    ax.set(xlabel="rows, from the lowest prediction to the highest", ylabel=f"predicted {wrap_label(target)}")
    ax.locator_params(axis="x", integer=True, nbins=5)
    ax.legend(loc="upper left")
    return ax


def plot_rmse_ranking(ax: Axes, table: pd.DataFrame, name_column: str) -> Axes:
    """Plot each RMSE with its confidence interval, and that of a random split if `table` has one."""
    y = label_rows(ax, table[name_column])
    ax.hlines(y, table["rmse_low"], table["rmse_high"], color=BLUE, alpha=0.45, linewidth=2)
    ax.plot(table["rmse"], y, "o", color=BLUE, label="groups held out")
    if "random_split_rmse" in table and table["random_split_rmse"].notna().any():
        ax.plot(table["random_split_rmse"], y, "x", color=ORANGE, markeredgewidth=2, label="random split")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    ax.set(xlabel="RMSE (lower is better)", xlim=0)
    return ax


def plot_rmse_differences(ax: Axes, differences: pd.DataFrame) -> Axes:
    """Plot each model's difference from the best, with its confidence interval."""
    y = label_rows(ax, differences["a"])
    colors = np.where(differences["real"], RED, GREY).tolist()
    ax.hlines(y, differences["ci_low"], differences["ci_high"], color=colors, linewidth=2)
    ax.scatter(differences["difference"], y, color=colors, zorder=3)
    ax.axvline(0, color=INK, linewidth=1)
    ax.set_xlabel(f"RMSE above that of {wrap_label(differences['b'].iloc[0])}")
    return ax


def plot_mapping(
    ax: Axes,
    x: FloatArray,
    y: FloatArray,
    curve: Callable[[FloatArray], FloatArray],
    name: str,
    target: str,
    contents: pd.Series | None,
) -> Axes:
    """Plot the target against a metric, colored by any `contents`, with the `curve` that maps one to the other."""
    if contents is None:
        draw_points(ax, x, y)
    else:
        draw_grouped_points(ax, x, y, contents)
    grid = np.linspace(x.min(), x.max(), 200)
    ax.plot(grid, curve(grid), color=INK, linewidth=1.2)
    ax.set(xlabel=wrap_label(name), ylabel=wrap_label(target, 20))
    ax.locator_params(axis="x", nbins=5)
    return ax
