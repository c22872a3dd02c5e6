"""VMAF from the libvmaf filter in PyAV: the choice of model and display size, and the scorer."""

import csv
import math
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import av.filter
import av.logging
import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.video._algorithms.frame_metrics import MIN_FRAME_SIDES
from qoelab.video._algorithms.frames import PlanarFormat, infer_layout, view_planes
from qoelab.video._algorithms.picture import Picture
from qoelab.video._options import VMAF_MODEL_ALIASES, VMAF_MODELS, FrameSize, VmafModel

#: The long and the short side of the largest picture that gets a 1080p model by default.
_MAX_HD_SIDES = (2560, 1440)
#: The chroma feature of the version 1 models crashes libvmaf on frames somewhat smaller than this.
_MIN_V1_FRAME_SIDE = 360
#: The filter accepts 8, 10, 12 and 16 bits.
_SUPPORTED_DEPTHS = {9: 10, 14: 16}
_TIME_BASE = Fraction(1, 25)


@dataclass(frozen=True)
class VmafSetup:
    """A model, and the frame size at which it is applied."""

    model: VmafModel
    size: FrameSize

    @property
    def min_frame_side(self) -> int:
        """The shortest frame side that the model accepts."""
        return _MIN_V1_FRAME_SIDE if self.model.needs_chroma else MIN_FRAME_SIDES["vmaf"]


def is_vmaf_available() -> bool:
    """Return whether this build of PyAV has the libvmaf filter."""
    return "libvmaf" in av.filter.filters_available


def select_vmaf_setup(
    model_name: str, display: FrameSize | Literal["native"] | None, frame_size: FrameSize, pixel_aspect: float
) -> VmafSetup:
    """Select the model and the frame size for a reference of `frame_size`.

    By default the picture is scaled to fit the display that the model assumes, in the picture's own orientation.
    """
    if display == "native":
        return VmafSetup(_select_model(model_name, is_uhd=False), frame_size)
    model = _select_model(model_name, is_uhd=_is_above_1440p(display or frame_size))
    width = frame_size[0] * pixel_aspect
    height = frame_size[1]
    if display is None:
        display = model.display if width >= height else model.display[::-1]
    scale = min(display[0] / width, display[1] / height)
    # Even sides suit 4:2:0 chroma.
    fitted_width = min(2 * round(scale * width / 2), display[0])
    fitted_height = min(2 * round(scale * height / 2), display[1])
    return VmafSetup(model, (fitted_width, fitted_height))


def _is_above_1440p(size: FrameSize) -> bool:
    return max(size) > _MAX_HD_SIDES[0] or min(size) > _MAX_HD_SIDES[1]


def _select_model(name: str, *, is_uhd: bool) -> VmafModel:
    hd_name, uhd_name = VMAF_MODEL_ALIASES.get(name, (name, name))
    return VMAF_MODELS[uhd_name if is_uhd else hd_name]


class VmafScorer:
    """Scores a stream of picture pairs that have the size and format of `first`.

    With a `thread_count` of 0, libvmaf runs on the calling thread. With a `frame_step` above 1, only that fraction of
    the pairs is scored, but every pair must be submitted, since the motion feature compares adjacent reference frames.
    """

    def __init__(self, model: VmafModel, first: Picture, thread_count: int, frame_step: int = 1) -> None:
        self._frame_step = frame_step
        self._uses_chroma = model.needs_chroma and len(first.planes) > 1
        layout = infer_layout(first.trim_planes()) if self._uses_chroma else "420"
        self._format = PlanarFormat(layout, _SUPPORTED_DEPTHS.get(first.bits, first.bits))
        self._pair_count = 0
        self._log_directory = tempfile.TemporaryDirectory(prefix="qoelab")
        self._log_path = Path(self._log_directory.name) / "vmaf.csv"
        if model.needs_chroma and av.logging.get_level() is None:
            # libvmaf takes its log level from FFmpeg, and would print a warning for every frame with flat chroma.
            av.logging.set_libav_level(av.logging.ERROR)
        self._graph: av.filter.Graph | None = self._build_graph(model, first, thread_count)

    def _build_graph(self, model: VmafModel, first: Picture, thread_count: int) -> av.filter.Graph:
        model_option = f"version={model.name.removesuffix('_phone')}"
        if model.is_phone_transform:
            model_option += ":enable_transform=true"
        graph = av.filter.Graph()
        graph.threads = 1
        try:
            scorer = graph.add(
                "libvmaf",
                model=model_option,
                log_path=str(self._log_path),
                log_fmt="csv",
                n_threads=str(thread_count),
                n_subsample=str(self._frame_step),
            )
        except av.ArgumentError as error:
            raise InputError(f"This build of libvmaf has no model {model.name}. Install PyAV from PyPI.") from error
        for input_index in range(2):
            source = graph.add_buffer(
                width=first.width, height=first.height, format=av.VideoFormat(self._format.name), time_base=_TIME_BASE
            )
            source.link_to(scorer, 0, input_index)
        scorer.link_to(graph.add("buffersink"))
        graph.configure()
        return graph

    def add_pair(self, reference: Picture, distorted: Picture) -> None:
        """Submit the next pair."""
        # The first input of the filter is the distorted clip.
        reference_frame = self._create_frame(reference)
        self._push_frame(reference_frame if distorted is reference else self._create_frame(distorted), 0)
        self._push_frame(reference_frame, 1)
        self._pair_count += 1

    def _create_frame(self, picture: Picture) -> av.VideoFrame:
        frame = av.VideoFrame(picture.width, picture.height, self._format.name)
        views = view_planes(frame, self._format.bits)
        planes = picture.trim_planes()[: None if self._uses_chroma else 1]
        for view, plane in zip(views, planes, strict=False):
            np.left_shift(plane, self._format.bits - picture.bits, out=view[:, : plane.shape[1]])
        for view in views[len(planes) :]:
            view.fill(1 << (self._format.bits - 1))
        # Both frames of a pair get the same timestamp, so that the filter cannot pair them differently.
        frame.pts = self._pair_count
        frame.time_base = _TIME_BASE
        return frame

    def _push_frame(self, frame: av.VideoFrame | None, input_index: int = -1) -> None:
        """Push `frame`, or the end of the stream to all inputs, and discard the output of the filter."""
        assert self._graph is not None
        self._graph.vpush(frame, input_index)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                self._graph.vpull()

    def collect_scores(self) -> FloatArray:
        """End the stream, and return the score of each scored pair."""
        self._push_frame(None)
        self._graph = None  # The filter writes its log only when the graph is freed.
        try:
            with self._log_path.open(newline="") as log:
                scores = (float(row["vmaf"]) for row in csv.DictReader(log, restval=""))
                return np.fromiter(scores, float, count=math.ceil(self._pair_count / self._frame_step))
        except (OSError, ValueError) as error:
            raise InputError(
                f"libvmaf could not write its log in {tempfile.gettempdir()}. Free disk space there, or set the "
                "environment variable TMPDIR to another directory."
            ) from error

    def close(self) -> None:
        """Free the graph, and then remove the directory of its log."""
        self._graph = None
        self._log_directory.cleanup()
