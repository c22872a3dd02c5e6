"""Simulated held-out tables for the prediction benchmark. No person rated anything in them.

They must never inform the default model. Each function returns a `group` column, the target `mos` on the scale from
1 to 5, and otherwise only features.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

VOTE_THRESHOLDS = np.array([0.12, 0.35, 0.62, 0.86])
PERCEPTION_SD = 0.15
VIEWER_BIAS_SD = 0.06


def simulate_point_clouds(rng, group_count, row_count):
    """Simulate point clouds, whose metrics measure geometry or colour and are biased by density and contrast."""
    groups = np.arange(row_count) % group_count
    density, contrast = rng.normal(size=(2, group_count))[:, groups]
    geometry_level = rng.integers(5, size=row_count)
    colour_level = np.clip(geometry_level + rng.integers(-2, 3, row_count), 0, 4)
    geometry_error = np.exp(0.65 * geometry_level - 2 - 0.45 * density + rng.normal(0, 0.1, row_count))
    colour_error = np.exp(0.55 * colour_level - 2 + 0.45 * contrast + rng.normal(0, 0.1, row_count))
    distortion = np.hypot(geometry_error, colour_error)

    def measure_error(error, log_bias):
        return error * np.exp(log_bias + rng.normal(0, 0.15, group_count)[groups] + rng.normal(0, 0.08, row_count))

    clouds = pd.DataFrame(
        {
            "group": groups,
            "point_psnr": 62 - 20 * np.log10(measure_error(geometry_error, -0.3 * density)),
            "plane_psnr": 67 - 20 * np.log10(measure_error(geometry_error, -0.1 * density)),
            "luma_psnr": 28 - 20 * np.log10(measure_error(colour_error + 0.2 * geometry_error, 0.35 * contrast)),
            "structure_distance": 0.01 * measure_error(distortion, 0.15 * density) ** 1.5,
            "projection_ssim": np.exp(-0.15 * measure_error(distortion, -0.25 * contrast)),
            "bits_per_point": np.exp(1.5 - 0.3 * (geometry_level + colour_level) + 0.3 * contrast - 0.2 * density),
        }
    )
    quality = 0.95 / (1 + distortion**1.8) + rng.normal(0, 0.025, group_count)[groups]
    return _add_panel_ratings(clouds, quality, 20, rng)


def simulate_music_codecs(rng, group_count, row_count):
    """Simulate coded music. Each metric weights three artefacts in its own way and is biased by the excerpt."""
    groups = np.arange(row_count) % group_count
    transience, tonality, brightness = rng.beta(2, 2, (3, group_count))[:, groups]
    codecs = rng.integers(3, size=row_count)
    kbps = rng.choice([16, 24, 32, 48, 64, 96], row_count)
    deficit = (32 / (kbps * np.array([0.75, 1, 1.25])[codecs])) ** 1.2
    artefact_strengths = np.array([[1.3, 0.6, 1.2], [0.8, 1.2, 0.8], [0.7, 1, 0.4]])[codecs]
    artefacts = deficit[:, None] * artefact_strengths * np.column_stack([transience, tonality, brightness])
    artefacts *= rng.lognormal(0, 0.15, artefacts.shape)
    excerpts = pd.DataFrame({"group": groups, "codec": np.array(list("abc"))[codecs]})
    for name, transform in (
        ("noise_to_mask_db", lambda x: 10 * np.log10(x)),
        ("difference_grade", lambda x: -4 * np.tanh(x)),
        ("spectral_similarity", lambda x: 1 / (1 + 0.3 * x)),
        ("modulation_difference", lambda x: 25 * x),
        ("embedding_distance", np.sqrt),
    ):
        log_bias = rng.normal(0, 0.8) * (tonality - 0.5) + rng.normal(0, 0.22, group_count)[groups]
        reading = artefacts @ rng.dirichlet([2, 2, 2]) * np.exp(log_bias + rng.normal(0, 0.1, row_count))
        excerpts[name] = transform(reading)
    annoyance = 0.6 * artefacts.max(axis=1) + 0.25 * artefacts.sum(axis=1)
    return _add_panel_ratings(excerpts, np.exp(-annoyance) + rng.normal(0, 0.02, group_count)[groups], 14, rng)


def simulate_conferences(rng, group_count, row_count):
    """Simulate video meetings with 14 features of the client's statistics, which share one network state."""
    groups = np.arange(row_count) % group_count
    congestion = rng.gamma(1.5, 0.6, row_count)
    motion = rng.lognormal(0, 0.35, group_count)[groups]
    loss_pct = rng.exponential(1.5 * congestion) * (rng.random(row_count) < 0.6)
    kbps = np.minimum(rng.lognormal(7.4, 0.6, row_count) / (1 + congestion), 2500)
    freeze_count = rng.poisson(0.5 * loss_pct + 0.3 * congestion)
    meetings = pd.DataFrame(
        {
            "group": groups,
            "layout": rng.choice(["speaker", "gallery", "slides"], row_count),
            "participant_count": rng.integers(2, 9, row_count),
            "video_kbps": kbps,
            "height": np.array([180, 360, 540, 720])[np.digitize(kbps, [300, 700, 1300])],
            "fps": np.clip(31 - 5 * congestion + rng.normal(0, 2, row_count), 5, 30),
            "qp": np.clip(30 - 5 * np.log(kbps / 800 / motion) + rng.normal(0, 1.5, row_count), 15, 51),
            "rtt_ms": rng.lognormal(4, 0.7, row_count) + 70 * congestion,
            "jitter_ms": 12 * congestion * rng.lognormal(0, 0.4, row_count),
            "loss_pct": loss_pct,
            "concealed_pct": 0.5 * loss_pct * rng.lognormal(0, 0.5, row_count),
            "freeze_count": freeze_count,
            "freeze_s": rng.gamma(freeze_count, 0.7),
            "audio_lead_ms": rng.normal(0, 40 + 50 * congestion),
            "temporal_information": 12 * motion,
        }
    )
    detail_weight = meetings["layout"].map({"speaker": 1, "gallery": 0.7, "slides": 1.2})
    video = (1 - detail_weight * ndtr((meetings["qp"] - 37) / 8) * 0.8) * (meetings["fps"] / 30) ** (0.25 * motion)
    video /= 1 + 0.15 * meetings["freeze_s"]
    audio = np.exp(-0.2 * meetings["concealed_pct"])
    interactivity = 1 - 0.3 * ndtr((meetings["rtt_ms"] - 400 + 15 * meetings["participant_count"]) / 120)
    synchrony = 1 - 0.25 * ndtr((np.maximum(meetings["audio_lead_ms"], -0.5 * meetings["audio_lead_ms"]) - 130) / 40)
    quality = (0.2 * audio + 0.15 * video + 0.65 * audio * video) * interactivity * synchrony
    return _add_panel_ratings(meetings, quality + rng.normal(0, 0.03, group_count)[groups], 18, rng)


