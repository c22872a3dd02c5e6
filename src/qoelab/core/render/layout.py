"""Enlarges a figure whose labels would otherwise overlap or be clipped."""

from itertools import pairwise
from typing import cast

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

#: Figures are sized for labels of up to this many characters, so those need no measurement.
_MAX_SHORT_LABEL_LENGTH = 10
_MAX_SHORT_TITLE_LENGTH = 24
#: The fraction of the requested size that the axes keep, however large the labels are.
_MIN_AXES_FRACTION = 0.5
_MAX_GROWTH = 3
_TICK_SPACING = 1.08
_PADDING_INCHES = 0.15


def enlarge_for_labels(ax: Axes) -> None:
    """Enlarge the figure of `ax` until its tick labels, axis labels, title and legend fit."""
    if not (ax.axison and _has_long_labels(ax)):
        return
    figure = cast("Figure", ax.figure)
    width, height = figure.bbox.size
    padding = _PADDING_INCHES * figure.dpi
    legend_width, legend_height = _measure_size(ax.get_legend())
    title_width, title_height = _measure_size(ax.title)
    x_label_width, _ = _measure_size(ax.xaxis.label)
    _, y_label_height = _measure_size(ax.yaxis.label)
    left_margin, _ = _measure_size(ax.yaxis)
    _, bottom_margin = _measure_size(ax.xaxis)

    axes_width = max(_MIN_AXES_FRACTION * width, _measure_ticks(ax.xaxis, 0), legend_width, title_width, x_label_width)
    axes_height = max(_MIN_AXES_FRACTION * height, _measure_ticks(ax.yaxis, 1), y_label_height)
    required_width = left_margin + axes_width + padding
    required_height = bottom_margin + axes_height + title_height + legend_height + padding
    figure.set_size_inches(
        min(max(width, required_width), _MAX_GROWTH * width) / figure.dpi,
        min(max(height, required_height), _MAX_GROWTH * height) / figure.dpi,
    )


def _has_long_labels(ax: Axes) -> bool:
    legend = ax.get_legend()
    labels = [*_list_tick_labels(ax.xaxis), *_list_tick_labels(ax.yaxis), *(legend.get_texts() if legend else ())]
    titles = [ax.title, ax.xaxis.label, ax.yaxis.label]
    has_long_label = any(len(label.get_text()) > _MAX_SHORT_LABEL_LENGTH for label in labels)
    return has_long_label or any(len(title.get_text()) > _MAX_SHORT_TITLE_LENGTH for title in titles)


def _list_tick_labels(axis: Axis) -> list[Text]:
    """List the labels that were set explicitly. Automatic ticks adapt to the size of the axes."""
    return axis.get_ticklabels() if isinstance(axis.get_major_locator(), FixedLocator) else []


def _measure_size(artist: Artist | None) -> tuple[float, float]:
    box = artist.get_tightbbox() if artist is not None and artist.get_visible() else None
    # The box of an empty text has a negative size.
    return (max(box.width, 0), max(box.height, 0)) if box else (0, 0)


def _measure_ticks(axis: Axis, dimension: int) -> float:
    """Measure the length that `axis` needs so that no two adjacent labels overlap."""
    labels = _list_tick_labels(axis)
    if any(label.get_rotation() % 90 for label in labels):  # slanted labels pass each other
        return 0
    extents = [_measure_size(label)[dimension] for label in labels]
    pitch = max(((first + second) / 2 for first, second in pairwise(extents)), default=0)
    return _TICK_SPACING * pitch * len(labels)
