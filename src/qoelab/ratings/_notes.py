"""The notes of rating analyses."""

from collections.abc import Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_list, format_number
from qoelab.core.messages import Option
from qoelab.core.notes import define_note

_MAX_LISTED_COLUMNS = 20
_MAX_LISTED_REFERENCES = 4


def _format_stimulus_count(count: int) -> str:
    return format_count(count, "stimulus", "stimuli")


# Reading the votes


@define_note("ratings.counted_votes")
def note_counted_votes(*, column: str) -> str:
    """Report that each row was repeated by its count."""
    return f"Each row stands for the number of votes in {column!r}."


@define_note("ratings.ignored_columns")
def note_ignored_columns(*, columns: Sequence[str]) -> Template:
    """Report the numeric columns that were not inferred to hold votes."""
    names = format_list(columns, max_items=_MAX_LISTED_COLUMNS)
    return t"Not read as votes: {names}. {Option('score')} names those that are."


@define_note("ratings.rows_are_stimuli")
def note_rows_are_stimuli(*, columns: Sequence[str]) -> Template:
    """Report the assumed orientation of a wide table whose headings do not settle it."""
    return (
        t"Each row is read as a stimulus, and these columns as subjects: {format_list(columns)}. If a row is a "
        t"subject, set {Option('subject')} to the column that names them."
    )


@define_note("ratings.repeated_headings")
def note_repeated_headings(*, headings: Sequence[str]) -> str:
    """Report that columns with the same heading were not pooled."""
    return f"Several columns have the heading {format_list(map(repr, headings))}. Each is scored as its own stimulus."


@define_note("ratings.repeated_blocks")
def note_repeated_blocks(*, block_count: int) -> str:
    """Report that the blocks of a bare matrix were read as repetitions."""
    return f"The {block_count} equal blocks are read as repeats. If they are not, remove the empty rows."


@define_note("ratings.control_trials")
def note_control_trials(*, source: str, vote_count: int) -> str:
    """Report the answers that were excluded because they belong to control trials."""
    return (
        f"{source}: left out {format_count(vote_count, 'answer')} to training, gold or trap trials. They screen the "
        "subjects only if a column has the expected answers or the outcomes."
    )


@define_note("ratings.rows_without_votes")
def note_rows_without_votes(*, row_count: int) -> str:
    """Report the rows whose vote columns are all empty."""
    return f"Left out {format_count(row_count, 'row')} without a vote."


@define_note("ratings.rows_without_levels")
def note_rows_without_levels(*, row_count: int, columns: Sequence[str]) -> str:
    """Report the rows in which a factor is empty."""
    return f"Left out {format_count(row_count, 'row')} without {format_list(columns, conjunction='or')}."


@define_note("ratings.nonstandard_scale")
def note_nonstandard_scale(*, low: float, high: float) -> Template:
    """Report that the range of the votes is used as their scale."""
    return (
        t"The votes are on no standard scale, so their range, {format_number(low)} to {format_number(high)}, is used. "
        t"Set {Option('scale')} to state it."
    )


@define_note("ratings.repeated_votes")
def note_repeated_votes(*, vote_count: int) -> str:
    """Report the votes that are not a subject's first on a stimulus."""
    return f"{format_count(vote_count, 'vote')} repeat a subject's vote on a stimulus. All are kept."


# Subjects


@define_note("ratings.constant_subjects", merge="subjects")
def note_constant_subjects(*, subjects: Sequence[str]) -> str:
    """Name the subjects whose votes do not vary."""
    return f"{format_list(subjects)} gave the same vote throughout."


@define_note("ratings.reversed_subjects", merge="subjects")
def note_reversed_subjects(*, subjects: Sequence[str], are_rejected: bool) -> str:
    """Name the subjects whose votes correlate negatively with the panel's."""
    consequence = "left out of the scores" if are_rejected else "still included here, so correct or remove them"
    verb = "seems" if len(subjects) == 1 else "seem"
    return f"{format_list(subjects)} {verb} to have used the scale in reverse. Their votes are {consequence}."


@define_note("ratings.failed_check", merge="subjects")
def note_failed_check(*, subjects: Sequence[str], check: str) -> str:
    """Name the subjects who are rejected by a control."""
    return f"Left out for failing the {check} check: {format_list(subjects)}."


@define_note("ratings.mushra_without_reference")
def note_mushra_without_reference() -> Template:
    """Report that the post-screening of BS.1534 cannot be applied."""
    return t"No hidden reference was found, so MUSHRA's post-screening is not applied. {Option('reference')} names it."


@define_note("ratings.unlinked_labs")
def note_unlinked_labs(*, column: str) -> str:
    """Report that a column of labs was found, but not used."""
    return (
        f"The tests in {column!r} are not linked, since they have no stimulus in common. Their scores may be on "
        "different scales."
    )


@define_note("ratings.all_subjects_rejected")
def note_all_subjects_rejected() -> str:
    """Report that the screening was not applied."""
    return "Every subject fails the screening, so all are kept. Check the scale and the instructions."


@define_note("ratings.too_few_votes_for_bt500")
def note_too_few_votes_for_bt500(*, max_count: int) -> str:
    """Report that the screening of BT.500 has no power."""
    return f"BT.500 cannot detect an outlier among {max_count} or fewer votes, which most stimuli have."


