"""Conversion of fixed values, shared labels and ``==`` to constraints on the sampler's parameters.

They apply to the unstandardised parameters of lavaan's theta parameterisation: an ordinal item has the error variance
1, a numeric column has its own unit, and a construct's first fixed loading, or else its fixed variance, sets its unit.
The sampler instead gives each construct the residual variance 1, so an unstandardised parameter is a monomial.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from qoelab.sem._algorithms.model_checks import is_scale_constraint, is_supported_zero
from qoelab.sem._algorithms.monomials import Constraint, Monomial, Symbol
from qoelab.sem._algorithms.parameter_table import Expression, Parameter, ParameterTable
from qoelab.sem._kernels.state import MEDIATOR_LOADING

#: Two monomials that are equal, and the line that says so.
type _Equation = tuple[Monomial, Monomial, int]


def build_constraints(table: ParameterTable) -> tuple[Constraint, ...]:
    """Solve each constraint of `table` for one parameter."""
    constraints = [
        Constraint(("loading", name, name), Monomial(MEDIATOR_LOADING), table.source) for name in table.mediators
    ]
    for lhs, rhs, line_number in _EquationBuilder(table).generate_equations():
        ratio = (lhs / rhs).extract_square_root()
        for constraint in constraints:
            ratio = ratio.substitute_symbol(constraint.dependent, constraint.value)
        if not ratio.exponents and math.isclose(ratio.factor, 1):
            continue  # it sets a unit, or follows from the other constraints
        dependent = _select_dependent_symbol(ratio, table, line_number)
        value = Monomial.from_symbol(dependent) / ratio ** ratio.exponents[dependent]
        constraints = [replace(other, value=other.value.substitute_symbol(dependent, value)) for other in constraints]
        constraints.append(Constraint(dependent, value, f"{table.source}, line {line_number}"))
    return tuple(constraints)


def _select_dependent_symbol(ratio: Monomial, table: ParameterTable, line_number: int) -> Symbol:
    """Select a path if possible, since a free parameter in a denominator cannot change its sign."""
    for kind in ("path", "loading"):
        for exponent in (1, -1):
            for symbol in ratio.exponents:
                if symbol[0] == kind and ratio.exponents[symbol] == exponent:
                    return symbol
    raise table.create_error(
        line_number, "this constraint contradicts the others, or is not supported together with them. Remove it."
    )


class _EquationBuilder:
    """States the constraints of a table as equations between monomials."""

    def __init__(self, table: ParameterTable) -> None:
        self.table = table

    def generate_equations(self) -> Iterator[_Equation]:
        table = self.table
        for parameter in table.parameters:
            if parameter.fixed_value is None:
                first_parameter = table.parameters_by_label.get(parameter.label or "", parameter)
                if first_parameter is not parameter:
                    line_number = parameter.line_number
                    lhs, rhs = (self._convert_parameter(row, line_number) for row in (parameter, first_parameter))
                    yield lhs, rhs, line_number
            elif parameter.is_variance:
                yield self._compute_unit(parameter.lhs), Monomial(parameter.fixed_value**0.5), parameter.line_number
            elif not is_supported_zero(parameter, table):
                lhs = self._convert_parameter(parameter, parameter.line_number)
                yield lhs, Monomial(parameter.fixed_value), parameter.line_number
        for expression in table.expressions:
            if expression.operator == "==":
                lhs, rhs = (self._convert_product(text, expression) for text in (expression.lhs, expression.rhs))
                yield lhs, rhs, expression.line_number

    def _convert_product(self, text: str, expression: Expression) -> Monomial:
        """Convert one side of ``==``, which is a product of labels and numbers."""
        product = Monomial()
        for term in map(str.strip, text.split("*")):
            parameter = self.table.parameters_by_label.get(term.strip("`"))
            if parameter is not None and parameter.fixed_value != 0:
                product *= self._convert_parameter(parameter, expression.line_number)
                continue
            try:
                number = float(term)
            except ValueError:
                number = 0
            if number == 0 or not math.isfinite(number):
                raise self.table.create_error(
                    expression.line_number,
                    f"{term[:40]!r} is not supported in a constraint. Write each side of == as a product of labels and "
                    "non-zero numbers, as in a == 2*b, and fix a parameter at zero with 0* before its variable.",
                )
            product *= Monomial(number)
        return product

    def _convert_parameter(self, parameter: Parameter, line_number: int) -> Monomial:
        """Express an unstandardised loading, path or variance of a construct in the sampler's parameters."""
        if parameter.is_variance and parameter.lhs in self.table.constructs:
            return self._compute_unit(parameter.lhs, line_number) ** 2
        if parameter.operator not in ("=~", "~"):
            raise self.table.create_error(
                line_number,
                f"a constraint on {parameter} is not supported. Constrain only loadings, paths and the "
                "variances of constructs.",
            )
        cause, effect = parameter.edge
        interaction_edges = {
            (name, row.lhs) for row in self.table.parameters if row.factors for name in (row.rhs, *row.factors)
        }
        if (cause, effect) in interaction_edges:
            raise self.table.create_error(
                line_number,
                f"{cause!r} is part of an interaction, so a constraint on its path is not supported. Remove it.",
            )
        coefficient = Monomial.from_symbol(self.table.get_symbol(parameter))
        return coefficient * self._compute_unit(effect, line_number) / self._compute_unit(cause, line_number)

    def _compute_unit(self, name: str, line_number: int = 0) -> Monomial:
        """Compute the factor that converts the sampler's values of a variable to unstandardised ones."""
        table = self.table
        if name in table.covariates:
            return Monomial.from_symbol(("covariate", name, ""))
        if name in table.mediators:
            return Monomial(MEDIATOR_LOADING) * Monomial.from_symbol(("item", name, ""))
        if name not in table.constructs:
            return Monomial.from_symbol(("item", name, ""))
        scale_constraints = [row for row in table.parameters if row.lhs == name and is_scale_constraint(row, table)]
        if not scale_constraints:
            raise table.create_error(
                line_number, f"this constraint needs a unit for {name}. Fix one of its loadings, or its variance, at 1."
            )
        parameter = min(scale_constraints, key=lambda row: row.is_variance)
        value = parameter.fixed_value or 1.0
        if parameter.is_variance:
            return Monomial(math.sqrt(value))
        loading = Monomial.from_symbol(table.get_symbol(parameter))
        return loading * self._compute_unit(parameter.rhs, line_number) / Monomial(value)
