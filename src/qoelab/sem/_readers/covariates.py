"""Reads the covariate columns of a table."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.identifiers import normalize_label
from qoelab.core.tables.table import Table
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Covariate

MAX_COVARIATE_COUNT = 50


def expand_covariates(table: Table, structure: Structure) -> tuple[Structure, tuple[Covariate, ...]]:
    """Define the covariates of `structure`, in which a text column becomes a contrast for each level but the first."""
    covariates: list[Covariate] = []
    columns: list[str] = []
    cause_indices = list(range(structure.latent_count))
    for cause_index, column in enumerate(structure.covariates, structure.latent_count):
        if column in structure.interactions:
            column_covariates = _define_interactions(table, structure, column)
        else:
            column_covariates = _define_covariates(table, column)
        if len(column_covariates) > 1:
            _check_path_unreferenced(structure, column)
        covariates += column_covariates
        columns += [column] * len(column_covariates)
        cause_indices += [cause_index] * len(column_covariates)
    if len(covariates) > MAX_COVARIATE_COUNT:
        raise InputError(
            f"{table.source}: the covariates and their levels number {len(covariates):,}, and the limit is "
            f"{MAX_COVARIATE_COUNT}. Remove a covariate from the model."
        )
    names = tuple(covariate.name for covariate in covariates)
    path_mask = structure.path_mask[:, cause_indices]
    return replace(structure, path_mask=path_mask, covariates=names, covariate_columns=tuple(columns)), tuple(
        covariates
    )


def _define_interactions(table: Table, structure: Structure, column: str) -> list[Covariate]:
    """Define an interaction for each combination of the contrasts of its observed factors."""
    names = structure.interactions[column]
    observed_names = [name for name in names if name not in structure.constructs]
    interactions = []
    for factors in itertools.product(*(_define_covariates(table, name) for name in observed_names)):
        name = column
        if len(factors) == 1:
            name = ":".join(factors[0].name if part in observed_names else part for part in names)
        interactions.append(Covariate(name, None, 0.0, 1.0, factors=factors))
    return interactions


def _check_path_unreferenced(structure: Structure, column: str) -> None:
    """Raise `InputError` if a constraint or definition refers to the path of `column`, which has several contrasts."""
    causes = {symbol[2] for constraint in structure.constraints for symbol in constraint.ratio.exponents}
    causes |= {parameter.rhs for definition in structure.definitions for parameter in definition.parameters}
    if column in causes:
        raise InputError(
            f"The covariate {column!r} has a path for each of several levels, so a constraint or definition cannot "
            "refer to its path. Replace it with a column of 0 and 1 for each level but one."
        )


def read_covariate_values(table: Table, covariates: Sequence[Covariate]) -> FloatArray:
    """Read standardised `covariates`, as rows by covariates, with NaN for an empty cell."""
    values = np.empty((len(table), len(covariates)))
    for index, covariate in enumerate(covariates):
        if covariate.factors:
            product = read_covariate_values(table, covariate.factors).prod(axis=1)
            values[:, index] = 0 if covariate.is_moderation else product
            continue
        raw_values = _read_raw_values(table, table.resolve_column(covariate.column), covariate.level, covariate.levels)
        values[:, index] = (raw_values - covariate.mean) / covariate.sd
    return values


def _define_covariates(table: Table, column: str) -> list[Covariate]:
    levels = tuple(table.factorize_column(column)[1]) if table.get_column_kind(column) == "text" else ()
    if len(levels) > MAX_COVARIATE_COUNT:
        raise InputError(
            f"{table.source}: the covariate {column!r} has {len(levels):,} levels, and the limit is "
            f"{MAX_COVARIATE_COUNT}. Remove it from the model."
        )
    contrast_levels: Sequence[str | None] = levels[1:] if levels else [None]
    covariates = []
    for level in contrast_levels:
        values = _read_raw_values(table, column, level, levels)
        values = values[~np.isnan(values)]
        if values.size and values.std() > 0:
            covariates.append(Covariate(column, level, float(values.mean()), float(values.std()), levels))
    if not covariates:
        raise InputError(f"{table.source}: the covariate {column!r} does not vary. Remove it from the model.")
    return covariates


def _read_raw_values(table: Table, column: str, level: str | None, levels: Sequence[str]) -> FloatArray:
    """Read a numeric `column`, or the indicator of one `level` of a text column that has only the known `levels`."""
    if level is None:
        values = table.read_numbers(column)
        table.check_no_sentinel(column, values)
        return values
    codes, labels = table.factorize_column(column)
    known_keys = set(map(normalize_label, levels))
    for code, label in enumerate(labels):
        if normalize_label(label) not in known_keys:
            location = table.format_cell_location(column, int(np.argmax(codes == code)))
            raise InputError(
                f"{location}: {label!r} is not a level of the model. Use {format_list(levels, conjunction='or')}, or "
                "empty the cell."
            )
    indicators = [float(normalize_label(label) == normalize_label(level)) for label in labels]
    return np.array([*indicators, np.nan])[codes]  # an empty cell has the code -1
