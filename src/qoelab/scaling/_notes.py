"""The notes of the scaling functions."""

from collections.abc import Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_row_list
from qoelab.core.messages import Option
from qoelab.core.notes import define_note


def _format_scope(scale_names: Sequence[str]) -> str:
    """Format the prefix that names the affected scales. A result with one unnamed scale has none."""
    return f"{format_list(scale_names)}: " if any(scale_names) else ""


@define_note("scaling.response_column")
def note_response_column(*, column: str) -> Template:
    return t"The responses are taken from {column!r}; {Option('response')} names another column."


@define_note("scaling.excluded_rows")
def note_excluded_rows(*, reason: str, rows: Sequence[int]) -> str:
    return f"Left out {format_count(len(rows), 'row')} ({reason}): {format_row_list(rows)}."


@define_note("scaling.binary_coding")
def note_binary_coding(*, column: str, position: str) -> Template:
    return (
        t"A 1 or a yes in {column!r} is taken to mean that the {position} was chosen. If not, set {Option('first')} to "
        t"the response that means 'first'."
    )


@define_note("scaling.win_matrix")
def note_win_matrix() -> str:
    return (
        "The table is read as a matrix whose cells count how often the row's item was chosen over the column's. If "
        "they count the opposite, transpose it."
    )


@define_note("scaling.item_name_responses")
def note_item_name_responses(*, column: str) -> Template:
    return t"{column!r} is read as the name of the chosen item. If it is a position, set {Option('first')}."


@define_note("scaling.count_column")
def note_count_column(*, column: str) -> Template:
    return t"Each row represents as many trials as {column!r} says; {Option('count', 'none')} ignores that column."


@define_note("scaling.alphabetical_levels")
def note_alphabetical_levels(*, levels: Sequence[str]) -> Template:
    return t"The levels {format_list(levels)} are in alphabetical order; {Option('levels')} sets another."


@define_note("scaling.content_column")
def note_content_column(*, column: str) -> Template:
    return t"Each {column} is scaled separately; {Option('content', 'none')} pools them."


@define_note("scaling.constant_dimension")
def note_constant_dimension(*, dimension: str, level: object) -> str:
    return f"Left out {dimension}, which is {level} throughout."


@define_note("scaling.saturated_model_too_large")
def note_saturated_model_too_large(*, max_cell_count: int) -> str:
    return f"The saturated model is not compared, since it has more than {max_cell_count:,} cells."


@define_note("scaling.unidentified_models")
def note_unidentified_models(*, models: Sequence[str]) -> str:
    return f"Not compared, since the trials do not determine them: {format_list(models)}."


@define_note("scaling.decreasing_scale")
def note_decreasing_scale() -> Template:
    return (
        t"The scale decreases, as if the smaller interval had been chosen. Check the response codes: by default 1 "
        t"means the second interval, and {Option('first')} names the response that means the first."
    )


@define_note("scaling.disconnected_items")
def note_disconnected_items(*, content: str, groups: Sequence[Sequence[str]]) -> str:
    group_list = format_list(f"({format_list(items, max_items=4)})" for items in groups)
    return f"{content}: these groups were never compared, so each has its own origin: {group_list}."


@define_note("scaling.uncompared_item")
def note_uncompared_item(*, scale: str, item: str) -> str:
    return f"{scale}: left out {item}, which was compared only with itself."


@define_note("scaling.missing_reference", merge="scales")
def note_missing_reference(*, reference: str, scales: Sequence[str]) -> str:
    return f"{reference} is not among the items of {format_list(scales)}. There the first item is 0, and JOD is empty."


@define_note("scaling.separated_items")
def note_separated_items(*, scale: str, unbeaten: Sequence[str], winless: Sequence[str]) -> str:
    clauses = [f"{format_list(unbeaten)} never lost to the rest"] if unbeaten else []
    clauses += [f"{format_list(winless)} never beat the rest"] if winless else []
    return f"{scale}: {'; '.join(clauses)}."


@define_note("scaling.excluded_observers", merge="subjects")
def note_excluded_observers(*, subjects: Sequence[str]) -> str:
    return f"The mean scale leaves out {format_list(subjects)}, with too few trials for an individual scale."


@define_note("scaling.pooled_observers")
def note_pooled_observers() -> str:
    return (
        "The observers have too few trials each for their scales to be averaged, so all trials are fitted together. "
        "If the observers differ much, that flattens the scale."
    )


@define_note("scaling.not_converged", merge="scales")
def note_not_converged(*, scales: Sequence[str]) -> str:
    return f"{_format_scope(scales)}The fit did not converge to 1e-8. Its values are bias-reduced."


@define_note("scaling.biased_bootstrap", merge="scales")
def note_biased_bootstrap(*, scales: Sequence[str]) -> Template:
    return (
        t"{_format_scope(scales)}The bootstrap percentiles are biased away from 0, as they are when trials are few for "
        t"the size of the scale. The intervals without {Option('bootstrap')} are more likely to contain the true value."
    )


@define_note("scaling.separated_replicates")
def note_separated_replicates(*, scale: str, separated_count: int, replicate_count: int) -> str:
    return (
        f"{_format_scope([scale])}{separated_count:,} of {replicate_count:,} bootstrap replicates were separated, and "
        "got bias-reduced values."
    )


@define_note("scaling.single_observer", merge="scales")
def note_single_observer(*, scales: Sequence[str]) -> str:
    return f"One observer judged {format_list(scales)}, so the intervals there apply to that observer only."


@define_note("scaling.few_observers")
def note_few_observers(*, observer_count: int) -> Template:
    return (
        t"Intervals for the population are wide with {observer_count} observers. For these observers alone, set "
        t"{Option('subject', 'none')}."
    )


@define_note("scaling.joined_item_columns")
def note_joined_item_columns(*, columns: Sequence[str]) -> Template:
    return t"An item is {format_list(columns)} together; {Option('items')} selects other columns."


@define_note("scaling.rating_columns")
def note_rating_columns(*, score: Sequence[str], items: Sequence[str]) -> str:
    item_source = format_list(map(repr, items)) if items else "the headings"
    return f"The votes are taken from {format_list(map(repr, score))}, and their items from {item_source}."
