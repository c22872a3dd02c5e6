"""The nodes of `Encoder.transform_with_variance`."""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from qoelab.core.arrays import FloatArray
from qoelab.predict._algorithms.learners.encoder import (
    MAX_EXTRAPOLATION_DISTANCE,
    MIN_IMPUTED_MAGNITUDE,
    EncodedColumn,
    Encoder,
    Warp,
    group_columns,
)
from qoelab.predict._storage.graph import Tensor


@dataclass(frozen=True)
class EncodedRows:
    """A block of rows before and after encoding."""

    encoder: Encoder
    X: Tensor
    Z: Tensor
    input_variance: Tensor  #: a column


def build_encoding(encoder: Encoder, sensitivity: FloatArray, X: Tensor) -> EncodedRows:
    """Encode the feature matrix `X`."""
    graph = X.graph
    groups = group_columns(encoder.columns)
    encoded = [_encode_group(group, X.take([group[0].source], axis=1)) for group in groups]
    Z = graph.concatenate_tensors([columns for columns, _ in encoded])
    unclipped = graph.concatenate_tensors([columns for _, columns in encoded])

    is_missing = Z.apply_operator("IsNaN")
    distances = is_missing.select_elements(0, abs(unclipped - Z)).apply_operator("Min", MAX_EXTRAPOLATION_DISTANCE)
    variance = (distances * distances) @ np.diag(sensitivity)[:, None]
    is_incomplete = is_missing.any(1, keepdims=False)

    def impute_incomplete_rows() -> list[Tensor]:
        rows = graph.add_node("Squeeze", is_incomplete.apply_operator("NonZero"), [0])
        imputed, imputation_variance = _impute_rows(encoder, sensitivity, Z.take(rows, axis=0))
        total_variance = variance.take(rows, axis=0) + imputation_variance
        indices = rows.insert_axis(1)
        return [
            Z.apply_operator("ScatterND", indices, imputed),
            variance.apply_operator("ScatterND", indices, total_variance),
        ]

    complete, input_variance = graph.add_branch(is_incomplete.any(0), impute_incomplete_rows, [Z, variance])
    return EncodedRows(encoder, X, complete.cast_elements(TensorProto.FLOAT).cast_elements(), input_variance)


def _encode_group(columns: list[EncodedColumn], x: Tensor) -> tuple[Tensor, Tensor]:
    """Build `columns` from their feature `x`, with and without clipping to the training range."""
    column = columns[0]
    is_missing = x.apply_operator("IsNaN")
    if column.level is not None:
        levels = np.array([column.level for column in columns])
        indicators = (
            x.apply_operator("Equal", levels).cast_elements() - [column.share for column in columns]
        ) * column.indicator_scale
        is_known = x.is_in(column.known) if column.known else x.apply_operator("GreaterOrEqual", 0)
        encoded = is_known.select_elements(indicators, np.nan)
    elif column.warp is not None:
        clipped = is_missing.select_elements(np.nan, x.clip(column.warp.low, column.warp.high))
        return _apply_warp(column.warp, clipped), _apply_warp(column.warp, x)
    else:
        encoded = is_missing.cast_elements() - column.share
    return encoded, encoded


def _apply_warp(warp: Warp, x: Tensor) -> Tensor:
    warped = x - warp.pivot
    if warp.width:
        magnitude = (abs(warped) / warp.width + 1).apply_operator("Log")
        warped = (warped < 0).select_elements(-magnitude, magnitude)
    return (warped - warp.mean) / warp.sd


def _impute_rows(encoder: Encoder, sensitivity: FloatArray, Z: Tensor) -> tuple[Tensor, Tensor]:
    """Fill in rows that each lack a value, and compute the variance that this adds.

    Every row gets as many columns as the row that lacks the most. The surplus ones are masked by an identity matrix.
    """
    graph = Z.graph
    is_missing = Z.apply_operator("IsNaN")
    is_unobserved = is_missing | graph.convert_operand(encoder.monotone_signs != 0)
    counts = is_unobserved.cast_elements().reduce_axes("ReduceSum", 1, keepdims=False)
    max_count = counts.reduce_axes("ReduceMax", 0).cast_elements(TensorProto.INT64)
    mask, columns = graph.add_multi_output_node("TopK", 2, is_unobserved.cast_elements(), max_count, axis=1)
    flat_indices = graph.add_node("Mul", columns.insert_axis(2), len(encoder.columns)).apply_operator(
        "Add", columns.insert_axis(1)
    )

    def gather_blocks(matrix: FloatArray, column_mask: Tensor) -> Tensor:
        blocks = graph.add_node("Gather", matrix.ravel(), flat_indices)
        return blocks * column_mask.insert_axis(1) * column_mask.insert_axis(2)

    def gather_columns(matrix: Tensor) -> Tensor:
        return graph.add_node("GatherElements", matrix, columns, axis=1)

    size = graph.add_node("Squeeze", max_count)
    positions = graph.add_node("Range", 0, size, 1)
    identity = positions.insert_axis(1).apply_operator("Equal", positions).cast_elements()
    blocks = gather_blocks(encoder.precision, mask) + identity * (-mask + 1).insert_axis(1)
    covariance = _invert_matrices(blocks, identity, size)

    cross_terms = gather_columns(is_unobserved.select_elements(0, Z) @ encoder.precision)
    expectations = -(covariance * cross_terms.insert_axis(1)).reduce_axes("ReduceSum", 2, keepdims=False)
    expectations = (abs(expectations) < MIN_IMPUTED_MAGNITUDE).select_elements(0, expectations)
    imputed = is_missing.select_elements(graph.add_node("ScatterElements", Z, columns, expectations, axis=1), Z)
    products = covariance * gather_blocks(sensitivity, gather_columns(is_missing.cast_elements()))
    return imputed, products.reduce_axes("ReduceSum", 1, 2, keepdims=False).insert_axis(1)


def _invert_matrices(matrices: Tensor, identity: Tensor, size: Tensor) -> Tensor:
    """Invert a stack of positive definite matrices with the sweep operator, since ONNX has no inverse."""

    def sweep_pivot(index: Tensor, state: Tensor) -> Tensor:
        pivot_rows = state.take(index, axis=1)
        pivots = pivot_rows.take(index, axis=1).insert_axis(1)
        vectors = pivot_rows - identity.take(index, axis=0)
        return state - (vectors / pivots).insert_axis(2) * vectors.insert_axis(1)

    # A rank-one update leaves its pivot 2 above the swept value, and sweeping every pivot gives the negative inverse.
    return identity * 2 - matrices.graph.add_fold(size, matrices, sweep_pivot)
