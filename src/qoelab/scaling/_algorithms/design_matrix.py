"""The sparse design matrix of the binomial model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import sparse
from qoelab.core.stats.groups import sum_by_group
from qoelab.scaling._kernels import CsrArrays


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    """The distinct rows of a design. Trials that are equal up to sign share one row.

    Attributes
    ----------
    matrix : sparse array of shape (row_count, parameter_count)
    trial_rows : ndarray of shape (trial_count,)
        The row of each trial.
    is_negated : ndarray of shape (trial_count,)
        Whether the trial is the negation of its row.
    """

    matrix: sparse.csr_array[np.float64, tuple[int, int]]
    trial_rows: IntArray
    is_negated: BoolArray

    @classmethod
    def from_terms(cls, parameter_indices: IntArray, signs: IntArray, parameter_count: int) -> DesignMatrix:
        """Build the matrix from the parameter of each term of each trial (-1 for a value fixed at 0) and its sign."""
        coefficients = np.where(parameter_indices >= 0, signs, 0).astype(np.int64)
        # The signed sum of random 64-bit tags is a hash of a row, and the negated row has the negated hash.
        tags = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, parameter_count + 1)
        trial_hashes = np.einsum("ij,ij->i", coefficients, tags[parameter_indices])
        trial_rows, row_hashes = pd.factorize(np.abs(trial_hashes))
        row_count = len(row_hashes)
        example_trials = np.empty(row_count, dtype=np.intp)
        example_trials[trial_rows] = np.arange(len(trial_hashes))

        values = coefficients[example_trials] * np.sign(trial_hashes[example_trials])[:, None]
        columns = np.maximum(parameter_indices[example_trials], 0)
        offsets = np.arange(row_count + 1) * parameter_indices.shape[1]
        matrix = sparse.csr_array(
            (values.ravel().astype(np.float64), columns.ravel(), offsets), (row_count, parameter_count)
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(matrix, trial_rows, trial_hashes < 0)

    @property
    def parameter_count(self) -> int:
        """The number of columns."""
        return self.matrix.shape[1]

    @cached_property
    def csr_arrays(self) -> CsrArrays:
        """The matrix in the form that the kernels take."""
        return self.matrix.indptr.astype(np.uint32), self.matrix.indices.astype(np.uint32), self.matrix.data

    def count_responses(self, responses: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Count the trials and the "yes" responses of each row."""
        row_responses = np.where(self.is_negated, 1 - responses, responses)
        return sum_by_group(weights, self.trial_rows), sum_by_group(weights * row_responses, self.trial_rows)

    def select_trials(self, trial_indices: IntArray) -> DesignMatrix:
        """Return the design of a subset of the trials."""
        trial_rows, selected_rows = pd.factorize(self.trial_rows[trial_indices])
        return DesignMatrix(self.matrix[selected_rows], trial_rows, self.is_negated[trial_indices])

    def find_unidentified_parameters(self) -> IntArray:
        """Return the parameters that can change without changing the probability of any response."""
        eigenvalues, eigenvectors = np.linalg.eigh((self.matrix.T @ self.matrix).toarray())
        null_space = eigenvectors[:, eigenvalues <= 1e-9 * eigenvalues[-1]]
        return np.flatnonzero(np.abs(null_space).sum(axis=1) > 1e-6)

    def is_separated(self, trial_counts: FloatArray, yes_counts: FloatArray) -> bool:
        """Test for separation by linear programming, for the rare fit that Newton's method leaves undecided."""
        from scipy.optimize import linprog

        yes_rows = self.matrix[np.flatnonzero(yes_counts > 0)]
        no_rows = self.matrix[np.flatnonzero(yes_counts < trial_counts)]
        signed_rows = sparse.vstack([yes_rows, -no_rows])
        solution = linprog(-signed_rows.sum(axis=0), -signed_rows, np.zeros(signed_rows.shape[0]), bounds=(-1, 1))
        return solution.fun is not None and solution.fun < -1e-6
