"""The distance prior of pwcmp (Perez-Ortiz and Mantiuk, 2017), which that package calls ``gaussian``.

Each compared pair spreads one unit of mass over the distances of all compared pairs, in proportion to the likelihood of
its own counts at each. The prior of a distance is the mass that it receives.
"""

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.deferred import sparse, special

#: pwcmp adds this to the mass of each distance.
_MASS_OFFSET = 0.1
_GRADIENT_TOLERANCE = 1e-7
_MAX_ITERATION_COUNT = 5000


def maximize_with_distance_prior(
    item_pairs: IntArray, first_chosen: FloatArray, weights: FloatArray, is_origin: BoolArray
) -> FloatArray:
    """Compute the posterior mode of the values that are not the origin, in units of the decision noise."""
    from scipy.optimize import minimize

    item_count = len(is_origin)
    winners, losers = np.vstack([item_pairs, item_pairs[:, ::-1]]).T
    outcome_weights = np.concatenate([weights * first_chosen, weights * (1 - first_chosen)])
    win_matrix = sparse.coo_array((outcome_weights, (winners, losers)), (item_count, item_count)).toarray()
    # As in pwcmp, each pair enters in both orders, and an item that was compared with itself enters once.
    first, second = np.nonzero(win_matrix + win_matrix.T)
    counts = np.column_stack([win_matrix[first, second], win_matrix[second, first]])
    count_patterns, pattern_frequencies = np.unique(_shift_unanimous_counts(counts), axis=0, return_counts=True)

    def compute_loss_and_gradient(beta: FloatArray) -> tuple[float, FloatArray]:
        values = np.zeros(item_count)
        values[~is_origin] = beta
        log_probabilities, log_slopes = compute_log_probit(values[first] - values[second])
        shares = special.softmax(count_patterns @ log_probabilities.T, axis=1)
        masses = pattern_frequencies @ shares + _MASS_OFFSET
        loss = -np.sum(counts * log_probabilities) - np.log(masses).sum()
        share_gradient = pattern_frequencies[:, None] * shares * (1 / masses - (shares @ (1 / masses))[:, None])
        distance_gradient = -np.sum((counts + share_gradient.T @ count_patterns) * log_slopes, axis=1)
        gradient = np.bincount(first, distance_gradient, item_count) - np.bincount(
            second, distance_gradient, item_count
        )
        return float(loss), gradient[~is_origin]

    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(item_count - 1),
        method="L-BFGS-B",
        jac=True,
        options={"gtol": _GRADIENT_TOLERANCE, "ftol": 0, "maxiter": _MAX_ITERATION_COUNT},
    )
    return np.asarray(solution.x, dtype=np.float64)


def compute_log_probit(distances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Compute the log-probabilities of a win and of a loss as two columns, and their derivatives by `distances`."""
    log_probabilities = special.log_ndtr(np.column_stack([distances, -distances]))
    log_density = -(distances**2 + np.log(2 * np.pi)) / 2
    return log_probabilities, np.exp(log_density[:, None] - log_probabilities) * [1, -1]


def _shift_unanimous_counts(counts: FloatArray) -> FloatArray:
    """Move one response of each unanimous pair to the other side, so that its likelihood has a maximum."""
    is_zero = counts == 0
    shifted_counts: FloatArray = counts + is_zero - is_zero[:, ::-1]
    return shifted_counts
