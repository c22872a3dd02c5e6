"""The figures of rating results."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.formatting import format_number, sanitize_text
from qoelab.core.identifiers import split_name
from qoelab.core.render.headings import format_column_name
from qoelab.core.render.palette import BLUE, GREY, INK, ORANGE, RED, SERIES, SKY
from qoelab.core.tables.numbers import parse_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

_MAX_POINT_COUNT = 600
_MAX_LABELED_TICK_COUNT = 30
_LABELED_INCONSISTENT_COUNT = 4
_LABELED_BIASED_COUNT = 2
_LABEL_FONT_SIZE = 7
_NEUTRAL_COLOR = "#f2f2f2"

#: A longer label loses its end, so that it cannot displace the figure.
_MAX_LABEL_LENGTH = 80
_LINE_LENGTH = 28
_MARKERS = "osD^vPX"
#: Series are offset over this fraction of the distance between two levels, so that their intervals do not overlap.
_DODGE_WIDTH = 0.4
#: Numeric levels that span this factor get a logarithmic axis.
_MIN_LOGARITHMIC_RATIO = 10
_MAX_NUMERIC_TICK_COUNT = 8
#: Numeric levels that lie closer than this many even ticks would overlap even when slanted, and get automatic ticks.
_MAX_NUMERIC_SLOT_COUNT = 14
_MAX_HORIZONTAL_TICK_CHARACTERS = 30
#: Fewer numbers are more likely codes than quantities, and two points say nothing about what lies between them.
_MIN_CURVE_LEVEL_COUNT = 3
#: The levels 1, 2, 3 and so on are codes of categories, unless their column has one of these words.
_QUANTITY_WORDS = frozenset(
    {
        *("level", "count", "number", "num", "n", "step", "strength", "severity", "intensity", "stalls", "layers"),
        *("rate", "bitrate", "mbps", "kbps", "bits", "s", "ms", "duration", "length", "delay", "loss", "distance"),
        *("day", "days", "session", "repetition", "repeat", "order", "qp", "crf", "factor", "speed"),
    }
)
#: In characters: a legend that fits one column of a page, and the marker and padding of one entry.
_LEGEND_ROW_LENGTH = 50
_LEGEND_HANDLE_LENGTH = 8


def _format_label(value: object, *, wrap: bool = True) -> str:
    """Format a name or a level in full, on several lines if it is long."""
    text = sanitize_text(format_number(value, 6) if isinstance(value, float) else str(value))
    if len(text) > _MAX_LABEL_LENGTH:
        text = f"{text[: _MAX_LABEL_LENGTH - 1]}\u2026"
    return textwrap.fill(text, _LINE_LENGTH, break_long_words=False) if wrap else text


def _rank_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Sort `table` by `column`, index it by rank from 1, and thin it evenly if it is long."""
    sorted_table = table.dropna(subset=column).sort_values(column, ignore_index=True)
    sorted_table.index += 1
    return sorted_table.iloc[:: len(sorted_table) // _MAX_POINT_COUNT + 1]


def _label_stimuli(ax: Axes, table: pd.DataFrame) -> None:
    ax.set_xlabel("stimuli, from worst to best")
    if len(table) <= _MAX_LABELED_TICK_COUNT:
        labels = [_format_label(name, wrap=False) for name in table["stimulus"]]
        ax.set_xticks(table.index, labels, rotation=90, size=_LABEL_FONT_SIZE)


def plot_scores(ax: Axes, stimuli: pd.DataFrame, label: str) -> None:
    """Plot each score with its confidence interval, and the plain MOS where it differs."""
    table = _rank_rows(stimuli, "score")
    ax.vlines(table.index, table["ci_low"], table["ci_high"], color=BLUE, alpha=0.35)
    ax.plot(table.index, table["score"], "o", color=BLUE, markersize=2.5, label=label)
    if not np.allclose(table["score"], table["mos"]):
        ax.plot(table.index, table["mos"], "_", color=ORANGE, markersize=3, label="plain MOS")
        ax.legend()
    _label_stimuli(ax, table)
    ax.set_ylabel("score")


def plot_distribution(ax: Axes, shares: pd.DataFrame) -> None:
    """Stack the shares of the answers for each stimulus."""
    from matplotlib import colormaps

    table = _rank_rows(shares, "mos")
    share_columns = [column for column in shares.columns if column.startswith("share ")]
    colors = colormaps["viridis"](np.linspace(0, 1, len(share_columns)))
    edges = np.append(table.index, table.index[-1] + 1) - 0.5
    baseline = np.zeros(len(table))
    for column, color in zip(share_columns, colors, strict=True):
        top = baseline + table[column].to_numpy()
        ax.stairs(top, edges, baseline=baseline, fill=True, color=color, label=column.removeprefix("share "))
        baseline = top
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)
    _label_stimuli(ax, table)
    ax.set(ylabel="share of votes", ylim=(0, 1), xlim=edges[[0, -1]])


