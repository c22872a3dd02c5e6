"""The fixed and random terms of a factorial study."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import linalg, sparse
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.stats.groups import subtract_group_means
from qoelab.ratings._algorithms.groups import combine_ids, find_representatives

#: The factors and covariates of a main effect or an interaction. The empty term is the intercept.
type Term = tuple[str, ...]
type SparseMatrix = sparse.csr_array[np.float64, tuple[int, int]]

MAX_LEVEL_TOTAL = 2000

_RANK_TOLERANCE = 1e-10
#: A random term with nearly one level per vote cannot be separated from the residual.
_MAX_LEVELS_PER_VOTE = 0.95
#: A standardized covariate that varies less than this within the levels of a grouping is constant in them.
_ZERO_DEVIATION = 1e-9


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """The fixed effects. A cell is a combination of factor levels and covariate values that has votes."""

    factors: Term
    cell_ids: IntArray  #: of each vote
    factor_cell_ids: IntArray  #: for each cell, its combination of factor levels alone
    term_levels: Mapping[Term, IntArray]  #: for each term, the level of its factors in each cell
    covariates: Mapping[str, FloatArray]  #: the standardized value of each covariate in each cell
    basis: FloatArray  #: linearly independent columns of the terms, with a row per cell
    basis_indices: IntArray  #: of those among the columns of all terms
    is_complete: bool  #: whether every combination of levels has votes

    def build_matrix(self) -> SparseMatrix:
        """Build the design matrix, with a row per vote."""
        return build_indicator_matrix(self.cell_ids) @ sparse.csr_array(self.basis)

    def build_term_columns(self, term: Term) -> SparseMatrix:
        """Build the columns of `term`, with a row per cell."""
        return _build_term_columns(term, self.term_levels[term], self.covariates)

    def get_covariates(self, term: Term) -> Term:
        """Return the covariates of `term`."""
        return tuple(name for name in term if name in self.covariates)

    def build_reference_grid(self, covariates: Term) -> FloatArray:
        """Build the combination of the coefficients for each combination of factor levels.

        It gives the slope by `covariates`, or without any the mean, with all other covariates at their means.
        """
        cells = find_representatives(self.factor_cell_ids)
        blocks = []
        for term, levels in self.term_levels.items():
            weights = np.full(len(cells), float(self.get_covariates(term) == covariates))
            blocks.append(build_indicator_matrix(levels[cells], values=weights))
        grid: FloatArray = sparse.hstack(blocks, format="csc")[:, self.basis_indices].toarray()
        return grid


@dataclass(frozen=True, eq=False)
class RandomTerm:
    """Independent random effects with a common variance."""

    name: str
    level_ids: IntArray  #: of each vote
    groupings: Term  #: those of ``subject`` and ``content`` in which each level is nested
    values: FloatArray  #: the factor of the effect in each vote: 1 for an intercept, the covariate for a slope

    @property
    def level_count(self) -> int:
        """The number of effects."""
        return int(self.level_ids.max()) + 1


def build_indicator_matrix(
    ids: IntArray, column_count: int | None = None, values: FloatArray | None = None
) -> SparseMatrix:
    """Build the matrix whose row i has ``values[i]``, by default 1, in column ``ids[i]``."""
    shape = (len(ids), column_count or int(ids.max()) + 1)
    entries = np.ones(len(ids)) if values is None else values
    return sparse.csr_array((entries, ids, np.arange(len(ids) + 1)), shape)


def build_fixed_design(
    level_ids: Mapping[str, IntArray], max_order: int, covariates: Mapping[str, FloatArray] | None = None
) -> FixedDesign:
    """Build all terms of up to `max_order` predictors.

    `level_ids` has each factor's level for each vote, and `covariates` each covariate's standardized value.
    """
    covariates = covariates or {}
    predictors = {**level_ids, **covariates}
    constant_ids = np.zeros(len(next(iter(predictors.values()))), dtype=np.intp)
    factor_ids = combine_ids(constant_ids, *level_ids.values())
    cell_ids = combine_ids(factor_ids, *(pd.factorize(values)[0] for values in covariates.values()))
    cell_votes = find_representatives(cell_ids)
    cell_levels = {name: ids[cell_votes] for name, ids in level_ids.items()}
    cell_covariates = {name: values[cell_votes] for name, values in covariates.items()}
    term_levels = {
        term: combine_ids(constant_ids[cell_votes], *(cell_levels[name] for name in term if name in cell_levels))
        for order in range(max_order + 1)
        for term in itertools.combinations(predictors, order)
    }
    basis, basis_indices = _select_basis(term_levels, cell_covariates)
    combination_count = np.prod([ids.max() + 1 for ids in level_ids.values()], dtype=float)
    return FixedDesign(
        factors=tuple(level_ids),
        cell_ids=cell_ids,
        factor_cell_ids=factor_ids[cell_votes],
        term_levels=term_levels,
        covariates=cell_covariates,
        basis=basis,
        basis_indices=basis_indices,
        is_complete=bool(factor_ids.max() + 1 == combination_count),
    )


def _build_term_columns(term: Term, levels: IntArray, covariates: Mapping[str, FloatArray]) -> SparseMatrix:
    products = np.prod([np.ones(len(levels)), *(covariates[name] for name in term if name in covariates)], axis=0)
    return build_indicator_matrix(levels, values=products)


def _select_basis(
    term_levels: Mapping[Term, IntArray], covariates: Mapping[str, FloatArray]
) -> tuple[FloatArray, IntArray]:
    """Select a maximal set of linearly independent columns of the terms. Return those, and their indices."""
    level_total = sum(int(levels.max()) + 1 for levels in term_levels.values())
    if level_total > MAX_LEVEL_TOTAL:
        raise InputError(
            t"The factors and their interactions have {level_total:,} levels, and the limit is {MAX_LEVEL_TOTAL:,}. "
            t"Use fewer {Option('factors')}, or set {Option('interactions', 1)}."
        )
    blocks = [_build_term_columns(term, levels, covariates) for term, levels in term_levels.items()]
    basis_indices = _find_independent_columns(blocks)
    # Means and slopes are defined only if the covariates leave them all the freedom that the factors give.
    if covariates and len(basis_indices) < _count_free_parameters(term_levels, covariates):
        raise InputError(
            t"The slope of {format_list(covariates, conjunction='or')} cannot be separated from the other effects, "
            t"since it is constant within a level or follows from the other columns. Name fewer "
            t"{Option('covariates')} or {Option('factors')}."
        )
    return sparse.hstack(blocks, format="csc")[:, basis_indices].toarray(), basis_indices


def _find_independent_columns(blocks: Iterable[SparseMatrix]) -> IntArray:
    """Find a maximal set of linearly independent columns of `blocks`, by QR decomposition with pivoting."""
    columns = sparse.hstack(list(blocks), format="csc")
    triangle, pivots = linalg.qr((columns.T @ columns).toarray(), mode="r", pivoting=True)
    is_independent = np.abs(triangle.diagonal()) > _RANK_TOLERANCE * abs(triangle[0, 0])
    indices: IntArray = np.sort(pivots[is_independent])
    return indices


def _count_free_parameters(term_levels: Mapping[Term, IntArray], covariates: Mapping[str, FloatArray]) -> int:
    """Compute the rank that the design has if the covariates are independent of the factors and of each other."""
    indicators: dict[Term, list[SparseMatrix]] = {}
    for term, levels in term_levels.items():
        term_covariates = tuple(name for name in term if name in covariates)
        indicators.setdefault(term_covariates, []).append(build_indicator_matrix(levels))
    return sum(len(_find_independent_columns(blocks)) for blocks in indicators.values())


def build_random_intercepts(group_ids: Mapping[str, IntArray], design: FixedDesign) -> list[RandomTerm]:
    """Cross each grouping, ``subject`` or ``content``, with each term of factors, and the two with each other.

    A term is omitted if it cannot be separated from the residual, a fixed term or an earlier random term.
    """
    fixed_levels = {
        term: levels[design.cell_ids] for term, levels in design.term_levels.items() if not design.get_covariates(term)
    }
    fixed_levels[design.factors] = design.factor_cell_ids[design.cell_ids]
    candidates: list[tuple[Term, Term, IntArray]] = [
        ((group,), term, levels) for term, levels in fixed_levels.items() for group in group_ids
    ]
    if group_ids.keys() == {"subject", "content"}:
        candidates.append((("subject", "content"), (), group_ids["content"]))

    partitions = list(fixed_levels.values())
    ones = np.ones(len(design.cell_ids))
    terms = []
    for groupings, term, levels in candidates:
        level_ids = combine_ids(group_ids[groupings[0]], levels)
        is_replicated = level_ids.max() + 1 < _MAX_LEVELS_PER_VOTE * len(level_ids)
        if is_replicated and not any(_is_same_partition(level_ids, partition) for partition in partitions):
            terms.append(RandomTerm(":".join((*groupings, *term)), level_ids, groupings, ones))
            partitions.append(level_ids)
    return sorted(terms, key=lambda term: "subject" not in term.groupings)


def build_random_slopes(group_ids: Mapping[str, IntArray], design: FixedDesign) -> list[RandomTerm]:
    """Give each grouping a slope for each covariate that varies within its levels."""
    terms = []
    for (group, ids), (name, cell_values) in itertools.product(group_ids.items(), design.covariates.items()):
        values = cell_values[design.cell_ids]
        if ids.any() and np.abs(subtract_group_means(values, ids)).max() > _ZERO_DEVIATION:
            terms.append(RandomTerm(f"{group}:{name}", ids, (group,), values))
    return terms


def _is_same_partition(first_ids: IntArray, second_ids: IntArray) -> bool:
    return bool(first_ids.max() == second_ids.max() == combine_ids(first_ids, second_ids).max())
