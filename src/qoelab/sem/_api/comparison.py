"""Comparison of several structures on the same answers."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from qoelab.core.errors import InputError
from qoelab.core.identifiers import parse_name_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.read import TableSource
from qoelab.core.tables.table import Table
from qoelab.core.validation import resolve_choice
from qoelab.sem._algorithms.criteria import Assessment, assess_fit, count_assessed_draws
from qoelab.sem._algorithms.diagnostics import check_convergence, check_loo_reliability
from qoelab.sem._algorithms.named_structures import STRUCTURE_NAMES, TASAKA_CONSTRUCT_COUNT, TASAKA_PATHS
from qoelab.sem._algorithms.ranking import find_equivalence_classes, rank_models
from qoelab.sem._algorithms.sampler import DEFAULT_RULE, Convergence, StoppingRule, sample_posterior
from qoelab.sem._api.arguments import record_provenance
from qoelab.sem._options import AnswerOptions, Names, SamplerOptions
from qoelab.sem._readers.questionnaire import Questionnaire, open_answers, read_questionnaire
from qoelab.sem._readers.syntax import is_model_text
from qoelab.sem._results import Comparison

#: A comparison reports only criteria. On a large table they use so few draws that their number, and not the length of
#: the chains, determines the Monte Carlo error. The chains then need only supply that many independent draws.
_MAX_LARGE_TABLE_DRAW_COUNT = 200
_LARGE_TABLE_RULE = StoppingRule(warm_up_sweep_count=70, initial_sweep_count=250, max_rhat=1.03, min_ess=250)


def compare(
    answers: TableSource,
    *,
    model: FilePath | Iterable[FilePath],
    structures: Names | None = None,
    subject: str | None = None,
    condition: str | None = None,
    labels: Labels | None = None,
    continuous: Names | None = None,
    scale: tuple[float, float] | None = None,
    chains: int = SamplerOptions.chains,
    draws: int | None = None,
    seed: int = SamplerOptions.seed,
    jobs: int | None = None,
) -> Comparison:
    """Fit several structures to the same items, and rank them by the leave-one-out criterion.

    Parameters
    ----------
    answers : path, DataFrame or Table
        As in `fit`.
    model : path or str, or a list of them
        Files in lavaan syntax, or the syntax itself.
    structures : list of str, optional
        Named structures, as in `fit`, on the constructs of the first model. For a single model the default is Tasaka's
        six and ``1F-CFA`` if it has three constructs, and otherwise ``CFA`` and ``1F-CFA``.
    subject, condition, labels, continuous, scale, chains, draws, seed, jobs
        As in `fit`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from qoelab import sem
    >>> result = sem.compare(
    ...     "examples/simulated_answers.csv",
    ...     model="examples/questionnaire.lav",
    ...     structures=["3C-SEM", "1F-CFA"],
    ...     chains=1,
    ...     draws=100,
    ... )
    >>> result.models[["model", "verdict"]].to_numpy().tolist()
    [['3C-SEM', 'best'], ['1F-CFA', 'worse']]
    """
    answer_options = AnswerOptions(
        subject=subject, condition=condition, labels=labels, continuous=continuous, scale=scale
    )
    sampler_options = SamplerOptions(chains=chains, draws=draws, seed=seed, jobs=jobs)
    models = [model] if isinstance(model, str | os.PathLike) else list(model)
    if not models:
        raise InputError(t"{Option('model')} must name at least one model.")
    table = open_answers(answers)
    candidates = _read_candidates(table, models, parse_name_list(structures or ()), answer_options)
    _check_candidates_comparable(candidates)
    input_paths = tuple(dict.fromkeys(path for data in candidates.values() for path in data.paths))
    arguments: dict[str, object] = {"model": model, "structures": structures}
    origin = record_provenance("compare", table.source, input_paths, arguments, answer_options, sampler_options)
    return replace(_rank_candidates(candidates, sampler_options), origin=origin)


def _read_candidates(
    table: Table, models: Sequence[FilePath], structure_names: Sequence[str], options: AnswerOptions
) -> dict[str, Questionnaire]:
    """Read each of the `models`, and the first one under each named structure."""
    candidates: dict[str, Questionnaire] = {}
    for number, model in enumerate(models, 1):
        name = f"model {number}" if is_model_text(model) else Path(model).stem
        candidates[f"{name} {number}" if name in candidates else name] = read_questionnaire(table, model, options)
    first_name = next(iter(candidates))
    first_structure = candidates[first_name].structure
    if len(models) == 1 and not structure_names:
        has_tasaka_size = first_structure.construct_count == TASAKA_CONSTRUCT_COUNT
        structure_names = [*TASAKA_PATHS, "1F-CFA"] if has_tasaka_size else ["CFA", "1F-CFA"]
    canonical_names = [resolve_choice(name, STRUCTURE_NAMES, "structure") for name in structure_names]
    named_candidates = {name: read_questionnaire(table, models[0], options, name) for name in canonical_names}
    if any(first_structure.has_same_masks(data.structure) for data in named_candidates.values()):
        del candidates[first_name]
    return candidates | named_candidates


def _check_candidates_comparable(candidates: Mapping[str, Questionnaire]) -> None:
    if len(candidates) < 2:
        raise InputError(t"A comparison needs two structures. Add to {Option('model')} or {Option('structures')}.")
    first_name, first_data = next(iter(candidates.items()))
    for name, data in candidates.items():
        has_same_items = set(data.structure.items) == set(first_data.structure.items)
        if not has_same_items or not np.array_equal(data.study.row_indices, first_data.study.row_indices):
            raise InputError(f"{name} has other items or rows than {first_name}, so their fits cannot be compared.")


def _rank_candidates(candidates: Mapping[str, Questionnaire], options: SamplerOptions) -> Comparison:
    first_data = next(iter(candidates.values()))
    notes = list(first_data.notes)
    equivalence_classes = find_equivalence_classes({name: data.structure for name, data in candidates.items()})
    rule = _LARGE_TABLE_RULE if count_assessed_draws(first_data.study) <= _MAX_LARGE_TABLE_DRAW_COUNT else DEFAULT_RULE
    assessments: dict[str, Assessment] = {}
    for name, data in candidates.items():
        # Equivalent named structures are one model in different parameters, so one fit serves them all.
        equivalent_names = next(names for names in equivalence_classes if name in names)
        fitted_names = [other for other in equivalent_names if other in assessments and other in STRUCTURE_NAMES]
        if fitted_names and name in STRUCTURE_NAMES:
            assessments[name] = assessments[fitted_names[0]]
            continue
        posterior = sample_posterior(data.structure, data.study, options, rule=rule)
        assessments[name] = assess_fit(posterior.snapshots, options.seed, options.jobs)
        notes += check_convergence(Convergence.from_draws(posterior.draws, options.chains), name, rule)
        notes += check_loo_reliability(assessments[name].criteria, len(data.study), name)
    study = first_data.study
    cluster_ids = study.subject_ids if study.has_subjects else np.arange(len(study))
    covariates = dict.fromkeys(covariate for data in candidates.values() for covariate in data.study.covariates)
    return Comparison(
        models=rank_models(assessments, equivalence_classes, cluster_ids),
        equivalent=[names for names in equivalence_classes if len(names) > 1],
        columns=replace(first_data.columns, covariates=tuple(covariates)),
        notes=tuple(notes),
    )
