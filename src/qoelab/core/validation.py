"""Argument checks that several areas share. `parameter` is always the Python name of the argument."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from numbers import Integral, Real
from string.templatelib import Template
from types import UnionType

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label, normalize_name, parse_name_list
from qoelab.core.messages import Option

MAX_SEED = 2**32 - 1
MAX_LEVEL_COUNT = 2000

_MAX_SUGGESTIONS = 3
_MIN_SIMILARITY = 0.65
_MAX_LISTED_CHOICES = 20


def format_suggestion(name: str, candidates: Iterable[str], plural_noun: str) -> str:
    """Format a sentence that lists the `candidates` most similar to `name`, or all of them if none is similar."""
    candidates_by_key = {normalize_name(candidate): candidate for candidate in candidates}
    key = normalize_name(name)
    similar_keys = get_close_matches(key, candidates_by_key, n=_MAX_SUGGESTIONS, cutoff=_MIN_SIMILARITY)
    if key and not similar_keys:
        similar_keys = [other_key for other_key in candidates_by_key if key in other_key][:_MAX_SUGGESTIONS]
    if similar_keys:
        suggestions = [repr(candidates_by_key[similar_key]) for similar_key in similar_keys]
        return f"Did you mean {format_list(suggestions, conjunction='or')}?"
    all_candidates = format_list(map(repr, candidates_by_key.values()), max_items=_MAX_LISTED_CHOICES)
    return f"The {plural_noun} are {all_candidates}."


def resolve_choice[Choice: str](name: str, choices: Collection[Choice], noun: str) -> Choice:
    """Return the element of `choices` that equals `name`, ignoring letter case and word separators if none does."""
    for choice in choices:
        if choice == name:
            return choice
    for choice in choices:
        if normalize_name(choice) == normalize_name(name):
            return choice
    raise InputError(f"There is no {noun} {name!r}. {format_suggestion(name, choices, 'choices')}")


def check_integer_range(value: object, parameter: str, low: int, high: int) -> None:
    """Raise `InputError` unless `value` is an integer from `low` to `high`."""
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(t"{Option(parameter)} must be an integer from {low:,} to {high:,}, not {value!r}.")


def check_number_range(value: object, parameter: str, low: float, high: float) -> None:
    """Raise `InputError` unless `value` is a real number from `low` to `high`."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(t"{Option(parameter)} must be a number from {low:,g} to {high:,g}, not {value!r}.")


def check_seed(seed: int) -> None:
    """Raise `InputError` unless `seed` is valid for every random number generator in use."""
    check_integer_range(seed, "seed", 0, MAX_SEED)


def check_type(value: object, expected_type: type | UnionType, parameter: str, description: str) -> None:
    """Raise `InputError` unless `value` is of `expected_type`, which the message calls `description`."""
    if not isinstance(value, expected_type):
        raise InputError(t"{Option(parameter)} must be {description}, not {type(value).__name__} {str(value)[:40]!r}.")


def resolve_levels(levels: int | str | Iterable[object], parameter: str, prefix: str = "") -> list[object]:
    """Return the distinct levels that `levels` lists. A count gives 1, 2 and so on, after `prefix` if any."""
    if isinstance(levels, Integral) or (isinstance(levels, str) and levels.strip().isdecimal()):
        level_count = int(levels)
        check_integer_range(level_count, parameter, 1, MAX_LEVEL_COUNT)
        return [f"{prefix}{number:02}" if prefix else number for number in range(1, level_count + 1)]
    if not isinstance(levels, Iterable):
        raise InputError(t"{Option(parameter)} must be a number or a list, not {levels!r}.")
    values: list[object] = [*(parse_name_list(levels) if isinstance(levels, str) else levels)]
    distinct_count = len({normalize_label(str(value)) for value in values})
    if not 0 < distinct_count == len(values) <= MAX_LEVEL_COUNT:
        raise InputError(
            t"{Option(parameter)} must be a number, or up to {MAX_LEVEL_COUNT:,} levels that all differ, "
            t"not {str(levels)[:60]!r}."
        )
    return values


def check_extra_installed(extra: str, module: str, feature: str | Template) -> None:
    """Raise `InputError` with the install command if `module`, which `feature` needs from `extra`, is absent."""
    if find_spec(module) is None:
        raise InputError(
            t"{feature} needs the {extra} extra, as {module} is not installed. Install qoelab again with it; in a "
            t'clone: pip install ".[{extra}]"'
        )
