"""Text that refers to parameters, in a form that each interface can spell in its own syntax.

A message is written as a template string with `Option` interpolations::

    t"{location}: {value} is outside the scale. If it is a missing-value code, set {Option('missing', [value])}."

The library renders the option as ``missing=[99]``. Only `qoelab.cli` renders it as ``--missing 99``.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Self


@dataclass(frozen=True)
class Option:
    """A reference to a keyword parameter of a public function.

    Attributes
    ----------
    name : str
        The Python parameter name.
    value : object, optional
        A value for it, exactly as a Python caller would pass it. None refers to the parameter alone.
    function : str, optional
        The function that takes the parameter, if it is not the one that was called, such as ``"open_table"``.
    """

    name: str
    value: object = None
    function: str | None = None


type OptionFormatter = Callable[[Option], str]


def format_keyword(option: Option) -> str:
    """Format `option` in Python syntax, as in ``missing=[99]``."""
    if option.value is None:
        return f"`{option.name}`" + (f" of {option.function}()" if option.function else "")
    keyword = f"{option.name}={option.value!r}"
    return f"{option.function}(..., {keyword})" if option.function else keyword


class Message(str):
    """A string in Python syntax that retains its `Option` references.

    A message that is interpolated into a template string keeps its references. One that is interpolated into an
    f-string, or concatenated, becomes plain text.
    """

    parts: tuple[str | Option, ...]

    def __new__(cls, text: str | Template) -> Self:
        parts = tuple(_iterate_parts(text))
        message = super().__new__(cls, _join_parts(parts, format_keyword))
        message.parts = parts
        return message

    @property
    def options(self) -> tuple[Option, ...]:
        """The parameters that the message refers to, in order."""
        return tuple(part for part in self.parts if isinstance(part, Option))


def format_message(text: str, format_option: OptionFormatter) -> str:
    """Render the options of a `Message` with `format_option`; return any other string unchanged."""
    return _join_parts(text.parts, format_option) if isinstance(text, Message) else text


def join_messages(texts: Iterable[str | Template], separator: str = " ") -> Message:
    """Concatenate `texts` like `str.join`, retaining their `Option` references."""
    template = t""
    for index, text in enumerate(texts):
        template += t"{separator if index else ''}{text}"
    return Message(template)


def _iterate_parts(value: object) -> Iterator[str | Option]:
    if isinstance(value, Message):
        yield from value.parts
    elif isinstance(value, Option):
        yield value
    elif isinstance(value, Template):
        for item in value:
            if isinstance(item, str):
                yield item
            elif item.conversion or item.format_spec:
                yield format(convert(item.value, item.conversion), item.format_spec)
            else:
                yield from _iterate_parts(item.value)
    else:
        yield str(value)


def _join_parts(parts: Iterable[str | Option], format_option: OptionFormatter) -> str:
    return "".join(format_option(part) if isinstance(part, Option) else part for part in parts)
