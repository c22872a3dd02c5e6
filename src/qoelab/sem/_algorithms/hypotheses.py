"""Posterior probabilities of causal orders, from the invariance of regressions across conditions.

Under an order, each construct's condition means are regressed on those of its predecessors, with the slopes that hold
within conditions. The residuals are sampling noise, unless the conditions act on that construct directly.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special
from qoelab.core.errors import InputError
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.structure import Structure, convert_to_correlation

#: The number of hypotheses grows with the factorial of the number of constructs.
MAX_CONSTRUCT_COUNT = 5

#: Nine equally probable quantiles of the log-normal prior on the SD of the conditions' effects, in residual SDs.
_EFFECT_SDS = np.exp(0.5 * special.ndtri((np.arange(9) + 0.5) / 9))
_EDGE_PRIOR_PROBABILITY = 0.85
#: The density at 0 of the uniform prior on a partial correlation.
_PRIOR_DENSITY_AT_ZERO = 0.5
#: Prior weights, relative to separate effects on one set of constructs. One setting that moves every construct is the
#: most common experiment, and can mimic an effect on one construct. Separate effects on all can explain any data.
_DIAL_ON_ALL_WEIGHT = 4.0
_DIAL_ON_SOME_WEIGHT = 0.3
_SEPARATE_ON_ALL_WEIGHT = 0.2
_SADDLEPOINT_ITERATION_COUNT = 6


class Regression(NamedTuple):
    """The regression of a construct on those that precede it in a causal order."""

    construct: int
    predecessors: frozenset[int]


class InvarianceTest(NamedTuple):
    """A chi-square test that the regressions of a hypothesis are the same in every condition."""

    chi_square: float
    degrees_of_freedom: int
    p_value: float
    worst_construct: int | None


@dataclass(frozen=True)
class Hypothesis:
    """A causal order, and the constructs that the conditions act on directly."""

    order: tuple[int, ...]
    targets: frozenset[int]
    is_dial: bool  #: whether one setting moves the targets proportionally

    @property
    def regressions(self) -> list[Regression]:
        """The regression of each construct."""
        return [Regression(construct, frozenset(self.order[:index])) for index, construct in enumerate(self.order)]

    @property
    def invariant_regressions(self) -> frozenset[Regression]:
        """The testable claims of the hypothesis. No data can separate hypotheses for which they are equal."""
        return frozenset(regression for regression in self.regressions if regression.construct not in self.targets)

    @property
    def shifted_regressions(self) -> list[Regression]:
        """The regressions whose intercepts depend on the condition."""
        return [regression for regression in self.regressions if regression.construct in self.targets]

    @property
    def prior_weight(self) -> float:
        """The unnormalised prior probability."""
        targets_all = len(self.targets) == len(self.order)
        if self.is_dial:
            return _DIAL_ON_ALL_WEIGHT if targets_all else _DIAL_ON_SOME_WEIGHT
        return _SEPARATE_ON_ALL_WEIGHT if targets_all else 1.0


def check_construct_count(structure: Structure) -> None:
    """Raise `InputError` if `structure` has too few or too many constructs to order."""
    if not 2 <= structure.construct_count <= MAX_CONSTRUCT_COUNT:
        raise InputError(
            f"Causal directions need 2 to {MAX_CONSTRUCT_COUNT} constructs, and the model has "
            f"{structure.construct_count}. Change the model."
        )


class Evidence:
    """The evidence on every hypothesis in the draws of a model with freely correlated constructs."""

    def __init__(self, draws: Draws) -> None:
        self._construct_count = draws.structure.construct_count
        constructs = slice(self._construct_count)
        row_counts = np.bincount(draws.study.condition_ids)
        # Orthonormal contrasts, scaled so that each has the sampling covariance of a single row's scores.
        contrasts = np.linalg.svd(np.sqrt(row_counts)[None]).Vh[1:] * np.sqrt(row_counts)
        self._contrast_count = len(contrasts)
        self._mean_contrasts = contrasts @ draws.realized_shifts[:, :, constructs]
        self._covariance = draws.conditional_covariance[:, constructs, constructs]
        self._effect_variances = _EFFECT_SDS**2 * row_counts.mean()
        self._residuals = {
            regression: self._compute_residuals(regression) for regression in self._iterate_regressions()
        }

    def compute_weights(self, declared_targets: frozenset[int] | None) -> dict[Hypothesis, FloatArray]:
        """Compute the joint posterior probability of each hypothesis and each draw."""
        single_log_ratios = {regression: self._compute_log_ratio([regression]) for regression in self._residuals}
        null_loss = self._compute_null_loss()
        log_weights: dict[Hypothesis, FloatArray] = {}
        for hypotheses in self._partition_hypotheses(declared_targets):
            if hypotheses[0].is_dial:
                # The dial's prior is isotropic, so the order among the targets has no effect.
                log_ratio = self._compute_log_ratio(hypotheses[0].shifted_regressions)
            else:
                log_ratios = np.zeros((len(hypotheses), len(null_loss)))
                for index, hypothesis in enumerate(hypotheses):
                    for regression in hypothesis.shifted_regressions:
                        log_ratios[index] += single_log_ratios[regression]
                log_ratio = special.logsumexp(log_ratios, axis=0) - np.log(len(hypotheses))
            log_weights |= dict.fromkeys(hypotheses, np.log(hypotheses[0].prior_weight) + log_ratio - null_loss)
        return dict(zip(log_weights, special.softmax(np.array(list(log_weights.values()))), strict=True))

    def compute_edge_probabilities(self, weights: Mapping[Hypothesis, FloatArray]) -> FloatArray:
        """Compute, at [a, b], the probability that a precedes b and has a non-zero path to it."""
        weights_by_regression: dict[Regression, FloatArray] = defaultdict(lambda: np.zeros(len(self._covariance)))
        for hypothesis, draw_weights in weights.items():
            for regression in hypothesis.regressions:
                weights_by_regression[regression] += draw_weights
        probabilities = np.zeros((self._construct_count, self._construct_count))
        for regression, draw_weights in weights_by_regression.items():
            path_probabilities = self._compute_path_probabilities(regression, draw_weights)
            probabilities[:, regression.construct] += draw_weights.sum() * path_probabilities
        return probabilities

    def run_invariance_test(self, hypothesis: Hypothesis) -> InvarianceTest:
        """Test that the residuals of the invariant regressions of `hypothesis` are sampling noise."""
        chi_squares: dict[int, float] = {}
        for regression in hypothesis.invariant_regressions:
            residuals = self._residuals[regression]
            mean_residuals = residuals.mean(axis=0)
            covariance = np.atleast_2d(np.cov(residuals.T)) + np.eye(self._contrast_count)
            chi_squares[regression.construct] = float(mean_residuals @ np.linalg.solve(covariance, mean_residuals))
        if not chi_squares:
            return InvarianceTest(0.0, 0, 1.0, None)
        chi_square = sum(chi_squares.values())
        degrees_of_freedom = self._contrast_count * len(chi_squares)
        p_value = float(special.chdtrc(degrees_of_freedom, chi_square))
        return InvarianceTest(chi_square, degrees_of_freedom, p_value, max(chi_squares, key=chi_squares.__getitem__))

    def _iterate_regressions(self) -> Iterator[Regression]:
        for construct in range(self._construct_count):
            other_constructs = [other for other in range(self._construct_count) if other != construct]
            for predecessors in _list_subsets(other_constructs):
                yield Regression(construct, predecessors)

    def _partition_hypotheses(self, declared_targets: frozenset[int] | None) -> list[list[Hypothesis]]:
        constructs = range(self._construct_count)
        target_sets = _list_subsets(constructs) if declared_targets is None else [declared_targets]
        classes: dict[tuple[frozenset[Regression], bool], list[Hypothesis]] = defaultdict(list)
        for order, targets in itertools.product(itertools.permutations(constructs), target_sets):
            for is_dial in (False, True) if len(targets) > 1 else (False,):
                hypothesis = Hypothesis(order, targets, is_dial)
                classes[hypothesis.invariant_regressions, is_dial].append(hypothesis)
        return list(classes.values())

    def _compute_precision(self, regression: Regression) -> tuple[list[int], FloatArray]:
        """Return the constructs of `regression`, with its response last, and the inverse of their covariance."""
        indices = [*sorted(regression.predecessors), regression.construct]
        return indices, np.linalg.inv(self._covariance[:, indices][:, :, indices])

    def _compute_residuals(self, regression: Regression) -> FloatArray:
        """Compute the standardised residual of each contrast of the condition means, as draws by contrasts."""
        indices, precision = self._compute_precision(regression)
        response_row = precision[:, -1]
        residuals = (self._mean_contrasts[:, :, indices] @ response_row[:, :, None])[:, :, 0]
        return np.asarray(residuals / np.sqrt(response_row[:, -1:]))

    def _compute_null_loss(self) -> FloatArray:
        """Compute each draw's negative log likelihood if the conditions act on nothing. It is equal in every order."""
        regressions = Hypothesis(tuple(range(self._construct_count)), frozenset(), is_dial=False).regressions
        sum_of_squares = np.sum([(self._residuals[regression] ** 2).sum(axis=1) for regression in regressions], axis=0)
        return np.asarray(sum_of_squares + self._contrast_count * np.linalg.slogdet(self._covariance).logabsdet) / 2

    def _compute_log_ratio(self, regressions: Sequence[Regression]) -> FloatArray:
        """Compute each draw's log likelihood ratio of one dial that shifts `regressions` against no shift."""
        residuals = np.stack([self._residuals[regression] for regression in regressions], axis=2)
        dial_variances = len(regressions) * self._effect_variances[:, None]
        shrinkage = dial_variances / (1 + dial_variances)
        concentrations = (shrinkage / 2)[:, :, None] * np.linalg.eigvalsh(residuals.mT @ residuals)
        log_ratios = compute_log_spherical_mean(concentrations) - self._contrast_count / 2 * np.log1p(dial_variances)
        return np.asarray(special.logsumexp(log_ratios, axis=0) - np.log(len(dial_variances)))

    def _compute_path_probabilities(self, regression: Regression, draw_weights: FloatArray) -> FloatArray:
        """Compute the probability of a non-zero path from each predecessor, by the Savage-Dickey density ratio."""
        indices, precision = self._compute_precision(regression)
        fisher_z = np.arctanh(convert_to_correlation(precision)[:, -1, :-1])  # of the partial correlations, negated
        positive_weights = draw_weights + 1e-300
        normalised_weights = positive_weights / positive_weights.sum()
        mean = normalised_weights @ fisher_z
        weighted_sd = np.sqrt(normalised_weights @ (fisher_z - mean) ** 2)
        sd = np.maximum(weighted_sd, fisher_z.std(axis=0) / 2)  # a few draws may have all of the weight
        posterior_density_at_zero = np.exp(-((mean / sd) ** 2) / 2) / (np.sqrt(2 * np.pi) * sd)
        absence_weight = (1 - _EDGE_PRIOR_PROBABILITY) * posterior_density_at_zero / _PRIOR_DENSITY_AT_ZERO
        probabilities = np.zeros(self._construct_count)
        probabilities[indices[:-1]] = _EDGE_PRIOR_PROBABILITY / (_EDGE_PRIOR_PROBABILITY + absence_weight)
        return probabilities


