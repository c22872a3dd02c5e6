"""Simulated tables for the prediction benchmark. No person rated anything in them.

Each function returns a `group` column, the target `mos` on the scale from 1 to 5, and otherwise only features.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

VOTE_SD = 0.7


def simulate_metrics(rng, group_count, row_count, metric_count):
    """Simulate encodes whose correlated metrics share a bias by content, which a contrast of the metrics removes."""
    groups = np.arange(row_count) % group_count
    complexity, texture, appeal = rng.normal(size=(3, group_count))[:, groups]
    log_rate = rng.uniform(-2, 2, row_count)
    latent = 1.1 * log_rate - 0.8 * complexity + rng.normal(0, 0.2, row_count)
    table = pd.DataFrame({"group": groups, "kbps": 2000 * np.exp(log_rate)})
    for index in range(metric_count):
        bias = rng.normal(0, 0.7) * texture + rng.normal(0, 0.4) * complexity + rng.normal(0, 0.15, group_count)[groups]
        reading = latent + bias + rng.normal(0, 0.15, row_count)
        table[f"metric{index}"] = (35 + 4 * reading, expit(reading + 2), 100 * expit(reading))[index % 3]
    return _add_ratings(table, expit(1.2 * latent + 0.1 * appeal), 24, rng)


def simulate_random_response(rng, group_count, row_count, feature_count, viewer_count=20, missing_fraction=0.0):
    """Simulate a product of random impairments in half of the features. Some features vary mainly between groups."""
    groups = np.arange(row_count) % group_count
    table = pd.DataFrame({"group": groups, "setting": rng.choice(list("abcd"), row_count)})
    common_factor = rng.normal(size=row_count)
    quality = table["setting"].map(dict(zip("abcd", rng.uniform(0.8, 1, 4), strict=True))).to_numpy()
    relevant_count = feature_count // 2 + 1
    for index in range(feature_count):
        between_fraction = rng.choice([0, 0, 0.5, 0.95])
        within = 0.5 * common_factor + 0.87 * rng.normal(size=row_count)
        x = between_fraction**0.5 * rng.normal(size=group_count)[groups] + (1 - between_fraction) ** 0.5 * within
        if index < relevant_count:
            impairments = (expit(rng.uniform(1, 4) * (x - rng.normal(0.5, 0.5))), 1 - np.exp(-(x**2) / 3), expit(-x))
            quality = quality * (1 - rng.uniform(0.6, 1) / (1 + index / 2) * impairments[rng.integers(3)])
        observed = (x, np.exp(x), np.round(1.5 * x))[rng.integers(3)]
        table[f"x{index}"] = np.where(rng.random(row_count) < missing_fraction, np.nan, observed)
    quality = quality / quality.max() + rng.normal(0, 0.03, group_count)[groups]
    return _add_ratings(table, quality, viewer_count, rng)


def simulate_calls(rng, group_count, row_count):
    """Simulate speech, whose quality is not monotone in the level."""
    calls = pd.DataFrame(
        {
            "group": np.arange(row_count) % group_count,
            "loss": rng.exponential(2, row_count),
            "kbps": rng.uniform(6, 64, row_count),
            "noise_db": rng.uniform(20, 70, row_count),
            "level_db": rng.uniform(-45, -10, row_count),
        }
    )
    transmission_quality = (1 - np.exp(-calls["kbps"] / 10)) / (1 + calls["loss"] / 5)
    noise_factor = expit((62 - calls["noise_db"]) / 7)
    level_factor = np.exp(-(((calls["level_db"] + 24) / 25) ** 2))
    talker_bias = rng.normal(0, 0.025, group_count)[calls["group"]]
    return _add_ratings(calls, transmission_quality * noise_factor * level_factor + talker_bias, 24, rng)


def simulate_headset_votes(rng, group_count, row_count):
    """Simulate single votes on virtual reality, where the worse of latency and refresh rate decides."""
    trials = pd.DataFrame(
        {
            "group": np.arange(row_count) % group_count,
            "lag_ms": rng.choice([10, 20, 40, 80, 160], row_count),
            "hz": rng.choice([45, 72, 90, 120], row_count),
            "pixels": rng.uniform(1, 8, row_count),
            "motion": rng.choice(["a", "b"], row_count),
        }
    )
    latency_quality = expit(4 - trials["lag_ms"] / np.where(trials["motion"] == "a", 12, 30))
    quality = np.minimum(latency_quality, trials["hz"] / 100) * trials["pixels"] / (trials["pixels"] + 0.7)
    return _add_ratings(trials, quality + rng.normal(0, 0.075, group_count)[trials["group"]], 1, rng)


def simulate_images(rng, group_count, row_count):
    """Simulate distorted images. Each metric has its own sensitivity to each distortion and to the content's detail."""
    groups = np.arange(row_count) % group_count
    detail = rng.normal(size=group_count)[groups]
    distortions = rng.integers(4, size=row_count)
    severity = rng.uniform(-2, 2, row_count) + np.array([0.5, -0.6, 0.2, -0.3])[distortions] * detail
    table = pd.DataFrame({"group": groups, "distortion": np.array(["blur", "noise", "jpeg", "banding"])[distortions]})
    for name, transform in (("psnr", np.negative), ("ssim", lambda x: expit(2 - x)), ("lpips", np.exp), ("vif", expit)):
        bias = rng.normal(0, 0.4, 4)[distortions] + rng.normal(0, 0.6) * detail
        table[name] = transform(
            severity + bias + rng.normal(0, 0.2, group_count)[groups] + rng.normal(0, 0.2, row_count)
        )
    table["si"] = 60 + 15 * (detail + rng.normal(0, 0.3, group_count)[groups])
    return _add_ratings(table, expit(-1.3 * severity), 20, rng)


