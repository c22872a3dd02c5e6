"""The metrics of NumPy arrays, frame by frame and without conversion."""

from statistics import fmean

import numpy as np

from qoelab.core.arrays import FloatArray, NumericArray
from qoelab.core.errors import InputError
from qoelab.core.validation import check_number_range
from qoelab.video._algorithms import ntia
from qoelab.video._algorithms.frame_metrics import (
    compute_ms_ssim,
    compute_mse,
    compute_siti,
    compute_ssim,
    compute_ssim_map,
    compute_vqm_dct,
    convert_mse_to_psnr,
)
from qoelab.video._algorithms.picture import PicturePair
from qoelab.video._options import MAX_FRAME_SIDE
from qoelab.video._readers.arrays import FrameArrays, read_pictures


def psnr(reference: NumericArray, distorted: NumericArray, *, bits: int | None = None) -> float:
    """Compute the peak signal-to-noise ratio (PSNR) of the pooled squared error.

    Parameters
    ----------
    reference, distorted : ndarray
        One plane of shape (rows, columns), or a stack of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``. The peak value is ``2 ** bits - 1``.

    Returns
    -------
    float
        The PSNR in dB, which is infinite for identical arrays.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> frame = np.full((64, 64), 100, np.uint8)
    >>> round(video.psnr(frame, frame + 1), 2)
    48.13
    """
    if bits is None and _are_matching_uint8(reference, distorted):
        width = reference.shape[-1]
        return convert_mse_to_psnr(compute_mse(reference.reshape(-1, width), distorted.reshape(-1, width), width), 255)
    pairs = _read_pairs("psnr", reference, distorted, bits)
    mse = fmean(compute_mse(first.luma, second.luma, first.width) for first, second in pairs)
    return convert_mse_to_psnr(mse, pairs[0][0].peak)


def _are_matching_uint8(reference: NumericArray, distorted: NumericArray) -> bool:
    """Detect the common case, for which the general validation would be a noticeable part of the time of PSNR."""
    if not type(reference) is type(distorted) is np.ndarray or not reference.dtype == distorted.dtype == np.uint8:
        return False
    has_valid_shape = reference.ndim > 1 and reference.size > 0 and reference.shape[-1] <= MAX_FRAME_SIDE
    return has_valid_shape and reference.shape == distorted.shape


def ssim(reference: NumericArray, distorted: NumericArray, *, bits: int | None = None) -> float:
    """Compute the structural similarity (SSIM) with an 11 x 11 Gaussian window, at full size.

    Parameters
    ----------
    reference, distorted : ndarray
        One plane of shape (rows, columns), or a stack of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``. The peak value is ``2 ** bits - 1``.

    Returns
    -------
    float
        The mean over all windows and frames; 1 for identical arrays.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> frame = np.full((64, 64), 100, np.uint8)
    >>> round(video.ssim(frame, frame + 20), 3)
    0.984
    """
    return fmean(compute_ssim(*pair)[0] for pair in _read_pairs("ssim", reference, distorted, bits))


def ssim_map(reference: NumericArray, distorted: NumericArray, *, bits: int | None = None) -> FloatArray:
    """Compute the SSIM of every window that lies inside the frame.

    Parameters
    ----------
    reference, distorted : ndarray
        One plane of shape (rows, columns), or a stack of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``. The peak value is ``2 ** bits - 1``.

    Returns
    -------
    ndarray
        An array with 10 rows and 10 columns fewer than the input.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> frame = np.full((64, 64), 100, np.uint8)
    >>> video.ssim_map(frame, frame + 20).shape
    (54, 54)
    """
    maps = [compute_ssim_map(*pair) for pair in _read_pairs("ssim", reference, distorted, bits)]
    return maps[0] if np.ndim(reference) == 2 else np.array(maps)


