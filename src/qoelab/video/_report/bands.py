"""The report of MOS bands."""

from qoelab.core.content import Content, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.result import register_report
from qoelab.video._report.metrics import BANDS_CITATION
from qoelab.video._results import Bands


@register_report(Bands)
def build_bands_content(bands: Bands) -> Content:
    """Build the report of a `Bands`."""
    band_columns = [f"band_{metric}" for metric in (*bands.metric_columns, "mean")]
    displayed_columns = [bands.rows.columns[0], *bands.metric_columns.values(), *band_columns]
    conclusion = (
        f"{format_count(len(bands.rows), 'row')} got bands by {format_list(bands.metric_columns.values())}, "
        f"{bands.rows['band_mean'].mean():.2f} on average. The bands are a convention, not ratings."
    )
    return Content(
        title="MOS bands",
        conclusion=[conclusion],
        tables=[TableSpec("rows", "Bands", bands.rows, headings={column: column for column in displayed_columns})],
        citations=[BANDS_CITATION],
    )
