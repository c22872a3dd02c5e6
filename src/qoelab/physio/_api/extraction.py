"""The function `features`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.execution.progress import track_progress
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.validation import check_number_range
from qoelab.physio._algorithms.features.config import (
    MAX_BASELINE_S,
    MAX_HIGH_CUTOFF_HZ,
    MAX_WINDOW_S,
    MIN_HIGH_CUTOFF_HZ,
    MIN_WINDOW_S,
    FeatureConfig,
)
from qoelab.physio._algorithms.features.extraction import TrialFeatures, extract_trial_features
from qoelab.physio._algorithms.features.spectra import DEFAULT_HIGH_CUTOFF_HZ, choose_high_cutoff
from qoelab.physio._algorithms.signals import Recording
from qoelab.physio._api import quality
from qoelab.physio._notes import note_lowered_cutoff, note_unused_signals
from qoelab.physio._options import (
    FIRST_SIGNAL,
    FeatureOptions,
    Names,
    RecordingOptions,
    TrialOptions,
    collect_changed_options,
)
from qoelab.physio._readers.recording import read_recording
from qoelab.physio._readers.sample_table import MIN_EEG_RATE_HZ
from qoelab.physio._readers.trials import RecordingsByName, TrialSource, TrialTable, find_trials
from qoelab.physio._results.features import Features

_MAX_REJECT_UV = 1e6


def features(
    trials: TrialSource,
    *,
    recordings: RecordingsByName | None = None,
    events: Names | None = None,
    duration: float | None = None,
    subject: str | None = None,
    stimulus: str | None = None,
    signals: Names | None = None,
    channels: Names | None = None,
    window: float = FeatureOptions.window,
    high: float | None = None,
    causal: bool = FeatureOptions.causal,
    baseline: float = FeatureOptions.baseline,
    reject: float = FeatureOptions.reject,
    ecg: str | None = None,
    breathing: str | None = None,
    names: Names | None = None,
    rate: float | None = None,
    unit: str | None = None,
) -> Features:
    """Extract band power, differential entropy and asymmetry by window, and heart and breathing features by trial.

    Parameters
    ----------
    trials : table, recording, or a list, dict or directory of recordings
        A table has a row for each trial: ``file``, ``subject``, ``onset`` (or ``event``), ``duration``, and ratings.
    recordings : dict, optional
        Recordings in memory, by their name in the ``file`` column.
    events : list of str, optional
        Without a table: a trial starts at each of these markers, which is its label. By default each recording is one
        trial.
    duration : float, optional
        The duration of every trial, in seconds.
    subject, stimulus : str, optional
        Those columns, if their names are unusual; or ``"none"``.
    signals, channels : list of str, optional
        As in `read`. By default those of the first recording.
    window : float, default 3
        The duration of a window, in seconds. Windows overlap by half.
    high : float, optional
        The upper cutoff of the filter: by default 47 Hz, or less if the sampling rate requires it.
    causal : bool, default False
        Filter forwards only, as a live stream must.
    baseline : float, default 0
        Subtract the mean EEG features of this many seconds before each onset.
    reject : float, default 0
        Drop an electrode's windows whose peak-to-peak amplitude exceeds this many microvolts; 0 drops none.
    ecg, breathing, names, rate, unit : optional
        As in `read`.

    Returns
    -------
    Features
        The features by window and by trial, and the quality of each recording.

    Examples
    --------
    A sine of 10 Hz and 20 uV has a power of 200 uV^2 in the alpha band:

    >>> import numpy as np
    >>> from qoelab import physio
    >>> sine = 20 * np.sin(2 * np.pi * 10 * np.arange(5000) / 250)
    >>> result = physio.features(sine, rate=250, names="O1")
    >>> round(result.per_trial["de_O1_alpha"].item(), 2)
    4.07
    """
    return extract_features(
        trials,
        recordings,
        TrialOptions(events=events, duration=duration, subject=subject, stimulus=stimulus),
        FeatureOptions(signals, channels, window, high, causal, baseline, reject),
        RecordingOptions(ecg=ecg, breathing=breathing, names=names, rate=rate, unit=unit),
    )


def extract_features(
    trials: TrialSource,
    recordings: RecordingsByName | None,
    trial_options: TrialOptions,
    feature_options: FeatureOptions,
    recording_options: RecordingOptions,
) -> Features:
    """Implement `features`."""
    _check_feature_options(feature_options)
    trial_table = find_trials(trials, recordings, trial_options, recording_options)
    extractor = _FeatureExtractor(trial_table, feature_options, recording_options)
    file_names = list(trial_table.recordings)
    summaries = [extractor.process_recording(name) for name in track_progress(file_names, len(file_names), "Reading")]
    config = extractor.config
    assert config is not None
    frame = trial_table.frame.assign(onset=extractor.spans[:, 0], duration=extractor.spans[:, 1])
    trial_features = [extractor.features_by_row[row] for row in range(len(frame))]
    notes = [
        *trial_table.notes,
        *extractor.notes,
        *(note for summary in summaries for note in summary.notes),
        *quality.check_trials(frame, trial_features, trial_table.table.source),
        *quality.collect_eeg_notes(summaries, config),
        *quality.collect_baseline_notes(frame, config.baseline),
    ]
    # The result must not keep recordings in memory alive.
    recording_paths = {name: source for name, source in trial_table.recordings.items() if isinstance(source, Path)}
    arguments = collect_changed_options(trial_options, feature_options, recording_options)
    return Features(
        config=config,
        trial_table=replace(trial_table, frame=frame, recordings=recording_paths),
        trials=trial_features,
        quality=quality.build_quality_frame(summaries, config),
        inputs=quality.build_inputs_frame(signal_input for summary in summaries for signal_input in summary.inputs),
        notes=tuple(notes),
        origin=Provenance.from_call("physio.features", trial_table.table.source, trial_table.paths, **arguments),
    )


class _FeatureExtractor:
    """Reads one recording at a time. The first fixes the signals, the electrodes and the filter for all."""

    def __init__(self, trial_table: TrialTable, options: FeatureOptions, recording_options: RecordingOptions) -> None:
        self._trial_table = trial_table
        self._options = options
        self._recording_options = recording_options
        self._rows_by_file = trial_table.frame.groupby("file", sort=False).indices
        self.config: FeatureConfig | None = None
        self.spans = np.empty((len(trial_table.frame), 2))
        self.features_by_row: dict[int, TrialFeatures] = {}
        self.notes: list[str] = []

    def process_recording(self, name: str) -> quality.RecordingSummary:
        """Extract the features of the trials of the recording `name`."""
        recording = read_recording(
            self._trial_table.recordings[name],
            name,
            self._recording_options,
            signals=self.config.signals if self.config else self._options.signals,
            channels=(self.config.channels or None) if self.config else self._options.channels,
            with_markers=self._trial_table.event_column is not None,
        )
        if self.config is None:
            self.config = _create_feature_config(recording, self._options)
            self.notes += _collect_config_notes(self.config, recording, self._options)
        rows = np.asarray(self._rows_by_file[name])
        self.spans[rows] = self._trial_table.resolve_spans(rows, recording)
        has_unit_option = self._recording_options.unit is not None
        trials, eeg_quality = extract_trial_features(
            recording, self.spans[rows], self.config, correct_unit=not has_unit_option
        )
        self.features_by_row.update(zip(rows.tolist(), trials, strict=True))
        return quality.summarize_recording(recording, trials, eeg_quality, has_unit_option=has_unit_option)


def _check_feature_options(options: FeatureOptions) -> None:
    check_number_range(options.window, "window", MIN_WINDOW_S, MAX_WINDOW_S)
    check_number_range(options.reject, "reject", 0, _MAX_REJECT_UV)
    check_number_range(options.baseline, "baseline", options.window if options.baseline else 0, MAX_BASELINE_S)
    if options.high is not None:
        check_number_range(options.high, "high", MIN_HIGH_CUTOFF_HZ, MAX_HIGH_CUTOFF_HZ)


def _create_feature_config(recording: Recording, options: FeatureOptions) -> FeatureConfig:
    if not recording.loaded_kinds:
        raise InputError(t"{Option('signals')} must name at least one of eeg, ecg and breathing.")
    eeg = recording.signals.get("eeg")
    if eeg and eeg.rate < MIN_EEG_RATE_HZ:
        raise InputError(
            t"{recording.source} is sampled at {eeg.rate:g} Hz, and EEG needs at least {MIN_EEG_RATE_HZ} Hz. Export "
            t"the raw samples, or correct {Option('rate')}."
        )
    if not eeg and (options.high not in (None, DEFAULT_HIGH_CUTOFF_HZ) or options.baseline or options.reject):
        raise InputError(
            t"{Option('high')}, {Option('baseline')} and {Option('reject')} apply only to EEG, and none is used. Omit "
            t"them."
        )
    default_high = choose_high_cutoff(eeg.rate) if eeg else DEFAULT_HIGH_CUTOFF_HZ
    return FeatureConfig(
        signals=recording.loaded_kinds,
        channels=eeg.names if eeg else (),
        window=float(options.window),
        high=float(options.high or default_high),
        causal=bool(options.causal),
        baseline=float(options.baseline),
        reject=float(options.reject),
    )


def _collect_config_notes(config: FeatureConfig, recording: Recording, options: FeatureOptions) -> list[str]:
    notes: list[str] = []
    if options.high is None and config.high < DEFAULT_HIGH_CUTOFF_HZ:
        rate = recording.signals["eeg"].rate
        notes.append(note_lowered_cutoff(rate=rate, cutoff_hz=config.high, last_band=config.bands[-1]))
    if options.signals == FIRST_SIGNAL and len(recording.available) > 1:
        notes.append(note_unused_signals(used=config.signals[0], available=recording.available))
    return notes
