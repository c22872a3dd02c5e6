"""The notes of video results."""

from collections.abc import Mapping, Sequence
from string.templatelib import Template
from typing import Literal

from qoelab.core.formatting import format_count, format_list, format_number, format_percent, format_row_list
from qoelab.core.messages import Option
from qoelab.core.notes import Note, define_note

#: A conversion and the values that its description names.
type Conversion = tuple[str, *tuple[object, ...]]
type Requirement = tuple[Literal["frame_side", "max_fps", "duration", "libvmaf"], float]

_CONVERSION_TEMPLATES = {
    "scale": "scaled from {} x {} to {} x {} (bicubic)",
    "rgb": "converted from RGB to YCbCr ({})",
    "chroma": "converted from {} to {}, in chroma only",
    "depth": "converted from {} to {} bits",
    "range": "converted from {} to {} range",
    "rotate": "rotated as its display matrix specifies",
    "container_crop": "cropped to {} x {} as its container specifies",
    "deinterlace": "deinterlaced with {}, {} field first",
    "field": "reduced to the lines of its {} field",
}
_REQUIREMENT_TEMPLATES = {
    "frame_side": "it needs frames of at least {:g} pixels a side",
    "max_fps": "it needs 1 to {:g} frames a second",
    "duration": "it needs {:g} s of video",
    "libvmaf": "this build of PyAV has no libvmaf; install its wheel from PyPI",
}
_METRIC_NOTE_CODES = ("video.omitted_metrics", "video.vqm_short_clip", "video.vqm_long_clip")
_MAX_LISTED_STIMULI = 4


def select_metric_notes(notes: Sequence[str]) -> list[str]:
    """Return the notes about the metrics, without those about frame pairing and conversion."""
    return [note for note in notes if isinstance(note, Note) and note.code in _METRIC_NOTE_CODES]


def attribute_note(note: Note, stimuli: Sequence[str]) -> Note:
    """Return a copy of `note` that starts with the `stimuli` to which it applies."""
    attributed = Note(t"{format_list(stimuli, max_items=_MAX_LISTED_STIMULI)}: {note}")
    attributed.code = note.code
    attributed.values = {**note.values, "stimuli": stimuli}
    attributed.factory = note.factory
    attributed.merge_parameter = None
    return attributed


def _format_conversions(conversions: Sequence[Conversion]) -> str:
    return format_list(_CONVERSION_TEMPLATES[kind].format(*values) for kind, *values in conversions)


@define_note("video.raw_format")
def note_raw_format(*, clip: str, description: str, assumed_fps: float | None) -> Template:
    rate = "" if assumed_fps is None else f", at {format_number(assumed_fps, 5)} frames a second"
    return (
        t"{clip} is read as {description}{rate}. "
        t"If that is wrong, set {Option('size')}, {Option('pixel_format')} or {Option('fps')}."
    )


@define_note("video.converted")
def note_converted(*, clip: str, conversions: Sequence[Conversion]) -> str:
    return f"{clip} was {_format_conversions(conversions)}."


@define_note("video.converted_source")
def note_converted_source(*, clip: str, conversions: Sequence[Conversion]) -> str:
    return f"{clip} is {_format_conversions(conversions)} before it is encoded."


@define_note("video.bars_cropped")
def note_bars_cropped(*, clip: str, width: int, height: int) -> Template:
    return (
        t"{clip} has black bars or an odd edge that the other clip lacks, so the remaining {width} x {height} picture "
        t"is scored. To score whole frames, set {Option('keep_bars', True)}."
    )


@define_note("video.damaged")
def note_damaged(
    *, clip: str, is_truncated: bool, concealed_runs: Sequence[tuple[int, int]], lost_packet_count: int
) -> str:
    faults = ["it is cut short"] if is_truncated else []
    if concealed_runs:
        frame_count = sum(end - start for start, end in concealed_runs)
        ranges = format_list(f"{start}-{end - 1}" if end > start + 1 else start for start, end in concealed_runs)
        faults.append(f"the decoder concealed errors in {format_count(frame_count, 'frame')} ({ranges})")
    if lost_packet_count:
        faults.append(f"{format_count(lost_packet_count, 'packet')} could not be decoded in full")
    return f"{clip} is damaged: {format_list(faults)}. It is scored as a player would show it."


@define_note("video.no_timestamps")
def note_no_timestamps(*, clip: str) -> str:
    return f"{clip} has no timestamps, so frames are paired by index."


@define_note("video.no_frame_rate")
def note_no_frame_rate(*, assumed_fps: float) -> Template:
    return t"Neither clip has a frame rate, so times and vqm assume {assumed_fps:g} a second. Set {Option('fps')}."


@define_note("video.rates_differ")
def note_rates_differ(*, reference_fps: float, distorted_fps: float) -> str:
    return (
        f"The frame rates differ: {format_number(reference_fps, 5)} in the reference, "
        f"against {format_number(distorted_fps, 5)}."
    )


@define_note("video.paired_by_index")
def note_paired_by_index(*, clip: str) -> Template:
    return (
        t"{clip} has the reference's frames under other timestamps, so frames are paired by index. "
        t"To pair them by time, set {Option('offset', 0)}."
    )


@define_note("video.offset")
def note_offset(*, clip: str, offset: int, is_detected: bool) -> Template:
    frames = format_count(abs(offset), "frame")
    finding = f"starts {frames} into the reference" if offset > 0 else f"is delayed by {frames}"
    advice = t" If the offset is what you measure, set {Option('offset', 0)}." if is_detected else t""
    return t"{clip} {finding} (offset {offset}); the overlap is scored.{advice}"


