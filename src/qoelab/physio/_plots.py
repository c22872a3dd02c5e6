"""The figures. Each function draws on matplotlib axes and returns them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, GREY, INK, SERIES
from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.electrodes import normalize_channel_name
from qoelab.physio._algorithms.evaluation.metrics import SCORE_NAMES

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import BarContainer

#: Each colour is used once with each of these. More lines than that are drawn alike, without a legend.
_LINE_STYLES = ("-", "--")

#: Text on a colour above this fraction of the colour map is white.
_DARK_COLOUR_FRACTION = 0.6

#: With more categories, labels are shortened or rotated.
_MAX_FULL_LABEL_COUNT = 6

_BAR_SPACING = 0.2

# The area of an electrode's marker on the scalp map, and of all markers together, in square points.
_MAX_MARKER_AREA = 620
_MAX_TOTAL_MARKER_AREA = 13_000

#: The colour scale of the scalp map spans at least this loss, so that noise stays pale.
_MIN_COLOUR_LIMIT = 0.1


def plot_band_entropy(ax: Axes, entropy: FloatArray, electrodes: Sequence[str], bands: Sequence[str]) -> Axes:
    """Plot a line of `entropy` by band for each electrode."""
    if len(electrodes) > len(SERIES) * len(_LINE_STYLES):
        ax.plot(bands, entropy.T, color=BLUE, alpha=0.3, linewidth=1.2)
    else:
        for index, values in enumerate(entropy):
            style_index, colour_index = divmod(index, len(SERIES))
            ax.plot(bands, values, _LINE_STYLES[style_index], color=SERIES[colour_index], linewidth=1.2)
        _add_legend(ax, list(ax.lines), electrodes)
    ax.set(ylabel="differential entropy, nats")
    return ax


def plot_controls(ax: Axes, table: pd.DataFrame, model_count: int) -> Axes:
    """Plot the macro-F1 of the models, which are the first `model_count` rows, and of the controls."""
    y_values = np.arange(len(table))
    colours = [BLUE] * model_count + [GREY] * (len(table) - model_count)
    ax.barh(y_values, table["f1"], color=colours, height=0.6)
    ax.hlines(y_values, table["ci_low"], table["ci_high"], color=INK, linewidth=1.2)
    ax.set_yticks(y_values, table["guess"])
    ax.set(xlabel="macro-F1", xlim=(0, 1), ylim=(len(table) - 0.4, -0.6))
    ax.grid(axis="y", visible=False)
    return ax


def plot_confusion_matrix(ax: Axes, confusions: IntArray, classes: Sequence[str]) -> Axes:
    """Plot the trial counts by actual and predicted class, coloured by their fraction of the row."""
    fractions = confusions / np.maximum(confusions.sum(axis=1, keepdims=True), 1)
    ticks = range(len(classes))
    ax.pcolormesh(ticks, ticks, fractions, cmap="Blues", vmin=0, vmax=1)
    for (row, column), trial_count in np.ndenumerate(confusions):
        fraction = float(fractions[row, column])
        text = str(trial_count)
        if len(classes) <= _MAX_FULL_LABEL_COUNT:
            text += f"\n{100 * fraction:.0f} %"
        ax.text(column, row, text, ha="center", va="center", color=_choose_text_colour(fraction))
    labels = [wrap_label(name, 12) for name in classes]
    ax.set_xticks(ticks, labels)
    ax.set_yticks(ticks, labels)
    ax.set(xlabel="predicted", ylabel="actual", ylim=(len(classes) - 0.5, -0.5))
    ax.grid(visible=False)
    return ax


def plot_model_scores(ax: Axes, table: pd.DataFrame) -> Axes:
    """Plot a bar for each score of each factor and model, and the macro-F1 on shuffled labels."""
    x_values = np.arange(len(table))
    handles: list[Artist | BarContainer] = []
    for index, name in enumerate(SCORE_NAMES):
        bar_x = x_values + _BAR_SPACING * (index - (len(SCORE_NAMES) - 1) / 2)
        handles.append(ax.bar(bar_x, table[name], 0.95 * _BAR_SPACING))
        ax.vlines(bar_x, table[f"{name}_low"], table[f"{name}_high"], color=INK, linewidth=0.8)
    shuffled_f1 = table["shuffled"].astype(float)
    handles.append(ax.hlines(shuffled_f1, x_values - 0.45, x_values + 0.45, color=INK, linestyle="--", linewidth=1))
    _add_legend(ax, handles, ["macro-F1", *SCORE_NAMES[1:], "shuffled labels"])
    varying_keys = table[[name for name in ("factor", "model") if table[name].nunique() > 1]]
    labels = [wrap_label(", ".join(keys), 24) for keys in varying_keys.to_numpy()]
    is_crowded = len(table) > _MAX_FULL_LABEL_COUNT
    ax.set_xticks(x_values, labels, rotation=30 if is_crowded else 0, ha="right" if is_crowded else "center")
    ax.set(ylim=(0, 1))
    ax.grid(axis="x", visible=False)
    return ax


def plot_scalp_losses(ax: Axes, losses: pd.DataFrame) -> Axes:
    """Plot each removed electrode that has a standard position on a head, coloured by its loss."""
    positions = _project_standard_positions()
    losses = losses[losses["removed"].map(normalize_channel_name).isin(positions)]
    x_values, y_values = np.reshape([positions[normalize_channel_name(name)] for name in losses["removed"]], (-1, 2)).T
    angles = np.linspace(0, 2 * np.pi, 100)
    ax.plot(np.cos(angles), np.sin(angles), color=GREY)
    ax.plot([-0.12, 0, 0.12], [0.99, 1.14, 0.99], color=GREY)  # the nose
    colour_limit = max(losses["loss"].abs().max(), _MIN_COLOUR_LIMIT)
    marker_area = min(_MAX_MARKER_AREA, _MAX_TOTAL_MARKER_AREA / max(len(losses), 1))
    markers = ax.scatter(
        x_values,
        y_values,
        marker_area,
        losses["loss"],
        cmap="RdBu_r",
        vmin=-colour_limit,
        vmax=colour_limit,
        edgecolors=INK,
        linewidths=np.where(losses["matters"], 2.5, 0.5).tolist(),
        zorder=3,
    )
    for name, x, y, loss in zip(losses["removed"], x_values, y_values, losses["loss"], strict=True):
        colour = _choose_text_colour(abs(loss) / colour_limit)
        ax.text(x, y, name, ha="center", va="center", fontsize=np.sqrt(marker_area) / 3, color=colour, zorder=4)
    ax.figure.colorbar(markers, ax=ax, label="macro-F1 lost", shrink=0.8)
    ax.set(aspect="equal", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2))
    ax.set_axis_off()
    return ax


def plot_probabilities(ax: Axes, rows: pd.DataFrame, x_column: str, classes: Sequence[str]) -> Axes:
    """Plot the stacked probabilities of `classes` against `x_column`."""
    probabilities = rows[[f"p_{name}" for name in classes]].to_numpy(dtype=float)
    _add_legend(ax, ax.stackplot(rows[x_column], probabilities.T, step="mid"), classes)
    ax.set(xlabel="time, s" if x_column == "time_s" else x_column, ylabel="probability", ylim=(0, 1))
    return ax


def _project_standard_positions() -> dict[str, tuple[float, float]]:
    """Project the 10-05 positions azimuthally from the vertex, with radius 1 at the level of the ears."""
    check_extra_installed("physio", "mne", "A scalp map")
    import mne

    positions = {}
    coordinates = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    for name, (right, anterior, superior) in coordinates.items():
        radius = np.arctan2(np.hypot(right, anterior), superior) / (np.pi / 2)
        azimuth = np.arctan2(right, anterior)
        positions[normalize_channel_name(name)] = (radius * np.sin(azimuth), radius * np.cos(azimuth))
    return positions


def _choose_text_colour(colour_fraction: float) -> str:
    return "white" if colour_fraction > _DARK_COLOUR_FRACTION else INK


def _add_legend(ax: Axes, handles: Sequence[Artist | BarContainer], names: Sequence[str]) -> None:
    labels = [wrap_label(name, 16) for name in names]
    ax.legend(handles, labels, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5)
