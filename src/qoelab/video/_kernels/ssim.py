"""Gaussian SSIM in one pass down the frame, with no frame-sized temporary.

The kernel filters the sum and the difference of the two pictures. SSIM is then 1 minus terms in the difference, so
float32 loses no precision where the pictures nearly agree, and identical pictures give exactly 1.
"""

import numpy as np

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.core.execution.jit import vector_kernel
from qoelab.video._kernels.scratch import allocate_rows

# The weights of the 11-tap Gaussian window, from its edge to its center.
_TAPS = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
_W0, _W1, _W2, _W3, _W4, _W5 = (_TAPS / _TAPS.sum())[:6].astype(np.float32)
# The stabilizing constants of Wang and others (2004), doubled for the sum and difference form.
_C1 = np.float32(2 * (0.01 * 255) ** 2)
_C2 = np.float32(2 * (0.03 * 255) ** 2)
# Centering the sum limits cancellation in its variance.
_SUM_CENTER = np.float32(256)
# Python floats would promote the arithmetic to float64.
_TWO = np.float32(2)
_QUARTER = np.float32(0.25)


@vector_kernel
def _filter_vertical(ring: FloatArray, top: int, width: int, mean: FloatArray, mean_square: FloatArray) -> None:
    """Filter the 11 rows of a ring buffer, starting at `top`, and their squares."""
    r0, r1, r2, r3 = ring[top % 11], ring[(top + 1) % 11], ring[(top + 2) % 11], ring[(top + 3) % 11]
    r4, r5, r6, r7 = ring[(top + 4) % 11], ring[(top + 5) % 11], ring[(top + 6) % 11], ring[(top + 7) % 11]
    r8, r9, r10 = ring[(top + 8) % 11], ring[(top + 9) % 11], ring[(top + 10) % 11]
    for x in range(width):
        v0, v1, v2, v3, v4, v5 = r0[x], r1[x], r2[x], r3[x], r4[x], r5[x]
        v6, v7, v8, v9, v10 = r6[x], r7[x], r8[x], r9[x], r10[x]
        mean[x] = _W0 * (v0 + v10) + _W1 * (v1 + v9) + _W2 * (v2 + v8) + _W3 * (v3 + v7) + _W4 * (v4 + v6) + _W5 * v5
        outer_terms = _W0 * (v0 * v0 + v10 * v10) + _W1 * (v1 * v1 + v9 * v9) + _W2 * (v2 * v2 + v8 * v8)
        mean_square[x] = outer_terms + _W3 * (v3 * v3 + v7 * v7) + _W4 * (v4 * v4 + v6 * v6) + _W5 * (v5 * v5)


@vector_kernel
def _filter_horizontal(row: FloatArray, width: int, out: FloatArray) -> None:
    for x in range(width):
        outer_terms = _W0 * (row[x] + row[x + 10]) + _W1 * (row[x + 1] + row[x + 9]) + _W2 * (row[x + 2] + row[x + 8])
        out[x] = outer_terms + _W3 * (row[x + 3] + row[x + 7]) + _W4 * (row[x + 4] + row[x + 6]) + _W5 * row[x + 5]


@vector_kernel
def _sum_row_losses(moments: FloatArray, width: int, out: FloatArray) -> tuple[np.float32, np.float32]:
    """Write 1 - SSIM of each window to `out`. Return its sum, and the sum of 1 minus the contrast-structure term."""
    sum_means, sum_mean_squares = moments[0], moments[1]
    difference_means, difference_mean_squares = moments[2], moments[3]
    loss_total = np.float32(0)
    structure_loss_total = np.float32(0)
    for x in range(width):
        sum_mean = sum_means[x]
        difference_mean = difference_means[x]
        difference_variance = difference_mean_squares[x] - difference_mean * difference_mean
        sum_variance = sum_mean_squares[x] - sum_mean * sum_mean
        structure_loss = _TWO * difference_variance / (sum_variance + difference_variance + _C2)
        level = sum_mean + _SUM_CENTER
        luminance_power = level * level + difference_mean * difference_mean + _C1
        luminance_loss = _TWO * difference_mean * difference_mean / luminance_power
        loss = structure_loss + luminance_loss - structure_loss * luminance_loss
        out[x] = loss
        loss_total += loss
        structure_loss_total += structure_loss
    return loss_total, structure_loss_total


@vector_kernel
def compute_ssim_terms(
    reference: NumericArray, distorted: NumericArray, width: int, scale: float, loss_map: FloatArray
) -> tuple[float, float]:
    """Compute the mean SSIM and the mean of its contrast-structure term.

    `scale` brings the peak value to 255. If `loss_map` has rows, it receives 1 - SSIM of every window.
    """
    scratch = allocate_rows(28, width + 64)
    sum_ring = scratch[:11]
    difference_ring = scratch[11:22]
    filtered = scratch[22:24]
    moments = scratch[24:]
    # Widths of whole vectors spare the filters their scalar remainder loops.
    vertical_width = (width + 15) // 16 * 16
    horizontal_width = (width + 53) // 64 * 64
    scale32 = np.float32(scale)
    loss_total = 0.0
    structure_loss_total = 0.0
    for y in range(len(reference)):
        reference_row = reference[y]
        distorted_row = distorted[y]
        sum_row = sum_ring[y % 11]
        difference_row = difference_ring[y % 11]
        for x in range(width):
            reference_value = np.float32(reference_row[x])
            distorted_value = np.float32(distorted_row[x])
            sum_row[x] = (reference_value + distorted_value) * scale32 - _SUM_CENTER
            difference_row[x] = (reference_value - distorted_value) * scale32
        if y < 10:
            continue
        for ring_index in range(2):
            ring = scratch[11 * ring_index : 11 * ring_index + 11]
            _filter_vertical(ring, y - 10, vertical_width, filtered[0], filtered[1])
            _filter_horizontal(filtered[0], horizontal_width, moments[2 * ring_index])
            _filter_horizontal(filtered[1], horizontal_width, moments[2 * ring_index + 1])
        loss_row = loss_map[y - 10] if len(loss_map) else filtered[0]
        row_loss, row_structure_loss = _sum_row_losses(moments, width - 10, loss_row)
        loss_total += float(row_loss)
        structure_loss_total += float(row_structure_loss)
    window_count = (len(reference) - 10) * (width - 10)
    return 1 - loss_total / window_count, 1 - structure_loss_total / window_count


@vector_kernel
def downsample_plane(plane: NumericArray, width: int) -> FloatArray:
    """Compute the means of 2 x 2 blocks. An odd last row or column is dropped."""
    downsampled = np.empty((len(plane) // 2, width // 2), np.float32)
    for y in range(len(downsampled)):
        upper_row, lower_row = plane[2 * y], plane[2 * y + 1]
        out = downsampled[y]
        for x in range(len(out)):
            left_sum = np.float32(upper_row[2 * x]) + np.float32(lower_row[2 * x])
            out[x] = (left_sum + np.float32(upper_row[2 * x + 1]) + np.float32(lower_row[2 * x + 1])) * _QUARTER
    return downsampled
