"""The arrays that classifiers take."""

from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.physio._algorithms.features.config import InputColumn
from qoelab.physio._algorithms.scaling import compute_finite_mean, fit_standardizer

#: Longer sequences of windows are pooled to this length.
MAX_STEP_COUNT = 200


def resample_sequences(matrices: Sequence[FloatArray], step_count: int) -> FloatArray:
    """Pool or repeat the windows of each trial to `step_count`, giving an array by trial, step and feature."""
    dtype = np.float64 if step_count == 1 else np.float32  # only the networks take sequences
    sequences = np.empty((len(matrices), step_count, matrices[0].shape[1]), dtype)
    for sequence, windows in zip(sequences, matrices, strict=True):
        if len(windows) <= step_count:
            sequence[:] = windows[np.arange(step_count) * len(windows) // step_count]
        else:
            sequence[:] = [compute_finite_mean(part) for part in np.array_split(windows, step_count)]
    return sequences


def standardize_within_groups(matrices: Sequence[FloatArray], groups: Sequence[IntArray]) -> list[FloatArray]:
    """Convert the windows of each trial to z-scores among all windows of its group. `groups` has trial indices."""
    standardized = list(matrices)
    for trial_indices in groups:
        standardizer = fit_standardizer(np.concatenate([matrices[index] for index in trial_indices]))
        for index in trial_indices:
            standardized[index] = standardizer.transform(matrices[index])
    return standardized


def build_electrode_layout(electrodes: Sequence[str], columns: Sequence[InputColumn]) -> IntArray:
    """Arrange the column indices by electrode and plane. A column of no single electrode is a plane of each."""
    indices_by_electrode: dict[str, list[int]] = {electrode: [] for electrode in electrodes}
    shared_indices: list[int] = []
    for index, column in enumerate(columns):
        indices_by_electrode.get(column.channel, shared_indices).append(index)
    rows = [indices + shared_indices for indices in indices_by_electrode.values()]
    return np.array(rows or [shared_indices], np.int64)
