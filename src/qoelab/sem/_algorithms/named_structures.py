"""Named structures that replace the paths of a model: Tasaka's (2022) six, and confirmatory factor models."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.validation import resolve_choice
from qoelab.sem._algorithms.monomials import Constraint, Symbol
from qoelab.sem._algorithms.structure import Definition, Structure
from qoelab.sem._kernels.state import NO_CAUSE

#: The paths of each structure, as indices (cause, effect) of the model's three constructs.
TASAKA_PATHS = {
    "3C-SEM": ((0, 2), (1, 2)),
    "Ex.f3": ((2, 0), (2, 1)),
    "Ex.f3(f1->f2)": ((2, 0), (2, 1), (0, 1)),
    "Ex.f3(f2->f1)": ((2, 0), (2, 1), (1, 0)),
    "Ex.f1(f2->f3)": ((0, 1), (0, 2), (1, 2)),
    "Ex.f2(f1->f3)": ((1, 0), (1, 2), (0, 2)),
}
TASAKA_CONSTRUCT_COUNT = 3
STRUCTURE_NAMES = (*TASAKA_PATHS, "CFA", "3F-CFA", "1F-CFA")

_MERGED_CONSTRUCT = "Overall"


def apply_named_structure(structure: Structure, name: str) -> Structure:
    """Replace the relations among the constructs of `structure` with those of one of `STRUCTURE_NAMES`.

    The constraints, definitions and moderations remain. Raise `InputError` if one refers to a replaced parameter.
    """
    name = resolve_choice(name, STRUCTURE_NAMES, "structure")
    if name == "1F-CFA":
        return _merge_constructs(structure)
    if structure.mediators:
        raise InputError(
            f"The structure {name} relates constructs only. Remove the regressions of the observed mediator "
            f"{structure.mediators[0]!r} from the model."
        )
    construct_count = structure.construct_count
    has_items = structure.indicator_mask.any(axis=0).all()
    if not has_items or (name != "CFA" and construct_count != TASAKA_CONSTRUCT_COUNT):
        requirement = "constructs" if name == "CFA" else "three constructs"
        raise InputError(
            f"The structure {name} needs {requirement} that each have items, and the model has "
            f"{format_list(structure.constructs)}."
        )
    path_mask = np.zeros((construct_count, construct_count), bool)
    for cause, effect in TASAKA_PATHS.get(name, ()):
        path_mask[effect, cause] = True
    is_exogenous = ~path_mask.any(axis=1)
    named_structure = structure.with_construct_relations(path_mask, np.outer(is_exogenous, is_exogenous))
    for location, symbol in _list_referenced_symbols(structure):
        if symbol[0] == "path" and not named_structure.path_mask[named_structure.locate_symbol(symbol)]:
            raise _create_reference_error(location, symbol, name)
    _check_defined_relations(named_structure, name)
    return named_structure


def _list_referenced_symbols(structure: Structure) -> Iterator[tuple[str, Symbol]]:
    """Yield each quantity that a constraint or a moderation refers to, after a description of that reference."""
    for constraint in structure.explicit_constraints:
        for symbol in constraint.ratio.exponents:
            yield f"{constraint.location}: this constraint", symbol
    for effect, index in np.argwhere(structure.path_mask[:, structure.latent_count :]).tolist():
        if (cause := structure.moderated_causes[index]) != NO_CAUSE:
            symbol = ("path", structure.constructs[effect], structure.constructs[cause])
            yield f"The interaction {structure.covariates[index]}", symbol


def _check_defined_relations(structure: Structure, name: str) -> None:
    """Raise `InputError` if a definition uses a relation of two constructs that differs in `structure`."""
    for definition in structure.definitions:
        for parameter in definition.parameters:
            if not {parameter.lhs, parameter.rhs} <= set(structure.constructs):
                continue
            indices = [structure.constructs.index(construct) for construct in (parameter.lhs, parameter.rhs)]
            is_free = (
                structure.path_mask[*indices]
                if parameter.operator == "~"
                else structure.correlation_mask[*sorted(indices)]
            )
            if is_free == (parameter.fixed_value == 0):
                raise _create_definition_error(definition, name)


def _create_reference_error(location: str, symbol: Symbol, name: str) -> InputError:
    kind, effect, cause = symbol
    return InputError(
        f"{location} depends on the {kind} from {cause} to {effect}, which is not part of the structure {name} that is "
        "fitted here. Remove it from the model, or write each structure as a model of its own."
    )


def _create_definition_error(definition: Definition, name: str) -> InputError:
    return InputError(
        f"The definition {definition.name} := {definition.formula.text} uses a parameter that the structure {name} "
        "replaces. Remove it from the model."
    )


def _merge_constraints(structure: Structure) -> tuple[Constraint, ...]:
    """Restate the constraints on the loadings of items that have one construct, for `_MERGED_CONSTRUCT`."""
    loading_counts = dict(zip(structure.items, structure.loading_mask.sum(axis=1), strict=True))
    for location, symbol in _list_referenced_symbols(structure):
        if symbol[0] == "path" or (symbol[0] == "loading" and loading_counts[symbol[1]] > 1):
            raise _create_reference_error(location, symbol, "1F-CFA")

    def rename_symbol(symbol: Symbol) -> Symbol:
        return ("loading", symbol[1], _MERGED_CONSTRUCT) if symbol[0] == "loading" else symbol

    constraints = []
    for constraint in structure.explicit_constraints:
        exponents = {rename_symbol(symbol): exponent for symbol, exponent in constraint.value.exponents.items()}
        value = replace(constraint.value, exponents=exponents)
        constraints.append(replace(constraint, dependent=rename_symbol(constraint.dependent), value=value))
    return tuple(constraints)


def _merge_constructs(structure: Structure) -> Structure:
    """Replace the constructs with one that all items measure and all covariates affect."""
    if structure.definitions:
        raise _create_definition_error(structure.definitions[0], "1F-CFA")
    error_factors = slice(structure.construct_count, None)
    loading_mask = np.column_stack([np.ones(len(structure.items), bool), structure.loading_mask[:, error_factors]])
    latent_count = loading_mask.shape[1]
    path_mask = np.zeros((latent_count, latent_count + len(structure.covariates)), bool)
    path_mask[0, latent_count:] = True
    correlation_mask = np.zeros((latent_count, latent_count), bool)
    correlation_mask[1:, 1:] = structure.correlation_mask[error_factors, error_factors]
    return replace(
        structure,
        constructs=(_MERGED_CONSTRUCT,),
        constraints=_merge_constraints(structure),
        mediators=(),
        loading_mask=loading_mask,
        path_mask=path_mask,
        correlation_mask=correlation_mask,
        marker_indices=np.append(0, structure.marker_indices[error_factors]),
    )
