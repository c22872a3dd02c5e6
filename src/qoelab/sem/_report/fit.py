"""The report of a `Fit`."""

import itertools
import math
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from typing import Any

import pandas as pd

from qoelab.core.content import Content, Headline, TableSpec
from qoelab.core.formatting import format_count, format_list
from qoelab.core.result import register_report
from qoelab.sem._algorithms.criteria import Criteria
from qoelab.sem._algorithms.diagnostics import check_convergence
from qoelab.sem._algorithms.invariance import SIGNIFICANCE_LEVEL
from qoelab.sem._report import citations
from qoelab.sem._report.common import add_input_columns
from qoelab.sem._report.fit_figures import build_fit_plots
from qoelab.sem._results import Fit

_MAX_LISTED_COUNT = 4
_REJECTION_P_VALUE = 0.05
#: The conventional limit of a close fit (Hu and Bentler 1999).
_MAX_CLOSE_SRMR = 0.08
#: With fewer effective draws, Monte Carlo error causes false alarms in the invariance tests.
_MIN_INVARIANCE_ESS = 200

_INTERVAL_HEADINGS = {"ci_low": "low", "ci_high": "high"}
_DIAGNOSTIC_HEADINGS = {"ess": "ESS", "rhat": "R-hat", "mcse": "MCSE"}

#: A row of a pandas table.
type _Record = Mapping[Hashable, Any]


@register_report(Fit)
def build_fit_content(fit: Fit) -> Content:
    """Build the report of `fit`."""
    constructs = fit.data.structure.constructs
    posterior = next(iter(fit.posteriors.values()))
    predicate = "relate" if len(constructs) > 1 else "is measured"
    conclusion = [*check_convergence(fit.convergence), _describe_findings(fit), _describe_criteria(fit.criteria)]
    if len(fit.slopes):
        conclusion.append(_describe_slopes(fit))
    if len(fit.defined):
        conclusion.append(_describe_definitions(fit))
    if fit.invariance is not None and fit.differences is not None:
        sentences = [_describe_invariance(fit, fit.invariance), _describe_differences(fit.differences)]
        conclusion.append(" ".join(filter(None, sentences)))
    if fit.means is not None and len(fit.means):
        conclusion.append(_describe_means(fit.means, fit.partial))
    content = Content(
        title=f"How {format_list(constructs, max_items=_MAX_LISTED_COUNT)} {predicate}",
        conclusion=conclusion,
        headlines=_build_headlines(fit),
        tables=_build_tables(fit),
        plots=build_fit_plots(fit),
        method=_describe_method(fit),
        citations=[citations.TASAKA, citations.RHAT, citations.LOO, citations.FIT_INDICES, citations.HTMT],
        data={
            **asdict(fit.criteria),
            **asdict(fit.fit_indices),
            "partial": list(fit.partial),
            "constructs_integrated_out": True,
            "converged": fit.converged,
            "n": len(fit.scores),
            "chains": posterior.chain_count,
            "draws": posterior.sweep_count,
        },
    )
    return add_input_columns(content, fit.data.columns)


def _build_headlines(fit: Fit) -> list[Headline]:
    criteria = fit.criteria
    convergence = fit.convergence
    item_count = format_count(len(fit.data.structure.items), "item")
    other_criteria = f"WAIC {criteria.waic:.1f}, LOO {criteria.loo:.1f}; constructs integrated out"
    indices = fit.fit_indices
    index_headlines = [Headline("CFI", f"{indices.cfi:.3f}", f"1 is ideal; RMSEA {indices.rmsea:.3f}")]
    return [
        Headline("Rows used", f"{len(fit.scores):,}", f"of {len(fit.data.table):,}; {item_count}"),
        Headline("Predictive p-value", f"{criteria.ppp:.2f}", f"0.5 is ideal; SRMR {criteria.srmr:.3f}"),
        *([] if math.isnan(indices.cfi) else index_headlines),
        Headline("DIC", f"{criteria.dic:.1f}", other_criteria),
        Headline("Minimum ESS", f"{convergence.ess:.0f}", f"R-hat at most {convergence.rhat:.3f}"),
    ]