def simulate_touch_votes(rng, group_count, row_count):
    """Simulate single votes on a touch screen with vibration. Subjects differ in sensitivity and in scale use."""
    groups = np.arange(row_count) % group_count
    sensitivity, scale_use = rng.lognormal(0, 0.25, (2, group_count))[:, groups]
    trials = pd.DataFrame(
        {
            "group": groups,
            "gesture": rng.choice(["tap", "drag", "type"], row_count),
            "visual_lag_ms": rng.choice([10, 30, 60, 100, 200], row_count),
            "tactile_lag_ms": rng.choice([5, 25, 50, 100, 150], row_count),
            "amplitude_g": rng.choice([0.25, 0.5, 1, 2, 4], row_count),
            "trial_index": np.arange(row_count) // group_count,
            "gaming_hours": (4 * sensitivity**2 * rng.lognormal(0, 0.5, group_count)[groups]).round(),
        }
    )
    threshold_ms = trials["gesture"].map({"tap": 70, "drag": 25, "type": 45}) / sensitivity
    lag_penalty = 0.3 * np.log1p((trials["visual_lag_ms"] / threshold_ms) ** 2) / 2
    asynchrony_penalty = 0.0015 * sensitivity * (trials["tactile_lag_ms"] - trials["visual_lag_ms"]).abs()
    amplitude_penalty = 0.035 * np.log2(trials["amplitude_g"]) ** 2
    quality = 0.95 - lag_penalty - asynchrony_penalty - amplitude_penalty - 0.002 * trials["trial_index"]
    quality = 0.5 + scale_use * (quality - 0.5) + rng.normal(0, 0.07, group_count)[groups]
    return _add_panel_ratings(trials, quality, 1, rng)


def simulate_panoramas(rng, group_count, row_count):
    """Simulate tiled 360-degree video in a factorial design. Head motion, which is not measured, exposes the margin."""
    groups = np.arange(row_count) % group_count
    conditions = np.arange(row_count) // group_count
    head_speed = rng.lognormal(0, 0.4, group_count)[groups]
    levels = {"viewport_qp": [22, 28, 34, 40], "margin_qp_offset": [0, 6, 12], "switch_delay_ms": [30, 150, 500, 1500]}
    design = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    clips = design.iloc[rng.permutation(len(design))[conditions]].reset_index(drop=True).assign(group=groups)
    masking = rng.normal(0, 1.5, group_count)[groups]
    exposure = 1 - np.exp(-head_speed * clips["switch_delay_ms"] / 500)
    effective_qp = clips["viewport_qp"] + exposure * clips["margin_qp_offset"] - masking
    clips["mbps"] = 40 * 2 ** ((22 + masking - clips["viewport_qp"] - 0.5 * clips["margin_qp_offset"]) / 6)
    quality = 0.88 * ndtr((39 - effective_qp) / 9) - 0.008 * exposure * clips["margin_qp_offset"]
    return _add_panel_ratings(clips, quality + rng.normal(0, 0.035, group_count)[groups], 26, rng)


def _add_panel_ratings(table, quality, viewer_count, rng):
    """Add the mean vote of `viewer_count` viewers, who categorize a noisy `quality` from 0 to 1 by thresholds."""
    viewer_biases = rng.normal(0, VIEWER_BIAS_SD, (viewer_count, 1))
    perceived = np.asarray(quality) + viewer_biases + rng.normal(0, PERCEPTION_SD, (viewer_count, len(table)))
    return table.assign(mos=1 + np.digitize(perceived, VOTE_THRESHOLDS).mean(axis=0))
