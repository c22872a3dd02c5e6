"""A questionnaire study as arrays: the answers, the covariates, and the subject and condition of each row."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qoelab.core.arrays import BoolArray, FloatArray, IntArray
from qoelab.core.io.archive import check_stored_value, register_stored_class
from qoelab.core.stats.groups import renumber_groups

MIN_ROW_COUNT = 10
#: The subject id of every row if subjects are not modelled.
NO_SUBJECT = -1

#: With fewer subjects or repeated rows, the variance of subjects cannot be separated from that of rows.
_MIN_SUBJECT_COUNT = 3
_MIN_REPEATED_ROW_COUNT = 10
#: A covariate with a smaller fraction of its variance within conditions is a factor of the design, perhaps measured
#: with some noise. Its effect cannot be estimated within conditions.
_MAX_WITHIN_CONDITION_FRACTION = 0.1
#: The sampler's cost grows with the number of distinct values of a moderator, so more values than this are replaced by
#: the means of as many intervals. That does not attenuate a slope, and loses under 1 % of a normal variable's variance.
_MAX_MODERATOR_VALUE_COUNT = 32


@register_stored_class("item")
@dataclass(frozen=True)
class Item:
    """One question. An ordinal item has the `values` of its categories; a continuous item has none."""

    name: str
    values: tuple[float, ...] = ()
    words: tuple[str, ...] = ()  #: the label of each category, if the table has labels
    mean: float = 0.0
    sd: float = 1.0

    def __post_init__(self) -> None:
        check_stored_value(all(isinstance(text, str) for text in (self.name, *self.words)), "item names")
        check_stored_value(self.sd > 0 and np.isfinite(self.mean), "item moments")
        check_stored_value(len(self.values) != 1 and (np.diff(np.array(self.values, float)) > 0).all(), "categories")
        check_stored_value(len(self.words) in (0, len(self.values)), "category labels")

    def encode_answers(self, values: FloatArray) -> FloatArray:
        """Convert answers to category indices, or to standard scores if the item is continuous. NaN is preserved."""
        if not self.values:
            return (values - self.mean) / self.sd
        return np.where(np.isnan(values), np.nan, np.searchsorted(self.values, values))

    def decode_answers(self, codes: FloatArray) -> FloatArray:
        """Invert `encode_answers`."""
        if not self.values:
            return self.mean + self.sd * codes
        return np.where(np.isnan(codes), np.nan, np.take(self.values, np.nan_to_num(codes).astype(int)))


@register_stored_class("covariate")
@dataclass(frozen=True)
class Covariate:
    """A standardised numeric column, or the contrast of one `level` of a text column with its first level.

    An interaction is the product of its standardised `factors`. One with a construct, a moderation, has the moderator
    as its only factor, and the value 0.
    """

    column: str
    level: str | None
    mean: float
    sd: float
    levels: tuple[str, ...] = ()  #: all levels of a text column
    factors: tuple[Covariate, ...] = ()

    def __post_init__(self) -> None:
        check_stored_value(all(isinstance(text, str) for text in (self.column, *self.levels)), "covariate names")
        check_stored_value(isinstance(self.level, str | None) and bool(self.level) == bool(self.levels), "levels")
        check_stored_value(self.sd > 0 and np.isfinite(self.mean), "covariate moments")
        check_stored_value(all(isinstance(factor, Covariate) for factor in self.factors), "interaction factors")

    @property
    def is_moderation(self) -> bool:
        """Whether this is the interaction of a construct with a covariate."""
        return len(self.factors) == 1

    @property
    def name(self) -> str:
        """The name in results."""
        if len(self.factors) > 1:
            return ":".join(factor.name for factor in self.factors)
        return self.column if self.level is None else f"{self.column}={self.level} vs {self.levels[0]}"


@dataclass(frozen=True, eq=False)
class Study:
    """The rows that a model is fitted to."""

    items: tuple[Item, ...]
    covariates: tuple[Covariate, ...]
    answers: FloatArray  #: encoded, as items by rows; NaN where missing
    covariate_values: FloatArray  #: standardised, as rows by covariates
    subject_ids: IntArray
    condition_ids: IntArray
    conditions: tuple[str, ...]  #: one empty name if there are no conditions
    row_indices: IntArray  #: into the table

    def __len__(self) -> int:
        return len(self.row_indices)

    @property
    def has_subjects(self) -> bool:
        """Whether each subject has a random effect."""
        return bool(self.subject_ids[0] != NO_SUBJECT)

    @property
    def category_counts(self) -> IntArray:
        """The number of categories of each item; 0 for a continuous item."""
        return count_categories(self.items)

    @cached_property
    def condition_fractions(self) -> FloatArray:
        """The fraction of the rows in each condition."""
        return np.bincount(self.condition_ids) / len(self)

    @cached_property
    def covariate_means(self) -> FloatArray:
        """The mean of each covariate in each condition, as conditions by covariates."""
        condition_ids = range(len(self.conditions))
        return np.array([self.covariate_values[self.condition_ids == index].mean(axis=0) for index in condition_ids])

    @cached_property
    def covariate_sds(self) -> FloatArray:
        """The SD of each covariate or, for an interaction, the product of the SDs of its factors."""
        sds: FloatArray = self.covariate_values.std(axis=0)
        for index, covariate in enumerate(self.covariates):
            if covariate.factors:
                sds[index] = sds[[self.covariates.index(factor) for factor in covariate.factors]].prod()
        return sds

    @cached_property
    def strata(self) -> tuple[FloatArray, IntArray]:
        """The moderators of each stratum, as strata by covariates, and each row's stratum."""
        values = np.zeros_like(self.covariate_values)
        for index, covariate in enumerate(self.covariates):
            if covariate.is_moderation:
                moderator_index = self.covariates.index(covariate.factors[0])
                values[:, index] = _quantize_moderator(self.covariate_values[:, moderator_index])
        if not values.any():
            return values[:1].copy(), np.zeros(len(self), np.int64)
        stratum_values, stratum_ids = np.unique(values, axis=0, return_inverse=True)
        return np.ascontiguousarray(stratum_values), stratum_ids

    @property
    def centred_covariate_means(self) -> FloatArray:
        """`covariate_means` minus the mean over all rows."""
        return self.covariate_means - self.condition_fractions @ self.covariate_means

    @property
    def covariate_deviations(self) -> FloatArray:
        """`covariate_values` minus the mean of each row's condition."""
        return self.covariate_values - self.covariate_means[self.condition_ids]

    @cached_property
    def condition_level_mask(self) -> BoolArray:
        """The covariates that are constant, or nearly so, within each condition."""
        within_variance = self.covariate_deviations.var(axis=0)
        return np.asarray(within_variance < _MAX_WITHIN_CONDITION_FRACTION * self.covariate_values.var(axis=0))

    def select_rows(self, row_mask: BoolArray) -> Study:
        """Select rows. The items keep their scales, and subjects are modelled only if they still repeat."""
        used_condition_ids, condition_ids = np.unique(self.condition_ids[row_mask], return_inverse=True)
        return replace(
            self,
            answers=np.ascontiguousarray(self.answers[:, row_mask]),
            covariate_values=self.covariate_values[row_mask],
            subject_ids=renumber_repeating_subjects(self.subject_ids[row_mask]),
            condition_ids=condition_ids,
            conditions=tuple(self.conditions[index] for index in used_condition_ids),
            row_indices=self.row_indices[row_mask],
        )

    def drop_subjects(self) -> Study:
        """Return the study with independent rows."""
        return replace(self, subject_ids=np.full(len(self), NO_SUBJECT))


