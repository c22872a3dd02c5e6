"""The block features of NTIA's General Model (Pinson and Wolf, 2004).

Sums are accumulated for every pixel column, and folded into blocks at the end of each block row.
"""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.core.execution.jit import vector_kernel
from qoelab.video._kernels.scratch import allocate_rows
from qoelab.video._kernels.siti import compute_std_from_sums

# The weights of the 13 x 13 edge filter, at distances of 1 to 6 pixels from its center.
_SLOPE = np.arange(1, 7) * np.exp(-(np.arange(1, 7) ** 2) / 8)
_G1, _G2, _G3, _G4, _G5, _G6 = (_SLOPE / _SLOPE.sum() * 4 / 13).astype(np.float32)
# An edge has at least this gradient magnitude. It counts as horizontal or vertical within 0.225 rad of an axis.
_MIN_EDGE_MAGNITUDE = np.float32(20)
_MAX_AXIS_TANGENT = np.float32(math.tan(0.225))
# The model's perceptibility threshold for the HV, contrast and temporal features.
_FEATURE_FLOOR = 3.0
# Centering luma limits cancellation in the float32 variances.
_LUMA_CENTER = np.float32(128)
_ZERO = np.float32(0)


@vector_kernel
def _filter_vertical(ring: FloatArray, y: int, width: int, box: FloatArray, slope: FloatArray) -> None:
    """Apply the box filter and the derivative filter to the 13 rows of a ring buffer, starting at `y`."""
    r0, r1, r2, r3, r4 = ring[y % 13], ring[(y + 1) % 13], ring[(y + 2) % 13], ring[(y + 3) % 13], ring[(y + 4) % 13]
    r5, r6, r7, r8 = ring[(y + 5) % 13], ring[(y + 6) % 13], ring[(y + 7) % 13], ring[(y + 8) % 13]
    r9, r10, r11, r12 = ring[(y + 9) % 13], ring[(y + 10) % 13], ring[(y + 11) % 13], ring[(y + 12) % 13]
    for x in range(width):
        v0, v1, v2, v3, v4, v5, v6 = r0[x], r1[x], r2[x], r3[x], r4[x], r5[x], r6[x]
        v7, v8, v9, v10, v11, v12 = r7[x], r8[x], r9[x], r10[x], r11[x], r12[x]
        box[x] = v0 + v1 + v2 + v3 + v4 + v5 + v6 + v7 + v8 + v9 + v10 + v11 + v12
        inner_terms = _G1 * (v7 - v5) + _G2 * (v8 - v4) + _G3 * (v9 - v3)
        slope[x] = inner_terms + _G4 * (v10 - v2) + _G5 * (v11 - v1) + _G6 * (v12 - v0)


@vector_kernel
def _filter_horizontal(box: FloatArray, slope: FloatArray, width: int, column_sums: FloatArray) -> None:
    """Complete both gradients of a row, and add their edge features to `column_sums`."""
    magnitudes, squared_magnitudes = column_sums[0], column_sums[1]
    axial_edges, diagonal_edges = column_sums[2], column_sums[3]
    for x in range(width):
        dx = _G1 * (box[x + 7] - box[x + 5]) + _G2 * (box[x + 8] - box[x + 4]) + _G3 * (box[x + 9] - box[x + 3])
        dx += _G4 * (box[x + 10] - box[x + 2]) + _G5 * (box[x + 11] - box[x + 1]) + _G6 * (box[x + 12] - box[x])
        dy = slope[x] + slope[x + 1] + slope[x + 2] + slope[x + 3] + slope[x + 4] + slope[x + 5] + slope[x + 6]
        dy += slope[x + 7] + slope[x + 8] + slope[x + 9] + slope[x + 10] + slope[x + 11] + slope[x + 12]
        squared_magnitude = dx * dx + dy * dy
        magnitude = np.sqrt(squared_magnitude)
        edge = magnitude if magnitude > _MIN_EDGE_MAGNITUDE else _ZERO
        is_axial = (abs(dx) < _MAX_AXIS_TANGENT * abs(dy)) | (abs(dy) < _MAX_AXIS_TANGENT * abs(dx))
        axial_edge = edge if is_axial else _ZERO
        magnitudes[x] += magnitude
        squared_magnitudes[x] += squared_magnitude
        axial_edges[x] += axial_edge
        diagonal_edges[x] += edge - axial_edge


@vector_kernel
def _fold_columns(column_sums: FloatArray, block_side: int, block_sums: FloatArray) -> None:
    """Add the columns of each block to `block_sums`, and reset `column_sums`. `block_side` is 4 or 8."""
    for feature in range(4):
        row = column_sums[feature]
        out = block_sums[feature]
        if block_side == 8:
            for block in range(len(out)):
                x = 8 * block
                left_half = row[x] + row[x + 1] + row[x + 2] + row[x + 3]
                out[block] += left_half + row[x + 4] + row[x + 5] + row[x + 6] + row[x + 7]
        else:
            for block in range(len(out)):
                x = 4 * block
                out[block] += row[x] + row[x + 1] + row[x + 2] + row[x + 3]
        for x in range(len(row)):
            row[x] = 0


