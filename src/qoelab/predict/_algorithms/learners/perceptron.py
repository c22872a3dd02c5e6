"""Botia's perceptron: one layer of tanh units and a linear output, trained by Levenberg-Marquardt."""

from dataclasses import dataclass, replace

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.stats.splitters import assign_group_folds
from qoelab.predict._algorithms.learners.evidence import EvidenceRule
from qoelab.predict._algorithms.learners.marquardt import MAX_ROW_COUNT, MAX_WEIGHT_COUNT, minimize_squares
from qoelab.predict._algorithms.learners.members import TanhNetwork, TrainedNetwork
from qoelab.predict._algorithms.learners.predictor import EncodedData, Member
from qoelab.predict._algorithms.learners.shrinkage import compute_feature_shrinkage

DEFAULT_UNIT_COUNT = 20

_MAX_STEP_COUNT = 60
#: Under the evidence rule the error on new rows stops falling sooner.
_MAX_REGULARIZED_STEP_COUNT = 25
#: The search validates on one of this many folds, and stops after this many sizes without an improvement.
_SEARCH_FOLD_COUNT = 4
_MAX_UNIMPROVED_COUNT = 3


@dataclass(frozen=True, eq=False)
class PerceptronProblem:
    """The weight vector consists of the input weights, the output weights and the output bias."""

    design: FloatArray  #: the inputs, followed by a column of ones
    y: FloatArray

    def unpack_weights(self, weights: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        """Split `weights` into its three parts."""
        unit_count = (len(weights) - 1) // (self.design.shape[1] + 1)
        return weights[: -unit_count - 1].reshape(-1, unit_count), weights[-unit_count - 1 : -1], float(weights[-1])

    def compute_residuals(self, weights: FloatArray) -> FloatArray:
        """Compute the targets minus the outputs."""
        inner, outer, offset = self.unpack_weights(weights)
        return self.y - np.tanh(self.design @ inner) @ outer - offset

    def compute_jacobian(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the residuals, and the derivatives of the outputs with respect to `weights`."""
        inner, outer, offset = self.unpack_weights(weights)
        hidden = np.tanh(self.design @ inner)
        inner_derivatives = self.design[:, :, None] * (outer * (1 - hidden**2))[:, None, :]
        jacobian = np.hstack([inner_derivatives.reshape(len(hidden), -1), hidden, self.design[:, -1:]])
        return self.y - hidden @ outer - offset, jacobian


def fit_perceptron(
    data: EncodedData, rng: np.random.Generator, *, is_regularized: bool, hidden: int | str | None
) -> list[Member]:
    """Train a perceptron with `hidden` units, or search for their number if it is ``"search"``."""
    max_unit_count = max(MAX_WEIGHT_COUNT // (data.Z.shape[1] + 2), 1)
    if isinstance(hidden, str):
        unit_count = _search_unit_count(data, max_unit_count, rng, is_regularized=is_regularized)
    else:
        unit_count = min(hidden or DEFAULT_UNIT_COUNT, max_unit_count)
    return [_train_perceptron(data, unit_count, rng, is_regularized=is_regularized)]


def _search_unit_count(
    data: EncodedData, max_unit_count: int, rng: np.random.Generator, *, is_regularized: bool
) -> int:
    """Start from twice the number of inputs, as Botia does, and add units while the validation error decreases."""
    test_mask = assign_group_folds(data.group_ids, _SEARCH_FOLD_COUNT, rng) == 0
    best_count = min(2 * data.Z.shape[1], max_unit_count)
    if test_mask.all():
        return best_count
    train_rows = np.flatnonzero(~test_mask)
    training = replace(data, Z=data.Z[train_rows], y=data.y[train_rows], group_ids=data.group_ids[train_rows])
    best_error = np.inf
    unit_count = best_count
    while unit_count <= min(max_unit_count, best_count + _MAX_UNIMPROVED_COUNT):
        network = _train_perceptron(training, unit_count, rng, is_regularized=is_regularized)
        error = float(np.mean((network(data.Z[test_mask]) - data.y[test_mask]) ** 2))
        if error < best_error:
            best_count = unit_count
            best_error = error
        unit_count += 1
    return best_count


def _train_perceptron(
    data: EncodedData, unit_count: int, rng: np.random.Generator, *, is_regularized: bool
) -> TrainedNetwork:
    rows = rng.permutation(len(data.y))[:MAX_ROW_COUNT]
    Z = data.Z[rows]
    group_ids = data.group_ids[rows]
    column_count = Z.shape[1]
    shrinkage: FloatArray = np.ones(column_count)
    weight_decay: float | EvidenceRule = 0.0
    if is_regularized:
        shrinkage = compute_feature_shrinkage(Z, group_ids) ** 2
        # There is a class for the weights of each input, one for the hidden biases and one for the output layer.
        class_sizes = [*[unit_count] * (column_count + 1), unit_count + 1]
        weight_decay = EvidenceRule(np.repeat(np.arange(len(class_sizes)), class_sizes), group_ids)

    initial_inner = rng.normal(0, 0.5 / np.sqrt(column_count), (column_count + 1) * unit_count)
    initial_outer = rng.normal(0, 0.1, unit_count + 1)
    problem = PerceptronProblem(np.column_stack([Z * shrinkage, np.ones(len(rows))]), data.y[rows])
    step_count = _MAX_REGULARIZED_STEP_COUNT if is_regularized else _MAX_STEP_COUNT
    weights, errors = minimize_squares(problem, np.append(initial_inner, initial_outer), weight_decay, step_count)
    inner, outer, offset = problem.unpack_weights(weights)
    network = TanhNetwork(inner[:-1] * shrinkage[:, None], inner[-1], outer, np.zeros(column_count), offset)
    return TrainedNetwork(network, errors / len(rows))
