"""The kind of signal in each channel, and the selection of channels by name."""

import re
from collections.abc import Sequence

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_name, parse_name_list
from qoelab.core.messages import Option
from qoelab.physio._algorithms.electrodes import (
    PAPER_ELECTRODES,
    get_scalp_region,
    is_bipolar_lead,
    normalize_channel_name,
    simplify_channel_names,
)
from qoelab.physio._options import SIGNAL_KINDS, Names

MAX_LISTED_CHANNELS = 40

#: The kind of a channel about which neither its name nor the header says anything.
UNKNOWN_KIND = "unknown"

# The patterns apply to the output of `normalize_name`. A name overrides a type, because many formats declare every
# channel as EEG.
_KIND_PATTERNS = {
    "ecg": re.compile(r"e[ck]g"),
    "breathing": re.compile(r"resp(?!onse)|breath|^rsp|thora|abdo|chest|airflow"),
    "other": re.compile(
        r"eog|emg|aux|^exg\d+$|^pol|s[ap]o2|ppg|gsr|^eda|temp|acc|gyr"  # other sensors
        r"|status|mark|trig|event|annot|^sti|digital|analog|notused|^other"  # inputs and markers
        r"|index|^sample|count|time|packet|frame|batter|qualit|^cq|rawcq|^hsi|interpol|impedance"  # device state
        r"|delta|theta|alpha|beta|gamma|power"  # the device's own features
        r"|label|class|rating|score|slider|respons|subject|trial|condition"  # the experiment
    ),
}
_EEG_NAME = re.compile(r"^eeg|eeg\d*$|^exgchannel\d+$")
_TRIGGER_NAME = re.compile(r"status|(markers?|events?|trig(gers?)?|trg|stim?)(channel|valueint)?\d*")

_KINDS_BY_TYPE = {"eeg": "eeg", "exg": "eeg", "ecg": "ecg", "resp": "breathing", "respiration": "breathing"}
_TRIGGER_TYPES = ("stim", "trigger", "triggers", "marker", "markers")


def classify_channel(name: str, channel_type: str) -> str:
    """Return one of `SIGNAL_KINDS`, ``"other"`` or `UNKNOWN_KIND` for a channel's name and its type in the header."""
    key = normalize_name(name)
    for kind, pattern in _KIND_PATTERNS.items():
        if pattern.search(key):
            return kind
    if channel_type:
        return _KINDS_BY_TYPE.get(channel_type.lower(), "other")
    if get_scalp_region(name) or is_bipolar_lead(name) or _EEG_NAME.search(key):
        return "eeg"
    return UNKNOWN_KIND


def classify_channels(names: Sequence[str], types: Sequence[str]) -> dict[str, list[int]]:
    """Find the indices of the EEG channels, of the first ECG and breathing channel, and of the unknown channels."""
    kinds = [classify_channel(name, channel_type) for name, channel_type in zip(names, types, strict=True)]
    indices = {
        kind: [index for index, channel_kind in enumerate(kinds) if channel_kind == kind]
        for kind in (*SIGNAL_KINDS, UNKNOWN_KIND)
    }
    scalp_indices = [index for index in indices["eeg"] if get_scalp_region(names[index])]
    if 2 * len(scalp_indices) >= len(indices["eeg"]):
        indices["eeg"] = scalp_indices  # in a standard montage, the other names are ear and eye electrodes
    indices["ecg"] = indices["ecg"][:1]
    indices["breathing"] = indices["breathing"][:1]
    return indices


def is_trigger_channel(name: str, channel_type: str = "") -> bool:
    """Return whether the name or the type of a channel says that it carries event codes."""
    return channel_type.lower() in _TRIGGER_TYPES or bool(_TRIGGER_NAME.fullmatch(normalize_name(name)))


def select_channels(selection: Names, names: Sequence[str], source: str, parameter: str = "channels") -> list[int]:
    """Find the index in `names` of each channel in `selection`. A neighbouring electrode is never substituted."""
    is_paper = isinstance(selection, str) and selection.casefold() == "paper"
    requested_names = list(PAPER_ELECTRODES) if is_paper else parse_name_list(selection)
    matches = _match_channel_names(requested_names, names)
    absent_names = [name for name in requested_names if not matches[name]]
    if absent_names:
        raise InputError(
            t"{source} has no channel {format_list(absent_names, conjunction='or')}. It has "
            t"{format_list(names, max_items=MAX_LISTED_CHANNELS)}. Select among those with {Option(parameter)}, or "
            t"rename them with {Option('names')}."
        )
    for name, indices in matches.items():
        if len(indices) > 1:
            candidates = format_list((names[index] for index in indices), conjunction="or")
            raise InputError(t"{source}: {name} could be {candidates}. Give the full name in {Option(parameter)}.")
    selected_indices = [matches[name][0] for name in requested_names]
    if not 0 < len(set(selected_indices)) == len(selected_indices):
        raise InputError(
            t"{Option(parameter)} must name one or more channels, each once, not {format_list(requested_names)!r}."
        )
    return selected_indices


def _match_channel_names(requested_names: Sequence[str], names: Sequence[str]) -> dict[str, list[int]]:
    """Find the indices in `names` that each requested name could mean. A unique exact match takes precedence."""
    indices_by_key: dict[str, list[int]] = {}
    for index, spellings in enumerate(zip(names, simplify_channel_names(names), strict=True)):
        for key in set(map(normalize_channel_name, spellings)):
            indices_by_key.setdefault(key, []).append(index)
    return {
        name: [names.index(name)] if names.count(name) == 1 else indices_by_key.get(normalize_channel_name(name), [])
        for name in requested_names
    }
