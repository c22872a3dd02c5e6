"""Measures of fit: DIC, WAIC, LOO, SRMR and the posterior predictive p-value."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.stats.posterior import compute_dic, compute_loo, compute_waic
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.polychoric import (
    compute_answer_correlations,
    compute_hermite_coefficients,
    compute_pairwise_correlations,
    estimate_polychoric_correlations,
)
from qoelab.sem._algorithms.scores import MeasurementModel, draw_replicate_answers
from qoelab.sem._algorithms.structure import compute_standard_deviations
from qoelab.sem._algorithms.study import Study

#: Importance sampling is unreliable above this shape of the weights' tail (Vehtari, Gelman and Gabry 2017).
MAX_PARETO_K = 0.7

#: The number of draws is chosen so that answers times draws is near the budget.
_ANSWER_EVALUATION_BUDGET = 5e6
_DRAW_COUNT_RANGE = (100, 400)
#: Fixed, so that the result does not depend on the number of workers.
_BATCH_COUNT = 10
#: A correlation r has a standard error proportional to 1 - r^2. The offset bounds the weight of those near 1.
_DISCREPANCY_OFFSET = 1.05


@dataclass(frozen=True)
class Criteria:
    """Measures of fit, with the constructs integrated out of each row.

    Attributes
    ----------
    dic, waic, loo : float
        Information criteria on the deviance scale; lower is better.
    parameters : float
        DIC's effective number of parameters.
    unreliable_rows : int
        The number of rows whose Pareto k is too high for LOO.
    srmr : float
        The root mean square difference between the items' polychoric correlations and the model's.
    ppp : float
        The posterior predictive p-value: near 0.5 for a true model, and below 0.05 for one that the answers reject.
    """

    dic: float
    waic: float
    loo: float
    parameters: float
    unreliable_rows: int
    srmr: float
    ppp: float


@dataclass(frozen=True, eq=False)
class Assessment:
    """`Criteria`, and the row-level results of the same computation."""

    criteria: Criteria
    log_likelihood: FloatArray  #: draws by rows
    pointwise_loo: FloatArray
    score_means: FloatArray  #: in SDs over all rows
    score_sds: FloatArray


@dataclass(frozen=True, eq=False)
class _BatchResult:
    """The log likelihood of a batch of draws, and sums over the batch."""

    log_likelihood: FloatArray
    score_sums: FloatArray
    squared_score_sums: FloatArray
    prior_mean_sums: FloatArray
    exceedance_count: int  #: of draws whose replicate answers fit worse than the observed ones


def count_assessed_draws(study: Study) -> int:
    """Count the draws from which `assess_fit` computes the criteria."""
    return int(np.clip(_ANSWER_EVALUATION_BUDGET / study.answers.size, *_DRAW_COUNT_RANGE))


def assess_fit(snapshots: Draws, seed: int, jobs: int | None) -> Assessment:
    """Compute the criteria and each row's scores from a few hundred of the `snapshots`."""
    draws = snapshots.thin_draws(count_assessed_draws(snapshots.study))
    evaluator = _DrawEvaluator(draws)
    draw_batches = np.array_split(np.arange(len(draws)), _BATCH_COUNT)
    batches = map_parallel(evaluator.evaluate_batch, draw_batches, seed=seed, jobs=jobs, label="Checking the fit")
    log_likelihood = np.concatenate([batch.log_likelihood for batch in batches])
    score_means = np.sum([batch.score_sums for batch in batches], axis=0) / len(draws)
    mean_squared_scores = np.sum([batch.squared_score_sums for batch in batches], axis=0) / len(draws)
    prior_means = np.sum([batch.prior_mean_sums for batch in batches], axis=0) / len(draws)

    dic, parameter_count = compute_dic(log_likelihood, evaluator.compute_log_likelihood_at_mean(prior_means))
    pointwise_waic, _ = compute_waic(log_likelihood)
    pointwise_loo, pareto_k = compute_loo(log_likelihood)
    criteria = Criteria(
        dic=dic,
        waic=float(pointwise_waic.sum()),
        loo=float(pointwise_loo.sum()),
        parameters=parameter_count,
        unreliable_rows=int((pareto_k > MAX_PARETO_K).sum()),
        srmr=evaluator.compute_srmr(),
        ppp=sum(batch.exceedance_count for batch in batches) / len(draws),
    )
    score_sds = np.sqrt(np.maximum(mean_squared_scores - score_means**2, 0))
    return Assessment(criteria, log_likelihood, pointwise_loo, score_means, score_sds)


def compute_log_likelihood(snapshots: Draws) -> FloatArray:
    """Compute the log likelihood of each row in each draw, given any subject effects, as draws by rows."""
    answers_by_row = np.ascontiguousarray(snapshots.study.answers.T)
    log_likelihood = np.empty((len(snapshots), len(answers_by_row)))
    for index in range(len(snapshots)):
        covariance = snapshots.compute_row_covariance(index)
        measurement = MeasurementModel.from_draw(snapshots, index)
        posterior = measurement.infer_scores(answers_by_row, snapshots.compute_row_means(index), covariance)
        log_likelihood[index] = posterior.log_likelihood
    return log_likelihood


