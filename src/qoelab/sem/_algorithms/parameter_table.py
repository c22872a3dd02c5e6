"""The parameter table of a model, with the defaults that lavaan's ``sem()`` adds to a model text."""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from qoelab.core.errors import InputError
from qoelab.sem._algorithms.monomials import Symbol

#: A loading, a regression, a variance or covariance, and an intercept.
type Operator = Literal["=~", "~", "~~", "~1"]

_ZERO = re.compile(r"0+(\.0*)?")


@dataclass(frozen=True)
class Parameter:
    """One row of a parameter table: ``lhs operator rhs``."""

    lhs: str
    operator: Operator
    rhs: str  #: empty for an intercept
    line_number: int = 0  #: 0 for a default parameter
    fixed_value: float | None = None
    label: str | None = None
    is_explicitly_free: bool = False  #: written as ``NA*rhs``
    factors: tuple[str, ...] = ()  #: the two variables of an interaction, whose `rhs` is ``first:second``

    def __str__(self) -> str:
        return f"{self.lhs} ~ 1" if self.operator == "~1" else f"{self.lhs} {self.operator} {self.rhs}"

    @property
    def key(self) -> tuple[str, str, str]:
        """The identity of the parameter, which is the same for ``a ~~ b`` and ``b ~~ a``."""
        if self.operator == "~~":
            return min(self.lhs, self.rhs), self.operator, max(self.lhs, self.rhs)
        return self.lhs, self.operator, self.rhs

    @property
    def edge(self) -> tuple[str, str]:
        """The cause and the effect of a loading or regression."""
        return (self.lhs, self.rhs) if self.operator == "=~" else (self.rhs, self.lhs)

    @property
    def is_variance(self) -> bool:
        """Whether the parameter is the variance or residual variance of one variable."""
        return self.operator == "~~" and self.lhs == self.rhs


@dataclass(frozen=True)
class Expression:
    """A defined parameter (``:=``) or a constraint (``==``, ``<``, ``>``) over labels. It is never executed."""

    lhs: str
    operator: str
    rhs: str
    line_number: int

    def __str__(self) -> str:
        return f"{self.lhs} {self.operator} {self.rhs}"


@dataclass(frozen=True)
class ParameterTable:
    """The parameters of a model. Each list of names is in order of first occurrence."""

    source: str  #: the name of the model in messages
    parameters: tuple[Parameter, ...]
    expressions: tuple[Expression, ...] = ()

    @cached_property
    def constructs(self) -> list[str]:
        """The latent variables."""
        return _drop_duplicates(parameter.lhs for parameter in self.select_parameters("=~"))

    @cached_property
    def indicators(self) -> list[str]:
        """The observed and latent variables that measure a construct."""
        return _drop_duplicates(parameter.rhs for parameter in self.select_parameters("=~"))

    @cached_property
    def responses(self) -> list[str]:
        """The left-hand sides of regressions, including regressions that are fixed at 0."""
        return _drop_duplicates(parameter.lhs for parameter in self.select_parameters("~"))

    @cached_property
    def predictors(self) -> list[str]:
        """The right-hand sides of regressions, including regressions that are fixed at 0."""
        return _drop_duplicates(parameter.rhs for parameter in self.select_parameters("~"))

    @cached_property
    def items(self) -> list[str]:
        """The observed endogenous variables: indicators, then observed outcomes."""
        return _drop_duplicates([*self.indicators, *self.responses], excluded=self.constructs)

    @cached_property
    def covariates(self) -> list[str]:
        """The observed exogenous variables."""
        return _drop_duplicates(self.predictors, excluded=[*self.constructs, *self.items])

    @cached_property
    def mediators(self) -> list[str]:
        """The observed responses that predict another variable or have a covariate, and so need a latent variable."""
        names = set()
        for parameter in self.select_parameters("~"):
            if parameter.fixed_value != 0:
                names.add(parameter.lhs if parameter.rhs in self.covariates else parameter.rhs)
        return [name for name in self.items if name in names and name not in self.indicators]

    @cached_property
    def interactions(self) -> dict[str, tuple[str, ...]]:
        """The factors of each interaction."""
        return {parameter.rhs: parameter.factors for parameter in self.parameters if parameter.factors}

    @cached_property
    def structural_variables(self) -> list[str]:
        """The constructs, followed by the observed mediators."""
        return [*self.constructs, *self.mediators]

    @cached_property
    def parameters_by_label(self) -> dict[str, Parameter]:
        """The first parameter that has each label."""
        return {parameter.label: parameter for parameter in reversed(self.parameters) if parameter.label}

    def get_symbol(self, parameter: Parameter) -> Symbol:
        """Return the sampler's parameter that corresponds to a loading or regression."""
        cause, effect = parameter.edge
        return ("path" if effect in self.structural_variables else "loading", effect, cause)

    def select_parameters(self, operator: Operator) -> list[Parameter]:
        """Return the parameters that have `operator`."""
        return [parameter for parameter in self.parameters if parameter.operator == operator]

    def create_error(self, line_number: int, message: str) -> InputError:
        """Create an error about one line of the model text, or about all of it if `line_number` is 0."""
        return create_model_error(self.source, line_number, message)


