"""The report of `Comparison`."""

from functools import partial

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.result import register_report
from qoelab.ratings import _plots
from qoelab.ratings._report import citations
from qoelab.ratings._report.layout import build_layout_data, describe_layout
from qoelab.ratings._results import Comparison

#: The number of pairs of seven groups.
_MAX_PRINTED_PAIR_COUNT = 21
_MAX_LISTED_GROUPS = 5
_MATRIX_SIZE_INCHES = (5.2, 5)
_PAIR_CAPTION = "The p-values are adjusted by Holm's method, and the 95 % confidence intervals are not."


@register_report(Comparison)
def build_comparison_content(comparison: Comparison) -> Content:
    """Build the report of `comparison`."""
    pairs = comparison.pairs
    headings = {column: column for column in pairs.columns if column != "p_single"}
    draw_matrix = partial(_plots.plot_significance_matrix, groups=comparison.groups, pairs=pairs)
    return Content(
        title="Which ratings differ",
        conclusion=[
            f"{_describe_differences(comparison)} {_describe_best_group(comparison)}",
            describe_layout(comparison),
        ],
        tables=[
            TableSpec(
                "pairs",
                "Differences",
                pairs,
                _PAIR_CAPTION,
                headings=headings,
                in_terminal=len(pairs) <= _MAX_PRINTED_PAIR_COUNT,
            ),
            TableSpec("groups", "Means", comparison.groups),
        ],
        plots=[Plot("differences", "Significant differences", draw_matrix, size=_MATRIX_SIZE_INCHES)],
        method=[
            "t tests on each subject's mean vote, paired to the extent that subjects rated both groups. The p-values "
            "are adjusted by Holm's method, and the confidence intervals are not. The tests generalize to other "
            "subjects, but not to other contents."
        ],
        citations=[citations.HOLM],
        data={"by": comparison.by, **build_layout_data(comparison)},
    )


def _describe_differences(comparison: Comparison) -> str:
    pairs = comparison.pairs
    differences = pairs["difference"][pairs["differ"]]
    counts = f"{len(differences):,} of {format_count(len(pairs), 'pair')}"
    finding = f"By {comparison.by}, {counts} differ clearly after Holm's adjustment"
    if differences.empty:
        return f"{finding}."
    return f"{finding}; the smallest such difference is {format_number(differences.min(), 2)}."


def _describe_best_group(comparison: Comparison) -> str:
    pairs = comparison.pairs
    best_group = comparison.groups["group"].iloc[0]
    tied_groups = pairs["b"][(pairs["a"] == best_group) & ~pairs["differ"]]
    if tied_groups.empty:
        return f"{best_group} scores highest, clearly above all others."
    return (
        f"{best_group} scores highest, but not clearly above {format_list(tied_groups, max_items=_MAX_LISTED_GROUPS)}."
    )
