"""The arrays that a learner is trained on."""

from dataclasses import dataclass, replace

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.stats.groups import renumber_groups
from qoelab.predict._algorithms.features import Feature

#: With fewer values, a sub-score cannot be separated from its weight in the target.
MIN_SUB_SCORE_COUNT = 5


@dataclass(frozen=True, eq=False)
class SubScores:
    """Intermediate scores between the features and the target, which only the Bayesian network uses."""

    names: list[str]
    parents: list[list[int]]  #: for each sub-score, the indices of the features that lead to it
    values: FloatArray


@dataclass(frozen=True, eq=False)
class TrainingData:
    """A feature matrix and its target. No split may separate the rows of a group."""

    X: FloatArray
    y: FloatArray
    group_ids: IntArray
    features: tuple[Feature, ...]
    scale: tuple[float, float]
    sub_scores: SubScores | None = None

    def select_rows(self, rows: BoolArray | IntArray) -> TrainingData:
        """Select rows by a mask or by indices, and renumber their groups from 0."""
        group_ids = renumber_groups(self.group_ids[rows])
        sub_scores = self.sub_scores and replace(self.sub_scores, values=self.sub_scores.values[rows])
        return replace(self, X=self.X[rows], y=self.y[rows], group_ids=group_ids, sub_scores=sub_scores)