def ms_ssim(reference: NumericArray, distorted: NumericArray, *, bits: int | None = None) -> float:
    """Compute the multiscale SSIM over five scales. Each side of a frame must have at least 176 pixels.

    Parameters
    ----------
    reference, distorted : ndarray
        One plane of shape (rows, columns), or a stack of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``. The peak value is ``2 ** bits - 1``.

    Returns
    -------
    float
        The mean over frames; 1 for identical arrays.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> frame = np.full((176, 176), 100, np.uint8)
    >>> round(video.ms_ssim(frame, frame + 20), 3)
    0.998
    """
    pairs = _read_pairs("ms_ssim", reference, distorted, bits)
    return fmean(compute_ms_ssim(*pair, full_size_structure=compute_ssim(*pair)[1]) for pair in pairs)


def vqm_dct(reference: NumericArray, distorted: NumericArray, *, bits: int | None = None) -> float:
    """Compute the DCT-based video quality metric of Xiao (2000).

    Parameters
    ----------
    reference, distorted : ndarray
        One plane of shape (rows, columns), or a stack of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``. The peak value is ``2 ** bits - 1``.

    Returns
    -------
    float
        The mean over frames, without the factor of the MOS bands; 0 for identical arrays, and larger is worse.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> frame = np.full((8, 8), 128, np.uint8)
    >>> round(video.vqm_dct(frame, frame + 10), 3)
    0.129
    """
    return fmean(compute_vqm_dct(*pair) for pair in _read_pairs("vqm_dct", reference, distorted, bits))


def vqm(reference: FrameArrays, distorted: FrameArrays, *, fps: float, bits: int | None = None) -> dict[str, float]:
    """Compute NTIA's General Model over the first 15 s, without calibration.

    Parameters
    ----------
    reference, distorted : tuple of ndarray, or ndarray
        The Y, Cb and Cr stacks, each of shape (frames, rows, columns). For a Y stack alone, the chroma parameters
        are 0.
    fps : float
        The frame rate, from 1 to 300.
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``.

    Returns
    -------
    dict
        ``vqm``, which is 0 for identical clips and about 1 for bad ones, and its seven parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> clip = np.random.default_rng(0).integers(16, 236, (10, 64, 64), np.uint8)
    >>> video.vqm(clip, clip, fps=25)["vqm"]
    0.0
    """
    check_number_range(fps, "fps", 1, ntia.MAX_FPS)
    pairs = _read_pairs("vqm", reference, distorted, bits)
    slicer = ntia.TimeSlicer(float(fps))
    needed_pairs = pairs[: int(ntia.MAX_DURATION_S * fps) + 2]
    slices = [ntia.measure_slice(time_slice) for pair in needed_pairs for time_slice in slicer.add_pair(pair)]
    scores = ntia.pool_slices(slices, min(len(pairs) / float(fps), ntia.MAX_DURATION_S))
    if scores is None:
        raise InputError(
            f"vqm needs at least {ntia.SLICE_DURATION_S} s of video, not {len(pairs)} frames at {fps} a second."
        )
    return scores


def siti(frames: NumericArray, *, bits: int | None = None) -> tuple[FloatArray, FloatArray]:
    """Compute the spatial and temporal information (SI and TI) of each frame, as in ITU-T P.910 (2008).

    Parameters
    ----------
    frames : ndarray
        Luma of shape (frames, rows, columns).
    bits : int, optional
        The bit depth, which is required for every type but ``uint8``.

    Returns
    -------
    si, ti : ndarray
        The values of each frame, in 8-bit code values. The TI of the first frame is NaN.

    Examples
    --------
    >>> import numpy as np
    >>> from qoelab import video
    >>> si, ti = video.siti(np.full((2, 64, 64), 100, np.uint8))
    >>> si.tolist(), ti.tolist()
    ([0.0, 0.0], [nan, 0.0])
    """
    (pictures,) = read_pictures("siti", bits, frames=frames)
    previous_pictures = [None, *pictures[:-1]]
    si, ti = np.array(list(map(compute_siti, pictures, previous_pictures, strict=True))).T
    return si, ti


def _read_pairs(metric: str, reference: FrameArrays, distorted: FrameArrays, bits: int | None) -> list[PicturePair]:
    reference_pictures, distorted_pictures = read_pictures(metric, bits, reference=reference, distorted=distorted)
    return list(zip(reference_pictures, distorted_pictures, strict=True))
