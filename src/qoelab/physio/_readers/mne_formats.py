"""BrainVision, EEGLAB, FIF, GDF, EGI and Neuroscan files, and recordings in memory, through MNE."""

import io
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.signals import Annotation, Signal, check_sample_count
from qoelab.physio._algorithms.units import MICROVOLTS_PER_UNIT
from qoelab.physio._readers.channels import is_trigger_channel
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels, translate_recording_errors
from qoelab.physio._readers.markers import decode_trigger_channel, merge_markers

if TYPE_CHECKING:
    from mne.io import BaseRaw

MNE_SUFFIXES = (".gdf", ".vhdr", ".set", ".fif", ".fif.gz", ".raw", ".mff", ".cnt")

#: The packages that MNE imports only when it reads these formats.
_REQUIRED_MODULES = {".set": "pymatreader", ".mff": "mffpy"}

#: Neuromag's channels that sum the binary trigger lines, in order of preference.
_COMBINED_TRIGGER_NAMES = ("STI101", "STI 014")

_BAD_SPAN_PREFIXES = ("bad_", "bad ", "edge boundary")


class MneRecording(LazyRecording):
    """An MNE recording.

    Parameters
    ----------
    raw : mne.io.Raw
        It is not modified.
    source : str
        The name of the recording in messages.
    file_unit : str
        The unit of the voltages in the file, which MNE has converted to volts.
    """

    def __init__(self, raw: BaseRaw, source: str, file_unit: str = "V") -> None:
        super().__init__(source, raw.ch_names, raw.get_channel_types())
        self._raw = raw
        self._file_unit = file_unit
        self._annotations = _convert_annotations(raw)

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        signal = read_raw_channels(self._raw, indices, self.source)
        mask_bad_spans(signal, self._annotations)
        # The type of a channel does not decide this: EEGLAB's voltages arrive in volts even if they are typed as misc.
        is_voltage = kind != "breathing" or self.channel_types[indices[0]] in ("eeg", "ecg")
        if is_voltage and self._file_unit != "V":
            signal.samples[:] *= MICROVOLTS_PER_UNIT["V"] / MICROVOLTS_PER_UNIT[self._file_unit]
        return LoadedChannels(signal, [self._file_unit] * len(indices))

    def read_markers(self) -> list[Annotation]:
        triggers = []
        for index in self._find_trigger_channels():
            triggers += decode_trigger_channel(read_raw_channels(self._raw, [index], self.source))
        return merge_markers(self._annotations, triggers)

    def _find_trigger_channels(self) -> list[int]:
        for name in _COMBINED_TRIGGER_NAMES:
            if name in self.channel_names:
                return [self.channel_names.index(name)]
        # EGI has a channel for each event code, which MNE has already converted to annotations of that name.
        annotated_names = {annotation.text for annotation in self._annotations}
        return [
            index
            for index, name in enumerate(self.channel_names)
            if is_trigger_channel(name, self.channel_types[index]) and name not in annotated_names
        ]


def open_mne_file(path: Path, source: str) -> MneRecording:
    """Open a file with one of `MNE_SUFFIXES`."""
    suffix = path.suffix.lower()
    for module in ("mne", _REQUIRED_MODULES.get(suffix, "mne")):
        check_extra_installed("physio", module, f"Reading {source}")
    import mne

    # By the extension alone, MNE would not recognize .raw, and would try ANT Neuro's format for .cnt.
    read_raw = {".raw": mne.io.read_raw_egi, ".cnt": mne.io.read_raw_cnt}.get(suffix, mne.io.read_raw)
    with translate_recording_errors(source), _silence_mffpy(path):
        raw = read_raw(path, verbose="error")
    is_fif = path.name.lower().endswith((".fif", ".fif.gz"))
    recording = MneRecording(raw, source, "V" if is_fif else "uV")
    if suffix == ".gdf":  # a format for any biosignal, in which MNE takes every channel for EEG
        recording.channel_types = ["" if name == "eeg" else name for name in recording.channel_types]
    return recording


def read_raw_channels(raw: BaseRaw, indices: Sequence[int], source: str) -> Signal:
    """Read the channels at `indices` in MNE's units, with NaN throughout those that are marked bad."""
    check_sample_count(source, len(indices) * int(raw.n_times))
    names = tuple(raw.ch_names[index] for index in indices)
    with translate_recording_errors(source), _silence_mffpy(raw.filenames[0]):
        samples = raw.get_data(list(indices), verbose="error")
    samples[[name in raw.info["bads"] for name in names]] = np.nan
    return Signal(names, samples, float(raw.info["sfreq"]))


def mask_bad_spans(signal: Signal, annotations: Iterable[Annotation]) -> None:
    """Set the spans that `annotations` mark as bad to NaN, in place."""
    period = 1 / signal.rate
    for onset, duration, text in annotations:
        if text.lower().startswith(_BAD_SPAN_PREFIXES) or text == "BAD":
            signal.cut(onset, max(duration, period))[:] = np.nan
        elif text == "boundary" and onset > 0:  # EEGLAB removed a span here; the duration is that of the removed span
            signal.cut(onset, period)[:] = np.nan


def _silence_mffpy(path: Path | None) -> AbstractContextManager[object]:
    """Discard what mffpy prints while it reads an MFF directory, which would corrupt the JSON of a command."""
    is_mff = path is not None and ".mff" in (path.suffix.lower(), path.parent.suffix.lower())
    return redirect_stdout(io.StringIO()) if is_mff else nullcontext()


def _convert_annotations(raw: BaseRaw) -> list[Annotation]:
    annotations = raw.annotations
    onsets = (annotations.onset - raw.first_time).tolist()
    return list(map(Annotation, onsets, annotations.duration.tolist(), map(str, annotations.description), strict=True))
