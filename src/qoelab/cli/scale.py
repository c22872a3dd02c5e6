"""``qoe scale``."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import (
    Content,
    Jobs,
    Seed,
    TableFile,
    join_repeated_option,
    parse_assignments,
    parse_named_lists,
    parse_number_list,
    parse_number_option,
    parse_scale,
)
from qoelab.cli.output import ClusterOutputOptions, OutputOptions
from qoelab.cli.ratings import open_votes
from qoelab.cli.reading import ReadOptions
from qoelab.scaling._options import (
    DEFAULT_CONJOINT_MODEL,
    DEFAULT_EXPERIMENT_COUNT,
    DEFAULT_PRIOR,
    ConjointModel,
    DesignKind,
    FitOptions,
    Link,
    PairModel,
    Prior,
    ResponseOptions,
)

app = App(
    name="scale",
    help="Perceptual scales from comparisons: conjoint, difference and pair scaling.\n\n"
    "Example: `qoe scale pairs trials.csv`",
)

LevelsFlag = Annotated[
    list[str] | None, Parameter(help="Levels that are words, from low to high, with commas between them.")
]
CurveFlag = Annotated[
    list[str] | None, Parameter(help="Also fit a parametric scale: linear, power, stevens, log or exponential.")
]
FitFlags = Annotated[FitOptions, Parameter(name="*")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ResponseFlags(ResponseOptions):
    """`ResponseOptions` with the response codes as text, which may start with a hyphen."""

    first: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    second: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    tie: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PairFitFlags(FitOptions):
    """`FitOptions` without a default link, since --model also selects it."""

    link: Link | None = None  # type: ignore[assignment]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ObserverFlags:
    """The simulated observer, who perceives a^p1 + w b^p2.

    Parameters
    ----------
    exponent_a
        p1; by default 1.
    exponent_b
        p2; by default 0.5.
    weight
        w; by default 0.5.
    sigma
        The SD of the noise on a decision; by default 0.2.
    noise
        Its shape: normal, logistic, uniform, laplace or student.
    noise_growth
        That SD at the strongest stimulus over the SD at the weakest; by default 1.
    levels
        Of each dimension; by default 5.
    spacing
        On which scale levels are evenly spaced: physical or perceptual.
    repeats
        Of each pair of stimuli; by default 1.
    """

    exponent_a: str | None = None
    exponent_b: str | None = None
    weight: str | None = None
    sigma: str | None = None
    noise: str | None = None
    noise_growth: str | None = None
    levels: str | None = None
    spacing: str | None = None
    repeats: str | None = None

    def parse_values(self) -> dict[str, Any]:
        """Parse each flag that is set to one value, or to a list if it has several."""
        arguments = {}
        for name, text in asdict(self).items():
            if text is not None:
                is_choice = name in ("noise", "spacing")
                values = text.split(",") if is_choice else parse_number_list(text, f"--{name.replace('_', '-')}")
                arguments[name] = values[0] if len(values) == 1 else values
        return arguments


@app.command(name="conjoint")
def run_conjoint(
    trials: TableFile,
    /,
    *,
    model: ConjointModel = DEFAULT_CONJOINT_MODEL,
    judged: str | None = None,
    dimensions: list[str] | None = None,
    levels: LevelsFlag = None,
    curve: CurveFlag = None,
    responses: ResponseFlags = ResponseFlags(),
    fit: FitFlags = FitOptions(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Scale several dimensions from choices between two stimuli, and test whether one affects another.

    Example: `qoe scale conjoint trials.csv --bootstrap 2000 --report conjoint.html`

    A response of 1 means the first stimulus. --levels and --curve also take DIMENSION=..., and may be repeated.

    Parameters
    ----------
    model
        The model whose scale is reported. All three are compared.
    judged
        The dimension that observers were asked about; by default the one that explains most.
    dimensions
        Which pairs of columns to use: gloss for gloss_1 and gloss_2, or gloss=G1:G2.
    """
    output.run_and_write(
        lambda: qoelab.scaling.conjoint(
            reading.open(trials),
            model=model,
            judged=judged,
            dimensions=_parse_dimensions(dimensions),
            levels=parse_named_lists(levels, "--levels"),
            curve=parse_named_lists(curve, "--curve"),
            **asdict(responses),
            **asdict(fit),
        ),
        inputs=(trials, reading.join),
    )


