"""The excerpt that stands for a long title: short segments at even intervals, joined in one lossless file."""

from dataclasses import replace
from pathlib import Path

from qoelab.core.io.encoder import EncoderConfig, convert_frame_rate, write_video
from qoelab.core.io.files import write_atomically
from qoelab.encode._options import DEFAULT_KEYFRAME_INTERVAL_S
from qoelab.encode._readers.source import Source
from qoelab.video._shared import RawFormat

#: The excerpt has this fraction of the title's segments, within the following limits.
_SAMPLED_FRACTION = 0.1
_MIN_SEGMENT_COUNT = 5
_MAX_SEGMENT_COUNT = 30
#: An excerpt of more than this fraction saves less than its error costs in further encodes of the whole title.
_MAX_USEFUL_FRACTION = 0.25


def select_sample_indices(source: Source, keyframe_interval: int | None) -> list[int]:
    """Select the frames of the excerpt, or none for a short title. Each segment is one interval between keyframes."""
    segment_length = keyframe_interval or max(round(DEFAULT_KEYFRAME_INTERVAL_S * source.frame_rate), 1)
    total_count = source.frame_count // segment_length
    segment_count = min(max(round(_SAMPLED_FRACTION * total_count), _MIN_SEGMENT_COUNT), _MAX_SEGMENT_COUNT)
    if segment_count > _MAX_USEFUL_FRACTION * total_count:
        return []
    starts = [segment_length * int((number + 0.5) * total_count / segment_count) for number in range(segment_count)]
    return [start + offset for start in starts for offset in range(segment_length)]


def write_excerpt(source: Source, indices: list[int], path: Path) -> Source:
    """Write the frames at `indices` to `path` unless it exists, and return that file as a source."""
    mean_frame_rate = source.frame_count / source.duration_s
    if not path.exists():
        options = {"qp": "0", "preset": "ultrafast"}
        config = EncoderConfig("libx264", convert_frame_rate(mean_frame_rate), options, color=source.color)
        with write_atomically(path) as temporary_path:
            write_video(temporary_path, "mp4", config, source.iterate_frames(source.height, frozenset(indices)))
    duration_s = len(indices) / mean_frame_rate
    return replace(source, path=path, raw_format=RawFormat(), frame_count=len(indices), duration_s=duration_s)
