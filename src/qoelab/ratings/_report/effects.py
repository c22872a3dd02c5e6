"""The report of `Effects`."""

from functools import partial

import pandas as pd

from qoelab.core.content import Content, Plot, TableSpec
from qoelab.core.formatting import format_count, format_list, format_number, format_p_value
from qoelab.core.result import register_report
from qoelab.core.stats.inference import ALPHA
from qoelab.ratings import _plots
from qoelab.ratings._options import Adjustment
from qoelab.ratings._report import citations
from qoelab.ratings._report.layout import build_layout_data, describe_layout
from qoelab.ratings._results import Effects, TermMeans

_MAX_PLOT_COUNT = 18
_MAX_PLOTTED_FACTOR_COUNT = 2

_ADJUSTMENT_TEXTS: dict[Adjustment, str] = {
    "tukey": "The p-values and the 95 % confidence intervals of the contrasts are both adjusted by Tukey's method.",
    "holm": "The p-values of the contrasts are adjusted by Holm's method, and their 95 % confidence intervals are not.",
    "none": "Neither the p-values nor the 95 % confidence intervals of the contrasts are adjusted.",
}
_ADJUSTMENT_CITATIONS: dict[Adjustment, list[str]] = {"tukey": [citations.TUKEY], "holm": [citations.HOLM], "none": []}
_TEST_HEADINGS = {
    "effect": "effect",
    "f": "F",
    "df": "df",
    "df_error": "error df",
    "p": "p",
    "partial_eta_squared": "partial eta squared",
}
_CONTRAST_HEADINGS = {
    "effect": "effect",
    "within": "within",
    "a": "a",
    "b": "b",
    "difference": "a - b",
    "ci_low": "95 % low",
    "ci_high": "95 % high",
    "df": "df",
    "p": "p",
    "d": "d",
}
_UNADJUSTED_CAPTION = "The 95 % confidence intervals are not adjusted."


@register_report(Effects)
def build_effects_content(effects: Effects) -> Content:
    """Build the report of `effects`."""
    has_contrasts = not effects.contrasts.empty
    contrast_citations = [*_ADJUSTMENT_CITATIONS[effects.adjustment], citations.WESTFALL] if has_contrasts else []
    return Content(
        title="Effects of the factors",
        conclusion=[_describe_tests(effects), *_describe_contrasts(effects), describe_layout(effects)],
        tables=_build_tables(effects),
        plots=[
            _create_means_plot(number, term)
            for number, term in enumerate(effects.term_means[:_MAX_PLOT_COUNT], start=1)
            if len(term.factors) <= _MAX_PLOTTED_FACTOR_COUNT
        ],
        method=[_describe_method(effects), *_describe_estimates(effects)],
        citations=[citations.REML, citations.SATTERTHWAITE, *contrast_citations],
        data={**build_layout_data(effects), "adjust": effects.adjustment, "covariate_means": effects.covariate_means},
    )


def _build_tables(effects: Effects) -> list[TableSpec]:
    test_decimals = {"F": 2, "error df": 1, "partial eta squared": 2}
    tables = [
        TableSpec("effects", "Tests", effects.effects, headings=_TEST_HEADINGS, decimal_places=test_decimals),
        _create_contrast_table("contrasts", "Contrasts", effects.contrasts, effects.adjustment),
        TableSpec("means", "Means", effects.means, _UNADJUSTED_CAPTION, in_terminal=False, decimal_places={"df": 1}),
        TableSpec("slopes", "Slopes", effects.slopes, _UNADJUSTED_CAPTION, decimal_places={"df": 1}),
        _create_contrast_table("slope_contrasts", "Contrasts of slopes", effects.slope_contrasts, effects.adjustment),
        TableSpec("variances", "Random effects", effects.variances, decimal_places={"sd": 3, "share": 2}),
    ]
    return [table for table in tables if not table.frame.empty]


