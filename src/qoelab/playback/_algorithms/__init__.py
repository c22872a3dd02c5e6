"""Reconstruction, features, scores and simulation of playbacks, on arrays."""
