from fractions import Fraction
from functools import partial

import av
import numpy as np
import pytest
from scipy import ndimage

from qoelab import video


@pytest.fixture(scope="session")
def luma():
    """140 frames of 96 x 64 luma, in which a texture moves by two pixels a frame."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 400)), 2)
    texture = np.clip(128 + 40 * texture / texture.std(), 16, 235).astype(np.uint8)
    return np.array([texture[:, 2 * index : 2 * index + 96] for index in range(140)])


@pytest.fixture
def encode_clip(tmp_path):
    """A function that encodes luma frames with neutral chroma, by default without loss, and returns the path."""

    def write_encode(
        name,
        frames,
        fps=25,
        *,
        timestamps=None,
        codec="ffv1",
        pixel_format="yuv420p",
        matrix=2,
        configure_stream=None,
        muxer_options=None,
        **codec_options,
    ):
        with av.open(f"file:{tmp_path / name}", "w", container_options=muxer_options) as container:
            stream = container.add_stream(codec, Fraction(fps), codec_options)
            stream.cctx.height, stream.cctx.width = frames[0].shape
            stream.cctx.pix_fmt = pixel_format
            stream.cctx.colorspace = matrix
            if configure_stream:
                configure_stream(stream)
            for timestamp, plane in zip(timestamps or range(len(frames)), frames, strict=True):
                frame = av.VideoFrame.from_ndarray(np.vstack([plane, np.full_like(plane[::2], 128)]), "yuv420p")
                frame.colorspace = matrix
                frame.pts = timestamp
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return tmp_path / name

    return write_encode


@pytest.fixture(scope="session")
def compare_psnr():
    """`video.compare` with only the fastest metric."""
    return partial(video.compare, metrics="psnr")