def create_model_error(source: str, line_number: int, message: str) -> InputError:
    """Create an error about one line of the model `source`, or about all of it if `line_number` is 0."""
    location = f"{source}, line {line_number}" if line_number else source
    return InputError(t"{location}: {message}")


def apply_lavaan_defaults(table: ParameterTable) -> ParameterTable:
    """Complete the parameters of a model text as lavaan's ``sem()`` does.

    The first loading of each construct is fixed at 1. The variances of the constructs are free, and so are the
    covariances among exogenous constructs and among the residuals of terminal responses. Thresholds and the residual
    variances of observed variables are implicit.
    """
    parameters = _merge_duplicates(table)
    parameters = _fix_marker_loadings(parameters)
    parameters, expressions = _resolve_zero_constraints(parameters, table.expressions)
    parameters = _propagate_fixed_values(parameters)
    explicit_keys = {parameter.key for parameter in parameters}
    defaults = [parameter for parameter in _generate_default_covariances(table) if parameter.key not in explicit_keys]
    return replace(table, parameters=(*parameters, *defaults), expressions=expressions)


def _merge_duplicates(table: ParameterTable) -> list[Parameter]:
    """Combine the modifiers of a parameter that is listed more than once, as in ``NA*x + label*x``."""
    parameters_by_key: dict[tuple[str, str, str], Parameter] = {}
    for parameter in table.parameters:
        previous = parameters_by_key.setdefault(parameter.key, parameter)
        if previous is parameter:
            continue
        labels = {previous.label, parameter.label} - {None}
        values = {duplicate.fixed_value for duplicate in (previous, parameter) if not _has_only_label(duplicate)}
        if len(labels) > 1 or len(values) > 1:
            raise table.create_error(
                parameter.line_number, f"{parameter} is listed twice, with different modifiers. Remove one."
            )
        parameters_by_key[parameter.key] = replace(
            previous,
            fixed_value=next(iter(values), None),
            label=next(iter(labels), None),
            is_explicitly_free=previous.is_explicitly_free or parameter.is_explicitly_free,
        )
    return list(parameters_by_key.values())


def _has_only_label(parameter: Parameter) -> bool:
    return parameter.label is not None and parameter.fixed_value is None and not parameter.is_explicitly_free


def _fix_marker_loadings(parameters: list[Parameter]) -> list[Parameter]:
    """Fix the first loading of each construct at 1, unless the text fixes or frees it."""
    visited_constructs = set()
    updated_parameters = []
    for parameter in parameters:
        if parameter.operator == "=~" and parameter.lhs not in visited_constructs:
            visited_constructs.add(parameter.lhs)
            if parameter.fixed_value is None and not parameter.is_explicitly_free:
                parameter = replace(parameter, fixed_value=1.0)
        updated_parameters.append(parameter)
    return updated_parameters


def _resolve_zero_constraints(
    parameters: list[Parameter], expressions: Iterable[Expression]
) -> tuple[list[Parameter], tuple[Expression, ...]]:
    """Rewrite ``a == 0`` as a fixed value, and ``a - b == 0`` as ``a == b``."""
    free_labels = {parameter.label for parameter in parameters if parameter.fixed_value is None}
    zero_labels = set()
    retained_expressions = []
    for expression in expressions:
        lhs, rhs = expression.lhs, expression.rhs
        if _ZERO.fullmatch(lhs):
            lhs, rhs = rhs, lhs
        terms = [term.strip(" `") for term in lhs.split("-")]
        if expression.operator != "==" or not _ZERO.fullmatch(rhs) or not free_labels.issuperset(terms):
            retained_expressions.append(expression)
        elif len(terms) == 1:
            zero_labels.add(terms[0])
        else:
            retained_expressions.append(replace(expression, lhs=terms[0], rhs="+".join(terms[1:])))
    parameters = [replace(row, fixed_value=0.0) if row.label in zero_labels else row for row in parameters]
    return parameters, tuple(retained_expressions)


def _propagate_fixed_values(parameters: list[Parameter]) -> list[Parameter]:
    """Fix every parameter that shares its label with a fixed one."""
    values_by_label = {
        parameter.label: parameter.fixed_value for parameter in parameters if parameter.fixed_value is not None
    }
    return [
        replace(parameter, fixed_value=values_by_label.get(parameter.label))
        if parameter.label is not None and parameter.fixed_value is None
        else parameter
        for parameter in parameters
    ]


def _generate_default_covariances(table: ParameterTable) -> Iterator[Parameter]:
    exogenous_constructs = _drop_duplicates(table.constructs, excluded=[*table.indicators, *table.responses])
    terminal_responses = _drop_duplicates(table.responses, excluded=[*table.indicators, *table.predictors])
    for construct in table.constructs:
        yield Parameter(construct, "~~", construct)
    for names in (exogenous_constructs, terminal_responses):
        for lhs, rhs in itertools.combinations(names, 2):
            yield Parameter(lhs, "~~", rhs)


def _drop_duplicates(names: Iterable[str], excluded: Iterable[str] = ()) -> list[str]:
    excluded_names = set(excluded)
    return [name for name in dict.fromkeys(names) if name not in excluded_names]
