"""The independent, additive and saturated models of conjoint measurement, and their likelihood-ratio tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from qoelab.core.arrays import BoolArray, IntArray
from qoelab.core.deferred import special
from qoelab.core.stats.inference import ALPHA
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.scale_model import Responses, ScaleModel, build_pair_signs
from qoelab.scaling._notes import note_saturated_model_too_large, note_unidentified_models
from qoelab.scaling._options import FitOptions

#: A larger saturated model is fitted only when it is the requested model.
MAX_COMPARED_CELL_COUNT = 1000

#: No calibration could lift a smaller p-value to the significance level.
_MIN_CALIBRATED_P_VALUE = 1e-9


class FittedModel(NamedTuple):
    """A model whose trials identify it, and its fit."""

    model: ScaleModel
    fit: BinomialFit


@dataclass(frozen=True, eq=False)
class ConjointModels:
    """The nested models of one conjoint experiment.

    Attributes
    ----------
    level_indices : dict of ndarray of shape (trial_count, 2)
        For each dimension, the index into its `levels` of the first and the second stimulus.
    """

    responses: Responses
    level_indices: Mapping[str, IntArray]
    levels: Mapping[str, list[object]]
    options: FitOptions

    @cached_property
    def independent_fits(self) -> dict[str, FittedModel | None]:
        """The model of each dimension alone; None where it is not identified."""
        return {dimension: self._fit_additive([dimension]) for dimension in self.levels}

    def find_dominant_dimension(self) -> str:
        """Return the dimension whose independent model has the lowest AIC."""
        aics = {name: fitted.fit.aic if fitted else np.inf for name, fitted in self.independent_fits.items()}
        return min(aics, key=aics.__getitem__)

    def build_additive(self, dimensions: Sequence[str]) -> tuple[ScaleModel, pd.DataFrame]:
        """Build the model with a value for each level of `dimensions`, and the labels of those values."""
        level_counts = [len(self.levels[dimension]) for dimension in dimensions]
        offsets = np.cumsum([0, *level_counts[:-1]])
        terms = np.hstack(
            [self.level_indices[dimension] + offset for dimension, offset in zip(dimensions, offsets, strict=True)]
        )
        levels = [level for dimension in dimensions for level in self.levels[dimension]]
        if any(isinstance(level, str) for level in levels):
            levels = [str(level) for level in levels]
        labels = pd.DataFrame({"dimension": np.repeat(dimensions, level_counts), "level": levels})
        return self._build_model(terms, np.isin(np.arange(len(levels)), offsets)), labels

    def build_saturated(self) -> tuple[ScaleModel, pd.DataFrame]:
        """Build the model with a value for each presented combination of levels, and the labels of those values."""
        cell_ids = np.zeros(2 * len(self.responses.weights), dtype=np.intp)
        for dimension, indices in self.level_indices.items():
            cell_ids, _ = pd.factorize(cell_ids * len(self.levels[dimension]) + indices.ravel(), sort=True)
        cell_count = cell_ids.max() + 1
        example_stimuli = np.empty(cell_count, dtype=np.intp)
        example_stimuli[cell_ids] = np.arange(len(cell_ids))
        cell_levels = {
            f"level_{dimension}": [self.levels[dimension][index] for index in indices.ravel()[example_stimuli]]
            for dimension, indices in self.level_indices.items()
        }
        cell_names = [":".join(map(str, levels)) for levels in zip(*cell_levels.values(), strict=True)]
        labels = pd.DataFrame({"dimension": ":".join(self.levels), "level": cell_names, **cell_levels})
        return self._build_model(cell_ids.reshape(-1, 2), np.arange(cell_count) == 0), labels

    def compare_models(self, notes: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Tabulate the fit of each model, and its test against the next larger one."""
        dimensions = list(self.levels)
        candidates = {f"independent: {dimension}": fitted for dimension, fitted in self.independent_fits.items()}
        if len(dimensions) > 2:
            for omitted in dimensions:
                candidates[f"without {omitted}"] = self._fit_additive([name for name in dimensions if name != omitted])
        nested_pairs = [*((name, "additive") for name in candidates), ("additive", "saturated")]
        candidates["additive"] = self._fit_additive(dimensions)

        saturated_model, _ = self.build_saturated()
        if len(saturated_model.is_origin) > MAX_COMPARED_CELL_COUNT:
            notes.append(note_saturated_model_too_large(max_cell_count=MAX_COMPARED_CELL_COUNT))
        else:
            candidates["saturated"] = _fit_model(saturated_model)
        if unidentified_names := [name for name, fitted in candidates.items() if fitted is None]:
            notes.append(note_unidentified_models(models=unidentified_names))
        fitted_models = {name: fitted for name, fitted in candidates.items() if fitted is not None}
        return _tabulate_fits(fitted_models), _tabulate_tests(fitted_models, nested_pairs)

    def _build_model(self, terms: IntArray, is_origin: BoolArray) -> ScaleModel:
        return ScaleModel(self.responses, terms, build_pair_signs(terms.shape[1] // 2), is_origin, self.options)

    def _fit_additive(self, dimensions: Sequence[str]) -> FittedModel | None:
        model, _ = self.build_additive(dimensions)
        return _fit_model(model)


def _fit_model(model: ScaleModel) -> FittedModel | None:
    """Fit `model` by maximum likelihood, which the comparison of models requires."""
    model = replace(model, options=replace(model.options, estimator="likelihood"))
    fit = model.fit()
    return None if fit is None else FittedModel(model, fit)


def _tabulate_fits(fitted_models: Mapping[str, FittedModel]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": name,
            "parameters": fit.parameter_count,
            "df": fit.trial_count - fit.parameter_count,
            "deviance": fit.deviance,
            "log_likelihood": -fit.deviance / 2,
            "aic": fit.aic,
            "separated": bool(fit.is_separated),
        }
        for name, (_, fit) in fitted_models.items()
    )


def _tabulate_tests(fitted_models: Mapping[str, FittedModel], nested_pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    rows = []
    for reduced_name, full_name in nested_pairs:
        reduced = fitted_models.get(reduced_name)
        full = fitted_models.get(full_name)
        if reduced and full and reduced.fit.parameter_count < full.fit.parameter_count:
            rows.append((reduced_name, full_name, *_test_likelihood_ratio(reduced, full)))
    tests = pd.DataFrame(rows, columns=["model", "against", "chi2", "df", "p"])
    is_interaction_test = tests["against"] == "saturated"
    for p_value in tests["p"][is_interaction_test]:
        # With few trials in each cell, the chi-square approximation finds interactions far too often.
        if _MIN_CALIBRATED_P_VALUE < p_value < ALPHA:
            calibrated_p_value = _calibrate_p_value(fitted_models["additive"], fitted_models["saturated"])
            tests["p_simulated"] = np.where(is_interaction_test, max(p_value, calibrated_p_value), np.nan)
    return tests


def _test_likelihood_ratio(reduced: FittedModel, full: FittedModel) -> tuple[float, int, float]:
    """Return chi-square, its degrees of freedom and the p-value, with Rao and Scott's correction for observers."""
    statistic = max(reduced.fit.deviance - full.fit.deviance, 0)
    degrees_of_freedom = full.fit.parameter_count - reduced.fit.parameter_count
    p_value = float(special.chdtrc(degrees_of_freedom, statistic))
    observer_count = reduced.model.observer_count
    if observer_count > 1:
        design_effect = max(_sum_design_effects(full) - _sum_design_effects(reduced), 1e-9)
        error_df = degrees_of_freedom * (observer_count - 1)
        p_value = max(p_value, float(special.fdtrc(degrees_of_freedom, error_df, statistic / design_effect)))
    return statistic, degrees_of_freedom, p_value


def _sum_design_effects(fitted: FittedModel) -> float:
    """Compute the trace of the cluster-robust covariance relative to the model-based one."""
    scores = fitted.model.compute_observer_scores(fitted.fit)
    return float(np.sum(scores @ fitted.fit.covariance * scores))


def _calibrate_p_value(reduced: FittedModel, full: FittedModel) -> float:
    """Apply Bartlett's correction: scale chi-square to its mean in simulations of the reduced model."""
    rng = np.random.default_rng(reduced.model.options.seed)
    weights = reduced.model.responses.weights
    p_yes, _ = reduced.fit.compute_trial_probabilities()
    degrees_of_freedom = full.fit.parameter_count - reduced.fit.parameter_count
    simulation_count = max(4, 2000 // max(degrees_of_freedom, 10))  # gives that mean to 3 % from 10 degrees of freedom
    statistics = []
    for _ in range(simulation_count):
        responses = rng.binomial(weights.astype(np.int64), p_yes) / np.maximum(weights, 1)
        reduced_deviance = reduced.fit.compute_refitted_deviance(responses, weights)
        statistics.append(reduced_deviance - full.fit.compute_refitted_deviance(responses, weights))
    scaled_statistic = (reduced.fit.deviance - full.fit.deviance) * degrees_of_freedom / np.mean(statistics)
    return float(special.chdtrc(degrees_of_freedom, scaled_statistic))
