"""Simulated conjoint experiments, and how well conjoint measurement recovers a known observer."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_parallel
from qoelab.core.result import Provenance
from qoelab.core.validation import check_integer_range, check_seed
from qoelab.scaling._algorithms.simulation import build_true_scales, simulate_recovery, simulate_trials
from qoelab.scaling._options import DEFAULT_EXPERIMENT_COUNT, NoiseShape, SimulatedObserver, Spacing
from qoelab.scaling._results import BiasStudy, Simulation

MAX_COMBINATION_COUNT = 2000


def simulate(
    *,
    exponent_a: float = SimulatedObserver.exponent_a,
    exponent_b: float = SimulatedObserver.exponent_b,
    weight: float = SimulatedObserver.weight,
    sigma: float = SimulatedObserver.sigma,
    noise: NoiseShape = SimulatedObserver.noise,
    noise_growth: float = SimulatedObserver.noise_growth,
    levels: int = SimulatedObserver.levels,
    spacing: Spacing = SimulatedObserver.spacing,
    repeats: int = SimulatedObserver.repeats,
    seed: int = 0,
) -> Simulation:
    """Simulate a conjoint experiment in which every two stimuli are compared `repeats` times.

    Parameters
    ----------
    exponent_a, exponent_b, weight : float, default 1, 0.5 and 0.5
        A stimulus is perceived as ``a ** exponent_a + weight * b ** exponent_b``, with a and b from 0 to 1.
    sigma : float, default 0.2
        The standard deviation of the decision noise.
    noise : {"normal", "logistic", "uniform", "laplace", "student"}
        The distribution of the noise. Student's t has 3 degrees of freedom.
    noise_growth : float, default 1
        The ratio of the noise at the strongest stimulus to that at the weakest.
    levels : int, default 5
        The number of levels of each dimension.
    spacing : {"physical", "perceptual"}
        The scale on which the levels are evenly spaced.
    repeats : int, default 1
        The number of trials for each pair of stimuli.
    seed : int, default 0
        The seed of the order and the responses.

    Returns
    -------
    Simulation
        The trials and the true scales.

    Examples
    --------
    >>> from qoelab import scaling
    >>> len(scaling.simulate(levels=3, repeats=2).trials)
    72
    """
    check_seed(seed)
    observer = SimulatedObserver(
        exponent_a=exponent_a,
        exponent_b=exponent_b,
        weight=weight,
        sigma=sigma,
        noise=noise,
        noise_growth=noise_growth,
        levels=levels,
        spacing=spacing,
        repeats=repeats,
    ).normalize()
    truth = build_true_scales(observer)
    truth["value"] = truth["truth"] / observer.sigma
    return Simulation(
        trials=simulate_trials(observer, np.random.default_rng(seed)),
        truth=truth,
        observer=observer,
        origin=Provenance(_format_call("simulate", asdict(observer)), seed),
    )


def bias(
    *,
    exponent_a: float | Sequence[float] = SimulatedObserver.exponent_a,
    exponent_b: float | Sequence[float] = SimulatedObserver.exponent_b,
    weight: float | Sequence[float] = SimulatedObserver.weight,
    sigma: float | Sequence[float] = SimulatedObserver.sigma,
    noise: NoiseShape | Sequence[NoiseShape] = SimulatedObserver.noise,
    noise_growth: float | Sequence[float] = SimulatedObserver.noise_growth,
    levels: int | Sequence[int] = SimulatedObserver.levels,
    spacing: Spacing | Sequence[Spacing] = SimulatedObserver.spacing,
    repeats: int | Sequence[int] = SimulatedObserver.repeats,
    experiments: int = DEFAULT_EXPERIMENT_COUNT,
    seed: int = 0,
    jobs: int | None = None,
) -> BiasStudy:
    """Simulate many experiments for each observer, fit the additive probit model, and compare with the truth.

    Parameters
    ----------
    exponent_a, exponent_b, weight, sigma, noise, noise_growth, levels, spacing, repeats
        As in `simulate`. Each may be a list, and every combination is simulated.
    experiments : int, default 1000
        The number of experiments for each combination.
    seed : int, default 0
        The seed of the experiments.
    jobs : int, optional
        The number of workers; by default one for each core.

    Returns
    -------
    BiasStudy
        The bias and the standard deviation of the recovered scales.

    Examples
    --------
    >>> from qoelab import scaling
    >>> scaling.bias(repeats=[1, 5], experiments=20).settings["trials"].tolist()
    [300, 1500]
    """
    check_integer_range(experiments, "experiments", 10, 100_000)
    arguments = {
        "exponent_a": exponent_a,
        "exponent_b": exponent_b,
        "weight": weight,
        "sigma": sigma,
        "noise": noise,
        "noise_growth": noise_growth,
        "levels": levels,
        "spacing": spacing,
        "repeats": repeats,
    }
    grid = {name: np.ravel(np.asarray(values)).tolist() for name, values in arguments.items()}
    if not 0 < math.prod(map(len, grid.values())) <= MAX_COMBINATION_COUNT:
        raise InputError(f"A bias study takes 1 to {MAX_COMBINATION_COUNT:,} combinations. Change the lists of values.")
    observers = [
        SimulatedObserver(**dict(zip(grid, combination, strict=True))).normalize()
        for combination in itertools.product(*grid.values())
    ]
    task = partial(simulate_recovery, experiment_count=experiments)
    recoveries = map_parallel(task, observers, seed=seed, jobs=jobs, label="Simulating", remote=True)

    setting_rows = []
    level_tables = []
    for number, (observer, (summary, level_table)) in enumerate(zip(observers, recoveries, strict=True), start=1):
        setting_rows.append({"setting": number} | asdict(observer) | summary)
        level_table.insert(0, "setting", number)
        level_tables.append(level_table)
    return BiasStudy(
        settings=pd.DataFrame(setting_rows),
        levels=pd.concat(level_tables, ignore_index=True),
        varied_parameters=[name for name, values in grid.items() if len(values) > 1],
        experiments=experiments,
        origin=Provenance(_format_call("bias", {**arguments, "experiments": experiments}), seed),
    )


def _format_call(function: str, arguments: dict[str, object]) -> str:
    keywords = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return f"qoelab.scaling.{function}({keywords})"
