"""Simulation of questionnaire answers from a known causal structure."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.errors import InputError
from qoelab.core.identifiers import normalize_name
from qoelab.sem._algorithms.structure import Structure, compute_total_effects
from qoelab.sem._options import Design

LOADING_RANGE = (0.8, 1.1)
ITEM_ERROR_SD = 0.55
PATH_RANGE = (0.35, 0.8)
_RESIDUAL_SD_RANGE = (0.55, 0.75)
_DIAL_GAIN_RANGE = (0.2, 1.2)
#: Thresholds are wider apart than the normal quantiles, so that the end categories are rarer than the middle ones.
_THRESHOLD_SCALE = 1.4


def check_simulated_names(structure: Structure) -> None:
    """Raise `InputError` if a variable of `structure` has the name of a column that the simulation adds."""
    for name in (*structure.items, *structure.covariates):
        if normalize_name(name) in ("subject", "condition"):
            raise InputError(f"The simulation creates the column {name!r} itself. Remove it from the model.")


def check_no_constraints(structure: Structure) -> None:
    """Raise `InputError` if `structure` has a constraint, mediator or interaction, which a simulation would ignore."""
    for name in (*structure.mediators, *structure.interactions):
        raise InputError(f"Simulating an observed mediator or interaction, here {name!r}, is not supported. Remove it.")
    if structure.constraints:
        raise InputError(
            f"{structure.constraints[0].location}: simulating a constraint is not supported. Remove the constraint."
        )


def simulate_answers(
    structure: Structure, design: Design, targets: frozenset[int], rng: np.random.Generator
) -> pd.DataFrame:
    """Simulate a row for every subject in every condition. The conditions act on the constructs in `targets`."""
    subject_ids, condition_ids = np.divmod(np.arange(design.subjects * design.conditions), design.conditions)
    row_count = len(subject_ids)
    latent_count = structure.latent_count
    paths = structure.path_mask * rng.uniform(*PATH_RANGE, size=structure.path_mask.shape)
    shifts = _draw_shifts(design, targets, latent_count, rng)
    covariates = rng.standard_normal((row_count, len(structure.covariates)))
    residuals = rng.normal(0, rng.uniform(*_RESIDUAL_SD_RANGE, size=latent_count), (row_count, latent_count))
    exogenous_terms = shifts[condition_ids] + covariates @ paths[:, latent_count:].T + residuals
    scores = exogenous_terms @ compute_total_effects(paths).T
    subject_biases = rng.normal(0, design.subject_sd, design.subjects)
    scores[:, : structure.construct_count] += subject_biases[subject_ids, None]

    answers = pd.DataFrame(_draw_categories(structure, design, scores, rng), columns=structure.items, dtype="Int64")
    answers = answers.mask(rng.random(answers.shape) < design.missing)
    subjects = [f"simulated_{subject_id + 1}" for subject_id in subject_ids]
    keys = pd.DataFrame({"subject": subjects, "condition": condition_ids + 1})
    return pd.concat([keys, pd.DataFrame(covariates.round(3), columns=structure.covariates), answers], axis=1)


def _draw_shifts(design: Design, targets: frozenset[int], latent_count: int, rng: np.random.Generator) -> FloatArray:
    levels = np.linspace(-design.effect, design.effect, design.conditions)
    shifts = np.zeros((design.conditions, latent_count))
    for target in sorted(targets):
        shifts[:, target] = levels * rng.uniform(*_DIAL_GAIN_RANGE) if design.dial else rng.permutation(levels)
    return shifts


def _draw_categories(structure: Structure, design: Design, scores: FloatArray, rng: np.random.Generator) -> IntArray:
    """Draw loadings, and then answers from 1 to ``design.categories``, as rows by items."""
    loadings = structure.loading_mask * rng.uniform(*LOADING_RANGE, size=structure.loading_mask.shape)
    responses = scores @ loadings.T + rng.normal(0, ITEM_ERROR_SD, (len(scores), len(loadings)))
    quantiles = special.ndtri(np.arange(1, design.categories) / design.categories)
    thresholds = _THRESHOLD_SCALE * quantiles - design.skew
    return np.asarray(1 + np.searchsorted(thresholds, responses / responses.std(axis=0)))
