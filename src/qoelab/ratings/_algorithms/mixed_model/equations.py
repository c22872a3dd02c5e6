"""Henderson's mixed model equations, solved by eliminating one subject, or one content, at a time.

The coefficient matrix is [[A, B], [B', D]]. A holds the random effects within the eliminated grouping, in one block per
level, and D the fixed effects and the other random effects, which the blocks share. A direct solution is cubic in the
size of D. Where that would outweigh the rest, conjugate gradients replace it, at a cost that is linear in the votes.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import sparse
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.stats.groups import sum_by_group
from qoelab.ratings._algorithms.groups import find_representatives, rank_within_groups
from qoelab.ratings._algorithms.mixed_model.design import RandomTerm, SparseMatrix, build_indicator_matrix
from qoelab.ratings._kernels.mixed_model import project_onto_blocks, subtract_blocks

MAX_BLOCK_ENTRIES = 50_000_000

#: D is factorized directly if its cubed size per vote is below the first, which keeps the cost linear, and its size
#: below the second, which bounds the memory.
_MAX_DIRECT_COST_PER_VOTE = 150_000
_MAX_DIRECT_SIZE = 4000
#: Random probes estimate the traces. The simulation error of a variance is its standard error over the root of this.
_PROBE_COUNT = 16
_MAX_GRADIENT_ITERATIONS = 500
_SOLVER_TOLERANCE = 1e-7
_PROBE_TOLERANCE = 1e-4


class _Blocking(NamedTuple):
    """The assignment of the effects within the eliminated grouping to the blocks of A."""

    block_ids: IntArray  #: of each vote
    offsets: dict[int, IntArray]  #: by index of a term in A, the offset of each vote's effect in its block
    block_count: int
    block_size: int
    shared_count: int  #: the number of random effects in D

    @property
    def cost(self) -> int:
        """The approximate number of operations in a direct factorization."""
        return self.shared_count**3 + self.block_count * self.block_size**3


class _LocalCoupling(NamedTuple):
    """B with column indices that are local to each block, as `qoelab.ratings._kernels.mixed_model` describes."""

    row_starts: IntArray
    local_columns: IntArray
    entries: FloatArray
    column_starts: IntArray
    columns: IntArray


class MixedModelEquations(ABC):
    """The equations of one design, to be factorized for any variances.

    Attributes
    ----------
    design_matrix : sparse array
        A row per vote and a column per effect: those in the blocks, the fixed ones, and the shared random ones.
    fixed_columns : slice
        The columns of the fixed effects.
    term_ids : ndarray
        The random term of each column; -1 for a fixed effect, and for the padding of a block.
    level_counts : ndarray
        The number of effects of each random term.
    """

    #: Whether the log determinant is available and the traces have no simulation error.
    is_exact: bool

    def __init__(self, fixed_matrix: SparseMatrix, terms: Sequence[RandomTerm], blocking: _Blocking) -> None:
        self._terms = terms
        self._block_count = blocking.block_count
        self._block_size = blocking.block_size
        self._block_column_count = self._block_count * self._block_size
        self.fixed_columns = slice(self._block_column_count, self._block_column_count + fixed_matrix.shape[1])
        self.level_counts = np.array([term.level_count for term in terms], dtype=np.float64)

        self._term_columns: list[IntArray] = []
        column_count = self.fixed_columns.stop
        for term_id, term in enumerate(terms):
            if term_id in blocking.offsets:
                self._term_columns.append(blocking.block_ids * self._block_size + blocking.offsets[term_id])
            else:
                self._term_columns.append(column_count + term.level_ids)
                column_count += term.level_count

        self.term_ids = np.full(column_count, -1)
        self.design_matrix: SparseMatrix = sparse.csr_array(
            (fixed_matrix.data, fixed_matrix.indices + self.fixed_columns.start, fixed_matrix.indptr),
            shape=(fixed_matrix.shape[0], column_count),
        )
        for term_id, (term, columns) in enumerate(zip(terms, self._term_columns, strict=True)):
            self.term_ids[columns] = term_id
            self.design_matrix = self.design_matrix + build_indicator_matrix(columns, column_count, term.values)
        self._split_cross_product((self.design_matrix.T @ self.design_matrix).tocsr())

    def _split_cross_product(self, cross_product: SparseMatrix) -> None:
        """Store A as a stack of blocks, and B and D as sparse matrices."""
        boundary = self._block_column_count
        block_entries = cross_product[:boundary, :boundary].tocoo()
        block_rows = np.zeros((boundary, self._block_size))
        block_rows[block_entries.row, block_entries.col % max(self._block_size, 1)] = block_entries.data
        self._blocks = block_rows.reshape(self._block_count, self._block_size, self._block_size)
        self._coupling: SparseMatrix = cross_product[:boundary, boundary:]
        self._shared_block: SparseMatrix = cross_product[boundary:, boundary:]

    def factorize_matrix(self, variance_ratios: FloatArray) -> float:
        """Factorize for each term's variance relative to the residual one. Return the log determinant, or NaN."""
        self._variance_ratios = variance_ratios
        penalties = np.append(1 / variance_ratios, 1.0)[self.term_ids]
        penalties[self.fixed_columns] = 0
        blocks = self._blocks.copy()
        block_penalties = penalties[: self._block_column_count].reshape(self._block_count, self._block_size)
        np.einsum("sii->si", blocks)[:] += block_penalties
        self._block_inverses = np.linalg.inv(blocks)
        log_determinant = self._factorize_complement(penalties[self._block_column_count :])
        return log_determinant + float(np.linalg.slogdet(blocks)[1].sum()) if self.is_exact else log_determinant

    def solve_system(self, right_sides: FloatArray) -> FloatArray:
        """Solve the factorized equations for each column of `right_sides`."""
        return self._substitute_back(right_sides, self._solve_complement(self._reduce_sides(right_sides)))

    def _reduce_sides(self, right_sides: FloatArray) -> FloatArray:
        block_solutions = self._solve_blocks(right_sides[: self._block_column_count])
        reduced_sides: FloatArray = right_sides[self._block_column_count :] - self._coupling.T @ block_solutions
        return reduced_sides

    def _substitute_back(self, right_sides: FloatArray, shared_effects: FloatArray) -> FloatArray:
        block_sides = right_sides[: self._block_column_count] - self._coupling @ shared_effects
        return np.vstack([self._solve_blocks(block_sides), shared_effects])

    def _solve_blocks(self, right_sides: FloatArray) -> FloatArray:
        stacked_sides = right_sides.reshape(self._block_count, self._block_size, right_sides.shape[1])
        solutions: FloatArray = self._block_inverses @ stacked_sides
        return solutions.reshape(right_sides.shape)

    def sum_by_term(self, values: FloatArray) -> FloatArray:
        """Sum `values`, which has one entry per column, over each random term."""
        return sum_by_group(values, self.term_ids + 1)[1:]

    def compute_term_contributions(self, effects: FloatArray) -> list[FloatArray]:
        """Compute what each random term adds to each vote, given the `effects` of all columns."""
        return [effects[columns] * term.values for term, columns in zip(self._terms, self._term_columns, strict=True)]

    @abstractmethod
    def compute_term_degrees(self) -> FloatArray:
        """Compute each random term's effective degrees of freedom: its share of the trace of the hat matrix."""

    @abstractmethod
    def _factorize_complement(self, penalties: FloatArray) -> float:
        """Prepare to solve with D + diag(`penalties`) - B' inv(A) B. Return its log determinant, or NaN."""

    @abstractmethod
    def _solve_complement(self, right_sides: FloatArray) -> FloatArray:
        """Solve with that Schur complement."""


