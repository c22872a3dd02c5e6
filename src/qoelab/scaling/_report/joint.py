"""The report of a scale from paired comparisons and ratings."""

from functools import partial

from qoelab.core.content import Content, Headline, Plot, TableSpec
from qoelab.core.formatting import format_count
from qoelab.core.result import register_report
from qoelab.scaling._plots import plot_joint_scale
from qoelab.scaling._report import citations
from qoelab.scaling._results import Joint

_HEADINGS = {
    "content": "content",
    "item": "item",
    "jod": "JOD",
    "se": "SE",
    "ci_low": "95 % low",
    "ci_high": "95 % high",
    "rating": "mean rating",
    "votes": "votes",
    "trials": "trials",
}


@register_report(Joint)
def build_joint_content(result: Joint) -> Content:
    """Report the scale, and how the ratings relate to it."""
    scale = result.scale
    best = scale.iloc[int(scale["jod"].argmax())]
    best_name = f"{best['item']} of {best['content']}" if scale["content"].nunique() > 1 else best["item"]
    common_count = int(((scale["votes"] > 0) & (scale["trials"] > 0)).sum())
    origin = f"the mean of {result.reference}" if result.reference else "the mean of all items"
    caption = f"Just-objectionable differences (JOD) from {origin}, with 95 % confidence intervals."
    return Content(
        title="Ratings and paired comparisons on one scale",
        conclusion=[
            f"{best_name} ranks first of {format_count(len(scale), 'item')}, {best['jod'] - scale['jod'].min():.2f} "
            f"JOD above the last. {common_count:,} were both rated and compared.",
            f"One point of the rating scale is {result.slope:.2f} JOD (standard error {result.slope_se:.2f}). Beyond "
            f"their sampling error, the items deviate from that line with an SD of {result.mismatch_sd:.2f} JOD.",
        ],
        headlines=[Headline("JOD for each point", f"{result.slope:.2f}"), Headline("Items", f"{len(scale):,}")],
        tables=[TableSpec("scale", "Scale", scale, caption, headings=_HEADINGS)],
        plots=[Plot("scale", "The scale against the ratings", partial(plot_joint_scale, scale=scale), caption)],
        method=[
            "Choices follow Thurstone's model. An item's value is a linear function of its mean rating, without the "
            "subjects' biases, plus a normal deviation. The intervals include the error of the slope, the deviations, "
            "and the differences between observers."
        ],
        citations=[citations.THURSTONE, citations.JOINT],
        data={"slope": result.slope, "slope_se": result.slope_se, "mismatch_sd": result.mismatch_sd},
    )
