"""``qoe predict``, ``qoe validate`` and ``qoe plan``."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, TypedDict

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import (
    Content,
    Jobs,
    Seed,
    Subject,
    TableFile,
    join_repeated_option,
    parse_assignments,
    parse_number_list,
    parse_number_option,
    parse_scale,
)
from qoelab.cli.output import ClusterOutputOptions, OutputOptions
from qoelab.cli.reading import ReadOptions
from qoelab.predict._options import (
    DEFAULT_HOLDOUT_MODELS,
    DEFAULT_LEVEL,
    DEFAULT_MODEL,
    DEFAULT_PROBABILITY,
    DEFAULT_REPEATS,
    DEFAULT_SEED,
    DEFAULT_SHARES,
    MappingKind,
    SettingRange,
)

app = App(
    name="predict",
    help="Fit a QoE model, score new rows with it, export it, or compare models.\n\n"
    "Example: `qoe predict fit study.csv --target mos --save model.qoe`",
)

ModelFile = Annotated[Path, Parameter(help="A file that `qoe predict fit --save` wrote.")]
Bands = Annotated[
    list[str] | None,
    Parameter(help="Satisfaction bands by their lower limits, as in good=70,fair=50; by default those of G.107."),
]
ScaleText = Annotated[
    str | None,
    Parameter(allow_leading_hyphen=True, help="The ends of the rating scale, as in 1:5; inferred by default."),
]
Folds = Annotated[
    str | None,
    Parameter(help="A column with each row's fold, or the number of folds. By default a column called fold, else 5."),
]
Level = Annotated[float, Parameter(help="The coverage of the intervals.")]


class TrainingArguments(TypedDict):
    """The keyword arguments that `fit`, `compare` and `holdout` share."""

    target: str
    features: str | None
    group: str | None
    content: str | None
    subject: str | None
    monotone: dict[str, str]
    categorical: str | None
    hidden: str | None
    sub_scores: dict[str, str] | None
    scale: tuple[float, float] | None
    seed: int
    jobs: int | None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The target, the features and the groups of a model.

    Parameters
    ----------
    target
        The column to predict.
    features
        Columns, with commas between them. By default all but identifiers, folds, other opinion scores, and
        statistics or copies of the target.
    group
        The column whose equal values are held out together. By default the content, else a stimulus that several
        subjects rated, else the subject; `none` splits the rows at random.
    monotone
        NAME=up or NAME=down constrains how the prediction changes as the feature increases. May be repeated.
    categorical
        The features whose numbers are only labels.
    hidden
        The number of hidden units of lm (20) or random-nn (10); or `search` for lm.
    sub_scores
        For bayes-net: SCORE=INPUT, or SCORE=INPUT,INPUT. May be repeated.
    """

    target: str
    features: list[str] | None = None
    group: str | None = None
    content: Content = None
    subject: Subject = None
    monotone: list[str] | None = None
    categorical: list[str] | None = None
    hidden: str | None = None
    sub_scores: list[str] | None = None
    scale: ScaleText = None
    seed: Seed = DEFAULT_SEED
    jobs: Jobs = None

    def parse_arguments(self) -> TrainingArguments:
        """Convert the options to the types that the library takes."""
        return TrainingArguments(
            target=self.target,
            features=join_repeated_option(self.features),
            group=self.group,
            content=self.content,
            subject=self.subject,
            monotone=_parse_pairs(self.monotone, "--monotone", "bitrate=up"),
            categorical=join_repeated_option(self.categorical),
            hidden=self.hidden,
            sub_scores=_parse_pairs(self.sub_scores, "--sub-scores", "stalling_score=stall_s") or None,
            scale=parse_scale(self.scale),
            seed=self.seed,
            jobs=self.jobs,
        )


