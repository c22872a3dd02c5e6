"""The relation between latent scores and answers under one set of item parameters, in both directions."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.study import Item
from qoelab.sem._kernels.propagation import propagate_expectations
from qoelab.sem._kernels.state import INTERCEPT, MULTIPLIER


@dataclass(frozen=True, eq=False)
class ScorePosterior:
    """Each row's log likelihood, and the normal approximation of the posterior of its scores."""

    log_likelihood: FloatArray
    mean: FloatArray
    covariance: FloatArray

    def draw_scores(self, rng: np.random.Generator) -> FloatArray:
        """Draw the scores of every row once."""
        noise = rng.standard_normal(self.mean.shape)
        return np.asarray(self.mean + np.einsum("ikm,im->ik", np.linalg.cholesky(self.covariance), noise))


@dataclass(frozen=True, eq=False)
class MeasurementModel:
    """The item parameters of one draw."""

    category_counts: IntArray
    loadings: FloatArray
    thresholds: FloatArray

    @classmethod
    def from_draw(cls, draws: Draws, draw_index: int) -> MeasurementModel:
        """Extract the item parameters of one of `draws`."""
        return cls(draws.study.category_counts, draws.loadings[draw_index], draws.thresholds[draw_index])

    def infer_scores(self, answers: FloatArray, prior_means: FloatArray, covariance: FloatArray) -> ScorePosterior:
        """Condition normal scores on the encoded `answers`, which have the shape (rows, items)."""
        row_count = len(prior_means)
        log_likelihood = np.empty(row_count)
        means = np.array(prior_means, order="C")
        covariances = np.broadcast_to(covariance, (row_count, *covariance.shape[-2:])).copy()
        propagate_expectations(
            np.ascontiguousarray(answers),
            self.category_counts,
            np.ascontiguousarray(self.loadings),
            np.ascontiguousarray(self.thresholds),
            means,
            covariances,
            log_likelihood,
            np.empty((2, len(self.loadings))),
            np.empty(means.shape[1]),
        )
        return ScorePosterior(log_likelihood, means, covariances)

    def draw_answers(self, scores: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw encoded answers for each row of `scores`, with the shape (items, rows)."""
        answers: FloatArray = self.loadings @ scores.T + rng.standard_normal((len(self.loadings), len(scores)))
        for responses, thresholds, category_count in zip(answers, self.thresholds, self.category_counts, strict=True):
            if category_count:
                responses[:] = np.searchsorted(thresholds[1:category_count], responses)
            else:
                responses[:] = (responses - thresholds[INTERCEPT]) / thresholds[MULTIPLIER]
        return answers


def draw_normal_scores(means: FloatArray, covariance: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Draw a normal vector around each row of `means`. `covariance` is one matrix, or one for each row."""
    return np.asarray(means + np.matvec(np.linalg.cholesky(covariance), rng.standard_normal(means.shape)))


def draw_replicate_answers(draws: Draws, draw_index: int, rng: np.random.Generator) -> FloatArray:
    """Draw the study's answers from the posterior predictive distribution, with the same cells missing."""
    scores = draw_normal_scores(draws.compute_row_means(draw_index), draws.compute_row_covariance(draw_index), rng)
    answers = MeasurementModel.from_draw(draws, draw_index).draw_answers(scores, rng)
    return np.where(np.isnan(draws.study.answers), np.nan, answers)


def compute_exceedance_probabilities(
    item: Item, thresholds: FloatArray, response_mean: FloatArray, response_sd: FloatArray | float
) -> FloatArray:
    """Compute the probability that a normal latent response exceeds each of the item's `thresholds`.

    The leading axes of `thresholds` broadcast with `response_mean` and `response_sd`.
    """
    distances = response_mean[..., None] - thresholds[..., 1 : len(item.values)]
    return np.asarray(special.ndtr(distances / np.asarray(response_sd)[..., None]))


def compute_expected_answers(
    item: Item, thresholds: FloatArray, response_mean: FloatArray, response_sd: FloatArray | float
) -> FloatArray:
    """Compute the expected answer on the item's own scale. The arguments are those of the exceedance probabilities."""
    if not item.values:
        return item.decode_answers((response_mean - thresholds[..., INTERCEPT]) / thresholds[..., MULTIPLIER])
    probabilities = compute_exceedance_probabilities(item, thresholds, response_mean, response_sd)
    return np.asarray(item.values[0] + probabilities @ np.diff(item.values))
