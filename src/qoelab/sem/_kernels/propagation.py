"""Expectation propagation (Minka 2001) for the scores of each row.

Each answer is replaced by a Gaussian site, ``exp(information * x - precision * x**2 / 2)`` in the item's linear
predictor x, that gives the same posterior mean and variance. Unlike a Laplace approximation, this stays accurate when a
high loading makes the posterior nearly uniform on an interval.
"""

import math

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.kernels.normal import compute_interval_probability
from qoelab.sem._kernels.decorators import concurrent_kernel, in_place_kernel
from qoelab.sem._kernels.state import INTERCEPT, MULTIPLIER

_PASS_COUNT = 3
#: Keeps the cavity variance finite when one site holds nearly all of the precision.
_MIN_CAVITY_FRACTION = 1e-9


@in_place_kernel
def _compute_site_log_expectation(mean: float, variance: float, precision: float, information: float) -> float:
    """Compute the log expectation of a site under a normal distribution."""
    variance_ratio = 1 + precision * variance
    exponent = (2 * mean + information * variance) * information - precision * mean * mean
    return exponent / (2 * variance_ratio) - math.log(variance_ratio) / 2


@in_place_kernel
def _match_site_moments(
    gradient: float, curvature: float, inverse_sd: float, cavity_mean: float, cavity_variance: float
) -> tuple[float, float]:
    """Convert the derivatives of an answer's log probability in standard units to site precision and information."""
    scaled_curvature = curvature * (inverse_sd * inverse_sd)
    variance_ratio = 1 - scaled_curvature * cavity_variance
    information = (gradient * inverse_sd + scaled_curvature * cavity_mean) / variance_ratio
    return scaled_curvature / variance_ratio, information


@concurrent_kernel
def propagate_expectations(
    answers: FloatArray,
    category_counts: IntArray,
    loadings: FloatArray,
    thresholds: FloatArray,
    means: FloatArray,
    covariances: FloatArray,
    log_likelihood: FloatArray,
    sites: FloatArray,
    cross_covariance: FloatArray,
) -> None:
    """Update each row's prior `means` and `covariances` to the posterior ones, and write its `log_likelihood`.

    `answers` has the shape (rows, items). The two rows of `sites` are workspace with an entry for each item, and
    `cross_covariance`, of the scores with an item's linear predictor, has one for each latent variable.
    """
    item_count, latent_count = loadings.shape
    site_precisions = sites[0]
    site_informations = sites[1]
    for row in range(len(answers)):
        site_precisions.fill(0.0)
        site_informations.fill(0.0)
        log_normalizer = 0.0
        for pass_index in range(_PASS_COUNT):
            for item in range(item_count):
                answer = answers[row, item]
                if math.isnan(answer):
                    continue
                mean = 0.0
                variance = 0.0
                for latent in range(latent_count):
                    cross_covariance[latent] = 0.0
                    for other in range(latent_count):
                        cross_covariance[latent] += covariances[row, latent, other] * loadings[item, other]
                    mean += loadings[item, latent] * means[row, latent]
                    variance += loadings[item, latent] * cross_covariance[latent]

                cavity_factor = 1 / max(1 - site_precisions[item] * variance, _MIN_CAVITY_FRACTION)
                cavity_mean = (mean - variance * site_informations[item]) * cavity_factor
                cavity_variance = variance * cavity_factor
                inverse_sd = 1 / math.sqrt(1 + cavity_variance)
                # The answer's probability or density under the cavity is `probability * exp(exponent)`.
                if category_counts[item]:
                    lower = (thresholds[item, int(answer)] - cavity_mean) * inverse_sd
                    upper = (thresholds[item, int(answer) + 1] - cavity_mean) * inverse_sd
                    probability, lower_ratio, upper_ratio = compute_interval_probability(lower, upper)
                    gradient = lower_ratio - upper_ratio
                    curvature = min(max(gradient * gradient + upper_ratio * upper - lower_ratio * lower, 0.0), 1.0)
                    exponent = 0.0
                else:
                    multiplier = thresholds[item, MULTIPLIER]
                    gradient = (multiplier * answer + thresholds[item, INTERCEPT] - cavity_mean) * inverse_sd
                    curvature = 1.0
                    probability = multiplier * inverse_sd / math.sqrt(2 * math.pi)
                    exponent = -gradient * gradient / 2

                precision, information = _match_site_moments(
                    gradient, curvature, inverse_sd, cavity_mean, cavity_variance
                )
                precision_change = precision - site_precisions[item]
                information_change = information - site_informations[item]
                site_precisions[item] = precision
                site_informations[item] = information
                log_normalizer += _compute_site_log_expectation(mean, variance, precision_change, information_change)
                if pass_index == _PASS_COUNT - 1:
                    site_log_mean = _compute_site_log_expectation(cavity_mean, cavity_variance, precision, information)
                    log_normalizer += math.log(probability) + exponent - site_log_mean

                gain = 1 / (1 + precision_change * variance)
                innovation = information_change - precision_change * mean
                for latent in range(latent_count):
                    means[row, latent] += cross_covariance[latent] * gain * innovation
                    for other in range(latent_count):
                        outer_product = cross_covariance[latent] * cross_covariance[other]
                        covariances[row, latent, other] -= outer_product * gain * precision_change
        log_likelihood[row] = log_normalizer
