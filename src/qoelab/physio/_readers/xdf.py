"""XDF files of Lab Streaming Layer, compressed or not."""

import gzip
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.validation import check_extra_installed
from qoelab.physio._algorithms.clock import fit_sample_clock
from qoelab.physio._algorithms.signals import Annotation
from qoelab.physio._algorithms.units import parse_voltage_unit
from qoelab.physio._notes import note_several_eeg_streams
from qoelab.physio._readers.channels import is_trigger_channel
from qoelab.physio._readers.lazy import LazyRecording, LoadedChannels, translate_recording_errors
from qoelab.physio._readers.markers import decode_trigger_channel, merge_markers

XDF_SUFFIXES = (".xdf", ".xdfz", ".xdf.gz")

_GZIP_SIGNATURE = b"\x1f\x8b"


@dataclass(frozen=True, eq=False)
class _Stream:
    name: str
    content_type: str
    rate: float  #: 0 for a stream of markers
    times: FloatArray
    values: Any  #: from pyxdf: an array by sample and channel, or nested lists of strings
    descriptions: list[Any]  #: from pyxdf: the XML element of each channel

    @property
    def is_sampled(self) -> bool:
        return self.rate > 0 and isinstance(self.values, np.ndarray)


@dataclass(frozen=True, eq=False)
class _Channel:
    stream: _Stream
    column: int
    name: str
    content_type: str
    unit: str | None


class XdfRecording(LazyRecording):
    """The largest stream of each type, timed from the first EEG sample. Streams without a rate are markers."""

    def __init__(self, path: Path, source: str) -> None:
        self._streams = _load_streams(path, source)
        sampled_streams = [stream for stream in self._streams if stream.is_sampled]
        if not sampled_streams:
            raise InputError(f"{source} has no stream with samples. Record it again.")
        sampled_streams.sort(key=lambda stream: (stream.content_type != "eeg", -stream.values.size))
        largest_by_type: dict[str, _Stream] = {}
        for stream in sampled_streams:
            largest_by_type.setdefault(stream.content_type, stream)
        self._origin = float(sampled_streams[0].times[0])
        self._channels = [channel for stream in largest_by_type.values() for channel in _list_channels(stream)]
        names = [channel.name for channel in self._channels]
        super().__init__(source, names, [channel.content_type for channel in self._channels])
        if sum(stream.content_type == "eeg" for stream in sampled_streams) > 1:
            self.notes.append(note_several_eeg_streams(files=[source], stream=sampled_streams[0].name))

    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        channels = [self._channels[index] for index in indices]
        stream = channels[0].stream
        if any(channel.stream is not stream for channel in channels):
            raise InputError(
                t"{self.source}: the channels are in different streams. Select those of one with {Option('channels')}."
            )
        times = stream.times - self._origin
        clock = fit_sample_clock(times, stream.rate, lambda index: f"{self.source}, sample {index + 1}")
        values = stream.values.T[[channel.column for channel in channels]]
        signal = clock.build_signal([channel.name for channel in channels], values, self.source)
        return LoadedChannels(signal, [channel.unit for channel in channels])

    def read_markers(self) -> list[Annotation]:
        annotations = [
            Annotation(float(time) - self._origin, 0.0, str(values[0]).removesuffix(".0"))
            for stream in self._streams
            if stream.rate == 0
            for time, values in zip(stream.times, stream.values, strict=True)
        ]
        triggers = []
        for index, channel in enumerate(self._channels):
            if is_trigger_channel(channel.name, channel.content_type):
                triggers += decode_trigger_channel(self.load_channels([index], "trigger").signal)
        return merge_markers(annotations, triggers)


def _load_streams(path: Path, source: str) -> list[_Stream]:
    """Load the streams that have samples."""
    check_extra_installed("physio", "pyxdf", f"Reading {source}")
    import pyxdf

    with translate_recording_errors(source), path.open("rb") as file:
        is_compressed = file.peek(len(_GZIP_SIGNATURE)).startswith(_GZIP_SIGNATURE)
        streams, _ = pyxdf.load_xdf(gzip.GzipFile(fileobj=file) if is_compressed else file, dejitter_timestamps=False)
        return [_convert_stream(stream) for stream in streams if len(stream["time_stamps"])]


def _convert_stream(stream: Any) -> _Stream:
    header = stream["info"]
    channel_list = _get_child(_get_child(header, "desc"), "channels") or {}
    return _Stream(
        name=_get_child(header, "name"),
        content_type=_get_child(header, "type").lower(),
        rate=float(_get_child(header, "nominal_srate")),
        times=stream["time_stamps"],
        values=stream["time_series"],
        descriptions=channel_list.get("channel", []),
    )


def _list_channels(stream: _Stream) -> list[_Channel]:
    channel_count = stream.values.shape[1]
    descriptions = stream.descriptions if len(stream.descriptions) == channel_count else [{}] * channel_count
    channels = []
    for column, description in enumerate(descriptions):
        # Amplifiers put trigger and auxiliary channels in their EEG stream, and state that in the channel's type.
        channel_type = _get_child(description, "type").lower() if stream.content_type == "eeg" else ""
        channel = _Channel(
            stream=stream,
            column=column,
            name=_get_child(description, "label") or f"{stream.content_type or 'channel'} {column + 1}",
            content_type=channel_type or stream.content_type,
            unit=parse_voltage_unit(_get_child(description, "unit")),
        )
        channels.append(channel)
    return channels


def _get_child(element: Any, tag: str) -> Any:
    """Return the first child `tag` of an XML element as pyxdf represents it, or an empty string."""
    children = (element or {}).get(tag) or [""]
    return children[0] or ""
