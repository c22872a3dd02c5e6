"""The log prior density.

The priors are stated for standardised quantities. Wide priors on raw parameters are informative in small samples: each
threshold favours a large loading, and each loading penalises a large R squared. With sd the standard deviation of a
latent variable given subject, condition and covariates, and s that of an item's latent response:

- loading x sd is Student's t with 4 degrees of freedom and scale `LOADING_SCALE`;
- threshold / s is normal with `THRESHOLD_SD`, subject to ordering;
- path / residual SD of its effect is Student's t with 2 degrees of freedom and scale 0.71;
- a residual correlation is uniform;
- shift / sd is normal with `SHIFT_SD`;
- the covariance of subject effects / sd is inverse Wishart with `SUBJECT_SCALE`, and one degree of freedom more than
  there are latent variables.

In a joint model of several groups, the shared loadings and thresholds have these priors in the first group. The log of
a later group's SD over the first's is normal, with `ITEM_SCALE_SD` for an item's error and `LATENT_SCALE_SD` for a
latent variable's residual.
"""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.sem._kernels.decorators import in_place_kernel
from qoelab.sem._kernels.state import MEDIATOR_LOADING, NO_PRIOR, Priors, count_thresholds

LOADING_SCALE = 2.0
THRESHOLD_SD = 2.5
SHIFT_SD = 2.0
SUBJECT_SCALE = 0.3
ITEM_SCALE_SD = 0.5
LATENT_SCALE_SD = 1.0


@in_place_kernel
def compute_latent_covariance(
    paths: FloatArray, residual_correlation: FloatArray, total_effects: FloatArray, covariance: FloatArray
) -> None:
    """Write ``(I - B)^-1`` to `total_effects`, and the implied covariance given the covariates to `covariance`."""
    latent_count = len(residual_correlation)
    for row in range(latent_count):
        for column in range(latent_count):
            total_effects[row, column] = 1.0 if row == column else 0.0
    # The fixed-point iteration T = I + B T ends exactly, because B is acyclic.
    has_changed = True
    while has_changed:
        has_changed = False
        for row in range(latent_count):
            for column in range(latent_count):
                effect = 1.0 if row == column else 0.0
                for cause in range(latent_count):
                    if paths[row, cause] != 0:
                        effect += paths[row, cause] * total_effects[cause, column]
                has_changed = has_changed or abs(effect - total_effects[row, column]) > 0
                total_effects[row, column] = effect
    for row in range(latent_count):
        for column in range(latent_count):
            covariance[row, column] = 0.0
        for residual_index in range(latent_count):
            residual_covariance = 0.0
            for column in range(latent_count):
                residual_covariance += total_effects[row, column] * residual_correlation[column, residual_index]
            for column in range(latent_count):
                covariance[row, column] += residual_covariance * total_effects[column, residual_index]


@in_place_kernel
def compute_response_variance(loadings: FloatArray, item: int, covariance: FloatArray) -> float:
    """Compute the variance of the latent response of `item`, when the scores have `covariance`."""
    variance = 1.0
    for row in range(len(covariance)):
        if loadings[item, row] != 0:
            for column in range(len(covariance)):
                variance += loadings[item, row] * covariance[row, column] * loadings[item, column]
    return variance


@in_place_kernel
def compute_item_log_prior(
    start: int | np.int64,
    stop: int,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    covariance: FloatArray,
) -> float:
    """Compute the log prior of the loadings and thresholds of the items from `start` to `stop`."""
    log_density = 0.0
    for item in range(start, stop):
        if category_counts[item] == NO_PRIOR:
            continue
        response_variance = compute_response_variance(loadings, item, covariance)
        threshold_squares = 0.0
        inverse_squared_density = 1.0  # a product, so that each item needs one logarithm
        for index in range(1, count_thresholds(category_counts[item]) + 1):
            threshold_squares += thresholds[item, index] ** 2
            inverse_squared_density *= response_variance
        for latent in range(len(covariance)):
            if loadings[item, latent] != 0 and loadings[item, latent] != MEDIATOR_LOADING:
                variance = covariance[latent, latent]
                t_kernel = 1 + loadings[item, latent] ** 2 * variance / (4 * LOADING_SCALE**2)
                inverse_squared_density *= t_kernel**5 / variance
        threshold_distance = threshold_squares / (response_variance * THRESHOLD_SD**2)
        log_density -= (math.log(inverse_squared_density) + threshold_distance) / 2
    return log_density


@in_place_kernel
def compute_log_prior(
    priors: Priors,
    loadings: FloatArray,
    thresholds: FloatArray,
    paths: FloatArray,
    residual_correlation: FloatArray,
    shifts: FloatArray,
    subject_precision: FloatArray,
    has_subjects: bool,
    workspace: FloatArray,
) -> float:
    """Compute the log prior without the determinant of `subject_precision`. `workspace` holds two square matrices."""
    latent_count = len(residual_correlation)
    covariance = workspace[1]
    compute_latent_covariance(paths, residual_correlation, workspace[0], covariance)
    category_counts = priors.category_counts
    first_item = np.int64(0)  # a literal would make Numba compile a second specialization
    log_density = compute_item_log_prior(
        first_item, len(category_counts), category_counts, loadings, thresholds, covariance
    )
    variance_exponent = len(shifts) - has_subjects * (latent_count + 1)
    for latent in range(latent_count):
        variance = covariance[latent, latent]
        path_t_kernel = 1.0
        for cause in range(paths.shape[1]):
            path_t_kernel *= 1 + paths[latent, cause] ** 2
        for condition in range(len(shifts)):
            log_density -= shifts[condition, latent] ** 2 / (2 * variance * priors.shift_sds[latent] ** 2)
        log_density -= 1.5 * math.log(path_t_kernel) + variance_exponent * math.log(variance) / 2
        # The item prior has the Jacobian sd for each loading. For dependent ones it would make the prior improper.
        log_density -= priors.dependent_loading_counts[latent] * math.log(variance) / 2
        log_density -= has_subjects * SUBJECT_SCALE * variance * subject_precision[latent, latent] / 2
    return log_density
