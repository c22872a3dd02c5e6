"""One scale from ratings and paired comparisons, after Perez-Ortiz and others (2020).

An item's value is ``slope * rating + deviation``, and choices follow Thurstone's model of the values. A deviation is
normal, with the error variance of the item's rating plus a mismatch variance that all items share. Few items
determine the mismatch poorly, so it is integrated out with Laplace's approximation.
"""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import linalg, sparse
from qoelab.core.stats.groups import compute_group_means, sum_by_group
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.design_matrix import DesignMatrix
from qoelab.scaling._algorithms.distance_prior import compute_log_probit
from qoelab.scaling._algorithms.scale_model import Responses, build_pair_signs

#: A subject's bias is shrunk as if by this many unbiased votes, the typical ratio of noise to bias variance.
_BIAS_PRIOR_VOTE_COUNT = 2
_BACKFITTING_PASS_COUNT = 30
#: The prior variance of the slope and of an unrated item, in units of the decision noise. It only keeps them finite.
_VAGUE_VARIANCE = 25.0
#: The prior and the grid of the mismatch SD are uniform in its square root. The grid ends at this excess deviance.
_MAX_MISMATCH_SD = 3.0
_MISMATCH_POINT_COUNT = 20
_MAX_EXCESS_DEVIANCE = 10
_MAX_NEWTON_STEP_COUNT = 100
_STEP_TOLERANCE = 1e-6
_MAX_STEP = 2.0


@dataclass(frozen=True, eq=False)
class MeanRatings:
    """The mean rating of each item without the subjects' biases, and its error variance; NaN for an unrated item."""

    means: FloatArray
    variances: FloatArray
    vote_counts: IntArray


@dataclass(frozen=True, eq=False)
class JointFit:
    """The `parameters`, which are the items' values and then the slope for each rating point, and their covariances."""

    parameters: FloatArray
    covariance: FloatArray
    observer_covariance: FloatArray | None  #: with the choices clustered by observer; None for one observer
    observer_count: int
    mismatch_sd: float
    #: The slope over its standard error at the likeliest mismatch. With very few items, the average has no power.
    slope_z: float


@dataclass(frozen=True, eq=False)
class _JointModel:
    design: DesignMatrix
    counts: FloatArray  #: the wins and the losses of each row of `design`
    ratings: FloatArray  #: standardized; 0 for an unrated item
    rating_variances: FloatArray  #: NaN for an unrated item


@dataclass(frozen=True, eq=False)
class _Mode:
    parameters: FloatArray
    prior_precision: FloatArray
    cholesky_factor: FloatArray
    marginal_deviance: float


def compute_mean_ratings(votes: FloatArray, item_ids: IntArray, subject_ids: IntArray, item_count: int) -> MeanRatings:
    """Fit ``vote = item + subject + noise`` by backfitting."""
    rated_items, rated_ids = np.unique(item_ids, return_inverse=True)
    subject_vote_counts = np.bincount(subject_ids)
    biases = np.zeros(len(subject_vote_counts))
    for _ in range(_BACKFITTING_PASS_COUNT):
        rated_means = compute_group_means(votes - biases[subject_ids], rated_ids)
        deviations = votes - rated_means[rated_ids]
        biases = sum_by_group(deviations, subject_ids) / (subject_vote_counts + _BIAS_PRIOR_VOTE_COUNT)
    bias_df = np.sum(subject_vote_counts / (subject_vote_counts + _BIAS_PRIOR_VOTE_COUNT)) - 1
    residual_df = max(len(votes) - len(rated_items) - bias_df, 1)
    noise_variance = np.sum((deviations - biases[subject_ids]) ** 2) / residual_df

    vote_counts = np.bincount(item_ids, minlength=item_count)
    means = np.full(item_count, np.nan)
    means[rated_items] = rated_means
    return MeanRatings(means, noise_variance / np.where(vote_counts > 0, vote_counts, np.nan), vote_counts)


def compute_true_rating_variance(ratings: MeanRatings) -> float:
    """Estimate the variance between the items' ratings that their errors do not explain."""
    return float(np.nanvar(ratings.means, ddof=1) - np.nanmean(ratings.variances))


def fit_joint_scale(
    item_pairs: IntArray, responses: Responses, ratings: MeanRatings, content_ids: IntArray
) -> JointFit:
    """Fit the values of all items. `compute_true_rating_variance` must be positive."""
    model = _build_model(item_pairs, responses, ratings)
    mismatch_sds, conditional_modes, weights = _compute_mismatch_posterior(model)
    parameters = weights @ conditional_modes
    likeliest_mode = _find_mode(model, mismatch_sds[weights.argmax()], conditional_modes[weights.argmax()])
    mismatch_variance = float(weights @ mismatch_sds**2)
    mode = _find_mode(model, np.sqrt(mismatch_variance), parameters)
    covariance = linalg.cho_solve((mode.cholesky_factor, True), np.eye(len(parameters)))
    deviations = conditional_modes - parameters
    attenuations = _compute_content_attenuations(model, parameters, mismatch_variance, content_ids)
    mismatch_covariance = (deviations.T * weights) @ deviations + np.outer(attenuations, attenuations)
    observers, observer_ids = np.unique(responses.subject_ids, return_inverse=True)

    unit_factors = np.append(np.ones(len(model.ratings)), 1 / np.sqrt(compute_true_rating_variance(ratings)))
    covariance_factors = np.outer(unit_factors, unit_factors)
    observer_covariance = None
    if len(observers) > 1:
        meat = _compute_clustered_information(model, mode, responses, observer_ids)
        observer_covariance = (covariance @ meat @ covariance + mismatch_covariance) * covariance_factors
    return JointFit(
        parameters * unit_factors,
        (covariance + mismatch_covariance) * covariance_factors,
        observer_covariance,
        len(observers),
        float(weights @ mismatch_sds),
        float(likeliest_mode.parameters[-1] * likeliest_mode.cholesky_factor[-1, -1]),
    )


