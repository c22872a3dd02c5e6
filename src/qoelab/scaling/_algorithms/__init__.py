"""Estimation, design and simulation on arrays."""
