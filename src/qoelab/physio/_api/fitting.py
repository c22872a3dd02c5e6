"""The function `fit`."""

from collections.abc import Mapping, Sequence

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.physio._algorithms.evaluation.baselines import evaluate_with_baselines
from qoelab.physio._api.experiment import Experiment, ExperimentRequest, prepare_experiment
from qoelab.physio._model import FactorModel, Model
from qoelab.physio._options import (
    DEFAULT_MODEL,
    DatasetOptions,
    Device,
    FeatureOptions,
    Names,
    Normalisation,
    RecordingOptions,
    Search,
    Split,
    TargetOptions,
    TrainingOptions,
    TrialOptions,
)
from qoelab.physio._readers.trials import RecordingsByName, TrialSource
from qoelab.physio._report.verdict import describe_test_set, format_verdict
from qoelab.physio._results.evaluation import Fit
from qoelab.physio._results.features import Features


def fit(
    trials: TrialSource | Features,
    *,
    model: str = DEFAULT_MODEL,
    target: Names | None = None,
    edges: Sequence[float] | None = None,
    scale: tuple[float, float] | None = None,
    labels: Names | Mapping[str, float] | None = None,
    measures: Names | None = None,
    normalise: Normalisation = DatasetOptions.normalise,
    split: Split = DatasetOptions.split,
    folds: str | int | None = None,
    search: Search = TrainingOptions.search,
    epochs: int | None = None,
    shuffles: int | None = None,
    device: Device = TrainingOptions.device,
    seed: int = TrainingOptions.seed,
    jobs: int | None = None,
    recordings: RecordingsByName | None = None,
    events: Names | None = None,
    duration: float | None = None,
    subject: str | None = None,
    stimulus: str | None = None,
    signals: Names | None = None,
    channels: Names | None = None,
    window: float = FeatureOptions.window,
    high: float | None = None,
    causal: bool = True,
    baseline: float = FeatureOptions.baseline,
    reject: float = FeatureOptions.reject,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> Fit:
    """Evaluate a model as `evaluate` does, then train it on all trials.

    The filter is causal, so that the model can run on a `Stream`.

    Parameters
    ----------
    trials : Features, or what `features` accepts
        The trials with their ratings. `Features` must have been extracted with ``causal=True``.
    model : str, default "linear"
        As in `evaluate`.
    target, edges, scale, labels, measures, normalise, split, folds : optional
        As in `evaluate`.
    search, epochs, shuffles, device, seed, jobs, signals : optional
        As in `evaluate`.
    recordings, events, duration, subject, stimulus, channels, window, high, causal, baseline, reject : optional
        As in `features`.
    ecg, breathing, names, rate, unit : optional
        As in `read`.

    Returns
    -------
    Fit
        The evaluation, with the trained `model`.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=3, clips=9, seconds=6, rate=100)
    >>> result = physio.fit(study.trials, target="quality", shuffles=0)
    >>> result.model.seconds
    6.0
    >>> result.save("eeg.qoe")
    """
    if not causal or (isinstance(trials, Features) and not trials.config.causal):
        raise InputError(
            t"A model filters forwards only, so that it can run live. Its features need {Option('causal', True)}."
        )
    if isinstance(trials, Features):
        causal = FeatureOptions.causal  # extracted features accept no feature options
    request = ExperimentRequest(
        trials,
        recordings,
        TargetOptions(target=target, edges=edges, scale=scale, labels=labels),
        DatasetOptions(measures=measures, normalise=normalise, split=split, folds=folds),
        TrainingOptions(search=search, epochs=epochs, shuffles=shuffles, device=device, seed=seed, jobs=jobs),
        TrialOptions(events=events, duration=duration, subject=subject, stimulus=stimulus),
        FeatureOptions(signals, channels, window, high, causal, baseline, reject),
        RecordingOptions(ecg=ecg, breathing=breathing, names=names, rate=rate, unit=unit),
    )
    return _fit_model(prepare_experiment("fit", [model], request))


def _fit_model(experiment: Experiment) -> Fit:
    (model_name,) = experiment.models
    split = experiment.dataset_options.split
    test_count = len(experiment.tasks)
    evaluations = []
    factor_models = []
    for task in experiment.tasks:
        validator = experiment.build_cross_validator(task, model_name)
        evaluation = evaluate_with_baselines(model_name, validator)
        factor_model = FactorModel(
            factor=task.name,
            classes=task.classes,
            classifier=validator.train_final_classifier(),
            f1=evaluation.scores.f1,
            above_chance=evaluation.compute_findings(test_count).above_chance,
            verdict=format_verdict(evaluation, split, test_count),
        )
        evaluations.append(evaluation)
        factor_models.append(factor_model)
    durations = experiment.features.trial_table.frame["duration"].iloc[experiment.tasks[0].rows]
    model = Model(
        recipe=experiment.features.config,
        measures=experiment.get_measures(model_name),
        normalise=experiment.dataset_options.normalise == "subject",
        seconds=float(durations.median()),
        heads=tuple(factor_models),
        held_out=describe_test_set(split),
        inputs=experiment.origin.inputs,
    )
    return Fit(
        model=model,
        features=experiment.features,
        split=split,
        evaluations=evaluations,
        notes=experiment.notes,
        origin=experiment.origin,
    )
