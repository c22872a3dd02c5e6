"""Kernel expansions and neural networks as plain arrays, which are evaluated without the library that fitted them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class

type KernelShape = Literal["gaussian", "matern32", "matern52"]

#: Temporary arrays of this size stay in the processor's cache.
_BLOCK_CELL_COUNT = 2**15
_MIN_BLOCK_ROW_COUNT = 16
#: A neuron's activity is a probability, and its queue is stable only below 1.
MAX_OUTPUT_ACTIVITY = 0.999


@register_stored_class("kernel")
@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """A weighted sum of kernel functions around centers, as in a Gaussian process or a support vector machine."""

    shape: KernelShape
    stretch: FloatArray  #: the inverse length scale of each column, including the constant of the kernel
    centres: FloatArray  #: already multiplied by `stretch`
    weights: FloatArray
    offset: float

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent."""
        check_stored_value(self.shape in ("gaussian", "matern32", "matern52") and np.isfinite(self.offset), "kernel")
        check_stored_array(self.stretch, (column_count,), "kernel")
        check_stored_array(self.centres, (None, column_count), "kernel")
        check_stored_array(self.weights, (len(self.centres),), "kernel")

    @cached_property
    def _augmented_centers(self) -> FloatArray:
        return _augment_centers(self.centres)

    def __call__(self, Z: FloatArray) -> FloatArray:
        predictions = np.empty(len(Z))
        block_size = _BLOCK_CELL_COUNT // (len(self.centres) + 1) + _MIN_BLOCK_ROW_COUNT
        for start in range(0, len(Z), block_size):
            rows = slice(start, start + block_size)
            squared_distances = _augment_points(Z[rows] * self.stretch) @ self._augmented_centers
            predictions[rows] = evaluate_covariance_kernel(self.shape, squared_distances) @ self.weights
        return predictions + self.offset


def compute_squared_distances(points: FloatArray, centers: FloatArray) -> FloatArray:
    """Compute the squared distance of each point from each center. Rounding can make a zero slightly negative."""
    return _augment_points(points) @ _augment_centers(centers)


def _augment_points(points: FloatArray) -> FloatArray:
    """Append the squared norm and 1, so that one product with `_augment_centers` gives the squared distances."""
    augmented = np.ones((len(points), points.shape[1] + 2))
    augmented[:, :-2] = points
    augmented[:, -2] = np.vecdot(points, points)
    return augmented


def _augment_centers(centers: FloatArray) -> FloatArray:
    return np.vstack([-2 * centers.T, np.ones(len(centers)), np.einsum("ij,ij->i", centers, centers)])


def evaluate_covariance_kernel(shape: KernelShape, squared_distances: FloatArray) -> FloatArray:
    """Evaluate a kernel with unit length scale and no constants. The result overwrites `squared_distances`."""
    values = squared_distances
    if shape == "gaussian":
        np.exp(np.negative(values, out=values), out=values)
        return values
    np.sqrt(np.abs(values, out=values), out=values)
    decay = np.negative(values)
    np.exp(decay, out=decay)
    if shape == "matern52":
        factor = values * (1 / 3)
        factor += 1
        values *= factor
    values += 1
    values *= decay
    return values


@register_stored_class("network")
@dataclass(frozen=True, eq=False)
class TanhNetwork:
    """A linear term plus one hidden layer of tanh units, optionally followed by a saturating output."""

    inner: FloatArray  #: the weights from the columns to the hidden units
    bias: FloatArray
    outer: FloatArray  #: the weights from the hidden units to the output
    linear: FloatArray
    offset: float
    centre: float = 0.0
    reach: float = 0.0  #: if positive, the output saturates at this distance from `centre`

    @classmethod
    def from_linear_model(cls, slopes: FloatArray, offset: float) -> TanhNetwork:
        """Create a network without hidden units."""
        return cls(np.zeros((len(slopes), 0)), np.zeros(0), np.zeros(0), slopes, offset)

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent."""
        check_stored_array(self.linear, (column_count,), "network")
        check_stored_array(self.inner, (column_count, None), "network")
        check_stored_array(self.bias, self.inner.shape[1:], "network")
        check_stored_array(self.outer, self.inner.shape[1:], "network")
        check_stored_value(np.isfinite(self.offset + self.centre) and self.reach >= 0, "network")

    def __call__(self, Z: FloatArray) -> FloatArray:
        output: FloatArray = np.tanh(Z @ self.inner + self.bias) @ self.outer + Z @ self.linear + self.offset
        return self.centre + self.reach * np.tanh(output / self.reach) if self.reach else output


@register_stored_class("spiking")
@dataclass(frozen=True, eq=False)
class RandomNeuralNetwork:
    """Gelenbe's network. The first axis of `inner` and `outer` holds the excitatory and the inhibitory rates."""

    start: FloatArray  #: with `span`, maps each column to the range from 0 to 1
    span: FloatArray
    inner: FloatArray
    outer: FloatArray
    floor: float  #: with `reach`, maps the activity of the output neuron to the target
    reach: float

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent."""
        check_stored_array(self.inner, (2, column_count + 1, None), "network")
        check_stored_array(self.outer, (2, self.inner.shape[2]), "network")
        check_stored_array(self.start, (column_count,), "network")
        check_stored_array(self.span, (column_count,), "network")
        check_stored_value(self.span.all() and min(self.inner.min(), self.outer.min()) > 0, "network")
        check_stored_value(np.isfinite(self.floor + self.reach), "network")

    def compute_activities(self, Z: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Compute the activities of the input neurons, the hidden neurons and the output neuron."""
        arrival_rates = np.column_stack([np.clip((Z - self.start) / self.span, 0, 1), np.ones(len(Z))])
        inputs = arrival_rates / self.inner.sum(axis=(0, 2))
        hidden = inputs @ self.inner[0] / (self.outer.sum(axis=0) + inputs @ self.inner[1])
        output = hidden @ self.outer[0] / (1 + hidden @ self.outer[1])
        return inputs, hidden, np.minimum(output, MAX_OUTPUT_ACTIVITY)

    def __call__(self, Z: FloatArray) -> FloatArray:
        return self.floor + self.reach * self.compute_activities(Z)[2]


@register_stored_class("trained")
@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    """A network with its learning curve."""

    network: TanhNetwork | RandomNeuralNetwork
    curve: FloatArray  #: the mean squared training error after each step

    def check(self, column_count: int) -> None:
        """Raise `ValueError` if the arrays are inconsistent."""
        check_stored_value(isinstance(self.network, TanhNetwork | RandomNeuralNetwork), "network")
        check_stored_array(self.curve, (None,), "network")
        self.network.check(column_count)

    def __call__(self, Z: FloatArray) -> FloatArray:
        return self.network(Z)
