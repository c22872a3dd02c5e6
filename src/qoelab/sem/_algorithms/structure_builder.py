"""Conversion of a parameter table to the masks that the sampler takes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from qoelab.core.arrays import BoolArray
from qoelab.sem._algorithms.constraints import build_constraints
from qoelab.sem._algorithms.expressions import Formula
from qoelab.sem._algorithms.identification import check_model_identified
from qoelab.sem._algorithms.model_checks import check_model_supported, is_scale_constraint
from qoelab.sem._algorithms.named_structures import apply_named_structure
from qoelab.sem._algorithms.parameter_table import Parameter, ParameterTable, apply_lavaan_defaults
from qoelab.sem._algorithms.structure import Definition, Structure

MAX_LATENT_COUNT = 30
MAX_ITEM_COUNT = 300

#: An error factor, as the one or two items that load on it.
type _ErrorFactor = tuple[str, ...]


def build_structure(
    table: ParameterTable, structure_name: str | None = None, *, keep_definitions: bool = True
) -> Structure:
    """Apply lavaan's defaults to the parameters of a model text, and convert them to a validated `Structure`.

    `structure_name` replaces the relations among the constructs with those of a named structure. `keep_definitions`
    is False for an analysis that does not report them.
    """
    _check_model_size(table, error_factor_count=0)  # before the defaults, whose number is quadratic
    table = apply_lavaan_defaults(table)
    check_model_supported(table)
    covariances = _select_residual_covariances(table)
    error_factors = _assign_error_factors(table, covariances)
    _check_model_size(table, len(error_factors))
    latent_count = len(table.structural_variables) + len(error_factors)
    marker_indices = [table.items.index(_find_marker_item(table, construct)) for construct in table.constructs]
    marker_indices += map(table.items.index, table.mediators)
    marker_indices += [min(map(table.items.index, factor)) for factor in error_factors]
    structure = Structure(
        constructs=tuple(table.structural_variables),
        items=tuple(table.items),
        covariates=tuple(table.covariates),
        loading_mask=_build_loading_mask(table, error_factors),
        path_mask=_build_path_mask(table, latent_count),
        correlation_mask=_build_correlation_mask(table, covariances, error_factors),
        marker_indices=np.array(marker_indices),
        outcome_mask=~np.isin(table.items, table.indicators),
        covariate_columns=tuple(table.covariates),
        interactions=table.interactions,
        mediators=tuple(table.mediators),
        constraints=build_constraints(table),
        definitions=_build_definitions(table),
    )
    if not keep_definitions:
        structure = replace(structure, definitions=())
    if structure_name is not None:
        structure = apply_named_structure(structure, structure_name)
    check_model_identified(structure, table)
    return structure


def _check_model_size(table: ParameterTable, error_factor_count: int) -> None:
    latent_count = len(table.structural_variables) + error_factor_count
    if latent_count > MAX_LATENT_COUNT or len(table.items) > MAX_ITEM_COUNT:
        raise table.create_error(
            0,
            f"the model has {len(table.items):,} items and {latent_count:,} latent variables (constructs and "
            f"correlated errors). The limits are {MAX_ITEM_COUNT} and {MAX_LATENT_COUNT}.",
        )


def _select_residual_covariances(table: ParameterTable) -> list[Parameter]:
    return [
        parameter
        for parameter in table.select_parameters("~~")
        if parameter.fixed_value is None and not parameter.is_variance and parameter.lhs not in table.covariates
    ]


def _assign_error_factors(table: ParameterTable, covariances: list[Parameter]) -> list[_ErrorFactor]:
    """Choose the error factors that can reproduce any values of the residual `covariances`.

    A shared factor takes one latent variable instead of two, but shared factors cannot reproduce high correlations
    around a cycle. They are therefore limited to pairs in which one item has no other residual covariance.
    """
    items = set(table.items) - set(table.mediators)
    covariance_counts = Counter(name for parameter in covariances for name in (parameter.lhs, parameter.rhs))
    error_factors: list[_ErrorFactor] = []
    for parameter in covariances:
        pair = (parameter.lhs, parameter.rhs)
        if items.issuperset(pair) and min(covariance_counts[name] for name in pair) == 1:
            error_factors.append(pair)
        else:
            error_factors.extend((name,) for name in pair if name in items)
    return list(dict.fromkeys(error_factors))


def _find_marker_item(table: ParameterTable, construct: str) -> str:
    """Find the item whose loading sets the sign of `construct`, through first-order constructs if necessary."""
    loadings = [
        parameter
        for parameter in table.select_parameters("=~")
        if parameter.lhs == construct and parameter.fixed_value != 0
    ]
    if not loadings:
        raise table.create_error(0, f"every loading of {construct} is fixed at 0. Remove the construct.")
    marker = next((parameter for parameter in loadings if is_scale_constraint(parameter, table)), loadings[0])
    return _find_marker_item(table, marker.rhs) if marker.rhs in table.constructs else marker.rhs


def _build_definitions(table: ParameterTable) -> tuple[Definition, ...]:
    """Parse each ``:=``, which may use labels and the definitions above it."""
    definitions: dict[str, Definition] = {}
    for expression in table.expressions:
        if expression.operator != ":=":
            continue
        name = expression.lhs.strip("`")
        line_number = expression.line_number
        if not name or name in definitions or name in table.parameters_by_label:
            raise table.create_error(line_number, f"a defined parameter needs a new name, and {name!r} is not one.")
        try:
            formula = Formula.from_text(expression.rhs)
        except ValueError:
            raise table.create_error(
                line_number,
                f"the expression {expression.rhs[:60]!r} is not supported. Use labels, numbers, + - * / ^, "
                "parentheses, abs(), exp(), log() and sqrt().",
            ) from None
        labels = [label for label in formula.labels if label not in definitions]
        parameters = tuple(_resolve_label(table, label, line_number) for label in labels)
        definitions[name] = Definition(name, formula, parameters)
    return tuple(definitions.values())


def _resolve_label(table: ParameterTable, label: str, line_number: int) -> Parameter:
    parameter = table.parameters_by_label.get(label)
    if parameter is None:
        raise table.create_error(
            line_number,
            f"{label!r} is neither a label nor defined above this line. Label a parameter, as in Y ~ {label}*X.",
        )
    is_covariance = parameter.operator == "~~" and not parameter.is_variance and parameter.lhs not in table.covariates
    if parameter.operator not in ("=~", "~") and not is_covariance:
        raise table.create_error(
            line_number, f"{parameter} is not supported in a definition. Use loadings, paths and covariances."
        )
    return parameter


def _list_directed_edges(table: ParameterTable) -> list[tuple[str, str]]:
    """List (cause, effect) for each loading and regression that is not fixed at 0."""
    parameters = table.select_parameters("=~") + table.select_parameters("~")
    return [parameter.edge for parameter in parameters if parameter.fixed_value != 0]


def _build_loading_mask(table: ParameterTable, error_factors: list[_ErrorFactor]) -> BoolArray:
    constructs = table.structural_variables
    construct_count = len(constructs)
    loading_mask = np.zeros((len(table.items), construct_count + len(error_factors)), bool)
    for cause, effect in _list_directed_edges(table):
        if effect not in constructs:
            loading_mask[table.items.index(effect), constructs.index(cause)] = True
    for name in table.mediators:
        loading_mask[table.items.index(name), constructs.index(name)] = True
    for latent_index, factor in enumerate(error_factors, construct_count):
        loading_mask[:, latent_index] = np.isin(table.items, factor)
    return loading_mask


def _build_path_mask(table: ParameterTable, latent_count: int) -> BoolArray:
    indices = {name: index for index, name in enumerate(table.structural_variables)}
    indices |= {name: index for index, name in enumerate(table.covariates, latent_count)}
    path_mask = np.zeros((latent_count, latent_count + len(table.covariates)), bool)
    for cause, effect in _list_directed_edges(table):
        if effect in table.structural_variables:
            path_mask[indices[effect], indices[cause]] = True
    return path_mask


def _build_correlation_mask(
    table: ParameterTable, covariances: list[Parameter], error_factors: list[_ErrorFactor]
) -> BoolArray:
    latent_variables = [(construct,) for construct in table.structural_variables] + error_factors
    correlation_mask = np.zeros((len(latent_variables), len(latent_variables)), bool)
    for parameter in covariances:
        if (parameter.lhs, parameter.rhs) not in error_factors:
            indices = [latent_variables.index((name,)) for name in (parameter.lhs, parameter.rhs)]
            correlation_mask[min(indices), max(indices)] = True
    return correlation_mask
