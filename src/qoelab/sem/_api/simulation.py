"""Simulated questionnaires with a known causal structure, and the power analysis that is based on them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.io.files import FilePath
from qoelab.core.messages import Option
from qoelab.core.result import Provenance
from qoelab.core.tables.read import open_table
from qoelab.core.validation import check_integer_range, check_seed
from qoelab.sem._algorithms.edges import compute_verdict_rates
from qoelab.sem._algorithms.hypotheses import Evidence, check_construct_count
from qoelab.sem._algorithms.named_structures import apply_named_structure
from qoelab.sem._algorithms.sampler import sample_short_chain
from qoelab.sem._algorithms.simulation import check_no_constraints, check_simulated_names, simulate_answers
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._algorithms.study import MIN_ROW_COUNT
from qoelab.sem._api.arguments import get_target_names, resolve_targets
from qoelab.sem._options import (
    DEFAULT_MODEL,
    DEFAULT_POWER_CONDITIONS,
    DEFAULT_POWER_SUBJECTS,
    DEFAULT_REPLICATES,
    MAX_REPLICATES,
    AnswerOptions,
    Design,
    Names,
    SamplerOptions,
)
from qoelab.sem._readers.names import resolve_model_names
from qoelab.sem._readers.questionnaire import read_structure_columns
from qoelab.sem._readers.syntax import get_model_paths, read_model
from qoelab.sem._results import Power, Simulation

_POWER_DRAW_COUNT = 250
_RATE_COLUMNS = ["right", "wrong", "right_declared", "wrong_declared"]


@dataclass(frozen=True)
class _TrueModel:
    """The model that answers are simulated from."""

    structure: Structure
    targets: frozenset[int]  #: the constructs that the conditions act on
    source: str
    paths: tuple[Path, ...]

    @property
    def edges(self) -> list[tuple[int, int]]:
        """The paths among the constructs, as (cause, effect)."""
        constructs = slice(self.structure.construct_count)
        return [(cause, effect) for effect, cause in np.argwhere(self.structure.path_mask[constructs, constructs])]


def simulate(
    model: FilePath = DEFAULT_MODEL,
    *,
    structure: str | None = None,
    subjects: int = Design.subjects,
    conditions: int = Design.conditions,
    acts_on: Names | None = None,
    dial: bool = Design.dial,
    effect: float = Design.effect,
    subject_sd: float = Design.subject_sd,
    categories: int = Design.categories,
    skew: float = Design.skew,
    missing: float = Design.missing,
    seed: int = SamplerOptions.seed,
) -> Simulation:
    """Simulate the answers of every subject in every condition.

    Loadings are drawn from 0.8 to 1.1 against an error SD of 0.55, paths from 0.35 to 0.8, and residual SDs from 0.55
    to 0.75. The residuals of the constructs are uncorrelated, and covariates are standard normal.

    Parameters
    ----------
    model : path or str, optional
        A model in lavaan syntax. By default f1 and f2 cause f3, and each has five items.
    structure : str, optional
        A named structure that replaces the model's paths, as in `fit`.
    subjects : int, default 42
    conditions : int, default 5
    acts_on : list of str, optional
        The constructs that the conditions shift directly, or ``"none"``; by default the exogenous constructs.
    dial : bool, default False
        Whether one setting shifts those constructs proportionally, each by a factor from 0.2 to 1.2. Otherwise each
        has its own random order of the conditions.
    effect : float, default 1
        The shifts are evenly spaced from ``-effect`` to ``effect``.
    subject_sd : float, default 0.3
        The SD of the subjects' bias, which is added to every construct.
    categories : int, default 5
        The number of categories of each item.
    skew : float, default 0
        How far the thresholds are lowered, in SDs, which concentrates the answers at the top of the scale.
    missing : float, default 0
        The fraction of the answers that are empty.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> from qoelab import sem
    >>> answers = sem.simulate("Quality =~ q1 + q2 + q3", subjects=20, conditions=3).answers
    >>> answers.shape, list(answers.columns)
    ((60, 5), ['subject', 'condition', 'q1', 'q2', 'q3'])
    """
    check_seed(seed)
    design = Design(
        subjects=subjects,
        conditions=conditions,
        dial=dial,
        effect=effect,
        subject_sd=subject_sd,
        categories=categories,
        skew=skew,
        missing=missing,
    )
    truth = _read_true_model(model, structure, acts_on)
    return Simulation(
        answers=simulate_answers(truth.structure, design, truth.targets, np.random.default_rng(seed)),
        acts_on=get_target_names(truth.targets, truth.structure.constructs),
        structure=truth.structure,
        design=design,
        origin=Provenance.from_call(
            "sem.simulate", truth.source, truth.paths, structure=structure, acts_on=acts_on, **vars(design), seed=seed
        ),
    )


def power(
    model: FilePath = DEFAULT_MODEL,
    *,
    structure: str | None = None,
    subjects: int | Sequence[int] = DEFAULT_POWER_SUBJECTS,
    conditions: int | Sequence[int] = DEFAULT_POWER_CONDITIONS,
    acts_on: Names | None = None,
    dial: bool = Design.dial,
    effect: float = Design.effect,
    subject_sd: float = Design.subject_sd,
    categories: int = Design.categories,
    skew: float = Design.skew,
    missing: float = Design.missing,
    replicates: int = DEFAULT_REPLICATES,
    seed: int = SamplerOptions.seed,
    jobs: int | None = None,
) -> Power:
    """Estimate by simulation how often `direction` orients the paths of a true model correctly.

    Parameters
    ----------
    model, structure, acts_on, dial, effect, subject_sd, categories, skew, missing, seed
        As in `simulate`.
    subjects : list of int, default (20, 40, 80)
    conditions : list of int, default (3, 5)
        Every combination with `subjects` is simulated.
    replicates : int, default 20
        The number of experiments per combination.
    jobs : int, optional
        As in `fit`.

    Returns
    -------
    Power

    Examples
    --------
    >>> from qoelab import sem
    >>> designs = sem.power(subjects=[40], conditions=[5], replicates=2).designs
    >>> designs[["subjects", "conditions", "right_declared"]].to_numpy().tolist()
    [[40.0, 5.0, 1.0]]
    """
    check_integer_range(replicates, "replicates", 1, MAX_REPLICATES)
    sizes = list(itertools.product(np.unique(subjects).tolist(), np.unique(conditions).tolist()))
    designs = [
        Design(
            subjects=subject_count,
            conditions=condition_count,
            dial=dial,
            effect=effect,
            subject_sd=subject_sd,
            categories=categories,
            skew=skew,
            missing=missing,
        )
        for subject_count, condition_count in sizes
    ]
    truth = _read_true_model(model, structure, acts_on)
    _check_power_inputs(truth, designs)
    rates = _estimate_verdict_rates(truth, designs, replicates, seed, jobs)
    arguments = {"structure": structure, "acts_on": acts_on, **vars(designs[0])}
    arguments |= {"subjects": subjects, "conditions": conditions, "replicates": replicates, "seed": seed}
    return Power(
        designs=pd.concat([pd.DataFrame(sizes, columns=["subjects", "conditions"]), rates], axis=1),
        acts_on=get_target_names(truth.targets, truth.structure.constructs),
        replicates=replicates,
        origin=Provenance.from_call("sem.power", truth.source, truth.paths, **arguments),
    )


def _read_true_model(model: FilePath, structure_name: str | None, acts_on: Names | None) -> _TrueModel:
    parameter_table = resolve_model_names(read_model(model), None)
    structure = build_structure(parameter_table, structure_name, keep_definitions=False)
    check_simulated_names(structure)
    check_no_constraints(structure)
    if acts_on is None:
        targets = frozenset(np.flatnonzero(~structure.endogenous_mask[: structure.construct_count]).tolist())
    else:
        targets = resolve_targets(acts_on, structure.constructs)
    return _TrueModel(structure, targets, parameter_table.source, get_model_paths(model))


def _check_power_inputs(truth: _TrueModel, designs: Sequence[Design]) -> None:
    check_construct_count(truth.structure)
    if not truth.edges:
        raise InputError(f"{truth.source} has no path between constructs, so there is no direction to find. Add one.")
    if not designs or any(design.subjects < MIN_ROW_COUNT or design.conditions < 2 for design in designs):
        raise InputError(
            t"A power analysis needs {Option('subjects')} of at least {MIN_ROW_COUNT} and {Option('conditions')} of "
            t"at least 2."
        )


def _estimate_verdict_rates(
    truth: _TrueModel, designs: Sequence[Design], replicate_count: int, seed: int, jobs: int | None
) -> pd.DataFrame:
    """Estimate the `_RATE_COLUMNS` of each of the `designs`."""
    fitted_structure = apply_named_structure(truth.structure, "CFA")

    def run_experiment(design: Design, rng: np.random.Generator) -> list[float]:
        table = open_table(simulate_answers(truth.structure, design, truth.targets, rng))
        try:
            data = read_structure_columns(table, fitted_structure, AnswerOptions(scale=(1, design.categories)))
        except InputError:  # an item is constant or too many answers are missing, so there is no verdict
            return [0.0] * len(_RATE_COLUMNS)
        evidence = Evidence(sample_short_chain(data.structure, data.study, _POWER_DRAW_COUNT, rng))
        rates: list[float] = []
        for declared_targets in (None, truth.targets):
            edge_probabilities = evidence.compute_edge_probabilities(evidence.compute_weights(declared_targets))
            rates += compute_verdict_rates(edge_probabilities, truth.edges)
        return rates

    experiments = [design for design in designs for _ in range(replicate_count)]
    results = map_parallel(run_experiment, experiments, seed=seed, jobs=jobs, label="Simulating", remote=True)
    mean_rates = np.reshape(results, (len(designs), replicate_count, -1)).mean(axis=1)
    return pd.DataFrame(mean_rates, columns=_RATE_COLUMNS)
