"""Fitting of one structural equation model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray
from qoelab.core.io.files import FilePath
from qoelab.core.result import Provenance
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.roles import is_role_disabled
from qoelab.core.validation import MAX_SEED
from qoelab.sem._algorithms import estimates
from qoelab.sem._algorithms.alignment import compute_reference_loadings
from qoelab.sem._algorithms.criteria import assess_fit, combine_criteria
from qoelab.sem._algorithms.definitions import summarize_definitions
from qoelab.sem._algorithms.diagnostics import collect_fit_warnings
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.fit_indices import FitIndices, compute_fit_indices, summarize_htmt
from qoelab.sem._algorithms.imputation import GroupModel
from qoelab.sem._algorithms.invariance import compute_invariance_tests
from qoelab.sem._algorithms.sampler import Posterior, sample_posterior
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Study
from qoelab.sem._api.arguments import record_provenance
from qoelab.sem._api.groups import compare_latent_means, select_shared_items
from qoelab.sem._model import Model
from qoelab.sem._options import AnswerOptions, Names, SamplerOptions
from qoelab.sem._readers.questionnaire import Questionnaire, open_answers, read_questionnaire, split_groups
from qoelab.sem._results import Fit

#: Tables without convergence diagnostics use fewer draws, and the costly expected answers fewer still.
_SUMMARY_DRAW_COUNT = 4000
_EXPECTED_ANSWER_DRAW_COUNT = 1000


def fit(
    answers: TableSource,
    *,
    model: FilePath,
    structure: str | None = None,
    subject: str | None = None,
    condition: str | None = None,
    group: str | None = None,
    partial: Names | None = None,
    labels: Labels | None = None,
    continuous: Names | None = None,
    scale: tuple[float, float] | None = None,
    chains: int = SamplerOptions.chains,
    draws: int | None = None,
    seed: int = SamplerOptions.seed,
    jobs: int | None = None,
) -> Fit:
    """Fit a Bayesian structural equation model to ordinal answers.

    Parameters
    ----------
    answers : path, DataFrame or Table
        A row for each completed questionnaire. Every answer is used, even in an incomplete row.
    model : path or str
        A file in lavaan syntax, or the syntax itself.
    structure : str, optional
        A structure that replaces the model's paths: one of Tasaka's ``3C-SEM``, ``Ex.f3``, ``Ex.f3(f1->f2)``,
        ``Ex.f3(f2->f1)``, ``Ex.f1(f2->f3)`` and ``Ex.f2(f1->f3)``, or ``CFA``, ``3F-CFA`` or ``1F-CFA``.
    subject, condition : str, optional
        Column names, or ``"none"``. By default each is inferred from the header. A subject who repeats has a random
        effect on every construct, and each condition shifts the constructs.
    group : str, optional
        A column of groups. They are fitted separately, to compare their paths and test measurement invariance, and
        jointly with equal loadings and thresholds, to compare their latent means.
    partial : list of str, optional
        Items whose loadings and thresholds may differ between the groups in the joint model (partial invariance).
    labels : list or dict, optional
        The text answers from low to high, or the value of each.
    continuous : list of str, optional
        Items to treat as continuous although they have 11 steps or fewer.
    scale : tuple of float, optional
        The lowest and highest valid answer to any indicator that is not in `continuous`. It replaces the detection of
        missing-value codes.
    chains : int, default 4
        The number of Markov chains.
    draws : int, optional
        The number of draws per chain. By default sampling continues until R-hat is below 1.01 and the effective sample
        size above 400.
    seed : int, default 0
        The random seed.
    jobs : int, optional
        The number of workers; all cores by default. The result does not depend on it.

    Returns
    -------
    Fit

    Examples
    --------
    >>> from qoelab import sem
    >>> result = sem.fit("examples/simulated_answers.csv", model="examples/questionnaire.lav", chains=2, draws=100)
    >>> result.paths[["from", "to"]].to_numpy().tolist()
    [['Video', 'Experience'], ['Haptics', 'Experience']]
    >>> bool((result.paths["ci_low"] > 0).all())
    True
    """
    answer_options = AnswerOptions(
        subject=subject, condition=condition, labels=labels, continuous=continuous, scale=scale
    )
    sampler_options = SamplerOptions(chains=chains, draws=draws, seed=seed, jobs=jobs)
    table = open_answers(answers)
    group_column = None if group is None or is_role_disabled(group) else table.resolve_column(group)
    data = read_questionnaire(table, model, answer_options, structure, group_column, keep_definitions=True)
    shared_mask = select_shared_items(data, partial)
    arguments: dict[str, object] = {"model": model, "structure": structure, "group": group, "partial": partial}
    origin = record_provenance("fit", table.source, data.paths, arguments, answer_options, sampler_options)
    return _fit_questionnaire(data, shared_mask, sampler_options, origin)


def _fit_questionnaire(data: Questionnaire, shared_mask: BoolArray, options: SamplerOptions, origin: Provenance) -> Fit:
    notes = list(data.notes)
    posteriors = _sample_groups(data.structure, split_groups(data, notes), options)
    assessments = {}
    tables_by_group = {}
    for group, posterior in posteriors.items():
        assessments[group] = assess_fit(posterior.snapshots, options.seed, options.jobs)
        tables_by_group[group] = _summarize_posterior(posterior)
        context = f"{data.group} = {group}" if data.group else None
        loadings = tables_by_group[group]["loadings"]
        notes += collect_fit_warnings(posterior.snapshots, loadings, assessments[group].criteria, context)
    draws_by_group = {group: posterior.draws.thin_draws(_SUMMARY_DRAW_COUNT) for group, posterior in posteriors.items()}
    means = compare_latent_means(draws_by_group, shared_mask, options, notes) if data.group else None
    return Fit(
        **_concatenate_groups(tables_by_group) if data.group else tables_by_group[""],
        criteria=combine_criteria([assessment.criteria for assessment in assessments.values()]),
        fit_indices=_compute_worst_fit_indices(posteriors, options.seed),
        invariance=compute_invariance_tests(list(draws_by_group.values())) if data.group else None,
        differences=estimates.summarize_path_differences(draws_by_group) if data.group else None,
        means=means,
        partial=tuple(np.array(data.structure.items)[~shared_mask & ~data.structure.outcome_mask].tolist()),
        prediction_model=None if data.structure.moderations else _build_model(data, draws_by_group),
        data=data,
        posteriors=posteriors,
        assessments=assessments,
        notes=tuple(notes),
        origin=origin,
    )


def _sample_groups(structure: Structure, studies: Mapping[str, Study], options: SamplerOptions) -> dict[str, Posterior]:
    """Sample each group with its own seed, and with the signs of the first group's latent variables."""
    posteriors: dict[str, Posterior] = {}
    reference_loadings = None
    for index, (group, study) in enumerate(studies.items()):
        group_options = replace(options, seed=(options.seed + index) % (MAX_SEED + 1))
        posteriors[group] = sample_posterior(structure, study, group_options, reference_loadings)
        if reference_loadings is None:
            reference_loadings = compute_reference_loadings(posteriors[group].draws)
    return posteriors


