"""One metric of an encode whose frames correspond to those of its reference one to one, so no alignment is needed."""

import itertools
from collections.abc import Iterator
from contextlib import closing

import av
import numpy as np

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.video._algorithms.frame_metrics import compute_frame_metrics
from qoelab.video._algorithms.vmaf import VmafScorer, VmafSetup
from qoelab.video._options import METRIC_KEYS
from qoelab.video._readers.clip import Clip
from qoelab.video._readers.convert import FrameConverter, TargetFormat, select_target_format

type _FramePair = tuple[av.VideoFrame, av.VideoFrame]


def compute_indexed_vmaf(
    reference: Clip, distorted: Clip, setup: VmafSetup, frame_step: int, thread_count: int
) -> FloatArray:
    """Compute the VMAF of every `frame_step`-th frame, with the values that `compare` gives those frames."""
    target = select_target_format(reference, distorted).scale_to_display(setup.size)
    reference_converter, distorted_converter = _create_converters(reference, distorted, target)
    first_picture = reference_converter.convert_frame(reference.first_frame)
    vmaf_thread_count = thread_count if thread_count > 1 else 0
    with closing(VmafScorer(setup.model, first_picture, vmaf_thread_count, frame_step)) as scorer:
        for index, (reference_frame, distorted_frame) in enumerate(_pair_frames(reference, distorted)):
            picture = reference_converter.convert_frame(reference_frame)
            is_scored = index % frame_step == 0
            scorer.add_pair(picture, distorted_converter.convert_frame(distorted_frame) if is_scored else picture)
        return scorer.collect_scores()


def compute_indexed_metric(reference: Clip, distorted: Clip, metric: str) -> FloatArray:
    """Compute ``ssim`` or ``ms_ssim`` of each frame; or, for ``psnr``, its luma MSE over the squared peak value."""
    target = select_target_format(reference, distorted)
    reference_converter, distorted_converter = _create_converters(reference, distorted, target)
    values = []
    for reference_frame, distorted_frame in _pair_frames(reference, distorted):
        picture = reference_converter.convert_frame(reference_frame)
        distorted_picture = distorted_converter.convert_frame(distorted_frame)
        if metric == "psnr":
            values.append(compute_frame_metrics(picture, distorted_picture, None, ())["mse_y"] / picture.peak**2)
        else:
            values.append(compute_frame_metrics(picture, distorted_picture, None, [metric])[METRIC_KEYS[metric]])
    return np.array(values)


def _create_converters(reference: Clip, distorted: Clip, target: TargetFormat) -> tuple[FrameConverter, FrameConverter]:
    return FrameConverter(reference, target), FrameConverter(distorted, target)


def _pair_frames(reference: Clip, distorted: Clip) -> Iterator[_FramePair]:
    for reference_frame, distorted_frame in itertools.zip_longest(reference.decoded_frames, distorted.decoded_frames):
        if reference_frame is None or distorted_frame is None:
            raise InputError(
                f"{distorted.name} and its source {reference.name} have different frame counts. Delete the encode."
            )
        yield reference_frame, distorted_frame
