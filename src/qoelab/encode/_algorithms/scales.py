"""Pooling of per-frame values, and the scale on which each metric is nearly linear in the CRF."""

import math

import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.encode._options import Metric

#: The change of a linearized metric for 1 more CRF in x264, on typical content.
TYPICAL_SLOPE = -0.15

#: Keeps the logit finite for a score at either end of the scale.
_VMAF_MARGIN = 0.1
_MIN_SSIM_LOSS = 1e-6


def pool_frame_values(values: FloatArray, metric: Metric, percentile: float | None) -> float:
    """Compute the mean quality or a percentile of it. For PSNR, `values` are MSEs over the squared peak value."""
    if metric.name != "psnr":
        return float(values.mean() if percentile is None else np.percentile(values, percentile))
    relative_mse = float(values.mean() if percentile is None else np.percentile(values, 100 - percentile))
    return min(-10 * math.log10(relative_mse), metric.max_value) if relative_mse else metric.max_value


def linearize_quality(quality: float, metric: Metric) -> float:
    """Convert `quality` to a negative logarithm of distortion; for VMAF, to the logit."""
    if metric.name == "psnr":
        return quality * math.log(10) / 10
    if metric.name == "vmaf":
        clipped_quality = min(max(quality, _VMAF_MARGIN), 100 - _VMAF_MARGIN)
        return math.log(clipped_quality / (100 - clipped_quality))
    return -math.log(max(1 - quality, _MIN_SSIM_LOSS))


def convert_logits_to_vmaf(logits: FloatArray) -> FloatArray:
    """Invert `linearize_quality` for VMAF."""
    vmaf: FloatArray = 100 / (1 + np.exp(-logits))
    return vmaf
