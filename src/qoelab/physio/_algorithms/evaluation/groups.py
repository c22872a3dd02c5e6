"""The groups of trials that cross-validation must not split."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import IntArray
from qoelab.core.deferred import csgraph, sparse
from qoelab.core.identifiers import build_natural_sort_key

#: Consecutive trials may overlap by the rounding of their onsets.
OVERLAP_TOLERANCE_S = 0.01


def encode_subjects(names: Sequence[str]) -> IntArray:
    """Number the subjects in natural order. Names that differ only in leading zeros get the same number."""
    keys_by_name = {name: tuple(build_natural_sort_key(name)) for name in set(names)}
    ids_by_key = {key: subject_id for subject_id, key in enumerate(sorted(set(keys_by_name.values())))}
    return np.array([ids_by_key[keys_by_name[name]] for name in names])


def link_subjects_by_recording(subject_ids: IntArray, recording_ids: IntArray) -> IntArray:
    """Give one id to all subjects who are connected by shared recordings, and return it for each trial."""
    incidence = sparse.coo_array((np.ones(len(recording_ids)), (subject_ids, recording_ids))).tocsr()
    _, component_ids = csgraph.connected_components(incidence @ incidence.T)
    return np.asarray(component_ids[subject_ids])


def group_overlapping_trials(trials: pd.DataFrame) -> IntArray:
    """Give one id to each run of trials that share samples. `trials` has ``file``, ``onset`` and ``duration``."""
    ordered = trials.sort_values(["file", "onset"])
    end_times = ordered["onset"] + ordered["duration"]
    latest_previous_end = end_times.groupby(ordered["file"]).cummax().groupby(ordered["file"]).shift()
    overlaps_previous = ordered["onset"] < latest_previous_end - OVERLAP_TOLERANCE_S
    return (~overlaps_previous).cumsum().sort_index().to_numpy(dtype=np.int64) - 1


def count_distinct_in_group(values: IntArray, group_ids: IntArray) -> IntArray:
    """Count, for each trial, the distinct `values` in its group."""
    return pd.Series(values).groupby(group_ids).transform("nunique").to_numpy(dtype=np.int64)
