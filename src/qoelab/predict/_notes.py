"""The notes of fitting, scoring, validating and planning."""

from collections.abc import Mapping, Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_number, format_percent, format_row_list
from qoelab.core.messages import Option
from qoelab.core.notes import define_note


def _format_row_counts(row_counts: Mapping[str, int]) -> str:
    return format_list(f"{name} ({format_count(count, 'row')})" for name, count in row_counts.items())


# Training data


@define_note("predict.excluded_rows")
def note_excluded_rows(*, columns: Sequence[str], rows: Sequence[int]) -> str:
    missing = format_list(columns, conjunction="or")
    return f"Left out {format_count(len(rows), 'row')} with no {missing}: {format_row_list(rows)}."


@define_note("predict.imputed_values")
def note_imputed_values(*, row_counts: Mapping[str, int]) -> str:
    return f"Missing values were estimated, with wider intervals: {_format_row_counts(row_counts)}."


@define_note("predict.suspect_features")
def note_suspect_features(*, reasons: Mapping[str, str]) -> str:
    findings = format_list(f"{name} looks like {reason}" for name, reason in reasons.items())
    return f"Among the features, {findings}. Unless new rows will have such values, the error is underestimated."


@define_note("predict.sub_score_inputs_only")
def note_sub_score_inputs_only() -> Template:
    return t"The inputs of the sub-scores are the only features. {Option('features')} adds others."


@define_note("predict.unobserved_sub_scores")
def note_unobserved_sub_scores(*, columns: Sequence[str]) -> str:
    return f"There are too few values of {format_list(columns)}, so the inputs there lead directly to the target."


# Groups and folds


@define_note("predict.no_group")
def note_no_group(*, fold_column: str | None, keeps_equal_rows: bool) -> Template:
    if fold_column:
        split = f"The folds are those of {fold_column}, and"
    elif keeps_equal_rows:
        split = "Repeated rows were kept in one fold and the others split at random, as"
    else:
        split = "The rows were split at random, as"
    return (
        t"{split} no content or subject column is in use. If a clip or a person has rows in several folds, the real "
        t"error is larger than this one: name that column with {Option('group')}."
    )


@define_note("predict.fallback_group")
def note_fallback_group(*, column: str, constant_column: str) -> str:
    return f"Grouped by {column}: with only one {constant_column}, the error does not apply to another."


@define_note("predict.grouped_by_stimulus")
def note_grouped_by_stimulus(*, subject_column: str) -> Template:
    return (
        t"Several subjects rated each stimulus, so whole stimuli were held out. For the error of a new subject on the "
        t"same stimuli, set {Option('group', subject_column)}."
    )


@define_note("predict.shared_stimuli")
def note_shared_stimuli(*, column: str) -> str:
    return f"The same stimuli occur in several folds, so the error applies to a new {column}, not to a new stimulus."


@define_note("predict.merged_groups")
def note_merged_groups(*, column: str, group_count: int, merged_count: int) -> str:
    return (
        f"Equal rows occur under several values of {column}. They stay in one fold, which makes "
        f"{format_count(merged_count, 'group')} of its {group_count:,} values."
    )


@define_note("predict.folds_split_groups")
def note_folds_split_groups(*, column: str, group: str) -> str:
    return f"The folds in {column} split rows of one {group}, so the error on a new {group} is larger."


@define_note("predict.folds_split_equal_rows")
def note_folds_split_equal_rows(*, column: str) -> str:
    return f"The folds in {column} separate some equal rows, which lowers the error."


@define_note("predict.folds_replaced")
def note_folds_replaced(*, column: str, group: str) -> str:
    return f"The column {column} splits rows of one {group}, so new folds were made that do not."


@define_note("predict.folds_repaired")
def note_folds_repaired(*, column: str, row_count: int) -> str:
    return f"The column {column} separates rows that belong together, so {format_count(row_count, 'row')} changed fold."


# Fitting


@define_note("predict.few_groups")
def note_few_groups(*, group: str, group_count: int) -> str:
    return f"With only {group_count} values of {group}, the error on a new one is itself uncertain."


@define_note("predict.implausible_accuracy")
def note_implausible_accuracy() -> str:
    return "People do not rate this consistently. Unless the target is a formula, a feature reveals it."


@define_note("predict.uncalibrated_intervals")
def note_uncalibrated_intervals() -> str:
    return "There are too few rows or groups to calibrate the intervals, so those of held-out rows span the scale."


@define_note("predict.low_coverage")
def note_low_coverage(*, coverage: float) -> str:
    return f"The 90 % intervals contained only {format_percent(coverage)} of the held-out rows. Allow for more error."


@define_note("predict.hidden_size_searched")
def note_hidden_size_searched(*, unit_count: int) -> str:
    return f"The search chose {format_count(unit_count, 'hidden unit')}."


@define_note("predict.hidden_size_limited")
def note_hidden_size_limited(*, unit_count: int) -> str:
    return f"With this many inputs, the network is limited to {format_count(unit_count, 'hidden unit')}."


@define_note("predict.monotone_ignored")
def note_monotone_ignored(*, models: Sequence[str]) -> Template:
    return t"These models do not support {Option('monotone')}, and ignore it: {format_list(models)}."