def _compute_mismatch_posterior(model: _JointModel) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return a grid of mismatch SDs, the mode of the parameters at each, and their posterior probabilities."""
    roots = (np.arange(_MISMATCH_POINT_COUNT) + 0.5) / _MISMATCH_POINT_COUNT
    mismatch_sds = _MAX_MISMATCH_SD * roots**2
    modes = [np.append(np.zeros(len(model.ratings)), 1.0)]
    deviances: list[float] = []
    for mismatch_sd in mismatch_sds:
        mode = _find_mode(model, mismatch_sd, modes[-1])
        modes.append(mode.parameters)
        deviances.append(mode.marginal_deviance)
        if mode.marginal_deviance > min(deviances) + _MAX_EXCESS_DEVIANCE:
            break
    weights = np.exp((min(deviances) - np.array(deviances)) / 2)
    return mismatch_sds[: len(deviances)], np.array(modes[1:]), weights / weights.sum()


def _compute_content_attenuations(
    model: _JointModel, parameters: FloatArray, mismatch_variance: float, content_ids: IntArray
) -> FloatArray:
    """Estimate by how much each parameter is too small if the mismatch is an error of the ratings, not of the choices.

    Such an error flattens the slope, which is fitted within contents, but averages out of a content's mean rating.
    The data cannot show which method errs, so this counts as uncertainty.
    """
    content_ratings = compute_group_means(model.ratings, content_ids)[content_ids]
    explained_variance = parameters[-1] ** 2 * np.var(model.ratings - content_ratings)
    mismatch_fraction = mismatch_variance / (explained_variance + mismatch_variance)
    return np.append(mismatch_fraction * parameters[-1] * content_ratings, 0)


def _build_model(item_pairs: IntArray, responses: Responses, ratings: MeanRatings) -> _JointModel:
    """Shrink each rating by its reliability, or its error would flatten the slope."""
    design = DesignMatrix.from_terms(item_pairs, build_pair_signs(), len(ratings.means))
    trial_counts, win_counts = design.count_responses(responses.first_chosen, responses.weights)
    true_variance = compute_true_rating_variance(ratings)
    reliabilities = true_variance / (true_variance + ratings.variances)
    standardized_ratings = (ratings.means - np.nanmean(ratings.means)) / np.sqrt(true_variance)
    counts = np.column_stack([win_counts, trial_counts - win_counts])
    return _JointModel(design, counts, np.nan_to_num(reliabilities * standardized_ratings), 1 - reliabilities)


def _find_mode(model: _JointModel, mismatch_sd: float, initial_parameters: FloatArray) -> _Mode:
    """Find the posterior mode by Newton's method. The deviations' variances follow the slope of the previous step."""
    matrix = model.design.matrix
    parameters = initial_parameters.copy()
    for _ in range(_MAX_NEWTON_STEP_COUNT):
        variances = np.nan_to_num(parameters[-1] ** 2 * model.rating_variances + mismatch_sd**2, nan=_VAGUE_VARIANCE)
        prior_precision = _build_prior_precision(model.ratings, variances)
        distances = matrix @ parameters[:-1]
        log_probabilities, log_slopes = compute_log_probit(distances)
        curvatures = np.sum(model.counts * log_slopes * (log_slopes + distances[:, None]), axis=1)
        hessian = prior_precision.copy()
        hessian[:-1, :-1] += (matrix.T @ sparse.diags_array(curvatures) @ matrix).toarray()
        gradient = np.append(matrix.T @ np.sum(model.counts * log_slopes, axis=1), 0) - prior_precision @ parameters
        cholesky_factor = linalg.cholesky(hessian, lower=True)
        step = linalg.cho_solve((cholesky_factor, True), gradient)
        step_size = np.abs(step).max()
        if step_size < _STEP_TOLERANCE:
            break
        parameters += step * min(1, _MAX_STEP / step_size)
    penalized_deviance = parameters @ prior_precision @ parameters - 2 * np.sum(model.counts * log_probabilities)
    log_determinant = np.log(variances).sum() + 2 * np.log(cholesky_factor.diagonal()).sum()
    return _Mode(parameters, prior_precision, cholesky_factor, float(penalized_deviance + log_determinant))


def _build_prior_precision(ratings: FloatArray, variances: FloatArray) -> FloatArray:
    precision = np.diag(np.append(1 / variances, np.sum(ratings**2 / variances) + 1 / _VAGUE_VARIANCE))
    precision[-1, :-1] = -ratings / variances
    precision[:-1, -1] = -ratings / variances
    return precision


def _compute_clustered_information(
    model: _JointModel, mode: _Mode, responses: Responses, observer_ids: IntArray
) -> FloatArray:
    """Compute the meat of the sandwich estimator: the prior precision plus the scatter of the observers' scores."""
    choice_fit = BinomialFit(
        design=model.design,
        trial_counts=model.counts.sum(axis=1),
        yes_counts=model.counts[:, 0],
        beta=mode.parameters[:-1],
    )
    scores = choice_fit.compute_observer_scores(responses.first_chosen, responses.weights, observer_ids)
    information = mode.prior_precision.copy()
    information[:-1, :-1] += scores.T @ scores
    return information
