"""A numerical check of local identification: the Jacobian of the observable moments must have full rank."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import FloatArray
from qoelab.sem._algorithms.parameter_table import Parameter, ParameterTable
from qoelab.sem._algorithms.structure import Structure, compute_implied_covariance, compute_total_effects

type _ComplexArray = NDArray[np.complex128]

#: The index of a matrix (loadings, paths or residual correlations), a row and a column.
type _Cell = tuple[int, int, int]

_LOADINGS = 0
_PATHS = 1
_CORRELATIONS = 2

#: Complex-step differentiation has no cancellation error, so the step can be arbitrarily small.
_COMPLEX_STEP = 1e-20
_RANK_TOLERANCE = 1e-12
#: A parameter with a larger component in the null space of the Jacobian is not identified.
_NULL_SPACE_TOLERANCE = 1e-4
#: A construct with fewer indicators is identified only through its relations to other variables.
_SUFFICIENT_INDICATOR_COUNT = 3


def check_model_identified(structure: Structure, table: ParameterTable) -> None:
    """Raise `InputError` if some change of the parameters leaves every observable correlation unchanged."""
    free_cells = list(_iterate_free_cells(structure))
    null_space = _compute_null_space(structure, free_cells)
    if not null_space.size:
        return
    is_unidentified = np.abs(null_space).max(axis=1) > _NULL_SPACE_TOLERANCE
    name_pairs = [_get_cell_names(structure, free_cells[index]) for index in np.flatnonzero(is_unidentified)]
    parameter = _select_reported_parameter(table, name_pairs)
    raise table.create_error(
        parameter.line_number,
        f"the model is not identified: no data can determine {parameter}. Give each construct three items (two if it "
        "is related to another), and relate two constructs by a path or by ~~, not both.",
    )


def is_identified(structure: Structure) -> bool:
    """Return whether `check_model_identified` accepts `structure`."""
    return not _compute_null_space(structure, list(_iterate_free_cells(structure))).size


def count_degrees_of_freedom(structure: Structure) -> int:
    """Count the correlations among the items, minus the number of independent parameters that determine them."""
    moment_jacobian, constraint_jacobian = _compute_jacobians(structure, list(_iterate_free_cells(structure)))
    pair_count = math.comb(len(structure.items), 2)
    jacobian = np.hstack([moment_jacobian[:, :pair_count], constraint_jacobian])
    eigenvalues = np.linalg.eigvalsh(jacobian @ jacobian.T)
    rank = int((eigenvalues >= _RANK_TOLERANCE * max(eigenvalues[-1], 1)).sum())
    return pair_count - rank + len(structure.constraints)


def _compute_null_space(structure: Structure, free_cells: list[_Cell]) -> FloatArray:
    jacobian = np.hstack(_compute_jacobians(structure, free_cells))
    eigenvalues, eigenvectors = np.linalg.eigh(jacobian @ jacobian.T)
    return np.asarray(eigenvectors[:, eigenvalues < _RANK_TOLERANCE * max(eigenvalues[-1], 1)])


def _compute_jacobians(structure: Structure, free_cells: list[_Cell]) -> tuple[FloatArray, FloatArray]:
    """Differentiate the observable moments, and the logarithms of the constraints, with a row for each cell."""
    parameters = structure.draw_generic_parameters(np.random.default_rng(0))
    derivatives = []
    for matrix_index, row, column in free_cells:
        perturbed = [matrix.astype(np.complex128) for matrix in parameters]
        perturbed[matrix_index][row, column] += _COMPLEX_STEP * 1j
        if matrix_index == _CORRELATIONS:
            perturbed[matrix_index][column, row] += _COMPLEX_STEP * 1j
        derivatives.append(_compute_observable_moments(*perturbed).imag / _COMPLEX_STEP)
    constraint_jacobian = np.zeros((len(free_cells), len(structure.constraints)))
    for constraint_index, constraint in enumerate(structure.constraints):
        for symbol, exponent in constraint.ratio.exponents.items():
            if symbol[0] in ("loading", "path"):
                matrix_index = _LOADINGS if symbol[0] == "loading" else _PATHS
                row, column = structure.locate_symbol(symbol)
                cell_index = free_cells.index((matrix_index, row, column))
                constraint_jacobian[cell_index, constraint_index] = exponent / parameters[matrix_index][row, column]
    return np.array(derivatives), constraint_jacobian


def _iterate_free_cells(structure: Structure) -> Iterator[_Cell]:
    for row, column in np.argwhere(structure.loading_mask).tolist():
        # An error factor has one redundant loading by design.
        if column < structure.construct_count or row != structure.marker_indices[column]:
            yield _LOADINGS, row, column
    for row, column in np.argwhere(structure.path_mask).tolist():
        yield _PATHS, row, column
    for row, column in np.argwhere(structure.correlation_mask).tolist():
        yield _CORRELATIONS, row, column


def _compute_observable_moments(
    loadings: _ComplexArray, paths: _ComplexArray, residual_correlation: _ComplexArray
) -> _ComplexArray:
    """Compute the correlations of the items' latent responses with each other and with the covariates."""
    item_count, latent_count = loadings.shape
    covariate_paths = paths[:, latent_count:]
    latent_covariance = compute_implied_covariance(paths, residual_correlation, np.eye(covariate_paths.shape[1]))
    common_covariance = loadings @ latent_covariance @ loadings.T
    response_sd = np.sqrt(np.diag(common_covariance) + 1)
    item_correlations = common_covariance / np.outer(response_sd, response_sd)
    covariate_correlations = loadings @ compute_total_effects(paths) @ covariate_paths / response_sd[:, None]
    return np.concatenate([item_correlations[np.triu_indices(item_count, 1)], covariate_correlations.ravel()])


def _get_cell_names(structure: Structure, cell: _Cell) -> set[str]:
    """Return the two variables that the parameter in `cell` relates."""
    matrix_index, row, column = cell
    error_factor_names = [structure.items[index] for index in structure.marker_indices[structure.construct_count :]]
    names = [*structure.constructs, *error_factor_names, *structure.covariates]
    return {structure.items[row] if matrix_index == _LOADINGS else names[row], names[column]}


def _select_reported_parameter(table: ParameterTable, name_pairs: list[set[str]]) -> Parameter:
    """Select the parameter of the model text that most likely causes the rank deficiency."""
    explicit_parameters = [parameter for parameter in table.parameters if parameter.line_number]
    unidentified_parameters = [
        parameter
        for parameter in explicit_parameters
        if {parameter.lhs, parameter.rhs} in name_pairs and parameter.fixed_value != 0
    ]
    indicator_counts = Counter(parameter.lhs for parameter in table.select_parameters("=~"))
    sparse_loadings = [
        parameter
        for parameter in unidentified_parameters
        if parameter.operator == "=~" and indicator_counts[parameter.lhs] < _SUFFICIENT_INDICATOR_COUNT
    ]
    return (sparse_loadings or unidentified_parameters or explicit_parameters)[-1]
