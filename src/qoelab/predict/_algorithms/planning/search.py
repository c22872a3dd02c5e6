"""The grid search of a plan. The first columns of its tables are labelled by the index of each setting."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.predict import _notes
from qoelab.predict._algorithms.planning.forecast import Forecaster
from qoelab.predict._algorithms.planning.settings import Setting, build_candidates

#: The column of the optimized setting.
_OBJECTIVE = 0
_REFINEMENT_STEP_COUNT = 8
#: A decrease in the probability that estimation noise explains, and one that is reported.
_PROBABILITY_TOLERANCE = 0.05
_MIN_REPORTED_DROP = 4 * _PROBABILITY_TOLERANCE
_MIN_RELIABLE_GROUP_COUNT = 15
_MIN_RELIABLE_COVERAGE = 0.85


@dataclass(frozen=True, eq=False)
class Planner:
    """Searches for the cheapest settings at which the target is at least `reach` with `probability`."""

    forecaster: Forecaster
    reach: float
    probability: float
    is_minimized: bool  #: whether lower values of the optimized setting are cheaper

    @property
    def objective(self) -> Setting:
        """The optimized setting."""
        return self.forecaster.settings[_OBJECTIVE]

    def search_grid(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return all candidates, and the best option for each combination of the other settings, the best first."""
        grid = _evaluate_candidates(self.forecaster, build_candidates(self.forecaster.settings), self.reach)
        options = self._select_options(grid)
        if refinements := self._build_refinements(options):
            refined = _evaluate_candidates(self.forecaster, np.array(refinements), self.reach)
            options = self._select_options(pd.concat([grid, refined]))
        if options.empty:
            return grid, options.assign(low=np.nan, high=np.nan)
        distribution = self.forecaster.predict_distribution(self.get_candidates(options))
        low = distribution.compute_reached_value(0.95)
        high = distribution.compute_reached_value(0.05)
        return grid, options.assign(low=low, high=high)

    def get_candidates(self, table: pd.DataFrame) -> FloatArray:
        """Return the settings' values in a table of `search_grid`."""
        return table.iloc[:, : len(self.forecaster.settings)].to_numpy(float)

    def compute_curve(self, candidate: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Vary the optimized setting of `candidate`, and return its values, the mean and the reached target."""
        values = np.union1d(self.objective.values, candidate[_OBJECTIVE])
        candidates = np.tile(candidate, (len(values), 1))
        candidates[:, _OBJECTIVE] = values
        is_supported = self.forecaster.support.is_supported(candidates)
        distribution = self.forecaster.predict_distribution(candidates[is_supported])
        means, reached = np.full((2, len(values)), np.nan)
        means[is_supported] = distribution.compute_mean()
        reached[is_supported] = distribution.compute_reached_value(self.probability)
        return values, means, reached

    def compute_map(self, candidate: FloatArray, secondary: Setting) -> tuple[FloatArray, FloatArray]:
        """Vary `secondary` (rows) and the optimized setting (columns), and return the means and the probabilities."""
        constants = [
            replace(setting, values=np.array([value]))
            for setting, value in zip(self.forecaster.settings[1:], candidate[1:], strict=True)
            if setting.index != secondary.index
        ]
        settings = [self.objective, secondary, *constants]
        forecaster = Forecaster(self.forecaster.model, settings, jobs=None)
        grid = _evaluate_candidates(forecaster, build_candidates(settings), self.reach)
        shape = (len(self.objective.values), len(secondary.values))
        return grid["prediction"].to_numpy().reshape(shape).T, grid["probability"].to_numpy().reshape(shape).T

    def collect_plan_warnings(self, grid: pd.DataFrame, options: pd.DataFrame) -> list[str]:
        """Check the first of `options` against the candidates that differ from it only in the optimized setting."""
        best = options.iloc[0]
        candidate = self.get_candidates(options)[0]
        name = self.objective.name
        format_value = self.objective.feature.format_value
        line = grid[grid["supported"] & (self.get_candidates(grid)[:, 1:] == candidate[1:]).all(axis=1)]
        is_cheaper = self._compute_costs(line) < self._compute_costs(options)[0]
        notes: list[str] = []

        isolated = line[is_cheaper & (line["probability"] >= self.probability)]
        if len(isolated):
            values = [format_value(value) for value in isolated[_OBJECTIVE]]
            notes.append(_notes.note_isolated_optimum(setting=name, values=values, is_minimized=self.is_minimized))
        costlier = line[~is_cheaper].sort_values("probability", kind="stable")
        if len(costlier) and costlier["probability"].iloc[0] < best["probability"] - _MIN_REPORTED_DROP:
            worst_candidate = self.get_candidates(costlier)[0]
            note = _notes.note_probability_drop(
                setting=name,
                value=format_value(worst_candidate[_OBJECTIVE]),
                probability=costlier["probability"].iloc[0],
                is_minimized=self.is_minimized,
                cause=self.forecaster.find_most_changed_feature(candidate, worst_candidate),
            )
            notes.append(note)
        elif best["feasible"] and not is_cheaper.any() and len(self.objective.values) > 1:
            notes.append(_notes.note_optimum_at_boundary(setting=name, is_minimized=self.is_minimized))
        if gap := self.forecaster.support.find_untested_gap(candidate):
            notes.append(
                _notes.note_interpolated_plan(setting=name, low=format_value(gap[0]), high=format_value(gap[1]))
            )
        for index in self.forecaster.support.find_untested_levels(candidate):
            feature = self.forecaster.settings[index].feature
            value = feature.format_value(candidate[index])
            notes.append(
                _notes.note_untested_level(setting=feature.name, value=value, tested_range=feature.format_range())
            )
        return notes

    def collect_model_warnings(self) -> list[str]:
        """Check whether the model's calibration can support this goal at any settings."""
        model = self.forecaster.model
        row_count = model.calibration.rows
        group_count = int(model.study.groups.max()) + 1
        notes: list[str] = []
        if self.reach < model.calibration.anchors[0] - 2 * model.cv.rmse:
            notes.append(_notes.note_trivial_target(reach=self.reach))
        if self.probability > 1 - 0.5 / (row_count + 1):
            notes.append(_notes.note_unverifiable_probability(probability=self.probability, row_count=row_count))
        if group_count < _MIN_RELIABLE_GROUP_COUNT:
            notes.append(_notes.note_few_plan_groups(group_count=group_count))
        if model.cv.coverage < _MIN_RELIABLE_COVERAGE:
            notes.append(_notes.note_overconfident_model(coverage=model.cv.coverage))
        return notes

    def _compute_costs(self, table: pd.DataFrame) -> FloatArray:
        values = table[_OBJECTIVE].to_numpy(float)
        return values if self.is_minimized else -values

    def _build_refinements(self, options: pd.DataFrame) -> list[list[float]]:
        """Subdivide the grid step between each feasible option and the next cheaper value."""
        if not self.objective.is_continuous:
            return []
        grid = self.objective.values
        refinements = []
        for value, *other_values in self.get_candidates(options[options["feasible"]]):
            cheaper_values = grid[grid < value][::-1] if self.is_minimized else grid[grid > value]
            if len(cheaper_values):
                steps = self.objective.subdivide_interval(cheaper_values[0], value, _REFINEMENT_STEP_COUNT)
                refinements += [[step, *other_values] for step in steps]
        return refinements

    def _select_options(self, grid: pd.DataFrame) -> pd.DataFrame:
        table = grid[grid["supported"]].drop(columns="supported")
        table = table.sort_values(table.columns[_OBJECTIVE], ascending=self.is_minimized, ignore_index=True)
        probabilities = table["probability"].to_numpy()
        candidates = self.get_candidates(table)
        combination_ids = np.unique(candidates[:, 1:], axis=0, return_inverse=True)[1]
        holds_to = np.full(len(table), np.nan)
        selected_rows = []
        for combination in np.unique(combination_ids):
            rows = np.flatnonzero(combination_ids == combination)
            start, stop = _find_feasible_run(probabilities[rows], self.probability)
            selected_rows.append(rows[start])
            if stop < len(rows):
                feasible_rows = rows[:stop][probabilities[rows[:stop]] >= self.probability]
                holds_to[rows[start]] = candidates[feasible_rows[-1], _OBJECTIVE]
        options = table.assign(feasible=probabilities >= self.probability, holds_to=holds_to).iloc[selected_rows]
        costs = np.where(options["feasible"], self._compute_costs(options), np.inf)
        order = np.lexsort([-options["prediction"].to_numpy(), -options["probability"].to_numpy(), costs])
        return options.iloc[order].reset_index(drop=True)


def _evaluate_candidates(forecaster: Forecaster, candidates: FloatArray, reach: float) -> pd.DataFrame:
    """Tabulate `candidates` with their mean prediction and probability, which are NaN where they are unsupported."""
    is_supported = forecaster.support.is_supported(candidates)
    means, probabilities = np.full((2, len(candidates)), np.nan)
    if is_supported.any():
        distribution = forecaster.predict_distribution(candidates[is_supported])
        means[is_supported] = distribution.compute_mean()
        probabilities[is_supported] = distribution.compute_exceedance_probability(reach)
    return pd.DataFrame(candidates).assign(supported=is_supported, prediction=means, probability=probabilities)


def _find_feasible_run(probabilities: FloatArray, min_probability: float) -> tuple[int, int]:
    """Find the start and the stop of the run that reaches the target, in `probabilities` sorted by increasing cost.

    An isolated cheap value is more often an artifact of the data than a real optimum. A run that extends to the
    highest cost is therefore preferred, and otherwise the longest. Without any, the start is the most probable value.
    """
    count = len(probabilities)
    failures = np.append(np.flatnonzero(probabilities < min_probability - _PROBABILITY_TOLERANCE), count)
    starts = np.flatnonzero(probabilities >= min_probability).tolist()
    runs = [(start, int(failures[np.searchsorted(failures, start)])) for start in starts]
    return max(runs, key=lambda run: (run[1] == count, run[1] - run[0]), default=(int(probabilities.argmax()), count))
