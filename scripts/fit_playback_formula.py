"""Fit the built-in playback model, and write src/qoelab/playback/formula.json.

``python scripts/fit_playback_formula.py DIRECTORY``, where the directory holds waterloo_sqoe4_segments.csv (the player
log) and waterloo_sqoe4.csv (session, device, codec, and mos from 0 to 100). The data are the Waterloo Streaming
Quality-of-Experience Database-IV of Duanmu, Liu, Li, Chen, Wang, Wang and Gao (2020),
doi:10.21227/j15a-8r35, CC BY 4.0.

The estimate is the mode of the posterior under independent normal priors. Five contents of one length cannot identify
every parameter, so the priors matter, and the likelihood is tempered.
"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from qoelab import playback, read_table
from qoelab.playback._algorithms.formula import Coefficients, compute_mos, compute_terms
from qoelab.playback._algorithms.playbacks import METRICS
from qoelab.playback._api.models import compute_range_features
from qoelab.playback._options import LogOptions
from qoelab.playback._readers.logs import open_log

#: The model is fitted without a metric and with each of these alone, with shared parameters.
FITTED_METRICS = (None, "vmaf", "psnr", "ssim")
RESIDUAL_SD = 0.45
#: The playbacks share five contents and nine traces, so about this many count as one independent observation.
DESIGN_EFFECT = 10
#: How far the mean score may be from the mean rating.
MEAN_SD = 0.15


@dataclass(frozen=True)
class Prior:
    """A normal prior on a parameter or, if it `is_positive`, on its logarithm."""

    center: float
    sd: float
    is_positive: bool = True

    def compute_value(self, z_score):
        return self.center * np.exp(z_score * self.sd) if self.is_positive else self.center + z_score * self.sd


PRIORS = {
    "bitrate_steepness": Prior(1.3, 0.3),
    "half_quality_kbps": Prior(700, 0.5),
    "height_exponent": Prior(1.2, 0.2),
    "fps_exponent": Prior(0.5, 0.3),
    "hevc_gain": Prior(1.4, 0.15),
    "height_steepness": Prior(1.6, 0.3),
    "half_quality_height": Prior(280, 0.3),
    "phone_height_factor": Prior(0.75, 0.2),
    "half_quality_fps": Prior(5, 0.2),
    "vmaf_offset": Prior(0.2, 0.5, is_positive=False),
    "vmaf_slope": Prior(3.5, 0.3),
    "vmaf_encoding_weight": Prior(0.3, 0.2, is_positive=False),
    "psnr_offset": Prior(0, 1, is_positive=False),
    "psnr_slope": Prior(1, 0.5),
    "psnr_encoding_weight": Prior(0.5, 0.2, is_positive=False),
    "ssim_offset": Prior(0, 1, is_positive=False),
    "ssim_slope": Prior(0.7, 0.5),
    "ssim_encoding_weight": Prior(0.5, 0.2, is_positive=False),
    "recovery_time_s": Prior(3, 0.5),
    "recency": Prior(0.7, 0.5, is_positive=False),
    "stall_weight": Prior(0.08, 0.5),
    "stall_exponent": Prior(0.5, 0.3),
    "stall_recency": Prior(0.3, 0.3, is_positive=False),
    "startup_weight": Prior(0.05, 0.5),
}


def build_coefficients(z_scores):
    return Coefficients(
        **{name: prior.compute_value(z) for (name, prior), z in zip(PRIORS.items(), z_scores, strict=True)}
    )


def keep_metric(playbacks, metric):
    values = {name: column for name, column in playbacks.values.items() if name == metric or name not in METRICS}
    return replace(playbacks, values=values)


def compute_panel_residuals(scores, ratings, panels):
    """Regress the ratings on the scores within each panel of raters, since each uses the scale in its own way."""
    residuals = np.empty(len(scores))
    for panel in np.unique(panels):
        in_panel = panels == panel
        line = np.polyfit(scores[in_panel], ratings[in_panel], 1)
        residuals[in_panel] = ratings[in_panel] - np.polyval(line, scores[in_panel])
    return residuals


def fit_formula(directory):
    """Return the content of formula.json."""
    rated = read_table(directory / "waterloo_sqoe4.csv").set_index("session")
    log = read_table(directory / "waterloo_sqoe4_segments.csv").join(rated[["device", "codec"]], on="session")
    (load_batches,) = open_log(log, LogOptions()).loaders
    (batch,) = load_batches().batches
    rated = rated.loc[batch.descriptors["session"]]
    ratings = 1 + rated["mos"].to_numpy() / 25
    panels = rated["device"].factorize()[0]
    variants = [keep_metric(batch.playbacks, metric) for metric in FITTED_METRICS]

    def compute_residuals(z_scores):
        coefficients = build_coefficients(z_scores)
        parts = [z_scores]
        for playbacks in variants:
            scores = compute_mos(compute_terms(playbacks, coefficients))
            weight = 1 / (RESIDUAL_SD * np.sqrt(DESIGN_EFFECT * len(variants)))
            parts.append(weight * compute_panel_residuals(scores, ratings, panels))
            parts.append([(scores.mean() - ratings.mean()) / MEAN_SD])
        return np.concatenate(parts)

    coefficients = build_coefficients(least_squares(compute_residuals, np.zeros(len(PRIORS)), diff_step=1e-5).x)
    range_features = compute_range_features(playback.features(log).sessions)
    return {
        "fitted_on": "Waterloo SQoE-IV (Duanmu and others, 2020), CC BY 4.0",
        "coefficients": {name: float(f"{value:.3g}") for name, value in vars(coefficients).items()},
        "ranges": {
            name: [float(np.floor(100 * values.min()) / 100), float(np.ceil(100 * values.max()) / 100)]
            for name, values in range_features.items()
        },
    }


if __name__ == "__main__":
    text = json.dumps(fit_formula(Path(sys.argv[1])), indent=1)
    (Path(__file__).parents[1] / "src/qoelab/playback/formula.json").write_text(text + "\n")
    print(text)
