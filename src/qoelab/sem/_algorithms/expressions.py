"""Arithmetic expressions over labels, as in ``indirect := a*b``. They are interpreted, and never executed."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray

#: Keeps the depth of the syntax tree below the interpreter's recursion limit.
MAX_EXPRESSION_LENGTH = 800

#: A name that is not the exponent of a number or a function. Unlike Python's names, it may contain dots.
_LABEL = re.compile(r"(?<![\w.])[^\W\d][\w.]*+(?!\()|`[^`]+`")
_OPERATORS: dict[type[ast.AST], Callable[..., FloatArray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_FUNCTIONS: dict[str, Callable[..., FloatArray]] = {"abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}


@dataclass(frozen=True, eq=False)
class Formula:
    """A parsed expression. In `tree`, the name ``_i`` stands for ``labels[i]``."""

    text: str
    labels: tuple[str, ...]
    tree: ast.expr

    @classmethod
    def from_text(cls, text: str) -> Formula:
        """Parse `text`. Raise `ValueError` unless it is arithmetic over labels and numbers."""
        if len(text) > MAX_EXPRESSION_LENGTH:
            raise ValueError(f"the expression has more than {MAX_EXPRESSION_LENGTH} characters")
        labels = tuple(dict.fromkeys(label.strip("`") for label in _LABEL.findall(text)))
        source = _LABEL.sub(lambda match: f"_{labels.index(match[0].strip('`'))}", text)
        try:
            formula = cls(text, labels, ast.parse(source.replace("^", "**"), mode="eval").body)
            formula.evaluate_draws(dict.fromkeys(labels, np.ones(1)))
        except (SyntaxError, RecursionError, OverflowError) as error:
            raise ValueError(f"{text!r} is not an expression") from error
        return formula

    @property
    def has_variable_divisor(self) -> bool:
        """Whether the expression divides by a term that has a label."""
        operations = (node for node in ast.walk(self.tree) if isinstance(node, ast.BinOp))
        divisors = [operation.right for operation in operations if isinstance(operation.op, ast.Div)]
        names = (node.id for divisor in divisors for node in ast.walk(divisor) if isinstance(node, ast.Name))
        return any(name not in _FUNCTIONS for name in names)

    def evaluate_draws(self, values_by_label: Mapping[str, FloatArray]) -> FloatArray:
        """Evaluate the expression elementwise. The result is NaN or infinite where it is undefined."""
        values_by_name = {f"_{index}": values_by_label[label] for index, label in enumerate(self.labels)}
        with np.errstate(all="ignore"):
            return _evaluate_node(self.tree, values_by_name)


def _evaluate_node(node: ast.expr, values: Mapping[str, FloatArray]) -> FloatArray:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.array([float(number)])
        case ast.Name(id=name) if name in values:
            return values[name]
        case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_evaluate_node(operand, values))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            return _OPERATORS[type(operator)](_evaluate_node(left, values), _evaluate_node(right, values))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_evaluate_node(argument, values))
    raise ValueError(f"{type(node).__name__} is not arithmetic")
