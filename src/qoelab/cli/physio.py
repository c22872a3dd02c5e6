"""``qoe physio``."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from cyclopts import App, Group, Parameter

import qoelab
from qoelab.cli.options import (
    Jobs,
    Labels,
    Seed,
    Subject,
    drop_none_values,
    join_repeated_option,
    parse_assignments,
    parse_labels,
    parse_number_list,
    parse_scale,
)
from qoelab.cli.output import ClusterOutputOptions, OutputOptions, print_stderr
from qoelab.cli.reading import ReadOptions
from qoelab.physio._options import (
    DEFAULT_COMPARED_MODELS,
    DEFAULT_MODEL,
    DatasetOptions,
    Device,
    Effect,
    FeatureOptions,
    Normalisation,
    Search,
    SimulationOptions,
    Split,
    TrainingOptions,
)

if TYPE_CHECKING:
    from qoelab.core.tables.table import Table
    from qoelab.physio import Scores

app = App(
    name="physio",
    help="Quality of Experience from EEG, ECG and breathing. Needs the physio extra.\n\n"
    "Example: `qoe physio evaluate trials.csv --target quality`",
)

TrialPaths = Annotated[
    list[str],
    Parameter(help="A table of trials (file, subject, onset, duration, ratings); or recordings, or their directory."),
]
ModelName = Annotated[
    str,
    Parameter(help="linear, trees, bilstm, transformer or convlstm; or the paper's bilstm-vc, -vq, -ac, -il or -sa."),
]
ModelPath = Annotated[Path, Parameter(help="A file that `fit --save` wrote.")]
ChannelNames = Annotated[
    str | None, Parameter(help="Names for the channels, in order, where they have none or only numbers.")
]
Unit = Annotated[str | None, Parameter(help="The unit of the EEG: V, mV, uV or nV.")]
CalibrationPath = Annotated[
    Path | None, Parameter(help="One subject's recording or trials, for a model that was normalised by subject.")
]
PredictionsPath = Annotated[Path | None, Parameter(help="Write each trial's held-out prediction to this table.")]


class _RecordingKeywords(TypedDict):
    events: str | None
    duration: float | None
    subject: str | None
    stimulus: str | None
    ecg: str | None
    breathing: str | None
    names: str | None
    rate: float | None
    unit: str | None


class _FeatureKeywords(TypedDict):
    signals: str | None
    channels: str | None
    window: float
    high: float | None
    causal: NotRequired[bool]
    baseline: float
    reject: float


class _ExperimentKeywords(_FeatureKeywords, _RecordingKeywords):
    target: str | None
    edges: list[float] | None
    scale: tuple[float, float] | None
    labels: str | dict[str, float] | None
    measures: str | None
    normalise: Normalisation
    split: Split
    folds: str | None
    search: Search
    epochs: int | None
    shuffles: int | None
    device: Device
    seed: int
    jobs: int | None


@Parameter(name="*", group=Group("Recordings", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class RecordingFlags:
    """How recordings are read and their trials are found.

    Parameters
    ----------
    events
        Without a table: a trial starts at each of these markers, which is its label.
    duration
        The duration of every trial, in seconds.
    stimulus
        The column of clips, if its name is unusual; or `none`.
    ecg
        The ECG channel, if its name does not identify it.
    breathing
        The breathing channel, if its name does not identify it.
    rate
        The sampling rate in Hz, for a table that does not show it.
    """

    events: list[str] | None = None
    duration: float | None = None
    subject: Subject = None
    stimulus: str | None = None
    ecg: str | None = None
    breathing: str | None = None
    names: ChannelNames = None
    rate: Annotated[float | None, Parameter(name="--sample-rate")] = None
    unit: Unit = None

    def parse_keywords(self) -> _RecordingKeywords:
        """Convert the flags to the keyword arguments of the library's functions."""
        return _RecordingKeywords(
            events=join_repeated_option(self.events),
            duration=self.duration,
            subject=self.subject,
            stimulus=self.stimulus,
            ecg=self.ecg,
            breathing=self.breathing,
            names=self.names,
            rate=self.rate,
            unit=self.unit,
        )


