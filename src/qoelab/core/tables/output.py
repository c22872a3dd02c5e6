"""Builds the columns that results add to a user's table."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.identifiers import normalize_name


def append_result_columns(input_frame: pd.DataFrame, result_frame: pd.DataFrame) -> pd.DataFrame:
    """Append `result_frame` to `input_frame`, whose columns get the suffix ``_input`` where names collide."""
    result_keys = set(map(normalize_name, result_frame.columns))
    new_names = {name: f"{name}_input" for name in input_frame.columns if normalize_name(name) in result_keys}
    return input_frame.rename(columns=new_names).join(result_frame)


def format_flagged_names(flags: BoolArray, names: Sequence[str]) -> pd.Series:
    """List, for each row of `flags`, the `names` of its true columns with commas between them."""
    flagged_rows = np.flatnonzero(flags.any(axis=1))
    # Each distinct pattern of flags is formatted once.
    packed_flags = np.ascontiguousarray(np.packbits(flags[flagged_rows], axis=1))
    patterns = packed_flags.view(f"V{packed_flags.shape[1]}").ravel()
    _, first_indices, pattern_indices = np.unique(patterns, return_index=True, return_inverse=True)
    texts = [", ".join(itertools.compress(names, row)) for row in flags[flagged_rows[first_indices]]]
    codes = np.zeros(len(flags), dtype=int)
    codes[flagged_rows] = pattern_indices + 1
    return pd.Series(pd.array(["", *texts], dtype="str").take(codes))
