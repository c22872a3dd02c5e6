"""The default model: an ensemble of learners with different weaknesses, among which held-out errors decide."""

import numpy as np

from qoelab.predict._algorithms.learners.booster import fit_booster
from qoelab.predict._algorithms.learners.kernel_regression import fit_gaussian_processes, fit_smooth_regression
from qoelab.predict._algorithms.learners.predictor import EncodedData, Member
from qoelab.predict._algorithms.learners.ridge import fit_ridge_regression
from qoelab.predict._algorithms.learners.saturating_network import fit_saturating_network
from qoelab.predict._algorithms.learners.shrinkage import compute_feature_shrinkage


def fit_ensemble(data: EncodedData, rng: np.random.Generator) -> list[Member]:
    """Fit boosted trees and a saturating network. Unless a feature is declared monotone, add four regressions."""
    shrinkage = compute_feature_shrinkage(data.Z, data.group_ids)
    members: list[Member] = [
        fit_booster(data.Z, data.y, data.monotone_signs, rng),
        fit_saturating_network(data, shrinkage, rng),
    ]
    # These regressions cannot be constrained to be monotone.
    if data.source is None or not any(feature.monotone for feature in data.source.features):
        members.extend(fit_gaussian_processes(data, shrinkage, rng))
        members.append(fit_smooth_regression(data, shrinkage, rng))
        members.append(fit_ridge_regression(data.Z, data.y))
    return members
