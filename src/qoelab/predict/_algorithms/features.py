"""The description of a model's inputs.

In a feature matrix, a number is stored as it is, a category as the index of its level, a level that training did not
have as `UNKNOWN_LEVEL`, and a missing value as NaN.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list, format_number
from qoelab.core.identifiers import normalize_label
from qoelab.core.io.archive import check_stored_value, register_stored_class
from qoelab.core.tables.numbers import parse_number
from qoelab.core.validation import resolve_choice
from qoelab.predict import _notes
from qoelab.predict._algorithms.labels import find_level_aliases

UNKNOWN_LEVEL = -1
#: The squares of larger values would overflow in training.
MAX_MAGNITUDE = 1e30
#: A numeric feature with at most this many distinct values is a setting that was tested at discrete levels.
MAX_DISCRETE_LEVEL_COUNT = 16

#: As a fraction of the training range; it allows for the rounding of a saved table.
_RANGE_TOLERANCE = 1e-6
_SIGNIFICANT_DIGITS = 4
_MAX_LISTED_LEVELS = 6
#: As in 1080p and 30 fps, which cannot be mistaken for another unit of the same quantity.
_UNAMBIGUOUS_UNITS = ("", "p", "fps")


@register_stored_class("feature")
@dataclass(frozen=True)
class Feature:
    """One input of a model: a number with its training range, or a category with its levels."""

    name: str
    low: float = 0.0
    high: float = 0.0
    levels: tuple[str, ...] = ()
    monotone: int = 0  #: 1 if the target may only increase with it, -1 if it may only decrease
    unit: str = ""  #: as written in the cells of the training table, in lower case

    def __post_init__(self) -> None:
        texts = (self.name, self.unit, *self.levels)
        check_stored_value(all(isinstance(text, str) for text in texts), "feature names")
        check_stored_value(self.high - self.low >= 0 and self.monotone in (-1, 0, 1), "feature range")

    def format_range(self) -> str:
        """Format the training range with its unit, or the levels."""
        if self.levels:
            return format_list(self.levels, max_items=_MAX_LISTED_LEVELS)
        return f"{self.format_value(self.low)} to {self.format_value(self.high)} {self.unit}".rstrip()

    def format_value(self, value: float) -> str:
        """Format an element of the feature matrix."""
        return self.levels[int(value)] if self.levels else format_number(value, _SIGNIFICANT_DIGITS)

    def parse_value(self, value: object) -> float:
        """Convert a value that the user supplied to an element of the feature matrix."""
        text = str(value)
        if self.levels:
            keys = [normalize_label(level) for level in self.levels]
            if normalize_label(text) in keys:
                return keys.index(normalize_label(text))
            return self.levels.index(resolve_choice(text, self.levels, self.name))
        number = parse_number(text.strip())
        if number is None or number.ambiguous_mark == "," or number.unit not in (*_UNAMBIGUOUS_UNITS, self.unit):
            raise InputError(
                f"{self.name} takes a number in the unit of its column ({self.format_range()}), not {value!r}."
            )
        return number.value

    def find_level(self, label: str) -> float:
        """Convert a cell of a category to an element of the feature matrix."""
        key = normalize_label(label)
        return self._level_indices.get(key, UNKNOWN_LEVEL) if key else math.nan

    @cached_property
    def _level_indices(self) -> dict[str, int]:
        alias_indices = {alias: index for index, aliases in enumerate(self.level_aliases) for alias in aliases}
        return alias_indices | {normalize_label(level): index for index, level in enumerate(self.levels)}

    @cached_property
    def level_aliases(self) -> list[list[str]]:
        """For each level, the other labels that select it, such as ``1`` for ``True`` and ``0.5`` for ``0.50``."""
        return find_level_aliases(self.levels)

    @property
    def accepts_booleans(self) -> bool:
        """Whether this is a number that ranged from 0 to 1, for which false and true are read as 0 and 1."""
        return not self.levels and (self.low, self.high) == (0, 1)

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest element of the feature matrix that is not outside the training range."""
        tolerance = _RANGE_TOLERANCE * (self.high - self.low)
        return (0, math.inf) if self.levels else (self.low - tolerance, self.high + tolerance)

    def is_outside_range(self, values: FloatArray) -> BoolArray:
        """Test which `values` lie outside the training range, or are new levels."""
        return (values < self.limits[0]) | (values > self.limits[1])


def count_flagged_rows(names: Sequence[str], mask: BoolArray) -> dict[str, int]:
    """Count the true cells in each column of `mask`, omitting the columns that have none."""
    flagged_indices = np.flatnonzero(mask.any(axis=0)).tolist()
    return {names[index]: int(np.count_nonzero(mask[:, index])) for index in flagged_indices}


def find_extrapolated_cells(features: Sequence[Feature], X: FloatArray, notes: list[str]) -> BoolArray:
    """Find the cells of `X` that lie outside the training range, and add a note if there are any."""
    lows, highs = np.array([feature.limits for feature in features]).T
    is_outside: BoolArray = lows > X
    is_outside |= highs < X
    row_counts = count_flagged_rows([feature.name for feature in features], is_outside)
    if row_counts:
        ranges = {feature.name: feature.format_range() for feature in features if feature.name in row_counts}
        notes.append(_notes.note_outside_range(ranges=ranges, row_counts=row_counts))
    return is_outside


def format_target(target: str) -> str:
    """Format the name of a target column for a sentence, in which ``mos`` is an abbreviation."""
    return target.upper() if target in ("mos", "dmos") else target
