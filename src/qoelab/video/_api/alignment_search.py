"""The search for the alignment of two clips: the offset, pairing by index, a crop of black bars, and the field order.

The clips are first measured as they are. A pass is repeated only if its pictures show a better alignment.
"""

import itertools
from contextlib import ExitStack
from dataclasses import replace

from qoelab.core.errors import InputError
from qoelab.core.messages import Option
from qoelab.video._algorithms.alignment import MIN_ERROR_REDUCTION
from qoelab.video._algorithms.bars import NO_CROP, BarScan, CropPair, find_odd_edge_crop, propose_crops, scan_bars
from qoelab.video._api.measurement_pass import Alignment, MeasurementPass
from qoelab.video._options import MeasurementConfig
from qoelab.video._readers.clip import Clip
from qoelab.video._readers.convert import FrameConverter, infer_raw_range, select_target_format
from qoelab.video._readers.files import CorruptFrameError
from qoelab.video._readers.filters import crop_clip, deinterlace_clips
from qoelab.video._readers.sources import ClipSource, open_clip_pair

#: One decoder cannot feed more workers.
_MAX_WORKER_COUNT = 8
#: Beside VMAF, decoding needs about a third of the threads.
_VMAF_WORKERS_PER_DECODER_THREAD = 3
#: The number of opening pairs that reliably show an offset, as a multiple of `max_offset`.
_OPENING_LENGTH_FACTOR = 3
#: An offset may be adopted, and then corrected once.
_MAX_OFFSET_SEARCH_COUNT = 2
#: Rounding a scaled size to even numbers changes the aspect ratio by less than this; 8 rows in 1080 by more.
_MAX_ROUNDED_ASPECT_ERROR = 0.005
#: The search for bars gives up on a clip that is black for this many frames.
_MAX_BAR_SCAN_FRAME_COUNT = 1500
#: The fewest pairs on which a crop or a field order is chosen.
_MIN_PROBE_FRAME_COUNT = 100
_NO_CROPS = (NO_CROP, NO_CROP)


class _RealignmentError(Exception):
    """Aborts a pass whose opening pairs show a better alignment."""

    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment


class _AspectMismatchError(Exception):
    """Aborts a pass before it starts, because the aspect ratios suggest black bars."""


def have_different_aspects(reference: Clip, distorted: Clip, tolerance: float) -> bool:
    """Return whether the aspect ratios differ by more than `tolerance`, both in pixels and as displayed."""
    stored_ratio = (reference.size[0] / reference.size[1]) / (distorted.size[0] / distorted.size[1])
    displayed_ratio = stored_ratio * reference.displayed_pixel_aspect / distorted.displayed_pixel_aspect
    return min(abs(stored_ratio - 1), abs(displayed_ratio - 1)) > tolerance


