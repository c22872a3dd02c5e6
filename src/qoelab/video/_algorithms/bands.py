"""The mapping of Botia and others (2016) from metrics to bands of the mean opinion score (MOS)."""

from collections.abc import Mapping

import numpy as np

from qoelab.core.arrays import FloatArray

#: The boundaries between the five bands. Those of ``vqm`` are on the scale of the MSU tool, where lower is better.
_BAND_EDGES = {"psnr": (20, 25, 31, 37), "ssim": (0.55, 0.75, 0.85, 0.93), "vqm": (1.1, 3.9, 6.5, 9)}


def compute_bands(metric_values: Mapping[str, FloatArray]) -> dict[str, FloatArray]:
    """Compute ``band_psnr``, ``band_ssim`` and ``band_vqm`` for the metrics that have values, and ``band_mean``."""
    bands: dict[str, FloatArray] = {}
    for metric, values in metric_values.items():
        is_missing = np.isnan(values)
        if is_missing.all():
            continue
        edge_counts = np.searchsorted(_BAND_EDGES[metric], values, side="right")
        band_numbers = 5 - edge_counts if metric == "vqm" else 1 + edge_counts
        bands[f"band_{metric}"] = np.where(is_missing, np.nan, band_numbers)
    if bands:
        masked_bands = np.ma.masked_invalid(list(bands.values()))
        bands["band_mean"] = np.ma.filled(masked_bands.mean(axis=0), np.nan)
    return bands
