"""Numba kernels of the sampler and of the marginal likelihood."""
