"""``qoe sem``."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

import qoelab
from qoelab.cli.options import (
    Jobs,
    Labels,
    Seed,
    Subject,
    TableFile,
    join_repeated_option,
    parse_labels,
    parse_number_list,
    parse_scale,
)
from qoelab.cli.output import ClusterOutputOptions, OutputOptions
from qoelab.cli.reading import ReadOptions
from qoelab.core.errors import InputError
from qoelab.sem._options import (
    DEFAULT_DIRECTION_METHOD,
    DEFAULT_MODEL,
    DEFAULT_POWER_CONDITIONS,
    DEFAULT_POWER_SUBJECTS,
    DEFAULT_REPLICATES,
    Design,
    DirectionMethod,
    FitKeywords,
    SamplerOptions,
    SimulationKeywords,
)

if TYPE_CHECKING:
    from qoelab.core.tables.table import Table

app = App(
    name="sem",
    help="Questionnaires: how constructs relate, and which causes which.\n\n"
    "Example: `qoe sem fit answers.csv --model model.lav`",
)

ModelFile = Annotated[Path, Parameter(help="A file in lavaan syntax.")]
StructureName = Annotated[
    str | None,
    Parameter(
        help="Replaces the model's paths: 3C-SEM, Ex.f3, Ex.f3(f1->f2), Ex.f3(f2->f1), Ex.f1(f2->f3), Ex.f2(f1->f3), "
        "CFA, 3F-CFA or 1F-CFA."
    ),
]
Scale = Annotated[
    str | None,
    Parameter(
        allow_leading_hyphen=True,
        help="The lowest and highest valid answer, as in 0:5, if an answer is mistaken for a missing-value code.",
    ),
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    """The flags of every command that fits a model.

    Parameters
    ----------
    condition
        The column of experimental conditions, if its name is unusual; or `none`.
    continuous
        Items to treat as continuous although they have 11 steps or fewer.
    chains
        The number of Markov chains.
    draws
        The number of draws per chain. By default sampling continues until R-hat is below 1.01 and ESS above 400.
    """

    subject: Subject = None
    condition: str | None = None
    labels: Labels = None
    continuous: list[str] | None = None
    scale: Scale = None
    chains: int = SamplerOptions.chains
    draws: int | None = None
    seed: Seed = SamplerOptions.seed
    jobs: Jobs = None

    def to_keywords(self) -> FitKeywords:
        """Convert the flags to the keyword arguments of the library."""
        return FitKeywords(
            subject=self.subject,
            condition=self.condition,
            labels=parse_labels(self.labels),
            continuous=join_repeated_option(self.continuous),
            scale=parse_scale(self.scale),
            chains=self.chains,
            draws=self.draws,
            seed=self.seed,
            jobs=self.jobs,
        )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SimulationFlags:
    """The flags of every command that simulates answers.

    Parameters
    ----------
    model
        A file in lavaan syntax. By default f1 and f2 cause f3, and each has five items.
    acts_on
        The constructs that the conditions shift directly, or `none`; by default the exogenous constructs.
    dial
        One setting shifts those constructs proportionally.
    effect
        The shifts are evenly spaced from minus to plus this value.
    subject_sd
        The SD of the subjects' bias.
    categories
        The number of categories of each item.
    skew
        How far the thresholds are lowered, in SDs, which concentrates the answers at the top.
    missing
        The fraction of the answers that are empty.
    """

    model: Path | None = None
    structure: StructureName = None
    acts_on: str | None = None
    dial: bool = Design.dial
    effect: float = Design.effect
    subject_sd: float = Design.subject_sd
    categories: int = Design.categories
    skew: float = Design.skew
    missing: Annotated[float, Parameter(name="--missing-share")] = Design.missing
    seed: Seed = SamplerOptions.seed

    def to_keywords(self) -> SimulationKeywords:
        """Convert the flags to the keyword arguments of the library."""
        return SimulationKeywords(
            model=self.model or DEFAULT_MODEL,
            structure=self.structure,
            acts_on=self.acts_on,
            dial=self.dial,
            effect=self.effect,
            subject_sd=self.subject_sd,
            categories=self.categories,
            skew=self.skew,
            missing=self.missing,
            seed=self.seed,
        )


@app.command(name="fit")
def run_fit(
    answers: TableFile,
    /,
    *,
    model: ModelFile,
    structure: StructureName = None,
    group: str | None = None,
    partial: list[str] | None = None,
    fitting: FitFlags = FitFlags(),
    save: Path | None = None,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Fit a Bayesian structural equation model to ordinal answers.

    Example: `qoe sem fit answers.csv --model model.lav --report fit.html`

    Parameters
    ----------
    group
        Compare the groups of this column: their paths, and their latent means under equal loadings and thresholds.
    partial
        Items whose loadings and thresholds may differ between the groups when their latent means are compared.
    save
        Write the fitted model to this file, for `predict`.
    """
    output.run_and_write(
        lambda: qoelab.sem.fit(
            _open_answers(answers, reading),
            model=model,
            structure=structure,
            group=group,
            partial=join_repeated_option(partial),
            **fitting.to_keywords(),
        ),
        inputs=[answers, model, reading.join],
        save=save,
    )