def _create_contrast_table(key: str, title: str, contrasts: pd.DataFrame, adjustment: Adjustment) -> TableSpec:
    headings = dict(_CONTRAST_HEADINGS)
    if contrasts["effect"].nunique() == 1:
        title = f"{title}: {contrasts['effect'].iloc[0]}"
        del headings["effect"]
    if (contrasts["within"] == "").all():
        del headings["within"]
    return TableSpec(key, title, contrasts, _ADJUSTMENT_TEXTS[adjustment], headings, decimal_places={"df": 1, "d": 2})


def _describe_tests(effects: Effects) -> str:
    tests = effects.effects
    means_by_effect = {":".join(term.factors): term for term in effects.term_means}
    sentences = []
    for effect, degrees, p_value in zip(tests["effect"], tests["df"], tests["p"], strict=True):
        if p_value < ALPHA:
            term = means_by_effect.get(effect)
            finding = _describe_slope(effects, effect) if term is None else _describe_significant_term(term, degrees)
            sentences.append(f"{finding} ({format_p_value(p_value)}).")
    nonsignificant_terms = tests["effect"][tests["p"] >= ALPHA]
    if len(nonsignificant_terms):
        sentences.append(f"The votes show no clear effect of {format_list(nonsignificant_terms, conjunction='or')}.")
    return " ".join(sentences) or "The design confounds these factors with each other."


def _describe_slope(effects: Effects, effect: str) -> str:
    if effect not in effects.covariate_means:
        other_terms, _, covariate = effect.rpartition(":")
        return f"The slope of {covariate} depends on {other_terms}"
    slope = effects.slopes["slope"][effects.slopes["effect"] == effect].iloc[0]
    return f"One more unit of {effect} {'adds' if slope > 0 else 'subtracts'} {format_number(abs(slope), 2)}"


def _describe_contrasts(effects: Effects) -> list[str]:
    sentences = [
        f"By {effect}, {int(pairs['differ'].sum()):,} of {format_count(len(pairs), 'pair')} differ clearly."
        for effect, pairs in effects.contrasts.groupby("effect", sort=False)
    ]
    return [" ".join([*sentences, _ADJUSTMENT_TEXTS[effects.adjustment]])] if sentences else []


def _describe_estimates(effects: Effects) -> list[str]:
    sentences = ["Marginal means weight the levels of the other factors equally. Partial eta squared follows from F."]
    if effects.covariate_means:
        values = format_list(f"{name} = {format_number(mean)}" for name, mean in effects.covariate_means.items())
        slope_text = "may vary by subject and by content" if effects.has_random_slopes else "have no random part"
        sentences.append(f"Means and contrasts are at {values}, and the slopes {slope_text}.")
    if not effects.contrasts.empty:
        sentences.append(
            "A family of contrasts is one effect, or one level that it is compared within. d is the difference over "
            "the SD of all random effects and the residual together."
        )
    return [" ".join(sentences)]


def _describe_significant_term(term: TermMeans, degrees_of_freedom: int) -> str:
    factor, *other_factors = term.factors
    if other_factors:
        return f"The effect of {factor} depends on {format_list(other_factors)}"
    means = term.estimates["mean"].to_numpy()
    if degrees_of_freedom < len(means) - 1:
        return f"{factor} matters, among the levels that can be compared"
    best_level = term.levels[factor].iloc[means.argmax()]
    worst_level = term.levels[factor].iloc[means.argmin()]
    return f"{factor} matters: {best_level} is {format_number(means.max() - means.min(), 2)} above {worst_level}"


def _describe_method(effects: Effects) -> str:
    model = (
        "A linear mixed model by restricted maximum likelihood (REML), with type II F tests and Satterthwaite's "
        "degrees of freedom."
    )
    samples = format_list(format_count(size, grouping) for grouping, size in effects.random_group_sizes.items())
    return f"{model} The {samples} are random samples, each with its own response to the factors." if samples else model


def _create_means_plot(number: int, term: TermMeans) -> Plot:
    draw = partial(_plots.plot_marginal_means, levels=term.levels, estimates=term.estimates)
    return Plot.create_facet(
        "means", number, " ".join(term.factors), "Means", draw, "Bars are unadjusted 95 % confidence intervals."
    )
