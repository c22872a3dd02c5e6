"""The notes of the questionnaire functions.

A `context` names the group or structure that a note is about, and is None if there is only one.
"""

from collections.abc import Mapping, Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.messages import Option
from qoelab.core.notes import define_note
from qoelab.sem._options import MAX_CATEGORY_COUNT


@define_note("sem.continuous_items", merge="items")
def note_continuous_items(*, items: Sequence[str]) -> str:
    return f"Treated as continuous, since they have more than {MAX_CATEGORY_COUNT} steps: {format_list(items)}."


@define_note("sem.unanswered_rows")
def note_unanswered_rows(*, row_count: int) -> str:
    return f"Excluded {format_count(row_count, 'row')} with no answer to any item."


@define_note("sem.rows_without_covariate")
def note_rows_without_covariate(*, row_count: int) -> str:
    return f"Excluded {format_count(row_count, 'row')} with a missing covariate."


@define_note("sem.rows_without_group")
def note_rows_without_group(*, row_count: int, column: str) -> str:
    return f"Excluded {format_count(row_count, 'row')} with no {column}."


@define_note("sem.condition_has_other_role")
def note_condition_has_other_role(*, column: str) -> str:
    return f"{column} is in the model or is the group, so it is not used as the condition."


@define_note("sem.subject_ignored")
def note_subject_ignored(*, column: str) -> str:
    return f"{column} repeats and is not modelled, so the rows count as independent and the intervals are too narrow."


@define_note("sem.too_few_repeats")
def note_too_few_repeats(*, column: str) -> str:
    return f"{column} repeats too rarely to be modelled, so the rows count as independent."


@define_note("sem.covariates_in_conditions", merge="covariates")
def note_covariates_in_conditions(*, covariates: Sequence[str]) -> str:
    return f"Counted as part of the conditions, since they are constant within each: {format_list(covariates)}."


@define_note("sem.constraints_not_joint")
def note_constraints_not_joint(*, location: str, has_means: bool) -> str:
    consequence = "" if has_means else " That model is not identified without them, so no means are reported."
    return (
        f"The constraints ({location}) hold in each group's own fit, and not in the joint model of the latent "
        f"means.{consequence}"
    )


@define_note("sem.not_converged")
def note_not_converged(
    *, rhat: float, ess: float, max_rhat: float, min_ess: float, context: str | None = None
) -> Template:
    return (
        t"{_format_context(context)}The sampler has not converged: R-hat is up to {rhat:.3f} (target below "
        t"{max_rhat}) and ESS down to {ess:.0f} (target above {min_ess}). Treat the estimates as approximate, or "
        t"increase {Option('draws')}."
    )


@define_note("sem.single_fits_not_converged")
def note_single_fits_not_converged(*, rhat: float) -> Template:
    return t"R-hat is up to {rhat:.2f} in the fits to single conditions. Increase {Option('draws')}."


@define_note("sem.unused_categories")
def note_unused_categories(*, categories: Mapping[str, Sequence[float]], context: str | None) -> str:
    entries = [f"{item} ({', '.join(map(format_number, values))})" for item, values in categories.items()]
    return f"{_format_context(context)}These categories are unused, and stay on the scale: {format_list(entries)}."


@define_note("sem.reversed_markers")
def note_reversed_markers(*, markers: Mapping[str, str], context: str | None) -> str:
    entries = [f"{construct} (first item {item})" for construct, item in markers.items()]
    return (
        f"{_format_context(context)}A construct has the direction of its first item, and most items load negatively "
        f"on {format_list(entries)}. The paths may have the opposite sign to what you expect: list another item first."
    )


@define_note("sem.reversed_items", merge="items")
def note_reversed_items(*, items: Sequence[str], context: str | None) -> str:
    return f"{_format_context(context)}Reversed items, with negative loadings and not recoded: {format_list(items)}."


@define_note("sem.imprecise_loadings", merge="items")
def note_imprecise_loadings(*, items: Sequence[str], context: str | None) -> str:
    return (
        f"{_format_context(context)}The data say little about the loadings of {format_list(items)}: their intervals "
        "are wide."
    )


@define_note("sem.collinear_constructs", merge="correlations")
def note_collinear_constructs(*, correlations: Sequence[tuple[str, str, float]], context: str | None) -> str:
    entries = [f"{first} and {second} ({correlation:.2f})" for first, second, correlation in correlations]
    return (
        f"{_format_context(context)}These constructs correlate so highly that they can hardly be distinguished: "
        f"{'; '.join(entries)}."
    )


@define_note("sem.collinear_causes")
def note_collinear_causes(
    *, causes: tuple[str, str], effect: str, is_sum: bool, mean: float, sd: float, context: str | None
) -> str:
    return (
        f"{_format_context(context)}Of the paths from {format_list(causes)} to {effect}, only the "
        f"{'sum' if is_sum else 'difference'} is well determined: {mean:.2f}, SD {sd:.2f}."
    )


@define_note("sem.unreliable_loo")
def note_unreliable_loo(*, row_count: int, max_pareto_k: float, context: str | None) -> str:
    return (
        f"{_format_context(context)}LOO and WAIC are unreliable for {format_count(row_count, 'row')} (Pareto k above "
        f"{max_pareto_k})."
    )


@define_note("sem.poor_hypothesis_fit")
def note_poor_hypothesis_fit(*, p_value: float) -> str:
    return f"Even the most probable hypothesis fits poorly (p = {p_value:.1g}), so the assumptions may not hold."


@define_note("sem.absent_items", merge="items")
def note_absent_items(*, items: Sequence[str]) -> str:
    return f"The table has no column for {format_list(items)}, so it is predicted in every row."


@define_note("sem.clipped_answers", merge="columns")
def note_clipped_answers(*, columns: Sequence[str]) -> str:
    return f"Answers beyond the categories of the fit count as the nearest category in {format_list(columns)}."


@define_note("sem.imputed_covariates")
def note_imputed_covariates() -> str:
    return "Missing covariates were set to their mean."


@define_note("sem.unknown_conditions")
def note_unknown_conditions(*, row_count: int, column: str) -> str:
    return (
        f"In {format_count(row_count, 'row')}, {column} is not one of the model's conditions, so the prediction "
        "averages over those."
    )


def _format_context(context: str | None) -> str:
    return "" if context is None else f"For {context}: "
