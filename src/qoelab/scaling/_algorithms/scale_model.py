"""A perceptual scale as a binomial model: each trial compares signed sums of scale values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.scaling._algorithms.binomial import MAX_BOUNDED_STANDARD_ERROR, BinomialFit, fit_binomial_model
from qoelab.scaling._algorithms.design_matrix import DesignMatrix
from qoelab.scaling._algorithms.distance_prior import maximize_with_distance_prior
from qoelab.scaling._algorithms.posterior import fit_posterior
from qoelab.scaling._options import DEFAULT_PRIOR, FitOptions, Prior

MAX_PARAMETER_COUNT = 5000

#: The signs of `build_interval_terms` in the predictor of "the first interval is the larger".
INTERVAL_SIGNS = np.array([-1, 1, 1, -1])


@dataclass(frozen=True, eq=False)
class Responses:
    """The responses to a set of trials. Each array has one element for each trial.

    Attributes
    ----------
    first_chosen : ndarray
        1 where the first alternative was chosen, 0 where the second was, and 0.5 for a tie.
    weights : ndarray
        The number of identical trials that each element represents.
    subject_ids : ndarray
        Indices into `subject_names`.
    row_numbers : ndarray
        The row in the file that `source` names, for messages.
    """

    first_chosen: FloatArray
    weights: FloatArray
    subject_ids: IntArray
    row_numbers: IntArray
    subject_names: list[str]
    source: str

    def select_trials(self, indices: IntArray) -> Responses:
        """Return the responses to a subset of the trials."""
        return replace(
            self,
            first_chosen=self.first_chosen[indices],
            weights=self.weights[indices],
            subject_ids=self.subject_ids[indices],
            row_numbers=self.row_numbers[indices],
        )


@dataclass(frozen=True, eq=False)
class ScaleModel:
    """The model ``P(first chosen) = F(scale[terms] @ signs)`` of a set of responses.

    Attributes
    ----------
    terms : ndarray of shape (trial_count, term_count)
        The indices of the scale values that enter each trial.
    signs : ndarray of shape (term_count,)
    is_origin : ndarray of shape (value_count,)
        Whether each scale value is fixed at 0. The others are the parameters, in order.
    """

    responses: Responses
    terms: IntArray
    signs: IntArray
    is_origin: BoolArray
    options: FitOptions
    prior: Prior = DEFAULT_PRIOR

    @property
    def uses_posterior(self) -> bool:
        """Whether the scale is a posterior mean instead of a maximum-likelihood estimate."""
        return self.options.estimator == "posterior"

    @cached_property
    def parameter_indices(self) -> IntArray:
        """The parameter of each scale value; -1 for an origin."""
        return index_parameters(self.is_origin)

    @cached_property
    def design(self) -> DesignMatrix:
        """The design matrix. A position bias is its last column."""
        parameter_count = int((~self.is_origin).sum())
        if parameter_count > MAX_PARAMETER_COUNT:
            raise InputError(
                f"{self.responses.source}: one scale may have {MAX_PARAMETER_COUNT:,} values, and this has "
                f"{parameter_count:,}. Check that the columns hold levels, or split the table."
            )
        term_parameters = self.parameter_indices[self.terms]
        if not self.options.position_bias:
            return DesignMatrix.from_terms(term_parameters, self.signs, parameter_count)
        bias_parameters = np.full(len(term_parameters), parameter_count)
        term_parameters = np.column_stack([term_parameters, bias_parameters])
        return DesignMatrix.from_terms(term_parameters, np.append(self.signs, 1), parameter_count + 1)

    @property
    def observer_ids(self) -> IntArray:
        """The observer of each trial, numbered consecutively within this model."""
        return self._observer_index[0]

    @property
    def observer_subject_ids(self) -> IntArray:
        """The subject id of each observer of this model."""
        return self._observer_index[1]

    @property
    def observer_count(self) -> int:
        """The number of observers who contributed trials to this model."""
        return len(self.observer_subject_ids)

    @cached_property
    def _observer_index(self) -> tuple[IntArray, IntArray]:
        return pd.factorize(self.responses.subject_ids)

    def fit(self) -> BinomialFit | None:
        """Fit all trials. Return None if they do not identify the scale."""
        if self.uses_posterior:
            known_lapse = None if self.options.lapse in ("fit", 0) else float(self.options.lapse)
            return fit_posterior(
                self.design, self.responses.first_chosen, self.responses.weights, self.is_origin, known_lapse
            )
        fit = fit_binomial_model(
            self.design,
            self.responses.first_chosen,
            self.responses.weights,
            is_logit=self.options.link == "logit",
            lapse=None if self.options.lapse == "fit" else float(self.options.lapse),
            reduce_bias=self.options.reduce_bias,
        )
        return self._apply_distance_prior(fit) if fit and self.prior == "pwcmp" else fit

    def _apply_distance_prior(self, fit: BinomialFit) -> BinomialFit:
        responses = self.responses
        beta = maximize_with_distance_prior(self.terms, responses.first_chosen, responses.weights, self.is_origin)
        prior_fit = replace(fit, beta=beta, is_bias_reduced=False, has_converged=True)
        if not prior_fit.covariance.diagonal().max() < MAX_BOUNDED_STANDARD_ERROR**2:
            raise InputError(
                t"{responses.source}: too many pairs are unanimous for {Option('prior', 'pwcmp')} to bound the scale. "
                t"Omit it, to get bias-reduced values."
            )
        return prior_fit

    def fit_subset(self, trial_indices: IntArray, *, lapse: float, reduce_bias: bool) -> BinomialFit | None:
        """Fit a subset of the trials with a known lapse rate. Return None if they do not identify the scale."""
        return fit_binomial_model(
            self.design.select_trials(trial_indices),
            self.responses.first_chosen[trial_indices],
            self.responses.weights[trial_indices],
            is_logit=self.options.link == "logit",
            lapse=lapse,
            reduce_bias=reduce_bias,
        )

    def expand_parameters(self, parameters: FloatArray) -> FloatArray:
        """Convert parameters, along the last axis, to scale values by inserting 0 for each origin."""
        return np.where(self.is_origin, 0.0, parameters[..., self.parameter_indices])

    def expand_covariance(self, covariance: FloatArray) -> FloatArray:
        """Convert a covariance of the parameters to that of the scale values."""
        return self.expand_parameters(self.expand_parameters(covariance).T)

    def compute_observer_scores(self, fit: BinomialFit) -> FloatArray:
        """Compute `BinomialFit.compute_observer_scores`, which needs at least two observers."""
        return fit.compute_observer_scores(self.responses.first_chosen, self.responses.weights, self.observer_ids)


def index_parameters(is_origin: BoolArray) -> IntArray:
    """Number the scale values that are not origins from 0, and give each origin the index -1."""
    return np.where(is_origin, -1, np.cumsum(~is_origin) - 1)


def build_pair_signs(dimension_count: int = 1) -> IntArray:
    """Return the signs of terms that list the level of the first and of the second stimulus for each dimension."""
    return np.tile([1, -1], dimension_count)


def build_interval_terms(level_indices: IntArray) -> IntArray:
    """Order each triad or quadruple as the low and high end of the first interval, and then of the second."""
    return np.hstack([np.sort(level_indices[:, :2], axis=1), np.sort(level_indices[:, -2:], axis=1)])


def split_by_group(group_ids: IntArray) -> list[IntArray]:
    """Return the indices of the elements of each group, for the ids from 0 to the largest."""
    return np.split(np.argsort(group_ids, kind="stable"), np.cumsum(np.bincount(group_ids))[:-1])
