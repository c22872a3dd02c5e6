"""Adaptive sampling against balanced designs, on simulated observers: error, coverage and the time to choose a trial.

Usage: python benchmarks/adaptive.py [accuracy] [latency]. The default is latency.

Fifteen observers answer one trial each at a time. "Identical" observers follow the probit model. "Different" observers
each perceive every level with an offset of SD 0.3 and lapse at their own rate of up to 4 %; the truth is then the scale
of the population, whose unit includes those offsets.
"""

import math
import sys
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
from measure import limit_threads, print_table

from qoelab import scaling
from qoelab.scaling._algorithms.design import build_comparison_terms, enumerate_comparisons
from qoelab.scaling._algorithms.pairs import JOD_PER_UNIT
from qoelab.scaling._shared import AdaptiveSampler

OBSERVER_COUNT = 15
FIRST_SEED = 1000


@dataclass(frozen=True)
class Experiment:
    kind: str
    level_counts: tuple[int, ...]
    span: float
    balanced_trial_count: int
    adaptive_trial_count: int
    run_count: int


EXPERIMENTS = [
    Experiment("pairs", (20,), 8, 300, 210, 100),
    Experiment("pairs", (20,), 2, 300, 330, 100),
    Experiment("pairs", (100,), 8, 1500, 1050, 8),
    Experiment("pairs", (100,), 2, 1500, 1650, 8),
    Experiment("conjoint", (5, 5), 6, 900, 630, 60),
    Experiment("conjoint", (5, 5), 2, 900, 630, 60),
    Experiment("triads", (10,), 5, 360, 360, 100),
    Experiment("triads", (10,), 10, 360, 360, 100),
]


def draw_true_scale(experiment, rng):
    if experiment.kind == "pairs":
        return rng.uniform(0, experiment.span, experiment.level_counts[0])
    spans = [experiment.span, 1 + (experiment.span - 2) / 4]
    scales = [np.linspace(0, 1, count) ** rng.uniform(0.5, 1.5) for count in experiment.level_counts]
    return np.concatenate([span * scale for span, scale in zip(spans, scales, strict=False)])