def plot_extreme_shares(ax: Axes, shares: pd.DataFrame) -> None:
    """Plot the shares of good-or-better and of poor-or-worse votes against the MOS."""
    table = _rank_rows(shares, "mos")
    ax.plot(table["mos"], table["good_or_better"], "o", color=BLUE, markersize=3, label="good or better")
    ax.plot(table["mos"], table["poor_or_worse"], "s", color=ORANGE, markersize=3, label="poor or worse")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    ax.set(xlabel="MOS", ylabel="share of votes")


def plot_sos_curve(ax: Axes, stimuli: pd.DataFrame, sos_parameter: float, scale: tuple[float, float]) -> None:
    """Plot the standard deviation of the votes against the MOS, with the fitted curve."""
    table = _rank_rows(stimuli, "mos")
    low, high = scale
    mos_grid = np.linspace(low, high, 200)
    ax.plot(table["mos"], table["sd"], "o", color=BLUE, markersize=3, alpha=0.6)
    ax.plot(mos_grid, np.sqrt(sos_parameter * (mos_grid - low) * (high - mos_grid)), color=INK)
    ax.set(xlabel="MOS", ylabel="SD of the votes")


def plot_subjects(ax: Axes, subjects: pd.DataFrame) -> None:
    """Plot bias against inconsistency, and label the rejected and the most extreme subjects."""
    table = _rank_rows(subjects.dropna(subset="bias"), "inconsistency")
    colors = [RED if is_rejected else BLUE for is_rejected in table["rejected"]]
    ax.scatter(table["bias"], table["inconsistency"], 14, colors, alpha=0.7)
    most_inconsistent = table.sort_values(["rejected", "inconsistency"]).tail(_LABELED_INCONSISTENT_COUNT)
    most_biased = table.sort_values("bias", key=abs).tail(_LABELED_BIASED_COUNT)
    labeled = pd.concat([most_inconsistent, most_biased]).drop_duplicates("subject")
    for name, bias, inconsistency in labeled[["subject", "bias", "inconsistency"]].to_numpy():
        label = _format_label(name)
        ax.annotate(label, (bias, inconsistency), (3, 3), textcoords="offset points", size=_LABEL_FONT_SIZE)
    ax.axvline(0, color=GREY, linewidth=1)
    ax.set(xlabel="bias", ylabel="inconsistency")


