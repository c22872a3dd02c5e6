"""Estimation of a scale and its uncertainty, for one observer or for a population of observers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from string.templatelib import Template

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import ALPHA, Z_CRITICAL_VALUE, compute_t_critical_value, compute_two_sided_p_value
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.scale_model import ScaleModel, split_by_group
from qoelab.scaling._options import FitOptions

#: Maps a covariance of the parameters to the variances of some quantities of interest.
type VarianceFunction = Callable[[FloatArray], FloatArray]

#: With fewer trials, bias reduction shrinks an observer's scale too much for it to be averaged.
_MIN_TRIALS_PER_PARAMETER = 10
#: Observers are averaged only if those with enough trials gave this fraction of all trials.
_MIN_AVERAGED_TRIAL_FRACTION = 0.8
_MIN_VALID_REPLICATE_COUNT = 10
#: Bootstrap percentiles count as biased if a median is this many standard errors from the estimate.
_MAX_BOOTSTRAP_MEDIAN_SHIFT = 0.3
_MAX_BATCH_ELEMENT_COUNT = 2_000_000
_MAX_BATCH_SIZE = 500


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaleEstimate:
    """A scale with its uncertainty.

    Attributes
    ----------
    pooled_fit : BinomialFit
        The fit of all trials together.
    beta : ndarray
        The reported parameters: the mean of `observer_fits` if `is_averaged`, and otherwise those of `pooled_fit`.
    observer_covariance : ndarray or None
        The covariance of `beta` that the differences between observers imply; None for one observer.
    observer_fits : dict
        The fit of each observer who has enough trials, by subject id.
    """

    model: ScaleModel
    pooled_fit: BinomialFit
    beta: FloatArray
    observer_covariance: FloatArray | None = None
    observer_fits: dict[int, BinomialFit] = field(default_factory=dict)
    is_averaged: bool = False
    bootstrap_betas: FloatArray | None = None
    separated_replicate_count: int = 0

    @property
    def values(self) -> FloatArray:
        """The scale values."""
        return self.model.expand_parameters(self.beta)

    @property
    def degrees_of_freedom(self) -> int:
        """The degrees of freedom of `observer_covariance`."""
        return (len(self.observer_fits) if self.is_averaged else self.model.observer_count) - 1

    def compute_errors(self, compute_variance: VarianceFunction) -> tuple[FloatArray, FloatArray]:
        """Compute the standard errors and the interval half-widths of some quantities.

        A few observers can agree by chance, so neither is smaller than the sampling error of the trials implies.
        """
        trial_error = np.sqrt(np.maximum(compute_variance(self.pooled_fit.covariance), 0))
        trial_half_width = Z_CRITICAL_VALUE * trial_error
        if self.observer_covariance is None:
            return trial_error, trial_half_width
        observer_error = np.sqrt(np.maximum(compute_variance(self.observer_covariance), 0))
        observer_half_width = compute_t_critical_value(self.degrees_of_freedom) * observer_error
        return np.maximum(trial_error, observer_error), np.maximum(trial_half_width, observer_half_width)

    def compute_p_values(self, estimates: FloatArray, compute_variance: VarianceFunction) -> FloatArray:
        """Test some quantities against 0, consistently with `compute_errors`."""
        trial_error = np.sqrt(compute_variance(self.pooled_fit.covariance))
        p_values = compute_two_sided_p_value(estimates / trial_error, np.inf)
        if self.observer_covariance is None:
            return p_values
        observer_error = np.sqrt(np.maximum(compute_variance(self.observer_covariance), 1e-300))
        return np.maximum(p_values, compute_two_sided_p_value(estimates / observer_error, self.degrees_of_freedom))

    def summarize_values(self) -> dict[str, FloatArray]:
        """Compute the numeric columns of the scale table."""
        expand = self.model.expand_parameters
        values = self.values
        standard_error, half_width = self.compute_errors(lambda covariance: expand(covariance.diagonal()))
        columns = {"value": values, "se": standard_error, "ci_low": values - half_width, "ci_high": values + half_width}
        if self.observer_covariance is not None:
            columns["se_trials"] = np.sqrt(expand(self.pooled_fit.covariance.diagonal()))
        if self.bootstrap_betas is None:
            return columns
        replicates = expand(self.bootstrap_betas)
        lower, upper = np.quantile(replicates, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        columns |= {"bootstrap_sd": replicates.std(axis=0, ddof=1), "bootstrap_low": lower, "bootstrap_high": upper}
        # With more separated replicates, the upper percentile would be one of the values that have no finite estimate.
        has_finite_percentiles = self.separated_replicate_count < len(replicates) * ALPHA / 2
        if self.observer_covariance is None and not self.pooled_fit.is_bias_reduced and has_finite_percentiles:
            columns |= {"ci_low": lower, "ci_high": upper}
        return columns

    def has_biased_bootstrap(self) -> bool:
        """Test whether the parametric bootstrap is centered away from the estimate."""
        if self.bootstrap_betas is None or self.observer_covariance is not None:
            return False
        median_shift = np.median(self.bootstrap_betas, axis=0) - self.beta
        standard_error = np.sqrt(self.pooled_fit.covariance.diagonal())
        return bool((np.abs(median_shift) > _MAX_BOOTSTRAP_MEDIAN_SHIFT * standard_error).any())


def estimate_scale(
    model: ScaleModel, value_names: Sequence[str], *, average_observers: bool, advice: str | Template
) -> ScaleEstimate:
    """Fit `model`, account for its observers, and run the bootstrap if its options ask for one.

    Raise `InputError`, with the `value_names` concerned and `advice`, if the trials do not identify the scale.
    """
    pooled_fit = model.fit()
    if pooled_fit is None:
        parameter_names = [*np.array(value_names, dtype=object)[~model.is_origin], "the position bias"]
        unidentified = format_list(parameter_names[index] for index in model.design.find_unidentified_parameters())
        raise InputError(
            t"{model.responses.source}: the trials do not determine {unidentified or 'the scale'}. {advice}"
        )
    estimate = ScaleEstimate(model=model, pooled_fit=pooled_fit, beta=pooled_fit.beta)
    if model.observer_count > 1:
        estimate = _add_observer_effects(estimate, average_observers)
    return _add_bootstrap(estimate) if model.options.bootstrap else estimate


def map_replicate_batches[T](
    run_batch: Callable[[int, np.random.Generator], T], replicate_count: int, replicate_size: int, options: FitOptions
) -> list[T]:
    """Call ``run_batch(batch_size, rng)`` in parallel, for batches that bound memory at `replicate_size` each."""
    batch_size = int(np.clip(_MAX_BATCH_ELEMENT_COUNT // replicate_size, 1, _MAX_BATCH_SIZE))
    batch_sizes = [min(batch_size, replicate_count - start) for start in range(0, replicate_count, batch_size)]
    return map_parallel(run_batch, batch_sizes, seed=options.seed, jobs=options.jobs, label="Refitting")


def _add_observer_effects(estimate: ScaleEstimate, average_observers: bool) -> ScaleEstimate:
    """Average the observers' scales if that is requested and possible, and otherwise cluster the pooled fit."""
    pooled_fit = estimate.pooled_fit
    # An individual maximum-likelihood scale has the bias that the posterior is used to avoid.
    observer_fits = {} if estimate.model.uses_posterior else _fit_observers(estimate.model, pooled_fit)
    min_trial_count = _MIN_TRIALS_PER_PARAMETER * len(pooled_fit.beta)
    reliable_fits = {subject: fit for subject, fit in observer_fits.items() if fit.trial_count >= min_trial_count}
    reliable_trial_count = sum(fit.trial_count for fit in reliable_fits.values())
    covers_most_trials = reliable_trial_count >= _MIN_AVERAGED_TRIAL_FRACTION * pooled_fit.trial_count
    if average_observers and len(reliable_fits) > 1 and covers_most_trials:
        betas = np.array([fit.beta for fit in reliable_fits.values()])
        return replace(
            estimate,
            beta=betas.mean(axis=0),
            observer_covariance=np.atleast_2d(np.cov(betas.T)) / len(betas),
            observer_fits=reliable_fits,
            is_averaged=True,
        )
    influence = estimate.model.compute_observer_scores(pooled_fit) @ pooled_fit.covariance
    return replace(estimate, observer_covariance=influence.T @ influence, observer_fits=observer_fits)


