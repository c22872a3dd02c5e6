"""Inference in a trained Bayesian network: forward to a row's target, and backward from a poor outcome."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # loads scipy.special on first use
from numpy.lib.stride_tricks import sliding_window_view

from qoelab.core.arrays import FloatArray
from qoelab.predict._algorithms.bands import find_band
from qoelab.predict._algorithms.features import Feature
from qoelab.predict._algorithms.learners.bayes_network import BayesNetwork
from qoelab.predict._options import Bands

#: The draws of this many rows are retained for figures.
DISPLAYED_ROW_COUNT = 12

_MAX_DRAW_COUNT = 2000
_BLOCK_ROW_COUNT = 1000
#: An input's cost is measured from the effect that the best 5 % of the training rows reach.
_REFERENCE_QUANTILE = 0.95
#: Consecutive rows use the same noise values, rotated by this prime number of positions.
_NOISE_ROTATION = 37
#: It keeps a set of weights from summing to zero.
_MIN_WEIGHT = 1e-300


def tabulate_parameters(network: BayesNetwork, feature_names: Sequence[str], target: str) -> pd.DataFrame:
    """Tabulate the draws of the parameters. A curve is represented by its total rise, and levels are omitted."""
    draws = {f"a[{name}]": network.a[:, node] for node, name in enumerate(network.names)}
    for index, (basis, name) in enumerate(zip(network.inputs, feature_names, strict=True)):
        total = network.b[:, network.column_inputs == index].sum(axis=1)
        if basis.shape == "line":
            draws[f"b[{name}]"] = total
        elif basis.shape == "ramps":
            draws[f"rise[{name}]"] = total * basis.unit
    draws |= {f"c[{name}]": network.c[:, node] for node, name in enumerate(network.names)}
    draws["c0"] = network.a[:, -1]
    draws |= {f"sigma[{name}]": network.sigma[:, node] for node, name in enumerate((*network.names, target))}
    return pd.DataFrame(draws)


class PredictiveSampler:
    """Samples the target of each row, conditional on the inputs and the sub-scores that the row has."""

    def __init__(self, network: BayesNetwork, training_X: FloatArray, seed: int) -> None:
        rng = np.random.default_rng(seed)
        draws = slice(None, None, -(-len(network.b) // _MAX_DRAW_COUNT))
        self._network = network
        self._node_weights = network.node_weights[draws]
        self._slopes = network.slopes[draws]
        self._intercepts = self._node_weights * network.a[draws]
        self._noise_variances = (self._node_weights * network.sigma[draws]) ** 2
        draw_count = len(self._slopes)
        # Shuffled normal quantiles have far less Monte Carlo error than random noise.
        self._noise = rng.permutation(scipy.special.ndtri((np.arange(draw_count) + 0.5) / draw_count))
        effects = network.compute_effects(training_X)
        self._prior_effects = rng.permuted(effects[rng.integers(len(effects), size=draw_count)], axis=0)

    def sample_target(self, X: FloatArray, sub_scores: FloatArray) -> FloatArray:
        """Return draws of shape (row, draw). `sub_scores` is standardized, with NaN where one is not observed."""
        network = self._network
        nodes = np.column_stack([sub_scores, np.full(len(X), np.nan)])
        is_latent = np.isnan(nodes)
        is_input_used = is_latent[:, network.input_nodes]
        columns = [basis.transform(X[:, i]) * is_input_used[:, i, None] for i, basis in enumerate(network.inputs)]
        draws: FloatArray = np.hstack(columns) @ self._slopes.T + is_latent @ self._intercepts.T
        draws += np.nan_to_num(nodes) @ self._node_weights.T
        draws += (network.find_missing_inputs(X) & is_input_used) @ self._prior_effects.T
        draws += np.sqrt(is_latent @ self._noise_variances.T) * _rotate_samples_per_row(self._noise, len(X))
        return draws

    def summarize_rows(
        self, X: FloatArray, sub_scores: FloatArray, scale: tuple[float, float], level: float, bands: Bands
    ) -> pd.DataFrame:
        """Tabulate each row's posterior mean, SD, interval and band probabilities."""
        blocks = (slice(start, start + _BLOCK_ROW_COUNT) for start in range(0, len(X), _BLOCK_ROW_COUNT))
        summaries = [
            _summarize_draws(self.sample_target(X[rows], sub_scores[rows]), scale, level, bands) for rows in blocks
        ]
        return pd.concat(summaries, ignore_index=True)

    def tabulate_draws(self, X: FloatArray, sub_scores: FloatArray, row_numbers: Sequence[int]) -> pd.DataFrame:
        """Tabulate the draws of the first `DISPLAYED_ROW_COUNT` rows, with a column for each."""
        rows = slice(DISPLAYED_ROW_COUNT)
        draws = self.sample_target(X[rows], sub_scores[rows])
        return pd.DataFrame(draws.T, columns=[f"row {number}" for number in row_numbers[rows]])


