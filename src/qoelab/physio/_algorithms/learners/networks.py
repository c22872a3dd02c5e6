"""The three network architectures of Bègue, Labiod and Mellouk (2023), in PyTorch.

A network is built with the weights of one model, and can be called once `Network.assign_stack` has given it those of a
stack. The attribute names of the layers are the keys of the weights in a model file. Input weights have ``weight_ih``
in their name, as those of `torch.nn.LSTM` do, which selects them for the L2 penalty.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from qoelab.core.arrays import IntArray
from qoelab.physio._algorithms.learners.hyperparameters import Hyperparameters
from qoelab.physio._algorithms.learners.layers import (
    GATE_COUNT,
    TrainingBatch,
    apply_batch_norm,
    apply_bidirectional_lstm,
    apply_dropout,
    apply_encoder_layer,
    apply_linear,
    compute_affine,
    compute_lstm_states,
)

_DENSE_UNITS = 128
_DENSE_DROPOUT = 0.3

_ATTENTION_HEAD_COUNT = 4
_ENCODER_LAYER_COUNT = 2
_MAX_POSITION_TIMESCALE = 1000

#: The number of adjacent electrodes that a gate of the ConvLSTM convolves.
_KERNEL_SIZE = 3

#: An upper bound on the values that a layer holds during an update, for each of its units, trials and steps.
_ACTIVATIONS_PER_UNIT = 28


class _BiLSTM(nn.Module):  # type: ignore[misc]  # mypy does not read PyTorch
    """Two bidirectional LSTM layers. The output is the final state of both directions."""

    def __init__(self, feature_count: int, units: tuple[int, ...]) -> None:
        super().__init__()
        first_units, second_units = units
        self.first = nn.LSTM(feature_count, first_units, batch_first=True, bidirectional=True)
        self.second = nn.LSTM(2 * first_units, second_units, batch_first=True, bidirectional=True)
        self.between = nn.ModuleList([nn.BatchNorm1d(2 * first_units)])
        self.output_size = 2 * second_units
        self.dropout_units_per_step = 2 * first_units
        for layer in (self.first, self.second):
            for name, bias in layer.named_parameters():
                if name.startswith("bias_ih"):
                    _, forget_bias, _, _ = bias.chunk(GATE_COUNT)
                    nn.init.ones_(forget_bias)  # the default of Keras, which the paper used

    def forward(self, inputs: Tensor, batch: TrainingBatch | None) -> Tensor:
        first_states = apply_bidirectional_lstm(self.first, inputs)
        normalized_states = apply_dropout(apply_batch_norm(self.between[0], first_states, batch), batch)
        forward_states, reverse_states = apply_bidirectional_lstm(self.second, normalized_states).chunk(2, dim=-1)
        return torch.cat([forward_states[:, :, -1], reverse_states[:, :, 0]], dim=-1)

    def estimate_step_activations(self, step_count: int) -> int:
        unit_count = 2 * (self.first.hidden_size + self.second.hidden_size)
        return int(_ACTIVATIONS_PER_UNIT * unit_count + 4 * self.first.input_size)


class _Transformer(nn.Module):  # type: ignore[misc]  # mypy does not read PyTorch
    """A linear embedding with a sinusoidal position encoding, two encoder layers, and the mean over time."""

    dropout_units_per_step = 0

    def __init__(self, feature_count: int, width: int) -> None:
        super().__init__()
        self.output_size = width
        self.weight_ih = nn.Linear(feature_count, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, _ATTENTION_HEAD_COUNT, 2 * width, dropout=0.0, batch_first=True)
            for _ in range(_ENCODER_LAYER_COUNT)
        )

    def forward(self, inputs: Tensor, batch: TrainingBatch | None) -> Tensor:
        frequencies = _MAX_POSITION_TIMESCALE ** -torch.linspace(0, 1, self.output_size // 2, device=inputs.device)
        angles = torch.arange(inputs.shape[2], device=inputs.device)[:, None] * frequencies
        states = apply_linear(self.weight_ih, inputs) + torch.cat([angles.sin(), angles.cos()], dim=1)
        for layer in self.layers:
            states = apply_encoder_layer(layer, states)
        return states.mean(dim=2)

    def estimate_step_activations(self, step_count: int) -> int:
        attention_count = 3 * _ATTENTION_HEAD_COUNT * step_count  # the scores, their softmax and its gradient
        layer_count = _ACTIVATIONS_PER_UNIT * self.output_size + attention_count
        return int(_ENCODER_LAYER_COUNT * layer_count + self.weight_ih.in_features)


class _ConvLSTM(nn.Module):  # type: ignore[misc]  # mypy does not read PyTorch
    """An LSTM whose gates are convolutions over adjacent electrodes, with the bands as input planes.

    Its weights have the gates in the order input, forget, output and cell.
    """

    dropout_units_per_step = 0

    def __init__(self, layout: IntArray, filter_count: int) -> None:
        super().__init__()
        electrode_count, plane_count = layout.shape
        self.register_buffer("layout", torch.tensor(layout), persistent=False)
        self.output_size = filter_count * electrode_count
        self.weight_ih = nn.Linear(_KERNEL_SIZE * plane_count, GATE_COUNT * filter_count)
        self.recurrent = nn.Linear(_KERNEL_SIZE * filter_count, GATE_COUNT * filter_count, bias=False)
        with torch.no_grad():  # initial time constants from 2 to 21 windows let it learn an order of windows sooner
            input_bias, forget_bias, _, _ = self.weight_ih.bias.chunk(GATE_COUNT)
            forget_bias.copy_(torch.linspace(1, 20, filter_count).log())
            input_bias.copy_(-forget_bias / 2)

    def forward(self, inputs: Tensor, batch: TrainingBatch | None) -> Tensor:
        planes = _concatenate_neighbours(inputs.transpose(1, 2)[..., self.layout])
        input_gates = compute_affine(planes, _reorder_gates(self.weight_ih.weight), _reorder_gates(self.weight_ih.bias))
        recurrent_weights = _reorder_gates(self.recurrent.weight)
        states = compute_lstm_states(
            input_gates.transpose(0, 1), lambda state: compute_affine(_concatenate_neighbours(state), recurrent_weights)
        )
        return states[-1].flatten(2)

    def estimate_step_activations(self, step_count: int) -> int:
        return int(_ACTIVATIONS_PER_UNIT * self.output_size + 2 * _KERNEL_SIZE * self.layout.numel())


def _concatenate_neighbours(planes: Tensor) -> Tensor:
    """Concatenate the planes of each electrode and its two neighbours, so that a linear layer is a convolution."""
    padded = nn.functional.pad(planes, (0, 0, 1, 1))
    return torch.cat([padded[..., :-2, :], planes, padded[..., 2:, :]], dim=-1)


def _reorder_gates(weights: Tensor) -> Tensor:
    """Convert the gate order of the ConvLSTM to that of `compute_lstm_states`."""
    input_gate, forget_gate, output_gate, candidate = weights.chunk(GATE_COUNT, dim=1)
    return torch.cat([input_gate, forget_gate, candidate, output_gate], dim=1)


class Network(nn.ModuleDict):  # type: ignore[misc]  # mypy does not read PyTorch
    """An encoder and a dense head, from sequences by model, trial, step and feature to class logits."""

    def __init__(
        self, hyperparameters: Hyperparameters, feature_count: int, layout: IntArray, class_count: int
    ) -> None:
        encoder: nn.Module
        if hyperparameters.kind == "bilstm":
            encoder = _BiLSTM(feature_count, hyperparameters.units)
        elif hyperparameters.kind == "transformer":
            encoder = _Transformer(feature_count, hyperparameters.units[0])
        else:
            encoder = _ConvLSTM(layout, hyperparameters.units[0])
        normalization = nn.BatchNorm1d(encoder.output_size)
        dense = nn.Linear(encoder.output_size, _DENSE_UNITS)
        output = nn.Linear(_DENSE_UNITS, class_count)
        super().__init__({"0": encoder, "1": normalization, "3": dense, "6": output})  # the keys in a model file

    def forward(self, inputs: Tensor, batch: TrainingBatch | None = None) -> Tensor:
        encoder, normalization, dense, output = self.values()
        encoded = apply_dropout(apply_batch_norm(normalization, encoder(inputs, batch), batch), batch)
        hidden = apply_dropout(apply_linear(dense, encoded).relu(), batch, _DENSE_DROPOUT)
        return apply_linear(output, hidden)

    def get_weights(self) -> dict[str, Tensor]:
        """Return the parameters and the statistics of batch normalization, by their names in a model file."""
        return {name: tensor for name, tensor in self.state_dict().items() if tensor.is_floating_point()}

    def assign_stack(self, weights: Mapping[str, Tensor]) -> None:
        """Replace the named weights by tensors with the model as a further first axis, without copying those."""
        for name, tensor in weights.items():
            layer_name, _, attribute = name.rpartition(".")
            layer = self.get_submodule(layer_name)
            is_parameter = isinstance(getattr(layer, attribute), nn.Parameter)
            setattr(layer, attribute, nn.Parameter(tensor) if is_parameter else tensor)

    def count_dropout_activations(self, step_count: int) -> int:
        """Count the activations of one trial that are subject to dropout."""
        encoder = self["0"]
        return int(step_count * encoder.dropout_units_per_step + encoder.output_size + _DENSE_UNITS)

    def estimate_activations(self, step_count: int) -> int:
        """Estimate an upper bound on the values that an update holds for one trial."""
        return int(step_count * self["0"].estimate_step_activations(step_count) + _ACTIVATIONS_PER_UNIT * _DENSE_UNITS)