class AlignmentSearch:
    """Measures two sources under the best alignment that `config` allows."""

    def __init__(
        self, reference: ClipSource, distorted: ClipSource, config: MeasurementConfig, worker_count: int
    ) -> None:
        self._reference = reference
        self._distorted = distorted
        self._config = config
        self._initial_alignment = Alignment(config.offset or 0, config.by_index)
        self._worker_count = min(worker_count, _MAX_WORKER_COUNT)
        self._decoder_thread_count = self._worker_count
        if "vmaf" in config.metrics:
            self._decoder_thread_count = max(self._worker_count // _VMAF_WORKERS_PER_DECODER_THREAD, 1)

    def measure_clips(self) -> MeasurementPass:
        """Return the completed pass of the adopted alignment."""
        measurement = self._search_crops()
        _check_inferred_size(measurement)
        return measurement

    def _search_crops(self) -> MeasurementPass:
        if self._config.keep_bars:
            return self._measure_cropped(_NO_CROPS)
        try:
            measurement = self._measure_cropped(_NO_CROPS, require_equal_aspects=True)
        except _AspectMismatchError:
            return self._measure_cropped(self._find_crops())
        odd_edge_crop = find_odd_edge_crop(measurement.reference.size, measurement.distorted.size)
        if odd_edge_crop == NO_CROP and not measurement.detector.is_mismatched():
            return measurement
        # Bars on all four sides, a stretched picture or a removed odd edge leave the aspect ratios equal.
        crops = self._find_crops()
        return measurement if crops == _NO_CROPS else self._measure_cropped(crops)

    def _measure_cropped(self, crops: CropPair, *, require_equal_aspects: bool = False) -> MeasurementPass:
        alignment = replace(self._initial_alignment, crops=crops)
        if self._config.deinterlace:
            # The flags of the container and of the frames often disagree, so the pictures decide the field order.
            probe_config = _build_probe_config(self._config, _MIN_PROBE_FRAME_COUNT)
            probes = [
                self._align_in_time(probe_config, candidate, require_equal_aspects=require_equal_aspects)
                for candidate in (alignment, replace(alignment, first_field="bottom"))
            ]
            best_probe = min(probes, key=lambda probe: probe.detector.compute_median_error())
            alignment = replace(alignment, first_field=best_probe.alignment.first_field)
        return self._align_in_time(self._config, alignment, require_equal_aspects=require_equal_aspects)

    def _align_in_time(
        self, config: MeasurementConfig, alignment: Alignment, *, require_equal_aspects: bool = False
    ) -> MeasurementPass:
        """Measure under `alignment`, and again for as long as the pictures show a better alignment in time."""
        search_count = _MAX_OFFSET_SEARCH_COUNT if config.offset is None else 0
        opening_length = _OPENING_LENGTH_FACTOR * config.max_offset
        if search_count and config.frames and config.frames < opening_length:
            probe_config = _build_probe_config(config, opening_length)
            probe = self._align_in_time(probe_config, alignment, require_equal_aspects=require_equal_aspects)
            alignment = probe.alignment
            search_count = 0
        while True:
            checkpoint = opening_length if search_count == _MAX_OFFSET_SEARCH_COUNT else None
            try:
                measurement = self._run_pass(config, alignment, checkpoint, require_equal_aspects)
            except _RealignmentError as error:
                better_alignment = error.alignment
            else:
                better_alignment = _find_better_alignment(measurement, is_complete=True) if search_count else alignment
                if better_alignment == alignment:
                    return measurement
            search_count -= better_alignment.offset != alignment.offset
            alignment = better_alignment

    def _run_pass(
        self, config: MeasurementConfig, alignment: Alignment, checkpoint: int | None, require_equal_aspects: bool
    ) -> MeasurementPass:
        """Run one pass. After `checkpoint` pairs, raise `_RealignmentError` if they show a better alignment."""

        def check_alignment(measurement: MeasurementPass) -> None:
            if len(measurement.pairer.pairs) == checkpoint:
                better_alignment = _find_better_alignment(measurement, is_complete=False)
                if better_alignment != alignment:
                    raise _RealignmentError(better_alignment)

        try:
            with ExitStack() as stack:
                clips = open_clip_pair(self._reference, self._distorted, config.raw, self._decoder_thread_count, stack)
                if require_equal_aspects and have_different_aspects(*clips, _MAX_ROUNDED_ASPECT_ERROR):
                    raise _AspectMismatchError
                _prepare_clips(*clips, alignment, config)
                measurement = MeasurementPass(*clips, alignment, config)
                measurement.run(self._worker_count, check_alignment)
                return measurement
        except CorruptFrameError:
            self._decoder_thread_count = 1
        return self._run_pass(config, alignment, checkpoint, require_equal_aspects)

    def _find_crops(self) -> CropPair:
        """Return the crop of black bars with the least median error, if it halves the error of whole frames."""
        with ExitStack() as stack:
            reference, distorted = open_clip_pair(self._reference, self._distorted, self._config.raw, 1, stack)
            scans = _scan_clip(reference), _scan_clip(distorted)
        is_transposed = reference.orientation.is_transposed != distorted.orientation.is_transposed
        proposals = propose_crops(*scans, is_transposed=is_transposed)
        # The undecoded part of a truncated picture is black, and must count against it.
        if not proposals or reference.is_truncated or distorted.is_truncated:
            return _NO_CROPS
        # The probe extends past any black opening, and far enough to find an offset.
        opening_length = max(_OPENING_LENGTH_FACTOR * self._config.max_offset, _MIN_PROBE_FRAME_COUNT)
        probe_config = _build_probe_config(self._config, max(scan.frame_count for scan in scans) + opening_length)
        best_crops = _NO_CROPS
        uncropped_probe = self._align_in_time(probe_config, self._initial_alignment)
        max_error = uncropped_probe.detector.compute_median_error() / MIN_ERROR_REDUCTION
        for crops in proposals:
            detector = self._align_in_time(probe_config, replace(self._initial_alignment, crops=crops)).detector
            if detector.compute_median_error() < max_error and not detector.is_mismatched():
                best_crops = crops
                max_error = detector.compute_median_error()
        return best_crops


def _build_probe_config(config: MeasurementConfig, frame_count: int) -> MeasurementConfig:
    return replace(config, metrics=(), frames=frame_count, keep_worst=False)


def _prepare_clips(reference: Clip, distorted: Clip, alignment: Alignment, config: MeasurementConfig) -> None:
    for clip, crop in zip((reference, distorted), alignment.crops, strict=True):
        if crop != NO_CROP:
            crop_clip(clip, crop)
    if config.deinterlace:
        deinterlace_clips(reference, distorted, config.deinterlace, alignment.first_field)
    infer_raw_range(reference, distorted)
    infer_raw_range(distorted, reference)


def _scan_clip(clip: Clip) -> BarScan:
    converter = FrameConverter(clip, select_target_format(clip), rotate=False)
    return scan_bars(map(converter.convert_frame, itertools.islice(clip.decoded_frames, _MAX_BAR_SCAN_FRAME_COUNT)))


def _find_index_offset(measurement: MeasurementPass) -> int | None:
    """Return the offset at which pairing by index is better than pairing by time, or None if it is not."""
    detector = measurement.detector
    distorted_indices = [pair.distorted_index for pair in measurement.pairer.pairs]
    if detector.is_index_pairing_better(distorted_indices) or detector.has_timestamp_jitter(distorted_indices):
        return 0
    return detector.find_retimed_offset(distorted_indices)


def _check_inferred_size(measurement: MeasurementPass) -> None:
    """Raise `InputError` if a raw file was read at the size of the other clip, and the pictures do not confirm it."""
    for clip in (measurement.reference, measurement.distorted):
        if clip.has_inferred_size and measurement.detector.is_mismatched():
            raise InputError(
                t"{clip.name} is raw, so it does not store its size. Read as {clip.raw_description} like the other "
                t"clip, it does not resemble that clip. Set its size, as in {Option('size', '1920x1080')}."
            )


def _find_better_alignment(measurement: MeasurementPass, *, is_complete: bool) -> Alignment:
    """Return the alignment that the pairs so far show, which is that of `measurement` if none is better."""
    alignment = measurement.alignment
    pairer = measurement.pairer
    # A stall also leaves every frame in order, but the viewer saw it, so it must count.
    if pairer.uses_timestamps and not alignment.offset and not pairer.has_timestamp_stall():
        index_offset = _find_index_offset(measurement)
        if index_offset is not None:
            return replace(alignment, by_index=True, offset=index_offset)
    unpaired_count = measurement.reference.frame_count - len(pairer.pairs) - max(alignment.offset, 0)
    offset_change = measurement.detector.find_offset(unpaired_count if is_complete else 0)
    return replace(alignment, offset=alignment.offset + offset_change)
