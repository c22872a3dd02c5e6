"""The free parameters of a model as masks, and the covariance algebra of its structural part."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.sem._algorithms.expressions import Formula
from qoelab.sem._algorithms.monomials import Constraint, Symbol
from qoelab.sem._algorithms.parameter_table import Parameter
from qoelab.sem._kernels.state import NO_CAUSE


@dataclass(frozen=True, eq=False)
class Definition:
    """A defined parameter (``:=``), and the parameters whose labels occur in its formula."""

    name: str
    formula: Formula
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True, eq=False)
class Structure:
    """Which loadings, paths and residual correlations are free.

    The latent variables are the constructs, followed by error factors. The sampler's items have independent errors,
    so error factors carry the residual covariances that involve an item: a factor either loads on both items of a
    pair, or loads on one item and correlates with other latent variables. Only the residual correlations that they
    imply are identified.

    An observed mediator is both a construct and, under the same name, that construct's only item.
    """

    constructs: tuple[str, ...]
    items: tuple[str, ...]  #: indicators and observed outcomes
    covariates: tuple[str, ...]
    loading_mask: BoolArray  #: items by latent variables
    path_mask: BoolArray  #: latent variables by their causes, which are latent variables and then covariates
    correlation_mask: BoolArray  #: upper triangle of the residual correlations of the latent variables
    marker_indices: IntArray  #: for each latent variable, the item that it moves in the positive direction
    outcome_mask: BoolArray  #: the items that are observed outcomes rather than indicators
    covariate_columns: tuple[str, ...] = ()  #: the name in the model text of each covariate
    interactions: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  #: the two factors of each
    mediators: tuple[str, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    definitions: tuple[Definition, ...] = ()

    @property
    def construct_count(self) -> int:
        """The number of constructs."""
        return len(self.constructs)

    @property
    def latent_count(self) -> int:
        """The number of constructs and error factors."""
        return int(self.loading_mask.shape[1])

    @property
    def indicator_mask(self) -> BoolArray:
        """The loadings of indicators on constructs, as items by constructs."""
        return self.loading_mask[:, : self.construct_count] & ~self.outcome_mask[:, None]

    @property
    def mediator_mask(self) -> BoolArray:
        """The fixed loadings that link each observed mediator to its column, as items by constructs."""
        mask = np.zeros((len(self.items), self.construct_count), bool)
        for name in self.mediators:
            mask[self.locate_symbol(("loading", name, name))] = True
        return mask

    @property
    def reported_loading_mask(self) -> BoolArray:
        """The loadings of indicators and observed outcomes on constructs, as items by constructs."""
        return self.loading_mask[:, : self.construct_count] & ~self.mediator_mask

    @property
    def endogenous_mask(self) -> BoolArray:
        """The latent variables that have a latent cause."""
        return np.asarray(self.path_mask[:, : self.latent_count].any(axis=1))

    @cached_property
    def moderated_causes(self) -> IntArray:
        """For each covariate, the construct that is a factor of it, or `NO_CAUSE` if it is not such a moderation."""
        causes = np.full(len(self.covariates), NO_CAUSE, np.int64)
        for index, column in enumerate(self.covariate_columns):
            for factor in self.interactions.get(column, ()):
                if factor in self.constructs:
                    causes[index] = self.constructs.index(factor)
        return causes

    @property
    def moderations(self) -> list[str]:
        """The names of the interactions of a construct with a covariate."""
        return [self.covariates[index] for index in np.flatnonzero(self.moderated_causes != NO_CAUSE)]

    @property
    def cause_mask(self) -> BoolArray:
        """The columns of `path_mask` that each latent variable is a factor of, as columns by latent variables."""
        latent_indices = np.arange(self.latent_count)
        return np.asarray(np.append(latent_indices, self.moderated_causes)[:, None] == latent_indices)

    @cached_property
    def residual_pairs(self) -> list[tuple[int, int]]:
        """The free residual correlations, as indices into ``constructs + items``. Pairs of constructs come first."""
        construct_count = self.construct_count
        variable_indices = np.append(
            np.arange(construct_count), construct_count + self.marker_indices[construct_count:]
        )
        pairs = variable_indices[np.argwhere(self.correlation_mask)].tolist()
        for factor_mask in self.loading_mask.T[construct_count:]:
            if factor_mask.sum() == 2:
                pairs.append((construct_count + np.flatnonzero(factor_mask)).tolist())
        ordered_pairs = [(min(pair), max(pair)) for pair in pairs]
        return sorted(ordered_pairs, key=lambda pair: pair[1] >= construct_count)

    def locate_symbol(self, symbol: Symbol) -> tuple[int, int]:
        """Return the row and column of a loading in `loading_mask`, or of a path in `path_mask`."""
        kind, effect, cause = symbol
        row = (self.items if kind == "loading" else self.constructs).index(effect)
        if cause in self.constructs:
            return row, self.constructs.index(cause)
        return row, self.latent_count + self.covariate_columns.index(cause)

    def with_construct_relations(self, path_mask: BoolArray, correlation_mask: BoolArray) -> Structure:
        """Return the same measurement model with other paths and correlations among the constructs."""
        constructs = slice(self.construct_count)
        full_path_mask = self.path_mask.copy()
        full_path_mask[constructs, constructs] = path_mask
        full_correlation_mask = self.correlation_mask.copy()
        full_correlation_mask[constructs, constructs] = np.triu(correlation_mask, 1)
        return replace(self, path_mask=full_path_mask, correlation_mask=full_correlation_mask)

    @property
    def explicit_constraints(self) -> tuple[Constraint, ...]:
        """The constraints of the model text, which follow those that fix the loading of each mediator."""
        return self.constraints[len(self.mediators) :]

    def count_dependent_loadings(self) -> IntArray:
        """Count, for each latent variable, the loadings that `explicit_constraints` determine."""
        counts = np.zeros(self.latent_count, np.int64)
        for constraint in self.explicit_constraints:
            if constraint.dependent[0] == "loading":
                counts[self.locate_symbol(constraint.dependent)[1]] += 1
        return counts

    def drop_covariate_paths(self, covariate_mask: BoolArray) -> Structure:
        """Return the structure without the paths from the covariates that `covariate_mask` selects."""
        path_mask = self.path_mask.copy()
        path_mask[:, self.latent_count :] &= ~covariate_mask
        return replace(self, path_mask=path_mask)

    def has_same_masks(self, other: Structure) -> bool:
        """Return whether `other` has the same free parameters."""
        return (
            np.array_equal(self.loading_mask, other.loading_mask)
            and np.array_equal(self.path_mask, other.path_mask)
            and np.array_equal(self.correlation_mask, other.correlation_mask)
            and self.constraints == other.constraints
        )

    def draw_generic_parameters(self, rng: np.random.Generator) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Draw loadings, paths and a residual correlation matrix that satisfy no constraint but the masks."""
        loadings = self.loading_mask * rng.uniform(0.5, 1, self.loading_mask.shape)
        paths = self.path_mask * rng.uniform(0.5, 1, self.path_mask.shape) * 0.7
        upper_triangle = self.correlation_mask * rng.uniform(0.5, 1, self.correlation_mask.shape)
        off_diagonal = upper_triangle + upper_triangle.T
        # A diagonally dominant matrix is positive definite.
        residual_correlation = np.eye(self.latent_count) + off_diagonal / (1 + off_diagonal.sum(axis=0).max())
        return loadings, paths, residual_correlation


