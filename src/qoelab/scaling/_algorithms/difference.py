"""The standard form of a difference scale, which runs from 0 to 1."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.scaling._algorithms.estimation import ScaleEstimate

#: A scale whose top value is closer to 0 cannot be standardized.
MIN_TOP_VALUE = 1e-6


@dataclass(frozen=True, eq=False)
class StandardScale:
    """A scale divided by its top value, and the decision noise `sigma` in that unit."""

    columns: dict[str, FloatArray]
    sigma: float
    sigma_standard_error: float
    sigma_bootstrap_sd: float | None


def standardize_scale(estimate: ScaleEstimate) -> StandardScale:
    """Divide a scale by its top value, with delta-method standard errors. All are NaN if that value is 0."""
    values = estimate.values
    top_value = values[-1] if abs(values[-1]) > MIN_TOP_VALUE else np.nan
    standard_values = values / top_value + 0.0  # turns -0.0 into 0.0
    identity = np.eye(len(values))
    jacobian = (identity - np.outer(standard_values, identity[-1])) / top_value
    expand = estimate.model.expand_covariance
    standard_error, _ = estimate.compute_errors(lambda matrix: np.sum(jacobian @ expand(matrix) * jacobian, axis=1))
    top_standard_error, _ = estimate.compute_errors(lambda matrix: expand(matrix)[-1, -1])
    columns = {"standard": standard_values, "standard_se": standard_error}

    sigma_bootstrap_sd = None
    if estimate.bootstrap_betas is not None:
        replicates = estimate.model.expand_parameters(estimate.bootstrap_betas)
        replicates = replicates[np.abs(replicates[:, -1]) > MIN_TOP_VALUE]
        columns["standard_bootstrap_sd"] = (replicates / replicates[:, -1:]).std(axis=0, ddof=1)
        sigma_bootstrap_sd = float((1 / replicates[:, -1]).std(ddof=1))
    return StandardScale(
        columns, float(1 / abs(top_value)), float(top_standard_error / top_value**2), sigma_bootstrap_sd
    )
