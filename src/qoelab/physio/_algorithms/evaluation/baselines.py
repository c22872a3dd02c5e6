"""The evaluation of one model against controls that use no signal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.inference import ALPHA
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.physio._algorithms.evaluation.cross_validation import CrossValidator, DataVariant
from qoelab.physio._algorithms.evaluation.metrics import (
    SCORE_NAMES,
    JackknifeScores,
    compute_macro_f1,
    compute_stratified_association_p_value,
)
from qoelab.physio._algorithms.evaluation.task import TRAINING_ONLY_FOLD, ClassificationTask
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters

#: The runs on shuffled labels by kind of model. Each costs a whole cross-validation, so a network gets one.
_DEFAULT_SHUFFLE_COUNTS = {"linear": 20, "trees": 3}

_SUBJECT_CONTROL_FOLD_COUNT = 5


@dataclass(frozen=True)
class Findings:
    """The outcome of the significance tests. A field is None where the trials cannot decide it."""

    above_chance: bool
    beats_stimulus: bool | None = None
    adds_to_stimulus: bool | None = None
    p_adds: float | None = None


@dataclass(frozen=True, eq=False)
class ModelEvaluation:
    """The out-of-fold probabilities of one model on one task, and their controls."""

    model_name: str
    task: ClassificationTask
    probabilities: FloatArray  #: of the tested trials
    shuffled_f1: FloatArray  #: of each run on shuffled labels
    controls: Mapping[str, JackknifeScores]  #: ``majority``, ``subject_only`` and, if known, ``stimulus_only``
    selected_hyperparameters: Mapping[int, Hyperparameters]  #: by fold; empty without a search

    @cached_property
    def scores(self) -> JackknifeScores:
        """The scores of the model."""
        return compute_jackknife_scores(self.task, self.probabilities.argmax(axis=1))

    @cached_property
    def score_summary(self) -> dict[str, float]:
        """Each of `SCORE_NAMES`, and its confidence limits under the suffixes ``_low`` and ``_high``."""
        summary: dict[str, float] = {}
        for name in SCORE_NAMES:
            estimate = self.scores.estimate_score(name)
            summary |= {name: estimate.value, f"{name}_low": estimate.ci_low, f"{name}_high": estimate.ci_high}
        return summary

    @cached_property
    def control_f1(self) -> dict[str, float | None]:
        """The macro-F1 of each control, or None if it is not available."""
        stimulus_control = self.controls.get("stimulus_only")
        return {
            "majority": self.controls["majority"].f1,
            "shuffled": float(self.shuffled_f1.mean()) if len(self.shuffled_f1) else None,
            "stimulus_only": stimulus_control.f1 if stimulus_control else None,
            "subject_only": self.controls["subject_only"].f1,
        }

    def compute_findings(self, test_count: int) -> Findings:
        """Test the model against chance and the stimulus, with Bonferroni's correction for `test_count` models."""
        alpha = ALPHA / test_count
        is_above_chance = self._is_above_chance(alpha)
        if self.task.stimulus_ids is None:
            return Findings(is_above_chance)
        difference = self.scores.compare_f1(self.controls["stimulus_only"])
        p_value = self._test_association(self.task.stimulus_ids, self.task.cluster_ids)
        return Findings(
            above_chance=is_above_chance,
            beats_stimulus=is_above_chance and difference.value > 0 and difference.p_value < alpha,
            adds_to_stimulus=None if p_value is None else is_above_chance and p_value < alpha,
            p_adds=p_value,
        )

    def _is_above_chance(self, alpha: float) -> bool:
        difference = self.scores.compare_with_chance()
        permutation_threshold = np.quantile(self.shuffled_f1, 1 - ALPHA) if len(self.shuffled_f1) else 0
        if not (difference.value > 0 and difference.p_value < alpha and self.scores.f1 > permutation_threshold):
            return False
        if not self.task.has_split_subject:
            return True
        # A model that only recognizes subjects cannot distinguish the trials of one subject.
        p_value = self._test_association(self.task.subject_ids, self.task.group_ids)
        return p_value is not None and p_value < ALPHA

    def _test_association(self, stratum_ids: IntArray, cluster_ids: IntArray) -> float | None:
        is_tested = self.task.is_tested
        return compute_stratified_association_p_value(
            self.task.y[is_tested], self.probabilities, stratum_ids[is_tested], cluster_ids[is_tested]
        )


def evaluate_with_baselines(model_name: str, validator: CrossValidator) -> ModelEvaluation:
    """Cross-validate a model on the true labels and on shuffled labels, and score the other controls."""
    task = validator.task
    shuffle_count = validator.options.shuffles
    if shuffle_count is None:
        shuffle_count = _DEFAULT_SHUFFLE_COUNTS.get(validator.hyperparameters.kind, 1)
    rng = np.random.default_rng(validator.options.seed)
    shuffled_labels = [rng.permutation(task.y) for _ in range(shuffle_count)]
    variants = [DataVariant(), *(DataVariant(y=labels) for labels in shuffled_labels)]
    probabilities, *shuffled_probabilities = validator.predict_out_of_fold(variants)
    shuffled_f1 = [
        compute_macro_f1(labels[task.is_tested], run_probabilities.argmax(axis=1), task.class_count)
        for labels, run_probabilities in zip(shuffled_labels, shuffled_probabilities, strict=True)
    ]
    return ModelEvaluation(
        model_name=model_name,
        task=task,
        probabilities=probabilities,
        shuffled_f1=np.array(shuffled_f1),
        controls=_score_controls(task, validator.options.seed),
        selected_hyperparameters=dict(validator.selected_hyperparameters),
    )


def compute_jackknife_scores(task: ClassificationTask, y_predicted: IntArray) -> JackknifeScores:
    """Score a prediction for each tested trial of `task`."""
    return JackknifeScores(task.y[task.is_tested], y_predicted, task.class_count, task.cluster_ids[task.is_tested])


def _score_controls(task: ClassificationTask, seed: int) -> dict[str, JackknifeScores]:
    # A held-out subject has no ratings in the training set, so the subject control always splits by trial.
    trial_fold_ids = assign_group_folds(
        np.arange(len(task.y)), _SUBJECT_CONTROL_FOLD_COUNT, np.random.default_rng(seed), stratify_by=task.y
    )
    predictions = {
        "majority": _predict_majority_class(task.y, np.zeros_like(task.y), task.fold_ids),
        "subject_only": _predict_majority_class(task.y, task.subject_ids, trial_fold_ids),
    }
    if task.stimulus_ids is not None:
        predictions["stimulus_only"] = _predict_majority_class(task.y, task.stimulus_ids, task.fold_ids)
    return {name: compute_jackknife_scores(task, labels[task.is_tested]) for name, labels in predictions.items()}


def _predict_majority_class(y: IntArray, stratum_ids: IntArray, fold_ids: IntArray) -> IntArray:
    """Predict the majority class of the training trials in each trial's stratum."""
    y_predicted = np.zeros(len(y), dtype=int)
    for fold in np.unique(fold_ids[fold_ids != TRAINING_ONLY_FOLD]):
        test_mask = fold_ids == fold
        class_counts = np.zeros((stratum_ids.max() + 1, y.max() + 1))
        np.add.at(class_counts, (stratum_ids[~test_mask], y[~test_mask]), 1)
        tie_breaker = class_counts.sum(axis=0) / (len(y) + 1)  # the overall frequency, which is below one count
        y_predicted[test_mask] = (class_counts + tie_breaker).argmax(axis=1)[stratum_ids[test_mask]]
    return y_predicted
