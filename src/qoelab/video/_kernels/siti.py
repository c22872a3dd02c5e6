"""Spatial and temporal information of one frame."""

import math

import numpy as np

from qoelab.core.arrays import NumericArray
from qoelab.core.execution.jit import vector_kernel
from qoelab.video._kernels.scratch import allocate_rows


@vector_kernel
def compute_std_from_sums(total: float, square_total: float, count: int) -> float:
    """Compute the population standard deviation of `count` values from their sum and their sum of squares."""
    mean = np.float64(total) / count
    return math.sqrt(max(np.float64(square_total) / count - mean * mean, 0.0))


@vector_kernel
def compute_sobel_std(plane: NumericArray, width: int) -> float:
    """Compute the standard deviation of the Sobel gradient magnitude, excluding the border pixels."""
    scratch = allocate_rows(2, width)
    smoothed = scratch[0]
    slope = scratch[1]
    total = 0.0
    square_total = 0.0
    for y in range(len(plane) - 2):
        upper_row, middle_row, lower_row = plane[y], plane[y + 1], plane[y + 2]
        for x in range(width):
            upper, middle, lower = np.float32(upper_row[x]), np.float32(middle_row[x]), np.float32(lower_row[x])
            smoothed[x] = upper + middle + middle + lower
            slope[x] = lower - upper
        for x in range(width - 2):
            gradient_x = smoothed[x + 2] - smoothed[x]
            gradient_y = slope[x] + slope[x + 1] + slope[x + 1] + slope[x + 2]
            squared_magnitude = gradient_x * gradient_x + gradient_y * gradient_y
            total += np.float64(np.sqrt(squared_magnitude))
            square_total += np.float64(squared_magnitude)
    return compute_std_from_sums(total, square_total, (len(plane) - 2) * (width - 2))


@vector_kernel
def compute_difference_std(current: NumericArray, previous: NumericArray, width: int) -> float:
    """Compute the standard deviation of the difference between two planes."""
    total = 0.0
    square_total = 0.0
    for y in range(len(current)):
        current_row = current[y]
        previous_row = previous[y]
        for x in range(width):
            difference = np.float64(np.float32(current_row[x]) - np.float32(previous_row[x]))
            total += difference
            square_total += difference * difference
    return compute_std_from_sums(total, square_total, len(current) * width)
