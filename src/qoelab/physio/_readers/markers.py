"""Markers from trigger channels, and the matching of marker names."""

from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray, ObjectArray
from qoelab.core.identifiers import normalize_label
from qoelab.core.validation import format_suggestion
from qoelab.physio._algorithms.signals import Annotation, Signal

#: What MNE puts before BrainVision's markers, and Mind Monitor before its own.
_MARKER_PREFIXES = ("Stimulus/", "Comment/", "/muse/elements/", "/Marker/")

#: A channel whose values are further from integers is an analog input, and has no codes.
_MAX_CODE_ERROR = 0.1

# BioSemi's status channel has triggers in bits 0 to 15, and the state of the amplifier above them.
_TRIGGER_BITS = 0xFFFF
_SECOND_PORT_BITS = 0xFF00

#: A trigger and an annotation with the same code are one event if their onsets are this close.
_DUPLICATE_TOLERANCE_S = 0.01


def normalize_marker(text: str) -> str:
    """Return a key that is equal for the spellings of one marker, such as ``Stimulus/S  1`` and ``s1``."""
    for prefix in _MARKER_PREFIXES:
        text = text.removeprefix(prefix)
    return normalize_label(text).replace(" ", "")


def format_marker_suggestion(text: str, markers: Sequence[Annotation]) -> str:
    """Format a sentence that lists the `markers` most similar to `text`."""
    if not markers:
        return "It has no markers; list the onsets in a table of trials."
    return format_suggestion(text, dict.fromkeys(marker.text for marker in markers), "markers")


def convert_runs_to_markers(codes: IntArray | ObjectArray, times: FloatArray) -> list[Annotation]:
    """Create a marker for each run of a code other than 0. `times` has one more element, the end of the last run."""
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    boundaries = times[np.append(starts, len(codes))]
    runs = zip(boundaries[:-1].tolist(), np.diff(boundaries).tolist(), map(str, codes[starts]), strict=True)
    return [Annotation(onset, duration, text) for onset, duration, text in runs if text != "0"]


def decode_trigger_channel(channel: Signal, *, is_biosemi_status: bool = False) -> list[Annotation]:
    """Create a marker for each pulse in a signal of one channel. An analog channel gives none."""
    values = np.nan_to_num(channel.samples[0], posinf=0, neginf=0)
    rounded = np.rint(values)
    if not values.size or np.abs(values - rounded).max() > _MAX_CODE_ERROR:
        return []
    codes = rounded.astype(np.int64)
    if is_biosemi_status:
        codes &= _TRIGGER_BITS
        codes &= ~(np.bitwise_and.reduce(codes) & _SECOND_PORT_BITS)  # unconnected inputs read as 1 throughout
    times = channel.start + np.arange(len(codes) + 1) / channel.rate / channel.drift
    return convert_runs_to_markers(codes, times)


def merge_markers(annotations: Sequence[Annotation], triggers: Sequence[Annotation]) -> list[Annotation]:
    """Sort the markers of both lists by onset, without the `triggers` that repeat one of `annotations`."""
    annotated = {
        (normalize_marker(marker.text), round(marker.onset / _DUPLICATE_TOLERANCE_S) + shift)
        for marker in (annotations if triggers else ())
        for shift in (-1, 0, 1)
    }
    new_triggers = [
        marker for marker in triggers if (marker.text, round(marker.onset / _DUPLICATE_TOLERANCE_S)) not in annotated
    ]
    return sorted([*annotations, *new_triggers], key=lambda marker: marker.onset)