def _quantize_moderator(values: FloatArray) -> FloatArray:
    """Replace `values` with the means of intervals, whose limits are both quantiles and evenly spaced."""
    if len(np.unique(values)) <= _MAX_MODERATOR_VALUE_COUNT:
        return values
    fractions = np.linspace(0, 1, _MAX_MODERATOR_VALUE_COUNT // 2 + 1)[1:-1]
    limits = np.union1d(np.quantile(values, fractions), values.min() + np.ptp(values) * fractions)
    interval_ids = renumber_groups(np.searchsorted(limits, values))
    return np.asarray((np.bincount(interval_ids, values) / np.bincount(interval_ids))[interval_ids])


def count_categories(items: tuple[Item, ...]) -> IntArray:
    """Count the categories of each of `items`; 0 for a continuous item."""
    return np.array([len(item.values) for item in items], dtype=np.int64)


def renumber_repeating_subjects(subject_ids: IntArray) -> IntArray:
    """Renumber `subject_ids` from 0, or set all to `NO_SUBJECT` if too few rows are repeats."""
    consecutive_ids = renumber_groups(subject_ids)
    subject_count = consecutive_ids.max(initial=-1) + 1
    if subject_count < _MIN_SUBJECT_COUNT or len(subject_ids) - subject_count < _MIN_REPEATED_ROW_COUNT:
        return np.full(len(subject_ids), NO_SUBJECT)
    return consecutive_ids


def compute_cumulative_proportions(codes: FloatArray, category_count: int, pseudocount: float) -> FloatArray:
    """Compute the proportion of an item's answers below each threshold, with `pseudocount` added to each category."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=category_count) + pseudocount
    return np.asarray(np.cumsum(counts)[:-1] / counts.sum())
