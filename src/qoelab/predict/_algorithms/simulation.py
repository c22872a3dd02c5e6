"""A simulated streaming study with a known ground truth. No person rated anything in it."""

import numpy as np
import pandas as pd

from qoelab.core.arrays import FloatArray, IntArray

_BITRATE_RANGES_KBPS = {360: (150, 1500), 540: (300, 3000), 720: (500, 6000), 1080: (900, 12_000)}
_STALL_PROBABILITY = 0.35
#: The H.264 bitrate at which a content of average complexity reaches half its best quality at 720p.
_MIDPOINT_KBPS = 450
_HEVC_EFFICIENCY = 1.6
#: Long stalls remove this fraction of the quality, which they approach with this time constant.
_MAX_STALL_PENALTY = 0.65
_STALL_TIME_CONSTANT_S = 4
_VOTE_SD = 0.65


def sample_settings(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Sample the codec, the height, a bitrate that suits the height, and the stall time of each row."""
    rungs = rng.integers(len(_BITRATE_RANGES_KBPS), size=row_count)
    codecs = rng.choice(["h264", "hevc"], row_count)
    log_low, log_high = np.log(list(_BITRATE_RANGES_KBPS.values()))[rungs].T
    bitrates_kbps = np.exp(rng.uniform(log_low, log_high))
    has_stall = rng.random(row_count) < _STALL_PROBABILITY
    stalls_s = np.where(has_stall, rng.gamma(2, 2, row_count), 0)
    return pd.DataFrame(
        {
            "codec": codecs,
            "height": np.array(list(_BITRATE_RANGES_KBPS))[rungs],
            "bitrate_kbps": bitrates_kbps.round(-1).astype(int),
            "stall_s": stalls_s.round(1),
        }
    )


def simulate_ratings(
    settings: pd.DataFrame, content_ids: IntArray, viewer_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Add the metrics, the MOS and its confidence interval to `settings`, for new contents numbered from 0."""
    row_count = len(settings)
    complexity, vmaf_bias, psnr_bias, appeal = rng.standard_normal((4, content_ids.max() + 1))[:, content_ids]
    quality = _compute_picture_quality(settings, complexity)
    stall_factor = 1 - _MAX_STALL_PENALTY * (1 - np.exp(-settings["stall_s"].to_numpy() / _STALL_TIME_CONSTANT_S))
    true_mos = 1 + 3.9 * quality * stall_factor + 0.1 * appeal

    vote_sums = np.zeros(row_count)
    squared_sums = np.zeros(row_count)
    for _ in range(viewer_count):
        votes = np.clip(np.round(true_mos + _VOTE_SD * rng.standard_normal(row_count)), 1, 5)
        vote_sums += votes
        squared_sums += votes**2
    vote_variance = (squared_sums - vote_sums**2 / viewer_count) / (viewer_count - 1)
    return settings.assign(
        vmaf=np.clip(100 * quality + 3 * vmaf_bias + 2 * rng.standard_normal(row_count), 0, 100).round(1),
        psnr=(26 + 18 * quality + 2.5 * psnr_bias + 0.7 * rng.standard_normal(row_count)).round(2),
        mos=(vote_sums / viewer_count).round(3),
        ci=(1.96 * np.sqrt(vote_variance / viewer_count)).round(3),
    )


def _compute_picture_quality(settings: pd.DataFrame, complexity: FloatArray) -> FloatArray:
    """Compute a quality from 0 to 1 that is logistic in the log bitrate, with a ceiling that depends on the height."""
    height = settings["height"].to_numpy()
    efficiency = np.where(settings["codec"] == "hevc", _HEVC_EFFICIENCY, 1)
    log_rate = np.log(settings["bitrate_kbps"].to_numpy() * efficiency / _MIDPOINT_KBPS)
    rate_margin = log_rate - 0.7 * np.log(height / 720) - 0.4 * complexity
    ceiling = 1 - 0.5 * (1 - height / 1080) ** 1.5
    return np.asarray(ceiling / (1 + np.exp(-1.5 * rate_margin)))
