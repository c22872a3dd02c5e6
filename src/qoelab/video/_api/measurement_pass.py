"""One decode of two clips that feeds every requested metric, with only a few frames in memory at a time."""

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import av
import pandas as pd

from qoelab.core.arrays import FloatArray
from qoelab.core.errors import InputError
from qoelab.core.execution.parallel import map_ordered
from qoelab.core.execution.progress import track_progress
from qoelab.core.messages import Option
from qoelab.video._algorithms import ntia
from qoelab.video._algorithms.alignment import AlignmentDetector
from qoelab.video._algorithms.bars import NO_CROP, CropPair
from qoelab.video._algorithms.frame_metrics import MIN_FRAME_SIDES, compute_frame_metrics
from qoelab.video._algorithms.kept_frames import MAX_SEARCH_LENGTH, DecodedPair, match_kept_frames
from qoelab.video._algorithms.pairing import FramePairer
from qoelab.video._algorithms.picture import Picture, PicturePair
from qoelab.video._algorithms.vmaf import VmafScorer, VmafSetup, is_vmaf_available, select_vmaf_setup
from qoelab.video._notes import Requirement
from qoelab.video._options import MeasurementConfig
from qoelab.video._readers.clip import Clip
from qoelab.video._readers.convert import FrameConverter, select_target_format
from qoelab.video._readers.filters import Field

#: A task has at least this many pixels or this many pairs, which amortizes its overhead.
_TASK_PIXEL_COUNT = 2_000_000
_MAX_TASK_PAIR_COUNT = 64
#: The number of worst pairs that are retained, and their minimum distance in frames.
_WORST_PAIR_COUNT = 3
_WORST_PAIR_SPACING = 12
#: With more metrics than this, they need as much CPU time as VMAF.
_MAX_LIGHT_METRIC_COUNT = 3

#: A reference picture, the distorted picture, and the previous reference picture.
type _FrameInput = tuple[Picture, Picture, Picture | None]
type _FrameOutput = tuple[dict[str, float], PicturePair | None]
type _Task = Callable[[], list[_FrameOutput] | ntia.SliceParameters]


@dataclass(frozen=True)
class Alignment:
    """How the frames of two clips correspond in time and in space."""

    offset: int = 0
    by_index: bool = False
    crops: CropPair = (NO_CROP, NO_CROP)
    first_field: Field = "top"  #: for deinterlacing


