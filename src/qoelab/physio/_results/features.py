"""The result of `features`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.result import Result
from qoelab.physio._algorithms.features.config import PERIPHERAL_FEATURES, FeatureConfig
from qoelab.physio._algorithms.features.extraction import TrialFeatures
from qoelab.physio._algorithms.features.heart import HeartFeatures
from qoelab.physio._algorithms.scaling import compute_finite_mean
from qoelab.physio._options import MEASURES
from qoelab.physio._readers.trials import TrialTable

#: The window index of a feature that has one value for the whole trial.
_NO_WINDOW = -1


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Features(Result):
    """The features of a set of trials. `evaluate`, `compare`, `ablate` and `fit` accept it in place of the trials.

    Attributes
    ----------
    quality : DataFrame
        A row for each recording.
    inputs : DataFrame
        What was read: each ``signal`` with its ``channels``, its ``unit``, the ``unit_source`` (``file``, ``option``,
        ``values`` or ``assumed``), and the number of ``recordings`` to which that applies.
    """

    config: FeatureConfig
    trial_table: TrialTable
    trials: Sequence[TrialFeatures]
    quality: pd.DataFrame
    inputs: pd.DataFrame

    @cached_property
    def eeg_matrices(self) -> list[FloatArray]:
        """The EEG features of each trial by window, with all of `MEASURES`. Empty without EEG."""
        if not self.config.channels:
            return []
        return [self.config.build_eeg_matrix(trial.band_power, trial.baseline_power, MEASURES) for trial in self.trials]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, window, channel, band and feature. Heart and breathing features have no window."""
        columns = pd.DataFrame(self.config.list_input_columns(MEASURES)).drop(columns="sources")
        columns = columns.replace("", None).astype("category")
        names = [name for kind in self.config.peripheral_signals for name in PERIPHERAL_FEATURES[kind]]
        peripheral_values = self.per_trial[names].to_numpy(dtype=float)
        eeg_column_count = len(columns) - len(names)
        blocks = []
        for trial_index, values in enumerate(peripheral_values):
            if eeg_column_count:
                blocks.append(_list_finite_cells(self.eeg_matrices[trial_index], trial_index, 0, 0))
            blocks.append(_list_finite_cells(values[None], trial_index, _NO_WINDOW, eeg_column_count))
        trial_indices, windows, column_indices, cell_values = map(np.concatenate, zip(*blocks, strict=True))

        keys = self.trial_table.frame.drop(columns=["onset", "duration"]).astype("category").astype({"trial": int})
        table = keys.iloc[trial_indices].reset_index(drop=True)
        has_no_window = windows == _NO_WINDOW
        table["window"] = pd.arrays.IntegerArray(windows, has_no_window)
        table["start_s"] = np.where(has_no_window, np.nan, windows * self.config.window / 2)
        return table.join(columns.iloc[column_indices].reset_index(drop=True)).assign(value=cell_values)

    @cached_property
    def per_trial(self) -> pd.DataFrame:
        """A row for each trial: your columns, mean entropy and asymmetry, heart and breathing, and any problem."""
        input_columns = self.config.list_input_columns(MEASURES)
        mean_names = {
            index: f"{column.feature}_{column.channel}_{column.band}"
            for index, column in enumerate(input_columns)
            if column.feature in ("de", "asymmetry")
        }
        all_means = pd.DataFrame([compute_finite_mean(matrix) for matrix in self.eeg_matrices])
        means = all_means[list(mean_names)].rename(columns=mean_names)
        results = pd.concat([means, pd.DataFrame(map(_build_peripheral_record, self.trials))], axis=1)
        keys = self.trial_table.frame
        user_table = self.trial_table.table
        used_names = {*keys.columns, *results.columns}
        user_columns = user_table.to_frame([name for name in user_table.columns if name.casefold() not in used_names])
        return pd.concat([keys, user_columns, results], axis=1)

    def build_input_matrices(self, measures: Sequence[str]) -> list[FloatArray]:
        """Build the model inputs of each trial, with a row for each usable window."""
        return [trial.build_input_matrix(self.config, measures) for trial in self.trials]


def _list_finite_cells(
    matrix: FloatArray, trial_index: int, window_offset: int, column_offset: int
) -> tuple[np.typing.NDArray[np.generic], ...]:
    """List the trial index, the window, the column and the value of each finite cell of `matrix`."""
    windows, columns = np.nonzero(np.isfinite(matrix))
    return (
        np.full(len(windows), trial_index),
        windows + window_offset,
        columns + column_offset,
        matrix[windows, columns],
    )


def _build_peripheral_record(trial: TrialFeatures) -> dict[str, object]:
    record: dict[str, object] = {}
    for kind, features in trial.peripheral.items():
        record |= {name: getattr(features, name) for name in PERIPHERAL_FEATURES[kind]}
        record[f"{kind}_problem"] = features.problem
        if isinstance(features, HeartFeatures):
            record["beats"] = features.beat_count
            record["intervals_left_out"] = features.excluded_interval_count
            record["ecg_inverted"] = features.is_inverted
    return record | {"problem": trial.problem}
