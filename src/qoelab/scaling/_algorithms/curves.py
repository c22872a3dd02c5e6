"""Parametric scales: a function of the physical level instead of one free value for each level."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.deferred import special
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import Z_CRITICAL_VALUE
from qoelab.core.validation import resolve_choice
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.estimation import ScaleEstimate
from qoelab.scaling._options import Curve

type VectorFunction = Callable[[FloatArray], FloatArray]

#: The formula and the function of each built-in family. Every curve is shifted to be 0 at the first level.
CURVE_FAMILIES: dict[str, tuple[str, Callable[..., Any]]] = {
    "linear": ("a x", lambda x, a: a * x),
    "power": ("a (x - lowest)^p", lambda x, a, p: a * np.where(x > x[0], x - x[0], 1) ** p * (x > x[0])),
    "stevens": ("a x^p", lambda x, a, p: a * x**p),
    "log": ("a ln x", lambda x, a: a * np.log(x)),
    "exponential": ("a (1 - exp(-r u)), u from 0 to 1", lambda x, a, r: -a * np.expm1(-r * (x - x[0]) / np.ptp(x))),
}

#: The starting values that are tried for the shape parameter of a built-in family.
_INITIAL_SHAPES = (1.0, 0.3, 3.0, -1.0)
#: The parameters are not identified if their information, scaled to a unit diagonal, has a smaller eigenvalue.
_MIN_SCALED_EIGENVALUE = 1e-7
_RELATIVE_DIFFERENCE_STEP = 2e-5


@dataclass(frozen=True, eq=False)
class CurveFit:
    """The parameters of the fitted curves, their values at the levels, and the test against the free scale."""

    parameters: pd.DataFrame
    values: FloatArray
    test: dict[str, float]


@dataclass(frozen=True, eq=False)
class _DimensionCurve:
    """The parametrization of one dimension. A dimension that stays free has an empty `formula`."""

    formula: str
    parameter_names: list[str]
    compute_values: VectorFunction
    initial_parameters: FloatArray


class _CurveModel:
    """A map from the curve parameters of all dimensions, followed by any position bias, to the scale's parameters."""

    def __init__(self, estimate: ScaleEstimate, curves: Sequence[_DimensionCurve], position_bias: FloatArray) -> None:
        self.estimate = estimate
        self.curves = curves
        self.initial_parameters = np.concatenate([*(curve.initial_parameters for curve in curves), position_bias])
        self.whitening = np.linalg.inv(np.linalg.cholesky(estimate.pooled_fit.covariance))
        # A bias-reduced, posterior or group scale does not maximize the likelihood, so its curve cannot either.
        is_regularized = estimate.pooled_fit.is_bias_reduced or estimate.model.uses_posterior
        self.uses_likelihood = estimate.observer_covariance is None and not is_regularized
        self._split_indices = np.cumsum([len(curve.initial_parameters) for curve in curves])

    def compute_beta(self, parameters: FloatArray) -> FloatArray:
        *curve_parameters, position_bias = np.split(parameters, self._split_indices)
        scales = [curve.compute_values(part)[1:] for curve, part in zip(self.curves, curve_parameters, strict=True)]
        return np.concatenate([*scales, position_bias])

    def compute_residuals(self, parameters: FloatArray) -> FloatArray:
        beta = self.compute_beta(parameters)
        if self.uses_likelihood:
            return _compute_deviance_residuals(self.estimate.pooled_fit, beta)
        return self.whitening @ (self.estimate.beta - beta)

    def compute_whitened_jacobian(self, parameters: FloatArray) -> FloatArray:
        return self.whitening @ _compute_jacobian(self.compute_beta, parameters)

    def compute_information(self, parameters: FloatArray) -> FloatArray:
        if self.uses_likelihood:
            return -_compute_jacobian(self._compute_gradient, parameters)
        jacobian = self.compute_whitened_jacobian(parameters)
        return jacobian.T @ jacobian

    def _compute_gradient(self, parameters: FloatArray) -> FloatArray:
        fit = self.estimate.pooled_fit
        p_yes, p_no, slope = fit.compute_row_probabilities(self.compute_beta(parameters))
        score_residuals = slope * (fit.yes_counts / p_yes - (fit.trial_counts - fit.yes_counts) / p_no)
        gradient: FloatArray = score_residuals @ fit.design.matrix @ _compute_jacobian(self.compute_beta, parameters)
        return gradient