def compute_log_spherical_mean(concentrations: FloatArray) -> FloatArray:
    """Approximate ``log E exp(concentrations @ u**2)`` for a uniform unit vector u (Kume and Wood 2005).

    `concentrations` ascend along the last axis. The saddlepoint approximation is normalised to be exact at 0.
    """
    dimension = concentrations.shape[-1]
    largest = concentrations[..., -1]
    gaps = largest[..., None] - concentrations
    saddlepoint = np.full(largest.shape, 0.5)
    for _ in range(_SADDLEPOINT_ITERATION_COUNT):
        variances = 0.5 / (gaps + saddlepoint[..., None])
        total_variance = variances.sum(axis=-1)
        saddlepoint += (total_variance - 1) * total_variance / (2 * (variances**2).sum(axis=-1))
    variances = 0.5 / (gaps + saddlepoint[..., None])
    log_mean = largest + saddlepoint + (np.log(variances).sum(axis=-1) - np.log((variances**2).sum(axis=-1))) / 2
    log_mean_at_zero = (dimension - (dimension - 1) * np.log(dimension)) / 2
    return np.asarray(log_mean - log_mean_at_zero)


def _list_subsets(values: Sequence[int]) -> list[frozenset[int]]:
    sizes = range(len(values) + 1)
    return [frozenset(subset) for size in sizes for subset in itertools.combinations(values, size)]
