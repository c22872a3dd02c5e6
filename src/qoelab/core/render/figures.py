"""Figure output, in one matplotlib style."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qoelab.core.content import Plot
from qoelab.core.render.layout import enlarge_for_labels
from qoelab.core.render.palette import INK, SERIES

FIGURE_FORMATS = ("svg", "pdf", "png")

_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#9aa3ad",
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": matplotlib.rcsetup.cycler(color=SERIES),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9.5,
    "grid.color": "#e6e9ed",
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
    "svg.hashsalt": "qoelab",
    "text.color": INK,
    "text.parse_math": False,  # a dollar sign in a column name is no formula
    "text.usetex": False,
    "xtick.color": "#4b5663",
    "ytick.color": "#4b5663",
}
_METADATA_WITHOUT_DATE: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": None}


def draw_plot(plot: Plot, ax: Axes | None) -> Axes:
    """Draw `plot` on `ax`, or on a new pyplot figure if `ax` is None."""
    with _apply_style():
        if ax is not None:
            plot.draw(ax)
            return ax
        from matplotlib import pyplot

        _, new_ax = pyplot.subplots(figsize=plot.size, layout="constrained")
        plot.draw(new_ax)
        enlarge_for_labels(new_ax)
    return new_ax


def render_plot(plot: Plot, file_format: str) -> bytes:
    """Render `plot` as the content of a file in one of `FIGURE_FORMATS`."""
    buffer = io.BytesIO()
    with _apply_style():
        figure = Figure(figsize=plot.size, layout="constrained")
        ax = figure.add_subplot()
        plot.draw(ax)
        enlarge_for_labels(ax)
        figure.savefig(buffer, format=file_format, dpi=200, metadata=_METADATA_WITHOUT_DATE[file_format])
    return buffer.getvalue()


@contextmanager
def _apply_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield
