"""Numba kernels of the video metrics.

A plane is a contiguous array whose rows may be padded, so each kernel takes the `width` in pixels.
"""
