"""Parallel and distributed execution, progress reporting and just-in-time compilation."""
