"""The DCT-based video quality metric of Xiao (2000), for one frame."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.core.execution.jit import vector_kernel
from qoelab.video._kernels.scratch import allocate_rows

_COSINES = np.cos(np.pi * np.outer(np.arange(8), 2 * np.arange(8) + 1) / 16) / 2
_COSINES[0] /= math.sqrt(2)
_DCT_BASIS = _COSINES.astype(np.float32)

#: The default intra quantizer matrix of MPEG-2, which Xiao uses as the contrast sensitivity thresholds.
CONTRAST_THRESHOLDS = np.array(
    [
        [8, 16, 19, 22, 26, 27, 29, 34],
        [16, 16, 22, 24, 27, 29, 34, 37],
        [19, 22, 26, 27, 29, 34, 34, 38],
        [22, 22, 26, 27, 29, 34, 37, 40],
        [22, 26, 27, 29, 32, 35, 40, 48],
        [26, 27, 29, 32, 35, 40, 48, 58],
        [26, 27, 29, 34, 38, 46, 56, 69],
        [27, 29, 35, 38, 46, 56, 69, 83],
    ]
)

# A local contrast is coefficient * (dc / _MEAN_DC) ** _LUMINANCE_EXPONENT / dc.
_MEAN_DC = 1024
_LUMINANCE_EXPONENT = 0.65
# The score is _SCORE_SCALE * (mean error + _MAX_ERROR_WEIGHT * largest error).
_SCORE_SCALE = 1000
_MAX_ERROR_WEIGHT = 0.005


@vector_kernel
def _compute_contrast_factors(
    plane: NumericArray, top: int, scale: float, block_count: int, column_sums: FloatArray, out: FloatArray
) -> None:
    """Compute, for each column of the block row at `top`, the factor from DCT coefficients to local contrasts."""
    column_sums[:] = 0
    for y in range(top, top + 8):
        row = plane[y]
        for x in range(8 * block_count):
            column_sums[x] += np.float32(row[x])
    gain = np.float32(scale / _MEAN_DC**_LUMINANCE_EXPONENT)
    for block in range(block_count):
        block_sum = np.float32(0)
        for x in range(8):
            block_sum += column_sums[8 * block + x]
        dc = block_sum * np.float32(scale / 8)
        factor = gain * dc ** np.float32(_LUMINANCE_EXPONENT - 1) if dc > 0 else np.float32(0)
        for x in range(8):
            out[8 * block + x] = factor


@vector_kernel
def _transform_columns(rows: FloatArray, frequency: int, width: int, out: FloatArray) -> None:
    """Compute one DCT coefficient of each column of the first eight `rows`."""
    r0, r1, r2, r3, r4, r5, r6, r7 = rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]
    w0, w1 = _DCT_BASIS[frequency, 0], _DCT_BASIS[frequency, 1]
    w2, w3 = _DCT_BASIS[frequency, 2], _DCT_BASIS[frequency, 3]
    # Basis functions of even frequency are symmetric, and those of odd frequency antisymmetric.
    sign = np.float32(1 - 2 * (frequency % 2))
    for x in range(width):
        outer_terms = w0 * (r0[x] + sign * r7[x]) + w1 * (r1[x] + sign * r6[x])
        out[x] = outer_terms + w2 * (r2[x] + sign * r5[x]) + w3 * (r3[x] + sign * r4[x])


@vector_kernel
def _sum_weighted_errors(
    transformed_row: FloatArray, vertical_frequency: int, block_count: int, scratch: FloatArray, max_errors: FloatArray
) -> float:
    """Apply the horizontal DCT to each block of a row, and sum the errors in units of their thresholds."""
    for x in range(8):
        transposed_row = scratch[x]
        for block in range(block_count):
            transposed_row[block] = transformed_row[8 * block + x]
    coefficients = scratch[8]
    total = 0.0
    for horizontal_frequency in range(8):
        _transform_columns(scratch, horizontal_frequency, block_count, coefficients)
        weight = np.float32(1 / CONTRAST_THRESHOLDS[vertical_frequency, horizontal_frequency])
        subtotal = np.float32(0)
        for block in range(block_count):
            error = abs(coefficients[block]) * weight
            subtotal += error
            max_errors[block] = max(max_errors[block], error)
        total += float(subtotal)
    return total


@vector_kernel
def compute_dct_vqm(reference: NumericArray, distorted: NumericArray, width: int, scale: float) -> float:
    """Compute Xiao's score of two planes, whose samples `scale` brings to 8 bits.

    The DCT is linear, so the scaled blocks are subtracted first and transformed once.
    """
    block_count = width // 8
    differences = allocate_rows(11, 8 * block_count)
    row_buffer, reference_factors, distorted_factors = differences[8], differences[9], differences[10]
    block_scratch = allocate_rows(9, block_count)
    max_errors = allocate_rows(1, block_count)[0]
    total = 0.0
    for top in range(0, len(reference) - 7, 8):
        _compute_contrast_factors(reference, top, scale, block_count, row_buffer, reference_factors)
        _compute_contrast_factors(distorted, top, scale, block_count, row_buffer, distorted_factors)
        for y in range(8):
            reference_row = reference[top + y]
            distorted_row = distorted[top + y]
            difference_row = differences[y]
            for x in range(8 * block_count):
                distorted_value = np.float32(distorted_row[x])
                pixel_error = np.float32(reference_row[x]) - distorted_value
                factor_error = reference_factors[x] - distorted_factors[x]
                difference_row[x] = pixel_error * reference_factors[x] + distorted_value * factor_error
        for frequency in range(8):
            _transform_columns(differences, frequency, 8 * block_count, row_buffer)
            total += _sum_weighted_errors(row_buffer, frequency, block_count, block_scratch, max_errors)
    max_error = 0.0
    for error in max_errors:
        max_error = max(max_error, error)
    coefficient_count = len(reference) // 8 * block_count * 64
    return _SCORE_SCALE * (total / coefficient_count + _MAX_ERROR_WEIGHT * max_error)
