"""Squared errors between planes."""

import numpy as np

from qoelab.core.arrays import NumericArray
from qoelab.core.execution.jit import defer_compilation, vector_kernel

_NUMPY_SAMPLE_TIME_S = 1.5e-9


@vector_kernel
def _sum_squared_errors_uint8(reference: NumericArray, distorted: NumericArray, width: int) -> float:
    """Sum the squared errors of two 8-bit planes."""
    total = 0
    for y in range(len(reference)):
        reference_row = reference[y]
        distorted_row = distorted[y]
        # The casts keep the loop in 16-bit and 32-bit vector lanes. A row of 16,384 pixels cannot overflow.
        row_total = np.int32(0)
        for x in range(width):
            error = np.int32(np.int16(np.int16(reference_row[x]) - np.int16(distorted_row[x])))
            row_total = np.int32(row_total + np.int32(error * error))
        total += int(row_total)
    return total


@vector_kernel
def _sum_squared_errors(reference: NumericArray, distorted: NumericArray, width: int) -> float:
    """Sum the squared errors of two planes of any sample type."""
    total = 0.0
    for y in range(len(reference)):
        reference_row = reference[y]
        distorted_row = distorted[y]
        for x in range(width):
            error = np.float64(reference_row[x]) - np.float64(distorted_row[x])
            total += error * error
    return total


def _sum_squared_errors_numpy(reference: NumericArray, distorted: NumericArray, width: int) -> float:
    """Sum the squared errors of two planes of integers, with exactly the result of the kernels."""
    errors = np.subtract(reference[:, :width], distorted[:, :width], dtype=np.float64)
    return float(np.einsum("ij,ij->", errors, errors))


_sum_uint8_errors = defer_compilation(_sum_squared_errors_uint8, _NUMPY_SAMPLE_TIME_S, _sum_squared_errors_numpy)
_sum_uint16_errors = defer_compilation(_sum_squared_errors, _NUMPY_SAMPLE_TIME_S, _sum_squared_errors_numpy)


def sum_squared_errors(reference: NumericArray, distorted: NumericArray, width: int) -> float:
    """Sum the squared errors of the first `width` columns of two planes."""
    if reference.dtype == np.uint8:
        return _sum_uint8_errors(reference, distorted, width)
    if reference.dtype == np.uint16:
        return _sum_uint16_errors(reference, distorted, width)
    return _sum_squared_errors(reference, distorted, width)
