"""Scratch memory for the kernels."""

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.jit import vector_kernel


@vector_kernel
def allocate_rows(row_count: int, width: int) -> FloatArray:
    """Allocate zeroed float32 rows of at least `width` elements, each aligned to a 64-byte cache line."""
    # A stride of an odd number of cache lines maps consecutive rows to different cache sets.
    stride = (width + 15) // 32 * 32 + 16
    buffer = np.zeros(row_count * stride + 16, np.float32)
    start = np.int64(64 - buffer.ctypes.data % 64) // 4
    return buffer[start : start + row_count * stride].reshape(row_count, stride)