class MeasurementPass:
    """Measures two open clips under one alignment.

    Attributes
    ----------
    scored_indices : list of int
        The indices in `pairer.pairs` of the pairs that were scored.
    matched_indices : list of int
        The same for the pairs that supplied their reference frames. They differ only with `skip_held`.
    unmet_requirements : dict
        The reason why each requested metric that is not measured was left out.
    """

    def __init__(self, reference: Clip, distorted: Clip, alignment: Alignment, config: MeasurementConfig) -> None:
        self.reference = reference
        self.distorted = distorted
        self.alignment = alignment
        self.config = config
        self.pairer = FramePairer(reference, distorted, alignment.offset, alignment.by_index)
        self.fps = min(self.pairer.fps, self.pairer.distorted_fps) if config.skip_held else self.pairer.fps
        self.target = select_target_format(reference, distorted)
        self.converters = FrameConverter(reference, self.target), FrameConverter(distorted, self.target)
        self.detector = AlignmentDetector(self.converters[0].convert_frame(reference.first_frame), config.max_offset)
        self._vmaf_setup = select_vmaf_setup(
            config.vmaf_model, config.display, self.target.size, reference.displayed_pixel_aspect
        )
        self.unmet_requirements = self._find_unmet_requirements()
        self.metrics = [metric for metric in config.metrics if metric not in self.unmet_requirements]
        self.scored_indices: list[int] = []
        self.matched_indices: list[int] = []
        self.ntia_slices: list[ntia.SliceParameters] = []
        self._frame_values: list[tuple[float, ...]] = []
        self._value_names: list[str] = []
        self._worst_pairs: dict[int, tuple[float, PicturePair]] = {}
        self._vmaf_scorer: VmafScorer | None = None
        self._vmaf_converters = self.converters
        self._vmaf_scores: FloatArray | None = None

    @property
    def vmaf_setup(self) -> VmafSetup | None:
        """The model and the frame size of VMAF, if it is measured."""
        return self._vmaf_setup if "vmaf" in self.metrics else None

    @property
    def worst_pictures(self) -> dict[int, PicturePair]:
        """The pictures of the worst scored pairs, by their index among the scored pairs."""
        return {index: pair for index, (_, pair) in self._worst_pairs.items()}

    @property
    def has_reached_end(self) -> bool:
        """Whether a clip ended before the limit `frames`, so that both were read completely."""
        return len(self.pairer.pairs) != self.config.frames

    def build_value_table(self) -> pd.DataFrame:
        """Build a table of the per-frame values, with a row for each scored pair."""
        values = pd.DataFrame(self._frame_values, columns=self._value_names)
        return values if self._vmaf_scores is None else values.assign(vmaf=self._vmaf_scores)

    def _find_unmet_requirements(self) -> dict[str, Requirement]:
        requirements: dict[str, Requirement] = {
            metric: ("frame_side", min_side)
            for metric, min_side in MIN_FRAME_SIDES.items()
            if min(self.target.size) < min_side
        }
        if not 1 <= self.fps <= ntia.MAX_FPS:
            requirements["vqm"] = ("max_fps", ntia.MAX_FPS)
        if min(self._vmaf_setup.size) < self._vmaf_setup.min_frame_side:
            requirements["vmaf"] = ("frame_side", self._vmaf_setup.min_frame_side)
        if not is_vmaf_available():
            requirements["vmaf"] = ("libvmaf", 0)
        return {metric: reason for metric, reason in requirements.items() if metric in self.config.metrics}

    def run(self, worker_count: int, after_pair: Callable[[MeasurementPass], None]) -> None:
        """Measure every pair. `after_pair` is called once `detector` has seen a pair, and may raise to abort."""
        with ExitStack() as stack:
            if self.vmaf_setup:
                worker_count = self._start_vmaf(worker_count, stack)
            for output in map_ordered(self._iterate_tasks(after_pair), worker_count):
                if isinstance(output, ntia.SliceParameters):
                    self.ntia_slices.append(output)
                else:
                    for values, pair in output:
                        self._record_frame(values, pair)
            if not self.scored_indices:
                raise InputError(
                    t"At offset {self.alignment.offset}, {self.reference.name} and {self.distorted.name} have no frame "
                    t"in common. Correct {Option('offset')}."
                )
            if self.has_reached_end:
                self.pairer.drain_clips()
            if self._vmaf_scorer:
                self._vmaf_scores = self._vmaf_scorer.collect_scores()

    def _start_vmaf(self, worker_count: int, stack: ExitStack) -> int:
        """Create the VMAF scorer, and return the number of workers that remain for the other metrics."""
        if self._vmaf_setup.size != self.target.size:
            # Each clip is scaled from its own size to the display in one step, as a player would scale it.
            display_format = self.target.scale_to_display(self._vmaf_setup.size)
            self._vmaf_converters = (
                FrameConverter(self.reference, display_format),
                FrameConverter(self.distorted, display_format),
            )
        # Each libvmaf thread takes 80 MB at 1080p, so it gets only the workers that it can keep busy.
        other_worker_count = worker_count // 2 if len(self.metrics) > _MAX_LIGHT_METRIC_COUNT else 0
        vmaf_thread_count = worker_count - other_worker_count if worker_count > 1 else 0
        first_picture = self._vmaf_converters[0].convert_frame(self.reference.first_frame)
        self._vmaf_scorer = VmafScorer(self._vmaf_setup.model, first_picture, vmaf_thread_count)
        stack.callback(self._vmaf_scorer.close)
        return max(other_worker_count, 1)

    def _iterate_decoded_pairs(self, after_pair: Callable[[MeasurementPass], None]) -> Iterator[DecodedPair]:
        """Convert every pair, and pass it to the detector."""
        frame_pairs = itertools.islice(self.pairer.iterate_pairs(), self.config.frames)
        expected_count = self.config.frames or self.reference.header_frame_count or None
        progress_label = "Scoring" if self.config.keep_worst else None
        for index, frames in enumerate(track_progress(frame_pairs, expected_count, progress_label)):
            pair = _convert_pair(self.converters, frames)
            self.detector.add_pair(*pair)
            after_pair(self)
            yield DecodedPair(index, frames, pair)

    def _iterate_scored_pairs(self, after_pair: Callable[[MeasurementPass], None]) -> Iterator[PicturePair]:
        """Yield the pairs that are scored, after submitting them to VMAF."""
        pairs = self._iterate_decoded_pairs(after_pair)
        if self.config.skip_held:
            rate_ratio = self.pairer.fps / self.pairer.distorted_fps
            search_length = min(math.ceil(rate_ratio), MAX_SEARCH_LENGTH) if rate_ratio > 1 else 0
            matches = match_kept_frames(pairs, search_length)
        else:
            matches = ((pair, pair) for pair in pairs)
        for reference_pair, distorted_pair in matches:
            self.matched_indices.append(reference_pair.pair_index)
            self.scored_indices.append(distorted_pair.pair_index)
            if self._vmaf_scorer:
                frames = reference_pair.frames[0], distorted_pair.frames[1]
                self._vmaf_scorer.add_pair(*_convert_pair(self._vmaf_converters, frames))
            yield reference_pair.pictures[0], distorted_pair.pictures[1]

    def _iterate_tasks(self, after_pair: Callable[[MeasurementPass], None]) -> Iterator[_Task]:
        slicer = ntia.TimeSlicer(self.fps) if "vqm" in self.metrics else None
        width, height = self.target.size
        inputs: list[_FrameInput] = []
        previous_reference = None
        for reference, distorted in self._iterate_scored_pairs(after_pair):
            inputs.append((reference, distorted, previous_reference))
            previous_reference = reference
            if len(inputs) * width * height >= _TASK_PIXEL_COUNT or len(inputs) == _MAX_TASK_PAIR_COUNT:
                yield partial(self._measure_frames, inputs)
                inputs = []
            if slicer:
                for time_slice in slicer.add_pair((reference, distorted)):
                    yield partial(ntia.measure_slice, time_slice)
        yield partial(self._measure_frames, inputs)

    def _measure_frames(self, inputs: list[_FrameInput]) -> list[_FrameOutput]:
        outputs: list[_FrameOutput] = []
        for reference, distorted, previous_reference in inputs:
            values = compute_frame_metrics(reference, distorted, previous_reference, self.metrics)
            outputs.append((values, (reference, distorted) if self.config.keep_worst else None))
        return outputs

    def _record_frame(self, values: dict[str, float], pair: PicturePair | None) -> None:
        """Store the values of a pair, and its pictures if it is worse than the retained pairs near it."""
        index = len(self._frame_values)
        self._frame_values.append(tuple(values.values()))
        self._value_names = list(values)
        if pair is None or not values["mse_y"]:
            return
        loss = -values["ssim_y"] if "ssim_y" in values else values["mse_y"]
        neighbors = [other for other in self._worst_pairs if index - other < _WORST_PAIR_SPACING]
        if all(loss > self._worst_pairs[other][0] for other in neighbors):
            candidates = {other: entry for other, entry in self._worst_pairs.items() if other not in neighbors}
            candidates[index] = (loss, pair)
            ranking = sorted(candidates, key=lambda other: -candidates[other][0])
            self._worst_pairs = {other: candidates[other] for other in ranking[:_WORST_PAIR_COUNT]}


def _convert_pair(
    converters: tuple[FrameConverter, FrameConverter], frames: tuple[av.VideoFrame, av.VideoFrame]
) -> PicturePair:
    return converters[0].convert_frame(frames[0]), converters[1].convert_frame(frames[1])
