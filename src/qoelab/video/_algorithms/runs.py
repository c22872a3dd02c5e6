"""Runs of consecutive frames."""

import numpy as np

from qoelab.core.arrays import BoolArray


def find_runs(mask: BoolArray) -> list[tuple[int, int]]:
    """Return the start and the exclusive end of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
