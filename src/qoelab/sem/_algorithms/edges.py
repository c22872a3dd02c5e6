"""Verdicts on pairs of constructs, from the probabilities of directed edges."""

import itertools
from collections.abc import Sequence

import pandas as pd

from qoelab.core.arrays import FloatArray

MIN_VERDICT_PROBABILITY = 0.9


def build_edge_table(constructs: Sequence[str], edge_probabilities: FloatArray) -> pd.DataFrame:
    """Tabulate each pair of `constructs`, where ``edge_probabilities[a, b]`` is the probability that a causes b."""
    rows = []
    for first, second in itertools.combinations(range(len(constructs)), 2):
        forward = edge_probabilities[first, second]
        backward = edge_probabilities[second, first]
        probabilities = {"a->b": forward, "b->a": backward, "none": max(1 - forward - backward, 0)}
        mode = max(probabilities, key=probabilities.__getitem__)
        verdict = mode if probabilities[mode] >= MIN_VERDICT_PROBABILITY else "undetermined"
        rows.append((constructs[first], constructs[second], verdict, probabilities[mode], *probabilities.values()))
    return pd.DataFrame(rows, columns=["a", "b", "verdict", "probability", "p_a_to_b", "p_b_to_a", "p_none"])


def compute_verdict_rates(edge_probabilities: FloatArray, true_edges: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Compute the fractions of the `true_edges` (cause, effect) that get the right verdict and a wrong one."""
    right_count = 0
    wrong_count = 0
    for cause, effect in true_edges:
        forward = edge_probabilities[cause, effect]
        backward = edge_probabilities[effect, cause]
        right_count += int(forward >= MIN_VERDICT_PROBABILITY)
        wrong_count += int(max(backward, 1 - forward - backward) >= MIN_VERDICT_PROBABILITY)
    return right_count / len(true_edges), wrong_count / len(true_edges)
