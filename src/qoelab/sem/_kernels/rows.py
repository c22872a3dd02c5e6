"""Sums over the items of each row, and over the rows."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._kernels.decorators import in_place_kernel


@in_place_kernel
def seed_kernels(seed: int) -> None:
    """Seed the random generator that the kernels use in the calling thread."""
    np.random.seed(seed)


@in_place_kernel
def compute_row_offsets(
    condition_ids: IntArray, subject_ids: IntArray, shifts: FloatArray, subject_effects: FloatArray, offsets: FloatArray
) -> None:
    """Write each row's shift plus any subject effect to `offsets`."""
    for row in range(len(offsets)):
        for latent in range(shifts.shape[1]):
            offsets[row, latent] = shifts[condition_ids[row], latent]
            if len(subject_effects):
                offsets[row, latent] += subject_effects[subject_ids[row], latent]


@in_place_kernel
def compute_row_information(
    loadings: FloatArray, responses: FloatArray, row_means: FloatArray, weights: FloatArray, information: FloatArray
) -> None:
    """Write ``responses.T @ loadings + row_means @ weights`` to `information`."""
    item_count, latent_count = loadings.shape
    for row in range(len(information)):
        for latent in range(latent_count):
            total = 0.0
            for other in range(latent_count):
                total += weights[latent, other] * row_means[row, other]
            information[row, latent] = total
    for item in range(item_count):
        for latent in range(latent_count):
            loading = loadings[item, latent]
            if loading != 0:
                for row in range(len(information)):
                    information[row, latent] += loading * responses[item, row]


@in_place_kernel
def compute_sums_of_squares(rows: FloatArray, stratum_ids: IntArray, sums_of_squares: FloatArray) -> None:
    """Write the cross product of the `rows` of each stratum to `sums_of_squares`."""
    row_count, column_count = rows.shape
    sums_of_squares.fill(0.0)
    for row in range(row_count):
        stratum_sums = sums_of_squares[stratum_ids[row]]
        for first in range(column_count):
            for second in range(column_count):
                stratum_sums[first, second] += rows[row, first] * rows[row, second]
