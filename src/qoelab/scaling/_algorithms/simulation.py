"""The simulated observer of Knoblauch, Tandeau de Marsac and Maloney, and the recovery of its scales."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray
from qoelab.core.deferred import special
from qoelab.scaling._algorithms.binomial import BinomialFit
from qoelab.scaling._algorithms.design import build_comparison_terms, enumerate_comparisons
from qoelab.scaling._algorithms.design_matrix import DesignMatrix
from qoelab.scaling._algorithms.difference import MIN_TOP_VALUE
from qoelab.scaling._algorithms.scale_model import build_pair_signs, index_parameters
from qoelab.scaling._options import NoiseShape, SimulatedObserver

#: The distribution function of each noise shape, scaled to a standard deviation of 1.
_NOISE_DISTRIBUTIONS: dict[NoiseShape, Callable[[FloatArray], FloatArray]] = {
    "normal": special.ndtr,
    "logistic": lambda x: special.expit(x * np.pi / np.sqrt(3)),
    "uniform": lambda x: np.clip(0.5 + x / np.sqrt(12), 0, 1),
    "laplace": lambda x: 0.5 - np.sign(x) * np.expm1(-np.sqrt(2) * np.abs(x)) / 2,
    "student": lambda x: special.stdtr(3, x * np.sqrt(3)),
}
_MAX_BATCH_ELEMENT_COUNT = 1_000_000


def build_true_scales(observer: SimulatedObserver) -> pd.DataFrame:
    """Tabulate the physical `level` of each step of the dimensions a and b, and its perceived value `truth`."""
    steps = np.linspace(0, 1, observer.levels)
    exponents = np.array([[observer.exponent_a], [observer.exponent_b]])
    physical_levels = steps ** (1 / exponents) if observer.spacing == "perceptual" else np.tile(steps, (2, 1))
    perceived_values = physical_levels**exponents * [[1], [observer.weight]]
    dimensions = np.repeat(["a", "b"], observer.levels)
    return pd.DataFrame({"dimension": dimensions, "level": physical_levels.ravel(), "truth": perceived_values.ravel()})


def simulate_trials(observer: SimulatedObserver, rng: np.random.Generator) -> pd.DataFrame:
    """Simulate the responses to every pair of stimuli, in random order and with random positions."""
    terms, p_first = _compute_pair_probabilities(observer)
    pair_indices = rng.permutation(np.tile(np.arange(len(terms)), observer.repeats))
    is_mirrored = rng.random(len(pair_indices)) < 0.5
    is_first_chosen = rng.random(len(pair_indices)) < p_first[pair_indices]
    trial_terms = terms[pair_indices]
    presented_terms = np.where(is_mirrored[:, None], trial_terms[:, [1, 0, 3, 2]], trial_terms)
    physical_levels = build_true_scales(observer)["level"].to_numpy()
    trials = pd.DataFrame(physical_levels[presented_terms], columns=["a_1", "a_2", "b_1", "b_2"])
    trials.insert(0, "resp", (is_first_chosen ^ is_mirrored).astype(int))
    trials.insert(0, "subject", "simulated")
    return trials


def simulate_recovery(
    observer: SimulatedObserver, rng: np.random.Generator, experiment_count: int
) -> tuple[dict[str, float], pd.DataFrame]:
    """Fit the additive probit model to simulated experiments. Return a summary, and the bias at each level."""
    terms, p_first = _compute_pair_probabilities(observer)
    is_origin = np.arange(2 * observer.levels) % observer.levels == 0
    parameter_count = int((~is_origin).sum())
    design = DesignMatrix.from_terms(index_parameters(is_origin)[terms], build_pair_signs(2), parameter_count)
    trial_counts, expected_counts = design.count_responses(p_first, np.full(len(p_first), float(observer.repeats)))
    p_yes = np.minimum(expected_counts / trial_counts, 1)
    initial_fit = BinomialFit(
        design=design, trial_counts=trial_counts, yes_counts=expected_counts, beta=np.zeros(parameter_count)
    )
    batch_size = max(1, _MAX_BATCH_ELEMENT_COUNT // len(trial_counts))
    batches = []
    for start in range(0, experiment_count, batch_size):
        shape = (min(batch_size, experiment_count - start), len(trial_counts))
        batches.append(initial_fit.fit_replicates(rng.binomial(trial_counts.astype(int), p_yes, shape)))
    betas, is_separated = map(np.concatenate, zip(*batches, strict=True))

    scales = np.zeros((experiment_count, len(is_origin)))
    scales[:, ~is_origin] = betas
    top_values = scales[:, observer.levels - 1]
    has_top_value = np.abs(top_values) > MIN_TOP_VALUE
    normalized_scales = scales[has_top_value] / top_values[has_top_value, None]
    levels = build_true_scales(observer)
    levels["mean"] = normalized_scales.mean(axis=0)
    levels["sd"] = normalized_scales.std(axis=0, ddof=1)
    levels["bias"] = levels["mean"] - levels["truth"]
    summary = {
        "trials": len(p_first) * observer.repeats,
        "largest_bias": levels["bias"].iloc[int(levels["bias"].abs().argmax())],
        "mean_sd": levels["sd"][levels["sd"] > 0].mean(),
        "gain": np.nanmean(top_values) * observer.sigma,
        "separated": is_separated.mean(),
    }
    return summary, levels


def _compute_pair_probabilities(observer: SimulatedObserver) -> tuple[IntArray, FloatArray]:
    """For every two stimuli, return their rows of the true scales (a, a, b, b) and P(first chosen)."""
    comparisons = enumerate_comparisons(observer.levels**2, 2)
    terms, _, _ = build_comparison_terms(comparisons, [observer.levels, observer.levels])
    true_values = build_true_scales(observer)["truth"].to_numpy()
    percepts = true_values[terms[:, :2]] + true_values[terms[:, 2:]]
    relative_sd = 1 + (observer.noise_growth - 1) * (percepts - percepts.min()) / np.ptp(percepts)
    decision_sd = observer.sigma * np.sqrt(np.mean(relative_sd**2, axis=1))
    return terms, _NOISE_DISTRIBUTIONS[observer.noise]((percepts[:, 0] - percepts[:, 1]) / decision_sd)