def simulate_trials(experiment, observer_scales, lapse_rates, is_adaptive, rng):
    """Return the stimuli and the response of each trial. The observers take the trials in turn."""
    comparisons = enumerate_comparisons(math.prod(experiment.level_counts), 3 if experiment.kind == "triads" else 2)
    trial_count = experiment.adaptive_trial_count if is_adaptive else experiment.balanced_trial_count
    balanced_order = np.concatenate(
        [rng.permutation(len(comparisons)) for _ in range(trial_count // len(comparisons) + 1)]
    )
    sampler = AdaptiveSampler(experiment.kind, experiment.level_counts, rng)
    batches = []
    for start in range(0, trial_count, OBSERVER_COUNT):
        if is_adaptive:
            stimuli = np.array([sampler.choose_comparison() for _ in range(OBSERVER_COUNT)])
        else:
            stimuli = comparisons[balanced_order[start : start + OBSERVER_COUNT]]
        terms, signs, _ = build_comparison_terms(stimuli, experiment.level_counts)
        is_first_chosen = np.take_along_axis(observer_scales, terms, axis=1) @ signs > rng.normal(size=OBSERVER_COUNT)
        is_first_chosen ^= rng.random(OBSERVER_COUNT) < lapse_rates
        for comparison, response in zip(stimuli, is_first_chosen, strict=True):
            sampler.record_response(comparison, response)
        batches.append((stimuli, is_first_chosen))
    return map(np.concatenate, zip(*batches, strict=True))


def estimate_scale(experiment, stimuli, is_first_chosen):
    """Fit the posterior in both arms, so that only the sampling differs. Return values and confidence limits."""
    trials = pd.DataFrame({"subject": np.arange(len(stimuli)) % OBSERVER_COUNT, "resp": is_first_chosen})
    if experiment.kind == "pairs":
        trials[["a", "b"]] = stimuli
        scale = scaling.pairs(trials, estimator="posterior").scale
        return scale[["jod", "jod_low", "jod_high"]].to_numpy().T / JOD_PER_UNIT["probit"]
    if experiment.kind == "triads":
        trials[["s1", "s2", "s3"]] = stimuli
        scale = scaling.difference(trials.assign(resp=~is_first_chosen), estimator="posterior").scale
    else:
        trials[["x_1", "x_2"]], trials[["y_1", "y_2"]] = np.unravel_index(stimuli, experiment.level_counts)
        scale = scaling.conjoint(trials, estimator="posterior").scale
    return scale[["value", "ci_low", "ci_high"]].to_numpy().T


def evaluate_arm(experiment, offset_sd, max_lapse_rate, is_adaptive):
    """Return the RMSE (of the scale from 0 to 1 for triads) and the coverage of the 95 % intervals."""
    offsets_per_decision = {"pairs": 2, "conjoint": 4, "triads": 6}[experiment.kind]
    squared_errors = []
    is_covered = []
    for seed in range(FIRST_SEED, FIRST_SEED + experiment.run_count):
        rng = np.random.default_rng(seed)
        mean_scale = draw_true_scale(experiment, rng)
        observer_scales = mean_scale + rng.normal(0, offset_sd, (OBSERVER_COUNT, len(mean_scale)))
        lapse_rates = rng.uniform(0, max_lapse_rate, OBSERVER_COUNT)
        stimuli, is_first_chosen = simulate_trials(experiment, observer_scales, lapse_rates, is_adaptive, rng)
        values, lower, upper = estimate_scale(experiment, stimuli, is_first_chosen)
        truth = mean_scale / np.sqrt(1 + offsets_per_decision * offset_sd**2)
        if experiment.kind == "pairs":
            truth -= truth.mean()
        is_free = lower < upper
        errors = values / values[-1] - truth / truth[-1] if experiment.kind == "triads" else values - truth
        squared_errors += (errors[is_free] ** 2).tolist()
        is_covered += ((lower <= truth) & (truth <= upper))[is_free].tolist()
    return np.sqrt(np.mean(squared_errors)), np.mean(is_covered)


def benchmark_accuracy():
    rows = []
    for experiment in EXPERIMENTS:
        for observers, offset_sd, max_lapse_rate in (("identical", 0, 0), ("different", 0.3, 0.04)):
            balanced_rmse, _ = evaluate_arm(experiment, offset_sd, max_lapse_rate, is_adaptive=False)
            adaptive_rmse, coverage = evaluate_arm(experiment, offset_sd, max_lapse_rate, is_adaptive=True)
            rows.append(
                {
                    "design": f"{experiment.kind} {experiment.level_counts}, span {experiment.span}",
                    "observers": observers,
                    "trial ratio": experiment.adaptive_trial_count / experiment.balanced_trial_count,
                    "adaptive RMSE": adaptive_rmse,
                    "RMSE ratio": adaptive_rmse / balanced_rmse,
                    "coverage": coverage,
                }
            )
    print_table(rows)


def benchmark_latency():
    rng = np.random.default_rng(0)
    rows = []
    for item_count in (20, 100, 500):
        true_values = rng.uniform(0, 8, item_count)
        sampler = AdaptiveSampler("pairs", [item_count], rng)
        for _ in range(10 * item_count):
            first, second = rng.choice(item_count, 2, replace=False)
            sampler.record_response((first, second), true_values[first] - true_values[second] > rng.normal())
        durations_s = []
        for _ in range(100):
            start_s = time.process_time()
            first, second = sampler.choose_comparison()
            durations_s.append(time.process_time() - start_s)
            sampler.record_response((first, second), true_values[first] - true_values[second] > rng.normal())
        rows.append(
            {
                "items": item_count,
                "median ms": 1e3 * np.median(durations_s),
                "90 % ms": 1e3 * np.quantile(durations_s, 0.9),
            }
        )
    print_table(rows)


BENCHMARKS = {"accuracy": benchmark_accuracy, "latency": benchmark_latency}

if __name__ == "__main__":
    with limit_threads():
        for benchmark_name in sys.argv[1:] or ["latency"]:
            BENCHMARKS[benchmark_name]()
