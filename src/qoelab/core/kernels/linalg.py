"""Linear algebra on small dense matrices, callable from other kernels. `size` selects a leading block."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.jit import kernel

#: Pivots are multiplied in runs of this length, which saves logarithms and cannot overflow.
_PIVOTS_PER_LOGARITHM = 16


@kernel
def factorize_cholesky(matrix: FloatArray, size: int) -> float:
    """Overwrite the lower triangle of `matrix` with its Cholesky factor.

    Return half the log determinant, or NaN if `matrix` is not positive definite.
    """
    half_log_determinant = 0.0
    pivot_product = 1.0
    for row in range(size):
        for column in range(row + 1):
            remainder = matrix[row, column]
            for k in range(column):
                remainder -= matrix[row, k] * matrix[column, k]
            if column < row:
                matrix[row, column] = remainder / matrix[column, column]
            elif remainder > 0:
                matrix[row, row] = math.sqrt(remainder)
            else:
                return np.nan
        pivot_product *= matrix[row, row]
        if row % _PIVOTS_PER_LOGARITHM == _PIVOTS_PER_LOGARITHM - 1:
            half_log_determinant += math.log(pivot_product)
            pivot_product = 1.0
    return half_log_determinant + math.log(pivot_product)


@kernel
def solve_lower_triangular(factor: FloatArray, vector: FloatArray, size: int) -> None:
    """Overwrite `vector` with the solution x of ``factor @ x = vector``."""
    for row in range(size):
        for column in range(row):
            vector[row] -= factor[row, column] * vector[column]
        vector[row] /= factor[row, row]


@kernel
def solve_upper_triangular(factor: FloatArray, vector: FloatArray, size: int) -> None:
    """Overwrite `vector` with the solution x of ``factor.T @ x = vector``, for a lower triangular `factor`."""
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            vector[row] -= factor[column, row] * vector[column]
        vector[row] /= factor[row, row]


@kernel
def sample_gaussian(precision_factor: FloatArray, vector: FloatArray, size: int) -> None:
    """Overwrite `vector`, which holds ``precision @ mean``, with a draw from that multivariate normal distribution."""
    solve_lower_triangular(precision_factor, vector, size)
    for index in range(size):
        vector[index] += np.random.standard_normal()
    solve_upper_triangular(precision_factor, vector, size)


@kernel
def invert_positive_definite(matrix: FloatArray, inverse: FloatArray) -> float:
    """Write the inverse of `matrix` to `inverse`, and return half the log determinant of `matrix`."""
    size = len(matrix)
    factor = matrix.copy()
    half_log_determinant = factorize_cholesky(factor, size)
    for row in range(size):
        for column in range(size):
            inverse[row, column] = 1.0 if row == column else 0.0
        solve_lower_triangular(factor, inverse[row], size)
        solve_upper_triangular(factor, inverse[row], size)
    return half_log_determinant


@kernel
def compute_cross_product(left: FloatArray, right: FloatArray) -> FloatArray:
    """Compute ``left.T @ right``."""
    product = np.zeros((left.shape[1], right.shape[1]))
    for row in range(left.shape[0]):
        for left_column in range(left.shape[1]):
            for right_column in range(right.shape[1]):
                product[left_column, right_column] += left[row, left_column] * right[row, right_column]
    return product