@define_note("video.held_frames")
def note_held_frames(*, frame_count: int) -> Template:
    return (
        t"For {format_count(frame_count, 'frame')} there was no new picture, so the previous one is held. "
        t"To score only the frames that were kept, set {Option('skip_held', True)}."
    )


@define_note("video.skipped_frames")
def note_skipped_frames(*, frame_count: int) -> str:
    return (
        f"The distorted clip did not keep {format_count(frame_count, 'reference frame')}. They are not scored, so the "
        "metrics do not reflect the loss of motion."
    )


@define_note("video.unmatched_frames")
def note_unmatched_frames(*, clip: str, unmatched_count: int, frame_count: int) -> str:
    return f"Unmatched and not scored: {unmatched_count:,} of the {frame_count:,} frames of {clip}."


@define_note("video.mismatch")
def note_mismatch() -> Template:
    return (
        t"The pictures hardly match. Check the files and their frame rates, or set {Option('offset')}, "
        t"{Option('max_offset')} or {Option('by_index', True)}."
    )


@define_note("video.drift")
def note_drift(*, first_frame: int, last_frame: int) -> str:
    return (
        f"From frame {first_frame} to {last_frame}, many pictures match another reference frame far better than "
        "their own. Playback stalled, or frames were lost without a gap in the timestamps, so the scores there "
        "include that delay."
    )


@define_note("video.transfer_mismatch")
def note_transfer_mismatch() -> str:
    return "The clips' HDR transfer functions are tagged differently. Code values are compared without tone mapping."


@define_note("video.matrix_mismatch")
def note_matrix_mismatch() -> str:
    return "One clip is tagged BT.601 and the other BT.709. Code values are compared as they are stored."


@define_note("video.interlaced")
def note_interlaced() -> Template:
    return (
        t"Interlaced frames are scored as they are stored, with both fields woven. If the other clip was "
        t"deinterlaced, set {Option('deinterlace', 'field')} or {Option('deinterlace', 'bwdif')}."
    )


@define_note("video.aspect_mismatch")
def note_aspect_mismatch() -> str:
    return "The pictures have different aspect ratios. If one was cropped or padded, the scores mean little."


@define_note("video.omitted_metrics")
def note_omitted_metrics(*, requirements: Mapping[str, Requirement]) -> str:
    return " ".join(
        f"{metric} is left out, since {_REQUIREMENT_TEMPLATES[kind].format(limit)}."
        for metric, (kind, limit) in requirements.items()
    )


@define_note("video.vqm_short_clip")
def note_vqm_short_clip(*, duration_s: float, min_duration_s: float) -> str:
    return (
        f"NTIA's model is meant for clips of {min_duration_s:g} s or more, and this has "
        f"{format_number(duration_s, 2)} s."
    )


@define_note("video.vqm_long_clip")
def note_vqm_long_clip(*, max_duration_s: float, vqm_whole: float) -> str:
    return f"vqm is of the first {max_duration_s:g} s, as NTIA defines it. Over all, vqm_whole is {vqm_whole:.3f}."


@define_note("video.pair_failed")
def note_pair_failed(*, error: str) -> Template:
    return t"Not scored: {error}"


@define_note("video.renamed_columns")
def note_renamed_columns(*, columns: Sequence[str]) -> str:
    return f"The table has {format_list(columns)} already, so the measured columns end in _measured."


@define_note("video.unused_vqm_column")
def note_unused_vqm_column(*, column: str) -> Template:
    return (
        t"The column {column} is not used, since NTIA's score has another scale. "
        t"If it is from the MSU tool, set {Option('msu_vqm', column)}."
    )


@define_note("video.small_msu_vqm")
def note_small_msu_vqm(*, column: str, limit: float) -> str:
    return f"No value of {column} reaches {limit:g}. If it is NTIA's VQM, its bands are meaningless."


@define_note("video.other_ssim_definition")
def note_other_ssim_definition(*, format_name: str) -> str:
    return (
        f"The SSIM in this {format_name} is not the Gaussian, full-size SSIM that the bands assume, so its bands are "
        "approximate."
    )


@define_note("video.incomplete_rows")
def note_incomplete_rows(*, rows: Sequence[int], rate_column: str, metric_column: str) -> str:
    return f"Left out {format_row_list(rows)}, without {rate_column} or {metric_column}."


@define_note("video.cut_short_rows")
def note_cut_short_rows(*, rows: Sequence[int]) -> str:
    return f"Left out {format_row_list(rows)}, where the clip is cut short."


@define_note("video.dominated_rows")
def note_dominated_rows(*, rows: Sequence[int], metric_column: str) -> str:
    return f"Left out {format_row_list(rows)}, where more bits gave no better {metric_column}."


@define_note("video.convex_hull")
def note_convex_hull(*, rows: Sequence[int]) -> str:
    omission = f", which leaves out {format_row_list(rows)}" if rows else ""
    return f"The curve of an encoding with several resolutions is their convex hull{omission}."


@define_note("video.too_few_points", merge="contents")
def note_too_few_points(*, contents: Sequence[str], anchor: str, encoding: str, min_point_count: int) -> str:
    return f"{format_list(contents)}: {anchor} and {encoding} do not both have {min_point_count} points."


@define_note("video.small_overlap")
def note_small_overlap(*, content: str, anchor: str, encoding: str, overlap: float, metric_column: str) -> str:
    return f"{content}: {anchor} and {encoding} share only {format_percent(overlap)} of their range of {metric_column}."
