"""Formatting of counts, lists, numbers and user-supplied text for messages and reports."""

import math
import re
from collections.abc import Iterable
from typing import SupportsIndex

#: Smaller p-values are reported as an inequality.
MIN_REPORTED_P_VALUE = 0.001

_MAX_DECIMAL_PLACES = 12
_MAX_LABEL_LENGTH = 150
#: A long label gets longer lines, so that it has about this many.
_TARGET_LABEL_LINE_COUNT = 2.5
#: A word with the separators after it. A run of more than 40 characters is no word, and may be split.
_WRAPPED_WORD = re.compile(r"[ _/-]*[^ _/-]{1,40}[ _/-]{0,4}|[ _/-]+")
_CONTROL_OR_SURROGATE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def format_list(items: Iterable[object], *, max_items: int = 8, conjunction: str = "and") -> str:
    """Format `items` as ``a, b and c``. A list longer than `max_items` ends in ``and 12 more``."""
    texts = [str(item) for item in items]
    if len(texts) > max_items:
        return f"{', '.join(texts[:max_items])} and {len(texts) - max_items:,} more"
    if len(texts) > 1:
        return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"
    return "".join(texts)


def format_count(count: SupportsIndex, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun, as in ``1 row`` or ``1,200 rows``."""
    inflected_noun = noun if count == 1 else plural or f"{noun}s"
    return f"{count:,} {inflected_noun}"


def format_row_list(row_numbers: Iterable[int]) -> str:
    """Format row numbers as ``row 4`` or ``rows 4, 9 and 12``."""
    numbers = list(row_numbers)
    noun = "row" if len(numbers) == 1 else "rows"
    return f"{noun} {format_list(numbers)}"


def count_decimal_places(magnitude: float, digits: int = 3) -> int:
    """Count the decimal places that show a number of this `magnitude` to `digits` significant digits."""
    if magnitude == 0 or not math.isfinite(magnitude):
        return 0
    exponent = math.floor(math.log10(abs(magnitude)))
    return max(0, digits - 1 - exponent)


def format_number(value: float, digits: int = 3) -> str:
    """Format `value` to `digits` significant digits, without an exponent or trailing zeros."""
    decimal_places = min(count_decimal_places(value, digits), _MAX_DECIMAL_PLACES)
    text = f"{value:.{decimal_places}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def format_percent(fraction: float) -> str:
    """Format 0.87 as ``87 %``."""
    return f"{100 * fraction:.0f} %"


def format_p_value(p_value: float) -> str:
    """Format a p-value as ``p = 0.53`` or ``p < 0.001``."""
    if p_value < MIN_REPORTED_P_VALUE:
        return f"p < {MIN_REPORTED_P_VALUE}"
    return f"p = {format_number(p_value, 2)}"


def sanitize_text(text: str) -> str:
    """Replace control characters and surrogates, so that `text` cannot control a terminal or break an encoder."""
    return _CONTROL_OR_SURROGATE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def wrap_text(text: str, line_length: int) -> list[str]:
    """Split `text` into lines of up to `line_length` characters, after spaces and punctuation. Words stay whole."""
    lines = [""]
    for word in _WRAPPED_WORD.findall(text):
        if lines[-1].strip() and len(lines[-1] + word.rstrip()) > line_length:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def wrap_label(label: str, max_length: int = 28) -> str:
    """Sanitize a figure label, and wrap it at `max_length`. Only the end of an extremely long label is removed."""
    if len(label) > _MAX_LABEL_LENGTH:
        label = f"{label[:_MAX_LABEL_LENGTH]}\u2026"
    line_length = max(max_length, math.ceil(len(label) / _TARGET_LABEL_LINE_COUNT))
    return "\n".join(wrap_text(sanitize_text(label), line_length))