def simulate_telephony(rng, group_count, row_count):
    """Simulate conversations with additive impairments of the codec, bursty loss and delay, and two idle features."""
    codecs = rng.integers(5, size=row_count)
    calls = pd.DataFrame(
        {
            "group": np.arange(row_count) % group_count,
            "codec": np.array(list("abcde"))[codecs],
            "loss_pct": rng.choice([0, 0.5, 1, 2, 5, 10], row_count),
            "burst_ratio": rng.uniform(1, 3, row_count),
            "delay_ms": rng.choice([20, 100, 200, 400, 600], row_count),
            "duration_s": rng.uniform(30, 200, row_count),
            "rssi_db": rng.normal(-70, 8, row_count),
        }
    )
    codec_impairment = np.array([0, 7, 11, 15, 20])[codecs]
    loss_ratio = calls["loss_pct"] / (calls["loss_pct"] / calls["burst_ratio"] + np.array([5, 25, 19, 16, 10])[codecs])
    delay_impairment = 0.024 * calls["delay_ms"] + 0.07 * np.maximum(calls["delay_ms"] - 177, 0)
    rating = 93 - codec_impairment - (95 - codec_impairment) * np.minimum(loss_ratio, 1) - delay_impairment
    return _add_ratings(calls, expit((rating - 50) / 20 + rng.normal(0, 0.15, group_count)[calls["group"]]), 16, rng)


def simulate_page_loads(rng, group_count, row_count):
    """Simulate single votes on web pages, logarithmic in a waiting time that four timings, with gaps, approximate."""
    groups = np.arange(row_count) % group_count
    log_wait = rng.normal(0.8, 0.8, row_count)
    pages = pd.DataFrame({"group": groups, "task": rng.choice(["read", "search", "shop"], row_count)})
    for name, noise_sd in (("first_byte_s", 0.8), ("first_paint_s", 0.4), ("speed_index_s", 0.25), ("load_s", 0.5)):
        timings = np.exp(log_wait + rng.normal(0, noise_sd, row_count))
        pages[name] = np.where(rng.random(row_count) < 0.1, np.nan, timings)
    pages["age"] = rng.integers(18, 70, group_count)[groups]
    pages["object_count"] = rng.poisson(60, row_count)
    quality = (
        0.8 - np.where(pages["task"] == "search", 0.35, 0.22) * log_wait + rng.normal(0, 0.08, group_count)[groups]
    )
    return _add_ratings(pages, quality, 1, rng)


