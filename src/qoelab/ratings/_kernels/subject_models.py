"""Iterative fits of the model vote = quality + bias + inconsistency x noise."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.jit import kernel

#: The weight of the pooled variance in each subject's variance, as a number of votes.
PRIOR_VOTE_COUNT = 10.0
#: ITU-T P.910 adds this to a subject's variance before inverting it.
P910_VARIANCE_OFFSET = 1e-8

_MAX_ITERATIONS = 1000
_P910_TOLERANCE = 1e-8
_RELATIVE_TOLERANCE = 1e-5
_MIN_RELATIVE_BIAS_VARIANCE = 1e-8

# The columns of a subject's sufficient statistics. They share one array so that a vote touches one cache line.
_COUNT, _WEIGHT, _OFFSET, _SQUARE = range(4)


@kernel
def fit_p910_model(
    stimulus_ids: IntArray, subject_ids: IntArray, values: FloatArray, quality: FloatArray, subject_counts: IntArray
) -> FloatArray:
    """Iterate `quality` in place from the MOS to the uncentered solution of P.910. Return each subject's variance."""
    subject_count = len(subject_counts)
    offset_sums = np.empty((subject_count, 2))
    bias_and_precision = np.empty((subject_count, 2))
    weighted_sums = np.empty((len(quality), 2))
    variances = np.empty(subject_count)
    for _ in range(_MAX_ITERATIONS):
        offset_sums[:] = 0.0
        for vote in range(len(values)):
            offset = values[vote] - quality[stimulus_ids[vote]]
            offset_sums[subject_ids[vote], 0] += offset
            offset_sums[subject_ids[vote], 1] += offset * offset
        for subject in range(subject_count):
            bias = offset_sums[subject, 0] / subject_counts[subject]
            variances[subject] = max(offset_sums[subject, 1] / subject_counts[subject] - bias * bias, 0.0)
            bias_and_precision[subject, 0] = bias
            bias_and_precision[subject, 1] = 1 / (variances[subject] + P910_VARIANCE_OFFSET)

        weighted_sums[:] = 0.0
        for vote in range(len(values)):
            bias = bias_and_precision[subject_ids[vote], 0]
            precision = bias_and_precision[subject_ids[vote], 1]
            weighted_sums[stimulus_ids[vote], 0] += precision * (values[vote] - bias)
            weighted_sums[stimulus_ids[vote], 1] += precision
        squared_change = 0.0
        for stimulus in range(len(quality)):
            new_quality = weighted_sums[stimulus, 0] / weighted_sums[stimulus, 1]
            squared_change += (new_quality - quality[stimulus]) ** 2
            quality[stimulus] = new_quality
        if math.sqrt(squared_change) < _P910_TOLERANCE:
            break
    return variances


@kernel
def _update_qualities(
    stimulus_ends: IntArray,
    subject_ids: IntArray,
    values: FloatArray,
    weights: FloatArray,
    biases: FloatArray,
    precisions: FloatArray,
    qualities: FloatArray,
    quality_variances: FloatArray,
    subject_sums: FloatArray,
) -> float:
    """Update the posterior of each quality and refill `subject_sums`. Return the largest change of a quality."""
    subject_sums[:] = 0.0
    max_change = 0.0
    start = 0
    for stimulus in range(len(stimulus_ends)):
        end = stimulus_ends[stimulus]
        weighted_sum = 0.0
        total_precision = 0.0
        for cell in range(start, end):
            precision = weights[cell] * precisions[subject_ids[cell]]
            weighted_sum += precision * (values[cell] - biases[subject_ids[cell]])
            total_precision += precision
        quality = weighted_sum / total_precision
        quality_variance = 1 / total_precision
        max_change = max(max_change, abs(quality - qualities[stimulus]))
        qualities[stimulus] = quality
        quality_variances[stimulus] = quality_variance

        # The only vote on a stimulus has no information about its subject.
        if end - start > 1:
            for cell in range(start, end):
                subject = subject_ids[cell]
                offset = values[cell] - quality
                subject_sums[subject, _COUNT] += 1
                subject_sums[subject, _WEIGHT] += weights[cell]
                subject_sums[subject, _OFFSET] += weights[cell] * offset
                subject_sums[subject, _SQUARE] += weights[cell] * (offset * offset + quality_variance)
        start = end
    return max_change


