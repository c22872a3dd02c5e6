"""Numba kernels that several areas share."""
