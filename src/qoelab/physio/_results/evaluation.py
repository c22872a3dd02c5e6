"""The results of `evaluate`, `compare`, `fit` and `ablate`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from qoelab.core.io.files import FilePath
from qoelab.core.result import Result
from qoelab.core.stats.inference import ALPHA, adjust_holm
from qoelab.physio._algorithms.evaluation.baselines import ModelEvaluation
from qoelab.physio._model import Model
from qoelab.physio._options import Split
from qoelab.physio._results.features import Features

# The values of the column ``verdict`` of `Evaluation.models`.
BEST = "best"
WORSE = "worse"
NOT_CLEARLY_WORSE = "not clearly worse"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evaluation(Result):
    """Held-out scores for each factor and model. `cv`, `controls` and `findings` are those of the first."""

    features: Features
    split: Split
    evaluations: Sequence[ModelEvaluation]  #: by factor, and within a factor by model

    @property
    def cv(self) -> dict[str, float]:
        """Macro-F1 (``f1``), ``accuracy``, ``precision`` and ``recall``, each also with ``_low`` and ``_high``."""
        return self.evaluations[0].score_summary

    @property
    def controls(self) -> dict[str, float | None]:
        """The macro-F1 of ``majority``, ``shuffled``, ``subject_only`` and ``stimulus_only``."""
        return self.evaluations[0].control_f1

    @property
    def findings(self) -> dict[str, bool | float | None]:
        """``above_chance``, ``beats_stimulus`` and ``adds_to_stimulus``; None where the trials cannot decide it."""
        return asdict(self.evaluations[0].compute_findings(len(self.evaluations)))

    @property
    def models(self) -> pd.DataFrame:
        """The scores, the controls and the findings, with a row for each factor and model."""
        rows = []
        for evaluations in self.group_by_factor():
            verdicts = _compare_with_best(evaluations)
            for evaluation in evaluations:
                row: dict[str, object] = {"factor": evaluation.task.name, "model": evaluation.model_name}
                row |= evaluation.score_summary
                row |= evaluation.control_f1
                row |= asdict(evaluation.compute_findings(len(self.evaluations)))
                if len(evaluations) > 1:
                    row["verdict"] = verdicts[evaluation]
                rows.append(row)
        return pd.DataFrame(rows)

    @property
    def predictions(self) -> pd.DataFrame:
        """The held-out class and probabilities of each tested trial."""
        frames = []
        for evaluation in self.evaluations:
            task = evaluation.task
            classes = np.array(task.classes)
            keys = self.features.trial_table.frame.iloc[task.rows[task.is_tested]].reset_index(drop=True)
            frame = keys.assign(
                factor=task.name,
                model=evaluation.model_name,
                fold=task.fold_ids[task.is_tested],
                actual=classes[task.y[task.is_tested]],
                predicted=classes[evaluation.probabilities.argmax(axis=1)],
            )
            frames.append(frame.join(pd.DataFrame(evaluation.probabilities, columns=[f"p_{name}" for name in classes])))
        return pd.concat(frames, ignore_index=True)

    @property
    def confusion(self) -> pd.DataFrame:
        """The trial count by actual and predicted class, and its ``share`` of the actual class with an interval."""
        rows = []
        for evaluation in self.evaluations:
            fractions, lower_limits, upper_limits = evaluation.scores.estimate_row_fractions()
            for cell, trial_count in np.ndenumerate(evaluation.scores.confusions):
                actual, predicted = (evaluation.task.classes[index] for index in cell)
                keys = (evaluation.task.name, evaluation.model_name, actual, predicted)
                rows.append((*keys, trial_count, fractions[cell], lower_limits[cell], upper_limits[cell]))
        columns = ["factor", "model", "actual", "predicted", "trials", "share", "ci_low", "ci_high"]
        return pd.DataFrame(rows, columns=columns)

    def group_by_factor(self) -> list[list[ModelEvaluation]]:
        """Group `evaluations` by their factor."""
        groups: dict[str, list[ModelEvaluation]] = {}
        for evaluation in self.evaluations:
            groups.setdefault(evaluation.task.name, []).append(evaluation)
        return list(groups.values())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Evaluation):
    """An `Evaluation` with the `model` that was trained on all trials."""

    model: Model

    def save(self, path: FilePath) -> None:
        """Write the model file to `path`."""
        self.model.save(path)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ablation(Result):
    """The contribution of each part of the signal.

    Attributes
    ----------
    losses : DataFrame
        For each factor and removed subset: the remaining macro-F1, the ``loss`` with its confidence interval, ``p``
        after Holm's correction among the subsets of that kind, and whether it ``matters``.
    """

    features: Features
    split: Split
    evaluations: Sequence[ModelEvaluation]  #: of the full model, for each factor
    losses: pd.DataFrame


def find_best_model(evaluations: Sequence[ModelEvaluation]) -> ModelEvaluation:
    """Find the evaluation with the highest macro-F1."""
    return max(evaluations, key=lambda evaluation: evaluation.scores.f1)


def _compare_with_best(evaluations: Sequence[ModelEvaluation]) -> dict[ModelEvaluation, str]:
    """Give each model of one factor its verdict, by paired tests against the best with Holm's correction."""
    best = find_best_model(evaluations)
    others = [evaluation for evaluation in evaluations if evaluation is not best]
    p_values = adjust_holm(np.array([best.scores.compare_f1(other.scores).p_value for other in others]))
    verdicts = {best: BEST}
    for other, p_value in zip(others, p_values, strict=True):
        verdicts[other] = WORSE if p_value < ALPHA else NOT_CLEARLY_WORSE
    return verdicts
