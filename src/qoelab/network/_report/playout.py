"""The report of `Playout`."""

from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_number, format_percent
from qoelab.core.render.charts import plot_series
from qoelab.core.result import register_report
from qoelab.network._report.text import capitalize_first
from qoelab.network._results.summaries import Playout

#: The slice arrival ratio at which the conclusion calls a buffering time sufficient.
_TARGET_RATIO = 0.99
_BUFFER_LABEL = "buffering time, ms"
_PLOT_LABELS = {
    "slice_arrival_ratio": "slice arrival ratio",
    "output_delay_ms": "output delay, ms",
    "skew_ms": "skew, ms",
}
_METHOD = (
    "A unit's deadline is its generation time plus the buffering time. A late unit is output at once if it is still "
    "in order."
)


@register_report(Playout)
def build_playout_content(playout: Playout) -> Content:
    """Build the report, which names the shortest sufficient buffering time."""
    return Content(
        title="Playout control, simulated",
        conclusion=[_describe_shortest_buffer(playout.media)],
        tables=[TableSpec("media", "Media", playout.media)],
        plots=_build_plots(playout.media),
        method=[_METHOD],
    )


def _describe_shortest_buffer(media: pd.DataFrame) -> str:
    min_ratios = media[media["scheme"] == "BUF"].groupby("buffer_ms")["slice_arrival_ratio"].min()
    sufficient_buffers_ms = min_ratios.index[min_ratios >= _TARGET_RATIO]
    target = f"{format_percent(_TARGET_RATIO)} of every medium's slices"
    if sufficient_buffers_ms.empty:
        return f"No buffering time outputs {target}; the best outputs {format_percent(min_ratios.max())}."
    buffer_ms = sufficient_buffers_ms[0]
    sentences = [f"A buffer of {format_number(buffer_ms)} ms is the shortest that outputs {target}."]
    is_haptic_under_mab = (media["scheme"] == "MAB") & (media["medium"] == "haptic")
    for row in media[is_haptic_under_mab & (media["buffer_ms"] == buffer_ms)].to_dict("records"):
        sentences.append(
            f"Under MAB, {row['flow']} then has an output delay of {row['output_delay_ms']:.0f} ms and a skew of "
            f"{row['skew_ms']:.0f} ms."
        )
    return " ".join(sentences)


def _build_plots(media: pd.DataFrame) -> list[Plot]:
    # MAB differs from BUF for haptic flows only, so the other flows are drawn once.
    rows = media[(media["scheme"] == "BUF") | (media["medium"] == "haptic")]
    series_names = rows["flow"] + np.where(rows["scheme"] == "MAB", ", MAB", "")
    table = rows.rename(columns={"buffer_ms": _BUFFER_LABEL}).assign(series=series_names)
    return [
        Plot(
            column,
            capitalize_first(label),
            partial(plot_series, table=table, x=_BUFFER_LABEL, series="series", value=column, label=label),
        )
        for column, label in _PLOT_LABELS.items()
    ]