@define_note("predict.uninformative_model")
def note_uninformative_model() -> str:
    return "This model is hardly better than always predicting the mean, so do not rely on it."


# Scoring


@define_note("predict.outside_range")
def note_outside_range(*, ranges: Mapping[str, str], row_counts: Mapping[str, int]) -> str:
    return " ".join(
        f"{name} is outside its training range ({ranges[name]}) in {format_count(count, 'row')}."
        for name, count in row_counts.items()
    )


@define_note("predict.observed_sub_scores")
def note_observed_sub_scores(*, columns: Sequence[str]) -> str:
    return f"The observed {format_list(columns)} are used instead of their inputs."


@define_note("predict.absent_features")
def note_absent_features(*, features: Sequence[str]) -> str:
    return f"These features have no column, and count as unknown: {format_list(features)}."


@define_note("predict.extreme_sub_scores")
def note_extreme_sub_scores(*, row_counts: Mapping[str, int], sd_count: float) -> str:
    return f"Sub-scores lie more than {sd_count:g} SDs from their training mean: {_format_row_counts(row_counts)}."


@define_note("predict.rare_outcome")
def note_rare_outcome() -> str:
    return "Very few training rows come near such an outcome, and the diagnosis depends on those."


# Validation


@define_note("predict.training_rows_validated")
def note_training_rows_validated(*, row_count: int, total_count: int, held_out: str, rmse: float) -> str:
    return (
        f"{format_count(row_count, 'row')} of {total_count:,} have the features of a row that the model was trained "
        f"on. If they are the same stimuli, its error is underestimated: on {held_out} its RMSE is "
        f"{format_number(rmse)}."
    )


@define_note("predict.model_bias")
def note_model_bias(*, bias: float) -> Template:
    return (
        t"The model's predictions are {format_number(abs(bias))} too {'high' if bias > 0 else 'low'} on average, which "
        t"counts as error. If these ratings are from another test or scale, {Option('mapping', 'linear')} removes that."
    )


@define_note("predict.derived_intervals")
def note_derived_intervals(*, sd_column: str, count_column: str) -> str:
    return f"The 95 % interval of each rating was computed from {sd_column} and {count_column}, with Student's t."


@define_note("predict.no_intervals")
def note_no_intervals() -> Template:
    return t"RMSE* and the outlier ratio need the 95 % interval of each rating. Name its column with {Option('ci')}."


@define_note("predict.missing_intervals")
def note_missing_intervals(*, rows: Sequence[int]) -> str:
    return f"With no interval, the whole error counts in RMSE* and the outlier ratio: {format_row_list(rows)}."


@define_note("predict.independent_rows")
def note_independent_rows() -> Template:
    return (
        t"No content column is in use, so the verdicts treat every row as independent. If rows share source clips, "
        t"they are too confident: name that column with {Option('group')}."
    )


# Planning


@define_note("predict.isolated_optimum")
def note_isolated_optimum(*, setting: str, values: Sequence[str], is_minimized: bool) -> str:
    return (
        f"A {'lower' if is_minimized else 'higher'} {setting} seems to reach the target too "
        f"({format_list(values, max_items=3)}), but values in between do not, so it was not chosen."
    )


@define_note("predict.probability_drop")
def note_probability_drop(
    *, setting: str, value: str, probability: float, is_minimized: bool, cause: str | None
) -> Template:
    direction = "higher" if is_minimized else "lower"
    finding = t"At a {direction} {setting}, {value}, the probability is only {format_percent(probability)}."
    if cause is None:
        return finding
    return (
        t"{finding} The training rows there differ in other features, most in {cause}. If you control it, set it "
        t"with {Option('fix')}."
    )


@define_note("predict.optimum_at_boundary")
def note_optimum_at_boundary(*, setting: str, is_minimized: bool) -> str:
    direction = "lower" if is_minimized else "higher"
    return f"No {direction} {setting} was both searched and supported by the data. One may do as well."


@define_note("predict.interpolated_plan")
def note_interpolated_plan(*, setting: str, low: str, high: str) -> str:
    return f"This is interpolated: with such settings, {setting} was not tested between {low} and {high}."


@define_note("predict.untested_level")
def note_untested_level(*, setting: str, value: str, tested_range: str) -> str:
    return f"This is interpolated: {setting} was tested from {tested_range}, but never at {value}."


@define_note("predict.trivial_target")
def note_trivial_target(*, reach: float) -> str:
    return f"A target of {format_number(reach)} is below every prediction of the model. Check its scale."


@define_note("predict.unverifiable_probability")
def note_unverifiable_probability(*, probability: float, row_count: int) -> str:
    return f"{format_count(row_count, 'held-out row')} cannot confirm a probability as high as {probability:g}."


@define_note("predict.few_plan_groups")
def note_few_plan_groups(*, group_count: int) -> str:
    return f"The training rows form only {group_count} independent groups, so the probability is approximate."


@define_note("predict.overconfident_model")
def note_overconfident_model(*, coverage: float) -> str:
    return (
        f"This model's 90 % intervals contained only {format_percent(coverage)} of the held-out rows, so its "
        "probabilities are too confident."
    )
