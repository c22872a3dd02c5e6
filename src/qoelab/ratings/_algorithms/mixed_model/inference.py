"""F tests and marginal means of a factorial mixed model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import linalg, special
from qoelab.ratings._algorithms.groups import find_representatives
from qoelab.ratings._algorithms.mixed_model.design import FixedDesign, RandomTerm, Term, build_indicator_matrix
from qoelab.ratings._algorithms.mixed_model.equations import build_equations
from qoelab.ratings._algorithms.mixed_model.reml import MixedModelFit, fit_mixed_model

#: Relative singular values below these count as 0: among the other terms, and in what those leave of a term.
_SPAN_TOLERANCE = 1e-9
_CONTRAST_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class LinearEstimates:
    """Combinations of the fixed effects, in the units of the votes."""

    values: FloatArray
    standard_errors: FloatArray
    degrees_of_freedom: FloatArray


@dataclass(frozen=True, eq=False)
class TermAnalysis:
    """The F test of one term, which is NaN if the term is confounded with the others."""

    term: Term
    f_statistic: float
    numerator_degrees: int
    denominator_degrees: float
    p_value: float
    #: For each level, the combination of the coefficients that gives its marginal mean, or its slope if the term has
    #: a covariate.
    weights: FloatArray
    is_estimable: bool  #: whether all differences between levels are separable from the other terms

    @property
    def partial_eta_squared(self) -> float:
        """The share that the term explains of its own and its error's sum of squares, as implied by F."""
        explained = self.f_statistic * self.numerator_degrees
        return explained / (explained + self.denominator_degrees)


@dataclass(frozen=True, eq=False)
class FactorialAnalysis:
    """The analysis of every term but the intercept, and the variance of each random term and of the residual."""

    terms: list[TermAnalysis]
    variances: dict[str, float]
    fit: MixedModelFit  #: to the standardized votes
    vote_mean: float
    vote_sd: float
    is_exact: bool

    def estimate_combinations(self, weights: FloatArray) -> LinearEstimates:
        """Estimate the combination in each row of `weights`. A mean lacks `vote_mean`."""
        variances = np.sum(weights @ self.fit.covariance * weights, axis=1)
        return LinearEstimates(
            values=self.vote_sd * weights @ self.fit.coefficients,
            standard_errors=self.vote_sd * np.sqrt(variances),
            degrees_of_freedom=self.fit.compute_row_degrees(weights),
        )


def analyze_factors(
    values: FloatArray, design: FixedDesign, group_ids: Mapping[str, IntArray], random_terms: Sequence[RandomTerm]
) -> FactorialAnalysis:
    """Fit the votes `values` with `random_terms` of the groupings `group_ids`, and apply type II tests."""
    vote_mean = float(values.mean())
    vote_sd = float(values.std())
    equations = build_equations(design.build_matrix(), group_ids, random_terms)
    fit = fit_mixed_model((values - vote_mean) / vote_sd, equations)

    # The whitened coefficients are uncorrelated with unit variance, so an adjustment is an orthogonal projection.
    whitening = np.linalg.cholesky(np.linalg.inv(fit.covariance)).T
    cell_coordinates = whitening @ np.linalg.solve(design.basis.T @ design.basis, design.basis.T)
    spans = {term: cell_coordinates @ design.build_term_columns(term) for term in design.term_levels}
    analyses = [_analyze_term(term, design, fit, spans, whitening) for term in spans if term]
    sources = [*(term.name for term in random_terms), "residual"]
    variances = dict(zip(sources, (vote_sd**2 * fit.variances).tolist(), strict=True))
    return FactorialAnalysis(analyses, variances, fit, vote_mean, vote_sd, equations.is_exact)


def _analyze_term(
    term: Term, design: FixedDesign, fit: MixedModelFit, spans: Mapping[Term, FloatArray], whitening: FloatArray
) -> TermAnalysis:
    adjusted_span, directions = _adjust_span(spans, term)
    covariates = design.get_covariates(term)
    grid = design.build_reference_grid(covariates)
    grid_levels = design.term_levels[term][find_representatives(design.factor_cell_ids)]
    weights = build_indicator_matrix(grid_levels).T @ grid / np.bincount(grid_levels)[:, None]

    has_one_factor = len(term) - len(covariates) == 1
    is_estimable = not has_one_factor or len(directions) == len(weights) - 1
    if has_one_factor and is_estimable and not design.is_complete:
        # The levels have different cells, so their equally weighted means would include other factors' effects.
        weights = grid.mean(axis=0) + np.linalg.pinv(adjusted_span, _CONTRAST_TOLERANCE) @ whitening
    f_statistic, denominator_degrees, p_value = _run_f_test(fit, directions @ whitening)
    return TermAnalysis(term, f_statistic, len(directions), denominator_degrees, p_value, weights, is_estimable)


def _adjust_span(spans: Mapping[Term, FloatArray], term: Term) -> tuple[FloatArray, FloatArray]:
    """Project all terms that do not contain `term` out of its span. Return the rest, and orthonormal rows for it."""
    other_spans = [span for other_term, span in spans.items() if not set(term) <= set(other_term)]
    other_basis = linalg.orth(np.hstack(other_spans), _SPAN_TOLERANCE)
    adjusted_span = spans[term] - other_basis @ (other_basis.T @ spans[term])
    directions, singular_values, _ = np.linalg.svd(adjusted_span, full_matrices=False)
    is_nonzero = singular_values > _CONTRAST_TOLERANCE * np.linalg.norm(spans[term])
    return adjusted_span, directions[:, is_nonzero].T


def _run_f_test(fit: MixedModelFit, contrasts: FloatArray) -> tuple[float, float, float]:
    """Return F, its denominator degrees of freedom and p, for `contrasts` that are uncorrelated with unit variance."""
    if not len(contrasts):
        return np.nan, np.nan, np.nan
    f_statistic = float(np.mean((contrasts @ fit.coefficients) ** 2))
    denominator_degrees = fit.compute_degrees_of_freedom(contrasts)
    return f_statistic, denominator_degrees, float(special.fdtrc(len(contrasts), denominator_degrees, f_statistic))