@Parameter(name="*", group=Group("Features", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class FeatureFlags:
    """Which features are extracted.

    Parameters
    ----------
    signals
        Any of eeg, ecg and breathing. By default `features` uses all that are present, and a model the first.
    channels
        The EEG channels, or `paper` for its eight; by default all.
    window
        The duration of a window, in seconds. Windows overlap by half.
    high
        The upper cutoff of the filter; 47 Hz by default.
    causal
        Filter forwards only, as `fit` always does.
    baseline
        Subtract the mean EEG features of this many seconds before each onset.
    reject
        Drop an electrode's windows whose peak-to-peak amplitude exceeds this many microvolts.
    """

    signals: list[str] | None = None
    channels: list[str] | None = None
    window: float = FeatureOptions.window
    high: float | None = None
    causal: bool | None = None
    baseline: float = FeatureOptions.baseline
    reject: float = FeatureOptions.reject

    def parse_keywords(self) -> _FeatureKeywords:
        """Convert the flags to the keyword arguments of the library's functions."""
        keywords = _FeatureKeywords(
            signals=join_repeated_option(self.signals),
            channels=join_repeated_option(self.channels),
            window=self.window,
            high=self.high,
            baseline=self.baseline,
            reject=self.reject,
        )
        if self.causal is not None:  # its default differs between the functions
            keywords["causal"] = self.causal
        return keywords


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ExperimentFlags:
    """What is predicted, and how that is evaluated.

    Parameters
    ----------
    target
        The columns of ratings or labels, with commas between them; by default `label` or `rating`.
    edges
        The highest low rating and the highest middle rating, as in 3,6; by default the thirds of the scale.
    scale
        The ends of the rating scale, as in 1:9.
    measures
        Any of de (the default), power and asymmetry.
    normalise
        `subject` uses z-scores among each subject's own windows, so a new subject needs a calibration recording.
    split
        `trial` and `paper` put each subject in both the training and the test set, which inflates the scores.
    folds
        A column, or the number of folds; by default the column `fold`, or 5.
    search
        The hyperparameter search within each training set.
    epochs
        For a network; by default 10 to 50, depending on the number of trials.
    shuffles
        Runs on shuffled labels; by default 20 for the linear model, 3 for trees and 1 for a network.
    device
        Where networks are trained.
    """

    target: list[str] | None = None
    edges: str | None = None
    scale: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    labels: Labels = None
    measures: list[str] | None = None
    normalise: Annotated[Normalisation, Parameter(alias="--normalize")] = DatasetOptions.normalise
    split: Split = DatasetOptions.split
    folds: str | None = None
    search: Search = TrainingOptions.search
    epochs: int | None = None
    shuffles: int | None = None
    device: Device = TrainingOptions.device
    seed: Seed = TrainingOptions.seed
    jobs: Jobs = None
    feature_flags: FeatureFlags = FeatureFlags()
    recording_flags: RecordingFlags = RecordingFlags()

    def parse_keywords(self) -> _ExperimentKeywords:
        """Convert the flags to the keyword arguments of the library's functions."""
        return _ExperimentKeywords(
            target=join_repeated_option(self.target),
            edges=None if self.edges is None else parse_number_list(self.edges, "--edges"),
            scale=parse_scale(self.scale),
            labels=parse_labels(self.labels),
            measures=join_repeated_option(self.measures),
            normalise=self.normalise,
            split=self.split,
            folds=self.folds,
            search=self.search,
            epochs=self.epochs,
            shuffles=self.shuffles,
            device=self.device,
            seed=self.seed,
            jobs=self.jobs,
            **self.feature_flags.parse_keywords(),
            **self.recording_flags.parse_keywords(),
        )


def _open_trials(paths: list[str], reading: ReadOptions) -> list[str] | Table:
    """Open one path as a table if there are reading options. Otherwise the library decides what the paths are."""
    if reading == ReadOptions() or len(paths) > 1:
        return paths
    from qoelab.physio._shared import RECORDING_FORMATS

    return reading.open(paths[0], formats=RECORDING_FORMATS)


@app.command(name="features")
def run_features(
    trials: TrialPaths,
    /,
    *,
    per_trial: Path | None = None,
    quality: Path | None = None,
    feature_flags: FeatureFlags = FeatureFlags(),
    recording_flags: RecordingFlags = RecordingFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Extract band power, entropy, asymmetry, heart and breathing features, and the quality of each recording.

    Example: `qoe physio features trials.csv --out features.parquet --per-trial means.csv`

    Parameters
    ----------
    per_trial
        Write a table with one row for each trial.
    quality
        Write a table with one row for each recording.
    """
    feature_keywords = feature_flags.parse_keywords()
    recording_keywords = recording_flags.parse_keywords()
    output.run_and_write(
        lambda: qoelab.physio.features(_open_trials(trials, reading), **feature_keywords, **recording_keywords),
        (*trials, reading.join),
        tables=drop_none_values(trials=per_trial, recordings=quality),
    )


@app.command(name="evaluate")
def run_evaluate(
    trials: TrialPaths,
    /,
    *,
    model: ModelName = DEFAULT_MODEL,
    experiment: ExperimentFlags = ExperimentFlags(),
    predictions: PredictionsPath = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Test whether the signal predicts the ratings of subjects not seen in training, against four controls.

    Example: `qoe physio evaluate trials.csv --target quality,immersion --report eeg.html`
    """
    output.run_and_write(
        lambda: qoelab.physio.evaluate(_open_trials(trials, reading), model=model, **experiment.parse_keywords()),
        (*trials, reading.join),
        tables=drop_none_values(predictions=predictions),
    )


@app.command(name="compare")
def run_compare(
    trials: TrialPaths,
    /,
    *,
    models: list[str] | None = None,
    experiment: ExperimentFlags = ExperimentFlags(),
    predictions: PredictionsPath = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Evaluate several models for each factor on the same folds.

    Example: `qoe physio compare trials.csv --target quality --models linear,bilstm`

    Parameters
    ----------
    models
        By default linear, trees, bilstm, transformer and convlstm.
    """
    model_names = DEFAULT_COMPARED_MODELS if models is None else join_repeated_option(models)
    keywords = experiment.parse_keywords()
    output.run_and_write(
        lambda: qoelab.physio.compare(_open_trials(trials, reading), models=model_names, **keywords),
        (*trials, reading.join),
        tables=drop_none_values(predictions=predictions),
    )


@app.command(name="ablate", alias="ablation")
def run_ablate(
    trials: TrialPaths,
    /,
    *,
    sets: Annotated[list[str] | None, Parameter(name="--set")] = None,
    alone: bool = False,
    model: ModelName = DEFAULT_MODEL,
    experiment: ExperimentFlags = ExperimentFlags(),
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Retrain without each band, electrode and region, and estimate the loss.

    Example: `qoe physio ablate trials.csv --target quality --set slow=delta,theta --report scalp.html`

    Parameters
    ----------
    sets
        A further subset to remove, as NAME=A,B. May be repeated.
    alone
        Also train on each subset alone.
    """
    assignments = parse_assignments(sets, "--set", "slow=delta,theta")
    custom_sets = {name: str(members) for name, members in assignments.items()}
    keywords = experiment.parse_keywords()
    output.run_and_write(
        lambda: qoelab.physio.ablate(
            _open_trials(trials, reading), sets=custom_sets, alone=alone, model=model, **keywords
        ),
        (*trials, reading.join),
    )


@app.command(name="fit")
def run_fit(
    trials: TrialPaths,
    /,
    *,
    save: Path | None = None,
    model: ModelName = DEFAULT_MODEL,
    experiment: ExperimentFlags = ExperimentFlags(),
    predictions: PredictionsPath = None,
    reading: ReadOptions = ReadOptions(),
    output: ClusterOutputOptions = ClusterOutputOptions(),
) -> None:
    """Evaluate a model with the causal filter, then train it on all trials.

    Example: `qoe physio fit trials.csv --target quality --save eeg.qoe`

    Parameters
    ----------
    save
        Write the model file.
    """
    output.run_and_write(
        lambda: qoelab.physio.fit(_open_trials(trials, reading), model=model, **experiment.parse_keywords()),
        (*trials, reading.join),
        save=save,
        tables=drop_none_values(predictions=predictions),
    )
    if not save:
        print_stderr("The model was not saved. Add --save MODEL.qoe to keep it.")


@app.command(name="score")
def run_score(
    model: ModelPath,
    trials: TrialPaths,
    /,
    *,
    calibration: CalibrationPath = None,
    recording_flags: RecordingFlags = RecordingFlags(),
    reading: ReadOptions = ReadOptions(),
    output: OutputOptions = OutputOptions(),
) -> None:
    """Predict the class probabilities of new trials.

    Example: `qoe physio score eeg.qoe new_trials.csv --out scored.csv`
    """
    keywords = recording_flags.parse_keywords()
    output.run_and_write(
        lambda: qoelab.physio.score(model, _open_trials(trials, reading), calibration=calibration, **keywords),
        (model, *trials, calibration, reading.join),
    )


def _print_record(record: Mapping[str, object]) -> None:
    print(json.dumps(record), flush=True)


@app.command(name="stream")
def run_stream(
    model: ModelPath,
    /,
    *,
    rate: Annotated[float, Parameter(name="--sample-rate")],
    names: ChannelNames = None,
    unit: Unit = None,
    calibration: CalibrationPath = None,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Score samples from standard input as they arrive, and print a line of JSON every 1.5 s.

    Example: `qoe physio stream eeg.qoe --sample-rate 250 < samples.csv`

    Parameters
    ----------
    rate
        The sampling rate in Hz. Each sample is a line, with a value for each channel.
    """

    def score_standard_input() -> Scores:
        trained_model = qoelab.physio.load(model)
        for warning in trained_model.warnings:
            print_stderr(warning)
        handle_record = None if output.json else _print_record
        with open(sys.stdin.fileno(), encoding="utf-8", errors="replace", closefd=False) as lines:
            return qoelab.physio.stream_lines(
                trained_model, lines, rate, each=handle_record, names=names, unit=unit, calibration=calibration
            )

    output.run_and_write(score_standard_input, (model, "-", calibration), quiet=True)


@app.command(name="simulate")
def run_simulate(
    folder: Path,
    /,
    *,
    subjects: int = SimulationOptions.subjects,
    clips: Annotated[int, Parameter(name="--stimuli")] = SimulationOptions.clips,
    seconds: int = SimulationOptions.seconds,
    rate: Annotated[int, Parameter(name="--sample-rate")] = SimulationOptions.rate,
    effect: Annotated[Effect, Parameter(name="--plant")] = SimulationOptions.effect,
    band: str = SimulationOptions.band,
    electrode: str = SimulationOptions.electrode,
    size: Annotated[float, Parameter(name="--effect-size")] = SimulationOptions.size,
    seed: Seed = SimulationOptions.seed,
    output: OutputOptions = OutputOptions(),
) -> None:
    """Write simulated recordings with a known effect. The defaults are the paper's size, about 380 MB.

    Example: `qoe physio simulate study --subjects 8 --stimuli 12 --seconds 15`

    Parameters
    ----------
    folder
        The output directory of the recordings and their table.
    effect
        `level` raises one band at one electrode; `order` moves a burst in time, which leaves a trial's mean unchanged.
    size
        The step from one class to the next, in nats.
    """
    output.run_and_write(
        lambda: qoelab.physio.simulate(
            folder,
            subjects=subjects,
            clips=clips,
            seconds=seconds,
            rate=rate,
            effect=effect,
            band=band,
            electrode=electrode,
            size=size,
            seed=seed,
        ),
        inputs=(),
    )
