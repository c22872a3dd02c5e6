"""Products with the coupling block B of the mixed model equations [[A, B], [B', D]].

A is block diagonal, with one block per subject or content.
B is a CSR matrix (`row_starts`, `local_columns`, `entries`) whose column indices are local to a block:
local column k of block s is column ``columns[column_starts[s] + k]`` of D.
A subject of a crowd study touches few columns of D, and the cost of both kernels depends on those alone.
"""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import vector_kernel


@vector_kernel
def subtract_blocks(
    block_inverses: FloatArray,
    row_starts: IntArray,
    local_columns: IntArray,
    entries: FloatArray,
    column_starts: IntArray,
    columns: IntArray,
    schur_complement: FloatArray,
) -> None:
    """Subtract B' inv(A) B from the lower triangle of `schur_complement`."""
    block_count, block_size, _ = block_inverses.shape
    for block in range(block_count):
        block_columns = columns[column_starts[block] : column_starts[block + 1]]
        column_count = len(block_columns)
        first_row = block * block_size

        solved_transposed = np.zeros((column_count, block_size))
        for row in range(block_size):
            inverse_row = block_inverses[block, row]
            for index in range(row_starts[first_row + row], row_starts[first_row + row + 1]):
                target = solved_transposed[local_columns[index]]
                entry = entries[index]
                for other_row in range(block_size):
                    target[other_row] += entry * inverse_row[other_row]
        solved = np.ascontiguousarray(solved_transposed.T)

        product = np.zeros((column_count, column_count))
        for row in range(block_size):
            solved_row = solved[row]
            for index in range(row_starts[first_row + row], row_starts[first_row + row + 1]):
                target = product[local_columns[index]]
                entry = entries[index]
                for column in range(local_columns[index] + 1):
                    target[column] += entry * solved_row[column]

        for column in range(column_count):
            target = schur_complement[block_columns[column]]
            for other_column in range(column + 1):
                target[block_columns[other_column]] -= product[column, other_column]


@vector_kernel
def project_onto_blocks(
    lower_triangle: FloatArray,
    row_starts: IntArray,
    local_columns: IntArray,
    entries: FloatArray,
    column_starts: IntArray,
    columns: IntArray,
    block_size: int,
) -> FloatArray:
    """Compute each diagonal block of B S B', where S is symmetric with the given `lower_triangle`."""
    block_count = len(column_starts) - 1
    blocks = np.zeros((block_count, block_size, block_size))
    for block in range(block_count):
        block_columns = columns[column_starts[block] : column_starts[block + 1]]
        column_count = len(block_columns)
        first_row = block * block_size

        # With L the lower triangle whose diagonal is halved, B S B' is B L B' plus its transpose.
        local_triangle = np.empty((column_count, column_count))
        for column in range(column_count):
            source = lower_triangle[block_columns[column]]
            for other_column in range(column + 1):
                local_triangle[column, other_column] = source[block_columns[other_column]]
            local_triangle[column, column] /= 2

        product = np.zeros((block_size, column_count))
        for row in range(block_size):
            target = product[row]
            for index in range(row_starts[first_row + row], row_starts[first_row + row + 1]):
                source = local_triangle[local_columns[index]]
                entry = entries[index]
                for column in range(local_columns[index] + 1):
                    target[column] += entry * source[column]
        product_transposed = np.ascontiguousarray(product.T)

        half_block = np.zeros((block_size, block_size))
        for row in range(block_size):
            target = half_block[row]
            for index in range(row_starts[first_row + row], row_starts[first_row + row + 1]):
                source = product_transposed[local_columns[index]]
                entry = entries[index]
                for other_row in range(block_size):
                    target[other_row] += entry * source[other_row]
        for row in range(block_size):
            for other_row in range(block_size):
                blocks[block, row, other_row] = half_block[row, other_row] + half_block[other_row, row]
    return blocks
