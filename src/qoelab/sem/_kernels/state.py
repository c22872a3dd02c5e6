"""The arrays that the sampler's kernels share, and the model that they define.

The latent scores of a row are ``f = eta + shifts[condition] + subject_effects[subject]``, where
``eta = paths @ (eta, covariates) + e`` and e has the covariance `residual_correlation`. Item j has the latent response
``z = loadings[j] @ f + N(0, 1)``.

An ordinal answer c means ``thresholds[j, c] < z < thresholds[j, c + 1]``. A continuous item has the category count 0
and ``z = thresholds[j, MULTIPLIER] * answer + thresholds[j, INTERCEPT]``.

A moderation is a column of `paths` whose covariate is 0. Its coefficient times the moderator is added to the path from
its cause, so the rows with equal moderators, a stratum, share one distribution of eta.

The scores are never sampled: every update integrates them out, given the latent responses.
"""

from typing import NamedTuple

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.sem._kernels.decorators import in_place_kernel

#: The columns of `thresholds` that a continuous item uses.
INTERCEPT = 1
MULTIPLIER = 2

#: An observed mediator is a latent variable with one item that has this fixed loading. The item's error then has about
#: 0.4 % of the mediator's residual variance. A higher loading could take thresholds past `INFINITE_THRESHOLD`.
MEDIATOR_LOADING = 16.0

#: The kinds of structural move. A row of `ChainData.moves` is one of:
#: (PATH_MOVE, effect, cause, second cause or the same), (CORRELATION_MOVE, row, column, 0) and
#: (SCALE_MOVE, latent variable, exponent of the move's Jacobian, 0).
PATH_MOVE = 0
CORRELATION_MOVE = 1
SCALE_MOVE = 2

#: The value of `Strata.moderated_causes` for a covariate that is not a moderation.
NO_CAUSE = -1
NO_PRIOR = -1


class Strata(NamedTuple):
    """The sets of rows that have equal moderators. A model without moderation has one."""

    row_counts: FloatArray
    moderator_values: FloatArray  #: strata by covariates; 0 for a covariate that is not a moderation
    moderated_causes: IntArray  #: for each covariate, the latent variable whose path it moderates


class Priors(NamedTuple):
    """The parts of the prior that differ between the groups of a joint model."""

    #: Each item's category count, or `NO_PRIOR` if the prior of its parameters belongs to another group.
    category_counts: IntArray
    shift_sds: FloatArray
    #: For each latent variable, the number of its loadings that explicit constraints determine.
    dependent_loading_counts: IntArray


class ChainData(NamedTuple):
    """What a chain does not change."""

    answers: FloatArray  #: items by rows, NaN where missing
    category_counts: IntArray
    loading_mask: BoolArray
    moves: IntArray
    condition_ids: IntArray
    subject_ids: IntArray
    covariates: FloatArray  #: rows by covariates
    stratum_ids: IntArray
    has_held_loadings: BoolArray  #: the items whose loadings the sweep holds constant, because they are constrained
    has_held_multiplier: BoolArray
    strata: Strata
    priors: Priors


class ChainState(NamedTuple):
    """What a chain updates in place."""

    loadings: FloatArray
    thresholds: FloatArray
    paths: FloatArray
    residual_correlation: FloatArray
    #: There is at least one condition. Only the priors identify a common shift, and this freedom improves mixing.
    shifts: FloatArray
    realized_shifts: FloatArray  #: each condition's shift plus the mean effect of e in its rows
    subject_precision: FloatArray
    subject_effects: FloatArray  #: has no rows if subjects are not modelled
    responses: FloatArray  #: items by rows


@in_place_kernel
def count_thresholds(category_count: int) -> int:
    """Count an item's free entries of `thresholds`, which start at column 1."""
    return category_count - 1 if category_count else MULTIPLIER
