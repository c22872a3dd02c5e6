"""Normalization of column names and labels, so that different spellings compare equal."""

import re
import unicodedata
from collections.abc import Iterable

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")
_REDUNDANT_LABEL_SUFFIX = re.compile(r"^(-?\d+)[.,]0+$|(?<=\w)\.$")
_EMBEDDED_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")


def split_name(name: str) -> list[str]:
    """Split a name into lower-case words: ``userID``, ``User ID`` and ``user_id`` all give user, id."""
    spaced_name = _CAMEL_CASE_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", name))
    return _WORD.findall(spaced_name.casefold())


def normalize_name(name: str) -> str:
    """Return a key for a column name that ignores letter case and word separators."""
    return "".join(split_name(name)) or name


def normalize_label(label: str) -> str:
    """Return a key for a cell label, equal for ``H264`` and ``h264.``, and for ``12`` and ``12.0``."""
    key = unicodedata.normalize("NFKC", label).casefold().strip()
    may_have_suffix = key.endswith((".", "0")) and ("." in key or "," in key)
    return _REDUNDANT_LABEL_SUFFIX.sub(r"\1", key) if may_have_suffix else key


def build_natural_sort_key(label: str) -> list[str | float]:
    """Return a sort key that orders embedded numbers by value, so that ``q9`` precedes ``q10``."""
    parts = _EMBEDDED_NUMBER.split(label.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def parse_name_list(names: str | Iterable[object]) -> list[str]:
    """Convert an iterable or a comma-separated string to a list of stripped, non-empty names."""
    parts = names.split(",") if isinstance(names, str) else names
    stripped_parts = (str(part).strip() for part in parts)
    return [part for part in stripped_parts if part]