def simulate_sessions(rng, group_count, row_count):
    """Simulate adaptive streaming, summarized by 14 redundant features. Recent segments and stalls count most."""
    groups = np.arange(row_count) % group_count
    levels = np.clip(
        rng.uniform(0, 5, (row_count, 1)) + rng.normal(0, 0.8, (row_count, 8)).cumsum(axis=1), 0, 5
    ).round()
    complexity, bias = rng.normal(size=(2, group_count))[:, groups, None]
    quality = expit(0.9 * levels - 1.3 - 0.6 * complexity)
    vmaf = 100 * quality + 4 * bias
    stalls_s = rng.exponential(2, levels.shape) * (rng.random(levels.shape) < 0.1)
    sessions = pd.DataFrame(
        {
            "group": groups,
            "device": rng.choice(["phone", "tv"], row_count),
            "initial_delay_s": rng.exponential(1, row_count),
            "stall_count": (stalls_s > 0).sum(axis=1),
            "stall_total_s": stalls_s.sum(axis=1),
            "since_last_stall_s": 4 * (stalls_s[:, ::-1].cumsum(axis=1) == 0).sum(axis=1),
            "bitrate_kbps": (300 * 1.9**levels).mean(axis=1),
            "height": (240 * 1.35**levels).mean(axis=1),
            "switch_count": (np.diff(levels) != 0).sum(axis=1),
            "psnr": (30 + 2 * levels - 2 * complexity + 2 * bias).mean(axis=1),
            "vmaf_mean": vmaf.mean(axis=1),
            "vmaf_min": vmaf.min(axis=1),
            "vmaf_last": vmaf[:, -1],
            "vmaf_drop": np.maximum(-np.diff(vmaf), 0).sum(axis=1),
            "fps": rng.choice([24, 30, 60], group_count)[groups],
        }
    )
    recency = np.linspace(0.5, 1.5, 8) / 8
    picture = (quality @ recency) ** np.where(sessions["device"] == "phone", 0.7, 1)
    continuity = np.exp(-2 * np.sqrt(stalls_s) @ recency - 0.02 * sessions["initial_delay_s"])
    return _add_ratings(sessions, picture * continuity + rng.normal(0, 0.03, group_count)[groups], 24, rng)


def simulate_games(rng, group_count, row_count):
    """Simulate cloud games with thresholds, in which a game's pace sets how much delay and frame rate matter."""
    groups = np.arange(row_count) % group_count
    pace = rng.uniform(0, 1, group_count)[groups]
    rounds = pd.DataFrame(
        {
            "group": groups,
            "actions_per_s": 0.5 + 4 * pace,
            "delay_ms": rng.uniform(0, 300, row_count),
            "fps": rng.choice([15, 30, 60], row_count),
            "mbps": np.exp(rng.uniform(0, 3.5, row_count)),
            "loss_pct": rng.exponential(0.6, row_count),
            "input_device": rng.choice(["pad", "mouse", "touch"], row_count),
        }
    )
    response = expit((260 - 180 * pace - rounds["delay_ms"]) / 40) * (1 - pace * 8 / rounds["fps"])
    picture = rounds["mbps"] / (rounds["mbps"] + rounds["fps"] / 25) * np.where(rounds["loss_pct"] > 1, 0.6, 1)
    quality = (0.3 + 0.7 * response) * picture + rng.normal(0, 0.03, group_count)[groups]
    return _add_ratings(rounds, quality, 12, rng)


def _add_ratings(table, quality, viewer_count, rng):
    """Add the mean of `viewer_count` five-point votes, for a `quality` from 0 to 1."""
    votes = 1 + 4 * np.asarray(quality) + rng.normal(0, VOTE_SD, (viewer_count, len(table)))
    return table.assign(mos=votes.round().clip(1, 5).mean(axis=0))
