"""The features of each playback: waits, outcome, bitrate, resolution, quality metrics and switches."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.playback._algorithms.playbacks import METRICS, Outcome, Playbacks

STALL_FEATURES = ("stall_count", "stall_total_s", "stall_longest_s")
#: The rates that are reported for groups and variants, and the outcomes that each counts.
OUTCOME_RATES = {
    "failure_rate": (Outcome.START_FAILURE, Outcome.PLAYBACK_FAILURE),
    "start_failure_rate": (Outcome.START_FAILURE,),
    "exit_before_start_rate": (Outcome.EXIT_BEFORE_START,),
    "abandonment_rate": (Outcome.ABANDONED,),
}

_RECENT_WINDOW_S = 10
_LOWER_IS_BETTER = ("vqm", "qp")


def compute_features(playbacks: Playbacks) -> pd.DataFrame:
    """Compute a row of features for each playback. What the log cannot show is NaN."""
    measured = {
        "duration_s": np.where(playbacks.has_duration, playbacks.total_duration, np.nan),
        "initial_delay_s": playbacks.initial_delay,
        **_compute_stall_features(playbacks),
        **_compute_encoding_features(playbacks),
        **_count_switches(playbacks),
        **_compute_metric_features(playbacks),
    }
    if not playbacks.has_started.all():
        measured = {name: np.where(playbacks.has_started, values, np.nan) for name, values in measured.items()}
        measured["duration_s"][~playbacks.has_started] = 0
    return pd.DataFrame({**measured, "missing_s": playbacks.missing_duration, "outcome": playbacks.outcome})


def finalize_features(features: pd.DataFrame) -> pd.DataFrame:
    """Give the concatenated results of `compute_features` their public types and columns."""
    counts = [name for name in features.columns if name.endswith("_count") and features[name].notna().all()]
    outcomes = features["outcome"].to_numpy()
    names = pd.array([outcome.name.lower() for outcome in Outcome if outcome != Outcome.UNKNOWN], dtype="str")
    unused = ["outcome"] if features["missing_s"].any() else ["outcome", "missing_s"]
    return (
        features.drop(columns=unused)
        .astype(dict.fromkeys(counts, np.int64))
        .assign(failed=np.isin(outcomes, OUTCOME_RATES["failure_rate"]), outcome=names.take(outcomes, allow_fill=True))
    )


def compute_rebuffering_ratio(times: pd.DataFrame) -> pd.Series:
    """Compute the time stalled over the time stalled or playing, from ``stall_total_s`` and ``duration_s``."""
    return times["stall_total_s"] / (times["stall_total_s"] + times["duration_s"])


def compute_outcome_indicators(outcomes: FloatArray) -> pd.DataFrame:
    """Compute 1 or 0 for each playback and each of `OUTCOME_RATES`, and NaN if the outcome is unknown."""
    is_known = outcomes != Outcome.UNKNOWN
    return pd.DataFrame(
        {name: np.where(is_known, np.isin(outcomes, counted), np.nan) for name, counted in OUTCOME_RATES.items()}
    )


def _compute_stall_features(playbacks: Playbacks) -> dict[str, FloatArray]:
    stalls = playbacks.stalls
    playback_count = len(playbacks.groups)
    total = np.bincount(stalls.playback, stalls.duration, playback_count)
    longest = np.zeros(playback_count)
    with np.errstate(invalid="ignore"):
        np.maximum.at(longest, stalls.playback, stalls.duration)
    last_position = np.zeros(playback_count)
    np.maximum.at(last_position, stalls.playback, stalls.position)
    media_duration = np.where(playbacks.has_duration, playbacks.total_duration, np.nan)
    features = {
        "stall_count": np.bincount(stalls.playback, minlength=playback_count),
        "stall_total_s": total,
        "stall_longest_s": longest,
        "since_last_stall_s": np.maximum(media_duration - last_position, 0),
    }
    return {name: np.where(playbacks.has_stall_data, values, np.nan) for name, values in features.items()}


def _compute_encoding_features(playbacks: Playbacks) -> dict[str, FloatArray]:
    groups = playbacks.groups
    duration = playbacks.duration
    features = {}
    if (bitrate := playbacks.values.get("bitrate")) is not None:
        window_start = groups.broadcast(playbacks.total_duration - _RECENT_WINDOW_S)
        recent_duration = np.minimum(np.maximum(playbacks.end_position - window_start, 0), duration)
        recent_mean = groups.compute_mean(bitrate, recent_duration)
        features["bitrate_mean_kbps"] = groups.compute_mean(bitrate, duration)
        features["bitrate_geomean_kbps"] = np.exp(groups.compute_mean(np.log(bitrate), duration))
        features["bitrate_min_kbps"] = groups.min(bitrate)
        features["bitrate_last10_kbps"] = np.where(playbacks.has_duration, recent_mean, np.nan)
    if (height := playbacks.values.get("height")) is not None:
        features["height_mean"] = groups.compute_mean(height, duration)
        features["height_min"] = groups.min(height)
    if (fps := playbacks.values.get("fps")) is not None:
        features["fps_mean"] = groups.compute_mean(fps, duration)
    return features


def _count_switches(playbacks: Playbacks) -> dict[str, FloatArray]:
    if "level" not in playbacks.values:
        return {}
    groups = playbacks.groups
    is_switch = np.abs(groups.compute_steps(groups.fill_gaps(playbacks.values["level"]))) > 0
    counts = {"switch_count": groups.sum(is_switch)}
    ordering = playbacks.values.get("bitrate", playbacks.values.get("height"))
    if ordering is not None:
        is_decrease = groups.compute_steps(groups.fill_gaps(ordering)) < 0
        counts["switch_down_count"] = groups.sum(is_switch & is_decrease)
    return counts


def _compute_metric_features(playbacks: Playbacks) -> dict[str, FloatArray]:
    """Compute the mean of each metric, and further statistics of the first."""
    groups = playbacks.groups
    logged_metrics = [name for name in METRICS if name in playbacks.values]
    features = {}
    for name in logged_metrics:
        values = playbacks.values[name]
        features[f"{name}_mean"] = groups.compute_mean(values, playbacks.duration)
        if name == logged_metrics[0] and name not in _LOWER_IS_BETTER:
            drops = np.maximum(-groups.compute_steps(groups.fill_gaps(values)), 0)
            features[f"{name}_min"] = groups.min(values)
            features[f"{name}_last"] = values[groups.last_rows]
            features[f"{name}_drop_total"] = groups.sum(drops)
    return features
