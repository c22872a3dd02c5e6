"""The nodes of `Predictor.predict` and of each kind of member."""

from typing import assert_never

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.kernels.trees import Trees
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork, InputBasis
from qoelab.predict._algorithms.learners.members import (
    MAX_OUTPUT_ACTIVITY,
    KernelExpansion,
    RandomNeuralNetwork,
    TanhNetwork,
    TrainedNetwork,
)
from qoelab.predict._algorithms.learners.predictor import EncodedMember, Predictor
from qoelab.predict._storage.encoding import EncodedRows, build_encoding
from qoelab.predict._storage.graph import Tensor
from qoelab.predict._storage.trees import build_trees


def build_member_predictions(predictor: Predictor, X: Tensor) -> tuple[Tensor, Tensor]:
    """Build a column of predictions for each member, and a column with the variance that the inputs add."""
    rows = build_encoding(predictor.encoder, predictor.sensitivity, X)
    input_variance = rows.input_variance
    predictions = []
    for member in predictor.members:
        if isinstance(member, BayesNetwork):
            prediction, missing_variance = _build_bayes_network(member, X)
            input_variance = input_variance.apply_operator("Max", missing_variance)
        else:
            prediction = _build_member(member, rows) * predictor.sd + predictor.mean
        predictions.append(prediction)
    return X.graph.concatenate_tensors(predictions).clip(*predictor.scale), input_variance


def build_ramps(x: Tensor, knots: FloatArray) -> Tensor:
    """Build, from the column `x`, a column for each pair of adjacent `knots` that rises from 0 to 1 between them."""
    return ((x - knots[:-1]) / np.diff(knots)).clip(0, 1)


def _build_member(member: EncodedMember | RandomNeuralNetwork, rows: EncodedRows) -> Tensor:
    match member:
        case Trees():
            return build_trees(member, rows)
        case KernelExpansion():
            return _build_kernel_expansion(member, rows.Z)
        case TanhNetwork():
            return _build_tanh_network(member, rows.Z)
        case RandomNeuralNetwork():
            return _build_random_network(member, rows.Z)
        case TrainedNetwork():
            return _build_member(member.network, rows)
        case _:
            assert_never(member)


def _build_kernel_expansion(expansion: KernelExpansion, Z: Tensor) -> Tensor:
    centers = expansion.centres
    if not len(centers):
        return Z.take([0], axis=1) * 0 + expansion.offset
    points = Z * expansion.stretch
    squared_norms = (points * points).reduce_axes("ReduceSum", 1)
    squared_distances = points @ (-2 * centers.T) + (centers**2).sum(axis=1) + squared_norms
    if expansion.shape == "gaussian":
        values = (-squared_distances).apply_operator("Exp")
    else:
        distances = abs(squared_distances).apply_operator("Sqrt")
        polynomial = distances + 1 if expansion.shape == "matern32" else distances + 1 + squared_distances / 3
        values = polynomial * (-distances).apply_operator("Exp")
    return values @ expansion.weights[:, None] + expansion.offset


def _build_tanh_network(network: TanhNetwork, Z: Tensor) -> Tensor:
    output = Z @ network.linear[:, None] + network.offset
    if len(network.outer):
        output += (Z @ network.inner + network.bias).apply_operator("Tanh") @ network.outer[:, None]
    return (output / network.reach).apply_operator("Tanh") * network.reach + network.centre if network.reach else output


def _build_random_network(network: RandomNeuralNetwork, Z: Tensor) -> Tensor:
    arrival_rates = ((Z - network.start) / network.span).clip(0, 1)
    # The last input neuron has a constant arrival rate of 1, so its links act as biases.
    excitatory, inhibitory = network.inner / network.inner.sum(axis=(0, 2))[:, None]
    excitation = arrival_rates @ excitatory[:-1] + excitatory[-1]
    hidden = excitation / (arrival_rates @ inhibitory[:-1] + (inhibitory[-1] + network.outer.sum(axis=0)))
    output: Tensor = hidden @ network.outer[0, :, None] / (hidden @ network.outer[1, :, None] + 1)
    return output.apply_operator("Min", MAX_OUTPUT_ACTIVITY) * network.reach + network.floor


def _build_bayes_network(network: BayesNetwork, X: Tensor) -> tuple[Tensor, Tensor]:
    effects = []
    missing_flags = []
    for index, basis in enumerate(network.inputs):
        x = X.take([index], axis=1)
        is_known = x.is_in(basis.knots) if basis.shape == "levels" else ~x.apply_operator("IsNaN")
        effects.append(is_known.select_elements(_build_basis(basis, x) - basis.centre, 0))
        missing_flags.append(~is_known)
    mean = X.graph.concatenate_tensors(effects) @ network.mean_slopes[:, None] + network.mean_intercept
    return mean, X.graph.concatenate_tensors(missing_flags).cast_elements() @ network.variances[:, None]


def _build_basis(basis: InputBasis, x: Tensor) -> Tensor:
    if basis.shape == "levels":
        return x.apply_operator("Equal", basis.knots).cast_elements()
    return (x if basis.shape == "line" else build_ramps(x, basis.knots)) / basis.unit