def fit_curves(
    estimate: ScaleEstimate, levels: Mapping[str, Sequence[object]], curves: Mapping[str, Curve | None]
) -> CurveFit:
    """Fit a curve to each dimension in `levels`. A dimension whose curve is None stays free.

    For one observer this maximizes the likelihood. A bias-reduced or a group scale is approximated by least squares,
    weighted by its precision.
    """
    level_counts = [len(dimension_levels) for dimension_levels in levels.values()]
    free_scales = np.split(estimate.values, np.cumsum(level_counts)[:-1])
    position_bias = estimate.beta[sum(level_counts) - len(level_counts) :]
    with np.errstate(all="ignore"):  # the optimizer may try parameters for which a curve is undefined
        dimension_curves = [
            _initialize_curve(dimension, dimension_levels, curves[dimension], free_scale)
            for (dimension, dimension_levels), free_scale in zip(levels.items(), free_scales, strict=True)
        ]
        model = _CurveModel(estimate, dimension_curves, position_bias)
        parameters, covariance, sum_of_squares = _minimize_residuals(model)
        if model.uses_likelihood:
            standard_error: FloatArray = np.sqrt(covariance.diagonal())
            half_width: FloatArray = Z_CRITICAL_VALUE * standard_error
            test = _test_likelihood_ratio(estimate.pooled_fit, sum_of_squares, len(parameters))
        else:
            jacobian = model.compute_whitened_jacobian(parameters)
            gain = covariance @ jacobian.T @ model.whitening  # the derivative of the parameters by the free scale
            standard_error, half_width = estimate.compute_errors(lambda matrix: np.sum(gain @ matrix * gain, axis=1))
            test = _test_lack_of_fit(estimate, sum_of_squares, len(parameters), model.whitening - jacobian @ gain)

    labels = [
        (dimension, curve.formula, name)
        for dimension, curve in zip(levels, dimension_curves, strict=True)
        for name in curve.parameter_names
    ]
    table = pd.DataFrame(labels, columns=["dimension", "curve", "parameter"])
    table["value"] = parameters[: len(table)]
    table["se"] = standard_error[: len(table)]
    table["ci_low"] = (parameters - half_width)[: len(table)]
    table["ci_high"] = (parameters + half_width)[: len(table)]
    values = estimate.model.expand_parameters(model.compute_beta(parameters))
    return CurveFit(table[table["curve"] != ""].reset_index(drop=True), values, test)


def _minimize_residuals(model: _CurveModel) -> tuple[FloatArray, FloatArray, float]:
    """Return the optimal parameters, their covariance and the residual sum of squares."""
    from scipy.optimize import least_squares

    solution = least_squares(
        model.compute_residuals,
        model.initial_parameters,
        x_scale="jac",
        ftol=1e-14,
        xtol=1e-12,
        gtol=1e-12,
        max_nfev=2000,
    )
    information = model.compute_information(solution.x)
    diagonal_roots = np.sqrt(information.diagonal())
    normalization = np.outer(diagonal_roots, diagonal_roots)
    scaled_information = (information + information.T) / (2 * normalization)
    is_identified = (
        solution.success
        and np.isfinite(scaled_information).all()
        and np.linalg.eigvalsh(scaled_information)[0] > _MIN_SCALED_EIGENVALUE
    )
    if not is_identified:
        raise InputError(
            t"{model.estimate.model.responses.source}: the trials do not determine the curve's parameters. Choose a "
            t"curve with fewer, such as {Option('curve', 'linear')}."
        )
    return solution.x, np.linalg.inv(scaled_information) / normalization, float(2 * solution.cost)


def _test_chi_square(statistic: float, degrees_of_freedom: int) -> dict[str, float]:
    statistic = max(statistic, 0)
    p_value = special.chdtrc(degrees_of_freedom, statistic) if degrees_of_freedom else np.nan
    return {"chi2": statistic, "df": degrees_of_freedom, "p": p_value}


def _test_likelihood_ratio(fit: BinomialFit, sum_of_squares: float, parameter_count: int) -> dict[str, float]:
    degrees_of_freedom = len(fit.beta) - parameter_count
    statistic = sum_of_squares - float(np.sum(_compute_deviance_residuals(fit, fit.beta) ** 2))
    deviance = fit.deviance + statistic
    aic = deviance + 2 * (fit.parameter_count - degrees_of_freedom)
    return _test_chi_square(statistic, degrees_of_freedom) | {"deviance": deviance, "aic": aic}


def _test_lack_of_fit(
    estimate: ScaleEstimate, sum_of_squares: float, parameter_count: int, residual_projection: FloatArray
) -> dict[str, float]:
    """Test the weighted residuals against the trials' sampling error, and against the differences between observers."""
    test = _test_chi_square(sum_of_squares, len(estimate.beta) - parameter_count)
    if test["df"] and estimate.observer_covariance is not None:
        residual_covariance = residual_projection @ estimate.observer_covariance @ residual_projection.T + 1e-12
        total_variance = np.trace(residual_covariance)
        # Observers differ in few directions, so use Satterthwaite's effective degrees of freedom.
        effective_df = total_variance**2 / np.sum(residual_covariance**2)
        f_statistic = sum_of_squares / total_variance
        test["p"] = max(test["p"], special.fdtrc(effective_df, effective_df * estimate.degrees_of_freedom, f_statistic))
    return test


