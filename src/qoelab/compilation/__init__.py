"""Compilation of the Numba kernels ahead of their use, in parallel processes."""
