"""A parser of lavaan's model syntax. The text is never executed."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from qoelab.core.errors import InputError
from qoelab.core.io.files import FilePath, decode_text, translate_read_errors
from qoelab.sem._algorithms.parameter_table import (
    Expression,
    Operator,
    Parameter,
    ParameterTable,
    create_model_error,
)

MAX_CHARACTER_COUNT = 100_000
_MAX_BYTES_PER_CHARACTER = 4

_NAME = re.compile(r"[^\W\d][\w.]*|`[^`]+`")
_QUOTED_NAME = re.compile(r"`[^`]*`")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE]-?\d+)?")
#: Longer operators come first. R prints ``=~`` and ``~~`` with a space inside.
_OPERATOR = re.compile(r":=|==|=\s*~|<\s*~|~\s*\*\s*~|~\s*~|[~<>|]")
#: What surrounds a model that is pasted from an R script or a Markdown page.
_R_STRING_DELIMITERS = re.compile(r"^\s*(```\w*|[\w.]+\s*(<-|=)\s*['\"])|['\"]\s*$")

#: A loading, or a regression that cannot be a path such as ``~/model.lav`` or ``PROGRA~1/model.lav``.
_MODEL_TEXT = re.compile(r"=\s*~|\s~\s|~.*[*+\n]|^\w+~[^\W\d]\w*$")
#: lavaan's other spelling of a label, and a starting value, which does not change the model.
_LABEL_CALL = re.compile(r"""label\(\s*(["'])([^\W\d][\w.]*)\1\s*\)""")
_START_CALL = re.compile(rf"start\(\s*{_NUMBER.pattern}\s*\)")

_PARAMETER_OPERATORS: dict[str, Operator] = {"=~": "=~", "~": "~", "~~": "~~"}
_EXPRESSION_OPERATORS = (":=", "==", "<", ">")
_UNSUPPORTED_OPERATORS = {"<~": "composites", "|": "thresholds", "~*~": "scaling factors"}


@dataclass(frozen=True)
class _Statement:
    source: str
    line_number: int
    text: str

    def create_error(self, message: str) -> InputError:
        return create_model_error(self.source, self.line_number, message)


def is_model_text(model: FilePath) -> bool:
    """Return whether `model` is the syntax itself rather than the path of a file."""
    return isinstance(model, str) and _MODEL_TEXT.search(model) is not None


def get_model_paths(model: FilePath) -> tuple[Path, ...]:
    """Return the input files of `model`: its absolute path, or nothing for a model text."""
    return () if is_model_text(model) else (Path(model).absolute(),)


def read_model(model: FilePath) -> ParameterTable:
    """Parse the explicit parameters of a model file, or of a string that contains the syntax."""
    if is_model_text(model):
        return _parse_model_text(str(model), "the model")
    source = str(model)
    with translate_read_errors(source, "a model in lavaan syntax", "Save it as plain text."):
        with Path(model).open("rb") as file:
            content = file.read(_MAX_BYTES_PER_CHARACTER * (MAX_CHARACTER_COUNT + 1))
        text = decode_text(content, source, None)
    return _parse_model_text(text, source)


def _parse_model_text(text: str, source: str) -> ParameterTable:
    if len(text) > MAX_CHARACTER_COUNT:
        raise InputError(
            f"{source} has more than {MAX_CHARACTER_COUNT:,} characters, which is too long for a model. Check the "
            "file name."
        )
    parameters: list[Parameter] = []
    expressions: list[Expression] = []
    for statement in _split_statements(text, source):
        lhs, operator, rhs = _split_at_operator(statement)
        if operator in _EXPRESSION_OPERATORS:
            expressions.append(Expression(lhs, operator, "".join(rhs.split()), statement.line_number))
        else:
            parameters.extend(_parse_formula(statement, lhs, _PARAMETER_OPERATORS[operator], rhs))
    table = ParameterTable(source, tuple(parameters), tuple(expressions))
    if not table.constructs and all(parameter.fixed_value == 0 for parameter in table.select_parameters("~")):
        raise InputError(
            f"{source} defines no construct and no regression. Add a line such as: Quality =~ item1 + item2 + item3"
        )
    return table


def _split_statements(text: str, source: str) -> list[_Statement]:
    """Split `text` at line ends and semicolons, and join continuation lines to their statement."""
    statements: list[_Statement] = []
    for line_number, line in enumerate(unicodedata.normalize("NFKC", text).splitlines(), 1):
        code = _split_unquoted(line, "#!")[0]
        for part in _split_unquoted(_R_STRING_DELIMITERS.sub("", code), ";"):
            if part and statements and _is_continuation(part, statements[-1].text):
                statements[-1] = replace(statements[-1], text=f"{statements[-1].text} {part}")
            elif part:
                statements.append(_Statement(source, line_number, part))
    return statements


def _is_continuation(text: str, previous_text: str) -> bool:
    has_operator = _OPERATOR.search(_mask_quoted_names(text)) is not None
    return not has_operator and (text.startswith("+") or previous_text.endswith(("+", "~")))


def _split_at_operator(statement: _Statement) -> tuple[str, str, str]:
    match = _OPERATOR.search(_mask_quoted_names(statement.text))
    if match is None:
        raise statement.create_error(
            f"{statement.text[:60]!r} is not of the form A =~ x + y, A ~ B or A ~~ B. Correct it."
        )
    operator = "".join(match[0].split())
    if operator in _UNSUPPORTED_OPERATORS:
        raise statement.create_error(
            f"{_UNSUPPORTED_OPERATORS[operator]} ({operator}) are not supported. Remove the line."
        )
    return statement.text[: match.start()].strip(), operator, statement.text[match.end() :].strip()


def _parse_formula(statement: _Statement, lhs: str, operator: Operator, rhs: str) -> Iterator[Parameter]:
    """Yield a parameter for each combination of a name in `lhs` and a term in `rhs`."""
    for lhs_text in _split_unquoted(lhs, "+"):
        lhs_name = _parse_name(statement, lhs_text)
        for term in _split_unquoted(rhs, "+"):
            *modifiers, rhs_text = _split_unquoted(term, "*")
            factor_texts = _split_unquoted(rhs_text, ":")
            if operator == "~" and rhs_text == "1":
                parameter = Parameter(lhs_name, "~1", "", statement.line_number)
            elif operator == "~" and len(factor_texts) == 2:
                factors = tuple(_parse_name(statement, text) for text in factor_texts)
                parameter = Parameter(lhs_name, operator, ":".join(factors), statement.line_number, factors=factors)
            else:
                parameter = Parameter(lhs_name, operator, _parse_name(statement, rhs_text), statement.line_number)
            for modifier in modifiers:
                parameter = _apply_modifier(statement, parameter, modifier)
            yield parameter


def _parse_name(statement: _Statement, text: str) -> str:
    if _NAME.fullmatch(text):
        return text.strip("`")
    if ":" in _mask_quoted_names(text):
        raise statement.create_error(
            f"the interaction {text[:40]!r} is not supported. Use two variables on the right of ~, as in x:w."
        )
    description = repr(text[:40]) if text else "nothing"
    raise statement.create_error(
        f"expected a name, and found {description}. Separate names with +, and put `backticks` around a name that "
        "has spaces or punctuation."
    )


def _apply_modifier(statement: _Statement, parameter: Parameter, modifier: str) -> Parameter:
    if modifier == "NA":
        return replace(parameter, is_explicitly_free=True)
    if _NUMBER.fullmatch(modifier):
        return replace(parameter, fixed_value=float(modifier))
    if _NAME.fullmatch(modifier):
        return replace(parameter, label=modifier.strip("`"))
    if label_call := _LABEL_CALL.fullmatch(modifier):
        return replace(parameter, label=label_call[2])
    if _START_CALL.fullmatch(modifier):
        return parameter
    if modifier.startswith("c("):
        raise statement.create_error(
            f"a modifier for each group, such as {modifier[:40]}*, is not supported. Use one label. A fit with groups "
            "reports each group's paths and their differences."
        )
    raise statement.create_error(f"the modifier {modifier[:40]}* is not supported. Use a number, NA or a label.")


def _split_unquoted(text: str, separators: str) -> list[str]:
    """Split `text` at each of the characters in `separators` that is outside backticks, and strip the parts."""
    parts = []
    start = 0
    for match in re.finditer(f"[{re.escape(separators)}]", _mask_quoted_names(text)):
        parts.append(text[start : match.start()].strip())
        start = match.end()
    return [*parts, text[start:].strip()]


def _mask_quoted_names(text: str) -> str:
    """Replace each name in backticks with as many underscores, so that offsets are preserved."""
    return _QUOTED_NAME.sub(lambda match: "_" * len(match[0]), text)
