"""SIMD kernels for the encoding and the smooth members of a model, with one row in each lane.

Every matrix has the rows of the table along its second axis, and their number is a multiple of 32. Kernels
copy a group of rows to a buffer, where they are aligned and stay in the first-level cache.
"""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import inline_kernel, kernel
from qoelab.predict._kernels.vectors import (
    Vector,
    clip_vector,
    compute_abs,
    compute_log,
    compute_minimum,
    compute_negative_exp2,
    compute_sqrt,
    load_vector,
    round_to_single,
    select_if_greater,
    store_vector,
)

#: Eight registers of AVX2, for the accumulators of a sum.
_SUM_WIDTH = 32
#: Fewer registers, for a function with many temporary values.
_FUNCTION_WIDTH = 8
_MAX_EXPONENT = 1000.0
_LOG2_E = math.log2(math.e)
#: It exceeds the difference between `compute_log` and NumPy's logarithm, in SDs of an encoded column.
_LOG_TOLERANCE = 1e-14
#: The slots of the pipeline in `evaluate_kernel_expansion`. It is a power of two, so that a mask selects one.
_SLOT_COUNT = 4
PIPELINE_DELAY = 2


@kernel
def encode_numbers(
    X: FloatArray, indices: IntArray, warps: FloatArray, max_distance: float, Z: FloatArray, variance: FloatArray
) -> None:
    """Write warped columns to `Z`, and add the variance of their extrapolation.

    Each row of `indices` has a feature and its column. Each row of `warps` has the pivot, width, mean and SD, the two
    ends of the encoded range, and the sensitivity. The variance becomes NaN where rounding to single precision
    depends on the last bits of the logarithm.
    """
    row_count = variance.size
    for index in range(len(indices)):
        source, column = indices[index]
        pivot, width, mean, sd, low, high, sensitivity = warps[index]
        for row in range(0, row_count, _FUNCTION_WIDTH):
            warped = load_vector(X, source * row_count + row, _FUNCTION_WIDTH) - pivot
            if width:
                magnitude = compute_log(compute_abs(warped) / width + 1)
                warped = select_if_greater(0.0, warped, 0 - magnitude, magnitude)
            unclipped = (warped - mean) / sd
            z = clip_vector(unclipped, low, high)
            store_vector(Z, column * row_count + row, round_to_single(z))
            distance = compute_minimum(compute_abs(unclipped - z), max_distance)
            total = load_vector(variance, row, _FUNCTION_WIDTH) + sensitivity * distance * distance
            if width:
                upper = round_to_single(z + _LOG_TOLERANCE)
                total = select_if_greater(upper, round_to_single(z - _LOG_TOLERANCE), np.nan, total)
            store_vector(variance, row, total)


@inline_kernel
def _copy_rows(Z: FloatArray, start: int, points: FloatArray) -> None:
    for column in range(Z.shape[0]):
        store_vector(points, column * _SUM_WIDTH, load_vector(Z, column * Z.shape[1] + start, _SUM_WIDTH))


@inline_kernel
def _compute_affine_sum(points: FloatArray, weights: FloatArray, index: int, initial: Vector) -> Vector:
    """Add the products of `points` with the row `index` of `weights`, whose last element is a constant."""
    column_count = weights.shape[1] - 1
    total = initial + weights[index, column_count]
    for column in range(column_count):
        total = total + load_vector(points, column * _SUM_WIDTH, _SUM_WIDTH) * weights[index, column]
    return total


@kernel
def evaluate_kernel_expansion(
    Z: FloatArray, stretch: FloatArray, centers: FloatArray, polynomials: FloatArray, is_gaussian: bool
) -> FloatArray:
    """Sum ``polynomial(r) * 2 ** -r`` over the centers, where r is the distance, or its square if `is_gaussian`.

    A row of `centers` is -2 times `stretch` times the stretched center, followed by the squared norm of that center. A
    row of `polynomials` has three coefficients, lowest power first.

    The distance, its root and its exponential use different units of the processor, so each step computes them for
    three successive centers. `polynomials` is therefore delayed by `PIPELINE_DELAY` rows of zeros.
    """
    # With a constant in each call, the inlined loops have no branch.
    if is_gaussian:
        return _sum_kernels(Z, stretch, centers, polynomials, True)
    return _sum_kernels(Z, stretch, centers, polynomials, False)


