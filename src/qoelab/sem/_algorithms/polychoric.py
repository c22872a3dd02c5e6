"""Conversion between the correlations of latent responses and those of the answers, by Mehler's formula."""

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.sem._algorithms.chain import count_threshold_columns
from qoelab.sem._algorithms.study import Study, compute_cumulative_proportions

_HERMITE_TERM_COUNT = 40
_BISECTION_STEP_COUNT = 15
_MIN_PAIR_COUNT = 5
#: Keeps the thresholds of an empty end category finite.
_PSEUDOCOUNT = 1e-6


def compute_pairwise_correlations(answers: FloatArray) -> FloatArray:
    """Compute Pearson's correlation of each pair of items over the rows that have both; NaN if there are too few."""
    is_answered = (~np.isnan(answers)).astype(float)
    values = np.nan_to_num(answers)
    pair_counts = is_answered @ is_answered.T
    sums = values @ is_answered.T
    with np.errstate(all="ignore"):
        sums_of_squares = values**2 @ is_answered.T - sums**2 / pair_counts
        sums_of_products = values @ values.T - sums * sums.T / pair_counts
        correlations = sums_of_products / np.sqrt(sums_of_squares * sums_of_squares.T)
    return np.where((pair_counts >= _MIN_PAIR_COUNT) & np.isfinite(correlations), correlations, np.nan)


def compute_hermite_coefficients(category_counts: IntArray, thresholds: FloatArray) -> FloatArray:
    """Expand each item's standardised answer in the orthonormal Hermite polynomials of its latent response.

    `thresholds` are in SDs of the latent response. The result has the shape (terms, items).
    """
    threshold_indices = np.arange(thresholds.shape[1])
    is_finite = (threshold_indices >= 1) & (threshold_indices < category_counts[:, None])
    thresholds = np.where(is_finite, thresholds, 0)
    coefficients = np.empty((_HERMITE_TERM_COUNT, len(category_counts)))
    # The three-term recurrence of the polynomials, times the normal density, at each threshold.
    previous_term = np.zeros_like(thresholds)
    term = is_finite * np.exp(-(thresholds**2) / 2) / np.sqrt(2 * np.pi)
    for degree in range(_HERMITE_TERM_COUNT):
        coefficients[degree] = term.sum(axis=1) / np.sqrt(degree + 1)
        next_term = (thresholds * term - np.sqrt(degree) * previous_term) / np.sqrt(degree + 1)
        previous_term = term
        term = next_term
    exceedance = is_finite * special.ndtr(-thresholds)
    answer_variance = exceedance @ (2 * threshold_indices - 1) - exceedance.sum(axis=1) ** 2
    coefficients /= np.sqrt(answer_variance + 1e-12)
    coefficients[0, category_counts == 0] = 1  # a continuous answer is linear in its latent response
    return coefficients


def compute_answer_correlations(coefficients: FloatArray, latent_correlations: FloatArray) -> FloatArray:
    """Compute the correlations of answers with these Hermite `coefficients` from those of their latent responses."""
    correlations = np.zeros_like(latent_correlations)
    for coefficient_products in (coefficients[:, :, None] * coefficients[:, None, :])[::-1]:
        correlations += coefficient_products
        correlations *= latent_correlations
    return correlations


def estimate_polychoric_correlations(study: Study, answer_correlations: FloatArray) -> FloatArray:
    """Find, by bisection, the correlations of the latent responses that give the observed `answer_correlations`."""
    category_counts = study.category_counts
    thresholds = np.zeros((len(category_counts), count_threshold_columns(category_counts)))
    for item_thresholds, codes, category_count in zip(thresholds, study.answers, category_counts, strict=True):
        if category_count:
            proportions = compute_cumulative_proportions(codes, category_count, _PSEUDOCOUNT)
            item_thresholds[1:category_count] = special.ndtri(proportions)
    coefficients = compute_hermite_coefficients(category_counts, thresholds)
    latent_correlations = np.zeros_like(answer_correlations)
    for step in range(1, _BISECTION_STEP_COUNT + 1):
        errors = np.nan_to_num(answer_correlations) - compute_answer_correlations(coefficients, latent_correlations)
        latent_correlations += np.sign(errors) / 2**step
    return latent_correlations
