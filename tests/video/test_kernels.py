"""Each kernel against a plain NumPy reference in double precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import fft, ndimage

from qoelab import InputError, video
from qoelab.video._kernels.dct_vqm import CONTRAST_THRESHOLDS


@st.composite
def draw_plane_pair(draw, min_side=11):
    """Draw a plane, a noisy copy of it, and their bit depth."""
    bits = draw(st.sampled_from([8, 10, 16]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(min_side, min_side + 40)), draw(st.integers(min_side, min_side + 130))
    level = draw(st.sampled_from([0, 0.5, 0.97]))
    contrast = draw(st.sampled_from([0, 0.01, 0.3]))
    noise = draw(st.sampled_from([0.004, 0.2]))
    signal = level + contrast * rng.normal(size=shape)
    planes = np.clip([signal, signal + noise * rng.normal(size=shape)], 0, 1) * (2**bits - 1)
    return *planes.astype(np.uint8 if bits == 8 else np.uint16), bits


def compute_expected_ssim(reference, distorted, bits):
    """Return the maps of SSIM and of its contrast-structure term."""
    x = reference / (2**bits - 1)
    y = distorted / (2**bits - 1)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy = (
        ndimage.gaussian_filter(values, 1.5, radius=5)[5:-5, 5:-5] for values in (x, y, x * x, y * y, x * y)
    )
    structure = (2 * (mean_xy - mean_x * mean_y) + 9e-4) / (mean_xx + mean_yy - mean_x**2 - mean_y**2 + 9e-4)
    luminance = (2 * mean_x * mean_y + 1e-4) / (mean_x**2 + mean_y**2 + 1e-4)
    return structure * luminance, structure


def split_blocks(plane, side):
    """Reshape to (block row, row, block column, column), without incomplete blocks."""
    row_count, column_count = np.array(plane.shape) // side
    return plane[: row_count * side, : column_count * side].reshape(row_count, side, column_count, side)


def compute_expected_contrasts(plane, bits):
    coefficients = fft.dctn(split_blocks(plane, 8) / 2 ** (bits - 8), axes=(1, 3), norm="ortho")
    dc = coefficients[:, :1, :, :1]
    return coefficients * (dc / 1024) ** 0.65 / np.maximum(dc, 1e-30) / CONTRAST_THRESHOLDS[:, None]


@given(draw_plane_pair())
def test_psnr_and_ssim_match_reference(pair):
    reference, distorted, bits = pair
    mse = np.mean((reference.astype(float) - distorted) ** 2)
    expected_psnr = 10 * np.log10((2**bits - 1) ** 2 / mse) if mse else np.inf
    assert video.psnr(reference, distorted, bits=bits) == pytest.approx(expected_psnr)
    expected_map, _ = compute_expected_ssim(reference, distorted, bits)
    assert video.ssim(reference, distorted, bits=bits) == pytest.approx(expected_map.mean(), abs=1e-5)
    assert_allclose(video.ssim_map(reference, distorted, bits=bits), expected_map, atol=2e-4)
    assert video.psnr(reference, reference, bits=bits) == np.inf
    assert video.ssim(reference, reference, bits=bits) == 1


@given(draw_plane_pair())
def test_dct_vqm_matches_reference(pair):
    reference, distorted, bits = pair
    errors = np.abs(compute_expected_contrasts(reference, bits) - compute_expected_contrasts(distorted, bits))
    expected = 1000 * (errors.mean() + 0.005 * errors.max())
    assert video.vqm_dct(reference, distorted, bits=bits) == pytest.approx(expected, abs=1e-5)
    assert video.vqm_dct(reference, reference, bits=bits) == 0


@given(draw_plane_pair())
def test_siti_matches_reference(pair):
    *planes, bits = pair
    si, ti = video.siti(np.array(planes), bits=bits)
    first, second = np.array(planes) / 2 ** (bits - 8)
    gradient_magnitude = np.hypot(ndimage.sobel(first, 0), ndimage.sobel(first, 1))
    assert si[0] == pytest.approx(gradient_magnitude[1:-1, 1:-1].std(), abs=1e-3)
    assert_allclose(ti, [np.nan, (second - first).std()], atol=1e-6)


@given(draw_plane_pair(176))
def test_ms_ssim_matches_reference(pair):
    *planes, bits = pair
    actual = video.ms_ssim(*planes, bits=bits)
    expected = 1
    for scale, weight in enumerate([0.0448, 0.2856, 0.3001, 0.2363, 0.1333]):
        ssim, structure = compute_expected_ssim(*planes, bits)
        expected *= max((ssim if scale == 4 else structure).mean(), 0) ** weight
        planes = [split_blocks(plane, 2).mean(axis=(1, 3)) for plane in planes]
    assert actual == pytest.approx(expected, abs=1e-5)


def test_dct_vqm_of_flat_blocks_matches_closed_form():
    block = np.full((8, 8), 128, np.uint8)
    assert video.vqm_dct(block, block + 10) == pytest.approx(0.129191, abs=1e-6)


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 8), (np.uint16, 16)])
def test_largest_errors_do_not_overflow(dtype, bits):
    black = np.zeros((300, 16_384), dtype)
    assert video.psnr(black, ~black, bits=bits) == pytest.approx(0, abs=1e-9)


def test_ntia_vqm_is_independent_of_depth_and_chroma_layout(luma):
    rng = np.random.default_rng(1)
    clips = [(y, *rng.integers(100, 150, (2, 30, 32, 48), np.uint8)) for y in (luma[:30], luma[1:31])]
    expected = video.vqm(*clips, fps=29.97)
    ten_bit_clips = [tuple(4 * plane.astype(np.uint16) for plane in clip) for clip in clips]
    yuv444_clips = [(y, *(plane.repeat(2, 1).repeat(2, 2) for plane in chroma)) for y, *chroma in clips]
    assert video.vqm(*ten_bit_clips, fps=29.97, bits=10) == pytest.approx(expected, abs=1e-6)
    assert video.vqm(*yuv444_clips, fps=29.97) == pytest.approx(expected, abs=1e-6)
    assert expected["chroma_spread"] > 0


def test_ntia_vqm_reads_first_fifteen_seconds(luma):
    metrics = video.compare(luma, np.vstack([luma[:80], luma[80:] // 2]), metrics="vqm", fps=5).metrics
    assert metrics["vqm"] == 0
    assert metrics["vqm_whole"] > 0


@pytest.mark.parametrize(
    ("corrupt", "bits", "parameters"),
    [
        (lambda plane: plane / 255, None, {"bits"}),
        (lambda plane: plane.astype(np.uint16) * 16, 10, {"bits"}),
        (lambda plane: plane * np.nan, 8, {"bits"}),
        (lambda plane: plane[:, :50], None, set()),
        (lambda plane: plane.tolist(), None, {"distorted"}),
    ],
)
def test_invalid_array_is_refused(luma, corrupt, bits, parameters):
    with pytest.raises(InputError) as raised:
        video.ssim(luma[0], corrupt(luma[1]), bits=bits)
    assert set(raised.value.parameters) == parameters
