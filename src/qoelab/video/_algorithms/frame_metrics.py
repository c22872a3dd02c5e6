"""The metrics of one pair of pictures."""

import math
from collections.abc import Collection

import numpy as np

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.video._algorithms.picture import Picture
from qoelab.video._kernels.dct_vqm import compute_dct_vqm
from qoelab.video._kernels.siti import compute_difference_std, compute_sobel_std
from qoelab.video._kernels.squared_error import sum_squared_errors
from qoelab.video._kernels.ssim import compute_ssim_terms, downsample_plane

SSIM_WINDOW_SIDE = 11
#: The shortest frame side for which each metric is defined.
MIN_FRAME_SIDES = {"psnr": 1, "ssim": SSIM_WINDOW_SIDE, "ms_ssim": 176, "vqm": 20, "vqm_dct": 8, "vmaf": 48, "siti": 3}

#: The exponents of Wang and others (2003), from the finest scale to the coarsest.
_MS_SSIM_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)
_NO_LOSS_MAP = np.empty((0, 0), np.float32)


def compute_mse(reference: NumericArray, distorted: NumericArray, width: int) -> float:
    """Compute the mean squared error of the first `width` columns of two planes."""
    return sum_squared_errors(reference, distorted, width) / (len(reference) * width)


def convert_mse_to_psnr(mse: float, peak: float) -> float:
    """Convert a mean squared error to PSNR in dB, which is infinite for an error of 0."""
    return 10 * math.log10(peak**2 / mse) if mse else math.inf


def compute_ssim(reference: Picture, distorted: Picture, loss_map: FloatArray = _NO_LOSS_MAP) -> tuple[float, float]:
    """Compute the mean luma SSIM and the mean of its contrast-structure term."""
    return compute_ssim_terms(reference.luma, distorted.luma, reference.width, 255 / reference.peak, loss_map)


def compute_ssim_map(reference: Picture, distorted: Picture) -> FloatArray:
    """Compute the SSIM of every window that lies inside the frame."""
    margin = SSIM_WINDOW_SIDE - 1
    loss_map = np.empty((reference.height - margin, reference.width - margin), np.float32)
    compute_ssim(reference, distorted, loss_map)
    return 1 - loss_map


def compute_ms_ssim(reference: Picture, distorted: Picture, full_size_structure: float) -> float:
    """Compute MS-SSIM, given the contrast-structure term at full size."""
    terms = [full_size_structure]
    for scale_index in range(1, len(_MS_SSIM_WEIGHTS)):
        reference = _downsample_luma(reference)
        distorted = _downsample_luma(distorted)
        ssim, structure = compute_ssim(reference, distorted)
        # Only the coarsest scale includes the luminance term.
        terms.append(ssim if scale_index == len(_MS_SSIM_WEIGHTS) - 1 else structure)
    return float(math.prod(max(term, 0) ** weight for term, weight in zip(terms, _MS_SSIM_WEIGHTS, strict=True)))


def _downsample_luma(picture: Picture) -> Picture:
    return Picture.from_planes([downsample_plane(picture.luma, picture.width)], picture.bits)


def compute_vqm_dct(reference: Picture, distorted: Picture) -> float:
    """Compute the DCT-based VQM of Xiao (2000)."""
    return compute_dct_vqm(reference.luma, distorted.luma, reference.width, reference.eight_bit_scale)


def compute_siti(picture: Picture, previous: Picture | None) -> tuple[float, float]:
    """Compute SI and TI as in ITU-T P.910 (2008), in 8-bit code values. TI is NaN without a `previous` picture."""
    si = compute_sobel_std(picture.luma, picture.width)
    ti = compute_difference_std(picture.luma, previous.luma, picture.width) if previous else math.nan
    return si * picture.eight_bit_scale, ti * picture.eight_bit_scale


def compute_frame_metrics(
    reference: Picture, distorted: Picture, previous_reference: Picture | None, metrics: Collection[str]
) -> dict[str, float]:
    """Compute the per-frame values of `metrics`. The luma MSE is always included."""
    values = {}
    plane_count = len(reference.planes) if "psnr" in metrics else 1
    for index, plane_name in enumerate("yuv"[:plane_count]):
        width = reference.widths[index]
        values[f"mse_{plane_name}"] = compute_mse(reference.planes[index], distorted.planes[index], width)
    if "ssim" in metrics or "ms_ssim" in metrics:
        ssim, structure = compute_ssim(reference, distorted)
        if "ssim" in metrics:
            values["ssim_y"] = ssim
        if "ms_ssim" in metrics:
            values["ms_ssim"] = compute_ms_ssim(reference, distorted, structure)
    if "vqm_dct" in metrics:
        values["vqm_dct"] = compute_vqm_dct(reference, distorted)
    if "siti" in metrics:
        values["si"], values["ti"] = compute_siti(reference, previous_reference)
    return values
