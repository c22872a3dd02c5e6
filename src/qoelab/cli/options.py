"""Option types that commands share, and parsers of option values."""

import re
from typing import Annotated, Any, overload

from cyclopts import Parameter

from qoelab.core.errors import InputError

_COMMA_BEFORE_ASSIGNMENT = re.compile(r",(?=[^,=]+=)")
_SCALE_SEPARATOR = re.compile(r"[:,]|\.\.|(?<=\d)-")

TableFile = Annotated[
    str,
    Parameter(allow_leading_hyphen=True, help="CSV, TSV, workbook, Parquet, JSON or SPSS; a dash for standard input."),
]
Content = Annotated[str | None, Parameter(help="The column of source clips, if its name is unusual; or `none`.")]
Subject = Annotated[str | None, Parameter(help="The column of people, if its name is unusual; or `none`.")]
Labels = Annotated[
    str | None, Parameter(help="Text answers from low to high, as in low,middle,high; or as WORD=VALUE.")
]
Seed = Annotated[int, Parameter(help="The random seed; the same seed gives the same result.")]
Jobs = Annotated[int | None, Parameter(help="Workers; all cores by default. The result does not depend on it.")]


def parse_assignments(texts: list[str] | None, flag: str, example: str, *, bare: bool = False) -> dict[str, str | None]:
    """Parse ``NAME=VALUE`` pairs from a repeated or comma-separated option. With `bare`, a value is optional."""
    assignments: dict[str, str | None] = {}
    for text in texts or []:
        pairs = _COMMA_BEFORE_ASSIGNMENT.split(text) if "=" in text else text.split(",")
        for pair in pairs:
            name, equals_sign, value = (part.strip() for part in pair.partition("="))
            is_allowed_bare_name = bare and not equals_sign
            if not name or not (value or is_allowed_bare_name):
                raise InputError(f"{flag} takes NAME=VALUE, as in {flag} {example}, not {text!r}.")
            if name in assignments:
                raise InputError(f"{flag} names {name!r} twice. Keep one.")
            assignments[name] = value or None
    return assignments


@overload
def join_repeated_option(texts: list[str]) -> str: ...
@overload
def join_repeated_option(texts: list[str] | None) -> str | None: ...
def join_repeated_option(texts: list[str] | None) -> str | None:
    """Join the values of a repeated option into one comma-separated string."""
    return None if texts is None else ",".join(texts)


def parse_number_option(text: str | None, flag: str, example: str) -> float:
    """Parse one number in the value of `flag`."""
    try:
        return float(text or "")
    except ValueError:
        raise InputError(f"{flag} needs numbers, as in {flag} {example}; {text!r} is not one.") from None


def parse_number_list(text: str, flag: str) -> list[float]:
    """Parse comma-separated numbers. Integral values become `int`."""
    values = [parse_number_option(part, flag, "1,2") for part in text.split(",")]
    return [int(value) if value.is_integer() else value for value in values]


def parse_named_lists(texts: list[str] | None, flag: str) -> str | dict[str, str] | None:
    """Return ``a,b`` unchanged, and parse repeated ``NAME=a,b`` into a dict."""
    text = join_repeated_option(texts)
    if not text or "=" not in text:
        return text
    return {name: str(value) for name, value in parse_assignments(texts, flag, "NAME=a,b").items()}


def drop_none_values(**options: Any) -> dict[str, Any]:
    """Return the options that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def parse_scale(text: str | None) -> tuple[float, float] | None:
    """Parse the ends of a scale from ``1:5``, ``1,5``, ``1..5`` or ``1-5``."""
    if text is None:
        return None
    ends = _SCALE_SEPARATOR.split(text, maxsplit=1)
    if len(ends) != 2:
        raise InputError(f"--scale takes the two ends, as in --scale 1:5, not {text!r}.")
    low, high = (parse_number_option(end, "--scale", "1:5") for end in ends)
    return low, high


def parse_labels(text: str | None) -> str | dict[str, float] | None:
    """Return labels from low to high unchanged, and parse ``WORD=VALUE`` pairs into a dict."""
    if text is None or "=" not in text:
        return text
    assignments = parse_assignments([text], "--labels", "neg1=-1")
    return {label: parse_number_option(value, "--labels", "neg1=-1") for label, value in assignments.items()}
