"""Gelenbe's random neural network, as used in pseudo-subjective quality assessment (PSQA).

Each link has an excitatory and an inhibitory rate. Every rate is the square of a weight, so none can be negative. The
weights have the shape (2, inputs + 1, hidden neurons), where the last row holds the links to the output neuron.
"""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.predict._algorithms.learners.marquardt import MAX_ROW_COUNT, MAX_WEIGHT_COUNT, minimize_squares
from qoelab.predict._algorithms.learners.members import RandomNeuralNetwork, TrainedNetwork
from qoelab.predict._algorithms.learners.predictor import EncodedData, Member

DEFAULT_UNIT_COUNT = 10

_EXCITATORY = 0
_INHIBITORY = 1

_MAX_STEP_COUNT = 80
_WEIGHT_DECAY = 1e-4
_MIN_RATE = 1e-12
#: Training penalizes a hidden neuron that some input could drive beyond the soft limit; the hard one is then enforced.
_SOFT_ACTIVITY_LIMIT = 0.95
_HARD_ACTIVITY_LIMIT = 0.99
#: The output activity at the low end of the scale, and its distance from 1 at the high end.
_OUTPUT_MARGIN = 0.05


def _compute_rates(weights: FloatArray, input_count: int) -> tuple[FloatArray, FloatArray]:
    """Compute the rates from the inputs to the hidden neurons, and from those to the output."""
    rates = (weights * weights).reshape(2, input_count + 1, -1) + _MIN_RATE
    return rates[:, :-1], rates[:, -1]


class _ForwardPass:
    """The activities of the network for given weights, and their derivatives with respect to the rates."""

    def __init__(self, arrival_rates: FloatArray, weights: FloatArray) -> None:
        self.inner, self.outer = _compute_rates(weights, arrival_rates.shape[1])
        excitatory, inhibitory = self.inner
        self.input_firing = (excitatory + inhibitory).sum(axis=1)
        hidden_firing = self.outer[_EXCITATORY] + self.outer[_INHIBITORY]
        self.inputs = arrival_rates / self.input_firing
        self.hidden_denominator = hidden_firing + self.inputs @ inhibitory
        self.hidden = self.inputs @ excitatory / self.hidden_denominator
        self.output_denominator = 1 + self.hidden @ self.outer[_INHIBITORY]
        self.output: FloatArray = self.hidden @ self.outer[_EXCITATORY] / self.output_denominator

        # A hidden neuron is most active when its net-excitatory inputs are 1, as the constant input always is.
        self.net_excitation = (excitatory - _SOFT_ACTIVITY_LIMIT * inhibitory) / self.input_firing[:, None]
        self.is_driving = self.net_excitation > 0
        self.is_driving[-1] = True
        self.overload = (self.net_excitation * self.is_driving).sum(axis=0) - _SOFT_ACTIVITY_LIMIT * hidden_firing

    def write_output_derivatives(self, out: FloatArray) -> None:
        """Write the derivatives of each row's output."""
        excitatory, inhibitory = self.inner
        net_outer = self.outer[_EXCITATORY] - self.output[:, None] * self.outer[_INHIBITORY]
        gain = net_outer / (self.output_denominator[:, None] * self.hidden_denominator)
        inhibition_gain = gain * self.hidden
        # Every outgoing rate adds to the firing rate of its input neuron, and so lowers that neuron's activity.
        firing_term = -self.inputs / self.input_firing * (gain @ excitatory.T - inhibition_gain @ inhibitory.T)
        out[:, _EXCITATORY, :-1] = self.inputs[:, :, None] * gain[:, None] + firing_term[:, :, None]
        out[:, _INHIBITORY, :-1] = firing_term[:, :, None] - self.inputs[:, :, None] * inhibition_gain[:, None]
        out[:, _EXCITATORY, -1] = self.hidden / self.output_denominator[:, None] - inhibition_gain
        out[:, _INHIBITORY, -1] = -(self.output / self.output_denominator)[:, None] * self.hidden - inhibition_gain

    def write_overload_derivatives(self, out: FloatArray) -> None:
        """Write the derivatives of each hidden neuron's `overload` to `out`, which is zero initially."""
        neurons = np.arange(len(self.overload))
        drive = (self.is_driving / self.input_firing[:, None]).T
        out[:, :, :-1] = -(self.net_excitation * self.is_driving / self.input_firing[:, None]).T[:, None, :, None]
        out[neurons, _EXCITATORY, :-1, neurons] += drive
        out[neurons, _INHIBITORY, :-1, neurons] -= _SOFT_ACTIVITY_LIMIT * drive
        out[neurons, :, -1, neurons] = -_SOFT_ACTIVITY_LIMIT


