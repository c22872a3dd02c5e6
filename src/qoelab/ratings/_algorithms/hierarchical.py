"""The default subject model. Its priors keep it stable on sparse crowds, and its intervals hold for a new panel."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.stats.inference import Z_CRITICAL_VALUE
from qoelab.ratings import _notes
from qoelab.ratings._algorithms.estimates import ScoreEstimates
from qoelab.ratings._algorithms.votes import Votes
from qoelab.ratings._kernels.subject_models import PRIOR_VOTE_COUNT, fit_hierarchical_model, sum_error_terms
from qoelab.ratings._kernels.votes import find_connected_components

#: Lower bounds that keep precisions finite: of the total variance relative to the squared scale width, and of a
#: subject's variance and the subject-by-stimulus variance relative to the total.
_MIN_TOTAL_VARIANCE = 1e-6
_MIN_SUBJECT_VARIANCE = 1e-8
_MIN_INTERACTION_VARIANCE = 1e-3

#: The step of the scale is estimated from a sample of this many votes.
_STEP_SAMPLE_SIZE = 10_000
#: Clipping a score by less than this fraction of the scale is not reported.
_NEGLIGIBLE_CLIPPING = 1e-3

_MIN_MEAN_DISPERSION = 0.5
_MIN_TREND_STIMULUS_COUNT = 10
#: The degrees of freedom that the prior contributes if all stimuli have the same dispersion.
_MAX_PRIOR_DEGREES_OF_FREEDOM = 40
#: The weight of the prior per degree of freedom. Full weight would be right on average, but would make the intervals
#: of the most disputed stimuli too narrow.
_PRIOR_WEIGHT_PER_DEGREE = 0.25


@dataclass(frozen=True, eq=False)
class _ModelFit:
    """The output of `fit_hierarchical_model`, and the weights that it was given."""

    qualities: FloatArray
    quality_variances: FloatArray
    biases: FloatArray
    bias_variances: FloatArray
    precisions: FloatArray
    prior_bias_variance: float
    weights: FloatArray


@dataclass(frozen=True, eq=False)
class _Errors:
    """The uncertainty of the qualities for the given panel."""

    variances: FloatArray
    dispersions: FloatArray  #: each stimulus's residual variance, relative to that of its subjects
    prior_degrees: float  #: the degrees of freedom of the prior on the dispersions


def can_fit_subject_model(votes: Votes) -> bool:
    """Return whether some subjects share a stimulus and some stimuli share a subject."""
    cell_count = len(votes) - votes.repeat_count
    return votes.has_subjects and cell_count > max(votes.stimulus_count, votes.subject_count)


def estimate_hierarchical(votes: Votes, notes: list[str]) -> ScoreEstimates:
    """Fit vote = quality + bias + inconsistency x noise. Every stimulus and subject of `votes` must have a vote."""
    model = _SubjectModel(votes)
    fit = model.fit_cells(np.ones(len(model.cells), dtype=np.float32))
    if np.ptp(model.cells.vote_counts):
        fit = model.fit_cells(model.compute_repeat_weights(fit))
    errors = model.analyze_errors(fit)
    if errors.prior_degrees < _MAX_PRIOR_DEGREES_OF_FREEDOM:
        # Disagreement about a few stimuli must not be attributed to the subjects, whose weights would then hide it.
        cell_dispersions = errors.dispersions[model.cells.stimulus_ids]
        fit = model.fit_cells(np.asarray(fit.weights / cell_dispersions, dtype=np.float32))
        errors = model.analyze_errors(fit, errors)

    scores = np.clip(fit.qualities, *votes.scale)
    if clipped_count := int(np.sum(np.abs(scores - fit.qualities) > _NEGLIGIBLE_CLIPPING * votes.scale_width)):
        notes.append(_notes.note_clipped_scores(score_count=clipped_count))
    # Another panel would have another mean bias, which no vote of this one can reveal.
    between_subject_variance = max(fit.prior_bias_variance - float(fit.bias_variances.mean()), 0)
    panel_variances = between_subject_variance / model.count_connected_subjects(notes)
    residual_degrees = max(len(model.cells) - votes.stimulus_count - votes.subject_count + 1, 1)
    return ScoreEstimates(
        scores=scores,
        standard_errors=np.sqrt(errors.variances + panel_variances),
        degrees_of_freedom=np.minimum(model.rater_counts - 1 + errors.prior_degrees, residual_degrees),
        vote_counts=votes.counts_by_stimulus,
        subject_columns={
            "bias": fit.biases,
            "inconsistency": fit.precisions**-0.5,
            "bias_ci": Z_CRITICAL_VALUE * np.sqrt(fit.bias_variances),
        },
    )


class _SubjectModel:
    """The model for the cell means of some votes, to be fitted with any weights."""

    def __init__(self, votes: Votes) -> None:
        self._votes = votes
        self.cells = votes.compute_cells()
        self.rater_counts = np.bincount(self.cells.stimulus_ids)
        self._total_variance = max(float(self.cells.means.var()), _MIN_TOTAL_VARIANCE * votes.scale_width**2)
        self._min_variance = max(_estimate_rounding_variance(votes) / 2, _MIN_SUBJECT_VARIANCE * self._total_variance)

    def fit_cells(self, weights: FloatArray) -> _ModelFit:
        """Fit the model with each cell counting as `weights` votes."""
        parameters = fit_hierarchical_model(
            np.cumsum(self.rater_counts),
            self.cells.subject_ids,
            self.cells.means,
            weights,
            self._votes.subject_count,
            self._total_variance,
            self._min_variance,
        )
        return _ModelFit(*parameters, weights)

    def compute_repeat_weights(self, fit: _ModelFit) -> FloatArray:
        """Weight the cells by their repeats, which average out noise but not the subject-by-stimulus interaction."""
        cells = self.cells
        within_cell_squares = self._votes.values @ self._votes.values - cells.vote_counts @ cells.means**2
        noise_variance = max(float(within_cell_squares) / self._votes.repeat_count, 0)
        mean_cell_variance = float(np.mean(1 / fit.precisions[cells.subject_ids]))
        interaction_variance = max(
            mean_cell_variance - noise_variance * float(np.mean(1 / cells.vote_counts)),
            _MIN_INTERACTION_VARIANCE * self._total_variance,
        )
        cell_variances = interaction_variance + noise_variance / cells.vote_counts
        return ((interaction_variance + noise_variance) / cell_variances).astype(np.float32)

    def analyze_errors(self, fit: _ModelFit, previous: _Errors | None = None) -> _Errors:
        """Estimate the error of each quality. `previous` has the dispersions that the weights of `fit` include."""
        bias_terms, square_sums = sum_error_terms(
            self.cells.stimulus_ids,
            self.cells.subject_ids,
            self.cells.means,
            fit.weights,
            fit.qualities,
            fit.biases,
            fit.bias_variances,
            fit.precisions,
        )
        included_dispersions = 1.0 if previous is None else previous.dispersions
        relative_scores = np.clip((fit.qualities - self._votes.scale[0]) / self._votes.scale_width, 0, 1)
        dispersions, prior_degrees = _moderate_dispersions(
            square_sums * included_dispersions, self.rater_counts - 1, relative_scores
        )
        # A large residual lowers its own subject's precision, so the standardized squares are too small by this factor.
        overfitting_factor = 1 + 2 / (len(self.cells) / self._votes.subject_count + PRIOR_VOTE_COUNT)
        noise_variances = overfitting_factor * dispersions / included_dispersions * fit.quality_variances
        return _Errors(noise_variances + bias_terms * fit.quality_variances**2, dispersions, prior_degrees)

    def count_connected_subjects(self, notes: list[str]) -> IntArray:
        """Count, for each stimulus, the subjects that shared stimuli connect to its raters."""
        cells = self.cells
        component_ids = find_connected_components(cells.stimulus_ids, cells.subject_ids, self._votes.subject_count)
        component_sizes = np.bincount(component_ids)
        if (component_count := int(np.count_nonzero(component_sizes))) > 1:
            notes.append(_notes.note_disconnected_panels(group_count=component_count))
        last_raters = cells.subject_ids[np.cumsum(self.rater_counts) - 1]
        panel_sizes: IntArray = component_sizes[component_ids[last_raters]]
        return panel_sizes


def _estimate_rounding_variance(votes: Votes) -> float:
    """Estimate the variance from rounding to a step of the scale, which even unanimous votes have."""
    sampled_values = votes.values[:: len(votes) // _STEP_SAMPLE_SIZE + 1]
    step = np.diff(np.unique(sampled_values)).min(initial=votes.scale_width / 4)
    return float(step**2 / 12)


def _moderate_dispersions(
    square_sums: FloatArray, degrees_of_freedom: IntArray, relative_scores: FloatArray
) -> tuple[FloatArray, float]:
    """Estimate each stimulus's residual variance relative to the model's, by empirical Bayes.

    The prior is weak if the stimuli differ in dispersion, as when subjects disagree about some and not about others.
    Return the dispersions and the degrees of freedom of the prior.
    """
    prior_dispersions = _fit_dispersion_trend(square_sums, degrees_of_freedom, relative_scores)
    prior_degrees = _estimate_prior_degrees(square_sums / prior_dispersions, degrees_of_freedom)
    prior_weight = _PRIOR_WEIGHT_PER_DEGREE * prior_degrees
    return (square_sums + prior_weight * prior_dispersions) / (degrees_of_freedom + prior_weight), prior_degrees


def _fit_dispersion_trend(
    square_sums: FloatArray, degrees_of_freedom: IntArray, relative_scores: FloatArray
) -> FloatArray:
    """Regress the dispersion on p (1 - p), where p is the score from 0 to 1, since votes vary less at the ends."""
    mean_dispersion = max(float(square_sums.sum()) / int(degrees_of_freedom.sum()), _MIN_MEAN_DISPERSION)
    if np.count_nonzero(degrees_of_freedom) < _MIN_TREND_STIMULUS_COUNT:
        return np.full(len(square_sums), mean_dispersion)
    root_weights = np.sqrt(degrees_of_freedom)
    predictors = np.column_stack([np.ones(len(relative_scores)), relative_scores * (1 - relative_scores)])
    coefficients = np.linalg.lstsq(predictors * root_weights[:, None], square_sums / np.maximum(root_weights, 1))[0]
    trend: FloatArray = np.clip(predictors @ coefficients, mean_dispersion / 4, mean_dispersion * 2)
    return trend


def _estimate_prior_degrees(square_sums: FloatArray, degrees_of_freedom: IntArray) -> float:
    """Estimate the prior's degrees of freedom by the method of moments, from detrended `square_sums`.

    A chi-squared variable with d degrees of freedom, times a dispersion with mean 1 and squared coefficient of
    variation c, has the second moment d (d + 2) (1 + c). A prior with 2 / c degrees of freedom has that variation.
    """
    is_informative = degrees_of_freedom > 0
    degrees = degrees_of_freedom[is_informative]
    sums = square_sums[is_informative]
    first_moment = sums.sum() / degrees.sum()
    second_moment = np.sum(sums**2 / (degrees + 2)) / degrees.sum()
    squared_variation = float(second_moment / first_moment**2 - 1)
    if squared_variation <= 2 / _MAX_PRIOR_DEGREES_OF_FREEDOM:
        return _MAX_PRIOR_DEGREES_OF_FREEDOM
    return 2 / squared_variation
