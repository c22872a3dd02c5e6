"""Inference of the causal direction between constructs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.formatting import format_list
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.tables.answers import Labels
from qoelab.core.tables.read import TableSource
from qoelab.core.validation import check_integer_range, resolve_choice
from qoelab.sem import _notes
from qoelab.sem._algorithms.diagnostics import check_convergence
from qoelab.sem._algorithms.edges import build_edge_table
from qoelab.sem._algorithms.estimates import summarize_condition_means
from qoelab.sem._algorithms.hypotheses import (
    MAX_CONSTRUCT_COUNT,
    Evidence,
    Hypothesis,
    InvarianceTest,
    check_construct_count,
)
from qoelab.sem._algorithms.mse_rule import MseAnalysis
from qoelab.sem._algorithms.sampler import Convergence, sample_posterior
from qoelab.sem._algorithms.study import MIN_ROW_COUNT
from qoelab.sem._api.arguments import get_target_names, record_provenance, resolve_targets
from qoelab.sem._options import (
    DEFAULT_DIRECTION_METHOD,
    DEFAULT_REPLICATES,
    MAX_REPLICATES,
    AnswerOptions,
    DirectionMethod,
    Names,
    SamplerOptions,
)
from qoelab.sem._readers.questionnaire import Questionnaire, open_answers, read_questionnaire
from qoelab.sem._results import Direction, MseRule

#: Below these p-values a declared `acts_on` is refused, and the best hypothesis is reported as fitting poorly.
_CONTRADICTION_P_VALUE = 0.005
_POOR_FIT_P_VALUE = 0.01
#: Memory grows with hypotheses times draws, so the largest model uses fewer draws.
_EVIDENCE_DRAW_COUNT = 1000
_LARGEST_MODEL_DRAW_COUNT = 400
_REPORTED_HYPOTHESIS_COUNT = 6

#: The cost of Tasaka's rule is quadratic in the number of conditions.
_MAX_MSE_CONDITION_COUNT = 30
#: The rule's many fits are short, so they get the traditional, looser limit.
_MAX_MSE_RHAT = 1.1


def direction(
    answers: TableSource,
    *,
    model: FilePath,
    subject: str | None = None,
    condition: str | None = None,
    acts_on: Names | None = None,
    method: DirectionMethod = DEFAULT_DIRECTION_METHOD,
    replicates: int = DEFAULT_REPLICATES,
    labels: Labels | None = None,
    continuous: Names | None = None,
    scale: tuple[float, float] | None = None,
    chains: int = SamplerOptions.chains,
    draws: int | None = None,
    seed: int = SamplerOptions.seed,
    jobs: int | None = None,
) -> Direction | MseRule:
    """Infer which construct causes which from the conditions of an experiment.

    Parameters
    ----------
    answers : path, DataFrame or Table
        As in `fit`.
    model : path or str
        A model in lavaan syntax with 2 to 5 constructs. Its paths among the constructs are ignored.
    acts_on : list of str, optional
        The only constructs that the conditions act on directly, if the design determines them. The data must not
        contradict it.
    method : {"invariance", "mse"}, default "invariance"
        ``mse`` is Tasaka's rule, which favours the structure that hides the fewest items, with its calibration.
    replicates : int, default 20
        The number of simulated data sets per structure in that calibration.
    subject, condition, labels, continuous, scale, chains, draws, seed, jobs
        As in `fit`.

    Returns
    -------
    Direction or MseRule
        Both have ``edges``.

    Examples
    --------
    >>> from qoelab import sem
    >>> result = sem.direction(
    ...     "examples/simulated_answers.csv",
    ...     model="examples/questionnaire.lav",
    ...     acts_on=["Video", "Haptics"],
    ...     chains=1,
    ...     draws=200,
    ... )
    >>> result.edges.query("b == 'Experience'")[["a", "verdict"]].to_numpy().tolist()
    [['Video', 'a->b'], ['Haptics', 'a->b']]
    """
    is_mse_rule = resolve_choice(method, get_args(DirectionMethod), "method") == "mse"
    if is_mse_rule and acts_on is not None:
        raise InputError(t"{Option('method', 'mse')} does not use {Option('acts_on')}. Omit one of the two.")
    check_integer_range(replicates, "replicates", 1, MAX_REPLICATES)
    answer_options = AnswerOptions(
        subject=subject, condition=condition, labels=labels, continuous=continuous, scale=scale
    )
    sampler_options = SamplerOptions(chains=chains, draws=draws, seed=seed, jobs=jobs)
    table = open_answers(answers)
    data = _drop_condition_level_paths(read_questionnaire(table, model, answer_options, "CFA"))
    arguments: dict[str, object] = {"model": model, "acts_on": acts_on, "method": method}
    if is_mse_rule:
        arguments["replicates"] = replicates
    origin = record_provenance("direction", table.source, data.paths, arguments, answer_options, sampler_options)
    if is_mse_rule:
        return replace(_apply_mse_rule(data, replicates, sampler_options), origin=origin)
    return replace(_infer_by_invariance(data, acts_on, sampler_options), origin=origin)


def _drop_condition_level_paths(data: Questionnaire) -> Questionnaire:
    """Leave the effects of condition-level covariates in the shifts, since they are the evidence on direction."""
    covariate_mask = data.study.condition_level_mask
    if not covariate_mask.any():
        return data
    names = [data.structure.covariates[index] for index in np.flatnonzero(covariate_mask)]
    note = _notes.note_covariates_in_conditions(covariates=names)
    return replace(data, structure=data.structure.drop_covariate_paths(covariate_mask), notes=(*data.notes, note))


def _infer_by_invariance(data: Questionnaire, acts_on: Names | None, options: SamplerOptions) -> Direction:
    constructs = data.structure.constructs
    check_construct_count(data.structure)
    if data.condition is None:
        raise InputError(
            t"{data.table.source}: causal directions need two or more experimental conditions, since all orders fit "
            t"one condition equally well. Set {Option('condition')} to their column, and keep it out of the model."
        )
    declared_targets = None if acts_on is None else resolve_targets(acts_on, constructs)
    posterior = sample_posterior(data.structure, data.study, options)
    draw_count = _EVIDENCE_DRAW_COUNT if len(constructs) < MAX_CONSTRUCT_COUNT else _LARGEST_MODEL_DRAW_COUNT
    draws = posterior.draws.thin_draws(draw_count)
    evidence = Evidence(draws)
    weights = evidence.compute_weights(declared_targets)
    if declared_targets is None:
        test = evidence.run_invariance_test(max(weights, key=lambda hypothesis: weights[hypothesis].sum()))
    else:
        test = max(map(evidence.run_invariance_test, weights), key=lambda order_test: order_test.p_value)
        _check_targets_plausible(data, declared_targets, test)
    notes = [*data.notes, *check_convergence(Convergence.from_draws(posterior.draws, options.chains))]
    if test.p_value < _POOR_FIT_P_VALUE:
        notes.append(_notes.note_poor_hypothesis_fit(p_value=test.p_value))
    return Direction(
        edges=build_edge_table(constructs, evidence.compute_edge_probabilities(weights)),
        hypotheses=_build_hypothesis_table(constructs, weights),
        shifts=summarize_condition_means(draws),
        acts_on=None if declared_targets is None else get_target_names(declared_targets, constructs),
        fit_p=test.p_value,
        columns=data.columns,
        notes=tuple(notes),
    )


def _check_targets_plausible(data: Questionnaire, targets: frozenset[int], best_test: InvarianceTest) -> None:
    """Raise `InputError` if even the best-fitting causal order rejects the declared `targets`."""
    if best_test.worst_construct is None or best_test.p_value >= _CONTRADICTION_P_VALUE:
        return
    constructs = data.structure.constructs
    declared_names = format_list(get_target_names(targets, constructs)) or "nothing"
    extended_names = get_target_names(targets | {best_test.worst_construct}, constructs)
    raise InputError(
        t"{data.table.source} contradicts the declaration that the conditions act only on {declared_names}: in every "
        t"causal order, they shift {constructs[best_test.worst_construct]} in a way that its causes do not explain "
        t"(chi-square {best_test.chi_square:.1f} on {best_test.degrees_of_freedom} degrees of freedom, "
        t"p = {best_test.p_value:.1g}). Set {Option('acts_on', extended_names)}, or omit it."
    )


def _build_hypothesis_table(constructs: Sequence[str], weights: Mapping[Hypothesis, FloatArray]) -> pd.DataFrame:
    """Tabulate the most probable sets of targets, summed over the causal orders."""
    rows = []
    for hypothesis, draw_weights in weights.items():
        target_names = format_list(get_target_names(hypothesis.targets, constructs)) or "nothing"
        mechanism = "one dial" if hypothesis.is_dial else "separately"
        rows.append((target_names, mechanism if len(hypothesis.targets) > 1 else "", draw_weights.sum()))
    table = pd.DataFrame(rows, columns=["acts_on", "how", "probability"])
    totals = table.groupby(["acts_on", "how"], as_index=False).sum()
    return totals.sort_values("probability", ascending=False, ignore_index=True).head(_REPORTED_HYPOTHESIS_COUNT)


def _apply_mse_rule(data: Questionnaire, replicate_count: int, options: SamplerOptions) -> MseRule:
    row_counts = np.bincount(data.study.condition_ids)
    if len(row_counts) > _MAX_MSE_CONDITION_COUNT or row_counts.min() < MIN_ROW_COUNT:
        raise InputError(
            t"{data.table.source}: {Option('method', 'mse')} needs at most {_MAX_MSE_CONDITION_COUNT} conditions with "
            t"at least {MIN_ROW_COUNT} rows each. There are {len(row_counts)}, and the smallest has {row_counts.min()}."
        )
    analysis = MseAnalysis(data.structure, data.study, options)
    fits = analysis.build_fit_table()
    notes = list(data.notes)
    if fits["rhat"].max() > _MAX_MSE_RHAT:
        notes.append(_notes.note_single_fits_not_converged(rhat=fits["rhat"].max()))
    return MseRule(
        edges=build_edge_table(data.structure.constructs, analysis.compute_edge_probabilities()),
        verdicts=analysis.build_verdict_table(),
        mse=analysis.build_mse_table(),
        p_mse=analysis.build_p_mse_table(),
        calibration=analysis.calibrate_rule(replicate_count),
        fits=fits,
        qoe=analysis.build_qoe_table(),
        constructs=data.structure.constructs,
        mse_draws=analysis.in_sample_mse,
        chain_count=options.chains,
        columns=replace(data.columns, subject=None),
        notes=tuple(notes),
    )