@dataclass(frozen=True, eq=False)
class RandomNetworkProblem:
    """The residuals are those of the rows, followed by a penalty on the overload of each hidden neuron."""

    arrival_rates: FloatArray  #: the inputs, from 0 to 1, followed by a column of ones
    y: FloatArray

    def compute_residuals(self, weights: FloatArray) -> FloatArray:
        """Compute the targets minus the outputs."""
        return self._stack_residuals(_ForwardPass(self.arrival_rates, weights))

    def compute_jacobian(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Compute the residuals, and the derivatives of the outputs with respect to `weights`."""
        state = _ForwardPass(self.arrival_rates, weights)
        residuals = self._stack_residuals(state)
        row_count, input_count = self.arrival_rates.shape
        derivatives = np.zeros((len(residuals), 2, input_count + 1, len(state.overload)))
        state.write_output_derivatives(derivatives[:row_count])
        state.write_overload_derivatives(derivatives[row_count:])
        derivatives[row_count:] *= np.sqrt(row_count) * (state.overload > 0)[:, None, None, None]
        return residuals, derivatives.reshape(len(residuals), -1) * (2 * weights)

    def _stack_residuals(self, state: _ForwardPass) -> FloatArray:
        return np.append(self.y - state.output, -np.sqrt(len(self.y)) * np.maximum(state.overload, 0))


def fit_random_network(data: EncodedData, rng: np.random.Generator, *, hidden: int | None) -> list[Member]:
    """Train the network with its inputs oriented along the target and against it, and keep the better fit.

    The orientation matters because excitation saturates, whereas inhibition decays.
    """
    rows = rng.permutation(len(data.y))[:MAX_ROW_COUNT]
    is_increasing = data.y @ data.Z >= 0
    networks = [
        _train_random_network(data, rows, orientation, hidden or DEFAULT_UNIT_COUNT, rng)
        for orientation in (is_increasing, ~is_increasing)
    ]
    return [min(networks, key=lambda network: network.curve[-1])]


def _train_random_network(
    data: EncodedData, rows: IntArray, is_increasing: BoolArray, unit_count: int, rng: np.random.Generator
) -> TrainedNetwork:
    low = data.Z.min(axis=0)
    high = data.Z.max(axis=0) + 1e-9
    start = np.where(is_increasing, low, high)
    span = np.where(is_increasing, high - low, low - high)
    # The network has no biases. Without a constant input, a row of zeros would always get the lowest score.
    arrival_rates = np.column_stack([(data.Z[rows] - start) / span, np.ones(len(rows))])
    output_span = (data.scale[1] - data.scale[0]) / (1 - 2 * _OUTPUT_MARGIN)
    output_start = data.scale[0] - _OUTPUT_MARGIN * output_span

    input_count = arrival_rates.shape[1]
    unit_count = min(unit_count, max(MAX_WEIGHT_COUNT // (2 * (input_count + 1)), 1))
    initial = np.sqrt(rng.uniform(0.1, 1, (2, input_count + 1, unit_count)))
    initial[:, -1] *= np.sqrt(max(input_count / unit_count, 1))
    problem = RandomNetworkProblem(arrival_rates, (data.y[rows] - output_start) / output_span)
    weights, errors = minimize_squares(problem, initial.ravel(), _WEIGHT_DECAY, _MAX_STEP_COUNT)

    inner, outer = _limit_activities(*_compute_rates(weights, input_count))
    network = RandomNeuralNetwork(start, span, inner, outer, float(output_start), float(output_span))
    return TrainedNetwork(network, errors * output_span**2 / len(rows))


def _limit_activities(inner: FloatArray, outer: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Rescale the rates so that no input in range drives an input or hidden neuron to an activity of 1."""
    # Only the proportions of an input neuron's rates matter. A firing rate of 2 limits its activity to 1/2.
    inner = 2 * inner / inner.sum(axis=(0, 2))[:, None]
    net_excitation = inner[_EXCITATORY] - _HARD_ACTIVITY_LIMIT * inner[_INHIBITORY]
    net_excitation[:-1] = np.maximum(net_excitation[:-1], 0)
    required_factor = net_excitation.sum(axis=0) / 2 / (_HARD_ACTIVITY_LIMIT * outer.sum(axis=0))
    return inner, outer * np.maximum(required_factor, 1)
