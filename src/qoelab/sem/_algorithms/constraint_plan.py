"""The constraints of a structure in terms of a chain's parameter buffer, and the moves that preserve them."""

from collections.abc import Sequence

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.sem._algorithms.monomials import Constraint, Symbol
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Study
from qoelab.sem._kernels.constraints import NO_INDEX, ConstraintPlan
from qoelab.sem._kernels.state import MEDIATOR_LOADING, MULTIPLIER, PATH_MOVE, SCALE_MOVE


class ConstraintLayout:
    """Locates the constrained parameters. `indices` has the buffer index of each loading, threshold and path."""

    def __init__(self, structure: Structure, study: Study, indices: Sequence[IntArray], parameter_count: int) -> None:
        self.structure = structure
        self.study = study
        self.loading_indices, self.threshold_indices, self.path_indices = indices
        constraints = structure.constraints
        self.dependent_indices = np.array([self._locate_parameter(row.dependent, row) for row in constraints], np.int64)
        self.factors = np.array([constraint.value.factor for constraint in constraints], float)
        self.exponents = np.zeros((len(constraints), parameter_count))
        for row, constraint in enumerate(constraints):
            for symbol, exponent in constraint.value.exponents.items():
                self._add_symbol(row, symbol, exponent, constraint)
        self.is_dependent: BoolArray = np.isin(np.arange(parameter_count), self.dependent_indices)
        self.is_held: BoolArray = self.is_dependent | self.exponents.any(axis=0)
        self.has_held_multiplier: BoolArray = self.is_held[self.threshold_indices[:, MULTIPLIER]]
        has_held_loading = np.asarray(self.is_held[self.loading_indices].any(axis=1))
        self.has_held_loadings: BoolArray = has_held_loading | self.has_held_multiplier

    def filter_structural_moves(self, moves: IntArray) -> IntArray:
        """Drop the moves of the sweep that would violate a constraint, and correct the Jacobians of the others."""
        retained_moves = []
        for kind, latent, first, second in moves.tolist():
            if kind == PATH_MOVE and self.is_held[self.path_indices[latent, [first, second]]].any():
                continue
            if kind == SCALE_MOVE:
                move_exponents = np.zeros(len(self.is_held))
                move_exponents[self.path_indices[latent]] += 1
                move_exponents[self.path_indices[:, self.structure.cause_mask[:, latent]]] -= 1
                move_exponents[self.loading_indices[:, latent]] -= 1
                dependent_exponents = move_exponents[self.dependent_indices]
                if not np.array_equal(self.exponents @ move_exponents, dependent_exponents):
                    continue
                first -= int(dependent_exponents.sum())
            retained_moves.append((kind, latent, first, second))
        return np.array(retained_moves, np.int64).reshape(-1, moves.shape[1])

    def build_plan(self) -> ConstraintPlan:
        """Plan an additive move for each free parameter that the sweep holds, and a scale move for each such item."""
        held_loadings = self.loading_indices[self.structure.loading_mask & self.has_held_loadings[:, None]]
        held_indices = np.append(held_loadings, self.path_indices[self.is_held[self.path_indices]])
        additive_indices = held_indices[~self.is_dependent[held_indices]]
        has_fixed_scale = self.structure.mediator_mask.any(axis=1) & ~self.has_held_multiplier
        scaled_items = np.flatnonzero(self.has_held_loadings & ~has_fixed_scale)
        move_count = len(additive_indices) + len(scaled_items)
        parameter_exponents = np.zeros((move_count, len(self.is_held)))
        response_exponents = np.zeros((move_count, len(self.study.items)))
        for move, item in enumerate(scaled_items.tolist(), len(additive_indices)):
            self._fill_scale_move(item, parameter_exponents[move], response_exponents[move])
        return ConstraintPlan(
            dependent_indices=self.dependent_indices,
            dependent_factors=self.factors,
            dependent_exponents=self.exponents,
            additive_indices=np.append(additive_indices, np.full(len(scaled_items), NO_INDEX)),
            parameter_exponents=parameter_exponents,
            response_exponents=response_exponents,
        )

    def _fill_scale_move(self, item: int, parameter_exponents: FloatArray, response_exponents: FloatArray) -> None:
        """Scale the loadings, thresholds and responses of `item`, and of the ordinal items that depend on it.

        This leaves the answers unchanged, and mixes faster than a change of a loading given the latent responses.
        """
        category_counts = self.study.category_counts
        parameter_exponents[self.loading_indices[item, self.structure.loading_mask[item]]] = 1
        parameter_exponents[self.is_dependent] = 0
        induced_exponents = np.zeros_like(parameter_exponents)
        induced_exponents[self.dependent_indices] = self.exponents @ parameter_exponents
        response_exponents[:] = np.sign(induced_exponents[self.loading_indices].sum(axis=1)) * (category_counts > 0)
        response_exponents[item] = 1
        for indices, count, exponent in zip(self.threshold_indices, category_counts, response_exponents, strict=True):
            parameter_exponents[indices[1 : count or MULTIPLIER + 1]] = exponent

    def _add_symbol(self, row: int, symbol: Symbol, exponent: int, constraint: Constraint) -> None:
        kind, name, _ = symbol
        if kind == "covariate":
            self.factors[row] *= self.study.covariates[self._locate_covariate(name, constraint)].sd ** exponent
        elif kind == "item":
            item_index = self.structure.items.index(name)
            item = self.study.items[item_index]
            if not item.values:
                self.factors[row] *= item.sd**exponent
                self.exponents[row, self.threshold_indices[item_index, MULTIPLIER]] -= exponent
            elif self.structure.mediator_mask[item_index].any():
                self.factors[row] /= MEDIATOR_LOADING**exponent
            elif self.structure.loading_mask[item_index, self.structure.construct_count :].any():
                # The unit of an ordinal item is its error SD, which its error factors make a sum of squares.
                raise InputError(
                    t"{constraint.location}: this constraint depends on the loading of {name!r}, which is not "
                    t"supported for an ordinal item with a residual covariance. Remove one of them, list another item "
                    t"first if this one is, or set {Option('continuous', [name])}."
                )
        else:
            self.exponents[row, self._locate_parameter(symbol, constraint)] += exponent

    def _locate_parameter(self, symbol: Symbol, constraint: Constraint) -> int:
        if symbol[0] == "path" and symbol[2] not in self.structure.constructs:
            self._locate_covariate(symbol[2], constraint)
        indices = self.loading_indices if symbol[0] == "loading" else self.path_indices
        return int(indices[self.structure.locate_symbol(symbol)])

    def _locate_covariate(self, name: str, constraint: Constraint) -> int:
        index = self.structure.covariate_columns.index(name)
        if self.study.condition_level_mask[index]:
            raise InputError(
                f"{constraint.location}: {name!r} is constant within conditions, and a constraint on its path is not "
                "supported. Remove the constraint."
            )
        return index