def _describe_findings(fit: Fit) -> str:
    if len(fit.paths):
        return _describe_paths(fit)
    if len(fit.correlations):
        pairs = [
            f"{_format_group(fit, row)}{row['a']} with {row['b']} {_format_estimate(row)}"
            for row in fit.correlations.to_dict("records")
        ]
        return f"The constructs correlate: {format_list(pairs, max_items=_MAX_LISTED_COUNT)}."
    reliability = fit.constructs.to_dict("records")[0]
    return f"The items measure {reliability['construct']} with reliability {_format_estimate(reliability, 'value')}."


def _describe_paths(fit: Fit) -> str:
    interactions = {covariate.name for covariate in fit.data.study.covariates if covariate.factors}
    claims = []
    for row in fit.paths.sort_values("std", key=abs, ascending=False).to_dict("records"):
        if row["from"] in interactions and row["ci_low"] * row["ci_high"] > 0:
            verb = "is an interaction in the effect on"
        elif row["ci_low"] > 0:
            verb = "raises"
        elif row["ci_high"] < 0:
            verb = "lowers"
        else:
            verb = "has no clear effect on"
        claims.append(f"{_format_group(fit, row)}{row['from']} {verb} {row['to']}: {_format_estimate(row)}")
    if len(claims) > _MAX_LISTED_COUNT:
        claims[_MAX_LISTED_COUNT:] = [f"and {len(claims) - _MAX_LISTED_COUNT} more"]
    return f"If the model's causal directions are right, {'; '.join(claims)}. The unit is SDs per SD of the cause."


def _describe_slopes(fit: Fit) -> str:
    rows = fit.slopes.to_dict("records")
    descriptions = []
    for path, path_rows in itertools.groupby(
        rows, lambda row: f"{_format_group(fit, row)}{row['from']} to {row['to']}, by {row['moderator']}"
    ):
        slopes = format_list(f"{_format_estimate(row)} at {row['at']}" for row in path_rows)
        descriptions.append(f"{path}, is {slopes}")
    if len(descriptions) > _MAX_LISTED_COUNT:
        descriptions[_MAX_LISTED_COUNT:] = [f"and {len(descriptions) - _MAX_LISTED_COUNT} more"]
    return f"The simple slopes: {'; '.join(descriptions)}."


def _describe_definitions(fit: Fit) -> str:
    descriptions = [
        f"{_format_group(fit, row)}{row['name']} is "
        + ("undefined in some draws" if math.isnan(row["std"]) else _format_estimate(row))
        for row in fit.defined.to_dict("records")
    ]
    return f"From the standardised parameters, {format_list(descriptions, max_items=_MAX_LISTED_COUNT)}."


def _describe_criteria(criteria: Criteria) -> str:
    statistics = f"(predictive p-value {criteria.ppp:.2f}, SRMR {criteria.srmr:.3f})"
    if criteria.ppp >= _REJECTION_P_VALUE:
        return f"The answers do not contradict the model {statistics}."
    is_close = criteria.srmr <= _MAX_CLOSE_SRMR
    consequence = "though its correlations are close" if is_close else "so interpret its estimates with caution"
    return f"The model does not fully account for the answers {statistics}, {consequence}."


def _describe_invariance(fit: Fit, invariance: pd.DataFrame) -> str:
    failures = invariance[~invariance["invariant"]].to_dict("records")
    if not failures:
        return "There is no evidence that the groups interpret the items differently."
    if fit.convergence.ess < _MIN_INVARIANCE_ESS:
        return "The chains are too short to test whether the groups interpret the items alike."
    parts = format_list(
        f"the {row['part']} of {row['construct']} (most for {row['most_different']})" for row in failures
    )
    return f"The groups interpret the items differently: {parts} differ, so compare those constructs with caution."


