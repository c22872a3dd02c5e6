"""Goodness of fit: influential responses, and deviance residuals compared with simulations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.estimation import ScaleEstimate, map_replicate_batches

MAX_DIAGNOSED_TRIAL_COUNT = 1_000_000

_ENVELOPE_POINT_COUNT = 200
#: A more probable response is never reported as influential, however small the experiment.
_MAX_INFLUENTIAL_PROBABILITY = 0.01


@dataclass(frozen=True, eq=False)
class ResidualDiagnostics:
    """The deviance residuals of a fit, and those of simulated and refitted experiments."""

    run_count: int  #: sign changes of the residuals, in order of fitted probability
    simulated_run_counts: FloatArray
    envelope: pd.DataFrame  #: residual quantiles, with the band that contains 95 % of the simulations

    def summarize_runs_test(self) -> dict[str, float]:
        """Compute the one-sided runs test. Too few runs indicate a pattern in the residuals."""
        simulated = self.simulated_run_counts
        return {
            "runs": self.run_count,
            "runs_expected": float(simulated.mean()),
            "runs_sd": float(simulated.std(ddof=1)),
            "runs_p": (1 + np.sum(simulated <= self.run_count)) / (1 + len(simulated)),
        }


def find_influential_trials(estimate: ScaleEstimate) -> tuple[pd.DataFrame, FloatArray | None]:
    """Find the responses so improbable that 19 of 20 such experiments would have none.

    Return their row numbers, probabilities and deviance residuals, and the scale without them if there are any.
    """
    model = estimate.model
    fit = estimate.pooled_fit
    first_chosen = model.responses.first_chosen
    p_yes, p_no = fit.compute_trial_probabilities()
    probabilities = np.select([first_chosen == 1, first_chosen == 0], [p_yes, p_no], default=0.5)
    threshold = min(_find_improbability_threshold(fit), _MAX_INFLUENTIAL_PROBABILITY)
    is_influential = (probabilities <= threshold) & (model.responses.weights > 0)
    indices = np.flatnonzero(is_influential)
    residuals = np.sqrt(-2 * np.log(probabilities[indices])) * (2 * first_chosen[indices] - 1)
    trials = pd.DataFrame(
        {"row": model.responses.row_numbers[indices], "chance": probabilities[indices], "residual": residuals}
    )
    if indices.size == 0 or model.uses_posterior or model.prior != "none":
        return trials, None
    refit = model.fit_subset(np.flatnonzero(~is_influential), lapse=fit.lapse, reduce_bias=model.options.reduce_bias)
    return trials, None if refit is None else model.expand_parameters(refit.beta)


def _find_improbability_threshold(fit: BinomialFit) -> float:
    """Find the largest probability p for which fewer than `ALPHA` responses of probability up to p are expected."""
    minority_probabilities = fit.row_probabilities[:2].min(axis=0)
    order = np.argsort(minority_probabilities)
    sorted_probabilities = minority_probabilities[order]
    expected_counts = np.cumsum(fit.trial_counts[order] * sorted_probabilities)
    last_tied_indices = np.searchsorted(sorted_probabilities, sorted_probabilities, side="right") - 1
    return float(sorted_probabilities[expected_counts[last_tied_indices] < ALPHA].max(initial=0))


def simulate_residuals(estimate: ScaleEstimate) -> ResidualDiagnostics:
    """Simulate the fitted observer, refit, and compare the residual quantiles and the number of runs."""
    model = estimate.model
    fit = estimate.pooled_fit
    responses = model.responses
    if responses.weights.sum() > MAX_DIAGNOSED_TRIAL_COUNT:
        raise InputError(t"{Option('diagnostics')} takes at most {MAX_DIAGNOSED_TRIAL_COUNT:,} trials. Omit it.")
    rng = np.random.default_rng(model.options.seed)
    # Trials of equal probability would otherwise keep the order of the file, which affects the number of runs.
    trials = rng.permutation(np.repeat(np.arange(len(responses.weights)), responses.weights.astype(np.intp)))
    trial_count = len(trials)
    point_count = min(_ENVELOPE_POINT_COUNT, trial_count)
    quantile_indices = np.linspace(0, trial_count - 1, point_count).round().astype(np.intp)
    fitted_p_yes = fit.compute_trial_probabilities()[0][trials]

    def compute_statistics(is_yes: BoolArray, beta: FloatArray) -> FloatArray:
        """Return the number of runs, followed by the residual quantiles."""
        p_yes, p_no = (probabilities[trials] for probabilities in fit.compute_trial_probabilities(beta))
        residuals = np.where(is_yes, 1, -1) * np.sqrt(-2 * np.log(np.where(is_yes, p_yes, p_no)))
        run_count = np.sum(np.diff(is_yes[np.argsort(p_yes, kind="stable")]))
        return np.append(run_count, np.sort(residuals)[quantile_indices])

    def run_batch(batch_size: int, batch_rng: np.random.Generator) -> list[FloatArray]:
        replicates = batch_rng.random((batch_size, trial_count)) < fitted_p_yes
        rows = fit.design.trial_rows[trials]
        is_negated = fit.design.is_negated[trials]
        yes_counts = [np.bincount(rows, is_yes ^ is_negated, len(fit.trial_counts)) for is_yes in replicates]
        betas, _ = fit.fit_replicates(np.array(yes_counts))
        return [compute_statistics(is_yes, beta) for is_yes, beta in zip(replicates, betas, strict=True)]

    simulated = np.concatenate(map_replicate_batches(run_batch, model.options.diagnostics, trial_count, model.options))
    is_observed_yes = rng.random(trial_count) < responses.first_chosen[trials]  # breaks ties at random
    observed = compute_statistics(is_observed_yes, fit.beta)
    lower, upper = np.nanquantile(simulated[:, 1:], [ALPHA / 2, 1 - ALPHA / 2], axis=0)
    fractions = (np.arange(point_count) + 0.5) / point_count
    envelope = pd.DataFrame({"fraction": fractions, "residual": observed[1:], "low": lower, "high": upper})
    return ResidualDiagnostics(int(observed[0]), simulated[:, 0], envelope)
