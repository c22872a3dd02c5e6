"""Posterior summaries of the quantities that a fit reports."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, FloatArray
from qoelab.core.stats.posterior import summarize_draws
from qoelab.sem._algorithms.draws import Draws, find_varying_quantities
from qoelab.sem._algorithms.scores import compute_expected_answers
from qoelab.sem._algorithms.structure import (
    Structure,
    compute_standard_deviations,
    compute_total_effects,
    convert_to_correlation,
)
from qoelab.sem._algorithms.study import Covariate

#: A smaller variance component is zero apart from rounding, and is not reported.
_MIN_VARIANCE = 1e-12

#: The name of a column of a table, and the label that it has for each index of one axis of a matrix.
type _Axis = tuple[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class Quantities:
    """Named posterior quantities: `draws` has a column for each row of `names`."""

    names: pd.DataFrame
    draws: FloatArray

    @property
    def labels(self) -> list[str]:
        """One string for each quantity."""
        separator = " -> " if "from" in self.names else ", "
        return [separator.join(row) for row in self.names.to_numpy()]

    def to_table(self, mean_column: str = "std", chain_count: int | None = None) -> pd.DataFrame:
        """Tabulate the names and posterior summaries; with `chain_count`, also the convergence diagnostics."""
        table = pd.concat([self.names, summarize_draws(self.draws, mean_column)], axis=1)
        if chain_count is None:
            return table
        is_varying = find_varying_quantities(self.draws)
        exact_diagnostics = {"ess": float(len(self.draws)), "rhat": 1.0, "mcse": 0.0}
        table = table.assign(**exact_diagnostics)
        summary = summarize_draws(self.draws[:, is_varying], mean_column, chain_count)
        table.loc[is_varying, list(exact_diagnostics)] = summary[list(exact_diagnostics)].to_numpy()
        return table


def extract_loadings(draws: Draws) -> Quantities:
    """Extract the loadings on the constructs, standardised over all rows."""
    structure = draws.structure
    mask = structure.reported_loading_mask
    loadings = draws.standardise_loadings()
    return _select_cells(loadings, mask, ("item", structure.items), ("construct", structure.constructs))


def extract_paths(draws: Draws) -> Quantities:
    """Extract the paths, standardised within subject and condition."""
    return _select_effects(draws.structure, draws.standardise_effects(draws.paths), draws.structure.path_mask)


def extract_residual_correlations(draws: Draws) -> Quantities:
    """Extract the free correlations among the residuals of constructs and items."""
    structure = draws.structure
    names = (*structure.constructs, *structure.items)
    pairs = [(names[first], names[second]) for first, second in structure.residual_pairs]
    return Quantities(pd.DataFrame(pairs, columns=["a", "b"], dtype="str"), draws.compute_residual_correlations())


def summarize_construct_correlations(draws: Draws) -> pd.DataFrame:
    """Summarise the correlation of every pair of constructs, within subject and condition."""
    constructs = draws.structure.constructs
    mask = np.tri(len(constructs), k=-1, dtype=bool)
    correlations = convert_to_correlation(draws.within_covariance)
    return _select_cells(correlations, mask, ("b", constructs), ("a", constructs)).to_table()


def summarize_effects(draws: Draws) -> pd.DataFrame:
    """Summarise the direct, indirect and total effect of each cause on each construct that it reaches."""
    structure = draws.structure
    adjacency = structure.path_mask.astype(float)
    route_counts = np.round(compute_total_effects(adjacency) @ adjacency)
    direct_effects = draws.standardise_effects(draws.paths)
    total_effects = draws.standardise_effects(compute_total_effects(draws.paths) @ draws.paths)
    effects_by_kind = {
        "direct": _select_effects(structure, direct_effects, structure.path_mask),
        "indirect": _select_effects(structure, total_effects - direct_effects, route_counts > adjacency),
        "total": _select_effects(structure, total_effects, route_counts > 0),
    }
    tables = [
        Quantities(effects.names.assign(effect=kind), effects.draws).to_table()
        for kind, effects in effects_by_kind.items()
    ]
    return pd.concat(tables).sort_values(["from", "to"], kind="stable", ignore_index=True)


def summarize_simple_slopes(draws: Draws) -> pd.DataFrame:
    """Summarise each moderated path at the two values of its moderator, or at its mean and one SD either side."""
    structure = draws.structure
    study = draws.study
    paths = draws.standardise_effects(draws.paths)
    rows = []
    slopes = []
    for effect, index in np.argwhere(structure.path_mask[:, structure.latent_count :]).tolist():
        factors = study.covariates[index].factors
        if not factors or any(len(factor.levels) > 2 for factor in factors):
            continue
        cause_indices = [structure.latent_count + study.covariates.index(factor) for factor in factors]
        cause = structure.moderated_causes[index] if len(factors) == 1 else cause_indices[0]
        moderator_values = study.covariate_values[:, cause_indices[-1] - structure.latent_count]
        for value, label in _select_moderator_values(factors[-1], moderator_values):
            rows.append((_list_cause_names(structure)[cause], structure.constructs[effect], factors[-1].column, label))
            slope_change = paths[:, effect, structure.latent_count + index] * value / moderator_values.std()
            slopes.append(paths[:, effect, cause] + slope_change)
    names = pd.DataFrame(rows, columns=["from", "to", "moderator", "at"], dtype="str")
    return Quantities(names, np.reshape(slopes, (len(rows), len(draws))).T).to_table()


def _select_moderator_values(moderator: Covariate, standard_scores: FloatArray) -> list[tuple[float, str]]:
    """Select standard scores of `moderator`, each with its level or its value in the unit of the column."""
    values = np.unique(standard_scores)
    if len(values) > 2:
        values = standard_scores.mean() + standard_scores.std() * np.array([-1, 0, 1])
    labels = moderator.levels or [f"{round(moderator.mean + moderator.sd * value, 9):z.4g}" for value in values]
    return list(zip(values.tolist(), labels, strict=True))


def summarize_constructs(draws: Draws) -> pd.DataFrame:
    """Summarise each construct's reliability, AVE, and fractions of variance from causes, subjects and conditions."""
    structure = draws.structure
    total_variances = compute_standard_deviations(draws.total_covariance) ** 2
    within_variances = compute_standard_deviations(draws.within_covariance) ** 2
    variance_components = {
        "subjects": compute_standard_deviations(draws.subject_covariance) ** 2,
        "conditions": draws.study.condition_fractions @ draws.condition_means**2,
    }
    squared_loadings = draws.standardise_loadings() ** 2
    measures: dict[tuple[str, str], FloatArray] = {}
    for index, construct in enumerate(structure.constructs):
        if structure.indicator_mask[:, index].any():
            measures[construct, "reliability"] = _compute_omega(draws, index)
            measures[construct, "ave"] = squared_loadings[:, structure.indicator_mask[:, index], index].mean(axis=1)
        if structure.path_mask[index].any():
            measures[construct, "explained"] = 1 - 1 / within_variances[:, index]  # the residual variance is 1
        for component, variances in variance_components.items():
            if variances[:, index].max() > _MIN_VARIANCE:
                measures[construct, component] = variances[:, index] / total_variances[:, index]
    names = pd.DataFrame(list(measures), columns=["construct", "measure"])
    return Quantities(names, np.column_stack(list(measures.values()))).to_table("value")


