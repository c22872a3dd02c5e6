"""The layers of a stack: networks of one shape that are computed together.

Every weight and activation has the model as its first axis. PyTorch's modules only initialize and name the weights, and
the functions here apply them. No value passes from one model to another, nor from a padding trial to a real one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

#: The input, forget, cell and output gates, in PyTorch's order for `torch.nn.LSTM`.
GATE_COUNT = 4

#: The random bits that decide the dropout of one activation.
NOISE_DTYPE = torch.int16


@dataclass(eq=False)
class TrainingBatch:
    """The state that layers need only in training. They take None in its place for inference."""

    trial_mask: Tensor  #: by model and trial; 0 for padding
    dropout_rates: Tensor  #: by model
    noise: Tensor  #: uniform `NOISE_DTYPE` by model, trial and activation; each dropout layer consumes its columns
    momentum: Tensor | None = None  #: by model, the weight of this batch in the statistics of batch normalization


def apply_linear(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """Apply a dense layer to the last axis."""
    return compute_affine(inputs, layer.weight, layer.bias)


def apply_dropout(inputs: Tensor, batch: TrainingBatch | None, rate: float | None = None) -> Tensor:
    """Drop activations at `rate`, which defaults to each model's own."""
    if batch is None:
        return inputs
    column_count = math.prod(inputs.shape[2:])
    noise = batch.noise[..., :column_count]
    batch.noise = batch.noise[..., column_count:]
    rates = batch.dropout_rates[:, None, None] if rate is None else rate
    limits = torch.iinfo(NOISE_DTYPE)
    factors = noise.to(inputs.dtype).ge_(limits.min + rates * 2**limits.bits).mul_(1 / (1 - rates))
    return inputs * factors.view(inputs.shape)


def apply_batch_norm(layer: nn.BatchNorm1d, inputs: Tensor, batch: TrainingBatch | None) -> Tensor:
    """Normalize the last axis over the trials that are not padding, and over their steps if there are any."""
    rows = inputs.flatten(1, -2)
    if batch is None:
        centered = rows - layer.running_mean[:, None]
        variance = layer.running_var[:, None]
    else:
        row_mask = batch.trial_mask[..., None].expand(-1, -1, math.prod(inputs.shape[2:-1])).flatten(1)[:, None]
        row_count = row_mask.sum(dim=2, keepdim=True)
        row_weights = row_mask / row_count
        mean = torch.bmm(row_weights, rows)
        centered = rows - mean
        variance = torch.bmm(row_weights, centered * centered)
        if batch.momentum is not None:
            unbiased_variance = variance * row_count / (row_count - 1).clamp(min=1)
            layer.running_mean.lerp_(mean[:, 0], batch.momentum[:, None])
            layer.running_var.lerp_(unbiased_variance[:, 0], batch.momentum[:, None])
    scale = layer.weight[:, None] * (variance + layer.eps).rsqrt()
    return torch.addcmul(layer.bias[:, None], centered, scale).view(inputs.shape)


def apply_encoder_layer(layer: nn.TransformerEncoderLayer, inputs: Tensor) -> Tensor:
    """Apply self-attention and a feed-forward block to `inputs` by model, trial, step and feature."""
    attended = _apply_layer_norm(layer.norm1, inputs + _apply_self_attention(layer.self_attn, inputs))
    feed_forward = apply_linear(layer.linear2, apply_linear(layer.linear1, attended).relu())
    return _apply_layer_norm(layer.norm2, attended + feed_forward)


