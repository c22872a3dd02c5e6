"""Training jobs, which run singly on the cores of a CPU and as stacks on a GPU."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.cluster import is_cluster_active
from qoelab.core.execution.parallel import map_parallel
from qoelab.physio._algorithms.learners.classifier import Classifier, fit_input_scaling, scale_inputs, train_classifier
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters

#: Linear models on fewer input values in total finish sooner than a worker process starts.
_MAX_SERIAL_VALUE_COUNT = 2e7

#: A GPU is saturated by this many networks, and larger stacks would only delay the progress bar.
_MAX_STACK_SIZE = 512


@dataclass(frozen=True, eq=False)
class TrainingJob:
    """One training run, and the trials to predict afterwards."""

    hyperparameters: Hyperparameters
    X: FloatArray
    y: IntArray
    class_count: int
    layout: IntArray
    train_mask: BoolArray
    test_mask: BoolArray
    seed: int
    device: str
    masked_columns: tuple[int, ...] = ()  #: features that are missing in the training set, and so get no weight

    def select_training_inputs(self) -> FloatArray:
        """Copy the trials in `train_mask`, with NaN in `masked_columns`."""
        X_train = self.X[self.train_mask]
        X_train[..., self.masked_columns] = np.nan
        return X_train

    def train_classifier(self) -> Classifier:
        """Train on the trials in `train_mask`."""
        return train_classifier(
            self.hyperparameters,
            self.select_training_inputs(),
            self.y[self.train_mask],
            class_count=self.class_count,
            layout=self.layout,
            seed=self.seed,
            device=self.device,
        )


def run_training_job(job: TrainingJob, rng: np.random.Generator | None = None) -> FloatArray:
    """Train a classifier, and predict the probabilities of the test set. The job's own seed replaces `rng`."""
    predict_probabilities = job.train_classifier().build_predictor()
    return predict_probabilities(job.X[job.test_mask])


def run_training_jobs(jobs: Sequence[TrainingJob], worker_count: int | None, label: str) -> list[FloatArray]:
    """Predict the test set of each of `jobs`, which have the same `X`, `kind` and `device`."""
    if not jobs:
        return []
    hyperparameters = jobs[0].hyperparameters
    if hyperparameters.is_network and jobs[0].device == "cuda" and not is_cluster_active():
        from qoelab.physio._algorithms.learners.torch_runtime import get_gpu_memory_budget

        return run_jobs_in_stacks(jobs, get_gpu_memory_budget(), label)
    is_serial = hyperparameters.kind == "linear" and len(jobs) * jobs[0].X.size < _MAX_SERIAL_VALUE_COUNT
    return map_parallel(
        run_training_job, jobs, jobs=1 if is_serial else worker_count, label=label, processes=True, remote=not is_serial
    )


def run_jobs_in_stacks(jobs: Sequence[TrainingJob], max_bytes: int, label: str | None = None) -> list[FloatArray]:
    """Train the networks of equal shape among `jobs` together, in stacks that each take at most `max_bytes`."""
    stack_indices = _group_into_stacks(jobs, max_bytes)
    stacks = [[jobs[index] for index in indices] for indices in stack_indices]
    probabilities_by_index: dict[int, FloatArray] = {}
    for indices, probabilities in zip(
        stack_indices, map_parallel(_run_stack, stacks, jobs=1, label=label), strict=True
    ):
        probabilities_by_index.update(zip(indices, probabilities, strict=True))
    return [probabilities_by_index[index] for index in range(len(jobs))]


def _group_into_stacks(jobs: Sequence[TrainingJob], max_bytes: int) -> list[list[int]]:
    from qoelab.physio._algorithms.learners.network_training import estimate_run_bytes

    indices_by_units: dict[tuple[int, ...], list[int]] = {}
    for index, job in enumerate(jobs):
        indices_by_units.setdefault(job.hyperparameters.units, []).append(index)
    stack_indices = []
    for indices in indices_by_units.values():
        job = jobs[indices[0]]
        run_bytes = estimate_run_bytes(job.hyperparameters, job.X, job.class_count, job.layout)
        max_stack_size = min(max(max_bytes // run_bytes, 1), _MAX_STACK_SIZE)
        stack_count = math.ceil(len(indices) / max_stack_size)
        stack_indices += [part.tolist() for part in np.array_split(indices, stack_count)]
    return stack_indices


def _run_stack(jobs: Sequence[TrainingJob], rng: np.random.Generator) -> list[FloatArray]:
    from qoelab.physio._algorithms.learners.network_training import TrainingRun, predict_with_stack, train_stack

    inputs_by_split: dict[object, tuple[FloatArray, FloatArray]] = {}
    runs = []
    test_inputs = []
    for job in jobs:
        split = (job.train_mask.tobytes(), job.test_mask.tobytes(), job.masked_columns)
        if split not in inputs_by_split:
            inputs_by_split[split] = _scale_split(job)
        X_train, X_test = inputs_by_split[split]
        runs.append(TrainingRun(job.hyperparameters, X_train, job.y[job.train_mask], job.seed))
        test_inputs.append(X_test)
    network = train_stack(runs, jobs[0].class_count, jobs[0].layout, jobs[0].device)
    return predict_with_stack(network, test_inputs)


def _scale_split(job: TrainingJob) -> tuple[FloatArray, FloatArray]:
    """Scale the training and the test inputs by the statistics of the former."""
    X_train = job.select_training_inputs()
    standardizer = fit_input_scaling(X_train)
    return scale_inputs(X_train, standardizer), scale_inputs(job.X[job.test_mask], standardizer)
