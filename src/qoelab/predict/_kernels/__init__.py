"""The Numba kernels of the learners."""
