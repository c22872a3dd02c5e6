"""ANT Neuro's CNT files, through the manufacturer's library.

MNE's reader of this format also asks that library for the date of birth, which ends the process with a segmentation
fault if the file has no subject information.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.signals import Annotation, Signal, check_sample_count
from qoelab.physio._algorithms.units import parse_voltage_unit
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels, translate_recording_errors
from qoelab.physio._readers.mne_formats import mask_bad_spans

#: Neuroscan's files have the same extension and no signature.
_SIGNATURES = (b"RIFF", b"RF64")

#: The amplifier's auxiliary inputs.
_BIPOLAR_PREFIX = "BIP"

#: The library returns all channels, so they are read in blocks of this many samples.
_BLOCK_SIZE = 2**14


def is_ant_file(path: Path, source: str) -> bool:
    """Return whether `path` is a CNT file of ANT Neuro."""
    if path.suffix.lower() != ".cnt":
        return False
    with translate_recording_errors(source), path.open("rb") as file:
        return file.read(len(_SIGNATURES[0])) in _SIGNATURES


class AntRecording(LazyRecording):
    """An ANT Neuro recording. It has gaps where the amplifier was disconnected."""

    def __init__(self, path: Path, source: str) -> None:
        check_extra_installed("physio", "antio", f"Reading {source}")
        from antio import parser, read_cnt  # type: ignore[import-untyped]

        with translate_recording_errors(source):
            self._file = read_cnt(path)
            self._rate = float(self._file.get_sample_frequency())
            names, self._units, *_ = parser.read_info(self._file)
            onsets, durations, texts, _, disconnections = parser.read_triggers(self._file)
        super().__init__(source, names, ["" if name.startswith(_BIPOLAR_PREFIX) else "eeg" for name in names])
        events = list(zip(onsets, durations, texts, strict=True))
        # Without a reconnection, the gap lasts to the end.
        stops = itertools.chain(disconnections["stop"], itertools.repeat(self._file.get_sample_count()))
        events += [(start, next(stops) - start, "BAD_disconnection") for start in disconnections["start"]]
        self._annotations = [
            Annotation(onset / self._rate, duration / self._rate, text) for onset, duration, text in sorted(events)
        ]

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        sample_count = self._file.get_sample_count()
        check_sample_count(self.source, len(indices) * sample_count)
        samples = np.empty((len(indices), sample_count))
        for start in range(0, sample_count, _BLOCK_SIZE):
            stop = min(start + _BLOCK_SIZE, sample_count)
            with translate_recording_errors(self.source):
                samples[:, start:stop] = self._file.get_samples_as_nparray(start, stop)[list(indices)]
        signal = Signal(tuple(self.channel_names[index] for index in indices), samples, self._rate)
        mask_bad_spans(signal, self._annotations)
        return LoadedChannels(signal, [parse_voltage_unit(self._units[index]) for index in indices])

    def read_markers(self) -> list[Annotation]:
        return self._annotations