@kernel
def _update_biases(
    subject_sums: FloatArray,
    precisions: FloatArray,
    prior_variance: float,
    biases: FloatArray,
    bias_variances: FloatArray,
) -> None:
    """Update the centered posterior of each bias, and turn the squared offsets into squared residuals."""
    for subject in range(len(biases)):
        total_weight = subject_sums[subject, _WEIGHT]
        offset_sum = subject_sums[subject, _OFFSET]
        bias_variance = 1 / (total_weight * precisions[subject] + 1 / prior_variance)
        bias = bias_variance * precisions[subject] * offset_sum
        subject_sums[subject, _SQUARE] += total_weight * (bias * bias + bias_variance) - 2 * bias * offset_sum
        biases[subject] = bias
        bias_variances[subject] = bias_variance
    biases -= biases.mean()


@kernel
def _update_precisions(subject_sums: FloatArray, min_variance: float, precisions: FloatArray) -> float:
    """Shrink each subject's residual variance to the pooled one. Return the largest change of a standard deviation."""
    pooled_variance = subject_sums[:, _SQUARE].sum() / subject_sums[:, _COUNT].sum()
    max_change = 0.0
    for subject in range(len(precisions)):
        square_sum = subject_sums[subject, _SQUARE] + PRIOR_VOTE_COUNT * pooled_variance
        variance = max(square_sum / (subject_sums[subject, _COUNT] + PRIOR_VOTE_COUNT), min_variance)
        max_change = max(max_change, abs(math.sqrt(variance) - 1 / math.sqrt(precisions[subject])))
        precisions[subject] = 1 / variance
    return max_change


@kernel
def fit_hierarchical_model(
    stimulus_ends: IntArray,
    subject_ids: IntArray,
    values: FloatArray,
    weights: FloatArray,
    subject_count: int,
    total_variance: float,
    min_variance: float,
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray, float]:
    """Fit the model by variational EM, with priors on the biases and the inconsistencies.

    `values` are sorted by stimulus, `stimulus_ends` are the exclusive ends of those runs, and each value counts as
    `weights` votes. `total_variance` sets the starting point and the tolerance. Return the qualities and their
    variances, the biases and their variances, each subject's precision, and the prior variance of a bias.
    """
    qualities = np.zeros(len(stimulus_ends))
    quality_variances = np.zeros(len(stimulus_ends))
    biases = np.zeros(subject_count)
    bias_variances = np.zeros(subject_count)
    precisions = np.full(subject_count, 2 / total_variance)
    prior_variance = total_variance / 8
    subject_sums = np.empty((subject_count, 4))
    for _ in range(_MAX_ITERATIONS):
        quality_change = _update_qualities(
            stimulus_ends, subject_ids, values, weights, biases, precisions, qualities, quality_variances, subject_sums
        )
        _update_biases(subject_sums, precisions, prior_variance, biases, bias_variances)
        prior_variance = max((biases * biases + bias_variances).mean(), _MIN_RELATIVE_BIAS_VARIANCE * total_variance)
        inconsistency_change = _update_precisions(subject_sums, min_variance, precisions)
        if max(quality_change, inconsistency_change) < _RELATIVE_TOLERANCE * math.sqrt(total_variance):
            break
    return qualities, quality_variances, biases, bias_variances, precisions, prior_variance


@kernel
def sum_error_terms(
    stimulus_ids: IntArray,
    subject_ids: IntArray,
    values: FloatArray,
    weights: FloatArray,
    qualities: FloatArray,
    biases: FloatArray,
    bias_variances: FloatArray,
    precisions: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Sum, for each stimulus, the bias variances times the squared precisions, and the standardized squared errors."""
    bias_terms = np.zeros(len(qualities))
    square_sums = np.zeros(len(qualities))
    for cell in range(len(values)):
        stimulus = stimulus_ids[cell]
        subject = subject_ids[cell]
        precision = weights[cell] * precisions[subject]
        residual = values[cell] - qualities[stimulus] - biases[subject]
        bias_terms[stimulus] += precision * precision * bias_variances[subject]
        square_sums[stimulus] += precision * (residual * residual + bias_variances[subject])
    return bias_terms, square_sums
