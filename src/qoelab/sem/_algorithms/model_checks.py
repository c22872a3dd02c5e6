"""Rejection of the valid lavaan models that the sampler cannot fit, so that none is fitted as a different model."""

import graphlib
import itertools
import math

from qoelab.sem._algorithms.parameter_table import Parameter, ParameterTable


def check_model_supported(table: ParameterTable) -> None:
    """Raise `InputError` with the line of the first feature of `table` that the sampler does not support."""
    _check_no_inequalities(table)
    _check_fixed_values(table)
    _check_interactions(table)
    _check_regressions(table)
    _check_covariances(table)
    _check_acyclic(table)


def is_scale_constraint(parameter: Parameter, table: ParameterTable) -> bool:
    """Return whether `parameter` is a positive fixed loading or variance of the construct on its left."""
    if parameter.fixed_value is None or not 0 < parameter.fixed_value < math.inf:
        return False
    return parameter.lhs in table.constructs and (parameter.operator == "=~" or parameter.is_variance)


def _check_no_inequalities(table: ParameterTable) -> None:
    for expression in table.expressions:
        if expression.operator not in (":=", "=="):
            raise table.create_error(
                expression.line_number,
                f"inequalities such as {str(expression)[:60]!r} are not supported. Remove the line.",
            )


def _check_fixed_values(table: ParameterTable) -> None:
    """Allow zeros, any loading or path, and a positive variance of a construct."""
    for parameter in table.parameters:
        if parameter.fixed_value is None or is_supported_zero(parameter, table):
            continue
        is_coefficient = parameter.operator in ("=~", "~") and math.isfinite(parameter.fixed_value)
        if not is_coefficient and not is_scale_constraint(parameter, table):
            raise table.create_error(
                parameter.line_number,
                f"fixing {parameter} at {parameter.fixed_value:g} is not supported. Remove the value.",
            )


def is_supported_zero(parameter: Parameter, table: ParameterTable) -> bool:
    """Return whether `parameter` is fixed at 0, and the masks can express that."""
    if parameter.fixed_value != 0 or parameter.is_variance:
        return False
    if parameter.operator == "~1":
        return parameter.lhs in table.constructs
    # The sampler conditions on the covariates, so it cannot constrain their distribution.
    return not (parameter.lhs in table.covariates and parameter.rhs in table.covariates)


def _check_interactions(table: ParameterTable) -> None:
    """Require free paths from both factors, without which centring the factors would change the model."""
    regressions = table.select_parameters("~")
    free_edges = {parameter.edge for parameter in regressions if parameter.fixed_value is None}
    for parameter in regressions:
        modelled_factors = [name for name in parameter.factors if name in (*table.constructs, *table.items)]
        if len(modelled_factors) > 1:
            raise table.create_error(
                parameter.line_number,
                f"the interaction {parameter.rhs} is not supported. One of its factors must be a covariate: a column "
                "that is neither an item nor on the left of ~.",
            )
        for factor in parameter.factors:
            if (factor, parameter.lhs) not in free_edges:
                raise table.create_error(
                    parameter.line_number,
                    f"{parameter} is not supported without a free path from {factor!r} to {parameter.lhs}. Add it.",
                )


def _check_regressions(table: ParameterTable) -> None:
    for parameter in table.select_parameters("~"):
        if parameter.fixed_value == 0:
            continue
        if parameter.rhs in table.items and parameter.rhs in table.indicators:
            raise table.create_error(
                parameter.line_number,
                f"{parameter.rhs!r} is an item, and an item as a predictor is not supported. Use its construct.",
            )
        if parameter.lhs in table.items and parameter.lhs in table.indicators and parameter.rhs in table.covariates:
            raise table.create_error(
                parameter.line_number,
                f"{parameter} regresses an item on a covariate, which is not supported. Regress a construct on "
                f"{parameter.rhs!r} instead.",
            )


def _check_covariances(table: ParameterTable) -> None:
    variables = {*table.constructs, *table.items, *table.covariates}
    for parameter in table.select_parameters("~~"):
        for name in (parameter.lhs, parameter.rhs):
            if name not in variables:
                raise table.create_error(
                    parameter.line_number,
                    f"{name!r} occurs only with ~~, which is not supported. Add it to a loading or a regression, or "
                    "remove it.",
                )
        has_one_covariate = (parameter.lhs in table.covariates) != (parameter.rhs in table.covariates)
        if has_one_covariate and parameter.fixed_value is None:
            raise table.create_error(
                parameter.line_number,
                f"{parameter} is a covariance with a covariate, which is not supported. Use a regression (~) on the "
                "covariate.",
            )


def _check_acyclic(table: ParameterTable) -> None:
    line_numbers_by_edge: dict[tuple[str, str], int] = {}
    for parameter in table.parameters:
        if parameter.operator == "=~" and parameter.fixed_value != 0:
            line_numbers_by_edge[parameter.lhs, parameter.rhs] = parameter.line_number
        elif parameter.operator == "~" and parameter.fixed_value != 0:
            line_numbers_by_edge[parameter.rhs, parameter.lhs] = parameter.line_number
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for cause, effect in line_numbers_by_edge:
        sorter.add(effect, cause)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle: list[str] = error.args[1]
        last_line_number = max(line_numbers_by_edge[edge] for edge in itertools.pairwise(cycle))
        raise table.create_error(
            last_line_number, f"this path closes the cycle {' -> '.join(cycle)}. Remove one of its paths."
        ) from None
