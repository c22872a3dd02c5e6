"""``qoe ratings``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypedDict

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import Content, Labels, Seed, Subject, join_repeated_option, parse_labels, parse_scale
from qoelab.cli.output import OutputOptions
from qoelab.cli.reading import ReadOptions
from qoelab.ratings._options import (
    DEFAULT_ADJUSTMENT,
    DEFAULT_CORRELATION,
    DEFAULT_INTERACTIONS,
    DEFAULT_LEVELS,
    DEFAULT_METHOD,
    DEFAULT_POWER,
    DEFAULT_REPEATS,
    DEFAULT_SCALE,
    DEFAULT_SEED,
    DEFAULT_STIMULUS_COUNT,
    DEFAULT_SUBJECT_COUNT,
    DEFAULT_TRIALS,
    Adjustment,
    Interval,
    Method,
)

if TYPE_CHECKING:
    from qoelab.core.tables.table import Table

app = App(
    name="ratings",
    help="From votes to scores with confidence intervals, differences and effects.\n\n"
    "Example: `qoe ratings votes.csv --out scores.csv`",
)

VoteFiles = Annotated[
    list[str],
    Parameter(help="A table of votes or a tool's export, or one file for each subject; a dash for standard input."),
]
Screen = Annotated[
    bool,
    Parameter(
        negative="--no-screen", help="Drop the subjects who fail gold or trap trials, or MUSHRA's post-screening."
    ),
]


class _VoteKeywords(TypedDict):
    score: str | None
    stimulus: str | None
    subject: str | None
    content: str | None
    scale: tuple[float, float] | None
    labels: str | dict[str, float] | None
    reference: str | None
    anchor: str | None
    gold: str | None
    trap: str | None
    response_time: str | None
    min_response_time: float | None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class VoteFlags:
    """The columns, the scale and the controls of the votes.

    Parameters
    ----------
    score
        The column of votes, or those of a wide table with commas between them; * matches any text.
    stimulus
        The column that identifies the stimulus, or several that do so together.
    scale
        Its ends, as in 1:5; by default the narrowest standard scale that contains the votes.
    reference
        For dmos and MUSHRA: the column that flags hidden references, their condition, or a word in their names.
    anchor
        The condition that is MUSHRA's mid-range anchor, if its name is not like anchor70.
    gold
        The column with the expected answers to gold trials, or with their pass flags; or none.
    trap
        The same for trap trials.
    response_time
        The column by which subjects who answer too fast are rejected.
    min_response_time
        The lowest accepted median of a subject, in that column's unit; by default a third of the typical one.
    """

    score: str | None = None
    stimulus: list[str] | None = None
    subject: Subject = None
    content: Content = None
    scale: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    labels: Labels = None
    reference: str | None = None
    anchor: str | None = None
    gold: str | None = None
    trap: str | None = None
    response_time: str | None = None
    min_response_time: float | None = None

    def parse_keywords(self) -> _VoteKeywords:
        """Convert the flags to the keyword arguments of the library's functions."""
        return _VoteKeywords(
            score=self.score,
            stimulus=join_repeated_option(self.stimulus),
            subject=self.subject,
            content=self.content,
            scale=parse_scale(self.scale),
            labels=parse_labels(self.labels),
            reference=self.reference,
            anchor=self.anchor,
            gold=self.gold,
            trap=self.trap,
            response_time=self.response_time,
            min_response_time=self.min_response_time,
        )


def open_votes(paths: list[str], reading: ReadOptions) -> Table:
    """Open a table of votes, or one file per subject, in any export format."""
    from qoelab.ratings._shared import VOTE_FORMATS

    return reading.open_all(paths, file_column="subject", formats=VOTE_FORMATS)


