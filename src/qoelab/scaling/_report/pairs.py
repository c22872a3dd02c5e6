"""The report of paired comparisons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.result import register_report
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._algorithms.pairs import JOD_PER_UNIT
from qoelab.scaling._plots import MAX_PLOTTED_ITEM_COUNT, plot_items
from qoelab.scaling._report import citations
from qoelab.scaling._report.common import MAX_FACET_COUNT, extend_content
from qoelab.scaling._results import Pairs


@register_report(Pairs)
def build_pairs_content(result: Pairs) -> Content:
    """Report the scales, their best items, and which items differ."""
    is_thurstone = result.options.link == "probit"
    model_name = "Thurstone" if is_thurstone else "Bradley-Terry"
    scales = [scale for _, scale in result.scale.groupby(["content", "group"], sort=False)]
    caption = "p is adjusted by Holm's method; the confidence intervals are not."
    content = Content(
        title=f"Paired comparisons: the {model_name} scale",
        conclusion=[_describe_ranking(result, scales)],
        tables=[TableSpec("differences", "Differences", result.differences, caption, in_terminal=False)],
        plots=list(_build_scale_plots(result, scales)),
        method=["One item of each scale is 0. A tie is half a win for each item."],
        citations=[citations.THURSTONE if is_thurstone else citations.BRADLEY_TERRY, citations.JOD],
        data={"model": model_name.lower(), "prior": result.prior},
    )
    if len(result.screening):
        content = _add_screening(content, result.screening)
    label_columns = ["content", "group", "item"] if result.scale["group"].max() > 1 else ["content", "item"]
    return extend_content(result, content, {column: column for column in label_columns})


def _add_screening(content: Content, screening: pd.DataFrame) -> Content:
    rejected_subjects = screening["subject"][screening["rejected"]]
    observers = format_count(len(screening), "observer")
    conclusion = f"Screening kept all {observers}."
    if len(rejected_subjects):
        conclusion = f"Screening rejected {len(rejected_subjects):,} of {observers}: {format_list(rejected_subjects)}."
    caption = (
        "Consistency with the others' scale is about 1 for a typical observer, 0 for guessing and -1 for reversed "
        "choices. p is adjusted by Bonferroni's method."
    )
    method = "An observer is rejected whose consistency is significantly below the median, and below half of it."
    return replace(
        content,
        conclusion=[*content.conclusion, conclusion],
        tables=[*content.tables, TableSpec("screening", "Observer screening", screening, caption, in_terminal=False)],
        method=[*content.method, method],
    )


def _describe_ranking(result: Pairs, scales: Sequence[pd.DataFrame]) -> str:
    best_items = [scale["item"].iloc[int(scale["value"].argmax())] for scale in scales]
    if len(scales) == 1:
        span_jod = np.ptp(scales[0]["value"]) * JOD_PER_UNIT[result.options.link]
        description = f"{best_items[0]} ranks first of {len(scales[0]):,} items, {span_jod:.2f} JOD above the last."
    else:
        win_counts = pd.Series(best_items).value_counts()
        winners = format_list((f"{item} in {count}" for item, count in win_counts.items()), max_items=4)
        description = f"There are {len(scales):,} scales, each with its own origin. The best item is {winners}."
    if len(result.differences):
        significant_count = int((result.differences["p"] < ALPHA).sum())
        pair_count = format_count(len(result.differences), "pair")
        description += f" Clearly different: {significant_count:,} of {pair_count} of items."
    return description


def _build_scale_plots(result: Pairs, scales: Sequence[pd.DataFrame]) -> Iterator[Plot]:
    origin = result.reference or "the mean of each scale"
    caption = (
        f"Just-objectionable differences (JOD) from {origin}, with 95 % confidence intervals. Of two items 1 JOD "
        "apart, 75 % of observers choose the better."
    )
    named_scales = zip(result.fits["content"], scales[:MAX_FACET_COUNT], strict=False)
    for number, (name, scale) in enumerate(named_scales, start=1):
        if scale["jod"].notna().all():
            plot = Plot.create_facet(
                "scale", number, name, "Scales", partial(plot_items, scale=scale, title=name), caption
            )
            height_inches = 1.2 + 0.17 * min(len(scale), MAX_PLOTTED_ITEM_COUNT)
            yield replace(plot, size=(3.6, height_inches))
