"""What was read from each recording, and the notes on recordings and trials that are partly unusable."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.physio import _notes
from qoelab.physio._algorithms.evaluation.groups import OVERLAP_TOLERANCE_S
from qoelab.physio._algorithms.features.config import FeatureConfig
from qoelab.physio._algorithms.features.extraction import (
    DEFAULT_ARTEFACT_LIMIT_UV,
    OUTSIDE_RECORDING,
    EegQuality,
    TrialFeatures,
)
from qoelab.physio._algorithms.signals import Recording
from qoelab.physio._algorithms.units import MAX_USUAL_STD_UV, MIN_USUAL_STD_UV, format_scaled_unit

#: A smaller fraction of windows with artefacts gets no note.
_MIN_NOTED_ARTEFACT_FRACTION = 0.05


class SignalInput(NamedTuple):
    """The channels and the unit of one signal, as a row of `Features.inputs`."""

    signal: str
    channels: str
    unit: str | None
    unit_source: str | None


@dataclass(frozen=True, eq=False)
class RecordingSummary:
    """What remains of a recording after its samples have been released."""

    name: str
    rate: float | None  #: of the first signal; None for inter-beat intervals
    inputs: Sequence[SignalInput]
    trials: Sequence[TrialFeatures]
    eeg_quality: EegQuality | None
    notes: Sequence[str]


def summarize_recording(
    recording: Recording, trials: Sequence[TrialFeatures], eeg_quality: EegQuality | None, *, has_unit_option: bool
) -> RecordingSummary:
    """Summarize `recording` and the features of its `trials`."""
    inputs = list(_iterate_inputs(recording, eeg_quality, has_unit_option))
    notes = list(recording.notes)
    if eeg_quality and eeg_quality.unit_correction != 1:
        unit = recording.signals["eeg"].file_unit or "uV"
        notes.append(_notes.note_rescaled_unit(files=[recording.source], unit=unit, scale=eeg_quality.unit_correction))
    elif eeg_quality and (eeg_quality.std_uv < MIN_USUAL_STD_UV or eeg_quality.std_uv > MAX_USUAL_STD_UV):
        notes.append(
            _notes.note_unusual_amplitude(files=[recording.source], low_uv=MIN_USUAL_STD_UV, high_uv=MAX_USUAL_STD_UV)
        )
    rate = next((signal.rate for signal in recording.signals.values()), None)
    return RecordingSummary(recording.source, rate, inputs, trials, eeg_quality, notes)


def build_inputs_frame(inputs: Iterable[SignalInput]) -> pd.DataFrame:
    """Build a row for each distinct input, with the number of recordings that have it."""
    rows = [(*signal_input, recording_count) for signal_input, recording_count in Counter(inputs).items()]
    return pd.DataFrame(rows, columns=[*SignalInput._fields, "recordings"])


def build_quality_frame(summaries: Sequence[RecordingSummary], config: FeatureConfig) -> pd.DataFrame:
    """Build a row for each recording."""
    rows = []
    for summary in summaries:
        row: dict[str, object] = {"file": summary.name, "rate_hz": summary.rate, "trials": len(summary.trials)}
        if quality := summary.eeg_quality:
            row |= {
                "channels": len(config.channels),
                "sd_uv": quality.std_uv,
                "windows": quality.window_count,
                "broken_windows": quality.broken_window_count,
                "artefact_share": quality.artefact_fraction,
                "flat_channels": format_list(quality.flat_channels, max_items=len(config.channels)) or None,
            }
        for kind in config.peripheral_signals:
            row[f"trials_without_{kind}"] = sum(bool(trial.peripheral[kind].problem) for trial in summary.trials)
        rows.append(row)
    return pd.DataFrame(rows)


def check_trials(frame: pd.DataFrame, trials: Sequence[TrialFeatures], source: str) -> list[str]:
    """Return the notes on unusable and incomplete trials, or raise `InputError` if too few are usable."""
    excluded: dict[str, list[_notes.TrialLocation]] = {}
    incomplete: dict[str, list[_notes.TrialLocation]] = {}
    truncated: list[_notes.TrialLocation] = []
    locations = zip(frame["trial"].tolist(), frame["file"].tolist(), frame["onset"].tolist(), strict=True)
    for trial, location in zip(trials, locations, strict=True):
        if trial.problem:
            excluded.setdefault(trial.problem, []).append(location)
            continue
        for features in trial.peripheral.values():
            if features.problem:
                incomplete.setdefault(features.problem, []).append(location)
        if trial.is_truncated:
            truncated.append(location)
    notes: list[str] = [_notes.note_excluded_trials(trials_by_reason=excluded)] if excluded else []
    # If most trials are outside their recordings, the onsets are in another unit and the remaining trials are wrong.
    if all(trial.problem for trial in trials) or 2 * len(excluded.get(OUTSIDE_RECORDING, ())) > len(trials):
        raise InputError(
            t"{source}: too few trials are usable. {notes[0]} Onsets and durations must be in seconds. "
            t"{Option('duration')}, {Option('window')}, {Option('baseline')}, {Option('reject')} and "
            t"{Option('signals')} change what a trial needs."
        )
    if incomplete:
        notes.append(_notes.note_missing_features(trials_by_reason=incomplete))
    if truncated:
        notes.append(_notes.note_truncated_trials(trials=truncated))
    return notes


def collect_eeg_notes(summaries: Sequence[RecordingSummary], config: FeatureConfig) -> list[str]:
    """Collect the notes on flat electrodes, dropped windows and artefacts."""
    qualities = {summary.name: summary.eeg_quality for summary in summaries if summary.eeg_quality}
    if not qualities:
        return []
    notes: list[str] = []
    flat_channels = {name: quality.flat_channels for name, quality in qualities.items() if quality.flat_channels}
    if flat_channels:
        notes.append(_notes.note_flat_channels(channels_by_file=flat_channels))
    if broken_window_count := sum(quality.broken_window_count for quality in qualities.values()):
        notes.append(_notes.note_dropped_windows(window_count=broken_window_count))
    window_counts = np.array([quality.window_count for quality in qualities.values()])
    fractions = np.array([quality.artefact_fraction for quality in qualities.values()])
    fraction = float(np.nansum(fractions * window_counts) / window_counts.sum())
    if fraction >= _MIN_NOTED_ARTEFACT_FRACTION or config.reject:
        limit_uv = config.reject or DEFAULT_ARTEFACT_LIMIT_UV
        notes.append(_notes.note_artefacts(fraction=fraction, limit_uv=limit_uv, are_rejected=bool(config.reject)))
    return notes


def collect_baseline_notes(frame: pd.DataFrame, baseline_s: float) -> list[str]:
    """Collect a note if a baseline overlaps the previous trial or starts before its recording."""
    if not baseline_s:
        return []
    ordered = frame.sort_values("onset")
    previous_ends = (ordered["onset"] + ordered["duration"]).groupby(ordered["file"]).shift(fill_value=0).sort_index()
    overlaps = frame["onset"] - baseline_s < previous_ends - OVERLAP_TOLERANCE_S
    return [_notes.note_baseline_overlap(trials=frame["trial"][overlaps].tolist())] if overlaps.any() else []


def _iterate_inputs(
    recording: Recording, eeg_quality: EegQuality | None, has_unit_option: bool
) -> Iterator[SignalInput]:
    if recording.beats is not None:
        yield SignalInput("ecg", recording.beats.name, recording.beats.file_unit, "values")
    for kind, signal in recording.signals.items():
        channels = ", ".join(signal.names)
        if kind != "eeg":
            yield SignalInput(kind, channels, signal.file_unit, "file" if signal.file_unit else None)
        elif eeg_quality and eeg_quality.unit_correction != 1:
            unit = format_scaled_unit(signal.file_unit or "uV", eeg_quality.unit_correction)
            yield SignalInput(kind, channels, unit, "values")
        elif signal.file_unit:
            yield SignalInput(kind, channels, signal.file_unit, "option" if has_unit_option else "file")
        else:
            yield SignalInput(kind, channels, "uV", "assumed")
