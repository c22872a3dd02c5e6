"""Error metrics, and the paired bootstrap that decides which differences between them are significant."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.clustered import ClusterBootstrap
from qoelab.core.stats.inference import (
    ALPHA,
    adjust_holm,
    compute_pearson,
    compute_spearman,
    compute_t_interval,
    compute_two_sided_p_value,
)

#: Relative to the largest RMSE. Two predictors that differ only by rounding must not differ significantly.
_MIN_STANDARD_ERROR = 1e-6
#: In units of the RMSE, as in Botia and others (2016).
_OUTLIER_THRESHOLD = 2


def compute_rmse(errors: FloatArray | pd.Series) -> float:
    """Compute the root mean square of `errors`."""
    return float(np.sqrt(np.mean(errors**2)))


def predict_mean_baseline(y: FloatArray, fold_ids: IntArray) -> FloatArray:
    """Predict each row by the mean of the other folds."""
    training_means = (y.sum() - np.bincount(fold_ids, y)) / (len(y) - np.bincount(fold_ids))
    return np.asarray(training_means[fold_ids])


def compute_holdout_metrics(actual: FloatArray, predictions: FloatArray) -> dict[str, float | None]:
    """Compute the metrics of El-Saleh's and Botia's papers. The percentages are NaN unless `actual` is positive."""
    errors = actual - predictions
    percentage_errors = 100 * errors / np.where(actual > 0, actual, np.nan)
    rmse = compute_rmse(errors)
    return {
        "mae": float(np.abs(errors).mean()),
        "mse": float(np.mean(errors**2)),
        "rmse": rmse,
        "mpe": float(percentage_errors.mean()),
        "accuracy": float(100 - np.abs(percentage_errors).mean()),
        "pcc": compute_pearson(predictions, actual),
        "srocc": compute_spearman(predictions, actual),
        "outlier_ratio": float(np.mean(np.abs(errors) > _OUTLIER_THRESHOLD * rmse)),
    }


class RmseBootstrap:
    """The RMSE of several predictors in the same resamples of whole groups.

    Attributes
    ----------
    rmse : dict
        The RMSE of each predictor in the original sample.
    """

    def __init__(self, errors: Mapping[str, FloatArray], group_ids: IntArray, seed: int) -> None:
        self.rmse = {name: compute_rmse(values) for name, values in errors.items()}
        self._bootstrap = ClusterBootstrap(group_ids, seed)
        self._resampled = {name: np.sqrt(self._bootstrap.resample_mean(values**2)) for name, values in errors.items()}

    def compute_interval(self, name: str) -> tuple[float, float]:
        """Compute the 95 % confidence interval of one RMSE, which is symmetric on a logarithmic scale."""
        log_error = self._bootstrap.compute_standard_error(np.log(self._resampled[name] + 1e-12))
        factor = float(np.exp(compute_t_interval(0, log_error, self._bootstrap.degrees_of_freedom)[1]))
        return self.rmse[name] / factor, self.rmse[name] * factor

    def compare_pairs(self, pairs: Sequence[tuple[str, str]] | None = None) -> pd.DataFrame:
        """Tabulate the RMSE of ``a`` minus that of ``b``, with Holm's correction over `pairs` (by default all)."""
        pairs = list(itertools.combinations(self.rmse, 2) if pairs is None else pairs)
        degrees_of_freedom = self._bootstrap.degrees_of_freedom
        differences = np.array([self.rmse[a] - self.rmse[b] for a, b in pairs])
        resampled_differences = (self._resampled[a] - self._resampled[b] for a, b in pairs)
        standard_errors = np.array([self._bootstrap.compute_standard_error(d) for d in resampled_differences])
        t_statistics = differences / (standard_errors + _MIN_STANDARD_ERROR * max(self.rmse.values()) + 1e-12)
        p_values = adjust_holm(compute_two_sided_p_value(t_statistics, degrees_of_freedom))
        lower, upper = compute_t_interval(differences, standard_errors, degrees_of_freedom)
        table = pd.DataFrame(pairs, columns=["a", "b"], dtype="str")
        return table.assign(difference=differences, ci_low=lower, ci_high=upper, p=p_values, real=p_values < ALPHA)
