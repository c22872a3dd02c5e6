"""Bayesian regularization of a perceptron whose rows come in groups."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.predict._algorithms.learners.shrinkage import compute_intraclass_correlations, compute_mean_group_size

#: Each class's precision is drawn toward the common one as if it had this many more well-determined weights.
_PRIOR_WEIGHT_COUNT = 2
_PENALTY_BOUNDS = (1e-8, 1e6)


@dataclass(frozen=True, eq=False)
class EvidenceRule:
    """The evidence rule of MacKay (1992), with one penalty for each class of weights.

    With one penalty for all, irrelevant inputs get as much freedom as relevant ones. And the rule assumes independent
    rows, so it would let the network learn each group's offset from the inputs that identify the group. The
    design effect of the residuals corrects for that.
    """

    class_ids: IntArray  #: the class of each weight
    group_ids: IntArray

    def estimate_penalties(self, weights: FloatArray, determinations: FloatArray, residuals: FloatArray) -> FloatArray:
        """Estimate each weight's penalty. `determinations` run from 0 to 1 as the data outweigh the weight's prior."""
        effective_count = max(float(determinations.sum()), 1e-12)
        # Generalized cross-validation. The rule's own estimate falls without limit as the network fits the noise.
        noise_variance = len(residuals) * (residuals @ residuals) / max(len(residuals) - effective_count, 1) ** 2
        common_variance = max(float(weights @ weights), 1e-12) / effective_count
        class_counts = np.bincount(self.class_ids, determinations) + _PRIOR_WEIGHT_COUNT
        class_squares = np.bincount(self.class_ids, weights * weights) + _PRIOR_WEIGHT_COUNT * common_variance
        residual_correlation = compute_intraclass_correlations(residuals[:, None], self.group_ids)[0]
        design_effect = 1 + (compute_mean_group_size(self.group_ids) - 1) * residual_correlation
        penalties = noise_variance * design_effect * class_counts / class_squares
        return np.asarray(np.clip(penalties, *_PENALTY_BOUNDS)[self.class_ids])
