"""The notes of encoding jobs."""

from collections.abc import Sequence
from string.templatelib import Template

from qoelab.core.formatting import format_count, format_percent
from qoelab.core.messages import Option
from qoelab.core.notes import define_note


@define_note("encode.cropped_to_even")
def note_cropped_to_even(*, source: str, width: int, height: int) -> str:
    return f"{source} is cropped to {width} x {height} for encoding and scoring, since 4:2:0 needs even sides."


@define_note("encode.converted_format")
def note_converted_format(*, source: str, source_format: str, encoded_format: str) -> str:
    return f"{source} is {source_format}, and is encoded as {encoded_format}."


@define_note("encode.interlaced")
def note_interlaced(*, source: str) -> str:
    return f"{source} is flagged as interlaced, and is encoded as progressive frames. Deinterlace it first."


@define_note("encode.assumed_frame_rate")
def note_assumed_frame_rate(*, source: str, fps: float) -> Template:
    return t"{source} has no frame rate, so bit rates assume {fps:g} frames a second. Set {Option('fps')}."


@define_note("encode.hdr_source")
def note_hdr_source(*, source: str) -> str:
    return (
        f"{source} has a high dynamic range (HDR). The metrics score its code values, and are not calibrated for HDR."
    )


@define_note("encode.resumed")
def note_resumed(*, encode_count: int, directory: str) -> str:
    return f"Reused {format_count(encode_count, 'encode')} from {directory}."


@define_note("encode.larger_than_source")
def note_larger_than_source(*, bitrate_kbps: float, source_kbps: float) -> str:
    return f"The encode takes {bitrate_kbps:,.0f} kbit/s, more than the {source_kbps:,.0f} kbit/s of its source."


@define_note("encode.extrapolated_playback")
def note_extrapolated_playback(*, fraction: float) -> str:
    return f"{format_percent(fraction)} of the simulated playbacks lie outside what the MOS model was fitted on."


@define_note("encode.unranked_ladders")
def note_unranked_ladders(*, ladders: Sequence[str], min_kbps: float) -> str:
    return f"Not ranked, since playback needs a median rate of {min_kbps:g} kbit/s or more: {'; '.join(ladders)}."


@define_note("encode.fewer_rungs")
def note_fewer_rungs(*, codec: str, rung_count: int, requested_count: int) -> str:
    return (
        f"The {codec} ladder has {format_count(rung_count, 'rung')} instead of {requested_count}: the other quality "
        "steps are outside the encoder's range at these heights, or cost no fewer bits than a better rung."
    )
