"""The report of difference scaling."""

from functools import partial

import numpy as np

from qoelab.core.content import Content, Headline, Plot
from qoelab.core.formatting import format_number
from qoelab.core.result import register_report
from qoelab.scaling._plots import plot_scales
from qoelab.scaling._report import citations
from qoelab.scaling._report.common import extend_content
from qoelab.scaling._results import Difference


@register_report(Difference)
def build_difference_content(result: Difference) -> Content:
    """Report the scale, its span and its largest step."""
    sigma_detail = f"the noise on the scale from 0 to 1; SE {format_number(result.sigma_se, 2)}"
    draw = partial(plot_scales, scale=result.scale, observers=result.observers)
    content = Content(
        title=f"Difference scaling from {result.kind}",
        conclusion=[_describe_span(result)],
        headlines=[Headline("Sigma", format_number(result.sigma), sigma_detail)],
        plots=[Plot("scale", "Scale", draw, "Bars are 95 % confidence intervals.")],
        method=["The first level is 0, and the noise of the whole decision is the unit. No order is imposed."],
        citations=[citations.MLDS],
        data={
            "kind": result.kind,
            "sigma": result.sigma,
            "sigma_se": result.sigma_se,
            "sigma_bootstrap_sd": result.sigma_bootstrap_sd,
        },
    )
    return extend_content(result, content, {"level": "level"})


def _describe_span(result: Difference) -> str:
    levels = result.scale["level"].tolist()
    top = result.scale.iloc[-1]
    step_index = int(np.argmax(np.abs(np.diff(result.scale["value"]))))
    description = (
        f"From level {levels[0]} to {levels[-1]} the scale spans {format_number(top['value'])} units of noise "
        f"({format_number(top['ci_low'])} to {format_number(top['ci_high'])}). The largest step is from "
        f"{levels[step_index]} to {levels[step_index + 1]}."
    )
    if top["ci_low"] < 0 < top["ci_high"]:
        description += " The ends are not clearly apart, so the scale from 0 to 1 means little."
    return description