def _describe_differences(differences: pd.DataFrame) -> str:
    if differences.empty:
        return ""
    descriptions = [
        f"{row['from']} to {row['to']}, group {row['a']} minus group {row['b']}, is "
        + _format_estimate(row, "difference")
        for row in differences.query("ci_low > 0 or ci_high < 0").to_dict("records")
    ]
    if not descriptions:
        return "No path clearly differs between them."
    return f"Their paths differ: {format_list(descriptions, max_items=_MAX_LISTED_COUNT)}."


def _describe_means(means: pd.DataFrame, partial: tuple[str, ...]) -> str:
    descriptions = [
        f"{row['construct']} in group {row['group']} {_format_estimate(row, 'difference')}"
        for row in means.to_dict("records")
    ]
    exception = f" other than {format_list(partial)}" if partial else ""
    return (
        f"If the groups interpret the items{exception} alike, the latent means differ from those of group "
        f"{means['reference'][0]}, in its SDs, by: {format_list(descriptions, max_items=_MAX_LISTED_COUNT)}."
    )


def _describe_method(fit: Fit) -> list[str]:
    posterior = next(iter(fit.posteriors.values()))
    measurement = (
        "Each answer is the category in which a normal latent response falls among its item's thresholds. That "
        "response is a loading times the construct plus an error. Each construct has the direction of its first item. "
        "Estimates are posterior means with 95 % credible intervals, from "
        f"{format_count(posterior.chain_count, 'chain')} of {posterior.sweep_count:,} draws."
    )
    conditioning = ", given each subject's effects" if fit.data.subject else ""
    criteria = (
        "DIC, WAIC and LOO are on the deviance scale, for one row at a time, with the constructs integrated "
        f"out{conditioning}. The predictive p-value compares the items' correlations with those of answers simulated "
        "from the model. A good fit does not confirm the causal directions: other structures can fit equally well."
    )
    indices = (
        "The comparative fit index (CFI) and the root mean square error of approximation (RMSEA) use the maximum "
        "likelihood discrepancy between the items' polychoric correlations and the model's, less its sampling error, "
        "as lavaan's robust indices do. They are omitted if those correlations are not positive definite, or the "
        "model has no degrees of freedom."
    )
    return [measurement, _describe_design(fit), *_describe_model_features(fit), criteria, indices]


def _describe_model_features(fit: Fit) -> list[str]:
    structure = fit.data.structure
    paragraphs = []
    if structure.explicit_constraints:
        paragraphs.append(
            "The constraints apply to unstandardised parameters, for which an ordinal item has the error variance 1 "
            "(the theta parameterisation). The standardised estimates of equal parameters can therefore differ."
        )
    if structure.mediators:
        paragraphs.append(
            f"The paths of {format_list(structure.mediators)} refer to the latent response behind each answer."
        )
    if structure.interactions:
        paragraphs.append(
            "An interaction is the product of two standardised variables. Its path is the change in the path of one "
            "per SD of the other, and each variable's own path is that at the mean of the other."
        )
    if fit.means is not None:
        exception = f", except for {format_list(fit.partial)}" if fit.partial else ""
        paragraphs.append(
            f"The latent means come from one model of all groups, with equal loadings and thresholds{exception}. Each "
            "group has its own construct and error variances. All other estimates come from each group's own fit."
        )
    return paragraphs


def _describe_design(fit: Fit) -> str:
    data = fit.data
    factors = [column for column in (data.subject, data.condition) if column]
    if not factors:
        return "The rows are treated as independent."
    sentences = [
        f"Paths, effects and correlations are standardised within {format_list(factors)}, and loadings over all rows."
    ]
    if data.subject:
        sentences.append("Each subject has a random effect on every construct, and these effects correlate.")
    covariates = pd.Index(data.structure.covariates)[data.study.condition_level_mask]
    if len(covariates):
        sentences.append(
            f"The effects of {format_list(covariates)} are estimated between the conditions, by a regression of their "
            "means, since there is little or no variation within a condition."
        )
    return " ".join(sentences)


