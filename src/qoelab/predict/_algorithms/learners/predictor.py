"""An encoder and the members of an ensemble: a trained model before its calibration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.core.kernels.trees import Trees
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._algorithms.learners.encoder import Encoder
from qoelab.predict._algorithms.learners.members import KernelExpansion, TanhNetwork, TrainedNetwork
from qoelab.predict._algorithms.training_data import TrainingData

#: A member that is a function of the encoded columns. The Bayesian network takes the feature matrix instead.
EncodedMember = Trees | KernelExpansion | TanhNetwork | TrainedNetwork
Member = EncodedMember | BayesNetwork

_BLOCK_ROW_COUNT = 8192
#: The gradient costs two predictions for each column, so a wide table evaluates it at fewer rows.
_GRADIENT_ROW_COUNTS = (4, 32)
_GRADIENT_CELL_COUNT = 3200


@dataclass(frozen=True, eq=False)
class EncodedData:
    """The input of a learner: encoded rows, and a standardized target with its scale in the same units."""

    Z: FloatArray
    y: FloatArray
    group_ids: IntArray
    scale: tuple[float, float]
    monotone_signs: FloatArray
    source: TrainingData | None = None  #: the data before encoding


type Learner = Callable[[EncodedData, np.random.Generator], Sequence[Member]]


@dataclass(frozen=True, eq=False)
class EnsemblePredictions:
    """The predictions of each member for some rows."""

    by_member: FloatArray  #: of shape (member, row)
    input_variance: FloatArray  #: what missing and out-of-range values add to each row's error variance

    def select_rows(self, rows: BoolArray | IntArray) -> EnsemblePredictions:
        """Select rows by a mask or by indices."""
        return EnsemblePredictions(self.by_member[:, rows], self.input_variance[rows])


@register_stored_class("predictor")
@dataclass(frozen=True, eq=False)
class Predictor:
    """Maps a feature matrix to each member's predictions on the rating scale."""

    encoder: Encoder
    members: tuple[Member, ...]
    mean: float  #: with `sd`, standardizes the target
    sd: float
    scale: tuple[float, float]
    sensitivity: FloatArray  #: the mean outer product of the gradient with respect to the encoded columns

    def __post_init__(self) -> None:
        check_stored_value(isinstance(self.encoder, Encoder) and self.members, "predictor")
        check_stored_value(np.isfinite(self.mean + self.sd), "predictor")
        check_stored_value(len(self.scale) == 2 and self.scale[1] - self.scale[0] > 0, "scale")
        check_stored_array(self.sensitivity, self.encoder.precision.shape, "predictor")
        for member in self.members:
            check_stored_value(isinstance(member, Member), "predictor")
            member.check(len(self.encoder.columns))

    @classmethod
    def fit(cls, learner: Learner, data: TrainingData, rng: np.random.Generator) -> Predictor:
        """Encode `data` and train `learner` on it."""
        encoder = Encoder.fit(data)
        Z = encoder.transform(data.X)
        mean = float(data.y.mean())
        sd = float(data.y.std()) or 1.0
        scale = ((data.scale[0] - mean) / sd, (data.scale[1] - mean) / sd)
        encoded = EncodedData(Z, (data.y - mean) / sd, data.group_ids, scale, encoder.monotone_signs, data)
        members = tuple(learner(encoded, rng))
        if isinstance(members[0], BayesNetwork):
            sources = np.array([column.source for column in encoder.columns])
            sensitivity = np.diag(members[0].variances[sources] / np.bincount(sources)[sources])
        else:
            functions = [member for member in members if not isinstance(member, BayesNetwork)]
            sensitivity = sd**2 * _estimate_sensitivity(functions, Z, rng)
        return cls(encoder, members, mean, sd, data.scale, sensitivity)

    def predict(self, X: FloatArray) -> EnsemblePredictions:
        """Predict each row of a feature matrix with each member."""
        by_member = np.empty((len(self.members), len(X)))
        input_variance = np.empty(len(X))
        for start in range(0, len(X), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            Z, input_variance[rows] = self.encoder.transform_with_variance(X[rows], self.sensitivity)
            for index, member in enumerate(self.members):
                if isinstance(member, BayesNetwork):
                    by_member[index, rows], missing_variance = member.predict(X[rows])
                    input_variance[rows] = np.maximum(input_variance[rows], missing_variance)
                else:
                    by_member[index, rows] = self.mean + self.sd * member(Z)
        return EnsemblePredictions(by_member.clip(*self.scale), input_variance)


def _estimate_sensitivity(members: Sequence[EncodedMember], Z: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Average the outer product of central differences, each over one SD, at random training rows."""
    column_count = Z.shape[1]
    row_count = int(np.clip(_GRADIENT_CELL_COUNT // column_count, *_GRADIENT_ROW_COUNTS))
    points = Z[rng.permutation(len(Z))[:row_count]]
    half_steps = np.eye(column_count) / 2
    shifted = (points[:, None, None, :] + np.stack([half_steps, -half_steps])).reshape(-1, column_count)
    predictions = np.mean([member(shifted) for member in members], axis=0).reshape(len(points), 2, column_count)
    gradients: FloatArray = predictions[:, 0] - predictions[:, 1]
    return gradients.T @ gradients / len(points)
