"""The default model's linear member, which is hard to improve on when the rows are few and noisy."""

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.predict._algorithms.learners.members import TanhNetwork

PENALTIES = np.geomspace(0.3, 3000, 25)
#: Each degree of freedom counts this many times, since generalized cross-validation assumes independent rows.
_DEGREE_OF_FREEDOM_COST = 2


def fit_ridge_regression(Z: FloatArray, y: FloatArray) -> TanhNetwork:
    """Fit a centered target, with the penalty that minimizes the generalized cross-validation error."""
    means = Z.mean(axis=0)
    centered = Z - means
    eigenvalues, eigenvectors = np.linalg.eigh(centered.T @ centered)
    moments = y @ centered @ eigenvectors
    denominators = eigenvalues + PENALTIES[:, None]
    coefficients = moments / denominators
    squared_errors = y @ y - 2 * coefficients @ moments + coefficients**2 @ eigenvalues
    residual_counts = len(y) - 1 - _DEGREE_OF_FREEDOM_COST * (eigenvalues / denominators).sum(axis=1)
    slopes = eigenvectors @ coefficients[np.argmin(squared_errors / np.maximum(residual_counts, 1) ** 2)]
    return TanhNetwork.from_linear_model(slopes, float(-means @ slopes))