def apply_bidirectional_lstm(layer: nn.LSTM, inputs: Tensor) -> Tensor:
    """Compute the states by model, trial, step and unit. The units of the forward direction come first."""
    model_count, trial_count, _, _ = inputs.shape
    if model_count == 1 and inputs.is_cpu:  # PyTorch's fused kernel is faster, but takes the weights of one model
        weights = [weight.squeeze(0) for weight in layer.parameters()]
        initial_state = inputs.new_zeros(2, trial_count, layer.hidden_size)
        states, _, _ = torch.lstm(
            inputs.squeeze(0), (initial_state, initial_state), weights, True, 1, 0.0, layer.training, True, True
        )
        return states[None]

    def join_directions(name: str) -> Tensor:
        return torch.cat([getattr(layer, f"{name}_l0"), getattr(layer, f"{name}_l0_reverse")])

    # The reverse direction is a further model, which reads the steps backwards.
    bias = join_directions("bias_ih") + join_directions("bias_hh")
    input_gates = compute_affine(torch.cat([inputs, inputs.flip(2)]), join_directions("weight_ih"), bias)
    recurrent_weights = join_directions("weight_hh").mT
    states = compute_lstm_states(input_gates.movedim(2, 0), lambda state: torch.bmm(state, recurrent_weights))
    forward_states, reverse_states = torch.stack(states, dim=2).chunk(2)
    return torch.cat([forward_states, reverse_states.flip(2)], dim=-1)


def compute_lstm_states(input_gates: Tensor, compute_hidden_gates: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Compute the hidden state after each step. The first axis of `input_gates` is the step, the last the gates."""
    state_shape = (*input_gates.shape[1:-1], input_gates.shape[-1] // GATE_COUNT)
    hidden_state = input_gates.new_zeros(state_shape)
    cell_state = hidden_state.flatten(0, -2)
    states = []
    for step_gates in input_gates.flatten(1, -2).contiguous().unbind():
        hidden_gates = compute_hidden_gates(hidden_state).flatten(0, -2)
        hidden_rows, cell_state = _apply_lstm_cell(step_gates, hidden_gates, cell_state)
        hidden_state = hidden_rows.view(state_shape)
        states.append(hidden_state)
    return states


def _apply_lstm_cell(input_gates: Tensor, hidden_gates: Tensor, cell_state: Tensor) -> tuple[Tensor, Tensor]:
    if not input_gates.is_cpu:  # the kernel of `torch.nn.LSTMCell`, which exists only for CUDA
        hidden_state, cell_state, _ = torch.ops.aten._thnn_fused_lstm_cell(input_gates, hidden_gates, cell_state)
        return hidden_state, cell_state
    input_gate, forget_gate, candidate, output_gate = (input_gates + hidden_gates).chunk(GATE_COUNT, dim=1)
    cell_state = torch.addcmul(forget_gate.sigmoid() * cell_state, input_gate.sigmoid(), candidate.tanh())
    return output_gate.sigmoid() * cell_state.tanh(), cell_state


def compute_affine(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Multiply the last axis of each model's `inputs` by its `weight`, and add its `bias`."""
    rows = inputs.flatten(1, -2)
    outputs = torch.bmm(rows, weight.mT) if bias is None else torch.baddbmm(bias[:, None], rows, weight.mT)
    return outputs.unflatten(1, inputs.shape[1:-1])


def _apply_layer_norm(layer: nn.LayerNorm, inputs: Tensor) -> Tensor:
    normalized = nn.functional.layer_norm(inputs, layer.normalized_shape, eps=layer.eps)
    return torch.addcmul(layer.bias[:, None, None], normalized, layer.weight[:, None, None])


def _apply_self_attention(layer: nn.MultiheadAttention, inputs: Tensor) -> Tensor:
    """Attend over the steps with plain matrix products, as the fused GPU kernels have nondeterministic gradients."""
    projected = compute_affine(inputs, layer.in_proj_weight, layer.in_proj_bias)
    heads = projected.unflatten(-1, (-1, layer.head_dim)).transpose(2, 3)
    queries, keys, values = heads.chunk(3, dim=2)
    attention = (queries * layer.head_dim**-0.5 @ keys.mT).softmax(dim=-1)
    return apply_linear(layer.out_proj, (attention @ values).transpose(2, 3).flatten(3))
