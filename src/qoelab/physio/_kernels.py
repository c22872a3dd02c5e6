"""Numba kernels for filtering, windowing and peak detection."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import kernel, vector_kernel

#: Larger magnitudes are sentinels or corrupt values, and their squares would overflow single precision.
_MAX_SAMPLE_MAGNITUDE = 1e15


@vector_kernel
def apply_band_pass(sections: FloatArray, samples: FloatArray, state: FloatArray, direction: int) -> None:
    """Filter each row of `samples` in place with four band-pass sections, forwards (`direction` 1) or backwards (-1).

    A row of `state` holds the offset that is subtracted from the input, followed by two delays for each section. NaN
    propagates to the output and resets the state, so that the next finite sample becomes the offset.
    """
    # A Butterworth band-pass has four zeros at each end of the spectrum. With one of each in every section, all
    # numerators are 1 - z^-2. The coefficients and delays are scalars so that they stay in registers.
    gain = sections[0, 0]
    a11, a12, a21, a22, a31, a32, a41, a42 = sections[:, 4:].ravel()
    for row in range(samples.shape[0]):
        offset, z11, z12, z21, z22, z31, z32, z41, z42 = state[row]
        channel = samples[row]
        for step in range(channel.size):
            index = np.uint64(step if direction > 0 else channel.size - 1 - step)
            centered = channel[index] - offset
            if np.isnan(centered):
                offset = channel[index]
                z11 = z12 = z21 = z22 = z31 = z32 = z41 = z42 = 0.0
                channel[index] = 0.0 * offset
                continue
            output1 = centered + z11
            z11 = z12 - a11 * output1
            z12 = -centered - a12 * output1
            output2 = output1 + z21
            z21 = z22 - a21 * output2
            z22 = -output1 - a22 * output2
            output3 = output2 + z31
            z31 = z32 - a31 * output3
            z32 = -output2 - a32 * output3
            output4 = output3 + z41
            z41 = z42 - a41 * output4
            z42 = -output3 - a42 * output4
            channel[index] = gain * output4
        for column, value in enumerate((offset, z11, z12, z21, z22, z31, z32, z41, z42)):
            state[row, column] = value


@kernel
def mask_flat_runs(
    samples: FloatArray, output: FloatArray, state: FloatArray, min_run_length: int, mask_whole_run: bool
) -> None:
    """Copy `samples` to `output`, with NaN for non-finite values and for runs of `min_run_length` equal values.

    A run is masked from its first sample if `mask_whole_run`, and otherwise from where it reaches `min_run_length`. A
    row of `state` holds the previous value and the length of its run.
    """
    for row in range(samples.shape[0]):
        previous_value = state[row, 0]
        run_length = int(state[row, 1])
        for index in range(samples.shape[1]):
            value = samples[row, index]
            run_length = run_length + 1 if value == previous_value else 1
            previous_value = value
            output[row, index] = value
            if run_length >= min_run_length or not abs(value) < _MAX_SAMPLE_MAGNITUDE:
                first_masked = index
                if mask_whole_run and run_length == min_run_length:
                    first_masked = max(index + 1 - min_run_length, 0)
                for masked in range(first_masked, index + 1):
                    output[row, masked] = np.nan
        state[row, 0] = previous_value
        state[row, 1] = run_length


@vector_kernel
def taper_windows(samples: FloatArray, starts: IntArray, taper: FloatArray, output: FloatArray) -> None:
    """Subtract the mean of each window of each row, and write its product with `taper` to ``output[window, row]``."""
    for row in range(samples.shape[0]):
        channel = np.ascontiguousarray(samples[row])  # makes no copy, but lets the compiler vectorize the loops
        for window_index in range(starts.size):
            window = channel[starts[window_index] : starts[window_index] + taper.size]
            tapered = output[window_index, row]
            total = 0.0
            for index in range(taper.size):
                total += window[index]
            for index in range(taper.size):
                tapered[index] = (window[index] - total / taper.size) * taper[index]


@vector_kernel
def sum_band_power(spectra: FloatArray, bin_edges: IntArray, output: FloatArray) -> None:
    """Sum the squared magnitudes between consecutive `bin_edges`. `spectra` interleaves real and imaginary parts."""
    for window_index in range(spectra.shape[0]):
        for row in range(spectra.shape[1]):
            for band in range(bin_edges.size - 1):
                components = spectra[window_index, row, 2 * bin_edges[band] : 2 * bin_edges[band + 1]]
                total = 0.0
                for index in range(components.size):
                    total += np.float64(components[index]) ** 2
                output[window_index, row, band] = total


@kernel
def find_local_maxima(samples: FloatArray, radius: int) -> IntArray:
    """Find the indices of the positive samples that no sample within `radius` exceeds."""
    peak_indices = np.empty(samples.size // (radius + 1) + 1, np.int64)
    peak_count = 0
    index = 1
    while index < samples.size - 1:
        if not (samples[index] > samples[index - 1] and samples[index] > 0):
            index += 1
            continue
        right = index + 1
        right_limit = min(index + radius + 1, samples.size)
        while right < right_limit and not samples[right] > samples[index]:
            right += 1
        if right == right_limit:
            left = index - 1
            left_limit = max(index - radius, 0)
            while left >= left_limit and not samples[left] > samples[index]:
                left -= 1
            if left < left_limit:
                peak_indices[peak_count] = index
                peak_count += 1
        index = right
    return peak_indices[:peak_count]