@vector_kernel
def accumulate_frame(
    plane: NumericArray,
    previous_plane: NumericArray,
    top: int,
    left: int,
    scale: float,
    edge_sums: FloatArray,
    luma_sums: FloatArray,
) -> None:
    """Add a frame to the sums of its time slice, which are indexed by block row, feature and block column.

    `edge_sums` accumulates the gradient magnitude, its square, HV and HVbar over 8 x 8 blocks. `luma_sums` accumulates
    the centered luma, its square, the absolute change since `previous_plane`, and its square over 4 x 4 blocks.
    """
    width = 8 * edge_sums.shape[2]
    scale32 = np.float32(scale)
    scratch = allocate_rows(23, width + 12)
    ring = scratch[:13]
    box, slope = scratch[13], scratch[14]
    edge_columns = scratch[15:19]
    luma_columns = scratch[19:]
    levels, squared_levels = luma_columns[0], luma_columns[1]
    changes, squared_changes = luma_columns[2], luma_columns[3]
    for input_y in range(-6, 8 * len(edge_sums) + 6):
        input_row = plane[top + input_y, left - 6 :]
        ring_row = ring[(input_y + 6) % 13]
        for x in range(width + 12):
            ring_row[x] = np.float32(input_row[x]) * scale32 - _LUMA_CENTER
        y = input_y - 6
        if y < 0:
            continue
        _filter_vertical(ring, y, width + 12, box, slope)
        _filter_horizontal(box, slope, width, edge_columns)
        current_row = ring[(y + 6) % 13, 6:]
        previous_row = previous_plane[top + y, left:]
        for x in range(width):
            level = current_row[x]
            change = abs(level - (np.float32(previous_row[x]) * scale32 - _LUMA_CENTER))
            levels[x] += level
            squared_levels[x] += level * level
            changes[x] += change
            squared_changes[x] += change * change
        if y % 4 == 3:
            _fold_columns(luma_columns, 4, luma_sums[y // 4])
        if y % 8 == 7:
            _fold_columns(edge_columns, 8, edge_sums[y // 8])


@vector_kernel
def compute_edge_features(edge_sums: FloatArray, frame_count: int) -> FloatArray:
    """Compute two features of each block: the standard deviation of the gradient magnitude, and HV over HVbar."""
    features = np.empty((2, len(edge_sums), edge_sums.shape[2]))
    pixel_count = 64 * frame_count
    min_sum = _FEATURE_FLOOR * pixel_count
    for y in range(len(edge_sums)):
        magnitudes, squared_magnitudes = edge_sums[y, 0], edge_sums[y, 1]
        axial_edges, diagonal_edges = edge_sums[y, 2], edge_sums[y, 3]
        si_row, hv_row = features[0, y], features[1, y]
        for x in range(len(si_row)):
            si_row[x] = compute_std_from_sums(magnitudes[x], squared_magnitudes[x], pixel_count)
            hv_row[x] = max(np.float64(axial_edges[x]), min_sum) / max(np.float64(diagonal_edges[x]), min_sum)
    return features


@vector_kernel
def compute_motion_features(luma_sums: FloatArray, frame_count: int, change_count: int) -> FloatArray:
    """Compute the product of contrast and temporal information in each block."""
    features = np.empty((len(luma_sums), luma_sums.shape[2]))
    for y in range(len(luma_sums)):
        levels, squared_levels = luma_sums[y, 0], luma_sums[y, 1]
        changes, squared_changes = luma_sums[y, 2], luma_sums[y, 3]
        out = features[y]
        for x in range(len(out)):
            contrast = compute_std_from_sums(levels[x], squared_levels[x], 16 * frame_count)
            motion = compute_std_from_sums(changes[x], squared_changes[x], 16 * change_count)
            out[x] = max(contrast, _FEATURE_FLOOR) * max(motion, _FEATURE_FLOOR)
    return features


@vector_kernel
def compute_chroma_differences(
    reference: NumericArray, distorted: NumericArray, top: int, left: int, shift_y: int, shift_x: int, out: FloatArray
) -> None:
    """Compute the mean chroma difference in each block of 8 x 8 luma pixels.

    `shift_y` and `shift_x` are the base-2 logarithms of the chroma subsampling factors.
    """
    chroma_width = ((left + 8 * out.shape[1] - 1) >> shift_x) + 1
    column_sums = allocate_rows(1, chroma_width)[0]
    for block_y in range(len(out)):
        for x in range(chroma_width):
            column_sums[x] = 0
        for y in range(top + 8 * block_y, top + 8 * block_y + 8):
            reference_row = reference[y >> shift_y]
            distorted_row = distorted[y >> shift_y]
            for x in range(chroma_width):
                column_sums[x] += np.float32(distorted_row[x]) - np.float32(reference_row[x])
        for block_x in range(out.shape[1]):
            total = np.float32(0)
            for x in range(8):
                # An unsigned index spares the check for a negative one.
                total += column_sums[np.uint32((left + 8 * block_x + x) >> shift_x)]
            out[block_y, block_x] = total / 64
