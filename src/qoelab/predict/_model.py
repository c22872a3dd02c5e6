"""The trained model and its file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.io import archive
from qoelab.core.io.files import FilePath
from qoelab.core.stats.inference import compute_pearson, compute_spearman
from qoelab.core.tables.read import open_table
from qoelab.predict import _notes
from qoelab.predict._algorithms.evaluation.grouping import MAX_VOTE_LEVEL_COUNT
from qoelab.predict._algorithms.evaluation.metrics import compute_rmse, predict_mean_baseline
from qoelab.predict._algorithms.features import format_target
from qoelab.predict._algorithms.fitted_model import Accuracy, FittedModel, TrainingSubsample
from qoelab.predict._readers.features import read_feature_matrix
from qoelab.predict._readers.records import RowSource, convert_to_table_source, read_plain_rows

if TYPE_CHECKING:
    from qoelab.predict._algorithms.evaluation.cross_validation import CrossValidationJob, CrossValidationResult

#: A target is discrete only if each of its values occurs this often on average.
_MIN_ROWS_PER_STEP = 4


@archive.register_stored_class("regression")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(FittedModel):
    """A model that `fit` trained or `load` read.

    Attributes
    ----------
    name : str
        The learner, such as ``auto``.
    target : str
        The column that it predicts.
    features : tuple of Feature
        Each has a ``name``, and either a training range from ``low`` to ``high`` with its ``unit``, or ``levels``.
    cv : Accuracy
        The cross-validated ``rmse``, ``mae``, ``pcc``, ``srocc`` and ``coverage``, and the mean baseline's
        ``constant_rmse``.
    """

    name: str
    target: str
    rows: int  #: the number of training rows
    held_out: str  #: what cross-validation withheld from the model, as a phrase
    inputs: tuple[Path, ...] = field(default=(), metadata={"stored": False})  #: the files that it came from

    def __post_init__(self) -> None:
        super().__post_init__()
        has_valid_texts = all(isinstance(text, str) for text in (self.name, self.target, self.held_out))
        archive.check_stored_value(has_valid_texts and isinstance(self.rows, int), "model")

    @property
    def label(self) -> str:
        """The name of the target in sentences and figures."""
        return format_target(self.target)

    @property
    def warning(self) -> list[str]:
        """The notes that must precede any result of this model."""
        return [_notes.note_uninformative_model()] if self.cv.is_useless else []

    def predict(self, table: RowSource) -> FloatArray:
        """Predict each row of a table. `score` also gives intervals and flags.

        Parameters
        ----------
        table : path, DataFrame, Table, dict or list of dict
            It needs a column for each feature. Cells may be empty. A dict has the scalars of one row, or columns.

        Returns
        -------
        ndarray
            The prediction for each row.
        """
        if plain_rows := read_plain_rows(table, self.features):
            X = plain_rows.X
        else:
            X = read_feature_matrix(open_table(convert_to_table_source(table, self.features)), self.features)
        predictions: FloatArray = self.predict_matrix(X)[0]
        return predictions

    def save(self, path: FilePath) -> None:
        """Write a model file. It contains no pickle, but it does contain the features of up to 5,000 training rows."""
        archive.save_archive(self, path, self.inputs)

    def __repr__(self) -> str:
        names = ", ".join(self.feature_names)
        return f"<Model {self.name}: {self.target} from {names}; RMSE {self.cv.rmse:.3g} on {self.held_out}>"


class HasModel(Protocol):
    """A result that contains a model, such as a `Fit`."""

    @property
    def model(self) -> Model: ...


type ModelSource = Model | HasModel | FilePath


def load(path: FilePath) -> Model:
    """Read a model file. Nothing in it is executed.

    Parameters
    ----------
    path : path
        A file that `Fit.save` or `Model.save` wrote.

    Returns
    -------
    Model
        The model, which predicts exactly as it did before it was saved.

    Examples
    --------
    >>> from qoelab import predict
    >>> predict.fit("examples/simulated_study.csv", target="mos", features="vmaf", model="constant").save("model.qoe")
    >>> predict.load("model.qoe").scale
    (1.0, 5.0)
    """
    return replace(archive.load_archive(path, Model), inputs=(Path(path).absolute(),))


def resolve_model(source: ModelSource) -> Model:
    """Return a model, the model of a `Fit`, or the model in a file."""
    return archive.resolve_model(source, Model, load)


def format_model_source(source: ModelSource) -> str:
    """Format the argument of `resolve_model` for the provenance of a result."""
    return str(source) if isinstance(source, str | Path) else "the model"


def build_model(
    job: CrossValidationJob,
    result: CrossValidationResult,
    *,
    target: str,
    held_out: str,
    seed: int,
    inputs: tuple[Path, ...] = (),
) -> Model:
    """Combine the predictor that was trained on all rows with its cross-validated accuracy."""
    assert result.predictor is not None
    y = job.data.y
    errors = y - result.predictions
    lower, upper = result.intervals
    accuracy = Accuracy(
        rmse=compute_rmse(errors),
        mae=float(np.abs(errors).mean()),
        pcc=compute_pearson(result.predictions, y),
        srocc=compute_spearman(result.predictions, y),
        coverage=float(np.mean((lower <= y) & (y <= upper))),
        constant_rmse=compute_rmse(y - predict_mean_baseline(y, job.fold_ids)),
    )
    distinct_values = np.unique(y)
    is_discrete = len(distinct_values) <= min(MAX_VOTE_LEVEL_COUNT, len(y) / _MIN_ROWS_PER_STEP)
    return Model(
        name=job.spec.name,
        target=target,
        rows=len(y),
        held_out=held_out,
        features=job.data.features,
        steps=tuple(distinct_values.tolist()) if is_discrete else (),
        cv=accuracy,
        predictor=result.predictor,
        calibration=result.calibration,
        study=TrainingSubsample.from_training_data(job.data, seed),
        inputs=inputs,
    )
