"""Reproducible training and restoring of the networks, singly or as a stack.

A run draws its initial weights, batches and dropout on the CPU from its own seed. So apart from rounding, its result
depends neither on the device nor on the other runs of its stack.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.io.archive import check_stored_array, check_stored_value
from qoelab.physio._algorithms.learners.hyperparameters import BATCH_SIZE, Hyperparameters
from qoelab.physio._algorithms.learners.layers import NOISE_DTYPE, TrainingBatch
from qoelab.physio._algorithms.learners.networks import Network
from qoelab.physio._algorithms.learners.torch_runtime import is_cuda_available, isolate_torch_state

_LEARNING_RATE = 1e-3

# The defaults of Adam (Kingma and Ba, 2015).
_FIRST_MOMENT_DECAY = 0.9
_SECOND_MOMENT_DECAY = 0.999
_ADAM_EPSILON = 1e-8

#: The weights, their penalty, two moments, and the gradient with its temporary copies.
_VALUES_PER_WEIGHT = 10

_INFERENCE_BATCH_SIZE = 256
_PADDING_INDEX = -1

# The independent random streams of a run.
_UPDATE_STREAM = 1
_STATISTICS_STREAM = 2


class TrainingRun(NamedTuple):
    """One network to train. The runs of a stack have the same `kind` and `units`, and may share their `X`."""

    hyperparameters: Hyperparameters
    X: FloatArray  #: scaled, by trial, step and feature
    y: IntArray
    seed: int

    @property
    def batch_count(self) -> int:
        """The number of batches in an epoch. It is 0 for one trial, for which batch normalization is undefined."""
        return math.ceil(len(self.y) / BATCH_SIZE) if len(self.y) > 1 else 0

    @property
    def update_count(self) -> int:
        """The number of updates after which the run stops."""
        return self.batch_count * self.hyperparameters.count_epochs(len(self.y))


def train_network(
    run: TrainingRun, class_count: int, layout: IntArray, device: str
) -> tuple[tuple[str, FloatArray], ...]:
    """Train one network, and return its weights by name."""
    if device != "cuda" or not is_cuda_available():  # a worker of a cluster may have no GPU
        device = "cpu"
    network = train_stack([run], class_count, layout, device)
    return tuple((name, values[0].cpu().numpy().copy()) for name, values in network.get_weights().items())


def train_stack(runs: Sequence[TrainingRun], class_count: int, layout: IntArray, device: str) -> Network:
    """Train `runs` together with Adam and balanced class weights."""
    with isolate_torch_state():
        network = _initialize_stack(runs, class_count, layout, device)
        batches = _BatchSource(runs, network, class_count, device)
        _optimize_weights(network, runs, batches)
        _estimate_batch_statistics(network, runs, batches)
    network.eval()
    return network


def predict_with_stack(network: Network, inputs: Sequence[FloatArray]) -> list[FloatArray]:
    """Predict the probabilities of each model for its own scaled sequences."""
    batch_size = max(_INFERENCE_BATCH_SIZE // len(inputs), BATCH_SIZE)
    with isolate_torch_state(), torch.no_grad():
        sequences, array_ids = _stack_distinct_arrays(inputs, next(network.parameters()).device)
        logits = torch.cat([network(batch[array_ids]) for batch in sequences.split(batch_size, dim=1)], dim=1)
        probabilities = logits.softmax(dim=-1).double().cpu().numpy()
    return [padded[: len(X)] for padded, X in zip(probabilities, inputs, strict=True)]


def restore_network(
    hyperparameters: Hyperparameters,
    feature_count: int,
    layout: IntArray,
    class_count: int,
    weights: Iterable[tuple[str, FloatArray]],
) -> Callable[[FloatArray], FloatArray]:
    """Rebuild a trained network on the CPU, as a function from scaled sequences to probabilities."""
    arrays = dict(weights)
    # This keeps a small damaged file from allocating a large network.
    min_weight_count = hyperparameters.units[0] * max(feature_count, len(layout))
    check_stored_value(sum(array.size for array in arrays.values()) >= min_weight_count, "weights")
    with isolate_torch_state():
        network = Network(hyperparameters, feature_count, layout, class_count).eval()
    for name, tensor in network.get_weights().items():
        check_stored_array(arrays[name], tuple(tensor.shape), "weights", np.float32)
        network.assign_stack({name: torch.tensor(arrays[name][None])})
    return lambda X: predict_with_stack(network, [X])[0]


def estimate_run_bytes(hyperparameters: Hyperparameters, X: FloatArray, class_count: int, layout: IntArray) -> int:
    """Estimate an upper bound on the device memory of one run of a stack that is trained and tested within `X`."""
    _, step_count, feature_count = X.shape
    with isolate_torch_state():
        network = Network(hyperparameters, feature_count, layout, class_count)
    weight_count = sum(parameter.numel() for parameter in network.parameters())
    value_count = _VALUES_PER_WEIGHT * weight_count + BATCH_SIZE * network.estimate_activations(step_count) + X.size
    return int(value_count * torch.float32.itemsize)


def _initialize_stack(runs: Sequence[TrainingRun], class_count: int, layout: IntArray, device: str) -> Network:
    weights_by_seed = {}
    for seed in dict.fromkeys(run.seed for run in runs):
        torch.default_generator.manual_seed(seed)
        network = Network(runs[0].hyperparameters, runs[0].X.shape[2], layout, class_count)
        weights_by_seed[seed] = network.to(device).get_weights()
    for name in network.get_weights():
        network.assign_stack({name: torch.stack([weights_by_seed[run.seed][name] for run in runs])})
    return network


def _stack_distinct_arrays(arrays: Sequence[FloatArray], device: torch.device | str) -> tuple[Tensor, Tensor]:
    """Pad the distinct objects among `arrays` to one length. Return them stacked, and the index of each of `arrays`."""
    distinct_arrays = {id(array): array for array in arrays}
    stacked = torch.zeros(len(distinct_arrays), max(map(len, arrays)), *arrays[0].shape[1:], device=device)
    for padded, array in zip(stacked, distinct_arrays.values(), strict=True):
        padded[: len(array)] = torch.tensor(array)
    indices_by_id = {array_id: index for index, array_id in enumerate(distinct_arrays)}
    return stacked, torch.tensor([indices_by_id[id(array)] for array in arrays], device=device)


def _iterate_run_batches(run: TrainingRun, stream: int) -> Iterator[IntArray]:
    """Split a random permutation of the trial indices into batches of nearly equal size, epoch after epoch."""
    rng = np.random.default_rng([run.seed, stream])
    while True:
        yield from np.array_split(rng.permutation(len(run.y)), max(run.batch_count, 1))


class _BatchSource:
    """The training data of a stack, and the trial indices and the dropout noise of its current batch."""

    def __init__(self, runs: Sequence[TrainingRun], network: Network, class_count: int, device: str) -> None:
        self._runs = runs
        self._sequences, self._array_ids = _stack_distinct_arrays([run.X for run in runs], device)
        # A row has the weight of its trial in the column of its class, and 0 in the others.
        weighted_labels = [np.eye(class_count)[run.y] / np.bincount(run.y)[run.y, None] for run in runs]
        self._weighted_labels, self._model_ids = _stack_distinct_arrays(weighted_labels, device)
        self._dropout_rates = torch.tensor([run.hyperparameters.dropout for run in runs], device=device)
        self._seeds, seed_ids = np.unique([run.seed for run in runs], return_inverse=True)
        self._seed_ids = torch.tensor(seed_ids, device=device)
        batch_size = max(math.ceil(len(run.y) / max(run.batch_count, 1)) for run in runs)
        noise_shape = (len(self._seeds), batch_size, network.count_dropout_activations(runs[0].X.shape[1]))
        self._noise = torch.empty(noise_shape, dtype=NOISE_DTYPE, device=device)
        self._trial_indices = torch.empty((len(runs), batch_size), dtype=torch.int64, device=device)

    def iterate_batches(self, stream: int, batch_count: int) -> Iterator[int]:
        """Make each of `batch_count` batches of the random `stream` the current one, and yield its index."""
        iterators = [_iterate_run_batches(run, stream) for run in self._runs]
        generators = [np.random.SFC64([seed, stream]) for seed in self._seeds]
        for batch_index in range(batch_count):
            trial_indices = np.full(self._trial_indices.shape, _PADDING_INDEX)
            for row, indices in zip(trial_indices, map(next, iterators), strict=True):
                row[: len(indices)] = indices
            noise = np.stack([self._draw_noise(generator) for generator in generators])
            self._trial_indices.copy_(torch.from_numpy(trial_indices))
            self._noise.copy_(torch.from_numpy(noise))
            yield batch_index

    def gather_batch(self) -> tuple[Tensor, Tensor, TrainingBatch]:
        """Gather the sequences, the weighted labels and the layer state of the current batch."""
        trial_mask = (self._trial_indices != _PADDING_INDEX).float()
        sequences = self._sequences[self._array_ids[:, None], self._trial_indices]
        weighted_labels = self._weighted_labels[self._model_ids[:, None], self._trial_indices] * trial_mask[..., None]
        return sequences, weighted_labels, TrainingBatch(trial_mask, self._dropout_rates, self._noise[self._seed_ids])

    def _draw_noise(self, generator: np.random.BitGenerator) -> IntArray:
        """Draw the noise of a full batch, so that the generator advances equally in any stack, and trim it."""
        _, batch_size, column_count = self._noise.shape
        raw_bits = np.asarray(generator.random_raw(BATCH_SIZE * column_count * NOISE_DTYPE.itemsize // 8))
        return raw_bits.view(np.int16).reshape(BATCH_SIZE, column_count)[:batch_size]


class _StackedAdam:
    """Adam with a penalty and a last update for each model, on one matrix that has a row of weights for each.

    The penalty is that of Keras: `l2` times the sum of the squared input weights.
    """

    def __init__(self, network: Network, runs: Sequence[TrainingRun]) -> None:
        parameters = dict(network.named_parameters())
        self._weights = torch.cat([parameter.detach().flatten(1) for parameter in parameters.values()], dim=1)
        self._weight_decay = torch.zeros_like(self._weights)
        penalties = self._weights.new_tensor([[run.hyperparameters.l2] for run in runs])
        sizes = [parameter[0].numel() for parameter in parameters.values()]
        blocks = zip(self._weights.split(sizes, dim=1), self._weight_decay.split(sizes, dim=1), strict=True)
        for (name, parameter), (weights, weight_decay) in zip(parameters.items(), blocks, strict=True):
            network.assign_stack({name: weights.view(parameter.shape)})
            if "weight_ih" in name and parameter[0].ndim > 1:
                weight_decay.copy_(2 * penalties)
        self._parameters = list(network.parameters())
        self._first_moment = torch.zeros_like(self._weights)
        self._second_moment = torch.zeros_like(self._weights)
        self._update_counts = torch.tensor([[run.update_count] for run in runs], device=self._weights.device)
        self._update_number = self._weights.new_zeros((), dtype=torch.float64)

    def update_weights(self, loss: Tensor) -> None:
        """Descend on `loss`, the sum over the models. The learning rate of a model that has stopped is 0."""
        gradient = torch.cat([part.flatten(1) for part in torch.autograd.grad(loss, self._parameters)], dim=1)
        gradient.addcmul_(self._weight_decay, self._weights)
        self._first_moment.lerp_(gradient, 1 - _FIRST_MOMENT_DECAY)
        self._second_moment.lerp_(gradient.square_(), 1 - _SECOND_MOMENT_DECAY)
        self._update_number += 1
        first_correction = 1 - _FIRST_MOMENT_DECAY**self._update_number
        second_correction = (1 - _SECOND_MOMENT_DECAY**self._update_number).sqrt()
        learning_rates = _LEARNING_RATE * (self._update_number <= self._update_counts)
        denominator = torch.sqrt(self._second_moment, out=gradient).add_(_ADAM_EPSILON * second_correction)
        direction = torch.div(self._first_moment, denominator, out=gradient)
        self._weights.addcmul_(direction, learning_rates * (second_correction / first_correction), value=-1)


def _optimize_weights(network: Network, runs: Sequence[TrainingRun], batches: _BatchSource) -> None:
    optimizer = _StackedAdam(network, runs)
    for _ in batches.iterate_batches(_UPDATE_STREAM, max(run.update_count for run in runs)):
        sequences, weighted_labels, batch = batches.gather_batch()
        log_probabilities = network(sequences, batch).log_softmax(dim=-1)
        losses = -(weighted_labels * log_probabilities).sum(dim=(1, 2)) / weighted_labels.sum(dim=(1, 2))
        optimizer.update_weights(losses.sum())


@torch.no_grad()  # type: ignore[untyped-decorator]  # mypy does not read PyTorch
def _estimate_batch_statistics(network: Network, runs: Sequence[TrainingRun], batches: _BatchSource) -> None:
    """Average the statistics of batch normalization over one epoch with the final weights.

    A moving average during training would lag behind the weights, most of all after a short training.
    """
    for batch_index in batches.iterate_batches(_STATISTICS_STREAM, max(run.batch_count for run in runs)):
        sequences, _, batch = batches.gather_batch()
        batch.momentum = sequences.new_tensor([(batch_index < run.batch_count) / (batch_index + 1) for run in runs])
        network(sequences, batch)
