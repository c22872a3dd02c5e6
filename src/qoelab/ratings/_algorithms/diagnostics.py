"""What the votes show about the study: their distribution, their dispersion and the agreement of the subjects."""

import itertools

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray, NumericArray
from qoelab.core.formatting import format_number
from qoelab.core.stats.groups import compute_group_means
from qoelab.ratings._algorithms.groups import divide_or_nan
from qoelab.ratings._algorithms.sample_size import estimate_vote_variation
from qoelab.ratings._algorithms.votes import Votes

#: "Good or better" is this fraction of the scale at its top, and "poor or worse" the same at its bottom.
EXTREME_FRACTION = 0.4

#: A scale with more steps, or with fractional votes, is divided into `_BIN_COUNT` bins.
_MAX_STEP_COUNT = 11
_BIN_COUNT = 5
_BOUNDARY_TOLERANCE = 1e-9


def compute_vote_shares(votes: Votes) -> dict[str, FloatArray]:
    """Compute each stimulus's fractions of good, of poor, and of each step or bin of the scale, by column name."""
    relative_values = (votes.values - votes.scale[0]) / votes.scale_width
    is_good = relative_values >= 1 - EXTREME_FRACTION - _BOUNDARY_TOLERANCE
    is_poor = relative_values <= EXTREME_FRACTION + _BOUNDARY_TOLERANCE
    counts: dict[str, NumericArray] = {
        "good_or_better": votes.sum_by_stimulus(is_good),
        "poor_or_worse": votes.sum_by_stimulus(is_poor),
    }

    bin_ids, bin_names = _assign_bins(votes, relative_values)
    cell_ids = bin_ids * votes.stimulus_count + votes.stimulus_ids
    bin_counts = np.bincount(cell_ids, minlength=len(bin_names) * votes.stimulus_count).reshape(len(bin_names), -1)
    counts |= {f"share {name}": row for name, row in zip(bin_names, bin_counts, strict=True)}
    return {name: divide_or_nan(values, votes.counts_by_stimulus) for name, values in counts.items()}


def _assign_bins(votes: Votes, relative_values: FloatArray) -> tuple[IntArray, list[str]]:
    """Return the histogram bin of each vote, and the names of the bins."""
    low, high = votes.scale
    steps = votes.values - low
    if votes.scale_width < _MAX_STEP_COUNT and not (steps % 1).any():
        return steps.astype(np.int64), [format_number(step) for step in np.arange(low, high + 0.5)]
    bin_ids = np.minimum(_BIN_COUNT * relative_values + _BOUNDARY_TOLERANCE, _BIN_COUNT - 1).astype(np.int64)
    edges = map(format_number, np.linspace(low, high, _BIN_COUNT + 1))
    return bin_ids, [f"{start} to {end}" for start, end in itertools.pairwise(edges)]


def fit_sos_parameter(votes: Votes) -> float:
    """Fit a in SD^2 = a (MOS - low) (high - MOS) by least squares (Hossfeld, Schatz and Egger, 2011)."""
    has_variance = votes.counts_by_stimulus > 1
    mos = votes.mos[has_variance]
    max_variances = (mos - votes.scale[0]) * (votes.scale[1] - mos)
    if not max_variances.any():
        return np.nan
    return float(max_variances @ votes.sd[has_variance] ** 2 / (max_variances @ max_variances))


def compute_krippendorff_alpha(votes: Votes) -> float:
    """Compute Krippendorff's alpha for interval data, with each subject's repeats averaged."""
    cells = votes.compute_cells()
    rater_counts = np.bincount(cells.stimulus_ids)
    is_pairable = rater_counts[cells.stimulus_ids] > 1
    values = cells.means[is_pairable]
    if not values.size or not np.ptp(values):
        return np.nan
    stimulus_ids = cells.stimulus_ids[is_pairable]
    stimulus_means = compute_group_means(cells.means, cells.stimulus_ids)
    bessel_factors = rater_counts / np.maximum(rater_counts - 1, 1)
    within_variance = np.mean((values - stimulus_means[stimulus_ids]) ** 2 * bessel_factors[stimulus_ids])
    return float(1 - within_variance / values.var(ddof=1))


def estimate_mos_reliability(votes: Votes) -> float:
    """Estimate the correlation between the MOS of this panel and that of another of the same size."""
    mos_variance = pd.Series(votes.mos).var()
    if not mos_variance > 0:
        return np.nan
    is_complete = len(votes) - votes.repeat_count == votes.stimulus_count * votes.subject_count
    if votes.has_subjects and is_complete:
        # The panel's mean bias shifts every MOS equally, so it does not lower the correlation.
        error_variance = estimate_vote_variation(votes).difference_sd ** 2 / 2 / votes.subject_count
    else:
        standard_errors, _ = votes.compute_mos_errors()
        error_variance = pd.Series(standard_errors**2).mean()
    return float(np.maximum(1 - error_variance / mos_variance, 0))
