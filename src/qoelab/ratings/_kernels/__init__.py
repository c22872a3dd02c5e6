"""Numba kernels. Their cost is linear in the number of votes, not in stimuli times subjects."""
