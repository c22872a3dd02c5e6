"""CFI, RMSEA and HTMT, which are computed from the polychoric correlations of the items."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.identification import count_degrees_of_freedom
from qoelab.sem._algorithms.polychoric import compute_pairwise_correlations, estimate_polychoric_correlations
from qoelab.sem._algorithms.scores import draw_replicate_answers
from qoelab.sem._algorithms.study import Study

#: The mean discrepancy of this many replicates has a Monte Carlo error of about 5 % with 12 items.
_REPLICATE_COUNT = 16


@dataclass(frozen=True)
class FitIndices:
    """Indices of approximate fit.

    Each is NaN if the model has no degrees of freedom, or the polychoric correlations are not positive definite.

    Attributes
    ----------
    cfi : float
        The comparative fit index: 1 minus the model's discrepancy over that of uncorrelated items.
    rmsea : float
        The root mean square error of approximation: the square root of the discrepancy per degree of freedom.
    """

    cfi: float
    rmsea: float


def compute_fit_indices(snapshots: Draws, seed: int) -> FitIndices:
    """Estimate the indices that maximum likelihood would give on the latent responses, as Savalei (2021) defines them.

    The part of each discrepancy that is due to sampling error is estimated from replicate answers, and subtracted.
    """
    degrees_of_freedom = count_degrees_of_freedom(snapshots.structure)
    observed = _estimate_correlations(snapshots.study)
    identity = np.eye(len(observed))
    discrepancy = _compute_ml_discrepancy(observed, snapshots.response_correlations.mean(axis=0))
    if degrees_of_freedom <= 0 or math.isnan(discrepancy):
        return FitIndices(math.nan, math.nan)
    sampling_discrepancy = _estimate_sampling_discrepancy(snapshots, np.random.default_rng(seed))
    # Fitting absorbs the sampling error in all directions but those of the degrees of freedom.
    pair_count = math.comb(len(observed), 2)
    misfit = np.maximum(discrepancy - sampling_discrepancy * degrees_of_freedom / pair_count, 0)
    baseline_misfit = np.maximum(_compute_ml_discrepancy(observed, identity) - sampling_discrepancy, misfit)
    cfi = 1.0 if misfit == 0 else float(1 - misfit / baseline_misfit)
    return FitIndices(cfi, float(np.sqrt(misfit / degrees_of_freedom)))


def summarize_htmt(draws: Draws) -> pd.DataFrame:
    """Tabulate the heterotrait-monotrait ratio of each pair of constructs (Henseler, Ringle and Sarstedt 2015).

    It is the mean absolute correlation between their items, over the geometric mean of that within each construct.
    Items that load on several constructs are excluded, and so are constructs that are left with fewer than two.
    """
    structure = draws.structure
    correlations = np.abs(_estimate_correlations(draws.study))
    np.fill_diagonal(correlations, np.nan)
    exclusive_mask = structure.indicator_mask & (structure.indicator_mask.sum(axis=1, keepdims=True) == 1)
    masks = {name: mask for name, mask in zip(structure.constructs, exclusive_mask.T, strict=True) if mask.sum() > 1}

    def compute_mean_correlation(row_mask: BoolArray, column_mask: BoolArray) -> float:
        block = correlations[np.ix_(row_mask, column_mask)]
        return math.nan if np.isnan(block).all() else float(np.nanmean(block))

    rows = []
    for first, second in itertools.combinations(masks, 2):
        monotrait_product = math.prod(compute_mean_correlation(masks[name], masks[name]) for name in (first, second))
        heterotrait_mean = compute_mean_correlation(masks[first], masks[second])
        rows.append((first, second, heterotrait_mean / math.sqrt(monotrait_product)))
    return pd.DataFrame(rows, columns=["a", "b", "htmt"]).astype({"a": "str", "b": "str", "htmt": float})


def _estimate_correlations(study: Study) -> FloatArray:
    """Estimate the polychoric correlation matrix, with NaN for a pair that too few rows answer."""
    answer_correlations = compute_pairwise_correlations(study.answers)
    correlations = estimate_polychoric_correlations(study, answer_correlations)
    correlations[np.isnan(answer_correlations)] = np.nan
    np.fill_diagonal(correlations, 1)
    return correlations


def _compute_ml_discrepancy(observed: FloatArray, implied: FloatArray) -> float:
    """Compute the maximum likelihood discrepancy; NaN unless `observed` is positive definite."""
    if np.isnan(observed).any():
        return math.nan
    eigenvalues = np.linalg.eigvalsh(observed)
    if eigenvalues[0] <= 0:
        return math.nan
    log_determinant_ratio = np.linalg.slogdet(implied).logabsdet - np.log(eigenvalues).sum()
    return float(log_determinant_ratio + np.trace(np.linalg.solve(implied, observed)) - len(observed))


def _estimate_sampling_discrepancy(snapshots: Draws, rng: np.random.Generator) -> float:
    """Estimate the mean discrepancy of a true model at its true parameters; NaN if most replicates have none."""
    draws = snapshots.thin_draws(_REPLICATE_COUNT)
    discrepancies = np.empty(len(draws))
    for index, implied in enumerate(draws.response_correlations):
        replicate = replace(draws.study, answers=draw_replicate_answers(draws, index, rng))
        discrepancies[index] = _compute_ml_discrepancy(_estimate_correlations(replicate), implied)
    return math.nan if np.isnan(discrepancies).mean() > 0.5 else float(np.nanmean(discrepancies))
