"""The correctness of the sampler: uniform ranks under its own prior, and coverage from a cold start."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from qoelab.core.execution.parallel import map_parallel
from qoelab.core.kernels.normal import INFINITE_THRESHOLD
from qoelab.sem._algorithms.chain import Chain
from qoelab.sem._algorithms.draws import Draws
from qoelab.sem._algorithms.joint_chain import JointChain
from qoelab.sem._algorithms.latent_means import compute_group_moments
from qoelab.sem._algorithms.sampler import sample_short_chain
from qoelab.sem._algorithms.scores import MeasurementModel, draw_normal_scores
from qoelab.sem._algorithms.structure import compute_implied_covariance, compute_standard_deviations
from qoelab.sem._algorithms.structure_builder import build_structure
from qoelab.sem._algorithms.study import NO_SUBJECT, Covariate, Item, Study
from qoelab.sem._kernels import priors
from qoelab.sem._kernels.state import MEDIATOR_LOADING
from qoelab.sem._readers.syntax import read_model

STRUCTURE = build_structure(read_model("A =~ a + b + c; B =~ d + e + f; C =~ g + h + i + a; C ~ A + B + x"))
#: Constrains two ordinal loadings, the loading of a continuous item and two paths. The item i is an observed mediator.
CONSTRAINED_STRUCTURE = build_structure(
    read_model("A =~ a + l*b + l*c; B =~ d + m*e + m*f; C =~ g + h; C ~ p*A + p*B + x; i ~ C + x")
)
#: A covariate acts on the moderated cause A, and the constraint makes the sweep hold two loadings.
MODERATED_STRUCTURE = build_structure(
    read_model("A =~ a + b + c; B =~ d + m*e + m*f; C =~ g + h + i; A ~ x; A ~~ B; C ~ A + B + x + A:x")
)
#: The equal loadings are those of B, whose variance depends on the path from its cause.
ENDOGENOUS_STRUCTURE = build_structure(
    read_model("A =~ a + b + c; B =~ d + m*e + m*f; C =~ g + h + i; B ~ A; C ~ A + B + x")
)
#: The shared items of a joint model. The item d has its own parameters in each group.
SHARED_MASK = np.arange(9) != 3
CATEGORY_COUNTS = np.array([5, 2, 0, 4, 3, 3, 7, 3, 0])
SUBJECT_COUNT = 12
CONDITIONS = ("1", "2", "3")
DRAWS_PER_RANK = 9
#: The ranks are uniform for any value. This one is a few autocorrelation times of a typical loading or path.
SWEEPS_PER_DRAW = 8
#: Wide enough that the acceptance probability of `apply_constraints` stays below 1 almost everywhere.
MULTIPLIER_PROPOSAL_SCALE = 6


def draw_prior_thresholds(response_sds, rng):
    thresholds = np.tile([-INFINITE_THRESHOLD] + [INFINITE_THRESHOLD] * 7, (len(CATEGORY_COUNTS), 1))
    for item_thresholds, category_count, response_sd in zip(thresholds, CATEGORY_COUNTS, response_sds, strict=True):
        if category_count:
            values = rng.normal(0, priors.THRESHOLD_SD * response_sd, category_count - 1)
            item_thresholds[1:category_count] = np.sort(values)
        else:
            intercept, multiplier = rng.normal(0, priors.THRESHOLD_SD * response_sd, 2)
            item_thresholds[1:3] = intercept, abs(multiplier)
    return thresholds


def draw_unconstrained_parameters(structure, rng):
    paths = structure.path_mask * rng.standard_t(2, structure.path_mask.shape) / np.sqrt(2)
    residual_correlation = np.eye(structure.latent_count)
    if structure is not ENDOGENOUS_STRUCTURE:
        residual_correlation[0, 1] = residual_correlation[1, 0] = rng.uniform(-1, 1)
    scaled_loadings = structure.loading_mask * priors.LOADING_SCALE * rng.standard_t(4, structure.loading_mask.shape)
    return paths, residual_correlation, scaled_loadings


def apply_constraints(paths, scaled_loadings, rng):
    """Set the dependent parameters of `CONSTRAINED_STRUCTURE` in place, and return the multiplier of the item c.

    The result is None with a probability of 1 minus their relative prior density, for rejection sampling.
    """
    scaled_loadings[5, 1] = scaled_loadings[4, 1]
    paths[2, 1] = paths[2, 0] * scaled_loadings[3, 1] / scaled_loadings[0, 0]
    multiplier = abs(rng.normal(0, priors.THRESHOLD_SD * MULTIPLIER_PROPOSAL_SCALE))
    scaled_loadings[2, 0] = scaled_loadings[1, 0] * multiplier
    sd_ratio = np.hypot(1, scaled_loadings[2, 0]) / MULTIPLIER_PROPOSAL_SCALE
    multiplier_exponent = (multiplier / priors.THRESHOLD_SD / MULTIPLIER_PROPOSAL_SCALE) ** 2 * (1 - sd_ratio**-2) / 2
    density = np.prod((1 + (scaled_loadings[[2, 5], [0, 1]] / priors.LOADING_SCALE) ** 2 / 4) ** -2.5)
    density *= (1 + paths[2, 1] ** 2) ** -1.5 / (sd_ratio * MULTIPLIER_PROPOSAL_SCALE)
    return multiplier if np.log(rng.random() / density) < multiplier_exponent else None


def draw_prior_parameters(structure, rng):
    """Draw every parameter once, for a study with subjects, conditions and a covariate but no answers yet."""
    latent_count = structure.latent_count
    while True:
        paths, residual_correlation, scaled_loadings = draw_unconstrained_parameters(structure, rng)
        if structure is MODERATED_STRUCTURE or structure is ENDOGENOUS_STRUCTURE:
            scaled_loadings[5, 1] = scaled_loadings[4, 1]
            if rng.random() < (1 + (scaled_loadings[5, 1] / priors.LOADING_SCALE) ** 2 / 4) ** -2.5:
                break
        elif not structure.constraints or (multiplier := apply_constraints(paths, scaled_loadings, rng)):
            break
    covariance = compute_implied_covariance(paths, residual_correlation)
    score_sds = compute_standard_deviations(covariance)
    loadings = np.where(structure.mediator_mask, MEDIATOR_LOADING, scaled_loadings / score_sds)
    thresholds = draw_prior_thresholds(np.sqrt(1 + np.diag(loadings @ covariance @ loadings.T)), rng)
    if structure is CONSTRAINED_STRUCTURE:
        thresholds[2, 2] = multiplier
    shifts = rng.normal(0, priors.SHIFT_SD * score_sds, (len(CONDITIONS), latent_count))
    subject_covariance = stats.invwishart.rvs(
        latent_count + 1, priors.SUBJECT_SCALE * np.diag(score_sds**2), random_state=rng
    )
    subject_effects = draw_normal_scores(np.zeros((SUBJECT_COUNT, latent_count)), subject_covariance, rng)

    items = tuple(Item(name, tuple(range(count))) for name, count in zip(structure.items, CATEGORY_COUNTS, strict=True))
    row_indices = np.arange(SUBJECT_COUNT * len(CONDITIONS))
    subject_ids, condition_ids = np.divmod(row_indices, len(CONDITIONS))
    covariate_values = rng.normal(size=(len(row_indices), 1))
    covariates = (Covariate("x", None, 0, 1),)
    if structure.moderations:
        covariate_values = np.round(covariate_values) * [1, 0]
        covariates += (Covariate("A:x", None, 0, 1, factors=covariates),)
    study = Study(items, covariates, np.empty(0), covariate_values, subject_ids, condition_ids, CONDITIONS, row_indices)
    subject_precision = np.linalg.inv(subject_covariance)
    parameters = (loadings, thresholds, paths, residual_correlation, shifts, shifts, subject_precision, subject_effects)
    return Draws(structure, study, *(parameter[None] for parameter in parameters))


def draw_study(truth, rng):
    """Draw answers from `truth` with 10 % missing. Return the study and the latent responses behind its answers."""
    scores = draw_normal_scores(truth.compute_row_means(0), truth.compute_row_covariance(0), rng)
    error_seed = rng.integers(2**32)
    answers = MeasurementModel.from_draw(truth, 0).draw_answers(scores, np.random.default_rng(error_seed))
    responses = truth.loadings[0] @ scores.T + np.random.default_rng(error_seed).standard_normal(answers.shape)
    answers[rng.random(answers.shape) < 0.1] = np.nan
    return replace(truth.study, answers=answers), responses


def compute_invariant_quantities(draws):
    """Compute quantities that do not depend on the sign or origin of any construct."""
    score_sds = compute_standard_deviations(draws.conditional_covariance)
    quantities = [
        draws.compute_monitored_quantities(),
        draws.thresholds[:, 0, 2] - draws.thresholds[:, 0, 1],
        draws.thresholds[:, 2, 2],
        draws.subject_covariance[:, 2, 2] / draws.within_covariance[:, 2, 2],
        (draws.shifts[:, 0] - draws.shifts[:, 1]) / score_sds,
    ]
    return np.abs(np.column_stack(quantities))


def set_true_state(chain, truth, responses):
    for name, array in chain.state._asdict().items():
        array[:] = responses if name == "responses" else getattr(truth, name)[0]


def rank_initial_state(create_chain, compute_quantities, rng):
    """Rank the quantities of the true state among the draws of a chain that runs both ways from it.

    The truth is at a random index of the chain (Besag and Clifford 1989), so the ranks are uniform however slowly it
    mixes, as it does for the loadings of 0.999 that the prior sometimes gives.
    """
    truth_index = rng.integers(DRAWS_PER_RANK + 1)
    chain = create_chain()
    segments = [chain.pack_parameters().copy(), chain.sample_parameters(truth_index, thinning=SWEEPS_PER_DRAW)]
    segments.append(create_chain().sample_parameters(DRAWS_PER_RANK - truth_index, thinning=SWEEPS_PER_DRAW))
    quantities = compute_quantities(chain, np.vstack(segments))
    tie_breakers = 1 + 1e-9 * rng.standard_normal((DRAWS_PER_RANK, 1))
    return (quantities[1:] < quantities[0] * tie_breakers).sum(axis=0)


def compute_true_ranks(structure, rng):
    truth = draw_prior_parameters(structure, rng)
    study, responses = draw_study(truth, rng)

    def create_chain():
        chain = Chain(structure, study, rng)
        set_true_state(chain, truth, responses)
        return chain

    return rank_initial_state(
        create_chain, lambda chain, draws: compute_invariant_quantities(chain.unpack_draws(draws)), rng
    )


def compute_joint_ranks(structure, rng):
    """Rank the truth in a joint model of three groups."""
    first, *later_groups = (draw_prior_parameters(structure, rng) for _ in range(3))
    latent_scales = np.exp(np.c_[[0, 1, 1]] * rng.normal(0, priors.LATENT_SCALE_SD, (3, structure.latent_count)))
    item_scales = np.exp(np.c_[[0, 1, 1]] * rng.normal(0, priors.ITEM_SCALE_SD, (3, len(SHARED_MASK))))
    is_finite = np.abs(first.thresholds) < INFINITE_THRESHOLD
    for group, truth in enumerate(later_groups, 1):
        scales = item_scales[group, :, None]
        truth.loadings[:, SHARED_MASK] = (first.loadings * scales * latent_scales[group])[:, SHARED_MASK]
        truth.thresholds[:, SHARED_MASK] = (first.thresholds * scales**is_finite)[:, SHARED_MASK]
    studies, responses = zip(*(draw_study(truth, rng) for truth in (first, *later_groups)), strict=True)

    def create_chain():
        chain = JointChain(structure, studies, SHARED_MASK, rng)
        for arguments in zip(chain.chains, (first, *later_groups), responses, strict=True):
            set_true_state(*arguments)
        chain.groups.latent_scales[:] = latent_scales
        chain.groups.item_scales[:] = item_scales
        return chain

    def compute_quantities(chain, packed_draws):
        moments = compute_group_moments(chain, packed_draws, first.loadings[0]).reshape(len(packed_draws), -1)
        first_draws, _, last_draws = chain.unpack_draws(packed_draws)[0]
        return np.hstack([np.abs(moments), *map(compute_invariant_quantities, (first_draws, last_draws))])

    return rank_initial_state(create_chain, compute_quantities, rng)


@pytest.mark.parametrize(
    ("compute_ranks", "structure", "replicate_count"),
    [
        pytest.param(compute_true_ranks, STRUCTURE, 800, id="unconstrained"),
        pytest.param(compute_true_ranks, CONSTRAINED_STRUCTURE, 200, id="constrained"),
        pytest.param(compute_true_ranks, MODERATED_STRUCTURE, 60, id="moderated"),
        pytest.param(compute_true_ranks, ENDOGENOUS_STRUCTURE, 100, id="endogenous"),
        pytest.param(compute_joint_ranks, STRUCTURE, 60, id="joint"),
    ],
)
def test_simulation_based_calibration_gives_uniform_ranks(compute_ranks, structure, replicate_count):
    ranks = np.array(map_parallel(lambda _, rng: compute_ranks(structure, rng), range(replicate_count)))
    p_values = [stats.chisquare(np.bincount(column, minlength=DRAWS_PER_RANK + 1)).pvalue for column in ranks.T]
    assert min(p_values) > 0.001
    assert abs(ranks.mean() - DRAWS_PER_RANK / 2) < 0.1 * np.sqrt(800 / replicate_count)


def test_intervals_from_a_cold_start_cover_the_truth_at_42_rows():
    row_count = 42
    structure = build_structure(read_model("A =~ a + b + c + d; B =~ e + f + g + h; B ~ A"))
    items = tuple(Item(name, (1, 2, 3, 4, 5)) for name in structure.items)
    loadings = np.array([0.6, 0.7, 0.8, 0.85] * 2)
    expected = np.append(loadings, 0.5)

    def fit_replicate(_, rng):
        scores = draw_normal_scores(np.zeros((row_count, 2)), np.array([[1, 0.5], [0.5, 1]]), rng)
        errors = np.sqrt(1 - loadings**2) * rng.standard_normal((row_count, len(items)))
        responses = loadings * np.repeat(scores, 4, axis=1) + errors
        study = Study(
            items=items,
            covariates=(),
            answers=np.ascontiguousarray(np.digitize(responses.T, [-1.3, -0.4, 0.4, 1.3]), float),
            covariate_values=np.empty((row_count, 0)),
            subject_ids=np.full(row_count, NO_SUBJECT),
            condition_ids=np.zeros(row_count, int),
            conditions=("",),
            row_indices=np.arange(row_count),
        )
        return sample_short_chain(structure, study, 300, rng, thinning=2).compute_monitored_quantities()

    draws = np.array(map_parallel(fit_replicate, range(120)))
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
    assert 0.92 < np.mean((lower < expected) & (expected < upper)) < 0.98
    assert_allclose(draws.mean(axis=(0, 1)), expected, atol=0.07)  # the priors shrink towards 0
