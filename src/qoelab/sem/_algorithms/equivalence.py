"""Markov equivalence of structures."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.sem._algorithms.monomials import Constraint
from qoelab.sem._algorithms.structure import Structure, compute_implied_covariance

#: With more variables, only conditioning sets of up to two variables and of all variables are tested.
_MAX_EXHAUSTIVE_VARIABLE_COUNT = 10
_ZERO_PRECISION_TOLERANCE = 1e-10
#: Any non-zero value serves, since the model leaves the covariates free to correlate.
_COVARIATE_COVARIANCE = 0.3


def compute_equivalence_key(structure: Structure) -> Hashable:
    """Compute a key that is equal for structures with the same measurement model and conditional independences."""
    # A construct is identified by its items, so that its name does not matter.
    items = np.array(structure.items)
    construct_keys = [
        frozenset(items[structure.loading_mask[:, index]].tolist()) or name
        for index, name in enumerate(structure.constructs)
    ]
    keys_by_index: dict[int, Hashable] = dict(enumerate(construct_keys))
    keys_by_index.update(enumerate(structure.covariates, structure.latent_count))
    independences = frozenset(
        (frozenset(keys_by_index[index] for index in pair), frozenset(keys_by_index[index] for index in conditioning))
        for pair, conditioning in _find_independences(_compute_generic_covariance(structure), list(keys_by_index))
    )
    residual_keys = [*construct_keys, *structure.items]
    item_covariances = frozenset(
        frozenset({residual_keys[first], residual_keys[second]})
        for first, second in structure.residual_pairs
        if second >= structure.construct_count
    )
    constraint_key = frozenset(
        (constraint.ratio.factor, frozenset(constraint.ratio.exponents.items())) for constraint in structure.constraints
    )
    # A constraint or a moderation distinguishes structures that have the same independences.
    is_restricted = bool(structure.moderations) or any(map(_depends_on_structure, structure.explicit_constraints))
    mask_key = (structure.path_mask.tobytes(), structure.correlation_mask.tobytes()) if is_restricted else None
    return frozenset(keys_by_index.values()), item_covariances, independences, constraint_key, mask_key


def _depends_on_structure(constraint: Constraint) -> bool:
    """Return whether `constraint` involves a path, or the residual variance of a construct."""
    loading_exponents: Counter[str] = Counter()
    for (kind, _, cause), exponent in constraint.ratio.exponents.items():
        if kind == "path":
            return True
        if kind == "loading":
            loading_exponents[cause] += exponent
    return any(loading_exponents.values())


def _compute_generic_covariance(structure: Structure) -> FloatArray:
    """Compute the joint covariance of the latent variables and covariates at generic parameter values."""
    _, paths, residual_correlation = structure.draw_generic_parameters(np.random.default_rng(0))
    latent_count, variable_count = paths.shape
    exogenous_covariance = np.eye(variable_count)
    exogenous_covariance[:latent_count, :latent_count] = residual_correlation
    exogenous_covariance[latent_count:, latent_count:] += _COVARIATE_COVARIANCE
    square_paths = np.vstack([paths, np.zeros((variable_count - latent_count, variable_count))])
    return compute_implied_covariance(square_paths, exogenous_covariance)


def _find_independences(
    covariance: FloatArray, indices: Sequence[int]
) -> Iterator[tuple[tuple[int, int], tuple[int, ...]]]:
    """Yield each pair of `indices` with each conditioning set under which its partial correlation is zero."""
    other_count = len(indices) - 2
    is_exhaustive = len(indices) <= _MAX_EXHAUSTIVE_VARIABLE_COUNT
    set_sizes = range(other_count + 1) if is_exhaustive else (0, 1, 2, other_count)
    for pair, set_size in itertools.product(itertools.combinations(indices, 2), set_sizes):
        other_indices = [index for index in indices if index not in pair]
        for conditioning in itertools.combinations(other_indices, set_size):
            block = [*pair, *conditioning]
            precision = np.linalg.inv(covariance[np.ix_(block, block)])
            if abs(precision[0, 1]) < _ZERO_PRECISION_TOLERANCE:
                yield pair, conditioning
