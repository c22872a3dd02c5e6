"""Nested cross-validation. A fold's member weights and intervals are learned without it, like its members."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.predict._algorithms.evaluation.calibration import Calibration
from qoelab.predict._algorithms.evaluation.folds import build_inner_test_masks
from qoelab.predict._algorithms.learners.catalog import ModelSpec
from qoelab.predict._algorithms.learners.predictor import EnsemblePredictions, Predictor
from qoelab.predict._algorithms.training_data import TrainingData
from qoelab.predict._options import DEFAULT_LEVEL

#: A hash of the rows that a fit excludes.
type _FitKey = int
#: The predictor, if it is retained, and its predictions for the excluded rows.
type _FitOutput = tuple[Predictor | None, EnsemblePredictions]
#: A fit, and those of its excluded rows that are used.
type _Split = tuple[_FitKey, BoolArray]


@dataclass(frozen=True, eq=False)
class CrossValidationJob:
    """One model on one set of folds."""

    spec: ModelSpec
    data: TrainingData
    fold_ids: IntArray
    is_nested: bool = True  #: without inner splits, the members have equal weights and there are no intervals
    is_final: bool = True  #: whether to retain the folds' predictors and to train one on all rows


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """Out-of-fold predictions with their intervals. The predictors are None unless the job is final."""

    predictions: FloatArray
    intervals: FloatArray  #: the lower and the upper limits, as two rows
    fold_predictors: list[Predictor | None]
    fold_calibrations: list[Calibration]
    predictor: Predictor | None
    calibration: Calibration


@dataclass(frozen=True, eq=False)
class _FitTask:
    job: CrossValidationJob
    excluded_mask: BoolArray
    seed: tuple[int, _FitKey]
    retains_predictor: bool


def cross_validate(
    batch: Sequence[CrossValidationJob], *, seed: int, jobs: int | None, label: str | None
) -> list[CrossValidationResult]:
    """Run the fits of a `batch` in one parallel map with `jobs` workers. No result depends on the other jobs."""
    schedules = [_Schedule(job, seed) for job in batch]
    tasks = [task for schedule in schedules for task in schedule.tasks.values()]
    processes = any(job.spec.needs_processes for job in batch)
    outputs = iter(map_parallel(_run_fit, tasks, jobs=jobs, label=label, processes=processes, remote=True))
    return [schedule.collect_result({key: next(outputs) for key in schedule.tasks}) for schedule in schedules]


def _run_fit(task: _FitTask, _: np.random.Generator) -> _FitOutput:
    data = task.job.data
    # The seed depends on the excluded rows and not on the task's index, so that `fit` and `compare` agree.
    rng = np.random.default_rng(task.seed)
    predictor = Predictor.fit(task.job.spec.learner, data.select_rows(~task.excluded_mask), rng)
    return predictor if task.retains_predictor else None, predictor.predict(data.X[task.excluded_mask])


class _Schedule:
    """The distinct fits that a job needs, and the outer and inner splits that use each."""

    def __init__(self, job: CrossValidationJob, seed: int) -> None:
        self.tasks: dict[_FitKey, _FitTask] = {}
        self._job = job
        self._seed = seed
        self._outer_splits: list[_Split] = []
        self._inner_splits: list[list[_Split]] = []
        no_rows = np.zeros(len(job.fold_ids), dtype=bool)
        self._final_key = self._add_task(no_rows, retains_predictor=True) if job.is_final else None
        rng = np.random.default_rng(seed)
        for fold in range(job.fold_ids.max() + 1):
            test_mask = job.fold_ids == fold
            self._outer_splits.append((self._add_task(test_mask, retains_predictor=job.is_final), test_mask))
            inner_masks = build_inner_test_masks(fold, job.fold_ids, job.data.group_ids, rng) if job.is_nested else []
            self._inner_splits.append(
                [(self._add_task(test_mask | mask, retains_predictor=False), mask) for mask in inner_masks]
            )

    def collect_result(self, outputs: Mapping[_FitKey, _FitOutput]) -> CrossValidationResult:
        """Calibrate each outer fold on its inner splits, and the final model on the outer folds."""
        data = self._job.data
        predictions = np.empty(len(data.y))
        intervals = np.empty((2, len(data.y)))
        calibrations = [self._calibrate_splits(splits, outputs) for splits in self._inner_splits]
        for (key, test_mask), calibration in zip(self._outer_splits, calibrations, strict=True):
            fold_predictions, error_sds = calibration.combine_members(outputs[key][1])
            predictions[test_mask] = fold_predictions
            intervals[:, test_mask] = calibration.compute_interval(
                fold_predictions, error_sds, DEFAULT_LEVEL, data.scale
            )
        return CrossValidationResult(
            predictions=predictions,
            intervals=intervals,
            fold_predictors=[outputs[key][0] for key, _ in self._outer_splits],
            fold_calibrations=calibrations,
            predictor=None if self._final_key is None else outputs[self._final_key][0],
            calibration=self._calibrate_splits(self._outer_splits, outputs),
        )

    def _add_task(self, excluded_mask: BoolArray, *, retains_predictor: bool) -> _FitKey:
        key = int.from_bytes(hashlib.sha256(excluded_mask.tobytes()).digest())
        if retains_predictor or key not in self.tasks:
            self.tasks[key] = _FitTask(self._job, excluded_mask, (self._seed, key), retains_predictor)
        return key

    def _calibrate_splits(self, splits: Sequence[_Split], outputs: Mapping[_FitKey, _FitOutput]) -> Calibration:
        data = self._job.data
        row_count = len(data.y)
        member_count = len(next(iter(outputs.values()))[1].by_member)
        pooled = EnsemblePredictions(np.zeros((member_count, row_count)), np.zeros(row_count))
        is_predicted = np.zeros(row_count, dtype=bool)
        for key, test_mask in splits:
            held_out = outputs[key][1].select_rows(test_mask[self.tasks[key].excluded_mask])
            pooled.by_member[:, test_mask] = held_out.by_member
            pooled.input_variance[test_mask] = held_out.input_variance
            is_predicted |= test_mask
        predicted = pooled.select_rows(is_predicted)
        return Calibration.fit(predicted, data.y[is_predicted], data.group_ids[is_predicted], data.scale)