@app.command(name="fit")
def fit_model(
    table: TableFile,
    /,
    *,
    training: TrainingOptions,
    folds: Folds = None,
    model: str = DEFAULT_MODEL,
    save: Path | None = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Fit a model, and measure its error on content that it has not seen.

    Example: `qoe predict fit study.csv --target mos --save model.qoe --report fit.html`

    Parameters
    ----------
    model
        auto, bayes-net, lm, random-nn, constant, ridge, svr, random-forest, extra-trees, hist-gradient-boosting, mlp or
        gaussian-process; or in their published form, bayes-net-linear and lm-plain.
    save
        Write the model to this file, for `score` and `plan`.
    """
    arguments = training.parse_arguments()
    output.run_and_write(
        lambda: qoelab.predict.fit(reading.open(table), folds=folds, model=model, **arguments),
        [table, reading.join],
        save,
    )


@app.command(name="score")
def score_rows(
    model: ModelFile,
    table: TableFile,
    /,
    *,
    level: Level = DEFAULT_LEVEL,
    jobs: Jobs = None,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Predict each row of a table with an interval, and flag the rows outside the training range.

    Example: `qoe predict score model.qoe new.csv --out scored.csv`
    """
    output.run_and_write(
        lambda: qoelab.predict.score(model, reading.open(table), level=level, jobs=jobs), (model, table, reading.join)
    )


@app.command(name="export")
def export_model(
    model: ModelFile, path: Path, /, *, level: Level = DEFAULT_LEVEL, output: OutputOptions = OutputOptions()
) -> None:
    """Write a model as ONNX, with its encoding and its intervals, to score it without qoelab.

    Example: `qoe predict export model.qoe model.onnx`

    Parameters
    ----------
    path
        The file to write; its name ends in .onnx.
    """
    output.run_and_write(lambda: qoelab.predict.export_onnx(model, path, level=level), [model])


@app.command(name="compare")
def compare_models(
    table: TableFile,
    /,
    *,
    training: TrainingOptions,
    folds: Folds = None,
    models: list[str] | None = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Rank the default model, the papers' models and common scikit-learn regressors on the same folds.

    Example: `qoe predict compare study.csv --target mos`

    Parameters
    ----------
    models
        Names that `fit --model` accepts, with commas between them; by default all but the published forms.
    """
    arguments = training.parse_arguments()
    model_names = join_repeated_option(models)
    output.run_and_write(
        lambda: qoelab.predict.compare(reading.open(table), folds=folds, models=model_names, **arguments),
        [table, reading.join],
    )


@app.command(name="explain")
def explain_rows(
    model: ModelFile,
    table: TableFile,
    /,
    *,
    level: Level = DEFAULT_LEVEL,
    bands: Bands = None,
    seed: Seed = DEFAULT_SEED,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Compute each row's posterior under a Bayesian network, its band probabilities and its costliest input.

    Example: `qoe predict explain network.qoe new.csv --report posterior.html`
    """
    band_limits = _parse_bands(bands)
    output.run_and_write(
        lambda: qoelab.predict.explain(model, reading.open(table), level=level, bands=band_limits, seed=seed),
        (model, table, reading.join),
    )


@app.command(name="diagnose")
def diagnose_outcome(
    model: ModelFile, /, *, below: float, fix: list[str] | None = None, output: OutputOptions = OutputOptions()
) -> None:
    """Infer the probable inputs of a Bayesian network, given a poor outcome.

    Example: `qoe predict diagnose network.qoe --below 2.5`

    Parameters
    ----------
    below
        The outcome: this value or less.
    fix
        NAME=VALUE for an input that is known. May be repeated.
    """
    fixed_values = _parse_pairs(fix, "--fix", "codec=h264")
    output.run_and_write(lambda: qoelab.predict.diagnose(model, below=below, fix=fixed_values), [model])


@app.command(name="holdout")
def evaluate_holdout(
    table: TableFile,
    /,
    *,
    training: TrainingOptions,
    models: list[str] | None = None,
    shares: str = ",".join(map(str, DEFAULT_SHARES)),
    repeats: int = DEFAULT_REPEATS,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Evaluate models as the papers do, on held-out shares of the table, together with the median baseline.

    Example: `qoe predict holdout study.csv --target mos --report paper.html`

    Parameters
    ----------
    models
        Names that `fit --model` accepts; by default bayes-net and lm.
    shares
        The fractions of the rows to test on.
    repeats
        The number of splits for each share, whose metrics are averaged.
    """
    arguments = training.parse_arguments()
    model_names = join_repeated_option(models) or DEFAULT_HOLDOUT_MODELS
    test_shares = parse_number_list(shares, "--shares")
    output.run_and_write(
        lambda: qoelab.predict.holdout(
            reading.open(table), models=model_names, shares=test_shares, repeats=repeats, **arguments
        ),
        [table, reading.join],
    )


def validate(
    table: TableFile,
    /,
    *,
    target: str,
    scores: list[str] | None = None,
    model: Path | None = None,
    ci: str | None = None,
    group: str | None = None,
    content: Content = None,
    subject: Subject = None,
    mapping: MappingKind | None = None,
    scale: ScaleText = None,
    seed: Seed = DEFAULT_SEED,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Evaluate metrics or a model against MOS by ITU-T P.1401, and test which is better.

    Example: `qoe validate study.csv --target mos --scores vmaf,psnr`

    Parameters
    ----------
    target
        The column of mean opinion scores (MOS).
    scores
        Columns of metrics or predictions, with commas between them; by default every column that could be one.
    model
        A model file, whose predictions are evaluated too.
    ci
        The column with the half-width of each MOS's 95 % confidence interval; by default found by its name.
    group
        The column whose groups the bootstrap resamples; by default the content, else the subject.
    mapping
        The monotonic function from each score to the rating scale; by default cubic for a column, and none for a model.
    """
    rating_scale = parse_scale(scale)
    output.run_and_write(
        lambda: qoelab.predict.validate(
            reading.open(table),
            target=target,
            scores=join_repeated_option(scores),
            model=model,
            ci=ci,
            group=group,
            content=content,
            subject=subject,
            mapping=mapping,
            scale=rating_scale,
            seed=seed,
        ),
        [table, model, reading.join],
    )


def plan(
    model: ModelFile,
    /,
    *,
    reach: float,
    minimize: Annotated[str | None, Parameter(alias="--minimise")] = None,
    maximize: Annotated[str | None, Parameter(alias="--maximise")] = None,
    fix: list[str] | None = None,
    vary: Annotated[list[str] | None, Parameter(alias="--range")] = None,
    probability: float = DEFAULT_PROBABILITY,
    against: str | None = None,
    bands: Bands = None,
    jobs: Jobs = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Find the cheapest settings that reach a MOS with a given probability.

    Features that you do not name follow the settings as they do in the training data.

    Example: `qoe plan model.qoe --reach 4 --minimize bitrate_kbps --vary height --fix stall_s=0`

    Parameters
    ----------
    reach
        The MOS to reach.
    minimize
        The setting to make as small as possible, such as a bitrate.
    maximize
        The setting to make as large as possible, such as a loss rate.
    fix
        NAME=VALUE keeps a setting constant. May be repeated.
    vary
        Lets the plan choose a setting: NAME, NAME=LOW:HIGH or NAME=A,B,C. May be repeated.
    probability
        The required probability that a new case reaches the target.
    against
        The second setting of the trade-off figure.
    """
    fixed_values = _parse_pairs(fix, "--fix", "codec=h264")
    range_texts = parse_assignments(vary, "--vary", "height=360:1080", bare=True)
    band_limits = _parse_bands(bands)
    output.run_and_write(
        lambda: qoelab.predict.plan(
            model,
            reach=reach,
            minimize=minimize,
            maximize=maximize,
            fix=fixed_values,
            vary={name: _parse_range(text) for name, text in range_texts.items()},
            probability=probability,
            against=against,
            bands=band_limits,
            jobs=jobs,
        ),
        [model],
    )


def _parse_pairs(texts: list[str] | None, flag: str, example: str) -> dict[str, str]:
    return {name: str(value) for name, value in parse_assignments(texts, flag, example).items()}


def _parse_bands(texts: list[str] | None) -> dict[str, float] | None:
    limits = parse_assignments(texts, "--bands", "good=70")
    return {name: parse_number_option(text, "--bands", "good=70") for name, text in limits.items()} or None


def _parse_range(text: str | None) -> SettingRange:
    """Parse ``LOW:HIGH`` as a tuple, and ``A,B,C`` as a list."""
    if text is None:
        return None
    return tuple(text.split(":")) if ":" in text else text.split(",")