class _DirectEquations(MixedModelEquations):
    """Equations whose Schur complement is formed, and factorized by Cholesky's method."""

    is_exact = True

    def __init__(self, fixed_matrix: SparseMatrix, terms: Sequence[RandomTerm], blocking: _Blocking) -> None:
        super().__init__(fixed_matrix, terms, blocking)
        self._local_coupling = _localize_columns(self._coupling, self._block_count, self._block_size)

    def _factorize_complement(self, penalties: FloatArray) -> float:
        complement = self._shared_block.toarray()
        np.einsum("ii->i", complement)[:] += penalties
        subtract_blocks(self._block_inverses, *self._local_coupling, complement)
        # LAPACK works on the transpose without a copy, where the lower triangle is the upper one.
        self._cholesky_factor, status = lapack.dpotrf(complement.T, clean=False, overwrite_a=True)
        return np.inf if status else float(2 * np.log(self._cholesky_factor.diagonal()).sum())

    def _solve_complement(self, right_sides: FloatArray) -> FloatArray:
        solutions: FloatArray = lapack.dpotrs(self._cholesky_factor, np.asarray(right_sides, dtype=np.float64))[0]
        return solutions

    def compute_term_degrees(self) -> FloatArray:
        shared_inverse = lapack.dpotri(self._cholesky_factor)[0].T
        projections = project_onto_blocks(shared_inverse, *self._local_coupling, self._block_size)
        corrections = np.einsum("sij,sij->si", self._block_inverses @ projections, self._block_inverses)
        block_diagonals = np.einsum("sii->si", self._block_inverses) + corrections
        inverse_traces = self.sum_by_term(np.append(block_diagonals, shared_inverse.diagonal()))
        return self.level_counts - inverse_traces / self._variance_ratios


