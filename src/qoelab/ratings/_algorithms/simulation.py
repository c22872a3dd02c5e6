"""Simulated votes with a known truth."""

from dataclasses import dataclass

import numpy as np

from qoelab.core.arrays import FloatArray, IntArray

_SCALE = (1, 5)
_QUALITY_RANGE = (1.5, 4.5)
_BIAS_SD = 0.3
_INCONSISTENCY_RANGE = (0.3, 1.0)


@dataclass(frozen=True, eq=False)
class SimulatedStudy:
    """The true parameters of each stimulus and subject, and one entry per vote."""

    qualities: FloatArray
    biases: FloatArray
    inconsistencies: FloatArray
    stimulus_ids: IntArray
    subject_ids: IntArray
    values: IntArray


def simulate_study(stimulus_count: int, subject_count: int, raters_per_stimulus: int, seed: int) -> SimulatedStudy:
    """Draw vote = quality + bias + inconsistency x noise, rounded and clipped to the scale."""
    rng = np.random.default_rng(seed)
    qualities = rng.uniform(*_QUALITY_RANGE, stimulus_count)
    biases = rng.normal(0, _BIAS_SD, subject_count)
    inconsistencies = rng.uniform(*_INCONSISTENCY_RANGE, subject_count)
    raters = [np.sort(rng.choice(subject_count, raters_per_stimulus, replace=False)) for _ in range(stimulus_count)]
    subject_ids = np.concatenate(raters)
    stimulus_ids = np.repeat(np.arange(stimulus_count), raters_per_stimulus)
    noise = inconsistencies[subject_ids] * rng.standard_normal(len(subject_ids))
    opinions = qualities[stimulus_ids] + biases[subject_ids] + noise
    values = np.clip(np.round(opinions), *_SCALE).astype(np.int64)
    return SimulatedStudy(qualities, biases, inconsistencies, stimulus_ids, subject_ids, values)
