"""Parses one number as people type it: decimal commas, thousands marks, units, and words for a missing value."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

MISSING_WORDS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "-", "--", "?", "."})

_MAX_MISSING_WORD_LENGTH = max(map(len, MISSING_WORDS))
_MAX_NUMBER_LENGTH = 99
#: The usual form of a number, which needs no normalization. The group is its decimal point.
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,40}(?:(\.)[0-9]{1,40})?")
_UNIT = r"%|ms|s|sec|min|h|db|fps|k?hz|p|px|[kmg]?(?:bps|b/s|bits?/s|bits?|b)"
_NUMBER = re.compile(rf"(?P<sign>[+-]?)(?P<digits>[.,]?\d[\d.,' ]*?)(?P<exponent>e[+-]?\d+)? ?(?P<unit>{_UNIT})?")
#: In accounting formats, (1.5) and 1.5- are negative.
_ACCOUNTING_NEGATIVE = re.compile(r"^\((\d[\d.,]*)\)$|^(\d[\d.,]*)-$")
_AMBIGUOUS_DIGITS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_UNGROUPED_DIGITS = re.compile(r"(?P<integer>\d*)(?:(?P<mark>[.,])(?P<fraction>\d*))?")
_GROUPED_DIGITS = re.compile(
    r"(?P<integer>[1-9]\d{0,2}(?P<group_mark>[.,' ])\d{3}(?:(?P=group_mark)\d{3})*)"
    r"(?:(?!(?P=group_mark))(?P<mark>[.,])(?P<fraction>\d*))?"
)
_OTHER_MARK = {".": ",", ",": "."}
_TYPOGRAPHIC_TO_ASCII = str.maketrans("\u2212\u2013\u2014\u2019", "---'")


class ParsedNumber(NamedTuple):
    """A cell that is a number.

    Attributes
    ----------
    value : float
        With an ambiguous mark read as the decimal mark.
    unit : str
        In lower case, or empty.
    decimal_mark : str
        The decimal mark that the cell proves, or empty.
    ambiguous_mark : str
        The mark in ``1,234`` or ``1.234``, which may also separate thousands; otherwise empty.
    """

    value: float
    unit: str = ""
    decimal_mark: str = ""
    ambiguous_mark: str = ""


def normalize_signs(text: str) -> str:
    """Replace typographic minus signs, dashes and apostrophes by their ASCII forms."""
    return text.translate(_TYPOGRAPHIC_TO_ASCII)


def is_missing(cell: str) -> bool:
    """Return whether a cell of a numeric column denotes a missing value."""
    # Only Python's spelling counts, because a typed "none" may mean 0.
    if len(cell) > _MAX_MISSING_WORD_LENGTH:
        return False
    return cell == "None" or (cell if cell.isascii() else normalize_signs(cell)).casefold() in MISSING_WORDS


def is_number(cell: str) -> bool:
    """Return whether `parse_number` accepts `cell`."""
    return not cell[:1].isalpha() and (_PLAIN_NUMBER.fullmatch(cell) or parse_number(cell)) is not None


def parse_number(cell: str) -> ParsedNumber | None:
    """Parse `cell`, or return None if it is not a finite number."""
    if len(cell) > _MAX_NUMBER_LENGTH or cell[:1].isalpha():
        return None
    if (plain_number := _PLAIN_NUMBER.fullmatch(cell)) and not _AMBIGUOUS_DIGITS.fullmatch(cell.lstrip("-")):
        return ParsedNumber(float(cell), "", plain_number[1] or "")
    text = normalize_signs(unicodedata.normalize("NFKC", cell)).lower()
    number = _NUMBER.fullmatch(_ACCOUNTING_NEGATIVE.sub(r"-\1\2", text))
    if number is None:
        return None
    digits = _UNGROUPED_DIGITS.fullmatch(number["digits"]) or _GROUPED_DIGITS.fullmatch(number["digits"])
    if digits is None:
        return None
    integer_part = re.sub(r"\D", "", digits["integer"])
    value = float(f"{number['sign']}{integer_part}.{digits['fraction'] or 0}{number['exponent'] or ''}")
    if not math.isfinite(value):
        return None
    unit = number["unit"] or ""
    if not number["exponent"] and _AMBIGUOUS_DIGITS.fullmatch(number["digits"]):
        return ParsedNumber(value, unit, ambiguous_mark=digits["mark"])
    group_mark = digits.groupdict().get("group_mark", "")
    return ParsedNumber(value, unit, decimal_mark=digits["mark"] or _OTHER_MARK.get(group_mark, ""))


def find_decimal_marks(numbers: Iterable[ParsedNumber | None]) -> set[str]:
    """Find the decimal marks that `numbers` prove."""
    return {number.decimal_mark for number in numbers if number is not None and number.decimal_mark}