def compute_total_effects[Scalar: np.inexact](paths: NDArray[Scalar]) -> NDArray[Scalar]:
    """Compute ``(I - B)^-1``, where B is the latent part of `paths`, for one matrix or a stack."""
    latent_count = paths.shape[-2]
    return np.asarray(np.linalg.inv(np.eye(latent_count) - paths[..., :latent_count]))


def compute_implied_covariance[Scalar: np.inexact](
    paths: NDArray[Scalar], residual_covariance: NDArray[Scalar], covariate_covariance: FloatArray | None = None
) -> NDArray[Scalar]:
    """Compute the covariance of the latent variables, for one set of parameters or a stack.

    It is conditional on the covariates, unless `covariate_covariance` is passed.
    """
    total_effects = compute_total_effects(paths)
    exogenous_covariance = residual_covariance
    if covariate_covariance is not None:
        covariate_paths = paths[..., paths.shape[-2] :]
        exogenous_covariance = np.asarray(
            residual_covariance + covariate_paths @ covariate_covariance @ covariate_paths.mT
        )
    return np.asarray(total_effects @ exogenous_covariance @ total_effects.mT)


def compute_standard_deviations(covariance: FloatArray) -> FloatArray:
    """Compute the standard deviations of a covariance matrix or a stack."""
    return np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))


def convert_to_correlation(covariance: FloatArray) -> FloatArray:
    """Convert a covariance matrix or a stack to correlations."""
    sd = compute_standard_deviations(covariance)
    return covariance / sd[..., :, None] / sd[..., None, :]
