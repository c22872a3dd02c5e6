"""Paths from a latent variable that depend linearly on an observed moderator."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._algorithms.structure import compute_implied_covariance, compute_total_effects
from qoelab.sem._kernels.state import NO_CAUSE, ChainData, ChainState

#: The homogeneous covariance is this fraction of the largest possible one, so that the remainder is not singular.
_HOMOGENEOUS_FRACTION = 0.95


def compute_moderated_paths(paths: FloatArray, moderated_causes: IntArray, moderator_values: FloatArray) -> FloatArray:
    """Compute the `paths` that hold at `moderator_values`. The leading axes of the two broadcast."""
    latent_count, variable_count = paths.shape[-2:]
    path_changes = paths[..., latent_count:] * moderator_values[..., None, :]
    cause_indicators = np.eye(variable_count)[moderated_causes] * (moderated_causes != NO_CAUSE)[:, None]
    return np.asarray(paths + path_changes @ cause_indicators)


def draw_homogeneous_prior(
    data: ChainData, state: ChainState, offsets: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Augment the state so that the scores have one prior covariance in all strata, as the item updates require.

    Each row's eta is split into a normal part with that covariance, and a remainder with the rest of the stratum's.
    Return the remainders, drawn given the latent responses, and the covariance.
    """
    latent_count = len(state.paths)
    stratum_ids = data.stratum_ids
    paths = compute_moderated_paths(state.paths, data.strata.moderated_causes, data.strata.moderator_values)
    total_effects = compute_total_effects(paths)
    covariances = total_effects @ state.residual_correlation @ total_effects.mT
    central_covariance = compute_implied_covariance(state.paths, state.residual_correlation)
    whitening = np.linalg.inv(np.linalg.cholesky(central_covariance))
    max_fraction = np.linalg.eigvalsh(whitening @ covariances @ whitening.T).min()
    covariance = _HOMOGENEOUS_FRACTION * max_fraction * central_covariance

    measurement_precision = state.loadings.T @ state.loadings
    attenuation = np.linalg.inv(np.eye(latent_count) + measurement_precision @ covariance)
    covariate_effects = total_effects @ paths[:, :, latent_count:]
    prior_means = np.matvec(covariate_effects[stratum_ids], data.covariates)
    information = (state.responses.T @ state.loadings - (offsets + prior_means) @ measurement_precision) @ attenuation.T
    precisions = np.linalg.inv(covariances - covariance) + attenuation @ measurement_precision
    factors = np.linalg.inv(np.linalg.cholesky(precisions))[stratum_ids]
    whitened_draws = np.matvec(factors, information) + rng.standard_normal(information.shape)
    return prior_means + np.vecmat(whitened_draws, factors), covariance
