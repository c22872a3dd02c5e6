"""The report of `Bandwidth`."""

from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_number
from qoelab.core.result import register_report
from qoelab.network import _plots
from qoelab.network._results.summaries import Bandwidth


@register_report(Bandwidth)
def build_bandwidth_content(trace: Bandwidth) -> Content:
    """Build the report, which gives the mean rate and, for Mahimahi's format, the longest gap between packets."""
    duration_s = float(trace.ends[-1])
    rates = pd.DataFrame({"start_s": np.append(0, trace.ends[:-1]), "end_s": trace.ends, "rate_bps": trace.rates})
    longest_gap_s = None
    if trace.format == "mahimahi":
        longest_gap_s = float(np.diff(trace.ends[trace.rates > 0], prepend=0).max())
    conclusion = (
        f"{format_number(duration_s, 4)} s in the {trace.format} format, at "
        f"{format_number(trace.mean_bps / 1e6)} Mb/s on average."
    )
    draw_rate = partial(_plots.plot_bandwidth, ends_s=trace.ends, cumulative_bits=trace.carried)
    return Content(
        title="Bandwidth trace",
        conclusion=[conclusion],
        headlines=[Headline("Longest gap", f"{format_number(longest_gap_s)} s")] if longest_gap_s else [],
        tables=[TableSpec("rates", "Rates", rates, in_terminal=False, in_json=False, in_report=False)],
        plots=[Plot("rate", "Rate over time", draw_rate)],
        data={
            "format": trace.format,
            "duration_s": duration_s,
            "mean_bps": trace.mean_bps,
            "longest_gap_s": longest_gap_s,
        },
    )