def _compute_deviance_residuals(fit: BinomialFit, beta: FloatArray) -> FloatArray:
    """Compute each row's deviance residual at `beta`. All are NaN if `beta` is not finite."""
    if not np.isfinite(beta).all():
        return np.full(len(fit.trial_counts), np.nan)
    p_yes, p_no, _ = fit.compute_row_probabilities(beta)
    yes_fraction = fit.yes_counts / np.maximum(fit.trial_counts, 1)
    yes_deviance = special.xlogy(fit.yes_counts, yes_fraction / p_yes)
    no_deviance = special.xlogy(fit.trial_counts - fit.yes_counts, (1 - yes_fraction) / p_no)
    residuals: FloatArray = np.sign(yes_fraction - p_yes) * np.sqrt(np.maximum(2 * (yes_deviance + no_deviance), 0))
    return residuals


def _compute_jacobian(function: VectorFunction, point: FloatArray) -> FloatArray:
    """Differentiate `function` at `point` by central differences."""
    steps = np.diag(_RELATIVE_DIFFERENCE_STEP * np.where(point == 0, 1, np.abs(point)))
    return np.array([(function(point + step) - function(point - step)) / (2 * step.sum()) for step in steps]).T


def _initialize_curve(
    dimension: str, levels: Sequence[object], curve: Curve | None, free_scale: FloatArray
) -> _DimensionCurve:
    """Build the parametrization of one dimension, starting from the curve that is closest to `free_scale`."""
    from scipy.optimize import least_squares

    if curve is None:
        return _DimensionCurve("", [""] * (len(levels) - 1), lambda values: np.append(0.0, values), free_scale[1:])
    formula, function = _resolve_curve(curve)
    parameter_names, defaults = _inspect_parameters(function)
    if not 0 < len(parameter_names) < len(levels):
        raise InputError(
            t"{dimension} has {len(levels)} levels, which do not determine a curve with {len(parameter_names)} "
            t"parameters. Choose another curve, or name in {Option('curve')} only the dimensions that have one."
        )
    x = np.arange(1.0, len(levels) + 1) if isinstance(levels[0], str) else np.array(levels, dtype=float)

    def compute_values(parameters: FloatArray) -> FloatArray:
        values = np.asarray(function(x, *parameters), dtype=np.float64)
        return values - float(values[0])

    def compute_residuals(parameters: FloatArray) -> FloatArray:
        return compute_values(parameters) - free_scale

    def fit_amplitude(shape: float) -> FloatArray:
        parameters = np.array([1.0, shape][: len(parameter_names)])
        unit_values = compute_values(parameters)
        parameters[0] = unit_values @ free_scale / (unit_values @ unit_values)
        return parameters

    starting_points = [fit_amplitude(shape) for shape in _INITIAL_SHAPES] if isinstance(curve, str) else [defaults]
    solutions = [
        least_squares(compute_residuals, point, x_scale="jac", max_nfev=200)
        for point in starting_points
        if np.isfinite(compute_values(point)).all()
    ]
    if not solutions:
        raise InputError(
            t"The curve {formula} has no value at some level of {dimension} ({format_list(levels)}). Choose another, "
            t"such as {Option('curve', 'power')}."
        )
    best_solution = min(solutions, key=lambda solution: solution.cost)
    return _DimensionCurve(formula, parameter_names, compute_values, best_solution.x)


def _resolve_curve(curve: Curve) -> tuple[str, Callable[..., Any]]:
    if isinstance(curve, str):
        return CURVE_FAMILIES[resolve_choice(curve, CURVE_FAMILIES, "curve")]
    if not callable(curve):
        raise InputError(t"{Option('curve')} must be the name of a family or a function f(x, a, b), not {curve!r}.")
    return getattr(curve, "__name__", "function"), curve


def _inspect_parameters(function: Callable[..., Any]) -> tuple[list[str], FloatArray]:
    """Return the names of the positional parameters after x, and their defaults, or 1 where there is none."""
    all_parameters = list(inspect.signature(function).parameters.values())
    parameters = [parameter for parameter in all_parameters[1:] if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    defaults = [1.0 if parameter.default is parameter.empty else parameter.default for parameter in parameters]
    return [parameter.name for parameter in parameters], np.array(defaults, dtype=float)
