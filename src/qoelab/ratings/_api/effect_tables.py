"""The tables of a fitted mixed model, with the levels and the units of the user's columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.messages import Option
from qoelab.core.stats.inference import ALPHA, compute_t_critical_value
from qoelab.core.tables.scales import Scale
from qoelab.core.tables.table import Table
from qoelab.ratings._algorithms.estimates import compute_confidence_bounds
from qoelab.ratings._algorithms.groups import find_representatives
from qoelab.ratings._algorithms.mixed_model.contrasts import compare_levels
from qoelab.ratings._algorithms.mixed_model.design import FixedDesign, Term
from qoelab.ratings._algorithms.mixed_model.inference import FactorialAnalysis, TermAnalysis
from qoelab.ratings._options import Adjustment
from qoelab.ratings._readers.factors import MAX_LEVEL_COUNT, Covariate, Factor
from qoelab.ratings._results import TermMeans

_CONTRAST_COLUMNS = (
    *("effect", "within", "a", "b", "difference", "se", "df", "t"),
    *("ci_low", "ci_high", "p_single", "p", "differ", "d"),
)
_SLOPE_COLUMNS = ("effect", "level", "slope", "ci_low", "ci_high", "se", "df")


@dataclass(frozen=True)
class ContrastRequest:
    """The factors whose combinations are compared, and those within whose levels that is done."""

    compared: Term
    within: Term

    @property
    def name(self) -> str:
        """The request in the notation of the option."""
        return "|".join(filter(None, (":".join(self.compared), ":".join(self.within))))


def parse_contrast(table: Table, text: str, factors: Sequence[str], max_order: int) -> ContrastRequest:
    """Parse an entry of `contrasts`, such as ``codec`` or ``codec|delay``."""
    if table.find_column(text) in factors:
        return ContrastRequest((table.resolve_column(text),), ())
    compared, within = (
        tuple(table.resolve_column(name.strip()) for name in part.split(":") if name.strip())
        for part in text.partition("|")[::2]
    )
    columns = [*compared, *within]
    if not compared or len(set(columns)) < len(columns) or not set(columns) <= set(factors):
        raise InputError(
            t"{Option('contrasts', text)} must name distinct columns of {Option('factors')}, which are "
            t"{format_list(factors) or 'none'}."
        )
    if len(columns) > max_order:
        raise InputError(t"{Option('contrasts', text)} needs {Option('interactions', len(columns))}. Set that.")
    return ContrastRequest(compared, within)


@dataclass(frozen=True, eq=False)
class EffectTables:
    """Builds the tables of `Effects` from one analysis."""

    analysis: FactorialAnalysis
    design: FixedDesign
    factors: Mapping[str, Factor]
    covariates: Mapping[str, Covariate]
    scale: Scale

    def build_tests(self) -> pd.DataFrame:
        """Build a row per term with its F test and its effect size."""
        terms = self.analysis.terms
        return pd.DataFrame(
            {
                "effect": [":".join(term.term) for term in terms],
                "f": [term.f_statistic for term in terms],
                "df": [term.numerator_degrees for term in terms],
                "df_error": [term.denominator_degrees for term in terms],
                "p": [term.p_value for term in terms],
                "partial_eta_squared": [term.partial_eta_squared for term in terms],
            }
        )

    def build_variances(self) -> pd.DataFrame:
        """Build a row per random term. The SD of a slope is per unit of its covariate."""
        sources = list(self.analysis.variances)
        variances = np.array(list(self.analysis.variances.values()))
        units = [self._compute_unit((source.partition(":")[2],)) for source in sources]
        return pd.DataFrame({"source": sources, "sd": np.sqrt(variances) / units, "share": variances / variances.sum()})

    def build_means(self) -> list[TermMeans]:
        """Build the marginal means of each term without covariates."""
        term_means = []
        for term in self.analysis.terms:
            if not self.design.get_covariates(term.term):
                estimates = self._build_estimates(term.weights, "mean", self.analysis.vote_mean, self.scale)
                term_means.append(TermMeans(self._name_levels(term.term), estimates))
        return term_means

    def build_slopes(self) -> pd.DataFrame:
        """Build the slope of each term with covariates, at each level of its factors."""
        tables = []
        for term in self.analysis.terms:
            if self.design.get_covariates(term.term):
                weights = term.weights / self._compute_unit(term.term)
                estimates = self._build_estimates(weights, "slope", 0, (-np.inf, np.inf))
                tables.append(
                    estimates.assign(effect=":".join(term.term), level=_join_levels(self._name_levels(term.term)))
                )
        return _concatenate_tables(tables, _SLOPE_COLUMNS)

    def build_contrasts(self, requests: Sequence[ContrastRequest], adjustment: Adjustment) -> pd.DataFrame:
        """Build the differences between marginal means, with `d` relative to the SD of all random terms together."""
        total_sd = math.sqrt(sum(self.analysis.variances.values()))
        tables = []
        for request in requests:
            term = next(term for term in self.analysis.terms if set(term.term) == {*request.compared, *request.within})
            table = self._compare_levels(term, request, adjustment)
            tables.append(table.assign(effect=request.name, d=table["difference"] / total_sd))
        return _concatenate_tables(tables, _CONTRAST_COLUMNS)

    def build_slope_contrasts(self, requests: Sequence[ContrastRequest], adjustment: Adjustment) -> pd.DataFrame:
        """Build the differences between slopes, for each covariate that interacts with the requested factors."""
        tables = []
        for request in requests:
            for term in self.analysis.terms:
                covariates = self.design.get_covariates(term.term)
                if covariates and set(term.term) == {*request.compared, *request.within, *covariates}:
                    name = ContrastRequest((*request.compared, *covariates), request.within).name
                    tables.append(self._compare_levels(term, request, adjustment).assign(effect=name))
        return _concatenate_tables(tables, _CONTRAST_COLUMNS[:-1])

    def _compute_unit(self, term: Term) -> float:
        """Compute the size, in the user's units, of one standardized unit of the covariates in `term`."""
        return math.prod(self.covariates[name].sd for name in term if name in self.covariates)

    def _name_levels(self, term: Term) -> pd.DataFrame:
        """Build a row per level of `term`, and a column per factor."""
        level_cells = find_representatives(self.design.term_levels[term])
        level_votes = find_representatives(self.design.cell_ids)[level_cells]
        factors = {name: self.factors[name] for name in term if name in self.factors}
        levels = {
            name: [factor.level_names[level] for level in factor.level_ids[level_votes]]
            for name, factor in factors.items()
        }
        return pd.DataFrame(levels, index=range(len(level_cells)))

    def _build_estimates(self, weights: FloatArray, name: str, origin: float, limits: Scale) -> pd.DataFrame:
        estimates = self.analysis.estimate_combinations(weights)
        values = origin + estimates.values
        half_widths = estimates.standard_errors * compute_t_critical_value(estimates.degrees_of_freedom)
        lower_bounds, upper_bounds = compute_confidence_bounds(values, half_widths, limits)
        return pd.DataFrame(
            {
                name: values,
                "ci_low": lower_bounds,
                "ci_high": upper_bounds,
                "se": estimates.standard_errors,
                "df": estimates.degrees_of_freedom,
            }
        )

    def _compare_levels(self, term: TermAnalysis, request: ContrastRequest, adjustment: Adjustment) -> pd.DataFrame:
        """Compare the levels of `term`, with one family for each level of the factors `request.within`."""
        if not term.is_estimable:
            raise InputError(
                t"The design confounds {request.name} with the other effects, so its levels cannot be compared. Remove "
                t"it from {Option('contrasts')}, or name fewer {Option('factors')}."
            )
        levels = self._name_levels(term.term)
        names = np.array(_join_levels(levels[list(request.compared)]), dtype=object)
        family_names = pd.Series(_join_levels(levels[list(request.within)]))
        weights = term.weights / self._compute_unit(term.term)
        tables = []
        for family_name in family_names.unique():
            indices = np.flatnonzero(family_names == family_name)
            if len(indices) > MAX_LEVEL_COUNT:
                raise InputError(
                    t"{Option('contrasts', request.name)} compares {len(indices):,} levels, and the limit is "
                    t"{MAX_LEVEL_COUNT}. Compare one factor within the levels of another."
                )
            family = compare_levels(self.analysis, weights[indices], adjustment)
            differences = family.differences
            columns = {
                "within": family_name,
                "a": names[indices[family.first_indices]],
                "b": names[indices[family.second_indices]],
                "difference": differences.values,
                "se": differences.standard_errors,
                "df": differences.degrees_of_freedom,
                "t": differences.values / differences.standard_errors,
                "ci_low": differences.values - family.half_widths,
                "ci_high": differences.values + family.half_widths,
                "p_single": family.p_values,
                "p": family.adjusted_p_values,
                "differ": family.adjusted_p_values < ALPHA,
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables)


def _join_levels(levels: pd.DataFrame) -> list[str]:
    return [":".join(row) for row in levels.to_numpy()]


def _concatenate_tables(tables: list[pd.DataFrame], columns: Sequence[str]) -> pd.DataFrame:
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return table.reindex(columns=list(columns))
