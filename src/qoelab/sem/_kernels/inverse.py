"""The inverse of a small matrix, without the allocation of a Cholesky factor."""

import math

from qoelab.core.arrays import FloatArray
from qoelab.sem._kernels.decorators import in_place_kernel

#: Pivots are multiplied to save logarithms, until their product leaves this range.
_MIN_PRODUCT = 1e-150
_MAX_PRODUCT = 1e150


@in_place_kernel
def invert_by_elimination(matrix: FloatArray, inverse: FloatArray) -> float:
    """Write the inverse of the symmetric `matrix` to `inverse`, by Gauss-Jordan elimination.

    Return half the log determinant of `matrix`, or NaN if it is not positive definite.
    """
    size = len(matrix)
    for row in range(size):
        for column in range(size):
            inverse[row, column] = matrix[row, column]
    log_determinant = 0.0
    pivot_product = 1.0
    for index in range(size):
        pivot = inverse[index, index]
        if not pivot > 0:
            return math.nan
        pivot_product *= pivot
        if not _MIN_PRODUCT < pivot_product < _MAX_PRODUCT:
            log_determinant += math.log(pivot_product)
            pivot_product = 1.0
        reciprocal = 1 / pivot
        inverse[index, index] = 1.0
        for column in range(size):
            inverse[index, column] *= reciprocal
        for row in range(size):
            factor = inverse[row, index]
            if row != index and factor != 0:
                inverse[row, index] = 0.0
                for column in range(size):
                    inverse[row, column] -= factor * inverse[index, column]
    return (log_determinant + math.log(pivot_product)) / 2
