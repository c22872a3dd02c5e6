"""The reader of recordings in any format: it opens the source, selects channels and converts units."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from qoelab.core.arrays import NumericArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import get_file_signature
from qoelab.core.messages import Option
from qoelab.core.tables.read import TableSource, open_table
from qoelab.core.tables.table import Table
from qoelab.core.validation import check_type, resolve_choice
from qoelab.physio._algorithms.electrodes import normalize_channel_name, simplify_channel_names
from qoelab.physio._algorithms.signals import Recording, Signal, check_sampling_rate
from qoelab.physio._algorithms.units import MICROVOLTS_PER_UNIT, resolve_voltage_unit
from qoelab.physio._notes import note_rate_from_file
from qoelab.physio._options import FIRST_SIGNAL, SIGNAL_KINDS, Names, RecordingOptions, collect_changed_options
from qoelab.physio._readers.ant import AntRecording, is_ant_file
from qoelab.physio._readers.channels import MAX_LISTED_CHANNELS, UNKNOWN_KIND, classify_channels, select_channels
from qoelab.physio._readers.device_formats import RECORDING_FORMATS
from qoelab.physio._readers.edf import EDF_SUFFIXES, EdfRecording
from qoelab.physio._readers.intervals import read_interval_recording
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels
from qoelab.physio._readers.mne_formats import MNE_SUFFIXES, MneRecording, open_mne_file
from qoelab.physio._readers.sample_table import TableRecording
from qoelab.physio._readers.xdf import XDF_SUFFIXES, XdfRecording

if TYPE_CHECKING:
    from mne.io import BaseRaw

type RecordingSource = TableSource | NumericArray | BaseRaw

#: The extensions of recordings other than tables.
RECORDING_SUFFIXES = (*EDF_SUFFIXES, *MNE_SUFFIXES, *XDF_SUFFIXES)

#: The data and marker files of BrainVision and EEGLAB, which are read through their header file.
COMPANION_SUFFIXES = (".eeg", ".vmrk", ".fdt")

#: A file's sampling rate may differ from the argument `rate` by this fraction without a note.
_RATE_TOLERANCE = 0.01


class _ArrayRecording(LazyRecording):
    """An array with a row for each channel. By passing one, the caller states that its unnamed rows are EEG."""

    def __init__(self, array: NumericArray, rate: float | None, source: str) -> None:
        self._samples = np.atleast_2d(array)
        channel_count = len(self._samples)
        if rate is None or self._samples.ndim != 2 or channel_count > self._samples.shape[1]:
            raise InputError(
                t"An array needs a row for each channel, and its sampling rate in {Option('rate')}. {source} has the "
                t"shape {array.shape}."
            )
        self._rate = rate
        super().__init__(source, [f"channel {index + 1}" for index in range(channel_count)], ["eeg"] * channel_count)

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        samples = self._samples[list(indices)].astype(float, copy=False)
        return LoadedChannels(Signal((), samples, self._rate), [None] * len(indices))


def read_recording(
    data: RecordingSource,
    source: str,
    options: RecordingOptions,
    *,
    signals: Names | None = None,
    channels: Names | None = None,
    with_markers: bool = True,
) -> Recording:
    """Read the `signals` of a recording. Markers are optional, because a trigger channel takes a pass of its own."""
    if options.rate is not None:
        check_sampling_rate(options.rate)
    # Any option that describes samples says that an unnamed column is not a list of intervals.
    may_be_interval_list = not collect_changed_options(options) and channels is None
    opened = _open_recording(data, source, options.rate, may_be_interval_list)
    if isinstance(opened, Recording):
        _resolve_signal_kinds(signals, opened.available, source, [opened.beats.name] if opened.beats else [])
        return replace(opened, source=source)
    names = _rename_channels(opened, options.names)
    indices_by_kind = _assign_channels(opened, names, channels, options)
    available = tuple(kind for kind in SIGNAL_KINDS if indices_by_kind[kind])
    loaded_signals = {
        kind: _load_signal(opened, kind, indices_by_kind[kind], names, options.unit)
        for kind in _resolve_signal_kinds(signals, available, source, names)
    }
    notes = list(opened.notes)
    for signal in loaded_signals.values():
        if options.rate and abs(signal.rate / options.rate - 1) > _RATE_TOLERANCE:
            notes.append(note_rate_from_file(file_rate=signal.rate, requested_rate=options.rate))
    markers = opened.read_markers() if with_markers else []
    return Recording(source, loaded_signals, markers, available, tuple(notes))


def _open_recording(
    data: RecordingSource, source: str, rate: float | None, may_be_interval_list: bool
) -> LazyRecording | Recording:
    """Open `data` with the reader for its type or extension. Inter-beat intervals are read at once."""
    if isinstance(data, np.ndarray):
        return _ArrayRecording(data, rate, source)
    if hasattr(data, "get_channel_types"):  # an isinstance check would import MNE
        return MneRecording(data, source)
    if not isinstance(data, pd.DataFrame | Table):
        check_type(data, str | os.PathLike, "recording", "a path, an MNE recording, a DataFrame or an array")
        path = Path(data)
        get_file_signature(path)  # reports a missing file before a parser does
        file_name = path.name.lower()
        if file_name.endswith(COMPANION_SUFFIXES):
            raise InputError(f"{source} is one part of a recording. Name the .vhdr or .set file beside it.")
        if file_name.endswith(EDF_SUFFIXES):
            return EdfRecording(path, source)
        if is_ant_file(path, source):
            return AntRecording(path, source)
        if file_name.endswith(MNE_SUFFIXES):
            return open_mne_file(path, source)
        if file_name.endswith(XDF_SUFFIXES):
            return XdfRecording(path, source)
    table = open_table(data, formats=RECORDING_FORMATS)
    return read_interval_recording(table, allow_unnamed=may_be_interval_list) or TableRecording(table, rate)


def _rename_channels(recording: LazyRecording, new_names: Names | None) -> list[str]:
    """Apply `new_names` to all channels, to the EEG channels or to the unknown channels, whichever are as many."""
    names = list(recording.channel_names)
    if new_names is None:
        return names
    replacements = parse_name_list(new_names)
    indices_by_kind = classify_channels(names, recording.channel_types)
    unnamed_indices = indices_by_kind["eeg"] or indices_by_kind[UNKNOWN_KIND]
    indices = range(len(names)) if len(replacements) == len(names) else unnamed_indices
    if len(replacements) != len(indices):
        raise InputError(
            t"{Option('names')} has {len(replacements)} names, but {recording.source} has {len(indices) or len(names)} "
            t"channels to name."
        )
    for index, name in zip(indices, replacements, strict=True):
        names[index] = name
    return names


def _assign_channels(
    recording: LazyRecording, names: Sequence[str], channels: Names | None, options: RecordingOptions
) -> dict[str, list[int]]:
    """Find the channel indices of each kind of signal. The caller's selection overrides the names and the header."""
    indices_by_kind = classify_channels(names, recording.channel_types)
    for kind, name in (("ecg", options.ecg), ("breathing", options.breathing)):
        if name is not None:
            indices_by_kind[kind] = select_channels([name], names, recording.source, kind)
            indices_by_kind["eeg"] = [index for index in indices_by_kind["eeg"] if index not in indices_by_kind[kind]]
    if channels is not None:
        indices_by_kind["eeg"] = select_channels(channels, names, recording.source)
    return indices_by_kind


