"""The function `ablate`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from qoelab.physio._algorithms.evaluation.ablation import compute_ablation_losses, list_input_subsets
from qoelab.physio._algorithms.evaluation.baselines import evaluate_with_baselines
from qoelab.physio._api.experiment import Experiment, ExperimentRequest, prepare_experiment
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
from qoelab.physio._results.evaluation import Ablation
from qoelab.physio._results.features import Features


def ablate(
    trials: TrialSource | Features,
    *,
    sets: Mapping[str, Names] | None = None,
    alone: bool = False,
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
) -> Ablation:
    """Retrain without each band, electrode, region and signal on the same folds, and estimate the loss of macro-F1.

    Parameters
    ----------
    trials : Features, or what `features` accepts
        The trials with their ratings.
    sets : dict, optional
        Further subsets to remove, by name, as in ``{"slow": "delta,theta", "left": ["O1", "P3"]}``.
    alone : bool, default False
        Also train on each subset alone. That reveals an electrode for which its neighbours compensate.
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
    Ablation
        The loss of each subset, with a paired confidence interval.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=6, clips=12, seconds=6, rate=100, size=1, electrode="O1")
    >>> losses = physio.ablate(study.trials, target="quality", channels="O1,O2", folds=2, shuffles=0).losses
    >>> losses.query("kind == 'electrode'").set_index("removed")["loss"].idxmax()
    'O1'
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
    return _ablate_subsets(prepare_experiment("ablate", [model], request), sets or {}, train_alone=alone)


def _ablate_subsets(experiment: Experiment, custom_sets: Mapping[str, Names], *, train_alone: bool) -> Ablation:
    (model_name,) = experiment.models
    columns = experiment.features.config.list_input_columns(experiment.get_measures(model_name))
    subsets = list_input_subsets(columns, custom_sets)
    evaluations = []
    loss_tables = []
    for task in experiment.tasks:
        validator = experiment.build_cross_validator(task, model_name)
        evaluation = evaluate_with_baselines(model_name, validator)
        has_signal = evaluation.compute_findings(len(experiment.tasks)).above_chance
        losses = compute_ablation_losses(validator, evaluation, subsets, train_alone=train_alone, has_signal=has_signal)
        evaluations.append(evaluation)
        loss_tables.append(losses)
    return Ablation(
        features=experiment.features,
        split=experiment.dataset_options.split,
        evaluations=evaluations,
        losses=pd.concat(loss_tables, ignore_index=True),
        notes=experiment.notes,
        origin=experiment.origin,
    )