@define_note("ratings.disconnected_panels")
def note_disconnected_panels(*, group_count: int) -> str:
    """Report that the biases of some subjects cannot be compared."""
    return (
        f"The subjects form {group_count:,} groups that share no stimulus, so scores are comparable across groups only "
        "if the groups have the same mean bias."
    )


# Scores


@define_note("ratings.plain_mos")
def note_plain_mos(*, has_subjects: bool) -> str:
    """Report that the default method could not fit its subject model."""
    reason = "too few votes share a stimulus or a subject" if has_subjects else "no column names the subjects"
    return f"These are plain MOS, since {reason}."


@define_note("ratings.clipped_scores")
def note_clipped_scores(*, score_count: int) -> str:
    """Report the scores that bias removal moved off the scale."""
    return (
        f"{format_count(score_count, 'score')} would leave the scale once the biases are removed, and stop at its end."
    )


@define_note("ratings.collapsed_p910")
def note_collapsed_p910(*, subject_count: int) -> Template:
    """Report that the likelihood of P.910's model diverged."""
    return (
        t"P.910's model has collapsed onto {format_count(subject_count, 'subject')}, whose votes get nearly all the "
        t"weight. Its scores and intervals are unreliable here; set {Option('method', 'auto')}."
    )


@define_note("ratings.single_subject_stimuli")
def note_single_subject_stimuli(*, stimulus_count: int, spans_scale: bool) -> str:
    """Report the stimuli whose votes give no standard error."""
    consequence = "the interval is the whole scale" if spans_scale else "there is no interval"
    return f"{_format_stimulus_count(stimulus_count)} had only one subject, so {consequence}."


@define_note("ratings.only_rejected_subjects", merge="stimuli")
def note_only_rejected_subjects(*, stimuli: Sequence[str], has_score: bool) -> str:
    """Name the stimuli that no retained subject rated."""
    consequence = (
        "their votes give the score, and the interval is the whole scale" if has_score else "there is no score"
    )
    return f"Only rejected subjects rated {format_list(stimuli)}, so {consequence}."


@define_note("ratings.inferred_references", merge="stimuli")
def note_inferred_references(*, stimuli: Sequence[str]) -> str:
    """Name the stimuli that were recognized as hidden references by a label."""
    return f"Read as hidden references: {format_list(stimuli, max_items=_MAX_LISTED_REFERENCES)}."


@define_note("ratings.missing_references", merge="names")
def note_missing_references(*, names: Sequence[str]) -> str:
    """Name the contents or stimuli that have no hidden reference."""
    return f"No DMOS for {format_list(names)}: there is no reference."


@define_note("ratings.low_references")
def note_low_references() -> Template:
    """Report that the references are not the best stimuli."""
    return t"Most stimuli are rated above their reference. Check {Option('reference')} and the scale's direction."


@define_note("ratings.unpaired_dmos")
def note_unpaired_dmos(*, stimulus_count: int) -> str:
    """Report the stimuli whose DMOS is not paired by subject."""
    return (
        f"Most subjects of {_format_stimulus_count(stimulus_count)} did not rate its reference. There the DMOS is the "
        "difference of the two means."
    )


# Comparisons and effects


@define_note("ratings.untestable_groups", merge="groups")
def note_untestable_groups(*, groups: Sequence[str]) -> str:
    """Name the groups that have no standard error."""
    return f"{format_list(groups)} had only one subject, and cannot be tested."


@define_note("ratings.unbalanced_columns", merge="columns")
def note_unbalanced_columns(*, columns: Sequence[str]) -> str:
    """Name the columns that may confound a comparison."""
    return (
        f"The groups do not all have the same {format_list(columns)}, so a difference may come from that. An analysis "
        "of effects adjusts for it."
    )


@define_note("ratings.confounded_effects", merge="effects")
def note_confounded_effects(*, effects: Sequence[str]) -> str:
    """Name the terms that have no degrees of freedom."""
    return f"The design confounds {format_list(effects)} with the other effects, so there is no test."


@define_note("ratings.incomplete_design")
def note_incomplete_design() -> str:
    """Report that the marginal means are adjusted."""
    return "Not every combination of levels was rated, so a factor's means are adjusted for the other factors."


@define_note("ratings.estimated_traces")
def note_estimated_traces() -> str:
    """Report that the model was too large for a direct solution."""
    return "The model is large, so its variances are found by simulation. Standard errors are within a few percent."


@define_note("ratings.not_converged")
def note_not_converged() -> str:
    """Report that REML reached its iteration limit."""
    return "The variances did not converge, so the tests are approximate. Try fewer factors."


@define_note("ratings.no_random_effect")
def note_no_random_effect(*, grouping: str) -> str:
    """Report that the tests do not generalize over `grouping`, which is subject or content."""
    return f"There is no random {grouping} effect, so the tests hold only for the {grouping}s of this study."


@define_note("ratings.no_subject_column")
def note_no_subject_column() -> Template:
    """Report that the tests take all votes as independent, because no column of subjects was recognized."""
    return (
        t"No column is known to name the subjects, so the tests take all votes as independent. If a subject gave "
        t"several, set {Option('subject')} to that column."
    )


# Playlists


@define_note("ratings.renamed_columns", merge="columns")
def note_renamed_columns(*, columns: Sequence[str], suffix: str) -> str:
    """Report the columns of the stimuli whose names the playlists use."""
    return f"The playlists have their own {format_list(columns)}, so the table's column ends in {suffix}."
