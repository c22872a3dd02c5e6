"""The interface of all recording formats."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from qoelab.core.io.files import translate_read_errors
from qoelab.physio._algorithms.signals import Annotation, Signal


class LoadedChannels(NamedTuple):
    """Samples as the file has them."""

    signal: Signal
    units: Sequence[str | None]  #: the voltage unit of each channel, where the file states one


class LazyRecording(ABC):
    """A recording whose header has been read. Only the channels that are requested are loaded.

    Attributes
    ----------
    source : str
        The name of the recording in messages.
    channel_names : list of str
        As the file spells them.
    channel_types : list of str
        What the header states about each channel, such as ``"eeg"`` or ``"stim"``; empty where it states nothing.
    notes : list of str
        What the reader assumed.
    """

    def __init__(self, source: str, channel_names: Sequence[str], channel_types: Sequence[str]) -> None:
        self.source = source
        self.channel_names = list(channel_names)
        self.channel_types = list(channel_types)
        self.notes: list[str] = []

    @abstractmethod
    def load_channels(self, indices: Sequence[int], kind: str) -> LoadedChannels:
        """Load the channels at `indices`, which the caller takes as a signal of `kind`."""

    def read_markers(self) -> list[Annotation]:
        """Read the annotations and the codes of the trigger channels."""
        return []


def translate_recording_errors(source: str) -> AbstractContextManager[None]:
    """Report an exception of a third-party parser as an `InputError` about the recording `source`."""
    return translate_read_errors(source, "a recording", "Export it again, and keep its companion files beside it.")
