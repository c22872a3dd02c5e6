"""The notes on what was done to make two clips comparable, and on what is wrong with them."""

from collections.abc import Iterator, Mapping

import numpy as np

from qoelab.core.notes import Note
from qoelab.video import _notes
from qoelab.video._algorithms.bars import NO_CROP
from qoelab.video._algorithms.runs import find_runs
from qoelab.video._api.alignment_search import have_different_aspects
from qoelab.video._api.measurement_pass import MeasurementPass
from qoelab.video._options import DEFAULT_FPS
from qoelab.video._readers.clip import Clip

# Tags of ITU-T H.273.
_HDR_TRANSFERS = {16, 18}
_BT709_MATRICES = {1}
_BT601_MATRICES = {5, 6}
#: Half the relative difference between 30 and 29.97 frames a second.
_MAX_EQUAL_RATE_ERROR = 5e-4
#: Drift is reported only for rates that differ by less than this, since other rates explain it.
_MAX_DRIFT_RATE_ERROR = 0.01
_MAX_ASPECT_ERROR = 0.02


def collect_notes(measurement: MeasurementPass, frame_counts: Mapping[str, int]) -> list[Note]:
    """Collect the notes of a completed pass. `frame_counts` is `Quality.pairing`."""
    return [
        *_iterate_clip_notes(measurement),
        *_iterate_timing_notes(measurement),
        *_iterate_pairing_notes(measurement, frame_counts),
        *_iterate_match_notes(measurement),
        *_iterate_format_notes(measurement),
    ]


def _iterate_clip_notes(measurement: MeasurementPass) -> Iterator[Note]:
    clips = measurement.reference, measurement.distorted
    for clip, converter, crop in zip(clips, measurement.converters, measurement.alignment.crops, strict=True):
        if clip.raw_description:
            assumed_fps = None if clip.has_explicit_fps else measurement.pairer.fps
            yield _notes.note_raw_format(clip=clip.name, description=clip.raw_description, assumed_fps=assumed_fps)
        if crop != NO_CROP:
            yield _notes.note_bars_cropped(clip=clip.name, width=clip.size[0], height=clip.size[1])
        if conversions := clip.conversions + converter.conversions:
            yield _notes.note_converted(clip=clip.name, conversions=conversions)
        if clip.is_truncated or clip.concealed_indices or clip.lost_packet_count:
            yield _describe_damage(clip)


def _describe_damage(clip: Clip) -> Note:
    is_concealed = np.zeros(max(clip.concealed_indices, default=0) + 1, bool)
    is_concealed[clip.concealed_indices] = True
    return _notes.note_damaged(
        clip=clip.name,
        is_truncated=clip.is_truncated,
        concealed_runs=find_runs(is_concealed),
        lost_packet_count=clip.lost_packet_count,
    )


def _iterate_timing_notes(measurement: MeasurementPass) -> Iterator[Note]:
    reference, distorted = measurement.reference, measurement.distorted
    pairer = measurement.pairer
    if len(pairer.pairs) == 1:
        return
    if measurement.alignment.by_index:
        if not measurement.config.by_index:
            yield _notes.note_paired_by_index(clip=distorted.name)
    elif not pairer.uses_timestamps and reference.has_timestamps != distorted.has_timestamps:
        yield _notes.note_no_timestamps(clip=distorted.name if reference.has_timestamps else reference.name)
    if not reference.fps and not distorted.fps:
        yield _notes.note_no_frame_rate(assumed_fps=DEFAULT_FPS)
    # Containers estimate different rates from the same variable timestamps, which then pair one to one.
    if abs(pairer.distorted_fps / pairer.fps - 1) > _MAX_EQUAL_RATE_ERROR and not pairer.is_one_to_one():
        yield _notes.note_rates_differ(reference_fps=pairer.fps, distorted_fps=pairer.distorted_fps)


def _iterate_pairing_notes(measurement: MeasurementPass, frame_counts: Mapping[str, int]) -> Iterator[Note]:
    if frame_counts["offset"]:
        is_detected = measurement.config.offset is None
        yield _notes.note_offset(
            clip=measurement.distorted.name, offset=frame_counts["offset"], is_detected=is_detected
        )
    if frame_counts["held_frames"]:
        yield _notes.note_held_frames(frame_count=frame_counts["held_frames"])
    skipped_count = len(measurement.pairer.pairs) - len(measurement.scored_indices)
    if skipped_count:
        yield _notes.note_skipped_frames(frame_count=skipped_count)
    for clip, unmatched_count in (
        (measurement.reference, frame_counts["unmatched_reference_frames"] - skipped_count),
        (measurement.distorted, frame_counts["unmatched_distorted_frames"]),
    ):
        if unmatched_count > 0:
            yield _notes.note_unmatched_frames(
                clip=clip.name, unmatched_count=unmatched_count, frame_count=clip.frame_count
            )


def _iterate_match_notes(measurement: MeasurementPass) -> Iterator[Note]:
    pairer = measurement.pairer
    if measurement.detector.is_mismatched():
        is_truncated = measurement.reference.is_truncated or measurement.distorted.is_truncated
        if not (is_truncated and len(pairer.pairs) == 1):
            yield _notes.note_mismatch()
    elif abs(pairer.distorted_fps / pairer.fps - 1) < _MAX_DRIFT_RATE_ERROR or pairer.is_one_to_one():
        drifted_frames = [pairer.pairs[index].reference_index for index in measurement.detector.find_drifted_pairs()]
        if drifted_frames:
            yield _notes.note_drift(first_frame=drifted_frames[0], last_frame=drifted_frames[-1])


def _iterate_format_notes(measurement: MeasurementPass) -> Iterator[Note]:
    frames = measurement.reference.first_frame, measurement.distorted.first_frame
    transfers = {frame.color_trc for frame in frames}
    if len(transfers) > 1 and transfers & _HDR_TRANSFERS:
        yield _notes.note_transfer_mismatch()
    matrices = {frame.colorspace for frame in frames}
    if matrices & _BT709_MATRICES and matrices & _BT601_MATRICES:
        yield _notes.note_matrix_mismatch()
    if any(frame.interlaced_frame for frame in frames) and not measurement.config.deinterlace:
        yield _notes.note_interlaced()
    is_reshaped = measurement.alignment.crops != (NO_CROP, NO_CROP) or measurement.config.deinterlace == "field"
    if not is_reshaped and have_different_aspects(measurement.reference, measurement.distorted, _MAX_ASPECT_ERROR):
        yield _notes.note_aspect_mismatch()
