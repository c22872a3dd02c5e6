"""The report of BD-rates."""

import itertools
from functools import partial

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count
from qoelab.core.result import register_report
from qoelab.video._plots import plot_rate_quality
from qoelab.video._report.metrics import METRIC_LABELS
from qoelab.video._results import BdRate

_CITATION = "Bjontegaard (2001). Calculation of average PSNR differences between RD-curves. VCEG-M33."
_MAX_DESCRIBED_ENCODINGS = 8
_MAX_PLOT_COUNT = 24


@register_report(BdRate)
def build_bd_rate_content(result: BdRate) -> Content:
    """Build the report of a `BdRate`."""
    return Content(
        title="BD-rate",
        conclusion=[" ".join(_describe_encodings(result))],
        tables=[
            TableSpec("encodings", f"Against {result.anchor}", result.encodings),
            TableSpec("by_content", "By content", result.by_content, in_terminal=False),
            TableSpec("curves", "Points", result.curves, in_terminal=False),
        ],
        plots=_build_curve_plots(result),
        method=[f"The logarithm of the rate is interpolated ({result.method}) and averaged over the shared qualities."],
        citations=[_CITATION],
        data={"anchor": result.anchor, "metric": result.metric},
    )


def _describe_encodings(result: BdRate) -> list[str]:
    sentences = []
    encodings = result.encodings.dropna(subset="bd_rate_percent").head(_MAX_DESCRIBED_ENCODINGS)
    for row in encodings.to_dict("records"):
        percent = row["bd_rate_percent"]
        change = f"{abs(percent):.1f} % {'fewer' if percent < 0 else 'more'} bits"
        sentence = f"At equal {result.metric}, {row['encoding']} takes {change} than {result.anchor}"
        if row["contents"] > 1:
            contents = format_count(row["contents"], "content")
            sentence += f" ({row['lowest']:+.1f} to {row['highest']:+.1f} % over {contents})"
        sentences.append(f"{sentence}.")
    return sentences


def _build_curve_plots(result: BdRate) -> list[Plot]:
    plots = []
    contents = itertools.islice(result.curves.groupby("content"), _MAX_PLOT_COUNT)
    for number, (content, points) in enumerate(contents, start=1):
        draw = partial(
            plot_rate_quality,
            points=points.rename(columns={"encoding": "series"}),
            quality_label=METRIC_LABELS[result.metric].label if result.metric in METRIC_LABELS else result.metric,
            rate_label=result.rate,
            title=str(content),
            connect_points=True,
        )
        plots.append(Plot.create_facet("curves", number, str(content), "Rate-quality curves", draw, ""))
    return plots