def _fit_observers(model: ScaleModel, pooled_fit: BinomialFit) -> dict[int, BinomialFit]:
    """Fit a bias-reduced scale for each observer whose trials identify one."""
    fits = {}
    for subject_id, trial_indices in zip(model.observer_subject_ids, split_by_group(model.observer_ids), strict=True):
        if len(trial_indices) >= len(pooled_fit.beta):
            fit = model.fit_subset(trial_indices, lapse=pooled_fit.lapse, reduce_bias=True)
            if fit is not None:
                fits[int(subject_id)] = fit
    return fits


def _add_bootstrap(estimate: ScaleEstimate) -> ScaleEstimate:
    """Add replicates: simulated from the fit for one observer, and from resampled observers for several."""
    model = estimate.model

    def run_batch(batch_size: int, rng: np.random.Generator) -> tuple[FloatArray, BoolArray]:
        if estimate.observer_covariance is None:
            return _simulate_replicates(estimate.pooled_fit, batch_size, rng)
        return _resample_observers(estimate, batch_size, rng)

    replicate_size = len(estimate.pooled_fit.trial_counts) + model.observer_count
    batches = map_replicate_batches(run_batch, model.options.bootstrap, replicate_size, model.options)
    betas, is_separated = map(np.concatenate, zip(*batches, strict=True))
    is_valid = ~np.isnan(betas[:, 0])
    if is_valid.sum() < _MIN_VALID_REPLICATE_COUNT:
        raise InputError(
            t"{model.responses.source}: too few observers cover each level for {Option('bootstrap')} to resample them. "
            t"Omit it, or set {Option('subject', 'none')}."
        )
    return replace(
        estimate, bootstrap_betas=betas[is_valid], separated_replicate_count=int(is_separated[is_valid].sum())
    )


