"""Gibbs updates of the offsets of the scores: the shift of each condition and the effect of each subject."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.kernels.linalg import factorize_cholesky, sample_gaussian, solve_upper_triangular
from qoelab.sem._kernels.decorators import in_place_kernel
from qoelab.sem._kernels.inverse import invert_by_elimination
from qoelab.sem._kernels.priors import SUBJECT_SCALE, THRESHOLD_SD, compute_response_variance
from qoelab.sem._kernels.state import MULTIPLIER, NO_PRIOR


@in_place_kernel
def compute_offset_gradients(
    prior_precision: FloatArray,
    precision: FloatArray,
    information: FloatArray,
    row_means: FloatArray,
    squares: FloatArray,
    gradients: FloatArray,
) -> None:
    """Write the gradient of each row's marginal log density with respect to its offset.

    The three `squares` receive the inverse of `precision`, a product, and the curvature of that density.
    """
    row_count, latent_count = information.shape
    posterior_covariance = squares[0]
    gain = squares[1]
    invert_by_elimination(precision, posterior_covariance)
    for latent in range(latent_count):
        for other in range(latent_count):
            gain[latent, other] = 0.0
            for inner in range(latent_count):
                gain[latent, other] += prior_precision[latent, inner] * posterior_covariance[inner, other]
        for other in range(latent_count):
            squares[2, latent, other] = prior_precision[latent, other]
            for inner in range(latent_count):
                squares[2, latent, other] -= gain[latent, inner] * prior_precision[inner, other]
    for row in range(row_count):
        for latent in range(latent_count):
            gradient = 0.0
            for other in range(latent_count):
                gradient += gain[latent, other] * information[row, other]
                gradient -= prior_precision[latent, other] * row_means[row, other]
            gradients[row, latent] = gradient


@in_place_kernel
def draw_offsets(
    offsets: FloatArray,
    level_ids: IntArray,
    row_counts: FloatArray,
    prior_precision: FloatArray,
    row_precision: FloatArray,
    gradients: FloatArray,
    workspace: FloatArray,
    precision: FloatArray,
) -> None:
    """Draw the offset of each level (a subject or a condition), and update the rows' `gradients`.

    `workspace` holds two arrays with the shape of `offsets`. The first receives each level's sum of `gradients`.
    """
    level_count, latent_count = offsets.shape
    gradient_sums = workspace[0]
    changes = workspace[1]  # of the offsets, and then of the gradients
    gradient_sums.fill(0.0)
    for row in range(len(level_ids)):
        for latent in range(latent_count):
            gradient_sums[level_ids[row], latent] += gradients[row, latent]
    for level in range(level_count):
        for latent in range(latent_count):
            changes[level, latent] = gradient_sums[level, latent]
            for other in range(latent_count):
                precision[latent, other] = (
                    prior_precision[latent, other] + row_counts[level] * row_precision[latent, other]
                )
                changes[level, latent] -= prior_precision[latent, other] * offsets[level, other]
        factorize_cholesky(precision, latent_count)
        sample_gaussian(precision, changes[level], latent_count)
        offset_change = precision[0]
        for latent in range(latent_count):
            offset_change[latent] = changes[level, latent]
            offsets[level, latent] += offset_change[latent]
        for latent in range(latent_count):
            changes[level, latent] = 0.0
            for other in range(latent_count):
                changes[level, latent] -= row_precision[latent, other] * offset_change[other]
            gradient_sums[level, latent] += row_counts[level] * changes[level, latent]
    for row in range(len(level_ids)):
        for latent in range(latent_count):
            gradients[row, latent] += changes[level_ids[row], latent]


@in_place_kernel
def draw_realized_shifts(
    shifts: FloatArray,
    covariance: FloatArray,
    posterior_factor: FloatArray,
    gradient_sums: FloatArray,
    row_counts: FloatArray,
    realized_shifts: FloatArray,
) -> None:
    """Draw each condition's shift plus the mean effect of the structural residuals in its rows.

    `posterior_factor` holds the posterior covariance of a row's scores, and is overwritten with its Cholesky factor.
    """
    condition_count, latent_count = shifts.shape
    factorize_cholesky(posterior_factor, latent_count)
    for condition in range(condition_count):
        for latent in range(latent_count):
            realized_shifts[condition, latent] = shifts[condition, latent]
        for other in range(latent_count):
            noise = np.random.standard_normal() / math.sqrt(row_counts[condition])
            for latent in range(latent_count):
                mean = covariance[latent, other] * gradient_sums[condition, other] / row_counts[condition]
                deviation = posterior_factor[latent, other] * noise if other <= latent else 0.0
                realized_shifts[condition, latent] += mean + deviation


@in_place_kernel
def translate_subject_effects(
    shift_precision: FloatArray,
    subject_precision: FloatArray,
    subject_effects: FloatArray,
    shifts: FloatArray,
    squares: FloatArray,
) -> None:
    """Draw a vector to add to every subject effect and subtract from every shift, which leaves the scores unchanged."""
    subject_count, latent_count = subject_effects.shape
    precision = squares[0]
    translation = squares[1][0]  # holds precision times mean until `sample_gaussian` overwrites it
    for latent in range(latent_count):
        translation[latent] = 0.0
        for other in range(latent_count):
            precision[latent, other] = subject_count * subject_precision[latent, other]
            for subject in range(subject_count):
                translation[latent] -= subject_precision[latent, other] * subject_effects[subject, other]
        precision[latent, latent] += len(shifts) * shift_precision[latent, latent]
        for condition in range(len(shifts)):
            translation[latent] += shift_precision[latent, latent] * shifts[condition, latent]
    factorize_cholesky(precision, latent_count)
    sample_gaussian(precision, translation, latent_count)
    for latent in range(latent_count):
        for subject in range(subject_count):
            subject_effects[subject, latent] += translation[latent]
        for condition in range(len(shifts)):
            shifts[condition, latent] -= translation[latent]


@in_place_kernel
def update_subject_precision(
    covariance: FloatArray, subject_effects: FloatArray, precision: FloatArray, squares: FloatArray
) -> None:
    """Draw the `precision` of the subject effects from its Wishart conditional, by Bartlett's decomposition."""
    subject_count, latent_count = subject_effects.shape
    inverse_scale = squares[0]
    root = squares[1][0]  # one row at a time
    for row in range(latent_count):
        for column in range(latent_count):
            precision[row, column] = 0.0
            inverse_scale[row, column] = SUBJECT_SCALE * covariance[row, row] if row == column else 0.0
            for subject in range(subject_count):
                inverse_scale[row, column] += subject_effects[subject, row] * subject_effects[subject, column]
    factorize_cholesky(inverse_scale, latent_count)
    degrees_of_freedom = subject_count + latent_count + 1
    for index in range(latent_count):
        for column in range(latent_count):
            root[column] = np.random.standard_normal() if column > index else 0.0
        root[index] = math.sqrt(2 * np.random.standard_gamma((degrees_of_freedom - index) / 2))
        solve_upper_triangular(inverse_scale, root, latent_count)
        for row in range(latent_count):
            for column in range(latent_count):
                precision[row, column] += root[row] * root[column]