def _rotate_samples_per_row(samples: FloatArray, row_count: int) -> FloatArray:
    offset_count = _NOISE_ROTATION * row_count
    windows = sliding_window_view(np.resize(samples, len(samples) + offset_count), len(samples))
    return windows[:offset_count:_NOISE_ROTATION]


def _summarize_draws(draws: FloatArray, scale: tuple[float, float], level: float, bands: Bands) -> pd.DataFrame:
    clipped = np.clip(draws, *scale)
    low, high = np.quantile(clipped, [0.5 - level / 2, 0.5 + level / 2], axis=1)
    summary = {"prediction": np.clip(draws.mean(axis=1), *scale), "sd": draws.std(axis=1), "low": low, "high": high}
    limits = {**bands, find_band(-np.inf, bands): -np.inf} if bands else {}
    higher_probability = np.zeros(len(draws))
    for name, limit in limits.items():
        probability = (clipped >= limit).mean(axis=1)
        summary[f"p_{name}"] = probability - higher_probability
        higher_probability = probability
    return pd.DataFrame(summary)


def compute_input_costs(network: BayesNetwork, training_X: FloatArray, X: FloatArray) -> FloatArray:
    """Compute how much higher each row's target would be with each input at its reference value."""
    reference_effects = np.quantile(network.compute_effects(training_X), _REFERENCE_QUANTILE, axis=0)
    return np.where(network.find_missing_inputs(X), 0, np.maximum(reference_effects - network.compute_effects(X), 0))


def compute_node_costs(
    network: BayesNetwork, training_X: FloatArray, X: FloatArray, sub_scores: FloatArray
) -> FloatArray:
    """Compute the costs of the inputs and then of the sub-scores. An observed sub-score replaces its inputs."""
    is_input_of = network.input_nodes[:, None] == np.arange(len(network.names))
    training_effects = network.compute_effects(training_X) @ is_input_of
    intercepts = (network.a[:, :-1] * network.c).mean(axis=0)
    reference_effects = np.quantile(training_effects, _REFERENCE_QUANTILE, axis=0) + intercepts
    score_costs = np.fmax(reference_effects - sub_scores * network.c.mean(axis=0), 0)
    is_latent = np.column_stack([np.isnan(sub_scores), np.ones(len(X), dtype=bool)])
    input_costs = compute_input_costs(network, training_X, X) * is_latent[:, network.input_nodes]
    return np.hstack([input_costs, score_costs])


def compute_outcome_weights(network: BayesNetwork, X: FloatArray, threshold: float) -> tuple[FloatArray, float]:
    """Return the posterior weight of each row given a target of at most `threshold`, and that outcome's probability."""
    mean, missing_variance = network.predict(X)
    noise_variance = np.sum((network.node_weights * network.sigma) ** 2, axis=1).mean()
    log_likelihoods = scipy.special.log_ndtr((threshold - mean) / np.sqrt(missing_variance + noise_variance))
    return scipy.special.softmax(log_likelihoods) + _MIN_WEIGHT, float(np.exp(log_likelihoods).mean())


def summarize_inputs(
    network: BayesNetwork, features: Sequence[Feature], training_X: FloatArray, X: FloatArray, weights: FloatArray
) -> pd.DataFrame:
    """Tabulate each input's cost and distribution over the rows of `X` with these `weights`, the costliest first."""
    costs = compute_input_costs(network, training_X, X)
    records = []
    for index, feature in enumerate(features):
        is_costliest = (costs.argmax(axis=1) == index) & (costs[:, index] > 0)
        record: dict[str, object] = {
            "input": feature.name,
            "costliest": weights @ is_costliest,
            "cost": weights @ costs[:, index],
        }
        is_present = ~np.isnan(X[:, index])
        x = X[is_present, index]
        if len(x) and feature.levels:
            record["level"] = feature.levels[np.bincount(x.astype(int), weights[is_present]).argmax()]
        elif len(x):
            low, median, high = np.quantile(x, [0.05, 0.5, 0.95], weights=weights[is_present], method="inverted_cdf")
            record |= {"low": low, "median": median, "high": high, "usual": np.nanmedian(training_X[:, index])}
        records.append(record)
    return pd.DataFrame(records).sort_values("cost", ascending=False, kind="stable")
