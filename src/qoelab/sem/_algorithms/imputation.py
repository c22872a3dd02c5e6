"""Prediction of missing answers from the stored draws of a fit."""

import math
from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.io.archive import check_stored_array, check_stored_value, register_stored_class
from qoelab.sem._algorithms.chain import count_threshold_columns
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.scores import MeasurementModel, compute_exceedance_probabilities, compute_expected_answers
from qoelab.sem._algorithms.study import Item, count_categories
from qoelab.sem._kernels.state import MULTIPLIER

UNKNOWN_CONDITION = -1

_STORED_DRAW_COUNT = 200
_ROWS_PER_BLOCK = 500
#: Large tables use fewer draws, so that answers times draws stays near the budget.
_ANSWER_EVALUATION_BUDGET = 2e7
_MIN_DRAW_COUNT = 20
#: The tail probability and normal quantile of a central 90 % prediction interval.
_TAIL_PROBABILITY = 0.05
_NORMAL_QUANTILE = 1.645


@register_stored_class("sem-group")
@dataclass(frozen=True, eq=False)
class GroupModel:
    """The stored draws of one group, or of all rows. The first axis of each array is the draw."""

    name: str
    conditions: tuple[str, ...]
    loadings: FloatArray
    cuts: FloatArray  #: the thresholds
    shifts: FloatArray
    covariate_effects: FloatArray
    covariance: FloatArray  #: of a new subject's scores in a known condition
    between_conditions: FloatArray  #: the covariance of the shifts

    @classmethod
    def from_draws(cls, name: str, draws: Draws) -> GroupModel:
        """Retain what prediction needs from some of `draws`."""
        draws = draws.thin_draws(_STORED_DRAW_COUNT)
        return cls(
            name=name,
            conditions=draws.study.conditions,
            loadings=draws.loadings,
            cuts=draws.thresholds,
            shifts=draws.shifts,
            covariate_effects=draws.covariate_effects,
            covariance=draws.conditional_covariance + draws.subject_covariance,
            between_conditions=draws.shift_covariance,
        )

    def check_consistency(self, items: tuple[Item, ...], construct_count: int, covariate_count: int) -> None:
        """Raise `ValueError` unless the arrays fit each other and the model that contains the group."""
        check_stored_value(all(isinstance(text, str) for text in (self.name, *self.conditions)), "names")
        check_stored_array(self.loadings, (None, len(items), None), "loadings")
        draw_count, item_count, latent_count = self.loadings.shape
        check_stored_value(draw_count and item_count and 0 < construct_count <= latent_count, "loadings")
        threshold_shape = (draw_count, item_count, count_threshold_columns(count_categories(items)))
        check_stored_array(self.cuts, threshold_shape, "thresholds")
        check_stored_array(self.shifts, (draw_count, len(self.conditions), latent_count), "shifts")
        check_stored_array(self.covariate_effects, (draw_count, latent_count, covariate_count), "covariate effects")
        for covariance in (self.covariance, self.between_conditions):
            check_stored_array(covariance, (draw_count, latent_count, latent_count), "covariances")
        check_stored_value(np.linalg.eigvalsh(self.covariance).min() > 0, "covariances")


@dataclass(frozen=True, eq=False)
class NewRows:
    """The rows whose missing answers are predicted."""

    answers: FloatArray  #: encoded, as rows by items; NaN where a prediction is needed
    covariate_values: FloatArray
    group_ids: IntArray
    condition_ids: IntArray  #: into the conditions of the row's group, or `UNKNOWN_CONDITION`


