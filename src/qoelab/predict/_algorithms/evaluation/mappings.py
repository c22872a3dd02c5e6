"""Monotonic least-squares mappings from a metric to the rating scale, as in ITU-T P.1401."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import optimize, special
from qoelab.predict._options import MappingKind

PARAMETER_COUNTS: dict[MappingKind, int] = {"cubic": 4, "logistic": 4, "linear": 2, "none": 0}

#: The coefficients of increasing powers of u.
type _Cubic = tuple[float, float, float, float]

#: The inflection point is located on a grid that is refined this many times.
_REFINEMENT_COUNT = 4
_GRID_HALF_SIZE = 100
_SLOPE_TOLERANCE = 1e-9

_MAX_SEARCH_ROW_COUNT = 1500
#: In units of the metric's range.
_LOGISTIC_CENTER_BOUNDS = (-1, 2)
_LOGISTIC_WIDTH_BOUNDS = (1e-3, 10)
_INITIAL_LOGISTIC_WIDTHS = np.geomspace(1e-3, 1, 7)


@dataclass(frozen=True, eq=False)
class MappingCurve:
    """A function of ``u = (x - low) / (high - low)``."""

    kind: MappingKind
    low: float
    high: float
    direction: int  #: 1 if the target increases with the metric, else -1
    parameters: FloatArray  #: the coefficients of increasing powers of u; for the logistic, a, b, c and s

    def __call__(self, x: FloatArray) -> FloatArray:
        if self.kind == "none":
            return x
        u = (x - self.low) / (self.high - self.low)
        if self.kind == "logistic":
            return _evaluate_logistic(self.parameters, u, self.direction)
        return np.asarray(Polynomial(self.parameters)(u))


def fit_mapping(kind: MappingKind, x: FloatArray, y: FloatArray, direction: int) -> MappingCurve:
    """Fit the best curve of this `kind` that moves only in `direction` over the whole range of `x`."""
    u = (x - x.min()) / np.ptp(x)
    parameters: FloatArray
    match kind:
        case "cubic":
            parameters = direction * _fit_increasing_cubic(u, direction * y)
        case "logistic":
            parameters = _fit_logistic(u, y, direction)
        case "linear":
            parameters = np.polynomial.polynomial.polyfit(u, y, 1)
        case "none":
            parameters = np.zeros(0)
    return MappingCurve(kind, float(x.min()), float(x.max()), direction, parameters)


def _fit_increasing_cubic(u: FloatArray, y: FloatArray) -> FloatArray:
    """Solve the constrained problem exactly, by enumerating its active constraints.

    The slope of the best increasing cubic is positive throughout, or zero at one end or both, or zero at one interior
    point t, in which case the curve is ``a + k (u - t)^3``. Each case is a linear least-squares problem.
    """
    q, r = np.linalg.qr(np.vander(u, 4, increasing=True))
    projected = q.T @ y

    def fit_basis(*basis_cubics: _Cubic) -> FloatArray:
        basis = np.array([(1, 0, 0, 0), *basis_cubics], dtype=float).T
        return np.asarray(basis @ np.linalg.lstsq(r @ basis, projected, rcond=1e-13)[0])

    unconstrained = fit_basis((0, 1, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1))
    if _is_increasing(unconstrained):
        return unconstrained
    t = _find_inflection_point(r, projected)
    candidates = [
        fit_basis((0, 0, 1, 0), (0, 0, 0, 1)),  # zero slope at 0
        fit_basis((0, -2, 1, 0), (0, -3, 0, 1)),  # zero slope at 1
        fit_basis((0, 0, 3, -2)),  # zero slope at both ends
        fit_basis((0, 3 * t * t, -3 * t, 1)),  # zero slope at t
        fit_basis(),
    ]
    return min(filter(_is_increasing, candidates), key=lambda cubic: float(np.sum((r @ cubic - projected) ** 2)))


def _find_inflection_point(r: FloatArray, projected: FloatArray) -> float:
    """Find the t for which ``(u - t)^3`` correlates best with the target, given the QR factorization of the powers."""
    best = 0.5
    radius = 0.5
    for _ in range(_REFINEMENT_COUNT):
        grid = np.clip(best + np.linspace(-radius, radius, 2 * _GRID_HALF_SIZE + 1), 0, 1)
        # `r` is triangular, so omitting its first row removes the mean.
        curves = r[1:, 1:] @ np.stack([3 * grid * grid, -3 * grid, np.ones_like(grid)])
        best = float(grid[np.argmax(projected[1:] @ curves / np.linalg.norm(curves, axis=0))])
        radius /= _GRID_HALF_SIZE
    return best


def _is_increasing(coefficients: FloatArray) -> bool:
    """Test the slope of a cubic at both ends and at its extremum."""
    _, linear, quadratic, cubic = coefficients
    extremum = np.clip(-quadratic / (3 * cubic), 0, 1) if cubic else 0
    u = np.array([0, 1, extremum])
    slopes = linear + 2 * quadratic * u + 3 * cubic * u * u
    return bool(slopes.min() >= -_SLOPE_TOLERANCE * np.abs(coefficients[1:]).sum())


def _evaluate_logistic(parameters: FloatArray, u: FloatArray, direction: int) -> FloatArray:
    bottom, top, center, width = parameters
    return np.asarray(bottom + (top - bottom) * special.expit(direction * (u - center) / width))


def _fit_logistic(u: FloatArray, y: FloatArray, direction: int) -> FloatArray:
    """Fit from several starts within bounds, since the best curve is often a single tail or a step."""
    y_range = float(np.ptp(y))
    lower, upper = np.array(
        [(y.min() - y_range, y.max()), (y.min(), y.max() + y_range), _LOGISTIC_CENTER_BOUNDS, _LOGISTIC_WIDTH_BOUNDS]
    ).T
    rows = np.random.default_rng(0).permutation(len(u))[:_MAX_SEARCH_ROW_COUNT]
    centers = np.union1d(np.linspace(*_LOGISTIC_CENTER_BOUNDS, 31), np.quantile(u, np.linspace(0, 1, 200)))

    def refine_parameters(initial: FloatArray, u: FloatArray, y: FloatArray) -> tuple[float, FloatArray]:
        def compute_residuals(parameters: FloatArray) -> FloatArray:
            return (_evaluate_logistic(parameters, u, direction) - y) / y_range

        result = optimize.least_squares(
            compute_residuals,
            initial,
            bounds=(lower, upper),
            x_scale=[y_range, y_range, initial[3], initial[3]],
            max_nfev=100,
        )
        return float(result.cost), result.x

    fits = []
    for width in _INITIAL_LOGISTIC_WIDTHS:
        curves = special.expit(direction * (u[rows] - centers[:, None]) / width)
        bottom, top, index = _select_logistic_curve(curves, y[rows], lower, upper)
        initial = np.clip([bottom, top, centers[index], width], lower, upper)
        fits.append(refine_parameters(initial, u[rows], y[rows]))
    return refine_parameters(min(fits, key=lambda fit: fit[0])[1], u, y)[1]


def _select_logistic_curve(
    curves: FloatArray, y: FloatArray, lower: FloatArray, upper: FloatArray
) -> tuple[float, float, int]:
    """Regress `y` on each row of `curves`, and return the two asymptotes and the index of the best."""
    means = curves.mean(axis=1)
    slopes = (curves - means[:, None]) @ y / (len(y) * curves.var(axis=1) + 1e-12)
    bottoms = np.clip(y.mean() - slopes * means, lower[0], upper[0])
    tops = np.clip(bottoms + np.maximum(slopes, 0), lower[1], upper[1])
    fitted = bottoms[:, None] + (tops - bottoms)[:, None] * curves
    index = int(np.argmin(((fitted - y) ** 2).sum(axis=1)))
    return float(bottoms[index]), float(tops[index]), index
