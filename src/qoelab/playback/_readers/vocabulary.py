"""The words that logs use for codecs, devices, resolutions, player events and failures."""

import re
from collections.abc import Iterable

import numpy as np

from qoelab.core.identifiers import normalize_label, normalize_name
from qoelab.core.tables.numbers import is_missing, parse_number
from qoelab.playback._algorithms.events import Event
from qoelab.playback._algorithms.playbacks import Codec
from qoelab.playback._algorithms.segments import RowStatus

_CODEC_PATTERNS = {
    Codec.H264: r"[hx]\.?264|avc",
    Codec.HEVC: r"[hx]\.?265|hevc|hvc1|hev1",
    Codec.VP9: r"vp0?9",
    Codec.AV1: r"av0?1|aom",
}
_PHONE = re.compile(r"phone|mobile|handheld|^ios$|^android$")
_NON_VIDEO = re.compile(r"a$|audio|text|subtitle|init")
_VIDEO = re.compile(r"v$|video")

_DIMENSIONS = re.compile(r"(\d+)\s*[x\xd7]\s*(\d+)")
_LINE_COUNT = re.compile(r"hd(\d{3,4})|(\d{3,4})[pi]\d*")
#: The quality levels of YouTube's IFrame API, and marketing names.
_NAMED_HEIGHTS = {"tiny": 144, "small": 240, "medium": 360, "large": 480, "highres": 2160, "4k": 2160, "uhd": 2160}
_UNKNOWN_HEIGHTS = ("unknown", "auto", "default")

_STALL = "(?:re)?buffer(?:ing)?|stall(?:ing)?|freez(?:e|ing)"
_EVENT_PATTERNS = {
    Event.LOADING: (
        r"unstarted|cued|load(?:ing|start)?|start(?:ing|up)|init|setup|initialbuffering|(?:session|view)start|-1|5"
    ),
    Event.PLAY: r"play|start|(?:play(?:back)?|content)request(?:ed)?|adbreakend(?:ed)?",
    Event.PLAYING: r"playing|started|firstframe|play(?:back)?start(?:ed)?|(?:video|content)start|stateready|resumed?|1",
    Event.BUFFERING: rf"(?:{_STALL})(?:start(?:ed)?|begin|empty|stalled)?|stalled|waiting|3",
    Event.BUFFERED: rf"(?:{_STALL})(?:end(?:ed)?|stop|completed?|loaded|full)|buffered",
    Event.PAUSED: r"paused?|idle|adbreakstart(?:ed)?|2",
    Event.SEEKING: r"seek(?:ing|start(?:ed)?)?",
    Event.SEEKED: r"seeked|seek(?:end(?:ed)?|completed?)",
    Event.ENDED: r"(?:session|view|playback)?end(?:ed)?|completed?|finished|stop(?:ped)?|quit|exit|abandon(?:ed)?|0",
    Event.ERROR: r"(?:fatal|playback|player)?error|fatal|fail(?:ed|ure)",
}
#: What players put before the name of an event, as in ``STATE_BUFFERING`` or ``Video Playback Paused``.
_EVENT_PREFIX = re.compile(r"^(?:on|state|content|video|media|player|playback)+")
#: Events that are known to leave the state unchanged.
_NEUTRAL_EVENT = re.compile(
    r"heartbeat|^hb$|^ping$|timer|update|progress|change|switch|quality|rendition|bitrate|canplay|loaded|suspend|resize"
)
#: Names whose meaning depends on the player: the other names that identify that player, and the meaning there.
_PLAYER_SPECIFIC_EVENTS = {
    "stalled": ({"waiting"}, Event.OTHER),  # HTML: the download stopped, while play may continue
    "playbackstarted": ({"playbackplaying"}, Event.PLAY),  # dash.js
    "startup": ({"init", "timer"}, Event.PLAY),  # Puffer: the first frame
}
_NEGATIVE_WORDS = ("0", "false", "f", "no", "n", "none", "ok", "success", "no error", "?0")
_FAILURE = re.compile(r"(?<!no )error|fail|fatal|timeout")
_ABANDONMENT = re.compile(r"abandon|exit.?before|ebvs")


def parse_codec(label: str) -> float:
    """Return the `Codec` that `label` names, or NaN."""
    return next((codec for codec, pattern in _CODEC_PATTERNS.items() if re.search(pattern, label.casefold())), np.nan)


def is_phone(label: str) -> bool:
    """Return whether a device label names a phone."""
    return bool(_PHONE.search(label.casefold()))


def is_video_track(label: str) -> bool:
    """Return whether a media type names video."""
    return bool(_VIDEO.match(normalize_label(label)))


def is_non_video_track(label: str) -> bool:
    """Return whether a media type names audio, text or initialization data."""
    return bool(_NON_VIDEO.match(normalize_label(label)))


def parse_height(label: str) -> float | None:
    """Return the shorter side of a resolution; NaN if `label` says that it is unknown, and None if it is none."""
    text = label.casefold().strip(" ,")
    if match := _DIMENSIONS.search(text):
        return min(float(match[1]), float(match[2])) or np.nan
    if match := _LINE_COUNT.fullmatch(text):
        return float(match[1] or match[2])
    if text in _UNKNOWN_HEIGHTS or is_missing(text):
        return np.nan
    number = parse_number(text)
    return number.value if number else _NAMED_HEIGHTS.get(text)


def parse_event(label: str) -> Event:
    """Return the `Event` that `label` names. Numbers are the states of YouTube's IFrame API."""
    key = label if label == "-1" else normalize_name(label)
    for name in (key, _EVENT_PREFIX.sub("", key)):
        for event, pattern in _EVENT_PATTERNS.items():
            if re.fullmatch(pattern, name):
                return event
    return Event.OTHER


def parse_events(labels: Iterable[str]) -> dict[str, Event]:
    """Map all event names of a log to their `Event`. Together they identify the player, which settles some names."""
    keys = {label: normalize_name(label) for label in labels}
    all_keys = set(keys.values())
    overrides = {key: event for key, (markers, event) in _PLAYER_SPECIFIC_EVENTS.items() if markers <= all_keys}
    return {label: overrides.get(key, parse_event(label)) for label, key in keys.items()}


def is_unknown_event(label: str) -> bool:
    """Return whether `label` is neither a change of state nor an event that is known to be none."""
    is_neutral = is_missing(label) or _NEUTRAL_EVENT.search(normalize_name(label))
    return parse_event(label) == Event.OTHER and not is_neutral


def parse_flag(label: str) -> bool:
    """Return whether a cell of a flag or error-code column is set."""
    return not (is_missing(label) or normalize_label(label) in _NEGATIVE_WORDS)


def parse_status(label: str) -> RowStatus:
    """Classify an HTTP status or a word such as ``failed``."""
    text = normalize_label(label)
    if re.fullmatch(r"[45]\d\d", text):
        return RowStatus.UNDELIVERED
    if _FAILURE.search(text):
        return RowStatus.ERROR
    return RowStatus.ABANDONED if _ABANDONMENT.search(text) else RowStatus.OK