def plot_sample_sizes(ax: Axes, table: pd.DataFrame) -> None:
    """Plot the number of subjects against the half-width or difference that they resolve."""
    ax.plot(table["size"], table["for_interval"], "o-", color=BLUE, label="for an interval of this half-width")
    ax.plot(table["size"], table["for_difference"], "s-", color=ORANGE, label="to detect this difference")
    ax.legend()
    ax.set(xlabel="points of the scale", ylabel="subjects", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")


def plot_significance_matrix(ax: Axes, groups: pd.DataFrame, pairs: pd.DataFrame) -> None:
    """Draw a matrix of the groups from best to worst, filled where two differ significantly."""
    from matplotlib.colors import ListedColormap

    names = pd.Index(groups["group"])
    matrix = np.zeros((len(names), len(names)))
    matrix[names.get_indexer(pd.Index(pairs["a"])), names.get_indexer(pd.Index(pairs["b"]))] = pairs["differ"]
    colormap = ListedColormap([ORANGE, _NEUTRAL_COLOR, BLUE])
    ax.imshow(matrix - matrix.T, cmap=colormap, vmin=-1, vmax=1, interpolation="nearest")
    if len(names) <= _MAX_LABELED_TICK_COUNT:
        labels = [_format_label(name, wrap=False) for name in names]
        ax.set_xticks(range(len(names)), labels, rotation=90, size=_LABEL_FONT_SIZE)
        ax.set_yticks(range(len(names)), labels, size=_LABEL_FONT_SIZE)
    ax.grid(visible=False)
    ax.set_title("blue: the row is better; orange: worse; grey: not significant", size=9)


def plot_marginal_means(ax: Axes, levels: pd.DataFrame, estimates: pd.DataFrame) -> None:
    """Plot the means of one or two factors, with the factor that has more levels on the horizontal axis."""
    *series_factors, axis_factor = sorted(levels.columns, key=lambda factor: levels[factor].nunique())
    series = levels[series_factors[0]] if series_factors else None
    plot_curves(ax, levels[axis_factor], series, estimates.rename(columns={"mean": "score"}), "marginal mean")


def plot_curves(
    ax: Axes,
    levels: pd.Series,
    series: pd.Series | None,
    estimates: pd.DataFrame,
    label: str,
    *,
    series_order: Sequence[object] | None = None,
    limits: tuple[float, float] | None = None,
    title: str = "",
) -> None:
    """Plot the ``score`` of `estimates` against `levels` for each of `series`. Lines join numeric levels only."""
    positions, is_numeric = _draw_level_axis(ax, levels)
    series_values = pd.Series("", index=levels.index) if series is None else series
    series_names = list(series_values.unique() if series_order is None else series_order)
    handles = {}
    for index, name in enumerate(series_names):
        rows = np.flatnonzero(series_values == name)
        rows = rows[np.argsort(positions[rows])]
        if not rows.size:
            continue
        shift = 0 if is_numeric else _DODGE_WIDTH * (index - (len(series_names) - 1) / 2) / len(series_names)
        x_values = positions[rows] + shift
        color = SERIES[index % len(SERIES)]
        bounds = estimates[["ci_low", "ci_high"]].to_numpy()[rows].T
        ax.vlines(x_values, bounds[0], bounds[1], color=color, alpha=0.5, linewidth=1)
        # Series at one numeric level share a vertical line, so only the caps show where each interval ends.
        ax.scatter(np.tile(x_values, 2), bounds.ravel(), s=25, color=color, marker="_", linewidths=1)
        (handles[_format_label(name)],) = ax.plot(
            x_values,
            estimates["score"].iloc[rows],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            color=color,
            linestyle="-" if is_numeric else "none",
            linewidth=1.2,
        )
    if series is not None:
        _draw_series_legend(ax, handles, _format_label(series.name), is_above=not title)
    ax.set(xlabel=_format_label(format_column_name(str(levels.name))), ylabel=label, title=_format_label(title))
    if limits is not None:
        margin = (limits[1] - limits[0]) / 40
        ax.set_ylim(limits[0] - margin, limits[1] + margin)


def _draw_series_legend(ax: Axes, handles: Mapping[str, Line2D], title: str, *, is_above: bool) -> None:
    """Draw the legend. Automatic placement ignores the intervals, so `is_above` is preferable where there is room."""
    placement: dict[str, Any] = {}
    if is_above:
        entry_length = max(map(len, handles), default=0) + _LEGEND_HANDLE_LENGTH
        column_count = max(_LEGEND_ROW_LENGTH // entry_length, 1)
        placement = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": column_count}
    ax.legend(handles.values(), handles, title=title, fontsize=_LABEL_FONT_SIZE, **placement)


def _draw_level_axis(ax: Axes, levels: pd.Series) -> tuple[FloatArray, bool]:
    """Label the horizontal axis. Return the position of each of `levels`, and whether they are on a numeric axis."""
    level_ids, distinct_levels = pd.factorize(levels)
    labels = [_format_label(level) for level in distinct_levels]
    numbers = [number for number in map(parse_number, labels) if number is not None]
    has_one_unit = len({number.unit for number in numbers}) == 1
    is_numeric = len(numbers) == len(labels) >= _MIN_CURVE_LEVEL_COUNT and has_one_unit
    positions = np.array([number.value for number in numbers] if is_numeric else range(len(labels)), dtype=float)
    if is_numeric and not numbers[0].unit and _are_category_codes(positions, str(levels.name)):
        is_numeric = False
        positions -= 1
    if not is_numeric:
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif 0 < _MIN_LOGARITHMIC_RATIO * positions.min() <= positions.max():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    slot_count = _count_tick_slots(np.log(positions) if ax.get_xscale() == "log" else positions)
    if not is_numeric or (len(labels) <= _MAX_NUMERIC_TICK_COUNT and slot_count <= _MAX_NUMERIC_SLOT_COUNT):
        _set_level_ticks(ax, positions, labels, slot_count)
    return positions[level_ids], is_numeric


def _are_category_codes(values: FloatArray, column: str) -> bool:
    """Return whether `values` are the integers from 1, in a `column` that is not named after a quantity."""
    is_enumeration = np.array_equal(np.sort(values), np.arange(1, len(values) + 1))
    return is_enumeration and _QUANTITY_WORDS.isdisjoint(split_name(column))


def _count_tick_slots(coordinates: FloatArray) -> float:
    """Count the ticks that the axis would have if all were as close as the closest two of `coordinates`."""
    return float(1 + np.ptp(coordinates) / np.diff(np.unique(coordinates)).min(initial=np.inf))


def _set_level_ticks(ax: Axes, positions: FloatArray, labels: list[str], slot_count: float) -> None:
    step = len(labels) // _MAX_LABELED_TICK_COUNT + 1
    ax.set_xticks(positions[::step], labels[::step])
    if max(map(len, labels)) * slot_count > _MAX_HORIZONTAL_TICK_CHARACTERS:
        for tick_label in ax.get_xticklabels():
            tick_label.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")


def plot_condition_boxes(ax: Axes, conditions: pd.DataFrame, scores: Sequence[FloatArray]) -> None:
    """Draw a box of the `scores` of each of `conditions`, and beside it the mean with its confidence interval."""
    positions = np.arange(len(conditions), dtype=float)
    ax.boxplot(
        scores,
        positions=positions - 0.1,
        widths=0.4,
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": SKY, "edgecolor": INK},
        medianprops={"color": INK, "linewidth": 1.5},
        flierprops={"markersize": 2, "markeredgecolor": GREY},
    )
    ax.vlines(positions + 0.28, conditions["ci_low"], conditions["ci_high"], color=RED)
    ax.plot(positions + 0.28, conditions["score"], "o", color=RED, markersize=3)
    _set_level_ticks(ax, positions, [_format_label(name) for name in conditions["condition"]], len(positions))
    ax.set(ylabel="MUSHRA score", ylim=(-2, 102), xlim=(-0.6, len(positions) - 0.4))
    ax.grid(axis="x", visible=False)
