"""The numerical part of a model, which scoring, inspection and planning use."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.execution.parallel import count_workers, map_parallel
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.predict._algorithms.evaluation.calibration import Calibration
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._algorithms.learners.predictor import Predictor
from qoelab.predict._algorithms.training_data import TrainingData

if TYPE_CHECKING:
    from qoelab.predict._algorithms.batch import BatchPredictor

MAX_SUBSAMPLE_ROW_COUNT = 5000

_TASK_ROW_COUNT = 16_384
#: Up to this many rows take less time than limiting the threads of the linear algebra libraries.
_MAX_DIRECT_ROW_COUNT = 256
#: From this many rows on, the SIMD kernels save more time than they take to load.
MIN_BATCH_ROW_COUNT = 50_000
#: A model is uninformative if its RMSE exceeds this fraction of the mean baseline's.
_MAX_INFORMATIVE_ERROR_RATIO = 0.97


@register_stored_class("accuracy")
@dataclass(frozen=True)
class Accuracy:
    """Pooled out-of-fold metrics. An undefined correlation is None."""

    rmse: float
    mae: float
    pcc: float | None
    srocc: float | None
    coverage: float  #: of the 90 % intervals
    constant_rmse: float  #: of always predicting the training mean

    def __post_init__(self) -> None:
        check_stored_value(min(self.rmse, self.mae, self.coverage, self.constant_rmse) >= 0, "cross-validated error")

    @property
    def is_useless(self) -> bool:
        """Whether the model is hardly better than the mean baseline."""
        return self.rmse > _MAX_INFORMATIVE_ERROR_RATIO * self.constant_rmse


@register_stored_class("study")
@dataclass(frozen=True, eq=False)
class TrainingSubsample:
    """The features of the training rows in random order, from which planning learns their joint distribution."""

    values: FloatArray  #: the feature matrix, with 0 for missing values
    gaps: BoolArray  #: which values are missing
    groups: IntArray  #: as numbers, so that no name of a content or a subject is stored

    def __post_init__(self) -> None:
        check_stored_array(self.values, (None, None), "training rows")
        check_stored_array(self.gaps, self.values.shape, "training rows", np.bool_)
        check_stored_array(self.groups, self.values.shape[:1], "training rows", np.int64)
        check_stored_value(((self.groups >= 0) & (self.groups < len(self.groups))).all(), "training rows")

    @classmethod
    def from_training_data(cls, data: TrainingData, seed: int) -> TrainingSubsample:
        """Draw up to `MAX_SUBSAMPLE_ROW_COUNT` rows of `data`."""
        subsample = data.select_rows(np.random.default_rng(seed).permutation(len(data.y))[:MAX_SUBSAMPLE_ROW_COUNT])
        return cls(np.nan_to_num(subsample.X), np.isnan(subsample.X), subsample.group_ids.astype(np.int64))

    @property
    def X(self) -> FloatArray:
        """A copy of the feature matrix, with NaN for missing values."""
        return np.where(self.gaps, np.nan, self.values)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FittedModel:
    """A calibrated predictor with its features, its accuracy and a sample of its training rows."""

    features: tuple[Feature, ...]
    steps: tuple[float, ...]  #: the values of a discrete target, such as single votes; empty for a continuous one
    cv: Accuracy
    predictor: Predictor
    calibration: Calibration
    study: TrainingSubsample

    def __post_init__(self) -> None:
        check_stored_value(isinstance(self.cv, Accuracy) and isinstance(self.study, TrainingSubsample), "model")
        check_stored_value(isinstance(self.predictor, Predictor) and isinstance(self.calibration, Calibration), "model")
        check_stored_value(all(isinstance(feature, Feature) for feature in self.features), "model")
        check_stored_value((np.diff(np.array(self.steps, dtype=float)) > 0).all(), "model")
        check_stored_value(len(self.calibration.weights) == len(self.predictor.members), "model")
        feature_count = len(self.features)
        check_stored_value(all(column.source < feature_count for column in self.predictor.encoder.columns), "model")
        for member in self.predictor.members:
            check_stored_value(not isinstance(member, BayesNetwork) or len(member.inputs) == feature_count, "model")
        check_stored_value(self.study.values.shape[1] == feature_count, "model")
        for feature, values in zip(self.features, self.study.values.T, strict=True):
            check_stored_value(not feature.levels or ((values >= 0) & (values < len(feature.levels))).all(), "model")

    @property
    def scale(self) -> tuple[float, float]:
        """The ends of the rating scale. No prediction lies outside them."""
        return self.predictor.scale

    @property
    def feature_names(self) -> list[str]:
        """The names of the features, in the order of the feature matrix."""
        return [feature.name for feature in self.features]

    def predict_block(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the prediction and the error SD of each row of a feature matrix, in the calling thread."""
        return self.calibration.combine_members(self.predictor.predict(X))

    def predict_matrix(self, X: FloatArray, *, jobs: int | None = None, label: str | None = None) -> FloatArray:
        """Compute `predict_block` in parallel, and return the predictions and the error SDs as two rows."""
        if len(X) <= _MAX_DIRECT_ROW_COUNT:
            count_workers(1 if jobs is None else jobs)  # refuses an invalid value, as for a large table
            return np.array(self.predict_block(X))
        predictor = self._choose_predictor(len(X))
        outputs = np.empty((2, len(X)))

        def predict_rows(start: int, rng: np.random.Generator) -> None:
            rows = slice(start, start + _TASK_ROW_COUNT)
            outputs[0, rows], outputs[1, rows] = self.calibration.combine_members(predictor.predict(X[rows]))

        map_parallel(predict_rows, range(0, len(X), _TASK_ROW_COUNT), jobs=jobs, label=label)
        return outputs

    def _choose_predictor(self, row_count: int) -> Predictor | BatchPredictor:
        members = self.predictor.members
        if row_count < MIN_BATCH_ROW_COUNT or any(isinstance(member, BayesNetwork) for member in members):
            return self.predictor
        from qoelab.predict._algorithms.batch import BatchPredictor  # imports Numba

        return BatchPredictor(self.predictor, self.features)