@inline_kernel
def _sum_kernels(
    Z: FloatArray, stretch: FloatArray, centers: FloatArray, polynomials: FloatArray, is_gaussian: bool
) -> FloatArray:
    sums = np.zeros(Z.shape[1])
    points = np.empty((Z.shape[0], _SUM_WIDTH))
    norms = np.empty(_SUM_WIDTH)
    slots = np.zeros((_SLOT_COUNT, _SUM_WIDTH))
    for start in range(0, sums.size, _SUM_WIDTH):
        _copy_rows(Z, start, points)
        norms[:] = 0
        for column in range(Z.shape[0]):
            coordinates = load_vector(points, column * _SUM_WIDTH, _SUM_WIDTH) * stretch[column]
            store_vector(norms, 0, load_vector(norms, 0, _SUM_WIDTH) + coordinates * coordinates)
        for step in range(len(centers)):
            squared_distances = _compute_affine_sum(points, centers, step, load_vector(norms, 0, _SUM_WIDTH))
            store_vector(slots, _get_slot_offset(step), squared_distances)
            constant = polynomials[step, 0]
            linear = polynomials[step, 1]
            quadratic = polynomials[step, 2]
            for lane in range(0, _SUM_WIDTH, _FUNCTION_WIDTH):
                offset = _get_slot_offset(step - 1) + lane
                squares = load_vector(slots, offset, _FUNCTION_WIDTH)
                if is_gaussian:
                    store_vector(slots, offset, compute_minimum(squares, _MAX_EXPONENT))
                else:
                    store_vector(slots, offset, compute_sqrt(compute_minimum(compute_abs(squares), _MAX_EXPONENT**2)))
                distances = load_vector(slots, _get_slot_offset(step - PIPELINE_DELAY) + lane, _FUNCTION_WIDTH)
                terms = compute_negative_exp2(distances)
                if is_gaussian:
                    terms = terms * constant
                else:
                    terms = terms * ((distances * quadratic + linear) * distances + constant)
                store_vector(sums, start + lane, load_vector(sums, start + lane, _FUNCTION_WIDTH) + terms)
    return sums


@inline_kernel
def _get_slot_offset(step: int) -> int:
    return (step & (_SLOT_COUNT - 1)) * _SUM_WIDTH


@kernel
def evaluate_network(Z: FloatArray, layer: FloatArray, outer: FloatArray, reach: float) -> FloatArray:
    """Evaluate a tanh network that saturates at `reach`, unless that is 0.

    `layer` has a row for each hidden unit and a last one for the linear term. Each row ends with its bias.
    """
    outputs = np.empty(Z.shape[1])
    points = np.empty((Z.shape[0], _SUM_WIDTH))
    zeros = load_vector(np.zeros(_SUM_WIDTH), 0, _SUM_WIDTH)
    for start in range(0, outputs.size, _SUM_WIDTH):
        _copy_rows(Z, start, points)
        total = _compute_affine_sum(points, layer, outer.size, zeros)
        for unit in range(outer.size):
            total = total + _compute_tanh(_compute_affine_sum(points, layer, unit, zeros)) * outer[unit]
        store_vector(outputs, start, _compute_tanh(total / reach) * reach if reach else total)
    return outputs


@inline_kernel
def _compute_tanh(x: Vector) -> Vector:
    return 2 / (1 + compute_negative_exp2(clip_vector(x * (2 * _LOG2_E), -_MAX_EXPONENT, _MAX_EXPONENT))) - 1
