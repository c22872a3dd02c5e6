"""The in-memory form of a recording, whatever its file format."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.validation import check_number_range

#: The limit for one kind of signal in one recording, summed over its channels: 8 GiB of samples.
MAX_SAMPLE_COUNT = 2**30
MIN_RATE_HZ = 1
MAX_RATE_HZ = 100_000


class Annotation(NamedTuple):
    """A marker, with its onset in seconds from the start of the recording."""

    onset: float
    duration: float
    text: str


@dataclass(frozen=True, eq=False)
class Signal:
    """The channels of one kind of signal.

    Attributes
    ----------
    names : tuple of str
        The channel names.
    samples : ndarray of shape (channels, samples)
        EEG and ECG in microvolts, breathing in the file's unit. NaN where the file has a gap, or marks a span or a
        channel as bad.
    rate : float
        The sampling rate in Hz.
    file_unit : str or None
        The voltage unit from which the samples were converted. None if neither the file nor the caller states one.
    """

    names: tuple[str, ...]
    samples: FloatArray
    rate: float
    start: float = 0.0  #: the time of the first sample, in seconds
    drift: float = 1.0  #: the effective sampling rate on the file's clock, divided by `rate`
    file_unit: str | None = None

    @property
    def end(self) -> float:
        """The time after the last sample, in seconds."""
        sample_count: int = self.samples.shape[1]
        return self.start + sample_count / self.rate / self.drift

    def cut(self, onset: float, duration: float) -> FloatArray:
        """Return a view of the samples that were recorded in the `duration` seconds from `onset`."""
        first_index = round((onset - self.start) * self.rate * self.drift)
        end_index = first_index + round(duration * self.rate)
        return self.samples[:, max(first_index, 0) : max(end_index, 0)]


@dataclass(frozen=True, eq=False)
class BeatIntervals:
    """The inter-beat intervals that a device exports in place of an ECG."""

    name: str  #: the column name
    file_unit: str
    end_times: FloatArray  #: the time of the beat that ends each interval, in seconds
    intervals_ms: FloatArray
    follows_previous: BoolArray  #: False where the device skipped beats before the interval

    @property
    def end(self) -> float:
        """The time of the last beat, in seconds."""
        return float(self.end_times[-1])

    def select_span(self, onset: float, duration: float) -> slice:
        """Select the intervals that end in the `duration` seconds after `onset`."""
        first_index, end_index = np.searchsorted(self.end_times, [onset, onset + duration], side="right")
        return slice(int(first_index), int(end_index))


@dataclass(frozen=True, eq=False)
class Recording:
    """The signals and markers of one recording.

    Attributes
    ----------
    signals : dict
        A `Signal` under each of ``"eeg"``, ``"ecg"`` and ``"breathing"`` that was found and requested.
    annotations : list
        The onset, duration and text of each marker, including the codes of trigger channels.
    available : tuple of str
        The kinds of signal that the recording has, whether they were requested or not.
    beats : object or None
        For an export of inter-beat intervals, which stands for ``"ecg"``: their `end_times` and `intervals_ms`.
    """

    source: str
    signals: dict[str, Signal]
    annotations: list[Annotation]
    available: tuple[str, ...]
    notes: tuple[str, ...]
    beats: BeatIntervals | None = None

    @property
    def loaded_kinds(self) -> tuple[str, ...]:
        """The kinds of signal that were read."""
        return tuple(self.signals) if self.beats is None else ("ecg",)

    @property
    def end(self) -> float:
        """The time at which the longest signal ends, in seconds."""
        return max(signal.end for signal in self.signals.values()) if self.beats is None else self.beats.end


def check_sampling_rate(rate: float) -> None:
    """Raise `InputError` unless `rate` is a supported sampling rate in Hz."""
    check_number_range(rate, "rate", MIN_RATE_HZ, MAX_RATE_HZ)


def check_sample_count(source: str, sample_count: float) -> None:
    """Raise `InputError` if `sample_count` samples would not fit in memory."""
    if not sample_count <= MAX_SAMPLE_COUNT:
        raise InputError(
            t"{source} has {sample_count:,.0f} samples, including its gaps; the limit is {MAX_SAMPLE_COUNT:,}. Select "
            t"fewer channels with {Option('channels')}, or split the recording."
        )