def combine_criteria(group_criteria: Sequence[Criteria]) -> Criteria:
    """Sum the criteria of independent groups, and take the worst group's SRMR and p-value."""
    return Criteria(
        dic=sum(criteria.dic for criteria in group_criteria),
        waic=sum(criteria.waic for criteria in group_criteria),
        loo=sum(criteria.loo for criteria in group_criteria),
        parameters=sum(criteria.parameters for criteria in group_criteria),
        unreliable_rows=sum(criteria.unreliable_rows for criteria in group_criteria),
        srmr=max(criteria.srmr for criteria in group_criteria),
        ppp=min(criteria.ppp for criteria in group_criteria),
    )


class _DrawEvaluator:
    """Compares draws with the answers of their study."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws
        self.answers_by_row = np.ascontiguousarray(draws.study.answers.T)
        self.score_sd = compute_standard_deviations(draws.total_covariance)
        self.observed_correlations = compute_pairwise_correlations(draws.study.answers)
        item_count = len(draws.study.items)
        self.item_pairs = np.triu_indices(item_count, 1)
        self.latent_correlations = draws.response_correlations

    def evaluate_batch(self, draw_indices: IntArray, rng: np.random.Generator) -> _BatchResult:
        draws = self.draws
        row_count = len(draws.study)
        log_likelihood = np.empty((len(draw_indices), row_count))
        score_sums, squared_score_sums, prior_mean_sums = np.zeros((3, row_count, draws.structure.latent_count))
        exceedance_count = 0
        for batch_index, draw_index in enumerate(draw_indices):
            prior_means = draws.compute_row_means(draw_index)
            posterior = MeasurementModel.from_draw(draws, draw_index).infer_scores(
                self.answers_by_row, prior_means, draws.compute_row_covariance(draw_index)
            )
            standard_means = posterior.mean / self.score_sd[draw_index]
            standard_sds = compute_standard_deviations(posterior.covariance) / self.score_sd[draw_index]
            log_likelihood[batch_index] = posterior.log_likelihood
            score_sums += standard_means
            squared_score_sums += standard_means**2 + standard_sds**2
            prior_mean_sums += prior_means
            exceedance_count += self._has_worse_replicate(draw_index, rng)
        return _BatchResult(log_likelihood, score_sums, squared_score_sums, prior_mean_sums, exceedance_count)

    def compute_log_likelihood_at_mean(self, prior_means: FloatArray) -> FloatArray:
        """Compute each row's log likelihood at the posterior mean of the standardised parameters.

        Raw loadings and variances trade off along a curve, and their means would lie off it.
        """
        draws = self.draws
        score_sd = self.score_sd[:, None, :]
        response_sd = draws.response_sd[:, :, None]
        loadings = (draws.loadings * score_sd / response_sd).mean(axis=0)
        thresholds = (draws.thresholds / response_sd).mean(axis=0)
        covariance = np.zeros_like(draws.compute_row_covariance(0))
        for index, sd in enumerate(self.score_sd):
            covariance += draws.compute_row_covariance(index) / np.outer(sd, sd) / len(draws)
        error_sd = np.sqrt((response_sd**-2).mean(axis=0))
        measurement = MeasurementModel(draws.study.category_counts, loadings / error_sd, thresholds / error_sd)
        standard_means = prior_means / self.score_sd.mean(axis=0)
        return measurement.infer_scores(self.answers_by_row, standard_means, covariance).log_likelihood

    def compute_srmr(self) -> float:
        """Compute the standardised root mean square residual. As in lavaan, the mean includes the diagonal."""
        polychoric_correlations = estimate_polychoric_correlations(self.draws.study, self.observed_correlations)
        residuals = np.tril(polychoric_correlations - self.latent_correlations.mean(axis=0), -1)
        is_observed = np.tril(~np.isnan(self.observed_correlations))
        return float(np.sqrt(np.mean(residuals[is_observed] ** 2)))

    def _has_worse_replicate(self, draw_index: int, rng: np.random.Generator) -> bool:
        draws = self.draws
        thresholds = draws.thresholds[draw_index] / draws.response_sd[draw_index, :, None]
        coefficients = compute_hermite_coefficients(draws.study.category_counts, thresholds)
        expected = compute_answer_correlations(coefficients, self.latent_correlations[draw_index])
        replicate = compute_pairwise_correlations(draw_replicate_answers(draws, draw_index, rng))
        observed_discrepancy = self._compute_discrepancy(self.observed_correlations, expected)
        return self._compute_discrepancy(replicate, expected) >= observed_discrepancy

    def _compute_discrepancy(self, correlations: FloatArray, expected: FloatArray) -> float:
        residuals = (correlations - expected) / (_DISCREPANCY_OFFSET - expected**2)
        return float(np.nansum(residuals[self.item_pairs] ** 2))