@app.command(name="compare")
def run_compare(
    answers: TableFile,
    /,
    *,
    model: list[Path],
    structures: list[str] | None = None,
    fitting: FitFlags = FitFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Rank structures by fit, and list those that are Markov-equivalent.

    Example: `qoe sem compare answers.csv --model model.lav`

    Parameters
    ----------
    model
        A file in lavaan syntax. May be repeated.
    structures
        Names that `fit --structure` takes, with commas between them; by default Tasaka's six and 1F-CFA.
    """
    structure_names = join_repeated_option(structures)
    output.run_and_write(
        lambda: qoelab.sem.compare(
            _open_answers(answers, reading), model=model, structures=structure_names, **fitting.to_keywords()
        ),
        inputs=[answers, *model, reading.join],
    )


@app.command(name="direction")
def run_direction(
    answers: TableFile,
    /,
    *,
    model: ModelFile,
    acts_on: list[str] | None = None,
    method: DirectionMethod = DEFAULT_DIRECTION_METHOD,
    replicates: int = DEFAULT_REPLICATES,
    fitting: FitFlags = FitFlags(),
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Infer which construct causes which from how the conditions of an experiment shift them.

    Example: `qoe sem direction answers.csv --model model.lav --acts-on Video,Haptics`

    Parameters
    ----------
    acts_on
        The only constructs that the conditions act on directly, if the design determines them.
    method
        mse is Tasaka's rule, with its calibration.
    replicates
        The number of simulated data sets per structure in that calibration.
    """
    output.run_and_write(
        lambda: qoelab.sem.direction(
            _open_answers(answers, reading),
            model=model,
            acts_on=join_repeated_option(acts_on),
            method=method,
            replicates=replicates,
            **fitting.to_keywords(),
        ),
        inputs=[answers, model, reading.join],
    )


@app.command(name="predict")
def run_predict(
    model: Annotated[Path, Parameter(help="A file that `qoe sem fit --save` wrote.")],
    answers: TableFile,
    /,
    *,
    hide: list[str] | None = None,
    labels: Labels = None,
    scale: Scale = None,
    jobs: Jobs = None,
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Predict missing or hidden answers, in new rows or in another condition.

    Example: `qoe sem predict model.qoe new.csv --hide Experience --out filled.csv`

    Parameters
    ----------
    hide
        Items or constructs whose answers are predicted although they are present.
    """
    output.run_and_write(
        lambda: qoelab.sem.predict(
            model,
            _open_answers(answers, reading),
            hide=join_repeated_option(hide),
            labels=parse_labels(labels),
            scale=parse_scale(scale),
            jobs=jobs,
        ),
        inputs=[model, answers, reading.join],
    )


@app.command(name="simulate")
def run_simulate(
    *,
    subjects: int = Design.subjects,
    conditions: int = Design.conditions,
    simulation: SimulationFlags = SimulationFlags(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Simulate a questionnaire study with a known causal structure.

    Example: `qoe sem simulate --subjects 42 --conditions 5 --out simulated.csv`
    """
    output.run_and_write(
        lambda: qoelab.sem.simulate(subjects=subjects, conditions=conditions, **simulation.to_keywords()),
        inputs=[simulation.model],
    )


@app.command(name="power")
def run_power(
    *,
    subjects: str = ",".join(map(str, DEFAULT_POWER_SUBJECTS)),
    conditions: str = ",".join(map(str, DEFAULT_POWER_CONDITIONS)),
    replicates: int = DEFAULT_REPLICATES,
    simulation: SimulationFlags = SimulationFlags(),
    jobs: Jobs = None,
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Estimate how many subjects and conditions would determine a model's causal directions.

    Example: `qoe sem power --model model.lav --subjects 20,40,80 --conditions 3,5`

    Parameters
    ----------
    replicates
        The number of simulated experiments per combination.
    """
    output.run_and_write(
        lambda: qoelab.sem.power(
            subjects=_parse_counts(subjects, "--subjects"),
            conditions=_parse_counts(conditions, "--conditions"),
            replicates=replicates,
            jobs=jobs,
            **simulation.to_keywords(),
        ),
        inputs=[simulation.model],
    )


def _open_answers(path: str, reading: ReadOptions) -> Table:
    from qoelab.sem._shared import QUESTIONNAIRE_FORMATS

    return reading.open(path, formats=QUESTIONNAIRE_FORMATS)


def _parse_counts(text: str, flag: str) -> list[int]:
    numbers = parse_number_list(text, flag)
    if not all(number.is_integer() for number in numbers):
        raise InputError(f"{flag} takes integers, not {text!r}.")
    return [int(number) for number in numbers]