class _IterativeEquations(MixedModelEquations):
    """Equations solved by conjugate gradients with D as the preconditioner, and Hutchinson's estimator of traces."""

    is_exact = False

    def __init__(self, fixed_matrix: SparseMatrix, terms: Sequence[RandomTerm], blocking: _Blocking) -> None:
        super().__init__(fixed_matrix, terms, blocking)
        # The probes are the same in every iteration and every run, so that the fit converges and is reproducible.
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (fixed_matrix.shape[0], _PROBE_COUNT))
        self._probe_sides: FloatArray = self.design_matrix.T @ probes
        self._probe_solutions: FloatArray = np.zeros((self._shared_block.shape[0], _PROBE_COUNT))

    def _factorize_complement(self, penalties: FloatArray) -> float:
        from scipy.sparse.linalg import splu

        self._penalized_block = self._shared_block + sparse.diags_array(penalties)
        # Only the fixed effects, which come first, couple the contents. In reverse order they cause no fill-in.
        reversed_block = self._penalized_block[::-1, ::-1].tocsc()
        self._preconditioner = splu(reversed_block, permc_spec="NATURAL", diag_pivot_thresh=0)
        return np.nan

    def _solve_complement(self, right_sides: FloatArray) -> FloatArray:
        return self._refine_solutions(right_sides, np.zeros_like(right_sides), _SOLVER_TOLERANCE)

    def _multiply_complement(self, vectors: FloatArray) -> FloatArray:
        block_solutions = self._solve_blocks(self._coupling @ vectors)
        products: FloatArray = self._penalized_block @ vectors - self._coupling.T @ block_solutions
        return products

    def _apply_preconditioner(self, vectors: FloatArray) -> FloatArray:
        solutions: FloatArray = self._preconditioner.solve(vectors[::-1])[::-1]
        return solutions

    def _refine_solutions(self, right_sides: FloatArray, solutions: FloatArray, tolerance: float) -> FloatArray:
        """Run conjugate gradients from `solutions` on all columns at once, to the relative residual `tolerance`."""
        tiny = np.finfo(np.float64).tiny
        max_norms = tolerance**2 * np.sum(right_sides * self._apply_preconditioner(right_sides), axis=0)
        residuals = right_sides - self._multiply_complement(solutions)
        directions = self._apply_preconditioner(residuals)
        norms = np.sum(residuals * directions, axis=0)
        for _ in range(_MAX_GRADIENT_ITERATIONS):
            if (norms <= max_norms).all():
                break
            products = self._multiply_complement(directions)
            step_sizes = norms / np.maximum(np.sum(directions * products, axis=0), tiny)
            solutions = solutions + step_sizes * directions
            residuals -= step_sizes * products
            preconditioned = self._apply_preconditioner(residuals)
            previous_norms = np.maximum(norms, tiny)
            norms = np.sum(residuals * preconditioned, axis=0)
            directions = preconditioned + norms / previous_norms * directions
        return solutions

    def compute_term_degrees(self) -> FloatArray:
        reduced_sides = self._reduce_sides(self._probe_sides)
        self._probe_solutions = self._refine_solutions(reduced_sides, self._probe_solutions, _PROBE_TOLERANCE)
        effects = self._substitute_back(self._probe_sides, self._probe_solutions)
        return self.sum_by_term(np.mean(effects * self._probe_sides, axis=1))