@in_place_kernel
def compute_shift_precision(covariance: FloatArray, shift_sds: FloatArray, shift_precision: FloatArray) -> None:
    """Write the diagonal of the prior precision of a condition's shift."""
    for latent in range(len(covariance)):
        shift_precision[latent, latent] = 1 / (shift_sds[latent] ** 2 * covariance[latent, latent])


@in_place_kernel
def compute_translation_density(
    latent: int,
    prior_category_counts: IntArray,
    covariance: FloatArray,
    shift_precision: FloatArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    shifts: FloatArray,
) -> tuple[float, float]:
    """Compute the information and precision of a `translate_latent_variable`, which only the priors inform."""
    precision = len(shifts) * shift_precision[latent, latent]
    information = 0.0
    for condition in range(len(shifts)):
        information -= shift_precision[latent, latent] * shifts[condition, latent]
    for item in range(len(loadings)):
        loading = loadings[item, latent]
        if loading != 0 and prior_category_counts[item] != NO_PRIOR:
            threshold_precision = 1 / (THRESHOLD_SD**2 * compute_response_variance(loadings, item, covariance))
            for index in range(1, max(prior_category_counts[item], MULTIPLIER)):
                precision += threshold_precision * loading**2
                information -= threshold_precision * loading * thresholds[item, index]
    return information, precision


@in_place_kernel
def translate_latent_variable(
    latent: int,
    translation: float,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    shifts: FloatArray,
    responses: FloatArray,
) -> None:
    """Add `translation` to a latent variable, and move its items' thresholds and latent responses with it."""
    for condition in range(len(shifts)):
        shifts[condition, latent] += translation
    for item in range(len(category_counts)):
        if loadings[item, latent] != 0:
            response_change = loadings[item, latent] * translation
            # For a continuous item, this covers the intercept and not the multiplier.
            for index in range(1, max(category_counts[item], MULTIPLIER)):
                thresholds[item, index] += response_change
            for row in range(responses.shape[1]):
                responses[item, row] += response_change
