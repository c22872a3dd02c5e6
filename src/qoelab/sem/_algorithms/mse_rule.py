"""Tasaka's (2022) rule for causal direction, and its calibration by simulation.

Each structure is fitted to each condition alone. The items of its endogenous constructs are then hidden and predicted,
and the structure with the lowest mean squared error (MSE) against the mean opinion scores is favoured.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.stats.posterior import summarize_draws
from qoelab.core.validation import MAX_SEED
from qoelab.sem._algorithms.criteria import Criteria, assess_fit
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.edges import MIN_VERDICT_PROBABILITY
from qoelab.sem._algorithms.estimates import summarize_expected_answers
from qoelab.sem._algorithms.named_structures import TASAKA_PATHS, apply_named_structure
from qoelab.sem._algorithms.sampler import Convergence, sample_posterior, sample_short_chain
from qoelab.sem._algorithms.scores import MeasurementModel, compute_expected_answers, draw_replicate_answers
from qoelab.sem._algorithms.structure import Structure
from qoelab.sem._algorithms.study import Study
from qoelab.sem._options import SamplerOptions

TASAKA_NAMES = list(TASAKA_PATHS)

_DEFAULT_DRAW_COUNT = 500
_MSE_DRAWS_PER_CHAIN = 100
_ASSESSED_DRAW_COUNT = 150
_CALIBRATION_DRAW_COUNT = 40
_CALIBRATION_THINNING = 3


@dataclass(frozen=True, eq=False)
class _ConditionFit:
    """One structure fitted to one condition."""

    draws: Draws
    mse: FloatArray  #: target conditions by draws
    criteria: Criteria
    rhat: float


class MseAnalysis:
    """The fits of Tasaka's six structures to each condition of a study, with its rows as independent."""

    def __init__(self, structure: Structure, study: Study, options: SamplerOptions) -> None:
        self.options = options
        self.structures = [apply_named_structure(structure, name) for name in TASAKA_NAMES]
        self.conditions = [name or "all" for name in study.conditions]
        self.fits = _fit_each_condition(self.structures, study.drop_subjects(), options)
        condition_count = len(self.conditions)
        #: By structure, model condition, target condition and draw.
        self.mse = np.reshape([fit.mse for fit in self.fits], (len(self.structures), *[condition_count] * 2, -1))
        #: By structure, condition and draw, with each condition as its own target.
        self.in_sample_mse = self.mse[:, range(condition_count), range(condition_count)]

    def compute_edge_probabilities(self) -> FloatArray:
        """Compute, at [a, b], how often the structure with the lowest in-sample MSE has a path from a to b."""
        best_indices = self.in_sample_mse.argmin(axis=0).ravel()
        frequencies = np.bincount(best_indices, minlength=len(self.structures)) / len(best_indices)
        constructs = slice(self.structures[0].construct_count)
        adjacency = np.array([structure.path_mask[constructs, constructs].T for structure in self.structures])
        return np.tensordot(frequencies, adjacency, 1)

    def build_verdict_table(self) -> pd.DataFrame:
        """Tabulate the structure with the lowest median MSE in each condition, and its closest rival."""
        rows = []
        for condition, mse in zip(self.conditions, self.in_sample_mse.swapaxes(0, 1), strict=True):
            best, *rivals = np.argsort(np.median(mse, axis=1))
            probabilities = {TASAKA_NAMES[rival]: _compute_p_mse(mse[best], mse[rival]) for rival in rivals}
            closest_rival = min(probabilities, key=probabilities.__getitem__)
            p_mse = probabilities[closest_rival]
            rows.append((condition, TASAKA_NAMES[best], closest_rival, p_mse, p_mse >= MIN_VERDICT_PROBABILITY))
        return pd.DataFrame(rows, columns=["condition", "favoured", "closest_rival", "p_mse", "clear"])

    def build_mse_table(self) -> pd.DataFrame:
        """Summarise the MSE of each structure for each model condition and target condition."""
        keys = itertools.product(TASAKA_NAMES, self.conditions, self.conditions)
        names = pd.DataFrame(list(keys), columns=["structure", "model_condition", "condition"])
        draws = self.mse.reshape(len(names), -1).T
        return pd.concat([names, summarize_draws(draws, "mean").assign(mse=np.median(draws, axis=0))], axis=1)

    def build_p_mse_table(self) -> pd.DataFrame:
        """Tabulate the probability that the MSE of ``m1`` is at most that of ``m2``, for every pair of conditions."""
        rows = []
        for model_index, target_index in itertools.product(range(len(self.conditions)), repeat=2):
            conditions = (self.conditions[model_index], self.conditions[target_index])
            mse_by_name = dict(zip(TASAKA_NAMES, self.mse[:, model_index, target_index], strict=True))
            for first, second in itertools.combinations(TASAKA_NAMES, 2):
                rows.append((*conditions, first, second, _compute_p_mse(mse_by_name[first], mse_by_name[second])))
        return pd.DataFrame(rows, columns=["model_condition", "condition", "m1", "m2", "probability"])

    def build_fit_table(self) -> pd.DataFrame:
        """Tabulate the criteria and the largest R-hat of each fit."""
        rows = [
            (*key, fit.criteria.dic, fit.criteria.waic, fit.criteria.ppp, fit.rhat)
            for key, fit in self._get_fits_by_key().items()
        ]
        return pd.DataFrame(rows, columns=["structure", "condition", "dic", "waic", "ppp", "rhat"])

    def build_qoe_table(self) -> pd.DataFrame:
        """Summarise the expected answers under each fit."""
        tables = [
            summarize_expected_answers(fit.draws).assign(structure=structure, condition=condition)
            for (structure, condition), fit in self._get_fits_by_key().items()
        ]
        return pd.concat(tables, ignore_index=True)

    def calibrate_rule(self, replicate_count: int) -> pd.DataFrame:
        """Tabulate how often the rule favours each structure on answers simulated from each fitted structure."""
        structures = self.structures
        fitted_draws = [fit.draws for fit in self.fits]
        condition_count = len(self.conditions)

        def run_replicate(fit_index: int, rng: np.random.Generator) -> int:
            return _select_structure(structures, fitted_draws[fit_index], rng)

        fit_indices = [
            structure_index * condition_count + replicate % condition_count
            for structure_index in range(len(structures))
            for replicate in range(replicate_count)
        ]
        selected_indices = map_parallel(
            run_replicate, fit_indices, seed=self.options.seed, jobs=self.options.jobs, label="Calibrating", remote=True
        )
        is_selected = np.reshape(selected_indices, (len(structures), replicate_count, 1)) == np.arange(len(structures))
        calibration = pd.DataFrame(is_selected.mean(axis=1), columns=TASAKA_NAMES)
        calibration.insert(0, "truth", TASAKA_NAMES)
        return calibration

    def _get_fits_by_key(self) -> dict[tuple[str, str], _ConditionFit]:
        return dict(zip(itertools.product(TASAKA_NAMES, self.conditions), self.fits, strict=True))


