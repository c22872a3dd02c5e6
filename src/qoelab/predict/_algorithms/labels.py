"""The aliases of a category's labels: how other programs and data types write the same boolean, number or name."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from qoelab.core.identifiers import normalize_label
from qoelab.core.tables.numbers import is_missing, parse_number

_BOOLEAN_PAIRS = (("false", "true"), ("no", "yes"), ("0", "1"))
#: A word followed by a number, as in ``h264`` and ``VP-9``.
_NUMBERED_NAME = re.compile(r"([a-z]+)[ ._-]?([0-9]+)")
_NAME_SEPARATORS = ("", " ", ".", "_", "-")
#: More labels than this are identifiers, which programs do not respell.
_MAX_NAME_COUNT = 50


def find_level_aliases(levels: Sequence[str]) -> list[list[str]]:
    """Find the aliases of each of `levels`, normalized. No alias equals a level, or belongs to two levels."""
    keys = [normalize_label(level) for level in levels]
    value_keys = [key for key in keys if not is_missing(key)]
    candidates = _list_boolean_aliases(value_keys) or _list_number_aliases(value_keys) or _list_name_aliases(value_keys)
    spellings = [{key, *candidates.get(key, ())} for key in keys]
    counts = Counter(spelling for level_spellings in spellings for spelling in level_spellings)
    return [
        sorted(spelling for spelling in level_spellings - {key} if counts[spelling] == 1)
        for key, level_spellings in zip(keys, spellings, strict=True)
    ]


def _list_boolean_aliases(keys: Sequence[str]) -> dict[str, list[str]]:
    for pair in _BOOLEAN_PAIRS:
        if set(keys) == set(pair):
            return {key: [other_pair[index] for other_pair in _BOOLEAN_PAIRS] for index, key in enumerate(pair)}
    return {}


def _list_number_aliases(keys: Sequence[str]) -> dict[str, list[str]]:
    """List how each key is written after conversion to a float. Return nothing unless all keys are plain numbers."""
    aliases = {}
    for key in keys:
        number = parse_number(key)
        if number is None or number.unit or number.ambiguous_mark == ",":
            return {}
        aliases[key] = _format_float_spellings(number.value)
    return aliases


def _list_name_aliases(keys: Sequence[str]) -> dict[str, list[str]]:
    matches = filter(None, map(_NUMBERED_NAME.fullmatch, keys if len(keys) <= _MAX_NAME_COUNT else ()))
    return {match[0]: [separator.join(match.groups()) for separator in _NAME_SEPARATORS] for match in matches}


def _format_float_spellings(value: float) -> list[str]:
    if value.is_integer():
        # Beyond this, a float has lost digits, and would name another integer.
        return [str(int(value))] if abs(value) < 2**53 else []
    return [str(value), str(float(np.float32(value)))]