def impute_answers(
    items: tuple[Item, ...], groups: tuple[GroupModel, ...], rows: NewRows, jobs: int | None
) -> FloatArray:
    """Predict the missing answers of `rows`, each as those of a new subject.

    The result stacks the expected answers and the two limits of their 90 % intervals, each as rows by items.
    """
    max_draw_count = max(int(_ANSWER_EVALUATION_BUDGET / rows.answers.size), _MIN_DRAW_COUNT)

    def impute_block(row_indices: IntArray, _: np.random.Generator) -> FloatArray:
        group = groups[rows.group_ids[row_indices[0]]]
        draw_step = math.ceil(len(group.loadings) / max_draw_count)
        return _impute_block(items, group, rows, row_indices, np.arange(0, len(group.loadings), draw_step))

    blocks = _split_into_blocks(rows)
    block_predictions = map_parallel(impute_block, blocks, jobs=jobs, label="Predicting")
    predictions = np.empty((3, *rows.answers.shape))
    for row_indices, block_prediction in zip(blocks, block_predictions, strict=True):
        predictions[:, row_indices] = block_prediction
    return predictions


def _split_into_blocks(rows: NewRows) -> list[IntArray]:
    """Split the rows into blocks with one prior covariance: one group, and all conditions known or all unknown."""
    block_keys = 2 * rows.group_ids + (rows.condition_ids == UNKNOWN_CONDITION)
    blocks: list[IntArray] = []
    for block_key in np.unique(block_keys):
        row_indices = np.flatnonzero(block_keys == block_key)
        blocks += np.split(row_indices, range(_ROWS_PER_BLOCK, len(row_indices), _ROWS_PER_BLOCK))
    return blocks


def _impute_block(
    items: tuple[Item, ...], group: GroupModel, rows: NewRows, row_indices: IntArray, draw_indices: IntArray
) -> FloatArray:
    answers = rows.answers[row_indices]
    covariate_values = rows.covariate_values[row_indices]
    condition_ids = rows.condition_ids[row_indices]
    category_counts = count_categories(items)
    response_means = []
    response_variances = []
    for draw_index in draw_indices:
        prior_means = covariate_values @ group.covariate_effects[draw_index].T
        prior_covariance = group.covariance[draw_index]
        if condition_ids[0] == UNKNOWN_CONDITION:
            prior_covariance = prior_covariance + group.between_conditions[draw_index]
        else:
            prior_means += group.shifts[draw_index, condition_ids]
        loadings = group.loadings[draw_index]
        measurement = MeasurementModel(category_counts, loadings, group.cuts[draw_index])
        posterior = measurement.infer_scores(answers, prior_means, prior_covariance)
        response_means.append(posterior.mean @ loadings.T)
        response_variances.append(1 + np.einsum("ijk,jk->ij", loadings @ posterior.covariance, loadings))

    means_by_item = np.transpose(response_means)
    sds_by_item = np.sqrt(response_variances).T
    predictions = np.full((3, *answers.shape), np.nan)
    for index, item in enumerate(items):
        is_missing = np.isnan(answers[:, index])
        predictions[:, is_missing, index] = _summarize_predictions(
            item, group.cuts[draw_indices, index], means_by_item[index, is_missing], sds_by_item[index, is_missing]
        )
    return predictions


def _summarize_predictions(
    item: Item, thresholds: FloatArray, response_means: FloatArray, response_sds: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the mean and interval of a mixture over draws. The latent responses have the shape (rows, draws)."""
    expected_answers = compute_expected_answers(item, thresholds, response_means, response_sds)
    mean = expected_answers.mean(axis=1)
    if item.values:
        exceedance = compute_exceedance_probabilities(item, thresholds, response_means, response_sds).mean(axis=1)
        lower_indices = (exceedance > 1 - _TAIL_PROBABILITY).sum(axis=1)
        upper_indices = (exceedance > _TAIL_PROBABILITY).sum(axis=1)
        return mean, np.take(item.values, lower_indices), np.take(item.values, upper_indices)
    answer_sds = item.sd * response_sds / thresholds[:, MULTIPLIER]
    half_width = _NORMAL_QUANTILE * np.sqrt(expected_answers.var(axis=1) + np.mean(answer_sds**2, axis=1))
    return mean, mean - half_width, mean + half_width