def build_equations(
    fixed_matrix: SparseMatrix, group_ids: Mapping[str, IntArray], terms: Sequence[RandomTerm]
) -> MixedModelEquations:
    """Eliminate the grouping of `group_ids` that leaves the least work, and choose the solver for the rest."""
    vote_count = fixed_matrix.shape[0]
    groupings = group_ids or {"": np.zeros(vote_count, dtype=np.intp)}
    blockings = [_assign_blocks(name, ids, terms) for name, ids in groupings.items()]
    blockings = [item for item in blockings if item.block_count * item.block_size**2 <= MAX_BLOCK_ENTRIES]
    if not blockings:
        raise InputError(
            t"The model is too large: each subject and each content has too many random effects. Use fewer "
            t"{Option('factors')}, or set {Option('interactions', 1)} or {Option('content', 'none')}."
        )
    blocking = min(blockings, key=lambda item: item.cost)
    max_direct_size = min(np.cbrt(_MAX_DIRECT_COST_PER_VOTE * vote_count), _MAX_DIRECT_SIZE)
    equations_type = _DirectEquations if blocking.shared_count <= max_direct_size else _IterativeEquations
    return equations_type(fixed_matrix, terms, blocking)


def _assign_blocks(grouping: str, block_ids: IntArray, terms: Sequence[RandomTerm]) -> _Blocking:
    """Put the effects of the `terms` within `grouping` into one block for each of its levels `block_ids`."""
    block_sizes = np.zeros(int(block_ids.max()) + 1, dtype=np.intp)
    offsets: dict[int, IntArray] = {}
    for term_id, term in enumerate(terms):
        if grouping in term.groupings:
            level_blocks = block_ids[find_representatives(term.level_ids)]
            level_offsets = block_sizes[level_blocks] + rank_within_groups(level_blocks)
            offsets[term_id] = level_offsets[term.level_ids]
            block_sizes += np.bincount(level_blocks, minlength=len(block_sizes))
    shared_count = sum(term.level_count for term in terms if grouping not in term.groupings)
    return _Blocking(block_ids, offsets, len(block_sizes) if offsets else 0, int(block_sizes.max()), shared_count)


def _localize_columns(coupling: SparseMatrix, block_count: int, block_size: int) -> _LocalCoupling:
    """Renumber the columns of `coupling` within each block, in ascending order."""
    row_starts = coupling.indptr.astype(np.int64)
    column_count = coupling.shape[1]
    entry_blocks = np.repeat(np.arange(block_count), np.diff(row_starts[:: max(block_size, 1)]))
    keys, key_indices = np.unique(entry_blocks * column_count + coupling.indices, return_inverse=True)
    column_starts = np.searchsorted(keys, np.arange(block_count + 1) * column_count)
    local_columns = key_indices - column_starts[entry_blocks]
    return _LocalCoupling(row_starts, local_columns, coupling.data, column_starts, keys % column_count)
