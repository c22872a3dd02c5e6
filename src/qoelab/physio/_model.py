"""The trained model and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.io.archive import check_stored_value, load_archive, register_stored_class, save_archive
from qoelab.core.io.files import FilePath, translate_read_errors
from qoelab.physio._algorithms.features.config import FeatureConfig
from qoelab.physio._algorithms.learners.classifier import Classifier
from qoelab.physio._algorithms.learners.inputs import resample_sequences
from qoelab.physio._notes import note_unreliable_model
from qoelab.physio._options import MEASURES

#: One prediction: ``factor``, ``predicted``, ``p_CLASS`` for each class, and ``extrapolated``.
type ScoreRecord = dict[str, str | float | bool | None]

_MAX_TRIAL_DURATION_S = 1e7

# A trial is extrapolated if more than this fraction of its inputs is missing or has a larger z-score.
_MAX_OUTLIER_FRACTION = 0.1
_OUTLIER_Z_SCORE = 6.0


@register_stored_class("physio-head")
@dataclass(frozen=True, eq=False)
class FactorModel:
    """The classifier of one factor, with the outcome of its evaluation."""

    factor: str
    classes: tuple[str, ...]
    classifier: Classifier
    f1: float
    above_chance: bool
    verdict: str

    def __post_init__(self) -> None:
        check_stored_value(all(isinstance(text, str) for text in (self.factor, self.verdict, *self.classes)), "names")
        check_stored_value(isinstance(self.classifier, Classifier), "classifier")
        check_stored_value(self.classifier.classes == len(self.classes), "classes")


@register_stored_class("physio-model")
@dataclass(frozen=True, eq=False)
class Model:
    """A classifier from a span of signal to the probability of each class, for one factor or several.

    It contains weights and the names of electrodes and classes, and no recording.

    Attributes
    ----------
    seconds : float
        The median duration of the training trials, which is how far a `Stream` looks back.
    """

    recipe: FeatureConfig
    measures: tuple[str, ...]
    normalise: bool
    seconds: float
    heads: tuple[FactorModel, ...]
    held_out: str  #: a description of the test sets of the evaluation
    inputs: tuple[Path, ...] = field(default=(), metadata={"stored": False})

    def __post_init__(self) -> None:
        check_stored_value(isinstance(self.recipe, FeatureConfig) and self.recipe.causal, "feature configuration")
        check_stored_value(self.measures and set(self.measures) <= set(MEASURES), "measures")
        check_stored_value(0 < self.seconds < _MAX_TRIAL_DURATION_S, "trial duration")
        check_stored_value(self.heads and all(isinstance(head, FactorModel) for head in self.heads), "factors")
        feature_count = len(self.recipe.list_input_columns(self.measures))
        check_stored_value(all(head.classifier.feature_count == feature_count for head in self.heads), "feature count")

    @property
    def channels(self) -> list[str]:
        """The default rows of a stream's chunks: the electrodes, then ECG and breathing."""
        return [*self.recipe.channels, *self.recipe.peripheral_signals]

    @property
    def warnings(self) -> list[str]:
        """A warning for each factor that the model did not predict better than chance."""
        return [note_unreliable_model(verdict=head.verdict) for head in self.heads if not head.above_chance]

    def save(self, path: FilePath) -> None:
        """Write the model file to `path`."""
        save_archive(self, path, self.inputs)

    def __repr__(self) -> str:
        summaries = (f"{head.factor}, macro-F1 {head.f1:.2f}" for head in self.heads)
        return f"<Model: {'; '.join(summaries)}>"


class ModelScorer:
    """The predictors of a model, built once for repeated use."""

    def __init__(self, model: Model) -> None:
        self._predictors = [(head, head.classifier.build_predictor()) for head in model.heads]

    def score_trials(self, matrices: Sequence[FloatArray]) -> list[list[ScoreRecord]]:
        """Return a record for each trial and factor. For a trial whose matrix has no window, its values are None."""
        records: list[list[ScoreRecord]] = [[] for _ in matrices]
        usable_indices = [index for index, matrix in enumerate(matrices) if len(matrix)]
        for head, predict_probabilities in self._predictors:
            keys = [f"p_{name}" for name in head.classes]
            for trial_records in records:
                trial_records.append({"factor": head.factor, **dict.fromkeys(["predicted", *keys, "extrapolated"])})
            if not usable_indices:
                continue
            X = resample_sequences([matrices[index] for index in usable_indices], head.classifier.steps)
            outputs = zip(predict_probabilities(X), _find_extrapolated_trials(X, head.classifier), strict=True)
            for index, (probabilities, is_extrapolated) in zip(usable_indices, outputs, strict=True):
                record = records[index][-1]
                record.update(zip(keys, probabilities.tolist(), strict=True))
                record.update(predicted=head.classes[probabilities.argmax()], extrapolated=bool(is_extrapolated))
        return records


def _find_extrapolated_trials(X: FloatArray, classifier: Classifier) -> BoolArray:
    is_outlier = (np.abs(classifier.standardizer.transform(X)) > _OUTLIER_Z_SCORE) | np.isnan(X)
    return np.asarray(is_outlier.mean(axis=(1, 2)) > _MAX_OUTLIER_FRACTION)


def load(path: FilePath) -> Model:
    """Read a model file. Nothing in it is executed.

    Parameters
    ----------
    path : path
        A file that `Model.save` or `Fit.save` wrote.

    Returns
    -------
    Model
        The model, for `score` and `Stream`.

    Examples
    --------
    >>> from qoelab import physio
    >>> study = physio.simulate("study", subjects=3, clips=9, seconds=6, rate=100)
    >>> physio.fit(study.trials, target="quality", channels="O1,O2", shuffles=0).save("eeg.qoe")
    >>> physio.load("eeg.qoe").channels
    ['O1', 'O2']
    """
    model = load_archive(path, Model)
    with translate_read_errors(path, "a qoelab model", "Copy it again, or train the model again."):
        ModelScorer(model)  # the weights of a network can be checked only against the built network
    return replace(model, inputs=(Path(path).absolute(),))