def _simulate_replicates(fit: BinomialFit, batch_size: int, rng: np.random.Generator) -> tuple[FloatArray, BoolArray]:
    # The replicates of one row are drawn consecutively, so that the generator sets up each distribution once.
    trial_counts = fit.trial_counts.astype(np.int64)[:, None]
    p_yes = fit.row_probabilities[0][:, None]
    yes_counts = rng.binomial(trial_counts, p_yes, (len(trial_counts), batch_size))
    return fit.fit_replicates(np.ascontiguousarray(yes_counts.T))


def _resample_observers(
    estimate: ScaleEstimate, batch_size: int, rng: np.random.Generator
) -> tuple[FloatArray, BoolArray]:
    observer_count = estimate.degrees_of_freedom + 1
    multiplicities = rng.multinomial(observer_count, np.full(observer_count, 1 / observer_count), batch_size)
    if estimate.is_averaged:
        observer_betas = np.array([fit.beta for fit in estimate.observer_fits.values()])
        return multiplicities @ observer_betas / observer_count, np.zeros(batch_size, dtype=bool)
    model = estimate.model
    responses = model.responses
    counts = [
        model.design.count_responses(responses.first_chosen, responses.weights * multiplicity[model.observer_ids])
        for multiplicity in multiplicities
    ]
    trial_counts, yes_counts = map(np.array, zip(*counts, strict=True))
    return estimate.pooled_fit.fit_replicates(yes_counts, trial_counts)