@app.command(name="difference")
def run_difference(
    trials: TableFile,
    /,
    *,
    stimuli: Annotated[list[str] | None, Parameter(name="--columns")] = None,
    levels: LevelsFlag = None,
    curve: CurveFlag = None,
    responses: ResponseFlags = ResponseFlags(),
    fit: FitFlags = FitOptions(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Scale one dimension from triads or quadruples.

    Example: `qoe scale difference triads.csv --curve power`

    A response of 1 means that the second interval seemed the larger.

    Parameters
    ----------
    stimuli
        The three or four columns of levels, if they are not s1, s2 and so on.
    """
    output.run_and_write(
        lambda: qoelab.scaling.difference(
            reading.open(trials),
            stimuli=join_repeated_option(stimuli),
            levels=join_repeated_option(levels),
            curve=join_repeated_option(curve),
            **asdict(responses),
            **asdict(fit),
        ),
        inputs=(trials, reading.join),
    )


@app.command(name="pairs")
def run_pairs(
    trials: TableFile,
    /,
    *,
    model: PairModel | None = None,
    items: list[str] | None = None,
    content: Content = None,
    reference: str | None = None,
    prior: Prior = DEFAULT_PRIOR,
    screen: bool = False,
    responses: ResponseFlags = ResponseFlags(),
    fit: PairFitFlags = PairFitFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Scale items from paired comparisons, each content on its own.

    Example: `qoe scale pairs choices.csv --reference original --out jod.csv`

    A response is 1 for the first item, 0 for the second and 0.5 for a tie; or the name of the chosen item.

    Parameters
    ----------
    model
        By default thurstone.
    items
        The two columns of items, if their names are unusual; or, as in type,level, the stems of several pairs of them.
    reference
        The item at 0. By default values are relative to the first item, and JOD to the mean.
    prior
        pwcmp applies the distance prior of that package, to reproduce its scales.
    screen
        Reject the observers who guess or reverse their choices.
    """
    output.run_and_write(
        lambda: qoelab.scaling.pairs(
            reading.open(trials),
            model=model,
            items=join_repeated_option(items),
            content=content,
            reference=reference,
            prior=prior,
            screen=screen,
            **asdict(responses),
            **asdict(fit),
        ),
        inputs=(trials, reading.join),
    )


@app.command(name="joint")
def run_joint(
    trials: TableFile,
    ratings: list[str],
    /,
    *,
    items: list[str] | None = None,
    content: Content = None,
    reference: str | None = None,
    score: str | None = None,
    stimulus: list[str] | None = None,
    scale: str | None = None,
    responses: ResponseFlags = ResponseFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Scale paired comparisons and ratings together, with all contents on one scale.

    Example: `qoe scale joint choices.csv votes.csv --reference original --out jod.csv`

    --missing applies to the ratings, and --join and --sheet to the comparisons.

    Parameters
    ----------
    ratings
        The votes in any layout that `qoe ratings` reads, or a table with a row for each item's mean.
    items
        The columns of items in the comparisons, as for pairs.
    reference
        The item whose mean over the contents is 0. By default the mean of all items is.
    score
        The column of votes, if its name is unusual.
    stimulus
        The column or columns of items in the ratings; by default the one with the names of the compared items.
    scale
        The ends of the rating scale, as in 0:10, if the votes do not show them.
    """
    rating_reading = replace(reading, join=None, on=None, sheet=None)
    output.run_and_write(
        lambda: qoelab.scaling.joint(
            replace(reading, missing=None).open(trials),
            open_votes(ratings, rating_reading),
            items=join_repeated_option(items),
            content=content,
            reference=reference,
            score=score,
            stimulus=join_repeated_option(stimulus),
            scale=parse_scale(scale),
            **asdict(responses),
        ),
        inputs=(trials, *ratings, reading.join),
    )


@app.command(name="design")
def run_design(
    *,
    levels: list[str],
    kind: DesignKind | None = None,
    repeats: int | None = None,
    precision: float | None = None,
    span: list[str] | None = None,
    subjects: int = 1,
    seed: Seed = 0,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write a randomized, balanced list of trials, and say how many a precision takes.

    Example: `qoe scale design --levels blur=5 --levels noise=0,2,4 --precision 0.4 --out trials.csv`

    Parameters
    ----------
    levels
        A number of levels, or the levels from low to high. For conjoint measurement, DIMENSION=... for each.
    kind
        By default conjoint for several dimensions, and pairs for one.
    repeats
        The repeats of every comparison for each subject; by default one, or as many trials as --precision takes.
    precision
        The required half-width of the widest 95 % confidence interval, in units of the noise.
    span
        The expected top of the scale in those units, or DIMENSION=TOP; by default 3 for conjoint, 2 for pairs, else 6.
    subjects
        The number of subjects. Each gets a different order.
    """
    output.run_and_write(
        lambda: qoelab.scaling.design(
            parse_named_lists(levels, "--levels") or "",
            kind=kind,
            repeats=repeats,
            precision=precision,
            span=_parse_spans(span),
            subjects=subjects,
            seed=seed,
        ),
        inputs=(),
    )


@app.command(name="simulate")
def run_simulate(
    *, observer: ObserverFlags = ObserverFlags(), seed: Seed = 0, output: OutputOptions = OutputOptions()
) -> None:
    """Simulate a conjoint experiment with a known observer.

    Example: `qoe scale simulate --weight 0.1 --repeats 5 --out simulated.csv`
    """
    output.run_and_write(lambda: qoelab.scaling.simulate(seed=seed, **observer.parse_values()), inputs=())


@app.command(name="bias")
def run_bias(
    *,
    observer: ObserverFlags = ObserverFlags(),
    experiments: int = DEFAULT_EXPERIMENT_COUNT,
    seed: Seed = 0,
    jobs: Jobs = None,
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Simulate how well conjoint measurement recovers known observers.

    Example: `qoe scale bias --exponent-a 0.25,1,4 --weight 0.1,0.5 --repeats 1,5`

    Each option of the observer may list several values, and every combination is tried.

    Parameters
    ----------
    experiments
        The number of experiments for each combination.
    """
    output.run_and_write(
        lambda: qoelab.scaling.bias(experiments=experiments, seed=seed, jobs=jobs, **observer.parse_values()), inputs=()
    )


def _parse_dimensions(texts: list[str] | None) -> str | dict[str, list[str]] | None:
    """Return ``gloss,bump`` unchanged, and parse ``gloss=G1:G2`` into a dict of column pairs."""
    text = join_repeated_option(texts)
    if not text or "=" not in text:
        return text
    assignments = parse_assignments(texts, "--dimensions", "a=A1:A2")
    return {name: (columns or "").split(":") for name, columns in assignments.items()}


def _parse_spans(texts: list[str] | None) -> float | dict[str, float] | None:
    spans = parse_named_lists(texts, "--span")
    if isinstance(spans, dict):
        return {name: parse_number_option(span, "--span", "3") for name, span in spans.items()}
    return None if spans is None else parse_number_option(spans, "--span", "3")