def summarize_condition_means(draws: Draws) -> pd.DataFrame:
    """Summarise each construct's mean in each condition, in SDs over all rows. Without conditions it is empty."""
    constructs = draws.structure.constructs
    conditions = draws.study.conditions
    mask = np.full((len(conditions), len(constructs)), len(conditions) > 1)
    standard_means = draws.condition_means / compute_standard_deviations(draws.total_covariance)[:, None, :]
    return _select_cells(standard_means, mask, ("condition", conditions), ("construct", constructs)).to_table()


def summarize_expected_answers(draws: Draws) -> pd.DataFrame:
    """Summarise Tasaka's qoe, a new subject's expected answer to each item in each condition, beside the MOS."""
    study = draws.study
    contributions = draws.covariate_contributions
    deviations = contributions - (study.condition_fractions @ contributions)[:, None, :]
    between_covariance = deviations.mT @ (study.condition_fractions[:, None] * deviations)
    score_covariance = draws.within_covariance - between_covariance + draws.subject_covariance
    response_means = draws.loadings @ (draws.shifts + contributions).mT
    response_sds = draws.compute_response_sd(score_covariance)
    answers = np.transpose([item.decode_answers(codes) for item, codes in zip(study.items, study.answers, strict=True)])
    observed_means = pd.DataFrame(answers).groupby(study.condition_ids).mean()
    tables = []
    for index, item in enumerate(study.items):
        expected_answers = compute_expected_answers(
            item, draws.thresholds[:, index, None], response_means[:, index], response_sds[:, index, None]
        )
        names = pd.DataFrame({"item": item.name, "condition": study.conditions, "mos": observed_means[index]})
        tables.append(Quantities(names, expected_answers).to_table("qoe"))
    return pd.concat(tables, ignore_index=True)