@app.default
def run_scores(
    votes: VoteFiles,
    /,
    *,
    method: Method = DEFAULT_METHOD,
    interval: Interval | None = None,
    lab: str | None = None,
    base_lab: str | None = None,
    against: str | None = None,
    series: str | None = None,
    precision: float | None = None,
    flags: VoteFlags = VoteFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Estimate each stimulus's score with a confidence interval, and each subject's bias and inconsistency.

    Example: `qoe ratings votes.csv --out scores.csv --report ratings.html`

    Parameters
    ----------
    method
        auto is a subject model that is stable on sparse crowds, or mushra for a MUSHRA test.
        The others follow the standards.
    interval
        By default t, but normal for p913 and p910. model is the second interval of p910.
    lab
        The column of the labs or tests to link through their common stimuli, or none; by default lab or test.
    base_lab
        The lab whose scale the scores are on; by default the first.
    against
        The column to plot the scores against; by default the bit rate.
    series
        The column that gives the series of that plot; by default the codec.
    precision
        The half-width or the difference that a next study should resolve.
    """
    keywords = flags.parse_keywords()
    output.run_and_write(
        lambda: qoelab.ratings.scores(
            open_votes(votes, reading),
            method=method,
            interval=interval,
            lab=lab,
            base_lab=base_lab,
            against=against,
            series=series,
            precision=precision,
            **keywords,
        ),
        (*votes, reading.join),
    )


@app.command(name="compare")
def run_compare(
    votes: VoteFiles,
    /,
    *,
    by: list[str] | None = None,
    screen: Screen = True,
    flags: VoteFlags = VoteFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Test which conditions differ, adjusted for the number of comparisons.

    Example: `qoe ratings compare votes.csv --by codec`

    Parameters
    ----------
    by
        The columns whose values are compared; by default the condition, and without one the stimulus.
    """
    keywords = flags.parse_keywords()
    output.run_and_write(
        lambda: qoelab.ratings.compare(
            open_votes(votes, reading), by=join_repeated_option(by), screen=screen, **keywords
        ),
        (*votes, reading.join),
    )


@app.command(name="effects")
def run_effects(
    votes: VoteFiles,
    /,
    *,
    factors: list[str] | None = None,
    covariates: list[str] | None = None,
    contrasts: list[str] | None = None,
    adjust: Adjustment = DEFAULT_ADJUSTMENT,
    interactions: int = DEFAULT_INTERACTIONS,
    random_slopes: Annotated[bool, Parameter(negative="--no-random-slopes")] = True,
    screen: Screen = True,
    flags: VoteFlags = VoteFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Test factors and their interactions, with subject and content as random effects.

    Example: `qoe ratings effects votes.csv --factors codec,delay --contrasts codec`

    Parameters
    ----------
    factors
        Columns whose values are levels, with commas between them.
    covariates
        Numeric columns that get a slope.
    contrasts
        The factors whose levels are compared in pairs; "codec|delay" compares the codecs within each delay.
    adjust
        The correction of the contrasts' p-values. tukey also widens their confidence intervals.
    interactions
        The largest number of factors and covariates in one term; 1 gives only main effects.
    random_slopes
        Give each subject and each content its own slope for each covariate.
    """
    keywords = flags.parse_keywords()
    output.run_and_write(
        lambda: qoelab.ratings.effects(
            open_votes(votes, reading),
            factors=join_repeated_option(factors),
            covariates=join_repeated_option(covariates),
            contrasts=join_repeated_option(contrasts),
            adjust=adjust,
            interactions=interactions,
            random_slopes=random_slopes,
            screen=screen,
            **keywords,
        ),
        (*votes, reading.join),
    )


@app.command(name="power")
def run_power(
    *,
    difference: float,
    levels: str = str(DEFAULT_LEVELS),
    trials: int = DEFAULT_TRIALS,
    between: bool = False,
    sd: float | None = None,
    correlation: float = DEFAULT_CORRELATION,
    scale: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    power: float = DEFAULT_POWER,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Compute the number of subjects for a difference in MOS or a factorial effect, without a pilot.

    Example: `qoe ratings power --difference 0.3 --levels 3 --trials 6`

    Parameters
    ----------
    difference
        The smallest difference of interest between two levels; for an interaction, the change of that difference.
    levels
        The number of levels of the factor, or of each factor of an interaction, as in 2x3.
    trials
        The votes of a subject in each level or combination, over all contents and other factors.
    between
        Each subject rates only one level or combination.
    sd
        The standard deviation of the votes on one stimulus; by default a fifth of the scale.
    correlation
        The share of that variance that is the subjects' bias.
    scale
        Its ends; by default 1:5.
    power
        The probability of detecting the effect.
    """
    output.run_and_write(
        lambda: qoelab.ratings.plan_sample_size(
            difference,
            levels=levels,
            trials=trials,
            between=between,
            sd=sd,
            correlation=correlation,
            scale=parse_scale(scale) or DEFAULT_SCALE,
            power=power,
        ),
        (),
    )


@app.command(name="design")
def run_design(
    stimuli: str | None = None,
    /,
    *,
    subjects: int = DEFAULT_SUBJECT_COUNT,
    contents: str | None = None,
    conditions: str | None = None,
    per_subject: int | None = None,
    repeats: int = DEFAULT_REPEATS,
    content: Content = None,
    seed: Seed = DEFAULT_SEED,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write a balanced playlist for each subject, with no content twice in a row.

    Example: `qoe ratings design stimuli.csv --subjects 24 --out playlists.csv`

    Parameters
    ----------
    stimuli
        A table with a row for each stimulus, and its content.
    subjects
        The number of playlists.
    contents
        Instead of that table: their number, or their names with commas between them.
    conditions
        Their number or their names. Every content occurs in every condition.
    per_subject
        The number of stimuli for each subject; by default all.
    repeats
        How often each subject rates them.
    """
    output.run_and_write(
        lambda: qoelab.ratings.design(
            reading.open(stimuli) if stimuli else None,
            subjects=subjects,
            contents=contents,
            conditions=conditions,
            per_subject=per_subject,
            repeats=repeats,
            content=content,
            seed=seed,
        ),
        (stimuli, reading.join),
    )


@app.command(name="simulate")
def run_simulate(
    *,
    stimuli: int = DEFAULT_STIMULUS_COUNT,
    subjects: int = DEFAULT_SUBJECT_COUNT,
    votes: int | None = None,
    seed: Seed = DEFAULT_SEED,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Simulate votes with a known truth.

    Example: `qoe ratings simulate --stimuli 300 --subjects 240 --votes 8 --out simulated.csv`

    Parameters
    ----------
    stimuli
        The number of stimuli.
    subjects
        The number of subjects.
    votes
        The number of subjects who rate each stimulus; by default all.
    """
    output.run_and_write(
        lambda: qoelab.ratings.simulate(stimuli=stimuli, subjects=subjects, votes=votes, seed=seed), ()
    )
