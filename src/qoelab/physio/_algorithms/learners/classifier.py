"""Training of any kind of model, and the form in which it is stored and applied."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.core.kernels.trees import Trees, convert_forest
from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters
from qoelab.physio._algorithms.learners.inputs import MAX_STEP_COUNT
from qoelab.physio._algorithms.learners.logistic import compute_log_softmax, fit_logistic_regression
from qoelab.physio._algorithms.scaling import Standardizer, fit_standardizer

#: A function from inputs by trial, step and feature to probabilities by trial and class.
type Predictor = Callable[[FloatArray], FloatArray]

_MAX_CLASS_COUNT = 100
_MAX_Z_SCORE = 1e3
_TREE_COUNT = 200
_MAX_TREE_DEPTH = 64


@register_stored_class("physio-classifier")
@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained model with its input scaling. The field names are part of the model file format."""

    settings: Hyperparameters
    classes: int  #: the number of classes
    steps: int  #: the sequence length
    centre: FloatArray  #: the training mean of each feature
    spread: FloatArray  #: the training standard deviation of each feature
    layout: IntArray  #: for the ConvLSTM: the feature index at each electrode and plane
    #: The coefficients and the intercepts, the `Trees` of each class, or the named arrays of a network.
    weights: tuple[Any, ...]

    def __post_init__(self) -> None:
        check_stored_value(isinstance(self.steps, int) and 1 <= self.steps <= MAX_STEP_COUNT, "sequence length")
        check_stored_value(2 <= self.classes <= _MAX_CLASS_COUNT, "class count")
        check_stored_array(self.centre, (None,), "scaling")
        check_stored_array(self.spread, self.centre.shape, "scaling")
        check_stored_value((self.spread > 0).all(), "scaling")
        check_stored_array(self.layout, (None, None), "layout", np.int64)
        check_stored_value(((self.layout >= 0) & (self.layout < self.feature_count)).all(), "layout")
        if self.settings.kind == "linear":
            check_stored_array(self.weights[0], (self.feature_count, self.classes), "weights")
            check_stored_array(self.weights[1], (self.classes,), "weights")
        elif self.settings.kind == "trees":
            check_stored_value(len(self.weights) == self.classes, "trees")
            for trees in self.weights:
                check_stored_value(isinstance(trees, Trees), "trees")
                trees.check(self.feature_count)

    @property
    def feature_count(self) -> int:
        """The number of input features."""
        return len(self.centre)

    @property
    def standardizer(self) -> Standardizer:
        """The scaling of the training inputs."""
        return Standardizer(self.centre, self.spread)

    def build_predictor(self) -> Predictor:
        """Build the function that predicts probabilities from unscaled inputs. A network checks its weights here."""
        predict_scaled: Predictor
        if self.settings.is_network:
            check_extra_installed("physio", "torch", f"The model {self.settings.kind}")
            from qoelab.physio._algorithms.learners.network_training import restore_network

            predict_scaled = restore_network(self.settings, self.feature_count, self.layout, self.classes, self.weights)
        elif self.settings.kind == "trees":
            predict_scaled = self._predict_with_trees
        else:
            predict_scaled = self._predict_with_coefficients
        return lambda X: predict_scaled(scale_inputs(X, self.standardizer))

    def _predict_with_coefficients(self, X_scaled: FloatArray) -> FloatArray:
        coefficients, intercepts = self.weights
        return np.exp(compute_log_softmax(X_scaled[:, 0] @ coefficients + intercepts))

    def _predict_with_trees(self, X_scaled: FloatArray) -> FloatArray:
        rounded = X_scaled[:, 0].astype(np.float32).astype(float)  # scikit-learn's thresholds assume single precision
        return np.column_stack([trees(rounded) for trees in self.weights])


def train_classifier(
    hyperparameters: Hyperparameters,
    X: FloatArray,
    y: IntArray,
    *,
    class_count: int,
    layout: IntArray,
    seed: int,
    device: str,
) -> Classifier:
    """Train on `X` by trial, step and feature, with balanced class weights and a scaling from `X` alone."""
    step_count = X.shape[1]
    standardizer = fit_input_scaling(X)
    X_scaled = scale_inputs(X, standardizer)
    weights: tuple[object, ...]
    if hyperparameters.is_network:
        from qoelab.physio._algorithms.learners.network_training import TrainingRun, train_network

        weights = train_network(TrainingRun(hyperparameters, X_scaled, y, seed), class_count, layout, device)
    elif hyperparameters.kind == "trees":
        weights = _fit_extra_trees(X_scaled[:, 0], y, class_count, hyperparameters.units[0], seed)
    else:
        weights = fit_logistic_regression(X_scaled[:, 0], y, class_count, hyperparameters.l2)
    return Classifier(hyperparameters, class_count, step_count, standardizer.mean, standardizer.scale, layout, weights)


def fit_input_scaling(X: FloatArray) -> Standardizer:
    """Fit the scaling of each feature over all trials and steps of `X`."""
    return fit_standardizer(X.reshape(-1, X.shape[2]))


def scale_inputs(X: FloatArray, standardizer: Standardizer) -> FloatArray:
    """Convert `X` to bounded z-scores. A missing value becomes the training mean."""
    z_scores = np.nan_to_num(standardizer.transform(X))
    return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE).astype(X.dtype)


def _fit_extra_trees(X: FloatArray, y: IntArray, class_count: int, min_leaf_size: int, seed: int) -> tuple[Trees, ...]:
    """Fit a forest, and convert it to one set of trees for the probability of each class."""
    from sklearn.ensemble import ExtraTreesClassifier

    forest = ExtraTreesClassifier(
        _TREE_COUNT,
        min_samples_leaf=min_leaf_size,
        max_depth=_MAX_TREE_DEPTH,
        class_weight="balanced",
        random_state=seed,
    ).fit(X, y)
    trees_by_class = {int(label): convert_forest(forest, index) for index, label in enumerate(forest.classes_)}
    any_trees = next(iter(trees_by_class.values()))
    zero_trees = replace(any_trees, value=np.zeros_like(any_trees.value))
    return tuple(trees_by_class.get(label, zero_trees) for label in range(class_count))