def summarize_path_differences(draws_by_group: Mapping[str, Draws]) -> pd.DataFrame:
    """Summarise each standardised path in group ``a`` minus that in group ``b``, for every pair of groups."""
    draw_count = min(map(len, draws_by_group.values()))
    paths_by_group = {group: extract_paths(draws.thin_draws(draw_count)) for group, draws in draws_by_group.items()}
    tables = []
    for first_group, second_group in itertools.combinations(paths_by_group, 2):
        names = paths_by_group[first_group].names.assign(a=first_group, b=second_group)
        differences = paths_by_group[first_group].draws - paths_by_group[second_group].draws
        tables.append(Quantities(names, differences).to_table("difference"))
    return pd.concat(tables, ignore_index=True)


def _compute_omega(draws: Draws, construct_index: int) -> FloatArray:
    """Compute ordinal omega: the construct's fraction of the variance of its indicators' standardised sum."""
    item_mask = draws.structure.indicator_mask[:, construct_index]
    # The signs recode the reversed items.
    weights = np.sign(draws.loadings[:, item_mask, construct_index]) / draws.response_sd[:, item_mask]
    sum_loadings = np.einsum("dj,djk->dk", weights, draws.loadings[:, item_mask])
    common_variance = np.einsum("dk,dkm,dm->d", sum_loadings, draws.total_covariance, sum_loadings)
    error_variance = (weights**2).sum(axis=1)
    true_variance = sum_loadings[:, construct_index] ** 2 * draws.total_covariance[:, construct_index, construct_index]
    return np.asarray(true_variance / (common_variance + error_variance))


def _list_cause_names(structure: Structure) -> list[str]:
    error_factor_names = [""] * (structure.latent_count - structure.construct_count)
    return [*structure.constructs, *error_factor_names, *structure.covariates]


def _select_effects(structure: Structure, effects: FloatArray, mask: BoolArray) -> Quantities:
    return _select_cells(effects, mask, ("to", structure.constructs), ("from", _list_cause_names(structure)))


def _select_cells(matrices: FloatArray, mask: BoolArray, row_axis: _Axis, column_axis: _Axis) -> Quantities:
    """Select the cells that `mask` marks from a stack of `matrices`, in column-major order."""
    column_indices, row_indices = np.nonzero(mask.T)
    names = {
        heading: [labels[index] for index in indices.tolist()]
        for (heading, labels), indices in ((column_axis, column_indices), (row_axis, row_indices))
    }
    return Quantities(pd.DataFrame(names, dtype="str"), matrices[:, row_indices, column_indices])
