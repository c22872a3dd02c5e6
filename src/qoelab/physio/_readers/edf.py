"""EDF and BDF files, including discontinuous ones (EDF+D).

MNE reads the samples. It does not expose a channel's own rate, unit or transducer, nor the start time of each data
record, and it drops the annotations that a pause moves past the last sample. This module reads those from the file,
by the specification of Kemp and Olivan (2003).
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.io.files import decode_text
from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.clock import SampleClock
from qoelab.physio._algorithms.signals import Annotation, Signal
from qoelab.physio._algorithms.units import parse_voltage_unit
from qoelab.physio._readers.channels import is_trigger_channel
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels, translate_recording_errors
from qoelab.physio._readers.markers import decode_trigger_channel, merge_markers
from qoelab.physio._readers.mne_formats import mask_bad_spans, read_raw_channels

if TYPE_CHECKING:
    from mne.io import BaseRaw

EDF_SUFFIXES = (".edf", ".bdf")

# The header has one block for the file, and one for each channel.
_HEADER_BLOCK_BYTES = 256
_CONTINUITY_FIELD = slice(192, 197)
_CHANNEL_COUNT_FIELD = slice(252, 256)

#: The offset and the width in bytes of the fields of a channel's block.
_CHANNEL_FIELDS = {"label": (0, 16), "transducer": (16, 80), "unit": (96, 8), "samples_per_record": (216, 8)}

_ANNOTATION_LABELS = ("EDF Annotations", "BDF Annotations")
_CHANNEL_SEPARATOR = "@@"
_EEG_TRANSDUCER = re.compile(r"eeg|electrode", re.IGNORECASE)

#: A time-stamped annotation list. The first in each data record has the start time of that record.
_ANNOTATION_LIST = re.compile(rb"(?P<onset>[+-]\d+\.?\d*)(?:\x15(?P<duration>\d+\.?\d*))?\x14(?P<texts>[^\0]*)\x14\0")


@dataclass(frozen=True)
class _ChannelHeader:
    label: str
    transducer: str
    unit: str
    samples_per_record: int


@dataclass(frozen=True)
class _Header:
    channels: list[_ChannelHeader]  #: including the annotation channels
    is_discontinuous: bool
    bytes_per_sample: int


class EdfRecording(LazyRecording):
    """An EDF or BDF file. Each kind of signal keeps its own sampling rate, and pauses are gaps."""

    def __init__(self, path: Path, source: str) -> None:
        check_extra_installed("physio", "mne", f"Reading {source}")
        self._path = path
        self._raw = _open_raw(path, source)
        with translate_recording_errors(source):
            self._header = _read_header(path)
            self._record_onsets, self._annotations = _read_annotations(path, self._header, source)
        self._channels = [channel for channel in self._header.channels if channel.label not in _ANNOTATION_LABELS]
        types = ["eeg" if _EEG_TRANSDUCER.search(channel.transducer) else "" for channel in self._channels]
        super().__init__(source, self._raw.ch_names, types)

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        signal = self._read_physical_values(indices)
        mask_bad_spans(signal, self._annotations)
        return LoadedChannels(signal, [parse_voltage_unit(self._channels[index].unit) for index in indices])

    def read_markers(self) -> list[Annotation]:
        triggers = []
        for index, name in enumerate(self.channel_names):
            if is_trigger_channel(name):
                is_biosemi_status = name.casefold() == "status"
                channel = self._read_physical_values([index])
                triggers += decode_trigger_channel(channel, is_biosemi_status=is_biosemi_status)
        return merge_markers(self._annotations, triggers)

    def _read_physical_values(self, indices: Sequence[int]) -> Signal:
        names = [self.channel_names[index] for index in indices]
        record_sizes = [self._channels[index].samples_per_record for index in indices]
        raw = self._raw
        if min(record_sizes) < max(channel.samples_per_record for channel in self._channels):
            raw = _open_raw(self._path, self.source, names)  # MNE resamples to the highest rate that it has opened
        signal = read_raw_channels(raw, [raw.ch_names.index(name) for name in names], self.source)
        # MNE converts only the units that it recognizes to volts, and has no public record of which those were.
        signal.samples[:] /= self._raw._raw_extras[0]["units"][indices, None]
        return self._insert_pauses(signal, max(record_sizes)) if self._header.is_discontinuous else signal

    def _insert_pauses(self, signal: Signal, samples_per_record: int) -> Signal:
        """Move each data record to its start time, with NaN in the pauses."""
        record_starts = np.round(self._record_onsets * signal.rate)
        # Start times are rounded decimals, so a record within one sample of its predecessor's end continues it.
        pauses = np.diff(record_starts) - samples_per_record
        pauses[np.abs(pauses) <= 1] = 0
        if len(record_starts) * samples_per_record != signal.samples.shape[1] or not (pauses >= 0).all():
            raise InputError(
                f"{self.source} is discontinuous (EDF+D), and the start times of its data records are missing or "
                "overlap. Export it again."
            )
        shifts = np.repeat(np.append(0, np.cumsum(pauses)), samples_per_record)
        clock = SampleClock(signal.rate, 0.0, 1.0, np.arange(len(shifts)) + shifts)
        return clock.build_signal(signal.names, signal.samples, self.source)


def _open_raw(path: Path, source: str, channel_names: Sequence[str] | None = None) -> BaseRaw:
    import mne

    with translate_recording_errors(source):
        # Latin-1 accepts any bytes in the annotations, which `_read_annotations` decodes.
        return mne.io.read_raw(
            path, include=channel_names, exclude_after_unique=True, encoding="latin1", verbose="error"
        )


def _read_header(path: Path) -> _Header:
    with path.open("rb") as file:
        file_block = file.read(_HEADER_BLOCK_BYTES)
        channel_count = int(file_block[_CHANNEL_COUNT_FIELD].partition(b"\0")[0])
        channel_blocks = file.read(channel_count * _HEADER_BLOCK_BYTES)

    def read_field(name: str, channel_index: int) -> str:
        # Each field is stored for all channels before the next field.
        offset, width = _CHANNEL_FIELDS[name]
        start = offset * channel_count + width * channel_index
        return channel_blocks[start : start + width].partition(b"\0")[0].decode("latin1").strip()

    channels = [
        _ChannelHeader(
            label=read_field("label", index),
            transducer=read_field("transducer", index),
            unit=read_field("unit", index),
            samples_per_record=int(read_field("samples_per_record", index)),
        )
        for index in range(channel_count)
    ]
    is_discontinuous = file_block[_CONTINUITY_FIELD] in (b"EDF+D", b"BDF+D")
    return _Header(channels, is_discontinuous, bytes_per_sample=3 if path.suffix.lower() == ".bdf" else 2)


def _read_annotation_records(path: Path, header: _Header) -> list[bytes]:
    """Read the bytes of the annotation channels in each complete data record."""
    channel_sizes = [header.bytes_per_sample * channel.samples_per_record for channel in header.channels]
    is_annotation_byte = np.repeat([channel.label in _ANNOTATION_LABELS for channel in header.channels], channel_sizes)
    header_size = _HEADER_BLOCK_BYTES * (1 + len(header.channels))
    record_count = (path.stat().st_size - header_size) // len(is_annotation_byte)
    if not (is_annotation_byte.any() and record_count):
        return []
    records = np.memmap(path, np.uint8, "r", header_size, (record_count, len(is_annotation_byte)))
    return [record.tobytes() for record in np.asarray(records)[:, is_annotation_byte]]


def _read_annotations(path: Path, header: _Header, source: str) -> tuple[FloatArray, list[Annotation]]:
    """Read the start time of each data record, and the annotations. Both are relative to the first record."""
    record_onsets = []
    entries: list[tuple[float, float, bytes]] = []
    for record in _read_annotation_records(path, header):
        for list_index, match in enumerate(_ANNOTATION_LIST.finditer(record + b"\0")):
            onset = float(match["onset"])
            texts = match["texts"].split(b"\x14")
            if list_index == 0 and not texts[0]:
                record_onsets.append(onset)
            duration = float(match["duration"] or 0)
            entries += [(onset, duration, text) for text in texts if text]
    origin = record_onsets[0] if record_onsets else 0.0
    # The specification requires UTF-8, but Latin-1 is common. Detection is more reliable on all texts together.
    joined_texts = b"\n".join(text.replace(b"\n", b" ") for _, _, text in entries)
    decoded_texts = joined_texts.decode() if joined_texts.isascii() else decode_text(joined_texts, source, None)
    annotations = [
        Annotation(onset - origin, duration, text)
        for (onset, duration, _), text in zip(entries, decoded_texts.split("\n"), strict=False)
    ]
    return np.array(record_onsets) - origin, _merge_channel_annotations(annotations)


def _merge_channel_annotations(annotations: Sequence[Annotation]) -> list[Annotation]:
    """Merge the copies that MNE exports of an annotation for each of its channels, as ``TEXT@@CHANNEL``."""
    general = [annotation for annotation in annotations if _CHANNEL_SEPARATOR not in annotation.text]
    specific = [
        annotation._replace(text=annotation.text.partition(_CHANNEL_SEPARATOR)[0])
        for annotation in annotations
        if _CHANNEL_SEPARATOR in annotation.text
    ]
    return [*general, *dict.fromkeys(specific)]
