"""The path diagram."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from qoelab.core.formatting import wrap_label
from qoelab.core.render.palette import BLUE, GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

_MAX_LISTED_ITEM_COUNT = 8
_MAX_NAME_LENGTH = 16
_NODE_COLOR = "#e4eef8"
_ITEM_COLOR = "#4b5663"
_ITEM_OFFSET_POINTS = 17
_DEFAULT_LINE_WIDTH = 1.4
#: In points, for standardised estimates of 0 and 1.
_LINE_WIDTH_RANGE = (0.5, 4.0)
_ARROW_STYLES = {"path": "-|>", "undetermined": "-", "correlation": "<|-|>"}

type _Position = tuple[float, float]


class Edge(NamedTuple):
    """A labelled line between two nodes of a path diagram."""

    source: str
    target: str
    label: str
    kind: Literal["path", "undetermined", "correlation"]
    size: float | None = None  #: a standardised estimate, whose magnitude sets the line width


def plot_path_diagram(
    ax: Axes, names: Sequence[str], edges: Sequence[Edge], item_labels: Mapping[str, Sequence[str]]
) -> Axes:
    """Plot the nodes `names` and their `edges`. Those in `item_labels` are constructs, and the others are observed."""
    positions = _compute_node_positions(names, edges)
    nodes = {name: _draw_node(ax, name, position, item_labels.get(name)) for name, position in positions.items()}
    # With an even number of nodes from four, edges cross at their midpoints.
    label_fraction = 0.5 if len(names) < 4 or len(names) % 2 else 0.4
    for edge in edges:
        _draw_edge(ax, edge, nodes[edge.source], nodes[edge.target], label_fraction)
    line_count = min(max(map(len, item_labels.values()), default=0), _MAX_LISTED_ITEM_COUNT + 1)
    vertical_margin = 0.25 + 0.14 * line_count
    x, y = np.transpose(list(positions.values()))
    ax.set(xlim=(x.min() - 0.5, x.max() + 0.5), ylim=(y.min() - vertical_margin, y.max() + vertical_margin))
    ax.axis("off")
    return ax


def _compute_node_positions(names: Sequence[str], edges: Sequence[Edge]) -> dict[str, _Position]:
    """Place the nodes on a circle, so that no edge crosses a node, with causes to the left of their effects."""
    depths = dict.fromkeys(names, 0)
    for _ in names:
        for edge in edges:
            if edge.kind == "path":
                depths[edge.target] = max(depths[edge.target], depths[edge.source] + 1)
    if len(names) == 1:
        positions = [(0.0, 0.0)]
    elif len(names) == 2:
        positions = [(-0.9, 0.0), (0.9, 0.0)]
    else:
        angles = np.pi * (1 + 2 * np.arange(len(names))) / len(names)
        positions = list(zip(np.cos(angles).tolist(), np.sin(angles).tolist(), strict=True))
        positions.sort(key=lambda position: (round(position[0], 6), -position[1]))
    return dict(zip(sorted(names, key=depths.__getitem__), positions, strict=True))


def _draw_node(ax: Axes, name: str, position: _Position, item_labels: Sequence[str] | None) -> Text:
    box_style = "square,pad=0.5" if item_labels is None else "round,pad=0.6,rounding_size=1"
    box = {"boxstyle": box_style, "facecolor": _NODE_COLOR, "edgecolor": BLUE}
    label = wrap_label(name, _MAX_NAME_LENGTH)
    node = ax.text(*position, label, ha="center", va="center", weight="bold", bbox=box, zorder=3)
    if item_labels:
        lines = list(item_labels[:_MAX_LISTED_ITEM_COUNT])
        if len(item_labels) > len(lines):
            lines.append(f"and {len(item_labels) - len(lines)} more")
        is_above = position[1] > 0.1
        ax.annotate(
            "\n".join(lines),
            position,
            xytext=(0, _ITEM_OFFSET_POINTS if is_above else -_ITEM_OFFSET_POINTS),
            textcoords="offset points",
            ha="center",
            va="bottom" if is_above else "top",
            multialignment="right",
            fontsize=7.5,
            color=_ITEM_COLOR,
        )
    return node


def _compute_line_width(size: float | None) -> float:
    if size is None:
        return _DEFAULT_LINE_WIDTH
    return float(np.interp(abs(size), (0, 1), _LINE_WIDTH_RANGE))


def _draw_edge(ax: Axes, edge: Edge, source: Text, target: Text, label_fraction: float) -> None:
    is_path = edge.kind == "path"
    arrow = {
        "arrowstyle": _ARROW_STYLES[edge.kind],
        "mutation_scale": 14,
        "color": INK if is_path else GREY,
        "linestyle": "-" if is_path else "--",
        "linewidth": _compute_line_width(edge.size),
        "patchA": source.get_bbox_patch(),
        "patchB": target.get_bbox_patch(),
        "shrinkA": 3,
        "shrinkB": 3,
    }
    ax.annotate("", target.get_position(), source.get_position(), arrowprops=arrow, zorder=4)
    x, y = np.average([source.get_position(), target.get_position()], 0, [1 - label_fraction, label_fraction])
    background = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
    ax.text(x, y, edge.label, ha="center", va="center", fontsize=9, bbox=background, zorder=5)
