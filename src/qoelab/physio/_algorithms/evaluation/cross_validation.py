"""Cross-validation, with any hyperparameter search nested in each training set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.physio._algorithms.evaluation.jobs import TrainingJob, run_training_jobs
from qoelab.physio._algorithms.evaluation.metrics import compute_macro_f1
from qoelab.physio._algorithms.evaluation.task import TRAINING_ONLY_FOLD, ClassificationTask
from qoelab.physio._algorithms.learners.classifier import Classifier
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters
from qoelab.physio._options import TrainingOptions

#: Stands for the fold of the model that is trained on all trials.
_FINAL_FOLD = -1


class DataVariant(NamedTuple):
    """A change to the training data, for a control or an ablation."""

    y: IntArray | None = None  #: labels in place of the true ones
    masked_columns: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class CrossValidator:
    """One model on one task. Each fold has one seed, so the variants of a fold differ only in their data."""

    hyperparameters: Hyperparameters
    X: FloatArray  #: by trial, step and feature
    layout: IntArray
    task: ClassificationTask
    inner_fold_count: int
    options: TrainingOptions
    selected_hyperparameters: dict[int, Hyperparameters] = field(default_factory=dict)  #: by fold, after a search

    def predict_out_of_fold(self, variants: Sequence[DataVariant]) -> list[FloatArray]:
        """Predict the probabilities of the tested trials under each of `variants`."""
        test_masks = self.task.build_test_masks()
        selected = self.select_hyperparameters({fold: ~test_mask for fold, test_mask in test_masks.items()})
        fold_jobs = [self.create_job(selected[fold], ~mask, mask, fold) for fold, mask in test_masks.items()]
        jobs = [
            replace(job, y=job.y if variant.y is None else variant.y, masked_columns=variant.masked_columns)
            for variant in variants
            for job in fold_jobs
        ]
        probabilities = np.zeros((len(variants), len(self.X), self.task.class_count))
        for job_index, fold_probabilities in enumerate(run_training_jobs(jobs, self.options.jobs, "Training")):
            probabilities[job_index // len(fold_jobs), jobs[job_index].test_mask] = fold_probabilities
        return list(probabilities[:, self.task.is_tested])

    def train_final_classifier(self) -> Classifier:
        """Train on all trials."""
        train_mask = np.ones(len(self.X), dtype=bool)
        hyperparameters = self.select_hyperparameters({_FINAL_FOLD: train_mask})[_FINAL_FOLD]
        return self.create_job(hyperparameters, train_mask, ~train_mask, _FINAL_FOLD).train_classifier()

    def create_job(
        self, hyperparameters: Hyperparameters, train_mask: BoolArray, test_mask: BoolArray, fold: int
    ) -> TrainingJob:
        """Create a job with the seed of the outer `fold`."""
        return TrainingJob(
            hyperparameters=hyperparameters,
            X=self.X,
            y=self.task.y,
            class_count=self.task.class_count,
            layout=self.layout,
            train_mask=train_mask,
            test_mask=test_mask,
            seed=int(np.random.SeedSequence([self.options.seed, fold + 1]).generate_state(1)[0]),
            device=self.options.device,
        )

    def select_hyperparameters(self, train_masks: Mapping[int, BoolArray]) -> dict[int, Hyperparameters]:
        """Select the hyperparameters of each outer fold by cross-validation within its training set."""
        if self.options.search == "none":
            return dict.fromkeys(train_masks, self.hyperparameters)
        pending_masks = {fold: mask for fold, mask in train_masks.items() if fold not in self.selected_hyperparameters}
        self.selected_hyperparameters.update(self._search_grid(pending_masks))
        return {fold: self.selected_hyperparameters[fold] for fold in train_masks}

    def _search_grid(self, train_masks: Mapping[int, BoolArray]) -> dict[int, Hyperparameters]:
        """Search all outer folds with one list of jobs, so that a GPU can train them together."""
        candidates = self.hyperparameters.build_grid()
        jobs_by_fold = {fold: self._create_inner_jobs(candidates, fold, mask) for fold, mask in train_masks.items()}
        jobs = [job for fold_jobs in jobs_by_fold.values() for candidate_jobs in fold_jobs for job in candidate_jobs]
        predictions = dict(zip(jobs, run_training_jobs(jobs, self.options.jobs, "Searching"), strict=True))
        selected = {}
        for fold, fold_jobs in jobs_by_fold.items():
            scores = [_score_candidate(candidate_jobs, predictions) for candidate_jobs in fold_jobs]
            selected[fold] = candidates[scores.index(max(scores))]
        return selected

    def _create_inner_jobs(
        self, candidates: Sequence[Hyperparameters], fold: int, train_mask: BoolArray
    ) -> list[list[TrainingJob]]:
        """Create the jobs by candidate and inner fold. They have as many epochs as the model of the outer `fold`."""
        splits = [(train_mask & ~test_mask, test_mask) for test_mask in self._build_inner_test_masks(train_mask)]
        epochs = self.hyperparameters.count_epochs(int(train_mask.sum()))
        return [
            [self.create_job(replace(candidate, epochs=epochs), *split, fold) for split in splits]
            for candidate in candidates
        ]

    def _build_inner_test_masks(self, train_mask: BoolArray) -> list[BoolArray]:
        rng = np.random.default_rng(self.options.seed)
        inner_fold_ids = np.full(len(train_mask), TRAINING_ONLY_FOLD)
        inner_fold_ids[train_mask] = assign_group_folds(
            self.task.group_ids[train_mask], self.inner_fold_count, rng, stratify_by=self.task.y[train_mask]
        )
        fold_count = inner_fold_ids.max() + 1
        if fold_count < 2:
            raise InputError(
                t"A search holds subjects out of each training set, so it needs at least two in each. Omit "
                t"{Option('search')}."
            )
        return [inner_fold_ids == inner_fold for inner_fold in range(fold_count)]


def _score_candidate(jobs: Sequence[TrainingJob], predictions: Mapping[TrainingJob, FloatArray]) -> tuple[float, float]:
    """Compute the macro-F1 over the test sets of `jobs`, and to break ties the mean probability of the true class."""
    y_true = np.concatenate([job.y[job.test_mask] for job in jobs])
    probabilities = np.concatenate([predictions[job] for job in jobs])
    f1 = compute_macro_f1(y_true, probabilities.argmax(axis=1), jobs[0].class_count)
    return f1, float(probabilities[np.arange(len(y_true)), y_true].mean())
