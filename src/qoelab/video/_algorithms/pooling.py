"""Pooling of per-frame values into the metrics of a clip."""

import numpy as np
import pandas as pd

from qoelab.video._algorithms.frame_metrics import convert_mse_to_psnr
from qoelab.video._algorithms.frames import PlanarFormat

#: The number of luma samples for each sample of one chroma plane.
_LUMA_WEIGHTS = {"420": 4, "422": 2, "444": 1}


def pool_frame_metrics(per_frame: pd.DataFrame, pixel_format: PlanarFormat) -> dict[str, float]:
    """Pool every metric that has a column in `per_frame`."""
    pooled = _pool_psnr(per_frame, pixel_format) if "psnr_y" in per_frame else {}
    for name in ("ssim_y", "ms_ssim", "vqm_dct", "vmaf"):
        if name in per_frame:
            pooled[name] = per_frame[name].mean()
    if "vmaf" in per_frame:
        # libvmaf adds 1 to each score, so that a frame with a score of 0 does not zero the result.
        pooled["vmaf_harmonic"] = 1 / (1 / (per_frame["vmaf"] + 1)).mean() - 1
    if "si" in per_frame:
        pooled |= {name: per_frame[name].max() for name in ("si", "ti")}
        pooled |= {f"{name}_mean": per_frame[name].mean() for name in ("si", "ti")}
    return {name: float(value) for name, value in pooled.items()}


def _pool_psnr(per_frame: pd.DataFrame, pixel_format: PlanarFormat) -> dict[str, float]:
    peak = 2**pixel_format.bits - 1
    plane_errors = {plane: per_frame[f"mse_{plane}"].mean() for plane in "yuv" if f"mse_{plane}" in per_frame}
    pooled = {f"psnr_{plane}": convert_mse_to_psnr(mse, peak) for plane, mse in plane_errors.items()}
    if len(plane_errors) == 3:
        weights = [_LUMA_WEIGHTS[pixel_format.layout], 1, 1]
        overall_mse = float(np.average(list(plane_errors.values()), weights=weights))
        pooled["psnr_yuv"] = convert_mse_to_psnr(overall_mse, peak)
        for plane in "uv":
            frame_psnr = [convert_mse_to_psnr(mse, peak) for mse in per_frame[f"mse_{plane}"]]
            pooled[f"psnr_{plane}_mean"] = float(np.mean(frame_psnr))
    pooled["psnr_y_mean"] = per_frame["psnr_y"].mean()
    libvmaf_cap_db = 6 * pixel_format.bits + 12
    pooled["psnr_y_mean_capped"] = per_frame["psnr_y"].clip(upper=libvmaf_cap_db).mean()
    return pooled
