"""A predictor rearranged for the SIMD kernels, which repay their loading time on a large table."""

import math
from collections.abc import Callable

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.kernels.trees import Trees
from qoelab.predict._algorithms.batch_trees import BatchTrees
from qoelab.predict._algorithms.features import UNKNOWN_LEVEL, Feature
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._algorithms.learners.encoder import MAX_EXTRAPOLATION_DISTANCE, EncodedColumn, encode_columns
from qoelab.predict._algorithms.learners.members import KernelExpansion, TanhNetwork, TrainedNetwork
from qoelab.predict._algorithms.learners.predictor import EncodedMember, EnsemblePredictions, Predictor
from qoelab.predict._kernels import scoring
from qoelab.predict._kernels.ranked_trees import MAX_DEPTH, ROW_MULTIPLE

#: A function of encoded columns that has the rows along the second axis.
type _BatchFunction = Callable[[FloatArray], FloatArray]

#: A block of this many rows stays in the second-level cache.
_BLOCK_ROW_COUNT = 4096
#: For each kernel shape, the polynomial in the distance that multiplies the exponential, lowest power first.
_KERNEL_POLYNOMIALS = {"gaussian": (1, 0, 0), "matern32": (1, 1, 0), "matern52": (1, 1, 1 / 3)}


class BatchPredictor:
    """Computes `Predictor.predict` to about 1e-10 of the target's SD. It does not support a Bayesian network."""

    def __init__(self, predictor: Predictor, features: tuple[Feature, ...]) -> None:
        self._predictor = predictor
        self._members = [
            _prepare_member(member) for member in predictor.members if not isinstance(member, BayesNetwork)
        ]
        transform = predictor.encoder.column_transform
        self._number_indices = np.column_stack([transform.number_sources, transform.number_indices])
        self._warps = np.vstack([transform.warps, predictor.sensitivity.diagonal()[transform.number_indices]]).T.copy()
        self._indicator_tables = {
            index: _tabulate_indicator(column, len(features[column.source].levels))
            for index, column in enumerate(predictor.encoder.columns)
            if index not in transform.number_indices
        }

    def predict(self, X: FloatArray) -> EnsemblePredictions:
        """Predict each row of a feature matrix with each member."""
        predictor = self._predictor
        by_member = np.empty((len(self._members), len(X)))
        input_variance = np.empty(len(X))
        for start in range(0, len(X), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            row_count = len(X[rows])
            Z, variance = self._encode_rows(X[rows])
            input_variance[rows] = variance[:row_count]
            for index, member in enumerate(self._members):
                by_member[index, rows] = member(Z)[:row_count]
        return EnsemblePredictions(np.clip(predictor.mean + predictor.sd * by_member, *predictor.scale), input_variance)

    def _encode_rows(self, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Encode, transpose and pad `X`. The encoder itself takes the rows that lack a value."""
        encoder = self._predictor.encoder
        padded_count = math.ceil(len(X) / ROW_MULTIPLE) * ROW_MULTIPLE
        values = np.zeros((X.shape[1], padded_count))
        values[:, : len(X)] = X.T
        is_incomplete = np.isnan(values).any(axis=0)
        values[:, is_incomplete] = 0

        Z = np.empty((len(encoder.columns), padded_count))
        variance = np.zeros(padded_count)
        scoring.encode_numbers(values, self._number_indices, self._warps, MAX_EXTRAPOLATION_DISTANCE, Z, variance)
        for index, table in self._indicator_tables.items():
            column = encoder.columns[index]
            Z[index] = table[0] if column.level is None else table.take(values[column.source].astype(np.intp))
            is_incomplete |= np.isnan(Z[index])

        rows = np.flatnonzero((is_incomplete | np.isnan(variance))[: len(X)])
        if rows.size:
            encoded, variance[rows] = encoder.transform_with_variance(X[rows], self._predictor.sensitivity)
            Z[:, rows] = encoded.T
        Z[:, len(X) :] = 0
        return Z, variance


def _tabulate_indicator(column: EncodedColumn, level_count: int) -> FloatArray:
    """Encode each level. The last element is that of an unknown level, whose index is -1."""
    levels = np.append(np.arange(level_count, dtype=float), UNKNOWN_LEVEL)
    X = np.broadcast_to(levels[:, None], (len(levels), column.source + 1))
    return encode_columns((column,), X)[:, 0].astype(np.float32).astype(float)


def _prepare_member(member: EncodedMember) -> _BatchFunction:
    function = member.network if isinstance(member, TrainedNetwork) else member
    if isinstance(function, Trees) and function.depths.max(initial=0) <= MAX_DEPTH:
        return BatchTrees(function)
    if isinstance(function, KernelExpansion):
        return _prepare_kernel_expansion(function)
    if isinstance(function, TanhNetwork):
        return _prepare_network(function)
    return lambda Z: function(Z.T)


def _prepare_kernel_expansion(expansion: KernelExpansion) -> _BatchFunction:
    """Rescale the distances so that the exponential has base 2."""
    is_gaussian = expansion.shape == "gaussian"
    unit = math.sqrt(math.log(2)) if is_gaussian else math.log(2)
    stretch = expansion.stretch / unit
    scaled_centers = expansion.centres / unit
    centers = np.column_stack([-2 * stretch * scaled_centers, (scaled_centers**2).sum(axis=1)])
    centers = np.ascontiguousarray(np.pad(centers, ((0, scoring.PIPELINE_DELAY), (0, 0))))
    polynomials = np.outer(expansion.weights, _KERNEL_POLYNOMIALS[expansion.shape] * unit ** np.arange(3))
    polynomials = np.pad(polynomials, ((scoring.PIPELINE_DELAY, 0), (0, 0)))
    return lambda Z: scoring.evaluate_kernel_expansion(Z, stretch, centers, polynomials, is_gaussian) + expansion.offset


def _prepare_network(network: TanhNetwork) -> _BatchFunction:
    slopes = np.vstack([network.inner.T, network.linear])
    layer = np.ascontiguousarray(np.column_stack([slopes, np.append(network.bias, network.offset)]))
    outer = np.array(network.outer)
    center = network.centre if network.reach else 0.0
    return lambda Z: scoring.evaluate_network(Z, layer, outer, float(network.reach)) + center
