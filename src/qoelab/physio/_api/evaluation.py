"""The functions `evaluate` and `compare`."""

from collections.abc import Mapping, Sequence

from qoelab.core.identifiers import parse_name_list
from qoelab.physio._algorithms.evaluation.baselines import evaluate_with_baselines
from qoelab.physio._api.experiment import Experiment, ExperimentRequest, prepare_experiment
from qoelab.physio._options import (
    DEFAULT_COMPARED_MODELS,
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
from qoelab.physio._results.evaluation import Evaluation
from qoelab.physio._results.features import Features


def evaluate(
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
    causal: bool = FeatureOptions.causal,
    baseline: float = FeatureOptions.baseline,
    reject: float = FeatureOptions.reject,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> Evaluation:
    """Test whether the signal predicts the ratings of subjects not seen in training, against four controls.

    Parameters
    ----------
    trials : Features, or what `features` accepts
        The trials with their ratings.
    model : str, default "linear"
        Or ``trees``, ``bilstm``, ``transformer``, ``convlstm``; or the paper's ``bilstm-vc``, ``bilstm-vq``,
        ``bilstm-ac``, ``bilstm-il`` and ``bilstm-sa``.
    target : list of str, optional
        The columns of ratings or labels; by default ``label`` or ``rating``.
    edges : list of float, optional
        The highest low rating and the highest middle rating; by default the thirds of `scale`.
    scale : (float, float), optional
        The ends of the rating scale; by default inferred from the ratings.
    labels : list of str or dict, optional
        The order, from low to high, or the values of ratings that are words.
    measures : list of str, optional
        Any of ``de`` (the default), ``power`` and ``asymmetry``.
    normalise : {"none", "subject"}, default "none"
        ``subject`` uses z-scores among each subject's own windows, so a new subject needs a calibration recording.
    split : {"subject", "trial", "paper"}, default "subject"
        The last two put each subject in both the training and the test set; ``paper`` tests on one fifth of the
        trials.
    folds : str or int, optional
        A column, or the number of folds; by default the column ``fold``, or 5.
    search : {"none", "grid"}, default "none"
        The hyperparameter search within each training set.
    epochs : int, optional
        For a network; by default 10 to 50, depending on the number of trials.
    shuffles : int, optional
        The number of runs on shuffled labels; by default 20 for the linear model, 3 for trees and 1 for a network.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Where networks are trained.
    seed : int, default 0
        The seed of the folds, the shuffles and the training.
    jobs : int, optional
        The number of worker processes on the CPU; by default all cores. The result does not depend on it.
    signals : list of str, optional
        As in `read`. By default only the first that is present of EEG, ECG and breathing.
    recordings, events, duration, subject, stimulus, channels, window, high, causal, baseline, reject : optional
        As in `features`.
    ecg, breathing, names, rate, unit : optional
        As in `read`.

    Returns
    -------
    Evaluation
        The held-out scores with confidence intervals, the controls and the findings.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=6, clips=12, seconds=6, rate=100, size=1)
    >>> result = physio.evaluate(study.trials, target="quality", channels="O1", shuffles=3)
    >>> result.findings["above_chance"]
    True
    """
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
    return _evaluate_models(prepare_experiment("evaluate", [model], request))


def compare(
    trials: TrialSource | Features,
    *,
    models: Names = DEFAULT_COMPARED_MODELS,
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
    causal: bool = FeatureOptions.causal,
    baseline: float = FeatureOptions.baseline,
    reject: float = FeatureOptions.reject,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> Evaluation:
    """Evaluate several models for each factor on the same folds.

    Parameters
    ----------
    trials : Features, or what `features` accepts
        The trials with their ratings.
    models : list of str, optional
        Names as for `model` of `evaluate`; by default ``linear``, ``trees`` and the three networks.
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
    Evaluation
        Its `models` table has a ``verdict`` on each model, from a paired test against the best.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=4, clips=9, seconds=6, rate=100)
    >>> result = physio.compare(study.trials, models="linear,trees", target="quality", folds=2, shuffles=0, jobs=1)
    >>> result.models["model"].tolist()
    ['linear', 'trees']
    """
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
    return _evaluate_models(prepare_experiment("compare", parse_name_list(models), request))


def _evaluate_models(experiment: Experiment) -> Evaluation:
    evaluations = [
        evaluate_with_baselines(model_name, experiment.build_cross_validator(task, model_name))
        for task in experiment.tasks
        for model_name in experiment.models
    ]
    return Evaluation(
        features=experiment.features,
        split=experiment.dataset_options.split,
        evaluations=evaluations,
        notes=experiment.notes,
        origin=experiment.origin,
    )