def _compute_worst_fit_indices(posteriors: Mapping[str, Posterior], seed: int) -> FitIndices:
    group_indices = [compute_fit_indices(posterior.snapshots, seed) for posterior in posteriors.values()]
    return FitIndices(
        cfi=float(np.min([indices.cfi for indices in group_indices])),
        rmsea=float(np.max([indices.rmsea for indices in group_indices])),
    )


def _summarize_posterior(posterior: Posterior) -> dict[str, pd.DataFrame]:
    """Build the tables of `Fit` for one group."""
    draws = posterior.draws
    chain_count = posterior.chain_count
    thinned_draws = draws.thin_draws(_SUMMARY_DRAW_COUNT)
    return {
        "loadings": estimates.extract_loadings(draws).to_table(chain_count=chain_count),
        "paths": estimates.extract_paths(draws).to_table(chain_count=chain_count),
        "residual_correlations": estimates.extract_residual_correlations(draws).to_table(chain_count=chain_count),
        "correlations": estimates.summarize_construct_correlations(thinned_draws),
        "effects": estimates.summarize_effects(thinned_draws),
        "slopes": estimates.summarize_simple_slopes(thinned_draws),
        "defined": summarize_definitions(thinned_draws),
        "htmt": summarize_htmt(thinned_draws),
        "constructs": estimates.summarize_constructs(thinned_draws),
        "shifts": estimates.summarize_condition_means(thinned_draws),
        "qoe": estimates.summarize_expected_answers(thinned_draws.thin_draws(_EXPECTED_ANSWER_DRAW_COUNT)),
    }


def _concatenate_groups(tables_by_group: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Concatenate the groups' tables of each name, with a first column ``group``."""
    combined_tables = {}
    for name in next(iter(tables_by_group.values())):
        table = pd.concat({group: tables[name] for group, tables in tables_by_group.items()}, names=["group"])
        combined_tables[name] = table.reset_index("group").reset_index(drop=True)
    return combined_tables


def _build_model(data: Questionnaire, draws_by_group: Mapping[str, Draws]) -> Model:
    return Model(
        items=data.study.items,
        constructs=data.structure.constructs,
        covariates=data.study.covariates,
        condition=data.condition,
        group=data.group,
        groups=tuple(GroupModel.from_draws(group, draws) for group, draws in draws_by_group.items()),
        inputs=data.paths,
    )