def _fit_each_condition(structures: Sequence[Structure], study: Study, options: SamplerOptions) -> list[_ConditionFit]:
    """Fit every combination of a structure and a condition, with the conditions varying fastest."""

    def fit_condition(job: tuple[Structure, int], rng: np.random.Generator) -> _ConditionFit:
        structure, condition_id = job
        seed = int(rng.integers(MAX_SEED + 1))
        job_options = replace(options, draws=options.draws or _DEFAULT_DRAW_COUNT, seed=seed, jobs=1)
        posterior = sample_posterior(structure, study.select_rows(study.condition_ids == condition_id), job_options)
        draws = posterior.draws.thin_draws(options.chains * _MSE_DRAWS_PER_CHAIN)
        assessment = assess_fit(posterior.snapshots.thin_draws(_ASSESSED_DRAW_COUNT), seed, jobs=1)
        convergence = Convergence.from_draws(posterior.draws, options.chains)
        return _ConditionFit(draws, _compute_prediction_mse(draws, study, rng), assessment.criteria, convergence.rhat)

    jobs = list(itertools.product(structures, range(len(study.conditions))))
    return map_parallel(
        fit_condition, jobs, seed=options.seed, jobs=options.jobs, label="Fitting each condition", remote=True
    )


def _select_structure(structures: Sequence[Structure], truth: Draws, rng: np.random.Generator) -> int:
    """Simulate answers from one draw of `truth`, and return the index of the structure that the rule favours."""
    draw_index = int(rng.integers(len(truth)))
    study = replace(truth.study, answers=draw_replicate_answers(truth, draw_index, rng))
    median_errors = []
    for structure in structures:
        draws = sample_short_chain(structure, study, _CALIBRATION_DRAW_COUNT, rng, _CALIBRATION_THINNING)
        median_errors.append(np.median(_compute_prediction_mse(draws, study, rng)))
    return int(np.argmin(median_errors))


def _compute_prediction_mse(draws: Draws, target: Study, rng: np.random.Generator) -> FloatArray:
    """Compute the MSE over all items between predicted and observed means, as conditions of `target` by draws."""
    scores = _draw_scores_from_exogenous_items(draws, target, rng)
    condition_indicators = np.eye(len(target.conditions))[target.condition_ids]
    squared_errors = []
    for index, (item, codes) in enumerate(zip(target.items, target.answers, strict=True)):
        response_means = (scores @ draws.loadings[:, index, :, None])[..., 0]
        expected_answers = compute_expected_answers(item, draws.thresholds[:, index, None], response_means, 1.0)
        errors = np.nan_to_num(expected_answers - item.decode_answers(codes))
        row_weights = condition_indicators * ~np.isnan(codes)[:, None]
        mean_errors = errors @ row_weights / np.maximum(row_weights.sum(axis=0), 1)
        squared_errors.append(mean_errors**2)
    return np.asarray(np.mean(squared_errors, axis=0).T)


def _draw_scores_from_exogenous_items(draws: Draws, target: Study, rng: np.random.Generator) -> FloatArray:
    """Draw the scores of the rows of `target` once per draw, with the items of endogenous constructs hidden."""
    structure = draws.structure
    is_hidden = structure.loading_mask[:, structure.endogenous_mask].any(axis=1)
    visible_answers = np.where(is_hidden, np.nan, target.answers.T)
    scores = np.empty((len(draws), len(target), structure.latent_count))
    for index in range(len(draws)):
        prior_means = draws.shifts[index, 0] + target.covariate_values @ draws.covariate_effects[index].T
        measurement = MeasurementModel.from_draw(draws, index)
        posterior = measurement.infer_scores(visible_answers, prior_means, draws.conditional_covariance[index])
        scores[index] = posterior.draw_scores(rng)
    return scores


def _compute_p_mse(first_mse: FloatArray, second_mse: FloatArray) -> float:
    """Compute the probability that a draw of `first_mse` is at most an independent draw of `second_mse`."""
    return float(np.mean(first_mse[:, None] <= second_mse))
