"""Summaries of posterior draws.

Draws form a matrix with a column for each quantity, and with the rows of one chain after those of another.
Log-likelihood matrices have a row for each draw and a column for each observation.
"""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special

#: Chains have converged if no R-hat exceeds this (Vehtari and others 2021).
MAX_RHAT = 1.01


def reshape_by_chain(draws: FloatArray, chain_count: int) -> FloatArray:
    """Reshape `draws` to (quantity, chain, draw)."""
    draw_count, quantity_count = draws.shape
    return np.ascontiguousarray(draws.T).reshape(quantity_count, chain_count, draw_count // chain_count)


def compute_convergence(draws: FloatArray, chain_count: int) -> tuple[FloatArray, FloatArray]:
    """Compute each quantity's rank-normalized split R-hat and bulk effective sample size."""
    from arviz_stats.base import array_stats

    if draws.shape[1] == 0:
        return np.zeros(0), np.zeros(0)
    if chain_count == 1:  # R-hat needs two chains, so use the halves of the only one
        draws = draws[len(draws) % 2 :]
        chain_count = 2
    chains = reshape_by_chain(draws, chain_count)
    return array_stats.rhat(chains), array_stats.ess(chains)


def summarize_draws(draws: FloatArray, mean_column: str, chain_count: int | None = None) -> pd.DataFrame:
    """Tabulate the mean, SD and central 95 % interval; with `chain_count`, also R-hat, ESS and Monte Carlo error."""
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    summary = pd.DataFrame(
        {mean_column: draws.mean(axis=0), "sd": draws.std(axis=0), "ci_low": lower, "ci_high": upper}
    )
    if chain_count is None:
        return summary
    from arviz_stats.base import array_stats

    rhat, ess = compute_convergence(draws, chain_count)
    mcse = array_stats.mcse(reshape_by_chain(draws, chain_count)) if ess.size else np.zeros(0)
    return summary.assign(ess=ess, rhat=rhat, mcse=mcse)


def compute_waic(log_likelihood: FloatArray) -> tuple[FloatArray, float]:
    """Compute the pointwise WAIC on the deviance scale, and the effective number of parameters."""
    penalty = log_likelihood.var(axis=0, ddof=1)
    log_predictive_density = special.logsumexp(log_likelihood, axis=0) - np.log(len(log_likelihood))
    return -2 * (log_predictive_density - penalty), float(penalty.sum())


def compute_loo(log_likelihood: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the pointwise leave-one-out criterion on the deviance scale, and each observation's Pareto k."""
    from arviz_stats.base import array_stats

    log_predictive_density, pareto_k, _ = array_stats.loo(reshape_by_chain(log_likelihood, 1))
    return -2 * log_predictive_density, pareto_k


def compute_dic(log_likelihood: FloatArray, log_likelihood_at_mean: FloatArray) -> tuple[float, float]:
    """Compute the deviance information criterion and its effective number of parameters."""
    mean_deviance = -2 * log_likelihood.sum(axis=1).mean()
    parameter_count = mean_deviance + 2 * log_likelihood_at_mean.sum()
    return float(mean_deviance + parameter_count), float(parameter_count)
