"""The steps that `evaluate`, `compare`, `ablate` and `fit` have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.execution.cluster import is_cluster_active
from qoelab.core.execution.parallel import count_workers
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_seed, resolve_choice
from qoelab.physio._algorithms.evaluation.cross_validation import CrossValidator
from qoelab.physio._algorithms.evaluation.task import ClassificationTask
from qoelab.physio._algorithms.learners.hyperparameters import PAPER_MODELS, Hyperparameters, resolve_model_name
from qoelab.physio._algorithms.learners.inputs import (
    MAX_STEP_COUNT,
    build_electrode_layout,
    resample_sequences,
    standardize_within_groups,
)
from qoelab.physio._api.dataset import build_tasks
from qoelab.physio._api.extraction import extract_features
from qoelab.physio._options import (
    DEVICES,
    FIRST_SIGNAL,
    MEASURES,
    NORMALISATIONS,
    SEARCHES,
    SPLITS,
    DatasetOptions,
    Device,
    FeatureOptions,
    RecordingOptions,
    TargetOptions,
    TrainingOptions,
    TrialOptions,
    collect_changed_options,
)
from qoelab.physio._readers.trials import RecordingsByName, TrialSource
from qoelab.physio._results.features import Features

_MAX_SHUFFLE_COUNT = 10_000

# The folds of a hyperparameter search. The paper's split has the paper's ten.
_INNER_FOLD_COUNT = 3
_PAPER_INNER_FOLD_COUNT = 10

# Power is a function of differential entropy, so only the paper's own models take both.
_DEFAULT_MEASURES = ("de",)
_PAPER_MEASURES = ("de", "power")


@dataclass(frozen=True, eq=False)
class ExperimentRequest:
    """The arguments of a function that trains models, by group."""

    trials: TrialSource | Features
    recordings: RecordingsByName | None
    target_options: TargetOptions
    dataset_options: DatasetOptions
    training_options: TrainingOptions
    trial_options: TrialOptions
    feature_options: FeatureOptions
    recording_options: RecordingOptions


@dataclass(frozen=True, eq=False)
class Experiment:
    """The features, tasks and models of one call, with validated options."""

    features: Features
    tasks: Sequence[ClassificationTask]
    models: Mapping[str, Hyperparameters]  #: by canonical name
    dataset_options: DatasetOptions
    training_options: TrainingOptions
    notes: tuple[str, ...]
    origin: Provenance

    def get_measures(self, model_name: str) -> tuple[str, ...]:
        """Return the EEG measures that a model takes as inputs."""
        default_measures = _PAPER_MEASURES if model_name in PAPER_MODELS else _DEFAULT_MEASURES
        return tuple(self.dataset_options.measures or default_measures)

    def build_cross_validator(self, task: ClassificationTask, model_name: str) -> CrossValidator:
        """Build the inputs of one model for `task`, and its cross-validator."""
        config = self.features.config
        hyperparameters = self.models[model_name]
        measures = self.get_measures(model_name)
        matrices = self.features.build_input_matrices(measures)
        if self.dataset_options.normalise == "subject":
            matrices = standardize_within_groups(matrices, self.features.trial_table.group_rows_by_subject())
        task_matrices = [matrices[row] for row in task.rows]
        median_window_count = int(np.median([len(matrix) for matrix in task_matrices]))
        step_count = min(median_window_count, MAX_STEP_COUNT) if hyperparameters.is_network else 1
        return CrossValidator(
            hyperparameters=hyperparameters,
            X=resample_sequences(task_matrices, step_count),
            layout=build_electrode_layout(config.channels, config.list_input_columns(measures)),
            task=task,
            inner_fold_count=_PAPER_INNER_FOLD_COUNT if self.dataset_options.split == "paper" else _INNER_FOLD_COUNT,
            options=self.training_options,
        )


def prepare_experiment(function: str, model_names: Sequence[str], request: ExperimentRequest) -> Experiment:
    """Validate the options of a call of `function`, and only then read the recordings and build the tasks."""
    models = dict(resolve_model_name(name, request.training_options.epochs) for name in model_names)
    if not models:
        raise InputError(t"{Option('models')} must name at least one model, as in {Option('models', ['linear'])}.")
    has_network = any(hyperparameters.is_network for hyperparameters in models.values())
    training_options = _resolve_training_options(request.training_options, has_network)
    dataset_options = _resolve_dataset_options(request.dataset_options)
    features = _resolve_features(request)
    if "asymmetry" in (dataset_options.measures or ()) and not features.config.asymmetry_pair:
        raise InputError(
            t"Asymmetry needs a frontal pair of electrodes, such as F3 and F4. Omit it from {Option('measures')}."
        )
    tasks, task_notes = build_tasks(features, request.target_options, dataset_options, training_options.seed)
    return Experiment(
        features=features,
        tasks=tasks,
        models=models,
        dataset_options=dataset_options,
        training_options=training_options,
        notes=(*features.notes, *task_notes),
        origin=_record_call(function, list(models), request, features),
    )


def _resolve_training_options(options: TrainingOptions, has_network: bool) -> TrainingOptions:
    """Validate `options`, and fill in the device and the worker count."""
    check_seed(options.seed)
    check_integer_range(options.shuffles or 0, "shuffles", 0, _MAX_SHUFFLE_COUNT)
    search = resolve_choice(options.search, SEARCHES, "search")
    device = resolve_choice(options.device, DEVICES, "device")
    if has_network:
        device = _resolve_device(device)
    elif options.epochs is not None:
        raise InputError(t"{Option('epochs')} applies only to the networks. Select one, or omit it.")
    return replace(options, search=search, device=device, jobs=count_workers(options.jobs))


def _resolve_device(device: Device) -> Device:
    if device == "cpu":
        return "cpu"
    if is_cluster_active():
        return "cuda"  # each worker without a GPU falls back to its CPU
    from qoelab.physio._algorithms.learners.torch_runtime import is_cuda_available

    if is_cuda_available():
        return "cuda"
    if device == "cuda":
        raise InputError(t"PyTorch finds no GPU on this computer. Omit {Option('device')}.")
    return "cpu"


def _resolve_dataset_options(options: DatasetOptions) -> DatasetOptions:
    measures = [resolve_choice(name, MEASURES, "measure") for name in parse_name_list(options.measures or ())]
    return replace(
        options,
        measures=tuple(dict.fromkeys(measures)),
        normalise=resolve_choice(options.normalise, NORMALISATIONS, "normalisation"),
        split=resolve_choice(options.split, SPLITS, "split"),
    )


def _resolve_features(request: ExperimentRequest) -> Features:
    """Extract the features, by default of the first signal only, unless the caller passed them."""
    if not isinstance(request.trials, Features):
        feature_options = replace(request.feature_options, signals=request.feature_options.signals or FIRST_SIGNAL)
        return extract_features(
            request.trials, request.recordings, request.trial_options, feature_options, request.recording_options
        )
    unused_names = list(
        collect_changed_options(request.trial_options, request.feature_options, request.recording_options)
    )
    if request.recordings is not None:
        unused_names.append("recordings")
    if unused_names:
        raise InputError(f"These features are already extracted. Pass {format_list(unused_names)} to features().")
    return request.trials


def _record_call(function: str, model_names: list[str], request: ExperimentRequest, features: Features) -> Provenance:
    arguments: dict[str, object] = {"models": model_names} if function == "compare" else {"model": model_names[0]}
    arguments |= collect_changed_options(
        request.target_options,
        request.dataset_options,
        replace(request.training_options, jobs=None),  # the result does not depend on it
        request.trial_options,
        request.feature_options,
        request.recording_options,
    )
    arguments["seed"] = request.training_options.seed
    source = features.trial_table.table.source
    return Provenance.from_call(f"physio.{function}", source, features.origin.inputs, **arguments)
