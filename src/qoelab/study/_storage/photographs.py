"""Sample pictures and clips, made from the two photographs that scikit-learn ships."""

from dataclasses import dataclass
from fractions import Fraction
from importlib.metadata import distribution
from pathlib import Path

import av
import numpy as np
from PIL import Image

from qoelab.core.io.encoder import EncoderConfig, VideoEncoder, open_output_container
from qoelab.core.io.files import write_atomically

CREDIT = (
    "The photographs come with scikit-learn: china.jpg from danielbuechele and flower.jpg from vultilion on Flickr, "
    "both under CC BY 2.0."
)
FRAME_RATE = 24


@dataclass(frozen=True)
class Shot:
    """A camera movement across a photograph. A view is its left edge, top edge and width in pixels."""

    photograph: str
    first_view: tuple[int, int, int]
    last_view: tuple[int, int, int]


SHOTS = {
    "temple": Shot("china", (0, 20, 400), (60, 40, 400)),
    "lake": Shot("china", (300, 150, 320), (220, 200, 320)),
    "park": Shot("china", (0, 30, 640), (80, 70, 500)),
    "flower": Shot("flower", (100, 60, 440), (150, 110, 330)),
    "petals": Shot("flower", (150, 80, 280), (200, 170, 280)),
    "garden": Shot("flower", (0, 0, 560), (70, 100, 560)),
}


def render_frames(shot: Shot, size: tuple[int, int], frame_count: int) -> list[Image.Image]:
    """Render `frame_count` evenly spaced views of `shot`."""
    path = distribution("scikit-learn").locate_file(f"sklearn/datasets/images/{shot.photograph}.jpg")
    with Image.open(str(path)) as photograph:
        return [
            photograph.resize(size, box=(left, top, left + width, top + width * size[1] / size[0]))
            for left, top, width in np.linspace(shot.first_view, shot.last_view, frame_count)
        ]


def write_clip(path: Path, frames: list[Image.Image], crf: int) -> None:
    """Encode `frames` as H.264 at a constant rate factor, with the credit in the file's metadata."""
    config = EncoderConfig("libx264", Fraction(FRAME_RATE), {"crf": str(crf), "preset": "ultrafast"})
    with write_atomically(path) as temporary_path, open_output_container(temporary_path, "mp4") as container:
        container.metadata["comment"] = CREDIT
        pictures = (av.VideoFrame.from_image(frame).reformat(format="yuv420p") for frame in frames)
        VideoEncoder(config, container).write_frames(pictures)