def _resolve_signal_kinds(
    signals: Names | None, available: Sequence[str], source: str, channel_names: Sequence[str]
) -> list[str]:
    """Return the requested kinds of signal in the order of `SIGNAL_KINDS`, after checking that they are available."""
    channel_list = format_list(channel_names, max_items=MAX_LISTED_CHANNELS) or "none"
    if signals is None or signals == FIRST_SIGNAL:
        if not available:
            raise InputError(
                t"{source}: neither the channel names nor the header identify EEG, ECG or breathing. The channels are "
                t"{channel_list}. Select the EEG channels with {Option('channels')}, give them their electrode names "
                t"with {Option('names')}, or name one with {Option('ecg')} or {Option('breathing')}."
            )
        return list(available if signals is None else available[:1])
    requested_kinds = [resolve_choice(kind, SIGNAL_KINDS, "signal") for kind in parse_name_list(signals)]
    for kind in requested_kinds:
        if kind not in available:
            parameter = "channels" if kind == "eeg" else kind
            raise InputError(
                t"{source}: neither the channel names nor the header identify the signal {kind!r}. The channels are "
                t"{channel_list}. Select it with {Option(parameter)}, or request others with {Option('signals')}."
            )
    return [kind for kind in SIGNAL_KINDS if kind in requested_kinds]


def _load_signal(
    recording: LazyRecording, kind: str, indices: Sequence[int], names: Sequence[str], eeg_unit: str | None
) -> Signal:
    """Load one kind of signal under simplified channel names, and convert voltages to microvolts."""
    signal, units = recording.load_channels(indices, kind)
    if kind == "eeg" and eeg_unit is not None:
        units = [resolve_voltage_unit(eeg_unit)] * len(units)
    elif kind == "breathing":
        units = [None]
    scales = np.array([MICROVOLTS_PER_UNIT[unit or "uV"] for unit in units])
    if (scales != 1).any():
        signal.samples[:] *= scales[:, None]
    all_simple_names = simplify_channel_names(names)
    signal_names = [all_simple_names[index] for index in indices]
    if len(set(map(normalize_channel_name, signal_names))) < len(signal_names):  # one electrode, several references
        signal_names = [names[index] for index in indices]
    file_unit = "/".join(dict.fromkeys(map(str, units))) if all(units) else None
    return replace(signal, names=tuple(signal_names), file_unit=file_unit)