def _build_tables(fit: Fit) -> list[TableSpec]:
    def select_headings(*columns: str, diagnostics: bool = False) -> dict[str, str]:
        headings = {column: column for column in ("group", *columns) if column != "condition" or fit.data.condition}
        return headings | _INTERVAL_HEADINGS | (_DIAGNOSTIC_HEADINGS if diagnostics else {})

    structure = fit.data.structure
    tables = [
        TableSpec("scores", "Construct scores", fit.scores, "In SDs over all rows.", in_terminal=False, in_json=False),
        TableSpec(
            "paths",
            "Paths",
            fit.paths,
            "Standardised, with 95 % credible intervals.",
            select_headings("from", "to", "std", diagnostics=True),
        ),
        TableSpec(
            "slopes",
            "Simple slopes",
            fit.slopes,
            "Each moderated path at the two values of its moderator, or at its mean and one SD either side.",
            select_headings("from", "to", "moderator", "at", "std"),
        ),
        TableSpec(
            "defined",
            "Defined parameters",
            fit.defined,
            "Evaluated on the standardised parameters. The estimate of a ratio is its median.",
            select_headings("name", "expression", "std"),
        ),
        TableSpec(
            "loadings",
            "Loadings",
            fit.loadings,
            "How closely each item follows its construct.",
            select_headings("construct", "item", "std", diagnostics=True),
        ),
        TableSpec(
            "correlations",
            "Correlations of the constructs",
            fit.correlations,
            headings=select_headings("a", "b", "std"),
        ),
        TableSpec(
            "effects",
            "Causal effects",
            fit.effects,
            "Indirect effects pass through other constructs.",
            select_headings("from", "to", "effect", "std"),
            in_terminal=False,
        ),
        TableSpec(
            "residual_correlations",
            "Residual correlations",
            fit.residual_correlations,
            headings=select_headings("a", "b", "std", diagnostics=True),
            in_terminal=structure.latent_count > structure.construct_count,
        ),
        TableSpec(
            "constructs",
            "Reliability and fractions of variance",
            fit.constructs,
            "Reliability is ordinal omega, and ave (average variance extracted) the mean squared standardised loading.",
            select_headings("construct", "measure", "value"),
            in_terminal=False,
        ),
        TableSpec(
            "htmt",
            "Heterotrait-monotrait ratios",
            fit.htmt,
            "The mean absolute polychoric correlation between two constructs' items, over the geometric mean of that "
            "within each. Below 0.85 suggests that the constructs are distinct.",
            in_terminal=False,
        ),
        TableSpec(
            "shifts",
            "Constructs in each condition",
            fit.shifts,
            "In SDs over all rows.",
            select_headings("construct", "condition", "std"),
            in_terminal=False,
        ),
        TableSpec(
            "qoe",
            "Expected answers",
            fit.qoe,
            "qoe is the model's mean, and mos the mean opinion score.",
            select_headings("item", "condition", "mos", "qoe"),
            in_terminal=False,
        ),
    ]
    if fit.invariance is not None and fit.differences is not None:
        caption = (
            "Tests that the groups' loadings and thresholds are equal apart from each construct's unit and origin, at "
            f"the {100 * SIGNIFICANCE_LEVEL:g} % level."
        )
        headings = select_headings("from", "to", "a", "b", "difference")
        tables.append(TableSpec("invariance", "Measurement invariance", fit.invariance, caption))
        tables.append(TableSpec("differences", "Differences between groups", fit.differences, "a minus b.", headings))
    if fit.means is not None:
        caption = (
            "The group minus the reference, in the reference's SDs. The groups are fitted jointly, with "
            "equal loadings and thresholds (scalar invariance)."
        )
        headings = {column: column for column in ("construct", "group", "reference", "difference")}
        headings |= _INTERVAL_HEADINGS | {"sd_ratio": "SD ratio"}
        tables.append(TableSpec("means", "Latent mean differences", fit.means, caption, headings))
    return tables


def _format_estimate(row: _Record, column: str = "std") -> str:
    return f"{row[column]:z.2f} ({row['ci_low']:z.2f} to {row['ci_high']:z.2f})"


def _format_group(fit: Fit, row: _Record) -> str:
    return f"for {fit.data.group} = {row['group']}, " if fit.data.group else ""
